"""Distances that add up the channels' absolute differences."""

import numpy as np

from crdask.arrays import Floats
from crdask.solvers.compiled import kernel
from crdask.solvers.lanes import aligned_zeros

TILE = 128  # of the right side's rows, whose channels then stay in the processor's cache


def manhattan_distances(left: Floats, right: Floats) -> Floats:
    """Return ‖x − y‖₁ for each row x of `left`, (m, d), and y of `right`, (n, d), as (m, n)."""
    distances = np.empty((len(left), len(right)))
    tile = aligned_zeros(right.shape[1], TILE, right.dtype)
    _fill_distances(left, right, tile, aligned_zeros(1, TILE, np.float64)[0], distances)
    return distances


@kernel(allocates=False)
def _fill_distances(left: Floats, right: Floats, tile: Floats, sums: Floats, out: Floats) -> None:
    """Fill `out`, copying some rows of `right` at a time to the columns of `tile`.

    `sums` holds one row's distances to those, and starts as zeros.
    """
    for start in range(0, len(right), TILE):
        block = right[start : start + TILE]
        for channel in range(len(tile)):
            for other in range(len(block)):
                tile[channel, other] = block[other, channel]
        for row in range(len(left)):
            for channel in range(len(tile)):
                value = left[row, channel]
                for other in range(len(block)):
                    sums[other] += abs(value - tile[channel, other])
            distances = out[row, start:]
            for other in range(len(block)):
                distances[other] = sums[other]
                sums[other] = 0
