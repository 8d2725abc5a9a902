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
from crdask.views.base import BatchedTransform
from crdask.views.images import BATCH_CELLS, ImageFrame, ReducibleView

FLOOR = 0.5  # of the image's mean gradient; it keeps a flat cell's noise from being magnified


class HOG(ReducibleView):
    """Histograms of the directions of edges, in a grid of cells."""

    name: ClassVar[str] = "hog"
    scale: ClassVar[str] = "unit"

    side: int = Field(64, ge=4, le=256)
    grid: PositiveInt = Field(8, le=32)
    bins: int = Field(12, ge=2, le=72)

    def n_features(self, schema: Schema) -> int:
        down, across = ImageFrame.within(schema, self.side).cells(self.grid)
        return len(down) * len(across) * self.bins

    def fit(self, training: Array, schema: Schema, random: np.random.RandomState) -> Transform:
        frame = ImageFrame.within(schema, self.side)
        step = BATCH_CELLS // max(schema.n_features, prod(frame.size) * self.bins)
        return BatchedTransform(
            HOGTransform(frame, self.grid, self.bins), self.n_features(schema), step
        )


@dataclass(frozen=True)
class HOGTransform:
    frame: ImageFrame
    grid: int
    bins: int

    def __call__(self, rows: Array) -> Floats:
        """(n_images, cells down, cells across, bins), each cell against the contrast around it."""
        down, across = self.frame.cells(self.grid)
        pixels = orientation_votes(strongest_gradients(self.frame(rows)), self.bins)
        lines = down @ pixels.reshape(*pixels.shape[:2], -1)
        histograms = across @ lines.reshape(len(rows), len(down), -1, self.bins)
        totals = histograms.sum(axis=3, keepdims=True)
        around = scipy.ndimage.uniform_filter(totals, (1, 3, 3, 1), mode="nearest")
        around += FLOOR * totals.mean(axis=(1, 2), keepdims=True)
        return np.sqrt(safe_divide(histograms, around))


def strongest_gradients(images: Floats) -> Array:
    """Each pixel's central differences, across + i·down, in the channel where they are largest."""
    padded = np.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)), mode="edge")
    across = padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]
    down = padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1]
    strongest = (across**2 + down**2).argmax(axis=3, keepdims=True)
    return np.take_along_axis(across + 1j * down, strongest, axis=3)


def orientation_votes(gradients: Array, bins: int) -> Floats:
    """(..., 1) gradients to (..., bins): each length, shared between the two nearest directions."""
    lengths = np.abs(gradients)
    upper_share, lower = np.modf((np.angle(gradients) / (2 * np.pi) + 1) * bins)
    shared = np.zeros((*gradients.shape[:-1], bins), dtype=np.float32)
    for offset, share in enumerate((1 - upper_share, upper_share)):
        np.put_along_axis(shared, (lower.astype(int) + offset) % bins, share * lengths, axis=-1)
    return shared
