"""The lasso and the elastic net."""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from crdask.arrays import Array, Bools, Floats, Ints, batches, squared_norms
from crdask.solvers.rows import (
    MAX_GRAM_ATOMS,
    as_penalties,
    as_rows,
    fingerprints,
    merge_duplicates,
    unit_rows,
)
from crdask.solvers.sparse_codes.active_set.problem import (
    LONGEST_RUN,
    Codes,
    Problem,
    aligned,
    round_up,
)
from crdask.solvers.sparse_codes.active_set.violators import N_NOMINEES
from crdask.solvers.sparse_codes.fallbacks import solve_by_fallback
from crdask.solvers.sparse_codes.gram_paths import GramPaths
from crdask.solvers.sparse_codes.working_sets import WorkingSets

# Where ties leave many optimal codes, penalties that differ by this share leave one.
TIE_BREAK = 1e-8
# The weight of a penalty that no correlation can overcome.
MAX_WEIGHT = 1e30


class Entries(NamedTuple):
    """Sparse codes, one after another: the number of atoms in each, and all their coefficients."""

    sizes: Ints
    members: Ints
    values: Floats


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
        problem, lengths, self._longest = _scaled_problem(atoms, distinct, ridge)
        shares.data /= np.repeat(lengths, np.diff(shares.indptr))
        self._shares = shares
        self._has_duplicates = shares.nnz > len(distinct)
        self._method = (
            GramPaths(problem) if len(distinct) <= MAX_GRAM_ATOMS else WorkingSets(problem)
        )

    def without(self, excluded: Bools) -> "Lasso":
        """Return a solver that gives no weight to some atoms, and reuses this one's Gram matrix.

        `excluded` is an (n,) mask. Those atoms get a penalty that no correlation can overcome, and
        their duplicates take their shares. It is valid only for a solver with no l2.
        """
        shares = self._shares.copy()
        shares.data[excluded[shares.indices]] = 0
        before, after = ((matrix != 0).sum(axis=1) for matrix in (self._shares, shares))
        shares.data *= np.repeat(before / np.maximum(after, 1), np.diff(shares.indptr))
        problem = self._method.problem
        problem = problem._replace(weight=np.where(after > 0, problem.weight, MAX_WEIGHT))
        solver = copy(self)
        solver._shares = shares
        solver._method = copy(self._method)
        solver._method.problem = problem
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

    def _solve_batch(self, queries: Floats, falling: Floats) -> list[Entries]:
        """Return the codes over the distinct, scaled atoms, for each `falling` value of eps."""
        problem = self._method.problem
        units, lengths = unit_rows(queries)
        if self.n_features < problem.atoms.shape[1]:
            padded = np.zeros((len(units), problem.atoms.shape[1]))
            padded[:, : self.n_features] = units
            units = padded
        # Every code is zero from level 1 up.
        levels = np.minimum(falling / (2 * self._longest * lengths[:, None]), 2.0)
        codes = self._method.solve(units, levels)
        parts = []
        for rows, level in zip(batches(levels.size, len(queries)), levels.T, strict=True):
            part = _entries(problem, units, level, Codes._make(array[rows] for array in codes))
            parts.append(part._replace(values=part.values * np.repeat(lengths, part.sizes)))
        return parts

    def _join(self, parts: list[Entries]) -> csr_array:
        """Stack the batches' codes, and turn them into codes over the original atoms."""
        sizes, members, values = (np.concatenate(field) for field in zip(*parts, strict=True))
        starts = np.zeros(len(sizes) + 1, np.int64)
        np.cumsum(sizes, out=starts[1:])
        shares = self._shares
        if self._has_duplicates:
            codes = csr_array((values, members, starts), (len(sizes), shares.shape[0])) @ shares
        else:
            entries = values * shares.data.take(members), shares.indices.take(members), starts
            codes = csr_array(entries, (len(sizes), self.n_atoms))
            codes.eliminate_zeros()
        codes.sort_indices()
        return codes


def _entries(problem: Problem, queries: Floats, levels: Floats, codes: Codes) -> Entries:
    """Return the `codes` of the `queries` unpadded; the fallback finds those that are unsolved."""
    if codes.solved.all():
        longest = codes.size.max()
        used = np.arange(longest) < codes.size[:, None]
        return Entries(codes.size, codes.members[:, :longest][used], codes.value[:, :longest][used])
    rows = []
    for query, level, size, members, value, solved in zip(queries, levels, *codes, strict=True):
        if solved:
            rows.append((members[:size], value[:size]))
        else:
            rows.append(solve_by_fallback(problem, query, float(level)))
    members, values = zip(*rows, strict=True)
    sizes = np.array([len(code) for code in values])
    return Entries(sizes, np.concatenate(members), np.concatenate(values))


def _scaled_problem(samples: Floats, rows: Ints, ridge: Floats) -> tuple[Problem, Floats, float]:
    """Return the problem over atoms of unit length, the atoms' (n,) lengths, and the longest.

    The atoms are some `rows` of the `samples`, padded with zeros. The weights are about 1 or more.
    """
    n = len(rows)
    d = samples.shape[1]
    atoms = aligned((n, round_up(d, LONGEST_RUN)), np.float64)
    for part in batches(n, 256):  # so that no second copy is made of them all
        atoms[part, :d] = samples[rows[part]]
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
