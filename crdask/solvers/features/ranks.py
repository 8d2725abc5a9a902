"""The ranks of values among sorted ones, column by column."""

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.solvers.compiled import kernel


@kernel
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
    for column in range(values.shape[1]):
        reference = ordered[column, : counts[column]]
        for row in range(len(values)):
            value = values[row, column]
            twice_rank = np.searchsorted(reference, value) + np.searchsorted(
                reference, value, side="right"
            )
            ranks[row, column] = np.nan if np.isnan(value) else twice_rank / (2 * len(reference))
    return ranks
