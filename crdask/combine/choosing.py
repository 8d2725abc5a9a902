"""Choosing a method from validation figures that are noisy."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.combine.design import Outcomes
from crdask.combine.uncertainty import Difference, Estimate

FALSE_ALARMS = 0.05


def best_of(validation: Floats, eligible: Sequence[int] | None = None) -> int:
    """The place of the highest validation accuracy; the first, and so simplest, of any that tie."""
    places = np.arange(len(validation)) if eligible is None else np.array(eligible)
    return int(places[np.nan_to_num(validation[places]).round(12).argmax()])


@dataclass(frozen=True, eq=False)
class ValidationNoise:
    """How far the methods' validation accuracies on one split may be off.

    Attributes
    ----------
    units : (n_units,)
        The independent samples, or groups of samples, that validate.
    covariance : (n_methods, n_methods)
        Of one unit's outcomes under the methods.
    heaviest : float
        The largest weight of a unit, as a multiple of their mean weight.
    """

    units: Ints
    covariance: Floats
    heaviest: float

    @classmethod
    def of(cls, outcomes: Outcomes) -> "ValidationNoise":
        """Summarise the outcomes of one split, which form one stratum."""
        count = len(outcomes.units)
        deviations = outcomes.by_unit - outcomes.by_stratum @ outcomes.weights
        covariance = deviations @ deviations.T * count**2 / max(count - 1, 1)
        return cls(outcomes.units, covariance, float(outcomes.weights.max(initial=0)) * count)


def default_unless_beaten(
    default: int, eligible: Sequence[int], validation: Floats, splits: Sequence[ValidationNoise]
) -> int:
    """Return the best of the methods that beat `default` beyond noise, or else `default`.

    Each rival takes a one-sided paired test, and the rivals share the rate of FALSE_ALARMS. Splits
    share samples, so only the number of distinct units reduces the noise.

    Parameters
    ----------
    default, eligible
        Places among the methods.
    validation : (n_methods,)
        The mean validation accuracies over the `splits`.
    splits : sequence of ValidationNoise
    """
    rivals = [place for place in eligible if place != default]
    splits = [split for split in splits if len(split.units)]
    if not rivals or not splits:
        return default
    n_units = len(np.unique(np.concatenate([split.units for split in splits])))
    covariance = np.mean([split.covariance for split in splits], axis=0) / n_units
    heaviest = float(np.mean([split.heaviest for split in splits])) / n_units

    def wins(rival: int) -> bool:
        lead = float(validation[rival] - validation[default])
        variance = covariance[rival, rival] + covariance[default, default]
        variance -= 2 * covariance[rival, default]
        estimate = Estimate(lead, max(variance, 0) ** 0.5, max(n_units - 1, 1))
        one_sided = Difference(estimate, n_units, heaviest).p_value() / 2
        return lead > 0 and one_sided < FALSE_ALARMS / len(rivals)

    winners = list(filter(wins, rivals))
    return best_of(validation, winners) if winners else default
