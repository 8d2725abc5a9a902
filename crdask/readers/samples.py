"""What every reader returns."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from crdask.arrays import Array, Ints, Texts
from crdask.layout import Layout
from crdask.readers.names import Part
from crdask.scenes import Cube


class Rows(Protocol):
    """A (sample, feature) matrix that gives dense rows by slice. A NumPy array is one.

    Any other kind reads on demand, is safe to share among threads, and, if `Samples.streamed`,
    pickles as a path.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, rows: slice, /) -> Array: ...


@dataclass(frozen=True)
class Samples:
    """One part of a data set. Labels, IDs and groups are text, one entry per row.

    places, cube : for a scene's pixels, each one's (line, column), and the whole scene. With a
        cube and no places, the samples are all its pixels in C order.
    """

    source: str
    rows: Rows
    layout: Layout
    labels: Texts | None = None
    ids: Texts | None = None
    groups: Texts | None = None
    streamed: bool = False
    notes: tuple[str, ...] = ()
    places: Ints | None = None
    cube: Cube | None = None

    def noting(self, *notes: str) -> "Samples":
        return replace(self, notes=(*self.notes, *notes))


@dataclass(frozen=True)
class Dataset:
    """The labelled parts of a sweep's input."""

    name: str
    train: Samples
    validation: Samples | None = None
    test: Samples | None = None


Parts = dict[Part, Samples]
