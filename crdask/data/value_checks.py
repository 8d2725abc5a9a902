"""Checks that refuse values that no method can work with, and more of them than memory holds."""

import numpy as np

from crdask.arrays import Array, Bools, Ints
from crdask.data.sparse import Sparse, is_sparse, row_numbers
from crdask.errors import InputError
from crdask.memory import usable_memory

MAX_MAGNITUDE = 1e100  # squares, and sums of squares, must stay finite
DENSE_COPIES = 4  # of the samples, for which a fit needs room


def check_values(
    source: str,
    start: int,
    rows: Array,
    may_be_empty: bool | Bools,
    for_empty: str | None = "use --impute",
) -> None:
    """Raise an `InputError` that names the first value that is too large, or is a forbidden NaN.

    Parameters
    ----------
    source
        What the error calls the data.
    start
        The number of samples in the data that come before `rows`.
    rows : (n_rows, n_features)
        The samples to check.
    may_be_empty
        Whether a NaN is allowed: one answer for all values, or a mask that broadcasts to `rows`.
    for_empty
        What the user can do to make a NaN acceptable, if anything.
    """
    if rows.dtype.kind != "f":
        return
    position = first_bad(rows, may_be_empty)
    if position is None:
        return
    row, column = position
    value = rows[row, column]
    shown = "NaN" if np.isnan(value) else value
    alternative = for_empty if np.isnan(value) else "rescale it"
    hint = f"correct the value, or {alternative}" if alternative else "correct the value"
    raise InputError(f"{source}: sample {start + row + 1}, feature {column + 1} is {shown}; {hint}")


def first_bad(
    rows: Array | Sparse, may_be_empty: bool | Bools = False, limit: float = MAX_MAGNITUDE
) -> tuple[int, int] | None:
    """Return the row and column of the first value that is too large or a forbidden NaN, or None.

    Parameters
    ----------
    rows : (n_rows, n_features)
        The samples to check.
    may_be_empty
        Whether a NaN is allowed: one answer for all values, or a mask that broadcasts to `rows`.
    limit
        The largest magnitude that is allowed.
    """
    sparse: Sparse = rows if is_sparse(rows) else None
    values = rows if sparse is None else sparse.data
    bad = ~(np.abs(values) <= np.float64(limit))
    if not bad.any():
        return None
    bad_rows: Ints
    if sparse is None:
        bad_rows, bad_columns = np.nonzero(bad)
    else:
        bad_rows, bad_columns = row_numbers(sparse)[bad], sparse.indices[bad]
    may_be_nan = np.broadcast_to(may_be_empty, rows.shape)[bad_rows, bad_columns]
    is_allowed = np.isnan(values[bad]) & may_be_nan
    first = int(is_allowed.argmin())
    return None if is_allowed[first] else (int(bad_rows[first]), int(bad_columns[first]))


def check_dense(n_samples: int, n_features: int, need: str) -> None:
    """Raise an `InputError` if sparse samples would not fit in memory once they are made dense.

    Parameters
    ----------
    n_samples, n_features
        The shape of the samples.
    need
        What needs them dense, such as a candidate's spelling, for the error to name.
    """
    size = 8 * n_samples * n_features
    if DENSE_COPIES * size > usable_memory():
        raise InputError(
            f"{need} needs every column of the sparse samples, and {n_samples:,} x {n_features:,} "
            f"of them take {size / 1e9:,.1f} GB for each dense copy; leave it out, or give fewer "
            "features"
        )
