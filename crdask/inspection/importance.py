"""Permutation importance: what a model loses when held-out samples swap some features."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from crdask.arrays import Array, Bools, Floats, Ints
from crdask.combine.blend import Metric, sample_weights
from crdask.data.kinds import kind_of
from crdask.data.kinds.feature_groups import FeatureGroup
from crdask.data.sample_set import SampleSet
from crdask.data.sparse import Sparse, as_sparse, is_sparse, with_values
from crdask.inspection.shared_variation import SharedVariation
from crdask.methods.pool import CandidateStatus
from crdask.model.model import Classifier
from crdask.model.view_model import ViewModel

# The share of each probability that is spread evenly over the classes, so that no one sample whose
# true class has a huge residual rules the log loss.
SMOOTHING = 1e-3
AS_READ = 0  # the radius of a view that looks at no neighbours

# The same samples for each radius of view: as they were read and, for a scene, as the means of each
# window. A band is therefore disturbed in a pixel's whole window.
Inputs = dict[int, Array]


def stratified_sample(
    labels: Ints, metric: Metric, count: int, random: np.random.RandomState
) -> tuple[Ints, Floats]:
    """Draw some samples, with weights that make them stand for all.

    Each class gets one sample first, as far as `count` allows, and then its share of the metric.

    Parameters
    ----------
    labels : (n_samples,)
        The classes of all the samples.
    metric
        Decides whether the samples or the classes count alike.
    count
        The most samples to draw.
    random
        The source of the draw.

    Returns
    -------
    indices : (n_drawn,)
        The samples that were drawn, in ascending order.
    weights : (n_drawn,)
        Their weights, which sum to 1.
    """
    masses = np.bincount(labels, sample_weights(labels, metric))
    order = random.permutation(len(labels))
    by_class = np.argsort(labels[order], kind="stable")
    ordered = labels[order][by_class]
    ranks = np.empty(len(labels))  # of each shuffled sample within its class
    ranks[by_class] = np.arange(len(labels)) - np.searchsorted(ordered, ordered)
    indices = np.sort(order[np.argsort(ranks / masses[labels[order]], kind="stable")[:count]])
    weights = masses[labels[indices]] * sample_weights(labels[indices], "balanced")
    return indices, weights / weights.sum()


def swapped(
    pool: Array, takers: Ints, donors: Ints, features: Ints, shared: Floats | None = None
) -> Array:
    """Return some samples with a group of features taken from other samples.

    Parameters
    ----------
    pool : (n_pool, n_features)
        Dense or sparse samples.
    takers, donors : (n_swaps,)
        For each swap, the row of `pool` that is returned, and the row that gives the features.
    features : (n_swapped,)
        The columns that are swapped.
    shared : (n_pool, n_swapped)
        The component of those features that each taker keeps as its own; see `SharedVariation`. The
        results keep the type of `pool`, and stay within its range in each feature.

    Returns
    -------
    array of shape (n_swaps, n_features)
    """

    def only(rows: Sparse, inside: bool) -> Sparse:
        return with_values(rows, np.where(np.isin(rows.indices, features) == inside, rows.data, 0))

    if is_sparse(pool):
        mixed: Array = as_sparse(only(pool[takers], False) + only(pool[donors], True))
        return mixed
    mixed = pool[takers]
    values = pool[:, features]
    given = values[donors]
    if shared is not None:
        given = given + (shared[takers] - shared[donors])
        given = given.clip(np.fmin.reduce(values), np.fmax.reduce(values))
    mixed[:, features] = given if pool.dtype.kind == "f" else np.rint(given)
    return mixed


@dataclass(frozen=True, eq=False)
class PermutationTest:
    """A fitted model, with samples that it has never seen.

    Attributes
    ----------
    classifier
        The fitted model.
    pool
        The samples from which the donors come.
    positions, labels : (n_samples,)
        The rows of `pool` that are scored, and their true classes.
    noise
        The name of those samples' random stream and their numbers in it, so that a noisy sensor
        gives each the noise that it had in the sweep.
    measured
        Whether the samples are measurements Φy.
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
        """Whether each sample is labelled wrongly, and its log loss, as (n_samples, 2)."""
        losses = []
        for batch in self._batches(np.arange(len(self.positions))):
            inputs = {radius: pool[self.positions[batch]] for radius, pool in self.pool.items()}
            views = self.classifier.model.views
            losses.append(self._losses((_features(view, inputs) for view in views), batch))
        return np.concatenate(losses)

    @cached_property
    def _columnwise(self) -> dict[str, Array]:
        """The features of the whole pool in each view that treats every column on its own."""
        views = [each for each in self.classifier.model.views if each.view.view.is_columnwise]
        return {each.view.spelling: _features(each, self.pool) for each in views}

    def rises(self, part: FeatureGroup, donors: Ints) -> Floats:
        """Return how much each sample's error and log loss rise when a part comes from its donors.

        A sample whose donor has the same values is not scored again.

        Parameters
        ----------
        part
            The features that are swapped.
        donors : (n_repeats, n_samples)
            The row of `pool` that gives them to each sample in each repeat.

        Returns
        -------
        array of shape (n_samples, 2)
            The two rises, as means over the repeats.
        """
        totals = np.zeros((len(self.positions), 2))
        # These three have an entry for each repeat of each sample.
        samples = np.indices(donors.shape)[1].ravel()
        takers = self.positions[samples]
        givers = donors.ravel()
        changed = [_differ(pool[:, part.features], takers, givers) for pool in self.pool.values()]
        shared = {radius: self._shared(radius, part) for radius in self.pool}
        for batch in self._batches(np.flatnonzero(np.any(changed, axis=0))):
            features = self._disturbed(part, takers[batch], givers[batch], shared)
            rises = self._losses(features, samples[batch]) - self.undisturbed[samples[batch]]
            np.add.at(totals, samples[batch], rises)
        return totals / len(donors)

    def _disturbed(
        self, part: FeatureGroup, takers: Ints, givers: Ints, shared: dict[int, Floats | None]
    ) -> Iterator[Array]:
        """Yield, for each view, the features of the `takers` with a `part` from the `givers`."""
        model = self.classifier.model
        inputs = {
            radius: swapped(pool, takers, givers, part.features, shared[radius])
            for radius, pool in self.pool.items()
        }
        if AS_READ in inputs and not self.measured:
            kind = kind_of(model.training.schema)
            inputs[AS_READ] = kind.padded_like(inputs[AS_READ], self.pool[AS_READ][takers])
        for view in model.views:
            if view.view.view.is_columnwise and part.whole is None:
                # Swapping the columns' features spares the view its work on all the other columns.
                yield swapped(self._columnwise[view.view.spelling], takers, givers, part.features)
            else:
                yield _features(view, inputs)

    def _shared(self, radius: int, part: FeatureGroup) -> Floats | None:
        """Return what each sample keeps of a `part` of a spectrum or image, or else None."""
        model = self.classifier.model
        pool = self.pool[radius]
        if part.whole is None or is_sparse(pool):
            return None
        key = (radius, part.whole)
        if key not in self._variations:
            windows = {view.view.view.radius: view.training for view in model.views}
            training = windows[radius] if radius else model.training
            self._variations[key] = SharedVariation.fitted(training, pool, part.whole)
        return self._variations[key].within(part.features)

    def _batches(self, indices: Ints) -> list[Ints]:
        return [indices[cut] for cut in self.classifier.batch_slices(len(indices))]

    def _losses(self, by_view: Iterable[Array], samples: Ints) -> Floats:
        """Return the error and the log loss of versions of some `samples`, given `by_view`."""
        blend = self.classifier.blend
        scores = self._scores(by_view, samples)
        labels = self.labels[samples]
        probabilities = blend.probabilities(scores)
        true = (probabilities * (labels[:, None] == np.arange(probabilities.shape[1]))).sum(axis=1)
        smoothed = (1 - SMOOTHING) * true + SMOOTHING / probabilities.shape[1]
        return np.column_stack([blend.predict(scores) != labels, -np.log(smoothed)])

    def _scores(self, by_view: Iterable[Array], samples: Ints) -> Floats:
        """Return every candidate's scores for versions of some `samples`, given `by_view`."""
        stream, numbers = self.noise
        noise = (stream, numbers[samples])
        scores = []
        for features, (fitted,) in zip(by_view, self.classifier.fitted, strict=True):
            status = CandidateStatus()
            measurements = np.asarray(features, float) if self.measured else fitted.sensor(features)
            scores.append(
                fitted.score(measurements, None if self.measured else features, status, noise)
            )
            status.raise_first()
        return np.concatenate(scores, axis=1)


def _features(view: ViewModel, inputs: Inputs) -> Array:
    """Return some samples in a `view`. Their windows are given, since they cannot be made here."""
    radius = view.view.view.radius
    return inputs[radius] if radius else view.transform(SampleSet.bare(inputs[AS_READ]))


def _differ(values: Array, takers: Ints, givers: Ints) -> Bools:
    return np.asarray((values[takers] != values[givers]).sum(axis=1) > 0)
