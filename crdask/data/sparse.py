"""Which samples stay sparse, and the operations that they need. `np.asarray` makes them dense."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from crdask import thresholds
from crdask.arrays import Array, Floats, Ints

Sparse: TypeAlias = Any  # a `CSR`; SciPy has no annotations


def is_sparse(samples: object) -> bool:
    return hasattr(samples, "tocsr")


def n_used_if_sparse(training: Any) -> int | None:
    """How many columns a training matrix uses, if it stays sparse.

    It does if it is given sparse, is wide and is mostly zero. Any other is better dense.
    """
    if not is_sparse(training) or training.shape[1] <= thresholds.MIN_SPARSE_WIDTH:
        return None
    rows = as_sparse(training)
    return (
        len(used_columns(rows))
        if rows.nnz <= thresholds.MAX_SPARSE_DENSITY * len(rows) * rows.shape[1]
        else None
    )


def as_sparse(samples: Any) -> Sparse:
    """Any matrix as a `CSR`. The caller's own is never changed."""
    from crdask.data.csr import CSR

    if isinstance(samples, CSR):
        return samples
    dtype = {"?": np.uint8, "e": np.float32}.get(samples.dtype.char, samples.dtype.type)
    rows = CSR(samples.astype(dtype, copy=False), copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows


def as_format(samples: Any, sparse: bool) -> Any:
    return as_sparse(samples) if sparse else np.asarray(samples)


def from_vectors(values: Array, columns: Ints, starts: Ints, n_features: int) -> Sparse:
    from crdask.data.csr import CSR

    return CSR((values, columns, starts), shape=(len(starts) - 1, n_features))


def with_values(rows: Sparse, values: Array) -> Sparse:
    return from_vectors(values, rows.indices, rows.indptr, rows.shape[1])


def stacked(parts: Sequence[Any]) -> Any:
    """Blocks of rows, all dense or all sparse, as one."""
    if not is_sparse(parts[0]):
        return np.concatenate(parts)
    values = np.concatenate([part.data for part in parts])
    columns = np.concatenate([part.indices for part in parts])
    starts = np.cumsum(np.concatenate([[0], *(np.diff(part.indptr) for part in parts)]))
    return from_vectors(values, columns, starts, parts[0].shape[1])


def used_columns(rows: Sparse) -> Ints:
    return np.asarray(np.unique(rows.indices))


def row_numbers(rows: Sparse) -> Ints:
    """The row of each stored value."""
    return np.repeat(np.arange(len(rows)), np.diff(rows.indptr))


def row_sums(rows: Sparse, values: Array) -> Floats:
    """`values` has an entry for each stored value, as in `column_sums`."""
    return np.bincount(row_numbers(rows), values, len(rows)).astype(float, copy=False)


def column_sums(rows: Sparse, values: Array | None = None) -> Floats:
    """With no `values`, how many each column stores."""
    return np.bincount(rows.indices, values, rows.shape[1]).astype(float, copy=False)


def times_columns(rows: Sparse, factors: Floats) -> Sparse:
    """`factors` has one entry for each column, or one for all."""
    return with_values(rows, rows.data * np.broadcast_to(factors, rows.shape[1])[rows.indices])
