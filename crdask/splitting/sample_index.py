"""What is known of every sample apart from its features: its class, its file and its group."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy

from crdask.arrays import Array, Ints, distinct
from crdask.data.codes import codes_of, firsts, occur_in

Role = Literal["train", "validation", "test"]
ROLES: tuple[Role, ...] = ("train", "validation", "test")
TRAIN, VALIDATION, TEST = range(len(ROLES))  # in arrays, a role is its index in ROLES
UNUSED = -1  # in place of a role or a fold


@dataclass(frozen=True, eq=False)
class SampleIndex:
    """The samples of the training, validation and test files, numbered in that order.

    Attributes
    ----------
    labels : (n_samples,)
        Each sample's class, as an index into `names`.
    groups : (n_samples,)
        Samples that share a number must stay on one side of every split and fold.
    names
        The names of the classes.
    n_classes
        How many of the classes, from the first, occur in the training file.
    counts
        The number of samples in each file.
    grouped
        Whether the training samples have subjects.
    positions : (n_pixels, 2)
        If the training file is a scene, the line and column of each of its samples.
    copies : (n_samples,)
        Samples that share a number are exact repeats or near copies, and count as one sample.
    """

    labels: Ints
    groups: Ints
    names: tuple[str, ...]
    n_classes: int
    counts: dict[Role, int]
    grouped: bool = False
    positions: Ints | None = None
    copies: Ints | None = None

    def rows_of(self, file: Role) -> Ints:
        """Return the numbers of the samples in this `file`."""
        start = sum(self.counts[role] for role in ROLES[: ROLES.index(file)])
        return np.arange(start, start + self.counts[file])

    def has_copies(self, file: Role) -> bool:
        """Return whether any sample of this `file` is a repeat or a near copy of another in it."""
        if self.copies is None:
            return False
        return len(distinct(self.copies[self.rows_of(file)])) < self.counts[file]

    def originals(self, rows: Ints) -> Ints:
        """Return, for each of `rows`, the first of them that has its class and is a copy of it.

        A row with no earlier copy is its own original.
        """
        if self.copies is None:
            return rows
        keys = self.copies[rows].astype(np.int64) * len(self.names) + self.labels[rows]
        return rows[firsts(codes_of(keys)[1])]

    def class_sizes(self, rows: Ints) -> Ints:
        """Return how many of `rows` each of the training file's classes has."""
        return np.bincount(self.labels[rows], minlength=self.n_classes)[: self.n_classes]


def number_groups(hashes: Ints, subjects: Array | None = None) -> Ints:
    """Return a number for each sample, which is shared by equal `hashes` and by equal `subjects`.

    Subjects that have a hash in common are one group. A group's number is its first row, so later
    rows never renumber a group unless they join it to an earlier one.
    """
    originals = np.arange(len(hashes), dtype=np.int32)
    ordered = np.sort(hashes)
    repeated_hashes = ordered[1:][ordered[1:] == ordered[:-1]]
    repeated = np.flatnonzero(occur_in(hashes, repeated_hashes))
    originals[repeated] = repeated[firsts(codes_of(hashes[repeated])[1])]
    if subjects is None:
        return originals
    first_of_subject = firsts(codes_of(subjects)[1])
    links = np.column_stack([first_of_subject[repeated], first_of_subject[originals[repeated]]])
    return merge_linked(first_of_subject, links)


def merge_linked(numbers: Ints, links: Ints) -> Ints:
    """Merge sets of samples, and return each sample's new number.

    Each set is numbered by its first sample, in `numbers` and in the result. `links` has shape
    (n_links, 2), and holds the numbers of sets that are to be one.
    """
    shape = len(numbers), len(numbers)
    graph = scipy.sparse.coo_array((np.ones(len(links)), tuple(links.T)), shape)
    _, components = scipy.sparse.csgraph.connected_components(graph, directed=False)
    return firsts(components[numbers])
