"""The scikit-learn classes. They learn by the sweep's own steps, in memory."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, cast

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from crdask.arrays import Array, Bools, Floats
from crdask.combine.blend import Blend, Evidence, Metric
from crdask.errors import InputError
from crdask.files import open_folder
from crdask.inputs import Input, as_a_job_reads, checked, class_fields, names_of, one_for_each
from crdask.methods.coding import sparsity_concentration
from crdask.methods.registry import matrices_in
from crdask.methods.spelling import validated
from crdask.model.census import row_hashes, units_of
from crdask.model.cross_fitting import in_turn
from crdask.model.explanation import Explainer
from crdask.model.fitting import Training
from crdask.model.model import Model, TrainingSet, members_of
from crdask.model.strangers import Rejector, learn_rejection
from crdask.pipeline.execution.blas import call_limited, one_blas_thread
from crdask.pipeline.in_memory import Learner, learned_fields
from crdask.pipeline.options import Choosing, Job, Labelling
from crdask.pipeline.resolved import Resolved
from crdask.pipeline.update import Update
from crdask.store.card import Card, PoolName
from crdask.store.exported import save_model
from crdask.store.packed import Packed
from crdask.views.base import Batch

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")
Specs = str | Sequence[str]


@dataclass(eq=False, repr=False, kw_only=True)
class _Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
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

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()
        return state | {"_made": {}} if "_made" in state else state

    def fit(
        self, X: Any, y: ArrayLike, groups: ArrayLike | None = None, ids: ArrayLike | None = None
    ) -> Self:
        """Learn the weights by cross-fitting, with each of `groups` kept within one fold.

        X : a matrix, dense or sparse, a data frame, a stack of images, or a list of images or of
            their paths.
        ids : the samples' names in explanations; by default their paths, or a data frame's index.
        """
        targets = validate_data(self, y=y)
        given = checked(self, X, None, self.impute)
        samples = given.batch.values
        check_consistent_length(samples, targets)
        check_classification_targets(targets)
        classes, labels = np.unique(targets, return_inverse=True)
        if len(classes) < 2:
            raise InputError("y has only one class; classifying needs at least two")
        groups, ids = one_for_each(len(labels), groups=groups, ids=ids)
        shared = {
            key: getattr(self, key) for key in ("scale", "projection", "dim", "impute", "metric")
        }
        job = validated(Job, shared | self._flags() | {"seed": self._seed()}, "")
        resolved = Resolved.of(job, matrices_in(self.matrices))
        learner, asked = Learner.of_job(resolved, self._pool(job))
        training = Training(samples, labels, np.arange(len(labels)), len(classes))
        units, ids = units_of(row_hashes(samples), groups), given.ids if ids is None else ids
        known = TrainingSet(training, given.layout, units, ids, groups)
        # NumPy and SciPy each have their own BLAS threads, which hinder each other on small work.
        with one_blas_thread():
            model, evidence = learner.learn(known, self._map)
            fields = learned_fields(model, evidence, asked.combiner) | class_fields(classes)
            reading = {"impute": True} if job.impute else {}
            card = Card(**fields, metric=job.metric, seed=job.seed, reading=reading, asked=asked)
            self._loaded, self._trusted = False, asked.names
            return self._adopt(card, model, evidence, classes)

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
        update = self._update()
        if (y is None) != isinstance(X, str | os.PathLike):
            raise InputError("add takes X and y, or the path of labelled data alone")
        added = update.read(X, {}) if y is None else update.read((X, y), {"keep": "label"})
        groups, ids = one_for_each(added.rows.shape[0], groups=groups, ids=ids)
        ids = next((each for each in (ids, added.ids) if each is not None), names_of(X))
        added = replace(added, ids=ids, groups=added.groups if groups is None else groups)
        return self._apply(update.adding(added, extrapolate))

    def remove(self, classes: Any) -> Self:
        """Forget a class, or several, and learn the model again without their samples."""
        several = isinstance(classes, Iterable) and not isinstance(classes, str)
        names = list(classes) if several else [classes]
        return self._apply(self._update().removing(names)) if names else self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the folder that `crdask export` would, for `load_model`, `predict` and `update`."""
        check_is_fitted(self)
        save_model(open_folder(path), Packed.pruned(self._card, self._classifier.model))

    def residuals(self, X: Any) -> Floats:
        """Every candidate's scores, as (sample, candidate, class)."""
        return self._by_parts(X, lambda part: self._classifier.scores(part, every=True))

    def decision_function(self, X: Any) -> Floats:
        """Log-odds up to a constant, (sample, class); for two classes, those of the second."""
        logits = self._blended(X, Blend.logits)
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits

    def predict_proba(self, X: Any) -> Floats:
        return self._blended(X, Blend.probabilities)

    def predict(self, X: Any) -> Array:
        best = self._blended(X, Blend.predict)
        return np.asarray(self.classes_[best])

    def sparsity_concentration(self, X: Any) -> Floats:
        """From 0 to 1: how far each sample's lasso code keeps to one class. Reject low values."""
        check_is_fitted(self)
        classifier = self._classifier.model.concentration_only().fit(in_turn)
        return self._by_parts(X, lambda part: sparsity_concentration(classifier.scores(part)[:, 0]))

    def rejected(self, X: Any, false_accept: float = 0.01) -> Bools:
        """Which samples are strangers, at a threshold that about this share of strangers pass."""
        validated(Labelling, {"false_accept": false_accept}, "")

        def make() -> Rejector:
            model = self._classifier.model.pruned()
            rejection = learn_rejection(model, false_accept, self._map)
            return rejection.fit(model.fit(self._map), self._map)

        rejector = self._once(("rejector", false_accept), make)
        return self._by_parts(
            X, lambda part: rejector.rejected(part, rejector.classifier.scores(part))
        )

    def explain(self, X: Any) -> "pd.DataFrame":
        """For each sample, the training samples that carry its label, and the runner-up class."""
        from crdask.pipeline.predict.explained import explanation_table

        explainer = self._once("explainer", lambda: Explainer.of(self._classifier, self._map))
        given = self._read(X)
        return explanation_table(explainer, given.batch, self.classes_, given.ids)

    def _once(self, key: object, make: Callable[[], T]) -> T:
        """What costs about a fit is kept until the model changes."""
        check_is_fitted(self)
        if key not in self._made:
            with one_blas_thread():
                self._made[key] = make()
        return cast(T, self._made[key])

    def _update(self) -> Update:
        check_is_fitted(self)
        return Update.of(Packed.of(self._card, self._classifier.model), self._trusted)

    def _apply(self, update: Update) -> Self:
        with one_blas_thread():
            if packed := update.extended():
                return self._adopt(packed.card, packed.unpacked(self._map, self._classifier.model))
            return self._adopt(*update.learned(self._map))

    def _adopt(
        self,
        card: Card,
        model: Model,
        evidence: Evidence | None = None,
        classes: Array | None = None,
    ) -> Self:
        """Nothing changes unless the model can be fitted."""
        self._classifier = model.fit(self._map)
        self._card = card
        self._made: dict[object, object] = {}
        self.classes_ = card.typed_classes if classes is None else classes
        if evidence is not None:
            self.validation_accuracy_ = ~evidence.mistakes() @ evidence.weights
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

    def _read(self, X: Any) -> Input:
        check_is_fitted(self)
        if self._loaded or isinstance(X, str | os.PathLike):
            return as_a_job_reads(X, self._card, self._classifier.model.reach)
        return checked(self, X, self._card.layout, self._card.setting.impute)

    def _blended(self, X: Any, result: Callable[[Blend, Floats], Array]) -> Array:
        return self._by_parts(
            X, lambda part: result(self._classifier.blend, self._classifier.scores(part))
        )

    def _by_parts(self, X: Any, compute: Callable[[Batch], Array]) -> Array:
        batch = self._read(X).batch
        self._classifier.model.expect(batch.values)

        def of(part: slice) -> Array:
            places = None if batch.places is None else batch.places[part]
            return compute(Batch(batch.values[part], places, batch.cube))

        return np.concatenate(self._map(of, self._classifier.parts(len(batch.values))))

    def _map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """On `n_jobs` threads; with several, each keeps to one BLAS thread."""
        if effective_n_jobs(self.n_jobs) == 1:
            return in_turn(function, items)
        calls = (delayed(call_limited)(function, item) for item in items)
        return list(Parallel(self.n_jobs, require="sharedmem")(calls))


@dataclass(eq=False, repr=False)
class CRBoostClassifier(_Classifier):
    """A learned blend of candidates: by default, views and a pool that suit the data, stacked.

    Parameters
    ----------
    candidates : spellings such as "ridge:eps=0.001,0.03"; None for the default pool.
    combiner : "stack", "crboost", "crboost-t", "adaboost", "croc" or "tuned", with any options.
    views : spellings such as "hog" or "auto"; None for the sweep's default.
    scale, projection, dim, impute, metric : as the sweep's flags of those names.
    matrices : the user's own weights, by the names that the spellings give them.
    random_state : decides Φ and the folds, as the sweep's seed does.
    n_jobs : threads for the folds and for prediction.

    Attributes
    ----------
    classes_, views_, scale_ : the sorted classes, the views used, and the first one's scaling.
    candidates_ : the candidates' spellings.
    weights_, validation_accuracy_ : for each candidate, its weight and its cross-fitted `metric`.
    """

    candidates: Specs | None = None
    _: KW_ONLY
    combiner: str = "stack"

    def _flags(self) -> dict[str, Any]:
        return {"view": self.views, "candidate": self.candidates, "combiner": self.combiner}


@dataclass(eq=False, repr=False)
class CollaborativeClassifier(_Classifier):
    """Any one candidate. If the spelling has several values, cross-fitting picks one.

    The other parameters are those of `CRBoostClassifier`, but `views` is "raw" by default.
    """

    candidate: str = "ridge"

    def _flags(self) -> dict[str, Any]:
        return super()._flags() | {"candidate": self.candidate}


@dataclass(eq=False, repr=False)
class NSCClassifier(_Classifier):
    """The nearest subspace of a `rank`: a number, None for the whole span, or "auto" to tune it.

    The other parameters are those of `CollaborativeClassifier`.
    """

    rank: int | Literal["auto"] | None = "auto"

    def _flags(self) -> dict[str, Any]:
        named = "nsc" if self.rank is None else f"nsc:rank={self.rank}"
        return super()._flags() | {"candidate": None if self.rank == "auto" else named}

    def _pool(self, job: Job) -> PoolName | None:
        return None if job.candidate else "subspaces"


@dataclass(eq=False, repr=False)
class CROCClassifier(_Classifier):
    """(1 − λ)·`subspace` + λ·`collaborative`. Cross-fitting picks the pair and λ.

    `mix` fixes λ. By default the subspaces are those of several ranks. The other parameters
    are those of `CollaborativeClassifier`.
    """

    subspace: Specs | None = None
    collaborative: Specs = "ridge:eps=0.001,0.1"
    _: KW_ONLY
    mix: float | None = None

    def _flags(self) -> dict[str, Any]:
        named = [
            [each] if isinstance(each, str) else each
            for each in (self.subspace, self.collaborative)
        ]
        return super()._flags() | {
            "candidate": [spelling for each in named for spelling in each or ()],
            "combiner": "croc" if self.mix is None else f"croc:lambda={self.mix}",
        }

    def _pool(self, job: Job) -> PoolName | None:
        return None if self.subspace else "subspaces"


def load_model(path: str | os.PathLike[str], trust: Specs = ()) -> CRBoostClassifier:
    """An exported model, or a run's chosen one, as a fitted estimator.

    `trust` names any `package.module:Class` that the model may import.
    """
    from crdask.pipeline.execution.start import local_engine
    from crdask.pipeline.models import open_model

    options = Choosing.model_validate({"trust": trust})
    opened = open_model(path, options, local_engine())
    card, setting = opened.source.card, opened.source.card.setting
    several = [view.spelling for view in card.views] != ["raw"]
    estimator = CRBoostClassifier(
        [
            f"{name}@{view.spelling}" if several else name
            for view in card.views
            for name in view.candidates
        ],
        combiner=card.combiner,
        scale=setting.scale if all(view.scale == setting.scale for view in card.views) else "auto",
        projection=setting.projection,
        dim=setting.dim,
        impute=setting.impute,
        metric=card.metric,
        random_state=card.seed,
    )
    estimator._loaded, estimator._trusted = True, options.trust
    estimator.n_features_in_ = (
        len(card.layout.inputs) if card.layout.columns else card.layout.n_features
    )
    if names := card.layout.column_names:
        estimator.feature_names_in_ = np.array(names, dtype=object)
    return estimator._adopt(card, opened.model)
