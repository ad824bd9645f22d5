import pytest

dask = pytest.importorskip("dask")


@pytest.fixture(autouse=True)
def _one_thread(request):
    """Dask's plainest scheduler, unless the test starts a cluster."""
    if "client" in request.fixturenames:
        yield
        return
    with dask.config.set(scheduler="synchronous"):
        yield
