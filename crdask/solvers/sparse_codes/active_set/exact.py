"""The search in double precision, over a pool of atoms and with no Gram matrix.

It solves the pools of `working_sets`, and takes over from the sketch where that is too coarse.
"""

import numpy as np

from crdask.arrays import Bools, Floats, Ints
from crdask.solvers.compiled import inner, kernel
from crdask.solvers.lanes import address
from crdask.solvers.sparse_codes.active_set.linear_algebra import correlate, dot
from crdask.solvers.sparse_codes.active_set.problem import EPS64, MAX_MAGNITUDE, Codes, Problem
from crdask.solvers.sparse_codes.active_set.steps import code_magnitude, enter, safe_pivot, settle
from crdask.solvers.sparse_codes.active_set.support import (
    Support,
    as_support,
    clear,
    extend_factor,
    record,
    solve,
    support_arrays,
)
from crdask.solvers.sparse_codes.active_set.violators import (
    IN_USE,
    N_NOMINEES,
    Scan,
    as_scan,
    next_nominee,
    nominate,
    optimality_errors,
    scan_arrays,
    update_residual,
)

# A nominee enters only if it still violates by this share of the pass's worst violation.
MIN_VIOLATION_SHARE = 0.1


def improve(
    problem: Problem,
    queries: Floats,
    levels: Floats,
    pools: tuple[Ints, Ints],
    codes: Codes,
    rows: Ints,
) -> Floats:
    """Replace some codes by those that are optimal over their pools, and return their residuals.

    Parameters
    ----------
    problem
        The atoms and their penalties.
    queries, levels : (q, d) and (q,)
        Queries of unit length, and the factors on their weighted l1 penalties.
    pools : (n_listed,) int32 and (q, 2)
        A list of atoms, and for each query the start and the stop of those that may enter.
    codes, rows
        The starting code of query i is row rows[i] of the codes.

    Returns
    -------
    residuals : (q, d)
    """
    longest = int(np.diff(pools[1]).max())
    problem = problem._replace(capacity=min(problem.capacity, longest))
    arrays = support_arrays(problem, np.float64), scan_arrays(problem, longest)
    residuals = np.empty_like(queries)
    _improve(problem, queries, levels, pools, codes, rows, residuals, arrays)
    return residuals


@kernel(allocates=False)
def _improve(
    problem: Problem,
    queries: Floats,
    levels: Floats,
    pools: tuple[Ints, Ints],
    codes: Codes,
    rows: Ints,
    residuals: Floats,
    arrays: tuple[tuple[Floats, Ints, Bools], tuple[Floats, Floats]],
) -> None:
    """Do the work of `improve`, in the arrays that it allocates."""
    support = as_support(arrays[0], problem.capacity)
    scan = as_scan(arrays[1], problem)
    listed, bounds = pools
    for i in range(len(rows)):
        row = rows[i]
        support.size[0] = codes.size[row]
        for slot in range(codes.size[row]):
            support.members[slot] = codes.members[row, slot]
            support.value[slot] = codes.value[row, slot]
            support.sign[slot] = 1.0 if support.value[slot] > 0 else -1.0
        query = address(queries, i * scan.d)
        pool = address(listed, bounds[i, 0])
        n_pool = bounds[i, 1] - bounds[i, 0]
        solved = _descend(support, scan, query, levels[i], pool, n_pool, problem.limit)
        record(support, support.value, solved, codes, row)
        for j in range(scan.d):
            residuals[i, j] = scan.residual[j]
        clear(support)


@inner
def _descend(
    support: Support, scan: Scan, query: Floats, level: float, pool: Ints, n_pool: int, limit: int
) -> bool:
    """Go from any code to the one that is optimal over the pool, and return whether that worked.

    Only rounding can keep a descent going for long, so each new attempt has a fresh factor and
    twice the tolerance. scan.residual matches the code afterwards.
    """
    update_residual(scan, query, support.members, support.size[0], support.value)
    for attempt in range(6):
        _refactor(support, scan)
        rounds = 0
        while rounds < 64 + 4 * support.size[0]:
            rounds += 1
            magnitude = code_magnitude(support)
            tolerance = (1 << attempt) * EPS64 * magnitude
            if support.size[0] > limit or not magnitude < MAX_MAGNITUDE:
                return False
            if optimality_errors(scan, support, support.value, level) > tolerance:
                settle(support)
                update_residual(scan, query, support.members, support.size[0], support.value)
            elif not _admit(support, scan, query, level, pool, n_pool, tolerance):
                return True
    return False


@inner
def _admit(
    support: Support,
    scan: Scan,
    query: Floats,
    level: float,
    pool: Ints,
    n_pool: int,
    tolerance: float,
) -> bool:
    """Let in some of the pool's worst violators, and return whether there was any."""
    correlate(scan.atoms, scan.d, pool, n_pool, scan.residual, scan.correlations)
    for i in range(n_pool):
        violation = abs(scan.correlations[i]) - level * scan.weight[pool[i]] - tolerance
        scan.violations[i] = IN_USE if support.in_use[pool[i]] else violation
    for i in range(N_NOMINEES):
        scan.violations[n_pool + i] = IN_USE
    mask = nominate(scan, n_pool + N_NOMINEES - n_pool % N_NOMINEES)
    threshold = 0.0
    while True:
        index = next_nominee(scan, mask, threshold)
        if index < 0:
            return threshold > 0
        threshold = max(threshold, MIN_VIOLATION_SHARE * scan.violations[index])
        atom = int(pool[index])
        features = address(scan.atoms, atom * scan.d)
        correlation = dot(features, scan.residual, scan.d)
        violation = abs(correlation) - level * scan.weight[atom]
        if violation > threshold:
            correlate(
                scan.atoms, scan.d, support.members, support.size[0], features, support.column
            )
            enter(support, atom, 1.0 if correlation > 0 else -1.0, violation, 0.0)
            update_residual(scan, query, support.members, support.size[0], support.value)


@inner
def _refactor(support: Support, scan: Scan) -> None:
    """Compute the factor of the `support` afresh, from the atoms of the `scan`."""
    n = support.size[0]
    for slot in range(n):
        for j in range(slot + 1):
            support.factor[slot * support.stride + j] = 0.0
    support.size[0] = 0
    for slot in range(n):
        features = address(scan.atoms, support.members[slot] * scan.d)
        correlate(scan.atoms, scan.d, support.members, support.size[0], features, support.column)
        extend_factor(support, safe_pivot(solve(support)))
