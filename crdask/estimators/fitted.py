"""A fitted model's labels and probabilities: at once or, of a Dask array, lazily.

A served model needs no more than this, so importing it loads neither scikit-learn nor Dask.
"""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from crdask.arrays import Array
from crdask.combine.adaptive import AdaptiveBlend
from crdask.combine.blend import ValidationScores
from crdask.combine.group_rule import GroupEvidence
from crdask.data.kinds import kind_of
from crdask.data.sample_set import SampleSet
from crdask.estimators.inputs import numbered_groups, read_as_a_job
from crdask.model.mappers import Mapper, in_turn
from crdask.model.model import Classifier, Model
from crdask.model.view_model import members_of
from crdask.parallel.blas import call_limited
from crdask.predictor import Predictor
from crdask.readers.lazy import example_of, in_memory, is_lazy
from crdask.store.model.metadata import ModelMetadata
from crdask.views.device import Device, with_device

if TYPE_CHECKING:
    from crdask.estimators.dask_inputs import DaskQueries

# A Dask graph carries these, so none refers to the estimator, which may be changed meanwhile.
BatchAnswer = Callable[[Predictor, SampleSet], Array]


class FittedModel:
    """The methods that label samples. Many threads may call them at once.

    `X` is whatever `fit` takes, or the path of a file or folder. For a Dask array, every method
    that returns an array returns a lazy Dask array.
    """

    if TYPE_CHECKING:
        n_jobs: int | None
        device: Device | None
        classes_: Array
        _classifier: Classifier
        _metadata: ModelMetadata
        _was_loaded: bool
        _predictors: dict[object, Predictor]

    def predict(self, X: Any, groups: ArrayLike | None = None) -> Any:
        """Label samples, or groups of samples.

        Parameters
        ----------
        X
            The samples, in any form that `fit` takes, or the path of a file or folder. One image
            may also be given alone, as the bytes of its file, an open file or a PIL image.
        groups : (n_samples,)
            Each sample's group, such as its patient or its video track, if one answer is wanted
            for each group. A Dask array is then computed at once.

        Returns
        -------
        labels : (n_samples,) or (n_groups,)
            One of `classes_` for each sample. With `groups`, a pandas series with one for each
            group, indexed by the sorted groups.
        """
        self._check_fitted()
        if groups is not None:
            import pandas as pd

            table = self.predict_proba(X, groups)
            labels = self.classes_[table.to_numpy().argmax(axis=1)]
            return pd.Series(labels, table.index, name="label")
        return self._answer(X, partial(_labels, self.classes_), self.classes_[:0])

    def predict_proba(self, X: Any, groups: ArrayLike | None = None) -> Any:
        """Return each class's calibrated probability.

        Parameters
        ----------
        X, groups
            As for `predict`.

        Returns
        -------
        probabilities : (n_samples, n_classes) or (n_groups, n_classes)
            In the order of `classes_`. With `groups`, a data frame indexed by the sorted groups.
        """
        self._check_fitted()
        by_sample = self._answer(X, Predictor.probabilities, np.empty((0, len(self.classes_))))
        if groups is None:
            return by_sample
        import pandas as pd

        by_sample, groups = in_memory(by_sample, groups)
        numbers, names = numbered_groups(groups, len(by_sample))
        evidence = GroupEvidence.of(numbers, by_sample)
        by_group = self._classifier.model.group_rule.probabilities(evidence)
        return pd.DataFrame(by_group, names, self.classes_)

    def decision_function(self, X: Any) -> Any:
        """Return each class's log-odds, up to a constant.

        Parameters
        ----------
        X
            As for `predict`.

        Returns
        -------
        log_odds : (n_samples, n_classes)
            With two classes, only those of the second, as (n_samples,).
        """
        self._check_fitted()
        n_classes = len(self.classes_)
        like = np.empty(0 if n_classes == 2 else (0, n_classes))
        return self._answer(X, Predictor.log_odds, like)

    def residuals(self, X: Any) -> Any:
        """Return every candidate's score for every class. The lowest score wins.

        Parameters
        ----------
        X
            As for `predict`.

        Returns
        -------
        residuals : (n_samples, n_candidates, n_classes)
            In the order of `candidates_` and `classes_`.
        """
        self._check_fitted()
        like = np.empty((0, len(self._classifier.blend.weights), len(self.classes_)))
        return self._answer(X, Predictor.residuals, like)

    def _adopt(
        self,
        metadata: ModelMetadata,
        model: Model,
        validation_scores: ValidationScores | None = None,
        classes: Array | None = None,
    ) -> Self:
        """Make a model this estimator's own. Nothing changes unless the model can be fitted."""
        self._classifier = model.fit(self._map)
        self._metadata = metadata
        self._predictors = {}
        self.classes_ = metadata.typed_classes if classes is None else classes
        if validation_scores is not None:
            self.validation_accuracy_ = ~validation_scores.mistakes() @ validation_scores.weights
        self.candidates_ = [member.spelling for member in members_of(model.views)]
        self.views_ = [view_model.view.spelling for view_model in model.views]
        blend = model.blend
        self.weights_ = blend.weights
        self.damaged_weights_ = blend.damaged.weights if isinstance(blend, AdaptiveBlend) else None
        self.scale_ = model.views[0].projections[0].setting.scale
        return self

    def _check_fitted(self) -> None:
        """Refuse a model that is not fitted, which only an estimator can be."""

    def _read(self, X: Any) -> SampleSet:
        return read_as_a_job(X, self._metadata, self._classifier.model.radius)

    def _dask_queries(self, X: Any) -> "DaskQueries":
        from crdask.estimators.dask_inputs import DaskQueries

        if self._was_loaded and kind_of(self._metadata.sample_schema).is_pixels and X.ndim == 3:
            return DaskQueries.of_scene(X, self._metadata, self._classifier.model.radius)
        self._read(example_of(X, "X"))  # checks the shape now, and not in a task
        return DaskQueries.of(X, self._metadata)

    def _answer(
        self, X: Any, answer: BatchAnswer, like: Array, predictor: Predictor | None = None
    ) -> Any:
        """Return the `answer` for all of X. `like` is the answer for no samples."""
        predictor = predictor or Predictor(self._classifier)
        answer = with_device(answer, self.device)
        if is_lazy(X):
            return self._dask_queries(X).mapped(partial(_joined, predictor, answer, in_turn), like)
        return _joined(predictor, answer, self._map, self._read(X))

    def _map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Apply a function on `n_jobs` threads, each of which keeps to one BLAS thread."""
        function = with_device(function, self.device)
        # Only a program that has imported joblib can have set its default number of jobs.
        if len(items) > 1 and (self.n_jobs not in (None, 1) or "joblib" in sys.modules):
            from joblib import Parallel, delayed, effective_n_jobs

            if effective_n_jobs(self.n_jobs) > 1:
                calls = (delayed(call_limited)(function, item) for item in items)
                return list(Parallel(self.n_jobs, require="sharedmem")(calls))
        return call_limited(in_turn, function, items)


def _joined(predictor: Predictor, answer: BatchAnswer, mapper: Mapper, samples: SampleSet) -> Array:
    return np.concatenate(predictor.apply(answer, samples, mapper))


def _labels(classes: Array, predictor: Predictor, batch: SampleSet) -> Array:
    return np.asarray(classes[predictor.class_indices(batch)])
