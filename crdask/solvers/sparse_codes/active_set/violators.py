"""The search for the atoms that violate optimality most, without sorting them."""

from typing import NamedTuple

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.solvers.compiled import inner, kernel
from crdask.solvers.lanes import DOUBLES, aligned_zeros
from crdask.solvers.sparse_codes.active_set.linear_algebra import correlate
from crdask.solvers.sparse_codes.active_set.problem import Problem
from crdask.solvers.sparse_codes.active_set.support import Support

# One pass over the atoms nominates this many.
N_NOMINEES = 32
# A nominee enters only if it still violates by this share of the pass's worst violation.
MIN_VIOLATION_SHARE = 0.3


class Scan(NamedTuple):
    """Scratch space for choosing atoms."""

    pool: Ints
    correlations: Floats
    violations: Floats
    nominees: Ints
    last_residual: Floats


@kernel
def workspace(problem: Problem, n_pool: int) -> tuple[Support, Scan]:
    (n, d), k = problem.atoms.shape, problem.capacity
    size, members, in_use = np.zeros(1, np.int64), np.empty(k, np.int64), np.zeros(n, np.bool_)
    vectors = aligned_zeros(4, k + DOUBLES, np.float64)
    sign, value, column, direction = vectors[0], vectors[1], vectors[2], vectors[3]
    # An odd width keeps a column of the factor from crowding into one set of the cache.
    factor, pool = np.empty((k, k | 1)), np.empty(n_pool, np.int64)
    violations = aligned_zeros(1, n_pool + N_NOMINEES, np.float32)[0]
    nominees = np.empty(N_NOMINEES, np.int32)
    return (
        Support(size, members, sign, value, factor, column, direction, np.empty(d), in_use),
        Scan(pool, np.empty(n_pool), violations, nominees, np.empty(d)),
    )


@inner
def nominate(scan: Scan, n: int) -> int:
    """Deal n atoms into NOMINEES hands and nominate each hand's worst violator.

    Positive floats sort like their bits, so a nominee is a violation's bits with the atom's place
    in the lowest ones, and an integer maximum, which vectorises, finds both. Returns the mask.
    """
    mask, nominees = N_NOMINEES - 1, scan.nominees
    while mask < n:
        mask = 2 * mask + 1
    for i in range(N_NOMINEES):
        nominees[i], scan.violations[n + i] = 0, 0.0
    for first in range(0, n, N_NOMINEES):
        violations = scan.violations[first:]
        for i in range(N_NOMINEES):
            bits = np.float32(violations[i]).view(np.int32)
            nominees[i] = max(nominees[i], np.int32(bits & ~mask | first + i))
    return mask


@inner
def next_nominee(scan: Scan, mask: int, threshold: float) -> int:
    """The place of the worst violator left among the nominees, or −1 if it is not above bar."""
    best = np.int32(0)
    for i in range(N_NOMINEES):
        best = max(best, scan.nominees[i])
    slot = int(np.int64(best)) & mask
    scan.nominees[slot % N_NOMINEES] = 0
    return slot if best > mask and scan.violations[slot] > threshold else -1


@inner
def find_violators(
    problem: Problem, support: Support, scan: Scan, level: float, pool: Ints, tolerance: float
) -> bool:
    """Put the pool's exact violations, less the tolerance, in the ballot. False if none is left."""
    correlate(problem.atoms, pool, len(pool), support.residual, scan.correlations)
    any_violates = False
    for i in range(len(pool)):
        violation = abs(scan.correlations[i]) - level * problem.weight[pool[i]]
        scan.violations[i] = 0.0 if support.in_use[pool[i]] else violation - tolerance
        any_violates |= scan.violations[i] > 0
    return any_violates
