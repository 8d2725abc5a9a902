"""Excel workbooks."""

import warnings
import zipfile
from typing import Any

import numpy as np
import openpyxl
import pyarrow as pa

from crdask.errors import InputError
from crdask.readers.files import File
from crdask.readers.names import listing, part_named
from crdask.readers.request import Part, Request
from crdask.readers.tables.heading import HEAD_ROWS, Row, find_heading
from crdask.readers.tables.table import Table


def workbook_tables(file: File, request: Request) -> dict[Part, Table]:
    """The table asked for and, where sheets are named `train` and `test`, the other parts."""
    sheets = _sheets(file, request.options.sheet)
    own = {part: name for name in sheets if (part := part_named(name))}
    if request.part in own:
        wanted = own if request.part == "train" else {request.part: own[request.part]}
    else:
        wanted = {request.part: _only_table(file, sheets)}
    found = {}
    for part, name in wanted.items():
        table = _table(file, sheets[name], request)
        found[part] = (
            table.noting(f"{file}: read the sheet {name!r}.") if len(sheets) > 1 else table
        )
    return found


def _sheets(file: File, chosen: str | None) -> dict[str, list[Row]]:
    with file.reading("an xlsx workbook"), file.open() as stream, warnings.catch_warnings():
        # openpyxl warns of styles and extensions that it would lose on saving.
        warnings.simplefilter("ignore", UserWarning)
        file.check_size(sum(member.file_size for member in zipfile.ZipFile(stream).infolist()))
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        sheets = [
            sheet
            for sheet in book.worksheets
            if (sheet.title == chosen if chosen else sheet.sheet_state == "visible")
        ]
        if not sheets:
            raise InputError(
                f"{file} has no sheet {chosen!r}; give --sheet one of {listing(book.sheetnames)}"
            )
        return {sheet.title: _rows(file, sheet) for sheet in sheets}


def _rows(file: File, sheet: Any) -> list[Row]:
    """As text, which keeps every digit, so that a sheet is read as its CSV would be."""
    # The stated range is often wrong, or spans every cell that was ever formatted.
    sheet.reset_dimensions()
    filled: dict[int, Row] = {}
    width = 0
    for at, values in enumerate(sheet.iter_rows(values_only=True)):
        row = ["" if value is None else str(value) for value in values]
        while row and not row[-1]:
            row.pop()
        if row:
            filled[at], width = row, max(width, len(row))
            file.check_size(8 * width * (at + 1), f"the sheet {sheet.title!r}")
    rows = (filled.get(at, []) for at in range(max(filled, default=-1) + 1))
    return [row + [""] * (width - len(row)) for row in rows]


def _only_table(file: File, sheets: dict[str, list[Row]]) -> str:
    """The sheet that is more than a note or a cover."""
    filled = [name for name, rows in sheets.items() if any(map(any, rows))] or list(sheets)[:1]
    tables = [
        name for name in filled if sum(sum(map(bool, row)) > 1 for row in sheets[name]) > 2
    ] or filled
    if len(tables) > 1:
        raise InputError(f"{file} has tables in {listing(tables, 20)}; choose one with --sheet")
    return tables[0]


def _table(file: File, rows: list[Row], request: Request) -> Table:
    heading = find_heading(file, rows[:HEAD_ROWS], request)
    body = rows[heading.start :]
    cells = [
        pa.chunked_array([[row[at] or None for row in body]], pa.string())
        for at in range(heading.width)
    ]
    lines = np.arange(len(body)) + heading.start + 1
    return Table.of(file, heading.names, cells, lines, request, heading.notes)
