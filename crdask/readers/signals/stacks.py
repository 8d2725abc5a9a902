"""Collections of signals, of any lengths, as rows of one width."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from crdask.arrays import Array, Ints, batches
from crdask.data.kinds.signal import Signals
from crdask.data.schema import Schema
from crdask.data.signals import SignalLayout, as_rows
from crdask.data.signals.axes import extent
from crdask.errors import InputError
from crdask.phrases import counted, listing
from crdask.readers.options import ReadOptions
from crdask.readers.rows import BLOCK_BYTES, as_numbers
from crdask.readers.samples import Caveat, FileSamples, Rows

_SHAPES = "give (sample, time), (sample, channel, time), or a list of (channel, time) arrays"


def as_signals(training: FileSamples, options: ReadOptions) -> FileSamples:
    """Return the `training` samples as signals, if their file or --kind in `options` says so.

    A stack becomes (sample, channel, time), and a row whose last cells are empty ends before them.
    """
    schema = training.schema
    if options.kind != "signal" and schema.signal is None:
        return training
    _check_may_be_signals(training, options)
    if schema.signal is None or schema.signal == SignalLayout():
        layout = SignalLayout(schema.image_shape[0] if schema.image_shape else 1)
        schema = replace(schema, signal=layout, image_shape=None, pixel_type=None)
        # Along wavelengths, an empty cell is a gap, wherever it is.
        may_end_early = not Signals(Signals.described(schema)).is_spectrum
        if may_end_early and _any_ends_early(training.values, layout.n_channels):
            signals = training.values[:].reshape(len(training), layout.n_channels, -1)
            held = stacked_signals(training.source, signals, None, lengths_vary=True)
            training = replace(training, values=held.values, streamed=False)
            schema = replace(schema, signal=held.schema.signal)
    return replace(training, schema=schema)


def like_training(samples: FileSamples, schema: Schema) -> FileSamples:
    """Return later `samples` in the rows of the training `schema`, if that is one of signals."""
    layout, own = schema.signal, samples.schema
    if layout is None or (own.signal and own.signal.lengths_vary):
        return samples
    shape = own.image_shape or (own.n_features,)
    if not layout.lengths_vary:
        if len(shape) > 1:
            _check_shapes(samples.source, np.array([[shape[0], prod(shape[1:])]]), schema)
        return samples
    signals = samples.values[:].reshape(len(samples), prod(shape[:-1]), shape[-1])
    held = stacked_signals(samples.source, signals, schema)
    return replace(samples, values=held.values, schema=schema, streamed=False).noting(*held.notes)


def signals_note(schema: Schema, source: str) -> str:
    """Return the sentence that says how the file `source` was read as signals of this `schema`."""
    kind = Signals(schema)
    (n_channels, length), layout = kind.geometry, kind.layout
    words = ["spectra of" if layout.is_spectrum else "signals of"]
    if n_channels > 1:
        words.append(f"{n_channels:,} channels and")
    words.append(f"up to {length:,} points" if layout.lengths_vary else f"{length:,} points")
    if layout.axis:
        words.append(f"from {extent(np.array(layout.axis))} {layout.unit}".strip())
    return f"{source}: the samples are {' '.join(words)}; if they are not, give --kind table."


def _check_may_be_signals(training: FileSamples, options: ReadOptions) -> None:
    schema = training.schema
    if text := [column.name for column in schema.columns if column.kind == "text"]:
        raise InputError(
            f"{training.source} has text in {listing(map(repr, text))}, which cannot be part of a "
            "signal; leave it out with --ignore, or leave out --kind"
        )
    if options.image_shape or options.resize:
        raise InputError(
            f"{training.source} is read as signals, so it takes no flags for images, such as "
            "--image-shape or --resize. Leave them out"
        )
    if schema.scene or len(schema.image_shape or ()) > 2:
        raise InputError(
            f"{training.source} holds colour images or a scene, whereas signals are (sample, time) "
            "or (sample, channel, time); leave out --kind"
        )


def _any_ends_early(rows: Rows, n_channels: int) -> bool:
    """Return whether the last point of any row is empty in every channel."""
    if rows.dtype.kind != "f":
        return False
    n_rows, width = rows.shape
    length = width // n_channels
    blocks = (rows[block] for block in batches(n_rows, BLOCK_BYTES // (8 * width)))
    return any(np.isnan(block[:, length - 1 :: length]).all(axis=1).any() for block in blocks)


def is_signal_list(X: Any) -> bool:
    """Return whether X is a list or a vector of objects, whose items may differ in shape."""
    return isinstance(X, list | tuple) or (getattr(X, "ndim", 0) == 1 and X.dtype == object)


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
    if is_signal_list(X):
        signals = [np.atleast_1d(as_numbers(signal, source)) for signal in X]
        if not signals or any(signal.ndim > 2 for signal in signals) or np.ndim(next(iter(X))) == 0:
            raise InputError(f"{source} is not a list of signals; {_SHAPES}")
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
    widest = max(signal.shape[1] for signal in signals)
    if schema is None or (schema.signal and schema.signal.lengths_vary):
        signals = [_without_empty_end(source, at, signal) for at, signal in enumerate(signals)]
    shapes = np.array([signal.shape for signal in signals])
    lengths = shapes[:, 1]
    if schema is None:
        layout = SignalLayout(int(shapes[0, 0]), lengths_vary or bool(lengths.min() < widest))
        schema = Schema(layout.n_channels * widest, signal=layout)
    _check_shapes(source, shapes, schema)
    layout, length = _layout_and_length(schema)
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
    return replace(samples, notes=(Caveat(note),))


def _without_empty_end(source: str, number: int, signal: Array) -> Array:
    if signal.size and not np.isnan(signal[:, -1]).all():
        return signal
    points = np.flatnonzero(~np.isnan(signal).all(axis=0))
    if not len(points):
        raise InputError(f"{source}: signal {number + 1} has no values; leave it out")
    return signal[:, : points[-1] + 1]


def _layout_and_length(schema: Schema) -> tuple[SignalLayout, int]:
    """Return the layout and the length of the training signals. A table's row counts as one."""
    layout = schema.signal or SignalLayout()
    return layout, schema.n_features // layout.n_channels


def _check_shapes(source: str, shapes: Ints, schema: Schema) -> None:
    """Refuse a signal with other channels than `schema`, or another length if lengths are fixed."""
    layout, length = _layout_and_length(schema)
    channel_counts, lengths = shapes.T
    if (differs := channel_counts != layout.n_channels).any():
        at = differs.argmax()
        raise InputError(
            f"{source}: signal {at + 1} has {counted(int(channel_counts[at]), 'channel')} of "
            f"{counted(int(lengths[at]), 'point')}, but should have "
            f"{counted(layout.n_channels, 'channel')}. Give every signal the same channels, as "
            "(channel, time)"
        )
    if not layout.lengths_vary and (differs := lengths != length).any():
        at = differs.argmax()
        raise InputError(
            f"{source}: signal {at + 1} has {counted(int(lengths[at]), 'point')}, but every "
            f"training signal has {length:,}; give it that length, or train on signals of "
            "several lengths"
        )
