"""Summaries of blocks of rows, which merge into the summary of all with no loss of digits."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy

from crdask.arrays import Array, Floats, Ints, squared_norms
from crdask.methods.dictionary import Dictionary

# A Gram matrix is factorised only if every column has this share of its energy to itself.
MIN_PIVOT = 1e-6

Summary = Mapping[Hashable, Any]


def merge(*summaries: Summary) -> Summary:
    """Return the summary of some consecutive blocks, given their `summaries`.

    Each value in a summary is a `Totals`, a `Spread` or a `Moments`. A block may lack any key.
    """
    by_key: dict[Hashable, list[Any]] = {}
    for summary in summaries:
        for key, part in summary.items():
            by_key.setdefault(key, []).append(part)
    return {
        key: parts[0] if len(parts) == 1 else type(parts[0]).merged(parts)
        for key, parts in by_key.items()
    }


def by_class(rows: Array, labels: Ints) -> Iterator[tuple[int, Array]]:
    """Return pairs of a class and its `rows`, for each class that occurs in `labels`, in order."""
    order = np.argsort(labels, kind="stable")
    present, starts = np.unique(labels[order], return_index=True)
    return zip(present.tolist(), np.split(rows.take(order, axis=0), starts[1:]), strict=True)


def _pool_means(parts: Sequence["Spread | Moments"]) -> tuple[int, Floats, Floats]:
    """Return the count and the mean of all parts, and rows that have the scatter of their means."""
    counts = np.array([part.count for part in parts])
    means = np.array([part.mean for part in parts])
    mean = means[0] + counts @ (means - means[0]) / counts.sum()
    return int(counts.sum()), mean, np.sqrt(counts)[:, None] * (means - mean)


def _mean_and_deviations(rows: Floats) -> tuple[Floats, Floats]:
    """Return the mean, and the rows less the mean. A constant column becomes exactly zero."""
    deviations = rows - rows[0]
    offset = np.full(len(rows), 1 / len(rows)) @ deviations
    deviations -= offset
    return rows[0] + offset, deviations


@dataclass(frozen=True, eq=False)
class Totals:
    """Each column's sum, and the number of its values that are not NaN."""

    sums: Floats
    counts: Ints

    @classmethod
    def of(cls, rows: Array) -> Self:
        """Return the totals of `rows`."""
        if rows.dtype.kind != "f":
            return cls(rows.sum(axis=0, dtype=float), np.full(rows.shape[1], len(rows)))
        is_present = ~np.isnan(rows)
        return cls(np.sum(rows, axis=0, where=is_present, dtype=float), is_present.sum(axis=0))

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        """Return the totals of all the `parts`' rows."""
        sums = np.sum([part.sums for part in parts], axis=0)
        counts = np.sum([part.counts for part in parts], axis=0)
        return cls(sums, counts)

    @property
    def means(self) -> Floats:
        """Each column's mean, or 0 if it has no value."""
        return self.sums / np.maximum(self.counts, 1)


@dataclass(frozen=True, eq=False)
class Spread:
    """The number of rows, and how each column's values are spread.

    Attributes
    ----------
    count
        The number of rows.
    mean, squares : (n_columns,)
        The mean, and the sum of squares about it.
    low, high : (n_columns,)
        The least and the greatest value.
    """

    count: int
    mean: Floats
    squares: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, rows: Floats) -> Self:
        """Return the spread of `rows`."""
        mean, deviations = _mean_and_deviations(rows)
        return cls(len(rows), mean, squared_norms(deviations.T), rows.min(axis=0), rows.max(axis=0))

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        """Return the spread of all the `parts`' rows."""
        count, mean, between = _pool_means(parts)
        squares = squared_norms(between.T) + np.sum([part.squares for part in parts], axis=0)
        low = np.min([part.low for part in parts], axis=0)
        high = np.max([part.high for part in parts], axis=0)
        return cls(count, mean, squares, low, high)

    @property
    def variances(self) -> Floats:
        """Each column's variance."""
        return self.squares / self.count


@dataclass(frozen=True, eq=False)
class Moments:
    """The first and second moments of some rows.

    Attributes
    ----------
    count
        The number of rows.
    mean : (n_columns,)
        Their mean.
    root : (at most n_columns, n_columns)
        A matrix R whose RᵀR is their scatter about the mean. The scatter itself would hold only
        half the digits of a subspace that the rows do not fill.
    """

    count: int
    mean: Floats
    root: Floats

    @classmethod
    def of(cls, rows: Floats) -> Self:
        """Return the moments of `rows`."""
        mean, deviations = _mean_and_deviations(rows)
        return cls(len(rows), mean, _compact_rows(deviations))

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        """Return the moments of all the `parts`' rows."""
        count, mean, between = _pool_means(parts)
        return cls(count, mean, _compact_rows(np.vstack([between, *(part.root for part in parts)])))

    @property
    def variances(self) -> Floats:
        """Each column's variance."""
        return squared_norms(self.root.T) / self.count

    def rows(self) -> Floats:
        """Return √count·mean and the `root`, which have the rows' second moment about zero."""
        return np.vstack([np.sqrt(self.count) * self.mean, self.root])


def _compact_rows(rows: Floats) -> Floats:
    """Return no more rows than columns, with the same rowsᵀrows.

    Cholesky's method is far quicker than QR, which is used only if the former would lose digits.
    """
    if len(rows) <= rows.shape[1]:
        return rows
    gram = rows.T @ rows
    used = np.flatnonzero(gram.diagonal())
    upper, failed = scipy.linalg.lapack.dpotrf(gram[np.ix_(used, used)])
    if failed or (upper.diagonal() ** 2 < MIN_PIVOT * gram.diagonal()[used]).any():
        return np.asarray(np.linalg.qr(rows, mode="r"))
    root = np.zeros((len(used), rows.shape[1]))
    root[:, used] = upper
    return root


def dictionary_of(classes: Sequence[Moments], n_features: int, lifted: bool) -> Dictionary:
    """Return a dictionary whose few atoms stand in for the samples.

    Parameters
    ----------
    classes
        The moments of each class.
    n_features
        The number of columns that are features. Any further columns are the full samples'.
    lifted
        Whether the features end in the constant coordinate that centring adds.
    """
    parts = [moments.rows() for moments in classes]
    rows = np.vstack(parts)
    bounds = np.cumsum([0, *map(len, parts)])
    masses = np.zeros(len(rows))
    masses[bounds[:-1]] = np.sqrt([moments.count for moments in classes])
    atoms = np.ascontiguousarray(rows[:, :n_features])
    full = np.ascontiguousarray(rows[:, n_features:]) if rows.shape[1] > n_features else None
    return Dictionary(atoms, bounds, np.arange(len(rows)), full, lifted, masses)
