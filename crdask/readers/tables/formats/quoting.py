"""R's missing values: it quotes all text, so an NA with no quotation marks is no value."""

import re
from collections.abc import Callable
from dataclasses import replace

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
    """
    having = [column for column in table.columns if _may_be_classes_with_na(column)]
    plain = {c: _plain_values(c, separator) for c in having if c.parsed is None}
    proven = {c: c.text == "NA" for c in having if c.parsed is not None and quotes_header}
    if any(plain.values()):
        unquoted = find_unquoted(["NA", *(word for words in plain.values() for word in words)])
        for column, words in plain.items():
            rows = unquoted[column.number - 1]
            if words and (column.text[rows] == "NA").all():
                proven[column] = rows
    columns = [c.with_missing(proven[c], "NA") if c in proven else c for c in table.columns]
    return replace(table, columns=columns)


def _may_be_classes_with_na(column: Column) -> bool:
    if column.parsed is not None and not (column.is_integer and np.isnan(column.numbers).any()):
        return False
    return pa.types.is_string(column.cells.type) and bool(
        pc.any(pc.equal(column.cells, "NA")).as_py()
    )


def _plain_values(column: Column, separator: str) -> list[str]:
    """Return a few of the column's values that could have been written without quotation marks."""
    values = column.cells.drop_null().unique()[: 10 * _TRIED_VALUES].to_pylist()
    plain = [
        v for v in values if v != "NA" and separator not in v and _NEEDS_NO_QUOTES.fullmatch(v)
    ]
    return plain[:_TRIED_VALUES]
