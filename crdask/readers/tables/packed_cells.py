"""Columns whose every cell holds a list of numbers, such as all of an image's pixels."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crdask.errors import InputError
from crdask.readers.options import Request
from crdask.readers.tables.numbers import Numbers, decimal_mark, read_numbers
from crdask.readers.tables.table import Column, Table

FEWEST_NUMBERS = 8  # fewer may be a date, a box or a telephone number
_BRACKETS = "[]() \t\r\n"
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)(e[+-]?\d+)?|nan", re.IGNORECASE)


def unpacked(table: Table, request: Request) -> Table:
    """Return `table` with the columns `pixels[0]`, `pixels[1]`, ... for a packed `pixels`.

    If `request` has a training schema with columns, only those that were unpacked in training are.
    """
    separators = {column: _separator(column) for column in table.columns}
    if not any(separators.values()):
        return table
    options, schema = request.options, request.schema
    flagged = table.select_any([*options.ignore, options.id, options.group, request.label])
    trained = {spec.name for spec in schema.columns} if schema else set()
    columns = []
    for column, separator in separators.items():
        is_wanted = not trained or f"{column.name}[0]" in trained
        if separator and is_wanted and column not in flagged:
            columns += _entries(table, column, separator, request)
        else:
            columns.append(column)
    return replace(table, columns=columns)


def _separator(column: Column) -> str | None:
    """Return the pattern between the numbers in a column's first cell, if it is a list of them."""
    if not pa.types.is_string(column.cells.type):
        return None
    first = column.cells[0].as_py() or next(filter(None, column.cells[:20].to_pylist()), "")
    if len(first) < 2 * FEWEST_NUMBERS - 1:
        return None
    for separator in (r"\s*[;|]\s*", r"\s+", r"\s*,\s*"):
        entries = re.split(separator, first.strip(_BRACKETS))
        is_cut_at_commas = any(entry.endswith(",") for entry in entries)
        are_numbers = all(map(_NUMBER.fullmatch, entries)) and not is_cut_at_commas
        if are_numbers and len(entries) >= FEWEST_NUMBERS:
            return separator
    return None


def _entries(table: Table, column: Column, separator: str, request: Request) -> list[Column]:
    """Return a column for each entry of the lists, or the column itself if their lengths vary."""
    lists = pc.split_pattern_regex(pc.utf8_trim(column.cells, _BRACKETS), separator)
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    rows = np.flatnonzero(lengths)
    width = int(np.bincount(lengths[rows]).argmax())
    ragged = rows[lengths[rows] != width]
    if len(ragged) > len(rows) / 2:
        return [column]
    if len(ragged):
        raise InputError(
            f"{table.describe_cell(ragged[0], column)} holds {lengths[ragged[0]]:,} numbers, but "
            f"most of the column's cells hold {width:,}; correct or remove that row"
        )
    table.file.check_size(8 * len(lengths) * width, f"the numbers in {column.name!r}")
    entries = pc.list_flatten(lists)
    parsed = read_numbers(entries, decimal_mark([entries], request.options.decimal))
    if parsed is None:
        return [column]
    if parsed.unreadable:
        index = parsed.unreadable[0]
        raise InputError(
            f"{table.describe_cell(rows[index // width], column)}: {entries[index].as_py()!r} is "
            "not a number; correct it or, if its comma is a decimal mark, use --decimal comma"
        )
    grid = parsed.values.reshape(-1, width).T
    if len(rows) < len(lengths):
        with_empty_rows = np.full((width, len(lengths)), np.nan)
        with_empty_rows[:, rows] = grid
        grid = with_empty_rows
    return [
        replace(
            column,
            name=f"{column.name}[{index}]",
            cells=pa.chunked_array([values]),
            parsed=Numbers(values),
        )
        for index, values in enumerate(np.ascontiguousarray(grid))
    ]
