"""The named arrays of a file, known by shape and type before any is loaded."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from crdask.arrays import Array
from crdask.readers.names import words

# Programs spell the most negative float in many ways: -3.4e38, -3.40282e38, -3.4028235e38.
_HUGE_MARK = 1e38


@dataclass(frozen=True)
class Packing:
    """value = stored · scale + offset, and NaN where the stored number is absent or not valid.

    tolerance : how far a float may lie from an `absent` one, as a share of its size.
    """

    scale: Any = 1
    offset: Any = 0
    absent: tuple[Any, ...] = ()
    valid: tuple[Any, Any] = (-np.inf, np.inf)
    unsigned: bool = False
    tolerance: float = 0

    @classmethod
    def of(cls, attrs: Mapping[str, Any]) -> "Packing":
        """From attributes named by the CF conventions, as NetCDF and xarray write them."""
        bounds = attrs.get("valid_min", -np.inf), attrs.get("valid_max", np.inf)
        return cls(
            attrs.get("scale_factor", 1),
            attrs.get("add_offset", 0),
            tuple(v for k in ("_FillValue", "missing_value") for v in np.ravel(attrs.get(k, ()))),
            tuple(attrs.get("valid_range", bounds)),
            "true" in str(attrs.get("_Unsigned")).lower(),
        )

    def __call__(self, stored: Array) -> Array:
        scaled = np.any(self.scale != 1) or np.any(self.offset != 0)
        marked = self.absent or self.valid != (-np.inf, np.inf)
        if stored.dtype.kind not in "iuf" or not (scaled or marked or self.unsigned):
            return stored
        # A file's marks are often wider than its values: -9999.9 is another number in 32 bits.
        marks = np.array(self.absent, stored.dtype if stored.dtype.kind == "f" else None)
        absent = np.isin(stored, marks)
        if self.tolerance and stored.dtype.kind == "f":
            absent |= self._is_near_mark(stored)
        low, high = self.valid
        if self.unsigned and stored.dtype.kind == "i":
            stored = stored.view(stored.dtype.str.replace("i", "u"))
            low, high = (_as_unsigned(bound, stored.dtype) for bound in self.valid)
        values = stored.astype(np.float64 if scaled else np.result_type(stored.dtype, np.float32))
        if scaled:
            values = values * self.scale + self.offset
        # Bounds with a fraction's type speak of the values, and whole ones of what is stored.
        bounds = [np.asarray(bound).dtype.kind for bound in self.valid if np.isfinite(bound)]
        judged = values if "f" in bounds and stored.dtype.kind != "f" else stored
        values[absent | (judged < low) | (judged > high)] = np.nan
        return values

    def _is_near_mark(self, stored: Array) -> Array:
        is_near = np.zeros(stored.shape, bool)
        for mark in map(float, self.absent):
            if abs(mark) > _HUGE_MARK:
                is_near |= stored > _HUGE_MARK if mark > 0 else stored < -_HUGE_MARK
            else:
                margin = self.tolerance * abs(mark)
                is_near |= (stored >= mark - margin) & (stored <= mark + margin)
        return is_near


def _as_unsigned(bound: Any, dtype: np.dtype[Any]) -> Any:
    """A whole bound is stored as the values are, so that -6 is the byte 250."""
    if np.asarray(bound).dtype.kind == "i" and bound < 0:
        return int(bound) + 2 ** (8 * dtype.itemsize)
    return bound


def ignore_values(attrs: Mapping[str, Any]) -> tuple[float, ...]:
    """Return the marks of absence that have ENVI's name, as in NEON's `Data_Ignore_Value`."""
    keys = [key for key in attrs if words(key) == ["data", "ignore", "value"]]
    return tuple(float(mark) for key in keys for mark in np.ravel(attrs[key]))
