"""Refusing values that no method can work with, and more of them than memory holds."""

import numpy as np

from crdask.arrays import Array, Bools
from crdask.data.sparse import Sparse, is_sparse, row_numbers
from crdask.errors import InputError
from crdask.memory import usable_memory

MAX_MAGNITUDE = 1e100  # squares, and sums of squares, must stay finite
DENSE_COPIES = 4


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
    if found := first_bad(rows, may_be_empty):
        row, column = found
        value = rows[row, column]
        what, step = ("NaN", for_empty) if np.isnan(value) else (value, "rescale it")
        raise InputError(
            f"{source}: sample {start + row + 1}, feature {column + 1} is {what}; "
            + ", or ".join(filter(None, ["mend the value", step]))
        )


def first_bad(
    rows: Array | Sparse, may_be_empty: bool | Bools = False, limit: float = MAX_MAGNITUDE
) -> tuple[int, int] | None:
    """The row and column of the first value that is too large, or NaN where it may not be."""
    sparse: Sparse = rows if is_sparse(rows) else None
    values = rows if sparse is None else sparse.data
    bad = ~(np.abs(values) <= np.float64(limit))
    if not bad.any():
        return None
    at = np.nonzero(bad) if sparse is None else (row_numbers(sparse)[bad], sparse.indices[bad])
    excused = np.isnan(values[bad]) & np.broadcast_to(may_be_empty, rows.shape)[at]
    first = int(excused.argmin())
    return None if excused[first] else (int(at[0][first]), int(at[1][first]))


def check_dense(n_samples: int, n_features: int, need: str) -> None:
    if DENSE_COPIES * (size := 8 * n_samples * n_features) > usable_memory():
        raise InputError(
            f"{need} needs every column of the sparse samples, and {n_samples:,} x {n_features:,} "
            f"of them take {size / 1e9:,.1f} GB for each dense copy; leave it out, or give fewer "
            "features"
        )
