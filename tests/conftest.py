import os
import shutil
import uuid
from pathlib import Path

import pytest
from processes import Processes, start_s3


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, which are not part of the project."""
    folder = os.environ.get("CRDASK_DATA")
    if not folder:
        pytest.skip("CRDASK_DATA does not name the folder of real data sets")
    return Path(folder).resolve()


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as started:
        yield started


@pytest.fixture(scope="session")
def s3_settings(tmp_path_factory):
    pytest.importorskip("obstore")
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's `weed` is not on PATH; .ci/services installs it")
    with Processes(tmp_path_factory.mktemp("s3")) as started:
        yield start_s3(started)


@pytest.fixture
def bucket(s3_settings, monkeypatch):
    """The URL of a new, empty folder on a local S3 server, which the environment points to."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in s3_settings.items():
        monkeypatch.setenv(name, value)
    return f"s3://bucket/{uuid.uuid4().hex[:12]}"
