"""The atoms in use and their coefficients, which the exact and the sketched search share."""

from typing import NamedTuple

from crdask.arrays import Bools, Floats, Ints
from crdask.solvers.compiled import inner
from crdask.solvers.lanes import DOUBLES, load, plus, store, times
from crdask.solvers.sparse_codes.active_set.linear_algebra import copy, correlate, dot
from crdask.solvers.sparse_codes.active_set.problem import Problem


class Support(NamedTuple):
    """The first size[0] entries of each array describe the atoms in use.

    factor is upper triangular, with factorᵀ·factor = ΨᵀΨ + diag(ridge) over those atoms.
    Its diagonal is stored inverted.
    """

    size: Ints
    members: Ints
    sign: Floats
    value: Floats
    factor: Floats
    column: Floats
    direction: Floats
    residual: Floats
    in_use: Bools


@inner
def subtract_code(start: Floats, table: Floats, support: Support, out: Floats) -> None:
    """out = start − code @ table, in the precision of the table."""
    n, rows, code, dtype = support.size[0], support.members, support.value, out.dtype.type
    copy(start, out, len(out))
    for i in range(0, n - 3, 4):
        a, b, c, d = table[rows[i]], table[rows[i + 1]], table[rows[i + 2]], table[rows[i + 3]]
        p, q, r, s = dtype(code[i]), dtype(code[i + 1]), dtype(code[i + 2]), dtype(code[i + 3])
        for j in range(len(out)):
            out[j] -= p * a[j] + q * b[j] + r * c[j] + s * d[j]
    for i in range(n - n % 4, n):
        a, p = table[rows[i]], dtype(code[i])
        for j in range(len(out)):
            out[j] -= p * a[j]


@inner
def first_zero(support: Support, step: float) -> tuple[float, int]:
    """The share of step · direction that takes a coefficient to zero, and its place; or 1, −1."""
    share, blocker, crossed = 1.0, -1, 0
    for i in range(support.size[0]):  # this loop vectorises, and mostly saves the next
        crossed += support.sign[i] * (support.value[i] + step * support.direction[i]) < 0
    for i in range(support.size[0] if crossed else 0):
        distance = max(support.sign[i] * support.value[i], 0.0)
        decrease = -step * support.sign[i] * support.direction[i]
        if distance < share * decrease:
            share, blocker = distance / decrease, i
    return share, blocker


@inner
def move(support: Support, step: float) -> None:
    value, direction = support.value, support.direction
    for j in range(0, support.size[0], DOUBLES):
        store(value, j, plus(load(value, j), times(step, load(direction, j))))


@inner
def code_magnitude(support: Support) -> float:
    """‖z‖ + ‖s‖₁, to which the rounding error of a correlation is proportional."""
    return 1 + abs(dot(support.sign, support.value, support.size[0]))


@inner
def optimality_errors(problem: Problem, support: Support, level: float) -> float:
    """Put the support's optimality errors in support.column, and return the largest."""
    worst, errors = 0.0, support.column
    correlate(problem.atoms, support.members, support.size[0], support.residual, errors)
    for i in range(support.size[0]):
        atom = support.members[i]
        errors[i] -= problem.ridge[atom] * support.value[i]
        errors[i] -= level * problem.weight[atom] * support.sign[i]
        worst = max(worst, abs(errors[i]))
    return worst


@inner
def clear(support: Support) -> None:
    for i in range(support.size[0]):
        support.in_use[support.members[i]] = False
    support.size[0] = 0
