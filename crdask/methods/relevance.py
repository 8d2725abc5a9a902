"""Channel weights from how well each channel tells the classes apart: `between` and `forest`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from crdask import thresholds
from crdask.arrays import Floats, Ints, evenly_spaced, safe_divide, squared_norms
from crdask.methods.dictionary import Dictionary, Queries, QueryTransform

MAX_ATOMS = 2000  # importances are learned from at most this many
TREE_DEPTH = 8
N_SEARCH_FORESTS = 12
# A forest's size is in atoms, summed over its trees: few atoms get many trees, at the same cost.
SEARCH_FOREST_SIZE = 2500
LAST_FOREST_SIZE = 10_000
MIN_TREE_SIZE = 100  # a tree counts as at least this many atoms
EXPLORATION = 0.1  # the share of a search forest's tries that ignore the gains so far
GAIN_DECAY = 0.4  # each search forest multiplies the earlier gains by this

# From rows that are sorted by class, and their labels, to each channel's importance.
ImportanceMeasure = Callable[[Floats, Ints], Floats]


@dataclass(frozen=True, eq=False)
class ChannelSelection(QueryTransform):
    """The map that keeps some channels, and multiplies each by a factor.

    Attributes
    ----------
    lens
        The map that comes before this one.
    lifted
        Whether to undo the scaling to unit length first. See `Dictionary.lifted`.
    kept : (n_kept,)
        The indices of the channels.
    factors : (n_kept,)
        The factor of each.
    """

    lens: QueryTransform
    lifted: bool
    kept: Ints
    factors: Floats

    def transform(self, rows: Floats) -> Floats:
        """Return the (n_rows, n_kept) weighted channels of `rows`."""
        return _unscaled(rows.take(self.kept, axis=1), self.lifted) * self.factors

    def apply(self, queries: Queries) -> Queries:
        """Return the `queries` with only the weighted channels."""
        return Queries.of(self.transform(self.lens(queries).features))


def by_relevance(dictionary: Dictionary, measure: ImportanceMeasure) -> Dictionary:
    """Return `dictionary` with each channel's variance in proportion to its importance.

    `measure` gives the importances. Only the most important channels are kept. If none has any
    importance, the dictionary is returned as it is.
    """
    lifted = dictionary.lifted
    chosen = evenly_spaced(len(dictionary.atoms), MAX_ATOMS)
    rows = _unscaled(dictionary.atoms[chosen], lifted)
    # Single precision restores the ties that scaling there and back has broken.
    rounded = (rows * safe_divide(1, np.abs(rows).max(axis=0))).astype(np.float32)
    importance = measure(rounded, dictionary.labels[chosen])
    kept = np.argsort(-importance, kind="stable")[: thresholds.MAX_CHANNELS]
    kept = kept[importance[kept] > 0]
    if not len(kept):
        return dictionary
    factors = np.sqrt(importance[kept]) / rows[:, kept].std(axis=0)
    factors /= np.sqrt(squared_norms(rows[:, kept] * factors).mean())
    if lifted:
        kept = np.append(kept, -1)
        factors = np.append(factors, 1)
    lens = ChannelSelection(dictionary.lens, lifted, kept, factors)
    return replace(dictionary, atoms=lens.transform(dictionary.atoms), lens=lens)


def _unscaled(rows: Floats, lifted: bool) -> Floats:
    """Return the rows before their scaling to unit length, which mixes every channel into each."""
    return rows / rows[:, -1:] if lifted else rows


def between_importances(rows: Floats, labels: Ints) -> Floats:
    """Return the square of the share of each channel's variance that lies between the classes.

    `rows` are (n_rows, n_channels), sorted by their `labels`.
    """
    centred = rows - rows.mean(axis=0, dtype=float)
    _, starts, sizes = np.unique(labels, return_index=True, return_counts=True)
    between = (1 / sizes) @ np.add.reduceat(centred, starts) ** 2
    return safe_divide(between, squared_norms(centred.T)) ** 2


def forest_importances(rows: Floats, labels: Ints) -> Floats:
    """Return each channel's gain in the last of several forests grown on `rows` and `labels`.

    A forest tries channels in proportion to their gains in the forests before it. So a channel that
    tells nothing alone is soon tried beneath its partners, where it does (after Basu et al. 2018).
    The trees never see a query.
    """
    from crdask.solvers.features.forest import forest_gains

    random = np.random.RandomState(0)
    channels = np.ascontiguousarray(rows.T, dtype=np.float32)
    varying = np.ptp(channels, axis=1) > 0
    n_tries = max(int(2 * np.sqrt(varying.sum())), 3)

    def grow_forest(size: int, earlier_gains: Floats, exploration: float) -> Floats:
        n_trees = max(size // max(len(rows), MIN_TREE_SIZE), 1)
        by_gain = (1 - exploration) * safe_divide(earlier_gains, earlier_gains.sum())
        odds = by_gain + exploration * varying / varying.sum()
        shape = (n_trees, TREE_DEPTH, n_tries)
        tried = random.choice(len(channels), shape, p=odds / odds.sum())
        return forest_gains(channels, labels, tried, random.random_sample(shape))

    gains = np.zeros(len(channels))
    if not varying.any():
        return gains
    for _ in range(N_SEARCH_FORESTS):
        gains = GAIN_DECAY * gains + grow_forest(SEARCH_FOREST_SIZE, gains, EXPLORATION)
    return grow_forest(LAST_FOREST_SIZE, gains, 0) if gains.any() else gains


IMPORTANCES: dict[str, ImportanceMeasure] = {
    "between": between_importances,
    "forest": forest_importances,
}
