"""The atoms in use, their coefficients, and the inverse of their Gram matrix in factored form.

The inverse is Σᵢ scaleᵢ uᵢuᵢᵀ. Row uᵢ holds the combination of the atoms before slot i that is
nearest to atom i, and then −1; and 1 / scaleᵢ is the atom's squared distance from that combination.
A new atom therefore only adds a row. The rows are applied in whole runs, which is several times as
fast as a triangular solve, and unlike an explicit inverse they stay accurate in single precision.
"""

from typing import Any, NamedTuple

import numpy as np

from crdask.arrays import Bools, Floats, Ints
from crdask.solvers.compiled import inner
from crdask.solvers.lanes import (
    SINGLES,
    address,
    aligned_zeros,
    filled,
    load,
    load_without,
    plus,
    run_length,
    store,
    summed,
    times,
)
from crdask.solvers.sparse_codes.active_set.problem import Codes, Problem

# The vectors of a support that lie before the rows of its factor.
N_VECTORS = 5


class Support(NamedTuple):
    """The addresses of a code in the making, in single or in double precision.

    An atom's *slot* is its index in `members`. Only the first size[0] slots are in use. Past them,
    `members` holds valid indices, `column` finite numbers, and the other vectors zeros.

    Attributes
    ----------
    size : (1,)
        The number of atoms in use.
    members, sign, value
        Each slot's atom, the sign that its coefficient must keep, and that coefficient.
    column, direction
        The right-hand side of a linear system, and its solution.
    scale, factor, stride
        The inverse of ΨᵀΨ + diag(ridge) over those atoms. Row i starts at factor[i · stride].
    in_use : (n,)
        Whether each atom of the dictionary is a member.
    capacity
        The number of slots.
    """

    size: Ints
    members: Ints
    sign: Floats
    value: Floats
    column: Floats
    direction: Floats
    scale: Floats
    factor: Floats
    stride: int
    in_use: Bools
    capacity: int


def support_arrays(problem: Problem, dtype: Any) -> tuple[Floats, Ints, Bools]:
    """Allocate an empty support for the `problem` in the precision `dtype`; see `as_support`."""
    width = problem.capacity + SINGLES + 1
    numbers = aligned_zeros(N_VECTORS + problem.capacity + 3, width, dtype)
    return numbers, np.zeros(1 + width, np.int32), np.zeros(len(problem.atoms), np.uint8)


@inner
def as_support(arrays: tuple[Floats, Ints, Bools], capacity: int) -> Support:
    """Return the support that lives in the `arrays` of `support_arrays`, with `capacity` slots."""
    numbers, integers, in_use = arrays
    stride = numbers.shape[1]
    return Support(
        address(integers, 0),
        address(integers, 1),
        address(numbers, 0),
        address(numbers, stride),
        address(numbers, 2 * stride),
        address(numbers, 3 * stride),
        address(numbers, 4 * stride),
        address(numbers, N_VECTORS * stride),
        stride,
        address(in_use, 0),
        capacity,
    )


@inner
def solve(support: Support) -> float:
    """Set `support`.direction to the inverse times support.column, and return their dot product."""
    n = support.size[0]
    column = support.column
    direction = support.direction
    scale = support.scale
    stride = support.stride
    run = run_length(column)
    zeros = filled(column, 0.0)
    for j in range(0, n + 1, run):
        store(direction, j, zeros)
    product = 0.0
    for i in range(0, n, 4):
        first = address(support.factor, i * stride)
        second = address(first, stride)
        third = address(second, stride)
        fourth = address(third, stride)
        a = b = c = d = zeros
        for j in range(0, i + 4, run):
            lanes = load(column, j)
            a = plus(a, times(lanes, load(first, j)))
            b = plus(b, times(lanes, load(second, j)))
            c = plus(c, times(lanes, load(third, j)))
            d = plus(d, times(lanes, load(fourth, j)))
        w, x, y, z = summed(a), summed(b), summed(c), summed(d)
        p, q, r, s = w * scale[i], x * scale[i + 1], y * scale[i + 2], z * scale[i + 3]
        product += p * w + q * x + r * y + s * z
        for j in range(0, i + 4, run):
            total = plus(times(p, load(first, j)), times(q, load(second, j)))
            total = plus(plus(total, times(r, load(third, j))), times(s, load(fourth, j)))
            store(direction, j, plus(load(direction, j), total))
    return product


@inner
def extend_factor(support: Support, pivot: float) -> None:
    """Give the next slot of the `support` a row of the factor, and count that slot as in use.

    support.direction must be the combination of the others that is nearest to the slot's atom, and
    `pivot` the squared distance between the two. The direction becomes the new row.
    """
    n = support.size[0]
    direction = support.direction
    row = address(support.factor, n * support.stride)
    for j in range(0, n + 1, run_length(row)):
        store(row, j, load(direction, j))
    row[n] = -1.0
    support.scale[n] = 1 / pivot
    support.size[0] = n + 1
    support.in_use[support.members[n]] = True


@inner
def drop(support: Support, slot: int) -> float:
    """Remove the atom in a `slot` from the `support`, and return the fall in column·direction.

    support.direction becomes the solution of the smaller system, and support.column is overwritten.
    The later rows each lose their part along that atom, while `carried` sums up the inverse's
    column for it, whose own entry is `diagonal`.
    """
    n = support.size[0]
    members = support.members
    scale = support.scale
    direction = support.direction
    carried = support.column
    run = run_length(carried)
    row = address(support.factor, slot * support.stride)
    diagonal = float(scale[slot])
    for j in range(0, n, run):
        store(carried, j, times(-diagonal, load_without(row, j, slot)))
    support.in_use[members[slot]] = False
    for i in range(slot + 1, n):
        below = address(row, support.stride)
        entry = below[slot]
        loss = -entry / diagonal
        gain = scale[i] * entry
        grown = diagonal + gain * entry
        scale[i - 1] = scale[i] * diagonal / grown
        members[i - 1] = members[i]
        for j in range(0, i, run):
            lanes = load_without(below, j, slot)
            so_far = load(carried, j)
            store(row, j, plus(lanes, times(loss, so_far)))
            store(carried, j, plus(so_far, times(gain, lanes)))
        diagonal = grown
        row = below
    removed = direction[slot]
    share = -removed / diagonal
    for j in range(0, n, run):
        store(row, j, filled(row, 0.0))
        store(direction, j, plus(load_without(direction, j, slot), times(share, load(carried, j))))
        store(support.sign, j, load_without(support.sign, j, slot))
        store(support.value, j, load_without(support.value, j, slot))
    support.size[0] = n - 1
    return float(-share * removed)


@inner
def clear(support: Support) -> None:
    """Remove every atom from the `support`, and whatever a failed search left in its vectors."""
    zeros = filled(support.factor, 0.0)
    run = run_length(support.factor)
    for i in range(support.size[0]):
        support.in_use[support.members[i]] = False
        for j in range(0, i + 1, run):
            store(support.factor, i * support.stride + j, zeros)
    for j in range(0, N_VECTORS * support.stride, run):
        store(support.sign, j, zeros)  # and the vectors that follow it
    support.size[0] = 0


@inner
def record(support: Support, value: Floats, solved: bool, codes: Codes, row: int) -> None:
    """Write a code.

    Parameters
    ----------
    support, value
        The code's atoms, and their coefficients in float64.
    solved
        Whether the code is certified.
    codes, row
        Where to write it.
    """
    codes.size[row] = support.size[0]
    codes.solved[row] = solved
    first = row * codes.members.shape[1]
    members = address(codes.members, first)
    coefficients = address(codes.value, first)
    for i in range(support.size[0]):
        members[i] = support.members[i]
        coefficients[i] = value[i]
