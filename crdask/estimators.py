"""The scikit-learn classes. They learn by the sweep's own steps, in memory."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, Self, get_args

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from crdask.arrays import Array, Floats
from crdask.combine.base import Member
from crdask.combine.blend import Metric
from crdask.combine.registry import parse_combiners
from crdask.combine.stack import calibrated
from crdask.errors import InputError, unknown
from crdask.methods.base import Shape
from crdask.methods.coding import sparsity_concentration
from crdask.methods.registry import Candidate, distinct, matrices_in, parse_candidates
from crdask.model.census import typed_classes
from crdask.model.cross_fitting import cross_fitted_evidence, recipe_for
from crdask.model.defaults import default_pool, subspace_ranks
from crdask.model.fitting import Realization, Training
from crdask.model.model import Model
from crdask.model.sensor import Sensor

Specs = str | Sequence[str]


class _Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """What the estimators share. A subclass says which candidates, and which combiner."""

    scale: str
    projection: str | None
    dim: int | None
    metric: Metric
    random_state: int | None
    n_jobs: int | None

    def _pool(self, shape: Shape) -> list[Candidate]:
        raise NotImplementedError

    def _combiner(self) -> str:
        return "tuned"

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn the weights by cross-fitting, with each of `groups` kept within one fold."""
        samples, targets = validate_data(self, X, y, dtype="numeric", copy=True)
        check_classification_targets(targets)
        self.classes_, labels = np.unique(targets, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y has only one class; classifying needs at least two")
        if groups is not None and np.shape(groups) != labels.shape:
            raise InputError(f"groups has shape {np.shape(groups)} but X has {len(labels)} rows")
        if self.metric not in get_args(Metric):
            raise unknown("metric", self.metric, get_args(Metric))
        training = Training(samples, labels, np.arange(len(labels)), len(self.classes_))
        recipe = recipe_for(training, self.scale, self.projection, self.dim, self._seed())
        n_features = recipe.setting.n_features(samples.shape[1])
        sizes = tuple(np.bincount(labels).tolist())
        candidates = self._sound_pool(Shape(n_features, sizes, len(labels), samples.shape[1]))
        members = [Member(c.spelling, c.method.name, c.method.approach) for c in candidates]
        combiner, *others = parse_combiners([self._combiner()]).values()
        if others or not combiner.chooses_from(members):
            raise InputError(
                f"{self._combiner()} is not one combiner that can weigh these candidates"
            )
        realization = Realization.of(recipe, training)
        evidence = cross_fitted_evidence(realization, candidates, self.metric, groups, self._map)
        blend = calibrated(combiner.learn(evidence, members), evidence)
        self.validation_accuracy_ = ~evidence.mistakes() @ evidence.weights
        sensor = realization.sensor or Sensor.fitted(recipe, samples, labels)
        return self._adopt(Model(recipe.setting, (sensor,), tuple(candidates), blend, training))

    def residuals(self, X: ArrayLike) -> Floats:
        """Every candidate's scores, as (sample, candidate, class)."""
        return self._by_parts(X, lambda part: self._classifier.scores(part))

    def decision_function(self, X: ArrayLike) -> Floats:
        """Log-odds up to a constant, (sample, class); for two classes, those of the second."""
        logits = self._by_parts(X, lambda part: self._classifier.blend.logits(self._used(part)))
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits

    def predict_proba(self, X: ArrayLike) -> Floats:
        return self._by_parts(
            X, lambda part: self._classifier.blend.probabilities(self._used(part))
        )

    def predict(self, X: ArrayLike) -> Array:
        best = self._by_parts(X, lambda part: self._classifier.blend.predict(self._used(part)))
        return np.asarray(self.classes_[best])

    def sparsity_concentration(self, X: ArrayLike) -> Floats:
        """From 0 to 1: how far each sample's lasso code keeps to one class. Reject low values."""
        check_is_fitted(self)
        classifier = self._model.concentration_only().fit()
        return self._by_parts(X, lambda part: sparsity_concentration(classifier.scores(part)[:, 0]))

    def _adopt(self, model: Model) -> Self:
        self._model, self._classifier = model, model.fit()
        self.candidates_ = [candidate.spelling for candidate in model.candidates]
        self.weights_ = model.blend.weights
        self.scale_ = model.setting.scale
        return self

    def _seed(self) -> int:
        state = self.random_state
        if isinstance(state, np.random.RandomState):
            return int(state.randint(2**31))
        return int(np.random.randint(2**31) if state is None else state)

    def _sound_pool(self, shape: Shape) -> list[Candidate]:
        candidates = distinct(self._pool(shape))
        for candidate in candidates:
            if objection := candidate.method.objection(shape):
                raise InputError(f"candidate {candidate.spelling}: {objection}")
        return candidates

    def _used(self, samples: Array) -> Floats:
        return self._classifier.scores(samples, skip=self._classifier.unused.tolist())

    def _by_parts(self, X: ArrayLike, compute: Callable[[Array], Array]) -> Array:
        check_is_fitted(self)
        finite = "allow-nan" if self._model.setting.impute else True
        samples = validate_data(self, X, dtype="numeric", reset=False, ensure_all_finite=finite)
        parts = self._classifier.parts(samples)
        return np.concatenate(self._map(lambda part: compute(samples[part]), parts))

    def _map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        """On `n_jobs` threads; with several, each keeps to one BLAS thread."""
        if effective_n_jobs(self.n_jobs) == 1:
            return [function(item) for item in items]
        with threadpool_limits(1):
            return list(Parallel(self.n_jobs, require="sharedmem")(map(delayed(function), items)))


class CRBoostClassifier(_Classifier):
    """A learned blend of candidates: by default a pool that suits the data, under the stack.

    Parameters
    ----------
    candidates : spellings such as "ridge:eps=0.001,0.03"; None for the default pool.
    combiner : "stack", "crboost", "crboost-t", "adaboost", "croc" or "tuned", with any options.
    matrices : the user's own weights, by the names that the spellings give them.
    scale, projection, dim, metric : as the sweep's flags of those names.
    random_state : decides Φ and the folds, as the sweep's seed does.
    n_jobs : threads for the folds and for prediction.

    Attributes
    ----------
    classes_, scale_ : the sorted classes, and the scaling used.
    candidates_ : the candidates' spellings.
    weights_, validation_accuracy_ : for each candidate, its weight and its cross-fitted `metric`.
    """

    def __init__(
        self,
        candidates: Specs | None = None,
        *,
        combiner: str = "stack",
        matrices: dict[str, Floats] | None = None,
        scale: str = "auto",
        projection: str | None = None,
        dim: int | None = None,
        metric: Metric = "accuracy",
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.candidates, self.combiner, self.matrices = candidates, combiner, matrices
        self.scale, self.projection, self.dim, self.metric = scale, projection, dim, metric
        self.random_state, self.n_jobs = random_state, n_jobs

    def _pool(self, shape: Shape) -> list[Candidate]:
        if not self.candidates:
            return default_pool(shape)
        return parse_candidates(self.candidates, matrices_in(self.matrices))

    def _combiner(self) -> str:
        return self.combiner


class CollaborativeClassifier(_Classifier):
    """Any one candidate. If the spelling has several values, cross-fitting picks one.

    The other parameters are those of `CRBoostClassifier`.
    """

    def __init__(
        self,
        candidate: str = "ridge",
        *,
        matrices: dict[str, Floats] | None = None,
        scale: str = "auto",
        projection: str | None = None,
        dim: int | None = None,
        metric: Metric = "accuracy",
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.candidate, self.matrices = candidate, matrices
        self.scale, self.projection, self.dim, self.metric = scale, projection, dim, metric
        self.random_state, self.n_jobs = random_state, n_jobs

    def _pool(self, shape: Shape) -> list[Candidate]:
        return parse_candidates(self.candidate, matrices_in(self.matrices))


class NSCClassifier(_Classifier):
    """The nearest subspace of a `rank`: a number, None for the whole span, or "auto" to tune it.

    The other parameters are those of `CRBoostClassifier`.
    """

    def __init__(
        self,
        rank: int | Literal["auto"] | None = "auto",
        *,
        scale: str = "auto",
        projection: str | None = None,
        dim: int | None = None,
        metric: Metric = "accuracy",
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.rank = rank
        self.scale, self.projection, self.dim, self.metric = scale, projection, dim, metric
        self.random_state, self.n_jobs = random_state, n_jobs

    def _pool(self, shape: Shape) -> list[Candidate]:
        if self.rank == "auto":
            return _subspaces(shape)
        return parse_candidates("nsc" if self.rank is None else f"nsc:rank={self.rank}")


class CROCClassifier(_Classifier):
    """(1 − λ)·`subspace` + λ·`collaborative`. Cross-fitting picks the pair and λ.

    `mix` fixes λ. By default the subspaces are those of several ranks. The other parameters
    are those of `CRBoostClassifier`.
    """

    def __init__(
        self,
        subspace: Specs | None = None,
        collaborative: Specs = "ridge:eps=0.001,0.1",
        *,
        mix: float | None = None,
        scale: str = "auto",
        projection: str | None = None,
        dim: int | None = None,
        metric: Metric = "accuracy",
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.subspace, self.collaborative, self.mix = subspace, collaborative, mix
        self.scale, self.projection, self.dim, self.metric = scale, projection, dim, metric
        self.random_state, self.n_jobs = random_state, n_jobs

    def _pool(self, shape: Shape) -> list[Candidate]:
        first = parse_candidates(self.subspace) if self.subspace else _subspaces(shape)
        return first + parse_candidates(self.collaborative)

    def _combiner(self) -> str:
        return "croc" if self.mix is None else f"croc:lambda={self.mix}"


def _subspaces(shape: Shape) -> list[Candidate]:
    return parse_candidates([f"nsc:rank={rank}" for rank in subspace_ranks(shape)] or "nsc:eps=0.1")


def load_model(path: str | os.PathLike[str], trust: Specs = ()) -> CRBoostClassifier:
    """An exported model, or a run's chosen one, as a fitted estimator.

    `trust` names any `package.module:Class` that the model may import.
    """
    from crdask.pipeline.options import Choosing
    from crdask.pipeline.predict.selection import open_model

    source = open_model(path, Choosing.model_validate({"trust": trust}))
    model, setting = source.load(), source.card.setting
    estimator = CRBoostClassifier(
        list(source.card.candidates),
        scale=setting.scale,
        projection=setting.projection,
        dim=setting.dim,
    )
    estimator.classes_ = typed_classes(source.card.classes)
    estimator.n_features_in_ = model.training.samples.shape[1]
    if names := source.card.layout.feature_names:
        estimator.feature_names_in_ = np.array(names, dtype=object)
    return estimator._adopt(model)
