"""The search on a sketch of the problem: its Gram matrix in single precision.

It is several times as fast as the search of `exact`, but its result is only a proposal, which
`homotopy` then certifies.
"""

from typing import NamedTuple

from crdask.arrays import Floats
from crdask.solvers.compiled import inner
from crdask.solvers.lanes import (
    LINE_BYTES,
    SINGLES,
    address,
    filled,
    gather,
    load,
    magnitudes,
    plus,
    prefetch,
    store,
    summed,
    times,
)
from crdask.solvers.sparse_codes.active_set.problem import EPS32
from crdask.solvers.sparse_codes.active_set.steps import code_magnitude, enter, settle
from crdask.solvers.sparse_codes.active_set.support import Support
from crdask.solvers.sparse_codes.active_set.tiles import TILE
from crdask.solvers.sparse_codes.active_set.violators import IN_USE, Scan, next_nominee, nominate

# The sketch is padded to a multiple of this many atoms, which is four runs on any processor.
BLOCK = 4 * TILE
# A nominee enters only if it still violates by this share of the pass's worst violation.
MIN_VIOLATION_SHARE = 0.05
# A pass ends once an atom has entered and this many nominees in a row have not.
PATIENCE = 4
# What `admit_sketched` returns if the sketch is too coarse.
FAILED = -1


class Sketch(NamedTuple):
    """The addresses of one query's problem in single precision, padded with zeros.

    Attributes
    ----------
    gram, stride
        ΨᵀΨ. Row j starts at gram[j · stride].
    weight, start
        The weights of the l1 penalty, and Ψᵀz.
    n
        The number of atoms, with the padding.
    """

    gram: Floats
    stride: int
    weight: Floats
    start: Floats
    n: int


@inner
def lower_level(sketch: Sketch, support: Support, fall: float) -> None:
    """Keep a code optimal among its own atoms while the level falls.

    Parameters
    ----------
    sketch, support
        The query's problem, and its code so far.
    fall
        The old level less the new one.
    """
    for j in range(0, support.size[0], SINGLES):
        weights = gather(sketch.weight, address(support.members, j), 1)
        store(support.column, j, times(fall, times(weights, load(support.sign, j))))
    settle(support)


@inner
def estimate_violations(sketch: Sketch, support: Support, level: float, out: Floats) -> None:
    """Estimate by how much every atom violates optimality.

    Parameters
    ----------
    sketch, support
        The query's problem, and its code so far.
    level
        The factor on the weighted l1 penalty.
    out
        The address that receives the violations. Those of atoms in use are IN_USE.
    """
    n = support.size[0]
    members = support.members
    for first in range(0, sketch.n, 4 * SINGLES):
        start = address(sketch.start, first)
        a, b = times(-1.0, load(start, 0)), times(-1.0, load(start, SINGLES))
        c, d = times(-1.0, load(start, 2 * SINGLES)), times(-1.0, load(start, 3 * SINGLES))
        for i in range(n):
            row = address(sketch.gram, members[i] * sketch.stride + first)
            value = support.value[i]
            a = plus(a, times(value, load(row, 0)))
            b = plus(b, times(value, load(row, SINGLES)))
            c = plus(c, times(value, load(row, 2 * SINGLES)))
            d = plus(d, times(value, load(row, 3 * SINGLES)))
        store(out, first, a)
        store(out, first + SINGLES, b)
        store(out, first + 2 * SINGLES, c)
        store(out, first + 3 * SINGLES, d)
        for j in range(first, first + 4 * SINGLES, SINGLES):
            store(out, j, plus(magnitudes(load(out, j)), times(-level, load(sketch.weight, j))))
    for i in range(n):
        out[members[i]] = IN_USE


@inner
def admit_sketched(sketch: Sketch, support: Support, scan: Scan, level: float) -> int:
    """Let in some of the atoms that the last `estimate_violations` showed as violators.

    Parameters
    ----------
    sketch, support, level
        As in `estimate_violations`.
    scan
        The work space that holds the violations.

    Returns
    -------
    int
        The number of atoms let in, or FAILED if the sketch is too coarse for one of them.
    """
    mask = nominate(scan, sketch.n)
    threshold = EPS32 / 2 * code_magnitude(support)
    admitted = misses = 0
    while misses < PATIENCE or not admitted:
        atom = next_nominee(scan, mask, threshold)
        if atom < 0:
            break
        threshold = max(threshold, MIN_VIOLATION_SHARE * scan.violations[atom])
        correlation = gather_products(sketch, support, atom)
        violation = abs(correlation) - level * scan.weight[atom]
        misses += 1
        if violation > threshold:
            for j in range(0, sketch.n, LINE_BYTES // 4):  # for the next estimate
                prefetch(sketch.gram, atom * sketch.stride + j)
            if not enter(support, atom, 1.0 if correlation > 0 else -1.0, violation, EPS32):
                return FAILED
            admitted += 1
            misses = 0
    return admitted


@inner
def gather_products(sketch: Sketch, support: Support, atom: int) -> float:
    """Put an atom's products with the members in support.column, and return its correlation.

    Parameters
    ----------
    sketch, support
        The query's problem, and its code so far.
    atom
        The index of an atom that is not in use.
    """
    explained = filled(sketch.gram, 0.0)
    for j in range(0, support.size[0], SINGLES):
        products = gather(address(sketch.gram, atom), address(support.members, j), sketch.stride)
        store(support.column, j, products)
        explained = plus(explained, times(products, load(support.value, j)))
    return float(sketch.start[atom] - summed(explained))
