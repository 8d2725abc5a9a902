"""Labelled samples that join a model's own."""

from dataclasses import replace
from fnmatch import fnmatch
from typing import Any

import numpy as np

from crdask.arrays import Texts
from crdask.data.class_index import ClassIndex
from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.readers.dataset import read_part
from crdask.readers.labels import as_classes, check_typing, picked
from crdask.readers.names import Part, by
from crdask.readers.options import ReadOptions, Request, sides
from crdask.readers.samples import FileSamples
from crdask.readers.subjects.linking import groups_like


def read_added(
    source: Any, options: ReadOptions, schema: Schema, labels: Texts, ids: Texts, groups: Texts
) -> FileSamples:
    """From a path, a URL or a pair (X, y). A table's columns of text gain any new categories.

    schema, labels, ids, groups : those of the model's samples, with "" for what one lacks.
    """
    if options.image_shape and sides(options.image_shape) != schema.image_shape:
        held = f"{by(schema.image_shape)} images" if schema.image_shape else "not images"
        raise InputError(f"the model's samples are {held}; leave out --image-shape")
    if ungrouped := options.group == "none":
        options = options.model_copy(update={"group": None, "group_pattern": None})
    others: frozenset[Part] = frozenset(("validation", "test"))
    samples = read_part(source, Request(options, "train", schema, elsewhere=others))
    found = samples.ids if samples.labels is None else samples.labels
    found = picked(found, options.label_pattern, "--label-pattern", samples.source)
    names = ("label", schema.label_column or "label", options.label or "label")
    as_typed = any(fnmatch(name.lower(), glob.lower()) for name in names for glob in options.keep)
    classes = np.unique(labels)
    (spelt,) = as_classes([np.concatenate([classes, found])], as_typed=True, hint="")
    found = np.where(np.isin(found, classes), found, spelt[len(classes) :])
    if not as_typed:
        _check_new_names(classes.tolist(), np.unique(found).tolist())
    own = None if ungrouped else _groups(replace(samples, labels=found), options, ids, groups)
    # IDs that only count the rows would pass for the row numbers of the model's first samples.
    counts = samples.ids is not None and np.array_equal(
        samples.ids, np.arange(len(found)).astype(str)
    )
    return replace(samples, labels=found, subjects=own, ids=None if counts else samples.ids)


def _check_new_names(classes: list[str], names: list[str]) -> None:
    """A slip of typing would make a second class of the same thing."""
    new = [name for name in names if name not in classes]
    index = ClassIndex(classes)
    similar = {name for label in new for name in index.similar(label)}
    near = [name for name in classes if name in similar]
    check_typing([*near, *new], "the labels", "--keep label")


def _groups(samples: FileSamples, options: ReadOptions, ids: Texts, groups: Texts) -> Texts | None:
    if options.group_pattern:
        names = samples.ids if samples.subjects is None else samples.subjects
        return picked(names, options.group_pattern, "--group-pattern", samples.source)
    if options.group or not (groups != "").any():
        return samples.subjects if options.group else None
    return groups_like(samples, ids, groups)
