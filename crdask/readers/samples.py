"""The types that every reader returns."""

from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from crdask.arrays import Array, Ints, Texts
from crdask.data.sample_set import COLUMN, SampleSet, pixel_names, pixel_positions
from crdask.readers.names import Part


class Rows(Protocol):
    """A matrix of shape (n_samples, n_features) that gives dense rows by slice.

    A NumPy array is one. Any other implementation reads on demand and is safe to share among
    threads. If `FileSamples.streamed` is set, it pickles as a path.
    """

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of samples and the number of features."""

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values."""

    def __getitem__(self, rows: slice, /) -> Array: ...


class Caveat(str):
    """A note that samples lost detail to suit the model. In Python it is given as a warning."""


@dataclass(frozen=True, eq=False)
class Annotation:
    """A column or variable with an entry for each sample, which may name the sample's subject.

    Attributes
    ----------
    name
        The name of the column or variable.
    values
        Numbers, or text with "" for an empty entry, of shape (n_samples,).
    is_id
        Whether its name shows that it is an ID.
    features
        The indices of the features that it gives, if it is one of the table's features.
    source
        Its file, if it is not a column of the samples' own table.
    is_settled
        Whether --keep or --ignore says that it names no subjects.
    """

    name: str
    values: Array
    is_id: bool = False
    features: range = range(0)
    source: str | None = None
    is_settled: bool = False

    def take(self, rows: Ints) -> "Annotation":
        """Return the annotation of the samples at the indices `rows`."""
        return replace(self, values=self.values[rows])


@dataclass(frozen=True, eq=False)
class Origin:
    """The positions in their file of samples that were picked out of it.

    Attributes
    ----------
    rows
        The index of each sample in the file.
    n_rows
        The number of samples in the whole file.
    """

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
    category_hashes : (n_samples,)
        For a table to label that has columns of text, a hash of each row's cells in those.
    """

    values: Rows = field(kw_only=False)  # type: ignore[assignment]
    source: str
    streamed: bool = False
    notes: tuple[str, ...] = ()
    annotations: tuple[Annotation, ...] = ()
    origin: Origin | None = None
    subjects_from_ids: bool = False
    category_hashes: Ints | None = field(default=None, metadata=COLUMN)

    def noting(self, *notes: str) -> "FileSamples":
        """Return the samples with `notes` added to what the user is told."""
        return replace(self, notes=(*self.notes, *notes))

    def ids_at(self, rows: Ints) -> Texts | None:
        """Return the IDs at these `rows`, if there are any. A pixel's, as r5c17, is its place."""
        if self.ids is not None:
            return self.ids[rows]
        if self.cube is None:
            return None
        places = (
            pixel_positions(rows, self.cube) if self.positions is None else self.positions[rows]
        )
        return pixel_names(places)

    def name_of(self, row: int) -> str:
        """Return what a page calls the sample at `row`: its ID or, if it has none, its position."""
        ids = self.ids_at(np.array([row]))
        return f"row {row}" if ids is None or not ids[0] else str(ids[0])


@dataclass(frozen=True)
class Dataset:
    """The labelled parts of a sweep's input.

    Attributes
    ----------
    name
        A short name, from which the run's folder is named.
    train, validation, test
        The parts. Only the training part is required.
    """

    name: str
    train: FileSamples
    validation: FileSamples | None = None
    test: FileSamples | None = None


# The parts that one source holds.
Parts = dict[Part, FileSamples]
