"""Samples that are given from Python: arrays with samples first, data frames and images."""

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
from crdask.phrases import shape_text
from crdask.readers.arrays.bands import trained_bands
from crdask.readers.arrays.containers import chosen_samples
from crdask.readers.arrays.sample_search import choose_variables
from crdask.readers.arrays.variable_choice import VariableChoice
from crdask.readers.arrays.variables import Variable
from crdask.readers.files import File, MemoryFile, is_file_content
from crdask.readers.labels import as_labels, is_one_hot
from crdask.readers.lazy import SpanReader, example_of, in_whole_samples, is_lazy, with_lengths
from crdask.readers.options import ReadOptions, Request
from crdask.readers.rows import Arrangement, as_numbers
from crdask.readers.samples import FileSamples, Parts
from crdask.readers.signals.stacks import is_signal_list, signals_in_memory


def read_in_memory(source: Any, request: Request) -> Parts:
    """Return the part that `request` names from a `source` in memory.

    The source is a pair (X, y) or, where no labels are needed, X alone. A cube's y is its map.
    """
    source_name = f"the {request.part} data" if request.labelled else "the data"
    is_pair = isinstance(source, tuple) or (isinstance(source, list) and request.labelled)
    if request.labelled and not (is_pair and len(source) == 2):
        raise InputError(
            f"{source_name} is a {type(source).__name__}; give a path or a pair (X, y)"
        )
    features, targets = source if is_pair and len(source) == 2 else (source, None)
    if is_lazy(features):
        features = features.compute() if is_sparse(features._meta) else with_lengths(features)
    file = File(source_name, source_name, request.options.size_limit)
    y = (
        Variable.from_array(file, "y", _as_label_array(targets, source_name))
        if request.labelled
        else None
    )
    if _is_cube(getattr(features, "shape", ()), y, request):
        cube = _as_variable(file, features)
        choice = choose_variables(file, [cube, y] if y else [cube], request)
        return {request.part: _samples_in_memory(choice, request)}
    labels = as_labels(y.values, y.location) if y else None
    if hasattr(features, "columns"):
        from crdask.readers.signals.tables import read_table_or_signals
        from crdask.readers.tables.formats.typed import frame_table

        _check_lengths(source_name, features.shape, labels)
        table = frame_table(file, features, request)
        return read_table_or_signals(table, request, None if labels is None else lambda *_: labels)
    if request.wants_signals and is_signal_list(features):
        samples = signals_in_memory(features, source_name, request.schema)
        _check_lengths(source_name, samples.values.shape, labels)
        return {request.part: replace(samples, labels=labels)}
    if is_lazy(features) and needs_preparing(features, request.schema):
        features = _prepared_lazily(features, source_name, request)
    if not is_lazy(features) and needs_preparing(features, request.schema):
        samples = _listed_images(features, source_name, request)
        _check_lengths(source_name, samples.values.shape, labels)
    else:
        X = _as_variable(file, features)
        _check_lengths(source_name, X.shape, labels)
        samples = _samples_in_memory(VariableChoice(X, Arrangement.along(0, X.shape)), request)
    return {request.part: replace(samples, labels=labels)}


def _as_variable(file: File, features: Any) -> Variable:
    """Wrap X as a variable. A Dask array is computed in slices, as a large file is read."""
    if not is_lazy(features):
        return Variable.from_array(file, "X", as_numbers(features, file.name))
    dtype = as_numbers(example_of(features, "X"), file.name).dtype
    if np.ma.isMaskedArray(features._meta):
        dtype = np.dtype(float)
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


def _samples_in_memory(choice: VariableChoice, request: Request) -> FileSamples:
    """Return the chosen samples, which count as streamed only if they are labelled.

    `predict` hands streamed rows to every task, and a Dask array's rows would bring its whole
    graph.
    """
    samples = chosen_samples(choice, [], request)
    return replace(samples, streamed=samples.streamed and request.labelled)


def _prepared_lazily(images: Any, source_name: str, request: Request) -> Any:
    """Return a Dask array of images that are prepared, chunk by chunk, as a folder's would be."""

    def prepare(block: Array) -> Array:
        if not len(block):
            return template[:0]
        return (
            _listed_images(block, source_name, request).values[:].reshape(-1, *template.shape[1:])
        )

    images = in_whole_samples(images)
    example = _listed_images(example_of(images, "X"), source_name, request)
    template = example.values[:].reshape(1, *example.schema.image_shape or ())
    return images.map_blocks(
        prepare,
        drop_axis=range(1, images.ndim),
        new_axis=range(1, template.ndim),
        chunks=(images.chunks[0], *template.shape[1:]),
        meta=template[:0],
    )


def in_lines(cube: Any, schema: Schema) -> Any:
    """Return a `cube` to label as (line, column, band), with the training bands of `schema`."""
    file = File("X", "X")
    request = Request(ReadOptions(), "test", schema, labelled=False)
    choice = choose_variables(file, [_as_variable(file, cube)], request)
    lines = cube.transpose(choice.arrangement.axes)
    if lines.shape[2] == schema.n_features:
        return lines
    return lines[:, :, trained_bands(schema).used]


def _is_cube(shape: tuple[int, ...], y: Variable | None, request: Request) -> bool:
    """Return whether an X of this shape is a scene, whose pixels are the samples."""
    if y is None:
        return len(shape) == 3 and bool(request.schema and request.schema.scene)
    is_map = len(shape) == 3 and y.shape in (shape[:2], shape[1:]) and 1 not in y.shape
    return is_map and not is_one_hot(y.values)


def read_frame(frame: Any, schema: Schema | None) -> tuple[Array, Schema]:
    """Encode all columns of a data frame as numbers.

    Parameters
    ----------
    frame
        The data frame.
    schema
        The training schema, which says how to encode each column. If None, the columns decide.

    Returns
    -------
    rows
        The floating-point values, of shape (n_samples, n_features).
    schema
        The schema that was used.
    """
    from crdask.readers.tables.categories import spec_of
    from crdask.readers.tables.feature_matrix import feature_matrix
    from crdask.readers.tables.formats.typed import frame_table
    from crdask.readers.tables.recorded import matched_columns

    request = Request(ReadOptions(impute=True), schema=schema)
    table = frame_table(File.at("X"), frame, request)
    columns = table.columns[1:]
    if schema:
        match = matched_columns(table, columns, request, labelled=False)
        columns = [column for spec, column in match if spec.is_feature]
    schema = schema or Schema.of(map(spec_of, columns))
    rows = feature_matrix(table, columns, request, schema.inputs)[0]
    return rows if rows.dtype.kind == "f" else rows.astype(float), schema


def _as_label_array(y: Any, source_name: str) -> Any:
    """Return y as a NumPy array, with None for any value that pandas marks as missing."""
    if y is None:
        raise InputError(f"{source_name}: y is None; give a pair (X, y)")
    if hasattr(y, "isna") and np.asarray(y.isna()).any():
        y = y.astype(object).where(y.notna(), None)
    try:
        return y.toarray() if hasattr(y, "toarray") else np.asarray(y)
    except ValueError as error:
        raise InputError(
            f"{source_name}: y is ragged; give each sample exactly one label"
        ) from error


def _check_lengths(source_name: str, shape: tuple[int, ...], labels: Texts | None) -> None:
    if len(shape) < 2 or 0 in shape:
        raise InputError(
            f"{source_name}: X has shape {shape}; give a matrix with one row per sample"
        )
    if labels is not None and len(labels) != shape[0]:
        raise InputError(
            f"{source_name}: X is {shape_text(shape)} but y has {len(labels):,} labels; "
            "give one row per label"
        )


def read_images(
    images: Any, schema: Schema | None, options: ReadOptions | None = None
) -> tuple[Array, Schema]:
    """Prepare images as those of a folder would be, and flatten them into rows.

    Parameters
    ----------
    images
        A stack of images, or a list of paths, files' bytes, open files, PIL images or arrays.
    schema
        The training schema, to whose size and colours the images are brought. If None, the
        images decide.
    options
        The options for reading, such as `resize`.

    Returns
    -------
    rows
        The pixels, of shape (n_images, n_features).
    schema
        The given schema, or else that of the images.
    """
    samples = _listed_images(images, "X", Request(options or ReadOptions(), schema=schema))
    if schema and samples.schema.n_features != schema.n_features:
        shape = samples.schema.image_shape
        expected = schema.image_shape or schema.n_features
        raise InputError(
            f"X has images of shape {shape}, but the model takes {expected}. Give images like the "
            "training images"
        )
    return samples.values[:], schema or samples.schema


def read_picture(picture: Any, name: str) -> Array:
    """Return the pixels of a `picture`: a path, PIL image or array, which messages call `name`."""
    samples = _listed_images([picture], name, Request(ReadOptions()))
    return samples.values[:].reshape(samples.schema.image_shape or ())


def needs_preparing(images: Any, schema: Schema | None) -> bool:
    """Return whether `images` are images, and are not yet a stack of the shape in `schema`."""
    if _is_one_image(images):
        return True
    shape = getattr(images, "shape", ())
    if len(shape) > 1:
        image_shape = schema and schema.image_shape
        return len(shape) > 2 and image_shape not in (None, Arrangement.along(0, shape).image_shape)
    items = list(images) if shape or isinstance(images, list | tuple) else []
    if not items:
        return False
    if all(getattr(item, "ndim", 0) > 1 for item in items):
        shapes = {(len(items), *item.shape) for item in items}
        return len(shapes) > 1 or needs_preparing(np.broadcast_to(0, shapes.pop()), schema)
    return isinstance(items[0], str | os.PathLike) or _is_one_image(items[0])


def _is_one_image(value: object) -> bool:
    """Return whether `value` is a PIL image, or the bytes or the open file of what may be one."""
    return _is_pil_image(value) or is_file_content(value)


def _is_pil_image(value: object) -> bool:
    """Return whether `value` is a PIL image, without importing Pillow."""
    return hasattr(value, "getbands")


def _listed_images(images: Any, source_name: str, request: Request) -> FileSamples:
    """Return a list or a stack of images as samples of one size. Paths become their IDs."""
    from crdask.readers.images.stacks import stacked

    if _is_one_image(images):
        images = [images]
    shape = getattr(images, "shape", ())
    if len(shape) > 2:
        images = np.asarray(images).transpose(Arrangement.along(0, shape).axes)
    # One colour image has the axes of a stack of narrow grey ones.
    is_single = isinstance(images, str) or shape[2:] == (3,)
    if is_single or not (isinstance(images, Collection) and len(images)):
        raise InputError(
            f"{source_name} is not a list or a stack of images. If it is a single image, put it "
            "in a list"
        )
    limit = request.options.size_limit
    pictures = []
    for number, image in enumerate(images, 1):
        if is_file_content(image):
            name = source_name if len(images) == 1 else f"image {number} of {source_name}"
            pictures.append(MemoryFile.of(image, name, limit))
        else:
            pictures.append(_as_picture(image, source_name, limit))
    samples = stacked(source_name, pictures, request)
    are_files = all(type(picture) is File for picture in pictures)
    return replace(samples, ids=np.array(list(map(str, pictures))) if are_files else None)


def _as_picture(image: Any, source_name: str, limit: int | None) -> Any:
    """Return one image as a `File`, a PIL image or an array of pixels."""
    if isinstance(image, str | os.PathLike):
        return File.at(os.fspath(image), limit)
    if _is_pil_image(image):
        return image
    pixels = np.asarray(image)
    if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "biuf" or not pixels.size:
        raise InputError(
            f"{source_name} holds {pixels.dtype} of shape {pixels.shape} where an image should be; "
            "give a path, a file's bytes, a PIL image or a (height, width[, channels]) array"
        )
    return pixels.astype(np.uint8) if pixels.dtype == bool else pixels
