"""The dilated windows of a signal, in float32.

A window takes TAPS evenly spaced values from each of up to MAX_TRACES traces. A trace is a signed
sum of channels, which may be smoothed and differenced.
"""

from typing import NamedTuple

import numpy as np

from crdask.arrays import Bools, Floats, Ints
from crdask.solvers.compiled import inner, kernel
from crdask.solvers.lanes import SINGLES

TAPS = 9
MAX_TRACES = 3
# The responses of this many filters are held at once. Under `Pooling.WINS`, those compete.
TEAM_SIZE = 8
# This is added to a window's squared length before it is normalised, so that the rounding errors
# of a flat window are not magnified. The channels have a variance near 1.
FLAT_ENERGY = 1e-6


class Banks(NamedTuple):
    """How each bank of filters cuts a signal into windows. The filters of one bank share those.

    Attributes
    ----------
    mixtures : (n_banks, MAX_TRACES, n_channels) float32
        The weight of each channel in each trace.
    n_traces : (n_banks,)
        How many of those traces the bank uses.
    dilations : (n_banks,)
        The distance between a window's taps.
    is_smoothed : (n_banks,)
        Whether each value of a trace is first replaced by the mean of the `dilation` around it.
    is_differenced : (n_banks,)
        Whether each value is then replaced by the step to the next one, with 0 for the last.
    is_padded : (n_banks,)
        Whether every position is the centre of a window, with zeros beyond the signal's ends.
        Otherwise the windows lie inside the signal, unless it is too short to hold any.
    is_normalised : (n_banks,)
        Whether a window loses each trace's mean, and is then brought to unit length.
    """

    mixtures: Floats
    n_traces: Ints
    dilations: Ints
    is_smoothed: Bools
    is_differenced: Bools
    is_padded: Bools
    is_normalised: Bools


class Workspace(NamedTuple):
    """The arrays in which one signal is cut into windows.

    Attributes
    ----------
    windows : (MAX_TRACES · TAPS, capacity)
        Each window is a column. A row has room for a whole run of lanes past the last window.
    energies : (capacity,)
        Each window's squared length.
    trace, spare : (capacity,)
    responses : (TEAM_SIZE, capacity)
        The products of a team of filters with the windows.
    """

    windows: Floats
    energies: Floats
    trace: Floats
    spare: Floats
    responses: Floats


def workspace(length: int) -> Workspace:
    """Return a workspace for signals of at most this `length`."""
    # An odd number of runs keeps a column from crowding into one set of the processor's cache.
    capacity = (-(-length // SINGLES) | 1) * SINGLES
    rows = np.zeros((MAX_TRACES * TAPS + 3, capacity), dtype=np.float32)
    responses = np.zeros((TEAM_SIZE, capacity), dtype=np.float32)
    return Workspace(rows[3:], rows[0], rows[1], rows[2], responses)


@inner
def cut_windows(signal: Floats, length: int, banks: Banks, bank: int, space: Workspace) -> int:
    """Write one bank's windows of one signal to the workspace, and return their number.

    Parameters
    ----------
    signal : (n_channels, capacity)
    length
        The number of values that the signal has in each channel.
    banks, bank
        The banks, and the index of this one.
    space
    """
    dilation = banks.dilations[bank]
    reach = TAPS // 2 * dilation
    margin = 0 if banks.is_padded[bank] or length <= 2 * reach else reach
    count = length - 2 * margin
    trace = space.trace[:length]
    for number in range(banks.n_traces[bank]):
        _mix(signal, banks.mixtures[bank, number], trace)
        if banks.is_smoothed[bank] and dilation > 1:
            _smooth(trace, dilation, space.spare)
        if banks.is_differenced[bank]:
            _difference(trace)
        for tap in range(TAPS):
            row = space.windows[number * TAPS + tap, :count]
            _copy_shifted(trace, margin - reach + tap * dilation, row)

    windows = space.windows[: banks.n_traces[bank] * TAPS]
    if banks.is_normalised[bank]:
        _normalise(windows, space.energies[:count], space.spare[:count])
    _measure(windows, space.energies[:count])
    return int(count)


@inner
def _clear(values: Floats) -> None:
    for t in range(len(values)):
        values[t] = 0


@inner
def _add(weight: np.float32, values: Floats, total: Floats) -> None:
    """Add `weight` times the first of the `values` to `total`."""
    for t in range(len(total)):
        total[t] += weight * values[t]


@inner
def _mix(signal: Floats, weights: Floats, trace: Floats) -> None:
    """Fill `trace` with the sum of the signal's channels under these `weights`."""
    _clear(trace)
    for channel in range(len(weights)):
        if weights[channel] != 0:
            _add(weights[channel], signal[channel], trace)


@inner
def _smooth(trace: Floats, width: int, spare: Floats) -> None:
    """Replace each value by the mean of the `width` around it, or of as many as there are."""
    length = len(trace)
    total = 0.0
    start = stop = 0
    for t in range(length):
        spare[t] = trace[t]
        while stop < min(t - width // 2 + width, length):
            total += trace[stop]
            stop += 1
        if start < t - width // 2:
            total -= spare[start]
            start += 1
        trace[t] = total / (stop - start)


@inner
def _difference(trace: Floats) -> None:
    for t in range(len(trace) - 1):
        trace[t] = trace[t + 1] - trace[t]
    trace[len(trace) - 1] = 0


@inner
def _copy_shifted(trace: Floats, shift: int, row: Floats) -> None:
    """Set row[t] to trace[t + shift], or to 0 where that lies outside the trace."""
    start = min(max(-shift, 0), len(row))
    stop = max(min(len(trace) - shift, len(row)), start)
    _clear(row)
    _add(np.float32(1), trace[start + shift :], row[start:stop])


@inner
def _measure(windows: Floats, energies: Floats) -> None:
    """Fill `energies` with the squared lengths of the first columns of `windows`."""
    _clear(energies)
    for tap in range(len(windows)):
        values = windows[tap]
        for t in range(len(energies)):
            energies[t] += values[t] * values[t]


@inner
def _normalise(windows: Floats, gains: Floats, means: Floats) -> None:
    """Centre each trace of the first windows, and bring them to unit length.

    `gains` and `means` are scratch, with one number for each of those windows.
    """
    for first in range(0, len(windows), TAPS):
        _clear(means)
        for tap in range(first, first + TAPS):
            _add(np.float32(1 / TAPS), windows[tap], means)
        for tap in range(first, first + TAPS):
            _add(np.float32(-1), means, windows[tap, : len(means)])
    _measure(windows, gains)
    for t in range(len(gains)):
        gains[t] = np.float32(1) / np.sqrt(gains[t] + np.float32(FLAT_ENERGY))
    for tap in range(len(windows)):
        values = windows[tap]
        for t in range(len(gains)):
            values[t] *= gains[t]


@kernel(allocates=False)
def pick_windows(
    signals: Floats,
    lengths: Ints,
    banks: Banks,
    rows: Ints,
    places: Floats,
    space: Workspace,
    out: Floats,
) -> None:
    """Copy some windows of each bank out of some signals.

    Parameters
    ----------
    signals : (n_signals, n_channels, length)
    lengths : (n_signals,)
    banks
    rows : (n_banks, n_picks)
        The signal that each window is taken from.
    places : (n_banks, n_picks)
        Where it lies among that signal's windows, from 0 up to but not including 1.
    space
    out : (n_banks, n_picks, MAX_TRACES · TAPS)
        Receives the windows. The entries of the traces that a bank does not use are left alone.
    """
    for bank in range(len(rows)):
        for pick in range(rows.shape[1]):
            row = rows[bank, pick]
            count = cut_windows(signals[row], lengths[row], banks, bank, space)
            column = int(places[bank, pick] * count)
            for tap in range(banks.n_traces[bank] * TAPS):
                out[bank, pick, tap] = space.windows[tap, column]
