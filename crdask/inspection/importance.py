"""Permutation importance: what a model loses when held-out samples take a part from others."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from crdask.arrays import Array, Bools, Floats, Ints
from crdask.combine.blend import Metric, sample_weights
from crdask.data.kinds.feature_groups import FeatureGroup
from crdask.data.sample_set import SampleSet
from crdask.data.sparse import Sparse, as_sparse, is_sparse, with_values
from crdask.inspection.shared_variation import SharedVariation
from crdask.methods.pool import CandidateStatus
from crdask.model.model import Classifier

# The share of each probability that is spread evenly over the classes, so that no one sample whose
# true class has a huge residual rules the log loss.
SMOOTHING = 1e-3
AS_READ = 0

# Samples by the reach of the views that take them: as they were read and, for a scene, as the means
# of each window. So a band is disturbed in a pixel's whole window.
Inputs = dict[int, Array]


def drawn(
    labels: Ints, metric: Metric, count: int, random: np.random.RandomState
) -> tuple[Ints, Floats]:
    """The ascending places of at most `count` samples, and weights that make them stand for all.

    Every class comes first, as far as `count` allows, and then in its share of the metric.
    """
    masses = np.bincount(labels, sample_weights(labels, metric))
    order = random.permutation(len(labels))
    by_class = np.argsort(labels[order], kind="stable")
    ordered, ranks = labels[order][by_class], np.empty(len(labels))
    ranks[by_class] = np.arange(len(labels)) - np.searchsorted(ordered, ordered)
    places = np.sort(order[np.argsort(ranks / masses[labels[order]], kind="stable")[:count]])
    weights = masses[labels[places]] * sample_weights(labels[places], "balanced")
    return places, weights / weights.sum()


def swapped(
    pool: Array, takers: Ints, donors: Ints, features: Ints, shared: Floats | None = None
) -> Array:
    """The pool's `takers`, with these features from their donors.

    shared : (n_pool, n_features), the share of those features that each taker keeps as its own.
        The values stay of the pool's type, and within its range there.
    """

    def only(rows: Sparse, inside: bool) -> Sparse:
        return with_values(rows, np.where(np.isin(rows.indices, features) == inside, rows.data, 0))

    if is_sparse(pool):
        mixed: Array = as_sparse(only(pool[takers], False) + only(pool[donors], True))
        return mixed
    mixed, values = pool[takers], pool[:, features]
    given = values[donors]
    if shared is not None:
        given = given + (shared[takers] - shared[donors])
        given = given.clip(np.fmin.reduce(values), np.fmax.reduce(values))
    mixed[:, features] = given if pool.dtype.kind == "f" else np.rint(given)
    return mixed


@dataclass(frozen=True, eq=False)
class PermutationTest:
    """A fitted model with samples that it has never seen.

    pool : the samples from which the donors come.
    positions : those of them that are scored.
    noise : their random stream and their numbers in it, so that a noisy sensor gives each the
        noise that it had in the sweep.
    measured : the samples are measurements Φy.
    """

    classifier: Classifier
    pool: Inputs
    positions: Ints
    labels: Ints
    noise: tuple[str, Ints]
    measured: bool = False
    _variations: dict[tuple[int, range], SharedVariation] = field(default_factory=dict, init=False)

    @cached_property
    def undisturbed(self) -> Floats:
        """(n_samples, 2): whether each is wrong, and its log loss."""
        return np.concatenate(
            [
                self._losses({r: pool[self.positions[some]] for r, pool in self.pool.items()}, some)
                for some in self._batches(np.arange(len(self.positions)))
            ]
        )

    def rises(self, part: FeatureGroup, donors: Ints) -> Floats:
        """(n_samples, 2): the mean rise of each loss over `donors`, (n_repeats, n_samples).

        A sample whose donor has the same values is not scored again.
        """
        totals, own = np.zeros((len(self.positions), 2)), np.indices(donors.shape)[1].ravel()
        takers, givers = self.positions[own], donors.ravel()
        changed = [_differ(pool[:, part.features], takers, givers) for pool in self.pool.values()]
        shared = {radius: self._shared(radius, part) for radius in self.pool}
        for some in self._batches(np.flatnonzero(np.any(changed, axis=0))):
            inputs = {
                radius: swapped(pool, takers[some], givers[some], part.features, shared[radius])
                for radius, pool in self.pool.items()
            }
            rises = self._losses(inputs, own[some]) - self.undisturbed[own[some]]
            np.add.at(totals, own[some], rises)
        return totals / len(donors)

    def _shared(self, radius: int, part: FeatureGroup) -> Floats | None:
        model, pool = self.classifier.model, self.pool[radius]
        if part.whole is None or is_sparse(pool):
            return None
        if (key := (radius, part.whole)) not in self._variations:
            windows = {each.view.view.radius: each.training for each in model.views}
            training = windows[radius] if radius else model.training
            self._variations[key] = SharedVariation.fitted(training, pool, part.whole)
        return self._variations[key].within(part.features)

    def _batches(self, places: Ints) -> list[Ints]:
        return [places[cut] for cut in self.classifier.batch_slices(len(places))]

    def _losses(self, inputs: Inputs, own: Ints) -> Floats:
        blend, scores, labels = self.classifier.blend, self._scores(inputs, own), self.labels[own]
        chances = blend.probabilities(scores)
        true = (chances * (labels[:, None] == np.arange(chances.shape[1]))).sum(axis=1)
        smoothed = (1 - SMOOTHING) * true + SMOOTHING / chances.shape[1]
        return np.column_stack([blend.predict(scores) != labels, -np.log(smoothed)])

    def _scores(self, inputs: Inputs, own: Ints) -> Floats:
        found, noise = [], (self.noise[0], self.noise[1][own])
        for view, (fitted,) in zip(
            self.classifier.model.views, self.classifier.fitted, strict=True
        ):
            radius, log = view.view.view.radius, CandidateStatus()
            features = inputs[radius] if radius else view.transform(SampleSet.bare(inputs[AS_READ]))
            measurements = np.asarray(features, float) if self.measured else fitted.sensor(features)
            found.append(
                fitted.score(measurements, None if self.measured else features, log, noise)
            )
            log.raise_first()
        return np.concatenate(found, axis=1)


def _differ(values: Array, takers: Ints, givers: Ints) -> Bools:
    return np.asarray((values[takers] != values[givers]).sum(axis=1) > 0)
