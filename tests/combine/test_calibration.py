"""Confidence is true on ample evidence, and cautious on little."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import softmax
from scipy.stats import binom

from crdask.combine.blend import Blend, ValidationScores
from crdask.combine.calibration import (
    calibrated,
    fit_inverse_temperature,
    for_whole_fit,
    probability_of_signal,
)

ONE = Blend(np.ones(1))


def drawn(n_samples, seed=0):
    """Scores whose softmax, at an inverse temperature of 2.5, the labels follow."""
    random = np.random.RandomState(seed)
    scores = 10 + random.standard_normal((n_samples, 1, 3))
    labels = (-2.5 * scores[:, 0] + random.gumbel(size=(n_samples, 3))).argmax(axis=1)
    return ValidationScores(scores, labels, np.arange(n_samples) % 5)


def test_calibration_recovers_the_true_inverse_temperature():
    assert fit_inverse_temperature(ONE, drawn(5000)) == pytest.approx(2.5, rel=0.05)


def test_on_ample_evidence_the_log_loss_is_that_of_the_true_probabilities():
    new = drawn(5000, seed=1)
    found = calibrated(ONE, drawn(5000)).probabilities(new.scores)
    true = softmax(-2.5 * new.scores[:, 0], axis=1)
    assert np.log(true / found)[np.arange(5000), new.labels].mean() < 0.003


@pytest.mark.parametrize(("n_right", "n_wrong", "n_classes"), [(6, 6, 2), (9, 3, 2), (4, 16, 10)])
def test_the_chance_of_signal_follows_bayes_rule(n_right, n_wrong, n_classes):
    def likelihood(accuracy):
        return binom.pmf(n_right, n_right + n_wrong, accuracy)

    guessing = 1 / n_classes
    with_signal = quad(likelihood, guessing, 1)[0] / (1 - guessing)
    expected = with_signal / (with_signal + likelihood(guessing))
    assert probability_of_signal(n_right, n_wrong, guessing) == pytest.approx(expected)


@pytest.mark.parametrize("n_samples", [30, 300])
def test_a_faultless_record_bounds_the_confidence_by_its_length(n_samples):
    scores = drawn(n_samples).scores
    validation_scores = ValidationScores(scores, ONE.predict(scores), np.arange(n_samples) % 5)
    highest = calibrated(ONE, validation_scores).probabilities(scores).max()
    assert highest == pytest.approx((n_samples + 0.5) / (n_samples + 1))


def test_copies_of_a_sample_in_one_group_add_no_confidence():
    once, copies = drawn(12), np.repeat(np.arange(12), 25)
    often = ValidationScores(once.scores[copies], once.labels[copies], copies % 5, groups=copies)
    found, expected = (calibrated(ONE, each).probabilities(once.scores) for each in (often, once))
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_blend_that_is_always_wrong_is_unsure_but_still_ranks_the_classes():
    scores = drawn(5000).scores
    blend = calibrated(
        ONE, ValidationScores(scores, scores[:, 0].argmax(axis=1), np.arange(5000) % 5)
    )
    chances = blend.probabilities(scores)
    assert chances.max() < 0.34
    np.testing.assert_array_equal(chances.argmax(axis=1), blend.predict(scores))


@pytest.mark.parametrize("scores", [[0, 0, 0], [-900, 500, 500], [1, 2, 2.5], [10, 10, 10 - 1e-9]])
def test_scores_unlike_those_of_validation_get_a_confidence_near_chance(scores):
    blend, query = calibrated(ONE, drawn(200)), np.array([[scores]], dtype=float)
    chances = blend.probabilities(query)
    assert chances.max() < 0.42
    assert chances.argmax() == blend.predict(query)
    np.testing.assert_allclose(softmax(blend.logits(query), axis=1), chances)


def test_a_copy_of_a_training_sample_stays_familiar():
    assert calibrated(ONE, drawn(200)).probabilities(np.array([[[0.0, 10, 11]]])).max() > 0.97


def test_a_fit_whose_residuals_are_all_smaller_keeps_its_confidence():
    validation_scores = drawn(200)
    blend, smaller = calibrated(ONE, validation_scores), validation_scores.scores / 30
    whole = for_whole_fit(blend, validation_scores.scores, smaller)
    np.testing.assert_allclose(
        whole.probabilities(smaller), blend.probabilities(validation_scores.scores)
    )
