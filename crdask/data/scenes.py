"""A scene: one large image of many bands, whose pixels are the samples."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from crdask.arrays import Array


@dataclass(frozen=True)
class Scene:
    """The size of a scene and, if its file has one, its georeference.

    Attributes
    ----------
    height, width
        The numbers of lines and of columns.
    crs
        The coordinate reference system of the transform or of the control points, as WKT.
    transform
        (a, b, c, d, e, f), with x = a·column + b·line + c and y = d·column + e·line + f.
    control_points
        Each point's (line, column, x, y, z), for a scene that has such points and no transform.
    class_values
        The name of each class and its pixel value, if the training map named them.
    """

    height: int
    width: int
    crs: str | None = None
    transform: tuple[float, ...] | None = None
    control_points: tuple[tuple[float, ...], ...] = ()
    class_values: tuple[tuple[str, int], ...] = ()

    @property
    def counts_pixels(self) -> bool:
        """Whether the transform only numbers the lines and the columns, from 0 or from 1."""
        if self.crs or not self.transform:
            return False
        x_steps, y_steps = matrix = np.reshape(self.transform, (2, 3))
        corners = matrix @ [[0, self.width], [0, self.height], [1, 1]]
        is_unit = abs(x_steps[:2]).sum() == abs(y_steps[:2]).sum() == 1
        return bool(is_unit and (abs(corners.min(axis=1)) <= 1).all())


@dataclass(frozen=True)
class Bands:
    """The bands of a scene, or of an array of spectra, as its file describes them.

    Attributes
    ----------
    count
        The number of bands in the file.
    names, wavelengths
        One for each of the file's bands, or none if the file does not give them.
    bad
        The positions, from 0, of the bands that the file marks as bad.
    left_out
        The positions of the bands that are not features.
    """

    count: int
    names: tuple[str, ...] = ()
    wavelengths: tuple[float, ...] = ()
    bad: tuple[int, ...] = ()
    left_out: tuple[int, ...] = ()

    @property
    def used(self) -> list[int]:
        """The positions of the bands that are features."""
        return sorted(set(range(self.count)) - set(self.left_out))

    def title(self, position: int) -> str:
        """Return the number of the band at `position`, with its wavelength or its name if known."""
        number = f"band {position + 1}"
        if self.wavelengths:
            return f"{number} ({self.wavelengths[position]:g})"
        if self.names and self.names[position].lower() != number:
            return f"{number} ({self.names[position]})"
        return number


class Cube(Protocol):
    """A (line, column, band) array that gives whole lines by slice. A NumPy array is one.

    Values that are absent are NaN.
    """

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of lines, columns and bands."""

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values."""

    def __getitem__(self, lines: slice, /) -> Array: ...
