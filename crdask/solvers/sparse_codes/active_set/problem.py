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
    """Atoms (n, d) with ‖ψⱼ‖² + ridgeⱼ = 1, and their penalties (n,).

    No support is larger than `capacity`, and the method gives up on one larger than `limit`.
    """

    atoms: Floats
    ridge: Floats
    weight: Floats
    capacity: int
    limit: int


class Codes(NamedTuple):
    """Row i has value[i, :size[i]] at the atoms members[i, :size[i]]."""

    size: Ints
    members: Ints
    value: Floats
