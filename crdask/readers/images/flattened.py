"""Flat rows that are images: their shape, and the order in which they were flattened.

Rows are turned upright as they are read, so that everything else sees one order of pixels.
"""

from dataclasses import replace
from math import prod

import numpy as np

from crdask.data.schema import Layout
from crdask.errors import InputError
from crdask.readers.names import by
from crdask.readers.options import ReadOptions, sides
from crdask.readers.rows import columns_of
from crdask.readers.samples import Samples


def as_images(training: Samples, options: ReadOptions) -> Samples:
    """Return the training samples as the images that --image-shape and --image-order describe."""
    layout = training.layout
    if shape := sides(options.image_shape):
        _check_shape(training, shape)
        layout = replace(layout, image_shape=shape)
    layout = replace(layout, image_order=options.image_order or "rows")
    training = upright(training, layout, options)
    return replace(training, layout=replace(layout, feature_names=training.layout.feature_names))


def upright(samples: Samples, layout: Layout, options: ReadOptions) -> Samples:
    """Reorder flat rows that run down their images' columns. Images with axes are left alone.

    `layout` is that of training, whose order holds unless --image-order names another.
    """
    if (options.image_order or layout.image_order) == "rows" or samples.layout.image_shape:
        return samples
    if layout.image_shape is None:
        raise InputError(
            f"{samples.source}: --image-order columns needs the images' height and width; "
            "train with --image-shape too, or leave the flag out"
        )
    order = np.arange(prod(layout.image_shape)).reshape(layout.image_shape, order="F").ravel()
    names = samples.layout.feature_names
    names = names and tuple(names[at] for at in order)
    own = replace(samples.layout, feature_names=names)
    return replace(samples, rows=columns_of(samples.rows, order.tolist()), layout=own)


def _check_shape(samples: Samples, shape: tuple[int, ...]) -> None:
    layout = samples.layout
    is_flat = not layout.scene and all(spec.kind != "text" for spec in layout.columns)
    if not is_flat or prod(shape) != layout.n_features or layout.image_shape not in (None, shape):
        held = by(layout.image_shape or (layout.n_features,)) if is_flat else "no"
        raise InputError(f"{samples.source}: a row has {held} pixels; correct --image-shape")
