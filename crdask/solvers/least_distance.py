"""The lasso's last resort: slow, but stable however nearly dependent the atoms are.

The optimal residual is the point nearest to z at which no atom's correlation exceeds its penalty.
That is a least-distance problem, and one non-negative least squares by orthogonal factors solves
it, with the code as its multipliers. ΨᵀΨ, which squares the condition number, is never formed.
"""

import numpy as np
from scipy.optimize import nnls

from crdask.arrays import Floats, Ints
from crdask.solvers.active_set import DOUBLE, Problem


def solve_stably(problem: Problem, query: Floats, level: float) -> tuple[Ints, Floats]:
    """The atoms and coefficients of a unit query's code. The pool only grows, so this ends."""
    pool, code = np.empty(0, np.int64), np.empty(0)
    while True:
        residual = query - code @ problem.atoms[pool]
        violations = np.abs(problem.atoms @ residual) - level * problem.weight
        violations[pool] = 0.0
        worst = np.argsort(-violations)[: 256 + len(pool)]
        if not violations[worst[0]] > DOUBLE:
            return pool[code != 0], code[code != 0]
        pool = np.concatenate([pool, worst[violations[worst] > DOUBLE]])
        code = _solve_over(problem, pool, query, level)


def _solve_over(problem: Problem, pool: Ints, query: Floats, level: float) -> Floats:
    ridge = problem.ridge[pool]
    atoms = np.vstack([problem.atoms[pool].T, np.diag(np.sqrt(ridge))[ridge > 0]])
    correlations, penalties = problem.atoms[pool] @ query, level * problem.weight[pool]
    # Each atom comes twice, once for each sign of its coefficient.
    excess = np.concatenate([correlations - penalties, -correlations - penalties])
    system = np.vstack([np.hstack([atoms, -atoms]), excess])
    target = np.append(np.zeros(len(atoms)), 1.0)
    multipliers, _ = nnls(system, target, maxiter=100 * sum(system.shape))
    positive, negative = np.split(multipliers / (1 - excess @ multipliers), 2)
    return np.asarray(positive - negative)
