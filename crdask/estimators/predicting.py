"""What a fitted estimator says of new samples: at once or, of a Dask array, lazily."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from crdask.arrays import Array, Ints
from crdask.combine.group_rule import GroupEvidence
from crdask.config.options import LabellingOptions, SuggestOptions
from crdask.data.kinds import kind_of
from crdask.data.sample_set import SampleSet
from crdask.errors import InputError
from crdask.estimators.dask_inputs import DaskQueries, in_memory
from crdask.estimators.inputs import checked_samples, numbered_groups, read_as_a_job
from crdask.inspection.audit.auditor import audit_labels
from crdask.inspection.audit.table import audit_columns
from crdask.inspection.open_set import learn_rejection
from crdask.inspection.reconstruction import Reconstruction
from crdask.inspection.suggestion.shortlist import Shortlist
from crdask.inspection.suggestion.suggester import Suggester, shortlist_size
from crdask.model.mappers import Mapper, in_turn
from crdask.model.model import Classifier
from crdask.parallel.blas import call_limited, one_blas_thread
from crdask.predictor import Predictor
from crdask.readers.labels import as_text
from crdask.readers.lazy import example_of, is_lazy
from crdask.store.model.metadata import ModelMetadata
from crdask.validation import validated
from crdask.views.device import Device, on_device, with_device

if TYPE_CHECKING:
    import pandas as pd

# A Dask graph carries these, so none refers to the estimator, which may be changed meanwhile.
BatchAnswer = Callable[[Predictor, SampleSet], Array]


class PredictingEstimator(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The methods of a fitted estimator.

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

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()
        return state | {"_predictors": {}} if "_predictors" in state else state

    def predict(self, X: Any, groups: ArrayLike | None = None) -> Any:
        """Label samples, or groups of samples.

        Parameters
        ----------
        X
            The samples, in any form that `fit` takes, or the path of a file or folder.
        groups : (n_samples,)
            Each sample's group, such as its patient or its video track, if one answer is wanted
            for each group. A Dask array is then computed at once.

        Returns
        -------
        labels : (n_samples,) or (n_groups,)
            One of `classes_` for each sample. With `groups`, a pandas series with one for each
            group, indexed by the sorted groups.
        """
        check_is_fitted(self)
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
        check_is_fitted(self)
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
        check_is_fitted(self)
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
        check_is_fitted(self)
        like = np.empty((0, len(self._classifier.blend.weights), len(self.classes_)))
        return self._answer(X, Predictor.residuals, like)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of samples that are labelled correctly.

        Parameters
        ----------
        X
            As for `predict`.
        y : (n_samples,)
            The true labels.
        sample_weight : (n_samples,)
            How much each sample counts. By default all count alike.
        """
        labels, y, sample_weight = in_memory(self.predict(X), y, sample_weight)
        if len(set(map(type, self.classes_))) > 1:  # scikit-learn compares labels of only one type
            labels, y = (as_text(np.asarray(each, dtype=object)) for each in (labels, y))
        return float(accuracy_score(y, labels, sample_weight=sample_weight))

    def sparsity_concentration(self, X: Any) -> Any:
        """Return how far each sample's lasso code keeps to one class. Reject low values.

        Parameters
        ----------
        X
            As for `predict`.

        Returns
        -------
        concentration : (n_samples,)
            From 0, for a code that is spread evenly over the classes, to 1.
        """
        self._check_held("sparsity_concentration")
        predictor = Predictor(self._classifier).with_concentration(in_turn)
        return self._answer(X, Predictor.concentration, np.empty(0), predictor)

    def rejected(self, X: Any, false_accept: float = 0.01) -> Any:
        """Return which samples seem to be strangers, of none of the known classes.

        Parameters
        ----------
        X
            As for `predict`.
        false_accept
            The share of strangers that may pass for a known class.

        Returns
        -------
        is_rejected : (n_samples,)
        """
        validated(LabellingOptions, {"false_accept": false_accept or 0})
        self._check_held("rejected")

        def fit() -> Predictor:
            model = self._classifier.model.pruned()
            rejection = learn_rejection(model, false_accept, self._map)
            return Predictor(model.fit(self._map)).with_rejector(rejection, self._map)

        predictor = self._cached_predictor(("rejected", false_accept), fit)
        return self._answer(X, Predictor.strangers, np.empty(0, bool), predictor)

    def explain(self, X: Any) -> "pd.DataFrame":
        """Return the training samples that carry each sample's label, and the runner-up class.

        Parameters
        ----------
        X
            As for `predict`. A Dask array is computed at once.

        Returns
        -------
        A row for each sample, with the columns of `crdask predict --explain`.
        """
        import pandas as pd

        self._check_held("explain")
        predictor = self._cached_predictor(
            "explain", lambda: Predictor(self._classifier).with_explainer(self._map)
        )
        table = partial(predictor.explanation_table, classes=self.classes_)
        if is_lazy(X):
            tables = self._dask_queries(X).computed(with_device(table, self.device))
            return pd.concat(tables, ignore_index=True)
        samples = self._read(X)
        with on_device(self.device):
            return table(samples)

    def suggest(self, X: Any, n: int = 20) -> Ints:
        """Pick the samples that are most worth labelling next, as `crdask suggest` does.

        Parameters
        ----------
        X
            The unlabelled pool, as for `predict`. A Dask array is computed at once, by chunks.
        n
            How many samples to pick.

        Returns
        -------
        indices : (n,)
            Their positions in X, best first. Samples that the model has and repeats are never
            picked, so a small pool may give fewer than n.
        """
        check_is_fitted(self)
        count = validated(SuggestOptions, {"count": n}).count
        shortlist = Shortlist(shortlist_size(count))
        with one_blas_thread(), on_device(self.device):
            suggester = Suggester.of(self._classifier)
            if is_lazy(X):
                screen = with_device(partial(_screened, suggester, count), self.device)
                first_row = 0
                for part, n_samples in self._dask_queries(X).computed(screen):
                    shortlist.merge(part, first_row)
                    first_row += n_samples
            else:
                suggester.screen_all(self._read(X), count, shortlist, self._map)
            listed = shortlist.samples()
            return (
                np.empty(0, int) if listed is None else suggester.pick(listed, count).samples.rows
            )

    def reconstruct(self, X: Any) -> Reconstruction:
        """Return each image as its predicted class reconstructs it, and the pixels left out.

        Robust coding over the training images finds the damaged pixels, and the training images of
        the predicted class are fitted to the others. That has no part in choosing the class.

        Parameters
        ----------
        X
            Images, as for `predict`. A Dask array is computed at once.

        Returns
        -------
        images : (n_samples, height, width) or (n_samples, height, width, n_channels)
            At the size of the training images, and in the units of `X`.
        masks : (n_samples, height, width)
            How far each pixel was ignored, from 0 if it is sound to 1 if it is surely damaged.
        """
        self._check_held("reconstruct")
        kind = kind_of(self._metadata.sample_schema)
        if not (kind.can_be_occluded and (shape := kind.geometry)):
            raise InputError(
                "reconstruct needs a model of images; if the rows are images, fit one on them as "
                "a stack, such as X.reshape(-1, height, width)"
            )
        predictor = self._cached_predictor(
            "reconstruct", lambda: Predictor(self._classifier).with_reconstructor(shape)
        )
        (X,) = in_memory(X)
        answer = with_device(Predictor.reconstruction, self.device)
        by_batch = predictor.apply(answer, self._read(X), self._map)
        return Reconstruction(*map(np.concatenate, zip(*by_batch, strict=True)))

    def audit(self) -> "pd.DataFrame":
        """Return the probability that each training label is wrong, and the label to consider.

        Returns
        -------
        A row for each training sample, in their order, with the columns `row`, `id` (empty if the
        sample has none), `label`, `suggested` and `error_probability`. `relabel` corrects labels.
        """
        import pandas as pd

        self._check_held("audit")
        model = self._classifier.model
        with one_blas_thread(), on_device(self.device):
            audit = audit_labels(model, self._map)
        return pd.DataFrame(audit_columns(audit, model.training, self.classes_))

    def _check_held(self, method: str) -> None:
        """Refuse a method that needs the training samples, if the model has only their moments."""
        check_is_fitted(self)
        training = self._classifier.model.training
        if self._was_loaded:  # its user has a run, and no Dask array
            training.check_held(method)
        elif training.summary:
            raise InputError(
                f"{method} needs the training samples themselves, and this model has only the "
                f"class moments of {training.n_samples:,} samples; fit a model on samples in "
                "memory, such as X[::100].compute()"
            )

    def _cached_predictor(self, key: object, fit: Callable[[], Predictor]) -> Predictor:
        """Return a predictor that costs about a fit, and so is kept until the model changes."""
        if key not in self._predictors:
            with one_blas_thread(), on_device(self.device):
                self._predictors[key] = fit()
        return self._predictors[key]

    def _read(self, X: Any) -> SampleSet:
        metadata = self._metadata
        if self._was_loaded or isinstance(X, str | os.PathLike):
            return read_as_a_job(X, metadata, self._classifier.model.radius)
        return checked_samples(self, X, metadata.sample_schema, metadata.setting.impute)

    def _dask_queries(self, X: Any) -> DaskQueries:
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
        """Apply a function on `n_jobs` threads. With several, each keeps to one BLAS thread."""
        function = with_device(function, self.device)
        if effective_n_jobs(self.n_jobs) == 1:
            return in_turn(function, items)
        calls = (delayed(call_limited)(function, item) for item in items)
        return list(Parallel(self.n_jobs, require="sharedmem")(calls))


def _joined(predictor: Predictor, answer: BatchAnswer, mapper: Mapper, samples: SampleSet) -> Array:
    return np.concatenate(predictor.apply(answer, samples, mapper))


def _screened(suggester: Suggester, count: int, samples: SampleSet) -> tuple[Shortlist, int]:
    return suggester.screen(samples, count), len(samples)


def _labels(classes: Array, predictor: Predictor, batch: SampleSet) -> Array:
    return np.asarray(classes[predictor.class_indices(batch)])
