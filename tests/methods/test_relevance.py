"""Which channels `omega=between` and `forest` find, and how they weigh them."""

import numpy as np
import pytest
from sklearn.feature_selection import f_classif
from synthetic import exclusive_or

import crdask
from crdask import thresholds
from crdask.methods import relevance
from crdask.methods.relevance import forest_importances


@pytest.mark.parametrize("seed", range(3))
def test_channels_that_act_only_together_are_found(seed):
    found = forest_importances(*exclusive_or(500, 40, seed))
    assert found[:2].min() > 5 * found[2:].max()


def test_a_forest_sees_only_the_order_of_a_channels_values():
    samples, labels = exclusive_or(100, 6)
    stretched = forest_importances(np.exp(3 * samples), labels)
    np.testing.assert_array_equal(stretched, forest_importances(samples, labels))


@pytest.mark.parametrize("kind", relevance.IMPORTANCES)
def test_a_channels_unit_does_not_matter(kind):
    samples, labels = exclusive_or(60, 4)
    scores = [
        crdask.residuals(each[1:], labels[1:], each[:1], [f"ridge:omega={kind},kernel=rbf"])
        for each in (samples, samples * [1, 1e60, 1e-60, 7])
    ]
    np.testing.assert_allclose(*scores, rtol=1e-6)


def from_analysis_of_variance(samples, labels):
    ratio = f_classif(samples, labels)[0] / (len(labels) - 2)
    return (ratio / (1 + ratio)) ** 2


@pytest.mark.parametrize(
    ("kind", "importances"),
    [("forest", forest_importances), ("between", from_analysis_of_variance)],
)
def test_omega_is_each_channels_variance_over_its_importance(kind, importances):
    (samples, labels), (queries, _) = exclusive_or(60, 3), exclusive_or(5, 3, seed=1)
    omega = samples.var(axis=0) / importances(samples, labels)
    omega *= np.mean(np.sum(samples**2 / omega, axis=1))
    spellings = [f"ridge:omega={kind},eps=0.5", "ridge:omega=stated,eps=0.5"]
    scores = crdask.residuals(samples, labels, queries, spellings, {"stated": omega})
    np.testing.assert_allclose(scores[:, 0], scores[:, 1], rtol=1e-5)


def test_a_channel_left_out_has_no_say_even_through_the_samples_length(monkeypatch):
    monkeypatch.setattr(thresholds, "MAX_CHANNELS", 2)
    (samples, labels), (queries, truth) = exclusive_or(300, 8), exclusive_or(100, 8, seed=1)
    spelling = "ridge:omega=forest,kernel=manhattan,rule=sum"
    model = crdask.CollaborativeClassifier(spelling, scale="standard").fit(samples, labels)
    changed = queries * [1, 1, 50, 0, -3, 1, 1, 1]
    np.testing.assert_allclose(model.residuals(changed), model.residuals(queries), atol=1e-6)
    assert model.score(changed, truth) > 0.9


@pytest.mark.parametrize(
    ("kind", "samples"),
    [("forest", np.eye(6)), ("forest", np.ones((20, 3))), ("between", np.ones((20, 3)))],
)
def test_where_no_channel_gains_all_stay_as_they_are(kind, samples):
    labels = np.arange(len(samples)) % 2
    scores = crdask.residuals(samples, labels, samples, [f"ridge:omega={kind}", "ridge"])
    np.testing.assert_array_equal(scores[:, 0], scores[:, 1])
