"""Missing values, which are NaN: means that ignore them, and filling them in."""

import numpy as np

from crdask.arrays import Array, Floats
from crdask.data.sparse import Sparse, as_sparse, column_sums, is_sparse, with_values


def with_gaps_filled(samples: Array | Sparse, fill: Floats) -> Array | Sparse:
    """Return a copy of `samples` in which each NaN is replaced by its column's entry in `fill`."""
    if not is_sparse(samples):
        return np.where(np.isnan(samples), fill, samples)
    rows = as_sparse(samples)
    return with_values(rows, np.where(np.isnan(rows.data), fill[rows.indices], rows.data))


def column_means(samples: Array) -> Floats:
    """Return the mean of each column of `samples` without its NaNs, or 0 if it has nothing else."""
    if is_sparse(samples):
        rows = as_sparse(samples)
        gaps = np.isnan(rows.data)
        totals = column_sums(rows, np.where(gaps, 0, rows.data))
        return np.asarray(totals / np.maximum(len(rows) - column_sums(rows, gaps), 1))
    is_present = ~np.isnan(samples)
    totals = np.sum(samples, axis=0, where=is_present, dtype=float)
    return np.asarray(totals / np.maximum(is_present.sum(axis=0), 1))
