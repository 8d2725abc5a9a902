"""A sweep with an export, an estimator and an update are three routes to one model."""

import json
from dataclasses import dataclass, field
from typing import Any

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from synthetic import subspace_data

import crdask
from crdask import CRBoostClassifier, InputError, thresholds

LINEAR = ("nsc:rank=2", "ridge:eps=0.03")
POOL = (*LINEAR, "ridge:kernel=rbf,rule=sum")
QUICK = {"combiner": "stack", "resamples": 1, "report": False, "quiet": True, "scheduler": "sync"}


@dataclass
class Case:
    """Samples of three classes, sorted by class, so that adding the last keeps their order."""

    samples: Any
    labels: np.ndarray
    new: Any
    truth: np.ndarray
    candidates: tuple = POOL
    views: tuple = ("raw",)
    trust: list = field(default_factory=list)

    @classmethod
    def of(cls, form=np.asarray, size=15, n_features=12, **options):
        samples, labels = subspace_data((size,) * 3, n_features)
        order = np.argsort(labels, kind="stable")
        new, truth = subspace_data((10,) * 3, n_features, seed=1)
        return cls(form(samples[order]), labels[order], form(new), truth, **options)

    def part(self, rows):
        return self.samples[rows], self.labels[rows]

    def exported(self, folder, rows=slice(None)):
        """With a test file the sweep trains on every row, as the other routes do."""
        flags = {"candidate": self.candidates, "view": self.views} | QUICK
        test = (self.new, self.truth)
        crdask.sweep(train=self.part(rows), test=test, out=folder / "run", **flags)
        crdask.export(folder / "run", folder / "model", method="stack", trust=self.trust)
        return folder / "model"

    def saved(self, folder):
        estimator = CRBoostClassifier(self.candidates, views=self.views)
        estimator.fit(self.samples, self.labels).save(folder)
        return folder

    def updated(self, folder):
        cut = int(np.sum(self.labels < 2))
        model = self.exported(folder, slice(cut))
        crdask.update(model, add=self.part(slice(cut, None)), out=folder / "new", trust=self.trust)
        return folder / "new"


def wide(samples):
    zeros = scipy.sparse.csr_array((len(samples), 5000))
    return scipy.sparse.hstack([scipy.sparse.csr_array(samples), zeros], format="csr")


def chunked(samples):
    return da.from_array(samples, chunks=(len(samples) // 4, -1))


def images(samples):
    return np.clip(128 + 20 * samples, 0, 255).astype(np.uint8).reshape(-1, 12, 12)


CASES = {
    "dense": lambda: Case.of(views=("raw", "ranks")),
    "default pool": lambda: Case.of(candidates=(), views=("raw", "ranks")),
    "sparse": lambda: Case.of(wide),
    "dask": lambda: Case.of(chunked),
    "images": lambda: Case.of(images, n_features=144, views=("raw", "hog")),
    "own class": lambda: Case.of(
        candidates=(*LINEAR, "paced:Centroids"), trust=["paced:Centroids"]
    ),
}


def metadata_of(model):
    return json.loads((model / "model.json").read_text())


def assert_same_model(first, second, new, trust=()):
    """The sweep stores its scores in single precision, so its weights differ by rounding."""
    for name in ("classes", "views", "setting", "combiner"):
        assert metadata_of(first)[name] == metadata_of(second)[name]
    first, second = (crdask.load_model(folder, trust) for folder in (first, second))
    assert np.count_nonzero(first.weights_) > 1
    np.testing.assert_allclose(first.weights_, second.weights_, rtol=1e-3)
    np.testing.assert_allclose(first.residuals(new), second.residuals(new), atol=1e-5)
    np.testing.assert_allclose(first.predict_proba(new), second.predict_proba(new), atol=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_a_sweep_an_estimator_and_an_update_give_the_same_model(name, tmp_path):
    case = CASES[name]()
    saved = case.saved(tmp_path / "estimator")
    assert (metadata_of(saved)["layout"]["n_used"] is not None) == (name == "sparse")
    assert_same_model(case.exported(tmp_path / "sweep"), saved, case.new, case.trust)
    assert_same_model(case.updated(tmp_path / "update"), saved, case.new, case.trust)


def test_class_moments_give_the_same_model_but_take_no_update(call_it_large, monkeypatch, tmp_path):
    options = {"size": 3400, "candidates": ("nsc:rank=2", "nsc:rank=4")}  # fewer are gathered
    case = Case.of(chunked, **options)
    from_samples = Case.of(**options).saved(tmp_path / "samples")
    call_it_large()
    monkeypatch.setattr(thresholds, "MOMENT_BLOCK_CELLS", 2**16)
    for model in (case.exported(tmp_path), case.saved(tmp_path / "estimator")):
        assert "samples.npy" not in metadata_of(model)["files"]
        assert_same_model(model, from_samples, case.new)
        with pytest.raises(InputError, match="an update needs"):
            crdask.update(model, remove=2, out=tmp_path / "new")


def test_a_scene_gives_the_same_model_but_an_estimator_takes_only_its_pixels(tmp_path):
    case = Case.of()
    cube, truth = case.samples.reshape(9, 5, 12), case.labels.reshape(9, 5) + 1
    test = (case.new.reshape(6, 5, 12), case.truth.reshape(6, 5) + 1)
    flags = {"candidate": POOL, "view": "raw", "test": test} | QUICK
    for name, labels in (("all", truth), ("two", np.where(truth < 3, truth, 0))):
        crdask.sweep(train=(cube, labels), out=tmp_path / f"{name}-run", **flags)
        crdask.export(tmp_path / f"{name}-run", tmp_path / name, method="stack")
    assert metadata_of(tmp_path / "all")["layout"]["scene"]["height"] == 9
    third = (cube, np.where(truth == 3, truth, 0))
    crdask.update(tmp_path / "two", add=third, out=tmp_path / "updated")
    assert_same_model(tmp_path / "updated", tmp_path / "all", case.new)

    with pytest.raises(ValueError, match="y should be a 1d array"):
        CRBoostClassifier(POOL).fit(cube, truth)
    CRBoostClassifier(POOL).fit(case.samples, truth.ravel()).save(tmp_path / "pixels")
    assert_same_model(tmp_path / "pixels", tmp_path / "all", case.new)
