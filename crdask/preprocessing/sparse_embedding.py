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
    if (cells := n_samples * min(n_samples, n_used)) > thresholds.MAX_SPAN_CELLS:
        raise InputError(
            f"{n_samples:,} sparse training samples that use up to {n_used:,} features need a "
            f"dense dictionary of {8 * cells / 1e9:.1f} GB, past the limit of "
            f"{8 * thresholds.MAX_SPAN_CELLS / 1e9:.1f} GB; {hint}"
        )


@dataclass(frozen=True, eq=False)
class Columns:
    """Parts a sample into the columns that are `kept` as coordinates, and the sparse rest.

    factors : what each column is multiplied by first.
    zero_mean : whether each sample then loses its own mean. The rest is centred on its own
        mean, within its products, and one more coordinate holds the difference of the two.
    """

    kept: Ints
    factors: Floats
    zero_mean: bool

    def __call__(self, samples: Sparse) -> tuple[Floats, Sparse, Floats]:
        """The coordinates, the rest, and the rest's part along the constant vector if it goes."""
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
    """A sample's kept columns, its rest in a basis of the training rests, and the length left over.

    anchors : sparse (n_features, rank), independent training rests at unit length.
    levels : theirs, as `Columns` gives them.
    root : the lower Cholesky factor of their Gram matrix.
    """

    columns: Columns
    anchors: Sparse
    levels: Floats
    root: Floats

    @classmethod
    def fitted(
        cls, samples: Sparse, factors: Floats | None = None, zero_mean: bool = False
    ) -> "Span":
        """The used columns are all kept if they are no more than the samples.

        Those that are mostly filled always are: a large mean would cost the Gram matrix its digits.
        """
        counts = column_sums(samples)
        least = 0 if np.count_nonzero(counts) <= len(samples) else len(samples) / 2
        factors = np.ones(1) if factors is None else factors
        columns = Columns(np.flatnonzero(counts > least), factors, zero_mean)
        _, rest, levels = columns(samples)
        lengths = np.sqrt(_energies(rest, levels))
        some = np.flatnonzero(lengths)
        rest, levels, lengths = rest[some], levels[some] / lengths[some], lengths[some]
        rest = with_values(rest, rest.data / np.repeat(lengths, np.diff(rest.indptr)))
        chosen, root = _independent(_products(rest, levels, rest.T.tocsr(), levels))
        return cls(columns, rest[chosen].T.tocsr(), levels[chosen], root)

    def __call__(self, samples: Sparse) -> Floats:
        width = len(self.columns.kept) + self.columns.zero_mean + len(self.root) + 1
        found = np.empty((len(samples), width))
        for part in batches(len(found), max(BATCH_CELLS // width, 256)):
            kept, rest, levels = self.columns(samples[part])
            inside = self._solve(_products(rest, levels, self.anchors, self.levels).T).T
            whole = _energies(rest, levels)
            outside = whole - squared_norms(inside)
            outside[outside <= ROUNDING * whole] = 0
            found[part] = np.column_stack([kept, inside, np.sqrt(outside)])
        return found

    def in_columns(self, directions: Floats, used: Ints) -> Floats:
        """Rows of coordinates as rows over the `used` columns, where no mean was taken out."""
        n_kept = len(self.columns.kept)
        found: Floats = (self.anchors[used] @ self._solve(directions[:, n_kept:-1].T, "T")).T
        found[:, np.searchsorted(used, self.columns.kept)] = directions[:, :n_kept]
        return found

    def _solve(self, right: Floats, transposed: str = "N") -> Floats:
        if not len(self.root):
            return right
        options = {"trans": transposed, "lower": True, "check_finite": False}
        return np.asarray(scipy.linalg.solve_triangular(self.root, right, **options))


def _energies(rest: Sparse, levels: Floats) -> Floats:
    return np.maximum(row_sums(rest, rest.data**2) - levels**2, 0)


def _products(rest: Sparse, levels: Floats, anchors: Sparse, their_levels: Floats) -> Floats:
    found = np.empty((len(rest), anchors.shape[1]))
    for part in batches(len(found), BATCH_CELLS // max(anchors.shape[1], 1)):
        found[part] = (rest[part] @ anchors).toarray() - np.outer(levels[part], their_levels)
    return found


def _independent(gram: Floats) -> tuple[Ints, Floats]:
    """The rows that pivoted Cholesky picks to span all the others, and their factor."""
    if not len(gram):
        return np.arange(0), gram
    factor, order, rank, _ = scipy.linalg.lapack.dpstrf(gram.T, DEPENDENT, 1, overwrite_a=True)
    return order[:rank] - 1, np.asfortranarray(factor[:rank, :rank])
