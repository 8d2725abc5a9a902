"""The group lasso, as a smooth problem with one unknown per class.

With λ = eps/2 and Cᵢ = ΨᵢΨᵢᵀ, the optimal code is sᵢ = ηᵢΨᵢᵀr, where r = (I + ΣηᵢCᵢ)⁻¹z is its
residual and the scales η ≥ 0 minimise the convex function zᵀr + λ²Σηᵢ. The gradient of that
function is λ² − ‖Ψᵢᵀr‖², so its optimality conditions are the group lasso's own.
"""

import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr, svd

from crdask.arrays import Array, Floats, Ints
from crdask.solvers.compiled import REORDER, kernel
from crdask.solvers.rows import as_bounds, as_penalties, as_rows, unit_rows

DOUBLE = 2.0**-52
# Errors in the optimality conditions, as shares of eps: the one sought and the one promised.
TARGET = 1e-9
PROMISE = 1e-6
MAX_STEPS = 500
MAX_MOMENT_BYTES = 2**28


class Classes(NamedTuple):
    """Class i as rows[bounds[i]:bounds[i + 1]], which have the same moment Cᵢ as its atoms.

    moments is (K, r·r), or has no rows where it would be too large.
    """

    rows: Floats
    bounds: Ints
    moments: Floats


class Point(NamedTuple):
    """Scales η, and what follows from them.

    factor is the Cholesky factor of I + ΣηᵢCᵢ = I + WᵀW. When W has few rows it is kept as `thin`,
    and factor is that of I + WWᵀ. pull is rows @ r, and strength its length in each class.
    """

    scales: Floats
    thin: Floats
    factor: Floats
    code: Floats
    pull: Floats
    strength: Floats
    objective: float
    error: float


class GroupLasso:
    """Codes that minimise ‖z − Ψs‖² + eps Σᵢ‖sᵢ‖₂.

    atoms : (n, d), sorted by class; class i is bounds[i]:bounds[i + 1], and may be empty.

    Every code is checked against its optimality conditions. One that misses them by more than
    1e-6 · eps, and by more than rounding explains, raises a warning.
    """

    def __init__(self, atoms: Array, bounds: Array) -> None:
        atoms = as_rows(atoms, "atoms")
        self.n_atoms, self.n_features = atoms.shape
        self._bounds = np.unique(as_bounds(bounds, len(atoms)))
        self._is_zero = not atoms.any()
        if self._is_zero:
            return
        factors = [qr(atoms[a:b], mode="economic") for a, b in pairwise(self._bounds)]
        self._bases = [basis for basis, _ in factors]
        rows = np.vstack([triangle for _, triangle in factors])
        # In the atoms' own span no part of a residual is large beside its correlations.
        _, singular, axes = svd(rows, full_matrices=False)
        self._axes = np.ascontiguousarray(axes[singular > 8 * DOUBLE * singular[0]])
        self._norm = singular[0]
        edges = np.cumsum([0] + [len(triangle) for _, triangle in factors], dtype=np.int64)
        self._classes = _with_moments(rows @ self._axes.T / self._norm, edges)

    def solve(self, queries: Array, eps: Sequence[float]) -> list[Floats]:
        """The codes (q, n) of queries (q, d), for each eps."""
        queries = as_rows(queries, "queries", self.n_features)
        if not as_penalties(eps, "eps").all():
            raise ValueError("eps must be positive")
        if self._is_zero:
            return [np.zeros((len(queries), self.n_atoms)) for _ in eps]
        return [self._solve(*unit_rows(queries), float(value)) for value in eps]

    def _solve(self, units: Floats, lengths: Floats, eps: float) -> Floats:
        levels = np.minimum(eps / (2 * self._norm * lengths), 2.0)
        short = np.empty((len(units), len(self._classes.rows)))
        _solve_all(self._classes, self._axes, units, levels, short)
        if missed := _count_uncertified(self._classes, units @ self._axes.T, levels, short):
            message = f"{missed} group lasso codes are not optimal at eps={eps:g}; use a larger eps"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        short *= lengths[:, None] / self._norm
        parts = np.split(short, self._classes.bounds[1:-1], axis=1)
        return np.hstack([part @ basis.T for part, basis in zip(parts, self._bases, strict=True)])


def _with_moments(rows: Floats, bounds: Ints) -> Classes:
    n_classes, size = len(bounds) - 1, rows.shape[1] ** 2
    moments = np.empty((n_classes if 8 * n_classes * size <= MAX_MOMENT_BYTES else 0, size))
    for moment, (a, b) in zip(moments, pairwise(bounds), strict=False):
        moment[:] = (rows[a:b].T @ rows[a:b]).ravel()
    return Classes(rows, bounds, moments)


def _count_uncertified(classes: Classes, queries: Floats, levels: Floats, codes: Floats) -> int:
    def class_lengths(values: Floats) -> Floats:
        lengths: Floats = np.sqrt(np.add.reduceat(values**2, classes.bounds[:-1], axis=1))
        return lengths

    sizes, lengths, level = np.diff(classes.bounds), class_lengths(codes), levels[:, None]
    wanted = codes * np.repeat(level / np.where(lengths > 0, lengths, 1), sizes, axis=1)
    errors = class_lengths((queries - codes @ classes.rows) @ classes.rows.T - wanted)
    errors -= level * (lengths == 0)
    rounding = 64 * DOUBLE * (1 + lengths.sum(axis=1))
    return int(np.count_nonzero(~(errors.max(axis=1) <= np.maximum(PROMISE * levels, rounding))))


@kernel(fastmath=REORDER)
def _add(target: Floats, scale: float, source: Floats) -> None:
    for j in range(len(target)):
        target[j] += scale * source[j]


@kernel(fastmath=REORDER)
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@kernel
def _cholesky(matrix: Floats, shift: float) -> Floats:
    """Factor matrix + shift·I, with the diagonal raised just enough to outweigh rounding."""
    for j in range(len(matrix)):
        matrix[j, j] = matrix[j, j] * (1 + 8 * len(matrix) * DOUBLE) + shift
    return np.ascontiguousarray(np.linalg.cholesky(matrix))


@kernel(fastmath=REORDER)
def _substitute(factor: Floats, x: Floats) -> None:
    """x ← (factor·factorᵀ)⁻¹x."""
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
def _factorise(classes: Classes, scales: Floats) -> tuple[Floats, Floats]:
    """The fields `thin` and `factor` of a Point."""
    rows, bounds, moments = classes
    r, used = rows.shape[1], 0
    for i in range(len(scales)):
        used += bounds[i + 1] - bounds[i] if scales[i] > 0 else 0
    if used == 0:
        return rows[:0], np.eye(r)
    if 2 * used > r and len(moments):
        return rows[:0], _cholesky((scales @ moments).reshape(r, r), 1.0)
    weighted, used = np.zeros((used, r)), 0
    for i in range(len(scales)):
        for j in range(bounds[i], bounds[i + 1] if scales[i] > 0 else 0):
            _add(weighted[used], np.sqrt(scales[i]), rows[j])
            used += 1
    if 2 * used > r:
        return rows[:0], _cholesky(weighted.T @ weighted, 1.0)
    return weighted, _cholesky(weighted @ weighted.T, 1.0)


@kernel
def _divide(thin: Floats, factor: Floats, vector: Floats) -> Floats:
    """(I + ΣηᵢCᵢ)⁻¹ vector."""
    quotient = vector.copy()
    if len(thin):
        inside = thin @ vector
        _substitute(factor, inside)
        _add(quotient, -1.0, inside @ thin)
    else:
        _substitute(factor, quotient)
    return quotient


@kernel
def _evaluate(classes: Classes, query: Floats, level: float, scales: Floats) -> Point:
    rows, bounds = classes.rows, classes.bounds
    thin, factor = _factorise(classes, scales)
    code, pull, residual = np.zeros(len(rows)), np.zeros(len(rows)), np.zeros(len(query))
    defect = query.copy()
    # Large scales magnify the error in r. Refining the code along with r takes that back out.
    for _ in range(8):
        correction = _divide(thin, factor, defect)
        change = rows @ correction
        _add(residual, 1.0, correction)
        _add(pull, 1.0, change)
        for i in range(len(scales)):
            _add(code[bounds[i] : bounds[i + 1]], scales[i], change[bounds[i] : bounds[i + 1]])
        defect = query - residual - code @ rows
        if _dot(defect, defect) <= max(
            (0.1 * TARGET * level) ** 2, DOUBLE**2 * (1 + _dot(code, code))
        ):
            break
    strength, objective, error = np.empty(len(scales)), _dot(query, residual), 0.0
    for i in range(len(scales)):
        part = pull[bounds[i] : bounds[i + 1]]
        strength[i] = np.sqrt(_dot(part, part))
        excess = strength[i] / level - 1
        error = max(error, abs(excess) if scales[i] > 0 else excess)
        objective += level**2 * scales[i]
    return Point(scales, thin, factor, code, pull, strength, objective, error)


@kernel
def _free_classes(point: Point, level: float) -> Ints:
    """The classes in use, and up to as many again of the worst violators."""
    free, excess = np.empty(len(point.scales), np.int64), point.strength - level
    n = 0
    for i in range(len(free)):
        if point.scales[i] > 0:
            free[n], excess[i], n = i, 0.0, n + 1
    for _ in range(max(n, 10)):
        worst = excess.argmax()
        if excess[worst] > 0:
            free[n], excess[worst], n = worst, 0.0, n + 1
    return free[:n]


@kernel
def _curvature(classes: Classes, point: Point, level: float, free: Ints) -> Floats:
    """The Hessian 2(Cᵢr)ᵀ(I + ΣηC)⁻¹(Cⱼr), rescaled so that a lone atom takes a single step.

    The rescaling vanishes at the optimum, and spares the many short steps that Newton's method
    takes on a function shaped like 1/η.
    """
    shape = (len(free), classes.rows.shape[1])
    forces, responses = np.zeros(shape), np.zeros(shape)
    for place in range(len(free)):
        i = free[place]
        ratio = max(point.strength[i] / level, 0.1)
        for j in range(classes.bounds[i], classes.bounds[i + 1]):
            _add(forces[place], point.pull[j] * np.sqrt(ratio + 1) / ratio, classes.rows[j])
        _add(responses[place], 1.0, _divide(point.thin, point.factor, forces[place]))
    hessian: Floats = forces @ responses.T
    return hessian


@kernel
def _newton_step(hessian: Floats, gradient: Floats, scales: Floats) -> Floats:
    """Lower the quadratic model from the scales, holding each at zero once it gets there."""
    target, slope, moving = scales.copy(), gradient.copy(), np.arange(len(scales))
    n = len(moving)
    while n:
        block, direction = np.empty((n, n)), np.empty(n)
        for a in range(n):
            direction[a] = -slope[moving[a]]
            for b in range(a + 1):
                block[a, b] = block[b, a] = hessian[moving[a], moving[b]]
            # More classes than dimensions make the Hessian singular.
            block[a, a] *= 1 + 1e-9
        _substitute(_cholesky(block, 1e-100), direction)
        share = 1.0
        for a in range(n):
            if target[moving[a]] + share * direction[a] < 0:
                share = -target[moving[a]] / direction[a]
        if share == 1.0:
            for a in range(n):
                target[moving[a]] += direction[a]
            break
        kept = 0
        for a in range(n):
            i = moving[a]
            if direction[a] < 0 and -target[i] / direction[a] <= share:
                target[i] = 0.0
            else:
                target[i] = max(target[i] + share * direction[a], 0.0)
                slope[i] *= 1 - share
                moving[kept], kept = i, kept + 1
        n = kept
    return target - scales


@kernel
def _improve(classes: Classes, query: Floats, level: float, point: Point, record: float) -> Point:
    """One damped Newton step, or the same point if rounding leaves none.

    Near the optimum the objective's fall is lost in rounding, so a step is also taken if it halves
    the record, the smallest error so far.
    """
    free = _free_classes(point, level)
    gradient, scales = np.empty(len(free)), np.empty(len(free))
    for a in range(len(free)):
        gradient[a], scales[a] = level**2 - point.strength[free[a]] ** 2, point.scales[free[a]]
    step = _newton_step(_curvature(classes, point, level, free), gradient, scales)
    share = 1.0
    while share > 1e-12:
        moved = point.scales.copy()
        for a in range(len(free)):
            moved[free[a]] = max(scales[a] + share * step[a], 0.0)
        trial, slope = _evaluate(classes, query, level, moved), 0.0
        for a in range(len(free)):
            slope += (level**2 - trial.strength[free[a]] ** 2) * step[a]
        fell = trial.objective < point.objective + 1e-4 * share * _dot(gradient, step)
        if fell or slope < 0 or trial.error < record / 2:
            return trial
        share /= 3
    return point


@kernel
def _solve_all(
    classes: Classes, axes: Floats, queries: Floats, levels: Floats, out: Floats
) -> None:
    for i in range(len(queries)):
        query = axes @ queries[i]
        point = best = _evaluate(classes, query, levels[i], np.zeros(len(classes.bounds) - 1))
        for _ in range(MAX_STEPS):
            if best.error <= max(TARGET, 4 * DOUBLE / levels[i]):
                break
            point = _improve(classes, query, levels[i], point, best.error)
            if point.error < best.error:
                best = point
        for j in range(out.shape[1]):
            out[i, j] = best.code[j]
