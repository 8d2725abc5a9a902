"""The compiled lasso under Huber's loss, for one query at a time.

In the lasso over [Ψ, I], the best error e for a code s is the residual u = z − Ψs, shrunk towards 0
by the level. What remains is to minimise

    Σⱼ huber(uⱼ) + Σₖ penaltyₖ·|sₖ|,

where huber(u) is u²/2 up to the level and linear beyond. An *inlier* is a feature whose residual is
within the level. Newton's method then has one unknown for each atom in use, however many features
are in error. The atoms have unit length.
"""

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.solvers.compiled import REORDER, inner, kernel

# The optimality conditions hold to this share of each penalty.
TOLERANCE = 1e-9
# While the atoms in use are this far from optimal, beside the last violator, no more are sought.
SETTLED_SHARE = 0.1
# At most this many violators enter at once.
N_ENTERING = 8
# This is added to the Hessian's diagonal, since few inliers leave it singular.
DAMPING = 1e-12
# An optimum counts as the only one if no other atom or feature is within this share of entering,
# and the Hessian's least eigenvalue is above it.
MARGIN = 1e-7
MAX_STEPS = 1000
MAX_LINE_STEPS = 100


@kernel
def huber_lasso(
    atoms: Floats, penalties: Floats, query: Floats, level: float, capacity: int
) -> tuple[bool, Ints, Floats, Floats]:
    """Find the optimal code of a query, by Newton steps over a changing set of atoms.

    Parameters
    ----------
    atoms : (n, d)
        Rows of unit length.
    penalties : (n,)
        Each atom's l1 penalty.
    query : (d,)
    level
        Where the loss turns from quadratic to linear.
    capacity
        The search gives up on a code that needs more atoms than this.

    Returns
    -------
    solved
        Whether the code is optimal, and the only optimal one.
    members, values
        The atoms in use, and their coefficients.
    residual : (d,)
        z − Ψs.
    """
    members = np.empty(0, np.int64)
    signs = np.empty(0)
    values = np.empty(0)
    rows = _rows(atoms, members)
    residual = query.copy()
    pull = np.empty_like(query)
    settled = TOLERANCE
    for _ in range(MAX_STEPS):
        for j in range(len(query)):
            pull[j] = min(max(residual[j], -level), level)
        gradient, error = _gradient(rows, pull, penalties, members, signs)
        if error <= settled:
            entering, entering_signs, worst = _violators(atoms, pull, penalties, members)
            if not len(entering) and error <= TOLERANCE:
                solved = worst < -MARGIN and _is_determined(rows, residual, level)
                return solved, members, values, residual
            if len(members) + len(entering) > capacity:
                break
            settled = max(TOLERANCE, SETTLED_SHARE * min(worst, error if error else worst))
            members = np.concatenate((members, entering))
            signs = np.concatenate((signs, entering_signs))
            values = np.concatenate((values, np.zeros(len(entering))))
            rows = _rows(atoms, members)
            gradient, error = _gradient(rows, pull, penalties, members, signs)
        kept = _newton_step(rows, gradient, signs, level, values, residual)
        if len(kept) < len(members):
            members, signs, values, rows = (
                members[kept],
                signs[kept],
                values[kept],
                _rows(rows, kept),
            )
    return False, members, values, residual


@kernel
def _rows(table: Floats, indices: Ints) -> Floats:
    """Return table[indices], several times as fast as Numba's own indexing."""
    rows = np.empty((len(indices), table.shape[1]))
    for i, index in enumerate(indices):
        for j in range(table.shape[1]):
            rows[i, j] = table[index, j]
    return rows


@kernel
def _gradient(
    rows: Floats, pull: Floats, penalties: Floats, members: Ints, signs: Floats
) -> tuple[Floats, float]:
    """Return the downhill gradient over the members, and its largest share of a penalty.

    `rows` are the members' atoms, and `pull` is the residual clipped to the level.
    """
    gradient = rows @ pull
    error = 0.0
    for i, member in enumerate(members):
        gradient[i] -= signs[i] * penalties[member]
        error = max(error, abs(gradient[i]) / penalties[member])
    return gradient, error


@kernel
def _violators(
    atoms: Floats, pull: Floats, penalties: Floats, members: Ints
) -> tuple[Ints, Floats, float]:
    """Return the atoms that should enter, their signs, and the greatest violation.

    A violation is the share by which an atom's correlation with `pull` exceeds its penalty.
    """
    correlations = atoms @ pull
    violations = np.abs(correlations) / penalties - 1
    for member in members:
        violations[member] = -np.inf
    worst = violations.max()
    entering = np.empty(N_ENTERING, np.int64)
    count = 0
    while count < N_ENTERING and violations.max() > TOLERANCE:
        entering[count] = violations.argmax()
        violations[entering[count]] = -np.inf
        count += 1
    return entering[:count], np.sign(correlations[entering[:count]]), worst


@kernel
def _hessian(rows: Floats, residual: Floats, level: float) -> Floats:
    """Return the Gram matrix of the `rows` over the inliers."""
    inliers = np.empty(len(residual), np.uint32)
    count = 0
    for j in range(len(residual)):  # without a branch, which could not be predicted
        inliers[count] = j
        count += abs(residual[j]) < level
    parts = np.empty((len(rows), count))
    for i in range(len(rows)):
        for j in range(count):
            parts[i, j] = rows[i, inliers[j]]
    return parts @ parts.T


@kernel
def _is_determined(rows: Floats, residual: Floats, level: float) -> bool:
    """Return whether the features that are clearly inliers fix every coefficient."""
    if not len(rows):
        return True
    return bool(np.linalg.eigvalsh(_hessian(rows, residual, level * (1 - MARGIN)))[0] > MARGIN)


@kernel
def _newton_step(
    rows: Floats, gradient: Floats, signs: Floats, level: float, values: Floats, residual: Floats
) -> Ints:
    """Lower the objective in place, and return the indices of the members that remain.

    The step ends where the objective is least, or where a coefficient reaches 0 and leaves.
    """
    hessian = _hessian(rows, residual, level)
    for i in range(len(rows)):
        hessian[i, i] += DAMPING
    # A member at 0 that the step would take the wrong way leaves at once, with no new Hessian.
    while True:
        direction = np.linalg.solve(hessian, gradient)
        longest, blocker = _first_zero(values, signs, direction)
        if longest > 0:
            break
        hessian[blocker] = 0.0
        hessian[:, blocker] = 0.0
        hessian[blocker, blocker] = 1.0
        gradient[blocker] = 0.0
    change = direction @ rows
    length = _line_search(residual, change, level, float(gradient @ direction), longest)
    for j in range(len(residual)):
        residual[j] -= length * change[j]
    for i in range(len(values)):
        values[i] += length * direction[i]
    if blocker >= 0 and length == longest:
        values[blocker] = 0.0
    return np.flatnonzero(values * signs > 0)


@inner
def _first_zero(values: Floats, signs: Floats, direction: Floats) -> tuple[float, int]:
    """Return the share of a step at which a coefficient first is 0, and its index; or 1 and −1."""
    longest = 1.0
    blocker = -1
    for i in range(len(values)):
        if signs[i] * (values[i] + longest * direction[i]) < 0:
            longest = -values[i] / direction[i]
            blocker = i
    return longest, blocker


@kernel(fastmath=REORDER)
def _line_search(
    residual: Floats, change: Floats, level: float, descent: float, longest: float
) -> float:
    """Return a length up to `longest` near which the objective along a step is least.

    The residual falls by length · `change`, and the objective's slope at length 0 is −`descent`.
    That slope rises piecewise linearly, so its root is found by Newton's method within a bracket.
    """
    low = 0.0
    high = length = longest
    for _ in range(MAX_LINE_STEPS):
        slope = -descent
        curvature = 0.0
        for j in range(len(residual)):
            moved = residual[j] - length * change[j]
            before = min(max(residual[j], -level), level)
            slope += (before - min(max(moved, -level), level)) * change[j]
            curvature += change[j] * change[j] if abs(moved) < level else 0.0
        if abs(slope) <= 1e-3 * descent or (slope < 0 and length == longest):
            return length
        if slope < 0:
            low = length
        else:
            high = length
        length -= slope / curvature
        if not low < length < high:
            length = (low + high) / 2 if low else high / 16
    return low
