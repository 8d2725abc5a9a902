"""The separator and the decimal mark of a delimited file.

The file's own evidence comes first, and the training table's dialect settles any doubt.
"""

import csv
import re
from contextlib import suppress
from statistics import mode
from typing import Any

from crdask.data.schema import Dialect, Mark, Schema
from crdask.errors import InputError
from crdask.readers.options import Request, separator_named
from crdask.readers.tables.grids import Row
from crdask.readers.tables.numbers import (
    doubtful_point,
    first_possibly_grouped,
    has_commas,
    proven_mark,
)
from crdask.readers.tables.table import Table, column_key

_SEPARATORS = "\t;|, "
_NUMBER = re.compile(r" *[+-]?[\d.,]*\d([eE][+-]?\d+)? *")
_ONE_NUMBER = re.compile(r"\s*[+-]?\d+([.\s]\d{3})*([.,]\d+)?([eE][+-]?\d+)?\s*")
_SINGLY_QUOTED = re.compile(r"(?m)(^|[,;\t|])'[^']*'([,;\t|\r]|$)")
_JUDGED_ROWS = 9


def separator_and_quote(lines: list[str], request: Request) -> tuple[str, str]:
    """Return the character between cells and the one around them.

    A flag in `request` decides, or else the file's first `lines` do.
    """
    chosen = request.options.separator
    if chosen is not None:
        separator = separator_named(chosen)
        if len(separator) != 1:
            raise InputError(f"--separator {chosen!r} is not one character, 'tab' or 'space'")
        return separator, '"'
    sample = "".join(lines)
    quote = "'" if '"' not in sample and _SINGLY_QUOTED.search(sample) else '"'
    evident = _evident_separator(lines, quote)
    schema = request.schema
    recorded = request.dialect.separator
    if schema is None or recorded is None or recorded == evident:
        return evident, quote
    # Of two that fit equally well, `max` returns the first.
    best = max(recorded, evident, key=lambda option: _fit(split_rows(lines, option, quote), schema))
    return best, quote


def split_rows(lines: list[str], separator: str, quote: str) -> list[Row]:
    """Return the cells of some lines, or no rows if the lines cannot be split in this way.

    Parameters
    ----------
    lines
        Lines of text.
    separator
        The character between cells. A space stands for any run of white space.
    quote
        The character that may enclose a cell.
    """
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    with suppress(csv.Error):
        return list(csv.reader(lines, delimiter=separator, quotechar=quote))
    return []


def _evident_separator(lines: list[str], quote: str) -> str:
    """Return the separator that leaves most numbers, of those that split the rows evenly.

    Decimal commas split rows as evenly as a separator does, but leave fewer numbers.
    """
    sample = "".join(lines)
    even: dict[str, list[Row]] = {}
    for separator in _SEPARATORS:
        if separator not in sample or (separator == " " and set(even) - {","}):
            continue
        rows = split_rows(lines, separator, quote)
        if _even_width(rows) > 1:
            even[separator] = rows
    if _has_packed_cell(even):
        return ","
    for separator, rows in even.items():
        lower = rows[len(rows) // 2 :][-_JUDGED_ROWS:]
        if separator != "," and all(_ONE_NUMBER.fullmatch(cell) for row in lower for cell in row):
            return separator
    return max(even, key=lambda separator: sum(_are_numbers(even[separator])), default=",")


def _has_packed_cell(splits: dict[str, list[Row]]) -> bool:
    """Return whether only commas split the first line, so that other separators lie within a cell.

    That is so for the pixels under the header `label,pixels`.
    """
    rows = splits.get(",")
    if not rows or any(len(row) != len(rows[0]) for row in rows):
        return False
    others = [other for separator, other in splits.items() if separator != ","]
    return all(len(other[0]) + 1 < _even_width(other) for other in others)


def _even_width(rows: list[Row]) -> int:
    """Return the number of cells in most of the rows below any title, or 0 if they vary."""
    widths = [len(row) for row in rows[len(rows) // 2 :]]
    if widths and widths.count(mode(widths)) >= len(widths) / 2:
        return mode(widths)
    return 0


def _are_numbers(rows: list[Row]) -> list[bool]:
    """Return whether each cell in the last few rows is a number."""
    return [bool(_NUMBER.fullmatch(cell)) for row in rows[-_JUDGED_ROWS:] for cell in row]


def _fit(rows: list[Row], schema: Schema) -> tuple[bool, bool, float]:
    """Rank rows by having the training table's names, then its width, then by their numbers."""
    names = set(map(column_key, schema.column_names or ()))
    has_names = bool(names) and any(
        names <= {column_key(cell.strip()) for cell in row} for row in rows
    )
    has_width = len(schema.inputs) <= _even_width(rows) <= len(schema.columns)
    numbers = _are_numbers(rows)
    return has_names, has_width, sum(numbers) / max(len(numbers), 1)


def usual_mark(separator: str, recorded: Dialect) -> Mark | None:
    """Return the decimal mark `recorded` in training, unless this `separator` speaks against it.

    Programs put commas between numbers with points, and semicolons between those with commas.
    """
    contrary = {",": ",", ".": ";", None: None}[recorded.decimal]
    if separator == contrary and separator != recorded.separator:
        return None
    return recorded.decimal


def with_decimal_mark(
    request: Request, separator: str, names: Row | None, cells: list[Any]
) -> Request:
    """Return the request with its --decimal settled, where training's dialect can settle it.

    Parameters
    ----------
    request
        The flags and, for a later table, the training schema.
    separator
        The character between this file's cells.
    names
        Its header, or None.
    cells
        An Arrow array for each of its columns.
    """
    if request.options.decimal == "comma" and separator == "," and not has_commas(cells):
        # The flag is about another of the sweep's files, if this one proves its points.
        return request.with_options(decimal="auto") if proven_mark(cells) else request
    usual = usual_mark(separator, request.dialect)
    if request.options.decimal != "auto" or usual is None or request.schema is None:
        return request
    if usual == "." and not has_commas(cells):
        return request
    # An ID such as 2.1 says nothing about how the measurements are written.
    others = {spec.name for spec in request.schema.columns if spec.kind != "number"}
    if names and not request.schema.transposed:
        cells = [column for name, column in zip(names, cells, strict=True) if name not in others]
    mark = proven_mark(cells) or usual
    return request.with_options(decimal="comma" if mark == "," else "point")


def dialect_of(table: Table, separator: str, code_page: str | None) -> Dialect:
    """Return how a table was written, for a model to record.

    Parameters
    ----------
    table
        The table. If all its numbers are whole, it shows no decimal mark.
    separator
        The character between its cells.
    code_page
        The file's code page, or None if it was Unicode.
    """
    has_fractions = any(column.is_numeric and not column.is_integer for column in table.columns)
    mark = table.decimal_mark or ("." if has_fractions else None)
    return Dialect(code_page, separator, mark, table.has_header)


def check_points_are_decimal(table: Table, separator: str, request: Request) -> None:
    """Refuse a table whose points may group thousands, if neither a cell nor training tells.

    Parameters
    ----------
    table
        A table from a delimited file.
    separator
        The character between its cells.
    request
        The flags and, for a later table, the training schema.
    """
    if request.options.decimal != "auto" or separator == "," or table.decimal_mark:
        return
    if request.dialect.decimal or request.is_label_file(table.file):
        return
    if request.schema and not request.schema.revision:  # a model from 0.2.0 reads as it did
        return
    for column in table.columns:
        if not column.is_numeric or column.is_integer:
            continue
        if proven_mark([column.cells]):
            return
        if (row := first_possibly_grouped(column.cells, separator)) is not None:
            if proven_mark([other.cells for other in table.columns]):
                return
            raise doubtful_point(table.describe_cell(row, column), str(column.text[row]))
