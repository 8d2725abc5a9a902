"""The lasso on a dictionary whose Gram matrix fits in memory."""

import numpy as np

from crdask.arrays import Floats
from crdask.solvers.lanes import aligned_zeros
from crdask.solvers.sparse_codes.active_set.exact import improve
from crdask.solvers.sparse_codes.active_set.homotopy import follow_paths
from crdask.solvers.sparse_codes.active_set.problem import (
    Codes,
    Problem,
    aligned,
    empty_codes,
    round_up,
    start_from,
)
from crdask.solvers.sparse_codes.active_set.sketch import BLOCK
from crdask.solvers.sparse_codes.active_set.support import support_arrays
from crdask.solvers.sparse_codes.active_set.tiles import multiply, product_space, tiled
from crdask.solvers.sparse_codes.active_set.violators import scan_arrays


class GramPaths:
    """The lasso on a Gram matrix in single precision, which serves a `problem` of any weights."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        atoms = problem.atoms.astype(np.float32)
        n = len(atoms)
        self.width = round_up(n, BLOCK)
        self.batch_size = int(np.clip(2**20 // max(n, 1), 512, 2048))
        self.tiles = tiled(atoms)
        self.gram = aligned_zeros(n, self.width, np.float32)
        np.matmul(atoms, atoms.T, out=self.gram[:, :n])

    def solve(self, queries: Floats, levels: Floats) -> Codes:
        """Return the codes of (q, d) unit `queries` at their (q, n_levels) falling `levels`.

        Query i at level l is row l·q + i. A few codes may be left unsolved.
        """
        problem = self.problem
        weight = np.zeros(self.width, np.float32)
        weight[: len(problem.atoms)] = problem.weight
        starts = product_space(len(queries), self.width)
        multiply(queries, self.tiles, starts)
        codes = empty_codes(problem, levels.size)
        arrays = (
            support_arrays(problem, np.float32),
            scan_arrays(problem, self.width),
            aligned((queries.shape[1] + problem.capacity + 4,), np.float64),
        )
        follow_paths(problem, (self.gram, weight, starts), queries, levels, codes, arrays)
        if not codes.solved.all():
            self._continue_exactly(queries, levels, codes)
        return codes

    def _continue_exactly(self, queries: Floats, levels: Floats, codes: Codes) -> None:
        """Continue in double precision the paths for which the sketch was too coarse."""
        n = len(self.problem.atoms)
        stopped = ~codes.solved.reshape(-1, len(queries))
        for index in np.flatnonzero(stopped.any(axis=1)):
            first = index * len(queries)
            if index:
                unreached = first + np.flatnonzero(stopped[index - 1])
                start_from(codes, unreached, unreached - len(queries))
            paths = np.flatnonzero(stopped[index])
            pools = np.arange(n, dtype=np.int32), np.tile([0, n], (len(paths), 1))
            improve(self.problem, queries[paths], levels[paths, index], pools, codes, first + paths)
