"""The window view, which gives the mean spectrum around each pixel of a scene."""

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
    """Each band's mean over a square around a pixel of a scene.

    Attributes
    ----------
    size
        The side of the square, in pixels.
    """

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
        """The number of pixels from the window's centre to its edge."""
        return self.size // 2

    def unsupported_reason(self, schema: Schema) -> str | None:
        """Refuse samples that are not a scene's pixels. See `View.unsupported_reason`."""
        return NEEDS_SCENE if schema.scene is None else None

    def fit(self, training: Array, schema: Schema, random: np.random.RandomState) -> Transform:
        """Return the transform, for which nothing is learned. See `View.fit`."""
        return WindowTransform(self.radius)


@dataclass(frozen=True)
class WindowTransform:
    """The transform of a `Window` view, which reads the scene's cube a strip of lines at a time."""

    radius: int

    def __call__(self, batch: SampleSet) -> Array:
        """Return the mean spectrum around each pixel in `batch`, as (n_pixels, n_bands) float32."""
        from crdask.solvers.features.windows import window_means

        if batch.cube is None or batch.positions is None:
            raise InputError(NEEDS_SCENE)
        cube = batch.cube
        positions = batch.positions.astype(np.int64)
        if ((positions < 0) | (positions >= cube.shape[:2])).any():
            raise IndexError(f"a pixel lies outside the scene of shape {cube.shape}")
        means = np.empty((len(positions), cube.shape[2]), dtype=np.float32)
        for pixels in self._strips(positions[:, 0], prod(cube.shape[1:])):
            first_line, last_line = positions[pixels[[0, -1]], 0].tolist()
            top = max(first_line - self.radius, 0)
            bottom = min(last_line + self.radius + 1, cube.shape[0])
            strip = np.ascontiguousarray(cube[top:bottom], np.result_type(cube.dtype, np.float32))
            means[pixels] = window_means(strip, positions[pixels] - (top, 0), self.radius)
        return means

    def _strips(self, lines: Ints, line_cells: int) -> Iterator[Ints]:
        """Return the indices of the pixels in each strip, in order of line.

        A strip ends where the windows leave a gap, or where it grows too tall. Its pixels may
        always span a window's height, so no line is read more than three times.
        """
        size = 2 * self.radius + 1
        order = np.argsort(lines, kind="stable")
        strips = lines[order] // max(STRIP_CELLS // line_cells - size, size)
        cuts = np.flatnonzero((np.diff(lines[order]) > size) | (np.diff(strips) > 0)) + 1
        return filter(len, np.split(order, cuts))
