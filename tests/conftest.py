import os
from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """The workers already fill the cores, where BLAS threads would only wait for each other."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of third-party data kept beside the repository. Skips the test without it."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the reference data are not beside the repository")
    return SHARED_DATA
