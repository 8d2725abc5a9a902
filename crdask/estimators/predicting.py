"""What a fitted estimator says of samples besides their labels and probabilities."""

import os
import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from crdask.arrays import Ints
from crdask.config.options import LabellingOptions, SuggestOptions
from crdask.data.kinds import kind_of
from crdask.data.sample_set import SampleSet
from crdask.errors import InputError
from crdask.estimators.checks import checked_samples
from crdask.estimators.fitted import FittedModel
from crdask.inspection.audit.auditor import audit_labels
from crdask.inspection.audit.table import audit_columns
from crdask.inspection.open_set import learn_rejection
from crdask.inspection.reconstruction import Reconstruction
from crdask.inspection.suggestion.shortlist import Shortlist
from crdask.inspection.suggestion.suggester import Suggester, shortlist_size
from crdask.model.mappers import in_turn
from crdask.parallel.blas import one_blas_thread
from crdask.predictor import Predictor
from crdask.readers.labels import as_text
from crdask.readers.lazy import in_memory, is_lazy
from crdask.validation import validated
from crdask.views.device import on_device, with_device

if TYPE_CHECKING:
    import pandas as pd

# Threads that want one predictor at once wait for the first of them to prepare it.
_preparing = threading.RLock()


class PredictingEstimator(FittedModel, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A fitted scikit-learn classifier, which can also reject, explain, suggest and audit."""

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()
        return state | {"_predictors": {}} if "_predictors" in state else state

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
        predictor = self._cached_predictor(
            "concentration", lambda: Predictor(self._classifier).with_concentration(in_turn)
        )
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
        with one_blas_thread(), on_device(self.device):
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
            with _preparing, one_blas_thread(), on_device(self.device):
                if key not in self._predictors:  # another thread may have made it meanwhile
                    self._predictors[key] = fit()
        return self._predictors[key]

    def _check_fitted(self) -> None:
        check_is_fitted(self)

    def _read(self, X: Any) -> SampleSet:
        if self._was_loaded or isinstance(X, str | os.PathLike):
            return super()._read(X)
        metadata = self._metadata
        return checked_samples(self, X, metadata.sample_schema, metadata.setting.impute)


def _screened(suggester: Suggester, count: int, samples: SampleSet) -> tuple[Shortlist, int]:
    return suggester.screen(samples, count), len(samples)
