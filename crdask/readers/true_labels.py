"""Samples to label, with whatever true labels they have. The samples are read without them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crdask.arrays import Texts
from crdask.data.class_index import ClassIndex
from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.readers.arrays.label_search import with_true_labels
from crdask.readers.arrays.maps import by_trained_names
from crdask.readers.arrays.pixels import Lines, true_labels
from crdask.readers.arrays.variable_choice import VariableChoice
from crdask.readers.arrays.variables import Axis, Variable, inventory
from crdask.readers.contents import labels_in
from crdask.readers.dataset import read_unlabelled
from crdask.readers.files import File
from crdask.readers.labels import extract, folders_and_names
from crdask.readers.names import by
from crdask.readers.options import ReadOptions, Request
from crdask.readers.rows import Arrangement
from crdask.readers.samples import FileSamples
from crdask.readers.tables.numbers import MISSING, UNCALCULATED
from crdask.readers.unlabelled import are_unlabelled_beside


def read_with_truth(
    source: Any,
    options: ReadOptions,
    schema: Schema,
    classes: tuple[str, ...],
    trained_pattern: str | None = None,
) -> FileSamples:
    """`labels` are in the spelling of `classes`, with "" for a sample that has none; or None.

    trained_pattern : training's --label-pattern, which counts only if it finds a class.
    """
    path = options.test_label_file or options.label_file
    options = options.model_copy(update={"test_label_file": path})
    request = Request(options, "test", schema, labelled=False, classes=classes)
    ignored = request.label == "none"
    # Beside a label file, --label names something in that file.
    own = request.with_options(label=None, test_label=None) if path or ignored else request
    elsewhere = path or ignored or (options.label_pattern and not request.label)
    samples = read_unlabelled(source, own.options, schema, () if elsewhere else classes)
    if ignored:
        return samples
    labels = _given_beside(source, samples, request)
    if labels is None and trained_pattern:
        found = (
            _picked(n, trained_pattern) for n in (samples.ids, samples.labels) if n is not None
        )
        labels = next((each for each in found if ClassIndex(classes).recognizes(each).any()), None)
    labels = samples.labels if labels is None else labels
    samples = replace(samples, labels=None if labels is None else _tidied(labels, request))
    if samples.labels is None and (asked := path or request.label):
        return samples.noting(f"{samples.source}: found no true label in {asked}.")
    return samples


def _given_beside(source: Any, samples: FileSamples, request: Request) -> Texts | None:
    """The labels in a label file, in the IDs, or in the y of a pair (X, y)."""
    limit, pattern = request.options.size_limit, request.options.label_pattern
    if path := request.own("label_file"):
        file, lengths = File.at(path, limit), set(_grid(samples))
        labels = _fitting(file, labels_in(file, request, lengths, samples.ids), samples, request)
        return _picked(labels, pattern) if pattern else labels
    if isinstance(source, tuple) and len(source) == 2 and source[1] is not None:
        y = source[1].toarray() if hasattr(source[1], "toarray") else np.asarray(source[1])
        file = File("the data", "the data", limit)
        y = np.where(pd.isna(y), "", y) if y.dtype == object else y
        named = request.with_options(label="y")
        return _fitting(file, [Variable.holding(file, "y", y)], samples, named)
    if not pattern:
        return None
    if (names := samples.ids if samples.labels is None else samples.labels) is None:
        raise InputError(f"{samples.source} has no IDs for --label-pattern; name them with --id")
    if ((labels := _picked(names, pattern)) == "").all():
        raise InputError(
            f"{samples.source}: --label-pattern matches no sample, such as {str(names[0])!r}; "
            "correct it or leave it out"
        )
    return labels


def _grid(samples: FileSamples) -> tuple[int, ...]:
    return samples.values.shape[:1] if samples.cube is None else samples.cube.shape[:2]


def _fitting(
    file: File, variables: list[Variable], samples: FileSamples, request: Request
) -> Texts:
    """The labels among `variables`: a map for a scene, and otherwise one for each sample."""
    grid = _grid(samples)
    shape = (*grid, 0)
    features = Variable.holding(
        File(samples.source, samples.source), "the samples", np.empty(shape)
    )
    arrangement = Arrangement(shape, tuple(range(len(shape))), len(grid))
    axes = (*samples.cube.axes, Axis()) if isinstance(samples.cube, Lines) else ()
    reading = VariableChoice(replace(features, scene=samples.schema.scene, axes=axes), arrangement)
    labels = true_labels(with_true_labels(reading, variables, request), request)
    if labels is None:
        wanted = f"a {by(grid)} map" if grid[1:] else f"a label for each of the {grid[0]:,} samples"
        raise InputError(f"{file} holds {inventory(variables)}; give {wanted}")
    return labels


def _picked(names: Texts, pattern: str) -> Texts:
    """From the whole paths or, as in training, from the file names if more of those match."""
    whole, base = (extract(each, pattern) for each in (names, folders_and_names(names)[1]))
    return base if (base != "").sum() > (whole != "").sum() else whole


def _tidied(labels: Texts, request: Request) -> Texts | None:
    """With "" for each way of saying that a sample has no label, and None if none has one."""
    distinct, codes = np.unique(labels, return_inverse=True)
    classes = ClassIndex(request.classes)
    names = classes.respell(by_trained_names(distinct, request.schema))
    is_blank = np.isin(np.char.lower(distinct), (*MISSING, UNCALCULATED))
    is_blank &= ~np.isin(distinct, request.classes)
    is_blank |= are_unlabelled_beside(classes, names, request.options.unlabelled)
    return None if is_blank.all() else np.where(is_blank, "", names)[codes]
