"""The scikit-learn classes. They learn by the sweep's own steps, in memory."""

import os
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_array, check_consistent_length
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from crdask.arrays import Array, Floats
from crdask.combine.blend import Blend, Metric
from crdask.errors import InputError
from crdask.layout import Layout
from crdask.methods.base import Shape
from crdask.methods.coding import sparsity_concentration
from crdask.methods.registry import Candidate, matrices_in, parse_candidates
from crdask.methods.spelling import validated
from crdask.model.census import row_hashes, typed_classes, units_of
from crdask.model.cross_fitting import in_turn
from crdask.model.defaults import default_pool, subspace_ranks
from crdask.model.fitting import Training
from crdask.model.model import Model, TrainingSet, members_of
from crdask.pipeline.in_memory import learn_model
from crdask.pipeline.options import Choosing, Job
from crdask.pipeline.resolved import Resolved
from crdask.readers import read_frame, read_images
from crdask.readers.memory import needs_preparing
from crdask.readers.options import ReadOptions
from crdask.sparse_samples import as_sparse, held, is_sparse, n_used_if_sparse
from crdask.views.base import Batch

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

    def _default_pool(self, shape: Shape, view: str, table: bool) -> list[Candidate]:
        return default_pool(shape, view, table)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.impute
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn the weights by cross-fitting, with each of `groups` kept within one fold.

        X : a matrix, dense or sparse, a data frame, a stack of images, or a list of images or of
            their paths.
        """
        targets = validate_data(self, y=y)
        samples, layout = self._read(X, None)
        check_consistent_length(samples, targets)
        check_classification_targets(targets)
        self.classes_, labels = np.unique(targets, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y has only one class; classifying needs at least two")
        if groups is not None and np.shape(groups) != labels.shape:
            raise InputError(f"groups has shape {np.shape(groups)} but X has {len(labels)} rows")
        shared = {
            key: getattr(self, key) for key in ("scale", "projection", "dim", "impute", "metric")
        }
        job = validated(Job, shared | self._flags() | {"seed": self._seed()}, "")
        resolved = Resolved.of(job, matrices_in(self.matrices))
        training = Training(samples, labels, np.arange(len(labels)), len(self.classes_))
        names = None if groups is None else np.asarray(groups).astype(str)
        known = TrainingSet(training, layout, units_of(row_hashes(samples), names), groups=names)
        # NumPy and SciPy each have their own BLAS threads, which hinder each other on small work.
        with threadpool_limits(1):
            model, evidence = learn_model(
                replace(resolved, default_pool=self._default_pool), known, self._map
            )
            self.validation_accuracy_ = ~evidence.mistakes() @ evidence.weights
            return self._adopt(model)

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

    def _adopt(self, model: Model) -> Self:
        self._classifier = model.fit(self._map)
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

    def _read(self, X: Any, layout: Layout | None) -> tuple[Array, Layout]:
        """Rows of numbers, and what they are. `layout` is that of training, once there is one."""
        checks = {"dtype": "numeric", "ensure_all_finite": "allow-nan" if self.impute else True}
        fitting = layout is None
        if _are_images(X):
            samples, layout = read_images(X, layout, getattr(self, "_reading", None))
            self.n_features_in_ = layout.n_features
        elif _has_text(X, layout):
            validate_data(self, X, reset=fitting, skip_check_array=True)
            samples, layout = read_frame(X, layout)
        else:
            samples = validate_data(
                self, X, reset=fitting, copy=fitting, accept_sparse="csr", **checks
            )
            samples = as_sparse(samples) if is_sparse(samples) else samples
            if layout is not None:
                return samples, layout
            names = tuple(getattr(self, "feature_names_in_", ())) or None
            n_used = n_used_if_sparse(samples)
            return held(samples, n_used is not None), Layout(samples.shape[1], names, n_used=n_used)
        return check_array(samples, estimator=self, input_name="X", **checks), layout

    def _blended(self, X: Any, result: Callable[[Blend, Floats], Array]) -> Array:
        return self._by_parts(
            X, lambda part: result(self._classifier.blend, self._classifier.scores(part))
        )

    def _by_parts(self, X: Any, compute: Callable[[Batch], Array]) -> Array:
        check_is_fitted(self)
        samples, _ = self._read(X, self._classifier.model.known.layout)
        self._classifier.model.expect(samples)
        parts = self._classifier.parts(len(samples))
        return np.concatenate(self._map(lambda part: compute(Batch(samples[part])), parts))

    def _map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """On `n_jobs` threads; with several, each keeps to one BLAS thread."""
        if effective_n_jobs(self.n_jobs) == 1:
            return in_turn(function, items)
        with threadpool_limits(1):
            return list(Parallel(self.n_jobs, require="sharedmem")(map(delayed(function), items)))


def _are_images(X: Any) -> bool:
    """Whether X is a stack, or a list of paths or of images."""
    first = X[0] if isinstance(X, list | tuple) and X else None
    stack = len(getattr(X, "shape", ())) > 2 or getattr(first, "ndim", 0) > 1
    return stack or needs_preparing(X, None)


def _has_text(X: Any, layout: Layout | None) -> bool:
    """Whether X is a data frame with columns to encode."""
    if not hasattr(X, "columns"):
        return False
    if layout is not None:
        return any(column.kind == "text" for column in layout.columns)
    return any(getattr(dtype, "kind", "f") not in "biuf" for dtype in X.dtypes)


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

    def _default_pool(self, shape: Shape, view: str, table: bool) -> list[Candidate]:
        if self.rank == "auto":
            return _subspaces(shape)
        return parse_candidates("nsc" if self.rank is None else f"nsc:rank={self.rank}")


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
        return super()._flags() | {
            "combiner": "croc" if self.mix is None else f"croc:lambda={self.mix}"
        }

    def _default_pool(self, shape: Shape, view: str, table: bool) -> list[Candidate]:
        given = matrices_in(self.matrices)
        first = parse_candidates(self.subspace, given) if self.subspace else _subspaces(shape)
        return first + parse_candidates(self.collaborative, given)


def _subspaces(shape: Shape) -> list[Candidate]:
    return parse_candidates([f"nsc:rank={rank}" for rank in subspace_ranks(shape)] or "nsc:eps=0.1")


def load_model(path: str | os.PathLike[str], trust: Specs = ()) -> CRBoostClassifier:
    """An exported model, or a run's chosen one, as a fitted estimator.

    `trust` names any `package.module:Class` that the model may import.
    """
    from crdask.pipeline.execution.start import local_engine
    from crdask.pipeline.models import open_model

    opened = open_model(path, Choosing.model_validate({"trust": trust}), local_engine())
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
    estimator._reading = ReadOptions(**card.reading)
    estimator.classes_ = typed_classes(card.classes)
    estimator.n_features_in_ = (
        len(card.layout.inputs) if card.layout.columns else card.layout.n_features
    )
    if names := card.layout.column_names:
        estimator.feature_names_in_ = np.array(names, dtype=object)
    return estimator._adopt(opened.model)
