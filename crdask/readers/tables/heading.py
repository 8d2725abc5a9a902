"""Where a sheet's or a text file's table starts, and whether a row names its columns."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from crdask.errors import InputError
from crdask.readers import names
from crdask.readers.files import File
from crdask.readers.request import Request
from crdask.readers.tables.numbers import is_word, looks_numeric, roughly
from crdask.readers.tables.table import folded

HEAD_ROWS = 60

Row = list[str]


@dataclass(frozen=True)
class Heading:
    """`start` counts the rows above the data, blank ones included."""

    names: list[str] | None
    start: int
    width: int
    notes: tuple[str, ...]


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
            if far or (width > 5 and even[0] > even[1:].any()) or (width > 9 and ordered.sum() < 2):
                return True
        return False


def find_heading(file: File, head: list[Row], request: Request) -> Heading:
    """`head` holds the file's first rows."""
    stripped = ([cell.strip() for cell in row] for row in head)
    rows = {at: row for at, row in enumerate(stripped) if any(row)}
    if not rows:
        raise InputError(f"{file} has no rows of data; save it again")
    body = _Body.below(list(rows.values()))
    top = next((at for at, row in rows.items() if body.is_wide(row)), min(rows))
    choice, start = request.options.header, top + 1
    header: int | None = top
    if request.options.orientation == "columns":
        pass  # every row from the top one down is a feature or an annotation
    elif choice != "no" and body.is_header(rows[top]):
        # A long title, a row of groups and a row of units may lie beside the header.
        start = next((at for at in rows if at > top and not body.is_caption(rows[at])), start)
        captions = [at for at in rows if top <= at < start]
        header = max(captions, key=lambda at: min(len(set(rows[at]) - {""}), body.n_used))
    elif choice == "no" or (choice == "auto" and not _is_proven_header(rows[top], body, request)):
        if choice == "auto" and body.may_be_axis(rows[top]):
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
    return Heading(titles, start, body.width, notes)


def _is_proven_header(row: Row, body: _Body, request: Request) -> bool:
    """Whether a row that passes for data names the columns: wavelengths, or pandas' 0, 1, 2."""
    options, layout = request.options, request.layout
    known = {request.label, options.id, options.group, layout.label_column if layout else None}
    words = body.new_words(row)
    roles = [w for w in words if w.replace("_", "").isalpha() and (len(w) > 2 or w.lower() == "id")]
    if known & set(words) or any(names.is_label(word) or names.is_id(word) for word in roles):
        return True
    ends = {0, len(row) - 1} & set(body.numeric)
    if any(row[at] in words and re.fullmatch(r"[^\W\d]+( [^\W\d]+)*", row[at]) for at in ends):
        return True
    if any(not row[at] and body.rows[-1][at] for at in (0, -1)) and body.may_be_axis(row):
        return True  # a blank corner, over IDs or labels
    if layout and {folded(spec.name) for spec in layout.inputs} <= set(map(folded, row)):
        return True
    numbers = [cell for cell in row if looks_numeric(cell)]
    counts = any(numbers == [str(first + at) for at in range(len(numbers))] for first in (0, 1))
    n_fractions = sum("." in cell or "," in cell for cell in body.rows[-1])
    return counts and (len(numbers) > 5 or n_fractions >= len(numbers) - 2 > 0)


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
