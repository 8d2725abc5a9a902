"""The ranks of values among sorted ones, column by column."""

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.solvers.compiled import kernel


def midranks(values: Floats, ordered: Floats, counts: Ints) -> Floats:
    """Return the share of a column's reference values that lie below each value; ties count half.

    Parameters
    ----------
    values : (n_samples, n_columns)
    ordered : (n_columns, capacity)
        Each column's reference values, ascending.
    counts : (n_columns,)
        Column j has the reference values ordered[j, :counts[j]].

    Returns
    -------
    (n_samples, n_columns)
        The ranks in float32. A value that is NaN, or has no reference values, gives NaN.
    """
    ranks = np.empty(values.shape, dtype=np.float32)
    _fill_ranks(values, ordered, counts, ranks)
    return ranks


@kernel(allocates=False)
def _fill_ranks(values: Floats, ordered: Floats, counts: Ints, ranks: Floats) -> None:
    for column in range(values.shape[1]):
        reference = ordered[column, : counts[column]]
        for row in range(len(values)):
            value = values[row, column]
            twice_rank = _n_below(reference, value, False) + _n_below(reference, value, True)
            ranks[row, column] = np.nan if np.isnan(value) else twice_rank / (2 * len(reference))


@kernel(allocates=False)
def _n_below(reference: Floats, value: float, or_equal: bool) -> int:
    """Count by bisection. Numba takes a second to compile `np.searchsorted`."""
    low, high = 0, len(reference)
    while low < high:
        middle = (low + high) >> 1
        is_below = reference[middle] <= value if or_equal else reference[middle] < value
        if is_below:
            low = middle + 1
        else:
            high = middle
    return low
