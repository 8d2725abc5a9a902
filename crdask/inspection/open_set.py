"""Turning strangers away, at a threshold set by treating each known class in turn as one."""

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
TAIL = 4  # strangers wanted above the threshold, where a model has more samples than atoms
STRANGER_COST = 3.0  # beside a known sample's, since the threshold lies in the strangers' tail
PENALTY = 0.01
LEAST_SPREAD = 1e-3  # a statistic that varies less is constant but for rounding
MOST_KNOWN = 0.75  # if a threshold turns away more of the known samples, the user is told
TIE = 1e-3  # in standard deviations; a score that equals the threshold stays below it


def check_rate(model: Model, rate: float, measured: bool = False) -> None:
    """Refuse a rate that the model's training samples cannot set."""
    model.training.check_held("--false-accept")
    if not 0 < rate < 1:
        raise InputError(f"--false-accept {rate:g} is not between 0 and 1; for 1%, say 0.01")
    training, needed = model.training, ceil(round(1 / rate, 6))
    if (count := len(training.labels)) < needed:
        step = 10.0 ** (floor(-log10(count)) - 1)
        least = ceil(round(1 / count / step, 6)) * step  # two digits, rounded up
        raise InputError(
            f"--false-accept {rate:g} needs {needed:,} training samples, but the model has "
            f"{count:,}; add samples, or ask for a rate of at least {least:g}"
        )
    if training.n_classes > thresholds.MAX_EXACT_ATOMS:
        raise InputError(
            f"--false-accept takes a model of at most {thresholds.MAX_EXACT_ATOMS:,} classes, "
            "and this one "
            f"has {training.n_classes:,}; use --reject-confidence"
        )
    _check_measured(model, measured)


def _check_measured(model: Model, measured: bool) -> None:
    if measured and learns_phi(model.views[0]):
        raise InputError(
            "--false-accept needs whole samples under a Φ that was learned from the known "
            "classes; leave out --measured, or use a random projection"
        )


@dataclass(frozen=True, eq=False)
class Rejection:
    """A sample is accepted if this blend of its statistics, for its label, is above `threshold`.

    weights : (n_views · n_statistics,), over the views that the model gives any weight.
    """

    weights: Floats
    threshold: float

    def fit(self, classifier: Classifier, mapper: Mapper) -> "Rejector":
        model = classifier.model
        atoms = some_of_each(model.training.labels, thresholds.MAX_EXACT_ATOMS)
        resemblances = mapper(lambda view: Resemblance.of(view, atoms), model.pruned().views)
        return Rejector(self, classifier, resemblances)


@dataclass(frozen=True, eq=False)
class Rejector:
    rejection: Rejection
    classifier: Classifier
    resemblances: Sequence[Resemblance]

    def rejected(self, batch: SampleSet, scores: Floats, measured: bool = False) -> Bools:
        """`scores` are the classifier's for this batch."""
        _check_measured(self.classifier.model, measured)
        labelled = np.arange(len(scores)), self.classifier.blend.predict(scores)
        statistics = np.hstack([each(batch, measured)[labelled] for each in self.resemblances])
        return np.asarray(~(statistics @ self.rejection.weights > self.rejection.threshold))


def learn_rejection(model: Model, rate: float, mapper: Mapper) -> Rejection:
    """From the training samples alone, so that about `rate` of strangers are accepted."""
    check_rate(model, rate)
    training, labels = model.training, model.training.labels
    atoms = some_of_each(labels, thresholds.MAX_EXACT_ATOMS)
    rows = some_of_each(labels, max(thresholds.MAX_EXACT_ATOMS, ceil(TAIL / rate)))
    split = training.folded(model.views[0].projections[0].seed)
    folds = folds_of(split, training.positions, training.gap)

    def in_view(view: ViewModel) -> tuple[Floats, Ints, Floats]:
        held_out = HeldOutStatistics.of(view, atoms, folds)
        return held_out.as_strangers(rows), *held_out.as_known()

    strangers, known_labels, statistics = zip(*mapper(in_view, model.pruned().views), strict=True)
    trials = OpenSetScores(
        np.dstack(strangers), labels[rows], np.hstack(statistics), known_labels[0]
    )
    rejection = trials.rejection(rate)
    turned_away = trials.known @ rejection.weights <= rejection.threshold
    if turned_away.sum() > MOST_KNOWN * len(turned_away):
        log.warning(
            f"To accept only {100 * rate:g}% of strangers, the model must also turn away about "
            f"{turned_away.mean():.0%} of the samples of known classes. A higher --false-accept "
            "lets more of them in."
        )
    return rejection


def some_of_each(labels: Ints, most: int) -> Ints:
    """At most so many rows, class by class. The largest classes are thinned first."""
    sizes = np.bincount(labels)
    totals = np.cumsum(len(sizes) - np.cumsum(np.bincount(sizes)))  # under a cap of 1, 2, ...
    cap = int(np.searchsorted(totals, most, side="right"))
    by_class = np.split(np.argsort(labels, kind="stable"), np.cumsum(sizes)[:-1])
    return np.concatenate([rows[evenly_spaced(len(rows), cap)] for rows in by_class])


@dataclass(frozen=True, eq=False)
class OpenSetScores:
    """Training samples' statistics in every view, as strangers and as known samples.

    strangers : (n_strangers, n_classes, n_statistics), each from a dictionary without its class.
    known : (n_known, n_statistics), each for its own class, from a dictionary without its fold.
    """

    strangers: Floats
    labels: Ints
    known: Floats
    known_labels: Ints

    def rejection(self, rate: float) -> Rejection:
        """Each fold of classes is scored by a blend that the other classes taught.

        A stranger scores as the class that suits it best, whichever the model would name.
        """
        classes = np.unique(self.labels)
        n_folds = min(CLASS_FOLDS, len(classes))
        margin = self._in_every_view("margin")
        best = self._blended(margin, np.ones(len(self.labels), dtype=bool)).argmax(axis=1)
        nearest = self.strangers[np.arange(len(best)), best].astype(float)
        centre, spread = nearest.mean(axis=0), 1 / (nearest.std(axis=0) + LEAST_SPREAD)
        strangers, known = ((each - centre) * spread for each in (nearest, self.known))
        # The margin needs other classes to mark where a class ends, and the closeness does not.
        plain = spread / spread.max() * (margin + self._in_every_view("closeness"))
        share, blends, scores = learned_share(len(classes)), [], np.empty(len(best))
        for fold in (classes[start::n_folds] for start in range(n_folds)):
            held, teaching = np.isin(self.labels, fold), ~np.isin(self.known_labels, fold)
            learned = spread * separating_weights(known[teaching], strangers[~held])
            weights = share * _scaled(learned, nearest) + (1 - share) * _scaled(plain, nearest)
            scores[held] = self._blended(weights, held).max(axis=1) - centre @ weights
            blends.append(weights)
        weights = np.mean(blends, axis=0)
        least = threshold(scores, self.labels, (self.known - centre) @ weights, rate) + TIE
        return Rejection(weights, least + float(centre @ weights))

    def _in_every_view(self, statistic: str) -> Floats:
        """Return the weights that add up one statistic over the views."""
        return np.resize([float(name == statistic) for name in STATISTICS], self.known.shape[1])

    def _blended(self, weights: Floats, rows: Bools) -> Floats:
        blended = self.strangers[rows] @ weights.astype(self.strangers.dtype)
        blended[np.arange(len(blended)), self.labels[rows]] = -np.inf
        return np.asarray(blended)


def _scaled(weights: Floats, statistics: Floats) -> Floats:
    """So that the blend of these statistics has a standard deviation of 1."""
    return np.asarray(weights / ((statistics @ weights).std() + LEAST_SPREAD))


def learned_share(n_classes: int) -> float:
    """How much of the blend is learned. The rest is the sum of the margins and the closenesses.

    What tells a few classes from each other says little of a new one, and would let it in.
    """
    return (n_classes - 1) / (n_classes + 3)


def separating_weights(known: Floats, strangers: Floats) -> Floats:
    """The non-negative weights of a penalised logistic regression; zeros if no sample is known."""
    if not len(known):
        return np.zeros(strangers.shape[1])
    signed = np.vstack([np.insert(known, 0, 1, axis=1), -np.insert(strangers, 0, 1, axis=1)])
    counts = [len(known), len(strangers)]
    costs = np.repeat(np.divide([1, STRANGER_COST], counts), counts)
    penalised = np.arange(signed.shape[1]) > 0

    def objective(weights: Floats) -> tuple[float, Floats]:
        gaps, pull = signed @ weights, PENALTY * penalised * weights
        loss = costs @ np.logaddexp(0, -gaps) + pull @ weights
        return loss, 2 * pull - (costs * scipy.special.expit(-gaps)) @ signed

    bounds = [(0 if each else None, None) for each in penalised]
    found = scipy.optimize.minimize(objective, np.zeros(len(bounds)), jac=True, bounds=bounds)
    return np.asarray(found.x[1:])
