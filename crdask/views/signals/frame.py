"""From rows of samples to signals that have no gaps, and whose channels are on one scale."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from crdask.arrays import Array, Floats, Ints, safe_divide
from crdask.data.kinds.signal import Signals
from crdask.preprocessing.scaling import inverses_of

BASELINE_DEGREE = 2
# What is left beside a baseline is rounding error if it is less than this share of the signal.
FLAT = 1e-9
# A value counts as at most this many standard deviations, so that its square fits in float32.
MAX_DEVIATIONS = 1e6


class SignalBatch(NamedTuple):
    """Some signals, which may differ in length.

    Attributes
    ----------
    values : (n_signals, n_channels, length) float32
        A shorter signal ends in zeros.
    lengths : (n_signals,)
        How many values each signal has in a channel; at least 1.
    """

    values: Floats
    lengths: Ints

    def stretched(self) -> Floats:
        """Return the values, with each shorter signal interpolated linearly to the full length."""
        stretched = self.values.copy()
        full_length = stretched.shape[2]
        for length in np.unique(self.lengths[self.lengths < full_length]):
            rows = self.lengths == length
            places = np.linspace(0, length - 1, full_length)
            before = places.astype(int)
            values = self.values[rows]
            left, right = values[..., before], values[..., np.minimum(before + 1, length - 1)]
            stretched[rows] = left + (places - before) * (right - left)
        return stretched


@dataclass(frozen=True, eq=False)
class SignalFrame:
    """The map from rows to `SignalBatch`, with which every view of signals begins.

    Attributes
    ----------
    kind
        Says how a row holds a signal.
    snv
        Whether each signal is first corrected for scatter; see `corrected_for_scatter`.
    means, gains : (n_channels, 1)
        Each channel's mean in training, and 1 over its standard deviation.
    """

    kind: Signals
    snv: bool
    means: Floats
    gains: Floats

    @classmethod
    def fitted(cls, rows: Array, kind: Signals, snv: bool) -> Self:
        """Learn each channel's scale from some training samples.

        Parameters
        ----------
        rows : (n_samples, n_channels · length)
        kind, snv
            As in the class.
        """
        values, _ = _unscaled(rows, kind, snv)
        counts = np.count_nonzero(~np.isnan(values), axis=(0, 2))
        means = safe_divide(np.nansum(values, axis=(0, 2)), counts)[:, None]
        variances = safe_divide(np.nansum((values - means) ** 2, axis=(0, 2)), counts)[:, None]
        return cls(kind, snv, means, inverses_of(means, np.sqrt(variances)))

    def __call__(self, rows: Array) -> SignalBatch:
        """Return the signals in `rows`. A channel that has no value at all takes its mean."""
        values, lengths = _unscaled(rows, self.kind, self.snv)
        values -= self.means
        values *= self.gains
        values[np.isnan(values)] = 0
        return SignalBatch(values.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS).astype(np.float32), lengths)


def _unscaled(rows: Array, kind: Signals, snv: bool) -> tuple[Floats, Ints]:
    """Return the signals in float64, with no gaps but NaN past their ends; and their lengths."""
    lengths = kind.lengths(rows).astype(np.int64)
    values = np.array(kind.folded(rows), dtype=float, order="C")
    np.copyto(values, np.nan, where=np.arange(values.shape[2]) >= lengths[:, None, None])
    is_known = ~np.isnan(values)
    counts = np.count_nonzero(is_known, axis=2)
    for row, channel in np.argwhere((counts > 0) & (counts < lengths[:, None])):
        trace, known = values[row, channel], np.flatnonzero(is_known[row, channel])
        trace[: lengths[row]] = np.interp(np.arange(lengths[row]), known, trace[known])
    if snv:
        for length in np.unique(lengths):
            alike = lengths == length
            values[alike, :, :length] = corrected_for_scatter(values[alike, :, :length])
    return values, lengths


def corrected_for_scatter(spectra: Floats) -> Floats:
    """Return each of the `spectra` without its baseline, and with a mean square of 1.

    The baseline is the least-squares parabola along the last axis. This joins the standard normal
    variate and the detrending of Barnes, Dhanoa and Lister (1989), in the order that makes the
    result independent of both a gain and a baseline.
    """
    powers = np.vander(np.linspace(-1, 1, spectra.shape[-1]), BASELINE_DEGREE + 1, increasing=True)
    residuals = spectra.copy()
    for polynomial in np.linalg.qr(powers)[0].T:
        residuals -= (residuals * polynomial).sum(axis=-1, keepdims=True) * polynomial
    spreads = np.sqrt(np.mean(residuals**2, axis=-1, keepdims=True))
    is_flat = spreads <= FLAT * np.abs(spectra).max(axis=-1, keepdims=True)
    return np.asarray(residuals / np.where(is_flat, np.inf, spreads))
