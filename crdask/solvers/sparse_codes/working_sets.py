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

# A pool takes about h·ln(h) atoms, where h, the number of buckets, is at least this.
MIN_BUCKETS = 47
# Far more than a search needs unless rounding keeps it going.
MAX_ROUNDS = 200


@dataclass
class WorkingSetState:
    """The state of one query's search.

    Attributes
    ----------
    query, residual : (d,)
        The query, and the residual of its code so far.
    members, value : (n_used,)
        That code's atoms and coefficients.
    level, rounds, is_optimal
        The level being solved for, the pools tried at it, and whether the code is certified.
    """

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
        """Return the codes of (q, d) unit `queries` at their (q, n_levels) falling `levels`.

        The result is (n_levels · q, n), and query i at level l is its row l·q + i.
        """
        searches = [
            WorkingSetState(query, np.empty(0, np.int64), np.empty(0), query) for query in queries
        ]
        correlations = np.empty((len(queries), len(self.atoms)), np.float32)
        codes: list[tuple[Ints, Floats]] = []
        for query_levels in levels.T:
            for search, level in zip(searches, query_levels, strict=True):
                search.level = level
                search.rounds = 0
                search.is_optimal = False
            self._run(searches, correlations)
            codes += [self._code(search) for search in searches]
        return stacked_rows(codes, len(self.atoms))

    def _run(self, searches: list[WorkingSetState], correlations: Floats) -> None:
        """Advance the searches until each is optimal or has used up its rounds."""
        while True:
            searches = [s for s in searches if not s.is_optimal and s.rounds < MAX_ROUNDS]
            if not searches:
                return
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
        search.members = members
        search.value = value
        search.residual = residual
        moved = np.linalg.norm(search.residual - before)
        search.is_optimal = bool(cut + error + moved <= 0 or len(pool) == len(correlations))
        search.rounds += 1

    def _code(self, search: WorkingSetState) -> tuple[Ints, Floats]:
        """Return the atoms and coefficients of a search's code, by the fallback if it failed."""
        if search.is_optimal:
            return search.members, search.value
        return solve_by_fallback(self.problem, search.query, search.level)


@kernel
def _shortlist(
    correlations: Floats, weight: Floats, level: float, support: Ints, margin: float
) -> tuple[Ints, float]:
    """Return a pool of the support and the worst violators, and a bound on all other violations.

    The atoms are dealt into buckets, and the cut is the least of the buckets' maxima, which needs
    no sort. Unless the cut is above the margin it goes below −margin, to take in every doubtful
    atom. `correlations` is overwritten.
    """
    n = len(correlations)
    violations = correlations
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
    pool = np.empty(n, np.int64)
    size = 0
    for j in range(n):
        if violations[j] >= cut:
            pool[size] = j
            size += 1
    return pool[:size], cut
