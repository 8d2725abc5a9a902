"""Uncentred principal axes, by the cheapest decomposition that is accurate enough."""

from dataclasses import dataclass

import numpy as np

from crdask.arrays import Floats

# A Gram matrix's eigenvalues carry an error near 1e-16 of the largest, so those above this
# share of it are good to seven digits.
RESOLVED = 1e-9


@dataclass(frozen=True, eq=False)
class Axes:
    """The eigenvalues (rank,), descending, and eigenvectors (n_features, rank) of rowsᵀrows."""

    values: Floats
    vectors: Floats

    def rows(self) -> Floats:
        """(rank, n_features): as few rows as have the same rowsᵀrows."""
        return np.asarray((self.vectors * np.sqrt(self.values)).T)

    def resolves(self, rank: int | None = None, eps: float = 0.0) -> bool:
        """Whether the leading `rank` values, each raised by `eps`, stand clear of rounding."""
        leading = self.values[:rank]
        return not len(leading) or bool(leading[-1] + eps > RESOLVED * leading[0])


def descending_eigh(gram: Floats) -> Axes:
    values, vectors = np.linalg.eigh(gram)
    return Axes(np.maximum(values[::-1], 0), np.ascontiguousarray(vectors[:, ::-1]))


def exact_axes(rows: Floats, n_samples: int = 0) -> Axes:
    """The axes of the rows' numerical span, with the cut-off of `numpy.linalg.matrix_rank`.

    n_samples : how many the rows stand in for, and so carry the rounding of.
    """
    compact = np.linalg.qr(rows, mode="r") if len(rows) > rows.shape[1] else rows
    _, singular, vectors = np.linalg.svd(compact, full_matrices=False)
    kept = singular > singular.max(initial=0) * max(n_samples, *rows.shape) * np.finfo(float).eps
    return Axes(singular[kept] ** 2, vectors[kept].T)


def quick_axes(rows: Floats, n_samples: int = 0) -> Axes:
    """The axes from the smaller Gram matrix. Check `resolves` before trusting the last ones."""
    if len(rows) >= rows.shape[1]:
        return descending_eigh(rows.T @ rows)
    dual = descending_eigh(rows @ rows.T)
    if not dual.resolves():
        return exact_axes(rows, n_samples)
    return Axes(dual.values, rows.T @ (dual.vectors / np.sqrt(dual.values)))
