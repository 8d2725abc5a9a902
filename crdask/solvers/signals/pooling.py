"""The responses of banks of filters to a signal's windows, pooled over time, in float32.

Each way of pooling gives two numbers for each filter. One kernel serves them all, so that a first
run compiles little.
"""

from enum import IntEnum

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.solvers.compiled import inner, kernel
from crdask.solvers.lanes import SINGLES, load, plus, store, times
from crdask.solvers.signals.windows import TAPS, TEAM_SIZE, Banks, Workspace, cut_windows

# A response must pass a threshold by this much, so that rounding decides nothing on a flat signal.
MARGIN = 1e-5


class Pooling(IntEnum):
    """What is kept of a filter's responses r to the windows of a signal.

    Attributes
    ----------
    SHARES
        For each of its two thresholds, the share of the responses that lie above it.
    WINS
        The mean of r where it is its team's greatest and of 0 elsewhere, and the share of the
        windows where it is the team's least. A greatest must be positive, and a least negative.
    MATCHES
        The least squared distance between the filter and a window, and the share of the squared
        distances that lie below its first threshold.
    """

    SHARES = 0
    WINS = 1
    MATCHES = 2


@kernel(allocates=False)
def pool_responses(
    signals: Floats,
    lengths: Ints,
    banks: Banks,
    filters: Floats,
    thresholds: Floats,
    pooling: int,
    space: Workspace,
    out: Floats,
) -> None:
    """Apply every filter to every window of its bank, and pool the responses of each signal.

    Parameters
    ----------
    signals : (n_signals, n_channels, length)
    lengths : (n_signals,)
    banks
    filters : (n_banks, n_filters, MAX_TRACES · TAPS)
        n_filters is a multiple of TEAM_SIZE.
    thresholds : (n_banks, n_filters, 2)
    pooling
        The value of a `Pooling`.
    space
    out : (n_signals, n_banks, n_filters, 2)
        Receives the pooled responses.
    """
    responses = space.responses
    for row in range(len(signals)):
        for bank in range(len(filters)):
            count = cut_windows(signals[row], lengths[row], banks, bank, space)
            windows = space.windows[: banks.n_traces[bank] * TAPS]
            for first in range(0, filters.shape[1], TEAM_SIZE):
                team = filters[bank, first : first + TEAM_SIZE]
                limits = thresholds[bank, first : first + TEAM_SIZE]
                pooled = out[row, bank, first : first + TEAM_SIZE]
                for four in range(0, TEAM_SIZE, 4):
                    _respond(windows, count, team[four:], responses[four:])
                if pooling == Pooling.SHARES.value:
                    _shares(responses, count, limits, pooled)
                elif pooling == Pooling.WINS.value:
                    _wins(responses, space.trace[:count], space.spare[:count], pooled)
                else:
                    _matches(responses, space.energies[:count], team, limits, pooled)


@inner
def _respond(windows: Floats, count: int, filters: Floats, out: Floats) -> None:
    """Write the products of the first four `filters` with the first `count` windows to `out`."""
    for t in range(0, count, SINGLES):
        lanes = load(windows[0], t)
        a, b = times(filters[0, 0], lanes), times(filters[1, 0], lanes)
        c, d = times(filters[2, 0], lanes), times(filters[3, 0], lanes)
        for tap in range(np.uintp(1), np.uintp(len(windows))):
            lanes = load(windows[tap], t)
            a, b = plus(a, times(filters[0, tap], lanes)), plus(b, times(filters[1, tap], lanes))
            c, d = plus(c, times(filters[2, tap], lanes)), plus(d, times(filters[3, tap], lanes))
        store(out[0], t, a)
        store(out[1], t, b)
        store(out[2], t, c)
        store(out[3], t, d)


@inner
def _shares(responses: Floats, count: int, thresholds: Floats, out: Floats) -> None:
    zero, one = np.float32(0), np.float32(1)
    for k in range(TEAM_SIZE):
        values = responses[k, :count]
        first = thresholds[k, 0] + np.float32(MARGIN)
        second = thresholds[k, 1] + np.float32(MARGIN)
        n_above_first = n_above_second = zero
        for t in range(len(values)):
            n_above_first += one if values[t] > first else zero
            n_above_second += one if values[t] > second else zero
        out[k, 0] = n_above_first / count
        out[k, 1] = n_above_second / count


@inner
def _wins(responses: Floats, greatest: Floats, least: Floats, out: Floats) -> None:
    """Pool a team's responses. `greatest` and `least` are scratch, a number for each window."""
    zero, one = np.float32(0), np.float32(1)
    count = len(greatest)
    for t in range(count):
        high, low = np.float32(MARGIN), np.float32(-MARGIN)
        for k in range(TEAM_SIZE):
            value = responses[k, t]
            high = value if value > high else high
            low = value if value < low else low
        greatest[t], least[t] = high, low
    for k in range(TEAM_SIZE):
        values = responses[k]
        total = n_least = zero
        for t in range(count):
            value = values[t]
            total += value if value == greatest[t] else zero
            n_least += one if value == least[t] else zero
        out[k, 0] = total / count
        out[k, 1] = n_least / count


@inner
def _matches(
    responses: Floats, energies: Floats, filters: Floats, thresholds: Floats, out: Floats
) -> None:
    zero, one = np.float32(0), np.float32(1)
    for k in range(TEAM_SIZE):
        values = responses[k]
        own_energy = zero
        for tap in range(filters.shape[1]):
            own_energy += filters[k, tap] * filters[k, tap]
        limit = thresholds[k, 0] + np.float32(MARGIN)
        n_near = zero
        for t in range(len(energies)):
            distance = energies[t] + own_energy - np.float32(2) * values[t]
            values[t] = distance
            n_near += one if distance < limit else zero
        out[k, 0] = _least(values[: len(energies)])
        out[k, 1] = n_near / len(energies)


@kernel(allocates=False, fastmath={"nnan", "nsz"})
def _least(values: Floats) -> np.float32:
    """Return the least of some `values`. The loop vectorises only if NaN is ruled out."""
    least = values[0]
    for t in range(len(values)):
        least = values[t] if values[t] < least else least
    return np.float32(least)
