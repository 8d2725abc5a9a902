"""Making a blend's confidence true, and no higher than the validation evidence can support."""

from dataclasses import replace

import numpy as np
import scipy

from crdask.arrays import Floats
from crdask.combine.blend import Blend, ValidationScores
from crdask.combine.familiarity import ScoreRanges

LOG_RANGE = (-7.0, 14.0)  # of the sharpness, in units of the typical gap between classes
PRIOR_CHANCE_OF_SIGNAL = 0.5
LEAST_RELIABILITY = 0.01  # above zero, so that the probabilities still rank the classes


def calibrated(blend: Blend, validation_scores: ValidationScores) -> Blend:
    """Return the blend with its sharpness, its reliability and its familiar ranges of scores.

    A sharpness that the blend has already must have been learned from this evidence, and is kept.
    """
    known = validation_scores.of_known_classes()
    if not len(known.labels):
        return replace(
            blend,
            inverse_temperature=blend.inverse_temperature or 1.0,
            reliability=PRIOR_CHANCE_OF_SIGNAL,
        )
    return replace(
        blend,
        inverse_temperature=blend.inverse_temperature or fit_inverse_temperature(blend, known),
        reliability=reliability_of(blend, known),
        ranges=ScoreRanges.of(blend.weighted_only(known.scores), known.n_independent),
    )


def for_whole_fit(blend: Blend, partial: Floats, whole: Floats) -> Blend:
    """Carry a calibration over from the fits that each lacked a fold to the fit on all samples.

    Residuals can shrink as a dictionary grows, with no loss of accuracy. `partial` and `whole` are
    the two fits' scores for samples that both hold, so that neither is favoured.
    """

    def typical_gap(scores: Floats) -> float:
        return float(np.median(_winning_gaps(blend(scores))))

    before, after = typical_gap(partial), typical_gap(whole)
    if blend.inverse_temperature and before and after:
        blend = replace(blend, inverse_temperature=blend.inverse_temperature * (before / after))
    if blend.ranges is None:
        return blend
    ranges = blend.ranges.stretched(blend.weighted_only(partial), blend.weighted_only(whole))
    return replace(blend, ranges=ranges)


def _winning_gaps(blended: Floats) -> Floats:
    """Return how far each sample's best class is ahead of the second."""
    best, second = np.partition(blended, 1, axis=1)[:, :2].T
    return np.asarray(second - best)


def fit_inverse_temperature(blend: Blend, validation_scores: ValidationScores) -> float:
    """Return the sharpness at which the blend's mean confidence equals its accuracy.

    Log-loss would be ruled by the few samples whose true class has a huge residual.
    """
    gaps, weights, count = (
        blend(validation_scores.scores),
        validation_scores.weights,
        validation_scores.n_independent,
    )
    # One sample of pure guessing is added, so that a faultless blend has a finite sharpness.
    n_right = count * weights @ (gaps.argmin(axis=1) == validation_scores.labels)
    accuracy = (n_right + 1 / gaps.shape[1]) / (count + 1)
    gaps -= gaps.min(axis=1, keepdims=True)
    typical = float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0

    def excess(log_sharpness: float) -> float:
        odds = np.exp(-np.exp(log_sharpness) / typical * gaps)
        return float(weights @ (1 / odds.sum(axis=1)) - accuracy)

    low, high = LOG_RANGE
    if excess(low) < 0 < excess(high):
        found = scipy.optimize.brentq(excess, low, high, xtol=1e-9)
    else:
        found = low if excess(low) >= 0 else high
    return float(np.exp(found) / typical)


def reliability_of(blend: Blend, validation_scores: ValidationScores) -> float:
    """Return the share of each probability that the blend decides; the rest is spread evenly.

    It is the probability that the blend beats guessing at all, times the share at which the
    highest confidence equals the accuracy of the blend's surest answers. A group counts as one
    sample in both.
    """
    blended = blend(validation_scores.scores)
    guessing = 1 / blended.shape[1]
    surest_first = np.argsort(-_winning_gaps(blended), kind="stable")
    counts = validation_scores.n_independent * validation_scores.weights[surest_first]
    hits = counts * (blended.argmin(axis=1) == validation_scores.labels)[surest_first]
    signal = chance_of_signal(hits.sum(), counts.sum() - hits.sum(), guessing)
    share = (surest_accuracy(hits, counts) - guessing) / (1 - guessing)
    return max(signal * share, LEAST_RELIABILITY)


def surest_accuracy(hits: Floats, counts: Floats) -> float:
    """Return the best accuracy of the first so many answers, which are sorted from the surest.

    Half a sample is added to either side (Jeffreys' prior), so no finite evidence gives certainty.
    """
    return float(np.max((np.cumsum(hits) + 0.5) / (np.cumsum(counts) + 1)))


def chance_of_signal(n_right: float, n_wrong: float, guessing: float) -> float:
    """Return the posterior probability that a classifier with this record is not just guessing.

    The alternative to guessing is an accuracy drawn uniformly between `guessing` and 1.
    """
    special = scipy.special
    above = special.betaincc(n_right + 1, n_wrong + 1, guessing) / (1 - guessing)
    if above == 0:
        return 0.0
    with_signal = special.betaln(n_right + 1, n_wrong + 1) + np.log(above)
    without = n_right * np.log(guessing) + n_wrong * np.log1p(-guessing)
    return float(special.expit(with_signal - without + special.logit(PRIOR_CHANCE_OF_SIGNAL)))
