"""The matrix of features that a table's columns make."""

import numpy as np

from crdask.arrays import Array, batches
from crdask.data.schema import ColumnSpec
from crdask.data.signals.ordering import MIN_POINTS
from crdask.errors import InputError
from crdask.phrases import counted, listing
from crdask.readers.options import Request
from crdask.readers.tables.categories import category_indices
from crdask.readers.tables.numbers import FAULTS, UNCALCULATED
from crdask.readers.tables.table import Column, Table

IMPUTED = " will be filled in with training means."  # the end of the note on empty cells
_TRANSPOSED_COLUMNS = 32  # transposing a few columns at a time stays in the cache


def feature_matrix(
    table: Table, columns: list[Column], request: Request, specs: list[ColumnSpec] | None = None
) -> tuple[Array, tuple[str, ...]]:
    """Return the features of some columns: one for numbers, and one for each category of text.

    Parameters
    ----------
    table
        The table that has the columns.
    columns
        The feature columns.
    request
        What is being read, which says whether a cell may be empty.
    specs
        How each column is encoded. By default all are numbers.

    Returns
    -------
    values
        The (n_rows, n_features) matrix, with NaN for an empty cell.
    notes
        What to tell the user about empty cells, and about text that has no feature.

    Raises
    ------
    InputError
        If a cell is not a number, is infinite, or is empty and cannot be imputed.
    """
    specs = specs or [ColumnSpec(column.name) for column in columns]
    pairs = list(zip(columns, specs, strict=True))
    numeric = [column for column, spec in pairs if spec.kind == "number"]
    has_text = len(numeric) < len(columns)
    impute = request.options.impute and not _is_measured(request)
    for column in numeric:
        _check_numeric(table, column, impute)

    if has_text:
        dtype = np.dtype(float)
    else:
        dtype = np.result_type(np.uint8, *{column.numbers.dtype for column in numeric})
    sources = [column for column, spec in pairs for _ in spec.feature_names]
    table.file.check_size(len(table.lines) * len(sources) * dtype.itemsize)
    values = np.zeros((len(table.lines), len(sources)), dtype)

    notes = []
    numeric_features = []
    start = 0
    for column, spec in pairs:
        if spec.kind != "text":
            numeric_features.append(start)
        elif unseen := _write_one_hot(values[:, start : start + len(spec.values)], column, spec):
            notes.append(
                f"{table.file}: {column} holds {unseen}, which the model has no feature for. Such "
                "cells count as none of the known categories."
            )
        start += len(spec.feature_names)
    for batch in batches(len(numeric), _TRANSPOSED_COLUMNS):
        features = numeric_features[batch] if has_text else batch
        values[:, features] = np.array([column.numbers for column in numeric[batch]], dtype).T

    if has_text and not request.labelled:  # a blank row is not a sample of blank categories
        blanks = [(column.categories == "")[column.codes] for column in columns]
        values[np.all(blanks, axis=0)] = np.nan
    if n_empty := _count_empty_cells(table, values, sources, request, impute):
        notes.append(f"{table.file}: {counted(n_empty, 'empty cell')}{IMPUTED}")
    return values, tuple(notes)


def _is_measured(request: Request) -> bool:
    """Return whether the cells are a sensor's measurements, which cannot be imputed."""
    return bool(request.schema and request.schema.measured)


def _write_one_hot(block: Array, column: Column, spec: ColumnSpec) -> str:
    """Mark each row's category in a block of zeros, and list the cells that have no feature."""
    features = category_indices(column, spec)
    is_blank = column.categories == ""
    codes = column.codes
    rows = np.flatnonzero(features[codes] >= 0)
    block[rows, features[codes[rows]]] = 1
    block[((features < 0) & is_blank)[codes]] = np.nan
    return listing(map(repr, column.categories[(features < 0) & ~is_blank]))


def _count_empty_cells(
    table: Table, values: Array, sources: list[Column], request: Request, impute: bool
) -> int:
    """Return how many values are to be imputed, or stop at one that is infinite or may not be.

    `sources` has each feature's column. Among samples to label, a wholly empty row does not count.
    """
    if values.dtype.kind != "f" or np.isfinite(values).all():
        return 0
    if len(infinite := np.argwhere(np.isinf(values))):
        row, feature = infinite[0]
        cell = table.describe_cell(row, sources[feature])
        raise InputError(f"{cell} is infinite; correct or empty it")
    is_empty = np.isnan(values)
    if not request.labelled:
        is_empty &= ~is_empty.all(axis=1, keepdims=True)
    empty = np.argwhere(is_empty)
    if impute or not len(empty):
        return len(empty)
    row, feature = empty[0]
    total = f" ({len(empty):,} values are missing in all)" if len(empty) > 1 else ""
    if _is_measured(request):
        hint = "fill it in"
    else:
        hint = "use --impute to fill such cells from the training samples"
        if (
            request.schema is None
            and values.shape[1] >= MIN_POINTS
            and is_empty[row, feature:].all()
        ):
            hint += " or, if the rows are signals of unequal lengths, --kind signal"
    raise InputError(f"{table.describe_cell(row, sources[feature])} is empty{total}; {hint}")


def _check_numeric(table: Table, column: Column, impute: bool) -> None:
    """Refuse the first cell that is not a number. An uncalculated formula may be imputed."""
    if column.is_numeric:
        return
    rows = column.parsed.unreadable if column.parsed else np.flatnonzero(column.text).tolist()
    imputes_formulas = impute and len(column.counts) > 1
    for row in rows:
        cell = str(column.text[row])
        if imputes_formulas and cell == UNCALCULATED:
            continue
        cause = FAULTS.get(cell, "is not a number; correct or empty it")
        if table.decimal_mark is None and cell.lstrip("+-").replace(",", "").isdigit():
            cause = "could have a decimal comma or a thousands separator; use --decimal comma|point"
        raise InputError(
            f"{table.describe_cell(row, column)}: {cell!r} {cause}, or leave the column out of "
            "training with --ignore"
        )
