"""Sketches: short vectors that are close together where two samples are near copies.

A sketcher gives each row up to three sketches. Each sketch ignores a different set of changes, such
as a gain or a mirror image, and each is searched on its own.
"""

from dataclasses import dataclass
from functools import cache
from typing import Protocol, Self

import numpy as np

from crdask.arrays import Array, Bools, Floats, Ints, distinct, safe_divide, squared_norms
from crdask.data.hashing import row_hashes
from crdask.data.random_streams import random_stream
from crdask.data.sparse import Sparse, from_vectors, row_sums

MAX_WIDTH = 128
THUMBNAIL = 16  # pixels along each side
# The numbers of frequencies along each side in an image's sketches.
N_COSINES = 7
N_WAVES = 6
MANY_COLUMNS = 32
MAX_LEVELS = 10  # a column with no more distinct values than this holds categories
# Where two rows typically differ in fewer columns of categories, many agree in all by chance.
MANY_DIFFERENCES = 24
FINEST = 1e-4  # the resolution of sketches that have unit length


class Sketcher(Protocol):
    """A function from rows to the sketches that the search for near copies compares."""

    @property
    def resolutions(self) -> tuple[float, ...]:
        """For each sketch, the smallest meaningful distance. Any smaller one counts the same."""

    def __call__(self, rows: Array, /) -> list[Floats]:
        """Return the sketches of `rows`, each of shape (n_rows, at most MAX_WIDTH)."""


@dataclass(frozen=True)
class ImageSketcher:
    """The low frequencies of the grey image, which noise, blur and compression hardly change.

    Every sketch ignores brightness and contrast. The second holds only the waves' amplitudes, so
    it hardly notices a small shift. The third sorts those, and ignores mirroring and quarter turns.
    """

    shape: tuple[int, ...]
    resolutions: tuple[float, ...] = (FINEST, FINEST, FINEST)

    def __call__(self, rows: Array, /) -> list[Floats]:
        """Return the three sketches of flattened images. See `Sketcher.__call__`."""
        height, width = self.shape[:2]
        n_channels = rows.shape[1] // (height * width)
        across = np.repeat(_shrinking_matrix(width), n_channels, axis=0)
        lines = _finite_float32(np.asarray(rows)).reshape(len(rows) * height, -1) @ across
        thumbnails = _shrinking_matrix(height).T @ lines.reshape(len(rows), height, THUMBNAIL)
        thumbnails = thumbnails.reshape(len(rows), -1)
        thumbnails -= thumbnails.mean(axis=1, keepdims=True)
        cosines, waves = _image_transforms()
        real, imaginary = np.split(thumbnails @ waves, 2, axis=1)
        amplitudes = np.sqrt(real**2 + imaginary**2).reshape(len(rows), -1, 4)
        sketches = thumbnails @ cosines, amplitudes, np.sort(amplitudes, axis=2)
        return [_unit_rows(array.reshape(len(rows), -1)) for array in sketches]


@cache
def _shrinking_matrix(length: int) -> Floats:
    """Return the matrix that averages a line of `length` pixels into a line of the thumbnail."""
    repeated = np.repeat(np.eye(THUMBNAIL, dtype=np.float32), length, axis=0)
    return np.asarray(repeated.reshape(length, THUMBNAIL, THUMBNAIL).sum(axis=1) / length)


@cache
def _image_transforms() -> tuple[Floats, Floats]:
    """Return matrices that give a thumbnail's cosine and its Fourier coefficients.

    Higher frequencies get more weight, since photographs have little energy in them. The Fourier
    coefficients come in fours, which mirroring and turning only swap, with the real parts first.
    """
    centres = (np.arange(THUMBNAIL) + 0.5) / THUMBNAIL
    y, x = (array.reshape(-1, 1) for array in np.meshgrid(centres, centres, indexing="ij"))
    u, v = np.indices((N_COSINES, N_COSINES)).reshape(2, -1)[:, 1:]
    cosines = np.cos(np.pi * u * y) * np.cos(np.pi * v * x)
    cosines *= np.hypot(u, v) ** 0.5 / np.linalg.norm(cosines, axis=0)
    a, b = np.array(np.triu_indices(N_WAVES))[:, 1:]
    u, v = np.column_stack([a, a, b, b]).ravel(), np.column_stack([b, -b, a, -a]).ravel()
    window = np.sin(np.pi * y) * np.sin(np.pi * x)
    waves = np.exp(2j * np.pi * (u * y + v * x)) * window * np.hypot(u, v)
    return cosines.astype(np.float32), np.hstack([waves.real, waves.imag]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class TableSketcher:
    """Standardised columns, and a second sketch in which the columns that vary least count less.

    Rounding or noise can swamp such columns. If there are many columns, as in a spectrum or a
    flattened image, the second sketch also ignores each row's gain and level.

    Attributes
    ----------
    columns : (n_features,)
        A mask of the columns that are compared. A few columns of categories are not, because rows
        agree in them by chance, and replicates may be numbered in one.
    means, stds : (n_compared,)
        The means and standard deviations of those columns.
    scales : (n_compared,)
        What the second sketch divides the columns by.
    resolutions
        As for `Sketcher`. There is only one if a second sketch would add nothing.
    """

    columns: Bools
    means: Floats
    stds: Floats
    scales: Floats
    resolutions: tuple[float, ...]

    @classmethod
    def of(cls, rows: Array) -> Self | None:
        """Learn the columns' scales from some `rows`. Return None if no column can show a copy."""
        values = np.array(rows.T, dtype=float, order="C")
        empty = np.isnan(values)
        values[empty] = 0
        means = values.sum(axis=1) / np.maximum(len(rows) - empty.sum(axis=1), 1)
        np.copyto(values, means[:, None], where=empty)
        steps = np.diff(np.sort(values))
        stds = values.std(axis=1)
        n_levels = 1 + np.count_nonzero(steps, axis=1)
        columns = _comparable_columns(values, n_levels) & (stds > 0) & np.isfinite(stds)
        if not columns.any():
            return None
        least_steps = np.where(steps > 0, steps, np.inf).min(axis=1)[columns]
        stds = stds[columns]
        scales = np.maximum(stds, np.quantile(stds, 0.75))
        widest = scales == stds
        resolutions = [float(np.median(least_steps / stds))]
        if len(stds) >= MANY_COLUMNS:
            resolutions.append(FINEST)
        elif (scales > 4 * stds).any() and not _values_recur(values[columns][widest]):
            resolutions.append(float(np.median((least_steps / scales)[widest])))
        return cls(columns, means[columns], stds, scales, tuple(resolutions))

    def __call__(self, rows: Array, /) -> list[Floats]:
        """Return one sketch for each of the `resolutions`. See `Sketcher.__call__`."""
        precision = np.result_type(rows.dtype, np.float32)
        values = rows.compress(self.columns, axis=1).astype(precision, copy=False)
        values -= self.means.astype(precision)
        values /= self.stds.astype(precision)
        values = _finite_float32(values)
        standardised = _hash_columns(values)
        if len(self.resolutions) == 1:
            return [standardised]
        values *= (self.stds / self.scales).astype(np.float32)
        if len(self.scales) < MANY_COLUMNS:
            return [standardised, values]
        values += (self.means / self.scales).astype(np.float32)
        values -= values.mean(axis=1, keepdims=True)
        return [standardised, _unit_rows(_hash_columns(values))]


def _comparable_columns(columns: Floats, n_levels: Ints) -> Bools:
    """Return which columns can show that rows are copies.

    `columns` has one of the table's columns in each row, and `n_levels` counts its distinct values.
    """
    n_rows = columns.shape[1]
    are_categories = n_levels <= min(MAX_LEVELS, n_rows // 3)
    categories = columns[are_categories]
    n_differences = (categories != np.roll(categories, n_rows // 2, axis=1)).sum() / n_rows
    if n_differences >= MANY_DIFFERENCES:
        return n_levels > 1
    numbers = columns[~are_categories]
    if not len(numbers) or (len(numbers) < 6 and n_differences > 1 and _values_recur(numbers)):
        return np.zeros(len(columns), dtype=bool)
    return (n_levels > 1) & ~are_categories


def _values_recur(columns: Floats) -> bool:
    """Return whether these columns' values keep recurring together, as a town's details do."""
    return bool(len(distinct(row_hashes(columns.T))) < columns.shape[1] / 3)


@dataclass(frozen=True)
class SparseSketcher:
    """The direction of each row. Its resolution is the size of one value in a typical row."""

    resolutions: tuple[float, ...]

    @classmethod
    def of(cls, rows: Sparse) -> Self:
        """Return the sketcher whose resolution suits these `rows`."""
        return cls((max(float(np.median(np.diff(rows.indptr))), 1) ** -0.5,))

    def __call__(self, rows: Sparse, /) -> list[Floats]:
        """Return the one sketch of sparse rows. See `Sketcher.__call__`."""
        # As in `_hash_columns`, but a hash of each column's number gives its bucket and sign.
        mixed = rows.indices.astype(np.uint64)
        for _ in range(3):
            mixed = (mixed ^ (mixed >> 29)) * np.uint64(0x9E3779B97F4A7C15)
        buckets, signs = np.divmod((mixed >> 40).astype(int) % (2 * MAX_WIDTH), 2)
        values = np.nan_to_num(rows.data.astype(float))
        folded = from_vectors(values * (2 * signs - 1), buckets, rows.indptr, MAX_WIDTH).toarray()
        return [_finite_float32(safe_divide(folded, row_sums(rows, values**2)[:, None] ** 0.5))]


def _hash_columns(rows: Floats) -> Floats:
    """Add the columns, with random signs, into at most MAX_WIDTH. That nearly keeps distances."""
    n_columns = rows.shape[1]
    folded = rows[:, :MAX_WIDTH].copy()
    signs = random_stream(0, "sketch").choice(np.array([-1, 1], dtype=np.float32), n_columns)
    for start in range(MAX_WIDTH, n_columns, MAX_WIDTH):
        part = slice(start, start + MAX_WIDTH)
        folded[:, : n_columns - start] += rows[:, part] * signs[part]
    return folded


def _finite_float32(values: Array) -> Floats:
    """Return the values in single precision, with 0 for any that is missing or too large."""
    single = values.astype(np.float32, copy=False)
    if values.dtype.kind != "f":
        return single
    is_finite = np.isfinite(single)
    return single if is_finite.all() else np.where(is_finite, single, np.float32(0))


def _unit_rows(rows: Floats) -> Floats:
    lengths = np.maximum(squared_norms(rows) ** 0.5, np.finfo(np.float32).tiny)
    return _finite_float32(rows / lengths[:, None])
