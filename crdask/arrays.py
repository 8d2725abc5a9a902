"""Names for the array types in signatures, and the small operations that every layer uses."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Texts = NDArray[np.str_]


def batches(n_rows: int, size: int) -> Iterator[slice]:
    """Yield consecutive slices of at most `size` rows, and at least one, that cover `n_rows`."""
    size = max(size, 1)
    for start in range(0, n_rows, size):
        yield slice(start, min(start + size, n_rows))


def check_width(rows: Array, width: int) -> None:
    """Raise a ValueError unless `rows` has `width` columns, as a compiled kernel will assume."""
    if rows.shape[1:] != (width,):
        raise ValueError(f"rows of shape {rows.shape} do not have {width} columns")


def safe_divide(parts: Floats | float, wholes: Floats) -> Floats:
    """Return `parts / wholes`, with 0 wherever the whole is not positive."""
    zeros = np.zeros(np.broadcast(parts, wholes).shape)
    return np.divide(parts, wholes, out=zeros, where=wholes > 0)


def distinct(values: Ints) -> Ints:
    """Return the distinct `values` in ascending order.

    `np.unique` builds a hash table, which takes five times the memory.
    """
    ordered = np.sort(values)
    return np.asarray(ordered[np.r_[True, ordered[1:] != ordered[:-1]][: len(ordered)]])


def squared_norms(rows: Floats) -> Floats:
    """Return the squared Euclidean length of each of the `rows`."""
    squares: Floats = np.einsum("ij,ij->i", rows, rows)
    return squares


def evenly_spaced(n_rows: int, count: int) -> Ints:
    """Return the indices of at most `count` of `n_rows` rows, spread evenly from the first."""
    count = min(count, n_rows)
    return np.arange(count) * n_rows // max(count, 1)
