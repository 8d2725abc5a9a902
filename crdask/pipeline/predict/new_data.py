"""Data to label: read as the training data was, and checked against it."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from crdask.arrays import Floats, evenly_spaced
from crdask.data.kinds import kind_of
from crdask.data.schema import Schema
from crdask.data.sparse import as_sparse, stacked
from crdask.errors import InputError
from crdask.inspection.range_check import far_from_model
from crdask.model.model import Model
from crdask.model.training_mode import example_count
from crdask.phrases import counted, note_under
from crdask.pipeline.predict.run_model import OpenedModel
from crdask.readers.new_groups import TrainedGroups, read_with_groups
from crdask.readers.options import ReadOptions
from crdask.readers.rows import SparseRows
from crdask.readers.samples import FileSamples, Rows
from crdask.readers.subjects.linking import TrainedSubjects
from crdask.readers.true_labels import read_with_truth
from crdask.store.model.metadata import ModelMetadata
from crdask.views.registry import RAW

log = logging.getLogger("crdask")

N_COMPARED_RUNS = 8


def read_new(
    data: object,
    options: ReadOptions,
    opened: OpenedModel,
    measured: bool = False,
    grouped: bool = False,
) -> FileSamples:
    """Read new data as the training file was read, with any true labels that it has.

    Parameters
    ----------
    data
        A path, or samples in memory.
    options
        Any reading flags that the user gave take the place of the training file's.
    opened
        The model.
    measured
        Whether the samples are measurements under the model's Φ.
    grouped
        Whether to find each sample's group too, which the result has as its `subjects`.
    """
    metadata, model = opened.source.metadata, opened.model
    given = options.model_dump(include=options.model_fields_set & set(ReadOptions.model_fields))
    classes, reading = tuple(metadata.classes), dict(metadata.reading)
    label_pattern = reading.pop("label_pattern", None)

    def read(flags: dict[str, Any], schema: Schema) -> FileSamples:
        arguments = data, ReadOptions(**flags), schema, classes, label_pattern
        if grouped:
            return read_with_groups(*arguments, _trained_groups(metadata, model))
        return read_with_truth(*arguments)

    if measured:
        return read(given, Schema(_n_measurements(metadata), measured=True))
    schema = metadata.sample_schema
    samples = read(reading | given, schema)
    if model.radius and not samples.has_neighbours:
        raise InputError(
            f"{samples.source} is not a scene, and this model looks at each pixel's neighbours; "
            "for single spectra, use the run with --method stack@raw"
        )
    if schema.sparse and isinstance(samples.values, SparseRows):
        return replace(samples, values=as_sparse(samples.values.matrix))
    return samples


def _trained_groups(metadata: ModelMetadata, model: Model) -> TrainedGroups:
    flags = metadata.spec.reading if metadata.spec else {}
    if flags.get("group") == "none":
        return TrainedGroups()
    subjects = TrainedSubjects.of(model.training.ids, model.training.subjects)
    return TrainedGroups(flags.get("group"), flags.get("group_pattern"), subjects)


def _n_measurements(metadata: ModelMetadata) -> int:
    if metadata.setting.dim is None:
        raise InputError(
            "--measured needs a model with a projection, and this one uses all features. Leave "
            "out --measured, or train with --dim or --phi"
        )
    view, *others = metadata.views
    if others or view.spelling != RAW.spelling:
        raise InputError(
            "--measured needs a model of the view raw alone, and this one has other views, which "
            "need whole samples. Leave out --measured, or train with --view raw"
        )
    if any(identity["options"].get("residual") == "full" for identity in view.candidates.values()):
        raise InputError(
            "this model has a method with residual=full, which needs whole samples. Leave out "
            "--measured, or choose another --method"
        )
    return metadata.setting.dim * len(metadata.realizations)


def check_new(
    samples: FileSamples, opened: OpenedModel, extrapolate: bool, measured: bool = False
) -> None:
    """Tell the user what was read, check that the model suits it, and prepare the model for it.

    Parameters
    ----------
    samples, opened
        The new data and the model.
    extrapolate
        Whether to go on with data that lies far outside the training data.
    measured
        Whether the samples are measurements under the model's Φ.
    """
    metadata, model = opened.source.metadata, opened.model
    n_samples, n_features = samples.values.shape
    row, column = ("pixel", "band") if kind_of(samples.schema).is_pixels else ("sample", "feature")
    sizes = f"{counted(n_samples, row)}, {counted(n_features, column)}"
    log.info(f"Data: {samples.source}: {sizes}.")
    for note in samples.notes:
        log.info(note_under(samples.source, note))
    if caution := kind_of(metadata.sample_schema).caution(samples.schema, model.training.n_samples):
        log.info(f"  {caution}")
    if not extrapolate:
        _check_ranges(samples, model, measured)
    model.expect(samples.values)


def _check_ranges(samples: FileSamples, model: Model, measured: bool) -> None:
    """Refuse data that lies far outside the training data, judging by rows from all over each."""
    first_view, training = model.views[0], model.training
    if first_view.projections[0].setting.noise:  # a noisy sensor gives what training never saw
        return
    count = example_count(training.values.shape[1])
    known, schema = training.values[evenly_spaced(len(training), count)], training.schema
    if measured:
        known = np.hstack([sensor(known) for sensor in first_view.sensors()])
        schema = Schema(known.shape[1], measured=True)
    scales = [(each.view, each.projections[0].setting.scale) for each in model.views]
    if evidence := far_from_model(_some_rows(samples.values, count), known, schema, scales):
        raise InputError(
            f"{samples.source} lies far outside the training data: {evidence}. Check its units "
            "and its columns or, to label it as it is, use --extrapolate"
        )


def _some_rows(rows: Rows, count: int) -> Floats:
    """Return about `count` rows from a few ranges, since a streamed file is read by slices."""
    run_length = max(count // N_COMPARED_RUNS, 1)
    starts = np.arange(0, rows.shape[0], run_length)
    chosen = starts[evenly_spaced(len(starts), N_COMPARED_RUNS)].tolist()
    some: Floats = stacked([rows[start : start + run_length] for start in chosen]).astype(float)
    return some
