"""Channel weights from how well each channel tells the classes apart: `between` and `forest`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from crdask.arrays import Floats, Ints, shares, squared_norms
from crdask.methods.dictionary import Dictionary, Lens, Queries
from crdask.methods.kernels import evenly

MAX_ATOMS = 2000  # that importance is learned from
MAX_CHANNELS = 128  # that are kept
ROUNDS = 4
DEPTH = 8
ATOMS_PER_ROUND = 8000  # summed over its trees, so that few atoms get many trees
TREES = (8, 128)

Importances = Callable[[Floats, Ints], Floats]  # of rows that are sorted by their labels


@dataclass(frozen=True, eq=False)
class Selection(Lens):
    """Keeps some channels, each times its factor."""

    lens: Lens
    lifted: bool
    kept: Ints
    factors: Floats

    def of(self, rows: Floats) -> Floats:
        return _unscaled(rows.take(self.kept, axis=1), self.lifted) * self.factors

    def apply(self, queries: Queries) -> Queries:
        return Queries.of(self.of(self.lens(queries).features))


def by_relevance(dictionary: Dictionary, importances: Importances) -> Dictionary:
    """The dictionary in which each channel's variance is in proportion to its importance."""
    chosen, lifted = evenly(len(dictionary.atoms), MAX_ATOMS), dictionary.lifted
    rows = _unscaled(dictionary.atoms[chosen], lifted)
    # Single precision restores the ties that scaling there and back has broken.
    rounded = (rows * shares(1, np.abs(rows).max(axis=0))).astype(np.float32)
    importance = importances(rounded, dictionary.labels[chosen])
    kept = np.argsort(-importance, kind="stable")[:MAX_CHANNELS]
    kept = kept[importance[kept] > 0]
    if not len(kept):
        return dictionary
    factors = np.sqrt(importance[kept]) / rows[:, kept].std(axis=0)
    factors /= np.sqrt(squared_norms(rows[:, kept] * factors).mean())
    if lifted:
        kept, factors = np.append(kept, -1), np.append(factors, 1)
    lens = Selection(dictionary.lens, lifted, kept, factors)
    return replace(dictionary, atoms=lens.of(dictionary.atoms), lens=lens)


def _unscaled(rows: Floats, lifted: bool) -> Floats:
    """The rows before they were brought to unit length, which mixes every channel into each."""
    return rows / rows[:, -1:] if lifted else rows


def between_importances(rows: Floats, labels: Ints) -> Floats:
    """The square of the share of each channel's variance that lies between the classes."""
    centred = rows - rows.mean(axis=0, dtype=float)
    _, starts, sizes = np.unique(labels, return_index=True, return_counts=True)
    between = (1 / sizes) @ np.add.reduceat(centred, starts) ** 2
    return shares(between, squared_norms(centred.T)) ** 2


def forest_importances(rows: Floats, labels: Ints) -> Floats:
    """Each channel's gain in the last of several forests. The trees never see a query.

    A forest tries channels as often as they gained in the one before. So a channel that tells
    nothing alone is soon tried beneath its partners, where it does (Basu et al. 2018).
    """
    from crdask.solvers.forest import forest_gains

    channels = np.ascontiguousarray(rows.T, dtype=np.float32)
    gains: Floats = (np.ptp(channels, axis=1) > 0).astype(float)
    n_trees = int(np.clip(ATOMS_PER_ROUND // len(rows), *TREES))
    size = (n_trees, DEPTH, max(int(2 * np.sqrt(gains.sum())), 3))
    random = np.random.RandomState(0)
    for _ in range(ROUNDS):
        if gains.any():
            tried = random.choice(len(gains), size, p=gains / gains.sum())
            gains = forest_gains(channels, labels, tried, random.random_sample(size))
    return gains


IMPORTANCES: dict[str, Importances] = {"between": between_importances, "forest": forest_importances}
