"""Where a sheet's or a text file's table starts, and whether a row names its columns."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from crdask.errors import InputError
from crdask.readers import names
from crdask.readers.files import File
from crdask.readers.request import Request
from crdask.readers.tables.numbers import is_word, looks_numeric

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
        columns = (Counter(column) for column in zip(*self.rows, strict=True))
        return [
            at
            for at, cells in enumerate(columns)
            if sum(n for cell, n in cells.items() if looks_numeric(cell))
            > 4 * sum(n for cell, n in cells.items() if is_word(cell))
        ]

    def is_wide(self, row: Row) -> bool:
        """Unlike a title or a remark."""
        if row[0].startswith("# ") and len(row) != self.width:
            return False
        return _filled(row) > self.n_used / 2 or (_filled(row) == self.n_used - 1 and not row[0])

    def tally(self, row: Row) -> tuple[int, int]:
        """How many numbers and how many words it has where the data has numbers."""
        cells = [row[at] for at in self.numeric if at < len(row)]
        return sum(map(looks_numeric, cells)), sum(map(is_word, cells))

    def new_words(self, row: Row) -> list[str]:
        known = {cell for other in self.rows if other is not row for cell in other}
        return [cell for cell in row if is_word(cell) and cell not in known]

    def is_wordy(self, row: Row) -> bool:
        n_numbers, n_words = self.tally(row)
        return n_words > n_numbers

    def is_caption(self, row: Row) -> bool:
        """Names, or units, which are dashes where there are none."""
        return self.is_wordy(row) or set(row) == {"", "-"}

    def is_header(self, row: Row) -> bool:
        """Words above numbers; over a saved index, pandas leaves a blank."""
        unnamed_index = self.numeric == [0] and not row[0] and bool(self.new_words(row))
        return self.is_wordy(row) or unnamed_index


def find_heading(file: File, head: list[Row], request: Request) -> Heading:
    """`head` holds the file's first rows."""
    stripped = ([cell.strip() for cell in row] for row in head)
    rows = {at: row for at, row in enumerate(stripped) if any(row)}
    if not rows:
        raise InputError(f"{file} has no rows of data; save it again")
    body = _Body.below(list(rows.values()))
    header, start = _locate(rows, body, request)
    above = [at for at in rows if at < start]
    if header is not None or not above:
        start = max(above, default=-1) + 1  # empty rows may be samples to label
    skipped = len(above) - (header is not None)
    notes = (f"{file}: skipped {names.counted(skipped, 'row')} above the data.",) if skipped else ()
    titles = None if header is None else _fitted(file, rows[header], header, body)
    return Heading(titles, start, body.width, notes)


def _locate(rows: dict[int, Row], body: _Body, request: Request) -> tuple[int | None, int]:
    """The header's row, if any, and the first row of data."""
    choice = request.options.header
    top = next((at for at, row in rows.items() if body.is_wide(row)), min(rows))
    if choice != "no" and body.is_header(rows[top]):
        # A long title, a row of groups and a row of units may lie beside the header.
        start = next((at for at in rows if at > top and not body.is_caption(rows[at])), top + 1)
        above = [at for at in rows if top <= at < start]
        return max(above, key=lambda at: min(len(set(rows[at]) - {""}), body.n_used)), start
    if choice == "yes" or (choice == "auto" and _is_numeric_header(rows[top], body, request)):
        return top, top + 1
    gappy = (at for at, row in rows.items() if _is_gappy_data(row, body))
    return None, min(top, next(gappy, top))


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _is_gappy_data(row: Row, body: _Body) -> bool:
    return len(row) == body.width and _filled(row) > 1 and not body.is_wordy(row)


def _is_numeric_header(row: Row, body: _Body, request: Request) -> bool:
    """Whether a row that passes for data names the columns: wavelengths, or pandas' 0, 1, 2."""
    options, layout = request.options, request.layout
    known = {request.label, options.id, options.group, layout.label_column if layout else None}
    words = body.new_words(row)
    if any(word in known or _is_role(word) for word in words):
        return True
    ends = {0, len(row) - 1} & set(body.numeric)
    if any(row[at] in words and re.fullmatch(r"[^\W\d]+( [^\W\d]+)*", row[at]) for at in ends):
        return True
    numbers = [cell for cell in row if looks_numeric(cell)]
    if layout and layout.feature_names and set(layout.feature_names) <= set(numbers):
        return True
    counts = any(numbers == [str(first + at) for at in range(len(numbers))] for first in (0, 1))
    n_fractions = sum("." in cell or "," in cell for cell in body.rows[-1])
    return counts and (len(numbers) > 5 or n_fractions >= len(numbers) - 2 > 0)


def _is_role(word: str) -> bool:
    plain = len(word) > 2 and word.replace("_", "").isalpha()
    return word.lower() == "id" or (plain and (names.is_label(word) or names.is_id(word)))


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
