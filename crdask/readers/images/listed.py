"""Images given from Python: a list of paths, PIL images or arrays, or a stack."""

import os
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from crdask.arrays import Array
from crdask.errors import InputError
from crdask.layout import Layout
from crdask.readers.files import File
from crdask.readers.options import ReadOptions
from crdask.readers.request import Request
from crdask.readers.rows import Arrangement
from crdask.readers.samples import Samples


def read_images(
    images: Any, layout: Layout | None, options: ReadOptions | None = None
) -> tuple[Array, Layout]:
    """Flat rows, prepared as a folder's would be: to `layout`, if it is given."""
    samples = listed_images(images, "X", Request(options or ReadOptions(), layout=layout))
    if layout and samples.layout.n_features != layout.n_features:
        found, expected = samples.layout.image_shape, layout.image_shape or layout.n_features
        raise InputError(f"X has images of shape {found}, not {expected}; give ones like those")
    return samples.rows[:], layout or samples.layout


def needs_preparing(images: Any, layout: Layout | None) -> bool:
    """Whether these are images, and not already a stack of the shape wanted."""
    if len(shape := getattr(images, "shape", ())) > 1:
        wanted = layout and layout.image_shape
        return len(shape) > 2 and wanted not in (None, Arrangement.along(0, shape).image_shape)
    items = list(images) if shape or isinstance(images, list | tuple) else []
    if items and all(getattr(item, "ndim", 0) > 1 for item in items):
        shapes = {(len(items), *item.shape) for item in items}
        return len(shapes) > 1 or needs_preparing(np.broadcast_to(0, shapes.pop()), layout)
    return bool(items) and (
        isinstance(items[0], str | os.PathLike) or hasattr(items[0], "getbands")
    )


def listed_images(images: Any, place: str, request: Request) -> Samples:
    from crdask.readers.images.stacks import stacked

    if len(shape := getattr(images, "shape", ())) > 2:
        images = np.asarray(images).transpose(Arrangement.along(0, shape).axes)
    # One colour image has the axes of a stack of narrow grey ones.
    if (
        isinstance(images, str)
        or not (isinstance(images, Collection) and len(images))
        or shape[2:] == (3,)
    ):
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
