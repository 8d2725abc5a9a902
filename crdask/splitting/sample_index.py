"""What is known of every sample apart from its features: class, source and what it repeats."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy

from crdask.arrays import Array, Ints, distinct
from crdask.data.codes import codes_of, firsts, occur_in

Role = Literal["train", "validation", "test"]
ROLES: tuple[Role, ...] = ("train", "validation", "test")


@dataclass(frozen=True, eq=False)
class SampleIndex:
    """The samples of the training, validation and test files, numbered in that order.

    labels : indices into `names`, of which the first `n_classes` occur in the training file.
    units : samples that share a number must stay on one side of every split and fold.
    counts : how many samples each file holds.
    grouped : whether the training samples have subjects.
    positions : if the training file is a scene, (n, 2), the line and column of each of its samples.
    copies : samples that share a number are repeats or near copies, and count as one sample.
    """

    labels: Ints
    groups: Ints
    names: tuple[str, ...]
    n_classes: int
    counts: dict[Role, int]
    grouped: bool = False
    positions: Ints | None = None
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


def number_groups(hashes: Ints, groups: Array | None = None) -> Ints:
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
