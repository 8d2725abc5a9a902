import os
import shutil
import uuid
from pathlib import Path

import pytest
import scipy.linalg  # noqa: F401  (its BLAS can be limited only once it is loaded)
from processes import Processes, can_unshare, start_s3
from proxy import Proxy
from threadpoolctl import threadpool_limits

from crdask import thresholds

pytest.register_assert_rewrite("runs")


def pytest_terminal_summary(terminalreporter, config):
    if config.option.markexpr == "not slow":
        absent = [name for name in ("weed", "sbatch", "chromium") if not shutil.which(name)]
        terminalreporter.write_line(
            "Not run: the slow tests, on real servers, kills and whole data sets; use -m slow."
            + f" Those that need {', '.join(absent)} would be skipped here." * bool(absent)
        )


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """The problems are tiny, and the tests run side by side."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, which are not part of the project."""
    folder = os.environ.get("CRDASK_DATA")
    if not folder:
        pytest.skip("CRDASK_DATA does not name the folder of real data sets")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    from runs import Study

    return Study.written_to(tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="session")
def undisturbed(study, tmp_path_factory):
    """The folder of the study's finished run, which no test may change."""
    return Path(study.sweep(tmp_path_factory.mktemp("undisturbed"), scheduler="sync").path)


@pytest.fixture
def finished(undisturbed, tmp_path):
    """A copy of that run, which the test may change."""
    return shutil.copytree(undisturbed, tmp_path / "finished")


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as started:
        yield started


@pytest.fixture(scope="session")
def namespaces():
    if not can_unshare():
        pytest.skip("private mounts and networks need Linux's `unshare`, as root")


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


@pytest.fixture
def proxy(bucket, s3_settings, monkeypatch):
    """The environment reaches `bucket` through this, which the test may make slow or faulty."""
    with Proxy(s3_settings["AWS_ENDPOINT_URL"]) as started:
        monkeypatch.setenv("AWS_ENDPOINT_URL", started.url)
        yield started


@pytest.fixture
def call_it_large(monkeypatch):
    """After this call 500 samples are too many to hold, and 100 of 12 features are a block.

    It returns the sizes of the reads from a store that follow.
    """
    from crdask.store.run.store import RunStore

    def lower():
        for name, value in {
            "MIN_STREAMED_SAMPLES": 500,
            "MOMENT_CELLS": 0,
            "MOMENT_BLOCK_CELLS": 1200,
            "MAX_HELD_CELLS": 0,
        }.items():
            monkeypatch.setattr(thresholds, name, value)
        sizes, take = [], RunStore.take
        monkeypatch.setattr(RunStore, "take", lambda s, at: sizes.append(len(at)) or take(s, at))
        return sizes

    return lower
