"""The stack: non-negative weights that minimise the softmax log-loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy
from pydantic import PositiveFloat

from crdask.arrays import Floats, Ints
from crdask.combine.base import Combiner, Member, best_single
from crdask.combine.blend import Blend, Evidence

MAX_STEPS = 60
TOLERANCE = 1e-10
NOISE = 1e-6  # scores are stored as float32, so a smaller spread than this share is rounding


@dataclass(frozen=True, eq=False)
class LogLoss:
    """Σ weight·(−log softmax(Σₜ wₜ·evidenceₜ + b)[label]) + penalty·‖w‖² + shrinkage·‖b‖².

    evidence : (n_candidates, n_classes, n_samples); samples come last so that sums over the few
        classes run along whole rows. The parameters are w followed by b.
    """

    evidence: Floats
    labels: Ints
    weights: Floats
    ridge: Floats

    def at(self, parameters: Floats) -> tuple[float, Floats]:
        """The loss and the (n_classes, n_samples) probabilities."""
        count = len(self.evidence)
        logits = np.tensordot(parameters[:count], self.evidence, 1) + parameters[count:, None]
        logits -= logits.max(axis=0)
        odds = np.exp(logits)
        totals = odds.sum(axis=0)
        losses = np.log(totals) - logits[self.labels, np.arange(len(totals))]
        return float(self.weights @ losses + self.ridge @ parameters**2), odds / totals

    def slopes(self, parameters: Floats, chances: Floats) -> tuple[Floats, Floats]:
        """The gradient and the Hessian."""
        count, mass = len(self.evidence), chances * self.weights
        errors = mass.copy()
        errors[self.labels, np.arange(len(self.labels))] -= self.weights
        flat = self.evidence.reshape(count, -1)
        gradient = np.concatenate([flat @ errors.ravel(), errors.sum(axis=1)])
        root = np.sqrt(mass)
        spread = self.evidence - np.einsum("ckn,kn->cn", self.evidence, chances)[:, None]
        spread *= root
        cross = np.einsum("ckn,kn->ck", spread, root)
        rows, scaled = spread.reshape(count, -1), chances * np.sqrt(self.weights)
        among = np.diag(mass.sum(axis=1)) - scaled @ scaled.T
        hessian = np.block([[rows @ rows.T, cross], [cross.T, among]])
        return gradient + 2 * self.ridge * parameters, hessian + np.diag(2 * self.ridge)


def newton_target(parameters: Floats, gradient: Floats, hessian: Floats, count: int) -> Floats:
    """The minimum of the quadratic model, with the first `count` parameters non-negative."""
    pull = hessian @ parameters - gradient
    cross = hessian[count:, :count]
    solved = np.linalg.solve(hessian[count:, count:], np.column_stack([cross, pull[count:]]))
    lower = np.linalg.cholesky(hessian[:count, :count] - cross.T @ solved[:, :-1])
    target = np.linalg.solve(lower, pull[:count] - cross.T @ solved[:, -1])
    weights, _ = scipy.optimize.nnls(lower.T, target, maxiter=30 * count)
    return np.concatenate([weights, solved[:, -1] - solved[:, :-1] @ weights])


def minimise(loss: LogLoss, parameters: Floats) -> Floats:
    value, chances = loss.at(parameters)
    for _ in range(MAX_STEPS):
        gradient, hessian = loss.slopes(parameters, chances)
        step = newton_target(parameters, gradient, hessian, len(loss.evidence)) - parameters
        promised = -float(gradient @ step)
        if promised < TOLERANCE:
            return parameters + step
        while (trial := loss.at(parameters + step))[0] > value - 1e-4 * promised:
            step, promised = step / 2, promised / 2
            if promised < TOLERANCE:
                return parameters
        parameters, (value, chances) = parameters + step, trial
    return parameters


def fit_softmax(
    evidence: Evidence, penalty: float, shrinkage: float, near: Blend | None
) -> Blend | None:
    """The best blend, or None if no candidate's scores say anything about the labels."""
    scores = np.ascontiguousarray(evidence.scores.transpose(1, 2, 0), dtype=float)
    count, n_classes, _ = scores.shape
    sizes = np.abs(scores).max(axis=(1, 2))
    scores -= scores.mean(axis=1, keepdims=True)
    spreads = np.sqrt(np.einsum("ckn,ckn->c", scores, scores) / scores[0].size)
    factors = np.divide(1, spreads, out=np.zeros(count), where=spreads > NOISE * sizes)
    scores *= -factors[:, None, None]
    ridge = np.repeat([penalty, shrinkage], [count, n_classes])
    start = np.zeros(count + n_classes)
    if near is not None and near.sharpness and near.intercepts is not None:
        start = near.sharpness * np.concatenate([near.weights * spreads, -near.intercepts])
    best = minimise(LogLoss(scores, evidence.labels, evidence.weights, ridge), start)
    weights = np.maximum(best[:count], 0) * factors
    total = float(weights.sum())
    return Blend(weights / total, -best[count:] / total, sharpness=total) if total > 0 else None


class Stack(Combiner):
    """Non-negative weights and class intercepts of least log-loss; it yields probabilities.

    Each candidate is first scaled to a common spread. `penalty` is on the squared weights and
    `shrinkage` on the squared intercepts, both against the loss summed over the samples.
    """

    name: ClassVar[str] = "stack"

    penalty: PositiveFloat = 0.5
    shrinkage: PositiveFloat = 2.0

    def blend(self, evidence: Evidence, members: Sequence[Member], near: Blend | None) -> Blend:
        count = evidence.n_independent
        found = fit_softmax(evidence, self.penalty / count, self.shrinkage / count, near)
        return found or best_single(evidence)
