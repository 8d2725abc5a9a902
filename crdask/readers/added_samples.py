"""Labelled samples that join a model's own."""

from collections.abc import Callable
from dataclasses import replace
from fnmatch import fnmatch
from itertools import compress
from typing import Any

import numpy as np

from crdask.arrays import Texts
from crdask.data.class_index import ClassIndex
from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.phrases import shape_text
from crdask.readers.dataset import read_part
from crdask.readers.labels import as_classes, check_typing, picked
from crdask.readers.names import Part
from crdask.readers.options import ReadOptions, Request, parse_shape
from crdask.readers.samples import FileSamples
from crdask.readers.subjects.linking import TrainedSubjects


def read_added(
    source: Any,
    options: ReadOptions,
    schema: Schema,
    labels: Texts,
    ids: Texts,
    subjects: Texts,
    pick: Callable[[FileSamples], FileSamples] | None = None,
) -> FileSamples:
    """Read labelled samples to add to a model. A table's text columns gain any new categories.

    Parameters
    ----------
    source
        A path, a URL or a pair (X, y).
    options
        How to read it.
    schema
        The schema of the model's samples.
    labels, ids, subjects
        Those of the model's samples, with "" for what a sample lacks.
    pick
        If given, the source is read as samples to label are, and this returns those of them that
        are to be added, with their labels.

    Returns
    -------
    samples
        The new samples, whose subjects are found by the rule that found the model's.

    Raises
    ------
    InputError
        If a new label differs from a class only in how it is typed, unless --keep allows that.
    """
    if options.image_shape and parse_shape(options.image_shape) != schema.image_shape:
        kind = f"{shape_text(schema.image_shape)} images" if schema.image_shape else "not images"
        raise InputError(
            f"--image-shape does not fit the model, whose samples are {kind}. Leave out "
            "--image-shape"
        )
    has_subjects = options.group != "none"
    if not has_subjects:
        options = options.model_copy(update={"group": None, "group_pattern": None})
    if pick:
        options = options.model_copy(update=dict.fromkeys(("label", "label_file", "label_pattern")))
        request = Request(options, "test", schema, labelled=False, grouped=True, joins_model=True)
        whole = read_part(source, request)
        samples = _without_absent_categories(pick(whole), schema)
    else:
        others: frozenset[Part] = frozenset(("validation", "test"))
        request = Request(options, "train", schema, elsewhere=others, joins_model=True)
        samples = whole = read_part(source, request)
    new_labels = _labels(samples, options, schema, np.unique(labels))
    samples = replace(samples, labels=new_labels)
    new_subjects = _subjects(samples, options, ids, subjects) if has_subjects else None
    # IDs that only count the rows would pass for the row numbers of the model's first samples.
    if whole.ids is not None and np.array_equal(whole.ids, np.arange(len(whole)).astype(str)):
        samples = replace(samples, ids=None)
    return replace(samples, subjects=new_subjects)


def _without_absent_categories(samples: FileSamples, trained: Schema) -> FileSamples:
    """Return picked samples without the new categories that only their table's other rows had."""
    if not any(spec.kind == "text" for spec in samples.schema.columns):
        return samples
    values: Any = samples.values
    inputs = []
    is_kept: list[bool] = []
    for spec, old in zip(samples.schema.inputs, trained.inputs, strict=True):
        if spec.kind == "text":
            occurs = (values[:, len(is_kept) : len(is_kept) + len(spec.values)] == 1).any(axis=0)
            stays = occurs | np.isin(spec.values, old.values)
            inputs.append(replace(spec, values=tuple(compress(spec.values, stays))))
            is_kept += stays.tolist()
        else:
            inputs.append(spec)
            is_kept.append(True)
    return replace(samples, values=values[:, is_kept], schema=Schema.of(inputs))


def _labels(samples: FileSamples, options: ReadOptions, schema: Schema, classes: Texts) -> Texts:
    """Return the new samples' labels, spelt as they would have been in the training data."""
    names = samples.ids if samples.labels is None else samples.labels
    labels = picked(names, options.label_pattern, "--label-pattern", samples.source)
    (respelt,) = as_classes([np.concatenate([classes, labels])], as_typed=True, hint="")
    labels = np.where(np.isin(labels, classes), labels, respelt[len(classes) :])
    columns = ("label", schema.label_column or "label", options.label or "label")
    as_typed = any(fnmatch(name.lower(), glob.lower()) for name in columns for glob in options.keep)
    if not as_typed:
        _check_new_names(classes.tolist(), np.unique(labels).tolist())
    return labels


def _check_new_names(classes: list[str], names: list[str]) -> None:
    """Refuse a new name that looks like a slip of typing, which would split a class in two."""
    new = [name for name in names if name not in classes]
    index = ClassIndex(classes)
    similar = {name for label in new for name in index.similar(label)}
    near = [name for name in classes if name in similar]
    check_typing([*near, *new], "the labels", "--keep label")


def _subjects(
    samples: FileSamples, options: ReadOptions, old_ids: Texts, old_subjects: Texts
) -> Texts | None:
    """Return the subjects that a flag names, or else those that the model's own rule finds."""
    if options.group_pattern:
        names = samples.ids if samples.subjects is None else samples.subjects
        return picked(names, options.group_pattern, "--group-pattern", samples.source)
    if options.group:
        return samples.subjects
    trained = TrainedSubjects.of(old_ids, old_subjects)
    return trained.of_added(samples) if trained else None
