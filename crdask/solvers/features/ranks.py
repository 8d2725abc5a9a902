"""The ranks of values among sorted ones, column by column."""

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.solvers.compiled import kernel


@kernel
def midranks(values: Floats, ordered: Floats, counts: Ints) -> Floats:
    """In float32, the share of `ordered[j, :counts[j]]` below each value of column j.

    Ties count half. A value that is NaN, or has nothing to be ranked among, gives NaN.
    """
    ranks = np.empty(values.shape, dtype=np.float32)
    for column in range(values.shape[1]):
        reference = ordered[column, : counts[column]]
        for row in range(len(values)):
            value = values[row, column]
            twice_rank = np.searchsorted(reference, value) + np.searchsorted(
                reference, value, side="right"
            )
            ranks[row, column] = np.nan if np.isnan(value) else twice_rank / (2 * len(reference))
    return ranks
