"""Filters learned from small patches of the training images (Coates, Lee and Ng 2011)."""

from dataclasses import dataclass
from math import ceil, isqrt
from typing import ClassVar

import numpy as np
import scipy
from pydantic import Field, PositiveInt

from crdask.arrays import Array, Floats, safe_divide, squared_norms
from crdask.data.sample_set import Transform
from crdask.data.schema import Schema
from crdask.views.base import BatchedTransform
from crdask.views.images import BATCH_CELLS, ImageFrame, ReducibleView, image_shape_of

MAX_PATCH_VALUES = 512  # images of many channels get smaller patches
SAMPLED_IMAGES = 250
SAMPLED_PATCHES = 15_000
N_ITERATIONS = 5
CONTRAST_FLOOR = 1e-4  # a variance, where an image's values run from 0 to 1
WHITENING_FLOOR = 0.3  # a variance, where a patch's values have a variance near 1
THRESHOLD = 1.5  # times the root mean square response


class Patches(ReducibleView):
    """How much each cell of a grid holds of each pattern that is common in the training images."""

    name: ClassVar[str] = "patches"
    learns: ClassVar[bool] = True
    scale: ClassVar[str] = "standard"

    side: int = Field(48, ge=4, le=256)
    size: int = Field(6, ge=2, le=16)
    filters: PositiveInt = Field(128, le=2048)
    grid: PositiveInt = Field(4, le=16)

    def unsupported_reason(self, schema: Schema) -> str | None:
        if schema.image_shape and image_shape_of(schema)[2] > MAX_PATCH_VALUES:
            return f"it takes images of at most {MAX_PATCH_VALUES} channels"
        return super().unsupported_reason(schema)

    def n_features(self, schema: Schema) -> int:
        down, across = ImageFrame.within(schema, self.side).cells(self.grid)
        return len(down) * len(across) * 2 * self.filters

    def fit(self, training: Array, schema: Schema, random: np.random.RandomState) -> Transform:
        frame = ImageFrame.within(schema, self.side)
        size = min(self.size, isqrt(MAX_PATCH_VALUES // frame.channels))
        patches = sample_patches(training, frame, size, random)
        responses = PatchTransform(
            frame, size, self.grid, learn_filters(patches, self.filters, random)
        )
        width = self.n_features(schema)
        return BatchedTransform(responses, width, BATCH_CELLS // max(schema.n_features, width))


@dataclass(frozen=True, eq=False)
class PatchTransform:
    frame: ImageFrame
    size: int
    grid: int
    filters: Floats

    def __call__(self, rows: Array) -> Floats:
        from crdask.solvers.features.patches import pooled_responses

        down, across = self.frame.cells(self.grid)
        pooled = [
            pooled_responses(image, CONTRAST_FLOOR, self.filters, THRESHOLD, down, across)
            for image in prepare_images(self.frame(rows), self.size)
        ]
        return np.asarray(np.sqrt(pooled))


def prepare_images(images: Floats, size: int) -> Floats:
    """Square roots, which bring out shadows, with edges repeated so that each pixel has a patch."""
    margin = ((size - 1) // 2, size // 2)
    roots = np.sqrt(np.maximum(images, 0), order="C")
    return np.pad(roots, ((0, 0), margin, margin, (0, 0)), mode="edge")


def sample_patches(
    training: Array, frame: ImageFrame, size: int, random: np.random.RandomState
) -> Floats:
    from crdask.solvers.features.patches import patches_at

    rows = random.permutation(len(training))[:SAMPLED_IMAGES]
    found = []
    for row in rows:
        (image,) = prepare_images(frame(training[row : row + 1]), size)
        corners = random.randint(frame.size, size=(ceil(SAMPLED_PATCHES / len(rows)), 2))
        found.append(patches_at(image, corners, size, CONTRAST_FLOOR))
    return np.concatenate(found, dtype=float)


def learn_filters(patches: Floats, count: int, random: np.random.RandomState) -> Floats:
    """(n_values, count) float32, which whiten a patch and compare it with each common pattern.

    The responses of `patches` have a mean square of 1.
    """
    moments = patches.T @ patches / len(patches)
    variances, axes = np.linalg.eigh(moments)
    whitening = axes / np.sqrt(variances + WHITENING_FLOOR) @ axes.T
    filters = whitening @ spherical_kmeans(patches @ whitening, count, random).T
    mean_square = np.sum(filters * (moments @ filters)) / count
    return np.asarray(filters / (np.sqrt(mean_square) or 1), dtype=np.float32)


def spherical_kmeans(patches: Floats, count: int, random: np.random.RandomState) -> Floats:
    """Unit rows, by spherical k-means in which a patch and its negative count as alike."""
    odds = np.sqrt(squared_norms(patches)) + 1e-9  # a blank patch makes no pattern
    centres = _unit_rows(patches[random.choice(len(patches), count, p=odds / odds.sum())])
    everyone = np.arange(len(patches))
    for _ in range(N_ITERATIONS):
        responses = patches @ centres.T
        nearest = np.abs(responses).argmax(axis=1)
        entries = responses[everyone, nearest], (nearest, everyone)
        centres = _unit_rows(
            centres + scipy.sparse.csr_array(entries, (count, len(patches))) @ patches
        )
    return centres


def _unit_rows(rows: Floats) -> Floats:
    return safe_divide(rows, np.sqrt(squared_norms(rows))[:, None])
