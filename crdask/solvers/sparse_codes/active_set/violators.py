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
    """The work space of a pass over a pool of atoms.

    Attributes
    ----------
    pool : (n_pool,)
        Room for the indices of the atoms that need an exact check.
    correlations : (n_pool,)
        The pool's correlations with the residual.
    violations : (n_pool + N_NOMINEES or more,)
        By how much each atom violates optimality, in float32.
    nominees : (N_NOMINEES,)
        The keys that `nominate` makes.
    last_residual : (d,)
        The residual before the code was refined.
    """

    pool: Ints
    correlations: Floats
    violations: Floats
    nominees: Ints
    last_residual: Floats


@kernel
def workspace(problem: Problem, n_pool: int) -> tuple[Support, Scan]:
    """Return an empty support for the `problem`, and the work space to scan `n_pool` atoms."""
    n, d = problem.atoms.shape
    k = problem.capacity
    size = np.zeros(1, np.int64)
    members = np.empty(k, np.int64)
    in_use = np.zeros(n, np.bool_)
    vectors = aligned_zeros(4, k + DOUBLES, np.float64)
    sign = vectors[0]
    value = vectors[1]
    column = vectors[2]
    direction = vectors[3]
    # An odd width keeps a column of the factor from crowding into one set of the cache.
    factor = np.empty((k, k | 1))
    pool = np.empty(n_pool, np.int64)
    violations = aligned_zeros(1, n_pool + N_NOMINEES, np.float32)[0]
    nominees = np.empty(N_NOMINEES, np.int32)
    return (
        Support(size, members, sign, value, factor, column, direction, np.empty(d), in_use),
        Scan(pool, np.empty(n_pool), violations, nominees, np.empty(d)),
    )


@inner
def nominate(scan: Scan, n: int) -> int:
    """Deal the first `n` atoms of a `scan` into buckets, and nominate each one's worst violator.

    Positive floats sort like their bits. So a nominee is a violation's bits with the atom's index
    in the lowest ones, and an integer maximum, which vectorises, finds both. The result is the mask
    of those lowest bits.
    """
    mask = N_NOMINEES - 1
    nominees = scan.nominees
    while mask < n:
        mask = 2 * mask + 1
    for i in range(N_NOMINEES):
        nominees[i] = 0
        scan.violations[n + i] = 0.0
    for first in range(0, n, N_NOMINEES):
        violations = scan.violations[first:]
        for i in range(N_NOMINEES):
            bits = np.float32(violations[i]).view(np.int32)
            nominees[i] = max(nominees[i], np.int32(bits & ~mask | first + i))
    return mask


@inner
def next_nominee(scan: Scan, mask: int, threshold: float) -> int:
    """Take the worst violator from the nominees, and return its index in the pool, or −1.

    Parameters
    ----------
    scan
        The nominees and their violations.
    mask
        The result of `nominate`.
    threshold
        The result is −1 unless the violation is above this.
    """
    best = np.int32(0)
    for i in range(N_NOMINEES):
        best = max(best, scan.nominees[i])
    index = int(np.int64(best)) & mask
    scan.nominees[index % N_NOMINEES] = 0
    return index if best > mask and scan.violations[index] > threshold else -1


@inner
def find_violators(
    problem: Problem, support: Support, scan: Scan, level: float, pool: Ints, tolerance: float
) -> bool:
    """Compute a pool's violations in double precision, and return whether there is any.

    Parameters
    ----------
    problem
        The atoms and their penalties.
    support
        The code, whose `residual` must be up to date.
    scan
        The work space that receives the violations, less the tolerance.
    level
        The factor on the weighted l1 penalty.
    pool : (n_pool,)
        The indices of the atoms to check.
    tolerance
        The violation that is put down to rounding.
    """
    correlate(problem.atoms, pool, len(pool), support.residual, scan.correlations)
    any_violates = False
    for i in range(len(pool)):
        violation = abs(scan.correlations[i]) - level * problem.weight[pool[i]]
        scan.violations[i] = 0.0 if support.in_use[pool[i]] else violation - tolerance
        any_violates |= scan.violations[i] > 0
    return any_violates
