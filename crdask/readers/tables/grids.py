"""How a table lies in a grid: where it starts, what names its columns, and which way it runs."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from crdask.arrays import Floats, Ints
from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.phrases import counted, listing
from crdask.readers import names
from crdask.readers.files import File
from crdask.readers.options import Request
from crdask.readers.tables.numbers import is_numbering, is_word, looks_numeric, roughly
from crdask.readers.tables.orange import (
    Declaration,
    as_declared,
    holds_roles,
    one_row_header,
    three_row_header,
)
from crdask.readers.tables.table import Table, column_key

HEAD_ROWS = 60
_MOST_TITLE_ROWS = 5

Row = list[str]


@dataclass(frozen=True)
class Heading:
    """What lies above a table's data.

    Attributes
    ----------
    names
        The columns' names, or None if there is no header.
    start
        The number of rows above the data, blank ones included.
    width
        The number of cells in a row of data.
    transposed
        Whether the samples are the columns.
    notes
        What to tell the user about the rows above the data.
    declared
        Each column's type and role, if the header gives them.
    """

    names: list[str] | None
    start: int
    width: int
    transposed: bool
    notes: tuple[str, ...] = ()
    declared: list[Declaration] | None = None


@dataclass(frozen=True)
class _Body:
    """Rows that lie low enough to be data, against which the top rows are judged."""

    rows: list[Row]

    @classmethod
    def below(cls, rows: list[Row]) -> "_Body":
        """Return the rows of the commonest width in the lower half of `rows`."""
        lower = rows[len(rows) // 2 :]
        width = Counter(map(len, lower)).most_common(1)[0][0]
        return cls([row for row in lower if len(row) == width])

    @property
    def width(self) -> int:
        return len(self.rows[0])

    @cached_property
    def n_used(self) -> int:
        """The number of columns that are not blank."""
        return sum(map(any, zip(*self.rows, strict=True)))

    @cached_property
    def numeric(self) -> list[int]:
        """The indices of the columns that hold numbers."""
        return [
            index
            for index, cells in enumerate(zip(*self.rows, strict=True))
            if all(map(looks_numeric, cells[::4]))
            or sum(map(looks_numeric, cells)) > 4 * sum(map(is_word, cells))
        ]

    def is_wide(self, row: Row) -> bool:
        """Return whether `row` fills most of the columns, unlike a title or a remark."""
        if row[0].startswith("# ") and len(row) != self.width:
            return False
        n_filled = sum(map(bool, row))
        return n_filled > self.n_used / 2 or (n_filled == self.n_used - 1 and not row[0])

    def is_gappy_data(self, row: Row) -> bool:
        """Return whether `row` could be a sample, even one with many empty cells."""
        return len(row) == self.width and sum(map(bool, row)) > 1 and not self.is_wordy(row)

    def new_words(self, row: Row) -> list[str]:
        """Return the words in `row` that occur nowhere in the body."""
        body_cells = {cell for other in self.rows if other is not row for cell in other}
        return [cell for cell in row if is_word(cell) and cell not in body_cells]

    def is_wordy(self, row: Row) -> bool:
        """Return whether `row` has more words than numbers where the data has numbers."""
        cells = [row[index] for index in self.numeric if index < len(row)]
        return sum(map(is_word, cells)) > sum(map(looks_numeric, cells))

    def is_caption(self, row: Row) -> bool:
        """Return whether `row` holds names, or units, which are dashes where there are none."""
        return self.is_wordy(row) or set(row) == {"", "-"}

    def is_header(self, row: Row) -> bool:
        """Return whether `row` has words above numbers, or pandas' blank above a saved index."""
        unnamed_index = self.numeric == [0] and not row[0] and bool(self.new_words(row))
        return self.is_wordy(row) or unnamed_index

    def may_be_axis(self, row: Row) -> bool:
        """Return whether the numbers in `row` are in order, and unlike those of the rows below.

        A cell or two at either end may lie over an ID or a label, and so is left out in turn.
        """
        used = [index for index in self.numeric if index < len(row) and looks_numeric(row[index])]
        rows = [row, *(other for other in self.rows if other is not row)]
        grid = np.array([[roughly(cells[index]) for index in used[:200]] for cells in rows])
        spans = grid, grid[:, 1:], grid[:, :-1], grid[:, 2:], grid[:, 1:-1]
        return any(map(_starts_with_axis, spans))


def _starts_with_axis(grid: Floats) -> bool:
    """Return whether the first row is in order, and alone is far off, evenly spaced or ordered."""
    n_rows, width = grid.shape
    steps = np.diff(grid)
    is_ordered: Any = (steps > 0).all(axis=1) | (steps < 0).all(axis=1)
    if width < 3 or n_rows < 2 or not is_ordered[0]:
        return False
    if n_rows > 5 and (abs(grid[0] - grid[1]) > 3 * np.ptp(grid[1:])).all():
        return True
    is_even: Any = np.isclose(steps, steps[:, :1], rtol=0.05).all(axis=1)
    if width > 5 and is_even[0] and not is_even[1:].any():
        return True
    return bool(width > 6 and is_ordered.sum() < 2)


def find_heading(file: File, head: list[Row], request: Request) -> Heading:
    """Return a table's header, and where its data starts.

    Parameters
    ----------
    file
        The file, as messages name it.
    head
        The file's first rows, up to `HEAD_ROWS` of them.
    request
        The flags and, for a later table, the training schema.

    Raises
    ------
    InputError
        If there are no rows, or the first could be either an axis or a sample.
    """
    stripped = ([cell.strip() for cell in row] for row in head)
    rows = {index: row for index, row in enumerate(stripped) if any(row)}
    if not rows:
        raise InputError(f"{file} has no rows of data; save it again")
    if request.options.header != "no" and (heading := _orange_heading(file, rows)):
        return heading
    body = _Body.below(list(rows.values()))
    top = next((index for index, row in rows.items() if body.is_wide(row)), min(rows))
    transposed = lies_in_columns([*rows.values()], request)
    header: int | None
    if transposed:  # every row from the top one down is a feature or an annotation
        header, start = top, top + 1
    else:
        header, start = _header_and_start(file, rows, top, body, request)

    above = [index for index in rows if index < start]
    if header is not None or not above:
        start = max(above, default=-1) + 1  # empty rows may be samples to label
    n_skipped = len(above) if header is None else len(above) - 1
    notes: tuple[str, ...] = ()
    if n_skipped:
        notes = (f"{file}: skipped {counted(n_skipped, 'row')} above the data.",)
    titles = None if header is None else _column_names(file, rows[header], header, body)
    return Heading(titles, start, body.width, transposed, notes)


def _header_and_start(
    file: File, rows: dict[int, Row], top: int, body: _Body, request: Request
) -> tuple[int | None, int]:
    """Return the index of the header, or None if there is none, and that of the first data row.

    `rows` has the rows that are not blank, and `top` is the first that is as wide as the data.
    """
    choice = request.options.header
    if choice != "no" and body.is_header(rows[top]):
        # A long title, a row of groups and a row of units may lie beside the header.
        data = (index for index in rows if index > top and not body.is_caption(rows[index]))
        start = next(data, top + 1)
        captions = [index for index in rows if top <= index < start]
        header = max(captions, key=lambda index: min(len(set(rows[index]) - {""}), body.n_used))
        return header, start
    if choice == "yes" or (choice == "auto" and _is_proven_header(rows[top], body, request)):
        return top, top + 1
    in_doubt = choice == "auto" and request.dialect.header is not False
    if in_doubt and body.may_be_axis(rows[top]):
        raise InputError(
            f"{file}, row {top + 1} ({listing(rows[top], 4)}) may be an axis, such as "
            "wavelengths, or a sample. Use --header yes if it is an axis, or --header no if it "
            "is a sample"
        )
    return None, min([top, *(index for index in rows if body.is_gappy_data(rows[index]))])


def _orange_heading(file: File, rows: dict[int, Row]) -> Heading | None:
    """Return the heading of a table from Orange, or None. `rows` has those that are not blank."""
    for top in list(rows)[:_MOST_TITLE_ROWS]:
        # The row of roles may be blank.
        lower = [index for index in rows if index > top + 1]
        roles = lower[0] if lower and holds_roles(rows[lower[0]]) else top + 2
        below = [rows[index] for index in lower if index > roles]
        declared = None
        start = roles + 1
        if below and top + 1 in rows:
            declared = three_row_header(rows[top], rows[top + 1], rows.get(roles, []), below[0])
        if declared is None:
            declared = one_row_header(rows[top])
            start = top + 1
            below = [row for index, row in rows.items() if index > top]
        if declared and below:
            width = _Body.below(below).width
            declared += [Declaration("", "", "")] * (width - len(declared))
            if not any(column.name for column in declared[width:]):
                note = f"{file}: took the columns' types and roles from Orange's header."
                titles = [column.name for column in declared[:width]]
                return Heading(titles, start, width, False, (note,), declared)
    return None


def _is_proven_header(row: Row, body: _Body, request: Request) -> bool:
    """Return whether a row that passes for data is a header, as wavelengths or 0, 1, 2 are."""
    if _has_header_word(row, body, request):
        return True
    has_blank_corner = any(not row[end] and body.rows[-1][end] for end in (0, -1))
    if has_blank_corner and body.may_be_axis(row):  # the corner lies over IDs or labels
        return True
    schema = request.schema
    if schema and {column_key(spec.name) for spec in schema.inputs} <= set(map(column_key, row)):
        return True
    numbers = [cell for cell in row if looks_numeric(cell)]
    if schema and request.dialect.header and _is_like_axis(numbers, schema):
        return True
    if not is_numbering(numbers):
        return False
    # If training had no header, a short count may well be a sample.
    longest_sample = 20 if request.dialect.header is False else 5
    n_fractions = sum("." in cell or "," in cell for cell in body.rows[-1])
    return len(numbers) > longest_sample or n_fractions >= len(numbers) - 2 > 0


def _has_header_word(row: Row, body: _Body, request: Request) -> bool:
    """Return whether a row names a label or an ID, or has a word at one end, above numbers."""
    options, schema = request.options, request.schema
    words = body.new_words(row)
    if schema and schema.revision:  # a class may be called `target`
        values = {value for spec in schema.columns for value in spec.values}
        words = [word for word in words if word not in values]
    expected = {request.label, options.id, options.group, schema.label_column if schema else None}
    if expected & set(words):
        return True
    for word in words:
        is_name = word.replace("_", "").isalpha() and (len(word) > 2 or word.lower() == "id")
        if is_name and (names.is_label(word) or names.is_id(word)):
            return True
    ends = [row[index] for index in {0, len(row) - 1} & set(body.numeric)]
    return any(cell in words and re.fullmatch(r"[^\W\d]+( [^\W\d]+)*", cell) for cell in ends)


def _is_like_axis(numbers: Row, schema: Schema) -> bool:
    """Return whether these numbers lie close to those that named the training table's columns."""
    axis = [roughly(spec.name) for spec in schema.columns if looks_numeric(spec.name)]
    if len(numbers) != len(axis) or len(axis) < 2:
        return False
    return bool(np.allclose(list(map(roughly, numbers)), axis, rtol=0.02))


def _column_names(file: File, header: Row, index: int, body: _Body) -> Row:
    """Return one name per column, allowing for NumPy's `#`, a last separator and R's row names."""
    if header[0] == "#" and len(header) > body.width:
        header = header[1:]
    header = [header[0].removeprefix("# "), *header[1:]]
    if len(header) == body.width - 1:
        return ["", *header] if any(row[-1] for row in body.rows) else [*header, ""]
    if len(header) < body.width or any(header[body.width :]):
        raise InputError(
            f"{file}, row {index + 1}: the header names {len(header):,} columns but the rows below "
            f"have {body.width:,} cells; the file may be truncated, or need --separator"
        )
    return header[: body.width]


def lies_in_columns(head: list[Row], request: Request) -> bool:
    """Return whether the samples are the columns of a file whose first rows are `head`.

    A flag in `request` decides. Otherwise they lie as in training, unless a row has training's
    column names.
    """
    schema, orientation = request.schema, request.options.orientation
    if orientation != "auto" or not (schema and schema.transposed):
        return orientation == "columns"
    wanted = set(map(column_key, schema.column_names or ()))
    return not (wanted and any(wanted <= set(map(column_key, row)) for row in head))


def table_from_grid(
    file: File, heading: Heading, cells: list[Any], lines: Ints, request: Request
) -> Table:
    """Return the table with a row for each sample, transposing the grid if its samples are columns.

    They are columns if the heading says so, or if the first column has training's column names.

    Parameters
    ----------
    file
        The file that the cells came from.
    heading
        What lies above the cells.
    cells
        An Arrow array for each of the file's columns.
    lines
        Each row's number in the file, from 1.
    request
        The flags and, for a later table, the training schema.
    """
    top = heading.names or [""] * len(cells)
    trained = set(request.schema.column_names or ()) if request.schema else set()
    is_proven = bool(trained) and trained.isdisjoint(top) and _lists_each_once(cells[0], trained)
    if heading.transposed or is_proven:
        return _transposed_table(file, top, cells, heading.notes, request)
    table = Table.from_cells(file, heading.names, cells, lines, request).noting(*heading.notes)
    return as_declared(table, heading.declared) if heading.declared else table


def _transposed_table(
    file: File, top: Row, cells: list[Any], notes: tuple[str, ...], request: Request
) -> Table:
    """Return the table of a grid whose samples are columns. `top` is the row above `cells`."""
    options = request.options
    if options.header == "auto":
        has_header = _names_features(top, cells[0], request)
    else:
        has_header = options.header == "yes"
    trained_flags = request.schema.flags if request.schema else ()
    ignored = {*options.ignore, *(flag.removeprefix("--ignore ") for flag in trained_flags)}
    candidates = range(1 if has_header else 0, len(top))
    left_out = [index for index in candidates if top[index] in ignored or _is_text(cells[index])]
    samples = np.setdiff1d(candidates, left_out).astype(int)

    n_rows = len(cells[0])
    chunks = [chunk for column in cells for chunk in column.cast(pa.string()).chunks]
    flat = pa.chunked_array(chunks).combine_chunks()
    top_cells = [top[index] or None for index in samples]
    rows = [top_cells, *(flat.take(samples * n_rows + row) for row in range(n_rows))]
    columns = [pa.chunked_array([row], pa.string()) for row in rows]

    titles = None
    if has_header:
        titles = [_corner_name(top, top_cells), *(str(name or "") for name in cells[0].to_pylist())]
    table = Table.from_cells(file, titles, columns, samples + 1, request)
    table = replace(table, transposed=True, notes=notes)
    if not left_out:
        return table
    listed = listing(top[index] or f"column {index + 1}" for index in left_out)
    return table.noting(f"Left out these columns, which are not samples: {listed}.")


def _corner_name(top: Row, sample_cells: list[str | None]) -> str:
    """Return the name of the column that a transposed grid's top row becomes.

    The corner says what the rows are, and is no name for the samples' IDs beside it.
    """
    are_distinct = len(set(sample_cells)) == len(sample_cells)
    are_ids = are_distinct and all(is_word(cell) or cell.isdigit() for cell in top[1:])
    if are_ids and not names.is_label(top[0]):
        return ""
    return top[0] or "heading"


def _lists_each_once(column: Any, wanted: set[str]) -> bool:
    """Return whether a column names the features, unlike a long table's axis or its saved index."""
    cells = column.to_pylist()
    last_numbers = str(len(cells) - 1), str(len(cells))
    counts_rows = len(cells) >= 2 * len(wanted) and cells[-1] in last_numbers
    return sorted(cell for cell in cells if cell in wanted) == sorted(wanted) and not counts_rows


def _names_features(top: Row, first: Any, request: Request) -> bool:
    """Return whether the first column names the features, by words, codes or an axis."""
    corner = top[0]
    cells = [str(cell) for cell in first[:60].to_pylist()]
    if not corner or _is_text(first) or any(map(names.is_label, [corner, *cells])):
        return True
    if request.schema and request.schema.transposed and request.dialect.header is not None:
        if not request.dialect.header:
            return False
        if set(request.schema.column_names or ()) & set(cells):
            return True
    numbered = [bool(re.search(r"\d", title)) for title in top]  # as in gene, s1, s2
    steps = np.diff([roughly(cell) for cell in cells if looks_numeric(cell)])
    is_axis = len(steps) > 4 and bool((steps > 0).all() or (steps < 0).all())
    return is_word(corner) and (is_axis or (not numbered[0] and all(numbered[1:])))


def _is_text(column: Any) -> bool:
    """Return whether a column holds only words, judged below any rows of annotations."""
    cells = [str(cell) for cell in column[len(column) // 2 :][-60:].to_pylist()]
    return any(map(is_word, cells)) and not any(map(looks_numeric, cells))
