"""What is known of every sample apart from its features: class, source and what it repeats."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
import scipy
import xxhash

from crdask.arrays import Array, Bools, Ints, Texts, batches, distinct
from crdask.data.sparse import Sparse, is_sparse

Role = Literal["train", "validation", "test"]
ROLES: tuple[Role, ...] = ("train", "validation", "test")
SORTED_ROWS = 2**18


@dataclass(frozen=True, eq=False)
class Census:
    """The samples of the training, validation and test files, numbered in that order.

    labels : indices into `names`, of which the first `n_classes` occur in the training file.
    units : samples that share a number must stay on one side of every split and fold.
    counts : how many samples each file holds.
    grouped : whether the training samples have subjects.
    places : if the training file is a scene, (n, 2), the line and column of each of its samples.
    copies : samples that share a number are repeats or near copies, and count as one sample.
    """

    labels: Ints
    units: Ints
    names: tuple[str, ...]
    n_classes: int
    counts: dict[Role, int]
    grouped: bool = False
    places: Ints | None = None
    copies: Ints | None = None

    def rows_of(self, source: Role) -> Ints:
        start = sum(self.counts[role] for role in ROLES[: ROLES.index(source)])
        return np.arange(start, start + self.counts[source])

    def has_copies(self, source: Role) -> bool:
        """Whether any sample of this file is a repeat or a near copy of another in it."""
        if self.copies is None:
            return False
        return len(distinct(self.copies[self.rows_of(source)])) < self.counts[source]

    def originals(self, rows: Ints) -> Ints:
        """For each of `rows`, the first among them that has its class and is a copy of it."""
        if self.copies is None:
            return rows
        keys = self.copies[rows].astype(np.int64) * len(self.names) + self.labels[rows]
        return rows[firsts(codes_of(keys)[1])]

    def class_sizes(self, rows: Ints) -> Ints:
        return np.bincount(self.labels[rows], minlength=self.n_classes)[: self.n_classes]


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


def units_of(hashes: Ints, groups: Array | None = None) -> Ints:
    """Number samples so that repeated rows, and members of one group, share a number.

    A unit's number is its first row, so no unit is renumbered by what later rows hold.
    """
    units = np.arange(len(hashes), dtype=np.int32)
    ordered = np.sort(hashes)
    repeated = np.flatnonzero(occur_in(hashes, ordered[1:][ordered[1:] == ordered[:-1]]))
    units[repeated] = repeated[firsts(codes_of(hashes[repeated])[1])]
    if groups is None:
        return units
    leaders = firsts(codes_of(groups)[1])
    links = np.ones(len(repeated)), (leaders[repeated], leaders[units[repeated]])
    graph = scipy.sparse.coo_array(links, shape=(len(units),) * 2)
    return firsts(scipy.sparse.csgraph.connected_components(graph, directed=False)[1][leaders])


# With millions of samples, `numpy.unique` and `numpy.isin` take several times the memory of these.


def firsts(numbers: Ints) -> Ints:
    """For each of some numbers from 0 up, the place at which it first occurs."""
    first = np.full(numbers.max(initial=0) + 1, len(numbers), dtype=np.int32)
    np.minimum.at(first, numbers, np.arange(len(numbers), dtype=np.int32))
    return first[numbers]


def codes_of(values: Array) -> tuple[Array, Ints]:
    """The distinct values in order, and each value's place among them."""
    parts = list(batches(len(values), SORTED_ROWS))
    found = distinct(np.concatenate([values[:0], *(distinct(values[part]) for part in parts)]))
    codes = np.empty(len(values), dtype=np.int32)
    for part in parts:
        codes[part] = np.searchsorted(found, values[part])
    return found, codes


def occur_in(values: Array, ordered: Array) -> Bools:
    found = np.zeros(len(values), dtype=bool)
    for part in batches(len(values) * bool(len(ordered)), SORTED_ROWS):
        found[part] = ordered.take(ordered.searchsorted(values[part]), mode="clip") == values[part]
    return found


def sorted_names(labels: Texts) -> list[str]:
    """The distinct labels, by value if all are numbers and otherwise as text."""
    names: list[str] = np.unique(labels).tolist()
    try:
        return sorted(names, key=float)
    except ValueError:
        return names


def encode_labels(labels: Texts, names: list[str]) -> Ints:
    present, inverse = codes_of(labels)
    places = {name: place for place, name in enumerate(names)}
    return np.array([places[name] for name in present.tolist()], dtype=np.int32)[inverse]


def typed_classes(names: Sequence[str]) -> Array:
    """Class names as whole numbers if all are written as such, and otherwise as text."""
    whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name, re.ASCII) for name in names)
    return np.array(names).astype(np.int64) if whole else np.array(names)
