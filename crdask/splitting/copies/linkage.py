"""Single-linkage clustering, exact for a few thousand points and approximate for more.

Single linkage joins the two closest clusters again and again, so it follows a chain of video
frames as readily as it gathers a ball of replicates.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from crdask import thresholds
from crdask.arrays import Bools, Floats, Ints, batches, distinct, safe_divide, squared_norms
from crdask.data.random_streams import random_stream

LEAF_SIZE = 256
N_CUTTINGS = 4
BATCH_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class Dendrogram:
    """A tree of clusters. The first nodes are the points, and each later node joins two nodes.

    Attributes
    ----------
    n_points
        The number of points.
    parents : (n_nodes,)
        The later node that each node is joined into. A root is its own parent.
    heights : (n_nodes,)
        The length of the longest link within each node.
    """

    n_points: int
    parents: Ints
    heights: Floats

    @classmethod
    def of_links(cls, points: Floats, links: Ints) -> Self:
        """Join the `points` along `links`, which has shape (n_links, 2), from the shortest up."""
        lengths = _lengths(points, links)
        order = np.argsort(lengths, kind="stable")
        parents = list(range(len(points)))
        ancestors = list(range(len(points)))  # short cuts towards the roots, as in union-find
        heights = [0.0] * len(points)
        for (a, b), length in zip(links[order].tolist(), lengths[order].tolist(), strict=True):
            while ancestors[a] != a:
                ancestors[a] = ancestors[ancestors[a]]
                a = ancestors[a]
            while ancestors[b] != b:
                ancestors[b] = ancestors[ancestors[b]]
                b = ancestors[b]
            if a != b:
                node = len(parents)
                parents[a] = parents[b] = ancestors[a] = ancestors[b] = node
                parents.append(node)
                ancestors.append(node)
                heights.append(length)
        return cls(len(points), np.array(parents), np.array(heights))

    def sums(self, values: Floats | Bools) -> Floats:
        """Return, for each node, the sum of its points' `values`."""
        sums = values.astype(float).tolist() + [0.0] * (len(self.parents) - self.n_points)
        for node, parent in enumerate(self.parents.tolist()):
            if parent != node:
                sums[parent] += sums[node]
        return np.array(sums)

    def gaps(self, resolution: float) -> Floats:
        """Return each cluster's distance from the nearest other point, over its longest link.

        A link counts as at least `resolution` long. A single point has a gap of 0.
        """
        gaps = safe_divide(self.heights[self.parents], np.hypot(self.heights, resolution))
        gaps[: self.n_points] = 0
        return gaps

    def cut(self, chosen: Bools) -> Ints:
        """Return, for each point, the largest `chosen` node that holds it, or else the point."""
        nodes = np.arange(len(self.parents))
        largest = np.where(chosen, nodes, -1)
        ancestors = self.parents
        # A larger node has a larger number. Each round looks twice as far up the tree.
        for _ in range(len(nodes).bit_length()):
            largest = np.maximum(largest, largest[ancestors])
            ancestors = ancestors[ancestors]
        return np.maximum(largest, nodes)[: self.n_points]


def exact_links(points: Floats, sets: Ints) -> Ints:
    """Return the links of the minimum spanning tree of each set of `points`, as (n_links, 2).

    `sets` is (n_sets, size), and holds the indices of each set's points.
    """
    size = sets.shape[1]
    parts = batches(len(sets), BATCH_CELLS // size**2)
    return np.concatenate([_spanning_trees(points, sets[part]) for part in parts])


def _spanning_trees(points: Floats, sets: Ints) -> Ints:
    """Run Prim's algorithm on all the `sets` at once. See `exact_links`."""
    n_sets, size = sets.shape
    members = points[sets].astype(float)
    members -= members.mean(axis=1, keepdims=True)
    half_norms = np.einsum("spd,spd->sp", members, members) / 2
    distances = members @ members.transpose(0, 2, 1)  # it becomes half the squared distance
    np.subtract(half_norms[:, :, None], distances, out=distances)
    distances += half_norms[:, None, :]

    every_set = np.arange(n_sets)
    newest = np.zeros(n_sets, dtype=int)  # the point that each tree gained last
    is_outside = np.ones((n_sets, size), dtype=bool)
    # For each point outside its tree, the distance to the tree and the point at that distance.
    nearest = np.full((n_sets, size), np.inf)
    sources = np.zeros((n_sets, size), dtype=int)
    for _ in range(size - 1):
        is_outside[every_set, newest] = False
        nearest[every_set, newest] = np.inf
        from_newest = distances[every_set, newest]
        is_closer = (from_newest < nearest) & is_outside
        np.copyto(nearest, from_newest, where=is_closer)
        np.copyto(sources, newest[:, None], where=is_closer)
        newest = nearest.argmin(axis=1)
    links = np.stack([np.take_along_axis(sets, sources, axis=1), sets], axis=-1)
    return np.asarray(links[:, 1:].reshape(-1, 2))


def spanning_links(points: Floats) -> Ints:
    """Return the links of the minimum spanning tree of the `points`, as (n_links, 2).

    For many points the tree is approximate. They are cut into small sets by random hyperplanes,
    which seldom part close points, and the trees of the sets of several such cuttings are merged.
    """
    if len(points) <= thresholds.MAX_EXACT_LINKAGE:
        return exact_links(points, np.arange(len(points))[None])
    random = random_stream(0, "linkage")
    links = np.empty((0, 2), dtype=int)
    for _ in range(N_CUTTINGS):
        links = np.concatenate([links, exact_links(points, _leaves(points, random))])
        links = _spanning_forest(points, links)
    return links


def _spanning_forest(points: Floats, links: Ints) -> Ints:
    """Return those of the `links` that form a minimum spanning forest."""
    codes = distinct(links.min(axis=1) * len(points) + links.max(axis=1))
    links = np.column_stack(np.divmod(codes, len(points)))
    lengths = _lengths(points, links).astype(float) + np.finfo(np.float32).tiny  # 0 is no link
    ends = links.T.astype(np.int32)  # SciPy 1.16's spanning tree takes no wider indices
    graph = scipy.sparse.coo_array((lengths, tuple(ends)), shape=(len(points),) * 2)
    return np.column_stack(scipy.sparse.csgraph.minimum_spanning_tree(graph).nonzero()).astype(int)


def _leaves(points: Floats, random: np.random.RandomState) -> Ints:
    """Return sets of one size, made by halving. A few points are in two, to equalise the sizes."""
    sets = np.arange(len(points))[None]
    while sets.shape[1] > LEAF_SIZE:
        half = (sets.shape[1] + 1) // 2
        halves = []
        for members in sets:
            a, b = points[members[random.randint(len(members), size=2)]]
            order = members[np.argpartition(points[members] @ (a - b), half - 1)]
            halves += [order[:half], order[-half:]]
        sets = np.array(halves)
    return sets


def _lengths(points: Floats, links: Ints) -> Floats:
    lengths = np.empty(len(links), dtype=points.dtype)
    for part in batches(len(links), BATCH_CELLS // points.shape[1]):
        lengths[part] = squared_norms(points[links[part, 0]] - points[links[part, 1]]) ** 0.5
    return lengths
