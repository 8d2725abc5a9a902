"""A scene: one large image of many bands, whose pixels are the samples."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from crdask.arrays import Array


@dataclass(frozen=True)
class Scene:
    """Its size and, if its file has one, its georeference.

    crs : the coordinate reference system, as WKT.
    transform : (a, b, c, d, e, f), with x = a·column + b·line + c and y = d·column + e·line + f.
    """

    height: int
    width: int
    crs: str | None = None
    transform: tuple[float, ...] | None = None


class Cube(Protocol):
    """A (line, column, band) array that gives whole lines by slice. A NumPy array is one.

    Values that are absent are NaN.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, lines: slice, /) -> Array: ...
