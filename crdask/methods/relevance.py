"""Channel weights from how well each channel tells the classes apart: `between` and `forest`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from crdask import thresholds
from crdask.arrays import Floats, Ints, evenly_spaced, safe_divide, squared_norms
from crdask.methods.dictionary import Dictionary, Queries, QueryTransform

MAX_ATOMS = 2000  # that importance is learned from
DEPTH = 8
# A forest's size is in atoms, summed over its trees: few atoms get many trees, at the same cost.
SEARCHES = [2500] * 12
LAST_FOREST = 10_000
MIN_TREE = 100
EXPLORING = 0.1  # the share of a search's tries that ignore the gains so far
MEMORY = 0.4  # what each search keeps of them

Importances = Callable[[Floats, Ints], Floats]  # of rows that are sorted by their labels


@dataclass(frozen=True, eq=False)
class ChannelSelection(QueryTransform):
    """Keeps some channels, each times its factor."""

    lens: QueryTransform
    lifted: bool
    kept: Ints
    factors: Floats

    def of(self, rows: Floats) -> Floats:
        return _unscaled(rows.take(self.kept, axis=1), self.lifted) * self.factors

    def apply(self, queries: Queries) -> Queries:
        return Queries.of(self.of(self.lens(queries).features))


def by_relevance(dictionary: Dictionary, importances: Importances) -> Dictionary:
    """The dictionary in which each channel's variance is in proportion to its importance."""
    chosen, lifted = evenly_spaced(len(dictionary.atoms), MAX_ATOMS), dictionary.lifted
    rows = _unscaled(dictionary.atoms[chosen], lifted)
    # Single precision restores the ties that scaling there and back has broken.
    rounded = (rows * safe_divide(1, np.abs(rows).max(axis=0))).astype(np.float32)
    importance = importances(rounded, dictionary.labels[chosen])
    kept = np.argsort(-importance, kind="stable")[: thresholds.MAX_CHANNELS]
    kept = kept[importance[kept] > 0]
    if not len(kept):
        return dictionary
    factors = np.sqrt(importance[kept]) / rows[:, kept].std(axis=0)
    factors /= np.sqrt(squared_norms(rows[:, kept] * factors).mean())
    if lifted:
        kept, factors = np.append(kept, -1), np.append(factors, 1)
    lens = ChannelSelection(dictionary.lens, lifted, kept, factors)
    return replace(dictionary, atoms=lens.of(dictionary.atoms), lens=lens)


def _unscaled(rows: Floats, lifted: bool) -> Floats:
    """The rows before they were brought to unit length, which mixes every channel into each."""
    return rows / rows[:, -1:] if lifted else rows


def between_importances(rows: Floats, labels: Ints) -> Floats:
    """The square of the share of each channel's variance that lies between the classes."""
    centred = rows - rows.mean(axis=0, dtype=float)
    _, starts, sizes = np.unique(labels, return_index=True, return_counts=True)
    between = (1 / sizes) @ np.add.reduceat(centred, starts) ** 2
    return safe_divide(between, squared_norms(centred.T)) ** 2


def forest_importances(rows: Floats, labels: Ints) -> Floats:
    """Each channel's gain in the last of several forests. The trees never see a query.

    A forest tries channels in proportion to their gains in those before. So a channel that tells
    nothing alone is soon tried beneath its partners, where it does (after Basu et al. 2018).
    """
    from crdask.solvers.features.forest import forest_gains

    channels, random = np.ascontiguousarray(rows.T, dtype=np.float32), np.random.RandomState(0)
    varying = np.ptp(channels, axis=1) > 0
    n_tries = max(int(2 * np.sqrt(varying.sum())), 3)

    def grown(n_atoms: int, gains: Floats, exploring: float) -> Floats:
        size = (max(n_atoms // max(len(rows), MIN_TREE), 1), DEPTH, n_tries)
        odds = (1 - exploring) * safe_divide(
            gains, gains.sum()
        ) + exploring * varying / varying.sum()
        tried = random.choice(len(channels), size, p=odds / odds.sum())
        return forest_gains(channels, labels, tried, random.random_sample(size))

    gains = np.zeros(len(channels))
    for n_atoms in SEARCHES if varying.any() else []:
        gains = MEMORY * gains + grown(n_atoms, gains, EXPLORING)
    return grown(LAST_FOREST, gains, 0) if gains.any() else gains


IMPORTANCES: dict[str, Importances] = {"between": between_importances, "forest": forest_importances}
