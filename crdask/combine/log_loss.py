"""The stack's objective, and Newton's method for it."""

from dataclasses import dataclass

import numpy as np
import scipy

from crdask.arrays import Floats, Ints

MAX_STEPS = 100
TOLERANCE = 1e-8  # of the fall that the last step promises; what it leaves is far smaller
ENTERING = 8  # the most candidates of no weight that one step considers
FEW_CLASSES = 128
LOOSENESS = 1e-2  # the relative residual to which a step for many intercepts is solved


@dataclass(frozen=True, eq=False)
class LogLoss:
    """Σ weight·(−log softmax(Σₜ wₜ·factorₜ·evidenceₜ + b)[label]) + Σ ridge·(parameter − centre)².

    validation_scores : (n_candidates, n_classes, n_samples); samples come last so that sums
        over the few
        classes run along whole rows. The parameters are w followed by b.
    truth : (n_candidates, n_samples), the evidence for each sample's own class.
    chances : (n_classes, n_samples), where `at` leaves the probabilities that `step` reads.
    """

    validation_scores: Floats
    truth: Floats
    factors: Floats
    labels: Ints
    weights: Floats
    ridge: Floats
    centre: Floats
    chances: Floats

    def at(self, parameters: Floats) -> float:
        from crdask.solvers.blends import softmax

        mix, intercepts = np.split(parameters, [len(self.validation_scores)])
        mix = mix * self.factors
        losses = softmax(self.validation_scores, mix, intercepts, self.chances)
        losses -= mix @ self.truth + intercepts[self.labels]
        return float(self.weights @ losses + self.ridge @ (parameters - self.centre) ** 2)

    def step(self, parameters: Floats) -> tuple[Floats, float]:
        """Newton's step, which keeps w non-negative, and the fall that its slope promises.

        Most candidates end with no weight, so it moves only those that have some, and a few more.
        """
        from crdask.solvers.blends import covariances, expectations

        count, weights = len(self.validation_scores), self.weights
        means, masses = expectations(self.validation_scores, self.chances), self.chances @ weights
        gradient = 2 * self.ridge * (parameters - self.centre)
        gradient[:count] += (means @ weights - self.truth @ weights) * self.factors
        gradient[count:] += masses - np.bincount(self.labels, weights, len(masses))
        urges = np.where(parameters[:count] > 0, -np.inf, gradient[:count])
        free = np.argsort(urges, kind="stable")[: np.count_nonzero(parameters[:count]) + ENTERING]
        free = free[urges[free] < 0]
        among, cross = covariances(self.validation_scores, self.chances, weights, means, free)
        factors = self.factors[free]
        among = among * np.outer(factors, factors) + np.diag(2 * self.ridge[free])
        cross *= factors
        solved = self._solve_intercepts(masses, np.column_stack([cross, gradient[count:]]))
        step = np.zeros(len(parameters))
        step[free] = bounded_step(
            parameters[free],
            gradient[free] - cross.T @ solved[:, -1],
            among - cross.T @ solved[:, :-1],
        )
        step[count:] = -solved @ np.append(step[free], 1)
        return step, -float(gradient @ step)

    def _solve_intercepts(self, masses: Floats, sides: Floats) -> Floats:
        """H⁻¹·sides, for the intercepts' block of the Hessian."""
        diagonal = masses + 2 * self.ridge[len(self.validation_scores) :]
        if len(diagonal) > FEW_CLASSES:
            roots = np.multiply(self.chances, np.sqrt(self.weights), dtype=np.float32)
            return solve_in_subspace(diagonal, roots, sides)
        roots = self.chances * np.sqrt(self.weights)
        return np.linalg.solve(np.diag(diagonal) - roots @ roots.T, sides)


def solve_in_subspace(diagonal: Floats, roots: Floats, sides: Floats) -> Floats:
    """Roughly (diag(diagonal) − roots·rootsᵀ)⁻¹·sides, without forming that matrix.

    It is exact within a subspace, which grows by the preconditioned residuals. All sides share the
    subspace, so a Schur complement that is made from the answer stays positive definite.
    """
    basis, residuals = np.empty((len(sides), 0)), sides
    allowed = LOOSENESS * np.linalg.norm(sides, axis=0)
    scaling = (diagonal - np.einsum("kn,kn->k", roots, roots)).clip(1e-6 * diagonal)[:, None]
    while True:
        basis = np.linalg.qr(np.hstack([basis, residuals / scaling]))[0]
        images = diagonal[:, None] * basis - roots @ (roots.T @ basis.astype(roots.dtype))
        mix = np.linalg.solve(basis.T @ images, basis.T @ sides)
        residuals = sides - images @ mix
        if len(mix) == len(sides) or (np.linalg.norm(residuals, axis=0) <= allowed).all():
            return np.asarray(basis @ mix)


def bounded_step(start: Floats, gradient: Floats, hessian: Floats) -> Floats:
    """To the non-negative minimum of a quadratic."""
    if not len(start):
        return start
    lower = np.linalg.cholesky(hessian)
    target = lower.T @ start - np.linalg.solve(lower, gradient)
    return np.asarray(scipy.optimize.nnls(lower.T, target, maxiter=30 * len(start))[0] - start)


def minimise(loss: LogLoss, parameters: Floats) -> Floats:
    value = loss.at(parameters)
    for _ in range(MAX_STEPS):
        step, promised = loss.step(parameters)
        if promised < TOLERANCE:
            return parameters + step
        while (trial := loss.at(parameters + step)) > value - 1e-4 * promised:
            step, promised = step / 2, promised / 2
            if promised < TOLERANCE:
                return parameters
        parameters, value = parameters + step, trial
    return parameters
