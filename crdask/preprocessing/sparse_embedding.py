"""Dense coordinates for sparse samples, which keep their inner products with the training samples.

So they are exact for every method that depends on lengths and angles alone.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from crdask import thresholds
from crdask.arrays import Floats, Ints, batches, squared_norms
from crdask.data.sparse import (
    Sparse,
    as_sparse,
    column_sums,
    row_sums,
    times_columns,
    with_values,
)
from crdask.errors import InputError

BATCH_CELLS = 2**18
# Shares of a sample's squared length: below the first it adds no direction to the span, and below
# the second what lies outside the span is rounding.
DEPENDENT = 1e-12
ROUNDING = 1e-11


def check_span(n_samples: int, n_used: int, hint: str) -> None:
    """Raise an `InputError` if the dense coordinates of a sparse training set would be too large.

    Parameters
    ----------
    n_samples
        The number of training samples.
    n_used
        The most columns in which they can have values.
    hint
        What the user can do, to end the message.
    """
    cells = n_samples * min(n_samples, n_used)
    if cells > thresholds.MAX_SPAN_CELLS:
        raise InputError(
            f"{n_samples:,} sparse training samples that use up to {n_used:,} features need a "
            f"dense dictionary of {8 * cells / 1e9:.1f} GB, past the limit of "
            f"{8 * thresholds.MAX_SPAN_CELLS / 1e9:.1f} GB; {hint}"
        )


@dataclass(frozen=True, eq=False)
class ColumnPartition:
    """A division of sparse samples into a few columns that become coordinates, and the rest.

    Attributes
    ----------
    kept : (n_kept,)
        The columns that become coordinates.
    factors : (n_features,) or (1,)
        What each column is multiplied by first.
    zero_mean
        Whether each sample's own mean is then subtracted. That would fill the rest, so the rest is
        centred on its own mean only within inner products, and one more coordinate holds the
        difference between the two means.
    """

    kept: Ints
    factors: Floats
    zero_mean: bool

    def __call__(self, samples: Sparse) -> tuple[Floats, Sparse, Floats]:
        """Divide the `samples`.

        Returns
        -------
        coordinates : (n_samples, n_kept), or one more column with `zero_mean`
            The kept columns.
        rest : sparse (n_samples, n_features)
            The samples with zeros in the kept columns.
        levels : (n_samples,)
            With `zero_mean`, each rest's component along the constant vector; otherwise zeros.
        """
        rows = times_columns(as_sparse(samples), self.factors)
        kept = rows[:, self.kept].toarray()
        rest = with_values(rows, np.where(np.isin(rows.indices, self.kept), 0, rows.data)).copy()
        rest.eliminate_zeros()
        if not self.zero_mean:
            return kept, rest, np.zeros(len(rows))
        root = np.sqrt(rows.shape[1] - len(self.kept))
        means = row_sums(rows, rows.data) / rows.shape[1]
        levels = row_sums(rest, rest.data) / (root or 1)
        return np.column_stack([kept - means[:, None], levels - root * means]), rest, levels


@dataclass(frozen=True, eq=False)
class Span:
    """The map from sparse samples to dense coordinates in the span of the training samples.

    A sample's coordinates are its kept columns, then its other columns (its *rest*) in an
    orthonormal basis of the training samples' rests, and last the length that lies outside that.

    Attributes
    ----------
    columns
        Divides a sample into its kept columns and its rest.
    anchors : sparse (n_features, rank)
        The rests of linearly independent training samples, at unit length.
    levels : (rank,)
        The anchors' levels, as `ColumnPartition` gives them.
    root : (rank, rank)
        The lower Cholesky factor of the anchors' Gram matrix.
    """

    columns: ColumnPartition
    anchors: Sparse
    levels: Floats
    root: Floats

    @classmethod
    def fitted(
        cls, samples: Sparse, factors: Floats | None = None, zero_mean: bool = False
    ) -> "Span":
        """Return the span of a training set.

        The used columns are all kept if they are no more than the samples. A column that is mostly
        filled is always kept, because a large mean would cost the Gram matrix its digits.

        Parameters
        ----------
        samples : sparse (n_samples, n_features)
            The training samples.
        factors, zero_mean
            As for `ColumnPartition`. With no factors, columns are taken as they are.
        """
        counts = column_sums(samples)
        min_count = 0 if np.count_nonzero(counts) <= len(samples) else len(samples) / 2
        factors = np.ones(1) if factors is None else factors
        columns = ColumnPartition(np.flatnonzero(counts > min_count), factors, zero_mean)
        _, rest, levels = columns(samples)
        lengths = np.sqrt(_squared_lengths(rest, levels))
        nonzero = np.flatnonzero(lengths)
        lengths = lengths[nonzero]
        levels = levels[nonzero] / lengths
        rest = rest[nonzero]
        rest = with_values(rest, rest.data / np.repeat(lengths, np.diff(rest.indptr)))
        chosen, root = _independent_rows(_inner_products(rest, levels, rest.T.tocsr(), levels))
        return cls(columns, rest[chosen].T.tocsr(), levels[chosen], root)

    def __call__(self, samples: Sparse) -> Floats:
        """Return the dense coordinates of sparse `samples`, with a row for each."""
        width = len(self.columns.kept) + len(self.root) + 1
        if self.columns.zero_mean:
            width += 1
        coordinates = np.empty((len(samples), width))
        for part in batches(len(coordinates), max(BATCH_CELLS // width, 256)):
            kept, rest, levels = self.columns(samples[part])
            inside = self._solve(_inner_products(rest, levels, self.anchors, self.levels).T).T
            squared_lengths = _squared_lengths(rest, levels)
            outside = squared_lengths - squared_norms(inside)
            outside[outside <= ROUNDING * squared_lengths] = 0
            coordinates[part] = np.column_stack([kept, inside, np.sqrt(outside)])
        return coordinates

    def in_columns(self, directions: Floats, used: Ints) -> Floats:
        """Return `directions`, which are rows of coordinates, as rows over the `used` columns.

        The span must not be `zero_mean`.
        """
        n_kept = len(self.columns.kept)
        rows: Floats = (self.anchors[used] @ self._solve(directions[:, n_kept:-1].T, "T")).T
        rows[:, np.searchsorted(used, self.columns.kept)] = directions[:, :n_kept]
        return rows

    def _solve(self, right: Floats, transposed: str = "N") -> Floats:
        """Return root⁻¹·right, or root⁻ᵀ·right if `transposed` is "T"."""
        if not len(self.root):
            return right
        options = {"trans": transposed, "lower": True, "check_finite": False}
        return np.asarray(scipy.linalg.solve_triangular(self.root, right, **options))


def _squared_lengths(rest: Sparse, levels: Floats) -> Floats:
    """Return the squared length of each rest, less its level."""
    return np.maximum(row_sums(rest, rest.data**2) - levels**2, 0)


def _inner_products(rest: Sparse, levels: Floats, anchors: Sparse, anchor_levels: Floats) -> Floats:
    """Return the inner product of each rest with each anchor, both less their levels."""
    products = np.empty((len(rest), anchors.shape[1]))
    for part in batches(len(products), BATCH_CELLS // max(anchors.shape[1], 1)):
        products[part] = (rest[part] @ anchors).toarray() - np.outer(levels[part], anchor_levels)
    return products


def _independent_rows(gram: Floats) -> tuple[Ints, Floats]:
    """Return the rows that pivoted Cholesky picks to span all the others, and their factor."""
    if not len(gram):
        return np.arange(0), gram
    factor, order, rank, _ = scipy.linalg.lapack.dpstrf(gram.T, DEPENDENT, 1, overwrite_a=True)
    return order[:rank] - 1, np.asfortranarray(factor[:rank, :rank])
