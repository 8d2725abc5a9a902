"""Quantiles over dyadic intervals of a signal (Dempster, Schmidt and Webb 2024).

The intervals of one level are equally wide, so a level takes one call of NumPy's vectorised sort.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from crdask.arrays import Floats, Ints
from crdask.data.kinds.signal import Signals
from crdask.data.schema import Schema
from crdask.views.signals.base import Describer, SignalView
from crdask.views.signals.frame import SignalBatch

VALUES_PER_QUANTILE = 4
MAX_QUANTILES = 16  # of one interval
SMOOTHING = 5  # the slopes are means of this many differences
# Signals of many channels lose their finest levels until they have at most this many features.
MAX_FEATURES = 8192


class Level(NamedTuple):
    """The intervals of one width, each of which overlaps half of the next.

    Attributes
    ----------
    starts : (n_intervals,)
    width
    ranks : (n_quantiles,)
        Which of an interval's sorted values are kept.
    """

    starts: Ints
    width: int
    ranks: Ints

    @classmethod
    def of(cls, length: int, n_halvings: int) -> "Level":
        """Return the level whose width is a series' `length`, halved `n_halvings` times."""
        width = length >> n_halvings
        n_intervals = min(2 ** (n_halvings + 1) - 1, length - width + 1)
        starts = np.linspace(0, length - width, n_intervals).round().astype(int)
        n_quantiles = min(-(-width // VALUES_PER_QUANTILE), MAX_QUANTILES)
        shares = np.linspace(0, 1, n_quantiles) if n_quantiles > 1 else np.array([0.5])
        return cls(starts, width, np.round(shares * (width - 1)).astype(int))

    def quantiles(self, series: Floats) -> Floats:
        """Return each interval's quantiles, of which every second has the interval's mean removed.

        `series` is (n_signals, n_channels, length), and the result is (n_signals, n_features).
        """
        intervals = sliding_window_view(series, self.width, axis=2)[:, :, self.starts]
        intervals = np.ascontiguousarray(intervals)
        intervals.sort()
        quantiles = intervals[..., self.ranks]
        quantiles[..., 1::2] -= intervals.mean(axis=3, keepdims=True)
        return quantiles.reshape(len(series), -1)


class Quantiles(SignalView):
    """Quantiles in each part of the signal, of its slope and curvature, and of its spectrum.

    Attributes
    ----------
    depth
        The number of levels. The first is the whole signal, and each halves the one before.
    """

    name: ClassVar[str] = "quantiles"

    depth: int = Field(4, ge=1, le=10)

    def n_features(self, schema: Schema) -> int:
        """Count the quantiles of every interval. See `View.n_features`."""
        n_channels, length = Signals(schema).geometry
        return n_channels * self._intervals(n_channels, length).n_quantiles

    def describer(self, examples: SignalBatch, random: np.random.RandomState) -> Describer:
        """Return the intervals, which depend on the shape alone. See `SignalView.describer`."""
        return self._intervals(*examples.values.shape[1:])

    def _intervals(self, n_channels: int, length: int) -> "IntervalQuantiles":
        for depth in range(self.depth, 0, -1):
            intervals = IntervalQuantiles.of(length, depth)
            if n_channels * intervals.n_quantiles <= MAX_FEATURES:
                break
        return intervals


@dataclass(frozen=True, eq=False)
class IntervalQuantiles:
    """The map from signals to quantiles. `levels` has a list for each of their `derived_series`."""

    levels: list[list[Level]]

    @classmethod
    def of(cls, length: int, depth: int) -> "IntervalQuantiles":
        """Return at most `depth` levels for each series of signals of this `length`."""
        sizes = [series.shape[2] for series in derived_series(np.zeros((1, 1, length)))]
        return cls(
            [[Level.of(size, n) for n in range(min(depth, size.bit_length()))] for size in sizes]
        )

    @property
    def n_quantiles(self) -> int:
        """The number of features of one channel."""
        return sum(len(each.starts) * len(each.ranks) for levels in self.levels for each in levels)

    def __call__(self, signals: SignalBatch) -> Floats:
        """Return the features of the stretched `signals`, as (n_signals, n_features).

        They are the quantiles' signed square roots, so that one spike does not outweigh the rest.
        """
        pairs = zip(derived_series(signals.stretched()), self.levels, strict=True)
        found = np.hstack([level.quantiles(series) for series, levels in pairs for level in levels])
        return np.asarray(np.copysign(np.sqrt(np.abs(found)), found))


def derived_series(values: Floats) -> list[Floats]:
    """Return the `values`, their smoothed and second differences, and their Fourier magnitudes.

    Each is float32, and is taken along the last axis.
    """
    values = values.astype(float)
    slopes = scipy.ndimage.uniform_filter1d(np.diff(values), SMOOTHING, mode="nearest")
    series = [values, slopes, np.diff(values, 2), np.abs(np.fft.rfft(values))]
    return [each.astype(np.float32) for each in series]
