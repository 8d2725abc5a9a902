"""The lasso over a dictionary and the identity, which is the code of robust SRC."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.sparse import block_diag, csr_array, diags_array, eye_array, vstack

from crdask.arrays import Array, Floats
from crdask.solvers.lasso import Lasso
from crdask.solvers.robust.huber import huber_lasso
from crdask.solvers.rows import as_penalties, as_rows, merge_duplicates, stacked_rows, unit_rows

# With fewer features than this, or more atoms in use, the general solver is about as fast.
MIN_FEATURES = 256
MAX_MEMBERS = 160


class RobustLasso:
    """A solver for the codes s and errors e that minimise ‖z − Ψs − e‖² + eps(‖s‖₁ + ‖e‖₁).

    It gives the answers of `Lasso` over [Ψ, I], with the same guarantees. It eliminates the errors
    where that pays, and leaves to `Lasso` any query for which it cannot certify a single optimum.

    Parameters
    ----------
    atoms : (n, d)
        The columns of Ψ, as rows.
    """

    def __init__(self, atoms: Array) -> None:
        self._atoms = as_rows(atoms, "atoms")
        distinct, shares = merge_duplicates(self._atoms, np.zeros(len(self._atoms)))
        self._units, self._lengths = unit_rows(self._atoms[distinct])
        blocks = [diags_array(1 / self._lengths) @ shares, eye_array(self._atoms.shape[1])]
        self._shares = csr_array(block_diag(blocks))

    @cached_property
    def _general(self) -> Lasso:
        """The solver over [Ψ, I], whose Gram matrix is built only if some query needs it."""
        return Lasso(np.vstack([self._atoms, np.eye(self._atoms.shape[1])]))

    def solve(self, queries: Array, eps: Sequence[float]) -> list[csr_array]:
        """Return [s, e] for the (q, d) `queries`, as a (q, n + d) sparse matrix for each `eps`."""
        n_features = self._atoms.shape[1]
        queries = as_rows(queries, "queries", n_features)
        penalties = as_penalties(eps, "eps")
        if n_features < MIN_FEATURES or not (len(queries) and len(self._units) and penalties.all()):
            return self._general.solve(queries, eps)
        return [self._solve_at(queries, penalty) for penalty in penalties.tolist()]

    def _solve_at(self, queries: Floats, eps: float) -> csr_array:
        """Return the codes and errors at one `eps`."""
        n_distinct, n_features = self._units.shape
        level = eps / 2
        penalties = level / self._lengths
        capacity = min(MAX_MEMBERS, n_features // 4)
        rows = []
        is_solved = np.empty(len(queries), bool)
        for index, query in enumerate(queries):
            is_solved[index], members, values, residual = huber_lasso(
                self._units, penalties, query, level, capacity
            )
            errors = residual - np.clip(residual, -level, level)
            wrong = np.flatnonzero(errors)
            rows.append((np.append(members, n_distinct + wrong), np.append(values, errors[wrong])))
        codes = stacked_rows(rows, n_distinct + n_features) @ self._shares
        if not is_solved.all():
            (others,) = self._general.solve(queries[~is_solved], [eps])
            order = np.argsort(np.argsort(~is_solved, kind="stable"))
            codes = vstack([codes[is_solved], others], format="csr")[order]
        codes.sort_indices()
        return codes
