"""R's missing values: it quotes all text, so an NA with no quotation marks is no value."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crdask.arrays import Bools
from crdask.readers.tables.table import Column, Table

# Given some words, this finds the cells that are one of them with no quotation marks.
# Its result has an entry for each of the table's rows, in a list by the file's columns.
FindUnquoted = Callable[[list[str]], list[Bools]]

_NEEDS_NO_QUOTES = re.compile(r"[\w.-]+( [\w.-]+)*")
_TRIED_VALUES = 20


def with_missing_values(
    table: Table, separator: str, quotes_header: bool, find_unquoted: FindUnquoted
) -> Table:
    """Return the table with its unquoted NA marked as missing, where the quoting proves that.

    Text proves it by being quoted without need. Whole numbers rely on the header for that.

    Parameters
    ----------
    table
        A table from a delimited file.
    separator
        The character between its cells.
    quotes_header
        Whether the names in its header are quoted.
    find_unquoted
        A function that reads the file again, to find the cells that hold some words unquoted.
    """
    missing_rows = {}
    plain_values = {}
    for column in filter(_may_be_classes_with_na, table.columns):
        if column.parsed is None:
            plain_values[column] = _plain_values(column, separator)
        elif quotes_header:
            missing_rows[column] = column.text == "NA"
    if any(plain_values.values()):
        unquoted = find_unquoted(["NA", *chain.from_iterable(plain_values.values())])
        for column, words in plain_values.items():
            rows = unquoted[column.number - 1]
            if words and (column.text[rows] == "NA").all():
                missing_rows[column] = rows
    columns = [
        column.with_missing(missing_rows[column], "NA") if column in missing_rows else column
        for column in table.columns
    ]
    return replace(table, columns=columns)


def _may_be_classes_with_na(column: Column) -> bool:
    """Return whether a column holds text or whole numbers, and has a cell that says NA."""
    if column.parsed is not None and not (column.is_integer and np.isnan(column.numbers).any()):
        return False
    if not pa.types.is_string(column.cells.type):
        return False
    return bool(pc.any(pc.equal(column.cells, "NA")).as_py())


def _plain_values(column: Column, separator: str) -> list[str]:
    """Return a few of the column's values that could have been written without quotation marks."""
    values = column.cells.drop_null().unique()[: 10 * _TRIED_VALUES].to_pylist()
    plain = [
        value
        for value in values
        if value != "NA" and separator not in value and _NEEDS_NO_QUOTES.fullmatch(value)
    ]
    return plain[:_TRIED_VALUES]
