"""The search in double precision, on a Cholesky factor of the support's Gram matrix.

It solves the pools of `working_sets`, and takes over from the sketch where that is too coarse.
"""

import math

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.solvers.compiled import inner, kernel
from crdask.solvers.sparse_codes.active_set.linear_algebra import (
    copy,
    correlate,
    dot,
    solve_lower,
    solve_upper,
)
from crdask.solvers.sparse_codes.active_set.problem import (
    EPS64,
    MAX_MAGNITUDE,
    Problem,
)
from crdask.solvers.sparse_codes.active_set.support import (
    Support,
    code_magnitude,
    first_zero,
    move,
    optimality_errors,
    subtract_code,
)
from crdask.solvers.sparse_codes.active_set.violators import (
    MIN_VIOLATION_SHARE,
    N_NOMINEES,
    Scan,
    find_violators,
    next_nominee,
    nominate,
    workspace,
)


@kernel
def improve(
    problem: Problem, query: Floats, level: float, pool: Ints, members: Ints, value: Floats
) -> tuple[bool, Ints, Floats, Floats]:
    """From the code (members, value) to the one that is optimal over the pool.

    Returns whether it got there, then the new members, value and residual.
    """
    support, scan = workspace(problem, len(pool))
    support.size[0] = len(members)
    for i in range(len(members)):
        support.members[i], support.value[i] = members[i], value[i]
        support.sign[i] = 1.0 if value[i] > 0 else -1.0
    solved, size = search_exactly(problem, support, scan, query, level, pool), support.size[0]
    return solved, support.members[:size], support.value[:size], support.residual


@inner
def search_exactly(
    problem: Problem, support: Support, scan: Scan, query: Floats, level: float, pool: Ints
) -> bool:
    _refactor(problem, support)
    subtract_code(query, problem.atoms, support, support.residual)
    return _descend(problem, support, scan, query, level, pool)


@inner
def _descend(
    problem: Problem, support: Support, scan: Scan, query: Floats, level: float, pool: Ints
) -> bool:
    """From any code, reach the one that is optimal over the pool to within rounding, or say no.

    support.residual must match the code, and still does afterwards. Only rounding can keep a
    descent going for long, so each new attempt has a fresh factor and twice the tolerance.
    """
    for attempt in range(6):
        rounds = 0
        while rounds < 64 + 4 * support.size[0]:
            rounds, magnitude = rounds + 1, code_magnitude(support)
            tolerance = (1 << attempt) * EPS64 * magnitude
            if support.size[0] > problem.limit or not magnitude < MAX_MAGNITUDE:
                return False
            if optimality_errors(problem, support, level) > tolerance:
                _settle(support)
                subtract_code(query, problem.atoms, support, support.residual)
            elif not _admit(problem, support, scan, query, level, pool, tolerance):
                return True
        _refactor(problem, support)
    return False


@inner
def _admit(
    problem: Problem,
    support: Support,
    scan: Scan,
    query: Floats,
    level: float,
    pool: Ints,
    tolerance: float,
) -> bool:
    """Let in some of the pool's worst violators. False if there is none."""
    find_violators(problem, support, scan, level, pool, tolerance)
    mask, threshold = nominate(scan, len(pool)), 0.0
    for _ in range(N_NOMINEES):
        slot = next_nominee(scan, mask, threshold)
        if slot < 0:
            break
        atom, threshold = pool[slot], max(threshold, MIN_VIOLATION_SHARE * scan.violations[slot])
        correlation = dot(problem.atoms[atom], support.residual, len(query))
        violation = abs(correlation) - level * problem.weight[atom]
        if violation > threshold:
            _enter(problem, support, atom, np.sign(correlation), violation)
            subtract_code(query, problem.atoms, support, support.residual)
    return threshold > 0


@inner
def _enter(problem: Problem, support: Support, atom: int, sign: float, violation: float) -> None:
    """Grow an atom's coefficient until its violation is gone, keeping the support optimal.

    An atom in the span of the support has no pivot, so it grows until it has pushed another out.
    """
    n, column, direction = support.size[0], support.column, support.direction
    correlate(problem.atoms, support.members, n, problem.atoms[atom], column)
    solve_lower(support.factor, column, n)
    value = 0.0
    while True:
        solve_upper(support.factor, column, n, direction)
        pivot = _pivot(column, n)
        step = violation / (pivot if n < problem.capacity else EPS64**2)
        share, blocker = first_zero(support, -sign * step)
        if blocker < 0:
            break
        move(support, -sign * share * step)
        _remove(support, blocker)
        n, value, violation = n - 1, value + share * step, (1 - share) * violation
    if n < problem.capacity:
        move(support, -sign * step)
        _append(support, atom, sign, sign * (value + step), pivot)


@inner
def _settle(support: Support) -> None:
    """Cancel the gradient held in support.column by Newton steps, dropping atoms at zero."""
    solve_lower(support.factor, support.column, support.size[0])
    while True:
        solve_upper(support.factor, support.column, support.size[0], support.direction)
        share, blocker = first_zero(support, 1.0)
        move(support, share)
        if blocker < 0:
            return
        _remove(support, blocker)
        for i in range(support.size[0]):
            support.column[i] *= 1 - share


@inner
def _refactor(problem: Problem, support: Support) -> None:
    n, support.size[0] = support.size[0], 0
    for i in range(n):
        atom = support.members[i]
        correlate(problem.atoms, support.members, i, problem.atoms[atom], support.column)
        solve_lower(support.factor, support.column, i)
        _append(support, atom, support.sign[i], support.value[i], _pivot(support.column, i))


@inner
def _pivot(column: Floats, n: int) -> float:
    """An atom's squared distance from the support's span, erring upward so as not to overshoot."""
    return max(1 - dot(column, column, n), 0.0) + 2 * EPS64


@inner
def _append(support: Support, atom: int, sign: float, value: float, pivot: float) -> None:
    """Add an atom whose column of the factor is support.column, above the square root of pivot."""
    n = support.size[0]
    for i in range(n):
        support.factor[i, n] = support.column[i]
    support.factor[n, n] = 1 / math.sqrt(pivot)
    support.members[n], support.sign[n], support.value[n] = atom, sign, value
    support.size[0], support.in_use[atom] = n + 1, True


@inner
def _remove(support: Support, slot: int) -> None:
    """Drop an atom, and rotate the factor back to a triangle, and support.column with it."""
    factor, column, carry = support.factor, support.column, support.direction
    support.size[0] = n = support.size[0] - 1
    support.in_use[support.members[slot]] = False
    copy(factor[slot, slot + 1 :], carry[slot:], n - slot)
    for i in range(slot):
        row = factor[i, slot:]
        for j in range(n - slot):
            row[j] = row[j + 1]
    for i in range(slot, n):
        upper, lower = factor[i, i + 1 :], factor[i + 1, i + 2 :]
        below = 1 / factor[i + 1, i + 1]
        factor[i, i] = scale = 1 / math.sqrt(carry[i] ** 2 + below**2)
        cos, sin, rest = carry[i] * scale, below * scale, carry[i + 1 :]
        for j in range(n - i - 1):
            upper[j], rest[j] = cos * rest[j] + sin * lower[j], cos * lower[j] - sin * rest[j]
        p, q = column[i], column[i + 1]
        column[i], column[i + 1] = cos * p + sin * q, cos * q - sin * p
        support.members[i] = support.members[i + 1]
        support.sign[i] = support.sign[i + 1]
        support.value[i] = support.value[i + 1]
