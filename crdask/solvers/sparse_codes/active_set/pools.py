"""The choice of each query's next pool, from estimates of its correlations with all the atoms."""

import math

from crdask.arrays import Floats, Ints
from crdask.solvers.compiled import inner, kernel
from crdask.solvers.lanes import (
    SINGLES,
    above,
    address,
    filled,
    larger,
    largest,
    load,
    lowest_bit,
    magnitudes,
    plus,
    store,
    times,
)
from crdask.solvers.sparse_codes.active_set.problem import Codes

# A pool takes about h·ln(h) atoms, where h, the number of buckets, is at least this.
MIN_BUCKETS = 32


@kernel(allocates=False)
def shortlist(
    correlations: Floats,
    weight: Floats,
    levels: Floats,
    margins: Floats,
    codes: Codes,
    rows: Ints,
    pools: tuple[Ints, Ints],
    cuts: Floats,
) -> None:
    """Make each query's pool from its support and the worst violators.

    Parameters
    ----------
    correlations : (q or more, n or more)
        The estimates of Ψᵀr in float32, which are overwritten.
    weight : (n or more,)
        The weights of the l1 penalty in float32, which NaN pads to whole runs.
    levels, margins : (q,)
        Unless the least violation in a pool is above its margin, the pool takes in every atom down
        to minus the margin, which is every doubtful one.
    codes, rows
        The code of query i is row rows[i] of the codes.
    pools, cuts
        The arrays that receive the pools, as `exact.improve` takes them, and for each pool a bound
        on the estimated violations of all the other atoms.
    """
    listed, bounds = pools
    n = len(weight)
    size = 0
    for i in range(len(rows)):
        violations = address(correlations, i * correlations.shape[1])
        level = levels[i]
        for j in range(0, n, SINGLES):
            penalties = times(-level, load(weight, j))
            store(violations, j, plus(magnitudes(load(violations, j)), penalties))
        n_members = codes.size[rows[i]]
        bounds[i, 0] = size
        for slot in range(n_members):
            listed[size] = atom = codes.members[rows[i], slot]
            violations[atom] = math.nan
            size += 1
        least = _least_maximum(violations, n, max(MIN_BUCKETS, n_members))
        cut = least - margins[i] / 2 if least > margins[i] else min(least, -margins[i])
        for first in range(0, n, SINGLES):
            chosen = above(load(violations, first), cut)
            while chosen:
                listed[size] = first + lowest_bit(chosen)
                chosen &= chosen - 1
                size += 1
        bounds[i, 1] = size
        cuts[i] = cut


@inner
def _least_maximum(numbers: Floats, n: int, n_buckets: int) -> float:
    """Deal `n` numbers into buckets, and return the least of their maxima, which needs no sort.

    NaN is passed over.
    """
    step = n_buckets + -n_buckets % SINGLES
    least = math.inf
    for bucket in range(0, step, SINGLES):
        maxima = filled(numbers, -math.inf)
        for first in range(bucket, n, step):
            maxima = larger(load(numbers, first), maxima)
        least = min(least, -largest(times(-1.0, maxima)))
    return least
