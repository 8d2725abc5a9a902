"""The exact search for each query's nearest atoms, in single precision."""

from dataclasses import dataclass

import numpy as np

from crdask.arrays import Floats, Ints, batches, squared_norms
from crdask.methods.dictionary import squared_distances
from crdask.methods.linalg.axes import quick_axes

MAX_TREE_FEATURES = 24  # past this a tree's boxes exclude too little
LEAF = 128
BLOCK = 512
MIN_REDUCED_ATOMS = 16_384  # with fewer, finding axes costs more than it saves
SAMPLED = 1024
KEPT = 0.85  # of the squared distance between neighbours
FARTHEST = 1e12  # in the atoms' greatest spread; squares then stay within float32
# The share of two squared lengths by which rounding may overstate a distance taken from a product.
SLACK = 2e-5


@dataclass(frozen=True, eq=False)
class Blocks:
    """Points that are all compared with every query, by matrix products.

    The products only rule points out, so they may be taken on a few orthonormal `axes`, where no
    distance is greater than it really is.
    """

    points: Floats
    axes: Floats | None
    reduced: Floats
    offsets: Floats

    @classmethod
    def of(cls, points: Floats) -> "Blocks":
        axes = telling_axes(points) if len(points) >= MIN_REDUCED_ATOMS else None
        return cls(points, axes, *_reduced(points, axes))

    def offer(self, queries: Floats, heaps: Ints) -> None:
        from crdask.solvers.neighbours.nearest import offer_block

        reduced, offsets = _reduced(queries, self.axes)
        doubled = -2 * reduced
        for part in batches(len(self.points), BLOCK):
            floors = doubled @ self.reduced[part].T
            floors += self.offsets[part]
            offer_block(self.points[part], part.start, queries, floors, offsets, heaps)


def _reduced(rows: Floats, axes: Floats | None) -> tuple[Floats, Floats]:
    """The coordinates on the axes, and their squared lengths less what rounding could add."""
    reduced = rows if axes is None else rows @ axes
    return reduced, squared_norms(reduced) - SLACK * squared_norms(rows)


def telling_axes(points: Floats) -> Floats | None:
    """The principal axes that hold most of the distance between neighbours, if they are few.

    The points are in random order. Some give the axes, and others judge them.
    """
    some, others = points[:SAMPLED].astype(float), points[SAMPLED : 2 * SAMPLED].astype(float)
    axes = quick_axes(some).vectors[:, : points.shape[1] // 2]
    steps = others - some[squared_distances(others, some).argmin(axis=1)]
    enough = np.cumsum(squared_norms((steps @ axes).T)) > KEPT * squared_norms(steps).sum()
    return axes[:, : enough.argmax() + 1].astype(np.float32) if enough.any() else None


@dataclass(frozen=True, eq=False)
class Leaves:
    """The leaves of a k-d tree, with their boxes. The last is filled up with points at infinity."""

    leaves: Floats
    numbers: Ints
    lows: Floats
    highs: Floats

    @classmethod
    def of(cls, points: Floats) -> "Leaves":
        order = tree_order(points, np.arange(len(points)))
        numbers = np.pad(order, (0, -len(order) % LEAF), mode="edge").reshape(-1, LEAF)
        leaves = points[numbers].transpose(0, 2, 1).copy()
        lows, highs = leaves.min(axis=2).T.copy(), leaves.max(axis=2).T.copy()
        leaves[-1, :, len(order) % LEAF or LEAF :] = np.inf
        return cls(leaves, numbers, lows, highs)

    def offer(self, queries: Floats, heaps: Ints) -> None:
        from crdask.solvers.neighbours.nearest import offer_leaves

        offer_leaves(self.leaves, self.numbers, self.lows, self.highs, queries, heaps)


def tree_order(points: Floats, rows: Ints) -> Ints:
    """The rows, halved again and again at a whole leaf, along the feature that varies most."""
    if len(rows) <= LEAF:
        return rows
    widest = points[rows[:: len(rows) // 64]].var(axis=0).argmax()
    cut = -(-len(rows) // (2 * LEAF)) * LEAF
    rows = rows[np.argpartition(points[rows, widest], cut)]
    return np.concatenate([tree_order(points, rows[:cut]), tree_order(points, rows[cut:])])


@dataclass(frozen=True, eq=False)
class NeighbourSearch:
    """Atoms, centred and brought to a size that float32 holds.

    order : the atom behind each point. It is a fixed shuffle, so that ties favour no class.
    """

    order: Ints
    centre: Floats
    gain: float
    points: Blocks | Leaves

    @classmethod
    def of(cls, atoms: Floats) -> "NeighbourSearch":
        order, centre = np.random.RandomState(0).permutation(len(atoms)), atoms.mean(axis=0)
        gain = 1 / (float(np.ptp(atoms, axis=0).max()) or 1)
        points = np.empty(atoms.shape, dtype=np.float32)
        for part in batches(len(atoms), BLOCK):
            points[part] = (atoms[order[part]] - centre) * gain
        few = atoms.shape[1] <= MAX_TREE_FEATURES
        return cls(order, centre, gain, Leaves.of(points) if few else Blocks.of(points))

    def nearest(self, features: Floats, count: int) -> Ints:
        """(n_queries, count) atoms, the nearest first. `count` is at most their number."""
        from crdask.solvers.neighbours.nearest import EMPTY, NUMBER_MASK

        queries = np.clip((features - self.centre) * self.gain, -FARTHEST, FARTHEST)
        heaps = np.full((len(queries), count), EMPTY)
        self.points.offer(queries.astype(np.float32, order="C"), heaps)
        return np.asarray(self.order[np.sort(heaps, axis=1) & NUMBER_MASK])
