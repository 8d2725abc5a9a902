"""What a combiner learns from, and what it learns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import scipy

from crdask.arrays import Bools, Floats, Ints, distinct, safe_divide
from crdask.combine.familiarity import ScoreRanges

Metric = Literal["accuracy", "balanced"]
Domain = Literal["scores", "shares", "votes"]
SHORT_ROW = 48  # up to which NumPy's argmin costs more to start than to run


def sample_weights(labels: Ints, metric: Metric) -> Floats:
    """Weights that sum to 1, under which the share of right answers is the metric."""
    weights = 1 / np.bincount(labels)[labels] if metric == "balanced" else np.ones(len(labels))
    return np.asarray(weights / (weights.sum() or 1))


def balanced_over_splits(sizes: Ints) -> Floats:
    """The weight of one sample of each label in each split, from their (n_splits, n_labels) sizes.

    The splits' weighted hits average to the balanced accuracy, in which a class's recall is its
    mean over the splits that test it. A split's weights sum to 1 if it has every class.
    """
    n_testing = np.count_nonzero(sizes, axis=0)
    return safe_divide(len(sizes) / np.count_nonzero(n_testing), (sizes * n_testing).astype(float))


def scattered(values: Floats | list[float], places: Ints | list[int], size: int) -> Floats:
    """The values at their places among zeros."""
    found = np.zeros(size)
    found[places] = values
    return found


def validation_groups(units: Ints, folds: Ints, labels: Ints, by_region: bool) -> Ints:
    """Return a number for each validation sample, shared by samples that are not independent.

    These are the samples' `units`, unless the folds are regions of a scene. The pixels of one
    class in one region are so alike that together they are worth about one sample.
    """
    if by_region:
        return np.asarray(labels.astype(int) * 2**8 + folds)
    return units


@dataclass(frozen=True, eq=False)
class ValidationSubset:
    """The samples of some evidence that one blend is learned from, and their weights."""

    rows: Ints
    weights: Floats
    n_independent: int


@dataclass(frozen=True, eq=False)
class ValidationScores:
    """Validation scores (n_samples, n_candidates, n_classes), with each sample's label and fold.

    groups : a number for each sample, shared by those that are not independent of each other.
        None means that every sample is independent.
    class_sizes : the number of training samples of each class. None means that they are equal.
    """

    scores: Floats
    labels: Ints
    folds: Ints
    metric: Metric = "accuracy"
    groups: Ints | None = None
    class_sizes: Ints | None = None

    @property
    def n_independent(self) -> int:
        return len(self.labels if self.groups is None else distinct(self.groups))

    def groups_in_each_class(self, rows: Ints) -> Ints:
        """Return how many independent samples of each class there are among these rows."""
        labels, n_classes = self.labels[rows], self.scores.shape[2]
        if self.groups is not None:
            labels = distinct(self.groups[rows].astype(np.int64) * n_classes + labels) % n_classes
        return np.bincount(labels, minlength=n_classes)

    def part(self, held: Bools) -> "ValidationSubset":
        """Return the `as_format` samples with their weights, counting each group as one sample."""
        rows = np.flatnonzero(held)
        groups = rows if self.groups is None else np.unique(self.groups[rows])
        return ValidationSubset(rows, sample_weights(self.labels[rows], self.metric), len(groups))

    @property
    def weights(self) -> Floats:
        return sample_weights(self.labels, self.metric)

    def where(self, rows: Bools | Ints) -> "ValidationScores":
        groups = None if self.groups is None else self.groups[rows]
        scores, labels, folds = self.scores[rows], self.labels[rows], self.folds[rows]
        return replace(self, scores=scores, labels=labels, folds=folds, groups=groups)

    def of_candidates(self, chosen: Sequence[int]) -> "ValidationScores":
        """`chosen` ascend."""
        if len(chosen) == self.scores.shape[1]:
            return self
        return replace(self, scores=self.scores.take(chosen, axis=1))

    def of_known_classes(self) -> "ValidationScores":
        """Without the samples whose label training never saw, which no weights can mend."""
        known = self.labels < self.scores.shape[2]
        return self if known.all() else self.where(known)

    def mistakes(self) -> Bools:
        """(n_candidates, n_samples): where each candidate on its own is wrong."""
        return np.asarray(self.labels != winners(self.scores))

    @classmethod
    def pooled(cls, parts: Sequence["ValidationScores"]) -> "ValidationScores":
        groups = [part.groups for part in parts if part.groups is not None]
        return cls(
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.labels for part in parts]),
            np.concatenate([part.folds for part in parts]),
            parts[0].metric,
            np.concatenate(groups) if groups else None,
            parts[0].class_sizes,
        )


def winners(scores: Floats) -> Ints:
    """(n_candidates, n_samples): the class that each candidate names."""
    from crdask.solvers.blends import least_places

    if scores.shape[2] > SHORT_ROW:
        return np.ascontiguousarray(scores.argmin(axis=2).T)
    return least_places(np.ascontiguousarray(scores))


def in_domain(scores: Floats, domain: Domain) -> Floats:
    """The scores as they are, as shares of each sample's total, or as 0 for the winner, else 1."""
    if domain == "votes":
        return np.asarray(scores.argmin(axis=2)[..., None] != np.arange(scores.shape[2]), float)
    if domain == "shares":
        totals = np.abs(scores).sum(axis=2, keepdims=True)
        return safe_divide(scores, totals)
    return scores


@dataclass(frozen=True, eq=False)
class Blend:
    """A weighted sum of the candidates' scores, plus an intercept for each class.

    weights : (n_candidates,), non-negative, summing to 1.
    inverse_temperature : the factor that turns blended scores into negative log-odds, once it
        is learned.
    reliability : the share of the probability that those odds decide. The classes share the rest
        equally, so it bounds the confidence.
    ranges : the scores that are familiar from validation, for the candidates that have weight. A
        query outside them gets less of that share.
    """

    weights: Floats
    intercepts: Floats | None = None
    domain: Domain = "scores"
    inverse_temperature: float | None = None
    reliability: float = 1.0
    ranges: ScoreRanges | None = None

    @classmethod
    def single(cls, index: int, n_candidates: int) -> "Blend":
        return cls(np.eye(n_candidates)[index])

    def __call__(self, scores: Floats) -> Floats:
        """(n_samples, n_candidates, n_classes) to (n_samples, n_classes)."""
        from crdask.solvers.blends import weighted_sum

        weights = self.weights
        if self.domain != "scores":
            used = np.flatnonzero(weights)
            scores, weights = in_domain(scores.take(used, axis=1), self.domain), weights[used]
        blended = weighted_sum(np.ascontiguousarray(scores), weights)
        return blended if self.intercepts is None else blended + self.intercepts

    def predict(self, scores: Floats) -> Ints:
        return np.asarray(self(scores).argmin(axis=1))

    def weighted_only(self, scores: Floats) -> Floats:
        """Return the scores of the candidates that have weight."""
        return scores if self.weights.all() else scores[:, self.weights != 0]

    def probabilities(self, scores: Floats) -> Floats:
        """Return each class's probability, as (n_samples, n_classes)."""
        share = np.full((len(scores), 1), self.reliability)
        if self.ranges is not None:
            share *= self.ranges.familiarity(self.weighted_only(scores))[:, None]
        decided = scipy.special.softmax(self._plain_logits(scores), axis=1)
        return np.asarray(share * decided + (1 - share) / scores.shape[2])

    def logits(self, scores: Floats) -> Floats:
        """Return the logarithms of the `probabilities`, up to a constant for each sample."""
        if self.reliability == 1:  # a model of release 0.2.0, whose probabilities can round to 0
            return self._plain_logits(scores)
        return np.log(self.probabilities(scores))

    def _plain_logits(self, scores: Floats) -> Floats:
        if self.inverse_temperature is None:
            raise ValueError("this blend has not been calibrated")
        return -self.inverse_temperature * self(scores)
