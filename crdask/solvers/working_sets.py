"""The lasso on a dictionary too large for its Gram matrix.

Each query is solved over a small pool of atoms. One single-precision product then checks a whole
batch of queries against every atom, and picks their next pools.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, vstack

from crdask.arrays import Floats, Ints
from crdask.solvers.active_set import DOUBLE, SINGLE, Problem, improve
from crdask.solvers.compiled import kernel

# A pool takes about h·ln(h) atoms, where h, the number of hands, is at least this.
MIN_HANDS = 47
# After this many rounds a pool takes every atom, which ends the search for certain.
MAX_ROUNDS = 100


@dataclass
class Search:
    """A query, its code so far, and that code's residual."""

    query: Floats
    index: Ints
    value: Floats
    residual: Floats


class WorkingSets:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.atoms = problem.atoms.astype(np.float32)
        self.weight = problem.weight.astype(np.float32)
        self.batch_size = int(np.clip(2**23 // len(self.atoms), 16, 256))

    def solve(self, queries: Floats, levels: Floats) -> csr_array:
        """Codes of unit queries at their falling levels (q, n_levels), level after level."""
        searches = [Search(query, np.empty(0, np.int64), np.empty(0), query) for query in queries]
        correlations = np.empty((len(queries), len(self.atoms)), np.float32)
        codes = []
        for stop in levels.T:
            self._converge(list(zip(searches, stop, strict=True)), correlations)
            codes.append(self._gather(searches))
        return vstack(codes, format="csr")

    def _converge(self, pending: list[tuple[Search, float]], correlations: Floats) -> None:
        rounds = 0
        while pending:
            residuals = np.array([search.residual for search, _ in pending], np.float32)
            rows = np.matmul(residuals, self.atoms.T, out=correlations[: len(pending)])
            rounds += 1
            pending = [
                (search, level)
                for (search, level), row in zip(pending, rows, strict=True)
                if not self._advance(search, level, row, rounds > MAX_ROUNDS)
            ]

    def _advance(self, search: Search, level: float, correlations: Floats, last: bool) -> bool:
        """Solve over a new pool, and say whether every atom outside it is sure to be optimal."""
        before = search.residual
        error = (len(before) + 8) * SINGLE * np.sqrt(before @ before) + 1024 * DOUBLE
        margin = np.inf if last else 2 * error
        pool, cut = _shortlist(correlations, self.weight, level, search.index, margin)
        problem = self.problem._replace(capacity=min(self.problem.capacity, len(pool)))
        search.index, search.value, search.residual = improve(
            problem, search.query, level, pool, search.index, search.value
        )
        moved = np.linalg.norm(search.residual - before)
        return bool(cut + error + moved <= 0 or len(pool) == len(correlations))

    def _gather(self, searches: list[Search]) -> csr_array:
        starts = np.cumsum([0] + [len(search.index) for search in searches])
        index = np.concatenate([search.index for search in searches])
        value = np.concatenate([search.value for search in searches])
        return csr_array((value, index, starts), shape=(len(searches), len(self.atoms)))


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
    hands = min(max(MIN_HANDS, len(support) | 1), n)
    best = np.full(hands, -np.inf, np.float32)
    for first in range(0, n - hands + 1, hands):
        dealt = violations[first:]
        for i in range(hands):
            best[i] = max(best[i], dealt[i])
    cut = best.min() if best.min() > margin else min(best.min(), -margin)
    for j in support:
        violations[j] = np.inf
    pool, size = np.empty(n, np.int64), 0
    for j in range(n):
        if violations[j] >= cut:
            pool[size], size = j, size + 1
    return pool[:size], cut
