"""Dense, sparse and on-disk arrays, with their axes in any order, as rows of features."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from textwrap import shorten
from typing import Any

import numpy as np

from crdask.arrays import Array, Ints, batches
from crdask.data.schema import Schema
from crdask.data.sparse import Sparse, as_sparse, is_sparse, stacked
from crdask.errors import InputError
from crdask.readers.files import check_size
from crdask.readers.names import Part
from crdask.readers.samples import FileSamples, Origin, Parts, Rows

BLOCK_BYTES = 2**25  # the size of the blocks in which rows are scanned

# A function that takes an axis and a slice along it, and reads that part of a stored array.
BlockReader = Callable[[int, slice], Array]


def as_numbers(features: Any, source_name: str) -> Any:
    """Return `features` as an array of real numbers, with NaN for masked values.

    A sparse matrix is returned as it is. Errors name the data by `source_name`.
    """
    if hasattr(features, "tocsr"):
        return features
    try:
        masked = np.ma.is_masked(features)
        values = np.asarray(features.astype(np.float64).filled(np.nan) if masked else features)
        if values.dtype.kind == "c":
            raise TypeError("it is complex")
        return values if values.dtype.kind in "biuf" else values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{source_name}: X is not an array of real numbers ({shorten(str(error), 120)}); "
            "give one row per sample"
        ) from error


def resized(
    image: Array, size: tuple[int, ...], box: tuple[float, float, float, float] | None = None
) -> Array:
    """Resize an image with antialiasing.

    The values are not rounded, so that the result does not depend on the stored type.

    Parameters
    ----------
    image
        An array of shape (height, width) or (height, width, n_bands).
    size
        The new height and width.
    box
        The left, top, right and bottom of the region to use. By default it is the whole image.

    Returns
    -------
    ndarray
        The resized image, as 32-bit floats.
    """
    from PIL import Image

    # Where the height shrinks most, the order of Pillow's two passes depends on its version, and so
    # does its rounding. A run knows its images by their values, so Pillow keeps those cases.
    if image.ndim > 2 and len(image) - size[0] <= max(image.shape[1] - size[1], 0):
        from crdask.solvers.images.resizing import resize

        return resize(image, size, "linear", box)
    if image.ndim > 2:
        return np.stack([resized(band, size, box) for band in np.moveaxis(image, -1, 0)], axis=-1)
    plane = Image.fromarray(image.astype(np.float32))
    return np.asarray(plane.resize((size[1], size[0]), Image.Resampling.BILINEAR, box))


@dataclass(frozen=True)
class Arrangement:
    """The way in which the axes of an array are divided between samples and features.

    Attributes
    ----------
    shape
        The shape of the array as it is stored.
    axes
        The array's axes in reading order. Those that count samples come first.
    n_sample_axes
        1 for most arrays, 2 for a cube whose pixels are the samples, and 0 for a single image.
    size
        The height and width to which images are resized, if they are.
    """

    shape: tuple[int, ...]
    axes: tuple[int, ...]
    n_sample_axes: int = 1
    size: tuple[int, ...] | None = None

    @classmethod
    def along(cls, axis: int, shape: tuple[int, ...]) -> "Arrangement":
        """Return the arrangement of an array of `shape` whose samples run along `axis`.

        An image's colour axis goes last, as it does in image files.
        """
        rest = [other for other in range(len(shape)) if other != axis]
        if len(rest) == 3 and shape[rest[0]] in (1, 3) and shape[rest[2]] > 4:
            rest = [*rest[1:], rest[0]]
        return cls(shape, (axis, *rest))

    @property
    def grid(self) -> tuple[int, ...]:
        """The lengths of the sample axes: (n_samples,), or a cube's (height, width)."""
        return tuple(self.shape[axis] for axis in self.axes[: self.n_sample_axes])

    @property
    def stored_sample(self) -> tuple[int, ...]:
        """The shape of one sample before it is resized, without its axes of length 1."""
        lengths = (self.shape[axis] for axis in self.axes[self.n_sample_axes :])
        return tuple(length for length in lengths if length != 1)

    @property
    def image_shape(self) -> tuple[int, ...] | None:
        """The shape of one image after it is resized, or None if the samples are vectors."""
        stored = self.stored_sample
        return (*(self.size or stored[:2]), *stored[2:]) if len(stored) > 1 else None

    @property
    def n_features(self) -> int:
        """The number of values in one row."""
        return prod(self.image_shape or self.stored_sample)

    def schema(self, stored: np.dtype[Any]) -> Schema:
        """Return the schema of the rows, given the array's type, `stored`."""
        pixel_type = stored.name if self.image_shape else None
        return Schema(self.n_features, image_shape=self.image_shape, pixel_type=pixel_type)

    def dtype(self, stored: np.dtype[Any]) -> np.dtype[Any]:
        """Return the type of the rows, given the array's type, `stored`."""
        if self.size and self.image_shape:
            return np.dtype(np.float32)
        return np.dtype(np.uint8) if stored.kind == "b" else stored.newbyteorder("=")

    def rows(self, block: Array) -> Array:
        """Return the samples in `block` as a matrix of shape (n_samples, n_features).

        The block is the whole array, or a slice along its first sample axis.
        """
        samples = block.transpose(self.axes).reshape(-1, *self.stored_sample)
        if self.size and self.image_shape:
            samples = np.array([resized(image, self.size) for image in samples])
        return np.ascontiguousarray(samples.reshape(-1, self.n_features), self.dtype(block.dtype))


@dataclass(frozen=True)
class StreamedRows:
    """Rows that stay in their file. Every read opens the file anew, so no handle is shared.

    Attributes
    ----------
    read_block
        The function that reads a slice of the stored array.
    arrangement
        The way in which that array holds its samples.
    dtype
        The type of the rows.
    """

    read_block: BlockReader
    arrangement: Arrangement
    dtype: np.dtype[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of samples and the number of features."""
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
    """Rows of a SciPy CSR matrix, which are made dense one slice at a time."""

    matrix: Any

    @classmethod
    def of(cls, matrix: Any, source: str, limit: int | None) -> "SparseRows":
        """Wrap a sparse matrix, unless even a few of its rows would be too large when dense.

        Parameters
        ----------
        matrix
            A SciPy sparse matrix in any format, of shape (n_samples, n_features).
        source
            The name of its file or variable, for the error message.
        limit
            The size limit in megabytes, or None for the default.

        Returns
        -------
        SparseRows
            The rows of the matrix.
        """
        n_rows, n_features = matrix.shape
        block = f"{source}: a batch of samples with {n_features:,} features"
        check_size(block, 8 * max(16 * n_features, n_rows), limit)
        if matrix.dtype == bool:
            return cls(matrix.tocsr().astype(np.uint8))
        return cls(matrix.tocsr())

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of samples and the number of features."""
        return tuple(map(int, self.matrix.shape))

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values."""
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
    """Return the columns of `rows` at `positions`, in that order.

    Streamed rows stay in their file.
    """
    if positions == list(range(rows.shape[1])):
        return rows
    if isinstance(rows, SparseRows):
        return SparseRows(rows.matrix[:, positions].sorted_indices())
    if isinstance(rows, np.ndarray):
        return np.asarray(rows.take(positions, axis=1))
    return _StreamedColumns(rows, positions)


def sparse_rows(rows: Rows, span: slice) -> Sparse:
    """Return the slice `span` of any `rows` as a sparse matrix.

    Dense rows are converted one block at a time.
    """
    if isinstance(rows, SparseRows):
        return as_sparse(rows.matrix[span])
    if is_sparse(rows):
        return rows[span]
    start, stop, _ = span.indices(rows.shape[0])
    blocks = batches(stop - start, BLOCK_BYTES // (rows.shape[1] * rows.dtype.itemsize))
    return stacked([as_sparse(rows[start + block.start : start + block.stop]) for block in blocks])


def scattered_rows(rows: Rows, indices: Ints, sparse: bool) -> Array:
    """Read a few rows, each by itself, so that a large file is not read through for them.

    Parameters
    ----------
    rows
    indices
        The rows that are wanted, in any order.
    sparse
        Whether to return a sparse matrix.
    """
    spans = [slice(index, index + 1) for index in indices.tolist()]
    parts = [sparse_rows(rows, span) if sparse else np.asarray(rows[span]) for span in spans]
    gathered: Array = stacked(parts)
    return gathered


def subset(samples: FileSamples, indices: Ints, limit: int | None) -> FileSamples:
    """Return some of the samples, loaded into memory.

    Parameters
    ----------
    samples
        The samples to pick from.
    indices
        The indices of the samples that are wanted, in the order wanted.
    limit
        The most megabytes that they may take, or None for the default.

    Returns
    -------
    FileSamples
        Those samples, with an `origin` that says where they lie in their file.
    """
    origin = samples.origin or Origin(np.arange(samples.values.shape[0]), samples.values.shape[0])
    return replace(
        samples.describing(indices, _gather(samples.values, indices, samples.source, limit)),
        annotations=tuple(annotation.take(indices) for annotation in samples.annotations),
        origin=Origin(origin.rows[indices], origin.n_rows),
        streamed=False,
    )


def split(
    samples: FileSamples, indices: dict[Part, Any], criterion: str, limit: int | None
) -> Parts:
    """Split samples into the parts that their file's own column or lists define.

    Parameters
    ----------
    samples
        All samples of the file.
    indices
        The indices of each part's samples.
    criterion
        The name of the column or the lists, which the user is told.
    limit
        The most megabytes that one part may take, or None for the default.

    Returns
    -------
    dict
        The parts that are not empty.
    """
    samples = samples.noting(f"{samples.source}: split by {criterion}.")
    return {part: subset(samples, rows, limit) for part, rows in indices.items() if len(rows)}


def _gather(rows: Rows, indices: Ints, source: str, limit: int | None) -> Any:
    """Return the rows at `indices`, reading only the blocks that hold any of them."""
    if isinstance(rows, SparseRows):
        return SparseRows(rows.matrix[indices])
    row_bytes = rows.shape[1] * rows.dtype.itemsize
    check_size(source, len(indices) * row_bytes, limit)
    gathered = np.empty((len(indices), rows.shape[1]), rows.dtype)
    for block in batches(rows.shape[0], BLOCK_BYTES // row_bytes):
        inside = (indices >= block.start) & (indices < block.stop)
        if inside.any():
            gathered[inside] = rows[block][indices[inside] - block.start]
    return gathered
