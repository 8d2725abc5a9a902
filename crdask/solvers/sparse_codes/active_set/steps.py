"""The two steps of the search, in either precision: letting an atom in, and Newton's step."""

from crdask.solvers.compiled import inner
from crdask.solvers.lanes import above, load, lowest_bit, plus, run_length, store, times
from crdask.solvers.sparse_codes.active_set.linear_algebra import dot
from crdask.solvers.sparse_codes.active_set.problem import EPS64
from crdask.solvers.sparse_codes.active_set.support import Support, drop, extend_factor, solve

# The most that one step may spoil the correlations. A longer step follows a violation that is only
# noise, along atoms that depend on each other, and would ruin the code as a start for any search.
MAX_DRIFT = 1e-5


@inner
def enter(support: Support, atom: int, sign: float, violation: float, noise: float) -> bool:
    """Grow an atom's coefficient until its violation is gone, keeping the support optimal.

    An atom in the span of the support has no pivot, so it grows until it has pushed another out.

    Parameters
    ----------
    support
        The code. Its `column` must hold the atom's products with the members.
    atom, sign, violation
        The atom, the sign of its correlation with the residual, and by how much that is too large.
    noise
        The error of a product that is too great to overlook, or 0.

    Returns
    -------
    bool
        False if there is no room for the atom, or the noise hides its distance from the others.
    """
    pivot = safe_pivot(solve(support))
    value = 0.0
    while True:
        n = support.size[0]
        step = violation / (pivot if n < support.capacity else EPS64 * EPS64)
        share, blocker = _first_zero(support, -sign * step)
        if noise * share * step > MAX_DRIFT:
            return False
        if blocker < 0:
            break
        _move(support, -sign * share * step)
        pivot += drop(support, blocker)
        value += share * step
        violation *= 1 - share
    spread = 1 + dot(support.direction, support.direction, n)
    if n == support.capacity or not pivot > noise * spread:
        return False
    _move(support, -sign * step)
    support.members[n] = atom
    support.sign[n] = sign
    support.value[n] = sign * (value + step)
    extend_factor(support, pivot)
    return True


@inner
def settle(support: Support) -> None:
    """Cancel the gradient held in `support`.column by Newton steps, dropping atoms at zero."""
    solve(support)
    remaining = 1.0
    while True:
        share, blocker = _first_zero(support, remaining)
        _move(support, share * remaining)
        if blocker < 0:
            return
        drop(support, blocker)
        remaining *= 1 - share


@inner
def safe_pivot(explained: float) -> float:
    """Return an atom's squared distance from the support's span, erring up to avoid overshoot.

    `explained` is the squared length of the atom's part within that span.
    """
    return max(1 - explained, 0.0) + 2 * EPS64


@inner
def code_magnitude(support: Support) -> float:
    """Return ‖z‖ + ‖s‖₁ for the `support`; a correlation's rounding error is proportional to it."""
    return 1 + abs(dot(support.sign, support.value, support.size[0]))


@inner
def _first_zero(support: Support, step: float) -> tuple[float, int]:
    """Return how far the `support` can go along `step`·direction before a coefficient is zero.

    The result is a share of the step, and that coefficient's slot; or 1 and −1 if none gets there.
    """
    sign = support.sign
    value = support.value
    direction = support.direction
    share = 1.0
    blocker = -1
    for j in range(0, support.size[0], run_length(value)):
        moved = plus(load(value, j), times(step, load(direction, j)))
        crossed = above(times(times(-1.0, load(sign, j)), moved), 0.0)
        while crossed:
            i = j + lowest_bit(crossed)
            crossed &= crossed - 1
            distance = max(sign[i] * value[i], 0.0)
            decrease = -step * sign[i] * direction[i]
            if distance < share * decrease:
                share = distance / decrease
                blocker = i
    return share, blocker


@inner
def _move(support: Support, step: float) -> None:
    """Add `step`·direction to the coefficients of the `support`."""
    value = support.value
    for j in range(0, support.size[0], run_length(value)):
        store(value, j, plus(load(value, j), times(step, load(support.direction, j))))
