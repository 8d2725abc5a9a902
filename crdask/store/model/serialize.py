"""A model as metadata and named arrays: all that its folder holds, and the way back to a model."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from crdask.arrays import Array
from crdask.data.sample_set import SampleSet, Transform
from crdask.data.sparse import as_sparse, is_sparse, stacked, used_columns
from crdask.errors import InputError
from crdask.model.mappers import Mapper
from crdask.model.model import Model
from crdask.model.training_set import TrainingSet, TrainingSummary
from crdask.model.view_fitting import FittedView, fit_view
from crdask.model.view_model import ViewedSamples, ViewModel
from crdask.preprocessing.projection_draw import ProjectionDraw
from crdask.preprocessing.sensor import Sensor
from crdask.preprocessing.sparse_projection import DrawnPhi, PartialPhi
from crdask.store import migrations
from crdask.store.model.fits import pack_fits, restore_fits
from crdask.store.model.metadata import ModelMetadata, RestoredViews, fields_of
from crdask.store.model.serialize_moments import moment_arrays, moments_in
from crdask.views.registry import RAW

# The start of the names of the arrays that a view has learned, and of that of its packed fits.
LEARNED = "learned_"
FITS = "fits"


@dataclass(frozen=True, eq=False)
class SerializedModel:
    """A model as it is saved. No view is computed until `deserialize`, so it is cheap to extend.

    Attributes
    ----------
    metadata
    arrays
        By the names of their files, without the extension.
    views
        The view and candidate objects that `metadata` names. It is empty if the model is only being
        inspected.
    source
        The model that was serialized, if it is at hand. Its features and fits are then reused.
    """

    metadata: ModelMetadata
    arrays: dict[str, Array]
    views: RestoredViews
    source: Model | None = None

    @classmethod
    def of(cls, metadata: ModelMetadata, model: Model) -> Self:
        """Serialize a `model` with all of its candidates, which `metadata` describes."""
        arrays = _training_arrays(model.training)
        arrays |= {name: model.matrices[name] for name in metadata.matrices}
        for index, view_model in enumerate(model.views):
            suffix = _suffix(index, view_model.view.spelling)
            arrays |= {name + suffix: values for name, values in _view_arrays(view_model).items()}
            for candidate in view_model.candidates:
                arrays |= {given.digest: given.values for given in candidate.method.given}
        views = tuple((view_model.view, view_model.candidates) for view_model in model.views)
        return cls(metadata, _present(arrays), views, model)

    @classmethod
    def pruned(cls, metadata: ModelMetadata, model: Model) -> Self:
        """Serialize a `model` and its `metadata` without the candidates that have no weight."""
        model = model.pruned()
        return cls.of(metadata.model_copy(update=fields_of(model)), model)

    def with_fits(self, mapper: Mapper) -> Self:
        """Return the model with all that loading it would have to learn or compute.

        That is each view's learned arrays, the training samples' features, and the fitted
        candidates. `mapper` runs the views.
        """
        views = (self.source or self.deserialize(mapper)).views
        arrays = dict(self.arrays)
        for index, fitted in enumerate(mapper(_fitted_arrays, views)):
            suffix = _suffix(index, views[index].view.spelling)
            arrays |= {name + suffix: values for name, values in fitted.items()}
        return replace(self, arrays=arrays)

    def is_copy_of(self, original: ModelMetadata) -> bool:
        """Return whether this is the `original` model, but for what `with_fits` may have added."""
        files = {name: sha for name, sha in original.files.items() if not name.startswith(FITS)}
        is_same = self.metadata.model_copy(update={"files": original.files}) == original
        return is_same and files.items() <= self.metadata.files.items()

    @cached_property
    def training(self) -> TrainingSet:
        """The training samples, with their features in each view that is stored."""
        arrays, summary = self.arrays, None
        if "examples" in arrays:
            summary = TrainingSummary(int(arrays["class_sizes"].sum()), arrays["column_means"])
        stored_features = {
            view.spelling: arrays["features" + _suffix(index, view.spelling)]
            for index, (view, _) in enumerate(self.views)
            if view.view.stored
        }
        return TrainingSet(
            arrays["examples" if summary else "samples"],
            self.metadata.sample_schema,
            labels=arrays["labels"],
            ids=arrays.get("ids"),
            subjects=arrays.get("groups"),
            numbers=arrays["rows"],
            positions=arrays.get("places"),
            stored_features=stored_features,
            groups=migrations.model_groups(arrays),
            n_classes=len(self.metadata.classes),
            gap=self.metadata.gap,
            summary=summary,
        )

    @property
    def matrices(self) -> dict[str, Array]:
        """The user's own matrices, by name."""
        return {name: self.arrays[name] for name in self.metadata.matrices}

    def with_training(self, metadata: ModelMetadata, training: TrainingSet) -> Self:
        """Return the model with more `training` samples and new `metadata`, and the same Φ."""
        arrays = self.arrays | _training_arrays(training)
        for index, (view, _) in enumerate(self.views):
            suffix = _suffix(index, view.spelling)
            arrays[FITS + suffix] = None
            if view.view.stored:
                arrays["features" + suffix] = training.stored_features[view.spelling]
        extended = replace(self, metadata=metadata, arrays=_present(arrays), source=None)
        for index, (view, _) in enumerate(self.views):
            if view.spelling == RAW.spelling:  # its saved scaling depends on the samples
                extended.arrays.update(_present(_view_arrays(extended._view_model(index, None))))
        return extended

    def deserialize(self, mapper: Mapper, earlier: Model | None = None) -> Model:
        """Return the model, with `mapper` running its views.

        `earlier` is the same model before its last samples were added. Its features are reused.
        """
        views = mapper(
            lambda index: self._view_model(index, earlier.views[index] if earlier else None),
            range(len(self.views)),
        )
        blend, group_rule = self.metadata.blend, self.metadata.group_rule
        return Model(tuple(views), blend, self.training, self.matrices, group_rule)

    def _view_model(self, index: int, earlier: ViewModel | None) -> ViewModel:
        view, candidates = self.views[index]
        suffix = _suffix(index, view.spelling)
        fill, phi, phi_hashes = (
            self.arrays.get(name + suffix) for name in ("fill", "phi", "phi_hashes")
        )
        viewed = self._viewed(index, earlier)
        projections = self._projections(index, viewed.training.values, phi, phi_hashes)

        sensors: list[Sensor] = []  # a Φ that was too wide to save is drawn or learned again
        if phi is not None:
            sensors = [Sensor(part, fill) for part in np.split(phi, len(projections))]
        elif not self.metadata.setting.dim:
            sensors = [Sensor(None, fill)]
        scale = self.metadata.views[index].scale
        moments = moments_in(self.arrays, scale, sensors) if self.training.summary else ()
        view_model = viewed.model(projections, candidates, sensors, moments)
        if (packed := self.arrays.get(FITS + suffix)) is not None:
            restore_fits(view_model, packed)
        return view_model

    def _viewed(self, index: int, earlier: ViewModel | None) -> ViewedSamples:
        """Apply a view as it was fitted, which was before any late samples were added."""
        metadata, training, view = self.metadata, self.training, self.views[index][0]
        suffix = _suffix(index, view.spelling)
        transform: Transform
        if earlier is None:
            learned = {
                name.removeprefix(LEARNED).removesuffix(suffix): values
                for name, values in self.arrays.items()
                if suffix and name.startswith(LEARNED) and name.endswith(suffix)
            }
            early = training.values[: len(training) - metadata.late_samples]
            transform = fit_view(view.view, early, training.schema, metadata.seed, learned)
            features = self.arrays.get("features" + suffix)
        else:
            transform, features = earlier.transform, earlier.training.values
        if features is None or view.view.stored or view.spelling == RAW.spelling:
            return ViewedSamples.of(view, training, metadata.seed, transform)
        if len(features) < len(training):
            added = SampleSet.bare(training.values[len(features) :])
            features = stacked([features, transform(added)])
        return ViewedSamples(view, transform, training.with_values(features))

    def _projections(
        self, index: int, features: Array, phi: Array | None, phi_hashes: Array | None
    ) -> list[ProjectionDraw]:
        """Draw each Φ again, and check any that was not saved against its hash."""
        metadata = self.metadata
        setting = replace(metadata.setting, scale=metadata.views[index].scale)
        own_phi = phi if setting.projection == "file" else None
        width, is_sparse_phi = features.shape[1], phi_hashes is not None
        projections = [
            ProjectionDraw.drawn(setting, metadata.seed, realization, width, own_phi, is_sparse_phi)
            for realization in metadata.realizations
        ]
        if phi_hashes is not None:
            for projection in projections:
                projection.expect(used_columns(as_sparse(features)))
            if not np.array_equal(phi_hashes, np.asarray(_phi_hashes(projections))):
                raise InputError(
                    "this machine draws a different random projection from the one that the "
                    "model was trained with. Use the version of NumPy that trained it"
                )
        return projections


def _suffix(index: int, view: str) -> str:
    """Return what the names of a view's arrays end in."""
    return "" if view == RAW.spelling else f"_{index}"


def _present(arrays: dict[str, Array | None]) -> dict[str, Array]:
    return {name: values for name, values in arrays.items() if values is not None}


def _phi_hashes(projections: Iterable[ProjectionDraw]) -> Array | None:
    """Return the hashes of the Φ that are too wide to save, and so are drawn again."""
    hashes = [each.phi_hash() for each in projections if isinstance(each.phi, DrawnPhi)]
    return np.array(hashes, dtype=np.uint64) if hashes else None


def _training_arrays(training: TrainingSet) -> dict[str, Array | None]:
    summary = training.summary
    return {
        # Examples have a name of their own, so that no program takes them for the training set.
        "examples" if summary else "samples": training.values,
        "column_means": summary.column_means if summary else None,
        "labels": training.labels,
        "rows": training.numbers,
        "units": training.groups,
        "ids": training.ids,
        "groups": training.subjects,
        "places": training.positions,
    }


def _view_arrays(view_model: ViewModel) -> dict[str, Array | None]:
    sensors, features = view_model.sensors(), view_model.training.values
    arrays = {
        "features": features if view_model.view.view.stored else None,
        "fill": sensors[0].fill,
        "phi_hashes": _phi_hashes(view_model.projections),
    }
    if isinstance(sensors[0].phi, DrawnPhi | PartialPhi):
        return arrays
    arrays["phi"] = _joined(sensor.phi for sensor in sensors)
    is_in_span = sensors[0].phi is None and is_sparse(features)
    if view_model.view.spelling == RAW.spelling and not is_in_span:
        # A refit on the samples finds these again, but other programs and moments need them.
        scalings = [fit.scaling for fit in view_model.fit_candidates(())]
        arrays["centre"] = _joined(scaling.centre for scaling in scalings)
        arrays["gain"] = _joined(scaling.gain for scaling in scalings)
    if view_model.moments:
        arrays |= moment_arrays(view_model.moments)
    return arrays


def _fitted_arrays(view_model: ViewModel) -> dict[str, Array]:
    """Return a view's packed fits, what it has learned, and the training samples' features in it.

    Sparse samples have none of these, since their fits are dense and would dwarf them.
    """
    view, transform = view_model.view, view_model.transform
    features = view_model.training.values
    if is_sparse(features) or not view.view.is_repeatable:
        return {}
    arrays = {FITS: pack_fits(view_model)}
    if view.spelling != RAW.spelling and isinstance(transform, FittedView):
        learned = view.view.learned(transform.transform)
        arrays |= {LEARNED + name: values for name, values in learned.items()}
        arrays["features"] = features
    return arrays


def _joined(parts: Iterable[object]) -> Array | None:
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    return np.concatenate(arrays) if arrays else None
