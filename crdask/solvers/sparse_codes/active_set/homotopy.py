"""The path of each query through falling levels: proposed on the sketch, and then certified."""

import math

import numpy as np

from crdask.arrays import Floats
from crdask.solvers.compiled import inner, kernel
from crdask.solvers.lanes import aligned_zeros
from crdask.solvers.sparse_codes.active_set.exact import search_exactly
from crdask.solvers.sparse_codes.active_set.linear_algebra import copy, dot
from crdask.solvers.sparse_codes.active_set.problem import (
    EPS32,
    EPS64,
    FAILED,
    MAX_MAGNITUDE,
    Codes,
    Problem,
)
from crdask.solvers.sparse_codes.active_set.sketch import (
    Sketch,
    admit_sketched,
    clear_inverse,
    estimate_violations,
    rebuild_inverse,
    settle_sketched,
)
from crdask.solvers.sparse_codes.active_set.support import (
    Support,
    clear,
    code_magnitude,
    optimality_errors,
    subtract_code,
)
from crdask.solvers.sparse_codes.active_set.violators import Scan, find_violators, workspace

# The homotopy lowers the level by this factor at a time.
STRIDE = 4.0
# Before the last stride, it looks only for atoms that violate at this multiple of the level.
SLACK = 1.3
MAX_REFINEMENTS = 12


@kernel
def follow_paths(
    problem: Problem, gram: Floats, starts: Floats, queries: Floats, levels: Floats, codes: Codes
) -> None:
    """Compute each query's code at each of its levels, along one homotopy.

    Parameters
    ----------
    problem
        The atoms and their penalties.
    gram : (n, n or more)
        ΨᵀΨ in single precision, with rows from `aligned_zeros`.
    starts : (q, n)
        Ψᵀz in single precision.
    queries : (q, d)
        Queries of unit length.
    levels : (q, n_levels)
        Each query's levels, which must fall.
    codes
        The arrays that receive the codes. Query i at level l is row l·q + i.
    """
    support, scan = workspace(problem, len(gram))
    vectors = aligned_zeros(3, len(gram) + 3, np.float32)
    weight = vectors[0]
    correlations = vectors[1]
    code = vectors[2]
    copy(problem.weight, weight, len(gram))
    inverse = aligned_zeros(problem.capacity + 1, problem.capacity + 1, np.float64)
    every_atom = np.arange(len(gram))
    for i in range(len(queries)):
        sketch = Sketch(gram, weight, starts[i], correlations, code, inverse)
        query = queries[i]
        level = 1.0
        for level_index in range(levels.shape[1]):
            row = level_index * len(queries) + i
            target = levels[i, level_index]
            certified = _follow_sketch(problem, sketch, support, scan, level, target) and _certify(
                problem, sketch, support, scan, query, target
            )
            if not certified:
                clear_inverse(inverse, support.size[0])
            if certified or search_exactly(problem, support, scan, query, target, every_atom):
                codes.size[row] = support.size[0]
                level = target
                copy(support.members, codes.members[row], support.size[0])
                copy(support.value, codes.value[row], support.size[0])
            else:
                codes.size[row] = FAILED
                level = 1.0
                clear(support)
            if not certified:
                rebuild_inverse(sketch, support)
        clear_inverse(inverse, support.size[0])
        clear(support)


@inner
def _follow_sketch(
    problem: Problem, sketch: Sketch, support: Support, scan: Scan, level: float, target: float
) -> bool:
    """Follow the homotopy from `level` down to `target` on the sketch alone.

    It ends with fresh estimates of the violations, or returns False if the sketch is too coarse.
    """
    while True:
        is_last = level <= 3 * STRIDE * max(target, EPS32)
        previous = level
        level = target if is_last else level / STRIDE
        for i in range(support.size[0]):
            slope = problem.weight[support.members[i]] * support.sign[i]
            support.column[i] = (previous - level) * slope
        settle_sketched(sketch, support)
        rounds = admitted = 1
        while admitted:
            estimate_violations(sketch, support, scan, level if is_last else SLACK * level)
            admitted = admit_sketched(problem, sketch, support, scan, level)
            rounds += 1
            size = support.size[0]
            if admitted == FAILED or size > problem.limit or rounds > 64 + 4 * problem.capacity:
                return False
        if is_last:
            return True


@inner
def _certify(
    problem: Problem, sketch: Sketch, support: Support, scan: Scan, query: Floats, level: float
) -> bool:
    """Refine a proposed code in double precision, and return whether its support is optimal.

    An atom that was clear of the level by more than the sketch's worst error, plus the distance
    that the residual then moves, is still clear. Only the others need an exact check.
    """
    error = (len(query) + support.size[0] + 8) * EPS32 * code_magnitude(support)
    before = scan.last_residual
    size = support.size[0]
    subtract_code(query, problem.atoms, support, support.residual)
    copy(support.residual, before, len(query))
    if not _refine(problem, sketch, support, query, level) or support.size[0] < size:
        return False
    for i in range(len(query)):
        before[i] -= support.residual[i]
    threshold = np.float32(-2 * max(error, math.sqrt(dot(before, before, len(query)))))
    pool = scan.pool
    n_suspects = 0
    for j in range(len(pool)):
        if not (scan.violations[j] < threshold or support.in_use[j]):
            pool[n_suspects] = j
            n_suspects += 1
    tolerance = EPS64 * code_magnitude(support)
    return not find_violators(problem, support, scan, level, pool[:n_suspects], tolerance)


@inner
def _refine(
    problem: Problem, sketch: Sketch, support: Support, query: Floats, level: float
) -> bool:
    """Refine the members' coefficients, and return whether they are optimal to within rounding."""
    for _ in range(MAX_REFINEMENTS):
        magnitude = code_magnitude(support)
        if optimality_errors(problem, support, level) <= EPS64 * magnitude:
            return magnitude < MAX_MAGNITUDE
        settle_sketched(sketch, support)
        subtract_code(query, problem.atoms, support, support.residual)
    return False
