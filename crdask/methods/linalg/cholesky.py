"""One Cholesky factor of a regularised Gram matrix, which serves the whole and every fold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from crdask.arrays import Bools, Floats, Ints, batches

# The condition number is at most the trace over eps, so results keep about nine digits.
MIN_EPS_SHARE = 1e-7
STRIP_ROWS = 512


def well_conditioned(trace: float, eps: float) -> bool:
    """Whether a Gram matrix of this trace, plus eps·I, can be inverted outright."""
    return eps > MIN_EPS_SHARE * trace


@dataclass(frozen=True, eq=False)
class Factor:
    """L with LLᵀ = K + eps·I. Below, P is the inverse of that, and F the rows that are `left` out.

    Without F, the inverse is P − P[:, F]·P[F, F]⁻¹·P[F, :], whose rows and columns F are zero.
    """

    lower: Floats

    @classmethod
    def of(cls, gram: Floats, eps: float = 0.0) -> "Factor":
        """Only the upper triangle of `gram` is read, and it is overwritten."""
        gram.flat[:: len(gram) + 1] += eps
        lower, failed = scipy.linalg.lapack.dpotrf(gram.T, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError(f"eps={eps:g} is too small for so singular a Gram matrix")
        return cls(lower)

    @cached_property
    def root(self) -> Floats:
        """L⁻¹, so that P = rootᵀ·root."""
        if not len(self.lower):
            return self.lower
        return np.asarray(scipy.linalg.lapack.dtrtri(self.lower, lower=True)[0])

    @cached_property
    def inverse(self) -> Floats:
        triangle, _ = scipy.linalg.lapack.dpotri(self.lower, lower=True)
        return np.asarray(triangle + np.tril(triangle, -1).T)

    def solve(self, right: Floats) -> Floats:
        return np.asarray(scipy.linalg.cho_solve((self.lower, True), right, check_finite=False))

    def solution_without(self, left: Bools, solution: Floats) -> Floats:
        """What a `solution` of the whole system becomes without F."""
        pull = np.zeros_like(solution)
        pull[left] = Factor.of(self._block(np.flatnonzero(left))).solve(solution[left])
        return np.asarray((solution - self.solve(pull)) * ~left[:, None])

    def _block(self, places: Ints) -> Floats:
        """P[F, F], from strips of the root that pass over most of its zeros."""
        block = np.zeros((len(places), len(places)))
        for strip in batches(len(self.root), STRIP_ROWS):
            count = np.searchsorted(places, strip.stop)
            rows = self.root.T[places[:count], strip]
            block[:count, :count] += rows @ rows.T
        return block

    def inverse_without(self, left: Bools) -> Floats:
        rows = self.inverse[left]
        rows = Factor.of(rows.compress(left, axis=1)).root @ rows
        inverse: Floats = self.inverse - rows.T @ rows
        inverse[left] = inverse[:, left] = 0
        return inverse
