"""The search on a sketch of the problem: its Gram matrix in single precision.

The steps are those of `exact`, but several times as fast. Their result is only a proposal, which
`homotopy` then certifies.
"""

from typing import NamedTuple

import numpy as np

from crdask.arrays import Floats
from crdask.solvers.compiled import inner
from crdask.solvers.lanes import DOUBLES, LINE_BYTES, SINGLES, load, plus, prefetch, store, times
from crdask.solvers.sparse_codes.active_set.linear_algebra import copy, dot
from crdask.solvers.sparse_codes.active_set.problem import EPS32, EPS64, FAILED, Problem
from crdask.solvers.sparse_codes.active_set.support import (
    Support,
    clear,
    code_magnitude,
    first_zero,
    move,
)
from crdask.solvers.sparse_codes.active_set.violators import (
    MIN_VIOLATION_SHARE,
    Scan,
    next_nominee,
    nominate,
)

# A pass ends once an atom has entered and this many nominees in a row have not.
PATIENCE = 3


class Sketch(NamedTuple):
    """One query's problem in single precision, with work space.

    Attributes
    ----------
    gram : (n, n or more)
        ΨᵀΨ, with rows from `aligned_zeros`.
    weight : (n or more,)
        The weights of the l1 penalty.
    start : (n,)
        Ψᵀz.
    correlations, code : (n or more,)
        Work space for Ψᵀr and for the negated coefficients.
    inverse : (capacity + 1, capacity + 1 or more)
        The inverse of the support's part of `gram`, in float64, and zeros outside that part.
        Unlike a factor it is applied and updated in whole rows, which is several times as fast,
        but it is only good for proposals. Its last row serves as a source of zeros.
    """

    gram: Floats
    weight: Floats
    start: Floats
    correlations: Floats
    code: Floats
    inverse: Floats


@inner
def estimate_violations(sketch: Sketch, support: Support, scan: Scan, level: float) -> None:
    """Estimate by how much every atom violates optimality.

    Parameters
    ----------
    sketch, support
        The query's problem, and its code so far.
    scan
        The work space that receives the violations. Those of atoms in use are 0.
    level
        The factor on the weighted l1 penalty.
    """
    n = support.size[0]
    rows = support.members
    code = sketch.code
    gram = sketch.gram
    width = len(sketch.start)
    totals = sketch.correlations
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
    """Let in some of the atoms that the last `estimate_violations` showed as violators.

    Parameters
    ----------
    problem
        The atoms and their penalties.
    sketch, support, scan, level
        As in `estimate_violations`.

    Returns
    -------
    int
        The number of atoms let in, or FAILED if the sketch is too coarse for one of them.
    """
    mask = nominate(scan, len(sketch.start))
    threshold = EPS32 / 8 * code_magnitude(support)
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
            for j in range(0, len(sketch.start), LINE_BYTES // 4):  # for the next estimate
                prefetch(sketch.gram[atom], j)
            if not _enter_sketched(sketch, support, atom, np.sign(correlation), violation):
                return FAILED
            admitted += 1
            misses = 0
    return admitted


@inner
def settle_sketched(sketch: Sketch, support: Support) -> None:
    """Cancel the gradient in `support`.column by Newton steps on the `sketch`.

    Atoms whose coefficients reach zero are dropped.
    """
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
    """Set the first `n` rows and columns of `inverse` to zero."""
    for i in range(n):
        for j in range(0, n, DOUBLES):
            store(inverse[i], j, load(inverse[-1], 0))


@inner
def rebuild_inverse(sketch: Sketch, support: Support) -> None:
    """Fill the `sketch`'s cleared inverse for the `support`.

    Atoms that the sketch cannot tell from the others are dropped.
    """
    n = support.size[0]
    clear(support)
    for i in range(n):
        atom = support.members[i]
        size = support.size[0]
        _gather_products(sketch, support, atom)
        _apply_inverse(sketch.inverse, support.column, size, support.direction)
        pivot = 1 - dot(support.column, support.direction, size)
        if _extend(sketch, support, atom, support.sign[i], pivot):
            support.value[size] = support.value[i]


@inner
def _enter_sketched(
    sketch: Sketch, support: Support, atom: int, sign: float, violation: float
) -> bool:
    """Grow an atom's coefficient until its violation is gone, keeping the support optimal.

    `_gather_products` must come first. The result is False if the sketch is too coarse.
    """
    _apply_inverse(sketch.inverse, support.column, support.size[0], support.direction)
    value = 0.0
    pivot = 1 - dot(support.column, support.direction, support.size[0])
    while True:
        step = violation / max(pivot, EPS64)
        share, blocker = first_zero(support, -sign * step)
        if blocker < 0:
            break
        move(support, -sign * share * step)
        pivot += _drop(sketch, support, blocker)
        value += share * step
        violation = (1 - share) * violation
    n = support.size[0]
    if not _extend(sketch, support, atom, sign, pivot):
        return False
    support.value[n] = sign * value
    move(support, -sign * step)
    return True


@inner
def _gather_products(sketch: Sketch, support: Support, atom: int) -> float:
    """Put an atom's products with the support in support.column, and return its correlation."""
    correlation = np.float64(sketch.start[atom])
    for i in range(support.size[0]):
        support.column[i] = sketch.gram[np.uintp(support.members[i]), np.uintp(atom)]
    return correlation - dot(support.column, support.value, support.size[0])


@inner
def _extend(sketch: Sketch, support: Support, atom: int, sign: float, pivot: float) -> bool:
    """Add an atom whose nearest combination of the support is support.direction.

    The result is False if the support is full, or the sketch cannot tell the two apart.
    """
    n = support.size[0]
    direction = support.direction
    if n == len(support.members) or not pivot > EPS32 * (1 + dot(direction, direction, n)):
        return False
    direction[n] = -1.0
    _rank_one_update(sketch.inverse, 1 / pivot, direction, n + 1)
    support.members[n] = atom
    support.sign[n] = sign
    support.size[0] = n + 1
    support.in_use[atom] = True
    return True


@inner
def _drop(sketch: Sketch, support: Support, slot: int) -> float:
    """Give an atom's slot to the last one, and keep support.direction = inverse·support.column.

    The result is the decrease in column·direction.
    """
    n = support.size[0]
    inverse = sketch.inverse
    row = support.column
    for j in range(0, n, DOUBLES):
        store(row, j, load(inverse[slot], j))
    direction = support.direction
    scale = -1 / row[slot]
    share = scale * direction[slot]
    decrease = -scale * (direction[slot] * direction[slot])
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
    support.members[slot] = support.members[last]
    support.sign[slot] = support.sign[last]
    support.value[slot] = support.value[last]
    direction[slot] = direction[last]
    direction[last] = 0.0
    return float(decrease)


@inner
def _apply_inverse(inverse: Floats, x: Floats, n: int, out: Floats) -> None:
    """Set out = inverse·x, followed by at least one zero, up to the end of a run."""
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
    """Add factor·xxᵀ to the inverse."""
    for j in range(0, n, DOUBLES):
        scaled = times(factor, load(x, j))
        for i in range(n):
            store(inverse[i], j, plus(load(inverse[i], j), times(x[i], scaled)))
