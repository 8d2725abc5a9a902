"""What a release stored opens in every later one. Never regenerate the files under format-*/.

format-1/ holds a sweep of data.npz with FLAGS, its exported model, and that model's labels.
format-2/ holds the same for a scene with a table's view and a window, under SCENE_FLAGS.
format-2-gallery/ holds a store with IDs, an updated model, and a model of class moments.
format-3/ holds a run and a model of a cp1251 table with decimal commas, and a model of named bands.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray

import crdask

FLAGS = {
    "dim": 6,
    "realizations": 2,
    "resamples": 1,
    "candidate": ["nsc:rank=2", "ridge:kernel=rbf,eps=0.1", "lasso"],
    "combiner": ["croc", "stack"],
    "report": False,
}
SCENE_FLAGS = {
    "view": ["raw", "ranks", "window:size=3"],
    "holdout": "pixels",
    "candidate": ["nsc:rank=2", "ridge:kernel=rbf,eps=0.1"],
    "combiner": "stack",
    "resamples": 1,
    "report": False,
}


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "stored")


def assert_same_but_for_the_stack(new, old):
    """The stack is learned by today's rule. Every other method keeps its numbers."""
    kept = ~old["method"].str.startswith("stack") if "method" in old else old.index >= 0
    assert len(new) == len(old)
    assert kept.any()
    pd.testing.assert_frame_equal(new.loc[kept, list(old)], old[kept], atol=1e-6)


def test_the_run_is_whole_and_reduces_to_its_stored_tables(stored, tmp_path):
    assert crdask.status(stored / "run")["complete"]
    old, new = crdask.open_run(stored / "run"), crdask.reduce(stored / "run", out=tmp_path / "new")
    for name in ("results", "weights", "paths"):
        assert_same_but_for_the_stack(new.table(name), old.table(name))
    arrays = xarray.open_zarr(stored / "run/residuals.zarr", consolidated=False)
    assert sum("candidate" in array.attrs for array in arrays.values()) == 6


def test_the_run_is_extended_without_recomputing_and_equals_a_fresh_one(stored, tmp_path):
    flags = FLAGS | {"train": stored / "data.npz", "realizations": 3}
    grown, fresh = (crdask.sweep(out=out, **flags) for out in (stored / "run", tmp_path / "new"))
    assert grown.summary["blocks"] == {"computed": 6, "reused": 12, "failed": 0}
    for split in ("validation", "test"):
        xarray.testing.assert_allclose(grown.residuals(split), fresh.residuals(split), atol=1e-6)


def test_the_exported_model_gives_the_stored_labels(stored, tmp_path):
    samples = np.load(stored / "data.npz")["X"] + 0.5
    crdask.predict(stored / "model", samples, out=tmp_path / "labels.csv")
    found, expected = (pd.read_csv(folder / "labels.csv") for folder in (tmp_path, stored))
    pd.testing.assert_frame_equal(found, expected, atol=1e-5)


@pytest.mark.parametrize("rows", ["all", "split"])
def test_the_run_is_calibrated_like_one_that_is_reduced_today(stored, tmp_path, rows):
    samples = np.load(stored / "data.npz")["X"] + 0.5
    crdask.reduce(stored / "run", out=tmp_path / "new")
    for name, run in (("old.csv", stored / "run"), ("new.csv", tmp_path / "new")):
        crdask.predict(run, samples, out=tmp_path / name, method="stack", rows=rows)
    assert (tmp_path / "old.csv").read_text() == (tmp_path / "new.csv").read_text()


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_released_run_gives_its_summarys_choice_without_tables_or_a_write(stored, tmp_path):
    for table in (stored / "run").glob("*.csv"):
        table.unlink()
    before = files_in(stored)
    description = crdask.export(stored / "run", tmp_path / "model")
    assert description.startswith(
        "SRC, chosen in validation, on 6 Gaussian measurements (--realization 0)"
    )
    assert files_in(stored) == before


def test_reducing_a_released_run_in_place_makes_it_the_latest_format(stored):
    assert crdask.status(stored / "run")["format"] == 1
    crdask.reduce(stored / "run")
    status = crdask.status(stored / "run")
    assert (status["format"], status["complete"]) == (3, True)
    assert crdask.open_run(stored / "run").choice.settings[0].method == "stack"


def test_a_released_model_names_its_combiner_and_exports_again(stored, tmp_path):
    card = json.loads((stored / "model/model.json").read_text())
    card["description"] = card["description"].replace("stack", "crboost")
    (stored / "model/model.json").write_text(json.dumps(card))
    crdask.export(stored / "model", tmp_path / "again")
    old, new = (crdask.load_model(folder) for folder in (stored / "model", tmp_path / "again"))
    assert old.combiner == new.combiner == "crboost"
    samples = np.load(stored / "data.npz")["X"]
    np.testing.assert_array_equal(old.predict_proba(samples), new.predict_proba(samples))


def test_format_2_is_whole_reduces_is_reused_and_gives_its_stored_labels(tmp_path):
    stored = shutil.copytree(Path(__file__).with_name("format-2"), tmp_path / "stored")
    assert crdask.status(stored / "run")["complete"]
    expected = pd.read_csv(stored / "labels.csv")
    # A run keeps its weights, but its confidence is calibrated when it predicts.
    for source, columns in (
        ("model", expected.columns),
        ("run", expected.columns.drop("confidence")),
    ):
        crdask.predict(stored / source, stored / "cube.npy", out=tmp_path / "labels.csv")
        found = pd.read_csv(tmp_path / "labels.csv")
        pd.testing.assert_frame_equal(found[columns], expected[columns], atol=1e-4)
    crdask.export(stored / "run", tmp_path / "model")
    cards = [json.loads((each / "model/model.json").read_text()) for each in (stored, tmp_path)]
    for field in ("weights", "intercepts"):
        assert cards[0][field] == cards[1][field]
    old = crdask.open_run(stored / "run").results
    new = crdask.reduce(stored / "run", out=tmp_path / "new").results
    assert_same_but_for_the_stack(new, old)
    files = {"train": stored / "cube.npy", "label_file": str(stored / "truth.npy")}
    again, fresh = (
        crdask.sweep(**files, **SCENE_FLAGS, out=out) for out in (stored / "run", tmp_path / "run")
    )
    assert again.summary["blocks"] == {"computed": 0, "reused": 12, "failed": 0}
    for split in ("validation", "test"):
        xarray.testing.assert_allclose(again.residuals(split), fresh.residuals(split), atol=1e-6)


@pytest.mark.parametrize("name", ["updated", "moments"])
def test_an_updated_model_and_one_of_moments_give_their_stored_labels(tmp_path, name):
    stored = Path(__file__).with_name("format-2-gallery")
    crdask.predict(stored / name, stored / "new.csv", out=tmp_path / f"{name}.csv")
    found, expected = (pd.read_csv(folder / f"{name}.csv") for folder in (tmp_path, stored))
    pd.testing.assert_frame_equal(found, expected, atol=1e-4)


def test_a_stored_model_is_updated_again_and_stored_ids_are_read(tmp_path):
    stored = shutil.copytree(Path(__file__).with_name("format-2-gallery"), tmp_path / "stored")
    assert len(crdask.load_model(stored / "updated").remove("part 0").classes_) == 11
    old = pd.read_csv(stored / "run/predictions.csv")
    crdask.reduce(stored / "run", overwrite=True)  # the stored copy has no summary to vouch for it
    new, names = pd.read_csv(stored / "run/predictions.csv"), ["row", "id", "true"]
    assert list(new) == list(old)
    pd.testing.assert_frame_equal(new[names], old[names])


@pytest.mark.parametrize(
    ("source", "data", "labels"),
    [("model", "new.csv", "labels.csv"), ("bands", "reordered.tif", "bands.csv")],
)
def test_a_model_of_format_3_reads_new_data_as_it_recorded(tmp_path, source, data, labels):
    stored = Path(__file__).with_name("format-3")
    crdask.predict(stored / source, stored / data, out=tmp_path / labels)
    found, expected = (pd.read_csv(folder / labels) for folder in (tmp_path, stored))
    pd.testing.assert_frame_equal(found, expected, atol=1e-4)


def test_a_run_of_format_3_is_whole_and_is_reused_without_overwrite(tmp_path):
    stored = shutil.copytree(Path(__file__).with_name("format-3"), tmp_path / "stored")
    assert crdask.status(stored / "run")["complete"]
    old = crdask.open_run(stored / "run").results
    flags = {key: SCENE_FLAGS[key] for key in ("candidate", "combiner", "report")}
    flags |= {"train": stored / "table.csv", "encoding": "cp1251", "resamples": 2}
    again = crdask.sweep(out=stored / "run", **flags)
    assert again.summary["blocks"] == {"computed": 0, "reused": 8, "failed": 0}
    assert_same_but_for_the_stack(again.results, old)
