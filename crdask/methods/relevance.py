"""`omega=forest`: channel weights that see which channels tell the classes apart, even in concert.

The trees only weigh the channels. They never see a query.
"""

from dataclasses import dataclass, replace

import numpy as np

from crdask.arrays import Floats, Ints, shares, squared_norms
from crdask.methods.dictionary import Dictionary, Lens, Queries
from crdask.methods.kernels import evenly

ROUNDS = 4
DEPTH = 8
MAX_ATOMS = 2000  # that the trees see
ATOMS_PER_ROUND = 8000  # summed over its trees, so that few atoms get many trees
TREES = (8, 128)
MAX_CHANNELS = 128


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


def by_relevance(dictionary: Dictionary) -> Dictionary:
    """The dictionary in which each channel's variance is in proportion to its importance."""
    chosen, lifted = evenly(len(dictionary.atoms), MAX_ATOMS), dictionary.lifted
    rows = _unscaled(dictionary.atoms[chosen], lifted)
    importance = importances(rows, dictionary.labels[chosen])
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


def importances(rows: Floats, labels: Ints) -> Floats:
    """Each channel's gain in the last of several forests. The rows are sorted by label.

    A forest tries channels as often as they gained in the one before. So a channel that tells
    nothing alone is soon tried beneath its partners, where it does (Basu et al. 2018).
    """
    from crdask.solvers.forest import forest_gains

    # Single precision restores the ties that scaling there and back has broken.
    channels = (rows * shares(1, np.abs(rows).max(axis=0))).astype(np.float32).T.copy()
    gains: Floats = (np.ptp(channels, axis=1) > 0).astype(float)
    n_trees = int(np.clip(ATOMS_PER_ROUND // len(rows), *TREES))
    size = (n_trees, DEPTH, max(int(2 * np.sqrt(gains.sum())), 3))
    random = np.random.RandomState(0)
    for _ in range(ROUNDS):
        if gains.any():
            tried = random.choice(len(gains), size, p=gains / gains.sum())
            gains = forest_gains(channels, labels, tried, random.random_sample(size))
    return gains
