"""The thumbnail view, and what all views of images share: resizing, contrast and grids of cells."""

from dataclasses import dataclass
from functools import cache
from math import prod, sqrt
from typing import ClassVar

import numpy as np
from pydantic import PositiveInt

from crdask.arrays import Array, Floats
from crdask.data.sample_set import SampleSet, Transform
from crdask.data.schema import Schema
from crdask.views.base import BatchedTransform, ReducibleView, View

BATCH_CELLS = 2**18  # a batch's largest array then stays in the processor's cache
MIN_CELL_SIDE = 2  # pixels along a side


class ImageView(View):
    """A view that takes only images."""

    def unsupported_reason(self, schema: Schema) -> str | None:
        """Refuse samples that are not images. See `View.unsupported_reason`."""
        if schema.image_shape is None:
            return "the samples are not images; if their rows are, give --image-shape HxW[xC]"
        return None


def image_shape_of(schema: Schema) -> tuple[int, int, int]:
    """Return the height, the width and the number of channels of a `schema`'s images."""
    assert schema.image_shape is not None
    height, width, *channels = schema.image_shape
    return height, width, channels[0] if channels else 1


@dataclass(frozen=True)
class ImageFrame:
    """The shape of some images, and the size at which a view works on them.

    Attributes
    ----------
    shape
        The height, width and number of channels of the image in each row.
    size
        The height and width to which images are resized.
    """

    shape: tuple[int, int, int]
    size: tuple[int, int]

    @classmethod
    def within(cls, schema: Schema, side: float) -> "ImageFrame":
        """Return the frame that reduces a `schema`'s images to about `side`² pixels.

        Images keep their proportions, and are never enlarged.
        """
        height, width, channels = image_shape_of(schema)
        factor = min(side / sqrt(height * width), 1)
        size = max(round(height * factor), 1), max(round(width * factor), 1)
        return cls((height, width, channels), size)

    @property
    def channels(self) -> int:
        """The number of channels in each image."""
        return self.shape[2]

    def cells(self, grid: int) -> tuple[Floats, Floats]:
        """Return the `cell_weights` of `grid` cells down the resized image, and those across it."""
        return cell_weights(self.size[0], grid), cell_weights(self.size[1], grid)

    def resized(self, rows: Array) -> Floats:
        """Return the images in `rows` at the working size, by antialiased cubic interpolation.

        The result is (n_images, height, width, n_channels) float32.
        """
        images = np.asarray(rows).reshape(-1, *self.shape)
        if self.size == self.shape[:2]:
            return images.astype(np.float32, copy=False)
        from crdask.solvers.images.resizing import resize

        resized = np.empty((len(images), *self.size, self.channels), dtype=np.float32)
        for index, image in enumerate(images):
            resized[index] = resize(image, self.size, "cubic")
        return resized

    def __call__(self, rows: Array) -> Floats:
        """Return the images in `rows`, stretched to run from 0 to 1 and then resized."""
        return self.resized(stretch_contrast(rows))


@dataclass(frozen=True)
class FramedImages:
    """What a `frame` does to a batch, as a first step that views of one working size can share."""

    frame: ImageFrame

    def __call__(self, batch: SampleSet) -> Floats:
        """Return the images of a `batch`, stretched to run from 0 to 1 and then resized."""
        return self.frame.resized(batch.in_view(_stretched))


def _stretched(batch: SampleSet) -> Floats:
    return stretch_contrast(batch.values)


def stretch_contrast(rows: Array) -> Floats:
    """Return the `rows`, each scaled to run from 0 at its least value to 1 at its greatest.

    Features then depend neither on the type and range in which images are stored, nor on exposure.
    A missing value takes its row's mean.
    """
    values = rows.astype(np.result_type(rows.dtype, np.float32))
    least = np.fmin.reduce(rows, axis=1, keepdims=True).astype(values.dtype)
    ranges = np.fmax.reduce(rows, axis=1, keepdims=True).astype(values.dtype) - least
    values -= least
    values /= np.where(ranges > 0, ranges, 1)
    if rows.dtype.kind != "f":
        return values
    missing = np.isnan(values)
    for row in np.flatnonzero(missing.any(axis=1)):
        present = values[row, ~missing[row]]
        values[row, missing[row]] = present.mean() if len(present) else 0
    return values


def with_edges(images: Floats, before: int, after: int) -> Floats:
    """Return `images` with their edges repeated, as `np.pad` would at a greater cost for each call.

    Parameters
    ----------
    images : (n_images, height, width, n_channels)
    before, after
        How many copies of the first line and column, and of the last.
    """
    for axis in (2, 1):
        images = images.take(np.arange(-before, images.shape[axis] + after), axis, mode="clip")
    return images


@cache
def cell_weights(length: int, cells: int) -> Floats:
    """Return the weights that take means over overlapping `cells` along a side of `length` pixels.

    A pixel's weight falls linearly from a cell's centre to the next cell's, so that a small shift
    changes the means little. The result is (n_cells, length) float32. A short side has fewer cells
    than were asked for. The result is cached, and must not be changed.
    """
    count = max(min(cells, length // MIN_CELL_SIDE), 1)
    # Each pixel's position is measured in cells, from the centre of the first cell.
    positions = np.clip((np.arange(length) + 0.5) * count / length - 0.5, 0, count - 1)
    weights = np.maximum(1 - np.abs(positions - np.arange(count)[:, None]), 0)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), dtype=np.float32)


class Thumbnail(ImageView, ReducibleView):
    """The pixels of a smaller copy of the image.

    Attributes
    ----------
    features
        About how many values the smaller copy has.
    """

    name: ClassVar[str] = "thumbnail"

    features: PositiveInt = 8192

    def n_features(self, schema: Schema) -> int:
        """Return the number of values in a reduced image. See `View.n_features`."""
        frame = self._frame(schema)
        return prod(frame.size) * frame.channels

    def fit(self, training: Array, schema: Schema, random: np.random.RandomState) -> Transform:
        """Return a transform that only resizes. See `View.fit`."""
        batch_size = BATCH_CELLS // schema.n_features
        return BatchedTransform(self._frame(schema).resized, self.n_features(schema), batch_size)

    def _frame(self, schema: Schema) -> ImageFrame:
        return ImageFrame.within(schema, sqrt(self.features / image_shape_of(schema)[2]))
