"""Stored numbers as the values that they stand for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from crdask.arrays import Array


@dataclass(frozen=True)
class Packing:
    """value = stored · scale + offset, and NaN where the stored number is absent or not valid."""

    scale: Any = 1
    offset: Any = 0
    absent: tuple[Any, ...] = ()
    valid: tuple[Any, Any] = (-np.inf, np.inf)
    unsigned: bool = False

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
        if self.unsigned:
            stored = stored.view(stored.dtype.str.replace("i", "u"))
        values = stored.astype(np.float64 if scaled else np.result_type(stored.dtype, np.float32))
        if scaled:
            values = values * self.scale + self.offset
        # Bounds with a fraction's type speak of the values, and whole ones of what is stored.
        bounds = [np.asarray(bound).dtype.kind for bound in self.valid if np.isfinite(bound)]
        judged = values if "f" in bounds and stored.dtype.kind != "f" else stored
        values[absent | (judged < self.valid[0]) | (judged > self.valid[1])] = np.nan
        return values
