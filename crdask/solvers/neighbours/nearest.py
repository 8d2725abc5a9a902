"""The points nearest to each query, in float32.

A query's nearest points so far are kept as a heap of keys, the greatest first. A key is a squared
distance's bits above a point's number, so that keys order by distance, and equal distances by
number.
"""

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.solvers.compiled import REORDER, inner, kernel

NUMBER_MASK = 2**32 - 1
EMPTY = (0x7F800000 << 32) | NUMBER_MASK  # infinitely far
RUN = 64  # values that are passed over together, unless one of them is near enough
# Leaves are visited in rounds, out to these shares of the farthest neighbour's squared distance.
ROUNDS = (0.0, 0.1, 0.3, 1.0001)


@inner
def _farthest(heap: Ints) -> np.float32:
    """Return the squared distance of the farthest point in the heap."""
    return np.int32(heap[0] >> 32).view(np.float32)


@inner
def _offer(heap: Ints, distance: np.float32, number: int) -> None:
    """Put a point in the heap in place of the farthest, if it is nearer."""
    key = (np.int64(np.float32(distance).view(np.int32)) << 32) | number
    if key >= heap[0]:
        return
    index = 0
    child = 1
    while child < len(heap):
        child += heap[min(child + 1, len(heap) - 1)] > heap[child]
        if heap[child] <= key:
            break
        heap[index] = heap[child]
        index = child
        child = 2 * child + 1
    heap[index] = key


@inner
def _any_within(values: Floats, limit: np.float32) -> bool:
    """Return whether any value is at most `limit`. Counting vectorises; an early exit does not."""
    count = np.int32(0)
    for index in range(len(values)):
        count = np.int32(count + (values[index] <= limit))
    return bool(count)


@inner
def _distance(left: Floats, right: Floats) -> np.float32:
    """Return the squared distance between two points."""
    total = np.float32(0)
    for index in range(len(left)):
        difference = left[index] - right[index]
        total += difference * difference
    return total


@inner
def offer_block(
    points: Floats, first: int, queries: Floats, lower_bounds: Floats, offsets: Floats, heaps: Ints
) -> None:
    """Update each query's nearest points with a block of points.

    Parameters
    ----------
    points : (n_points, d)
    first
        The number of the first point. The others follow in order.
    queries : (q, d)
    lower_bounds : (q, n_points)
        With the query's offset added, these are at most the squared distances. They only spare
        work: a distance that is kept is computed from differences.
    offsets : (q,)
    heaps : (q, n_neighbours)
        The heaps, which are updated in place.
    """
    for row in range(len(queries)):
        heap = heaps[row]
        limit = _farthest(heap) - offsets[row]
        for start in range(0, len(points), RUN):
            run = lower_bounds[row, start : start + RUN]
            if not _any_within(run, limit):
                continue
            for index in range(len(run)):
                if run[index] <= limit:
                    distance = _distance(points[start + index], queries[row])
                    _offer(heap, distance, first + start + index)
                    limit = _farthest(heap) - offsets[row]


@kernel(fastmath=REORDER)
def offer_leaves(
    leaves: Floats, numbers: Ints, lows: Floats, highs: Floats, queries: Floats, heaps: Ints
) -> None:
    """Update each query's nearest points from every leaf of a k-d tree whose box is near enough.

    Parameters
    ----------
    leaves : (n_leaves, d, leaf_size)
        The points of each leaf, as columns.
    numbers : (n_leaves, leaf_size)
        The numbers of those points.
    lows, highs : (d, n_leaves)
        The corners of each leaf's bounding box.
    queries : (q, d)
    heaps : (q, n_neighbours)
        The heaps, which are updated in place.
    """
    gaps = np.empty(len(leaves), dtype=np.float32)
    distances = np.empty(leaves.shape[2], dtype=np.float32)
    for row in range(len(queries)):
        query = queries[row]
        heap = heaps[row]
        _box_distances(lows, highs, query, gaps)
        nearest = gaps.min()
        for share in ROUNDS:
            for leaf in range(len(leaves)):
                if gaps[leaf] <= (share * _farthest(heap) if share else nearest):
                    gaps[leaf] = np.nan
                    _offer_leaf(leaves[leaf], numbers[leaf], query, distances, heap)


@inner
def _box_distances(lows: Floats, highs: Floats, query: Floats, gaps: Floats) -> None:
    """Write to `gaps` the squared distance from the query to each leaf's box."""
    gaps[:] = 0
    for feature in range(len(query)):
        low = lows[feature]
        high = highs[feature]
        value = query[feature]
        for leaf in range(len(gaps)):
            gap = max(low[leaf] - value, value - high[leaf], np.float32(0))
            gaps[leaf] += gap * gap


@inner
def _offer_leaf(leaf: Floats, numbers: Ints, query: Floats, distances: Floats, heap: Ints) -> None:
    """Offer every point of a leaf to a query's heap. `distances` is work space."""
    distances[:] = 0
    for feature in range(len(query)):
        values = leaf[feature]
        value = query[feature]
        for index in range(len(distances)):
            difference = values[index] - value
            distances[index] += difference * difference
    limit = _farthest(heap)
    if _any_within(distances, limit):
        for index in range(len(distances)):
            if distances[index] <= limit:
                _offer(heap, distances[index], numbers[index])
