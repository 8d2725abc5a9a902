"""Excel workbooks."""

import re
import warnings
import zipfile
from dataclasses import replace
from typing import Any

import numpy as np
import openpyxl
import pyarrow as pa

from crdask.data.schema import Dialect
from crdask.errors import InputError
from crdask.readers.files import File
from crdask.readers.names import Part, listing, part_named
from crdask.readers.options import Request
from crdask.readers.tables.grids import HEAD_ROWS, Row, find_heading, oriented
from crdask.readers.tables.numbers import UNCALCULATED
from crdask.readers.tables.table import Table


def workbook_tables(file: File, request: Request) -> dict[Part, Table]:
    """The table asked for and, where sheets are named `train` and `test`, the other parts."""
    request = request.for_table(file)
    sheets = _sheets(file, request.options.sheet)
    own = {part: name for name in sheets if (part := part_named(name))}
    if request.part in own:
        wanted = own if request.part == "train" else {request.part: own[request.part]}
    else:
        wanted = {request.part: _only_table(file, sheets)}
    found = {part: _table(file, sheets[name], request) for part, name in wanted.items()}
    notes = {part: [f"{file}: read the sheet {name!r}."] for part, name in wanted.items()}
    return {part: found[part].noting(*notes[part]) for part in found} if len(sheets) > 1 else found


def _sheets(file: File, chosen: str | None) -> dict[str, list[Row]]:
    with file.reading("an xlsx workbook"), file.open() as stream, warnings.catch_warnings():
        # openpyxl warns of styles and extensions that it would lose on saving.
        warnings.simplefilter("ignore", UserWarning)
        archive = zipfile.ZipFile(stream)
        file.check_size(sum(member.file_size for member in archive.infolist()))
        book = openpyxl.load_workbook(stream, read_only=True)
        shown = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
        if chosen and chosen not in book.sheetnames:
            raise InputError(
                f"{file} has no sheet {chosen!r}; give --sheet one of {listing(book.sheetnames)}"
            )
        sheets = {name: _rows(file, book[name]) for name in ([chosen] if chosen else shown)}
        for name, rows in sheets.items():
            if any(cell.startswith("=") for row in rows for cell in row):
                saved = openpyxl.load_workbook(stream, read_only=True, data_only=True)[name]
                is_stale = re.search(rb'fullCalcOnLoad="[1t]', archive.read("xl/workbook.xml"))
                _put_results(rows, _rows(file, saved), {"", "0"} if is_stale else {""})
        return sheets


def _put_results(rows: list[Row], saved: list[Row], placeholders: set[str]) -> None:
    """Programs that cannot calculate save no result, or save 0 and ask for a calculation."""
    results = {(i, j): cell for i, row in enumerate(saved) for j, cell in enumerate(row)}
    places = [(i, j) for i, row in enumerate(rows) for j, cell in enumerate(row) if cell[:1] == "="]
    real = {j for i, j in places if results.get((i, j), "") not in placeholders}
    for i, j in places:
        rows[i][j] = results.get((i, j), "") if j in real else UNCALCULATED


def _rows(file: File, sheet: Any) -> list[Row]:
    """As text, which keeps every digit, so that a sheet is read as its CSV would be."""
    # The stated range is often wrong, or spans every cell that was ever formatted.
    sheet.reset_dimensions()
    filled: dict[int, Row] = {}
    width = 0
    for at, values in enumerate(sheet.iter_rows(values_only=True)):
        # An array formula is an object, whose `ref` is the range that it fills.
        row = ["" if v is None else "=" if hasattr(v, "ref") else str(v) for v in values]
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
    tables = [name for name in filled if sum(sum(map(bool, row)) > 1 for row in sheets[name]) > 2]
    if len(tables := tables or filled) > 1:
        raise InputError(f"{file} has tables in {listing(tables, 20)}; choose one with --sheet")
    return tables[0]


def _table(file: File, rows: list[Row], request: Request) -> Table:
    heading = find_heading(file, rows[:HEAD_ROWS], request)
    body = rows[heading.start :]
    columns = ([row[at] or None for row in body] for at in range(heading.width))
    cells = [pa.chunked_array([column], pa.string()) for column in columns]
    table = oriented(file, heading, cells, np.arange(len(body)) + heading.start + 1, request)
    return replace(table, dialect=Dialect(header=table.headed))
