import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from synthetic import subspace_data

import crdask
from crdask.files import open_folder
from crdask.store.chunks import Unreadable
from crdask.store.run.store import RunStore

FLAGS = {"candidate": "ridge", "report": False, "quiet": True}


def table(path, seed, prefix=None):
    X, y = subspace_data([10] * 3, n_features=5, noise=0.1, seed=seed, rank=2)
    frame = pd.DataFrame(X, columns=list("abcde")).assign(label=y).sample(frac=1, random_state=0)
    ids = [f"{prefix}é{number}" for number in range(30)]
    (frame.assign(id=ids) if prefix else frame).to_csv(path, index=False)
    return ids


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr("crdask.store.run.store.TEXT_PAGE_ROWS", 8)
    ids = table(tmp_path / "train.csv", 0, "a") + [""] * 30 + table(tmp_path / "test.csv", 2, "b")
    table(tmp_path / "validation.csv", 1)
    files = {role: tmp_path / f"{role}.csv" for role in ("train", "validation", "test")}
    crdask.sweep(**files, **FLAGS, out=tmp_path / "run")
    return RunStore.open(open_folder(tmp_path / "run")), np.array(ids)


def test_the_ids_of_every_file_are_kept_as_zarr_strings(run):
    store, ids = run
    assert store.ids(np.arange(90)).tolist() == ids.tolist()
    assert store.ids(np.arange(0)).tolist() == []
    assert store.training_ids().tolist() == ids[:30].tolist()
    assert zarr.open_array(f"{store.folder}/data/test_ids")[:].tolist() == ids[60:].tolist()
    assert "validation_ids" not in store.folder.children("data")


def test_only_the_pages_of_the_rows_asked_for_are_read(run):
    store, ids = run
    store.folder.put("data/test_ids/c.1", b"damaged")
    rows = np.array([3, 29, 31, 67, 76, 89])
    assert store.ids(rows).tolist() == ids[rows].tolist()
    with pytest.raises(Unreadable, match=r"test_ids/c\.1 is damaged"):
        store.ids(np.array([68]))


def test_a_run_without_ids_has_none(undisturbed):
    assert RunStore.open(open_folder(undisturbed)).ids(np.arange(3)) is None


def test_ids_that_are_stored_in_the_record_itself_are_read(tmp_path):
    run = shutil.copytree(Path(__file__).parent / "format-2/run", tmp_path / "run")
    store = RunStore.open(open_folder(run))
    assert len(store.training_ids()) == store.identity.sources["train"].n_rows
