"""The stack's objective, and Newton's method for it."""

from dataclasses import dataclass

import numpy as np
import scipy

from crdask.arrays import Floats, Ints

MAX_STEPS = 100
# The search ends when a step predicts a smaller decrease than this. What it leaves is far smaller.
TOLERANCE = 1e-8
# The most candidates of no weight that one step considers.
MAX_ENTERING = 8
# Up to this many classes, the step for the intercepts is solved exactly.
FEW_CLASSES = 128
# With more, it is solved to this relative residual.
SUBSPACE_TOLERANCE = 1e-2


@dataclass(frozen=True, eq=False)
class LogLoss:
    """The penalised log-loss of a softmax over weighted candidates.

    Its parameters θ are the candidates' weights w ≥ 0, followed by the classes' intercepts b:

        Σᵢ weightᵢ·(−log softmax(Σₜ wₜ·factorₜ·advantageₜᵢ + b)[labelᵢ]) + Σⱼ ridgeⱼ·(θⱼ − centreⱼ)²

    Attributes
    ----------
    advantages : (n_candidates, n_classes, n_samples)
        How much each candidate favours each class. Samples come last, so that sums over the few
        classes run along whole rows.
    true_advantages : (n_candidates, n_samples)
        The advantage of each sample's true class.
    factors : (n_candidates,)
        What brings each candidate to a common scale.
    labels, weights : (n_samples,)
        Each sample's class, and its weight in the loss.
    ridge, centre : (n_candidates + n_classes,)
        The strength of each parameter's penalty, and the value that it pulls towards.
    probabilities : (n_classes, n_samples)
        Work space, in which `evaluate` leaves the softmax that `newton_step` reads.
    """

    advantages: Floats
    true_advantages: Floats
    factors: Floats
    labels: Ints
    weights: Floats
    ridge: Floats
    centre: Floats
    probabilities: Floats

    def evaluate(self, parameters: Floats) -> float:
        """Return the loss at `parameters`, and update `probabilities`."""
        from crdask.solvers.blends import softmax

        mix, intercepts = np.split(parameters, [len(self.advantages)])
        mix = mix * self.factors
        losses = softmax(self.advantages, mix, intercepts, self.probabilities)
        losses -= mix @ self.true_advantages + intercepts[self.labels]
        return float(self.weights @ losses + self.ridge @ (parameters - self.centre) ** 2)

    def newton_step(self, parameters: Floats) -> tuple[Floats, float]:
        """Return a Newton step that keeps w ≥ 0, and the decrease that its slope predicts.

        `evaluate` must last have been called with the same `parameters`. Most candidates end with
        no weight, so the step moves only those that have some, and a few more.
        """
        from crdask.solvers.blends import covariances, expectations

        n_candidates = len(self.advantages)
        weights = self.weights
        means = expectations(self.advantages, self.probabilities)
        masses = self.probabilities @ weights
        gradient = 2 * self.ridge * (parameters - self.centre)
        gradient[:n_candidates] += (means @ weights - self.true_advantages @ weights) * self.factors
        gradient[n_candidates:] += masses - np.bincount(self.labels, weights, len(masses))

        # The Hessian's blocks among the free weights, and between the intercepts and those.
        free = _free_candidates(parameters[:n_candidates], gradient[:n_candidates])
        among, cross = covariances(self.advantages, self.probabilities, weights, means, free)
        factors = self.factors[free]
        among = among * np.outer(factors, factors) + np.diag(2 * self.ridge[free])
        cross *= factors

        # The intercepts have no bounds, so a Schur complement eliminates them.
        solved = self._solve_intercepts(masses, np.column_stack([cross, gradient[n_candidates:]]))
        step = np.zeros(len(parameters))
        step[free] = _bounded_step(
            parameters[free],
            gradient[free] - cross.T @ solved[:, -1],
            among - cross.T @ solved[:, :-1],
        )
        step[n_candidates:] = -solved @ np.append(step[free], 1)
        return step, -float(gradient @ step)

    def _solve_intercepts(self, masses: Floats, right_sides: Floats) -> Floats:
        """Return H⁻¹·right_sides, where H is the intercepts' block of the Hessian."""
        diagonal = masses + 2 * self.ridge[len(self.advantages) :]
        if len(diagonal) > FEW_CLASSES:
            roots = np.multiply(self.probabilities, np.sqrt(self.weights), dtype=np.float32)
            return _solve_in_subspace(diagonal, roots, right_sides)
        roots = self.probabilities * np.sqrt(self.weights)
        return np.linalg.solve(np.diag(diagonal) - roots @ roots.T, right_sides)


def _free_candidates(mix: Floats, gradient: Floats) -> Ints:
    """Return the candidates that have weight, and a few along which the loss falls fastest."""
    slopes = np.where(mix > 0, -np.inf, gradient)
    free = np.argsort(slopes, kind="stable")[: np.count_nonzero(mix) + MAX_ENTERING]
    return free[slopes[free] < 0]


def _solve_in_subspace(diagonal: Floats, roots: Floats, right_sides: Floats) -> Floats:
    """Return roughly (diag(diagonal) − roots·rootsᵀ)⁻¹·right_sides, without forming that matrix.

    The answer is exact within a subspace, which grows by the preconditioned residuals. All right
    sides share the subspace, so a Schur complement made from the answer stays positive definite.
    """
    basis = np.empty((len(right_sides), 0))
    residuals = right_sides
    allowed = SUBSPACE_TOLERANCE * np.linalg.norm(right_sides, axis=0)
    scaling = (diagonal - np.einsum("kn,kn->k", roots, roots)).clip(1e-6 * diagonal)[:, None]
    while True:
        basis = np.linalg.qr(np.hstack([basis, residuals / scaling]))[0]
        images = diagonal[:, None] * basis - roots @ (roots.T @ basis.astype(roots.dtype))
        coordinates = np.linalg.solve(basis.T @ images, basis.T @ right_sides)
        residuals = right_sides - images @ coordinates
        spans_all = len(coordinates) == len(right_sides)
        if spans_all or (np.linalg.norm(residuals, axis=0) <= allowed).all():
            return np.asarray(basis @ coordinates)


def _bounded_step(start: Floats, gradient: Floats, hessian: Floats) -> Floats:
    """Return the step from `start` to the non-negative minimum of a quadratic."""
    if not len(start):
        return start
    lower = np.linalg.cholesky(hessian)
    target = lower.T @ start - np.linalg.solve(lower, gradient)
    return np.asarray(scipy.optimize.nnls(lower.T, target, maxiter=30 * len(start))[0] - start)


def minimise(loss: LogLoss, parameters: Floats) -> Floats:
    """Return the parameters of least `loss`, by damped Newton steps from `parameters`."""
    value = loss.evaluate(parameters)
    for _ in range(MAX_STEPS):
        step, decrease = loss.newton_step(parameters)
        if decrease < TOLERANCE:
            return parameters + step
        trial = loss.evaluate(parameters + step)
        while trial > value - 1e-4 * decrease:  # Armijo's rule
            step = step / 2
            decrease = decrease / 2
            if decrease < TOLERANCE:
                return parameters
            trial = loss.evaluate(parameters + step)
        parameters = parameters + step
        value = trial
    return parameters
