"""The atoms in use and their coefficients, which the exact and the sketched search share."""

from typing import NamedTuple

from crdask.arrays import Bools, Floats, Ints
from crdask.solvers.compiled import inner
from crdask.solvers.lanes import DOUBLES, load, plus, store, times
from crdask.solvers.sparse_codes.active_set.linear_algebra import copy, correlate, dot
from crdask.solvers.sparse_codes.active_set.problem import Problem


class Support(NamedTuple):
    """The atoms in use, with their coefficients and the work space of a step.

    An atom's *slot* is its index in `members`. Only the first size[0] slots are in use.

    Attributes
    ----------
    size : (1,)
        The number of atoms in use, in an array so that kernels can change it.
    members, sign, value : (capacity or more,)
        Each slot's atom, the sign that its coefficient must keep, and that coefficient.
    factor : (capacity, capacity or more)
        The upper triangle with factorᵀ·factor = ΨᵀΨ + diag(ridge) over those atoms. Its diagonal
        is stored inverted. Only the exact search keeps it up to date.
    column, direction : (capacity or more,)
        Work space for the right-hand side of a linear system, and for its solution.
    residual : (d,)
        The residual z − Ψs, as last computed.
    in_use : (n,)
        Whether each atom of the dictionary is a member.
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
    """Set out = start − code @ table, in the precision of `out`.

    Parameters
    ----------
    start, out : (d,)
    table : (n, d)
        A row for each atom.
    support
        The code.
    """
    n = support.size[0]
    rows = support.members
    code = support.value
    dtype = out.dtype.type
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
    """Return how far the `support` can go along `step`·direction before a coefficient is zero.

    The result is a share of the step, and that coefficient's slot; or 1 and −1 if none gets there.
    """
    share = 1.0
    blocker = -1
    crossed = 0
    for i in range(support.size[0]):  # this loop vectorises, and mostly saves the next
        crossed += support.sign[i] * (support.value[i] + step * support.direction[i]) < 0
    for i in range(support.size[0] if crossed else 0):
        distance = max(support.sign[i] * support.value[i], 0.0)
        decrease = -step * support.sign[i] * support.direction[i]
        if distance < share * decrease:
            share = distance / decrease
            blocker = i
    return share, blocker


@inner
def move(support: Support, step: float) -> None:
    """Add `step`·direction to the coefficients of the `support`."""
    value = support.value
    direction = support.direction
    for j in range(0, support.size[0], DOUBLES):
        store(value, j, plus(load(value, j), times(step, load(direction, j))))


@inner
def code_magnitude(support: Support) -> float:
    """Return ‖z‖ + ‖s‖₁ for the `support`; a correlation's rounding error is proportional to it."""
    return 1 + abs(dot(support.sign, support.value, support.size[0]))


@inner
def optimality_errors(problem: Problem, support: Support, level: float) -> float:
    """Write the members' errors in the optimality conditions, and return the largest.

    Parameters
    ----------
    problem
        The atoms and their penalties.
    support
        The code, whose `residual` must be up to date. Its `column` receives the errors.
    level
        The factor on the weighted l1 penalty.
    """
    worst = 0.0
    errors = support.column
    correlate(problem.atoms, support.members, support.size[0], support.residual, errors)
    for i in range(support.size[0]):
        atom = support.members[i]
        errors[i] -= problem.ridge[atom] * support.value[i]
        errors[i] -= level * problem.weight[atom] * support.sign[i]
        worst = max(worst, abs(errors[i]))
    return worst


@inner
def clear(support: Support) -> None:
    """Remove every atom from the `support`."""
    for i in range(support.size[0]):
        support.in_use[support.members[i]] = False
    support.size[0] = 0
