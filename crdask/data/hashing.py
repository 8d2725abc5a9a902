"""Hashes of samples' values, by which exact repeats are found."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import xxhash

from crdask.arrays import Array, Ints, batches
from crdask.data.sparse import Sparse, is_sparse


def row_hashes(rows: Array) -> Ints:
    """A 64-bit hash of each row's values, whatever type they are held in.

    Those of sparse rows are comparable only with each other.
    """
    if is_sparse(rows):
        found = (xxhash.xxh3_64_intdigest(at.tobytes() + x.tobytes()) for at, x in _entries(rows))
        return np.fromiter(found, np.uint64, len(rows))
    hashes = np.empty(len(rows), dtype=np.uint64)
    for part in batches(len(rows), 2**18 // rows.shape[1]):
        hashes[part] = [xxhash.xxh3_64_intdigest(row) for row in _canonical(rows[part])]
    return hashes


def dense_row_hashes(rows: Sparse) -> Ints:
    """The hashes that sparse rows have when dense. This takes time for every zero too."""
    hashes, row = np.empty(len(rows), dtype="<u8"), np.zeros(rows.shape[1], dtype="<f8")
    for number, (columns, values) in enumerate(_entries(rows)):
        row[columns] = values
        hashes[number] = xxhash.xxh3_64_intdigest(row.data)
        row[columns] = 0
    return hashes


def _canonical(values: Array) -> Array:
    values = np.add(values, 0.0, dtype="<f8", order="C")  # adding 0 turns −0 into 0
    values[np.isnan(values)] = np.nan
    return values


def _entries(rows: Sparse) -> Iterator[tuple[Ints, Array]]:
    columns, values = rows.indices.astype("<i8"), _canonical(rows.data)
    return ((columns[a:b], values[a:b]) for a, b in pairwise(rows.indptr.tolist()))
