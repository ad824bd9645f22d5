from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """The folder of third-party data kept beside the repository. Skips the test without it."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the reference data are not beside the repository")
    return SHARED_DATA
