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
from crdask.phrases import listing
from crdask.readers.files import File
from crdask.readers.names import Part, part_named
from crdask.readers.options import Request
from crdask.readers.tables.grids import HEAD_ROWS, Row, find_heading, table_from_grid
from crdask.readers.tables.numbers import UNCALCULATED
from crdask.readers.tables.table import Table


def workbook_tables(file: File, request: Request) -> dict[Part, Table]:
    """Return the table of the part in `request` from the workbook `file`.

    If sheets are named `train` and `test`, a request for training also gets the other parts.
    """
    request = request.for_table(file)
    sheets = _read_sheets(file, request.options.sheet)
    part_sheets = {part: name for name in sheets if (part := part_named(name))}
    if request.part not in part_sheets:
        part_sheets = {request.part: _only_table(file, sheets)}
    elif request.part != "train":
        part_sheets = {request.part: part_sheets[request.part]}
    tables = {}
    for part, name in part_sheets.items():
        table = _sheet_table(file, sheets[name], request)
        if len(sheets) > 1:
            table = table.noting(f"{file}: read the sheet {name!r}.")
        tables[part] = table
    return tables


def _read_sheets(file: File, chosen: str | None) -> dict[str, list[Row]]:
    """Return the rows of the `chosen` sheet, or else of every visible sheet, by its name."""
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
    """Replace each formula in `rows` by its `saved` result.

    Programs that cannot calculate save no result, or save 0 and ask for a calculation. So a column
    whose results are all `placeholders` is marked as never calculated.
    """
    results = {(i, j): cell for i, row in enumerate(saved) for j, cell in enumerate(row)}
    formulas = [
        (i, j) for i, row in enumerate(rows) for j, cell in enumerate(row) if cell.startswith("=")
    ]
    calculated = {j for i, j in formulas if results.get((i, j), "") not in placeholders}
    for i, j in formulas:
        rows[i][j] = results.get((i, j), "") if j in calculated else UNCALCULATED


def _rows(file: File, sheet: Any) -> list[Row]:
    """Return a sheet's cells as text, which keeps every digit, to be read as its CSV would be."""
    # The stated range is often wrong, or spans every cell that was ever formatted.
    sheet.reset_dimensions()
    filled: dict[int, Row] = {}
    width = 0
    for index, values in enumerate(sheet.iter_rows(values_only=True)):
        row = list(map(_cell_text, values))
        while row and not row[-1]:
            row.pop()
        if row:
            filled[index] = row
            width = max(width, len(row))
            file.check_size(8 * width * (index + 1), f"the sheet {sheet.title!r}")
    rows = (filled.get(index, []) for index in range(max(filled, default=-1) + 1))
    return [row + [""] * (width - len(row)) for row in rows]


def _cell_text(value: object) -> str:
    if value is None:
        return ""
    # An array formula is an object, whose `ref` is the range that it fills.
    return "=" if hasattr(value, "ref") else str(value)


def _only_table(file: File, sheets: dict[str, list[Row]]) -> str:
    """Return the name of the one sheet that is more than a note or a cover."""
    filled = [name for name, rows in sheets.items() if any(map(any, rows))] or list(sheets)[:1]
    tables = [name for name in filled if _is_table(sheets[name])] or filled
    if len(tables) > 1:
        raise InputError(f"{file} has tables in {listing(tables, 20)}; choose one with --sheet")
    return tables[0]


def _is_table(rows: list[Row]) -> bool:
    """Return whether at least three rows have several cells."""
    return sum(sum(map(bool, row)) > 1 for row in rows) > 2


def _sheet_table(file: File, rows: list[Row], request: Request) -> Table:
    heading = find_heading(file, rows[:HEAD_ROWS], request)
    body = rows[heading.start :]
    columns = ([row[index] or None for row in body] for index in range(heading.width))
    cells = [pa.chunked_array([column], pa.string()) for column in columns]
    table = table_from_grid(file, heading, cells, np.arange(len(body)) + heading.start + 1, request)
    return replace(table, dialect=Dialect(header=table.has_header))
