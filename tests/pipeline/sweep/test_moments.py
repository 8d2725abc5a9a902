"""Sweeps whose training set no process holds, against those that hold it."""

import numpy as np
import pytest
import zarr
from runs import assert_same_run, block_keys
from synthetic import subspace_data

import crdask
from crdask.config.options import Job
from crdask.errors import InputError
from crdask.parallel import local
from crdask.pipeline.sweep.job import Sweep
from crdask.readers.arrays.formats import zarr as zarr_reader

FLAGS = {"candidate": ["nsc:rank=2", "ridge"], "combiner": "stack", "report": False, "quiet": True}
SENSOR = {"dim": 6, "realizations": 2, "resamples": 1}


def save(path, n_each, seed, dtype="float32"):
    X, y = subspace_data([n_each] * 3, n_features=12, noise=0.3, seed=seed, rank=2)
    group = zarr.open_group(path, mode="w-")
    group.create_array("X", data=(X + 1).astype("float32").astype(dtype), chunks=(250, 12))
    group.create_array("y", data=y)
    group.create_array("batch", data=np.arange(len(y)) // 4)
    return str(path)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    sizes = {"train": 500, "validation": 30, "test": 40}
    return {k: save(folder / f"{k}.zarr", n, seed) for seed, (k, n) in enumerate(sizes.items())}


def scores(run):
    root = zarr.open_group(f"{run.path}/residuals.zarr", mode="r")
    return {name: root[name][:] for name in {key.split("/")[0] for key in block_keys(run.path)}}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("roles", "flags"),
    [
        ([], {"scale": "standard", "noise": "10dB", "group": "batch"}),
        (["validation", "test"], {"scale": "centre", "projection": "pca", "refit": True}),
        slow(["test"], {"scale": "unit", "bits": [0, 4], "train_per_class": [20, 400]}),
        slow(
            [], {"scale": "centre", "folds": 3, "projection": "lda", "dim": 2, "candidate": "ridge"}
        ),
        slow([], {"scale": "zero-mean", "validation_per_class": 50, "resamples": 2}),
        slow([], {"impute": True, "baseline": "ridge:residual=full", "noise": 0.2}),
    ],
)
def test_the_arrays_have_the_keys_and_numbers_of_a_held_training_set(
    files, tmp_path, call_it_large, roles, flags
):
    flags = FLAGS | SENSOR | {role: files[role] for role in ["train", *roles]} | flags
    held = crdask.sweep(out=tmp_path / "held", **flags)
    reads = call_it_large()
    scanned = crdask.sweep(out=tmp_path / "scanned", **flags)
    assert reads.count(100) >= 9 and max(reads) <= 500
    assert block_keys(scanned.path) == block_keys(held.path)
    expected = scores(held)
    for name, found in scores(scanned).items():
        np.testing.assert_allclose(found, expected[name], rtol=1e-6, atol=1e-8)
    assert scanned.summary["chosen"]["accuracy"] == held.summary["chosen"]["accuracy"]


@pytest.mark.parametrize(
    "elsewhere", [{"workers": 3}, slow({"scheduler": "processes", "workers": 2})]
)
def test_workers_and_resuming_change_no_byte(files, tmp_path, call_it_large, elsewhere):
    call_it_large()
    flags = FLAGS | SENSOR | {"train": files["train"], "scale": "centre"}
    crdask.sweep(out=tmp_path / "one", scheduler="sync", **flags)
    crdask.sweep(out=tmp_path / "many", scheduler="sync", **flags | {"realizations": 1})
    (tmp_path / "many/residuals.zarr" / block_keys(tmp_path / "many")[0]).unlink()
    crdask.sweep(out=tmp_path / "many", **flags | elsewhere)
    assert_same_run(tmp_path / "many", tmp_path / "one")


def test_linear_candidates_learn_from_every_sample_in_the_raw_view(files, tmp_path, call_it_large):
    reads = call_it_large()
    run = crdask.sweep(train=files["train"], resamples=1, out=tmp_path, **FLAGS)
    assert max(reads) <= 500
    assert run.summary["chosen"]["accuracy"] > 0.9
    assert "learn from each class's means and covariances" in " ".join(run.summary["notes"])


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"baseline": ["lasso", "knn"]}, "lasso and knn need the samples themselves; name only"),
        ({"view": "ranks"}, "the view ranks needs the samples themselves; use --view raw"),
        ({"dim": 50}, "summary of 3 classes .* smaller --dim"),
    ],
)
def test_what_needs_atoms_that_do_not_fit_is_refused_before_any_write(
    files, tmp_path, call_it_large, monkeypatch, flags, said
):
    call_it_large()
    monkeypatch.setattr(local, "usable_memory", lambda: 10**7)
    with pytest.raises(InputError, match=f"{said}.*--train-per-class"):
        crdask.sweep(train=files["train"], out=tmp_path / "run", **FLAGS | flags)
    assert not list(tmp_path.iterdir())


def test_a_dry_run_counts_the_tasks_of_the_passes(files, tmp_path, call_it_large):
    call_it_large()
    flags = FLAGS | SENSOR | {"train": files["train"], "scale": "centre", "out": tmp_path / "run"}
    with Sweep.prepare(Job(dry_run=True, **flags)) as prepared:
        said = prepared.estimate()
    assert not list(tmp_path.iterdir())
    # Two passes of 11 blocks and 3 merges; for each Φ a fit, its scores and its cross-fitting.
    assert f"scores: 8 to compute in {2 * 14 + 2 * 3} tasks" in said


@pytest.fixture
def rows_read(monkeypatch):
    """By file, how many samples have been read from it."""
    counts, read = {}, zarr_reader._read_block

    def counted(file, path, *arguments):
        block = read(file, path, *arguments)
        counts[file.path] = counts.get(file.path, 0) + len(block) * (path == "X")
        return block

    monkeypatch.setattr(zarr_reader, "_read_block", counted)
    return counts


def test_the_driver_reads_each_sample_once(files, tmp_path, rows_read):
    run = crdask.sweep(out=tmp_path / "run", **FLAGS | SENSOR | files)
    # Opening a file tries its first row.
    assert [rows_read[path] - 1 for path in files.values()] == [1500, 90, 120]
    assert [each.name for each in tmp_path.iterdir()] == ["run"]
    stored = zarr.open_array(f"{run.path}/residuals.zarr/data/test", mode="r")
    np.testing.assert_array_equal(stored[:], zarr.open_array(f"{files['test']}/X", mode="r")[:])


def test_a_lost_page_is_restored_from_the_same_samples_in_another_type(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "wide").mkdir()
    first = crdask.sweep(train=save("x.zarr", 30, 0), **FLAGS | SENSOR)
    page = tmp_path / first.path / "residuals.zarr/data/train/c.0.0"
    content = page.read_bytes()
    page.unlink()
    crdask.sweep(train=save("wide/x.zarr", 30, 0, "float64"), **FLAGS | SENSOR)
    assert page.read_bytes() == content
