"""Samples given from Python: arrays with samples first, data frames, and lists of images."""

import os
from collections.abc import Collection
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from crdask.arrays import Array, Texts
from crdask.data.schema import Schema
from crdask.data.sparse import is_sparse
from crdask.errors import InputError
from crdask.readers.arrays.bands import trained_bands
from crdask.readers.arrays.containers import chosen_samples
from crdask.readers.arrays.sample_search import choose_variables
from crdask.readers.arrays.variable_choice import VariableChoice
from crdask.readers.arrays.variables import Variable
from crdask.readers.files import File
from crdask.readers.labels import as_labels, is_one_hot
from crdask.readers.lazy import SpanReader, example_of, in_whole_samples, is_lazy, with_lengths
from crdask.readers.names import by
from crdask.readers.options import ReadOptions, Request
from crdask.readers.rows import Arrangement
from crdask.readers.samples import FileSamples, Parts


def read_in_memory(source: Any, request: Request) -> Parts:
    """`source` is (X, y) or, where no labels are needed, X alone. A cube's y is its map."""
    place = f"the {request.part} data" if request.labelled else "the data"
    is_pair = isinstance(source, tuple) or (isinstance(source, list) and request.labelled)
    if request.labelled and not (is_pair and len(source) == 2):
        raise InputError(f"{place} is a {type(source).__name__}; give a path or a pair (X, y)")
    features, classes = source if is_pair and len(source) == 2 else (source, None)
    if is_lazy(features):
        features = features.compute() if is_sparse(features._meta) else with_lengths(features)
    file = File(place, place, request.options.size_limit)
    y = Variable.holding(file, "y", _classes(classes, place)) if request.labelled else None
    if _is_cube(getattr(features, "shape", ()), y, request):
        cube = _variable(file, features)
        reading = choose_variables(file, [cube, y] if y else [cube], request)
        return {request.part: _samples(reading, request)}
    labels = as_labels(y.values, y.place) if y else None
    if hasattr(features, "columns"):
        from crdask.readers.tables.formats.typed import frame_table
        from crdask.readers.tables.reading import read_table

        _check_lengths(place, features.shape, labels)
        table = frame_table(file, features, request)
        return read_table(table, request, None if labels is None else lambda *_: labels)
    if is_lazy(features) and needs_preparing(features, request.schema):
        features = _prepared_lazily(features, place, request)
    if not is_lazy(features) and needs_preparing(features, request.schema):
        samples = _listed_images(features, place, request)
        _check_lengths(place, samples.values.shape, labels)
    else:
        X = _variable(file, features)
        _check_lengths(place, X.shape, labels)
        samples = _samples(VariableChoice(X, Arrangement.along(0, X.shape)), request)
    return {request.part: replace(samples, labels=labels)}


def _variable(file: File, features: Any) -> Variable:
    """A Dask array is computed a span at a time, as a large file is read."""
    if not is_lazy(features):
        return Variable.holding(file, "X", as_numbers(features, file.name))
    dtype = as_numbers(example_of(features, "X"), file.name).dtype
    dtype = np.dtype(float) if np.ma.isMaskedArray(features._meta) else dtype
    array = features.map_blocks(as_numbers, file.name, meta=np.empty((0,) * features.ndim, dtype))
    reader = cache(partial(SpanReader, array))

    def read(axis: int, span: slice) -> Array:
        values = reader(axis)(span)
        if not np.can_cast(values.dtype, dtype, "same_kind"):
            raise InputError(
                f"{file}: X says that it holds {dtype}, but a chunk holds {values.dtype}; "
                "correct the dtype that it was made with"
            )
        return values.astype(dtype, copy=False)

    return Variable(file, "X", array.shape, dtype, array.compute, read)


def _samples(reading: VariableChoice, request: Request) -> FileSamples:
    """`predict` hands streamed rows to every task, and a Dask array's would bring its graph."""
    samples = chosen_samples(reading, [], request)
    return replace(samples, streamed=samples.streamed and request.labelled)


def _prepared_lazily(images: Any, place: str, request: Request) -> Any:
    def prepared(block: Array) -> Array:
        if not len(block):
            return like[:0]
        return _listed_images(block, place, request).values[:].reshape(-1, *like.shape[1:])

    images = in_whole_samples(images)
    one = _listed_images(example_of(images, "X"), place, request)
    like = one.values[:].reshape(1, *one.schema.image_shape or ())
    return images.map_blocks(
        prepared,
        drop_axis=range(1, images.ndim),
        new_axis=range(1, like.ndim),
        chunks=(images.chunks[0], *like.shape[1:]),
        meta=like[:0],
    )


def in_lines(cube: Any, schema: Schema) -> Any:
    """A cube to label, as (line, column, band), with the bands that training used."""
    file, request = File("X", "X"), Request(ReadOptions(), "test", schema, labelled=False)
    lines = cube.transpose(
        choose_variables(file, [_variable(file, cube)], request).arrangement.axes
    )
    if lines.shape[2] == schema.n_features:
        return lines
    return lines[:, :, trained_bands(schema).used]


def _is_cube(shape: tuple[int, ...], y: Variable | None, request: Request) -> bool:
    if y is None:
        return len(shape) == 3 and bool(request.schema and request.schema.scene)
    is_map = len(shape) == 3 and y.shape in (shape[:2], shape[1:]) and 1 not in y.shape
    return is_map and not is_one_hot(y.values)


def read_frame(frame: Any, schema: Schema | None) -> tuple[Array, Schema]:
    """All of a data frame's columns as numbers, encoded as `schema` says or else as suits them."""
    from crdask.readers.tables.categories import spec_of
    from crdask.readers.tables.formats.typed import frame_table
    from crdask.readers.tables.reading import matrix
    from crdask.readers.tables.recorded import matched_columns

    request = Request(ReadOptions(impute=True), schema=schema)
    table = frame_table(File.at("X"), frame, request)
    columns = table.columns[1:]
    if schema:
        match = matched_columns(table, columns, request, labelled=False)
        columns = [column for spec, column in match if spec.is_feature]
    schema = schema or Schema.of(map(spec_of, columns))
    rows = matrix(table, columns, request, schema.inputs)[0]
    return rows if rows.dtype.kind == "f" else rows.astype(float), schema


def _classes(classes: Any, place: str) -> Any:
    if classes is None:
        raise InputError(f"{place}: y is None; give a pair (X, y)")
    if hasattr(classes, "isna") and np.asarray(classes.isna()).any():
        classes = classes.astype(object).where(classes.notna(), None)
    try:
        return classes.toarray() if hasattr(classes, "toarray") else np.asarray(classes)
    except ValueError as error:
        raise InputError(f"{place}: y is ragged; give each sample exactly one label") from error


def as_numbers(features: Any, place: str) -> Any:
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


def read_images(
    images: Any, schema: Schema | None, options: ReadOptions | None = None
) -> tuple[Array, Schema]:
    """Flat rows, prepared as a folder's would be: to `schema`, if it is given."""
    samples = _listed_images(images, "X", Request(options or ReadOptions(), schema=schema))
    if schema and samples.schema.n_features != schema.n_features:
        found, expected = samples.schema.image_shape, schema.image_shape or schema.n_features
        raise InputError(f"X has images of shape {found}, not {expected}; give ones like those")
    return samples.values[:], schema or samples.schema


def needs_preparing(images: Any, schema: Schema | None) -> bool:
    """Whether these are images, and not already a stack of the shape wanted."""
    if len(shape := getattr(images, "shape", ())) > 1:
        wanted = schema and schema.image_shape
        return len(shape) > 2 and wanted not in (None, Arrangement.along(0, shape).image_shape)
    if hasattr(images, "getbands"):
        return True
    items = list(images) if shape or isinstance(images, list | tuple) else []
    if items and all(getattr(item, "ndim", 0) > 1 for item in items):
        shapes = {(len(items), *item.shape) for item in items}
        return len(shapes) > 1 or needs_preparing(np.broadcast_to(0, shapes.pop()), schema)
    return any(isinstance(one, str | os.PathLike) or hasattr(one, "getbands") for one in items[:1])


def _listed_images(images: Any, place: str, request: Request) -> FileSamples:
    from crdask.readers.images.stacks import stacked

    images = [images] if hasattr(images, "getbands") else images
    if len(shape := getattr(images, "shape", ())) > 2:
        images = np.asarray(images).transpose(Arrangement.along(0, shape).axes)
    # One colour image has the axes of a stack of narrow grey ones.
    is_one = isinstance(images, str) or shape[2:] == (3,)
    if is_one or not (isinstance(images, Collection) and len(images)):
        raise InputError(f"{place} is no list or stack of images; put a single image in a list")
    limit = request.options.size_limit
    pictures = [_picture(image, place, limit) for image in images]
    samples = stacked(place, pictures, request)
    named = all(isinstance(picture, File) for picture in pictures)
    return replace(samples, ids=np.array(list(map(str, pictures))) if named else None)


def _picture(image: Any, place: str, limit: int | None) -> Any:
    if isinstance(image, str | os.PathLike):
        return File.at(os.fspath(image), limit)
    if hasattr(image, "getbands"):
        return image
    pixels = np.asarray(image)
    if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "biuf" or not pixels.size:
        raise InputError(
            f"{place} holds {pixels.dtype} of shape {pixels.shape} where an image should be; "
            "give a path, a PIL image or a (height, width[, channels]) array"
        )
    return pixels.astype(np.uint8) if pixels.dtype == bool else pixels
