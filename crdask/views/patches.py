"""Filters learned from small patches of the training images (Coates, Lee and Ng 2011)."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil, isqrt
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import scipy
from pydantic import Field, PositiveInt

from crdask.arrays import Array, Floats, safe_divide, squared_norms
from crdask.data.sample_set import Transform
from crdask.data.schema import Schema
from crdask.views.base import BatchedTransform, Learned, ReducibleView, function_of
from crdask.views.images import (
    BATCH_CELLS,
    FramedImages,
    ImageFrame,
    ImageView,
    image_shape_of,
    with_edges,
)

if TYPE_CHECKING:
    from crdask.solvers.images.responses import FilterBank

MAX_PATCH_VALUES = 512  # images of many channels get smaller patches
SAMPLED_IMAGES = 250
SAMPLED_PATCHES = 15_000
N_ITERATIONS = 5  # of k-means
CONTRAST_FLOOR = 1e-4  # a variance, where an image's values run from 0 to 1
WHITENING_FLOOR = 0.3  # a variance, where a patch's values have a variance near 1
THRESHOLD = 1.5  # times the root mean square response


class Patches(ImageView, ReducibleView):
    """How much each cell of a grid holds of each pattern that is common in the training images.

    Attributes
    ----------
    side
        Larger images are reduced to about `side`² pixels.
    size
        The side of a patch, in pixels.
    filters
        The number of patterns to learn.
    grid
        The number of cells along each side.
    """

    name: ClassVar[str] = "patches"
    learns: ClassVar[bool] = True
    scale: ClassVar[str] = "standard"

    side: int = Field(48, ge=4, le=256)
    size: int = Field(6, ge=2, le=16)
    filters: PositiveInt = Field(128, le=2048)
    grid: PositiveInt = Field(4, le=16)

    def unsupported_reason(self, schema: Schema) -> str | None:
        """Also refuse images with too many channels for a patch. See `View.unsupported_reason`."""
        if schema.image_shape and image_shape_of(schema)[2] > MAX_PATCH_VALUES:
            return f"it takes images of at most {MAX_PATCH_VALUES} channels"
        return super().unsupported_reason(schema)

    def n_features(self, schema: Schema) -> int:
        """Return two features, one for each sign, per filter and cell. See `View.n_features`."""
        down, across = ImageFrame.within(schema, self.side).cells(self.grid)
        return len(down) * len(across) * 2 * self.filters

    def fit(self, training: Array, schema: Schema, random: np.random.RandomState) -> Transform:
        """Learn the filters from random patches of the training images. See `View.fit`."""
        frame = ImageFrame.within(schema, self.side)
        patches = sample_patches(training, frame, self._size_for(frame), random)
        filters = learn_filters(patches, self.filters, random)
        return self.transform_of({"filters": filters}, training, schema, random)

    def learned(self, transform: Transform) -> dict[str, Array]:
        """Return the filters. See `View.learned`."""
        return {"filters": function_of(transform).filters}

    def transform_of(
        self, learned: Learned, training: Array, schema: Schema, random: np.random.RandomState
    ) -> Transform:
        """Return the transform with the `learned` filters. See `View.transform_of`."""
        frame = ImageFrame.within(schema, self.side)
        size = self._size_for(frame)
        filters = learned["filters"].reshape(size * size * frame.channels, self.filters)
        responses = PatchTransform(frame, size, self.grid, filters)
        width = self.n_features(schema)
        batch_size = BATCH_CELLS // max(schema.n_features, width)
        return BatchedTransform(responses, width, batch_size, FramedImages(frame))

    def _size_for(self, frame: ImageFrame) -> int:
        return min(self.size, isqrt(MAX_PATCH_VALUES // frame.channels))


@dataclass(frozen=True, eq=False)
class PatchTransform:
    """The transform of a `Patches` view, with the `filters` that `learn_filters` gave."""

    frame: ImageFrame
    size: int
    grid: int
    filters: Floats

    def __call__(self, images: Floats) -> Floats:
        """Return the square roots of the filters' pooled responses to framed `images`."""
        from crdask.solvers.images.responses import pooled_responses

        down, across = self.frame.cells(self.grid)
        pooled = [
            pooled_responses(image, CONTRAST_FLOOR, self._bank, THRESHOLD, down, across)
            for image in prepare_images(images, self.size)
        ]
        return np.asarray(np.sqrt(pooled))

    @cached_property
    def _bank(self) -> "FilterBank":
        from crdask.solvers.images.responses import FilterBank

        return FilterBank.of(self.filters, self.size)


def prepare_images(images: Floats, size: int) -> Floats:
    """Return the square roots of `images`, padded so that each pixel has a patch of this `size`.

    The roots bring out shadows. The padding repeats the edges.
    """
    return with_edges(np.sqrt(np.maximum(images, 0), order="C"), (size - 1) // 2, size // 2)


def sample_patches(
    training: Array, frame: ImageFrame, size: int, random: np.random.RandomState
) -> Floats:
    """Return patches from random positions in some of the training images.

    Parameters
    ----------
    training : (n_images, n_raw_features)
        The images as they were read.
    frame
        Brings them to the working size.
    size
        The side of a patch, in pixels.
    random
        Picks the images and the positions.

    Returns
    -------
    (n_patches, size * size * n_channels)
        About SAMPLED_PATCHES patches, each normalised for brightness and contrast.
    """
    from crdask.solvers.images.patches import patches_at

    rows = random.permutation(len(training))[:SAMPLED_IMAGES]
    patches = []
    for row in rows:
        (image,) = prepare_images(frame(training[row : row + 1]), size)
        corners = random.randint(frame.size, size=(ceil(SAMPLED_PATCHES / len(rows)), 2))
        patches.append(patches_at(image, corners, size, CONTRAST_FLOOR))
    return np.concatenate(patches, dtype=float)


def learn_filters(patches: Floats, count: int, random: np.random.RandomState) -> Floats:
    """Return filters that whiten a patch and compare it with each common pattern.

    Parameters
    ----------
    patches : (n_patches, n_values)
        The patches to learn from.
    count
        The number of filters.
    random
        Starts the clustering.

    Returns
    -------
    (n_values, count) float32
        The filters, scaled so that the responses of `patches` have a mean square of 1.
    """
    moments = patches.T @ patches / len(patches)
    variances, axes = np.linalg.eigh(moments)
    whitening = axes / np.sqrt(variances + WHITENING_FLOOR) @ axes.T
    filters = whitening @ spherical_kmeans(patches @ whitening, count, random).T
    mean_square = np.sum(filters * (moments @ filters)) / count
    return np.asarray(filters / (np.sqrt(mean_square) or 1), dtype=np.float32)


def spherical_kmeans(patches: Floats, count: int, random: np.random.RandomState) -> Floats:
    """Return the centres of clusters of patches, where a patch and its negative count as alike.

    Parameters
    ----------
    patches : (n_patches, n_values)
        Whitened patches.
    count
        The number of clusters.
    random
        Picks the patches that are the first centres.

    Returns
    -------
    (count, n_values)
        The centres, at unit length.
    """
    weights = np.sqrt(squared_norms(patches)) + 1e-9  # so that a blank patch starts no cluster
    centres = _unit_rows(patches[random.choice(len(patches), count, p=weights / weights.sum())])
    indices = np.arange(len(patches))
    for _ in range(N_ITERATIONS):
        responses = patches @ centres.T
        nearest = np.abs(responses).argmax(axis=1)
        entries = responses[indices, nearest], (nearest, indices)
        assignments = scipy.sparse.csr_array(entries, (count, len(patches)))
        centres = _unit_rows(centres + assignments @ patches)
    return centres


def _unit_rows(rows: Floats) -> Floats:
    return safe_divide(rows, np.sqrt(squared_norms(rows))[:, None])
