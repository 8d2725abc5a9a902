"""Samples to label, with whatever true labels they have. The samples are read without them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crdask.arrays import Texts
from crdask.data.class_index import ClassIndex
from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.phrases import shape_text
from crdask.readers.arrays.label_search import with_true_labels
from crdask.readers.arrays.maps import by_trained_names
from crdask.readers.arrays.pixels import CubeLines, true_labels
from crdask.readers.arrays.variable_choice import VariableChoice
from crdask.readers.arrays.variables import Axis, Variable, inventory
from crdask.readers.contents import labels_in
from crdask.readers.dataset import read_unlabelled
from crdask.readers.files import File
from crdask.readers.labels import extract, folders_and_names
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
    grouped: bool = False,
) -> FileSamples:
    """Read samples to label, with any true labels that they have.

    Parameters
    ----------
    source
        A path, a URL, an array, a data frame or a pair (X, y).
    options
        How to read it.
    schema, classes
        Those of the model.
    trained_pattern
        Training's --label-pattern, which counts only if it finds a class.
    grouped
        As for `read_unlabelled`.

    Returns
    -------
    samples
        The samples. Their `labels` are spelt as `classes` are, with "" for a sample that has none,
        or are None if no sample has one.
    """
    path = options.test_label_file or options.label_file
    options = options.model_copy(update={"test_label_file": path})
    request = Request(options, "test", schema, labelled=False, classes=classes)
    is_ignored = request.label == "none"
    # Beside a label file, --label names something in that file.
    sample_request = request
    if path or is_ignored:
        sample_request = request.with_options(label=None, test_label=None)
    is_elsewhere = path or is_ignored or (options.label_pattern and not request.label)
    samples = read_unlabelled(
        source, sample_request.options, schema, () if is_elsewhere else classes, grouped
    )
    if is_ignored:
        return samples
    labels = _separate_labels(source, samples, request)
    if labels is None and trained_pattern:
        labels = _by_trained_pattern(samples, trained_pattern, ClassIndex(classes))
    if labels is None:
        labels = samples.labels
    samples = replace(samples, labels=None if labels is None else _as_true_labels(labels, request))
    if samples.labels is None and (path or request.label):
        return samples.noting(f"{samples.source}: found no true label in {path or request.label}.")
    return samples


def _by_trained_pattern(samples: FileSamples, pattern: str, classes: ClassIndex) -> Texts | None:
    """Return what the pattern picks out of the IDs or the labels, if any of that is a class."""
    for names in (samples.ids, samples.labels):
        if names is not None:
            labels = _extract_labels(names, pattern)
            if classes.recognizes(labels).any():
                return labels
    return None


def _separate_labels(source: Any, samples: FileSamples, request: Request) -> Texts | None:
    """Return the labels in a label file, in the IDs, or in the y of a pair (X, y), or None."""
    limit = request.options.size_limit
    pattern = request.options.label_pattern
    if path := request.part_option("label_file"):
        file = File.at(path, limit)
        variables = labels_in(file, request, set(_label_shape(samples)), samples.ids)
        labels = _labels_among(file, variables, samples, request)
        return _extract_labels(labels, pattern) if pattern else labels
    if isinstance(source, tuple) and len(source) == 2 and source[1] is not None:
        y = source[1].toarray() if hasattr(source[1], "toarray") else np.asarray(source[1])
        file = File("the data", "the data", limit)
        y = np.where(pd.isna(y), "", y) if y.dtype == object else y
        named = request.with_options(label="y")
        return _labels_among(file, [Variable.from_array(file, "y", y)], samples, named)
    if not pattern:
        return None
    names = samples.ids if samples.labels is None else samples.labels
    if names is None:
        raise InputError(f"{samples.source} has no IDs for --label-pattern; name them with --id")
    labels = _extract_labels(names, pattern)
    if (labels == "").all():
        raise InputError(
            f"{samples.source}: --label-pattern matches no sample, such as {str(names[0])!r}; "
            "correct it or leave it out"
        )
    return labels


def _label_shape(samples: FileSamples) -> tuple[int, ...]:
    """Return the shape that the labels must have: a scene's map, or one for each sample."""
    return samples.values.shape[:1] if samples.cube is None else samples.cube.shape[:2]


def _labels_among(
    file: File, variables: list[Variable], samples: FileSamples, request: Request
) -> Texts:
    """Return the labels among `variables`: a map for a scene, or else one for each sample."""
    grid = _label_shape(samples)
    shape = (*grid, 0)
    features = Variable.from_array(
        File(samples.source, samples.source), "the samples", np.empty(shape)
    )
    arrangement = Arrangement(shape, tuple(range(len(shape))), len(grid))
    axes = (*samples.cube.axes, Axis()) if isinstance(samples.cube, CubeLines) else ()
    reading = VariableChoice(replace(features, scene=samples.schema.scene, axes=axes), arrangement)
    labels = true_labels(with_true_labels(reading, variables, request), request)
    if labels is None:
        wanted = (
            f"a {shape_text(grid)} map"
            if grid[1:]
            else f"a label for each of the {grid[0]:,} samples"
        )
        raise InputError(f"{file} holds {inventory(variables)}; give {wanted}")
    return labels


def _extract_labels(names: Texts, pattern: str) -> Texts:
    """Apply a pattern to whole paths or, as in training, to file names if more of those match."""
    from_paths = extract(names, pattern)
    from_names = extract(folders_and_names(names)[1], pattern)
    return from_names if (from_names != "").sum() > (from_paths != "").sum() else from_paths


def _as_true_labels(labels: Texts, request: Request) -> Texts | None:
    """Return labels as the classes spell them and "" for a missing one, or None if all are."""
    distinct, codes = np.unique(labels, return_inverse=True)
    classes = ClassIndex(request.classes)
    names = classes.respell(by_trained_names(distinct, request.schema))
    is_blank = np.isin(np.char.lower(distinct), (*MISSING, UNCALCULATED))
    is_blank &= ~np.isin(distinct, request.classes)
    is_blank |= are_unlabelled_beside(classes, names, request.options.unlabelled)
    return None if is_blank.all() else np.where(is_blank, "", names)[codes]
