"""Choosing a method from validation figures that are noisy."""

from collections.abc import Sequence

import numpy as np
import scipy

from crdask.arrays import Floats

FALSE_ALARMS = 0.05


def best_of(validation: Floats, eligible: Sequence[int] | None = None) -> int:
    """The place of the highest validation accuracy; the first, and so simplest, of any that tie."""
    places = np.arange(len(validation)) if eligible is None else np.array(eligible)
    return int(places[np.nan_to_num(validation[places]).round(12).argmax()])


def default_unless_beaten(
    default: int, eligible: Sequence[int], validation: Floats, covariance: Floats, n_units: int
) -> int:
    """The best of the methods that beat `default` beyond noise, or else `default`.

    Each rival takes a one-sided paired t-test, and they share the rate of FALSE_ALARMS.

    covariance : (n_methods, n_methods), of one validation unit's outcomes.
    """
    rivals = np.array([place for place in eligible if place != default], dtype=int)
    if not len(rivals) or n_units < 2:
        return default
    variances = covariance.diagonal()[rivals] + covariance[default, default]
    errors = np.sqrt(np.maximum(variances - 2 * covariance[rivals, default], 0) / n_units)
    quantile = scipy.special.stdtrit(n_units - 1, 1 - FALSE_ALARMS / len(rivals))
    # Units that all agree show no variance, however few they are, so a lead is held to at least
    # the number of straight wins that the sign test needs.
    least = np.log2(len(rivals) / FALSE_ALARMS) / n_units
    leads = validation[rivals] - validation[default]
    winners = rivals[leads > np.maximum(quantile * errors, least * (errors < 1e-9))]
    return best_of(validation, winners.tolist()) if len(winners) else default
