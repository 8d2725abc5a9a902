"""Calibration of a blend's confidence: true on average, and no higher than validation supports."""

from dataclasses import replace

import numpy as np
import scipy

from crdask.arrays import Floats
from crdask.combine.adaptive import AdaptiveBlend, DamageDetector
from crdask.combine.blend import Blend, ValidationScores
from crdask.combine.familiarity import ScoreRanges

# The range of the log of the inverse temperature, when the typical gap between classes is 1.
LOG_RANGE = (-7.0, 14.0)
PRIOR_PROBABILITY_OF_SIGNAL = 0.5
MIN_RELIABILITY = 0.01  # above zero, so that the probabilities still rank the classes


def calibrated(blend: Blend, validation_scores: ValidationScores) -> Blend:
    """Return the `blend` with its inverse temperature, reliability and familiar ranges of scores.

    If the blend has an inverse temperature already, it is kept. It must have been learned from the
    same `validation_scores`.
    """
    usable = validation_scores.of_known_classes()
    if isinstance(blend, AdaptiveBlend):
        return _calibrated_adaptive(blend, usable)
    if not len(usable.labels):
        return replace(
            blend,
            inverse_temperature=blend.inverse_temperature or 1.0,
            reliability=PRIOR_PROBABILITY_OF_SIGNAL,
        )
    return replace(
        blend,
        inverse_temperature=blend.inverse_temperature or fit_inverse_temperature(blend, usable),
        reliability=_fit_reliability(blend, usable),
        ranges=ScoreRanges.of(blend.weighted_only(usable.scores), usable.n_independent),
    )


def _calibrated_adaptive(blend: AdaptiveBlend, validation: ValidationScores) -> Blend:
    """Learn the detector for these scores, and calibrate each blend on the samples that it gets."""
    clean = calibrated(blend.clean, validation)
    if validation.copies is None or not len(validation.copies.originals):
        return AdaptiveBlend.of(clean, calibrated(blend.damaged, validation), blend.detector)
    copies = validation.of_copies()
    detector = DamageDetector.fitted(validation.scores, copies.scores, blend.is_used)
    is_detected = detector(copies.scores)
    detected = copies.where(is_detected) if is_detected.any() else copies
    return AdaptiveBlend.of(clean, calibrated(blend.damaged.uncalibrated(), detected), detector)


def for_whole_fit(blend: Blend, partial: Floats, whole: Floats) -> Blend:
    """Carry a calibration over from the fits that each lacked a fold to the fit on all samples.

    Residuals can shrink as a dictionary grows, with no loss of accuracy.

    Parameters
    ----------
    blend
        A blend calibrated on validation scores.
    partial, whole : (n_samples, n_candidates, n_classes)
        The scores of a fit without one fold, and of the fit on all samples. Both fits were trained
        on the samples scored, so that neither is favoured.

    Returns
    -------
    Blend
        The blend with its inverse temperature rescaled and its ranges widened.
    """
    if isinstance(blend, AdaptiveBlend):
        # A damaged query lies far from every dictionary, so a larger one changes its scores little.
        clean = for_whole_fit(blend.clean, partial, whole)
        return AdaptiveBlend.of(clean, blend.damaged, blend.detector)

    def typical_gap(scores: Floats) -> float:
        return float(np.median(_winning_gaps(blend(scores))))

    before = typical_gap(partial)
    after = typical_gap(whole)
    if blend.inverse_temperature and before and after:
        blend = replace(blend, inverse_temperature=blend.inverse_temperature * (before / after))
    if blend.ranges is None:
        return blend
    ranges = blend.ranges.widened(blend.weighted_only(partial), blend.weighted_only(whole))
    return replace(blend, ranges=ranges)


def _winning_gaps(blended: Floats) -> Floats:
    """Return how far each sample's best class is ahead of the second."""
    best, second = np.partition(blended, 1, axis=1)[:, :2].T
    return np.asarray(second - best)


def fit_inverse_temperature(blend: Blend, validation_scores: ValidationScores) -> float:
    """Return the inverse temperature at which the `blend`'s mean confidence equals its accuracy.

    Both are measured on the `validation_scores`. Log-loss is not used, because it would be ruled by
    the few samples whose true class has a huge residual.
    """
    blended = blend(validation_scores.scores)
    weights = validation_scores.weights
    n_samples = validation_scores.n_independent
    # One sample of pure guessing is added, so that a faultless blend gets a finite answer.
    n_right = n_samples * weights @ (blended.argmin(axis=1) == validation_scores.labels)
    accuracy = (n_right + 1 / blended.shape[1]) / (n_samples + 1)
    gaps = blended - blended.min(axis=1, keepdims=True)
    typical = float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0

    def overconfidence(log_inverse_temperature: float) -> float:
        odds = np.exp(-np.exp(log_inverse_temperature) / typical * gaps)
        return float(weights @ (1 / odds.sum(axis=1)) - accuracy)

    low, high = LOG_RANGE
    if overconfidence(low) >= 0:
        root = low
    elif overconfidence(low) < 0 < overconfidence(high):
        root = scipy.optimize.brentq(overconfidence, low, high, xtol=1e-9)
    else:
        root = high
    return float(np.exp(root) / typical)


def _fit_reliability(blend: Blend, validation_scores: ValidationScores) -> float:
    """Return the share of each probability that the blend decides; the rest is spread evenly.

    It is the probability that the blend beats guessing at all, times the share at which the
    highest confidence equals the accuracy of the blend's most confident answers. A group counts as
    one sample in both.
    """
    blended = blend(validation_scores.scores)
    guessing = 1 / blended.shape[1]
    order = np.argsort(-_winning_gaps(blended), kind="stable")
    counts = validation_scores.n_independent * validation_scores.weights[order]
    hits = counts * (blended.argmin(axis=1) == validation_scores.labels)[order]
    signal = probability_of_signal(hits.sum(), counts.sum() - hits.sum(), guessing)
    share = (_most_confident_accuracy(hits, counts) - guessing) / (1 - guessing)
    return max(signal * share, MIN_RELIABILITY)


def _most_confident_accuracy(hits: Floats, counts: Floats) -> float:
    """Return the best accuracy of the k most confident answers, over all k.

    The answers are sorted by falling confidence. Half a sample is added to the right answers and to
    the wrong ones (Jeffreys' prior), so that no finite number of samples gives certainty.
    """
    return float(np.max((np.cumsum(hits) + 0.5) / (np.cumsum(counts) + 1)))


def probability_of_signal(n_right: float, n_wrong: float, guessing: float) -> float:
    """Return the posterior probability that a classifier is not just guessing.

    Parameters
    ----------
    n_right, n_wrong
        Its numbers of right and wrong answers.
    guessing
        The accuracy of guessing. The alternative is an accuracy drawn uniformly from there to 1.
    """
    special = scipy.special
    above = special.betaincc(n_right + 1, n_wrong + 1, guessing) / (1 - guessing)
    if above == 0:
        return 0.0
    with_signal = special.betaln(n_right + 1, n_wrong + 1) + np.log(above)
    without_signal = n_right * np.log(guessing) + n_wrong * np.log1p(-guessing)
    prior_log_odds = special.logit(PRIOR_PROBABILITY_OF_SIGNAL)
    return float(special.expit(with_signal - without_signal + prior_log_odds))
