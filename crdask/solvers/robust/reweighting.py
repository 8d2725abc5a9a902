"""The compiled steps of regularised robust coding, for one query at a time, in single precision.

A query z is written as Ua, where the rows of `axes` are the orthonormal columns of U. A step weighs
each feature by its residual, and then moves a towards the least Σⱼ wⱼ(z − Ua)ⱼ² + Σₖ penaltyₖ·aₖ².
"""

import math
from typing import NamedTuple

import numpy as np

from crdask.arrays import Bools, Floats, Ints
from crdask.solvers.compiled import REORDER, inner, kernel

# Iterations of conjugate gradients in each step. The next step goes on from where they stop.
N_ITERATIONS = 3
# They stop sooner if the squared gradient falls to this, for a unit query.
CONVERGED = 1e-15
# How sharply a weight falls at the threshold, and the exponent past which it falls no further.
STEEPNESS = 1.5
MAX_EXPONENT = 30.0
# How many times the weights are averaged over neighbours, to find the trust in a feature's region.
N_AVERAGINGS = 4
# A smaller weight becomes 0, since products of tiny numbers are slow.
MIN_WEIGHT = 1e-7


class Schedule(NamedTuple):
    """The settings of each step of one run. Its matrices and its start are float32.

    Attributes
    ----------
    start : (n_features,)
        The guess at the query that gives the first residuals.
    ranks : (n_steps,)
        How many of the leading axes a step uses. They never fall.
    penalties : (n_steps, rank)
        The penalty on each squared coordinate.
    quantiles : (n_steps,)
        The threshold is this quantile of the usable features' squared residuals.
    floors : (n_steps, n_features)
        The least threshold of each feature, which is positive.
    regional_power
        The power to which the trust in a feature's region is raised, to discount its weight.
    """

    start: Floats
    ranks: Ints
    penalties: Floats
    quantiles: Floats
    floors: Floats
    regional_power: int


@kernel
def reweighted_fits(
    axes: Floats, neighbours: Ints, schedule: Schedule, queries: Floats, usable: Bools
) -> tuple[Floats, Floats]:
    """Return each query's coordinates a, (q, rank), and its last weights, (q, n_features).

    Parameters
    ----------
    axes : (rank, n_features)
        Orthonormal rows, in float32.
    neighbours : (n_neighbours, n_features)
        The indices of each feature's neighbours, which include itself, as uint32.
    schedule
        The settings of the steps.
    queries : (q, n_features)
        Rows of unit length, in float32.
    usable : (q, n_features)
        The features that may have any weight, of which each query has some.
    """
    coordinates = np.zeros((len(queries), len(axes)), np.float32)
    weights = np.empty_like(queries)
    squares = np.empty(queries.shape[1], np.float32)
    for row, query in enumerate(queries):
        residual = query.copy()
        last = np.count_nonzero(usable[row]) - 1
        for step, rank in enumerate(schedule.ranks):
            for j in range(len(query)):
                error = residual[j] if step else query[j] - schedule.start[j]
                squares[j] = error * error if usable[row, j] else np.float32(np.inf)
            threshold = _order_statistic(squares, round(schedule.quantiles[step] * last))
            _weigh(squares, threshold, schedule.floors[step], weights[row])
            _discount_by_region(neighbours, schedule.regional_power, weights[row])
            penalties = schedule.penalties[step]
            _descend(axes[:rank], penalties, weights[row], coordinates[row], residual)
    return coordinates, weights


@kernel
def _order_statistic(values: Floats, position: int) -> float:
    """Return the entry that sorting would put at `position`, among float32 values of 0 or more.

    Such values are ordered as their bits are, so the answer can be found one bit at a time by
    counting. That has no branch to mispredict, and is several times as fast as a partition.
    """
    bits = values.view(np.int32)
    found = np.zeros(1, np.int32)
    for bit in range(30, -1, -1):
        trial = np.int32(found[0] | 1 << bit)
        n_below = np.int32(0)
        for j in range(len(bits)):
            n_below = np.int32(n_below + (bits[j] < trial))
        if n_below <= position:
            found[0] = trial
    return float(found.view(np.float32)[0])


@inner
def _weigh(squares: Floats, threshold: float, floors: Floats, weights: Floats) -> None:
    """Write the logistic weight of each squared residual, scaled to be 1 at a residual of 0."""
    one = np.float32(1)
    steepness = np.float32(STEEPNESS)
    peak = one + math.exp(-steepness)
    for j in range(len(squares)):
        ratio = squares[j] / max(np.float32(threshold), floors[j])
        weights[j] = min(steepness * (ratio - one), np.float32(MAX_EXPONENT))
    for j in range(len(squares)):
        weights[j] = min(peak / (one + math.exp(weights[j])), one)


@kernel
def _discount_by_region(neighbours: Ints, power: int, weights: Floats) -> None:
    """Multiply each weight by a `power` of its region's mean weight, over the greatest."""
    regional = weights.copy()
    for _ in range(N_AVERAGINGS):
        sums = np.zeros_like(weights)
        for indices in neighbours:
            for j in range(len(sums)):
                sums[j] += regional[indices[j]]
        regional = sums
    greatest = regional.max()
    for _ in range(power):
        for j in range(len(weights)):
            weight = weights[j] * (regional[j] / greatest)
            weights[j] = weight if weight >= MIN_WEIGHT else np.float32(0)


@kernel(fastmath=REORDER)
def _descend(
    axes: Floats, penalties: Floats, weights: Floats, coordinates: Floats, residual: Floats
) -> None:
    """Improve the `coordinates` and their `residual` in place, by conjugate gradients.

    Equal weights would make the system diagonal, so that diagonal is the preconditioner.
    """
    rank, n_features = axes.shape
    mean_weight = weights.mean()
    gradient = np.empty(rank, np.float32)
    scaled = np.empty(rank, np.float32)
    direction = np.zeros(rank, np.float32)
    change = np.empty(n_features, np.float32)
    previous_energy = np.inf
    for _ in range(N_ITERATIONS):
        for j in range(n_features):
            change[j] = weights[j] * residual[j]
        _correlate(axes, change, gradient)
        energy = 0.0
        for k in range(rank):
            gradient[k] -= penalties[k] * coordinates[k]
            scaled[k] = gradient[k] / (mean_weight + penalties[k])
            energy += gradient[k] * scaled[k]
        if energy < CONVERGED:
            return
        slope = curvature = 0.0
        for k in range(rank):
            direction[k] = scaled[k] + energy / previous_energy * direction[k]
            slope += gradient[k] * direction[k]
            curvature += penalties[k] * direction[k] * direction[k]
        _combine(axes, direction, change)
        for j in range(n_features):
            curvature += weights[j] * change[j] * change[j]
        if not curvature > 0:
            return
        length = np.float32(slope / curvature)
        for k in range(rank):
            coordinates[k] += length * direction[k]
        for j in range(n_features):
            residual[j] -= length * change[j]
        previous_energy = energy


@inner
def _correlate(axes: Floats, vector: Floats, out: Floats) -> None:
    """Set out = axes @ vector, four rows at a time."""
    last = len(axes) - 1
    for k in range(0, len(axes), 4):
        # The last row stands in for any that are missing from the last four.
        second, third, fourth = min(k + 1, last), min(k + 2, last), min(k + 3, last)
        a, b, c, d = axes[k], axes[second], axes[third], axes[fourth]
        p = q = r = s = np.float32(0)
        for j in range(len(vector)):
            p += a[j] * vector[j]
            q += b[j] * vector[j]
            r += c[j] * vector[j]
            s += d[j] * vector[j]
        out[k], out[second], out[third], out[fourth] = p, q, r, s


@inner
def _combine(axes: Floats, coordinates: Floats, out: Floats) -> None:
    """Set out = coordinates @ axes. It starts from the last rows, which are still in the cache."""
    for j in range(len(out)):
        out[j] = 0
    for k in range(len(axes) - 4, -1, -4):
        a, b, c, d = axes[k], axes[k + 1], axes[k + 2], axes[k + 3]
        p, q, r, s = coordinates[k], coordinates[k + 1], coordinates[k + 2], coordinates[k + 3]
        for j in range(len(out)):
            out[j] += p * a[j] + q * b[j] + r * c[j] + s * d[j]
    for k in range(len(axes) % 4):
        a, p = axes[k], coordinates[k]
        for j in range(len(out)):
            out[j] += p * a[j]
