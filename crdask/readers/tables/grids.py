"""How a table lies in a grid: where it starts, what names its columns, and which way it runs."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from crdask.arrays import Ints
from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.readers import names
from crdask.readers.files import File
from crdask.readers.options import Request
from crdask.readers.tables.numbers import is_word, looks_numeric, roughly
from crdask.readers.tables.orange import (
    Declaration,
    as_declared,
    holds_roles,
    one_row_header,
    three_row_header,
)
from crdask.readers.tables.table import Table, folded

HEAD_ROWS = 60
_MOST_TITLE_ROWS = 5

Row = list[str]


@dataclass(frozen=True)
class Heading:
    """What lies above a table's data.

    start : the number of rows above the data, blank ones included.
    declared : each column's type and role, if the header gives them.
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
        lower = rows[len(rows) // 2 :]
        width = Counter(map(len, lower)).most_common(1)[0][0]
        return cls([row for row in lower if len(row) == width])

    @property
    def width(self) -> int:
        return len(self.rows[0])

    @cached_property
    def n_used(self) -> int:
        return sum(map(any, zip(*self.rows, strict=True)))

    @cached_property
    def numeric(self) -> list[int]:
        columns = enumerate(zip(*self.rows, strict=True))
        return [
            at
            for at, cells in columns
            if all(map(looks_numeric, cells[::4]))
            or sum(map(looks_numeric, cells)) > 4 * sum(map(is_word, cells))
        ]

    def is_wide(self, row: Row) -> bool:
        """Unlike a title or a remark."""
        if row[0].startswith("# ") and len(row) != self.width:
            return False
        n_filled = sum(map(bool, row))
        return n_filled > self.n_used / 2 or (n_filled == self.n_used - 1 and not row[0])

    def is_gappy_data(self, row: Row) -> bool:
        return len(row) == self.width and sum(map(bool, row)) > 1 and not self.is_wordy(row)

    def new_words(self, row: Row) -> list[str]:
        known = {cell for other in self.rows if other is not row for cell in other}
        return [cell for cell in row if is_word(cell) and cell not in known]

    def is_wordy(self, row: Row) -> bool:
        """Whether it has more words than numbers where the data has numbers."""
        cells = [row[at] for at in self.numeric if at < len(row)]
        return sum(map(is_word, cells)) > sum(map(looks_numeric, cells))

    def is_caption(self, row: Row) -> bool:
        """Names, or units, which are dashes where there are none."""
        return self.is_wordy(row) or set(row) == {"", "-"}

    def is_header(self, row: Row) -> bool:
        """Words above numbers; over a saved index, pandas leaves a blank."""
        unnamed_index = self.numeric == [0] and not row[0] and bool(self.new_words(row))
        return self.is_wordy(row) or unnamed_index

    def may_be_axis(self, row: Row) -> bool:
        """Whether its numbers, ends aside, are in order, and unlike those of the rows below."""
        used = [at for at in self.numeric if at < len(row) and looks_numeric(row[at])][:200]
        rows = [row, *(other for other in self.rows if other is not row)]
        grid = np.array([[roughly(cells[at]) for at in used] for cells in rows])
        for span in grid, grid[:, 1:], grid[:, :-1], grid[:, 2:], grid[:, 1:-1]:
            steps, (n_rows, width) = np.diff(span), span.shape
            ordered: Any = (steps > 0).all(axis=1) | (steps < 0).all(axis=1)
            if width < 3 or n_rows < 2 or not ordered[0]:
                continue
            even: Any = np.isclose(steps, steps[:, :1], rtol=0.05).all(axis=1)
            far = n_rows > 5 and (abs(span[0] - span[1]) > 3 * np.ptp(span[1:])).all()
            if far or (width > 5 and even[0] > even[1:].any()) or (width > 6 and ordered.sum() < 2):
                return True
        return False


def find_heading(file: File, head: list[Row], request: Request) -> Heading:
    """`head` holds the file's first rows."""
    stripped = ([cell.strip() for cell in row] for row in head)
    rows = {at: row for at, row in enumerate(stripped) if any(row)}
    if not rows:
        raise InputError(f"{file} has no rows of data; save it again")
    if request.options.header != "no" and (heading := _declaring_heading(file, rows)):
        return heading
    body = _Body.below(list(rows.values()))
    top = next((at for at, row in rows.items() if body.is_wide(row)), min(rows))
    choice, start = request.options.header, top + 1
    header: int | None = top
    if transposed := lies_in_columns([*rows.values()], request):
        pass  # every row from the top one down is a feature or an annotation
    elif choice != "no" and body.is_header(rows[top]):
        # A long title, a row of groups and a row of units may lie beside the header.
        start = next((at for at in rows if at > top and not body.is_caption(rows[at])), start)
        captions = [at for at in rows if top <= at < start]
        header = max(captions, key=lambda at: min(len(set(rows[at]) - {""}), body.n_used))
    elif choice == "no" or (choice == "auto" and not _is_proven_header(rows[top], body, request)):
        in_doubt = choice == "auto" and request.dialect.header is not False
        if in_doubt and body.may_be_axis(rows[top]):
            raise InputError(
                f"{file}, row {top + 1} ({names.listing(rows[top], 4)}) may be an axis, such as "
                "wavelengths, or a sample; use --header yes or --header no"
            )
        header, start = None, min([top, *(at for at in rows if body.is_gappy_data(rows[at]))])
    above = [at for at in rows if at < start]
    if header is not None or not above:
        start = max(above, default=-1) + 1  # empty rows may be samples to label
    skipped = len(above) - (header is not None)
    notes = (f"{file}: skipped {names.counted(skipped, 'row')} above the data.",) if skipped else ()
    titles = None if header is None else _fitted(file, rows[header], header, body)
    return Heading(titles, start, body.width, transposed, notes)


def _declaring_heading(file: File, filled: dict[int, Row]) -> Heading | None:
    """Return the heading of a table from Orange, or None. `filled` has the rows by position."""
    for top in list(filled)[:_MOST_TITLE_ROWS]:
        # The row of roles may be blank.
        lower = [at for at in filled if at > top + 1]
        roles = lower[0] if lower and holds_roles(filled[lower[0]]) else top + 2
        below = [filled[at] for at in lower if at > roles]
        declared, start = None, roles + 1
        if below and top + 1 in filled:
            declared = three_row_header(
                filled[top], filled[top + 1], filled.get(roles, []), below[0]
            )
        if declared is None:
            declared, start = one_row_header(filled[top]), top + 1
            below = [row for at, row in filled.items() if at > top]
        if declared and below:
            width = _Body.below(below).width
            declared += [Declaration("", "", "")] * (width - len(declared))
            if not any(each.name for each in declared[width:]):
                note = f"{file}: took the columns' types and roles from Orange's header."
                names = [each.name for each in declared[:width]]
                return Heading(names, start, width, False, (note,), declared)
    return None


def _is_proven_header(row: Row, body: _Body, request: Request) -> bool:
    """Whether a row that passes for data names the columns: wavelengths, or pandas' 0, 1, 2."""
    options, schema = request.options, request.schema
    known = {request.label, options.id, options.group, schema.label_column if schema else None}
    words = body.new_words(row)
    if schema and schema.revision:  # a class may be called `target`
        values = {value for spec in schema.columns for value in spec.values}
        words = [word for word in words if word not in values]
    roles = [w for w in words if w.replace("_", "").isalpha() and (len(w) > 2 or w.lower() == "id")]
    if known & set(words) or any(names.is_label(word) or names.is_id(word) for word in roles):
        return True
    ends = {0, len(row) - 1} & set(body.numeric)
    if any(row[at] in words and re.fullmatch(r"[^\W\d]+( [^\W\d]+)*", row[at]) for at in ends):
        return True
    if any(not row[at] and body.rows[-1][at] for at in (0, -1)) and body.may_be_axis(row):
        return True  # a blank corner, over IDs or labels
    if schema and {folded(spec.name) for spec in schema.inputs} <= set(map(folded, row)):
        return True
    numbers = [cell for cell in row if looks_numeric(cell)]
    if schema and request.dialect.header and _is_like_axis(numbers, schema):
        return True
    counts = any(numbers == [str(first + at) for at in range(len(numbers))] for first in (0, 1))
    n_fractions = sum("." in cell or "," in cell for cell in body.rows[-1])
    if request.dialect.header is False:  # then a short count may well be a sample
        return counts and (len(numbers) > 20 or n_fractions >= len(numbers) - 2 > 0)
    return counts and (len(numbers) > 5 or n_fractions >= len(numbers) - 2 > 0)


def _is_like_axis(numbers: Row, schema: Schema) -> bool:
    """Return whether these numbers lie close to those that named the training table's columns."""
    axis = [roughly(spec.name) for spec in schema.columns if looks_numeric(spec.name)]
    if len(numbers) != len(axis) or len(axis) < 2:
        return False
    return bool(np.allclose(list(map(roughly, numbers)), axis, rtol=0.02))


def _fitted(file: File, header: Row, at: int, body: _Body) -> Row:
    """One name per column, allowing for NumPy's `#`, a last separator and R's row names."""
    if header[0] == "#" and len(header) > body.width:
        header = header[1:]
    header = [header[0].removeprefix("# "), *header[1:]]
    if len(header) == body.width - 1:
        return ["", *header] if any(row[-1] for row in body.rows) else [*header, ""]
    if len(header) < body.width or any(header[body.width :]):
        raise InputError(
            f"{file}, row {at + 1}: the header names {len(header):,} columns but the rows below "
            f"have {body.width:,} cells; the file may be truncated, or need --separator"
        )
    return header[: body.width]


def lies_in_columns(head: list[Row], request: Request) -> bool:
    """As a flag says, or else as training's samples lay, unless a row has training's columns."""
    schema, orientation = request.schema, request.options.orientation
    if orientation != "auto" or not (schema and schema.transposed):
        return orientation == "columns"
    wanted = set(map(folded, schema.column_names or ()))
    return not (wanted and any(wanted <= set(map(folded, row)) for row in head))


def oriented(file: File, head: Heading, cells: list[Any], lines: Ints, request: Request) -> Table:
    """Samples are also columns if the first column has training's column names."""
    options, top = request.options, head.names or [""] * len(cells)
    schema = request.schema or Schema(0)
    wanted = set(schema.column_names or ())
    is_proven = bool(wanted) and wanted.isdisjoint(top) and _lists_each_once(cells[0], wanted)
    if not (head.transposed or is_proven):
        table = Table.of(file, head.names, cells, lines, request).noting(*head.notes)
        return as_declared(table, head.declared) if head.declared else table
    headed = options.header == "yes"
    if options.header == "auto":
        headed = _has_names(top, cells[0], request)
    ignored = {*options.ignore, *(flag.removeprefix("--ignore ") for flag in schema.flags)}
    spare = [c for c in range(headed, len(top)) if top[c] in ignored or _is_text(cells[c])]
    samples = np.setdiff1d(np.arange(headed, len(top)), spare).astype(int)
    flat = pa.chunked_array([c for column in cells for c in column.cast(pa.string()).chunks])
    flat, first = flat.combine_chunks(), [top[at] or None for at in samples]
    rows = [first, *(flat.take(samples * len(lines) + row) for row in range(len(lines)))]
    # The corner says what the rows are, and is no name for the samples' IDs beside it.
    are_ids = len(set(first)) == len(first) and all(is_word(c) or c.isdigit() for c in top[1:])
    corner = "" if are_ids and not names.is_label(top[0]) else top[0] or "heading"
    titles = [corner, *(str(name or "") for name in cells[0].to_pylist())] if headed else None
    columns = [pa.chunked_array([row], pa.string()) for row in rows]
    table = Table.of(file, titles, columns, samples + 1, request)
    table = replace(table, transposed=True, notes=head.notes)
    listed = names.listing(top[at] or f"column {at + 1}" for at in spare)
    return table.noting(f"Left out as no samples: {listed}.") if spare else table


def _lists_each_once(column: Any, wanted: set[str]) -> bool:
    """Return whether a column names the features, unlike a long table's axis or its saved index."""
    cells = column.to_pylist()
    counts_rows = len(cells) >= 2 * len(wanted) and cells[-1] in (
        str(len(cells) - 1),
        str(len(cells)),
    )
    return sorted(cell for cell in cells if cell in wanted) == sorted(wanted) and not counts_rows


def _has_names(top: Row, first: Any, request: Request) -> bool:
    """Whether the first column names the features, by words, codes or an axis, and is no sample."""
    corner, cells = top[0], [str(cell) for cell in first[:60].to_pylist()]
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
    """Judged below any rows of annotations."""
    cells = [str(cell) for cell in column[len(column) // 2 :][-60:].to_pylist()]
    return any(map(is_word, cells)) and not any(map(looks_numeric, cells))
