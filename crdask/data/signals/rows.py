"""How a row of features holds a signal.

A signal is one row, the C order of (n_channels, length), where `length` is that of the longest
training signal. A shorter signal is padded: each channel stays at its last value. The padding is
that value raised by one rounding step, which no method notices but which marks exactly where the
signal ends. So a row is finite and complete in itself, and only code that cares about lengths
needs to know of them. A longer signal is averaged down to `length` points.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crdask.arrays import Array, Floats, Ints

# A rounding step is taken at no smaller a magnitude, since subnormal numbers are slow.
_LEAST_MAGNITUDE = 1e-15


@dataclass(frozen=True)
class SignalLayout:
    """How a row of features is a signal.

    Attributes
    ----------
    n_channels
        The number of channels, each of which has an equal share of the features.
    lengths_vary
        Whether signals may differ in length, so that rows may be padded.
    is_spectrum
        Whether the file showed that the axis is one of wavelengths, wavenumbers or the like.
    axis
        The coordinate of each point, or nothing if the points are only counted.
    unit
        The unit of the coordinates, such as "nm", or "" if the file does not give it.
    """

    n_channels: int = 1
    lengths_vary: bool = False
    is_spectrum: bool = False
    axis: tuple[float, ...] = ()
    unit: str = ""


def as_rows(signals: Sequence[Array], length: int) -> Floats:
    """Return signals of any lengths as rows of one width.

    Parameters
    ----------
    signals
        Arrays of shape (n_channels, n_points), each with at least one point.
    length
        The number of points that each channel has in a row.

    Returns
    -------
    rows : (n_signals, n_channels * length)
    """
    rows = np.empty((len(signals), len(signals[0]), length))
    for row, signal in zip(rows, signals, strict=True):
        if signal.shape[1] > length:
            row[:] = _averaged_down(signal, length)
        else:
            row[:, : signal.shape[1]] = signal
    return padded(rows, np.array([signal.shape[1] for signal in signals])).reshape(len(rows), -1)


def padded(signals: Floats, lengths: Ints) -> Floats:
    """Return `signals`, of shape (n_signals, n_channels, length), padded past their `lengths`."""
    ends = np.minimum(lengths, signals.shape[2])[:, None, None]
    last = np.take_along_axis(signals, ends - 1, axis=2).astype(float)
    return np.where(np.arange(signals.shape[2]) < ends, signals, _padding_after(last))


def lengths_of(signals: Floats) -> Ints:
    """Return each signal's number of points before its padding.

    `signals` is (n_signals, n_channels, length), in the double precision in which it was read.
    """
    n_signals, _, length = signals.shape
    is_like_end = np.asarray(_are_equal(signals, signals[:, :, -1:]).all(axis=1))
    starts = length - is_like_end[:, ::-1].argmin(axis=1)  # of the constant run at the end
    before = signals[np.arange(n_signals), :, starts - 1]
    is_padded = _are_equal(_padding_after(before), signals[:, :, -1]).all(axis=1)
    return np.asarray(np.where(is_padded, starts, length))


def _padding_after(last: Floats) -> Floats:
    return np.asarray(last + np.spacing(np.maximum(np.abs(last), _LEAST_MAGNITUDE)))


def _are_equal(first: Floats, second: Floats) -> Array:
    return np.asarray((first == second) | (np.isnan(first) & np.isnan(second)))


def _averaged_down(signal: Array, length: int) -> Floats:
    """Return the means of `length` equal stretches of a signal, to which every value adds."""
    n_points = signal.shape[1]
    edges = np.linspace(0, n_points, length + 1)

    def totals(channel: Array) -> Floats:
        running = np.concatenate([[0], np.cumsum(channel, dtype=float)])
        return np.asarray(np.diff(np.interp(edges, np.arange(n_points + 1), running)))

    means = np.full((len(signal), length), np.nan)
    for mean, channel in zip(means, signal, strict=True):
        is_known = ~np.isnan(channel)
        counts = totals(is_known)
        np.divide(totals(np.where(is_known, channel, 0)), counts, out=mean, where=counts > 0)
    return means
