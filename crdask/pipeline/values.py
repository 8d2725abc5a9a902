"""Refusing values that no method can work with."""

import numpy as np

from crdask.arrays import Array, Bools
from crdask.errors import InputError

MAX_MAGNITUDE = 1e100  # squares, and sums of squares, must stay finite


def check_values(
    source: str,
    start: int,
    rows: Array,
    may_be_empty: bool | Bools,
    for_empty: str | None = "use --impute",
) -> None:
    """`for_empty` is the step, if there is one, that makes an empty cell acceptable."""
    if rows.dtype.kind != "f":
        return
    bad = ~(np.abs(rows) <= np.float64(MAX_MAGNITUDE))
    if bad.any() and (bad := bad & ~(np.isnan(rows) & may_be_empty)).any():
        row, column = np.argwhere(bad)[0].tolist()
        value = rows[row, column]
        what, step = ("NaN", for_empty) if np.isnan(value) else (value, "rescale it")
        raise InputError(
            f"{source}: sample {start + row + 1}, feature {column + 1} is {what}; "
            + ", or ".join(filter(None, ["mend the value", step]))
        )
