"""One answer for a group of samples, such as a patient's rows or the frames of a video track.

Multiplying the samples' probabilities is right only if their errors are independent. If any two
samples of a group correlate by ρ, then n of them are worth m = n / (1 + (n − 1)ρ) independent ones
(Kish, 1965). A group's probabilities are therefore proportional to

    prior · (geometric mean of the samples' probabilities / prior)^m,

which is the product for ρ = 0 and the geometric mean for ρ = 1. It equals Bayes' rule if the
log-odds are Gaussian and calibrated. A group of one sample keeps that sample's probabilities.

The rule takes new groups to be like those of the training data. If that had no groups, and a new
group's samples are nearly identical, the confidence is somewhat too high.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from crdask.arrays import Bools, Floats, Ints, safe_divide
from crdask.combine.blend import Blend, ValidationScores, sample_weights
from crdask.data.codes import firsts

# Before any group is seen, every correlation from 0 to 1 is equally likely. This is their mean.
DEFAULT_CORRELATION = 0.5
# Before any group is seen, the doubt has a beta distribution with these parameters: half a group
# has misled, and ten have not.
DOUBT_PRIOR = (0.5, 10.0)
N_GRID_POINTS = 48
LEAST_PROBABILITY = 1e-9  # a model of release 0.2.0 may give a class exactly 0
# A sample abstains if its confidence is within this share of the way from chance to certainty, as
# that of a blank frame is. It then counts only where no sample of its group says more.
ABSTAINING_LEAD = 0.03
ABSTAINING_WEIGHT = 1e-9


@dataclass(frozen=True, eq=False)
class GroupEvidence:
    """Sums over each group's samples, which may arrive a block at a time and in any order.

    Attributes
    ----------
    log_sums : (n_groups, n_classes)
        The weighted sum of the logarithms of the samples' probabilities.
    weights : (n_groups,)
        The sum of the samples' weights, which is the number of samples that do not abstain. A
        sample abstains if its confidence is hardly above chance.
    """

    log_sums: Floats
    weights: Floats

    @classmethod
    def empty(cls, n_groups: int, n_classes: int) -> Self:
        """Return the evidence of `n_groups` groups about `n_classes` classes, before any sample."""
        return cls(np.zeros((n_groups, n_classes)), np.zeros(n_groups))

    @classmethod
    def of(cls, groups: Ints, probabilities: Floats) -> Self:
        """Return the evidence of samples that are all at hand. The parameters are as for `add`."""
        evidence = cls.empty(int(groups.max(initial=-1)) + 1, probabilities.shape[1])
        evidence.add(groups, probabilities)
        return evidence

    def add(self, groups: Ints, probabilities: Floats) -> None:
        """Take in more samples.

        Parameters
        ----------
        groups : (n_samples,)
            Each sample's group, numbered from 0.
        probabilities : (n_samples, n_classes)
            Each sample's calibrated probabilities.
        """
        chance = 1 / probabilities.shape[1]
        leads = (probabilities.max(axis=1) - chance) / (1 - chance)
        weights = np.where(leads > ABSTAINING_LEAD, 1, ABSTAINING_WEIGHT)
        logs = np.log(np.maximum(probabilities, LEAST_PROBABILITY, dtype=float))
        np.add.at(self.log_sums, groups, weights[:, None] * logs)
        np.add.at(self.weights, groups, weights)


@dataclass(frozen=True)
class GroupRule:
    """How the evidence of a group's samples adds up.

    Attributes
    ----------
    correlation
        From 0, if the samples of a group err independently, to 1, if they are worth one sample.
    doubt
        The share of groups whose samples all mislead, however many there are. The classes share
        that much of a large group's probability equally, so it bounds the confidence.
    prior
        Each class's mean probability. Every sample's probabilities include it, and a group must
        count it only once. None means that the classes are equally likely.
    n_groups
        The number of validation groups from which the correlation was learned.
    """

    correlation: float = DEFAULT_CORRELATION
    doubt: float = 0.001
    prior: tuple[float, ...] | None = None
    n_groups: int = 0

    def probabilities(self, evidence: GroupEvidence) -> Floats:
        """Return the probabilities of the groups in `evidence`, as (n_groups, n_classes)."""
        trusted = self._trusted_probabilities(evidence)
        doubts = self.doubt * _doubted_shares(evidence)[:, None]
        return np.asarray((1 - doubts) * trusted + doubts / trusted.shape[1])

    def _trusted_probabilities(self, evidence: GroupEvidence) -> Floats:
        """Return the groups' probabilities before the doubt flattens them."""
        sizes = np.maximum(evidence.weights, 1)[:, None]
        effective_sizes = sizes / (1 + (sizes - 1) * self.correlation)
        mean_logs = safe_divide(evidence.log_sums, evidence.weights[:, None])
        log_prior = 0 if self.prior is None else np.log(self.prior)
        logits = log_prior + effective_sizes * (mean_logs - log_prior)
        return np.asarray(scipy.special.softmax(logits, axis=1))


def _doubted_shares(evidence: GroupEvidence) -> Floats:
    """Return how much of the doubt each group gets. A group of one sample gets none.

    The calibrated probabilities of a single sample already allow for its being misleading.
    """
    return np.asarray(1 - 1 / np.maximum(evidence.weights, 1))


def learn_group_rule(blend: Blend, validation_scores: ValidationScores) -> GroupRule:
    """Return the rule for a `blend` that was calibrated on these `validation_scores`.

    The correlation and the doubt are their posterior means, given the labels of the validation
    groups. With few groups the rule stays near its default, and with none it keeps the default
    correlation.
    """
    usable = validation_scores.of_known_classes()
    if not len(usable.labels):
        return GroupRule()
    probabilities = blend.probabilities(usable.scores)
    n_independent, n_classes = usable.n_independent, probabilities.shape[1]
    # One sample of pure guessing is added for each class, so that no prior is near zero by chance.
    prior = (n_independent * usable.weights @ probabilities + 1) / (n_independent + n_classes)
    doubt = DOUBT_PRIOR[0] / (sum(DOUBT_PRIOR) + n_independent)
    rule = GroupRule(doubt=doubt, prior=tuple(prior.tolist()))
    if usable.groups is None or n_independent == len(usable.labels):
        return rule

    # A subject with several labels, such as a speaker of several words, is a group for each label.
    keys = usable.groups.astype(np.int64) * n_classes + usable.labels
    groups = np.unique(keys, return_inverse=True)[1]
    teaches = _has_different_samples(groups, usable.scores.sum(axis=1))
    if not teaches.any():
        return rule
    keys, groups = np.unique(keys[teaches], return_inverse=True)
    labels = keys % n_classes
    weights = len(labels) * sample_weights(labels, usable.metric)
    return _posterior_mean(rule, GroupEvidence.of(groups, probabilities[teaches]), labels, weights)


def _has_different_samples(groups: Ints, scores: Floats) -> Bools:
    """Return which samples are in a group that is more than one sample and its exact repeats."""
    differs = ~np.isclose(scores, scores[firsts(groups)], rtol=1e-4).all(axis=1)
    return np.asarray(np.bincount(groups, differs)[groups] > 0)


def _posterior_mean(
    rule: GroupRule, evidence: GroupEvidence, labels: Ints, weights: Floats
) -> GroupRule:
    """Return the rule with the correlation and the doubt that the groups' labels support."""
    # Both grids are finest near 0, where a large group's probabilities change fastest.
    edges = np.linspace(0, 1, N_GRID_POINTS + 1)
    middles = (edges[1:] + edges[:-1]) / 2
    correlations, doubts = middles**2, middles**3
    doubt_masses = -np.diff(scipy.special.betaincc(*DOUBT_PRIOR, edges**3))
    log_posterior = np.log(np.outer(np.diff(edges**2), doubt_masses))

    group_doubts = np.outer(doubts, _doubted_shares(evidence))
    chance = 1 / evidence.log_sums.shape[1]
    for index, correlation in enumerate(correlations):
        trusted = replace(rule, correlation=correlation)._trusted_probabilities(evidence)
        of_true_class = trusted[np.arange(len(labels)), labels]
        likelihoods = (1 - group_doubts) * of_true_class + group_doubts * chance
        log_posterior[index] += np.log(likelihoods) @ weights
    posterior = scipy.special.softmax(log_posterior)
    return replace(
        rule,
        correlation=float(posterior.sum(axis=1) @ correlations),
        doubt=float(posterior.sum(axis=0) @ doubts),
        n_groups=len(labels),
    )
