"""The check of the optimality conditions, and the search for the atoms that violate them most."""

from typing import NamedTuple

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.solvers.compiled import inner
from crdask.solvers.lanes import (
    SINGLES,
    address,
    aligned_zeros,
    filled,
    larger,
    largest,
    load,
    store,
    with_indices,
)
from crdask.solvers.sparse_codes.active_set.linear_algebra import correlate, subtract_code
from crdask.solvers.sparse_codes.active_set.problem import Problem
from crdask.solvers.sparse_codes.active_set.support import Support

# One pass over the atoms nominates this many.
N_NOMINEES = 32
# The violation that is recorded for an atom in use, which is below any threshold.
IN_USE = -1e30


class Scan(NamedTuple):
    """The addresses of the problem in double precision, and of the work space to check a code.

    Attributes
    ----------
    atoms, d
        The atoms, one after another, and the length of each.
    ridge, weight : (n,)
        As in `Problem`.
    residual : (d,)
        The residual z − Ψs, as last computed.
    correlations
        Room for the correlations of the members, or of a pool.
    violations
        By how much each atom of a pool violates optimality, in float32.
    nominees : (N_NOMINEES,)
        The keys that `nominate` makes.
    """

    atoms: Floats
    d: int
    ridge: Floats
    weight: Floats
    residual: Floats
    correlations: Floats
    violations: Floats
    nominees: Floats


def scan_arrays(problem: Problem, n_pool: int) -> tuple[Floats, Floats]:
    """Allocate the work space to scan `n_pool` atoms of the `problem`; see `as_scan`."""
    length = max(n_pool, problem.capacity) + 2 * N_NOMINEES
    doubles = aligned_zeros(1, problem.atoms.shape[1] + length, np.float64)
    return doubles, aligned_zeros(1, length, np.float32)


@inner
def as_scan(arrays: tuple[Floats, Floats], problem: Problem) -> Scan:
    """Return the scan of the `problem` that lives in the `arrays` of `scan_arrays`."""
    doubles, singles = arrays
    d = problem.atoms.shape[1]
    return Scan(
        address(problem.atoms, 0),
        d,
        address(problem.ridge, 0),
        address(problem.weight, 0),
        address(doubles, 0),
        address(doubles, d),
        address(singles, N_NOMINEES),
        address(singles, 0),
    )


@inner
def update_residual(scan: Scan, query: Floats, members: Ints, n: int, code: Floats) -> None:
    """Compute scan.residual.

    Parameters
    ----------
    scan, query
        The atoms, and the (d,) query.
    members, n, code
        The atoms in use, their number, and their coefficients in float64, which zeros must follow.
    """
    subtract_code(query, scan.atoms, scan.d, members, n, code, scan.residual)


@inner
def optimality_errors(scan: Scan, support: Support, code: Floats, level: float) -> float:
    """Write the members' errors in the optimality conditions, and return the largest.

    Parameters
    ----------
    scan
        The problem, with the code's residual.
    support, code
        The atoms in use, and their coefficients in float64. support.column receives the errors.
    level
        The factor on the weighted l1 penalty.
    """
    n = support.size[0]
    correlate(scan.atoms, scan.d, support.members, n, scan.residual, scan.correlations)
    worst = 0.0
    for i in range(n):
        atom = support.members[i]
        error = scan.correlations[i] - scan.ridge[atom] * code[i]
        error -= level * scan.weight[atom] * support.sign[i]
        support.column[i] = error
        worst = max(worst, abs(error))
    return worst


@inner
def nominate(scan: Scan, n: int) -> int:
    """Deal the first `n` atoms of a `scan` into buckets, and nominate each one's worst violator.

    A nominee is a violation with the atom's index in its lowest bits, so that one maximum finds
    both, with no sort. The result is the mask of those bits. `n` is a multiple of N_NOMINEES.
    """
    mask = N_NOMINEES - 1
    while mask < n - 1:
        mask = 2 * mask + 1
    for bucket in range(0, N_NOMINEES, SINGLES):
        best = filled(scan.nominees, 0.0)
        for first in range(bucket, n, N_NOMINEES):
            best = larger(with_indices(load(scan.violations, first), first, mask), best)
        store(scan.nominees, bucket, best)
    return mask


@inner
def next_nominee(scan: Scan, mask: int, threshold: float) -> int:
    """Take the worst violator from the nominees, and return its index in the pool, or −1.

    Parameters
    ----------
    scan
        The nominees and their violations.
    mask
        The result of `nominate`.
    threshold
        The result is −1 unless the violation is above this.
    """
    best = largest(larger(load(scan.nominees, 0), load(scan.nominees, N_NOMINEES - SINGLES)))
    index = np.float32(best).view(np.int32) & mask
    scan.nominees[index & (N_NOMINEES - 1)] = 0.0
    return int(index) if best > 0 and scan.violations[index] > threshold else -1
