"""The matrix that columns of numbers and of text make."""

from collections import Counter

import numpy as np

from crdask.arrays import Array, batches
from crdask.errors import InputError
from crdask.layout import ColumnSpec
from crdask.readers.labels import bare
from crdask.readers.names import counted, listing
from crdask.readers.options import Request
from crdask.readers.tables.leaks import MOST_VALUES
from crdask.readers.tables.numbers import FAULTS, UNCALCULATED
from crdask.readers.tables.table import Column, Table

Notes = tuple[str, ...]


def spec_of(column: Column) -> ColumnSpec:
    """Text gets a feature for each of its commonest values, of which a missing one is ""."""
    if not column.is_text:
        return ColumnSpec(column.name)
    common = Counter(column.categories[column.encoded[1]]).most_common(MOST_VALUES)
    return ColumnSpec(column.name, "text", tuple(sorted(value for value, _ in common)))


def matrix(
    table: Table, columns: list[Column], request: Request, specs: list[ColumnSpec] | None = None
) -> tuple[Array, Notes]:
    """(row, feature) numbers, with NaN for an empty cell, and notes of those and of new text."""
    specs = specs or [ColumnSpec(column.name) for column in columns]
    numbers = [c for c, spec in zip(columns, specs, strict=True) if spec.kind == "number"]
    impute = request.options.impute and not (request.layout and request.layout.measured)
    for column in numbers:
        _check_numeric(table, column, impute)
    dtype = np.result_type(np.uint8, *{column.numbers.dtype for column in numbers})
    dtype = dtype if len(numbers) == len(columns) else np.dtype(float)
    owners = [c for c, spec in zip(columns, specs, strict=True) for _ in spec.feature_names]
    table.file.check_size(len(table.lines) * len(owners) * dtype.itemsize)
    rows, notes = np.empty((len(table.lines), len(owners)), dtype), []
    features: list[Array] = []
    for column, spec in zip(columns, specs, strict=True):
        hot, unseen = _one_hot(column, spec) if spec.kind == "text" else ([column.numbers], "")
        features.extend(hot)
        if unseen:
            notes.append(f"{table.file}: {column} has no feature for {unseen}, so gives zeros.")
    for part in batches(len(owners), 32):  # transposing a few columns at a time stays in the cache
        rows[:, part] = np.array(features[part], dtype).T
    if not request.labelled and len(numbers) < len(columns):
        blanks = [(column.categories == "")[column.encoded[1]] for column in columns]
        rows[np.all(blanks, axis=0)] = np.nan
    return rows, (*notes, *_gaps(table, rows, owners, request, impute))


def _one_hot(column: Column, spec: ColumnSpec) -> tuple[Array, str]:
    """(value, row) indicators, and a list of the cells that are none of the values."""
    known = {bare(value, 3): value for value in spec.values}
    cells = [c if c in spec.values else known.get(bare(c, 3), c) for c in column.categories]
    values = np.array(cells, object)
    hot = (np.array(spec.values, object)[:, None] == values).astype(np.float16)
    hot[:, (values == "") & ("" not in spec.values)] = np.nan
    return hot[:, column.encoded[1]], listing(map(repr, values[hot.sum(axis=0) == 0]))


def _gaps(table: Table, rows: Array, owners: list[Column], request: Request, impute: bool) -> Notes:
    if rows.dtype.kind != "f" or np.isfinite(rows).all():
        return ()
    for row, at in np.argwhere(np.isinf(rows)):
        raise InputError(f"{table.place(row, owners[at])} is infinite; correct or empty it")
    gaps = np.isnan(rows)
    empty = np.argwhere(gaps if request.labelled else gaps & ~gaps.all(axis=1, keepdims=True))
    if impute or not len(empty):
        return (f"{table.file}: {counted(len(empty), 'empty cell')} to impute.",) * bool(len(empty))
    row, at = empty[0]
    more = f" ({len(empty):,} values are missing in all)" if len(empty) > 1 else ""
    measured = request.layout and request.layout.measured
    mend = "fill it in" if measured else "use --impute to fill such cells from the training samples"
    raise InputError(f"{table.place(row, owners[at])} is empty{more}; {mend}")


def _check_numeric(table: Table, column: Column, impute: bool) -> None:
    if column.is_numeric:
        return
    rows = column.parsed.unreadable if column.parsed else np.flatnonzero(column.text).tolist()
    imputed = UNCALCULATED if impute and len(column.counts) > 1 else None
    for row in (row for row in rows if column.text[row] != imputed):
        cell = str(column.text[row])
        cause = FAULTS.get(cell, "is not a number; correct or empty it")
        if table.mark is None and cell.lstrip("+-").replace(",", "").isdigit():
            cause = "could have a decimal comma or a thousands separator; use --decimal comma|point"
        raise InputError(f"{table.place(row, column)}: {cell!r} {cause}, or train with --ignore")
