"""CSV, TSV and columns of text. Arrow reads the cells.

A file that was cut off at the end of a line, or within its last value, cannot be told from a whole
one.
"""

import csv
import io
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from crdask.arrays import Bools, Ints
from crdask.errors import InputError
from crdask.readers.files import File
from crdask.readers.options import Request
from crdask.readers.tables.formats.dialects import (
    check_points_are_decimal,
    dialect_of,
    separator_and_quote,
    with_decimal_mark,
)
from crdask.readers.tables.formats.quoting import with_missing_values
from crdask.readers.tables.grids import HEAD_ROWS, Heading, find_heading, table_from_grid
from crdask.readers.tables.table import Table
from crdask.readers.text import read_text

_FILLED = re.compile(rb'[^\s,;|"\x1a]')


def delimited_table(file: File, request: Request) -> Table:
    """Return the table in a text `file`, working out whatever `request` leaves open."""
    request = request.for_table(file)
    text, code_page, notes = read_text(file, request)
    with file.reading("a table"):
        separator, quote = separator_and_quote(_first_lines(text), request)
        if separator == " ":
            text = b"\n".join(b" ".join(line.split()) for line in text.splitlines())
        heading, body_start = _read_heading(file, text, separator, quote, request)
        n_rows = text.count(b"\n") or text.count(b"\r")
        file.check_size(8 * n_rows * heading.width, f"a table of {n_rows:,} rows")
        used_quote = quote if text.find(quote.encode(), body_start) >= 0 else ""
        body = memoryview(text)[body_start:]
        read_cells = partial(_read_cells, file, body, separator, used_quote, heading)
        cells, lines = read_cells()
        all_have_gaps = all(column.null_count for column in cells)
        if not request.labelled and heading.width > 1 and all_have_gaps:
            # Arrow gives a blank line, which is no sample, as a row of empty cells, which is one.
            rows = csv.reader(_lines(text), delimiter=separator, quotechar=quote)
            kept = np.array([len(row) > 1 for row in rows])[lines - 1]
            cells = [column.filter(kept) for column in cells]
            lines = lines[kept]
    last_cell = cells[-1][-1].as_py() or ""
    if "\n" in last_cell and not text.rstrip().endswith(quote.encode()):
        raise InputError(f"{file}, row {lines[-1]}: a quotation mark is never closed; correct it")

    request = with_decimal_mark(request, separator, heading.names, cells)
    table = table_from_grid(file, heading, cells, lines, request)
    check_points_are_decimal(table, separator, request)
    if b"NA" in text and quote.encode() in text and not table.transposed:
        quotes_header = all(
            f"{quote}{name}{quote}".encode() in text[:body_start]
            for name in (heading.names or ["?"])[-3:]
        )
        find_unquoted = partial(_unquoted, read_cells, table.lines)
        table = with_missing_values(table, separator, quotes_header, find_unquoted)
    return replace(table, dialect=dialect_of(table, separator, code_page)).noting(*notes)


def _read_heading(
    file: File, text: bytes, separator: str, quote: str, request: Request
) -> tuple[Heading, int]:
    """Return what lies above the data, and the offset in bytes at which the data starts."""
    reader = csv.reader(_lines(text), delimiter=separator, quotechar=quote)
    head = []
    lines_before = [0]  # for each row, since a quoted cell may span several lines
    for row in islice(reader, HEAD_ROWS):
        head.append(row)
        lines_before.append(reader.line_num)
    heading = find_heading(file, head, request)
    offset = sum(len(line.encode()) for line in islice(_lines(text), lines_before[heading.start]))
    if not _FILLED.search(text, offset):
        raise InputError(f"{file} has a header but no rows of data; save it again")
    return heading, offset


def _lines(text: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(text), encoding="utf-8", newline="")


def _first_lines(text: bytes) -> list[str]:
    """Return the lines near the top that hold more than separators and quotation marks."""
    return [line for line in islice(_lines(text), HEAD_ROWS) if _FILLED.search(line.encode())]


def _unquoted(
    read_cells: Callable[[list[str]], tuple[list[Any], Ints]], wanted: Ints, words: list[str]
) -> list[Bools]:
    """Return, for each column, which of the `wanted` lines hold one of the words unquoted."""
    cells, lines = read_cells(words)
    kept = np.isin(lines, wanted)
    return [column.is_null().to_numpy()[kept] for column in cells]


def _read_cells(
    file: File,
    body: memoryview,
    separator: str,
    quote: str,
    heading: Heading,
    unquoted: list[str] | None = None,
) -> tuple[list[Any], Ints]:
    """Return the columns as text, and each row's number in the file.

    They stay text because only a column's role says whether 007 is a number. An empty cell is null.
    If `unquoted` is given, those words are null instead, unless they are quoted.
    """
    keys = [str(index) for index in range(heading.width)]
    blank: list[int] = []
    ragged: list[Any] = []

    def skip_if_blank(row: Any) -> str:
        if row.text.strip(f"{separator}{quote} \t\x1a"):
            ragged.append(row)
            return "error"
        blank.append(row.number - 1)
        return "skip"

    # Allowing line ends in values makes Arrow scan the text once more.
    syntax = ParseOptions(delimiter=separator, quote_char=quote or False)
    syntax.newlines_in_values = bool(quote)
    syntax.ignore_empty_lines = False
    types = ConvertOptions(column_types=dict.fromkeys(keys, pa.string()), check_utf8=False)
    types.null_values = unquoted or [""]
    types.strings_can_be_null = True
    types.quoted_strings_can_be_null = not unquoted
    blocks = ReadOptions(column_names=keys, block_size=2**23)
    try:
        table = read_csv(pa.BufferReader(body), blocks, syntax, types)
    except pa.ArrowInvalid:
        # Arrow numbers the odd rows only when it reads on one thread.
        blocks.use_threads = False
        syntax.invalid_row_handler = skip_if_blank
        try:
            table = read_csv(pa.BufferReader(body), blocks, syntax, types)
        except pa.ArrowInvalid as error:
            raise _ragged_row_error(file, ragged[0], heading) if ragged else error from None
    rows = np.delete(np.arange(len(table) + len(blank)), blank)
    return table.columns, rows + heading.start + 1


def _ragged_row_error(file: File, row: Any, heading: Heading) -> InputError:
    short = row.actual_columns < heading.width
    hint = "the file may be truncated" if short else "a cell may hold an unquoted separator"
    return InputError(
        f"{file}, row {row.number + heading.start} has {row.actual_columns:,} cells but the others "
        f"have {heading.width:,} (it starts {row.text[:30]!r}); {hint}; correct or remove that row"
    )
