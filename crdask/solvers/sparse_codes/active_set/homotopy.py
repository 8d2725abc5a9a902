"""The path of each query through falling levels: proposed on the sketch, and then certified."""

import math

from crdask.arrays import Bools, Floats, Ints
from crdask.solvers.compiled import inner, kernel
from crdask.solvers.lanes import SINGLES, above, address, load, lowest_bit
from crdask.solvers.sparse_codes.active_set.linear_algebra import dot
from crdask.solvers.sparse_codes.active_set.problem import (
    EPS32,
    EPS64,
    MAX_MAGNITUDE,
    Codes,
    Problem,
)
from crdask.solvers.sparse_codes.active_set.sketch import (
    FAILED,
    Sketch,
    admit_sketched,
    estimate_violations,
    gather_products,
    lower_level,
)
from crdask.solvers.sparse_codes.active_set.steps import code_magnitude, enter
from crdask.solvers.sparse_codes.active_set.support import (
    Support,
    as_support,
    clear,
    drop,
    record,
    solve,
)
from crdask.solvers.sparse_codes.active_set.violators import (
    Scan,
    as_scan,
    optimality_errors,
    update_residual,
)

# The homotopy lowers the level by this factor, after each pass that lets in at most FEW atoms.
STRIDE = 2.0
FEW = 10
MAX_REFINEMENTS = 12
# The most atoms that double precision may let in or drop, before the sketch counts as too coarse.
MAX_REPAIRS = 8


@kernel(allocates=False)
def follow_paths(
    problem: Problem,
    sketched: tuple[Floats, Floats, Floats],
    queries: Floats,
    levels: Floats,
    codes: Codes,
    arrays: tuple[tuple[Floats, Ints, Bools], tuple[Floats, Floats], Floats],
) -> None:
    """Compute each query's code at each of its levels, along one homotopy.

    A path ends at the first code that cannot be certified. That code is recorded, as a start for
    another search, and the query's later ones are left alone.

    Parameters
    ----------
    problem
        The atoms and their penalties.
    sketched : (n, m or more), (m,) and (q or more, m or more)
        ΨᵀΨ, the weights and each query's Ψᵀz, in float32. Zeros pad them to m, which is a multiple
        of `sketch.BLOCK`.
    queries : (q, d)
        Queries of unit length.
    levels : (q, n_levels)
        Each query's levels, which must fall.
    codes
        The arrays that receive the codes. Query i at level l is row l·q + i.
    arrays
        The `support_arrays` in float32, the `scan_arrays`, and d + capacity + 4 float64 zeros.
    """
    support = as_support(arrays[0], problem.capacity)
    scan = as_scan(arrays[1], problem)
    before = address(arrays[2], 0)
    code = address(before, scan.d)
    n_queries, n_levels = levels.shape
    gram, weight, starts = sketched
    for i in range(n_queries):
        start = address(starts, i * starts.shape[1])
        sketch = Sketch(address(gram, 0), gram.shape[1], address(weight, 0), start, len(weight))
        query = address(queries, i * scan.d)
        level = 1.0
        for index in range(n_levels):
            target = levels[i, index]
            solved = _follow_sketch(sketch, support, scan, level, target, problem.limit)
            if solved:
                solved = _certify(sketch, support, scan, query, target, code, before)
            if not solved:
                _widen(support, code)
            record(support, code, solved, codes, index * n_queries + i)
            if not solved:
                break
            level = target
        clear(support)


@inner
def _follow_sketch(
    sketch: Sketch, support: Support, scan: Scan, level: float, target: float, limit: int
) -> bool:
    """Follow the homotopy from `level` down to `target` on the sketch alone.

    It ends with fresh estimates of the violations. The result is False if the sketch is too coarse,
    or the support grows past the `limit`.
    """
    admitted = 0
    for _ in range(128 + 4 * support.capacity):
        if level != target and admitted <= FEW:
            lower = max(level / STRIDE, target) if level > EPS32 else target
            lower_level(sketch, support, level - lower)
            level = lower
        estimate_violations(sketch, support, level, scan.violations)
        admitted = admit_sketched(sketch, support, scan, level)
        if admitted == FAILED or support.size[0] > limit:
            break
        if not admitted and level == target:
            return True
    return False


@inner
def _certify(
    sketch: Sketch,
    support: Support,
    scan: Scan,
    query: Floats,
    level: float,
    code: Floats,
    before: Floats,
) -> bool:
    """Refine a proposal into a `code` in double precision, and return whether that is optimal.

    An atom that was clear of the level by more than the sketch's worst error, plus the distance
    that the residual then moves, is still clear. Only the others need an exact check. Where the
    sketch misjudged an atom by a hair, that atom is let in or dropped, and the check starts again.
    """
    for _ in range(MAX_REPAIRS):
        n = support.size[0]
        magnitude = code_magnitude(support)
        tolerance = EPS64 * magnitude
        moved = _refine(support, scan, query, level, tolerance, code, before)
        if not (moved < math.inf and magnitude < MAX_MAGNITUDE):
            break
        wrong_sign = -1
        for i in range(n):
            support.value[i] = code[i]
            if support.sign[i] * code[i] < 0:
                wrong_sign = i
        if wrong_sign >= 0:
            drop(support, wrong_sign)
        else:
            doubt = 2 * max((scan.d + n + 8) * EPS32 * magnitude, moved)
            atom, violation = _worst_suspect(sketch, scan, level, doubt)
            if violation <= tolerance:
                return True
            sign = (
                1.0 if dot(address(scan.atoms, atom * scan.d), scan.residual, scan.d) > 0 else -1.0
            )
            gather_products(sketch, support, atom)
            if not enter(support, atom, sign, violation, EPS32):
                break
        estimate_violations(sketch, support, level, scan.violations)
    return False


@inner
def _refine(
    support: Support,
    scan: Scan,
    query: Floats,
    level: float,
    tolerance: float,
    code: Floats,
    before: Floats,
) -> float:
    """Refine the support's coefficients into a `code` that meets its conditions to a `tolerance`.

    The result is the distance that the residual moved from its first value, which is kept in
    `before`. It is infinite if the refinement does not converge.
    """
    n = support.size[0]
    _widen(support, code)
    for refinement in range(MAX_REFINEMENTS):
        update_residual(scan, query, support.members, n, code)
        if not refinement:
            for j in range(scan.d):
                before[j] = scan.residual[j]
        if optimality_errors(scan, support, code, level) <= tolerance:
            for j in range(scan.d):
                before[j] -= scan.residual[j]
            return math.sqrt(dot(before, before, scan.d))
        solve(support)
        for i in range(n):
            code[i] += support.direction[i]
    return math.inf


@inner
def _widen(support: Support, code: Floats) -> None:
    """Copy the coefficients of the `support`, and the zeros after them, to a `code` in float64."""
    for i in range(support.size[0] + 4):
        code[i] = support.value[i]


@inner
def _worst_suspect(sketch: Sketch, scan: Scan, level: float, doubt: float) -> tuple[int, float]:
    """Return the worst violator of those whose estimates are above −`doubt`, and its violation.

    The violation is exact. It is 0 if none of those atoms violates optimality.
    """
    worst_atom = -1
    worst = 0.0
    for first in range(0, sketch.n, SINGLES):
        suspects = above(load(scan.violations, first), -doubt)
        while suspects:
            atom = first + lowest_bit(suspects)
            suspects &= suspects - 1
            if not sketch.weight[atom]:  # padding
                break
            correlation = dot(address(scan.atoms, atom * scan.d), scan.residual, scan.d)
            violation = abs(correlation) - level * scan.weight[atom]
            if violation > worst:
                worst_atom = atom
                worst = violation
    return worst_atom, worst
