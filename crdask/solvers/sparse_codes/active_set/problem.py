"""The scaled lasso problem, the arrays that receive its codes, and the limits of precision."""

import math
from typing import Any, NamedTuple

import numpy as np

from crdask.arrays import Bools, Floats, Ints
from crdask.solvers.lanes import aligned_zeros

# The machine epsilons of double and single precision.
EPS64 = 2.0**-52
EPS32 = 2.0**-23
# Past this ‖s‖₁ the atoms are too nearly dependent for a factor of ΨᵀΨ.
MAX_MAGNITUDE = 1e5
# The longest run of float64 on any processor, so that a solver can be sent to another machine.
LONGEST_RUN = 16


class Problem(NamedTuple):
    """A dictionary and its penalties, scaled so that ‖ψⱼ‖² + ridgeⱼ = 1.

    Attributes
    ----------
    atoms : (n, d)
        For the kernels, d must be a multiple of LONGEST_RUN.
    ridge, weight : (n,)
        Each atom's l2 penalty, and the weight of its l1 penalty.
    capacity
        The size of the largest support that there is room for.
    limit
        The method gives up on a support that is larger than this.
    """

    atoms: Floats
    ridge: Floats
    weight: Floats
    capacity: int
    limit: int


class Codes(NamedTuple):
    """Sparse codes, padded to one length.

    Attributes
    ----------
    size : (n_codes,)
        The number of atoms in each code.
    members, value : (n_codes, capacity)
        Code i has value[i, :size[i]] at the atoms members[i, :size[i]].
    solved : (n_codes,)
        Whether each code is certified as optimal, among the atoms that were searched.
    """

    size: Ints
    members: Ints
    value: Floats
    solved: Bools


def empty_codes(problem: Problem, n_codes: int) -> Codes:
    """Return `n_codes` codes of no atoms, with room for any support of the `problem`."""
    shape = (n_codes, problem.capacity)
    size = np.zeros(n_codes, np.int64)
    return Codes(size, np.empty(shape, np.int32), np.empty(shape), np.zeros(n_codes, bool))


def start_from(codes: Codes, rows: Ints, sources: Ints) -> None:
    """Copy some codes, as the starts of other searches.

    Parameters
    ----------
    codes
        The codes, which are changed in place.
    rows, sources
        The rows to overwrite, and those to copy.
    """
    longest = codes.size[sources].max(initial=0)
    codes.size[rows] = codes.size[sources]
    codes.members[rows, :longest] = codes.members[sources, :longest]
    codes.value[rows, :longest] = codes.value[sources, :longest]


def aligned(shape: tuple[int, ...], dtype: Any) -> Floats:
    """Return contiguous zeros of a `shape` and a `dtype` that start on a line of the cache."""
    size = math.prod(shape)
    return aligned_zeros(1, size, dtype)[0, :size].reshape(shape)


def round_up(length: int, unit: int) -> int:
    """Return the least multiple of `unit` that is at least `length`."""
    return length + -length % unit
