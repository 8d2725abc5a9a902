"""What every reader returns."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from crdask.arrays import Array, Texts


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
class Layout:
    """What the features are, so that other files can be matched to the training file.

    `label_column` is a table's, and `first_index` says whether a LIBSVM file counts from 0 or 1.
    """

    n_features: int
    feature_names: tuple[str, ...] | None = None
    image_shape: tuple[int, ...] | None = None
    label_column: str | None = None
    first_index: int | None = None


@dataclass(frozen=True)
class Samples:
    """One part of a data set. Labels, IDs and groups are text, one entry per row."""

    source: str
    rows: Rows
    layout: Layout
    labels: Texts | None = None
    ids: Texts | None = None
    groups: Texts | None = None
    streamed: bool = False
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Dataset:
    """The labelled parts of a sweep's input."""

    name: str
    train: Samples
    validation: Samples | None = None
    test: Samples | None = None
