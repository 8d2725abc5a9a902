"""The validation scores that a combiner learns from, and the blend that it learns.

Scores have the shape (n_samples, n_candidates, n_classes), and the lowest score wins.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import scipy

from crdask.arrays import Bools, Floats, Ints, distinct, safe_divide
from crdask.combine.familiarity import ScoreRanges

Metric = Literal["accuracy", "balanced"]
Domain = Literal["scores", "shares", "votes"]
# Up to this many classes, NumPy's argmin costs more to start than to run.
SHORT_ROW = 48


def sample_weights(labels: Ints, metric: Metric) -> Floats:
    """Return weights for `labels` that sum to 1, under which the accuracy is the `metric`."""
    weights = 1 / np.bincount(labels)[labels] if metric == "balanced" else np.ones(len(labels))
    return np.asarray(weights / (weights.sum() or 1))


def balanced_over_splits(sizes: Ints) -> Floats:
    """Return the weight of one test sample of each label in each split.

    `sizes` counts those samples; it and the result are (n_splits, n_labels). The splits' weighted
    hits average to the balanced accuracy, in which a class's recall is its mean over the splits
    that test it. A split's weights sum to 1 if it has every class.
    """
    n_testing = np.count_nonzero(sizes, axis=0)
    return safe_divide(len(sizes) / np.count_nonzero(n_testing), (sizes * n_testing).astype(float))


def scatter(values: Floats | list[float], indices: Ints | list[int], size: int) -> Floats:
    """Return a vector that is zero except at some indices.

    Parameters
    ----------
    values, indices : (n_values,)
        The vector's other entries, and where they go.
    size
        The vector's length.
    """
    vector = np.zeros(size)
    vector[indices] = values
    return vector


def validation_groups(units: Ints, folds: Ints, labels: Ints, by_region: bool) -> Ints:
    """Return a number for each validation sample, shared by samples that are not independent.

    Parameters
    ----------
    units : (n_samples,)
        The groups that the samples have already, which are returned unless `by_region` is set.
    folds, labels : (n_samples,)
        Each sample's validation fold and class.
    by_region
        Whether the folds are regions of a scene. The pixels of one class in one region are so
        alike that together they are worth about one sample.
    """
    if by_region:
        return np.asarray(labels.astype(int) * 2**8 + folds)
    return units


@dataclass(frozen=True, eq=False)
class ValidationSubset:
    """The validation samples that one blend is learned from.

    Attributes
    ----------
    rows : (n_rows,)
        Their indices in the `ValidationScores`.
    weights : (n_rows,)
        Their `sample_weights`.
    n_independent
        Their number, counting each group as one sample.
    """

    rows: Ints
    weights: Floats
    n_independent: int


@dataclass(frozen=True, eq=False)
class CopyScores:
    """The scores of damaged copies of some validation samples.

    Attributes
    ----------
    scores : (n_copies, n_candidates, n_classes)
        Each is from the fit that scored the copy's original, and so never saw either.
    originals : (n_copies,)
        The originals' indices among the validation samples.
    """

    scores: Floats
    originals: Ints

    def of_originals(self, rows: Ints) -> "CopyScores":
        """Return the copies of the validation samples at `rows`, as if there were no others."""
        copies, originals = np.nonzero(self.originals[:, None] == rows)
        return CopyScores(self.scores[copies], originals)


@dataclass(frozen=True, eq=False)
class ValidationScores:
    """The candidates' scores for samples that they were not trained on.

    Attributes
    ----------
    scores : (n_samples, n_candidates, n_classes)
    labels : (n_samples,)
        Each sample's class. A label of n_classes or more is one that training never saw.
    folds : (n_samples,)
        Each sample's validation fold.
    metric
        The accuracy that a combiner should maximise.
    groups : (n_samples,) or None
        A number shared by samples that are not independent. None means that all are independent.
    class_sizes : (n_classes,) or None
        The number of training samples of each class. None means that they are equal.
    copies
        Those of damaged copies, if the blend is to withstand damage.
    """

    scores: Floats
    labels: Ints
    folds: Ints
    metric: Metric = "accuracy"
    groups: Ints | None = None
    class_sizes: Ints | None = None
    copies: CopyScores | None = None

    @property
    def n_independent(self) -> int:
        """The number of samples, counting each group as one."""
        return len(self.labels if self.groups is None else distinct(self.groups))

    @property
    def weights(self) -> Floats:
        """The samples' weights under the metric, which sum to 1."""
        return sample_weights(self.labels, self.metric)

    def groups_in_each_class(self, rows: Ints) -> Ints:
        """Return how many independent samples of each class there are among these `rows`."""
        labels = self.labels[rows]
        n_classes = self.scores.shape[2]
        if self.groups is not None:
            pairs = distinct(self.groups[rows].astype(np.int64) * n_classes + labels)
            labels = pairs % n_classes
        return np.bincount(labels, minlength=n_classes)

    def subset(self, mask: Bools) -> ValidationSubset:
        """Return the samples in `mask` with their weights, without copying any scores."""
        rows = np.flatnonzero(mask)
        groups = rows if self.groups is None else np.unique(self.groups[rows])
        return ValidationSubset(rows, sample_weights(self.labels[rows], self.metric), len(groups))

    def where(self, rows: Bools | Ints) -> "ValidationScores":
        """Return a copy with only some `rows`, given as a mask or as indices."""
        return replace(
            self,
            scores=self.scores[rows],
            labels=self.labels[rows],
            folds=self.folds[rows],
            groups=None if self.groups is None else self.groups[rows],
            copies=self.copies and self.copies.of_originals(np.arange(len(self.labels))[rows]),
        )

    def of_candidates(self, chosen: Sequence[int]) -> "ValidationScores":
        """Return the scores of the `chosen` candidates, whose indices must ascend."""
        if len(chosen) == self.scores.shape[1]:
            return self
        copies = self.copies and replace(
            self.copies, scores=self.copies.scores.take(chosen, axis=1)
        )
        return replace(self, scores=self.scores.take(chosen, axis=1), copies=copies)

    def of_copies(self) -> "ValidationScores":
        """Return the damaged copies as samples, each with its original's label, fold and group."""
        assert self.copies is not None
        groups = np.arange(len(self.labels)) if self.groups is None else self.groups
        originals = replace(self, groups=groups, copies=None).where(self.copies.originals)
        return replace(originals, scores=self.copies.scores)

    def of_known_classes(self) -> "ValidationScores":
        """Return the samples of classes that training saw; no weights can get the others right."""
        is_known = self.labels < self.scores.shape[2]
        return self if is_known.all() else self.where(is_known)

    def mistakes(self) -> Bools:
        """Return where each candidate on its own is wrong, as (n_candidates, n_samples)."""
        return np.asarray(self.labels != winners(self.scores))

    @classmethod
    def pooled(cls, parts: Sequence["ValidationScores"]) -> "ValidationScores":
        """Return the samples of all `parts` together, with the first's metric and class sizes."""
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
    """Return the class that each candidate's `scores` predict, as (n_candidates, n_samples)."""
    from crdask.solvers.blends import argmin_by_candidate

    if scores.shape[2] > SHORT_ROW:
        return np.ascontiguousarray(scores.argmin(axis=2).T)
    return argmin_by_candidate(np.ascontiguousarray(scores))


def in_domain(scores: Floats, domain: Domain) -> Floats:
    """Return the `scores` in the form in which a blend adds them up, with the same shape.

    The `domain` "scores" leaves them as they are. "shares" divides a candidate's scores for a
    sample by the sum of their magnitudes. "votes" gives 0 to the winner and 1 to the other classes.
    """
    if domain == "votes":
        return np.asarray(scores.argmin(axis=2)[..., None] != np.arange(scores.shape[2]), float)
    if domain == "shares":
        totals = np.abs(scores).sum(axis=2, keepdims=True)
        return safe_divide(scores, totals)
    return scores


@dataclass(frozen=True, eq=False)
class Blend:
    """A weighted sum of the candidates' scores, plus an intercept for each class.

    Attributes
    ----------
    weights : (n_candidates,)
        They are not negative, and sum to 1.
    intercepts : (n_classes,) or None
        What is added to the weighted sum.
    domain
        The form in which the scores are added; see `in_domain`.
    inverse_temperature
        The factor that turns blended scores into negative log-odds, once it is learned.
    reliability
        The share of the probability that those odds decide. The classes share the rest equally,
        so it bounds the confidence.
    ranges
        The scores that are familiar from validation, for the candidates that have weight. For a
        query outside them, the odds decide a smaller share.
    """

    weights: Floats
    intercepts: Floats | None = None
    domain: Domain = "scores"
    inverse_temperature: float | None = None
    reliability: float = 1.0
    ranges: ScoreRanges | None = None

    @classmethod
    def single(cls, index: int, n_candidates: int) -> "Blend":
        """Return the blend of `n_candidates` that puts all weight on the one at `index`."""
        return cls(np.eye(n_candidates)[index])

    @property
    def is_used(self) -> Bools:
        """For each candidate, whether its scores are needed."""
        return np.asarray(self.weights != 0)

    def restricted(self, columns: Ints) -> Self:
        """Return the blend of only some `columns` of the candidates, which include all it uses."""
        return replace(self, weights=self.weights[columns])

    def among(self, columns: Ints, n_candidates: int) -> Self:
        """Return the blend as one of `n_candidates`, of which its own are at these `columns`."""
        return replace(self, weights=scatter(self.weights, columns, n_candidates))

    def uncalibrated(self) -> Self:
        """Return the blend without its inverse temperature, which is then learned afresh."""
        return replace(self, inverse_temperature=None)

    def seems_damaged(self, scores: Floats) -> Bools:
        """Return which queries the blend treats as damaged, from their `scores`: here none."""
        return np.zeros(len(scores), dtype=bool)

    def weights_by_sample(self, scores: Floats) -> Floats:
        """Return the weights for each query with these `scores`: (n_samples, n_candidates)."""
        return np.tile(self.weights, (len(scores), 1))

    def __call__(self, scores: Floats) -> Floats:
        """Return the blend of the candidates' `scores`, as (n_samples, n_classes)."""
        from crdask.solvers.blends import weighted_sum

        weights = self.weights
        if self.domain != "scores":
            used = np.flatnonzero(weights)
            scores = in_domain(scores.take(used, axis=1), self.domain)
            weights = weights[used]
        blended = weighted_sum(np.ascontiguousarray(scores), weights)
        return blended if self.intercepts is None else blended + self.intercepts

    def predict(self, scores: Floats) -> Ints:
        """Return each sample's class, from the candidates' `scores`."""
        return np.asarray(self(scores).argmin(axis=1))

    def weighted_only(self, scores: Floats) -> Floats:
        """Return the `scores` of the candidates that have weight."""
        return scores if self.weights.all() else scores[:, self.weights != 0]

    def probabilities(self, scores: Floats) -> Floats:
        """Return the classes' probabilities from the `scores`, as (n_samples, n_classes)."""
        share = np.full((len(scores), 1), self.reliability)
        if self.ranges is not None:
            share *= self.ranges.familiarity(self.weighted_only(scores))[:, None]
        softmax = scipy.special.softmax(self._softmax_logits(scores), axis=1)
        return np.asarray(share * softmax + (1 - share) / scores.shape[2])

    def logits(self, scores: Floats) -> Floats:
        """Return the log of the `probabilities` of `scores`, up to a constant for each sample."""
        if self.reliability == 1:  # a model of release 0.2.0, whose probabilities can round to 0
            return self._softmax_logits(scores)
        return np.log(self.probabilities(scores))

    def _softmax_logits(self, scores: Floats) -> Floats:
        """Return the logits before reliability and familiarity flatten them."""
        if self.inverse_temperature is None:
            raise ValueError("this blend has not been calibrated")
        return -self.inverse_temperature * self(scores)
