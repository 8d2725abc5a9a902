"""The public estimators, which differ only in their candidates and their combiner."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

from crdask.estimators.learning import LearningEstimator, Spellings
from crdask.model.spec import ModelSpec


@dataclass(eq=False, repr=False)
class CRBoostClassifier(LearningEstimator):
    """A learned blend of candidates: by default, views and a pool that suit the data, stacked.

    Parameters
    ----------
    candidates
        Spellings such as "ridge:eps=0.001,0.03". With None, the default pool is used.
    combiner
        "stack", "crboost", "crboost-t", "adaboost", "croc" or "tuned", with any options.
    views
        Spellings such as "hog" or "auto". With None, the sweep's default is used.
    kind
        "signal" or "table". With "signal", X is (sample, time), (sample, channel, time), or a
        list of signals that may differ in length. With None, the samples decide.
    scale, projection, dim, impute, metric
        As the sweep's flags of those names.
    matrices
        Your own weights, by the names that the spellings give them.
    random_state
        Decides Φ and the folds, as the sweep's seed does.
    n_jobs
        The number of threads for the folds and for prediction.
    device
        "cpu", "cuda" or "mps", for the encoder view. By default a GPU is used if there is one.

    Attributes
    ----------
    classes_ : (n_classes,)
        The sorted classes.
    views_, scale_
        The spellings of the views that were used, and the first one's scaling.
    candidates_
        The candidates' spellings.
    weights_, validation_accuracy_ : (n_candidates,)
        Each candidate's weight, and its `metric` in cross-fitting. If the blend has other weights
        for damaged images, these are the weights for clean ones.
    damaged_weights_ : (n_candidates,) or None
        The weights for a query that seems damaged, which only the default model of images has.
    """

    candidates: Spellings | None = None
    _: KW_ONLY
    combiner: str = "stack"

    def _flags(self) -> dict[str, Any]:
        return {"view": self.views, "candidate": self.candidates, "combiner": self.combiner}


@dataclass(eq=False, repr=False)
class CollaborativeClassifier(LearningEstimator):
    """Any one candidate.

    The other parameters and the attributes are those of `CRBoostClassifier`, but `views` is "raw"
    by default.

    Parameters
    ----------
    candidate
        The candidate's spelling. If that has several values, as in "ridge:eps=0.01,1",
        cross-fitting picks one.
    """

    candidate: str = "ridge"

    def _flags(self) -> dict[str, Any]:
        return super()._flags() | {"candidate": self.candidate}


@dataclass(eq=False, repr=False)
class NSCClassifier(LearningEstimator):
    """The nearest subspace classifier.

    The other parameters and the attributes are those of `CollaborativeClassifier`.

    Parameters
    ----------
    rank
        The rank of each class's subspace, None for its whole span, or "auto" to tune it.
    """

    rank: int | Literal["auto"] | None = "auto"

    def _flags(self) -> dict[str, Any]:
        if self.rank == "auto":
            return super()._flags()
        spelling = "nsc" if self.rank is None else f"nsc:rank={self.rank}"
        return super()._flags() | {"candidate": spelling}

    def _spec(self) -> ModelSpec:
        return replace(super()._spec(), pool="subspaces" if self.rank == "auto" else None)


@dataclass(eq=False, repr=False)
class CROCClassifier(LearningEstimator):
    """The mix (1 − λ)·subspace + λ·collaborative, in which cross-fitting picks the pair and λ.

    The other parameters and the attributes are those of `CollaborativeClassifier`.

    Parameters
    ----------
    subspace
        The spellings of the nearest-subspace candidates. By default, those of several ranks.
    collaborative
        The spellings of the candidates that code over all the classes.
    mix
        A fixed λ, from 0 to 1.
    """

    subspace: Spellings | None = None
    collaborative: Spellings = "ridge:eps=0.001,0.1"
    _: KW_ONLY
    mix: float | None = None

    def _flags(self) -> dict[str, Any]:
        candidates: list[str] = []
        for spellings in (self.subspace, self.collaborative):
            candidates += [spellings] if isinstance(spellings, str) else spellings or []
        combiner = "croc" if self.mix is None else f"croc:lambda={self.mix}"
        return super()._flags() | {"candidate": candidates, "combiner": combiner}

    def _spec(self) -> ModelSpec:
        return replace(super()._spec(), pool=None if self.subspace else "subspaces")
