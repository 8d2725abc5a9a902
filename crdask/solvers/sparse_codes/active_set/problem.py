"""The scaled lasso problem, the arrays that receive its codes, and the limits of precision."""

from typing import NamedTuple

from crdask.arrays import Floats, Ints

# The machine epsilons of double and single precision.
EPS64 = 2.0**-52
EPS32 = 2.0**-23
# Past this ‖s‖₁ the atoms are too nearly dependent for a factor of ΨᵀΨ.
MAX_MAGNITUDE = 1e5
# The size recorded for a code that could not be certified.
FAILED = -1


class Problem(NamedTuple):
    """A dictionary and its penalties, scaled so that ‖ψⱼ‖² + ridgeⱼ = 1.

    Attributes
    ----------
    atoms : (n, d)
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
        The number of atoms in each code, or FAILED.
    members, value : (n_codes, capacity)
        Code i has value[i, :size[i]] at the atoms members[i, :size[i]].
    """

    size: Ints
    members: Ints
    value: Floats
