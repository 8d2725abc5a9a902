"""The lasso on a dictionary too large for its Gram matrix.

Each query is solved over a small pool of atoms. One pass in single precision then checks several
queries against every atom, and picks their next pools.
"""

import numpy as np

from crdask.arrays import Bools, Floats, Ints, batches, squared_norms
from crdask.solvers.sparse_codes.active_set.exact import improve
from crdask.solvers.sparse_codes.active_set.pools import shortlist
from crdask.solvers.sparse_codes.active_set.problem import (
    EPS32,
    EPS64,
    Codes,
    Problem,
    empty_codes,
    round_up,
    start_from,
)
from crdask.solvers.sparse_codes.active_set.tiles import (
    PASS_SIZE,
    TILE,
    multiply,
    product_space,
    tiled,
)

# A pool holds the wrong atoms at first, and a dense code over those would be work wasted. So the
# first round's level is at least this, and each round lowers it by the stride.
FIRST_LEVEL = 1 / 16
STRIDE = 2.5
# Far more than a search needs unless rounding keeps it going.
MAX_ROUNDS = 200


class WorkingSets:
    """The lasso in memory proportional to the dictionary's own, for a `problem` of any weights."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.tiles = tiled(problem.atoms)
        self.batch_size = int(np.clip(2**20 // problem.capacity, PASS_SIZE, 512))

    def solve(self, queries: Floats, levels: Floats) -> Codes:
        """Return the codes of (q, d) unit `queries` at their (q, n_levels) falling `levels`.

        Query i at level l is row l·q + i. A few codes may be left unsolved.
        """
        search = _Search(self.problem, self.tiles, queries, empty_codes(self.problem, levels.size))
        for index, level in enumerate(levels.T):
            rows = index * len(queries) + np.arange(len(queries))
            if index:
                start_from(search.codes, rows, rows - len(queries))
            search.run(level, rows)
        return search.codes


class _Search:
    """The search for a batch's codes: each query's latest residual and level, and work space."""

    def __init__(self, problem: Problem, tiles: Floats, queries: Floats, codes: Codes) -> None:
        self.problem = problem
        self.tiles = tiles
        self.queries = queries
        self.codes = codes
        self.residuals = queries.copy()
        self.reached: Floats = np.ones(len(queries))
        n = len(problem.atoms)
        self.weight = np.full(round_up(n, TILE), np.nan, np.float32)
        self.weight[:n] = problem.weight
        pass_size = min(PASS_SIZE, len(queries))
        self.correlations = product_space(pass_size, n)
        self.listed = np.empty(pass_size * n, np.int32)

    def run(self, targets: Floats, rows: Ints) -> None:
        """Improve the codes in the (q,) `rows` until each is optimal at its target, or fails.

        A code that is already optimal at a level on the way goes straight to its target.
        """
        levels = np.maximum(np.minimum(self.reached / STRIDE, FIRST_LEVEL), targets)
        self.reached = targets
        pending = np.arange(len(rows))
        for _ in range(MAX_ROUNDS):
            parts = [pending[part] for part in batches(len(pending), PASS_SIZE)]
            checks = [self._advance(part, levels[part], rows[part]) for part in parts]
            is_optimal = np.concatenate(checks)
            is_done = is_optimal & (levels[pending] == targets[pending])
            lower = np.where(is_optimal, 0.0, levels[pending] / STRIDE)
            levels[pending] = np.maximum(lower, targets[pending])
            pending = pending[self.codes.solved[rows[pending]] & ~is_done]
            if not len(pending):
                return
        self.codes.solved[rows[pending]] = False

    def _advance(self, indices: Ints, levels: Floats, rows: Ints) -> Bools:
        """Solve some queries over new pools, and return whether each code is now optimal.

        A code is optimal if every atom outside its pool was clear of the level by more than the
        estimate's error, plus the distance that the residual has moved since.
        """
        before = self.residuals[indices]
        errors = (before.shape[1] + 8) * EPS32 * np.sqrt(squared_norms(before)) + 1024 * EPS64
        pools = self.listed, np.empty((len(rows), 2), np.int64)
        cuts = np.empty(len(rows))
        multiply(before, self.tiles, self.correlations)
        shortlist(self.correlations, self.weight, levels, 2 * errors, self.codes, rows, pools, cuts)
        after = improve(self.problem, self.queries[indices], levels, pools, self.codes, rows)
        self.residuals[indices] = after
        is_optimal: Bools = cuts + errors + np.sqrt(squared_norms(after - before)) <= 0
        return is_optimal
