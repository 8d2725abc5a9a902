"""The exact search for each query's nearest atoms, in single precision."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from crdask.arrays import Floats, Ints, batches, check_width, squared_norms
from crdask.methods.dictionary import squared_distances
from crdask.methods.linalg.axes import quick_axes

MAX_TREE_FEATURES = 24  # past this a tree's boxes exclude too little
LEAF_SIZE = 128
BLOCK_SIZE = 512
MIN_REDUCED_ATOMS = 16_384  # with fewer, finding axes costs more than it saves
N_SAMPLED = 1024  # this many points give the axes, and as many others test them
KEPT_SHARE = 0.85  # the axes must keep this share of the squared distance between neighbours
# Queries are clipped to this multiple of the atoms' greatest spread, so squares fit in float32.
MAX_COORDINATE = 1e12
# The share of two squared lengths by which rounding may overstate a distance taken from a product.
SLACK = 2e-5


@dataclass(frozen=True, eq=False)
class BlockIndex:
    """Points that are all compared with every query, by matrix products over blocks of them.

    The products only rule points out, so they may be taken on a few orthonormal axes, where no
    distance is greater than it really is.

    Attributes
    ----------
    points : (n_points, n_features)
        The points to search among.
    axes : (n_features, n_axes)
        The axes, or None to use all features.
    reduced : (n_points, n_axes)
        The points' coordinates on the axes.
    offsets : (n_points,)
        The squared lengths of those coordinates, less what rounding could add to a distance.
    """

    points: Floats
    axes: Floats | None
    reduced: Floats
    offsets: Floats

    @classmethod
    def of(cls, points: Floats) -> "BlockIndex":
        """Return the index of `points`, which are in random order."""
        axes = _screening_axes(points) if len(points) >= MIN_REDUCED_ATOMS else None
        return cls(points, axes, *_reduce(points, axes))

    def fill_heaps(self, queries: Floats, heaps: Ints) -> None:
        """Put the points nearest to each of the `queries` into its row of `heaps`."""
        from crdask.solvers.neighbours.nearest import offer_block

        reduced, offsets = _reduce(queries, self.axes)
        doubled = -2 * reduced
        for block in batches(len(self.points), BLOCK_SIZE):
            lower_bounds = doubled @ self.reduced[block].T
            lower_bounds += self.offsets[block]
            offer_block(self.points[block], block.start, queries, lower_bounds, offsets, heaps)


def _reduce(rows: Floats, axes: Floats | None) -> tuple[Floats, Floats]:
    """Return the coordinates on the axes, and their squared lengths less any rounding error."""
    reduced = rows if axes is None else rows @ axes
    return reduced, squared_norms(reduced) - SLACK * squared_norms(rows)


def _screening_axes(points: Floats) -> Floats | None:
    """Return the principal axes that hold most of the distance between neighbours, if they are few.

    The points are in random order. One sample of them gives the axes, and another tests them.
    """
    sample = points[:N_SAMPLED].astype(float)
    probes = points[N_SAMPLED : 2 * N_SAMPLED].astype(float)
    axes = quick_axes(sample).vectors[:, : points.shape[1] // 2]
    steps = probes - sample[squared_distances(probes, sample).argmin(axis=1)]
    enough = np.cumsum(squared_norms((steps @ axes).T)) > KEPT_SHARE * squared_norms(steps).sum()
    return axes[:, : enough.argmax() + 1].astype(np.float32) if enough.any() else None


@dataclass(frozen=True, eq=False)
class TreeIndex:
    """The leaves of a k-d tree, with their bounding boxes.

    Attributes
    ----------
    leaves : (n_leaves, n_features, LEAF_SIZE)
        The points in each leaf. The last leaf is padded with points at infinity.
    indices : (n_leaves, LEAF_SIZE)
        The index of each of those points.
    lows, highs : (n_features, n_leaves)
        The corners of each leaf's box.
    """

    leaves: Floats
    indices: Ints
    lows: Floats
    highs: Floats

    @classmethod
    def of(cls, points: Floats) -> "TreeIndex":
        """Return the tree of (n_points, n_features) `points`."""
        order = _tree_order(points, np.arange(len(points)))
        n_padding = -len(order) % LEAF_SIZE
        indices = np.pad(order, (0, n_padding), mode="edge").reshape(-1, LEAF_SIZE)
        leaves = points[indices].transpose(0, 2, 1).copy()
        lows = leaves.min(axis=2).T.copy()
        highs = leaves.max(axis=2).T.copy()
        leaves[-1, :, LEAF_SIZE - n_padding :] = np.inf
        return cls(leaves, indices, lows, highs)

    def fill_heaps(self, queries: Floats, heaps: Ints) -> None:
        """Put the points nearest to each of the `queries` into its row of `heaps`."""
        from crdask.solvers.neighbours.nearest import offer_leaves

        offer_leaves(self.leaves, self.indices, self.lows, self.highs, queries, heaps)


def _tree_order(points: Floats, rows: Ints) -> Ints:
    """Return the rows, halved recursively at a whole leaf along the feature that varies most."""
    if len(rows) <= LEAF_SIZE:
        return rows
    widest = points[rows[:: len(rows) // 64]].var(axis=0).argmax()
    cut = ceil(len(rows) / (2 * LEAF_SIZE)) * LEAF_SIZE
    rows = rows[np.argpartition(points[rows, widest], cut)]
    return np.concatenate([_tree_order(points, rows[:cut]), _tree_order(points, rows[cut:])])


@dataclass(frozen=True, eq=False)
class NeighbourSearch:
    """A search among atoms, which are centred and scaled to a size that float32 holds.

    Attributes
    ----------
    order : (n_atoms,)
        The atom behind each point of the index. It is a fixed shuffle, so ties favour no class.
    centre : (n_features,)
        What is subtracted from atoms and queries.
    gain
        What they are then multiplied by.
    index
        A tree if there are few features, and otherwise blocks.
    """

    order: Ints
    centre: Floats
    gain: float
    index: BlockIndex | TreeIndex

    @classmethod
    def of(cls, atoms: Floats) -> "NeighbourSearch":
        """Return the search among (n_atoms, n_features) `atoms`."""
        order = np.random.RandomState(0).permutation(len(atoms))
        centre = atoms.mean(axis=0)
        gain = 1 / (float(np.ptp(atoms, axis=0).max()) or 1)
        points = np.empty(atoms.shape, dtype=np.float32)
        for block in batches(len(atoms), BLOCK_SIZE):
            points[block] = (atoms[order[block]] - centre) * gain
        if atoms.shape[1] <= MAX_TREE_FEATURES:
            return cls(order, centre, gain, TreeIndex.of(points))
        return cls(order, centre, gain, BlockIndex.of(points))

    def nearest(self, features: Floats, count: int) -> Ints:
        """Return the indices of the `count` atoms nearest to each row of `features`.

        They are (n_queries, count), with the nearest first. `count` is at most the number of atoms.
        """
        from crdask.solvers.neighbours.nearest import EMPTY, NUMBER_MASK

        check_width(features, len(self.centre))
        queries = np.clip((features - self.centre) * self.gain, -MAX_COORDINATE, MAX_COORDINATE)
        heaps = np.full((len(queries), count), EMPTY)
        self.index.fill_heaps(queries.astype(np.float32, order="C"), heaps)
        return np.asarray(self.order[np.sort(heaps, axis=1) & NUMBER_MASK])
