"""What the estimators ask about signals in memory, since they check samples by their own rules."""

from dataclasses import replace
from typing import Any

import numpy as np

from crdask.data.schema import Schema
from crdask.data.signals import SignalLayout
from crdask.data.signals.axes import is_regular, layout_in_header
from crdask.data.signals.ordering import MIN_POINTS


def layout_of_columns(X: Any) -> SignalLayout | None:
    """Return the layout that the columns of X give, if it is a data frame. They may be numbers."""
    return layout_in_header([str(name) for name in getattr(X, "columns", ())])


def with_axis_of(X: Any, schema: Schema) -> Schema:
    """Return the `schema` of X with any axis that its columns give, as a header would."""
    if schema.n_features < MIN_POINTS or (schema.signal and schema.signal.lengths_vary):
        return schema
    layout = layout_of_columns(X)
    return (
        replace(schema, signal=layout) if layout and is_regular(np.array(layout.axis)) else schema
    )


def needs_signal_reader(X: Any, schema: Schema) -> bool:
    """Return whether X holds signals in another form than the rows of the training `schema`."""
    layout = schema.signal
    if layout is None:
        return False
    first = X[0] if isinstance(X, list | tuple) and X else 0
    has_channels = len(getattr(X, "shape", ())) > 2 or np.ndim(first) > 1
    stated = layout_of_columns(X)
    has_other_axis = stated and layout.axis and stated.axis != layout.axis
    is_listed = getattr(X, "ndim", 0) == 1 and X.dtype == object
    return bool(layout.lengths_vary or has_channels or has_other_axis or is_listed)
