"""Models of class moments, against those that hold their training samples."""

import numpy as np
import pytest
import zarr
from synthetic import subspace_data

import crdask
from crdask.errors import InputError
from crdask.model import training_mode
from crdask.pipeline.predict import run_model

FLAGS = {"candidate": ["nsc:rank=2", "ridge"], "combiner": "stack", "report": False, "quiet": True}
NEW = subspace_data([20] * 3, n_features=12, noise=0.5, seed=1, rank=2)[0]


def swept(folder, **flags):
    data = subspace_data([500] * 3, n_features=12, noise=0.5, rank=2)
    flags = FLAGS | {"dim": 6, "realizations": 2, "resamples": 1, "scale": "centre"} | flags
    return crdask.sweep(train=data, out=folder / "run", **flags).path


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return swept(tmp_path_factory.mktemp("moments"))


@pytest.fixture(autouse=True)
def few_examples(monkeypatch):
    monkeypatch.setattr(training_mode, "EXAMPLE_ROWS", (16, 100))


def chances(model, out, data=NEW, **flags):
    crdask.predict(model, data, out=f"{out}.zarr", probabilities=True, quiet=True, **flags)
    return zarr.open_array(f"{out}.zarr/probabilities", mode="r")[:]


def assert_same_both_ways(run, folder, call_it_large, **choosing):
    gappy = np.where(np.eye(*NEW.shape), np.nan, NEW)
    expected = chances(run, folder / "held", gappy, impute=True, **choosing)
    reads = call_it_large()
    crdask.export(run, out=folder / "model", **choosing)
    for name, model, flags in (("a", run, choosing), ("b", folder / "model", {})):
        found = chances(model, folder / name, gappy, impute=True, **flags)
        np.testing.assert_allclose(found, expected, atol=1e-5)
    assert not (folder / "model/samples.npy").exists()
    assert len(np.load(folder / "model/examples.npy")) < 400
    return reads


@pytest.mark.parametrize("choosing", [{"fuse": 2}, {"rows": "split"}])
def test_a_run_and_its_export_give_the_probabilities_of_a_held_set(
    run, tmp_path, call_it_large, choosing
):
    reads = assert_same_both_ways(run, tmp_path, call_it_large, method="stack", **choosing)
    assert reads.count(100) >= 3 * 10


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        {"projection": "pca", "scale": "standard", "impute": True, "noise": "20dB"},
        {"dim": (), "scale": "unit", "validation_per_class": 40, "refit": True},
        {"candidate": "ridge:residual=full,omega=variance"},
    ],
)
def test_so_they_do_in_other_settings(tmp_path, call_it_large, flags):
    assert_same_both_ways(swept(tmp_path, **flags), tmp_path, call_it_large)


@pytest.mark.slow
def test_other_processes_make_the_passes_and_get_the_model(run, tmp_path, call_it_large):
    reads = call_it_large()
    found = chances(run, tmp_path / "there", scheduler="processes", workers=2)
    assert 100 not in reads
    np.testing.assert_array_equal(found, chances(run, tmp_path / "here"))


def test_what_needs_the_samples_gets_them_or_is_refused(run, tmp_path, call_it_large, monkeypatch):
    expected = chances(run, tmp_path / "held", reject_concentration=0.1)
    call_it_large()
    np.testing.assert_array_equal(chances(run, tmp_path / "a", reject_concentration=0.1), expected)
    crdask.export(run, out=(model := tmp_path / "model"))
    with pytest.raises(InputError, match="far outside"):
        chances(model, tmp_path / "b", 1000 * NEW)
    for flags in ({"reject_concentration": 0.1}, {"explain": True}, {"false_accept": 0.1}):
        with pytest.raises(InputError, match=r"only the class moments .*of 1,500"):
            chances(model, tmp_path / "c", **flags)
    with pytest.raises(InputError, match=r"remove needs the training samples.*--rows split"):
        crdask.load_model(model).remove([0])
    monkeypatch.setattr(run_model, "usable_memory", lambda: 1000)
    with pytest.raises(InputError, match=r"--reject-concentration needs the .*--rows split"):
        chances(run, tmp_path / "d", reject_concentration=0.1)
