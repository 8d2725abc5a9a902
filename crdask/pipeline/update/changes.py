"""The samples that an updated model is to have, and the checks on any that are added."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from crdask.arrays import Ints, Texts
from crdask.config.model_spec import LABELLING_FLAGS
from crdask.data.class_index import ClassIndex
from crdask.data.class_types import ClassType, sorted_classes, type_after_change
from crdask.data.sample_set import SampleSet
from crdask.data.value_checks import check_values, first_bad
from crdask.errors import InputError
from crdask.inspection.range_check import far_from_model
from crdask.model.known_samples import NEW
from crdask.model.training_set import TrainingSet
from crdask.model.updating import EditableSamples
from crdask.model.view_fitting import fit_view
from crdask.phrases import counted, listing
from crdask.readers.added_samples import read_added
from crdask.readers.options import ReadOptions
from crdask.readers.rows import sparse_rows
from crdask.readers.samples import FileSamples
from crdask.store.model.class_traces import without_names
from crdask.store.model.metadata import ModelMetadata
from crdask.store.model.serialize import SerializedModel
from crdask.store.stored_spec import StoredSpec
from crdask.views.registry import auto_views
from crdask.views.window import Window

if TYPE_CHECKING:
    from crdask.pipeline.update.listed_samples import SampleList

log = logging.getLogger("crdask")

# These recorded flags say where the training file has things, and a pool is read without them.
TRAINING_FILE_FLAGS = ("label", "features", "label_pattern")


def editable_samples(model: SerializedModel) -> EditableSamples:
    """Return the training samples of a `model`, with their labels by name."""
    training = model.training
    return EditableSamples.of(training, np.array(model.metadata.classes)[training.labels])


@dataclass(frozen=True, eq=False)
class Update:
    """A model, and the samples that it is to have.

    Attributes
    ----------
    old, spec
        The model before the update, and what it was chosen from.
    trusted
        The users' classes that may be imported.
    samples
        The training samples after the changes so far.
    must_forget
        Whether any of the old model's samples are gone or have another label, so that what they
        taught it must go too.
    """

    old: SerializedModel
    spec: StoredSpec
    trusted: Sequence[str]
    samples: EditableSamples
    must_forget: bool = False

    @classmethod
    def of(cls, old: SerializedModel, trusted: Sequence[str]) -> "Update":
        """Start an update of the `old` model, which may import the `trusted` classes."""
        spec = old.metadata.spec
        if spec is None:
            raise InputError(
                "this model is of format 1, or from another early version, and does not record "
                "what an update needs; export the run again"
            )
        for candidate in spec.candidates:
            options = candidate.identity["options"]
            if any(options.get(name) in spec.matrices for name in ("tikhonov", "l1_weights")):
                raise InputError(
                    f"{candidate.spelling} uses your own weight for each training sample, so the "
                    "samples cannot change. Run the sweep again, with weights for the new "
                    "samples too"
                )
        old.training.check_held("an update")
        return cls(old, spec, trusted, editable_samples(old))

    def relabelling(self, indices: Ints, labels: Texts) -> "Update":
        """Return the update with new `labels`, by name, for the samples at these `indices`."""
        before = self.samples.labels
        samples = self.samples.relabelled(indices, labels)
        n_changed = int((samples.labels != before).sum())
        if not n_changed:
            return self
        notes = [f"Correcting {counted(n_changed, 'label')}"]
        for what, names in (
            ("new classes", np.setdiff1d(samples.labels, before)),
            ("classes left empty", np.setdiff1d(before, samples.labels)),
        ):
            if len(names):
                notes.append(f"{what}: {listing(names.tolist())}")
        log.info(f"{'; '.join(notes)}.")
        return replace(self, samples=samples, must_forget=True)

    def removing(self, classes: Sequence[object]) -> "Update":
        """Return the update without the samples of these `classes`, as the user typed them."""
        if not len(classes):
            return self
        class_index = ClassIndex([*self.old.metadata.classes, *self.samples.labels.tolist()])
        names = [class_index.require(typed) for typed in classes]
        if self._has_windows():
            raise InputError(
                "this model's windows average each pixel with its neighbours, so a class cannot be "
                "taken out of them; export the run with --method stack@raw, or run the sweep again "
                f"with --unlabelled {names[0]} and the map's own mark for unlabelled pixels, such "
                "as --unlabelled 0"
            )
        rest = self.samples.without(names)
        removed = counted(len(self.samples) - len(rest), "sample")
        log.info(f"Removing {removed} labelled {listing(dict.fromkeys(names))}.")
        return replace(self, samples=rest, must_forget=True)

    def read(
        self, source: Any, flags: dict[str, Any], listed: "SampleList | None" = None
    ) -> FileSamples:
        """Read labelled samples as the training file was read.

        Parameters
        ----------
        source
            A path, or samples in memory.
        flags
            The reading flags that the user gave, which take the place of the training file's.
        listed
            If given, only the samples that have a label in this list are taken.
        """
        is_path = isinstance(source, str | os.PathLike)
        recorded = self.old.metadata.reading | self.spec.reading
        if listed:
            recorded = {
                key: value for key, value in recorded.items() if key not in TRAINING_FILE_FLAGS
            }
        if not is_path:
            recorded = {key: value for key, value in recorded.items() if key not in LABELLING_FLAGS}
        options = ReadOptions.model_validate(recorded | flags)
        if kept := [f"--{key.replace('_', '-')}" for key in recorded if key not in flags]:
            log.info(f"Reading the new data with the flags of the sweep: {listing(kept)}.")

        known = self.samples
        pick = partial(listed.labelled_among, schema=known.schema) if listed else None
        added = read_added(
            source, options, known.schema, known.labels, known.ids, known.subjects, pick
        )
        if not is_path:
            added = replace(added, source="the new data")
        rows = sparse_rows(added.values, slice(None)) if known.schema.sparse else added.values[:]
        check_values(added.source, 0, rows, options.impute)
        for note in added.notes:
            log.info(f"  {note}")
        return replace(added, values=rows)

    def adding(self, added: FileSamples, extrapolate: bool, by_values: bool = False) -> "Update":
        """Return the update with those of the added samples that the model does not have yet.

        Parameters
        ----------
        added
        extrapolate
            Whether to accept samples that lie far outside the model's own.
        by_values
            Whether a sample that has the values of one of the model's is always that sample.
        """
        known = self.samples.encoded_by(added.schema.inputs if added.schema.columns else ())
        new = self._as_editable(added)
        indices = known.indices_of(new, by_values)
        _check_labels(known, new, indices, added.source)
        is_known = indices != NEW
        if is_known.all() and not self.must_forget:
            raise InputError(
                f"{added.source}: the model has all of these samples already, so there is nothing "
                "to add"
            )
        if is_known.any():
            log.info(f"Skipping {counted(is_known.sum(), 'sample')} that the model has already.")
            new = new.where(~is_known)
        _warn_of_likeness(known, new, added.source)
        if not extrapolate:
            self._check_ranges(known, new, added.source)

        names = sorted(set(new.labels.tolist()) - set(known.labels.tolist()))
        classes = f"; new classes: {listing(names)}" if names else ", all of known classes"
        log.info(f"Adding {counted(len(new), 'sample')} from {added.source}{classes}.")
        return replace(self, samples=known.followed_by(new))

    def classes(self) -> list[str]:
        """Return the classes that the samples now have, in the model's order."""
        names = sorted_classes(np.unique(self.samples.labels).tolist(), self._class_type())
        if len(names) < 2:
            raise InputError("the model would have fewer than two classes; remove or relabel fewer")
        return names

    def metadata(self) -> ModelMetadata:
        """Return the old metadata with the new classes, and no mention of any removed class."""
        old, classes = self.old.metadata, self.classes()
        metadata = without_names(old, set(old.classes) - set(classes))
        return metadata.model_copy(update={"classes": classes, "class_type": self._class_type()})

    def training(self) -> TrainingSet:
        """Return the samples as the new model learns from them."""
        is_ungrouped = self.spec.reading.get("group") == "none"
        return self.samples.as_training(self.classes(), self.old.metadata.gap, is_ungrouped)

    def imputes(self) -> bool:
        """Return whether the new model fills empty cells, as it must if --impute let any in."""
        values = self.samples.values
        return self.old.metadata.setting.impute or (
            values.dtype.kind == "f" and bool(first_bad(values))
        )

    def _class_type(self) -> ClassType:
        old, labels = self.old.metadata, np.unique(self.samples.labels).tolist()
        return type_after_change(old.class_type, old.classes, labels)

    def _has_windows(self) -> bool:
        auto_has_windows = any(view.view.radius for view in auto_views(self.samples.schema))
        return Window.name in self.spec.names or (auto_has_windows and None in self.spec.views)

    def _as_editable(self, added: FileSamples) -> EditableSamples:
        """Return added samples with the model's spelling of their labels, and stored features."""
        assert added.labels is not None
        schema, metadata = self.samples.schema, self.old.metadata
        samples = replace(
            SampleSet.bare(added.values[:], added.positions, added.cube),
            schema=schema,
            ids=added.ids,
            subjects=added.subjects,
        )
        features = {
            view.spelling: fit_view(view.view, samples.values, schema, metadata.seed)(samples)
            for view, _ in self.old.views
            if view.view.stored
        }
        class_index = ClassIndex(metadata.classes)
        names, codes = np.unique(added.labels, return_inverse=True)
        labels = np.array([class_index.match_value(name) or name for name in names.tolist()])
        return EditableSamples.of(replace(samples, stored_features=features), labels[codes])

    def _check_ranges(self, known: EditableSamples, new: EditableSamples, source: str) -> None:
        """Refuse samples in other units, which would spoil their class. A new class only warns."""
        views = zip(self.old.views, self.old.metadata.views, strict=True)
        scales = [(view, metadata.scale) for (view, _), metadata in views]
        in_known_class = np.isin(new.labels, known.labels)

        def evidence_for(rows: Any) -> str | None:
            return far_from_model(new.values[rows], known.values, known.schema, scales)

        if evidence := evidence_for(in_known_class):
            raise InputError(
                f"{source} lies far outside the training data: {evidence}. Check its units and its "
                "columns or, to add it as it is, use --extrapolate"
            )
        if evidence := evidence_for(~in_known_class):
            log.warning(f"The new classes lie far from the others: {evidence}. Check their units.")


def _check_labels(known: EditableSamples, new: EditableSamples, indices: Ints, source: str) -> None:
    """Refuse a sample in two classes, which would spoil both, and the threshold for strangers."""
    earlier_labels = known.labels[indices]
    conflicts = np.flatnonzero((indices != NEW) & (earlier_labels != new.labels))
    if not len(conflicts):
        return
    first = conflicts[0]
    name = str(new.ids[first]) or f"sample {first + 1}"
    label, earlier_label = str(new.labels[first]), str(earlier_labels[first])
    raise InputError(
        f"{source}: the model has {len(conflicts):,} of these samples under another label: "
        f"{name} is {label!r} here, and {earlier_label!r} there, in row "
        f"{known.numbers[indices[first]]}. Leave them out or, to correct the model's labels, list "
        "them in a table with the columns id or row, and label, and give that to --relabel"
    )


def _warn_of_likeness(known: EditableSamples, new: EditableSamples, source: str) -> None:
    for count, what in zip(known.count_alike(new), ("values", "ID"), strict=True):
        if count:
            log.warning(
                f"{source}: for {count:,} of these samples, the model already has one with the "
                f"same {what}. It keeps both."
            )
