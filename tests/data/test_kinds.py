"""A new kind of sample needs no edit to the package."""

import json
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

import crdask
from crdask import CRBoostClassifier, InputError
from crdask.data.kinds import KINDS, SampleKind, register_kind

OWN_VIEW = "sklearn.decomposition:PCA"
VIEWS = ["ranks", f"{OWN_VIEW}:n_components=4"]
TRUST = {"trust": OWN_VIEW}
CANDIDATES = ["nsc:rank=2", "ridge:kernel=rbf,rule=sum"]


class Histograms(SampleKind):
    """Rows that sum to 1."""

    name: ClassVar[str] = "histogram"

    @classmethod
    def recognises(cls, training):
        return bool(np.allclose(training.values[:5].sum(axis=1), 1))

    def default_views(self, n_training):
        return VIEWS

    def mismatch(self, source, other):
        if other.n_features != self.schema.n_features:
            return f"{source} has another number of bins"
        return None


def histograms(size, seed):
    """Three classes in order, whose samples have most of their mass in different bins."""
    labels = np.repeat(np.arange(3), size)
    counts = np.random.RandomState(seed).gamma(2 + 8 * np.eye(10)[labels])
    return counts / counts.sum(axis=1, keepdims=True), labels


X, Y = histograms(15, seed=0)
NEW, TRUTH = histograms(10, seed=1)


@pytest.fixture
def registered():
    register_kind(Histograms)
    yield
    KINDS.pop(Histograms.name, None)


def kind_in(model):
    return json.loads((model / "model.json").read_text())["layout"]["kind"]


def swept(folder, **flags):
    data = {"train": (X[Y < 2], Y[Y < 2]), "test": (NEW[TRUTH < 2], TRUTH[TRUTH < 2])}
    return crdask.sweep(**data, out=folder, combiner="stack", quiet=True, scheduler="sync", **flags)


def test_a_registered_kind_goes_through_every_job_with_its_own_views(registered, tmp_path):
    run = swept(tmp_path / "run", report=False)
    assert list(run.choice.settings[0].setting_plan.views) == VIEWS

    crdask.export(tmp_path / "run", tmp_path / "model", method="stack", **TRUST)
    third = (X[Y == 2], Y[Y == 2])
    crdask.update(tmp_path / "model", add=third, out=tmp_path / "updated", **TRUST)
    assert kind_in(tmp_path / "model") == kind_in(tmp_path / "updated") == "histogram"
    crdask.predict(tmp_path / "updated", NEW, out=tmp_path / "labels.csv", **TRUST)
    predicted = pd.read_csv(tmp_path / "labels.csv")
    assert np.mean(predicted["label"] == TRUTH) > 0.9
    with pytest.raises(InputError, match="another number of bins"):
        crdask.predict(tmp_path / "updated", NEW[:, :8], out=tmp_path / "narrow.csv", **TRUST)

    estimator = CRBoostClassifier().fit(X[Y < 2], Y[Y < 2]).add(*third)
    assert estimator.views_ == VIEWS
    confidence = estimator.predict_proba(NEW).max(axis=1)
    np.testing.assert_allclose(predicted["confidence"], confidence, atol=1e-4)


@pytest.mark.slow
def test_a_kind_with_no_renderer_gets_a_report_importance_and_explanations(registered, tmp_path):
    swept(tmp_path / "run", candidate=CANDIDATES, view="auto")
    assert "n_components=4" in (tmp_path / "run/report.html").read_text(encoding="utf-8")
    importance = crdask.reduce(tmp_path / "run", importance=True, **TRUST).table("importance")
    assert set(importance["first"][:2]) == {1, 2}
    crdask.predict(tmp_path / "run", NEW, out=tmp_path / "why.csv", explain=True, **TRUST)
    assert (tmp_path / "why.html").exists()


def test_a_kind_takes_only_the_samples_that_it_recognises(registered):
    assert CRBoostClassifier(CANDIDATES, views="auto").fit(2 * X, Y).views_ == ["raw", "ranks"]


def test_a_model_says_which_kind_has_to_be_registered(registered, tmp_path):
    CRBoostClassifier(CANDIDATES, views="auto").fit(X, Y).save(tmp_path)
    del KINDS["histogram"]
    with pytest.raises(InputError, match="'histogram', which is not registered"):
        crdask.load_model(tmp_path, **TRUST).predict(NEW)
