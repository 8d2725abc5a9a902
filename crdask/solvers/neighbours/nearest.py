"""The points nearest to each query. All is float32.

A query's nearest so far are a heap of keys, the greatest first. A key is a squared distance's bits
above a point's number, so that keys order by distance, and equal distances by number.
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
    return np.int32(heap[0] >> 32).view(np.float32)


@inner
def _offer(heap: Ints, distance: np.float32, number: int) -> None:
    key = (np.int64(np.float32(distance).view(np.int32)) << 32) | number
    if key >= heap[0]:
        return
    index, child = 0, 1
    while child < len(heap):
        child += heap[min(child + 1, len(heap) - 1)] > heap[child]
        if heap[child] <= key:
            break
        heap[index] = heap[child]
        index, child = child, 2 * child + 1
    heap[index] = key


@inner
def _any_within(values: Floats, limit: np.float32) -> bool:
    count = np.int32(0)
    for index in range(len(values)):
        count = np.int32(count + (values[index] <= limit))
    return bool(count)


@inner
def _distance(left: Floats, right: Floats) -> np.float32:
    total = np.float32(0)
    for index in range(len(left)):
        total += (left[index] - right[index]) ** 2
    return total


@kernel(fastmath=REORDER)
def offer_block(
    points: Floats, first: int, queries: Floats, lower_bounds: Floats, offsets: Floats, heaps: Ints
) -> None:
    """Offer `points`, numbered from `first`, to each query's heap.

    lower_bounds : (n_queries, n_points); with the query's offset added, at most the squared distance.
        They only spare work: a distance that is kept is taken from differences.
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
    """Offer each query the points of every leaf whose box is near enough.

    leaves : (n_leaves, n_features, size), and `numbers` (n_leaves, size) those of their points.
    lows, highs : (n_features, n_leaves), the boxes.
    """
    gaps = np.empty(len(leaves), dtype=np.float32)
    distances = np.empty(leaves.shape[2], dtype=np.float32)
    for row in range(len(queries)):
        query, heap = queries[row], heaps[row]
        _box_distances(lows, highs, query, gaps)
        nearest = gaps.min()
        for share in ROUNDS:
            for leaf in range(len(leaves)):
                if gaps[leaf] <= (share * _farthest(heap) if share else nearest):
                    gaps[leaf] = np.nan
                    _offer_leaf(leaves[leaf], numbers[leaf], query, distances, heap)


@inner
def _box_distances(lows: Floats, highs: Floats, query: Floats, gaps: Floats) -> None:
    gaps[:] = 0
    for feature in range(len(query)):
        low, high, value = lows[feature], highs[feature], query[feature]
        for leaf in range(len(gaps)):
            gaps[leaf] += max(low[leaf] - value, value - high[leaf], np.float32(0)) ** 2


@inner
def _offer_leaf(leaf: Floats, numbers: Ints, query: Floats, distances: Floats, heap: Ints) -> None:
    distances[:] = 0
    for feature in range(len(query)):
        values, value = leaf[feature], query[feature]
        for index in range(len(distances)):
            distances[index] += (values[index] - value) ** 2
    limit = _farthest(heap)
    if _any_within(distances, limit):
        for index in range(len(distances)):
            if distances[index] <= limit:
                _offer(heap, distances[index], numbers[index])
