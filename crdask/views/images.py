"""What the views of images share: a working size, a range of values and a grid of cells."""

from dataclasses import dataclass
from math import prod, sqrt
from typing import ClassVar

import numpy as np
from PIL import Image
from pydantic import PositiveInt

from crdask.arrays import Array, Floats
from crdask.layout import Layout
from crdask.views.base import InSteps, Transform, View

BATCH_CELLS = 2**18  # a step's largest array then stays in the processor's cache

Size = tuple[int, int]


class ImageView(View):
    def objection(self, layout: Layout) -> str | None:
        if layout.image_shape is None:
            return "the samples are not images; if their rows are, give --image-shape HxW[xC]"
        return None


@dataclass(frozen=True)
class Frame:
    """The (height, width, channels) that rows have, and the size at which a view works."""

    shape: tuple[int, int, int]
    size: Size

    @classmethod
    def within(cls, layout: Layout, side: int) -> "Frame":
        """With the images' proportions and about side² pixels, unless they have fewer."""
        height, width, channels = (*(layout.image_shape or ()), 1)[:3]
        factor = min(side / sqrt(height * width), 1)
        size = max(round(height * factor), 1), max(round(width * factor), 1)
        return cls((height, width, channels), size)

    @property
    def channels(self) -> int:
        return self.shape[2]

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
        return self.resized(stretched(rows))


def stretched(rows: Array) -> Floats:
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


def cell_weights(size: Size, grid: Size) -> Floats:
    """(n_cells, n_pixels) float32, which takes means over a grid of overlapping cells.

    A pixel's weight falls linearly from a cell's centre to the next cell's, so that a small shift
    changes the means little. A grid of one cell weighs all pixels alike.
    """

    def along(length: int, count: int) -> Floats:
        places = np.clip((np.arange(length) + 0.5) * count / length - 0.5, 0, count - 1)
        weights = np.maximum(1 - np.abs(places - np.arange(count)[:, None]), 0)
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    return np.kron(along(size[0], grid[0]), along(size[1], grid[1])).astype(np.float32)


def grid_on(size: Size, cells: int, least: int) -> Size:
    """`cells` along each side, or as many as have `least` pixels each."""
    down, across = (max(min(cells, length // least), 1) for length in size)
    return down, across


class Thumbnail(ImageView):
    """The pixels of the image reduced to about `side` by `side`."""

    name: ClassVar[str] = "thumbnail"

    side: PositiveInt = 32

    def n_features(self, layout: Layout) -> int:
        frame = Frame.within(layout, self.side)
        return prod(frame.size) * frame.channels

    def fit(self, training: Array, layout: Layout, random: np.random.RandomState) -> Transform:
        frame = Frame.within(layout, self.side)
        return InSteps(frame.resized, self.n_features(layout), BATCH_CELLS // layout.n_features)
