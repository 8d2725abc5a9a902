import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, which are not part of the project."""
    folder = os.environ.get("CRDASK_DATA")
    if not folder:
        pytest.skip("CRDASK_DATA does not name the folder of real data sets")
    return Path(folder).resolve()
