"""What the views that slide filters along a signal share: their banks, and applying them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from crdask.arrays import Floats
from crdask.data.schema import Schema
from crdask.views.signals.base import SignalView
from crdask.views.signals.frame import SignalBatch

if TYPE_CHECKING:
    from crdask.solvers.signals.pooling import Pooling
    from crdask.solvers.signals.windows import Banks

BANK_SIZE = 32
MAX_SUMMED_CHANNELS = 9


class FilterView(SignalView):
    """A view that slides short, dilated filters along the signal, and keeps two features of each.

    Attributes
    ----------
    filters
        The number of filters, which come in banks of 32.
    """

    filters: int = Field(2048, ge=BANK_SIZE, le=2**15, multiple_of=BANK_SIZE)

    def n_features(self, schema: Schema) -> int:
        """Return two for each filter, whatever the signals' shape is. See `View.n_features`."""
        return 2 * self.filters

    def random_banks(self, examples: SignalBatch, random: np.random.RandomState) -> "Banks":
        """Return banks for signals like the `examples`, with `random` mixtures of their channels.

        The dilations are evenly spaced in their logarithm, from 1 to that at which a window spans
        a signal of the median length. Each run of eight banks has every combination of
        differencing, smoothing and padding. None is normalised.
        """
        from crdask.solvers.signals.windows import TAPS, Banks

        numbers = np.arange(self.filters // BANK_SIZE)
        widest = max(int(np.median(examples.lengths) - 1) // (TAPS - 1), 1)
        dilations = (widest + 1) ** ((numbers + 0.5) / len(numbers))
        mixtures = np.array([_random_mixture(examples.values.shape[1], random) for _ in numbers])
        return Banks(
            mixtures,
            n_traces=np.count_nonzero(mixtures.any(axis=2), axis=1).astype(np.int64),
            dilations=dilations.astype(np.int64),
            is_differenced=numbers % 2 == 1,
            is_smoothed=numbers // 2 % 2 == 1,
            is_padded=numbers // 4 % 2 == 0,
            is_normalised=np.zeros(len(numbers), dtype=bool),
        )


def _random_mixture(n_channels: int, random: np.random.RandomState) -> Floats:
    """Return (MAX_TRACES, n_channels) weights, whose first rows are signed sums of a few channels.

    No channel is in two of them. Sums of few channels are likelier than sums of many.
    """
    from crdask.solvers.signals.windows import MAX_TRACES

    n_traces = random.randint(min(n_channels, MAX_TRACES)) + 1
    most_summed = min(n_channels // n_traces, MAX_SUMMED_CHANNELS)
    n_summed = int((most_summed + 1) ** random.rand())
    channels = random.permutation(n_channels)[: n_traces * n_summed].reshape(n_traces, n_summed)
    signs = 2 * random.randint(2, size=channels.shape) - 1
    mixture = np.zeros((MAX_TRACES, n_channels), dtype=np.float32)
    np.put_along_axis(mixture[:n_traces], channels, signs / np.sqrt(n_summed), axis=1)
    return mixture


def random_filters(banks: "Banks", random: np.random.RandomState) -> Floats:
    """Return `random` normal filters for the `banks`, as (n_banks, BANK_SIZE, n_weights).

    The weights on each trace sum to 0, so that an offset gives no response. The magnitudes of all
    a filter's weights sum to 1.
    """
    from crdask.solvers.signals.windows import MAX_TRACES, TAPS

    filters = random.standard_normal((len(banks.dilations), BANK_SIZE, MAX_TRACES, TAPS))
    filters -= filters.mean(axis=3, keepdims=True)
    filters *= (np.arange(MAX_TRACES) < banks.n_traces[:, None])[:, None, :, None]
    filters /= np.abs(filters).sum(axis=(2, 3), keepdims=True)
    return filters.reshape(len(filters), BANK_SIZE, -1).astype(np.float32)


def random_windows(examples: SignalBatch, banks: "Banks", random: np.random.RandomState) -> Floats:
    """Return windows from random places in random signals, as (n_banks, BANK_SIZE, n_weights).

    Parameters
    ----------
    examples
        The signals to take them from.
    banks
        Each bank cuts its own windows.
    random
    """
    from crdask.solvers.signals.windows import MAX_TRACES, TAPS, pick_windows, workspace

    shape = len(banks.dilations), BANK_SIZE
    rows = random.randint(len(examples.values), size=shape, dtype=np.int64)
    windows = np.zeros((*shape, MAX_TRACES * TAPS), dtype=np.float32)
    space = workspace(examples.values.shape[2])
    pick_windows(*examples, banks, rows, random.rand(*shape), space, windows)
    return windows


@dataclass(frozen=True, eq=False)
class PooledFilters:
    """The map from signals to the square roots of their filters' pooled responses.

    Attributes
    ----------
    banks
    filters : (n_banks, BANK_SIZE, n_weights) float32
    thresholds : (n_banks, BANK_SIZE, 2) float32
    pooling
    """

    banks: "Banks"
    filters: Floats
    thresholds: Floats
    pooling: "Pooling"

    def __call__(self, signals: SignalBatch) -> Floats:
        """Return the features of the `signals`, as (n_signals, n_banks, BANK_SIZE, 2)."""
        from crdask.solvers.signals.pooling import pool_responses
        from crdask.solvers.signals.windows import workspace

        pooled = np.empty((len(signals.values), *self.thresholds.shape), dtype=np.float32)
        space = workspace(signals.values.shape[2])
        pool_responses(
            *signals, self.banks, self.filters, self.thresholds, self.pooling.value, space, pooled
        )
        return np.sqrt(np.maximum(pooled, 0, out=pooled), out=pooled)
