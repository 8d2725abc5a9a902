"""The group lasso, as a smooth problem with one unknown per class.

With λ = eps/2 and Cᵢ = ΨᵢΨᵢᵀ, the optimal code is sᵢ = ηᵢΨᵢᵀr, where r = (I + ΣηᵢCᵢ)⁻¹z is its
residual and the scales η ≥ 0 minimise the convex function zᵀr + λ²Σηᵢ. The gradient of that
function is λ² − ‖Ψᵢᵀr‖², so its optimality conditions are the group lasso's own.
"""

import math
from typing import NamedTuple

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.solvers.compiled import REORDER, kernel

EPS64 = 2.0**-52
# The error sought in the optimality conditions, as a share of λ.
TARGET = 1e-9
MAX_STEPS = 500


class ClassFactors(NamedTuple):
    """For each class, a few rows that have the same moment Cᵢ as its atoms, in m dimensions.

    Attributes
    ----------
    rows : (n_rows, m)
    bounds : (K + 1,)
        Class i is rows[bounds[i]:bounds[i + 1]].
    moments : (K, m·m)
        Each Cᵢ, flattened. It has no rows where it would be too large.
    """

    rows: Floats
    bounds: Ints
    moments: Floats


class Iterate(NamedTuple):
    """The scales η at one step of the search, and what follows from them.

    Attributes
    ----------
    scales : (K,)
    thin, factor
        Write I + ΣηᵢCᵢ as I + WᵀW. If W has few rows, `thin` is W and `factor` is the Cholesky
        factor of I + WWᵀ. Otherwise `thin` has no rows, and `factor` is that of I + WᵀW.
    code, correlations : (n_rows,)
        The code over the classes' rows, and those rows' products with its residual r.
    norms : (K,)
        The length of the correlations in each class, ‖Ψᵢᵀr‖.
    objective
        The value of zᵀr + λ²Σηᵢ.
    error
        The largest error in the optimality conditions, as a share of λ.
    """

    scales: Floats
    thin: Floats
    factor: Floats
    code: Floats
    correlations: Floats
    norms: Floats
    objective: float
    error: float


@kernel(fastmath=REORDER)
def _add(target: Floats, scale: float, source: Floats) -> None:
    """Add scale·source to `target`."""
    for j in range(len(target)):
        target[j] += scale * source[j]


@kernel(fastmath=REORDER)
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@kernel
def _length(vector: Floats) -> float:
    return math.sqrt(_dot(vector, vector))


@kernel
def _cholesky(matrix: Floats, shift: float) -> Floats:
    """Factor matrix + shift·I, with the diagonal raised as far as it takes to outweigh rounding."""
    boost = 4 * EPS64
    while boost < len(matrix):
        for j in range(len(matrix)):
            matrix[j, j] += boost * abs(matrix[j, j]) + shift
        try:
            return np.ascontiguousarray(np.linalg.cholesky(matrix))
        except Exception:  # Numba catches nothing narrower.
            boost = 16 * boost
            shift = 0.0
    return np.eye(len(matrix))


@kernel(fastmath=REORDER)
def _substitute(factor: Floats, x: Floats) -> None:
    """Replace x by (factor·factorᵀ)⁻¹x."""
    for i in range(len(x)):
        total = x[i]
        for j in range(i):
            total -= factor[i, j] * x[j]
        x[i] = total / factor[i, i]
    for i in range(len(x) - 1, -1, -1):
        x[i] = value = x[i] / factor[i, i]
        for j in range(i):
            x[j] -= value * factor[i, j]


@kernel
def _factorise(classes: ClassFactors, scales: Floats) -> tuple[Floats, Floats]:
    """Return the fields `thin` and `factor` of the `Iterate` at these scales."""
    rows, bounds, moments = classes
    r = rows.shape[1]
    used = 0
    for i in range(len(scales)):
        if scales[i] > 0:
            used += bounds[i + 1] - bounds[i]
    if used == 0:
        return rows[:0], np.eye(r)
    # The thin form subtracts nearly equal vectors, which huge scales cannot bear.
    is_thin = 2 * used <= r and scales.max() < 1e9
    if len(moments) and not is_thin:
        return rows[:0], _cholesky((scales @ moments).reshape(r, r), 1.0)
    weighted = np.zeros((used, r))
    used = 0
    for i in range(len(scales)):
        if scales[i] > 0:
            for j in range(bounds[i], bounds[i + 1]):
                _add(weighted[used], np.sqrt(scales[i]), rows[j])
                used += 1
    if is_thin:
        return weighted, _cholesky(weighted @ weighted.T, 1.0)
    return rows[:0], _cholesky(weighted.T @ weighted, 1.0)


@kernel
def _apply_inverse(thin: Floats, factor: Floats, vector: Floats) -> Floats:
    """Return (I + ΣηᵢCᵢ)⁻¹·vector."""
    quotient = vector.copy()
    if len(thin):
        inside = thin @ vector
        _substitute(factor, inside)
        _add(quotient, -1.0, inside @ thin)
    else:
        _substitute(factor, quotient)
    return quotient


@kernel
def _fit(
    classes: ClassFactors,
    query: Floats,
    scales: Floats,
    thin: Floats,
    factor: Floats,
    tolerance: float,
) -> tuple[Floats, Floats, Floats, float]:
    """Return the code, its residual r, the correlations with r, and the error left in r.

    Large scales magnify the error in r. Refining the code along with r takes that back out.
    """
    rows = classes.rows
    bounds = classes.bounds
    code = np.zeros(len(rows))
    correlations = np.zeros(len(rows))
    residual = np.zeros(len(query))
    defect = query.copy()
    for _ in range(8):
        correction = _apply_inverse(thin, factor, defect)
        change = rows @ correction
        _add(residual, 1.0, correction)
        _add(correlations, 1.0, change)
        for i in range(len(scales)):
            _add(code[bounds[i] : bounds[i + 1]], scales[i], change[bounds[i] : bounds[i + 1]])
        defect = query - residual - code @ rows
        if _length(defect) <= max(tolerance, EPS64 * (1 + _length(code))):
            break
    return code, residual, correlations, _length(defect)


@kernel
def _evaluate(classes: ClassFactors, query: Floats, level: float, scales: Floats) -> Iterate:
    """Return the iterate at these scales, for λ = `level`."""
    thin, factor = _factorise(classes, scales)
    code, residual, correlations, defect = _fit(
        classes, query, scales, thin, factor, TARGET * level / 8
    )
    norms = np.empty(len(scales))
    objective = _dot(query, residual)
    error = defect / level
    for i in range(len(scales)):
        norms[i] = _length(correlations[classes.bounds[i] : classes.bounds[i + 1]])
        excess = norms[i] / level - 1
        error = max(error, abs(excess) if scales[i] > 0 else excess)
        objective += level * level * scales[i]
    return Iterate(scales, thin, factor, code, correlations, norms, objective, error)


@kernel
def _free_classes(point: Iterate, level: float) -> Ints:
    """Return the classes in use, and up to as many again, or ten, of the worst violators."""
    free = np.empty(len(point.scales), np.int64)
    excess = point.norms - level
    n = 0
    for i in range(len(free)):
        if point.scales[i] > 0:
            free[n] = i
            excess[i] = 0.0
            n += 1
    for _ in range(max(n, 10)):
        worst = excess.argmax()
        if excess[worst] > 0:
            free[n] = worst
            excess[worst] = 0.0
            n += 1
    return free[:n]


@kernel
def _hessian(classes: ClassFactors, point: Iterate, level: float, free: Ints) -> Floats:
    """Return the Hessian 2(Cᵢr)ᵀ(I + ΣηC)⁻¹(Cⱼr), rescaled so that a lone atom takes one step.

    The rescaling vanishes at the optimum, and spares the many short steps that Newton's method
    takes on a function shaped like 1/η.
    """
    shape = (len(free), classes.rows.shape[1])
    columns = np.zeros(shape)
    solved = np.zeros(shape)
    for index in range(len(free)):
        i = free[index]
        ratio = max(point.norms[i] / level, 0.1)
        for j in range(classes.bounds[i], classes.bounds[i + 1]):
            _add(
                columns[index], point.correlations[j] * np.sqrt(ratio + 1) / ratio, classes.rows[j]
            )
        _add(solved[index], 1.0, _apply_inverse(point.thin, point.factor, columns[index]))
    hessian: Floats = columns @ solved.T
    return hessian


@kernel
def _direction(hessian: Floats, gradient: Floats, moving: Ints) -> Floats:
    """Return Newton's direction when only the `moving` scales may change."""
    n = len(moving)
    block = np.empty((n, n))
    direction = np.empty(n)
    for a in range(n):
        direction[a] = -gradient[moving[a]]
        for b in range(a + 1):
            block[a, b] = block[b, a] = hessian[moving[a], moving[b]]
        block[a, a] *= 1 + 1e-9  # More classes than dimensions make the Hessian singular.
    _substitute(_cholesky(block, 1e-100), direction)
    return direction


@kernel
def _newton_step(hessian: Floats, gradient: Floats, scales: Floats) -> Floats:
    """Return a step that lowers the quadratic model, holding a scale at zero once it gets there."""
    target = scales.copy()
    moving = np.arange(len(scales))
    remaining = 1.0
    while len(moving) and remaining > 0:
        direction = _direction(hessian, gradient, moving)
        share = remaining
        kept = 0
        for a, i in enumerate(moving):
            if direction[a] < 0:
                share = min(share, -target[i] / direction[a])
        for a, i in enumerate(moving):
            if direction[a] < 0 and -target[i] / direction[a] <= share:
                target[i] = 0.0
            else:
                target[i] = max(target[i] + share * direction[a], 0.0)
                moving[kept] = i
                kept += 1
        moving = moving[:kept]
        remaining -= share
    return target - scales


@kernel
def _improve(
    classes: ClassFactors, query: Floats, level: float, point: Iterate, least_error: float
) -> Iterate:
    """Return the iterate after one damped Newton step, or the same one if rounding leaves none.

    Near the optimum the objective's decrease is lost in rounding, so a step is also taken if it
    halves the least error so far.
    """
    free = _free_classes(point, level)
    gradient = np.empty(len(free))
    scales = np.empty(len(free))
    for a in range(len(free)):
        norm = point.norms[free[a]]
        gradient[a] = level * level - norm * norm
        scales[a] = point.scales[free[a]]
    step = _newton_step(_hessian(classes, point, level, free), gradient, scales)
    share = 1.0
    while share > 1e-12:
        moved = point.scales.copy()
        for a in range(len(free)):
            moved[free[a]] = max(scales[a] + share * step[a], 0.0)
        trial = _evaluate(classes, query, level, moved)
        slope = 0.0
        for a in range(len(free)):
            norm = trial.norms[free[a]]
            slope += (level * level - norm * norm) * step[a]
        fell = trial.objective < point.objective + 1e-4 * share * _dot(gradient, step)
        if fell or slope < 0 or trial.error < least_error / 2:
            return trial
        share /= 3
    return point


@kernel
def _solve(classes: ClassFactors, query: Floats, level: float) -> Floats:
    """Return the code of the iterate that comes nearest to the optimality conditions."""
    point = best = _evaluate(classes, query, level, np.zeros(len(classes.bounds) - 1))
    for _ in range(MAX_STEPS):
        if best.error <= max(TARGET, 4 * EPS64 * (1 + _length(best.code)) / level):
            break
        previous = point
        point = _improve(classes, query, level, point, best.error)
        if point.error == previous.error and point.objective == previous.objective:
            break
        if point.error < best.error:
            best = point
    return best.code


@kernel
def solve_all(
    classes: ClassFactors, axes: Floats, queries: Floats, levels: Floats, out: Floats
) -> None:
    """Compute the group-lasso codes of some queries, over the classes' rows.

    Parameters
    ----------
    classes
        The classes' rows, in the coordinates of `axes`.
    axes : (m, d)
        An orthonormal basis of the atoms' span.
    queries : (q, d)
    levels : (q,)
        Each query's λ.
    out : (q, n_rows)
        The array to which the codes are added.
    """
    for i in range(len(queries)):
        _add(out[i], 1.0, _solve(classes, axes @ queries[i], levels[i]))
