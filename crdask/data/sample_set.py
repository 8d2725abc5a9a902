"""Some samples, with everything that is known of each."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from crdask.arrays import Array, Bools, Ints, Texts, batches
from crdask.data.hashing import row_hashes
from crdask.data.row_source import RowSource, SlicedRows
from crdask.data.scenes import Cube
from crdask.data.schema import Schema
from crdask.data.sparse import as_format, is_sparse, stacked

# The metadata of a field that has one entry for each sample, so that `take` and `concat` cover it.
COLUMN = {"column": True}

Selection = slice | Ints | Bools


@dataclass(frozen=True, eq=False)
class SampleSet:
    """A matrix of samples, with its schema and with columns that describe each sample.

    A subclass may add columns, by giving their fields the metadata `COLUMN`.

    Attributes
    ----------
    values : (n_samples, n_features)
        Flat rows, in the type and range in which they were read. They are a NumPy array or a CSR
        matrix or, if they are not in memory, a `RowSource` or a file that gives rows by slice.
    schema
        What the features are.
    labels : (n_samples,)
        Each sample's class: by name as it was read, and by index in a `TrainingSet`.
    ids, subjects : (n_samples,)
        Each sample's name, and that of its subject, such as a patient. A missing one is "".
    numbers : (n_samples,)
        Each sample's row in the data that it came from.
    positions : (n_samples, 2)
        For pixels, each one's line and column in `cube`. With a cube and no positions, the samples
        are all of its pixels in C order.
    cube : (n_lines, n_columns, n_features)
        For pixels, the scene around them.
    stored_features
        Features that have been computed already, by the spelling of the costly view that gave them.
    """

    values: Array
    schema: Schema
    labels: Array | None = field(default=None, metadata=COLUMN)
    ids: Texts | None = field(default=None, metadata=COLUMN)
    subjects: Texts | None = field(default=None, metadata=COLUMN)
    _: KW_ONLY
    numbers: Ints | None = field(default=None, metadata=COLUMN)
    positions: Ints | None = field(default=None, metadata=COLUMN)
    cube: Cube | None = None
    stored_features: Mapping[str, Array] = field(default_factory=dict)

    @staticmethod
    def bare(values: Array, positions: Ints | None = None, cube: Cube | None = None) -> "SampleSet":
        """Return samples of which nothing is known but their values.

        Parameters
        ----------
        values : (n_samples, n_features)
        positions, cube
            For the pixels of a scene, as in `SampleSet`.
        """
        return SampleSet(values, Schema(values.shape[1]), positions=positions, cube=cube)

    def __len__(self) -> int:
        return int(self.values.shape[0])

    def __bool__(self) -> bool:
        return True

    @property
    def is_in_memory(self) -> bool:
        """Whether the values are a dense or a sparse matrix in this process."""
        return isinstance(self.values, np.ndarray) or is_sparse(self.values)

    @property
    def has_neighbours(self) -> bool:
        """Whether the samples come with a scene, in which a view can look around each."""
        return self.cube is not None

    @property
    def ids_or_places(self) -> Texts | None:
        """The samples' IDs or, for pixels that have none, their `pixel_names`."""
        if self.positions is None or (self.ids is not None and (self.ids != "").any()):
            return self.ids
        return pixel_names(self.positions)

    @property
    def row_source(self) -> RowSource:
        """The values, for work that goes through them a block at a time."""
        values: Any = self.values
        return values if isinstance(values, RowSource) else SlicedRows(values)

    def with_values(self, values: Array) -> Self:
        """Return the same samples with other `values`, such as their features in a view."""
        return replace(self, values=values)

    def with_neighbours_of(self, other: "SampleSet") -> Self:
        """Return the samples with any scene and positions that they have in the `other` set."""
        if other.cube is None:
            return self
        positions = other.positions
        if positions is None:
            positions = pixel_positions(np.arange(len(self)), other.cube)
        return replace(self, positions=positions, cube=other.cube)

    def take(self, rows: Selection) -> Self:
        """Return the samples at `rows`, in memory. If they have to be read, `rows` must ascend."""
        if self.is_in_memory or (
            isinstance(rows, slice) and not isinstance(self.values, RowSource)
        ):
            values = self.values[rows]
        else:
            values = self.row_source.take(np.arange(len(self))[rows])
        return self.describing(rows, values)

    def describing(self, rows: Selection, values: Array) -> Self:
        """Return the samples at `rows`, whose `values` the caller has read already."""
        columns = {name: column[rows] for name, column in self._columns() if column is not None}
        features = {view: each[rows] for view, each in self.stored_features.items()}
        return replace(self, values=values, stored_features=features, **columns)

    def concat(self, other: "SampleSet") -> Self:
        """Return these samples followed by the `other` ones. A column that either lacks is lost."""
        columns: dict[str, Any] = {}
        for name, first in self._columns():
            second = getattr(other, name, None)
            lost = first is None or second is None
            columns[name] = None if lost else np.concatenate([first, second])
        features = {
            view: np.concatenate([each, other.stored_features[view]])
            for view, each in self.stored_features.items()
        }
        values = stacked([self.values, as_format(other.values, is_sparse(self.values))])
        return replace(self, values=values, stored_features=features, **columns)

    def batches(self, size: int) -> Iterator[Self]:
        """Yield the samples in order, at most `size` at a time."""
        return map(self.take, batches(len(self), size))

    def hashes(self) -> Ints:
        """Return a 64-bit hash of each sample's values, which are in memory.

        Hashes of sparse and of dense rows differ, so the rows take the form that the schema names.
        """
        return row_hashes(as_format(self.values, self.schema.sparse))

    def read_block(self, rows: slice, radius: int) -> "SampleSet":
        """Read consecutive `rows`, and the lines of the scene within `radius` of their pixels.

        The result holds nothing else, so it is small to send to a worker.
        """
        values = self.values[rows]
        if not is_sparse(values):
            values = np.ascontiguousarray(values)
        if self.cube is None or not radius:
            return SampleSet.bare(values)
        if self.positions is None:
            positions = pixel_positions(np.arange(rows.start, rows.stop), self.cube)
        else:
            positions = self.positions[rows]
        top = max(int(positions[:, 0].min()) - radius, 0)
        bottom = min(int(positions[:, 0].max()) + radius + 1, self.cube.shape[0])
        lines = np.ascontiguousarray(self.cube[top:bottom])
        return SampleSet.bare(values, positions - (top, 0), lines)

    def in_view(self, transform: "Transform") -> Array:
        """Return the features that `transform` gives. They are cached for later calls."""
        if transform not in self._computed_features:
            self._computed_features[transform] = transform(self)
        return self._computed_features[transform]

    @cached_property
    def _computed_features(self) -> dict["Transform", Array]:
        return {}

    def _columns(self) -> Iterator[tuple[str, Any]]:
        for each in fields(self):
            if each.metadata == COLUMN:
                yield each.name, getattr(self, each.name)


# A fitted view: from samples to their features, as (n_samples, n_features).
Transform = Callable[[SampleSet], Array]


def pixel_positions(numbers: Ints, cube: Cube) -> Ints:
    """Return the line and column of the pixels of `cube` with these `numbers` in C order."""
    return np.column_stack(np.divmod(numbers, cube.shape[1]))


def pixel_names(positions: Ints) -> Texts:
    """Return a name for the pixel at each of these `positions`: r5c17 is line 5, column 17."""
    return np.array([f"r{line}c{column}" for line, column in positions.tolist()])
