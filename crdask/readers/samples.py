"""What every reader returns."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from crdask.arrays import Array, Ints, Texts
from crdask.data.scenes import Cube
from crdask.data.schema import Schema
from crdask.readers.names import Part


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


@dataclass(frozen=True, eq=False)
class Annotation:
    """A column or variable with an entry for each sample, which may name its subject.

    values : text, with "" for none, or numbers.
    is_id : whether its name shows that it is an ID.
    features : the features that it gives, if it is one of the table's features.
    source : its file, if it is not a column of the samples' own table.
    is_settled : whether --keep or --ignore says that it names no subjects.
    """

    name: str
    values: Array
    is_id: bool = False
    features: range = range(0)
    source: str | None = None
    is_settled: bool = False

    def at(self, rows: Ints) -> "Annotation":
        return replace(self, values=self.values[rows])


@dataclass(frozen=True, eq=False)
class Origin:
    """Where samples that were picked out of a file of `n_rows` samples lie in it."""

    rows: Ints
    n_rows: int


@dataclass(frozen=True)
class Samples:
    """One part of a data set. Labels, IDs and groups are text, one entry per row.

    positions, cube : for a scene's pixels, each one's (line, column), and the whole scene. With a
        cube and no places, the samples are all its pixels in C order.
    annotations : what else the files say of each sample, among which subjects are looked for.
    origin : None if these are all of their file's samples.
    groups_from_ids : whether a validation or test part's groups were found in its IDs alone, by
        the rule that training's showed. A run's identity does not depend on such groups.
    """

    source: str
    rows: Rows
    schema: Schema
    labels: Texts | None = None
    ids: Texts | None = None
    groups: Texts | None = None
    streamed: bool = False
    notes: tuple[str, ...] = ()
    positions: Ints | None = None
    cube: Cube | None = None
    annotations: tuple[Annotation, ...] = ()
    origin: Origin | None = None
    groups_from_ids: bool = False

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
