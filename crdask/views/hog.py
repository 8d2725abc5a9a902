"""Histograms of oriented gradients (Dalal and Triggs 2005)."""

from dataclasses import dataclass
from math import prod
from typing import ClassVar

import numpy as np
import scipy
from pydantic import Field, PositiveInt

from crdask.arrays import Array, Floats, safe_divide
from crdask.data.sample_set import Transform
from crdask.data.schema import Schema
from crdask.views.base import BatchedTransform, ReducibleView
from crdask.views.images import BATCH_CELLS, FramedImages, ImageFrame, ImageView

# This share of the image's mean gradient is added to the contrast around each cell, so that
# dividing by the contrast does not magnify a flat cell's noise.
CONTRAST_FLOOR = 0.5


class HOG(ImageView, ReducibleView):
    """Histograms of the directions of edges, in a grid of cells.

    Attributes
    ----------
    side
        Larger images are reduced to about `side`² pixels.
    grid
        The number of cells along each side.
    bins
        The number of directions in each histogram.
    """

    name: ClassVar[str] = "hog"
    scale: ClassVar[str] = "unit"

    side: int = Field(64, ge=4, le=256)
    grid: PositiveInt = Field(8, le=32)
    bins: int = Field(12, ge=2, le=72)

    def n_features(self, schema: Schema) -> int:
        """Return the number of bins in all the cells. See `View.n_features`."""
        down, across = ImageFrame.within(schema, self.side).cells(self.grid)
        return len(down) * len(across) * self.bins

    def fit(self, training: Array, schema: Schema, random: np.random.RandomState) -> Transform:
        """Return the transform, for which nothing is learned. See `View.fit`."""
        frame = ImageFrame.within(schema, self.side)
        batch_size = BATCH_CELLS // max(schema.n_features, prod(frame.size) * self.bins)
        histograms = HOGTransform(frame, self.grid, self.bins)
        width = self.n_features(schema)
        return BatchedTransform(histograms, width, batch_size, FramedImages(frame))


@dataclass(frozen=True)
class HOGTransform:
    """The transform of a `HOG` view, whose `grid` and `bins` it has."""

    frame: ImageFrame
    grid: int
    bins: int

    def __call__(self, images: Floats) -> Floats:
        """Return the histograms of framed `images`, as (n_images, n_down, n_across, bins).

        Each cell's histogram is divided by the contrast around the cell, and its root is taken.
        """
        from crdask.solvers.images.gradients import orientation_votes, strongest_gradients

        down, across = self.frame.cells(self.grid)
        votes = orientation_votes(strongest_gradients(images), self.bins)
        pooled_down = down @ votes.reshape(*votes.shape[:2], -1)
        histograms = across @ pooled_down.reshape(len(images), len(down), -1, self.bins)
        totals = histograms.sum(axis=3, keepdims=True)
        contrast = scipy.ndimage.uniform_filter(totals, (1, 3, 3, 1), mode="nearest")
        contrast += CONTRAST_FLOOR * totals.mean(axis=(1, 2), keepdims=True)
        return np.sqrt(safe_divide(histograms, contrast))
