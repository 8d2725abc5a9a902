"""What a release stored opens in every later one. Never regenerate the files under format-*/.

format-1/ holds a sweep of data.npz with FLAGS, its exported model, and that model's labels.
"""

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
