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
    def loaded(self) -> Rows:
        """The samples that can be read at random."""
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
        """Return the dense block of these `rows` and `columns`."""
        if isinstance(self.loaded, SparseRows):
            return np.asarray(self.loaded.matrix[rows][:, columns].toarray(), float)
        return np.asarray(np.asarray(self.loaded)[np.ix_(rows, columns)], float)


@dataclass(frozen=True, eq=False)
class KeyedSamples:
    """Samples that each have a class, and a value of a key that may name subjects.

    Attributes
    ----------
    features
        The features of the whole part.
    rows
        Each sample's row in `features`.
    classes
        Each sample's class, as a code from 0.
    values
        Each sample's value, as a code from 0 that keeps the values' order.
    """

    features: FeatureReader
    rows: Ints
    classes: Ints
    values: Ints

    def where(self, chosen: Array) -> "KeyedSamples":
        """Return the samples that `chosen`, a mask or some indices, selects."""
        return KeyedSamples(
            self.features, self.rows[chosen], self.classes[chosen], self.values[chosen]
        )

    def readable(self) -> "KeyedSamples":
        """Return the samples whose features are loaded."""
        return self.where(self.rows < self.features.loaded.shape[0])


@dataclass(frozen=True, eq=False)
class LikenessTrials:
    """The outcomes of some trials.

    Attributes
    ----------
    wins
        1 for each trial that was won, 0 for one that was lost, and ½ for a tie.
    subjects
        A code for the subject of each trial.
    """

    wins: Floats
    subjects: Ints

    @property
    def rate(self) -> float:
        """The share of the trials that were won, or ½ if there were none."""
        return float(self.wins.mean()) if len(self.wins) else 0.5

    def show_likeness(self, min_rate: float = ALIKE) -> bool:
        """Return whether `min_rate` was reached, with a p-value below 0.001."""
        return self.rate >= min_rate and (self.rate - 0.5) * 2 * np.sqrt(len(self.wins)) > 3.1

    def show_same_subjects(self, within: "LikenessTrials") -> bool:
        """Return whether a value means one subject across classes or files, as it does in one.

        Subjects may look less alike across files than within one, so any clear lead over chance is
        enough. Too few subjects to show a clear lead must come near to their rate in the trials
        `within` one.
        """
        if not len(self.wins):
            return True
        subjects = np.unique(self.subjects, return_inverse=True)[1]
        rates = np.bincount(subjects, self.wins) / np.bincount(subjects)
        clear_lead = 2.5 / np.sqrt(12 * len(rates))  # by chance, a subject's rate is uniform
        return bool(rates.mean() - 0.5 > min(clear_lead, 0.7 * (within.rate - 0.5)))


class _Cells:
    """Samples sorted into cells of one class and one value, in random order within each cell."""

    def __init__(self, keyed: KeyedSamples) -> None:
        self.random = np.random.default_rng(0)
        keyed = keyed.readable()
        keyed = keyed.where(self.random.permutation(len(keyed.rows)))
        keyed = keyed.where(np.lexsort((keyed.values, keyed.classes)))
        self.keyed = keyed
        starts_value = np.diff(keyed.values, prepend=-1) != 0
        starts_class = np.diff(keyed.classes, prepend=-1) != 0
        is_first = starts_value | starts_class
        self.cell_of = np.cumsum(is_first) - 1
        self.starts = np.flatnonzero(is_first)
        self.sizes = np.diff(self.starts, append=len(is_first))
        self.classes = keyed.classes[self.starts]
        self.values = keyed.values[self.starts]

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


def trials_within_classes(keyed: KeyedSamples, without: range = range(0)) -> LikenessTrials:
    """Return the trials of `keyed` samples that have one value and one class.

    `without` gives the key's own features, if it is a feature. Features that merely restate it, as
    a postcode does a town, are then left out too.
    """
    cells = _Cells(keyed)
    firsts = np.flatnonzero(np.diff(cells.cell_of) == 0)
    return _run_trials(cells.keyed.where(firsts), cells, firsts + 1, without, varying=bool(without))


def trials_across_classes(keyed: KeyedSamples, without: range = range(0)) -> LikenessTrials:
    """Return the trials of `keyed` samples that have one value and different classes.

    `without` gives the key's own features, if it is a feature.
    """
    cells = _Cells(keyed)
    by_value = np.lexsort((cells.random.random(len(cells.values)), cells.values))
    is_shared = np.diff(cells.values[by_value]) == 0
    # Each pair of cells is tried a few times, with other members.
    first_cells = np.tile(by_value[:-1][is_shared], 4)
    second_cells = np.tile(by_value[1:][is_shared], 4)
    firsts = cells.keyed.where(cells.member(first_cells))
    return _run_trials(firsts, cells, cells.member(second_cells), without, centred=True)


def trials_across_files(later: KeyedSamples, training: KeyedSamples) -> LikenessTrials:
    """Return the trials of `later` samples against the `training` samples of the same value.

    A training sample of the same class is taken if there is one.
    """
    cells = _Cells(training)
    later = later.readable()
    later = later.where(np.isin(later.values, cells.values))
    cell_by_value = dict(zip(cells.values.tolist(), range(len(cells.values)), strict=True))
    pairs = zip(cells.classes.tolist(), cells.values.tolist(), strict=True)
    cell_by_pair = {pair: cell for cell, pair in enumerate(pairs)}
    wanted = zip(later.classes.tolist(), later.values.tolist(), strict=True)
    second_cells = np.array(
        [cell_by_pair.get(pair, cell_by_value[pair[1]]) for pair in wanted], int
    )
    return _run_trials(later, cells, cells.member(second_cells), range(0))


def _run_trials(
    firsts: KeyedSamples,
    cells: _Cells,
    seconds: Ints,
    without: range,
    *,
    centred: bool = False,
    varying: bool = False,
) -> LikenessTrials:
    """Add a third sample to each pair, and see whether the second is nearer to the first.

    Parameters
    ----------
    firsts
        The first sample of each pair.
    cells
        The samples from which the second and the third come.
    seconds
        The position in `cells` of the second sample of each pair.
    without
        The features to leave out.
    centred
        Whether to subtract each class's mean first.
    varying
        Whether to use only the features in which some pair differs.
    """
    second_cells = cells.cell_of[seconds]
    neighbours = cells.next_to(second_cells)
    chosen = cells.random.permutation(np.flatnonzero(neighbours != second_cells))[:MOST_TRIALS]
    columns = np.setdiff1d(cells.keyed.features.columns, without)
    if not len(chosen) or not len(columns):
        return LikenessTrials(np.empty(0), np.empty(0, int))
    trio = (
        firsts.where(chosen),
        cells.keyed.where(seconds[chosen]),
        cells.keyed.where(cells.member(neighbours[chosen])),
    )
    points = _standardised(np.vstack([role.features.at(role.rows, columns) for role in trio]))
    if centred:
        classes = np.concatenate([role.classes for role in trio])
        for label in np.unique(classes):
            points[classes == label] -= points[classes == label].mean(axis=0)
    first, second, third = np.split(points, 3)
    if varying:
        differs = (first != second).any(axis=0)
        first, second, third = first[:, differs], second[:, differs], third[:, differs]
    to_second = squared_norms(first - second)
    to_third = squared_norms(first - third)
    wins = (1 + np.sign(to_third - to_second)) / 2
    # Exact repeats are grouped in any case, and would make every column look like a subject.
    return LikenessTrials(wins[to_second > 0], second_cells[chosen][to_second > 0])


def _standardised(points: Floats) -> Floats:
    """Return standard scores, with the mean for an empty cell, and with outliers clipped."""
    is_finite = np.isfinite(points)
    points = np.where(is_finite, points, 0)
    points = is_finite * (points - safe_divide(points.sum(axis=0), is_finite.sum(axis=0)))
    return np.clip(safe_divide(points, points.std(axis=0)), -3, 3)
