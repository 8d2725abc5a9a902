"""Collections of signals, of any lengths, as rows of one width."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from crdask.arrays import Array
from crdask.data.schema import Schema
from crdask.data.signals import SignalLayout, as_rows
from crdask.errors import InputError
from crdask.phrases import counted
from crdask.readers.rows import as_numbers
from crdask.readers.samples import FileSamples

_SHAPES = "give (sample, time), (sample, channel, time), or a list of (channel, time) arrays"


def signals_in_memory(X: Any, source: str, schema: Schema | None) -> FileSamples:
    """Return an array of signals, or a list of them, as rows.

    Parameters
    ----------
    X
        (sample, time) or (sample, channel, time), or a list of (time,) or (channel, time).
    source
        What messages call it.
    schema
        The training schema, or None if these are the training signals.
    """
    is_listed = isinstance(X, list | tuple) or (getattr(X, "ndim", 0) == 1 and X.dtype == object)
    if is_listed:
        signals = [np.atleast_1d(as_numbers(signal, source)) for signal in X]
        if not signals or any(signal.ndim > 2 for signal in signals) or np.ndim(next(iter(X))) == 0:
            raise InputError(f"{source} is no list of signals; {_SHAPES}")
        return stacked_signals(source, [np.atleast_2d(signal) for signal in signals], schema)
    array = as_numbers(X.toarray() if hasattr(X, "toarray") else X, source)
    if array.ndim not in (2, 3) or not array.size:
        raise InputError(f"{source} has shape {array.shape}; {_SHAPES}")
    return stacked_signals(source, array if array.ndim == 3 else array[:, None], schema)


def stacked_signals(
    source: str, signals: Sequence[Array] | Array, schema: Schema | None, lengths_vary: bool = False
) -> FileSamples:
    """Return signals as rows, as long as the longest of them or as the training signals.

    Parameters
    ----------
    source
        The file, as messages name it.
    signals
        Each is (n_channels, n_points). One whose last points are empty ends before them.
    schema
        The training schema, or None if these are the training signals.
    lengths_vary
        Whether the file says that signals may differ in length, even if these do not.

    Raises
    ------
    InputError
        If the signals differ in their channels, or do not suit the training signals.
    """
    if schema is None or (schema.signal and schema.signal.lengths_vary):
        signals = [_without_empty_end(source, at, signal) for at, signal in enumerate(signals)]
    channel_counts, lengths = np.array([signal.shape for signal in signals]).T
    if schema is None:
        layout = SignalLayout(int(channel_counts[0]), lengths_vary or bool(np.ptp(lengths)))
        length = int(lengths.max())
    else:
        layout = schema.signal or SignalLayout()
        length = schema.n_features // layout.n_channels
    _check_shapes(source, channel_counts, lengths, layout, length)
    if layout.lengths_vary:
        rows = as_rows(list(signals), length)
    else:
        rows = np.array(signals).reshape(len(signals), -1)
    samples = FileSamples(rows, Schema(rows.shape[1], signal=layout), source=source)
    if lengths.max() <= length:
        return samples
    note = (
        f"{source}: averaged {counted(int((lengths > length).sum()), 'signal')} of up to "
        f"{lengths.max():,} points down to {length:,}, the length of the longest training signal."
    )
    return replace(samples, notes=(note,))


def _without_empty_end(source: str, number: int, signal: Array) -> Array:
    if signal.size and not np.isnan(signal[:, -1]).all():
        return signal
    points = np.flatnonzero(~np.isnan(signal).all(axis=0))
    if not len(points):
        raise InputError(f"{source}: signal {number + 1} has no values; leave it out")
    return signal[:, : points[-1] + 1]


def _check_shapes(
    source: str, channel_counts: Array, lengths: Array, layout: SignalLayout, length: int
) -> None:
    """Refuse a signal with other channels than `layout`, or another length if lengths are fixed."""
    if (differs := channel_counts != layout.n_channels).any():
        at = differs.argmax()
        raise InputError(
            f"{source}: signal {at + 1} has {counted(int(channel_counts[at]), 'channel')} of "
            f"{counted(int(lengths[at]), 'point')}, but {counted(layout.n_channels, 'channel')} "
            "should be there; give every signal the same channels, as (channel, time)"
        )
    if not layout.lengths_vary and (differs := lengths != length).any():
        at = differs.argmax()
        raise InputError(
            f"{source}: signal {at + 1} has {counted(int(lengths[at]), 'point')}, but every "
            f"training signal has {length:,}; give it that length, or train on signals of "
            "several lengths"
        )
