"""Which samples stay sparse, and the operations that sparse samples need.

`np.asarray` makes them dense.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from crdask import thresholds
from crdask.arrays import Array, Bools, Floats, Ints

Sparse: TypeAlias = Any  # a `CSR`; SciPy has no annotations


def is_sparse(samples: object) -> bool:
    """Return whether `samples` is a SciPy sparse matrix or array, of any format."""
    return hasattr(samples, "tocsr")


def n_used_if_sparse(training: Any) -> int | None:
    """Return how many columns the `training` matrix uses if it stays sparse, and otherwise None.

    A matrix stays sparse if it is given sparse, is wide and is mostly zero. Any other is faster
    when dense.
    """
    if not is_sparse(training) or training.shape[1] <= thresholds.MIN_SPARSE_WIDTH:
        return None
    rows = as_sparse(training)
    if rows.nnz > thresholds.MAX_SPARSE_DENSITY * len(rows) * rows.shape[1]:
        return None
    return len(used_columns(rows))


def as_sparse(samples: Any) -> Sparse:
    """Return `samples` as a `CSR` with no stored zeros. The caller's matrix is never changed."""
    from crdask.data.csr import CSR

    if isinstance(samples, CSR):
        return samples
    dtype = {"?": np.uint8, "e": np.float32}.get(samples.dtype.char, samples.dtype.type)
    rows = CSR(samples.astype(dtype, copy=False), copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows


def as_format(samples: Any, sparse: bool) -> Any:
    """Return `samples` as a `CSR` if `sparse` is true, and otherwise as a dense array."""
    return as_sparse(samples) if sparse else np.asarray(samples)


def from_vectors(values: Array, columns: Ints, starts: Ints, n_features: int) -> Sparse:
    """Return the `CSR` that three vectors describe, without copying them.

    Parameters
    ----------
    values, columns : (n_values,)
        Each stored value and its column, row after row.
    starts : (n_rows + 1,)
        Where each row begins in those two vectors, and then their length.
    n_features
        The number of columns.
    """
    from crdask.data.csr import CSR

    return CSR((values, columns, starts), shape=(len(starts) - 1, n_features))


def with_values(rows: Sparse, values: Array) -> Sparse:
    """Return a matrix that stores `values` in the positions where `rows` stores its own."""
    return from_vectors(values, rows.indices, rows.indptr, rows.shape[1])


def stacked(parts: Sequence[Any]) -> Any:
    """Return the blocks of rows in `parts`, which are all dense or all sparse, as one matrix."""
    if not is_sparse(parts[0]):
        return np.concatenate(parts)
    values = np.concatenate([part.data for part in parts])
    columns = np.concatenate([part.indices for part in parts])
    starts = np.cumsum(np.concatenate([[0], *(np.diff(part.indptr) for part in parts)]))
    return from_vectors(values, columns, starts, parts[0].shape[1])


def used_columns(rows: Sparse) -> Ints:
    """Return, in ascending order, the columns in which any of the `rows` stores a value."""
    return np.asarray(np.unique(rows.indices))


def row_numbers(rows: Sparse) -> Ints:
    """Return the row of each value that `rows` stores."""
    return np.repeat(np.arange(len(rows)), np.diff(rows.indptr))


def row_sums(rows: Sparse, values: Array) -> Floats:
    """Return each row's sum of `values`, which has an entry for each value that `rows` stores."""
    return np.bincount(row_numbers(rows), values, len(rows)).astype(float, copy=False)


def column_sums(rows: Sparse, values: Array | None = None) -> Floats:
    """Return each column's sum of `values`, which has an entry for each value that `rows` stores.

    Without `values`, return the number of values that each column stores.
    """
    return np.bincount(rows.indices, values, rows.shape[1]).astype(float, copy=False)


def times_columns(rows: Sparse, factors: Floats) -> Sparse:
    """Return `rows` with each column multiplied by its entry in `factors`, or all by one factor."""
    return with_values(rows, rows.data * np.broadcast_to(factors, rows.shape[1])[rows.indices])


def empty_rows(rows: Array | Sparse) -> Bools:
    """Return which of the `rows` have no value at all, as the absent pixels of a scene have not."""
    if not is_sparse(rows):
        return np.asarray(np.isnan(rows).all(axis=1))
    return np.asarray(row_sums(rows, np.isnan(rows.data)) == rows.shape[1])
