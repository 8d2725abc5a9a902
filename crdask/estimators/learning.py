"""Fitting an estimator, changing its classes and samples, and saving it."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from crdask.arrays import Array, Floats
from crdask.combine.blend import Metric, ValidationScores
from crdask.config.options import Job
from crdask.errors import InputError
from crdask.estimators.chunked import LazyInput, in_memory
from crdask.estimators.inputs import (
    checked,
    class_fields,
    names_of,
    one_for_each,
)
from crdask.estimators.predicting import Predicting
from crdask.files import open_folder
from crdask.methods.registry import matrices_in
from crdask.methods.spelling import validated
from crdask.model.fitting import Training
from crdask.model.model import Model, TrainingSet, members_of
from crdask.parallel.blas import one_blas_thread
from crdask.pipeline.in_memory import Learner, learned_fields
from crdask.pipeline.resolved import Resolved
from crdask.pipeline.update import Update
from crdask.readers.lazy import is_lazy
from crdask.splitting.groups import SampleFile, find_groups
from crdask.store.model.folder import ModelFolder
from crdask.store.model.metadata import ModelMetadata, PoolName
from crdask.store.model.serialize import SerializedModel
from crdask.views.device import Device, on_device

Specs = str | Sequence[str]


@dataclass(eq=False, repr=False, kw_only=True)
class Learning(Predicting):
    """What the estimators share. A subclass says which candidates, and which combiner."""

    views: Specs | None = None
    scale: str = "auto"
    projection: str | None = None
    dim: int | None = None
    impute: bool = False
    metric: Metric = "accuracy"
    matrices: dict[str, Floats] | None = None
    random_state: int | None = 0
    n_jobs: int | None = None
    device: Device | None = None

    def _flags(self) -> dict[str, Any]:
        """The sweep's flags that say what this class learns."""
        return {"view": self.views or "raw", "combiner": "tuned"}

    def _pool(self, job: Job) -> PoolName | None:
        """The candidates that are made to suit the samples, beside those that the flags name."""
        return None if job.candidate else "default"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.impute
        tags.input_tags.sparse = True
        return tags

    def fit(
        self, X: Any, y: ArrayLike, groups: ArrayLike | None = None, ids: ArrayLike | None = None
    ) -> Self:
        """Learn the weights by cross-fitting, with each of `groups` kept within one fold.

        X : a matrix, dense or sparse, a data frame, a stack of images, or a list of images or of
            their paths. A Dask array is reduced to class moments, if the candidates allow it.
        groups : each sample's subject. Repeats and near copies are kept within one fold too;
            `groups="none"` leaves near copies ungrouped.
        ids : the samples' names in explanations; by default their paths, or a data frame's index.
        """
        if ungrouped := isinstance(groups, str) and groups == "none":
            groups = None
        y, groups, ids = in_memory(y, groups, ids)
        targets = validate_data(self, y=y)
        given = (
            LazyInput.of(self, X, self.impute)
            if is_lazy(X)
            else checked(self, X, None, self.impute)
        )
        check_consistent_length(given, targets)
        check_classification_targets(targets)
        classes, labels = np.unique(targets, return_inverse=True)
        if len(classes) < 2:
            raise InputError("y has only one class; classifying needs at least two")
        groups, ids = one_for_each(len(labels), groups=groups, ids=ids)
        shared = {
            key: getattr(self, key) for key in ("scale", "projection", "dim", "impute", "metric")
        }
        job = validated(Job, shared | self._flags() | {"seed": self._seed()}, "")
        with on_device(self.device):
            resolved = Resolved.of(job, matrices_in(self.matrices))
        learner, asked = Learner.of_job(resolved, self._pool(job))
        if isinstance(given, LazyInput) and given.is_held_by(learner, labels):
            given = checked(self, given.whole(), None, self.impute)
        training = Training(given.samples, labels, np.arange(len(labels)), len(classes))
        file = SampleFile(given.reader, given.hashes(), groups)
        ids = given.ids if ids is None else ids
        if ungrouped:
            asked = asked.model_copy(update={"reading": {"group": "none"}})
        # NumPy and SciPy each have their own BLAS threads, which hinder each other on small work.
        with one_blas_thread(), on_device(self.device):
            units = find_groups([file], labels, given.schema, ungrouped).numbers
            known = TrainingSet(training, given.schema, units, ids, groups)
            model, validation_scores = learner.learn(known, self._map)
            fields = learned_fields(model, validation_scores, asked.combiner) | class_fields(
                classes
            )
            reading = {"impute": True} if job.impute else {}
            metadata = ModelMetadata(
                **fields, metric=job.metric, seed=job.seed, reading=reading, asked=asked
            )
            self._loaded, self._trusted = False, asked.names
            return self._adopt(metadata, model, validation_scores, classes)

    def add(
        self,
        X: Any,
        y: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        ids: ArrayLike | None = None,
        extrapolate: bool = False,
    ) -> Self:
        """Take in more samples, of known or new classes, as `crdask update --add` does.

        X : what `fit` takes or, with no `y`, the path of a labelled file or folder.
        extrapolate : go on though samples of known classes lie far outside the model's own.
        """
        update, (y, groups, ids) = self._update(), in_memory(y, groups, ids)
        if (y is None) != isinstance(X, str | os.PathLike):
            raise InputError("add takes X and y, or the path of labelled data alone")
        as_given = {"keep": "label", "unlabelled": ()}  # as in `fit`, each label in y is a class
        added = update.read(X, {}) if y is None else update.read((X, y), as_given)
        groups, ids = one_for_each(added.values.shape[0], groups=groups, ids=ids)
        ids = next((each for each in (ids, added.ids) if each is not None), names_of(X))
        added = replace(added, ids=ids, subjects=added.subjects if groups is None else groups)
        with on_device(self.device):
            return self._apply(update.adding(added, extrapolate))

    def remove(self, classes: Any) -> Self:
        """Forget a class, or several, and learn the model again without their samples."""
        several = isinstance(classes, Iterable) and not isinstance(classes, str)
        names = list(classes) if several else [classes]
        return self._apply(self._update().removing(names)) if names else self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the folder that `crdask export` would, for `load_model`, `predict` and `update`."""
        check_is_fitted(self)
        folder = ModelFolder(open_folder(path))
        folder.check()
        folder.save(SerializedModel.pruned(self._metadata, self._classifier.model))

    def _update(self) -> Update:
        self._check_held("add or remove")
        with on_device(self.device):
            return Update.of(
                SerializedModel.of(self._metadata, self._classifier.model), self._trusted
            )

    def _apply(self, update: Update) -> Self:
        with one_blas_thread(), on_device(self.device):
            if packed := update.extended():
                return self._adopt(
                    packed.metadata, packed.unpacked(self._map, self._classifier.model)
                )
            return self._adopt(*update.learned(self._map))

    def _adopt(
        self,
        metadata: ModelMetadata,
        model: Model,
        validation_scores: ValidationScores | None = None,
        classes: Array | None = None,
    ) -> Self:
        """Nothing changes unless the model can be fitted."""
        self._classifier = model.fit(self._map)
        self._metadata = metadata
        self._made = {}
        self.classes_ = metadata.typed_classes if classes is None else classes
        if validation_scores is not None:
            self.validation_accuracy_ = ~validation_scores.mistakes() @ validation_scores.weights
        self.candidates_ = [member.spelling for member in members_of(model.views)]
        self.views_ = [each.view.spelling for each in model.views]
        self.weights_ = model.blend.weights
        self.scale_ = model.views[0].recipes[0].setting.scale
        return self

    def _seed(self) -> int:
        state = self.random_state
        if isinstance(state, np.random.RandomState):
            return int(state.randint(2**31))
        return int(np.random.randint(2**31) if state is None else state)
