"""Summaries of rows that merge: those of two blocks give that of both, with no loss of digits."""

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
    """Of consecutive blocks. Each value is of a class below, and any key may be lacking."""
    by_key: dict[Hashable, list[Any]] = {}
    for summary in summaries:
        for key, part in summary.items():
            by_key.setdefault(key, []).append(part)
    return {
        key: parts[0] if len(parts) == 1 else type(parts[0]).merged(parts)
        for key, parts in by_key.items()
    }


def by_class(rows: Array, labels: Ints) -> Iterator[tuple[int, Array]]:
    order = np.argsort(labels, kind="stable")
    present, starts = np.unique(labels[order], return_index=True)
    return zip(present.tolist(), np.split(rows.take(order, axis=0), starts[1:]), strict=True)


def _pooled(parts: Sequence["Spread | Moments"]) -> tuple[int, Floats, Floats]:
    """The count and the mean of all, and rows that have the scatter of the parts' means."""
    counts, means = np.array([p.count for p in parts]), np.array([p.mean for p in parts])
    mean = means[0] + counts @ (means - means[0]) / counts.sum()
    return int(counts.sum()), mean, np.sqrt(counts)[:, None] * (means - mean)


def _centred(rows: Floats) -> tuple[Floats, Floats]:
    """The mean, and the rows without it. A constant column becomes exactly zero."""
    rest = rows - rows[0]
    offset = np.full(len(rows), 1 / len(rows)) @ rest
    rest -= offset
    return rows[0] + offset, rest


@dataclass(frozen=True, eq=False)
class Totals:
    """Each column's sum, and the number of its values that are not NaN."""

    sums: Floats
    counts: Ints

    @classmethod
    def of(cls, rows: Array) -> Self:
        if rows.dtype.kind != "f":
            return cls(rows.sum(axis=0, dtype=float), np.full(rows.shape[1], len(rows)))
        known = ~np.isnan(rows)
        return cls(np.sum(rows, axis=0, where=known, dtype=float), known.sum(axis=0))

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        return cls(np.sum([p.sums for p in parts], 0), np.sum([p.counts for p in parts], 0))

    @property
    def means(self) -> Floats:
        return self.sums / np.maximum(self.counts, 1)


@dataclass(frozen=True, eq=False)
class Spread:
    """Each column's mean, sum of squares about it, and least and greatest value."""

    count: int
    mean: Floats
    squares: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, rows: Floats) -> Self:
        mean, rest = _centred(rows)
        return cls(len(rows), mean, squared_norms(rest.T), rows.min(axis=0), rows.max(axis=0))

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        count, mean, between = _pooled(parts)
        squares = squared_norms(between.T) + np.sum([p.squares for p in parts], axis=0)
        low, high = np.min([p.low for p in parts], axis=0), np.max([p.high for p in parts], axis=0)
        return cls(count, mean, squares, low, high)

    @property
    def variances(self) -> Floats:
        return self.squares / self.count


@dataclass(frozen=True, eq=False)
class Moments:
    """The rows' count, their mean, and a `root` R, of few rows, whose RᵀR is their scatter.

    The scatter itself would hold only half the digits of a subspace that the rows do not fill.
    """

    count: int
    mean: Floats
    root: Floats

    @classmethod
    def of(cls, rows: Floats) -> Self:
        mean, rest = _centred(rows)
        return cls(len(rows), mean, _few_rows(rest))

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        count, mean, between = _pooled(parts)
        return cls(count, mean, _few_rows(np.vstack([between, *(p.root for p in parts)])))

    @property
    def variances(self) -> Floats:
        return squared_norms(self.root.T) / self.count

    def rows(self) -> Floats:
        """As many as `root` and one more, with the second moment about zero."""
        return np.vstack([np.sqrt(self.count) * self.mean, self.root])


def _few_rows(rows: Floats) -> Floats:
    """No more rows than columns, with the same rowsᵀrows. Cholesky is far quicker than QR."""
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
    """Atoms that stand in for the samples. Columns past `n_features` are the full samples'."""
    parts = [each.rows() for each in classes]
    rows, bounds = np.vstack(parts), np.cumsum([0, *map(len, parts)])
    masses = np.zeros(len(rows))
    masses[bounds[:-1]] = np.sqrt([each.count for each in classes])
    atoms, full = (np.ascontiguousarray(each) for each in np.hsplit(rows, [n_features]))
    return Dictionary(
        atoms, bounds, np.arange(len(rows)), full if full.size else None, lifted, masses
    )
