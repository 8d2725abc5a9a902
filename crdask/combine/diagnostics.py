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
    """Who the predictions are about. Several splits may have tested one sample.

    weights : how many predictions each stands for, where only some were kept.
    samples, units : each one's sample, and the unit of those that are not independent of it.
    splits : each one's split, numbered from 0 up.
    design : that of the splits.
    """

    weights: Floats
    samples: Ints
    units: Ints
    splits: Ints
    design: Design

    def share(self, mean: float, hits: Bools, among: Bools) -> Accuracy:
        """Return `mean`, the share of `hits` `among` some predictions, with its error.

        Testing a sample again tells little, so the error is at least that of testing each once.
        """
        deviations = safe_divide((hits - mean) * self.weights, self.weights[among].sum())
        once = mean * (1 - mean) / max(len(distinct(self.samples[among])) - 1, 1)
        return self.with_error(mean, *self.unbiased(deviations, among), least_variance=once)

    def unbiased(self, deviations: Floats, among: Bools) -> tuple[Floats, int]:
        """Return the deviations `among` some predictions, and the number of their units.

        The deviations are scaled by Bessel's correction, and are zero for the other predictions.
        """
        count = int(np.count_nonzero(np.bincount(self.units[among])))
        return deviations * among * (count / max(count - 1, 1)) ** 0.5, count

    def with_error(
        self, mean: float, deviations: Floats, n_units: int, least_variance: float = 0.0
    ) -> Accuracy:
        """Return a figure with its error, from the deviation that each prediction adds to it."""
        n_splits = int(self.splits.max()) + 1
        keys, pairs = np.unique(self.units * np.int64(n_splits) + self.splits, return_inverse=True)
        in_splits = n_splits * _sums(pairs, deviations, len(keys))
        noise = SampleNoise.of(keys // n_splits, in_splits, n_splits, max(n_units - 1, 1))
        noise = replace(noise, in_all_splits=max(noise.in_all_splits, least_variance))
        by_split = _sums(keys % n_splits, in_splits, n_splits)
        estimate = replace(self.design.estimate(by_split[:, None], noise), mean=mean)
        return Accuracy.unstratified(estimate, max(n_units, 1))


def _sums(keys: Ints, values: Floats, n_keys: int) -> Floats:
    return np.asarray(np.bincount(keys, values, n_keys), float)


@dataclass(frozen=True, eq=False)
class Curve:
    """One class against the rest, at each distinct probability from the highest down.

    positives, negatives : the weight of those that have exactly that probability.
    positions : each prediction's place among the `thresholds`.
    """

    thresholds: Floats
    positives: Floats
    negatives: Floats
    positions: Ints

    @classmethod
    def of(cls, probabilities: Floats, positive: Bools, weights: Floats) -> "Curve":
        negated, places = np.unique(-probabilities, return_inverse=True)
        sums = [_sums(places, weights * side, len(negated)) for side in (positive, ~positive)]
        return cls(-negated, sums[0], sums[1], places)

    @cached_property
    def sensitivity(self) -> Floats:
        return np.asarray(self.positives.cumsum() / self.positives.sum())

    @cached_property
    def specificity(self) -> Floats:
        return np.asarray(np.maximum(1 - self.negatives.cumsum() / self.negatives.sum(), 0))

    @property
    def precision(self) -> Floats:
        return np.asarray(self.positives.cumsum() / (self.positives + self.negatives).cumsum())

    @property
    def average_precision(self) -> float:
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
        return float(self._placements[0] @ self.positives / self.positives.sum())

    def auc_deviations(self, positive: Bools, tested: PredictionUnits) -> tuple[Floats, int]:
        """DeLong's deviation of each prediction, and the number of units on the smaller side."""
        sides = []
        for placements, side in zip(self._placements, (positive, ~positive), strict=True):
            weights = tested.weights / tested.weights[side].sum()
            sides.append(tested.unbiased((placements[self.positions] - self.auc) * weights, side))
        return sides[0][0] + sides[1][0], min(sides[0][1], sides[1][1])

    def outline(self, most: int) -> Ints:
        """The places of at most so many points, evenly along the ROC curve."""
        if len(self.thresholds) <= most:
            return np.arange(len(self.thresholds))
        length = self.sensitivity + 1 - self.specificity
        return np.unique(np.searchsorted(length, np.linspace(0, length[-1], most)))


@dataclass
class MeanAuc:
    """The mean of several classes' areas, whose errors come from the same samples."""

    tested: PredictionUnits
    total: float = 0.0
    count: int = 0
    n_units: int = 0
    deviations: Floats = field(default_factory=lambda: np.zeros(1))

    def add(self, curve: Curve, positive: Bools) -> None:
        deviations, n_units = curve.auc_deviations(positive, self.tested)
        self.total += curve.auc
        self.count += 1
        self.deviations = self.deviations + deviations
        self.n_units += n_units

    def estimate(self) -> Accuracy | None:
        if not self.count:
            return None
        mean = self.total / self.count
        return self.tested.with_error(mean, self.deviations / self.count, self.n_units)


def reliability(probabilities: Floats, happened: Bools, weights: Floats) -> dict[str, Floats]:
    """For each tenth of the range that holds any: the mean probability, and how often it held."""
    edges = np.linspace(0, 1, N_BINS + 1)
    bins = np.searchsorted(edges[1:-1], probabilities)
    counts, claimed, observed = (
        _sums(bins, weights * each, N_BINS) for each in (1, probabilities, happened)
    )
    used = counts > 0
    return {
        "low": edges[:-1][used],
        "high": edges[1:][used],
        "count": counts[used],
        "probability": claimed[used] / counts[used],
        "observed": observed[used] / counts[used],
    }
