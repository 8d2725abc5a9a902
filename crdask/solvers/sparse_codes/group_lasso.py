"""The group lasso, with one group for each class."""

import warnings
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.linalg import qr, svd

from crdask.arrays import Array, Floats, Ints
from crdask.solvers.rows import as_bounds, as_penalties, as_rows, unit_rows
from crdask.solvers.sparse_codes.class_scales import EPS64, ClassFactors, solve_all

# The error allowed in the optimality conditions, as a share of eps.
TOLERANCE = 1e-6
# The classes' moment matrices are kept only if together they are no larger than this.
MAX_MOMENT_BYTES = 2**28


class GroupLasso:
    """A solver for the codes s that minimise ‖z − Ψs‖² + eps Σᵢ‖sᵢ‖₂, summed over the classes.

    Every code is checked against its optimality conditions. One that misses them by more than
    1e-6 · eps, and by more than rounding explains, raises a warning.

    Parameters
    ----------
    atoms : (n, d)
        The columns of Ψ as rows, sorted by class.
    bounds : (K + 1,)
        Class i is atoms[bounds[i]:bounds[i + 1]], and may be empty.
    """

    def __init__(self, atoms: Array, bounds: Array) -> None:
        atoms = as_rows(atoms, "atoms")
        self.n_atoms, self.n_features = atoms.shape
        self._bounds = np.unique(as_bounds(bounds, len(atoms)))
        self._is_zero = not atoms.any()
        if self._is_zero:
            return
        # A class needs no more rows than it has dimensions.
        factors = [qr(atoms[a:b], mode="economic") for a, b in pairwise(self._bounds)]
        self._bases = [basis for basis, _ in factors]
        rows = np.vstack([triangle for _, triangle in factors])
        # In the atoms' own span no part of a residual is large beside its correlations.
        _, singular, axes = svd(rows, full_matrices=False)
        self._axes = np.ascontiguousarray(axes[singular > 8 * EPS64 * singular[0]])
        self._norm = singular[0]
        edges = np.cumsum([0] + [len(triangle) for _, triangle in factors], dtype=np.int64)
        self._classes = _with_moments(rows @ self._axes.T / self._norm, edges)

    def solve(self, queries: Array, eps: Sequence[float]) -> list[Floats]:
        """Return the (q, n) codes of the (q, d) `queries`, one matrix for each positive `eps`."""
        queries = as_rows(queries, "queries", self.n_features)
        if not as_penalties(eps, "eps").all():
            raise ValueError("eps must be positive")
        if self._is_zero:
            return [np.zeros((len(queries), self.n_atoms)) for _ in eps]
        return [self._solve(*unit_rows(queries), float(value)) for value in eps]

    def _solve(self, units: Floats, lengths: Floats, eps: float) -> Floats:
        """Return the codes at one eps, for queries given as unit vectors and their lengths."""
        levels = np.minimum(eps / (2 * self._norm * lengths), 2.0)
        reduced_codes = np.zeros((len(units), len(self._classes.rows)))
        solve_all(self._classes, self._axes, units, levels, reduced_codes)
        queries = units @ self._axes.T
        n_missed = _count_uncertified(self._classes, queries, levels, reduced_codes)
        if n_missed:
            message = (
                f"{n_missed} group lasso codes are not optimal at eps={eps:g}; use a larger eps"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        reduced_codes *= lengths[:, None] / self._norm
        parts = np.split(reduced_codes, self._classes.bounds[1:-1], axis=1)
        return np.hstack([part @ basis.T for part, basis in zip(parts, self._bases, strict=True)])


def _with_moments(rows: Floats, bounds: Ints) -> ClassFactors:
    """Return the classes' factors, with their moment matrices if those are small enough."""
    n_classes = len(bounds) - 1
    size = rows.shape[1] ** 2
    if 8 * n_classes * size > MAX_MOMENT_BYTES:
        return ClassFactors(rows, bounds, np.empty((0, size)))
    moments = np.empty((n_classes, size))
    for moment, (a, b) in zip(moments, pairwise(bounds), strict=True):
        moment[:] = (rows[a:b].T @ rows[a:b]).ravel()
    return ClassFactors(rows, bounds, moments)


def _count_uncertified(
    classes: ClassFactors, queries: Floats, levels: Floats, codes: Floats
) -> int:
    """Return how many codes miss their optimality conditions by more than is allowed."""

    def class_lengths(values: Floats) -> Floats:
        lengths: Floats = np.sqrt(np.add.reduceat(values**2, classes.bounds[:-1], axis=1))
        return lengths

    sizes = np.diff(classes.bounds)
    lengths = class_lengths(codes)
    level = levels[:, None]
    optimal_correlations = codes * np.repeat(
        level / np.where(lengths > 0, lengths, 1), sizes, axis=1
    )
    errors = class_lengths((queries - codes @ classes.rows) @ classes.rows.T - optimal_correlations)
    errors -= np.where(lengths == 0, level, 0.0)  # an unused class may correlate up to the level
    rounding = 64 * EPS64 * (1 + lengths.sum(axis=1))
    return int(np.count_nonzero(~(errors.max(axis=1) <= np.maximum(TOLERANCE * levels, rounding))))
