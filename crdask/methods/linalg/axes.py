"""Uncentred principal axes, by the cheapest decomposition that is accurate enough."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from crdask.arrays import Array, Floats, batches

# A Gram matrix's eigenvalues carry an error near 1e-16 of the largest, so those above this
# share of it are good to seven digits.
RESOLVED = 1e-9
# An eigenvalue below this share of the largest is taken to be rounding error.
NEGLIGIBLE = 1e-13
MOMENT_BATCH_ROWS = 4096


@dataclass(frozen=True, eq=False)
class Axes:
    """The principal axes of some rows X, which are the eigenvectors of XᵀX.

    Attributes
    ----------
    values : (rank,)
        The eigenvalues, in descending order.
    vectors : (n_features, rank)
        The eigenvectors, as columns.
    """

    values: Floats
    vectors: Floats

    @classmethod
    def from_dual(cls, dual: "Axes", rows: Floats) -> "Axes":
        """Return the axes of `rows` X from `dual`, the eigenvectors of XXᵀ with positive values."""
        return cls(dual.values, rows.T @ (dual.vectors / np.sqrt(dual.values)))

    def rows(self) -> Floats:
        """Return the fewest rows that have the same XᵀX, as (rank, n_features)."""
        return np.asarray((self.vectors * np.sqrt(self.values)).T)

    def leading(self, count: int) -> "Axes":
        """Return the first `count` axes, less any whose value is only rounding error."""
        count = min(count, int((self.values > NEGLIGIBLE * self.values[0]).sum()))
        return Axes(self.values[:count], self.vectors[:, :count])

    def resolves(self, rank: int | None = None, eps: float = 0.0) -> bool:
        """Return whether the first `rank` values, each plus `eps`, are well above rounding."""
        leading = self.values[:rank]
        return not len(leading) or bool(leading[-1] + eps > RESOLVED * leading[0])


def descending_eigh(gram: Floats) -> Axes:
    """Return the eigenvectors of the symmetric matrix `gram`, with negative values raised to 0."""
    values, vectors = np.linalg.eigh(gram)
    return Axes(np.maximum(values[::-1], 0), np.ascontiguousarray(vectors[:, ::-1]))


def exact_axes(rows: Floats, n_samples: int = 0) -> Axes:
    """Return the axes of the rows' numerical span, by a singular value decomposition.

    The cut-off is that of `numpy.linalg.matrix_rank`. If `rows` summarise a larger set of
    `n_samples`, they carry its rounding error, and the cut-off rises to match.
    """
    compact = np.linalg.qr(rows, mode="r") if len(rows) > rows.shape[1] else rows
    _, singular, vectors = np.linalg.svd(compact, full_matrices=False)
    kept = singular > singular.max(initial=0) * max(n_samples, *rows.shape) * np.finfo(float).eps
    return Axes(singular[kept] ** 2, vectors[kept].T)


def quick_axes(rows: Floats, n_samples: int = 0) -> Axes:
    """Return the axes of `rows`, from the smaller of their two Gram matrices.

    Check `Axes.resolves` before trusting the last axes. `n_samples` is passed to `exact_axes`,
    which takes over if a few wide rows are nearly dependent.
    """
    if len(rows) >= rows.shape[1]:
        return descending_eigh(rows.T @ rows)
    dual = descending_eigh(rows @ rows.T)
    if not dual.resolves():
        return exact_axes(rows, n_samples)
    return Axes.from_dual(dual, rows)


def leading_axes(samples: Array, prepare: Callable[[Array], Floats], count: int) -> Axes:
    """Return the leading axes of the prepared samples, less any that are only rounding error.

    Parameters
    ----------
    samples : (n_samples, n_features)
        The samples in any type. If they outnumber the features, they are prepared in batches.
    prepare
        Turns some of the samples into rows of floats, for example by centring them.
    count
        The most axes to return.
    """
    if len(samples) < samples.shape[1]:
        rows = prepare(samples)
        return Axes.from_dual(descending_eigh(rows @ rows.T).leading(count), rows)
    moment = np.zeros((samples.shape[1],) * 2)
    for batch in batches(len(samples), MOMENT_BATCH_ROWS):
        rows = prepare(samples[batch])
        moment += rows.T @ rows
    return descending_eigh(moment).leading(count)
