"""Smoothed derivatives of a signal (Savitzky and Golay 1964)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy
from pydantic import Field, field_validator

from crdask.arrays import Floats
from crdask.data.kinds.signal import Signals
from crdask.data.schema import Schema
from crdask.views.signals.base import Describer, SignalView
from crdask.views.signals.frame import SignalBatch

DEGREE = 2
# Unless a window is given, it is this share of the length, within these bounds.
WINDOW_SHARE = 0.03
WINDOW_BOUNDS = (5, 25)


class Derivative(SignalView):
    """The slope or the curvature at each point, from a parabola through the points around it.

    Attributes
    ----------
    order
        1 for the slope, which ignores an offset; 2 for the curvature, which ignores a tilt too.
    window
        The odd number of points that each parabola is fitted to.
    """

    name: ClassVar[str] = "derivative"

    order: int = Field(1, ge=1, le=DEGREE)
    window: int | None = Field(None, gt=DEGREE, le=1001)

    @field_validator("window")
    @classmethod
    def _refuse_even_window(cls, window: int | None) -> int | None:
        if window is not None and window % 2 == 0:
            raise ValueError(f"a window has a middle point, so use {window - 1} or {window + 1}")
        return window

    def unsupported_reason(self, schema: Schema) -> str | None:
        """Refuse signals that are shorter than the window. See `View.unsupported_reason`."""
        if reason := super().unsupported_reason(schema):
            return reason
        _, length = Signals(schema).geometry
        if length <= DEGREE:
            return f"it needs signals of at least {DEGREE + 1} values; use --view values"
        if self.window and self.window > length:
            return f"the signals have only {length} values; give a smaller window, or none"
        return None

    def describer(self, examples: SignalBatch, random: np.random.RandomState) -> Describer:
        """Return the filter that suits the signals' length. See `SignalView.describer`."""
        length = examples.values.shape[2]
        longest_odd = length - 1 + length % 2
        usual = int(np.clip(int(WINDOW_SHARE * length) | 1, *WINDOW_BOUNDS))
        return SavitzkyGolay.of(self.window or min(usual, longest_odd), self.order)


@dataclass(frozen=True, eq=False)
class SavitzkyGolay:
    """A Savitzky-Golay filter. Near an end of the signal it uses the first or last whole window.

    Attributes
    ----------
    weights : (window, window)
        Row i takes a window's values to the derivative of their parabola at its point i.
    """

    weights: Floats

    @classmethod
    def of(cls, window: int, order: int) -> "SavitzkyGolay":
        """Return the filter over an odd `window`, for the derivative of this `order`."""
        polynomial = np.polynomial.polynomial
        places = np.arange(window) - window // 2
        coefficients = np.linalg.pinv(polynomial.polyvander(places, DEGREE))
        derivatives = polynomial.polyder(coefficients, order)
        return cls(polynomial.polyvander(places, DEGREE - order) @ derivatives)

    def __call__(self, signals: SignalBatch) -> Floats:
        """Return the derivatives of the stretched `signals`, as (n_signals, n_channels, length)."""
        values = signals.stretched().astype(float)
        window = len(self.weights)
        half = window // 2
        result = scipy.ndimage.correlate1d(values, self.weights[half])
        # Unlike a matrix product, einsum rounds a signal's sums in the same way in any batch.
        result[..., :half] = np.einsum("sct,it->sci", values[..., :window], self.weights[:half])
        result[..., -half:] = np.einsum("sct,it->sci", values[..., -window:], self.weights[-half:])
        return np.asarray(result)
