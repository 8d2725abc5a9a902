"""How well probabilities rank and match the truth: ROC, precision-recall and reliability."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crdask.arrays import Bools, Floats, Ints, distinct, shares
from crdask.combine.uncertainty import Estimate

N_BINS = 10


@dataclass(frozen=True, eq=False)
class Tested:
    """Who the predictions are about. Several splits may have tested one sample.

    weights : how many predictions each stands for, where only some were kept.
    samples, units : each one's sample, and the unit of those that are not independent of it.
    """

    weights: Floats
    samples: Ints
    units: Ints

    def share(self, mean: float, hits: Bools, among: Bools) -> Estimate:
        """`mean` is the share of `hits` `among` some predictions, which it gains an error from.

        Testing a sample again tells little, so the error is at least that of testing each once.
        """
        deviations = shares((hits - mean) * self.weights, self.weights[among].sum())
        by_unit, n_units = self.by_unit(deviations, among)
        once = mean * (1 - mean) / max(len(distinct(self.samples[among])) - 1, 1)
        return _estimate(mean, max(float(by_unit @ by_unit), once), n_units)

    def by_unit(self, deviations: Floats, among: Bools) -> tuple[Floats, int]:
        """Each unit's sum, scaled so that their squares add up to an unbiased variance."""
        units, size = self.units[among], int(self.units.max(initial=0)) + 1
        count = int(np.count_nonzero(np.bincount(units)))
        return _sums(units, deviations[among], size) * (count / max(count - 1, 1)) ** 0.5, count


def _sums(keys: Ints, values: Floats, n_keys: int) -> Floats:
    return np.asarray(np.bincount(keys, values, n_keys), float)


def _estimate(mean: float, variance: float, n_units: int) -> Estimate:
    return Estimate(mean, variance**0.5, max(n_units - 1, 1), max(n_units, 1))


@dataclass(frozen=True, eq=False)
class Curve:
    """One class against the rest, at each distinct probability from the highest down.

    positives, negatives : the weight of those that have exactly that probability.
    places : each prediction's place among the `thresholds`.
    """

    thresholds: Floats
    positives: Floats
    negatives: Floats
    places: Ints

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

    def auc_by_unit(self, positive: Bools, tested: Tested) -> tuple[Floats, int]:
        """DeLong's deviations, summed within units, and the number of units on the smaller side."""
        sides = []
        for placements, side in zip(self._placements, (positive, ~positive), strict=True):
            weights = tested.weights / tested.weights[side].sum()
            sides.append(tested.by_unit((placements[self.places] - self.auc) * weights, side))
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

    tested: Tested
    total: float = 0.0
    count: int = 0
    n_units: int = 0
    by_unit: Floats | float = 0.0

    def add(self, curve: Curve, positive: Bools) -> None:
        by_unit, n_units = curve.auc_by_unit(positive, self.tested)
        self.total, self.count = self.total + curve.auc, self.count + 1
        self.by_unit, self.n_units = self.by_unit + by_unit, self.n_units + n_units

    def estimate(self) -> Estimate | None:
        if not self.count:
            return None
        variance = float(np.square(self.by_unit).sum()) / self.count**2
        return _estimate(self.total / self.count, variance, self.n_units)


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
