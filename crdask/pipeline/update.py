"""Adding samples to a model and removing classes from it.

A few new samples only join the dictionary. Any other change learns the model again from what was
asked of it, so that nothing that a removed class taught it remains.
"""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from crdask.arrays import Ints
from crdask.combine.blend import ValidationScores
from crdask.combine.choosing import best_of
from crdask.config.options import UpdateJob
from crdask.data.class_types import ClassType, sorted_classes, type_after_change
from crdask.data.sample_set import SampleSet
from crdask.data.spelling import canonical_label, label_text
from crdask.data.value_checks import check_values, first_bad
from crdask.errors import InputError, unknown
from crdask.files import open_folder
from crdask.files.shell import quoted
from crdask.inspection.range_check import far_from_model
from crdask.model.cross_fitting import Mapper
from crdask.model.known_samples import NEW
from crdask.model.model import Model, TrainingSet
from crdask.model.updating import Labelled
from crdask.model.view_fitting import fit_view
from crdask.parallel.progress import stage
from crdask.pipeline.in_memory import Learner, learned_fields
from crdask.pipeline.models import open_packed
from crdask.pipeline.predict.asked import LABELLING
from crdask.preprocessing.sensor import Setting
from crdask.preprocessing.sparse_embedding import check_span
from crdask.readers.added_samples import read_added
from crdask.readers.names import counted, listing
from crdask.readers.options import ReadOptions
from crdask.readers.rows import sparse_rows
from crdask.readers.samples import FileSamples
from crdask.store.model.class_traces import without_names
from crdask.store.model.folder import ModelFolder
from crdask.store.model.metadata import ModelMetadata, StoredSpec
from crdask.store.model.serialize import SerializedModel
from crdask.views.registry import auto_views
from crdask.views.window import Window

log = logging.getLogger("crdask")

# The samples and the classes may each grow by this share before the model is learned again.
MAX_GROWTH = 0.1


class LearnedModel(NamedTuple):
    metadata: ModelMetadata
    model: Model
    validation_scores: ValidationScores


def update_model(location: str | os.PathLike[str], job: UpdateJob) -> dict[str, Any]:
    """Write the changed model to `job.out`, and return its description and its size."""
    if job.add is None and not job.remove:
        raise InputError("nothing would change; give --add DATA or --remove CLASS")
    if job.out is None:
        raise InputError("give the new model's folder with --out")
    old, out = open_folder(location), open_folder(job.out)
    if out.is_within(old):
        raise InputError(f"--out {job.out} would change the old model; give a new folder")
    # Whether an unmodified model there is this very update is known once the data has been read.
    ModelFolder(out, lambda earlier: not earlier.metadata.is_export, job.overwrite).check()
    update = Update.of(open_packed(location, job), job.trust).removing(job.remove)
    if job.add is not None:
        given = job.model_dump(include=job.model_fields_set & set(ReadOptions.model_fields))
        update = update.adding(update.read(job.add, given), job.extrapolate)
    folder = ModelFolder(out, update.repeats, job.overwrite)
    folder.check()
    if (packed := update.extended()) is None:
        from crdask.parallel.start import local_engine

        with stage("learning the model again", quiet=False):
            metadata, model, _ = update.learned(local_engine().map)
        packed = SerializedModel.pruned(metadata, model)
    folder.save(packed)
    return {
        "description": packed.metadata.description,
        "samples": len(packed.known.units),
        "classes": len(packed.metadata.classes),
    }


@dataclass(frozen=True, eq=False)
class Update:
    """A model, and the samples that it is to have. `removed` says whether it has lost any."""

    old: SerializedModel
    asked: StoredSpec
    trusted: Sequence[str]
    samples: Labelled
    removed: bool = False

    @classmethod
    def of(cls, old: SerializedModel, trusted: Sequence[str]) -> "Update":
        if (asked := old.metadata.asked) is None:
            raise InputError(
                "this model is of format 1, or from another early version, and does not record "
                "what an update needs; export the run again"
            )
        for each in asked.candidates:
            own = (each.identity["options"].get(key) for key in ("tikhonov", "l1_weights"))
            if any(value in asked.matrices for value in own):
                raise InputError(
                    f"{each.spelling} has a weight of yours for each training sample, so the "
                    "samples cannot change; run the sweep again, with weights for the new ones"
                )
        samples = Labelled.of(old.known, old.metadata.classes, old.stored_features())
        return cls(old, asked, trusted, samples)

    def removing(self, classes: Sequence[object]) -> "Update":
        if not len(classes):
            return self
        names = [_spelt_as(self.old.metadata.classes, each) for each in classes]
        for name in sorted(set(names) - set(self.old.metadata.classes)):
            raise unknown("class", name, self.old.metadata.classes)
        if self._has_windows():
            raise InputError(
                "this model's windows average each pixel with its neighbours, so a class cannot be "
                "taken out of them; export the run with --method stack@raw, or run the sweep again "
                f"with --unlabelled {names[0]} and the map's own mark for unlabelled pixels, such "
                "as --unlabelled 0"
            )
        rest = self.samples.without(names)
        n_removed = len(self.samples.labels) - len(rest.labels)
        log.info(
            f"Removing {counted(n_removed, 'sample')} labelled {listing(dict.fromkeys(names))}."
        )
        return replace(self, samples=rest, removed=True)

    def _has_windows(self) -> bool:
        auto = any(each.view.radius for each in auto_views(self.samples.schema))
        return Window.name in self.asked.names or (auto and None in self.asked.views)

    def read(self, source: Any, flags: dict[str, Any]) -> FileSamples:
        """As the training file was read, unless the flags say otherwise."""
        earlier = self.old.metadata.reading | self.asked.reading
        if not isinstance(source, str | os.PathLike):
            earlier = {key: value for key, value in earlier.items() if key not in LABELLING}
        options = ReadOptions.model_validate(earlier | flags)
        if kept := [f"--{key.replace('_', '-')}" for key in earlier if key not in flags]:
            log.info(f"Reading with the sweep's {listing(kept)}.")
        own = self.samples
        added = read_added(source, options, own.schema, own.labels, own.ids, own.groups)
        if not isinstance(source, str | os.PathLike):
            added = replace(added, source="the new data")
        rows = sparse_rows(added.values, slice(None)) if own.schema.sparse else added.values[:]
        check_values(added.source, 0, rows, options.impute)
        for note in added.notes:
            log.info(f"  {note}")
        return replace(added, values=rows)

    def adding(self, added: FileSamples, extrapolate: bool) -> "Update":
        own = self.samples.encoded_by(added.schema.inputs if added.schema.columns else ())
        new = self._labelled(added)
        positions = own.positions_of(new)
        _check_labels(own, new, positions, added.source)
        if (repeats := positions != NEW).all() and not self.removed:
            raise InputError(f"{added.source}: the model has all of these samples already")
        if repeats.any():
            log.info(f"Passing over {counted(repeats.sum(), 'sample')} that the model has already.")
            new = new.where(~repeats)
        _warn_of_likeness(own, new, added.source)
        if not extrapolate:
            self._check_ranges(own, new, added.source)
        names = sorted(set(new.labels.tolist()) - set(own.labels.tolist()))
        kinds = f"; new classes: {listing(names)}" if names else ", all of known classes"
        log.info(f"Adding {counted(len(new.labels), 'sample')} from {added.source}{kinds}.")
        return replace(self, samples=own.followed_by(new))

    def _check_ranges(self, own: Labelled, new: Labelled, source: str) -> None:
        """Samples in other units would spoil their class. A new class may truly lie far off."""
        views = zip(self.old.restored, self.old.metadata.views, strict=True)
        scales = [(view, metadata.scale) for (view, _), metadata in views]
        known = np.isin(new.labels, own.labels)
        if seen := far_from_model(new.samples[known], own.samples, own.schema, scales):
            raise InputError(
                f"{source} lies far outside the training data: {seen}. Check its units and its "
                "columns or, to add it as it is, use --extrapolate"
            )
        if seen := far_from_model(new.samples[~known], own.samples, own.schema, scales):
            log.warning(f"The new classes lie far from the others: {seen}. Check their units.")

    def _labelled(self, added: FileSamples) -> Labelled:
        assert added.labels is not None
        rows, schema, classes = added.values[:], self.samples.schema, self.old.metadata.classes
        batch, blank = SampleSet.bare(rows, added.positions, added.cube), np.full(len(rows), "")
        features = {
            view: fit_view(view.view, rows, schema, self.old.metadata.seed)(batch)
            for view in self.samples.features
        }
        names, places = np.unique(added.labels, return_inverse=True)
        labels = np.array([_spelt_as(classes, name) for name in names.tolist()])[places]
        ids, groups = (blank if each is None else each for each in (added.ids, added.subjects))
        numbers = np.arange(len(rows))
        return Labelled(rows, schema, labels, numbers, ids, groups, added.positions, features)

    def _class_type(self) -> ClassType:
        old = self.old.metadata
        return type_after_change(
            old.class_type, old.classes, np.unique(self.samples.labels).tolist()
        )

    def _classes(self) -> list[str]:
        names = sorted_classes(np.unique(self.samples.labels).tolist(), self._class_type())
        if len(names) < 2:
            raise InputError("the model would have fewer than two classes; remove fewer")
        return names

    def _card(self) -> ModelMetadata:
        """Return the old card with the new classes, and no word of those that were removed."""
        old, classes = self.old.metadata, self._classes()
        metadata = without_names(old, set(old.classes) - set(classes))
        return metadata.model_copy(update={"classes": classes, "class_type": self._class_type()})

    def repeats(self, earlier: SerializedModel) -> bool:
        """Return whether `earlier` is what this update makes: the same samples, asked the same."""
        metadata, wanted = earlier.metadata, self._card()
        if metadata.is_export or earlier.known.whole:
            return False
        asked = {"asked", "seed", "metric"}
        if wanted.setting.random:
            asked.add("realizations")
        if metadata.model_dump_json(include=asked) != wanted.model_dump_json(include=asked):
            return False
        return self.samples.equals(Labelled.of(earlier.known, metadata.classes, {}))

    def _imputes(self) -> bool:
        """Added samples have empty cells only if --impute let them in."""
        samples = self.samples.samples
        return self.old.metadata.setting.impute or (
            samples.dtype.kind == "f" and bool(first_bad(samples))
        )

    def extended(self) -> SerializedModel | None:
        """The model with its dictionary grown and all else kept, unless it must be learned again.

        A new class takes the mean intercept, which is what the stack shrinks each one to.
        """
        old, classes = self.old.metadata, self._classes()
        counts = np.array([len(self.samples.labels), len(classes)])
        early = np.array([len(self.old.known.units), len(old.classes)])
        early -= (old.late_samples, old.late_classes)
        widened = self.samples.schema.n_features != old.sample_schema.n_features
        if self.removed or widened or (counts > (1 + MAX_GROWTH) * early).any():
            return None
        # Fisher's directions tell apart only the classes that they were learned from.
        blind = old.setting.projection == "lda" and len(classes) > len(old.classes)
        if blind or self._imputes() != old.setting.impute or self._objected():
            return None
        known = self.samples.known(classes, old.gap, self.asked.reading.get("group") == "none")
        if known.schema.n_used and old.setting.in_span:
            check_span(len(known.units), known.schema.n_used, "add fewer samples")
        intercepts = old.intercepts
        if intercepts is not None:
            by_name = dict(zip(old.classes, intercepts, strict=True))
            intercepts = [by_name.get(name, float(np.mean(intercepts))) for name in classes]
        late_samples, late_classes = (counts - early).tolist()
        first = old.description.partition(", and then given ")[0]
        changes: dict[str, Any] = {
            "description": f"{first}, and then given {counted(late_samples, 'more sample')}",
            "intercepts": intercepts,
            "sample_schema": known.schema,
            "gap": known.gap,
            "late_samples": late_samples,
            "late_classes": late_classes,
        }
        if len(classes) > len(old.classes):  # validation saw no sample like those of a new class
            changes["score_ranges"] = None
        return self.old.holding(
            self._card().model_copy(update=changes), known, self.samples.features
        )

    def _objected(self) -> bool:
        """Whether a candidate does not suit the classes' new sizes."""
        metadata, sizes = (
            self.old.metadata,
            np.array([*Counter(self.samples.labels.tolist()).values()]),
        )
        for (view, candidates), own in zip(self.old.restored, metadata.views, strict=True):
            width = (
                view.view.n_features(metadata.sample_schema) or metadata.sample_schema.n_features
            )
            shape = replace(metadata.setting, scale=own.scale).shape(width, sizes, sizes.sum())
            if any(each.method.unsupported_reason(shape) for each in candidates):
                return True
        return False

    def learned(self, mapper: Mapper) -> LearnedModel:
        """From the samples and what was asked, with every candidate, of any weight.

        The run's choice of setting and Φ is kept too, unless a removed class had a part in it.
        A Φ that comes from no sample always stays, since a sensor may have been built on it.
        """
        old, classes = self.old.metadata, self._classes()
        known = self.samples.known(classes, old.gap, self.asked.reading.get("group") == "none")
        settings, realizations = self.asked.settings, self.asked.realizations
        if not self.removed or old.setting.random or old.setting.projection == "file":
            chosen = (old.setting.projection, old.setting.dim)
            same = [each for each in settings if (each.projection, each.dim or chosen[1]) == chosen]
            settings, realizations = same[:1] or settings, old.realizations
        found = [self._learn(setting, realizations, known, mapper) for setting in settings]
        right = [(m.blend.predict(e.scores) == e.labels) @ e.weights for m, e in found]
        model, validation_scores = found[best_of(np.array(right))]
        fields = learned_fields(model, validation_scores, self.asked.combiner)
        metadata = self._card()
        reading = metadata.reading | ({"impute": True} if self._imputes() else {})
        return LearnedModel(
            metadata.model_copy(update=fields | {"reading": reading}), model, validation_scores
        )

    def _learn(
        self, setting: Setting, realizations: tuple[int, ...], known: TrainingSet, mapper: Mapper
    ) -> tuple[Model, ValidationScores]:
        matrices, setting = self.old.matrices, replace(setting, impute=self._imputes())
        if setting.projection == "lda" and (setting.dim or 0) >= known.training.n_classes:
            setting = replace(setting, dim=None)
        learner = Learner.of_card(self.old.metadata, setting, matrices, self.trusted)
        phi = learner.resolved.phi
        if phi is not None and phi.shape[1] != known.schema.n_features:
            raise InputError(
                "the table's categories would change, and your Φ has a column for each of the "
                "old ones; run the sweep again, with a Φ for the new ones"
            )
        learner = replace(learner, realizations=realizations, stored=self.samples.features)
        model, validation_scores = learner.learn(known, mapper)
        return replace(model, matrices=matrices), validation_scores


def _check_labels(own: Labelled, new: Labelled, positions: Ints, source: str) -> None:
    """A sample in two classes would spoil both, and the threshold for strangers too."""
    earlier = own.labels[positions]
    if len(places := np.flatnonzero((positions != NEW) & (earlier != new.labels))):
        name, label, old = (str(each[places[0]]) for each in (new.ids, new.labels, earlier))
        name = name or f"sample {places[0] + 1}"
        raise InputError(
            f"{source}: the model has {len(places):,} of these samples under another label: "
            f"{name} is {label!r} here, and {old!r} there. Leave them out or, to move them, "
            f"--remove {quoted(old)} and add that class's right samples too"
        )


def _warn_of_likeness(own: Labelled, new: Labelled, source: str) -> None:
    for count, what in zip(own.alike(new), ("values", "ID"), strict=True):
        if count:
            log.warning(
                f"{source}: the model keeps an earlier sample of the same {what} beside "
                f"{count:,} of these."
            )


def _spelt_as(classes: Sequence[str], label: object) -> str:
    """The class that a label names, however its file or its type spells it."""
    if str(label) in classes:
        return str(label)
    name = canonical_label(label_text(label))
    return next(
        (each for each in classes if canonical_label(label_text(each)) == name), label_text(label)
    )
