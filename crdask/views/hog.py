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
from crdask.views.images import BATCH_CELLS, FramedImages, ImageFrame, ImageView, with_edges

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
        down, across = self.frame.cells(self.grid)
        votes = orientation_votes(strongest_gradients(images), self.bins)
        pooled_down = down @ votes.reshape(*votes.shape[:2], -1)
        histograms = across @ pooled_down.reshape(len(images), len(down), -1, self.bins)
        totals = histograms.sum(axis=3, keepdims=True)
        contrast = scipy.ndimage.uniform_filter(totals, (1, 3, 3, 1), mode="nearest")
        contrast += CONTRAST_FLOOR * totals.mean(axis=(1, 2), keepdims=True)
        return np.sqrt(safe_divide(histograms, contrast))


def strongest_gradients(images: Floats) -> Array:
    """Return each pixel's gradient, in the channel where it is largest.

    `images` is (n_images, height, width, n_channels). The result is (n_images, height, width, 1),
    and holds central differences as the complex numbers across + i·down.
    """
    padded = np.moveaxis(with_edges(images, 1, 1), 3, 1).copy()
    across = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
    down = padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    energies = across**2 + down**2
    gradients = np.empty(across.shape, np.complex64)
    gradients.real, gradients.imag = across, down
    strongest, greatest = gradients[:, 0], energies[:, 0]
    for channel in range(1, images.shape[3]):
        strongest = np.where(energies[:, channel] > greatest, gradients[:, channel], strongest)
        greatest = np.maximum(greatest, energies[:, channel])
    return strongest[..., None]


def orientation_votes(gradients: Array, bins: int) -> Floats:
    """Share each gradient's length between the two nearest of `bins` directions.

    `gradients` is complex and has shape (..., 1). The result has shape (..., bins).
    """
    flat = gradients.ravel()
    lengths = np.abs(flat)
    places = (np.angle(flat) / (2 * np.pi) + 1) * bins
    lower_bins = np.floor(places)
    upper_shares = places - lower_bins
    votes = np.zeros(len(flat) * bins, dtype=np.float32)
    starts = np.arange(0, len(votes), bins)
    for offset, shares in enumerate((1 - upper_shares, upper_shares)):
        votes[starts + (lower_bins.astype(int) + offset) % bins] = shares * lengths
    return votes.reshape(*gradients.shape[:-1], bins)
