"""Samples that are already in memory, in rows as in scikit-learn."""

from dataclasses import replace
from typing import Any

import numpy as np

from crdask.arrays import Array, Texts
from crdask.errors import InputError
from crdask.layout import Layout
from crdask.readers.arrayfiles.containers import as_rows
from crdask.readers.arrayfiles.variables import Variable
from crdask.readers.files import File
from crdask.readers.images.listed import listed_images, needs_preparing
from crdask.readers.labels import as_labels
from crdask.readers.names import by
from crdask.readers.options import ReadOptions
from crdask.readers.request import Parts, Request
from crdask.readers.rows import Arrangement
from crdask.readers.samples import Samples


def read_memory(source: Any, request: Request) -> Parts:
    """`source` is (X, y) or, where no labels are needed, X alone."""
    place = f"the {request.part} data" if request.labelled else "the data"
    is_pair = isinstance(source, tuple) or (isinstance(source, list) and request.labelled)
    if is_pair and len(source) == 2:
        features, classes = source
    elif request.labelled:
        raise InputError(f"{place} is a {type(source).__name__}; give a path or a pair (X, y)")
    else:
        features, classes = source, None
    labels = _labels(classes, place) if request.labelled else None
    file = File(place, place, request.options.size_limit)
    if hasattr(features, "columns"):
        from crdask.readers.tables.frames import frame_table
        from crdask.readers.tables.reading import read_table

        _check_lengths(place, features.shape, labels)
        table = frame_table(file, features, request)
        return read_table(table, request, None if labels is None else lambda *_: labels)
    if needs_preparing(features, request.layout):
        images = listed_images(features, place, request)
        _check_lengths(place, images.rows.shape, labels)
        return {request.part: replace(images, labels=labels)}
    variable = Variable.holding(file, "X", _numbers(features, place))
    _check_lengths(place, variable.shape, labels)
    arrangement = replace(Arrangement.along(0, variable.shape), size=request.image_size)
    layout = arrangement.layout(variable.dtype)
    return {request.part: Samples(place, as_rows(variable, arrangement), layout, labels)}


def read_frame(frame: Any, layout: Layout | None) -> tuple[Array, Layout]:
    """All of a data frame's columns as numbers, encoded as `layout` says or else as suits them."""
    from crdask.readers.tables.features import matrix, spec_of
    from crdask.readers.tables.frames import frame_table
    from crdask.readers.tables.recorded import matched_columns

    request = Request(ReadOptions(impute=True), layout=layout)
    table = frame_table(File.at("X"), frame, request)
    columns = table.columns[1:]
    if layout:
        match = matched_columns(table, columns, request, labelled=False)
        columns = [column for spec, column in match if spec.is_feature]
    layout = layout or Layout.of(map(spec_of, columns))
    rows = matrix(table, columns, request, layout.inputs)[0]
    return rows if rows.dtype.kind == "f" else rows.astype(float), layout


def _labels(classes: Any, place: str) -> Texts:
    if classes is None:
        raise InputError(f"{place}: y is None; give a pair (X, y)")
    if hasattr(classes, "isna") and np.asarray(classes.isna()).any():
        classes = classes.astype(object).where(classes.notna(), None)
    try:
        values = classes.toarray() if hasattr(classes, "toarray") else np.asarray(classes)
    except ValueError as error:
        raise InputError(f"{place}: y is ragged; give each sample exactly one label") from error
    return as_labels(values, f"{place}: y")


def _numbers(features: Any, place: str) -> Any:
    if hasattr(features, "tocsr"):
        return features
    try:
        masked = np.ma.is_masked(features)
        values = np.asarray(features.astype(np.float64).filled(np.nan) if masked else features)
        if values.dtype.kind == "c":
            raise TypeError("it is complex")
        return values if values.dtype.kind in "biuf" else values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{place}: X is not an array of real numbers ({error}); give one row per sample"
        ) from error


def _check_lengths(place: str, shape: tuple[int, ...], labels: Texts | None) -> None:
    if len(shape) < 2 or 0 in shape:
        raise InputError(f"{place}: X has shape {shape}; give a matrix with one row per sample")
    if labels is not None and len(labels) != shape[0]:
        raise InputError(
            f"{place}: X is {by(shape)} but y has {len(labels):,} labels; give one row per label"
        )
