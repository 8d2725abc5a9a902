import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.datasets import load_digits
from synthetic import noisy_scores

from crdask import CRBoostClassifier
from crdask.combine.base import Member, Tuned
from crdask.combine.blend import ValidationScores
from crdask.combine.registry import COMBINERS
from crdask.combine.stack import Stack

MEMBERS = [Member(str(i), "m", "collaborative" if i else "subspace") for i in range(4)]


def evidence_of(scores, labels, metric="accuracy"):
    return ValidationScores(scores, labels, np.arange(len(labels)) % 5, metric)


def documented_terms(scores, n_independent):
    """The scaled advantages, the spreads, the scales and the prior's share of the objective."""
    needed = min(7 * scores.shape[1], 200)
    prior_share = needed / (needed + n_independent)
    advantages = scores.mean(axis=2, keepdims=True) - scores
    spreads = np.sqrt((advantages**2).mean(axis=(0, 2)))
    contrasts = spreads / np.abs(scores).max(axis=2).mean(axis=0)
    scales = spreads * np.maximum(1, np.median(contrasts) / contrasts) ** prior_share
    return advantages / scales[:, None], spreads, scales, prior_share


@pytest.mark.parametrize("metric", ["accuracy", "balanced"])
@pytest.mark.parametrize(("seed", "group_size"), [(0, 1), (1, 1), (2, 3), (3, 5)])
def test_the_stack_finds_the_minimum_of_its_objective(seed, group_size, metric):
    """The fourth class has no validation sample."""
    scores, labels = noisy_scores(200, 4, 4, seed)
    scores, labels = scores[labels < 3][:120], labels[labels < 3][:120]
    scores[:, 3] = -scores[:, 2]
    groups, sizes = np.arange(120) // group_size, np.array([9, 4, 2, 1])
    scaled, spreads, scales, prior_share = documented_terms(scores, 120 / group_size)
    scaled += np.outer(spreads / scales, 1 / sizes) / (1 + (sizes.mean() / 20) ** 2)
    covered = np.array([len(set(groups[labels == label])) for label in range(4)])
    counts = np.full(120, 1 / group_size)
    if metric == "balanced":
        covered, counts = covered > 0, counts * 40 / np.bincount(labels)[labels]
    offsets = np.log((covered + 0.01) / (covered + 2))

    def logits(p):
        return p[4:] + np.einsum("nck,c->nk", scaled, p[:4])

    def loss(p):
        fit = -counts @ log_softmax(logits(p) + offsets, axis=1)[np.arange(120), labels]
        return (
            fit
            + 0.7 / (1 - prior_share) * np.sum((p[:4] - 2 * prior_share / 4) ** 2)
            + 3 * p[4:] @ p[4:]
        )

    best = minimize(loss, np.zeros(8), bounds=[(0, None)] * 4 + [(None, None)] * 4, tol=1e-13).x
    validation_scores = ValidationScores(scores, labels, groups % 5, metric, groups, sizes)
    blend = Stack(penalty=0.7, shrinkage=3).learn(validation_scores, MEMBERS)
    np.testing.assert_allclose(
        blend.probabilities(scores), softmax(logits(best), axis=1), atol=1e-4
    )
    assert (blend.weights[3] == 0) == (best[3] == 0)


def test_weights_are_nearly_equal_on_little_evidence_and_sparse_on_much():
    """Only the first of thirty candidates knows the labels."""
    members = [Member(str(i), "m", "other") for i in range(30)]
    random, labels = np.random.RandomState(0), np.arange(3000) % 3
    scores = 5 + random.standard_normal((3000, 30, 3))
    scores[:, 0] -= np.eye(3)[labels]
    few, many = (Stack().learn(evidence_of(scores[:n], labels[:n]), members) for n in (6, 3000))
    assert few.weights.max() < 0.2
    assert many.weights[0] > 0.7
    assert np.count_nonzero(many.weights) < np.count_nonzero(few.weights)


def test_copies_of_a_sample_in_one_group_add_no_evidence():
    scores, labels = noisy_scores(20, 4, 3, 0)
    copies = np.repeat(np.arange(20), 25)
    once = Stack().learn(evidence_of(scores, labels), MEMBERS)
    often = Stack().learn(
        ValidationScores(scores[copies], labels[copies], copies % 5, groups=copies), MEMBERS
    )
    np.testing.assert_allclose(often.probabilities(scores), once.probabilities(scores), atol=1e-5)


def test_candidates_that_all_mislead_leave_the_commonest_class():
    labels = (np.arange(400) % 4 == 0).astype(int)
    noise = np.random.RandomState(0).standard_normal((400, 4, 2))
    scores = noise + np.eye(2)[labels, None]
    blend = Stack().learn(evidence_of(scores, labels), MEMBERS)
    assert blend.probabilities(noise)[:, 0] == pytest.approx(0.75, abs=0.02)


def test_more_samples_of_two_classes_do_not_make_the_model_worse():
    samples, labels = load_digits(return_X_y=True)
    accuracy, confidence = np.zeros((2, 2, 4))
    for seed in range(4):
        random = np.random.RandomState(seed)
        rows = [random.permutation(np.flatnonzero(labels[300:] == k)) + 300 for k in range(10)]
        one_each = [own[0] for own in rows]
        extra = [row for label in random.permutation(10)[:2] for row in rows[label][1:3]]
        for place, chosen in enumerate([one_each, one_each + extra]):
            model = CRBoostClassifier().fit(samples[chosen], labels[chosen])
            chances = model.predict_proba(samples[:300])
            accuracy[place, seed] = np.mean(chances.argmax(axis=1) == labels[:300])
            confidence[place, seed] = chances.max(axis=1).mean()
    assert accuracy[1].mean() > accuracy[0].mean() - 0.01
    assert confidence[1].mean() < accuracy[1].mean()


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
        validation_scores = evidence_of(random.standard_normal((50, 16, 2)), np.arange(50) % 2)
        learned = COMBINERS[name]().cross_validate(validation_scores, members)
        fitted.append(
            np.mean(learned.blend.predict(validation_scores.scores) == validation_scores.labels)
        )
        held_out.append(
            np.mean(learned.held_out_predictions(validation_scores) == validation_scores.labels)
        )
    assert np.mean(fitted) > 0.58
    assert np.mean(held_out) == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("name", COMBINERS)
def test_baselines_get_no_weight(name):
    scores, labels = noisy_scores(60, 4, 3, 0)
    scores[:, 2] = 1 - np.eye(3)[labels]
    members = [*MEMBERS[:2], Member("svm", "svm", "other", blended=False), MEMBERS[3]]
    assert COMBINERS[name]().learn(evidence_of(scores, labels), members).weights[2] == 0
    assert Tuned(family="svm").learn(evidence_of(scores, labels), members).weights[2] == 1


@pytest.mark.parametrize(("n_candidates", "n_classes"), [(3, 150), (30, 4)])
def test_no_slope_is_left_with_many_classes_or_candidates(n_candidates, n_classes):
    scores, labels = noisy_scores(900, n_candidates, n_classes, 0)
    scores[:, :, 1] = scores[:, :, 0] + 0.1 * scores[:, :, 1]  # two intercepts that go together
    members = [Member(str(i), "m", "other") for i in range(n_candidates)]
    blend = Stack().learn(evidence_of(scores, labels), members)
    scaled, _, scales, prior_share = documented_terms(scores, 900)
    covered = np.bincount(labels, minlength=n_classes)
    offsets = np.log((covered + 0.01) / (covered + 2))
    errors = softmax(blend.logits(scores) + offsets, axis=1) - np.eye(n_classes)[labels]
    weights = blend.inverse_temperature * blend.weights * scales
    slopes = (weights - 2 * prior_share / n_candidates) / (1 - prior_share)
    slopes += np.einsum("nck,nk->c", scaled, errors)
    np.testing.assert_allclose(np.where(weights > 0, slopes, np.minimum(slopes, 0)), 0, atol=1e-3)
    np.testing.assert_allclose(
        errors.sum(axis=0), 4 * blend.inverse_temperature * blend.intercepts, atol=1e-3
    )


@pytest.mark.parametrize("metric", ["accuracy", "balanced"])
@pytest.mark.parametrize("name", COMBINERS)
def test_a_folds_blend_is_the_one_learned_without_its_samples(name, metric):
    scores, labels = noisy_scores(120, 4, 3, 1)
    scores[::5] *= 10
    labels[7] = 3  # a class that training never saw
    validation_scores, combiner = evidence_of(scores, labels, metric), COMBINERS[name]()
    for fold, blend in combiner.cross_validate(validation_scores, MEMBERS).without.items():
        alone = combiner.learn(validation_scores.where(validation_scores.folds != fold), MEMBERS)
        np.testing.assert_allclose(blend(scores), alone(scores), atol=1e-5)
