"""The decoding of a file's stored numbers by a scale, an offset and no-data marks."""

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
    """The decoding of stored numbers, as value = stored · scale + offset.

    The value is NaN where the stored number is a no-data mark or is outside the valid range.

    Attributes
    ----------
    scale, offset
        One number each, or one for each band.
    absent
        The stored numbers that mark no data.
    valid
        The lowest and the highest valid number.
    unsigned
        Whether integers that are stored as signed are to be read as unsigned.
    tolerance
        How far a float may lie from a no-data mark and still count as one, relative to the
        mark.
    """

    scale: Any = 1
    offset: Any = 0
    absent: tuple[Any, ...] = ()
    valid: tuple[Any, Any] = (-np.inf, np.inf)
    unsigned: bool = False
    tolerance: float = 0

    @classmethod
    def of(cls, attrs: Mapping[str, Any]) -> "Packing":
        """Return the packing that `attrs` state by the CF conventions, as in NetCDF and xarray."""
        bounds = attrs.get("valid_min", -np.inf), attrs.get("valid_max", np.inf)
        fill_values = np.ravel(attrs.get("_FillValue", ()))
        missing_values = np.ravel(attrs.get("missing_value", ()))
        return cls(
            scale=attrs.get("scale_factor", 1),
            offset=attrs.get("add_offset", 0),
            absent=(*fill_values, *missing_values),
            valid=tuple(attrs.get("valid_range", bounds)),
            unsigned="true" in str(attrs.get("_Unsigned")).lower(),
        )

    def __call__(self, stored: Array) -> Array:
        """Return the values that the `stored` numbers stand for."""
        is_scaled = np.any(self.scale != 1) or np.any(self.offset != 0)
        has_marks = self.absent or self.valid != (-np.inf, np.inf)
        if stored.dtype.kind not in "iuf" or not (is_scaled or has_marks or self.unsigned):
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
        values = stored.astype(
            np.float64 if is_scaled else np.result_type(stored.dtype, np.float32)
        )
        if is_scaled:
            values = values * self.scale + self.offset
        # Floating-point bounds apply to the decoded values, and integer bounds to the stored ones.
        bound_kinds = [np.asarray(bound).dtype.kind for bound in self.valid if np.isfinite(bound)]
        bounded = values if "f" in bound_kinds and stored.dtype.kind != "f" else stored
        values[absent | (bounded < low) | (bounded > high)] = np.nan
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
    """Return an integer bound as the unsigned type reads it, so that -6 is the byte 250."""
    if np.asarray(bound).dtype.kind == "i" and bound < 0:
        return int(bound) + 2 ** (8 * dtype.itemsize)
    return bound


def ignore_values(attrs: Mapping[str, Any]) -> tuple[float, ...]:
    """Return the no-data marks in `attrs` that have ENVI's name, such as `Data_Ignore_Value`.

    NEON's HDF5 files use that name.
    """
    keys = [key for key in attrs if words(key) == ["data", "ignore", "value"]]
    return tuple(float(mark) for key in keys for mark in np.ravel(attrs[key]))
