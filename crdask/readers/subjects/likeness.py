"""Whether samples that share a value, such as a patient's number, are alike in their features.

The evidence is a set of trials. Each takes a sample, a second one with the same value, and a third
with the next value in the second one's class. The trial is won if the second is nearer to the first
than the third is. Values that mean nothing win half of their trials. So does a measurement that
merely goes with the other features, since the next value is then as near as the same one.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crdask.arrays import Array, Floats, Ints, safe_divide, squared_norms
from crdask.readers.rows import SparseRows
from crdask.readers.samples import Rows

MOST_TRIALS = 1000
MOST_FEATURES = 256
MOST_STREAMED_BYTES = 2**28
ALIKE = 0.7  # the share of trials that subjects win at the least


@dataclass(frozen=True, eq=False)
class FeatureReader:
    """Random access to a part's samples, or to the first of them if they are streamed."""

    rows: Rows

    @cached_property
    def held(self) -> Rows:
        if isinstance(self.rows, np.ndarray | SparseRows):
            return self.rows
        row_bytes = self.rows.shape[1] * self.rows.dtype.itemsize
        return self.rows[: max(MOST_STREAMED_BYTES // row_bytes, 1)]

    @cached_property
    def columns(self) -> Ints:
        """The features that are compared: a random few, or the fullest of a sparse matrix."""
        width = self.rows.shape[1]
        if isinstance(self.rows, SparseRows):
            used, counts = np.unique(self.rows.matrix.indices, return_counts=True)
            return np.sort(used[np.argsort(-counts, kind="stable")[:MOST_FEATURES]])
        random = np.random.default_rng(0)
        return np.sort(random.choice(width, min(width, MOST_FEATURES), replace=False))

    def at(self, rows: Ints, columns: Ints) -> Floats:
        if isinstance(self.held, SparseRows):
            return np.asarray(self.held.matrix[rows][:, columns].toarray(), float)
        return np.asarray(np.asarray(self.held)[np.ix_(rows, columns)], float)


@dataclass(frozen=True, eq=False)
class Keyed:
    """Samples with a class and a value each, both as codes. Values are numbered in their order.

    rows : the samples' positions among `features`.
    """

    features: FeatureReader
    rows: Ints
    classes: Ints
    values: Ints

    def where(self, chosen: Array) -> "Keyed":
        return Keyed(self.features, self.rows[chosen], self.classes[chosen], self.values[chosen])

    def within_reach(self) -> "Keyed":
        return self.where(self.rows < self.features.held.shape[0])


@dataclass(frozen=True, eq=False)
class LikenessTrials:
    """`wins` is 1 or 0 for each trial, or ½ for a tie. `subjects` tells whose trial it was."""

    wins: Floats
    subjects: Ints

    @property
    def rate(self) -> float:
        return float(self.wins.mean()) if len(self.wins) else 0.5

    def show_likeness(self, least: float = ALIKE) -> bool:
        """Return whether so many were won that chance would do it less than once in 1,000."""
        return self.rate >= least and (self.rate - 0.5) * 2 * np.sqrt(len(self.wins)) > 3.1

    def show_same_subjects(self, own: "LikenessTrials") -> bool:
        """Return whether a value means one subject in two places, as it does in the `own` trials.

        Subjects may look less alike across files than within one, so any clear lead over chance
        is enough. Too few subjects to show a clear lead must come near to their own rate.
        """
        if not len(self.wins):
            return True
        subjects = np.unique(self.subjects, return_inverse=True)[1]
        rates = np.bincount(subjects, self.wins) / np.bincount(subjects)
        clear_lead = 2.5 / np.sqrt(12 * len(rates))  # by chance, a subject's rate is uniform
        return bool(rates.mean() - 0.5 > min(clear_lead, 0.7 * (own.rate - 0.5)))


class _Cells:
    """Samples sorted into cells of one class and one value, in random order within each cell."""

    def __init__(self, keyed: Keyed) -> None:
        self.random = np.random.default_rng(0)
        keyed = keyed.within_reach()
        keyed = keyed.where(self.random.permutation(len(keyed.rows)))
        self.keyed = keyed = keyed.where(np.lexsort((keyed.values, keyed.classes)))
        is_first = (np.diff(keyed.values, prepend=-1) != 0) | (
            np.diff(keyed.classes, prepend=-1) != 0
        )
        self.cell_of = np.cumsum(is_first) - 1
        self.starts = np.flatnonzero(is_first)
        self.sizes = np.diff(self.starts, append=len(is_first))
        self.classes, self.values = keyed.classes[self.starts], keyed.values[self.starts]

    def member(self, cells: Ints) -> Ints:
        """Return the position of a random sample in each cell."""
        return self.starts[cells] + self.random.integers(self.sizes[cells])

    def next_to(self, cells: Ints) -> Ints:
        """Return the next cell in the class, or else the previous one, or else the cell itself."""
        after = np.minimum(cells + 1, len(self.starts) - 1)
        before = np.maximum(cells - 1, 0)
        before = np.where(self.classes[before] == self.classes[cells], before, cells)
        is_followed = (after != cells) & (self.classes[after] == self.classes[cells])
        return np.where(is_followed, after, before)


def trials_within_classes(keyed: Keyed, without: range = range(0)) -> LikenessTrials:
    """Compare samples of one value and one class.

    without : the value's own features, if it is one. Features that merely restate it, as a
        postcode does a town, are then left out too.
    """
    cells = _Cells(keyed)
    firsts = np.flatnonzero(np.diff(cells.cell_of) == 0)
    return _run(cells.keyed.where(firsts), cells, firsts + 1, without, varying=bool(without))


def trials_across_classes(keyed: Keyed, without: range = range(0)) -> LikenessTrials:
    """Compare samples that have one value and different classes."""
    cells = _Cells(keyed)
    by_value = np.lexsort((cells.random.random(len(cells.values)), cells.values))
    is_shared = np.diff(cells.values[by_value]) == 0
    # Each pair of cells is tried a few times, with other members.
    ours, theirs = np.tile(by_value[:-1][is_shared], 4), np.tile(by_value[1:][is_shared], 4)
    firsts = cells.keyed.where(cells.member(ours))
    return _run(firsts, cells, cells.member(theirs), without, centred=True)


def trials_across_files(later: Keyed, training: Keyed) -> LikenessTrials:
    """Compare later samples with training samples of their value, in their class if possible."""
    cells = _Cells(training)
    later = later.within_reach()
    later = later.where(np.isin(later.values, cells.values))
    of_value = dict(zip(cells.values.tolist(), range(len(cells.values)), strict=True))
    pairs = zip(cells.classes.tolist(), cells.values.tolist(), strict=True)
    of_pair = {pair: cell for cell, pair in enumerate(pairs)}
    wanted = zip(later.classes.tolist(), later.values.tolist(), strict=True)
    theirs = np.array([of_pair.get(pair, of_value[pair[1]]) for pair in wanted], int)
    return _run(later, cells, cells.member(theirs), range(0))


def _run(
    firsts: Keyed,
    cells: _Cells,
    seconds: Ints,
    without: range,
    *,
    centred: bool = False,
    varying: bool = False,
) -> LikenessTrials:
    """Add a third sample to each pair, and see which of the two is nearer to the first.

    seconds : positions in `cells`.
    centred : whether to take the classes' means away first.
    varying : whether to use only the features in which some pair differs.
    """
    own = cells.cell_of[seconds]
    neighbours = cells.next_to(own)
    chosen = cells.random.permutation(np.flatnonzero(neighbours != own))[:MOST_TRIALS]
    columns = np.setdiff1d(cells.keyed.features.columns, without)
    if not len(chosen) or not len(columns):
        return LikenessTrials(np.empty(0), np.empty(0, int))
    trio = (
        firsts.where(chosen),
        cells.keyed.where(seconds[chosen]),
        cells.keyed.where(cells.member(neighbours[chosen])),
    )
    points = _standardised(np.vstack([each.features.at(each.rows, columns) for each in trio]))
    if centred:
        classes = np.concatenate([each.classes for each in trio])
        for label in np.unique(classes):
            points[classes == label] -= points[classes == label].mean(axis=0)
    first, second, third = np.split(points, 3)
    if varying:
        differs = (first != second).any(axis=0)
        first, second, third = first[:, differs], second[:, differs], third[:, differs]
    to_second, to_third = squared_norms(first - second), squared_norms(first - third)
    wins = (1 + np.sign(to_third - to_second)) / 2
    # Exact repeats are grouped in any case, and would make every column look like a subject.
    return LikenessTrials(wins[to_second > 0], own[chosen][to_second > 0])


def _standardised(points: Floats) -> Floats:
    """With the mean for an empty cell, and with outliers drawn in."""
    known = np.isfinite(points)
    points = np.where(known, points, 0)
    points = known * (points - safe_divide(points.sum(axis=0), known.sum(axis=0)))
    return np.clip(safe_divide(points, points.std(axis=0)), -3, 3)
