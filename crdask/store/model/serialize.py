"""A model as a card and named arrays: all that its folder holds, and the way back to a model."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from crdask.arrays import Array
from crdask.data.hashing import row_hashes
from crdask.data.sample_set import SampleSet
from crdask.data.sparse import as_sparse, is_sparse, stacked, used_columns
from crdask.errors import InputError
from crdask.model.cross_fitting import Mapper
from crdask.model.fitting import Training
from crdask.model.model import Model, TrainingSet, TrainingSummary, ViewModel
from crdask.model.view_fitting import fit_view
from crdask.preprocessing.sensor import ProjectionDraw, Sensor
from crdask.preprocessing.sparse_projection import DrawnPhi, PartialPhi
from crdask.splitting.sample_index import number_groups
from crdask.store.model.metadata import ModelMetadata, Restored, fields_of
from crdask.store.model.serialize_moments import moments_in, of_moments
from crdask.views.registry import RAW, NamedView

Named = Iterator[tuple[str, Array | None]]


@dataclass(frozen=True, eq=False)
class SerializedModel:
    """No view is computed until `unpacked`, so samples can be added to it at little cost."""

    metadata: ModelMetadata
    arrays: dict[str, Array]
    restored: Restored

    @classmethod
    def of(cls, metadata: ModelMetadata, model: Model) -> Self:
        arrays = dict(_of_samples(model.known))
        arrays |= {name: model.matrices[name] for name in metadata.matrices}
        for place, view in enumerate(model.views):
            arrays |= {name + _suffix(place, view.view): values for name, values in _of_view(view)}
            arrays |= {g.digest: g.values for c in view.candidates for g in c.method.given}
        return cls(metadata, _present(arrays), tuple((v.view, v.candidates) for v in model.views))

    @classmethod
    def pruned(cls, metadata: ModelMetadata, model: Model) -> Self:
        """As it is saved: without the candidates that have no weight."""
        model = model.pruned()
        return cls.of(metadata.model_copy(update=fields_of(model)), model)

    @cached_property
    def known(self) -> TrainingSet:
        arrays, whole = self.arrays, None
        if "examples" in arrays:
            whole = TrainingSummary(int(arrays["class_sizes"].sum()), arrays["column_means"])
        samples, labels, rows = (arrays[name] for name in (_name(whole), "labels", "rows"))
        units, ids, groups, places = map(self.arrays.get, ("units", "ids", "groups", "places"))
        training = Training(samples, labels, rows, len(self.metadata.classes))
        units = number_groups(row_hashes(samples)) if units is None else units
        schema, gap = self.metadata.sample_schema, self.metadata.gap
        return TrainingSet(training, schema, units, ids, groups, places, gap, whole)

    @property
    def matrices(self) -> dict[str, Array]:
        return {name: self.arrays[name] for name in self.metadata.matrices}

    def stored_features(self) -> dict[NamedView, Array]:
        """The training samples in each view that is costly, or needs their scene."""
        self.known.check_held("an update")
        return {
            view: self.arrays["features" + _suffix(place, view)]
            for place, (view, _) in enumerate(self.restored)
            if view.view.stored
        }

    def holding(
        self, metadata: ModelMetadata, known: TrainingSet, features: dict[NamedView, Array]
    ) -> Self:
        """With more training samples, under the same views and Φ. `features` are the stored."""
        arrays = self.arrays | dict(_of_samples(known))
        found = replace(self, metadata=metadata, arrays=_present(arrays))
        for place, (view, _) in enumerate(self.restored):
            if view.view.stored:
                found.arrays["features" + _suffix(place, view)] = features[view]
            elif view.spelling == RAW.spelling:
                found.arrays.update(_present(dict(_of_view(found._view(place, None)))))
        return found

    def unpacked(self, mapper: Mapper, earlier: Model | None = None) -> Model:
        """`earlier` is the same model before its last samples were added; its features are kept."""
        views = mapper(
            lambda place: self._view(place, earlier.views[place] if earlier else None),
            range(len(self.restored)),
        )
        return Model(tuple(views), self.metadata.blend, self.known, self.matrices)

    def _view(self, place: int, earlier: ViewModel | None) -> ViewModel:
        metadata, (view, candidates), training = (
            self.metadata,
            self.restored[place],
            self.known.training,
        )
        names = (name + _suffix(place, view) for name in ("features", "fill", "phi", "phi_hashes"))
        features, fill, phi, hashes = map(self.arrays.get, names)
        samples = training.samples
        early = samples[: -metadata.late_samples] if metadata.late_samples else samples
        transform = (
            earlier.transform
            if earlier
            else fit_view(view.view, early, metadata.sample_schema, metadata.seed)
        )
        if features is None and earlier and view.spelling != RAW.spelling:
            done = earlier.training.samples
            features = stacked([done, transform(SampleSet.bare(samples[len(done) :]))])
        features = transform(SampleSet.bare(samples)) if features is None else features
        recipes = self._recipes(place, features, phi, hashes)
        phis = [None] if phi is None else np.split(phi, len(recipes))
        # A Φ that was too wide to save is drawn or learned again.
        saved = () if metadata.setting.dim and phi is None else tuple(Sensor(p, fill) for p in phis)
        viewed = replace(training, samples=features)
        scale = metadata.views[place].scale
        moments = moments_in(self.arrays, scale, saved) if self.known.whole else ()
        return ViewModel(view, transform, viewed, recipes, candidates, saved, moments)

    def _recipes(
        self, place: int, features: Array, phi: Array | None, hashes: Array | None
    ) -> tuple[ProjectionDraw, ...]:
        metadata = self.metadata
        setting = replace(metadata.setting, scale=metadata.views[place].scale)
        own = phi if setting.projection == "file" else None
        recipes = tuple(
            ProjectionDraw.drawn(
                setting, metadata.seed, n, features.shape[1], own, hashes is not None
            )
            for n in metadata.realizations
        )
        if hashes is not None:
            for recipe in recipes:
                recipe.expect(used_columns(as_sparse(features)))
            if not np.array_equal(hashes, np.asarray(_phi_hashes(recipes))):
                raise InputError(
                    "this machine draws another Φ than the model's; use the same NumPy"
                )
        return recipes


def _suffix(place: int, view: NamedView) -> str:
    """What the names of a view's arrays end in."""
    return "" if view.spelling == RAW.spelling else f"_{place}"


def _present(arrays: dict[str, Array | None]) -> dict[str, Array]:
    return {name: values for name, values in arrays.items() if values is not None}


def _phi_hashes(recipes: Iterable[ProjectionDraw]) -> Array | None:
    """Of the Φ that are too wide to save, and are drawn again."""
    hashes = [each.phi_hash() for each in recipes if isinstance(each.phi, DrawnPhi)]
    return np.array(hashes, dtype=np.uint64) if hashes else None


def _name(whole: TrainingSummary | None) -> str:
    """Examples have a name of their own, so that no program takes them for the training set."""
    return "examples" if whole else "samples"


def _of_samples(known: TrainingSet) -> Named:
    yield _name(known.whole), known.training.samples
    yield "column_means", known.whole.column_means if known.whole else None
    for name in ("labels", "rows"):
        yield name, getattr(known.training, name)
    for name in ("units", "ids", "groups"):
        yield name, getattr(known, name)
    yield "places", known.positions


def _of_view(view: ViewModel) -> Named:
    sensors = view.sensors()
    yield "features", view.training.samples if view.view.view.stored else None
    yield "fill", sensors[0].fill
    yield "phi_hashes", _phi_hashes(view.recipes)
    if isinstance(phi := sensors[0].phi, DrawnPhi | PartialPhi):
        return
    yield "phi", _joined(each.phi for each in sensors)
    in_span = phi is None and is_sparse(view.training.samples)
    if view.view.spelling == RAW.spelling and not in_span:
        # A refit on samples finds these again, but other programs and moments need them.
        fitted = view.fitted(())
        yield "centre", _joined(each.scaling.centre for each in fitted)
        yield "gain", _joined(each.scaling.gain for each in fitted)
    yield from of_moments(view.moments) if view.moments else ()


def _joined(parts: Iterable[object]) -> Array | None:
    found = [part for part in parts if isinstance(part, np.ndarray)]
    return np.concatenate(found) if found else None
