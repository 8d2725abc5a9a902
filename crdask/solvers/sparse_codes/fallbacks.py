"""Lasso codes that the active-set method gives up on: crowded ones, and ill-conditioned ones.

Both methods here solve for the residual r, which has d unknowns however many atoms are in use.
"""

import numpy as np
from scipy.optimize import brentq, nnls

from crdask.arrays import Floats, Ints
from crdask.solvers.sparse_codes.active_set.problem import EPS64, Problem

MAX_NEWTON_STEPS = 200


def solve_by_fallback(problem: Problem, query: Floats, level: float) -> tuple[Ints, Floats]:
    """Return the code of a query that the active-set method gave up on.

    Parameters
    ----------
    problem
        The scaled atoms and their penalties.
    query : (d,)
        A query of unit length.
    level
        The factor on the weighted l1 penalty.

    Returns
    -------
    members, value : (n_used,)
        The atoms in use, and their coefficients.
    """
    code = by_newton(problem, query, level) if problem.ridge.all() else None
    if code is None:
        code = by_least_distance(problem, query, level)
    members = np.flatnonzero(code)
    return members, code[members]


def by_newton(problem: Problem, query: Floats, level: float) -> Floats | None:
    """Return a certified elastic-net code, (n,), or None if the ridge is too slight for that.

    With a ridge, sⱼ is ψⱼᵀr shrunk by its penalty and divided by ridgeⱼ. What remains is the
    equation r + Ψs = z, whose left side is the piecewise linear gradient of a convex function.
    The parameters are those of `solve_by_fallback`.
    """
    atoms = problem.atoms
    ridge = problem.ridge
    penalties = level * problem.weight

    def code_at(correlations: Floats) -> Floats:
        return np.asarray((correlations - np.clip(correlations, -penalties, penalties)) / ridge)

    def slope(share: float) -> float:
        code_term = code_at(correlations + share * change) @ change
        return float(code_term + (residual + share * step - query) @ step)

    residual = np.zeros(len(query))
    correlations = np.zeros(len(atoms))
    for _ in range(MAX_NEWTON_STEPS):
        code = code_at(correlations)
        used = np.flatnonzero(code)
        defect = query - residual - code[used] @ atoms[used]
        if np.linalg.norm(defect) <= max(1e-10 * level, 4 * EPS64 * (1 + np.abs(code).sum())):
            return code
        scaled = atoms[used] / np.sqrt(ridge[used, None])
        hessian = scaled.T @ scaled
        hessian[np.diag_indices(len(query))] += 1 + 16 * EPS64 * hessian.trace()
        step = np.linalg.solve(hessian, defect)
        change = atoms @ step
        overshoots = slope(0.0) < 0 < slope(1.0)
        share = brentq(slope, 0.0, 1.0, xtol=1e-300, rtol=1e-6, disp=False) if overshoots else 1.0
        residual = residual + share * step
        correlations = correlations + share * change
    return None


def by_least_distance(problem: Problem, query: Floats, level: float) -> Floats:
    """Return a code, (n,), found slowly, but stably however nearly dependent the atoms are.

    The optimal r is the point nearest to z at which no correlation exceeds its penalty. One
    non-negative least squares finds it, by orthogonal factors, with the code as its multipliers.
    That is done over a pool of atoms which only grows, so it ends.
    The parameters are those of `solve_by_fallback`.
    """
    pool = np.empty(0, np.int64)
    code = np.zeros(len(problem.atoms))
    while True:
        residual = query - code[pool] @ problem.atoms[pool]
        violations = np.abs(problem.atoms @ residual) - level * problem.weight
        violations[pool] = 0.0
        worst = np.argsort(-violations)[: 256 + len(pool)]
        if not violations[worst[0]] > EPS64:
            return code
        pool = np.concatenate([pool, worst[violations[worst] > EPS64]])
        code[pool] = _multipliers(problem, pool, query, level)


def _multipliers(problem: Problem, pool: Ints, query: Floats, level: float) -> Floats:
    """Return the code that is optimal over the atoms of a pool, by non-negative least squares."""
    ridge = problem.ridge[pool]
    atoms = np.vstack([problem.atoms[pool].T, np.diag(np.sqrt(ridge))[ridge > 0]])
    correlations = problem.atoms[pool] @ query
    penalties = level * problem.weight[pool]
    # Each atom comes twice, once for each sign of its coefficient.
    excess = np.concatenate([correlations - penalties, -correlations - penalties])
    system = np.vstack([np.hstack([atoms, -atoms]), excess])
    target = np.append(np.zeros(len(atoms)), 1.0)
    multipliers, _ = nnls(system, target, maxiter=100 * sum(system.shape))
    positive, negative = np.split(multipliers / (1 - excess @ multipliers), 2)
    return np.asarray(positive - negative)
