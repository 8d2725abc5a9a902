"""Damage to samples before any view or Φ sees them: a block over an image, and corrupted values.

A sample's damage depends only on the seed, the split and the sample's number, so neither batching
nor the other samples change it. It grows with its level: the values that are corrupted at 30% are
corrupted at 50% too, and blocks of every size lie at the same relative place.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from PIL import Image

from crdask.arrays import Array, Floats, Ints, batches
from crdask.data.kinds import kind_of
from crdask.data.random_streams import keyed_uniforms, random_stream
from crdask.data.sample_set import SampleSet
from crdask.data.scenes import Cube
from crdask.data.schema import Schema

REVISION = 1  # raise it when the same seed gives other damage
BATCH_CELLS = 2**18
OCCLUDER_SIDE = 128  # a user's occluder is kept as a colour picture of this size
LUMA = (0.299, 0.587, 0.114)  # the shares of red, green and blue in grey
# A texture interpolates a grid of random values that has from the first to the second a side.
TEXTURE_GRID = (3, 12)
# The shares of a damaged copy that are covered, or else corrupted, are drawn from these ranges.
COPY_OCCLUSION = (0.15, 0.75)
COPY_CORRUPTION = (0.2, 0.8)
PLAIN_SHARE = 0.2  # of the copies' blocks have no texture, like sunglasses or a painted bar


@dataclass(frozen=True, eq=False)
class Damage:
    """A fixed level of occlusion and corruption.

    Attributes
    ----------
    schema
    low, high : (n_features,)
        The range of the training values. Noise and occluding blocks have values in this range.
    key
        The seed of every random choice.
    occlude, corrupt
        The share of an image that one block covers, and the share of values that become noise.
    occluder : (height, width, 3)
        The block's content, from 0 to 1. With None, each sample gets a smooth random texture.
    """

    schema: Schema
    low: Floats
    high: Floats
    key: int
    occlude: float = 0.0
    corrupt: float = 0.0
    occluder: Floats | None = None

    @classmethod
    def fitted(cls, training: Array, schema: Schema, seed: int, resample: int) -> Self:
        """Return damage of level 0 that suits some training samples.

        Parameters
        ----------
        training : (n_samples, n_features)
            The samples as they were read, which are dense.
        schema
        seed, resample
            The job's seed, and the number of the split.
        """
        low, high = np.fmin.reduce(training).astype(float), np.fmax.reduce(training).astype(float)
        if kind_of(schema).is_intensities:
            low, high = np.full_like(low, np.nanmin(low)), np.full_like(high, np.nanmax(high))
        key = int(random_stream(seed, "damage", cls.__name__, resample).randint(2**62))
        return cls(schema, low, high, key)

    def at_level(self, occlude: float, corrupt: float, occluder: Floats | None = None) -> Self:
        """Return the damage at other levels.

        Parameters
        ----------
        occlude, corrupt
            As in `Damage`.
        occluder : (OCCLUDER_SIDE, 3 * OCCLUDER_SIDE)
            The block's content, as `as_occluder` gives it.
        """
        picture = None if occluder is None else occluder.reshape(len(occluder), -1, 3)
        return replace(self, occlude=occlude, corrupt=corrupt, occluder=picture)

    def __call__(self, samples: SampleSet, numbers: Ints) -> SampleSet:
        """Return damaged copies of `samples`, which have these `numbers` in their data."""
        if samples.cube is None:
            return SampleSet.bare(self.values(samples.values, numbers))
        assert samples.positions is not None
        # A pixel is damaged in the same way wherever a window finds it.
        lines, columns = samples.positions.T
        values = self.values(samples.values, lines * samples.cube.shape[1] + columns)
        return SampleSet.bare(values, samples.positions, _DamagedCube(samples.cube, self))

    def values(self, values: Array, numbers: Ints) -> Array:
        """Return a damaged copy of the `values` of the samples with these `numbers`.

        The copy has the same type. Gaps and padding remain.
        """
        damaged, kind = np.array(values), kind_of(self.schema)
        for rows in batches(len(damaged), BATCH_CELLS // damaged.shape[1]):
            batch = kind.with_empty_padding(damaged[rows]).astype(float)
            is_empty = np.isnan(batch)
            occlusion, corruption = self._levels(numbers[rows])
            if occlusion.any():
                self._occlude(batch, numbers[rows], occlusion)
            if (is_corrupted := corruption > 0).any():
                batch[is_corrupted] = self._corrupted(
                    batch[is_corrupted], numbers[rows][is_corrupted], corruption[is_corrupted]
                )
            batch[is_empty] = np.nan
            batch = kind.padded_like(batch, damaged[rows])
            damaged[rows] = batch if damaged.dtype.kind == "f" else np.rint(batch)
        return damaged

    def _levels(self, numbers: Ints) -> tuple[Floats, Floats]:
        """Return the share of each sample that is covered, and the share that is corrupted."""
        return np.full(len(numbers), self.occlude), np.full(len(numbers), self.corrupt)

    def _corrupted(self, values: Floats, numbers: Ints, shares: Floats) -> Floats:
        n_features = values.shape[1]
        order = keyed_uniforms(self.key, "order", numbers, n_features)
        order[np.isnan(values)] = np.inf
        counts = np.rint(shares * np.isfinite(order).sum(axis=1)).astype(int)
        last = np.sort(order, axis=1)[np.arange(len(order)), counts - 1]
        is_hit = order <= np.where(counts > 0, last, -1)[:, None]
        noise = keyed_uniforms(self.key, "noise", numbers, n_features)
        return np.where(is_hit, self.low + noise * (self.high - self.low), values)

    def _occlude(self, values: Floats, numbers: Ints, shares: Floats) -> None:
        height, width, n_channels, *_ = *(kind_of(self.schema).geometry or ()), 1
        images = values.reshape(-1, height, width, n_channels)
        places = keyed_uniforms(self.key, "place", numbers, 2)
        for image, number, share, (down, across) in zip(
            images, numbers, shares, places, strict=True
        ):
            n_lines, n_columns = block_shape(height, width, share)
            if n_lines:
                top = int(down * (height - n_lines + 1))
                left = int(across * (width - n_columns + 1))
                block = _resized(self._block(number, n_channels), n_lines, n_columns)
                intensities = self.low[0] + block * (self.high[0] - self.low[0])
                image[top : top + n_lines, left : left + n_columns] = intensities

    def _block(self, number: int, n_channels: int) -> Floats:
        """Return the content of one sample's block, from 0 to 1, at any size."""
        if self.occluder is not None:
            return self.occluder if n_channels == 3 else (self.occluder @ LUMA)[..., None]
        least, most = TEXTURE_GRID
        ((choice, *draws),) = keyed_uniforms(
            self.key, "texture", [number], 1 + most**2 * n_channels
        )
        side = least + int(choice * (most - least + 1))
        return np.reshape(draws, (most, most, n_channels))[:side, :side]


class MixedDamage(Damage):
    """Damage whose kind and level are drawn for each sample: what a blend learns to withstand."""

    def _levels(self, numbers: Ints) -> tuple[Floats, Floats]:
        kind, level = keyed_uniforms(self.key, "level", numbers, 2).T
        is_occluded = kind < 2 / 3  # blocks vary more than noise does, so they need more copies
        occlusion = np.interp(level, (0, 1), COPY_OCCLUSION)
        corruption = np.interp(level, (0, 1), COPY_CORRUPTION)
        return np.where(is_occluded, occlusion, 0), np.where(is_occluded, 0, corruption)

    def _block(self, number: int, n_channels: int) -> Floats:
        """Return a texture of any contrast and brightness, or a plain black, grey or white."""
        ((contrast, brightness),) = keyed_uniforms(self.key, "contrast", [number], 2)
        if contrast < PLAIN_SHARE:
            return np.full((1, 1, n_channels), np.interp(brightness, (1 / 3, 2 / 3), (0, 1)))
        return np.asarray(
            brightness * (1 - contrast) + contrast * super()._block(number, n_channels)
        )


def as_occluder(pixels: Array) -> Floats:
    """Return the `pixels` of a grey or colour image as a square matrix of colours from 0 to 1."""
    picture = np.atleast_3d(pixels).astype(float)
    if pixels.dtype.kind in "iu":
        picture /= np.iinfo(pixels.dtype).max
    else:
        picture = (picture - picture.min()) / (np.ptp(picture) or 1)
    square = _resized(picture[..., :3], OCCLUDER_SIDE, OCCLUDER_SIDE)
    colours = np.broadcast_to(square, (OCCLUDER_SIDE, OCCLUDER_SIDE, 3))
    return np.asarray(colours.reshape(OCCLUDER_SIDE, -1), dtype=float)


def block_shape(height: int, width: int, share: float) -> tuple[int, int]:
    """Return the lines and columns of a block that covers a share of an image.

    It is a square, unless that would not fit. It then spans the image's shorter side.

    Parameters
    ----------
    height, width
        The image's size.
    share
        From 0 to 1.
    """
    area = share * height * width
    side = round(area**0.5)
    if side <= min(height, width):
        return side, side
    return (height, round(area / height)) if height < width else (round(area / width), width)


def _resized(picture: Floats, n_lines: int, n_columns: int) -> Floats:
    planes = [
        Image.fromarray(np.ascontiguousarray(plane, np.float32)).resize(
            (n_columns, n_lines), Image.Resampling.BICUBIC
        )
        for plane in np.moveaxis(picture, 2, 0)
    ]
    return np.dstack([np.asarray(plane) for plane in planes]).clip(0, 1)


@dataclass(frozen=True, eq=False)
class _DamagedCube:
    """A scene whose lines are damaged as they are read."""

    cube: Cube
    damage: Damage

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cube.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.cube.dtype

    def __getitem__(self, lines: slice, /) -> Array:
        strip = self.cube[lines]
        pixels = strip.reshape(-1, self.shape[2])
        numbers = (lines.start or 0) * self.shape[1] + np.arange(len(pixels))
        return self.damage.values(pixels, numbers).reshape(strip.shape)
