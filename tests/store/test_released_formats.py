"""What a release stored opens in every later one. Never regenerate the files under format-*/.

format-1/ holds a sweep of data.npz with FLAGS, its exported model, and that model's labels.
format-2/ holds the same for a scene with a table's view and a window, under SCENE_FLAGS.
format-2-gallery/ holds a store with IDs, an updated model, and a model of class moments.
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


def test_the_run_is_whole_and_reduces_to_its_stored_tables(stored, tmp_path):
    assert crdask.status(stored / "run")["complete"]
    old, new = crdask.open_run(stored / "run"), crdask.reduce(stored / "run", out=tmp_path / "new")
    for name in ("results", "weights", "paths"):
        table = old.table(name)
        pd.testing.assert_frame_equal(new.table(name)[list(table)], table, atol=1e-6)
    arrays = xarray.open_zarr(stored / "run/residuals.zarr", consolidated=False)
    assert sum("candidate" in array.attrs for array in arrays.values()) == 6


def test_the_run_is_extended_without_recomputing_and_equals_a_fresh_one(stored, tmp_path):
    flags = FLAGS | {"train": stored / "data.npz", "realizations": 3}
    grown, fresh = (crdask.sweep(out=out, **flags) for out in (stored / "run", tmp_path / "new"))
    assert grown.summary["blocks"] == {"computed": 6, "reused": 12, "failed": 0}
    for split in ("validation", "test"):
        xarray.testing.assert_allclose(grown.residuals(split), fresh.residuals(split), atol=1e-6)


@pytest.mark.parametrize(("source", "flags"), [("run", {"method": "stack"}), ("model", {})])
def test_the_run_and_its_export_give_the_stored_labels(stored, tmp_path, source, flags):
    samples = np.load(stored / "data.npz")["X"] + 0.5
    crdask.predict(stored / source, samples, out=tmp_path / "labels.csv", **flags)
    found, expected = (pd.read_csv(folder / "labels.csv") for folder in (tmp_path, stored))
    pd.testing.assert_frame_equal(found, expected, atol=1e-5)


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_released_run_gives_its_summarys_choice_without_tables_or_a_write(stored, tmp_path):
    for table in (stored / "run").glob("*.csv"):
        table.unlink()
    before = files_in(stored)
    description = crdask.export(stored / "run", tmp_path / "model")
    assert description.startswith(
        "lasso, chosen on validation, on 6 gaussian measurements (realization 0)"
    )
    assert files_in(stored) == before


def test_reducing_a_released_run_in_place_makes_it_format_2(stored):
    assert crdask.status(stored / "run")["format"] == 1
    crdask.reduce(stored / "run")
    status = crdask.status(stored / "run")
    assert (status["format"], status["complete"]) == (2, True)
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
    for source in ("run", "model"):
        crdask.predict(stored / source, stored / "cube.npy", out=tmp_path / "labels.csv")
        found, expected = (pd.read_csv(folder / "labels.csv") for folder in (tmp_path, stored))
        pd.testing.assert_frame_equal(found, expected, atol=1e-4)
    old = crdask.open_run(stored / "run").results
    new = crdask.reduce(stored / "run", out=tmp_path / "new").results
    pd.testing.assert_frame_equal(new[list(old)], old, atol=1e-6)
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
    pd.testing.assert_frame_equal(pd.read_csv(stored / "run/predictions.csv"), old, atol=1e-4)
