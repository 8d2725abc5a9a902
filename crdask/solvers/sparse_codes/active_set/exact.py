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
from crdask.solvers.sparse_codes.active_set.problem import EPS64, MAX_MAGNITUDE, Problem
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
    """Find the code that is optimal over a pool of atoms, starting from a given code.

    Parameters
    ----------
    problem
        The atoms and their penalties.
    query : (d,)
        A query of unit length.
    level
        The factor on the weighted l1 penalty.
    pool : (n_pool,)
        The indices of the atoms that may enter.
    members, value : (n_used,)
        The atoms and coefficients of the starting code.

    Returns
    -------
    solved
        Whether the new code is optimal to within rounding.
    members, value, residual
        The new code's atoms and coefficients, and its (d,) residual.
    """
    support, scan = workspace(problem, len(pool))
    support.size[0] = len(members)
    for i in range(len(members)):
        support.members[i] = members[i]
        support.value[i] = value[i]
        support.sign[i] = 1.0 if value[i] > 0 else -1.0
    solved = search_exactly(problem, support, scan, query, level, pool)
    size = support.size[0]
    return solved, support.members[:size], support.value[:size], support.residual


@inner
def search_exactly(
    problem: Problem, support: Support, scan: Scan, query: Floats, level: float, pool: Ints
) -> bool:
    """Make a support optimal over a pool, from a fresh factor, and return whether that worked.

    Parameters
    ----------
    problem, query, level, pool
        As in `improve`.
    support
        The starting code, which is updated in place.
    scan
        Work space for the pool.
    """
    _refactor(problem, support)
    subtract_code(query, problem.atoms, support, support.residual)
    return _descend(problem, support, scan, query, level, pool)


@inner
def _descend(
    problem: Problem, support: Support, scan: Scan, query: Floats, level: float, pool: Ints
) -> bool:
    """Go from any code to the one that is optimal over the pool, and return whether that worked.

    support.residual must match the code, and still does afterwards. Only rounding can keep a
    descent going for long, so each new attempt has a fresh factor and twice the tolerance.
    """
    for attempt in range(6):
        rounds = 0
        while rounds < 64 + 4 * support.size[0]:
            rounds += 1
            magnitude = code_magnitude(support)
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
    """Let in some of the pool's worst violators, and return whether there was any."""
    find_violators(problem, support, scan, level, pool, tolerance)
    mask = nominate(scan, len(pool))
    threshold = 0.0
    for _ in range(N_NOMINEES):
        index = next_nominee(scan, mask, threshold)
        if index < 0:
            break
        atom = pool[index]
        threshold = max(threshold, MIN_VIOLATION_SHARE * scan.violations[index])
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
    n = support.size[0]
    column = support.column
    direction = support.direction
    correlate(problem.atoms, support.members, n, problem.atoms[atom], column)
    solve_lower(support.factor, column, n)
    value = 0.0
    while True:
        solve_upper(support.factor, column, n, direction)
        pivot = _pivot(column, n)
        step = violation / (pivot if n < problem.capacity else EPS64 * EPS64)
        share, blocker = first_zero(support, -sign * step)
        if blocker < 0:
            break
        move(support, -sign * share * step)
        _remove(support, blocker)
        n -= 1
        value += share * step
        violation = (1 - share) * violation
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
    """Compute the support's Cholesky factor afresh."""
    n = support.size[0]
    support.size[0] = 0
    for i in range(n):
        atom = support.members[i]
        correlate(problem.atoms, support.members, i, problem.atoms[atom], support.column)
        solve_lower(support.factor, support.column, i)
        _append(support, atom, support.sign[i], support.value[i], _pivot(support.column, i))


@inner
def _pivot(column: Floats, n: int) -> float:
    """Return an atom's squared distance from the support's span, erring up to avoid overshoot."""
    return max(1 - dot(column, column, n), 0.0) + 2 * EPS64


@inner
def _append(support: Support, atom: int, sign: float, value: float, pivot: float) -> None:
    """Add an atom whose column of the factor is support.column, above the square root of pivot."""
    n = support.size[0]
    for i in range(n):
        support.factor[i, n] = support.column[i]
    support.factor[n, n] = 1 / math.sqrt(pivot)
    support.members[n] = atom
    support.sign[n] = sign
    support.value[n] = value
    support.size[0] = n + 1
    support.in_use[atom] = True


@inner
def _remove(support: Support, slot: int) -> None:
    """Drop the atom in a slot, and rotate the factor back to a triangle, with support.column."""
    factor = support.factor
    column = support.column
    carry = support.direction
    support.size[0] = n = support.size[0] - 1
    support.in_use[support.members[slot]] = False
    copy(factor[slot, slot + 1 :], carry[slot:], n - slot)
    for i in range(slot):
        row = factor[i, slot:]
        for j in range(n - slot):
            row[j] = row[j + 1]
    for i in range(slot, n):
        upper = factor[i, i + 1 :]
        lower = factor[i + 1, i + 2 :]
        below = 1 / factor[i + 1, i + 1]
        factor[i, i] = scale = 1 / math.sqrt(carry[i] * carry[i] + below * below)
        cos = carry[i] * scale
        sin = below * scale
        tail = carry[i + 1 :]
        for j in range(n - i - 1):
            upper[j], tail[j] = cos * tail[j] + sin * lower[j], cos * lower[j] - sin * tail[j]
        p, q = column[i], column[i + 1]
        column[i], column[i + 1] = cos * p + sin * q, cos * q - sin * p
        support.members[i] = support.members[i + 1]
        support.sign[i] = support.sign[i + 1]
        support.value[i] = support.value[i + 1]
