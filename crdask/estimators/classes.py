"""The public estimators, which differ only in their candidates and their combiner."""

import os
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np

from crdask.config.options import Job, ModelSelectionOptions
from crdask.estimators.learning import Learning, Specs
from crdask.store.model.metadata import PoolName
from crdask.views.device import Device, on_device


@dataclass(eq=False, repr=False)
class CRBoostClassifier(Learning):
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
    device : "cpu", "cuda" or "mps", for the encoder view; by default a GPU if there is one.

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
class CollaborativeClassifier(Learning):
    """Any one candidate. If the spelling has several values, cross-fitting picks one.

    The other parameters are those of `CRBoostClassifier`, but `views` is "raw" by default.
    """

    candidate: str = "ridge"

    def _flags(self) -> dict[str, Any]:
        return super()._flags() | {"candidate": self.candidate}


@dataclass(eq=False, repr=False)
class NSCClassifier(Learning):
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
class CROCClassifier(Learning):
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


def load_model(
    path: str | os.PathLike[str], trust: Specs = (), device: Device | None = None
) -> CRBoostClassifier:
    """An exported model, or a run's chosen one, as a fitted estimator.

    `trust` names any `package.module:Class` that the model may import. `device` is where an
    encoder view runs, as for `CRBoostClassifier`.
    """
    from crdask.parallel.start import local_engine
    from crdask.pipeline.models import open_model

    options = ModelSelectionOptions.model_validate({"trust": trust})
    with on_device(device):
        opened = open_model(path, options, local_engine())
    metadata, setting = opened.source.metadata, opened.source.metadata.setting
    several = [view.spelling for view in metadata.views] != ["raw"]
    estimator = CRBoostClassifier(
        [
            f"{name}@{view.spelling}" if several else name
            for view in metadata.views
            for name in view.candidates
        ],
        combiner=metadata.combiner,
        scale=setting.scale
        if all(view.scale == setting.scale for view in metadata.views)
        else "auto",
        projection=setting.projection,
        dim=setting.dim,
        impute=setting.impute,
        metric=metadata.metric,
        random_state=metadata.seed,
        device=device,
    )
    estimator._loaded, estimator._trusted = True, options.trust
    estimator.n_features_in_ = (
        len(metadata.sample_schema.inputs)
        if metadata.sample_schema.columns
        else metadata.sample_schema.n_features
    )
    if names := metadata.sample_schema.column_names:
        estimator.feature_names_in_ = np.array(names, dtype=object)
    return estimator._adopt(metadata, opened.model)
