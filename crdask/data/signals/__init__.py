"""Signals: one or more channels over an ordered axis.

`rows` says how a row of features holds one, `axes` reads and changes their axes, and `ordering`
tells signals from tables by their values.
"""

from crdask.data.signals.rows import SignalLayout, as_rows, lengths_of, padded

__all__ = ["SignalLayout", "as_rows", "lengths_of", "padded"]
