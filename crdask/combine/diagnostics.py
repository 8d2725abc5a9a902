"""How well probabilities rank and match the truth: ROC, precision-recall and reliability."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from crdask.arrays import Bools, Floats, Ints, distinct, safe_divide
from crdask.combine.design import Design, SampleNoise
from crdask.combine.uncertainty import Accuracy

N_BINS = 10


@dataclass(frozen=True, eq=False)
class PredictionUnits:
    """The samples behind some predictions, from which the errors of figures are computed.

    Several splits may have tested one sample.

    Attributes
    ----------
    weights : (n_predictions,)
        How many predictions each stands for, where only some were kept.
    samples, units : (n_predictions,)
        Each prediction's sample, and the unit that it shares with samples not independent of it.
    splits : (n_predictions,)
        Each prediction's split, numbered from 0 up.
    design
        The design of those splits.
    """

    weights: Floats
    samples: Ints
    units: Ints
    splits: Ints
    design: Design

    def share(self, mean: float, hits: Bools, mask: Bools) -> Accuracy:
        """Return a share of some predictions, such as a recall, with its error.

        Testing a sample again tells little, so the error is at least that of testing each once.

        Parameters
        ----------
        mean
            The share itself.
        hits, mask : (n_predictions,)
            Which predictions count towards the share, and which it is a share of.
        """
        deviations = safe_divide((hits - mean) * self.weights, self.weights[mask].sum())
        binomial_variance = mean * (1 - mean) / max(len(distinct(self.samples[mask])) - 1, 1)
        deviations, n_units = self.unbiased(deviations, mask)
        return self.with_error(mean, deviations, n_units, least_variance=binomial_variance)

    def unbiased(self, deviations: Floats, mask: Bools) -> tuple[Floats, int]:
        """Return the `deviations` of the predictions in `mask`, and the number of their units.

        The deviations are scaled by Bessel's correction, and are zero for the other predictions.
        """
        n_units = int(np.count_nonzero(np.bincount(self.units[mask])))
        return deviations * mask * (n_units / max(n_units - 1, 1)) ** 0.5, n_units

    def with_error(
        self, mean: float, deviations: Floats, n_units: int, least_variance: float = 0.0
    ) -> Accuracy:
        """Return a figure with its error.

        Parameters
        ----------
        mean
            The figure.
        deviations : (n_predictions,)
            The deviation that each prediction adds to it.
        n_units
            The number of independent units behind it.
        least_variance
            A lower bound on the variance that it owes to the test samples.
        """
        n_splits = int(self.splits.max()) + 1
        # Each key is one unit in one split.
        keys, pairs = np.unique(self.units * np.int64(n_splits) + self.splits, return_inverse=True)
        in_splits = n_splits * _sums(pairs, deviations, len(keys))
        noise = SampleNoise.of(keys // n_splits, in_splits, n_splits, max(n_units - 1, 1))
        noise = replace(noise, in_all_splits=max(noise.in_all_splits, least_variance))
        by_split = _sums(keys % n_splits, in_splits, n_splits)
        estimate = replace(self.design.estimate(by_split[:, None], noise), mean=mean)
        return Accuracy.unstratified(estimate, max(n_units, 1))


def _sums(keys: Ints, values: Floats, n_keys: int) -> Floats:
    """Return the sum of the values that have each key, as (n_keys,)."""
    return np.asarray(np.bincount(keys, values, n_keys), float)


@dataclass(frozen=True, eq=False)
class Curve:
    """The ROC and precision-recall curves of one class against the rest.

    Attributes
    ----------
    thresholds : (n_thresholds,)
        The distinct probabilities of the class, from the highest down.
    positives, negatives : (n_thresholds,)
        The weight of the class's samples, and of the others, that have exactly that probability.
    positions : (n_predictions,)
        The index of each prediction's probability among the thresholds.
    """

    thresholds: Floats
    positives: Floats
    negatives: Floats
    positions: Ints

    @classmethod
    def of(cls, probabilities: Floats, positive: Bools, weights: Floats) -> "Curve":
        """Return the curve of some predictions.

        Parameters
        ----------
        probabilities : (n_predictions,)
            The probability that each prediction gave to the class.
        positive : (n_predictions,)
            Whether the sample truly is of the class.
        weights : (n_predictions,)
            How many predictions each stands for.
        """
        negated, indices = np.unique(-probabilities, return_inverse=True)
        positives = _sums(indices, weights * positive, len(negated))
        negatives = _sums(indices, weights * ~positive, len(negated))
        return cls(-negated, positives, negatives, indices)

    @cached_property
    def sensitivity(self) -> Floats:
        """The share of the positives at or above each threshold."""
        return np.asarray(self.positives.cumsum() / self.positives.sum())

    @cached_property
    def specificity(self) -> Floats:
        """The share of the negatives below each threshold."""
        return np.asarray(np.maximum(1 - self.negatives.cumsum() / self.negatives.sum(), 0))

    @property
    def precision(self) -> Floats:
        """The share of positives among the predictions at or above each threshold."""
        return np.asarray(self.positives.cumsum() / (self.positives + self.negatives).cumsum())

    @property
    def average_precision(self) -> float:
        """The mean of the precision over the positives."""
        return float(self.precision @ self.positives / self.positives.sum())

    @cached_property
    def _placements(self) -> tuple[Floats, Floats]:
        """The share of the other side that a positive, or a negative, is rightly ranked against."""
        return (
            self.specificity + self.negatives / self.negatives.sum() / 2,
            self.sensitivity - self.positives / self.positives.sum() / 2,
        )

    @cached_property
    def auc(self) -> float:
        """The area under the ROC curve."""
        return float(self._placements[0] @ self.positives / self.positives.sum())

    def auc_deviations(self, positive: Bools, tested: PredictionUnits) -> tuple[Floats, int]:
        """Return each prediction's DeLong deviation, and the number of units on the smaller side.

        `positive` is as for `of`, and `tested` describes the same predictions.
        """

        def on_side(placements: Floats, side: Bools) -> tuple[Floats, int]:
            weights = tested.weights / tested.weights[side].sum()
            return tested.unbiased((placements[self.positions] - self.auc) * weights, side)

        positive_deviations, n_positive = on_side(self._placements[0], positive)
        negative_deviations, n_negative = on_side(self._placements[1], ~positive)
        return positive_deviations + negative_deviations, min(n_positive, n_negative)

    def outline(self, max_points: int) -> Ints:
        """Return the indices of at most `max_points` thresholds, evenly along the ROC curve."""
        if len(self.thresholds) <= max_points:
            return np.arange(len(self.thresholds))
        length = self.sensitivity + 1 - self.specificity
        return np.unique(np.searchsorted(length, np.linspace(0, length[-1], max_points)))


@dataclass
class MeanAuc:
    """A running mean of several classes' ROC areas, whose errors come from the same samples.

    Attributes
    ----------
    tested
        The predictions that every curve is made from.
    total, count
        The sum of the areas so far, and their number.
    n_units, deviations
        The sums of the results of `Curve.auc_deviations`.
    """

    tested: PredictionUnits
    total: float = 0.0
    count: int = 0
    n_units: int = 0
    deviations: Floats = field(default_factory=lambda: np.zeros(1))

    def add(self, curve: Curve, positive: Bools) -> None:
        """Add the area of one class's `curve`. `positive` marks that class's samples."""
        deviations, n_units = curve.auc_deviations(positive, self.tested)
        self.total += curve.auc
        self.count += 1
        self.deviations = self.deviations + deviations
        self.n_units += n_units

    def estimate(self) -> Accuracy | None:
        """Return the mean area with its error, or None if no class was added."""
        if not self.count:
            return None
        mean = self.total / self.count
        return self.tested.with_error(mean, self.deviations / self.count, self.n_units)


def reliability(probabilities: Floats, happened: Bools, weights: Floats) -> dict[str, Floats]:
    """Return the points of a reliability diagram, with a bin for each tenth of the range.

    Parameters
    ----------
    probabilities : (n_predictions,)
        The probability that each prediction gave to an event.
    happened : (n_predictions,)
        Whether the event happened.
    weights : (n_predictions,)
        How many predictions each stands for.

    Returns
    -------
    dict
        For each bin that is not empty: its edges "low" and "high", its "count", its mean
        "probability", and the share "observed" to happen.
    """
    edges = np.linspace(0, 1, N_BINS + 1)
    bins = np.searchsorted(edges[1:-1], probabilities)
    counts = _sums(bins, weights, N_BINS)
    claimed = _sums(bins, weights * probabilities, N_BINS)
    observed = _sums(bins, weights * happened, N_BINS)
    used = counts > 0
    return {
        "low": edges[:-1][used],
        "high": edges[1:][used],
        "count": counts[used],
        "probability": claimed[used] / counts[used],
        "observed": observed[used] / counts[used],
    }
