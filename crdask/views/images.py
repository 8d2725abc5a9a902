"""What the views of images share: a working size, a range of values and a grid of cells."""

from dataclasses import dataclass
from math import prod, sqrt
from typing import ClassVar

import numpy as np
from PIL import Image
from pydantic import Field, PositiveInt

from crdask.arrays import Array, Floats
from crdask.data.sample_set import Transform
from crdask.data.schema import Schema
from crdask.views.base import BatchedTransform, View

BATCH_CELLS = 2**18  # a step's largest array then stays in the processor's cache
MIN_CELL_SIDE = 2  # pixels along a side


class ImageView(View):
    def unsupported_reason(self, schema: Schema) -> str | None:
        if schema.image_shape is None:
            return "the samples are not images; if their rows are, give --image-shape HxW[xC]"
        return None


class ReducibleView(ImageView):
    components: PositiveInt | None = Field(None, le=1024)  # see `components.Components`


def image_shape_of(schema: Schema) -> tuple[int, int, int]:
    """The images' height, width and number of channels."""
    height, width, channels, *_ = *(schema.image_shape or ()), 1
    return height, width, channels


@dataclass(frozen=True)
class ImageFrame:
    """The (height, width, channels) that rows have, and the size at which a view works."""

    shape: tuple[int, int, int]
    size: tuple[int, int]

    @classmethod
    def within(cls, schema: Schema, side: float) -> "Frame":
        """With the images' proportions and about side² pixels, unless they have fewer."""
        height, width, channels = image_shape_of(schema)
        factor = min(side / sqrt(height * width), 1)
        size = max(round(height * factor), 1), max(round(width * factor), 1)
        return cls((height, width, channels), size)

    @property
    def channels(self) -> int:
        return self.shape[2]

    def cells(self, grid: int) -> tuple[Floats, Floats]:
        """The weights of a grid's cells, down the image and across it."""
        return cell_weights(self.size[0], grid), cell_weights(self.size[1], grid)

    def resized(self, rows: Array) -> Floats:
        """(n_images, height, width, channels) float32, by antialiased cubic interpolation."""
        images = np.asarray(rows, dtype=np.float32).reshape(-1, *self.shape)
        if self.size == self.shape[:2]:
            return images
        resized = np.empty((len(images), *self.size, self.channels), dtype=np.float32)
        for image, channel in np.ndindex(len(images), self.channels):
            plane = Image.fromarray(images[image, :, :, channel])
            plane = plane.resize(self.size[::-1], Image.Resampling.BICUBIC)
            resized[image, :, :, channel] = np.asarray(plane)
        return resized

    def __call__(self, rows: Array) -> Floats:
        return self.resized(stretch_contrast(rows))


def stretch_contrast(rows: Array) -> Floats:
    """Each row from 0 at its least value to 1 at its greatest; a missing value takes its mean.

    So features depend neither on the type and range in which images are stored, nor on exposure.
    """
    values = rows.astype(np.result_type(rows.dtype, np.float32))
    values -= np.fmin.reduce(values, axis=1, keepdims=True)
    ranges = np.fmax.reduce(values, axis=1, keepdims=True)
    values /= np.where(ranges > 0, ranges, 1)
    missing = np.isnan(values)
    for row in np.flatnonzero(missing.any(axis=1)):
        known = values[row, ~missing[row]]
        values[row, missing[row]] = known.mean() if len(known) else 0
    return values


def cell_weights(length: int, cells: int) -> Floats:
    """(n_cells, length) float32, which takes means over overlapping cells along one side.

    A pixel's weight falls linearly from a cell's centre to the next cell's, so that a small shift
    changes the means little. A short side has fewer cells than were asked for.
    """
    count = max(min(cells, length // MIN_CELL_SIDE), 1)
    places = np.clip((np.arange(length) + 0.5) * count / length - 0.5, 0, count - 1)
    weights = np.maximum(1 - np.abs(places - np.arange(count)[:, None]), 0)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), dtype=np.float32)


class Thumbnail(ReducibleView):
    """The pixels of the image, reduced until they make about this many `features`."""

    name: ClassVar[str] = "thumbnail"

    features: PositiveInt = 8192

    def n_features(self, schema: Schema) -> int:
        frame = self._frame(schema)
        return prod(frame.size) * frame.channels

    def fit(self, training: Array, schema: Schema, random: np.random.RandomState) -> Transform:
        step = BATCH_CELLS // schema.n_features
        return BatchedTransform(self._frame(schema).resized, self.n_features(schema), step)

    def _frame(self, schema: Schema) -> ImageFrame:
        return ImageFrame.within(schema, sqrt(self.features / image_shape_of(schema)[2]))
