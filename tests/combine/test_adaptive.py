"""The blend that adapts to the query, on made scores in which damage ruins the best candidate."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from crdask.combine.adaptive import FALSE_ALARM_COST, AdaptiveBlend, DamageDetector
from crdask.combine.base import Member
from crdask.combine.blend import CopyScores, ValidationScores
from crdask.combine.calibration import calibrated
from crdask.combine.stack import Stack
from crdask.store.run.choice import StoredBlend

MEMBERS = [Member(name, name, "collaborative") for name in ("sharp", "useless", "robust")]


def scores_of(labels, is_damaged, seed):
    """The sharp candidate is the better on clean samples, and confidently wrong on damaged ones."""
    random, truth = np.random.RandomState(seed), np.eye(5)[labels]
    scores = 10 + random.standard_normal((len(labels), 3, 5))
    scores[:, 0] -= 6 * (random.permutation(truth) if is_damaged else truth)
    scores[:, 2] -= 2.5 * truth
    return scores + 4 * is_damaged


LABELS, TRUTH = np.arange(300) % 5, np.arange(2000) % 5
ORIGINALS = np.arange(0, 300, 2)
VALIDATION = ValidationScores(
    scores_of(LABELS, False, 0),
    LABELS,
    np.arange(300) // 60,
    copies=CopyScores(scores_of(LABELS[ORIGINALS], True, 1), ORIGINALS),
)
CLEAN, DAMAGED = scores_of(TRUTH, False, 2), scores_of(TRUTH, True, 3)


@pytest.fixture(scope="module")
def blend():
    return calibrated(Stack().learn(VALIDATION, MEMBERS), VALIDATION)


def test_each_query_gets_the_weights_that_suit_it_with_a_true_confidence(blend):
    plain = Stack().learn(replace(VALIDATION, copies=None), MEMBERS)
    np.testing.assert_array_equal(blend.weights, plain.weights)
    assert np.mean(plain.predict(DAMAGED) == TRUTH) < 0.35
    both = np.concatenate([CLEAN, DAMAGED])
    is_right = (blend.predict(both) == np.tile(TRUTH, 2)).reshape(2, -1)
    confidence = blend.probabilities(both).max(axis=1).reshape(2, -1)
    assert is_right[0].mean() > 0.99
    assert is_right[1].mean() >= np.mean(DAMAGED[:, 2].argmin(axis=1) == TRUTH) - 0.01
    np.testing.assert_allclose(confidence.mean(axis=1), is_right.mean(axis=1), atol=0.06)
    np.testing.assert_array_equal(blend.probabilities(both).argmax(axis=1), blend.predict(both))


def test_a_folds_blend_never_saw_the_copies_of_that_fold():
    spoilt = VALIDATION.copies.scores.copy()
    spoilt[ORIGINALS < 60] = spoilt[ORIGINALS < 60][..., ::-1]
    other = replace(VALIDATION, copies=CopyScores(spoilt, ORIGINALS))
    first, second = (Stack().cross_validate(each, MEMBERS).without for each in (VALIDATION, other))
    np.testing.assert_allclose(first[0](DAMAGED), second[0](DAMAGED), atol=1e-3)
    assert not np.allclose(first[1](DAMAGED), second[1](DAMAGED), atol=1e-3)


def test_the_detector_is_a_weighted_logistic_regression_on_levels_and_leads():
    clean, damaged = VALIDATION.scores, VALIDATION.scores[:100] + 0.4
    detector = DamageDetector.fitted(clean, damaged, np.array([True, False, True]))
    ordered = np.sort(np.concatenate([clean, damaged])[:, [0, 2]], axis=2)
    levels = ordered[..., 1:].mean(axis=2)
    features = np.hstack([levels, levels - ordered[..., 0]])
    features = (features - features[:300].mean(axis=0)) / features[:300].std(axis=0)
    costs = [FALSE_ALARM_COST / 3] * 300 + [1] * 100
    stated = LogisticRegression(C=0.5, tol=1e-10).fit(features, [0] * 300 + [1] * 100, costs)
    np.testing.assert_allclose(detector.coefficients[:, [0, 2]].ravel(), stated.coef_[0], atol=1e-3)
    assert not detector.coefficients[:, 1].any()


def test_it_is_the_same_blend_once_stored_or_without_its_unused_candidates(blend):
    stored = StoredBlend.model_validate_json(StoredBlend.of(blend).model_dump_json()).blend
    assert isinstance(stored, AdaptiveBlend)
    wide = blend.among(np.array([0, 2, 3]), 5)
    padded = np.insert(DAMAGED, [1, 3], np.nan, axis=1)
    narrowed = wide.restricted(np.array([0, 2, 3]))
    for other, scores in [(stored, DAMAGED), (wide, padded), (narrowed, DAMAGED)]:
        np.testing.assert_allclose(other.probabilities(scores), blend.probabilities(DAMAGED))


def test_copies_follow_their_originals_into_a_subset():
    some = VALIDATION.where(np.array([7, 4, 10])).of_copies()
    np.testing.assert_array_equal(some.scores, VALIDATION.copies.scores[[2, 5]])
    np.testing.assert_array_equal(some.labels, LABELS[[4, 10]])
