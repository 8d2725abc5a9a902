"""Loading a model as an estimator, without waiting for scikit-learn until something needs it."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, cast

import numpy as np

from crdask.config.options import ModelSelectionOptions
from crdask.data.kinds import kind_of
from crdask.estimators.fitted import FittedModel
from crdask.files import open_folder
from crdask.model.mappers import in_turn
from crdask.model.model import Model
from crdask.parallel.blas import one_blas_thread
from crdask.store.model.exported import METADATA_FILE, ExportedModel
from crdask.store.model.metadata import ModelMetadata
from crdask.validation import validated
from crdask.views.device import Device, on_device

if TYPE_CHECKING:
    from crdask.estimators.classes import CRBoostClassifier


def load_model(
    path: str | os.PathLike[str], trust: str | Sequence[str] = (), device: Device | None = None
) -> "CRBoostClassifier":
    """Load an exported model, or a run's chosen one, as a fitted estimator.

    Parameters
    ----------
    path
        The folder of the model or of the run.
    trust
        The `package.module:Class` of each method or view of your own that the model uses. Loading
        imports these, and so runs their code.
    device
        Where an encoder view runs, as for `CRBoostClassifier`.

    Returns
    -------
    An estimator that reads new samples as `crdask predict` does.
    """
    options = validated(ModelSelectionOptions, {"trust": trust})
    with on_device(device):
        metadata, model = _open(path, options)
    return cast("CRBoostClassifier", LoadedModel(metadata, model, options.trust, device))


def _open(
    path: str | os.PathLike[str], options: ModelSelectionOptions
) -> tuple[ModelMetadata, Model]:
    """Open a model. One that was saved without its fits is fitted again, on all the cores."""
    folder = open_folder(path)
    if METADATA_FILE in folder.children() and (exported := ExportedModel.open(folder)).has_fits:
        with one_blas_thread():
            return exported.metadata, exported.trusting(options.trust).load(in_turn)

    from crdask.parallel.start import local_engine
    from crdask.pipeline.models import open_model

    opened = open_model(path, options, local_engine())
    return opened.source.metadata, opened.model


class LoadedModel(FittedModel):
    """A `CRBoostClassifier` whose class has not been imported yet.

    Importing scikit-learn takes longer than loading a model, and labelling samples does not need
    it. The first use of anything else, such as `add`, `get_params` or pickling, turns this very
    object into a `CRBoostClassifier`.
    """

    def __init__(
        self, metadata: ModelMetadata, model: Model, trusted: Sequence[str], device: Device | None
    ) -> None:
        vars(self).update(_parameters_of(metadata), n_jobs=None, device=device)
        self._was_loaded, self._trusted = True, trusted
        schema = metadata.sample_schema
        self.n_features_in_ = len(schema.inputs) if schema.columns else schema.n_features
        if schema.column_names:
            self.feature_names_in_ = np.array(schema.column_names, dtype=object)
        self._adopt(metadata, model)

    def __getattr__(self, name: str) -> Any:
        return getattr(_as_estimator(self), name)

    def __repr__(self) -> str:
        return repr(_as_estimator(self))

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return _as_estimator(self).__reduce_ex__(protocol)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The class that the model is to become, which is what `isinstance` asks for."""
        from crdask.estimators.classes import CRBoostClassifier

        return CRBoostClassifier


def _as_estimator(model: LoadedModel) -> Any:
    """Change the class of a loaded model, and return it. Other threads may be using it."""
    estimator_class = model.__class__
    for name, default in vars(estimator_class()).items():
        vars(model).setdefault(name, default)
    vars(object)["__class__"].__set__(model, estimator_class)
    return model


def _parameters_of(metadata: ModelMetadata) -> dict[str, Any]:
    """Return the parameters with which a `CRBoostClassifier` would learn a model like this one."""
    setting, views = metadata.setting, metadata.views
    is_raw = [view.spelling for view in views] == ["raw"]
    spellings = [
        name if is_raw else f"{name}@{view.spelling}" for view in views for name in view.candidates
    ]
    return {
        "candidates": spellings,
        "combiner": metadata.combiner,
        "kind": "signal" if kind_of(metadata.sample_schema).name == "signal" else None,
        "scale": setting.scale if all(view.scale == setting.scale for view in views) else "auto",
        "projection": setting.projection,
        "dim": setting.dim,
        "impute": setting.impute,
        "metric": metadata.metric,
        "random_state": metadata.seed,
    }
