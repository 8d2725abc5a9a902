"""The entry points of the readers, which read each part of a data set and match it to training.

A source goes through four steps. Its format picks a reader. The reader returns `FileSamples`
for one or more parts. Validation and test parts are matched to the training part's schema.
Lastly, each sample is given its subject, if subjects are named or can be detected.
"""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

from crdask.data.kinds import kind_of, with_kind
from crdask.data.scenes import Bands
from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.readers.annotations import LabelFile, with_variables
from crdask.readers.arrays.bands import may_match_training
from crdask.readers.arrays.containers import read_variables
from crdask.readers.arrays.maps import by_trained_names
from crdask.readers.arrays.variables import Variable, variable_named
from crdask.readers.contents import array_variables, label_variables, read_labels, tables
from crdask.readers.files import File
from crdask.readers.formats import format_of
from crdask.readers.images.flattened import as_images, upright
from crdask.readers.in_memory import read_in_memory
from crdask.readers.labels import as_classes, picked
from crdask.readers.libsvm import padded, read_libsvm, spanning
from crdask.readers.names import Part
from crdask.readers.options import ReadOptions, Request, parse_shape
from crdask.readers.samples import Dataset, FileSamples, Parts
from crdask.readers.signals.stacks import as_signals, like_training, signals_note
from crdask.readers.subjects.detection import find_subjects
from crdask.readers.subjects.linking import with_found_subjects, with_named_subjects
from crdask.readers.text import recording_encoding
from crdask.readers.unlabelled import without_unlabelled

# A path, an s3:// URL or a pair (X, y).
Source = str | os.PathLike[str] | tuple[Any, Any]


def read_dataset(
    train: Source | None,
    validation: Source | None,
    test: Source | None,
    options: ReadOptions,
    *,
    test_width: int | None = None,
) -> Dataset:
    """Read the labelled parts of a data set.

    Parameters
    ----------
    train
        The training data: a path, an s3:// URL or a pair (X, y).
    validation, test
        The other parts, in the same forms. Where one is None, the training file's own part of
        that name is used, if it has one.
    options
        The flags that say how to read the files.
    test_width
        If given, the test samples are a sensor's measurements of this width, not features.

    Returns
    -------
    Dataset
        The parts, with the same features and one spelling of each class.

    Raises
    ------
    InputError
        If a source cannot be read, or does not match the training data.
    """
    if train is None:
        raise InputError("there is no training data; give it with --train")
    ignores_subjects = options.group == "none"
    if ignores_subjects:
        options = options.model_copy(update={"group": None, "group_pattern": None})
    sources: dict[Part, Source | None] = {"validation": validation, "test": test}
    separate = {part: source for part, source in sources.items() if source is not None}
    parts = _read_source(train, Request(options, elsewhere=frozenset(separate)))
    parts["train"] = _take_part(parts, "train")
    _check_flags_apply(parts, set(separate), options)
    measured: dict[Part, Schema] = {}
    if test_width:
        measured["test"] = Schema(test_width, measured=True)
    # The kind says how later files are read, unless they or --image-shape first settle the shape.
    is_shape_known = not options.image_shape and parts["train"].schema.first_index is None
    if is_shape_known:
        parts["train"] = _of_its_kind(parts["train"], options)
    for part, source in separate.items():
        schema = measured.get(part, parts["train"].schema)
        parts[part] = _take_part(_read_source(source, Request(options, part, schema)), part)
    parts = _with_classes(parts, options)

    schemas = [samples.schema for part, samples in parts.items() if part not in measured]
    training = parts.pop("train")
    if training.schema.first_index is not None:  # a LIBSVM file, which does not state its width
        shape = parse_shape(options.image_shape)
        training = padded(training, spanning(schemas, prod(shape)))
    training = recording_encoding(as_images(training, options), options)
    if not is_shape_known:
        training = _of_its_kind(training, options)
    for part, samples in parts.items():
        schema = measured.get(part, training.schema)
        samples = upright(_matched_to_training(samples, schema), schema, options)
        notes = tuple(note for note in samples.notes if note not in training.notes)
        parts[part] = replace(samples, notes=notes)
    parts["train"] = training

    if ignores_subjects:
        parts = {part: replace(samples, subjects=None) for part, samples in parts.items()}
    elif options.group or options.group_pattern:
        parts = with_named_subjects(parts, options)
    else:
        subjects, subject_notes = find_subjects(training)
        if subjects and subjects.key.column.features:
            # The column was read as a feature, which a subject's ID must not be.
            grouped_options = options.model_copy(update={"group": subjects.key.column.name})
            dataset = read_dataset(train, validation, test, grouped_options, test_width=test_width)
            return replace(dataset, train=dataset.train.noting(*subject_notes))
        parts = with_found_subjects(parts | {"train": training.noting(*subject_notes)}, subjects)
    parts = {part: replace(samples, annotations=(), origin=None) for part, samples in parts.items()}
    return Dataset(_dataset_name(train), parts["train"], parts.get("validation"), parts.get("test"))


def read_unlabelled(
    source: Any,
    options: ReadOptions,
    schema: Schema,
    classes: tuple[str, ...] = (),
    grouped: bool = False,
) -> FileSamples:
    """Read samples that a model is to label.

    Parameters
    ----------
    source
        A path, a URL, or an array or data frame in memory.
    options
        The flags that say how to read the source.
    schema
        The schema of the model's training data.
    classes
        The model's classes. If they are given, the samples keep any labels that the source
        itself holds.
    grouped
        Whether the samples keep their subjects, and the annotations that may name them.

    Returns
    -------
    FileSamples
        The samples, with the features that `schema` names.
    """
    _check_kind(options, schema)
    request = Request(options, "test", schema, labelled=False, classes=classes, grouped=grouped)
    parts = _read_source(source, request)
    samples = upright(_matched_to_training(_take_part(parts, "test"), schema), schema, options)
    subjects = samples.subjects if grouped else None
    return replace(samples, labels=samples.labels if classes else None, subjects=subjects)


def read_part(source: Any, request: Request) -> FileSamples:
    """Return the part of `source` that `request` names, with the features of the request's schema.

    A table's columns of text may have more categories than they had in training.
    """
    assert request.schema is not None
    _check_kind(request.options, request.schema)
    samples = _take_part(_read_source(source, request), request.part)
    both_are_tables = samples.schema.columns and request.schema.columns
    samples = samples if both_are_tables else _matched_to_training(samples, request.schema)
    return upright(samples, request.schema, request.options)


def _of_its_kind(training: FileSamples, options: ReadOptions) -> FileSamples:
    """Return the training samples with their kind, and with a note if they are signals."""
    training = with_kind(as_signals(training, options), options.kind)
    if kind_of(training.schema).name != "signal":
        return training
    return training.noting(signals_note(training.schema, training.source))


def _check_kind(options: ReadOptions, schema: Schema) -> None:
    """Refuse a --kind for new samples that is not that of the model's."""
    name = kind_of(schema).name
    if options.kind not in (None, name) and not schema.measured:
        raise InputError(f"the model's samples are of the kind {name!r}; leave out --kind")


def _take_part(parts: Parts, part: Part) -> FileSamples:
    """Return one part of a source that may hold several."""
    if part not in parts:
        source = next(iter(parts.values())).source
        raise InputError(
            f"{source} has no {part} part, only {' and '.join(parts)}. Give a file that holds the "
            f"{part} samples"
        )
    samples = parts[part]
    if part != "train" and len(parts) > 1:
        return samples.noting(f"{samples.source}: took its {part} part.")
    return samples


def _with_classes(parts: Parts, options: ReadOptions) -> Parts:
    """Return the parts with one spelling of each class.

    If a part has no labels, --label-pattern picks them out of its IDs.
    """
    schema = parts["train"].schema
    labels = []
    for samples in parts.values():
        texts = samples.ids if samples.labels is None else samples.labels
        labels.append(picked(texts, options.label_pattern, "--label-pattern", samples.source))
    column = schema.label_column or options.label or "label"
    spellings = ("label", column, column.removeprefix("column "), options.label or column)
    is_kept = any(
        fnmatch(name.lower(), glob.lower()) for name in spellings for glob in options.keep
    )
    classes = as_classes(labels, as_typed=is_kept, hint=f"--keep {column!r}")
    return {part: replace(parts[part], labels=classes[i]) for i, part in enumerate(parts)}


def _check_flags_apply(parts: Parts, separate: set[Part], options: ReadOptions) -> None:
    """Refuse a flag that changes nothing, since the mistake would otherwise pass for a result.

    `separate` names the parts that come from files of their own.
    """
    train = parts["train"]
    if options.resize and not train.schema.image_shape:
        raise InputError(
            f"--resize is for images, and {train.source} holds vectors, not images. Leave out "
            "--resize"
        )
    annotated = [annotation for annotation in train.annotations if annotation.is_settled]
    if options.ignore and not (train.schema.feature_names or train.schema.bands or annotated):
        raise InputError(
            f"--ignore names columns, and {train.source} is not a table with columns. Leave out "
            "--ignore"
        )
    for part in {"validation", "test"} - separate - set(parts):
        for option in ("features", "label", "label_file", "include"):
            if value := getattr(options, f"{part}_{option}"):
                value = value[0] if isinstance(value, tuple) else value
                raise InputError(
                    f"{train.source} has no {part} part for --{part}-{option.replace('_', '-')} "
                    f"{value}; check the name, or give the samples with --{part}"
                )


def _dataset_name(source: Source) -> str:
    """Return a short name for the run's folder."""
    if not isinstance(source, str | os.PathLike):
        return "arrays"
    base = Path(source).resolve().name
    return re.sub(r"[^\w-]+", "-", base.lstrip(".").partition(".")[0]).strip("-") or "data"


def _read_source(source: Any, request: Request) -> Parts:
    """Read the requested part, if the source has it, and any other parts that it holds."""
    read, has_column = _find_reader(source, request)
    if not request.labelled:
        return read(request)
    label_file = LabelFile.of(request)
    source_request = label_file.hidden_from(request, has_column) if label_file else request
    parts = read(source_request)
    for part, samples in parts.items():
        # Another part of the source has a label file of its own, or else was split off this one.
        part_request = replace(request, part=part)
        part_labels = None
        if part != request.part and part_request.label_file:
            part_labels = LabelFile.of(part_request)
        if part_labels is None and (part == request.part or samples.origin):
            part_labels = label_file
        if part_labels and samples.cube is None:
            samples = part_labels.added_to(
                samples, part_request, replace(source_request, part=part)
            )
        parts[part] = without_unlabelled(samples, request.options)
    return parts


def _find_reader(
    source: Any, request: Request
) -> tuple[Callable[[Request], Parts], Callable[[str], object]]:
    """Return the source's reader, and a test of whether the source has a column of some name."""
    if not isinstance(source, str | os.PathLike):
        return partial(read_in_memory, source), lambda name: True
    file = File.at(os.fspath(source), request.options.size_limit)
    file_format = format_of(file)
    if file_format == "folder" or (file_format == "image" and not _is_scene(file, request)):
        from crdask.readers.folders.reading import read_folder, read_single

        read = read_folder if file_format == "folder" else read_single
        return partial(read, file), lambda name: name in ("name", "folder", "path")
    if request.part_option("include") or (request.include and not request.labelled):
        raise InputError(f"{file} is not a folder of files; leave out {request.flag('include')}")
    if file_format == "text" and request.schema:
        from crdask.readers.folders.reading import read_single_spectrum
        from crdask.readers.spectra.stacks import is_one_spectrum

        if is_one_spectrum(file, request):
            return partial(read_single_spectrum, file), lambda name: False
    if (variables := array_variables(file, file_format)) is not None:
        return partial(_read_arrays, file, file_format, variables), lambda name: variable_named(
            name, variables
        )
    if file_format == "ts":
        from crdask.readers.signals.ts import read_ts

        return partial(read_ts, file), lambda name: False
    if file_format == "libsvm":
        return lambda request: {request.part: read_libsvm(file, request)}, lambda name: False
    part_tables = tables(file, file_format, request)
    return partial(_read_tables, file, file_format, part_tables), next(
        iter(part_tables.values())
    ).select


def _read_arrays(
    file: File, file_format: str, variables: list[Variable], request: Request
) -> Parts:
    parts = read_variables(
        file, variables, request, partial(label_variables, file_format, variables)
    )
    return {
        part: with_variables(samples, variables, replace(request, part=part))
        for part, samples in parts.items()
    }


def _read_tables(
    file: File, file_format: str, part_tables: dict[Part, Any], request: Request
) -> Parts:
    """Read the requested part from its table, and then any other parts that the file holds."""
    from crdask.readers.image_lists import ImageList
    from crdask.readers.signals.tables import read_table_or_signals
    from crdask.readers.tables.long_tables import pivoted

    def read(part_request: Request) -> Parts:
        def table_with_header() -> Any:
            return tables(file, file_format, request.with_options(header="yes"))[part_request.part]

        if part_request.part not in part_tables:
            return {}
        if images := ImageList.of(part_tables[part_request.part], part_request, table_with_header):
            return images.read(part_request)
        read_label_file = partial(read_labels, part_request) if part_request.label_file else None
        return read_table_or_signals(
            pivoted(part_tables[part_request.part], part_request), part_request, read_label_file
        )

    parts = read(request)
    for other_request in request.other_parts(next(iter(parts.values())).schema):
        parts |= read(other_request)
    return parts


def _is_scene(image: File, request: Request) -> bool:
    """Return whether the pixels of one image file are the samples, rather than the whole image."""
    schema = request.schema
    if request.labelled or schema is None or schema.image_shape:
        return bool(request.label_file)
    # A model that learned from spectra, or was saved before scenes were recorded, has no scene.
    return bool(schema.scene or schema.bands) or any(
        may_match_training(cube.axis(2).bands or Bands(cube.shape[2]), request)
        for cube in array_variables(image, "image") or ()
    )


def _matched_to_training(samples: FileSamples, schema: Schema) -> FileSamples:
    """Return the samples with the training width and class names, or refuse another shape.

    The readers have already put the columns in the training order.
    """
    samples = like_training(padded(samples, schema), schema)
    if mismatch := kind_of(schema).mismatch(samples.source, samples.schema):
        raise InputError(mismatch)
    if samples.labels is not None:
        samples = replace(samples, labels=by_trained_names(samples.labels, schema))
    return samples
