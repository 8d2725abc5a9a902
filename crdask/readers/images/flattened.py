"""Flat rows that are images: their shape, and the order in which they were flattened.

Rows are turned upright as they are read, so that everything else sees one order of pixels.
"""

from dataclasses import replace
from math import prod

import numpy as np

from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.phrases import shape_text
from crdask.readers.options import ReadOptions, parse_shape
from crdask.readers.rows import take_columns
from crdask.readers.samples import FileSamples


def as_images(training: FileSamples, options: ReadOptions) -> FileSamples:
    """Return the `training` samples as images of the shape and order that `options` give."""
    schema = training.schema
    if shape := parse_shape(options.image_shape):
        _check_shape(training, shape)
        schema = replace(schema, image_shape=shape)
    schema = replace(schema, image_order=options.image_order or "rows")
    training = upright(training, schema, options)
    return replace(training, schema=replace(schema, feature_names=training.schema.feature_names))


def upright(samples: FileSamples, schema: Schema, options: ReadOptions) -> FileSamples:
    """Reorder flat rows that run down their images' columns. Images with axes are left alone.

    Parameters
    ----------
    samples
        The samples of any part.
    schema
        The training schema, whose order of pixels is the default.
    options
        The flags, in which --image-order may name another order.

    Returns
    -------
    FileSamples
        The samples, flattened along their images' rows.
    """
    if (options.image_order or schema.image_order) == "rows" or samples.schema.image_shape:
        return samples
    if schema.image_shape is None:
        raise InputError(
            f"{samples.source}: --image-order columns needs the images' height and width; "
            "train with --image-shape too, or leave the flag out"
        )
    order = np.arange(prod(schema.image_shape)).reshape(schema.image_shape, order="F").ravel()
    names = samples.schema.feature_names
    names = names and tuple(names[i] for i in order)
    reordered = replace(samples.schema, feature_names=names)
    return replace(samples, values=take_columns(samples.values, order.tolist()), schema=reordered)


def _check_shape(samples: FileSamples, shape: tuple[int, ...]) -> None:
    schema = samples.schema
    is_flat = not schema.scene and all(spec.kind != "text" for spec in schema.columns)
    if not is_flat or prod(shape) != schema.n_features or schema.image_shape not in (None, shape):
        if not is_flat:
            raise InputError(
                f"the samples of {samples.source} are not rows of pixels. Leave out --image-shape"
            )
        n_pixels = shape_text(schema.image_shape or (schema.n_features,))
        raise InputError(
            f"{samples.source}: a row has {n_pixels} pixels, which does not fit the shape "
            f"{shape_text(shape)}. Correct --image-shape"
        )
