"""Distances that add up the channels' absolute differences."""

import numpy as np

from crdask.arrays import Floats
from crdask.solvers.compiled import kernel

TILE = 128  # of the right side's rows, whose channels then stay in the processor's cache


@kernel
def manhattan_distances(left: Floats, right: Floats) -> Floats:
    """Return ‖x − y‖₁ for each row x of `left`, (m, d), and y of `right`, (n, d), as (m, n)."""
    distances = np.zeros((len(left), len(right)))
    for start in range(0, len(right), TILE):
        tile = np.ascontiguousarray(right[start : start + TILE].T)
        for row in range(len(left)):
            sums = distances[row, start : start + TILE]
            for channel in range(len(tile)):
                value = left[row, channel]
                others = tile[channel]
                for other in range(len(sums)):
                    sums[other] += abs(value - others[other])
    return distances
