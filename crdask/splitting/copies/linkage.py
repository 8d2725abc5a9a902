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
    """Nodes 0 to n - 1 are the points, and each later node is a cluster that joins two nodes.

    parents : the node that each node is joined into, which comes after it; a root is its own.
    heights : the longest link within each node.
    """

    n_points: int
    parents: Ints
    heights: Floats

    @classmethod
    def of_links(cls, points: Floats, links: Ints) -> Self:
        """Join the points along `links`, which has shape (n_links, 2), from the shortest up."""
        lengths = _lengths(points, links)
        order = np.argsort(lengths, kind="stable")
        parents, tops = list(range(len(points))), list(range(len(points)))
        heights = [0.0] * len(points)
        for (a, b), length in zip(links[order].tolist(), lengths[order].tolist(), strict=True):
            while tops[a] != a:
                tops[a] = tops[tops[a]]
                a = tops[a]
            while tops[b] != b:
                tops[b] = tops[tops[b]]
                b = tops[b]
            if a != b:
                node = len(parents)
                parents[a] = parents[b] = tops[a] = tops[b] = node
                parents.append(node)
                tops.append(node)
                heights.append(length)
        return cls(len(points), np.array(parents), np.array(heights))

    def sums(self, values: Floats | Bools) -> Floats:
        """For each node, the sum of its points' values."""
        sums = values.astype(float).tolist() + [0.0] * (len(self.parents) - self.n_points)
        for node, parent in enumerate(self.parents.tolist()):
            if parent != node:
                sums[parent] += sums[node]
        return np.array(sums)

    def gaps(self, resolution: float) -> Floats:
        """How many times its longest link each cluster is from the nearest other point."""
        gaps = safe_divide(self.heights[self.parents], np.hypot(self.heights, resolution))
        gaps[: self.n_points] = 0
        return gaps

    def cut(self, chosen: Bools) -> Ints:
        """For each point, the largest of the `chosen` nodes that holds it, or else itself."""
        nodes = np.arange(len(self.parents))
        found, above = np.where(chosen, nodes, -1), self.parents
        # A larger node has a larger number. Each round looks twice as far up the tree.
        for _ in range(len(nodes).bit_length()):
            found, above = np.maximum(found, found[above]), above[above]
        return np.maximum(found, nodes)[: self.n_points]


def exact_links(points: Floats, sets: Ints) -> Ints:
    """The links of the minimum spanning tree of each set of points, by Prim's algorithm.

    sets : (n_sets, size), the numbers of each set's points. The sets are worked on together.
    """
    size = sets.shape[1]
    parts = batches(len(sets), BATCH_CELLS // size**2)
    return np.concatenate([_spanning_trees(points, sets[part]) for part in parts])


def _spanning_trees(points: Floats, sets: Ints) -> Ints:
    (n_sets, size), own = sets.shape, points[sets].astype(float)
    own -= own.mean(axis=1, keepdims=True)
    halves = np.einsum("spd,spd->sp", own, own) / 2
    distances = own @ own.transpose(0, 2, 1)  # it becomes half the squared distance
    np.subtract(halves[:, :, None], distances, out=distances)
    distances += halves[:, None, :]
    each, newest = np.arange(n_sets), np.zeros(n_sets, dtype=int)
    nearest, sources = np.full((n_sets, size), np.inf), np.zeros((n_sets, size), dtype=int)
    outside = np.ones((n_sets, size), dtype=bool)
    for _ in range(size - 1):
        outside[each, newest], nearest[each, newest] = False, np.inf
        reached = distances[each, newest]
        closer = (reached < nearest) & outside
        np.copyto(nearest, reached, where=closer)
        np.copyto(sources, newest[:, None], where=closer)
        newest = nearest.argmin(axis=1)
    links = np.stack([np.take_along_axis(sets, sources, axis=1), sets], axis=-1)
    return np.asarray(links[:, 1:].reshape(-1, 2))


def spanning_links(points: Floats) -> Ints:
    """The links of the minimum spanning tree of all the points, or for many, of nearly that.

    Many points are cut into small sets by random hyperplanes, which seldom part close points.
    The trees of the sets of several such cuttings are merged.
    """
    if len(points) <= thresholds.MAX_EXACT_LINKAGE:
        return exact_links(points, np.arange(len(points))[None])
    random, links = random_stream(0, "linkage"), np.empty((0, 2), dtype=int)
    for _ in range(N_CUTTINGS):
        links = np.concatenate([links, exact_links(points, _leaves(points, random))])
        links = _shortest(points, links)
    return links


def _shortest(points: Floats, links: Ints) -> Ints:
    """The links of a minimum spanning forest among those given."""
    codes = distinct(links.min(axis=1) * len(points) + links.max(axis=1))
    links = np.column_stack(np.divmod(codes, len(points)))
    lengths = _lengths(points, links).astype(float) + np.finfo(np.float32).tiny  # 0 is no link
    graph = scipy.sparse.coo_array((lengths, tuple(links.T)), shape=(len(points),) * 2)
    return np.column_stack(scipy.sparse.csgraph.minimum_spanning_tree(graph).nonzero()).astype(int)


def _leaves(points: Floats, random: np.random.RandomState) -> Ints:
    """Sets of one size, made by halving. A few points are in two, to make the sizes equal."""
    sets = np.arange(len(points))[None]
    while sets.shape[1] > LEAF_SIZE:
        half, halves = (sets.shape[1] + 1) // 2, []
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
