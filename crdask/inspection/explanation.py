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
from crdask.model.cross_fitting import Mapper
from crdask.model.fitting import FittedPool
from crdask.model.model import Classifier, Model, TrainingSet, ViewModel
from crdask.preprocessing.scaling import CENTRED

N_NAMED = 5
NO_SAMPLE = -1
BATCH_CELLS = 2**20  # 8 MB for each array of terms
BATCH_ROWS = (8, 512)


@dataclass(frozen=True, eq=False)
class Explanation:
    """Training samples are known by their places in the model, and NO_SAMPLE is none.

    training_index, training_weight : (n_samples, N_NAMED), the winning class's heaviest, in order.
    runner_up_index, runner_up_training_index : (n_samples,), the second class and its heaviest.
    """

    training_index: Ints
    training_weight: Floats
    runner_up_index: Ints
    runner_up_training_index: Ints

    def columns(self, classes: Array, names: Array) -> dict[str, Array]:
        """For a table. The last entry of `classes` and of `names` is what stands for none."""
        found = {}
        for at in range(N_NAMED):
            found[f"sample_{at + 1}"] = names[self.training_index[:, at]]
            found[f"weight_{at + 1}"] = self.training_weight[:, at]
        found["runner_up"] = classes[self.runner_up_index]
        return found | {"runner_up_sample": names[self.runner_up_training_index]}


def sample_names(known: TrainingSet) -> Array:
    """Each one's ID or else its row in the training data, counted from 0."""
    rows = known.training.rows
    if known.ids is None:
        return rows
    return np.where(known.ids == "", np.char.add("row ", rows.astype(str)), known.ids)


def check_explainable(model: Model) -> None:
    model.known.check_held("an explanation")
    if not any(_coded(model)):
        raise InputError(
            "no candidate that this model weighs has a code, so no training sample carries its "
            "labels; to explain them, choose a model with one, such as ridge or nsc"
        )


def _coded(model: Model) -> list[dict[int, Method]]:
    """For each view, the methods that have weight and a code, by their places in the blend."""
    weights = enumerate(model.blend.weights)
    return [
        {
            place: candidate.method
            for candidate, (place, weight) in zip(view.candidates, weights, strict=False)
            if weight and candidate.method.has_attributions
        }
        for view in model.views
    ]


@dataclass(frozen=True, eq=False)
class ViewTerms:
    """`terms` holds, for each Φ in `fitted`, the candidates' terms by their places in the blend."""

    view: ViewModel
    fitted: tuple[FittedPool, ...]
    terms: tuple[dict[int, Attributor], ...]

    @classmethod
    def of(
        cls, view: ViewModel, fitted: tuple[FittedPool, ...], methods: dict[int, Method]
    ) -> "ViewTerms":
        def under(steps: FittedPool) -> dict[int, Attributor]:
            training = view.training
            features, full = steps.features(steps.sensor(training.samples), training.samples)
            lifted = steps.scaling.name in CENTRED
            dictionary = Dictionary.of(
                features, training.labels, training.n_classes, training.rows, full, lifted
            )
            found = {place: method.fit_attributor(dictionary) for place, method in methods.items()}
            dictionary.memo.clear()
            return found

        return cls(view, fitted, tuple(map(under, fitted)))

    def __call__(
        self, features: Array, wanted: Bools, measured: bool
    ) -> Iterator[tuple[int, Floats]]:
        """Each candidate's place and its terms, once for each Φ."""
        for at, (steps, terms) in enumerate(zip(self.fitted, self.terms, strict=True)):
            if measured:
                own = np.split(np.asarray(features, dtype=float), len(self.fitted), axis=1)[at]
                queries = Queries.of(*steps.features(own, None))
            else:
                queries = Queries.of(*steps.features(steps.sensor(features), features))
            yield from ((place, each(queries, wanted)) for place, each in terms.items())


@dataclass(frozen=True, eq=False)
class Explainer:
    """It costs about one more fit to make, and threads may share it."""

    classifier: Classifier
    views: tuple[ViewTerms, ...]

    @classmethod
    def of(cls, classifier: Classifier, mapper: Mapper) -> "Explainer":
        model = classifier.model
        check_explainable(model)
        parts = zip(model.views, classifier.fitted, _coded(model), strict=True)
        views = mapper(lambda part: ViewTerms.of(*part), [part for part in parts if part[2]])
        return cls(classifier, tuple(views))

    def __call__(self, batch: SampleSet, scores: Floats, measured: bool = False) -> Explanation:
        """`scores` are the classifier's, for this batch."""
        blend, labels = self.classifier.blend, self.classifier.model.known.training.labels
        winner, second = np.argsort(blend(scores), axis=1, kind="stable")[:, :2].T
        influence, found = _influence(blend, scores), []
        classes = np.arange(scores.shape[2])
        wanted = (classes == winner[:, None]) | (classes == second[:, None])
        features = [batch.in_view(each.view.transform) for each in self.views]
        for part in batches(len(scores), int(np.clip(BATCH_CELLS // len(labels), *BATCH_ROWS))):
            own = [each[part] for each in features]
            weights = self._weights(own, wanted[part], influence[part], measured)
            samples, carried = _heaviest(weights * (labels == winner[part, None]), N_NAMED)
            rivals, _ = _heaviest(weights * (labels == second[part, None]), 1)
            found.append((samples, carried, rivals[:, 0]))
        samples, carried, rivals = map(np.concatenate, zip(*found, strict=True))
        return Explanation(samples, carried, second, rivals)

    def _weights(
        self, features: Sequence[Array], wanted: Bools, influence: Floats, measured: bool
    ) -> Floats:
        """(n_samples, n_training): each training sample's weight within its class, if `wanted`."""
        labels = self.classifier.model.known.training.labels
        order = np.argsort(labels, kind="stable")  # the sample that each atom is
        _, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
        weights = np.zeros((len(influence), len(labels)))
        for view, own in zip(self.views, features, strict=True):
            for place, terms in view(own, wanted, measured):
                positive = np.maximum(terms, 0)
                totals = np.add.reduceat(positive, starts, axis=1) * len(view.fitted)
                weights += positive * np.repeat(
                    safe_divide(influence[:, [place]], totals), sizes, axis=1
                )
        return weights[:, np.argsort(order)]


def _influence(blend: Blend, scores: Floats) -> Floats:
    """(n_samples, n_candidates): how much each candidate counts for each sample, summing to 1."""
    used, found = np.flatnonzero(blend.weights), np.zeros(scores.shape[:2])
    found[:, used] = blend.weights[used] * in_domain(scores[:, used], blend.domain).std(axis=2)
    return safe_divide(found, found.sum(axis=1, keepdims=True))


def _heaviest(weights: Floats, count: int) -> tuple[Ints, Floats]:
    """Each row's greatest positive weights and their places. Of equal ones, the first leads."""
    rows, shape = np.arange(len(weights)), (len(weights), count)
    places, found = np.empty(shape, dtype=int), np.empty(shape)
    for at in range(count):
        places[:, at] = weights.argmax(axis=1)
        found[:, at] = weights[rows, places[:, at]]
        weights[rows, places[:, at]] = 0
    return np.where(found > 0, places, NO_SAMPLE), np.where(found > 0, found, np.nan)
