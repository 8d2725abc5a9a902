"""Whitened patches of the training images as filters (Coates, Lee and Ng 2011)."""

from dataclasses import dataclass
from math import prod
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field, PositiveInt

from crdask.arrays import Array, Floats, shares, squared_norms
from crdask.layout import Layout
from crdask.views.base import InSteps, Transform
from crdask.views.images import BATCH_CELLS, Frame, ImageView, cell_weights, grid_on

LEAST_CELL = 2
SAMPLED_IMAGES = 500
SAMPLED_PATCHES = 20_000
CONTRAST_FLOOR = 1e-3
WHITENING_FLOOR = 0.1


class Patches(ImageView):
    """How much each cell of a grid looks like each of many small patches of the training images."""

    name: ClassVar[str] = "patches"
    learns: ClassVar[bool] = True
    scale: ClassVar[str] = "centre"

    side: int = Field(32, ge=4, le=256)
    size: int = Field(5, ge=2, le=16)
    filters: PositiveInt = Field(128, le=4096)
    grid: PositiveInt = Field(4, le=32)

    def n_features(self, layout: Layout) -> int:
        size = Frame.within(layout, self.side).size
        return prod(grid_on(size, self.grid, LEAST_CELL)) * 2 * self.filters

    def fit(self, training: Array, layout: Layout, random: np.random.RandomState) -> Transform:
        frame = Frame.within(layout, self.side)
        sample = sampled_patches(training, frame, self.size, random)
        filters = learned_filters(sample, self.filters, random)
        cells = cell_weights(frame.size, grid_on(frame.size, self.grid, LEAST_CELL))
        step = BATCH_CELLS // max(layout.n_features, prod(frame.size) * max(filters.shape))
        return InSteps(Responses(frame, self.size, filters, cells), self.n_features(layout), step)


@dataclass(frozen=True, eq=False)
class Responses:
    frame: Frame
    size: int
    filters: Floats
    cells: Floats

    def __call__(self, rows: Array) -> Floats:
        responses = patches_of(self.frame(rows), self.size) @ self.filters
        parts = [self.cells @ np.maximum(signed, 0) for signed in (responses, -responses)]
        return np.asarray(np.sqrt(np.concatenate(parts, axis=2)))


def patches_of(images: Floats, size: int) -> Floats:
    """(n_images, n_pixels, size² · channels): the patch at each pixel, at a common contrast."""
    margin = ((size - 1) // 2, size // 2)
    padded = np.pad(images, ((0, 0), margin, margin, (0, 0)), mode="edge")
    windows = sliding_window_view(padded, (size, size, images.shape[3]), axis=(1, 2, 3))
    patches = windows.reshape(len(images), prod(images.shape[1:3]), -1)
    patches = patches - patches.mean(axis=2, keepdims=True)
    variances = np.einsum("ijk,ijk->ij", patches, patches) / patches.shape[2]
    return np.asarray(patches / np.sqrt(variances + CONTRAST_FLOOR)[..., None])


def sampled_patches(
    training: Array, frame: Frame, size: int, random: np.random.RandomState
) -> Floats:
    rows = random.permutation(len(training))[:SAMPLED_IMAGES]
    each = -(-SAMPLED_PATCHES // len(rows))
    found = (patches_of(frame(training[row : row + 1]), size)[0] for row in rows)
    return np.concatenate([p[random.randint(len(p), size=each)] for p in found], dtype=float)


def learned_filters(patches: Floats, count: int, random: np.random.RandomState) -> Floats:
    variances, axes = np.linalg.eigh(patches.T @ patches / len(patches))
    whitening = axes / np.sqrt(variances + WHITENING_FLOOR) @ axes.T
    white = patches @ whitening
    lengths = np.sqrt(squared_norms(white))
    chosen = random.choice(len(white), count, p=(lengths + 1e-9) / (lengths + 1e-9).sum())
    return np.asarray(whitening @ (white[chosen].T * shares(1, lengths[chosen])), dtype=np.float32)
