"""The Cholesky factor of a regularised Gram matrix, which also serves every fold of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from crdask.arrays import Bools, Floats, Ints, batches

# The condition number is at most the trace over eps, so results keep about nine digits.
MIN_EPS_SHARE = 1e-7
STRIP_ROWS = 512


def well_conditioned(trace: float, eps: float) -> bool:
    """Return whether a Gram matrix of this `trace`, plus `eps`·I, can be inverted directly."""
    return eps > MIN_EPS_SHARE * trace


@dataclass(frozen=True, eq=False)
class Factor:
    """The lower triangular L with LLᵀ = K + eps·I, for a Gram matrix K.

    Let P be the inverse of K + eps·I, and F a set of samples that a fold leaves out. The inverse
    without F is P − P[:, F]·P[F, F]⁻¹·P[F, :], in which the rows and columns F are zero.
    """

    lower: Floats

    @classmethod
    def of(cls, gram: Floats, eps: float = 0.0) -> "Factor":
        """Return the factor of `gram` + `eps`·I.

        Only the upper triangle of `gram` is read, and the array is overwritten.
        """
        gram.flat[:: len(gram) + 1] += eps
        lower, failed = scipy.linalg.lapack.dpotrf(gram.T, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError(
                f"eps={eps:g} is too small for training samples that are so nearly dependent; use "
                "a larger eps"
            )
        return cls(lower)

    @cached_property
    def root(self) -> Floats:
        """The matrix L⁻¹, for which P = rootᵀ·root."""
        if not len(self.lower):
            return self.lower
        return np.asarray(scipy.linalg.lapack.dtrtri(self.lower, lower=True)[0])

    @cached_property
    def inverse(self) -> Floats:
        """The matrix P = (K + eps·I)⁻¹."""
        triangle, _ = scipy.linalg.lapack.dpotri(self.lower, lower=True)
        return np.asarray(triangle + np.tril(triangle, -1).T)

    def solve(self, targets: Floats) -> Floats:
        """Return P·`targets`."""
        return np.asarray(scipy.linalg.cho_solve((self.lower, True), targets, check_finite=False))

    def solution_without(self, left_out: Bools, solution: Floats) -> Floats:
        """Return what a `solution` of the whole system becomes without the samples `left_out`."""
        block = self._inverse_block(np.flatnonzero(left_out))
        correction = np.zeros_like(solution)
        correction[left_out] = Factor.of(block).solve(solution[left_out])
        return np.asarray((solution - self.solve(correction)) * ~left_out[:, None])

    def inverse_without(self, left_out: Bools) -> Floats:
        """Return the inverse without the samples `left_out`, whose rows and columns are zero."""
        rows = self.inverse[left_out]
        rows = Factor.of(rows.compress(left_out, axis=1)).root @ rows
        inverse: Floats = self.inverse - rows.T @ rows
        inverse[left_out] = 0
        inverse[:, left_out] = 0
        return inverse

    def _inverse_block(self, indices: Ints) -> Floats:
        """Return P[F, F] for ascending indices F, from strips that skip most zeros of the root."""
        block = np.zeros((len(indices), len(indices)))
        for strip in batches(len(self.root), STRIP_ROWS):
            count = np.searchsorted(indices, strip.stop)
            rows = self.root.T[indices[:count], strip]
            block[:count, :count] += rows @ rows.T
        return block
