"""Open-set rejection: turning away strangers, which are samples of no known class.

The threshold is set from the training samples alone. Each known class in turn is left out of the
dictionary, and its samples stand in for strangers.

The statistics were chosen on USPS, GTSRB, Letter and Segment, and on other draws of Extended Yale B
and Pendigits than those of `benchmarks.strangers`.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor, log10

import numpy as np
import scipy

from crdask import thresholds
from crdask.arrays import Bools, Floats, Ints, evenly_spaced
from crdask.data.sample_set import SampleSet
from crdask.errors import InputError
from crdask.inspection.open_set_statistics import (
    STATISTICS,
    HeldOutStatistics,
    Resemblance,
    learns_phi,
)
from crdask.inspection.open_set_threshold import threshold
from crdask.model.folds import folds_of
from crdask.model.mappers import Mapper
from crdask.model.model import Classifier, Model
from crdask.model.view_model import ViewModel

log = logging.getLogger("crdask")

CLASS_FOLDS = 5
TAIL = 4  # the stand-ins wanted above the threshold, if a model has more samples than atoms
STRANGER_COST = 3.0  # relative to a known sample's, since the threshold lies in the strangers' tail
PENALTY = 0.01  # on the squared weights of the logistic regression
MIN_SPREAD = 1e-3  # a statistic that varies less is constant but for rounding
MAX_KNOWN_REJECTED = 0.75  # if a threshold turns away more of the known samples, the user is told
TIE = 1e-3  # in standard deviations; a score that equals the threshold stays below it


def check_rate(model: Model, rate: float, measured: bool = False) -> None:
    """Refuse a false-accept rate that a model's training samples cannot set.

    Parameters
    ----------
    model
        The model that is to reject strangers.
    rate
        The share of strangers that may be accepted.
    measured
        Whether the new samples will be measurements Φy.
    """
    model.training.check_held("--false-accept")
    if not 0 < rate < 1:
        raise InputError(f"--false-accept {rate:g} is not between 0 and 1; for 1%, say 0.01")
    training = model.training
    count = len(training.labels)
    needed = ceil(round(1 / rate, 6))
    if count < needed:
        step = 10.0 ** (floor(-log10(count)) - 1)
        least = ceil(round(1 / count / step, 6)) * step  # two digits, rounded up
        raise InputError(
            f"--false-accept {rate:g} needs {needed:,} training samples, but the model has "
            f"{count:,}; add samples, or ask for a rate of at least {least:g}"
        )
    if training.n_classes > thresholds.MAX_EXACT_ATOMS:
        raise InputError(
            f"--false-accept takes a model of at most {thresholds.MAX_EXACT_ATOMS:,} classes, "
            f"and this one has {training.n_classes:,}; use --reject-confidence"
        )
    _check_measured(model, measured)


def _check_measured(model: Model, measured: bool) -> None:
    if measured and learns_phi(model.views[0]):
        raise InputError(
            "--false-accept needs whole samples when the projection was learned from the known "
            "classes. Leave out --measured, or train with a random projection"
        )


@dataclass(frozen=True, eq=False)
class Rejection:
    """The rule that accepts a sample if a blend of its statistics for its label is high enough.

    Attributes
    ----------
    weights : (n_views · n_statistics,)
        The blend, over the views to which the model gives any weight.
    threshold
        The value that the blend must exceed.
    """

    weights: Floats
    threshold: float

    def fit(self, classifier: Classifier, mapper: Mapper) -> "Rejector":
        """Return the rule made ready for a `classifier`, with the views fitted through `mapper`."""
        model = classifier.model
        atoms = thin_classes(model.training.labels, thresholds.MAX_EXACT_ATOMS)
        resemblances = mapper(lambda view: Resemblance.of(view, atoms), model.pruned().views)
        return Rejector(self, classifier, resemblances)


@dataclass(frozen=True, eq=False)
class Rejector:
    """A rule of rejection, with the classifier and the fitted statistics that it is applied to."""

    rejection: Rejection
    classifier: Classifier
    resemblances: Sequence[Resemblance]

    def rejected(self, batch: SampleSet, scores: Floats, measured: bool = False) -> Bools:
        """Return whether each sample is rejected as a stranger.

        Parameters
        ----------
        batch
            The new samples.
        scores : (n_samples, n_candidates, n_classes)
            The classifier's scores of them.
        measured
            Whether they are measurements Φy.
        """
        _check_measured(self.classifier.model, measured)
        rows = np.arange(len(scores))
        predicted = self.classifier.blend.predict(scores)
        statistics = np.hstack(
            [view(batch, measured)[rows, predicted] for view in self.resemblances]
        )
        return np.asarray(~(statistics @ self.rejection.weights > self.rejection.threshold))


def learn_rejection(model: Model, rate: float, mapper: Mapper) -> Rejection:
    """Learn a rule of rejection from a model's training samples alone.

    Parameters
    ----------
    model
        The model that is to reject strangers.
    rate
        The share of strangers that the rule should accept.
    mapper
        Runs the work of each view.
    """
    check_rate(model, rate)
    training = model.training
    labels = training.labels
    atoms = thin_classes(labels, thresholds.MAX_EXACT_ATOMS)
    rows = thin_classes(labels, max(thresholds.MAX_EXACT_ATOMS, ceil(TAIL / rate)))
    split = training.folded(model.views[0].projections[0].seed)
    folds = folds_of(split, training.positions, training.gap)

    def in_view(view: ViewModel) -> tuple[Floats, Ints, Floats]:
        held_out = HeldOutStatistics.of(view, atoms, folds)
        return held_out.as_strangers(rows), *held_out.as_known()

    strangers, known_labels, statistics = zip(*mapper(in_view, model.pruned().views), strict=True)
    scores = OpenSetScores(
        np.dstack(strangers), labels[rows], np.hstack(statistics), known_labels[0]
    )
    rejection = scores.rejection(rate)
    turned_away = scores.known @ rejection.weights <= rejection.threshold
    if turned_away.sum() > MAX_KNOWN_REJECTED * len(turned_away):
        log.warning(
            f"To accept only {100 * rate:g}% of the samples of unknown classes, the model must "
            f"also reject about {turned_away.mean():.0%} of the samples of known classes. A "
            "higher --false-accept rejects fewer."
        )
    return rejection


def thin_classes(labels: Ints, most: int) -> Ints:
    """Return the rows of at most `most` samples with these `labels`, class by class.

    The largest classes are thinned first.
    """
    sizes = np.bincount(labels)
    totals = np.cumsum(len(sizes) - np.cumsum(np.bincount(sizes)))  # under a cap of 1, 2, ...
    cap = int(np.searchsorted(totals, most, side="right"))
    by_class = np.split(np.argsort(labels, kind="stable"), np.cumsum(sizes)[:-1])
    return np.concatenate([rows[evenly_spaced(len(rows), cap)] for rows in by_class])


@dataclass(frozen=True, eq=False)
class OpenSetScores:
    """The statistics of training samples in every view, as strangers and as known samples.

    Attributes
    ----------
    strangers : (n_strangers, n_classes, n_statistics)
        Each stand-in's statistics for every class, from a dictionary without its own class.
    labels : (n_strangers,)
        The stand-ins' classes.
    known : (n_known, n_statistics)
        Each known sample's statistics for its own class, from a dictionary without its fold.
    known_labels : (n_known,)
        The known samples' classes.
    """

    strangers: Floats
    labels: Ints
    known: Floats
    known_labels: Ints

    def rejection(self, rate: float) -> Rejection:
        """Return the rule that accepts about `rate` of the strangers of a new class.

        Each fold of classes is scored by a blend that was learned from the other classes. A
        stranger scores as the class that suits it best, whichever class the model would name.
        """
        classes = np.unique(self.labels)
        n_folds = min(CLASS_FOLDS, len(classes))
        margin = self._in_every_view("margin")
        best = self._blended(margin, np.ones(len(self.labels), dtype=bool)).argmax(axis=1)
        nearest = self.strangers[np.arange(len(best)), best].astype(float)
        centre = nearest.mean(axis=0)
        gain = 1 / (nearest.std(axis=0) + MIN_SPREAD)
        strangers = (nearest - centre) * gain
        known = (self.known - centre) * gain

        # The margin needs other classes to mark where a class ends, and the closeness does not.
        plain = gain / gain.max() * (margin + self._in_every_view("closeness"))
        share = learned_share(len(classes))
        blends = []
        scores = np.empty(len(best))
        for fold in (classes[start::n_folds] for start in range(n_folds)):
            in_fold = np.isin(self.labels, fold)
            is_training = ~np.isin(self.known_labels, fold)
            learned = gain * separating_weights(known[is_training], strangers[~in_fold])
            weights = share * _scaled(learned, nearest) + (1 - share) * _scaled(plain, nearest)
            scores[in_fold] = self._blended(weights, in_fold).max(axis=1) - centre @ weights
            blends.append(weights)
        weights = np.mean(blends, axis=0)
        cutoff = threshold(scores, self.labels, (self.known - centre) @ weights, rate) + TIE
        return Rejection(weights, cutoff + float(centre @ weights))

    def _in_every_view(self, statistic: str) -> Floats:
        """Return the weights that add up one statistic over the views."""
        return np.resize([float(name == statistic) for name in STATISTICS], self.known.shape[1])

    def _blended(self, weights: Floats, rows: Bools) -> Floats:
        """Return the blend of the stand-ins at `rows` for each class, with −∞ for their own."""
        blended = self.strangers[rows] @ weights.astype(self.strangers.dtype)
        blended[np.arange(len(blended)), self.labels[rows]] = -np.inf
        return np.asarray(blended)


def _scaled(weights: Floats, statistics: Floats) -> Floats:
    """Return the `weights` scaled so that their blend of `statistics` has a spread of 1."""
    return np.asarray(weights / ((statistics @ weights).std() + MIN_SPREAD))


def learned_share(n_classes: int) -> float:
    """Return the share of the blend that is learned, for a model of `n_classes`.

    The rest is the sum of the margins and the closenesses. What tells a few classes from each other
    says little of a new class, and would let it in.
    """
    return (n_classes - 1) / (n_classes + 3)


def separating_weights(known: Floats, strangers: Floats) -> Floats:
    """Return non-negative weights of the statistics that tell `known` samples from `strangers`.

    They are those of a penalised logistic regression, or zeros if no sample is known.
    """
    if not len(known):
        return np.zeros(strangers.shape[1])
    signed = np.vstack([np.insert(known, 0, 1, axis=1), -np.insert(strangers, 0, 1, axis=1)])
    counts = [len(known), len(strangers)]
    costs = np.repeat(np.divide([1, STRANGER_COST], counts), counts)
    penalised = np.arange(signed.shape[1]) > 0

    def objective(weights: Floats) -> tuple[float, Floats]:
        margins = signed @ weights
        shrinkage = PENALTY * penalised * weights
        loss = costs @ np.logaddexp(0, -margins) + shrinkage @ weights
        return loss, 2 * shrinkage - (costs * scipy.special.expit(-margins)) @ signed

    bounds = [(0 if is_weight else None, None) for is_weight in penalised]
    result = scipy.optimize.minimize(objective, np.zeros(len(bounds)), jac=True, bounds=bounds)
    return np.asarray(result.x[1:])
