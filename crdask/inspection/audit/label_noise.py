"""The probability that a label is wrong, given the held-out scores of its sample.

A sample's true class follows a softmax p of its blended scores. With probability ε, the *error
rate*, its label was then replaced by any one of the other K − 1 classes. So the label y has the
likelihood (1 − ε) p_y + ε (1 − p_y) / (K − 1), and the second term's share of that is the
probability that it is wrong. Classes that merely overlap are explained by a flat softmax, and only
labels that contradict a sharp one raise ε.

The blend is learned under this likelihood, since an ordinary log-loss bends its weights to fit the
wrong labels.

A weak model also contradicts right labels, and sharply. But wrong labels strike samples however
they look, whereas the model's own mistakes gather on those that no class explains well, such as
faces in the dark. So the model may fail to recognise a sample, whose true class is then any of
the K. With the samples ranked by their best residual, the chance of that peaks at the poorest and
falls evenly to zero. The peak and its reach are the model's *blind spot*. The error rate, the blind
spot and the softmax's temperature are integrated out on a grid.

The constants were set on eleven data sets that `benchmarks.audit` does not use, and on random
projections of five of them. With a good model, the probabilities are accurate near 0 and 1, and
too low in between.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np
import scipy

from crdask.arrays import Floats, Ints, batches, evenly_spaced
from crdask.combine.stack import NOISE

# The prior of the error rate is a beta distribution. It is Jeffreys' near zero, and has mean 1/9.
RATE_PRIOR = (0.5, 4.0)
MAX_RATE = 0.45
N_RATES = 64
SHARPENINGS = 2 ** np.linspace(-2, 2, 17)  # the factors on the logits that are tried
# The blind spots that are tried, each as its peak and the share of the samples that it reaches.
BLIND_SPOTS = ((0.0, 1.0), *product((0.4, 1.0), (0.25, 0.5, 1.0)))
BLIND_SPOT_PRIOR = (0.91, *[0.015] * 6)  # mostly none, so that a good model keeps its power
NEGLIGIBLE = 1e-12  # a posterior probability
# Penalties on the weights' squared distance from equal weights, on the square of their sum, and on
# the squared intercepts. The scores have unit spread, and the loss is a sum over the samples.
UNEQUAL_PENALTY = 8.0
SIZE_PENALTY = 0.01
INTERCEPT_PENALTY = 4.0
MAX_STEPS = 100
MAX_FITTED_CELLS = 2**22  # of the scores that the weights are learned from
MAX_LOG_ODDS = 300.0  # keeps the odds of a label, and their square, finite
BATCH_ROWS = 4096


@dataclass(frozen=True, eq=False)
class LabelNoise:
    """A blend that predicts each sample's true class, and the estimated share of wrong labels.

    Attributes
    ----------
    weights : (n_candidates,)
    intercepts : (n_classes,)
        The logits are the intercepts less the weighted scores.
    best_residuals : (n_fitted,)
        The least weighted score of each sample that the blend was learned from, in rising order.
    rates : (N_RATES,)
        The error rates that are tried.
    posterior : (len(SHARPENINGS) * len(BLIND_SPOTS), N_RATES)
        The probability of each combination of a factor on the logits, a blind spot and an error
        rate.
    """

    weights: Floats
    intercepts: Floats
    best_residuals: Floats
    rates: Floats
    posterior: Floats

    @classmethod
    def fitted(cls, scores: Floats, labels: Ints, groups: Ints) -> Self:
        """Learn the blend and the error rate.

        Parameters
        ----------
        scores : (n_samples, n_candidates, n_classes)
            Each is from a fit that never saw its sample. With no samples, the prior is returned.
        labels : (n_samples,)
            The classes that the samples were given, some perhaps wrongly.
        groups : (n_samples,)
            Samples that share a group and a label count as one.
        """
        n_samples, n_candidates, n_classes = scores.shape
        n_independent = len(np.unique(groups.astype(np.int64) * n_classes + labels))
        worth = n_independent / max(n_samples, 1)
        some = evenly_spaced(n_samples, max(MAX_FITTED_CELLS // (n_candidates * n_classes), 1000))
        weights, intercepts = _learn_blend(scores[some], labels[some], worth)
        best_residuals = np.sort((weights @ scores[some]).min(axis=1))

        # The grid is even in the log-odds, so the prior's exponents are not less by one.
        log_odds = np.linspace(-np.log(100 * n_independent + 100), _logit(MAX_RATE), N_RATES)
        rates = scipy.special.expit(log_odds)
        rate_prior = rates ** RATE_PRIOR[0] * (1 - rates) ** RATE_PRIOR[1]
        prior = np.outer(np.tile(BLIND_SPOT_PRIOR, len(SHARPENINGS)), rate_prior)
        noise = cls(weights, intercepts, best_residuals, rates, prior / prior.sum())

        log_posterior = np.log(prior)
        for rows in batches(n_samples, BATCH_ROWS):
            chances = noise._chances(weights @ scores[rows], labels[rows])
            for row, (own, other) in zip(log_posterior, chances, strict=True):
                row += worth * np.log(np.hstack([own, other]) @ [1 - rates, rates]).sum(axis=0)
        return replace(noise, posterior=scipy.special.softmax(log_posterior))

    @property
    def rate(self) -> float:
        """The expected share of wrong labels."""
        return float(self.posterior.sum(axis=0) @ self.rates)

    def judge(self, scores: Floats, labels: Ints) -> tuple[Floats, Ints]:
        """Return the probability that each label is wrong, and the class that the scores favour.

        The `scores` and `labels` are as in `fitted`, and both results are (n_samples,).
        """
        probabilities = np.zeros(len(labels))
        favoured = np.zeros(len(labels), dtype=int)
        for rows in batches(len(labels), BATCH_ROWS):
            residuals = self.weights @ scores[rows]
            chances = self._chances(residuals, labels[rows])
            for posterior, (own, other) in zip(self.posterior, chances, strict=True):
                if posterior.sum() > NEGLIGIBLE:
                    if_right, if_wrong = (1 - self.rates) * own, self.rates * other
                    probabilities[rows] += (if_wrong / (if_right + if_wrong)) @ posterior
            logits = self.intercepts - residuals
            is_tied = logits[np.arange(len(logits)), labels[rows]] == logits.max(axis=1)
            favoured[rows] = np.where(is_tied, labels[rows], logits.argmax(axis=1))
        return probabilities.clip(max=1), favoured

    def _chances(self, residuals: Floats, labels: Ints) -> Iterator[tuple[Floats, Floats]]:
        """Yield the chance that each sample is of its label's class, and of an average other class.

        There is a pair for each row of the posterior, and both chances are (n_samples, 1). The
        `residuals` are the weighted scores, as (n_samples, n_classes).
        """
        n_classes = len(self.intercepts)
        typicality = 1 - _ranks(residuals.min(axis=1), self.best_residuals)[:, None]
        for factor in SHARPENINGS:
            against = _odds_against(factor * (self.intercepts - residuals), labels)[:, None]
            for peak, reach in BLIND_SPOTS:
                unrecognised = peak * (1 - typicality / reach).clip(min=0)
                own, guess = (1 - unrecognised) / (1 + against), unrecognised / n_classes
                yield own + guess, own * against / (n_classes - 1) + guess


def _logit(probability: float) -> float:
    return float(scipy.special.logit(probability))


def _ranks(values: Floats, ordered: Floats) -> Floats:
    """Return the share of the `ordered` values that is below each of `values`; ties count half."""
    below, up_to = ordered.searchsorted(values, "left"), ordered.searchsorted(values, "right")
    return np.asarray((below + up_to) / (2 * max(len(ordered), 1)))


def _odds_against(logits: Floats, labels: Ints) -> Floats:
    """Return the odds that the softmax of each row of `logits` gives against its label."""
    given = np.arange(len(labels)), labels
    odds = np.exp((logits - logits[given][:, None]).clip(-MAX_LOG_ODDS, MAX_LOG_ODDS))
    odds[given] = 0
    return np.asarray(odds.sum(axis=1))


def _learn_blend(scores: Floats, labels: Ints, worth: float) -> tuple[Floats, Floats]:
    """Return the weights and intercepts of greatest likelihood.

    Each sample counts as `worth` independent samples, which is less than 1 if there are groups.
    """
    n_samples, n_candidates, n_classes = scores.shape
    weights = np.zeros(n_candidates)
    if not n_samples:
        return weights, np.zeros(n_classes)
    centred = scores - scores.mean(axis=2, keepdims=True, dtype=float)
    spreads = np.sqrt((centred**2).mean(axis=(0, 2)))
    varying = np.flatnonzero(spreads > NOISE * np.abs(scores).max(axis=(0, 2)))
    advantages = -centred[:, varying].transpose(1, 0, 2) / spreads[varying, None, None]

    n_weights = len(varying)
    start = np.zeros(n_weights + n_classes + 1)
    start[:n_weights] = 2 / max(n_weights, 1)
    start[-1] = _logit(RATE_PRIOR[0] / sum(RATE_PRIOR))
    bounds = [*[(0, None)] * n_weights, *[(None, None)] * n_classes, (-20, _logit(MAX_RATE))]
    best = scipy.optimize.minimize(
        _loss,
        start,
        (advantages.reshape(n_weights, n_samples * n_classes), labels, worth),
        method="L-BFGS-B",
        jac=True,
        bounds=bounds,
        options={"maxiter": MAX_STEPS},
    ).x
    weights[varying] = best[:n_weights] / spreads[varying]
    return weights, best[n_weights:-1]


def _loss(
    parameters: Floats, advantages: Floats, labels: Ints, worth: float
) -> tuple[float, Floats]:
    """Return the negative log of the posterior, and its gradient.

    The `parameters` are the weights, the intercepts and the log-odds of the error rate.
    `advantages` is (n_weights, n_samples * n_classes).
    """
    weights, intercepts = np.split(parameters[:-1], [len(advantages)])
    rate = scipy.special.expit(parameters[-1])
    n_others, given = len(intercepts) - 1, (np.arange(len(labels)), labels)
    logits = (weights @ advantages).reshape(len(labels), -1) + intercepts
    probabilities = scipy.special.softmax(logits, axis=1)
    own = probabilities[given]
    if_wrong = rate * (1 - own) / n_others
    likelihoods = (1 - rate) * own + if_wrong

    probabilities[given] -= 1
    pulls = worth * (1 - rate - rate / n_others) * own / likelihoods
    by_logit = probabilities * pulls[:, None]
    unequal = weights - weights.sum() / max(len(weights), 1)
    a, b = RATE_PRIOR
    loss = (
        -worth * np.log(likelihoods).sum()
        + (UNEQUAL_PENALTY * unequal @ unequal + SIZE_PENALTY * weights.sum() ** 2) / 2
        + INTERCEPT_PENALTY * intercepts @ intercepts / 2
        - a * np.log(rate)
        - b * np.log1p(-rate)
    )
    gradient = [
        advantages @ by_logit.ravel() + UNEQUAL_PENALTY * unequal + SIZE_PENALTY * weights.sum(),
        by_logit.sum(axis=0) + INTERCEPT_PENALTY * intercepts,
        [worth * (rate - if_wrong / likelihoods).sum() + (a + b) * rate - a],
    ]
    return float(loss), np.concatenate(gradient)
