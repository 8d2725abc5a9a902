"""The compiled lasso: an active-set method that adds violating atoms until none is left.

A query z of unit length gets the code s that minimises

    ½‖z − Ψs‖² + ½ Σ ridgeⱼ sⱼ² + level · Σ weightⱼ |sⱼ|.

An atom violates optimality by |ψⱼᵀr| − level · weightⱼ, with r = z − Ψs. Letting one in lowers
the objective, so no support comes twice, whatever the ties. Single precision only ever proposes
atoms: the code is computed, and certified, in double precision.
"""

import math
from typing import NamedTuple

import numpy as np

from crdask.arrays import Bools, Floats, Ints
from crdask.solvers.compiled import inner, kernel
from crdask.solvers.lanes import (
    DOUBLES,
    LINE_BYTES,
    SINGLES,
    aligned_zeros,
    load,
    plus,
    prefetch,
    store,
    times,
)

EPS64 = 2.0**-52
EPS32 = 2.0**-23
# Past this ‖s‖₁ the atoms are too nearly dependent for a factor of ΨᵀΨ.
MAX_MAGNITUDE = 1e5
# The size recorded for a code that could not be certified.
FAILED = -1
# One pass over the atoms nominates this many, which then enter while they still violate
# by a fair share of the worst violation, until a few in a row do not.
N_NOMINEES = 32
MIN_VIOLATION_SHARE = 0.3
PATIENCE = 3
# The homotopy lowers the level by this factor at a time, and is lax on the way.
STRIDE = 4.0
SLACK = 1.3
MAX_REFINEMENTS = 12


class Problem(NamedTuple):
    """Atoms (n, d) with ‖ψⱼ‖² + ridgeⱼ = 1, and their penalties (n,).

    No support is larger than `capacity`, and the method gives up on one larger than `limit`.
    """

    atoms: Floats
    ridge: Floats
    weight: Floats
    capacity: int
    limit: int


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


class Scan(NamedTuple):
    """Scratch space for choosing atoms."""

    pool: Ints
    correlations: Floats
    violations: Floats
    nominees: Ints
    last_residual: Floats


class Sketch(NamedTuple):
    """In single precision: ΨᵀΨ, the weights, Ψᵀz, and room for Ψᵀr and for the code.

    inverse is that of the support's part of this ΨᵀΨ. Unlike a factor it is applied and updated in
    whole rows, which is several times as fast, but it is only good for proposals. All
    outside that part is zero.
    """

    gram: Floats
    weight: Floats
    start: Floats
    correlations: Floats
    code: Floats
    inverse: Floats


class Codes(NamedTuple):
    """Row i has value[i, :size[i]] at the atoms members[i, :size[i]]."""

    size: Ints
    members: Ints
    value: Floats


@inner
def dot(a: Floats, b: Floats, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += a[i] * b[i]
    return total


@inner
def copy(source: Floats | Ints, target: Floats | Ints, n: int) -> None:
    for i in range(n):
        target[i] = source[i]


@inner
def correlate(table: Floats, rows: Ints, n: int, vector: Floats, out: Floats) -> None:
    """out[:n] = table[rows[:n]] @ vector. Taking four rows at once saves most of the loads."""
    for i in range(0, n - 3, 4):
        a, b, c, d = table[rows[i]], table[rows[i + 1]], table[rows[i + 2]], table[rows[i + 3]]
        p = q = r = s = 0.0
        for j in range(len(vector)):
            p += a[j] * vector[j]
            q += b[j] * vector[j]
            r += c[j] * vector[j]
            s += d[j] * vector[j]
        out[i], out[i + 1], out[i + 2], out[i + 3] = p, q, r, s
    for i in range(n - n % 4, n):
        out[i] = dot(table[rows[i]], vector, len(vector))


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
def solve_lower(factor: Floats, x: Floats, n: int) -> None:
    """x ← factor⁻ᵀx, four rows at a time."""
    for i in range(0, n - 3, 4):
        a, b, c, d = factor[i, i:], factor[i + 1, i:], factor[i + 2, i:], factor[i + 3, i:]
        y = x[i:]
        y[0] = p = y[0] * a[0]
        y[1] = q = (y[1] - p * a[1]) * b[1]
        y[2] = r = (y[2] - p * a[2] - q * b[2]) * c[2]
        y[3] = s = (y[3] - p * a[3] - q * b[3] - r * c[3]) * d[3]
        for j in range(np.uintp(4), np.uintp(n - i)):
            y[j] -= p * a[j] + q * b[j] + r * c[j] + s * d[j]
    for i in range(n - n % 4, n):
        x[i] *= factor[i, i]
        for j in range(i + 1, n):
            x[j] -= x[i] * factor[i, j]


@inner
def solve_upper(factor: Floats, x: Floats, n: int, out: Floats) -> None:
    """out = factor⁻¹x, four rows at a time."""
    for i in range(n - 4, -1, -4):
        a, b, c, d = factor[i, i:], factor[i + 1, i:], factor[i + 2, i:], factor[i + 3, i:]
        y, p, q, r, s = out[i:], x[i], x[i + 1], x[i + 2], x[i + 3]
        for j in range(np.uintp(4), np.uintp(n - i)):
            p, q, r, s = p - a[j] * y[j], q - b[j] * y[j], r - c[j] * y[j], s - d[j] * y[j]
        y[3] = s = s * d[3]
        y[2] = r = (r - s * c[3]) * c[2]
        y[1] = q = (q - s * b[3] - r * b[2]) * b[1]
        y[0] = (p - s * a[3] - r * a[2] - q * a[1]) * a[0]
    for i in range(n % 4 - 1, -1, -1):
        out[i] = (x[i] - dot(factor[i, i + 1 :], out[i + 1 :], n - i - 1)) * factor[i, i]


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
def _apply_inverse(inverse: Floats, x: Floats, n: int, out: Floats) -> None:
    """out = inverse·x, followed by at least one zero, up to the end of a run."""
    for j in range(0, n + 1, DOUBLES):
        total = load(inverse[-1], 0)
        for i in range(0, n - 3, 4):
            part = times(x[i], load(inverse[i], j))
            for step in range(1, 4):
                part = plus(part, times(x[i + step], load(inverse[i + step], j)))
            total = plus(total, part)
        for i in range(n - n % 4, n):
            total = plus(total, times(x[i], load(inverse[i], j)))
        store(out, j, total)


@inner
def _rank_one_update(inverse: Floats, factor: float, x: Floats, n: int) -> None:
    """inverse += factor·xxᵀ"""
    for j in range(0, n, DOUBLES):
        scaled = times(factor, load(x, j))
        for i in range(n):
            store(inverse[i], j, plus(load(inverse[i], j), times(x[i], scaled)))


@inner
def _gather_products(sketch: Sketch, support: Support, atom: int) -> float:
    """Put the atom's products with the support in support.column; return that with the residual."""
    correlation = np.float64(sketch.start[atom])
    for i in range(support.size[0]):
        support.column[i] = sketch.gram[np.uintp(support.members[i]), np.uintp(atom)]
    return correlation - dot(support.column, support.value, support.size[0])


@inner
def _extend(sketch: Sketch, support: Support, atom: int, sign: float, pivot: float) -> bool:
    """Add an atom whose nearest combination of the support is support.direction.

    False if the sketch cannot tell the two apart.
    """
    n, direction = support.size[0], support.direction
    if n == len(support.members) or not pivot > EPS32 * (1 + dot(direction, direction, n)):
        return False
    direction[n] = -1.0
    _rank_one_update(sketch.inverse, 1 / pivot, direction, n + 1)
    support.members[n], support.sign[n] = atom, sign
    support.size[0], support.in_use[atom] = n + 1, True
    return True


@inner
def _drop(sketch: Sketch, support: Support, slot: int) -> float:
    """Give an atom's place to the last one, and keep support.direction = inverse·support.column.

    Returns how far column·direction falls.
    """
    n, inverse, row = support.size[0], sketch.inverse, support.column
    for j in range(0, n, DOUBLES):
        store(row, j, load(inverse[slot], j))
    direction, scale = support.direction, -1 / row[slot]
    share, decrease = scale * direction[slot], -scale * direction[slot] ** 2
    _rank_one_update(inverse, scale, row, n)
    for j in range(0, n, DOUBLES):
        store(direction, j, plus(load(direction, j), times(share, load(row, j))))
    support.size[0] = last = n - 1
    for j in range(0, n, DOUBLES):
        store(inverse[slot], j, load(inverse[last], j))
        store(inverse[last], j, load(inverse[-1], 0))
    for i in range(last):
        inverse[i, slot], inverse[i, last] = inverse[i, last], 0.0
    support.in_use[support.members[slot]] = False
    support.members[slot], support.sign[slot] = support.members[last], support.sign[last]
    support.value[slot], direction[slot] = support.value[last], direction[last]
    direction[last] = 0.0
    return float(decrease)


@inner
def _enter_sketched(
    sketch: Sketch, support: Support, atom: int, sign: float, violation: float
) -> bool:
    """As `_enter`, after `_gather_products`. False if the sketch is too coarse for it."""
    _apply_inverse(sketch.inverse, support.column, support.size[0], support.direction)
    value, pivot = 0.0, 1 - dot(support.column, support.direction, support.size[0])
    while True:
        step = violation / max(pivot, EPS64)
        share, blocker = first_zero(support, -sign * step)
        if blocker < 0:
            break
        move(support, -sign * share * step)
        pivot += _drop(sketch, support, blocker)
        value, violation = value + share * step, (1 - share) * violation
    n = support.size[0]
    if not _extend(sketch, support, atom, sign, pivot):
        return False
    support.value[n] = sign * value
    move(support, -sign * step)
    return True


@inner
def settle_sketched(sketch: Sketch, support: Support) -> None:
    """As `_settle`."""
    _apply_inverse(sketch.inverse, support.column, support.size[0], support.direction)
    remaining = 1.0
    while True:
        share, blocker = first_zero(support, remaining)
        move(support, share * remaining)
        if blocker < 0:
            return
        _drop(sketch, support, blocker)
        remaining *= 1 - share


@inner
def clear_inverse(inverse: Floats, n: int) -> None:
    for i in range(n):
        for j in range(0, n, DOUBLES):
            store(inverse[i], j, load(inverse[-1], 0))


@inner
def rebuild_inverse(sketch: Sketch, support: Support) -> None:
    """Fill a wiped inverse, leaving out atoms that the sketch cannot tell from the others."""
    n = support.size[0]
    clear(support)
    for i in range(n):
        atom, size = support.members[i], support.size[0]
        _gather_products(sketch, support, atom)
        _apply_inverse(sketch.inverse, support.column, size, support.direction)
        pivot = 1 - dot(support.column, support.direction, size)
        if _extend(sketch, support, atom, support.sign[i], pivot):
            support.value[size] = support.value[i]


@inner
def estimate_violations(sketch: Sketch, support: Support, scan: Scan, level: float) -> None:
    """Estimate every atom's violation."""
    n, rows, code, gram = support.size[0], support.members, sketch.code, sketch.gram
    width, totals = len(sketch.start), sketch.correlations
    copy(sketch.start, totals, width)
    for i in range(n + 3):
        code[i] = -support.value[i] if i < n else 0.0
    for i in range(0, n, 4):
        a, b = gram[rows[i]], gram[rows[min(i + 1, n - 1)]]
        c, d = gram[rows[min(i + 2, n - 1)]], gram[rows[min(i + 3, n - 1)]]
        p, q, r, s = code[i], code[i + 1], code[i + 2], code[i + 3]
        for j in range(0, width, SINGLES):
            total = plus(plus(load(totals, j), times(p, load(a, j))), times(q, load(b, j)))
            store(totals, j, plus(plus(total, times(r, load(c, j))), times(s, load(d, j))))
    for j in range(width + -width % SINGLES):
        scan.violations[j] = abs(totals[j]) - np.float32(level) * sketch.weight[j]
    for i in range(n):
        scan.violations[rows[i]] = 0.0


@inner
def admit_sketched(
    problem: Problem, sketch: Sketch, support: Support, scan: Scan, level: float
) -> int:
    """Let in some of the atoms that the sketch shows as violators: how many, or FAILED."""
    mask, threshold = nominate(scan, len(sketch.start)), EPS32 / 8 * code_magnitude(support)
    admitted = misses = 0
    while misses < PATIENCE or not admitted:
        atom = next_nominee(scan, mask, threshold)
        if atom < 0:
            break
        threshold = max(threshold, MIN_VIOLATION_SHARE * scan.violations[atom])
        correlation = _gather_products(sketch, support, atom)
        violation = abs(correlation) - level * problem.weight[atom]
        misses += 1
        if violation > threshold:
            for j in range(0, len(sketch.start), LINE_BYTES // 4):  # for the next survey
                prefetch(sketch.gram[atom], j)
            if not _enter_sketched(sketch, support, atom, np.sign(correlation), violation):
                return FAILED
            admitted, misses = admitted + 1, 0
    return admitted


@inner
def _follow_sketch(
    problem: Problem, sketch: Sketch, support: Support, scan: Scan, level: float, target: float
) -> bool:
    """Follow the homotopy from level down to target on the sketch alone, ending with a survey.

    False if the sketch gave out on the way.
    """
    while True:
        is_last = level <= 3 * STRIDE * max(target, EPS32)
        previous, level = level, target if is_last else level / STRIDE
        for i in range(support.size[0]):
            slope = problem.weight[support.members[i]] * support.sign[i]
            support.column[i] = (previous - level) * slope
        settle_sketched(sketch, support)
        rounds = admitted = 1
        while admitted:
            estimate_violations(sketch, support, scan, level if is_last else SLACK * level)
            admitted = admit_sketched(problem, sketch, support, scan, level)
            rounds, size = rounds + 1, support.size[0]
            if admitted == FAILED or size > problem.limit or rounds > 64 + 4 * problem.capacity:
                return False
        if is_last:
            return True


@inner
def _refine(
    problem: Problem, sketch: Sketch, support: Support, query: Floats, level: float
) -> bool:
    """Refine the code until its support is optimal to within rounding, or say no."""
    for _ in range(MAX_REFINEMENTS):
        magnitude = code_magnitude(support)
        if optimality_errors(problem, support, level) <= EPS64 * magnitude:
            return magnitude < MAX_MAGNITUDE
        settle_sketched(sketch, support)
        subtract_code(query, problem.atoms, support, support.residual)
    return False


@inner
def _certify(
    problem: Problem, sketch: Sketch, support: Support, scan: Scan, query: Floats, level: float
) -> bool:
    """Finish a sprint in double precision. False if it did not find the optimal support.

    An atom that was clear of the level by more than the sketch's worst error, plus the distance
    that the residual then moves, is still clear. Only the others need an exact look.
    """
    error = (len(query) + support.size[0] + 8) * EPS32 * code_magnitude(support)
    before, size = scan.last_residual, support.size[0]
    subtract_code(query, problem.atoms, support, support.residual)
    copy(support.residual, before, len(query))
    if not _refine(problem, sketch, support, query, level) or support.size[0] < size:
        return False
    for i in range(len(query)):
        before[i] -= support.residual[i]
    threshold = np.float32(-2 * max(error, math.sqrt(dot(before, before, len(query)))))
    pool, n_suspects = scan.pool, 0
    for j in range(len(pool)):
        if not (scan.violations[j] < threshold or support.in_use[j]):
            pool[n_suspects], n_suspects = j, n_suspects + 1
    tolerance = EPS64 * code_magnitude(support)
    return not find_violators(problem, support, scan, level, pool[:n_suspects], tolerance)


@inner
def search_exactly(
    problem: Problem, support: Support, scan: Scan, query: Floats, level: float, pool: Ints
) -> bool:
    _refactor(problem, support)
    subtract_code(query, problem.atoms, support, support.residual)
    return _descend(problem, support, scan, query, level, pool)


@inner
def clear(support: Support) -> None:
    for i in range(support.size[0]):
        support.in_use[support.members[i]] = False
    support.size[0] = 0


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


@kernel
def follow_paths(
    problem: Problem, gram: Floats, starts: Floats, queries: Floats, levels: Floats, codes: Codes
) -> None:
    """Code each query at each of its levels (q, n_levels), which fall, along one homotopy.

    gram is ΨᵀΨ and starts (q, n) is Ψᵀz, in single precision; gram's rows come from
    `aligned_zeros`. Query i at level l is row l·q + i.
    """
    support, scan = workspace(problem, len(gram))
    vectors = aligned_zeros(3, len(gram) + 3, np.float32)
    weight, correlations, code = vectors[0], vectors[1], vectors[2]
    copy(problem.weight, weight, len(gram))
    inverse = aligned_zeros(problem.capacity + 1, problem.capacity + 1, np.float64)
    every_atom = np.arange(len(gram))
    for i in range(len(queries)):
        sketch = Sketch(gram, weight, starts[i], correlations, code, inverse)
        query, level = queries[i], 1.0
        for level_index in range(levels.shape[1]):
            row, target = level_index * len(queries) + i, levels[i, level_index]
            certified = _follow_sketch(problem, sketch, support, scan, level, target) and _certify(
                problem, sketch, support, scan, query, target
            )
            if not certified:
                clear_inverse(inverse, support.size[0])
            if certified or search_exactly(problem, support, scan, query, target, every_atom):
                codes.size[row], level = support.size[0], target
                copy(support.members, codes.members[row], support.size[0])
                copy(support.value, codes.value[row], support.size[0])
            else:
                codes.size[row], level = FAILED, 1.0
                clear(support)
            if not certified:
                rebuild_inverse(sketch, support)
        clear_inverse(inverse, support.size[0])
        clear(support)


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
