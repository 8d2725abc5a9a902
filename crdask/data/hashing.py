"""Hashes of samples' values, by which exact repeats are found."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import xxhash

from crdask.arrays import Array, Ints, batches
from crdask.data.sparse import Sparse, is_sparse


def row_hashes(rows: Array) -> Ints:
    """Return a 64-bit hash of the values in each of the `rows`, whatever type they are held in.

    The hashes of sparse rows can be compared only with those of other sparse rows.
    """
    if is_sparse(rows):
        contents = (columns.tobytes() + values.tobytes() for columns, values in _entries(rows))
        return np.fromiter(map(xxhash.xxh3_64_intdigest, contents), np.uint64, len(rows))
    hashes = np.empty(len(rows), dtype=np.uint64)
    for part in batches(len(rows), 2**18 // rows.shape[1]):
        hashes[part] = [xxhash.xxh3_64_intdigest(row) for row in _canonical(rows[part])]
    return hashes


def dense_row_hashes(rows: Sparse) -> Ints:
    """Return the hashes that the sparse `rows` would have if dense. Every zero takes time too."""
    hashes = np.empty(len(rows), dtype="<u8")
    row = np.zeros(rows.shape[1], dtype="<f8")
    for number, (columns, values) in enumerate(_entries(rows)):
        row[columns] = values
        hashes[number] = xxhash.xxh3_64_intdigest(row.data)
        row[columns] = 0
    return hashes


def _canonical(values: Array) -> Array:
    """Return a copy of `values` in which equal numbers, and all NaNs, have equal bytes."""
    if values.dtype.kind != "f":
        return values.astype("<f8", order="C")
    values = np.add(values, 0.0, dtype="<f8", order="C")  # adding 0 turns −0 into 0
    values[np.isnan(values)] = np.nan
    return values


def _entries(rows: Sparse) -> Iterator[tuple[Ints, Array]]:
    """Yield the columns and the canonical values that each of the sparse `rows` stores."""
    columns = rows.indices.astype("<i8")
    values = _canonical(rows.data)
    for start, stop in pairwise(rows.indptr.tolist()):
        yield columns[start:stop], values[start:stop]
