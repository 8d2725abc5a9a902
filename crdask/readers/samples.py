"""What every reader returns."""

from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from crdask.arrays import Array, Ints
from crdask.data.sample_set import SampleSet
from crdask.readers.names import Part


class Rows(Protocol):
    """A (sample, feature) matrix that gives dense rows by slice. A NumPy array is one.

    Any other kind reads on demand, is safe to share among threads, and, if `FileSamples.streamed`,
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


@dataclass(frozen=True, eq=False, kw_only=True)
class FileSamples(SampleSet):
    """One part of a data set as a reader returns it, with its labels by name.

    Attributes
    ----------
    source
        The file or folder, as messages name it.
    streamed
        Whether the values stay in their file, and so pickle as a path.
    notes
        What the user is told about how the file was read.
    annotations
        What else the files say of each sample. Subjects are looked for among these.
    origin
        Where the samples lie in their file, or None if they are all of its samples.
    subjects_from_ids
        Whether the subjects of a validation or test part were found in its IDs alone, by the rule
        that the training part showed. A run's identity does not depend on such subjects.
    """

    values: Rows = field(kw_only=False)  # type: ignore[assignment]
    source: str
    streamed: bool = False
    notes: tuple[str, ...] = ()
    annotations: tuple[Annotation, ...] = ()
    origin: Origin | None = None
    subjects_from_ids: bool = False

    def noting(self, *notes: str) -> "FileSamples":
        return replace(self, notes=(*self.notes, *notes))


@dataclass(frozen=True)
class Dataset:
    """The labelled parts of a sweep's input."""

    name: str
    train: FileSamples
    validation: FileSamples | None = None
    test: FileSamples | None = None


Parts = dict[Part, FileSamples]
