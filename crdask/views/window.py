"""The mean spectrum around each pixel of a scene."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import ClassVar

import numpy as np
from pydantic import Field, field_validator

from crdask.arrays import Array, Ints
from crdask.data.sample_set import SampleSet, Transform
from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.views.base import View

STRIP_CELLS = 2**23
NEEDS_SCENE = "a window needs the pixels of a scene, with their places in it"


class Window(View):
    """Each band's mean over the `size` by `size` pixels around a pixel of a scene."""

    name: ClassVar[str] = "window"
    stored: ClassVar[bool] = True

    size: int = Field(7, ge=3, le=255)

    @field_validator("size")
    @classmethod
    def _refuse_even(cls, size: int) -> int:
        if size % 2 == 0:
            raise ValueError("it must be odd, so that the pixel is at the centre")
        return size

    @property
    def radius(self) -> int:
        return self.size // 2

    def unsupported_reason(self, schema: Schema) -> str | None:
        return NEEDS_SCENE if schema.scene is None else None

    def fit(self, training: Array, schema: Schema, random: np.random.RandomState) -> Transform:
        return WindowTransform(self.radius)


@dataclass(frozen=True)
class WindowTransform:
    radius: int

    def __call__(self, batch: SampleSet) -> Array:
        from crdask.solvers.features.windows import window_means

        if batch.cube is None or batch.positions is None:
            raise InputError(NEEDS_SCENE)
        cube, places = batch.cube, batch.positions.astype(np.int64)
        if ((places < 0) | (places >= cube.shape[:2])).any():
            raise IndexError(f"a pixel lies outside the scene of shape {cube.shape}")
        means = np.empty((len(places), cube.shape[2]), dtype=np.float32)
        for pixels in self._strips(places[:, 0], prod(cube.shape[1:])):
            first, last = places[pixels[[0, -1]], 0].tolist()
            top, bottom = max(first - self.radius, 0), min(last + self.radius + 1, cube.shape[0])
            strip = np.ascontiguousarray(cube[top:bottom], np.result_type(cube.dtype, np.float32))
            means[pixels] = window_means(strip, places[pixels] - (top, 0), self.radius)
        return means

    def _strips(self, lines: Ints, line_cells: int) -> Iterator[Ints]:
        """The pixels in order of line, cut where windows leave a gap or a strip grows too tall.

        A strip's pixels may always span a window's height, so no line is read more than thrice.
        """
        size = 2 * self.radius + 1
        order = np.argsort(lines, kind="stable")
        bands = lines[order] // max(STRIP_CELLS // line_cells - size, size)
        cuts = np.flatnonzero((np.diff(lines[order]) > size) | (np.diff(bands) > 0)) + 1
        return filter(len, np.split(order, cuts))
