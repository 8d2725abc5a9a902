import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from synthetic import noisy_scores

from crdask.combine.base import Member, Tuned
from crdask.combine.blend import Blend, Evidence
from crdask.combine.calibration import sharpness_of
from crdask.combine.registry import COMBINERS
from crdask.combine.stack import Stack

MEMBERS = [Member(str(i), "m", "collaborative" if i else "subspace") for i in range(4)]


def evidence_of(scores, labels, metric="accuracy"):
    return Evidence(scores, labels, np.arange(len(labels)) % 5, metric)


@pytest.mark.parametrize("metric", ["accuracy", "balanced"])
@pytest.mark.parametrize("seed", range(4))
def test_the_stack_finds_the_minimum_of_its_objective(seed, metric):
    scores, labels = noisy_scores(150, 4, 3, seed)
    scores[:, 3] = -scores[:, 2]
    centred = scores - scores.mean(axis=2, keepdims=True)
    scaled = centred / np.sqrt((centred**2).mean(axis=(0, 2)))[:, None]
    counts = 50 / np.bincount(labels)[labels] if metric == "balanced" else np.ones(150)

    def logits(p):
        return p[4:] - np.einsum("nck,c->nk", scaled, p[:4])

    def loss(p):
        fit = -counts @ log_softmax(logits(p), axis=1)[np.arange(150), labels]
        return fit + 0.7 * p[:4] @ p[:4] + 3 * p[4:] @ p[4:]

    best = minimize(loss, np.zeros(7), bounds=[(0, None)] * 4 + [(None, None)] * 3, tol=1e-13).x
    blend = Stack(penalty=0.7, shrinkage=3).learn(evidence_of(scores, labels, metric), MEMBERS)
    np.testing.assert_allclose(
        blend.probabilities(scores), softmax(logits(best), axis=1), atol=1e-4
    )
    assert blend.weights[3] == 0


def test_the_stack_ignores_a_candidates_scale_and_a_constant_candidate():
    scores, labels = noisy_scores(100, 4, 3, 0)
    scores[:, 1] = 0.25
    rescaled = scores * np.array([1e-9, 1, 1e9, 3])[:, None]
    first, second = (Stack().learn(evidence_of(s, labels), MEMBERS) for s in (scores, rescaled))
    np.testing.assert_allclose(
        first.probabilities(scores), second.probabilities(rescaled), atol=1e-6
    )
    assert first.weights[1] == 0


def test_the_balanced_metric_finds_a_rare_class():
    random = np.random.RandomState(0)
    labels = (random.uniform(size=3000) < 0.05).astype(int)
    scores = random.standard_normal((3000, 4, 2)) - 0.7 * np.eye(2)[labels][:, None]
    plain, balanced = (
        Stack()
        .learn(evidence_of(scores, labels, metric), MEMBERS)
        .predict(scores)[labels == 1]
        .mean()
        for metric in ("accuracy", "balanced")
    )
    assert plain < 0.5
    assert balanced > 0.75


@pytest.mark.parametrize("name", COMBINERS)
def test_a_combiners_own_accuracy_is_cross_validated(name):
    """With many useless candidates, a blend does well only on the samples that it learned from."""
    members = [Member(str(i), "m", ("subspace", "collaborative")[i % 2]) for i in range(16)]
    fitted, held_out = [], []
    for seed in range(12):
        random = np.random.RandomState(seed)
        evidence = evidence_of(random.standard_normal((50, 16, 2)), np.arange(50) % 2)
        learned = COMBINERS[name]().cross_validate(evidence, members)
        fitted.append(np.mean(learned.blend.predict(evidence.scores) == evidence.labels))
        held_out.append(np.mean(learned.held_out_predictions(evidence) == evidence.labels))
    assert np.mean(fitted) > 0.58
    assert np.mean(held_out) == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("name", COMBINERS)
def test_baselines_get_no_weight(name):
    scores, labels = noisy_scores(60, 4, 3, 0)
    scores[:, 2] = 1 - np.eye(3)[labels]
    members = [*MEMBERS[:2], Member("svm", "svm", "other", blended=False), MEMBERS[3]]
    assert COMBINERS[name]().learn(evidence_of(scores, labels), members).weights[2] == 0
    assert Tuned(family="svm").learn(evidence_of(scores, labels), members).weights[2] == 1


def test_calibration_recovers_the_true_sharpness():
    random = np.random.RandomState(0)
    scores = random.standard_normal((5000, 1, 3))
    labels = (-2.5 * scores[:, 0] + random.gumbel(size=(5000, 3))).argmax(axis=1)
    assert sharpness_of(Blend(np.ones(1)), evidence_of(scores, labels)) == pytest.approx(
        2.5, rel=0.05
    )


@pytest.mark.parametrize(("n_candidates", "n_classes"), [(3, 150), (30, 4)])
def test_no_slope_is_left_with_many_classes_or_candidates(n_candidates, n_classes):
    scores, labels = noisy_scores(900, n_candidates, n_classes, 0)
    scores[:, :, 1] = scores[:, :, 0] + 0.1 * scores[:, :, 1]  # two intercepts that go together
    members = [Member(str(i), "m", "other") for i in range(n_candidates)]
    blend = Stack().learn(evidence_of(scores, labels), members)
    centred = scores - scores.mean(axis=2, keepdims=True)
    spreads = np.sqrt((centred**2).mean(axis=(0, 2)))
    errors = blend.probabilities(scores) - np.eye(n_classes)[labels]
    weights = blend.sharpness * blend.weights * spreads
    slopes = weights - np.einsum("nck,nk->c", centred, errors) / spreads
    np.testing.assert_allclose(np.where(weights > 0, slopes, np.minimum(slopes, 0)), 0, atol=1e-3)
    np.testing.assert_allclose(
        errors.sum(axis=0), 4 * blend.sharpness * blend.intercepts, atol=1e-3
    )


@pytest.mark.parametrize("metric", ["accuracy", "balanced"])
@pytest.mark.parametrize("name", COMBINERS)
def test_a_folds_blend_is_the_one_learned_without_its_samples(name, metric):
    scores, labels = noisy_scores(120, 4, 3, 1)
    scores[::5] *= 10
    labels[7] = 3  # a class that training never saw
    evidence, combiner = evidence_of(scores, labels, metric), COMBINERS[name]()
    for fold, blend in combiner.cross_validate(evidence, MEMBERS).without.items():
        alone = combiner.learn(evidence.where(evidence.folds != fold), MEMBERS)
        np.testing.assert_allclose(blend(scores), alone(scores), atol=1e-5)
