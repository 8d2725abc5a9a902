"""Arrays of any arrangement, dense, sparse or still on disk, as (sample, feature) rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from crdask.arrays import Array, Ints, batches
from crdask.data.schema import Schema
from crdask.data.sparse import Sparse, as_sparse, is_sparse, stacked
from crdask.readers.files import check_size
from crdask.readers.names import Part
from crdask.readers.samples import FileSamples, Origin, Parts, Rows

BLOCK_BYTES = 2**25

# Given an axis and a span of it, that part of a stored array.
BlockReader = Callable[[int, slice], Array]


def resized(
    image: Array, size: tuple[int, ...], box: tuple[float, float, float, float] | None = None
) -> Array:
    """Antialiased and unrounded, so that the result does not depend on the stored type."""
    from PIL import Image

    if image.ndim > 2:
        return np.stack([resized(band, size, box) for band in np.moveaxis(image, -1, 0)], axis=-1)
    plane = Image.fromarray(image.astype(np.float32))
    return np.asarray(plane.resize((size[1], size[0]), Image.Resampling.BILINEAR, box))


@dataclass(frozen=True)
class Arrangement:
    """Where an array of `shape` keeps its samples.

    axes : the array's axes in reading order, those that count samples first.
    n_sample_axes : 2 for a cube, whose samples are its pixels.
    size : the height and width that images are resized to.
    """

    shape: tuple[int, ...]
    axes: tuple[int, ...]
    n_sample_axes: int = 1
    size: tuple[int, ...] | None = None

    @classmethod
    def along(cls, axis: int, shape: tuple[int, ...]) -> "Arrangement":
        """Samples along `axis`. Colour goes last, as in image files."""
        rest = [other for other in range(len(shape)) if other != axis]
        if len(rest) == 3 and shape[rest[0]] in (1, 3) and shape[rest[2]] > 4:
            rest = [*rest[1:], rest[0]]
        return cls(shape, (axis, *rest))

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.axes[: self.n_sample_axes])

    @property
    def stored_sample(self) -> tuple[int, ...]:
        lengths = (self.shape[axis] for axis in self.axes[self.n_sample_axes :])
        return tuple(length for length in lengths if length != 1)

    @property
    def image_shape(self) -> tuple[int, ...] | None:
        stored = self.stored_sample
        return (*(self.size or stored[:2]), *stored[2:]) if len(stored) > 1 else None

    @property
    def n_features(self) -> int:
        return prod(self.image_shape or self.stored_sample)

    def schema(self, stored: np.dtype[Any]) -> Schema:
        pixel_type = stored.name if self.image_shape else None
        return Schema(self.n_features, image_shape=self.image_shape, pixel_type=pixel_type)

    def dtype(self, stored: np.dtype[Any]) -> np.dtype[Any]:
        if self.size and self.image_shape:
            return np.dtype(np.float32)
        return np.dtype(np.uint8) if stored.kind == "b" else stored.newbyteorder("=")

    def rows(self, block: Array) -> Array:
        """The rows in the whole array, or in a span of its first sample axis."""
        samples = block.transpose(self.axes).reshape(-1, *self.stored_sample)
        if self.size and self.image_shape:
            samples = np.array([resized(image, self.size) for image in samples])
        return np.ascontiguousarray(samples.reshape(-1, self.n_features), self.dtype(block.dtype))


@dataclass(frozen=True)
class StreamedRows:
    """Rows left in their file, which every read opens anew: there is no handle to share."""

    read_block: BlockReader
    arrangement: Arrangement
    dtype: np.dtype[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return prod(self.arrangement.grid), self.arrangement.n_features

    def __getitem__(self, rows: slice, /) -> Array:
        start, stop, step = rows.indices(self.shape[0])
        if start >= stop:
            return np.empty((0, self.shape[1]), self.dtype)
        per_line = prod(self.arrangement.grid[1:])
        lines = slice(start // per_line, -(-stop // per_line))
        block = self.arrangement.rows(self.read_block(self.arrangement.axes[0], lines))
        skipped = lines.start * per_line
        return block[start - skipped : stop - skipped : step]


@dataclass(frozen=True)
class SparseRows:
    """A SciPy CSR matrix, made dense a slice at a time."""

    matrix: Any

    @classmethod
    def of(cls, matrix: Any, place: str, limit: int | None) -> "SparseRows":
        n_rows, n_features = matrix.shape
        block = f"{place}: a block of samples with {n_features:,} features"
        check_size(block, 8 * max(16 * n_features, n_rows), limit)
        return cls(matrix.tocsr().astype(np.uint8) if matrix.dtype == bool else matrix.tocsr())

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(int, self.matrix.shape))

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self.matrix.dtype
        return dtype

    def __getitem__(self, rows: slice, /) -> Array:
        return np.asarray(self.matrix[rows].toarray())


@dataclass(frozen=True, eq=False)
class _StreamedColumns:
    """Some of the columns of rows that stay in their file."""

    rows: Rows
    positions: list[int]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows.shape[0], len(self.positions)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.rows.dtype

    def __getitem__(self, rows: slice, /) -> Array:
        return self.rows[rows].take(self.positions, axis=1)


def take_columns(rows: Rows, positions: list[int]) -> Rows:
    """Return the columns at these positions, in that order. Streamed rows stay in their file."""
    if positions == list(range(rows.shape[1])):
        return rows
    if isinstance(rows, SparseRows):
        return SparseRows(rows.matrix[:, positions].sorted_indices())
    if isinstance(rows, np.ndarray):
        return np.asarray(rows.take(positions, axis=1))
    return _StreamedColumns(rows, positions)


def sparse_rows(rows: Rows, part: slice) -> Sparse:
    """A span of any rows as a sparse matrix. Dense ones are converted a block at a time."""
    if isinstance(rows, SparseRows):
        return as_sparse(rows.matrix[part])
    if is_sparse(rows):
        return rows[part]
    start, stop, _ = part.indices(rows.shape[0])
    blocks = batches(stop - start, BLOCK_BYTES // (rows.shape[1] * rows.dtype.itemsize))
    return stacked([as_sparse(rows[start + each.start : start + each.stop]) for each in blocks])


def subset(samples: FileSamples, chosen: Ints, limit: int | None) -> FileSamples:
    """The samples at the positions `chosen`, in that order, held in memory."""
    origin = samples.origin or Origin(np.arange(samples.values.shape[0]), samples.values.shape[0])
    return replace(
        samples.describing(chosen, _gather(samples.values, chosen, samples.source, limit)),
        annotations=tuple(each.at(chosen) for each in samples.annotations),
        origin=Origin(origin.rows[chosen], origin.n_rows),
        streamed=False,
    )


def split(samples: FileSamples, chosen: dict[Part, Any], by: str, limit: int | None) -> Parts:
    """The parts that a file's own column or lists, named in `by`, pick out of its samples."""
    samples = samples.noting(f"{samples.source}: split by {by}.")
    return {part: subset(samples, rows, limit) for part, rows in chosen.items() if len(rows)}


def _gather(rows: Rows, chosen: Ints, place: str, limit: int | None) -> Any:
    if isinstance(rows, SparseRows):
        return SparseRows(rows.matrix[chosen])
    row_bytes = rows.shape[1] * rows.dtype.itemsize
    check_size(place, len(chosen) * row_bytes, limit)
    gathered = np.empty((len(chosen), rows.shape[1]), rows.dtype)
    for block in batches(rows.shape[0], BLOCK_BYTES // row_bytes):
        inside = (chosen >= block.start) & (chosen < block.stop)
        if inside.any():
            gathered[inside] = rows[block][chosen[inside] - block.start]
    return gathered
