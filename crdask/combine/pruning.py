"""Dropping the members of a blend that the others can stand in for, so that it predicts faster.

The members that remain get the weights with which they best imitate the whole blend's log-odds on
the validation samples. The imitation reads no label, so it keeps the stack's shrinkage, and learns
no new accidents of the validation set. The labels only confirm that nothing was lost.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from crdask.arrays import Bools, Floats, Texts, evenly_spaced
from crdask.combine.base import Member
from crdask.combine.blend import Blend, ValidationScores, scatter

# The imitation may miss the log-odds by this share of their spread between the classes.
MAX_ERROR = 0.03
# The validation log-loss may rise by this much, which lowers a typical probability by 0.5%.
MAX_LOSS = 0.005
# Members that look alike on n samples may differ elsewhere, so each is taken to have a part of its
# own, with OWN_PART / n of its variance.
OWN_PART = 1.0
MAX_CELLS = 2**21  # of the validation scores that are imitated


def pruned(blend: Blend, validation_scores: ValidationScores, members: Sequence[Member]) -> Blend:
    """Return a blend of fewer members that gives nearly the same probabilities.

    Every view that has weight keeps a member. A view that adds nothing on the validation samples
    may be the only one in which a strange query, such as a blank image, looks unfamiliar.

    Parameters
    ----------
    blend
        A plain blend of scores, with its inverse temperature.
    validation_scores
        The scores of the `members`, for samples of classes that training saw.
    members
        The blend's candidates.

    Returns
    -------
    Blend
        The smallest imitation that is at least as accurate in validation and has nearly the same
        log-loss, or else `blend` itself.
    """
    used = np.flatnonzero(blend.is_used)
    if len(used) < 2:
        return blend
    validation = validation_scores.of_candidates(used.tolist())
    whole = blend.restricted(used)
    imitator = Imitator.of(whole, validation)
    views = np.array([members[index].view for index in used.tolist()])
    accuracy, loss = _accuracy_and_loss(whole, validation)
    for weights in reversed(list(imitator.ever_fewer(views))):
        smaller = imitator.blend(weights)
        new_accuracy, new_loss = _accuracy_and_loss(smaller, validation)
        if new_accuracy >= accuracy - 1e-12 and new_loss <= loss + MAX_LOSS:
            return smaller.among(used, len(members))
    return blend


@dataclass(frozen=True, eq=False)
class Imitator:
    """The least-squares problem of imitating a blend with some of its members.

    Attributes
    ----------
    whole
        The blend, all of whose members have weight.
    means : (n_members, n_classes)
        Each member's mean score for each class, which the intercepts can make up for.
    root : (n_members, n_members)
        A change δ of the weights moves the log-odds by ‖root·δ‖ times their spread.
    """

    whole: Blend
    means: Floats
    root: Floats

    @classmethod
    def of(cls, whole: Blend, validation: ValidationScores) -> Self:
        """Return the problem of imitating the `whole` blend on the `validation` samples.

        Half of a sample's weight is on the classes that the blend finds likely, since they decide
        the label. The rest is on all classes alike, since other samples have other rivals.
        """
        n_samples, n_members, n_classes = validation.scores.shape
        rows = evenly_spaced(n_samples, max(MAX_CELLS // (n_members * n_classes), 1))
        scores = validation.scores[rows].astype(float)
        shares = (whole.probabilities(scores) + 1 / n_classes)[:, None] / 2

        def covariances(values: Floats) -> Floats:
            contrasts = (values - (values * shares).sum(axis=2, keepdims=True)) * np.sqrt(shares)
            return np.tensordot(contrasts, contrasts, axes=([0, 2], [0, 2]))

        means = scores.mean(axis=0)
        gram = covariances(scores - means)
        gram /= whole.weights @ gram @ whole.weights or 1
        own_parts = gram.diagonal() * OWN_PART / min(validation.n_independent, len(rows))
        gram += np.diag(own_parts + np.finfo(float).eps * (1 + gram.diagonal()))
        return cls(whole, means, np.linalg.cholesky(gram).T)

    def ever_fewer(self, views: Texts) -> Iterator[Floats]:
        """Yield weights with ever more zeros, while they imitate the blend within MAX_ERROR.

        `views` names each member's view, and no view loses all its weight.
        """
        weights = self.whole.weights
        while (weights > 0).sum() > len(set(views)):
            trials = []
            for dropped in np.flatnonzero(weights > 0):
                fewer, error = self._best((weights > 0) & (np.arange(len(views)) != dropped))
                if error <= MAX_ERROR and set(views[fewer > 0]) == set(views):
                    trials.append((error, fewer))
            if not trials:
                return
            _, weights = min(trials, key=lambda trial: trial[0])
            yield weights

    def blend(self, weights: Floats) -> Blend:
        """Return the blend with these `weights`, and intercepts that keep its mean log-odds."""
        whole, total = self.whole, float(weights.sum())
        assert whole.inverse_temperature is not None
        intercepts = (whole.weights - weights) @ self.means
        if whole.intercepts is not None:
            intercepts += whole.intercepts
        return replace(
            whole,
            weights=weights / total,
            intercepts=(intercepts - intercepts.mean()) / total,
            inverse_temperature=whole.inverse_temperature * total,
        )

    def _best(self, is_kept: Bools) -> tuple[Floats, float]:
        """Return the best non-negative weights that use only the kept members, and their error."""
        weights, error = scipy.optimize.nnls(self.root[:, is_kept], self.root @ self.whole.weights)
        return scatter(weights, np.flatnonzero(is_kept), len(is_kept)), float(error)


def _accuracy_and_loss(blend: Blend, validation: ValidationScores) -> tuple[float, float]:
    """Return a blend's accuracy and log-loss, with the samples weighted as the metric asks."""
    log_odds = scipy.special.log_softmax(blend.logits(validation.scores), axis=1)
    weights, labels = validation.weights, validation.labels
    accuracy = weights @ (log_odds.argmax(axis=1) == labels)
    return float(accuracy), float(-weights @ log_odds[np.arange(len(labels)), labels])
