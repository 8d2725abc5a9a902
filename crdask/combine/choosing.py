"""The selection of a method from validation accuracies that are noisy."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.combine.design import Outcomes
from crdask.combine.uncertainty import Difference, Estimate

# The probability that noise alone makes any rival replace the default.
SIGNIFICANCE_LEVEL = 0.05


def best_of(validation: Floats, eligible: Sequence[int] | None = None) -> int:
    """Return the index of the highest `validation` accuracy, among the `eligible` ones if given.

    Of methods that tie, the first, and so the simplest, is taken.
    """
    indices = np.arange(len(validation)) if eligible is None else np.array(eligible)
    return int(indices[np.nan_to_num(validation[indices]).round(12).argmax()])


@dataclass(frozen=True, eq=False)
class ValidationNoise:
    """How far the methods' validation accuracies on one split may be off.

    Attributes
    ----------
    units : (n_units,)
        The independent samples, or groups of samples, that validate.
    covariance : (n_methods, n_methods)
        The covariance of one unit's outcomes under the methods.
    max_weight
        The largest weight of a unit, as a multiple of their mean weight.
    """

    units: Ints
    covariance: Floats
    max_weight: float

    @classmethod
    def of(cls, outcomes: Outcomes) -> "ValidationNoise":
        """Return the noise of one split's `outcomes`, which must form one stratum."""
        n_units = len(outcomes.units)
        deviations = outcomes.by_unit - outcomes.by_stratum @ outcomes.weights
        covariance = deviations @ deviations.T * n_units**2 / max(n_units - 1, 1)
        return cls(outcomes.units, covariance, float(outcomes.weights.max(initial=0)) * n_units)


def default_unless_beaten(
    default: int, eligible: Sequence[int], validation: Floats, splits: Sequence[ValidationNoise]
) -> int:
    """Return the best of the methods that beat `default` beyond noise, or else `default`.

    Each rival takes a one-sided paired test, and the rivals share the SIGNIFICANCE_LEVEL. Splits
    share samples, so only the number of distinct units reduces the noise.

    Parameters
    ----------
    default, eligible
        The indices of the default method, and of the methods that may replace it.
    validation : (n_methods,)
        The mean validation accuracies over the splits.
    splits
        The noise of those accuracies on each split.
    """
    rivals = [index for index in eligible if index != default]
    splits = [split for split in splits if len(split.units)]
    if not rivals or not splits:
        return default
    n_units = len(np.unique(np.concatenate([split.units for split in splits])))
    covariance = np.mean([split.covariance for split in splits], axis=0) / n_units
    max_weight = float(np.mean([split.max_weight for split in splits])) / n_units

    def wins(rival: int) -> bool:
        lead = float(validation[rival] - validation[default])
        variance = covariance[rival, rival] + covariance[default, default]
        variance -= 2 * covariance[rival, default]
        estimate = Estimate(lead, max(variance, 0) ** 0.5, max(n_units - 1, 1))
        one_sided = Difference(estimate, n_units, max_weight).p_value() / 2
        return lead > 0 and one_sided < SIGNIFICANCE_LEVEL / len(rivals)

    winners = [rival for rival in rivals if wins(rival)]
    return best_of(validation, winners) if winners else default
