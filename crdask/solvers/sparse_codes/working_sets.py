"""The lasso on a dictionary too large for its Gram matrix.

Each query is solved over a small pool of atoms. One single-precision product then checks a whole
batch of queries against every atom, and picks their next pools.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from crdask.arrays import Floats, Ints
from crdask.solvers.compiled import kernel
from crdask.solvers.rows import stacked_rows
from crdask.solvers.sparse_codes.active_set.exact import improve
from crdask.solvers.sparse_codes.active_set.problem import EPS32, EPS64, Problem
from crdask.solvers.sparse_codes.fallbacks import solve_by_fallback

# A pool takes about h·ln(h) atoms, where h, the number of hands, is at least this.
MIN_BUCKETS = 47
# Far more than a search needs unless rounding has the upper hand.
MAX_ROUNDS = 200


@dataclass
class WorkingSetState:
    """A query, its code so far, and that code's residual."""

    query: Floats
    members: Ints
    value: Floats
    residual: Floats
    level: float = 1.0
    rounds: int = 0
    is_optimal: bool = False


class WorkingSets:
    """The lasso in memory proportional to the dictionary's own."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.atoms = problem.atoms.astype(np.float32)
        self.weight = problem.weight.astype(np.float32)
        self.batch_size = int(np.clip(2**23 // len(self.atoms), 16, 256))

    def solve(self, queries: Floats, levels: Floats) -> csr_array:
        """Codes of unit queries at their falling levels (q, n_levels), level after level."""
        searches = [
            WorkingSetState(query, np.empty(0, np.int64), np.empty(0), query) for query in queries
        ]
        correlations = np.empty((len(queries), len(self.atoms)), np.float32)
        codes: list[tuple[Ints, Floats]] = []
        for query_levels in levels.T:
            for search, level in zip(searches, query_levels, strict=True):
                search.level, search.rounds, search.is_optimal = level, 0, False
            self._run(searches, correlations)
            codes += [self._code(search) for search in searches]
        return stacked_rows(codes, len(self.atoms))

    def _run(self, searches: list[WorkingSetState], correlations: Floats) -> None:
        while searches := [s for s in searches if not s.is_optimal and s.rounds < MAX_ROUNDS]:
            residuals = np.array([search.residual for search in searches], np.float32)
            rows = np.matmul(residuals, self.atoms.T, out=correlations[: len(searches)])
            for search, row in zip(searches, rows, strict=True):
                self._advance(search, row)

    def _advance(self, search: WorkingSetState, correlations: Floats) -> None:
        """Solve over a new pool, and see whether every atom outside it is sure to be optimal."""
        before = search.residual
        error = (len(before) + 8) * EPS32 * float(np.linalg.norm(before)) + 1024 * EPS64
        pool, cut = _shortlist(correlations, self.weight, search.level, search.members, 2 * error)
        problem = self.problem._replace(capacity=min(self.problem.capacity, len(pool)))
        solved, members, value, residual = improve(
            problem, search.query, search.level, pool, search.members, search.value
        )
        if not solved:
            search.rounds = MAX_ROUNDS
            return
        search.members, search.value, search.residual = members, value, residual
        moved = np.linalg.norm(search.residual - before)
        search.is_optimal = bool(cut + error + moved <= 0 or len(pool) == len(correlations))
        search.rounds += 1

    def _code(self, search: WorkingSetState) -> tuple[Ints, Floats]:
        if search.is_optimal:
            return search.members, search.value
        return solve_by_fallback(self.problem, search.query, search.level)


@kernel
def _shortlist(
    correlations: Floats, weight: Floats, level: float, support: Ints, margin: float
) -> tuple[Ints, float]:
    """The support and the worst violators, and a cut that no other atom's violation exceeds.

    Dealing the atoms into hands and cutting at the weakest hand's best needs no sort. Unless the
    cut is above the margin it goes below −margin, to take in every doubtful atom.
    """
    n, violations = len(correlations), correlations
    for j in range(n):
        violations[j] = abs(correlations[j]) - np.float32(level) * weight[j]
    for j in support:
        violations[j] = -np.inf
    n_buckets = min(max(MIN_BUCKETS, len(support) | 1), n)
    best = np.full(n_buckets, -np.inf, np.float32)
    for first in range(0, n - n_buckets + 1, n_buckets):
        block = violations[first:]
        for i in range(n_buckets):
            best[i] = max(best[i], block[i])
    cut = best.min() if best.min() > margin else min(best.min(), -margin)
    for j in support:
        violations[j] = np.inf
    pool, size = np.empty(n, np.int64), 0
    for j in range(n):
        if violations[j] >= cut:
            pool[size], size = j, size + 1
    return pool[:size], cut
