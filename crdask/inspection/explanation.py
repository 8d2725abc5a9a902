"""The training samples that carry a label.

Under one candidate and one Φ, an atom's share is its positive term (see `methods.attribution`) over
the sum of those of its class. Its weight is the mean share over the Φ and the candidates. Each
candidate counts by its blend weight times the standard deviation of its scores over the classes,
since a blend weight alone also undoes the scale of those scores. So a class's weights sum to 1,
less what belongs to candidates that have no code, or that gave the class no positive term.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from crdask.arrays import Array, Bools, Floats, Ints, batches, safe_divide
from crdask.combine.blend import Blend, in_domain
from crdask.data.sample_set import SampleSet
from crdask.errors import InputError
from crdask.methods.attribution import Attributor
from crdask.methods.base import Method
from crdask.methods.dictionary import Dictionary, Queries
from crdask.model.fitting import FittedPool
from crdask.model.mappers import Mapper
from crdask.model.model import Classifier, Model
from crdask.model.training_set import TrainingSet
from crdask.model.view_model import ViewModel
from crdask.preprocessing.scaling import CENTRED

N_NAMED = 5  # the training samples that an explanation names
NO_SAMPLE = -1
BATCH_CELLS = 2**20  # 8 MB for each array of terms
BATCH_ROWS = (8, 512)  # the fewest and the most


@dataclass(frozen=True, eq=False)
class Explanation:
    """The training samples behind some labels, by their indices in the model, or NO_SAMPLE.

    Attributes
    ----------
    training_index, training_weight : (n_samples, N_NAMED)
        The winning class's heaviest samples and their weights, from the heaviest down.
    runner_up_index, runner_up_training_index : (n_samples,)
        The second class, and its heaviest sample.
    """

    training_index: Ints
    training_weight: Floats
    runner_up_index: Ints
    runner_up_training_index: Ints

    def columns(self, classes: Array, names: Array) -> dict[str, Array]:
        """Return the columns of a table. The last of `classes` and of `names` stands for none."""
        columns = {}
        for rank in range(N_NAMED):
            columns[f"sample_{rank + 1}"] = names[self.training_index[:, rank]]
            columns[f"weight_{rank + 1}"] = self.training_weight[:, rank]
        columns["runner_up"] = classes[self.runner_up_index]
        columns["runner_up_sample"] = names[self.runner_up_training_index]
        return columns


def sample_names(training: TrainingSet) -> Array:
    """Return the ID of each `training` sample, or else its row in the data, counted from 0."""
    if training.ids is None:
        return training.numbers
    by_row = np.char.add("row ", training.numbers.astype(str))
    return np.where(training.ids == "", by_row, training.ids)


def check_explainable(model: Model) -> None:
    """Refuse a `model` whose labels no training sample carries."""
    model.training.check_held("an explanation")
    if not any(_attributable_methods(model)):
        raise InputError(
            "this model cannot explain its labels, because none of its methods represents a "
            "sample by training samples. Choose a --method that does, such as ridge or nsc"
        )


def _attributable_methods(model: Model) -> list[dict[int, Method]]:
    """Return for each view the methods that have weight and a code, by their index in the blend."""
    by_view, index = [], 0
    for view_model in model.views:
        methods = {}
        for candidate in view_model.candidates:
            if model.blend.is_used[index] and candidate.method.has_attributions:
                methods[index] = candidate.method
            index += 1
        by_view.append(methods)
    return by_view


@dataclass(frozen=True, eq=False)
class ViewAttributors:
    """What gives the terms of one view's candidates.

    Attributes
    ----------
    view_model, fits
        The view's model, and its fit under each Φ.
    attributors
        For each Φ, each candidate's attributor by the candidate's index in the blend.
    """

    view_model: ViewModel
    fits: tuple[FittedPool, ...]
    attributors: tuple[dict[int, Attributor], ...]

    @classmethod
    def of(
        cls, view_model: ViewModel, fits: tuple[FittedPool, ...], methods: dict[int, Method]
    ) -> "ViewAttributors":
        """Fit the attributors.

        Parameters
        ----------
        view_model, fits
        methods
            By their index in the blend.
        """
        training, attributors = view_model.training, []
        for fit in fits:
            features, whole_samples = fit.features(fit.sensor(training.values), training.values)
            dictionary = Dictionary.of(
                features,
                training.labels,
                training.n_classes,
                training.numbers,
                whole_samples,
                fit.scaling.name in CENTRED,
            )
            attributors.append({i: each.fit_attributor(dictionary) for i, each in methods.items()})
            dictionary.memo.clear()
        return cls(view_model, fits, tuple(attributors))

    def terms(self, features: Array, wanted: Bools, measured: bool) -> Iterator[tuple[int, Floats]]:
        """Yield each candidate's index and its terms, (n_samples, n_atoms), once for each Φ.

        Parameters
        ----------
        features : (n_samples, n_features)
        wanted : (n_samples, n_classes)
            The classes whose terms are needed.
        measured
            Whether `features` holds the measurements of each Φ, side by side.
        """
        for number, (fit, attributors) in enumerate(zip(self.fits, self.attributors, strict=True)):
            if measured:
                by_phi = np.split(np.asarray(features, dtype=float), len(self.fits), axis=1)
                queries = Queries.of(*fit.features(by_phi[number], None))
            else:
                queries = Queries.of(*fit.features(fit.sensor(features), features))
            for index, attributor in attributors.items():
                yield index, attributor(queries, wanted)


@dataclass(frozen=True, eq=False)
class Explainer:
    """What explains a classifier's labels. It costs about one more fit; threads may share it."""

    classifier: Classifier
    views: tuple[ViewAttributors, ...]

    @classmethod
    def of(cls, classifier: Classifier, mapper: Mapper) -> "Explainer":
        """Prepare to explain a `classifier`, with `mapper` running its views."""
        model = classifier.model
        check_explainable(model)
        by_view = zip(model.views, classifier.fitted, _attributable_methods(model), strict=True)
        wanted = [(view_model, fits, methods) for view_model, fits, methods in by_view if methods]
        return cls(classifier, tuple(mapper(lambda parts: ViewAttributors.of(*parts), wanted)))

    def __call__(self, batch: SampleSet, scores: Floats, measured: bool = False) -> Explanation:
        """Explain the labels of some samples.

        Parameters
        ----------
        batch
        scores : (n_samples, n_candidates, n_classes)
            The classifier's scores for the batch.
        measured
            Whether the samples are the measurements of each Φ, side by side.
        """
        blend, labels = self.classifier.blend, self.classifier.model.training.labels
        winner, second = np.argsort(blend(scores), axis=1, kind="stable")[:, :2].T
        classes = np.arange(scores.shape[2])
        wanted = (classes == winner[:, None]) | (classes == second[:, None])
        influence = _influence(blend, scores)
        features = [batch.in_view(view.view_model.transform) for view in self.views]

        parts = []
        for rows in batches(len(scores), int(np.clip(BATCH_CELLS // len(labels), *BATCH_ROWS))):
            by_view = [values[rows] for values in features]
            weights = self._weights(by_view, wanted[rows], influence[rows], measured)
            samples, carried = _heaviest(weights * (labels == winner[rows, None]), N_NAMED)
            rivals, _ = _heaviest(weights * (labels == second[rows, None]), 1)
            parts.append((samples, carried, rivals[:, 0]))
        samples, carried, rivals = map(np.concatenate, zip(*parts, strict=True))
        return Explanation(samples, carried, second, rivals)

    def _weights(
        self, features: Sequence[Array], wanted: Bools, influence: Floats, measured: bool
    ) -> Floats:
        """Return each training sample's weight within its class, as (n_samples, n_training)."""
        labels = self.classifier.model.training.labels
        sample_of_atom = np.argsort(labels, kind="stable")
        _, starts, sizes = np.unique(labels[sample_of_atom], return_index=True, return_counts=True)
        weights = np.zeros((len(influence), len(labels)))
        for view, values in zip(self.views, features, strict=True):
            for index, terms in view.terms(values, wanted, measured):
                positive = np.maximum(terms, 0)
                class_totals = np.add.reduceat(positive, starts, axis=1) * len(view.fits)
                factors = safe_divide(influence[:, [index]], class_totals)
                weights += positive * np.repeat(factors, sizes, axis=1)
        return weights[:, np.argsort(sample_of_atom)]


def _influence(blend: Blend, scores: Floats) -> Floats:
    """Return how much each candidate counts, as (n_samples, n_candidates) whose rows sum to 1."""
    used = np.flatnonzero(blend.is_used)
    influence = np.zeros(scores.shape[:2])
    spreads = in_domain(scores[:, used], blend.domain).std(axis=2)
    influence[:, used] = blend.weights_by_sample(scores)[:, used] * spreads
    return safe_divide(influence, influence.sum(axis=1, keepdims=True))


def _heaviest(weights: Floats, count: int) -> tuple[Ints, Floats]:
    """Return the indices and values of each row's greatest positive weights, zeroing them there."""
    rows = np.arange(len(weights))
    indices = np.empty((len(weights), count), dtype=int)
    values = np.empty((len(weights), count))
    for rank in range(count):
        indices[:, rank] = weights.argmax(axis=1)
        values[:, rank] = weights[rows, indices[:, rank]]
        weights[rows, indices[:, rank]] = 0
    return np.where(values > 0, indices, NO_SAMPLE), np.where(values > 0, values, np.nan)
