"""What a scene's files say reaches the run, the exported model and its updates."""

import numpy as np
import pandas as pd
import pytest
import rasterio
from rasters import listed, save_envi

import crdask

TRUTH = (np.arange(18 * 12).reshape(18, 12) // 72 + 1).astype("u1")
CUBE = (np.random.RandomState(0).randn(18, 12, 5) + 9 * np.eye(5)[TRUTH + 1]).astype("f4")
WAVELENGTHS = np.arange(400, 450, 10)
NAMES = np.array(["Unclassified", "water", "forest", "corn"])


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_bands_and_class_names_hold_by_every_route(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_envi("first", CUBE, listed("wavelength", WAVELENGTHS), listed("bbl", [0, 1, 1, 1, 1]))
    save_envi("later", CUBE[..., ::-1] + 0.01, listed("wavelength", WAVELENGTHS[::-1]))
    save_envi("known", TRUTH * (TRUTH < 3), listed("class names", NAMES))
    save_envi("added", (TRUTH == 3).astype("u1"), listed("class names", NAMES[[0, 3]]))
    study = {"view": "raw", "candidate": "ridge", "resamples": 1, "report": False, "quiet": True}
    run = crdask.sweep(train="first.hdr", label_file="known.hdr", out="run", **study)
    assert run.summary["labels"] == ["forest", "water"]
    crdask.predict("run", "later.hdr", out="labels.csv", quiet=True)
    assert pd.read_csv("labels.csv")["label"].tolist()[:144] == NAMES[TRUTH.ravel()[:144]].tolist()

    crdask.export("run", "model")
    crdask.update("model", add="later.hdr", label_file="added.hdr", out="grown")
    crdask.predict("grown", "first.hdr", out="map.tif", quiet=True)
    with rasterio.open("map.tif") as found:
        np.testing.assert_array_equal(found.read(1), TRUTH)
        assert [found.tags()[f"CLASS_{value}"] for value in (1, 2, 3)] == NAMES[1:].tolist()
    assert crdask.load_model("grown").predict(CUBE).tolist() == NAMES[TRUTH.ravel()].tolist()

    crdask.update("grown", remove="water", out="shrunk")
    assert "water" not in (tmp_path / "shrunk/model.json").read_text()
