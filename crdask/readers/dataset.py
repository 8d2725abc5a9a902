"""A data set from its sources: each part read, matched to the training part and grouped."""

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
from crdask.readers.options import ReadOptions, Request, sides
from crdask.readers.samples import Dataset, FileSamples, Parts
from crdask.readers.subjects.detection import find_subjects
from crdask.readers.subjects.linking import with_found_groups, with_named_groups
from crdask.readers.text import recording_encoding
from crdask.readers.unlabelled import without_unlabelled

Source = str | os.PathLike[str] | tuple[Any, Any]


def read_dataset(
    train: Source | None,
    validation: Source | None,
    test: Source | None,
    options: ReadOptions,
    *,
    test_width: int | None = None,
) -> Dataset:
    """The labelled parts, each from a path, an s3:// URL or a pair (X, y).

    A training file's own validation and test parts stand in for those not given.
    `test_width` says that the test samples are measurements of that width, not features.
    """
    if train is None:
        raise InputError("there is no training data; give it with --train")
    if ungrouped := options.group == "none":
        options = options.model_copy(update={"group": None, "group_pattern": None})
    sources: dict[Part, Source | None] = {"validation": validation, "test": test}
    given = {part: source for part, source in sources.items() if source is not None}
    parts = _read_source(train, Request(options, elsewhere=frozenset(given)))
    parts["train"] = _pick(parts, "train")
    _check_flags_apply(parts, set(given), options)
    measured = {"test": Schema(test_width, measured=True)} if test_width else {}
    for part, source in given.items():
        schema = measured.get(part, parts["train"].schema)
        parts[part] = _pick(_read_source(source, Request(options, part, schema)), part)
    parts = _with_classes(parts, options)

    schemas = [samples.schema for part, samples in parts.items() if part not in measured]
    training, shape = parts.pop("train"), sides(options.image_shape)
    if training.schema.first_index is not None:
        training = padded(training, spanning(schemas, prod(shape)))
    training = with_kind(recording_encoding(as_images(training, options), options))
    for part, samples in parts.items():
        schema = measured.get(part, training.schema)
        samples = upright(_matched(samples, schema), schema, options)
        notes = tuple(note for note in samples.notes if note not in training.notes)
        parts[part] = replace(samples, notes=notes)
    parts["train"] = training

    if ungrouped:
        parts = {part: replace(samples, subjects=None) for part, samples in parts.items()}
    elif options.group or options.group_pattern:
        parts = with_named_groups(parts, options)
    else:
        subjects, found = find_subjects(training)
        if subjects and subjects.offer.column.features:
            # The column was read as a feature, which a subject's ID must not be.
            again = options.model_copy(update={"group": subjects.offer.column.name})
            dataset = read_dataset(train, validation, test, again, test_width=test_width)
            return replace(dataset, train=dataset.train.noting(*found))
        parts = with_found_groups(parts | {"train": training.noting(*found)}, subjects)
    parts = {part: replace(samples, annotations=(), origin=None) for part, samples in parts.items()}
    return Dataset(_name(train), parts["train"], parts.get("validation"), parts.get("test"))


def read_unlabelled(
    source: Any, options: ReadOptions, schema: Schema, classes: tuple[str, ...] = ()
) -> FileSamples:
    """Samples to label, from a path, a URL or an array, with the features that `schema` names.

    Given a model's `classes`, they keep any labels that the source itself holds.
    """
    parts = _read_source(source, Request(options, "test", schema, labelled=False, classes=classes))
    samples = upright(_matched(_pick(parts, "test"), schema), schema, options)
    return replace(samples, labels=samples.labels if classes else None, subjects=None)


def read_part(source: Any, request: Request) -> FileSamples:
    """One part, with the features of the request's layout; a table's may have more categories."""
    assert request.schema is not None
    samples = _pick(_read_source(source, request), request.part)
    as_tables = samples.schema.columns and request.schema.columns
    samples = samples if as_tables else _matched(samples, request.schema)
    return upright(samples, request.schema, request.options)


def _pick(parts: Parts, part: Part) -> FileSamples:
    """The part wanted, from a source that may carry several."""
    if part not in parts:
        source = next(iter(parts.values())).source
        raise InputError(f"{source} has no {part} part, only {' and '.join(parts)}; give another")
    samples, is_choice = parts[part], part != "train" and len(parts) > 1
    return samples.noting(f"{samples.source}: took its {part} part.") if is_choice else samples


def _with_classes(parts: Parts, options: ReadOptions) -> Parts:
    """Every part's labels in one spelling. A pattern picks them from the IDs if there are none."""
    labels, schema = [], parts["train"].schema
    for samples in parts.values():
        found = samples.ids if samples.labels is None else samples.labels
        labels.append(picked(found, options.label_pattern, "--label-pattern", samples.source))
    column = schema.label_column or options.label or "label"
    spellings = ("label", column, column.removeprefix("column "), options.label or column)
    kept = any(fnmatch(name.lower(), glob.lower()) for name in spellings for glob in options.keep)
    classes = as_classes(labels, as_typed=kept, hint=f"--keep {column!r}")
    return {part: replace(parts[part], labels=classes[at]) for at, part in enumerate(parts)}


def _check_flags_apply(parts: Parts, given: set[Part], options: ReadOptions) -> None:
    """A flag that changes nothing is a mistake that would otherwise pass for a result."""
    train = parts["train"]
    if options.resize and not train.schema.image_shape:
        raise InputError(f"{train.source} holds vectors, not images; leave out --resize")
    annotated = [each for each in train.annotations if each.is_settled]
    if options.ignore and not (train.schema.feature_names or train.schema.bands or annotated):
        raise InputError(f"{train.source} is not a table with columns; leave out --ignore")
    for part in {"validation", "test"} - given - set(parts):
        for option in ("features", "label", "label_file"):
            if value := getattr(options, f"{part}_{option}"):
                raise InputError(
                    f"{train.source} has no {part} part for --{part}-{option.replace('_', '-')} "
                    f"{value}; check the name, or give the samples with --{part}"
                )


def _name(source: Source) -> str:
    """A short name for the run's folder."""
    if not isinstance(source, str | os.PathLike):
        return "arrays"
    base = Path(source).resolve().name
    return re.sub(r"[^\w-]+", "-", base.lstrip(".").partition(".")[0]).strip("-") or "data"


def _read_source(source: Any, request: Request) -> Parts:
    """The part asked for, if the source has it, and perhaps others."""
    read, has_column = _reader(source, request)
    if not request.labelled:
        return read(request)
    label_file = LabelFile.of(request)
    own = label_file.hidden_from(request, has_column) if label_file else request
    parts = read(own)
    for part, samples in parts.items():
        # Another part of the source has a label file of its own, or else was split off this one.
        asked = replace(request, part=part)
        beside = LabelFile.of(asked) if part != request.part and asked.label_file else None
        if beside is None and (part == request.part or samples.origin):
            beside = label_file
        if beside and samples.cube is None:
            samples = beside.added_to(samples, asked, replace(own, part=part))
        parts[part] = without_unlabelled(samples, request.options)
    return parts


def _reader(
    source: Any, request: Request
) -> tuple[Callable[[Request], Parts], Callable[[str], object]]:
    """Return the source's reader, and a test of whether the source has a column of some name."""
    if not isinstance(source, str | os.PathLike):
        return partial(read_in_memory, source), lambda name: True
    file = File.at(os.fspath(source), request.options.size_limit)
    kind = format_of(file)
    if kind == "folder" or (kind == "image" and not _is_scene(file, request)):
        from crdask.readers.folders.reading import read_folder, read_single

        read = read_folder if kind == "folder" else read_single
        return partial(read, file), lambda name: name in ("name", "folder", "path")
    if kind == "text" and request.schema:
        from crdask.readers.folders.reading import read_single_spectrum
        from crdask.readers.spectra.stacks import is_one_spectrum

        if is_one_spectrum(file, request):
            return partial(read_single_spectrum, file), lambda name: False
    if (held := array_variables(file, kind)) is not None:
        return partial(_read_arrays, file, kind, held), lambda name: variable_named(name, held)
    if kind == "libsvm":
        return lambda asked: {asked.part: read_libsvm(file, asked)}, lambda name: False
    found = tables(file, kind, request)
    return partial(_read_tables, file, kind, found), next(iter(found.values())).select


def _read_arrays(file: File, kind: str, held: list[Variable], request: Request) -> Parts:
    parts = read_variables(file, held, request, partial(label_variables, kind, held))
    return {
        part: with_variables(samples, held, replace(request, part=part))
        for part, samples in parts.items()
    }


def _read_tables(file: File, kind: str, found: dict[Part, Any], request: Request) -> Parts:
    from crdask.readers.image_lists import ImageList
    from crdask.readers.tables.long_tables import pivoted
    from crdask.readers.tables.reading import read_table

    def read(asked: Request) -> Parts:
        def headed() -> Any:
            return tables(file, kind, request.with_options(header="yes"))[asked.part]

        if asked.part not in found:
            return {}
        if images := ImageList.of(found[asked.part], asked, headed):
            return images.read(asked)
        outside = partial(read_labels, asked) if asked.label_file else None
        return read_table(pivoted(found[asked.part], asked), asked, outside)

    parts = read(request)
    for other in request.other_parts(next(iter(parts.values())).schema):
        parts |= read(other)
    return parts


def _is_scene(image: File, request: Request) -> bool:
    """Whether one image's pixels are the samples, or it is itself one."""
    schema = request.schema
    if request.labelled or schema is None or schema.image_shape:
        return bool(request.label_file)
    # A model that learned from spectra, or was saved before scenes were recorded, has no scene.
    return bool(schema.scene or schema.bands) or any(
        may_match_training(cube.axis(2).bands or Bands(cube.shape[2]), request)
        for cube in array_variables(image, "image") or ()
    )


def _matched(samples: FileSamples, schema: Schema) -> FileSamples:
    """Columns are already in the training order; what is left to differ is the shape."""
    samples = padded(samples, schema)
    if mismatch := kind_of(schema).mismatch(samples.source, samples.schema):
        raise InputError(mismatch)
    if samples.labels is not None:
        samples = replace(samples, labels=by_trained_names(samples.labels, schema))
    return samples
