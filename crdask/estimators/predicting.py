"""What a fitted estimator says of new samples: at once or, of a Dask array, lazily."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from crdask.arrays import Array, Bools, Floats
from crdask.config.options import LabellingOptions
from crdask.data.kinds import kind_of
from crdask.data.sample_set import SampleSet
from crdask.errors import InputError
from crdask.estimators.chunked import LazyQueries, in_memory
from crdask.estimators.inputs import (
    Input,
    as_a_job_reads,
    checked,
)
from crdask.inspection.explanation import Explainer
from crdask.inspection.open_set import Rejector, learn_rejection
from crdask.methods.coding import sparsity_concentration
from crdask.methods.spelling import validated
from crdask.model.cross_fitting import Mapper, in_turn
from crdask.model.model import Classifier
from crdask.parallel.blas import call_limited, one_blas_thread
from crdask.readers.labels import as_text
from crdask.readers.lazy import example_of, is_lazy
from crdask.store.model.metadata import ModelMetadata
from crdask.views.device import Device, on_device, with_device

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")
# A Dask graph carries these, so none refers to the estimator, which may be changed meanwhile.
Answer = Callable[[Classifier, SampleSet], Array]


class Predicting(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """For a Dask array `X`, every method that returns an array returns a lazy Dask array."""

    if TYPE_CHECKING:
        n_jobs: int | None
        device: Device | None
        classes_: Array
        _classifier: Classifier
        _metadata: ModelMetadata
        _loaded: bool
        _made: dict[object, object]

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()
        return state | {"_made": {}} if "_made" in state else state

    def residuals(self, X: Any) -> Any:
        """Every candidate's scores, as (sample, candidate, class)."""
        check_is_fitted(self)
        like = np.empty((0, len(self._classifier.blend.weights), len(self.classes_)))
        return self._answer(X, partial(Classifier.scores, every=True), like)

    def decision_function(self, X: Any) -> Any:
        """Log-odds up to a constant, (sample, class); for two classes, those of the second."""
        check_is_fitted(self)
        n_classes = len(self.classes_)
        return self._answer(X, _log_odds, np.empty(0 if n_classes == 2 else (0, n_classes)))

    def predict_proba(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._answer(X, _probabilities, np.empty((0, len(self.classes_))))

    def predict(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._answer(X, partial(_labels, self.classes_), self.classes_[:0])

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of samples that are labelled correctly."""
        found, y, sample_weight = in_memory(self.predict(X), y, sample_weight)
        if len(set(map(type, self.classes_))) > 1:  # scikit-learn compares labels of only one type
            found, y = (as_text(np.asarray(each, dtype=object)) for each in (found, y))
        return float(accuracy_score(y, found, sample_weight=sample_weight))

    def sparsity_concentration(self, X: Any) -> Any:
        """From 0 to 1: how far each sample's lasso code keeps to one class. Reject low values."""
        self._check_held("sparsity_concentration")
        by_code = self._classifier.model.concentration_only().fit(in_turn)
        return self._answer(X, partial(_concentration, by_code), np.empty(0))

    def rejected(self, X: Any, false_accept: float = 0.01) -> Any:
        """Which samples are strangers, at a threshold that about this share of strangers pass."""
        validated(LabellingOptions, {"false_accept": false_accept or 0}, "")
        self._check_held("rejected")

        def make() -> Rejector:
            model = self._classifier.model.pruned()
            rejection = learn_rejection(model, false_accept, self._map)
            return rejection.fit(model.fit(self._map), self._map)

        rejector = self._once(("rejector", false_accept), make)
        return self._answer(X, partial(_rejected, rejector), np.empty(0, bool))

    def explain(self, X: Any) -> "pd.DataFrame":
        """For each sample, the training samples that carry its label, and the runner-up class."""
        import pandas as pd

        from crdask.pipeline.predict.explained import explanation_table

        self._check_held("explain")
        explainer = self._once("explainer", lambda: Explainer.of(self._classifier, self._map))
        table = partial(explanation_table, explainer, classes=self.classes_)
        if is_lazy(X):
            tables = self._lazy(X).computed(with_device(table, self.device))
            return pd.concat(tables, ignore_index=True)
        given = self._read(X)
        with on_device(self.device):
            return table(given.batch, ids=given.ids)

    def _check_held(self, method: str) -> None:
        check_is_fitted(self)
        known = self._classifier.model.known
        if self._loaded:  # its user has a run, and no Dask array
            known.check_held(method)
        elif known.whole:
            raise InputError(
                f"{method} needs the training samples themselves, and this model has only the "
                f"class moments of {known.n_samples:,}; fit one on samples in memory, such as "
                "X[::100].compute()"
            )

    def _once(self, key: object, make: Callable[[], T]) -> T:
        """What costs about a fit is kept until the model changes."""
        if key not in self._made:
            with one_blas_thread(), on_device(self.device):
                self._made[key] = make()
        return cast(T, self._made[key])

    def _read(self, X: Any) -> Input:
        if self._loaded or isinstance(X, str | os.PathLike):
            return as_a_job_reads(X, self._metadata, self._classifier.model.radius)
        return checked(self, X, self._metadata.sample_schema, self._metadata.setting.impute)

    def _lazy(self, X: Any) -> LazyQueries:
        if self._loaded and kind_of(self._metadata.sample_schema).is_pixels and X.ndim == 3:
            return LazyQueries.of_cube(X, self._metadata, self._classifier.model.radius)
        self._read(example_of(X, "X"))
        return LazyQueries.of(X, self._metadata)

    def _answer(self, X: Any, answer: Answer, like: Array) -> Any:
        """`like` is the answer for no samples."""
        answer = with_device(answer, self.device)
        if is_lazy(X):
            return self._lazy(X).mapped(partial(_by_parts, self._classifier, answer, in_turn), like)
        return _by_parts(self._classifier, answer, self._map, self._read(X).batch)

    def _map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """On `n_jobs` threads; with several, each keeps to one BLAS thread."""
        function = with_device(function, self.device)
        if effective_n_jobs(self.n_jobs) == 1:
            return in_turn(function, items)
        calls = (delayed(call_limited)(function, item) for item in items)
        return list(Parallel(self.n_jobs, require="sharedmem")(calls))


def _by_parts(classifier: Classifier, answer: Answer, mapper: Mapper, batch: SampleSet) -> Array:
    classifier.model.expect(batch.values)

    def of(part: slice) -> Array:
        places = None if batch.positions is None else batch.positions[part]
        return answer(classifier, SampleSet.bare(batch.values[part], places, batch.cube))

    return np.concatenate(mapper(of, classifier.parts(len(batch.values))))


def _log_odds(classifier: Classifier, batch: SampleSet) -> Floats:
    logits = classifier.blend.logits(classifier.scores(batch))
    return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits


def _probabilities(classifier: Classifier, batch: SampleSet) -> Floats:
    return classifier.blend.probabilities(classifier.scores(batch))


def _labels(classes: Array, classifier: Classifier, batch: SampleSet) -> Array:
    return np.asarray(classes[classifier.blend.predict(classifier.scores(batch))])


def _concentration(by_code: Classifier, _: Classifier, batch: SampleSet) -> Floats:
    return sparsity_concentration(by_code.scores(batch)[:, 0])


def _rejected(rejector: Rejector, _: Classifier, batch: SampleSet) -> Bools:
    return rejector.rejected(batch, rejector.classifier.scores(batch))
