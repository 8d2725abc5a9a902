"""A file of many batches gives the same run, or the same error, whoever reads it."""

from pathlib import Path

import numpy as np
import pytest
from processes import Cluster, Processes
from runs import assert_same_run
from synthetic import subspace_data

import crdask
from crdask.pipeline.sweep import file_passes, input_records
from crdask.pipeline.sweep.file_passes import FilePasses

FLAGS = {"candidate": "nsc:rank=2", "resamples": 1, "report": False, "quiet": True}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(input_records, "PAGE_BYTES", 7 * 12 * 8)
    monkeypatch.setattr(file_passes, "MIN_CLUSTER_BYTES", 0)


@pytest.fixture
def samples():
    return subspace_data([150] * 3, n_features=12, noise=0.25, seed=0, rank=2)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("cluster")) as processes:
        started = Cluster(processes)
        started.add_worker("--nthreads=2")
        yield started


@pytest.fixture
def read_by_cluster(monkeypatch):
    """Whether a cluster was chosen, for each pass that is made."""
    chosen, each = [], FilePasses._each

    def noting(self, *arguments):
        chosen.append(self.cluster is not None)
        each(self, *arguments)

    monkeypatch.setattr(FilePasses, "_each", noting)
    return chosen


def saved(folder, X, y):
    np.save(folder / "X.npy", X)
    np.save(folder / "y.npy", y)
    return {"train": folder / "X.npy", "label_file": folder / "y.npy"}


def stored_samples(run):
    return run.store.samples("train")[:]


def test_threads_store_a_streamed_file_in_its_order(samples, tmp_path):
    flags = saved(tmp_path, *samples) | FLAGS
    one, three = (crdask.sweep(out=tmp_path / f"{n}", workers=n, **flags) for n in (1, 3))
    np.testing.assert_array_equal(stored_samples(three), samples[0])
    assert_same_run(three.path, one.path)


def test_the_first_bad_value_is_named_and_nothing_is_written(samples, tmp_path):
    X, y = samples
    X[70::20, 3] = np.inf
    with pytest.raises(crdask.InputError, match="sample 71, feature 4 is inf"):
        crdask.sweep(out=tmp_path / "run", workers=3, **saved(tmp_path, X, y) | FLAGS)
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_cluster_reads_a_file_that_it_sees(samples, tmp_path, cluster, read_by_cluster):
    flags = saved(tmp_path, *samples) | FLAGS | {"workers": 1}
    there = crdask.sweep(out=tmp_path / "there", scheduler=cluster.address, **flags)
    assert read_by_cluster == [True, True]
    np.testing.assert_array_equal(stored_samples(there), samples[0])
    assert_same_run(there.path, crdask.sweep(out=tmp_path / "here", **flags).path)

    X, y = samples
    X[70::20, 3] = np.inf
    saved(tmp_path, X, y)
    with pytest.raises(crdask.InputError, match="sample 71, feature 4 is inf"):
        crdask.sweep(out=tmp_path / "bad", scheduler=cluster.address, **flags)
    assert not (tmp_path / "bad").exists()


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="it needs Linux's /proc")
def test_a_workers_own_file_at_the_same_path_is_never_read(
    samples, tmp_path, cluster, read_by_cluster, monkeypatch
):
    X, y = samples
    saved(cluster.processes.folder, -X, y)
    monkeypatch.chdir(tmp_path)
    flags = saved(Path("/proc/self/cwd"), X, y) | FLAGS | {"workers": 1}
    run = crdask.sweep(out=tmp_path / "run", scheduler=cluster.address, **flags)
    assert read_by_cluster == [False]
    np.testing.assert_array_equal(stored_samples(run), X)
