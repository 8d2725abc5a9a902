"""Making a blend's confidence true."""

import numpy as np
import scipy

from crdask.combine.blend import Blend, Evidence

LOG_RANGE = (-7.0, 14.0)  # of the sharpness, in units of the typical gap between classes


def sharpness_of(blend: Blend, evidence: Evidence) -> float:
    """The sharpness at which the blend's mean confidence equals its accuracy.

    Log-loss would be ruled by the few samples whose true class has a huge residual.
    """
    known = evidence.of_known_classes()
    if not (count := len(known.labels)):
        return 1.0
    gaps, weights = blend(known.scores), known.weights
    # Half a sample is added to either side, so that no finite evidence gives certainty.
    accuracy = (count * weights @ (gaps.argmin(axis=1) == known.labels) + 0.5) / (count + 1)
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
