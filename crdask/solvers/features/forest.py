"""Randomised trees that are grown only to learn which channels they cut."""

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.solvers.compiled import inner, kernel

MIN_NODE = 8  # a node of fewer samples is not cut


def forest_gains(channels: Floats, labels: Ints, tried: Ints, pivots: Floats) -> Floats:
    """Return the Gini impurity, summed over samples, that each channel's cuts remove.

    Each node tries the channels that were drawn for its level, and takes the best cut.

    Parameters
    ----------
    channels : (n_channels, n_samples)
    labels : (n_samples,)
        The samples' classes, by which they must be sorted.
    tried : (n_trees, depth, n_tries)
        The channels that each level of each tree tries.
    pivots : (n_trees, depth, n_tries)
        Each try cuts at the value of the sample that lies this share of the way through the node.

    Returns
    -------
    (n_channels,)
    """
    gains = np.zeros(len(channels))
    space = np.empty((5, len(labels) + 2), dtype=np.int64)
    _grow_trees(channels, labels, tried, pivots, space, gains)
    return gains


@kernel(allocates=False)
def _grow_trees(
    channels: Floats, labels: Ints, tried: Ints, pivots: Floats, space: Ints, gains: Floats
) -> None:
    """Grow each tree level by level, and add to `gains`.

    Node i of a level is the samples rows[edges[i]:edges[i + 1]]. `space` holds the rows and edges
    of one level and of the next, and the ends of a node's classes.
    """
    rows, next_rows, edges, next_edges, ends = space[0], space[1], space[2], space[3], space[4]
    for tree in range(len(tried)):
        for row in range(len(labels)):
            rows[row] = row
        edges[0] = next_edges[0] = 0
        edges[1] = len(labels)
        n_nodes = 1
        for level in range(tried.shape[1]):
            n_children = 0
            for index in range(n_nodes):
                node = rows[edges[index] : edges[index + 1]]
                runs = ends[: _class_ends(labels, node, ends)]
                if len(node) < MIN_NODE or len(runs) == 1:
                    continue
                gain, channel, cut = _best_cut(
                    channels, node, runs, tried[tree, level], pivots[tree, level]
                )
                gains[channel] += gain
                start = next_edges[n_children]
                n_below = _partition(channels[channel], node, cut, next_rows[start:])
                next_edges[n_children + 1] = start + n_below
                next_edges[n_children + 2] = start + len(node)
                n_children += 2
            rows, next_rows = next_rows, rows
            edges, next_edges = next_edges, edges
            n_nodes = n_children


@inner
def _partition(values: Floats, rows: Ints, cut: float, out: Ints) -> int:
    """Write the `rows` whose values are at most `cut` and then the rest; return the first count.

    Each side keeps its order, and so stays sorted by class. `rows` is overwritten.
    """
    n_below = n_above = 0
    for row in rows:  # without a branch, which could not be predicted
        out[n_below] = rows[n_above] = row
        is_below = values[row] <= cut
        n_below += is_below
        n_above += not is_below
    for index in range(n_above):
        out[n_below + index] = rows[index]
    return n_below


@inner
def _class_ends(labels: Ints, rows: Ints, ends: Ints) -> int:
    """Write where each class's run of `rows` ends, and return the number of runs."""
    count = 0
    for end in range(1, len(rows) + 1):
        if end == len(rows) or labels[rows[end]] != labels[rows[end - 1]]:
            ends[count] = end
            count += 1
    return count


@inner
def _best_cut(
    channels: Floats, rows: Ints, ends: Ints, tried: Ints, pivots: Floats
) -> tuple[float, int, float]:
    """Return the gain, channel and value of a node's best cut.

    If no cut gains, the value is infinite, so the node stays whole for the next level to try.
    """
    best_gain = 0.0
    best_channel = 0
    best_cut = np.inf
    for attempt in range(len(tried)):
        values = channels[tried[attempt]]
        cut = values[rows[int(pivots[attempt] * len(rows))]]
        gain = _gain(values, rows, ends, cut)
        if gain < 0:  # the channel's greatest value, as half of a binary channel's are
            cut = np.nextafter(cut, np.float32(-np.inf))
            gain = _gain(values, rows, ends, cut)
        if gain > best_gain:
            best_gain = gain
            best_channel = tried[attempt]
            best_cut = cut
    return best_gain, best_channel, best_cut


@inner
def _gain(values: Floats, rows: Ints, ends: Ints, cut: float) -> float:
    """Return the gain of parting the values up to `cut` from the rest; −1 if a side is empty."""
    start = n_below = sum_below_squared = sum_below_times_size = sum_size_squared = 0
    for end in ends:
        below = 0
        for index in range(np.uint64(start), np.uint64(end)):  # unsigned indices vectorise
            below += values[np.uint64(rows[index])] <= cut
        n_below += below
        sum_below_squared += below * below
        sum_below_times_size += below * (end - start)
        sum_size_squared += (end - start) * (end - start)
        start = end
    n = len(rows)
    if n_below in (0, n):
        return -1.0
    # Σ(n·belowᵢ − n_below·allᵢ)² is a whole number, so every machine takes the same cuts.
    excess = (
        n * n * sum_below_squared
        - 2 * n * n_below * sum_below_times_size
        + n_below * n_below * sum_size_squared
    )
    return excess / (n * n_below * (n - n_below))
