"""The lasso and the elastic net."""

from collections.abc import Sequence
from copy import copy

import numpy as np
from scipy.sparse import csr_array, vstack

from crdask.arrays import Array, Bools, Floats, batches, squared_norms
from crdask.solvers.lanes import aligned_zeros
from crdask.solvers.rows import (
    MAX_GRAM_ATOMS,
    as_penalties,
    as_rows,
    fingerprints,
    merge_duplicates,
    sparse_rows,
    stacked_rows,
    unit_rows,
)
from crdask.solvers.sparse_codes.active_set.homotopy import follow_paths
from crdask.solvers.sparse_codes.active_set.problem import FAILED, Codes, Problem
from crdask.solvers.sparse_codes.active_set.violators import N_NOMINEES
from crdask.solvers.sparse_codes.fallbacks import solve_by_fallback
from crdask.solvers.sparse_codes.working_sets import WorkingSets

# Where ties leave many optimal codes, penalties that differ by this share leave one.
TIE_BREAK = 1e-8
# The weight of a penalty that no correlation can overcome.
MAX_WEIGHT = 1e30


class Lasso:
    """A solver for the codes s that minimise ‖z − Ψs‖² + Σⱼ l2ⱼ sⱼ² + eps‖s‖₁.

    Every code meets its optimality conditions to within 1e-6 · eps, unless that is below the
    rounding error of the conditions themselves. Equal atoms share their coefficient equally.

    Parameters
    ----------
    atoms : (n, d)
        The columns of Ψ, as rows.
    l2 : float or (n,)
        The penalty on the squared coefficients. Above 0, the problem is the elastic net.
    """

    def __init__(self, atoms: Array, l2: float | Array = 0.0) -> None:
        atoms = as_rows(atoms, "atoms")
        self.n_atoms, self.n_features = atoms.shape
        penalties = np.broadcast_to(as_penalties(l2, "l2"), self.n_atoms)
        distinct, shares = merge_duplicates(atoms, penalties)
        ridge = penalties[distinct] / np.diff(shares.indptr)
        problem, lengths, self._longest = _scaled_problem(atoms[distinct], ridge)
        shares.data /= np.repeat(lengths, np.diff(shares.indptr))
        self._shares = shares
        self._method = (
            GramPaths(problem) if len(distinct) <= MAX_GRAM_ATOMS else WorkingSets(problem)
        )

    def without(self, excluded: Bools) -> "Lasso":
        """Return a solver that gives no weight to some atoms, and reuses this one's Gram matrix.

        `excluded` is an (n,) mask. Those atoms get a penalty that no correlation can overcome, and
        their duplicates take their shares. It is valid only for a solver with no l2.
        """
        solver = copy(self)
        shares = self._shares.copy()
        problem = self._method.problem
        shares.data[excluded[shares.indices]] = 0
        shares.eliminate_zeros()
        counts = np.diff(shares.indptr)
        shares.data *= np.repeat(np.diff(self._shares.indptr) / np.maximum(counts, 1), counts)
        problem = problem._replace(weight=np.where(counts > 0, problem.weight, MAX_WEIGHT))
        solver._shares = shares
        if isinstance(self._method, GramPaths):
            solver._method = copy(self._method)
            solver._method.problem = problem
        else:
            solver._method = WorkingSets(problem)
        return solver

    def solve(self, queries: Array, eps: Sequence[float]) -> list[csr_array]:
        """Return the (q, n) codes of the (q, d) `queries`, one sparse matrix for each `eps`."""
        queries = as_rows(queries, "queries", self.n_features)
        rising, positions = np.unique(as_penalties(eps, "eps"), return_inverse=True)
        if not (len(queries) and len(positions) and self._shares.nnz):
            return [csr_array((len(queries), self.n_atoms)) for _ in positions]
        parts = [
            self._solve_batch(queries[rows], rising[::-1])
            for rows in batches(len(queries), self._method.batch_size)
        ]
        return [self._join([part[-1 - position] for part in parts]) for position in positions]

    def _solve_batch(self, queries: Floats, falling: Floats) -> list[csr_array]:
        """Return the codes over the distinct, scaled atoms, for each `falling` value of eps."""
        units, lengths = unit_rows(queries)
        # Every code is zero from level 1 up.
        levels = np.minimum(falling / (2 * self._longest * lengths[:, None]), 2.0)
        codes = self._method.solve(units, levels)
        codes.data *= np.repeat(np.tile(lengths, len(falling)), np.diff(codes.indptr))
        return [codes[rows] for rows in batches(codes.shape[0], len(queries))]

    def _join(self, parts: list[csr_array]) -> csr_array:
        """Stack the batches' codes, and turn them into codes over the original atoms."""
        codes = vstack(parts, format="csr") @ self._shares
        codes.sort_indices()
        return codes


class GramPaths:
    """The lasso on a dictionary whose Gram matrix fits in memory."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.atoms = problem.atoms.astype(np.float32)
        n = len(self.atoms)
        self.batch_size = int(np.clip(2**20 // max(n, 1), 512, 2048))
        self.gram = aligned_zeros(n, n, np.float32)
        np.matmul(self.atoms, self.atoms.T, out=self.gram[:, :n])

    def solve(self, queries: Floats, levels: Floats) -> csr_array:
        """Return the codes of (q, d) unit `queries` at their (q, n_levels) falling `levels`.

        The result is (n_levels · q, n), and query i at level l is its row l·q + i.
        """
        shape = (levels.size, self.problem.capacity)
        codes = Codes(np.empty(levels.size, np.int64), np.empty(shape, np.int64), np.empty(shape))
        starts = queries.astype(np.float32) @ self.atoms.T
        follow_paths(self.problem, self.gram, starts, queries, levels, codes)
        if FAILED not in codes.size:
            return sparse_rows(*codes, len(self.atoms))
        rows = []
        for row, level in enumerate(levels.T.flat):
            size = codes.size[row]
            if size == FAILED:
                query = queries[row % len(queries)]
                rows.append(solve_by_fallback(self.problem, query, float(level)))
            else:
                rows.append((codes.members[row, :size], codes.value[row, :size]))
        return stacked_rows(rows, len(self.atoms))


def _scaled_problem(atoms: Floats, ridge: Floats) -> tuple[Problem, Floats, float]:
    """Return the problem over atoms of unit length, the atoms' (n,) lengths, and the longest.

    The weights are about 1 or more. `atoms` is scaled in place.
    """
    n, d = atoms.shape
    # A step costs the square of the support's size, and one of Newton's method only the size.
    limit = max(4 * d, 200) if ridge.all() else n
    capacity = min(n, d + int(np.count_nonzero(ridge)), limit + N_NOMINEES + 1)
    lengths = np.sqrt(squared_norms(atoms) + ridge)
    longest = lengths.max(initial=0.0)
    atoms /= lengths[:, None]
    # A function of the atom alone, so that the order of the atoms decides nothing.
    jitter = np.sin(1000 * np.abs(fingerprints(atoms)))
    weight = np.minimum(longest / lengths, MAX_WEIGHT) * (1 + TIE_BREAK * jitter)
    return Problem(atoms, ridge / lengths**2, weight, capacity, limit), lengths, longest
