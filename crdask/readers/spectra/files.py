"""One spectrum in a text file: a column of values, perhaps beside its axis.

Instruments put any number of lines above and below the numbers, so the spectrum is the longest
run of lines that hold nothing else.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from crdask.arrays import Floats
from crdask.data.schema import Dialect, Mark
from crdask.errors import InputError
from crdask.phrases import counted
from crdask.readers.files import File
from crdask.readers.options import MARK_NAMES, Request
from crdask.readers.tables.formats.dialects import separator_and_quote, split_rows, usual_mark
from crdask.readers.tables.grids import HEAD_ROWS, Row
from crdask.readers.tables.numbers import (
    doubtful_point,
    first_possibly_grouped,
    looks_numeric,
    proven_mark,
    read_numbers,
    roughly,
)
from crdask.readers.text import read_text

FEWEST_POINTS = 3
_MAX_INSPECTED_POINTS = 200
_ONE_COMMA_AT_MOST = re.compile(r"\s*[+−-]?[\d.]+(,\d+([eE][+-]?\d+)?)?\s*")
_CELL_ERROR = r"#[A-Z/0]+[!?]|#N/A"
_COMMENT = re.compile(rf"^\s*(%|//).*|(?!{_CELL_ERROR})#.*")
# Also a rule, or dashes for units. Two quotation marks alone are an empty cell.
_BLANK = re.compile(r'(?!""$)[\s,;|"\x1a=+-]*')
_ONLY_NUMBERS = re.compile(
    rf"""(?i)(?:[\d\s.,;|"'’()?+−-]+|(?<=[\d.])e|nan?|n/a|null|inf|{_CELL_ERROR})*+"""
)


@dataclass(frozen=True, eq=False)
class Spectrum:
    """A file's values, with NaN for an empty cell, and their axis if it has one.

    The axis runs strictly up or strictly down.
    """

    file: File
    values: Floats
    axis: Floats | None


@dataclass(frozen=True, eq=False)
class SpectrumText:
    """The cells of a spectrum, which become numbers once the decimal mark is known.

    Attributes
    ----------
    file
        The spectrum's file.
    columns
        Arrow arrays of text: the axis, if there is one, and then the values.
    lines
        The number of each point's line in the file.
    dialect
        The file's dialect. Its decimal mark is the one that this file proves, if any.
    axis_title
        The heading of the axis, such as "Wavelength (nm)", or "".
    """

    file: File
    columns: list[Any]
    lines: list[int]
    dialect: Dialect
    axis_title: str

    def parsed(self, usual: Mark | None, request: Request) -> Spectrum:
        """Return the cells as a spectrum of numbers, by the flags in `request`.

        `usual` is the decimal mark of the other files, or of the training data.
        """
        mark = MARK_NAMES.get(request.options.decimal) or self.dialect.decimal
        if mark is None:
            separator = self.dialect.separator or ""
            mark = usual_mark(separator, replace(request.dialect, decimal=usual))
        *axes, values = (self._numbers(column, mark) for column in self.columns)
        if not request.options.impute:
            self._check(np.isnan(values), "has no value; use --impute to fill it in")
        if not axes:
            if len(values) > 10 and np.ptp(np.diff(values)) < 0.01 * abs(values[1] - values[0]):
                raise InputError(f"{self.file} has an axis but no values; save it again")
            return Spectrum(self.file, values, None)
        self._check(np.isnan(axes[0]), "has no value for the axis; correct or remove that line")
        steps = np.diff(axes[0])
        self._check(
            np.r_[False, steps * np.median(steps) <= 0],
            "repeats a point of the axis or turns back; a spectrum's file has one axis, in order, "
            "and one column of values",
        )
        return Spectrum(self.file, values, axes[0])

    def check_points_are_decimal(self) -> None:
        """Refuse points that may group thousands. For use where no file proves a decimal mark."""
        separator = self.dialect.separator if len(self.columns) > 1 else None
        for cells in self.columns:
            if (row := first_possibly_grouped(cells, separator or "")) is not None:
                raise doubtful_point(f"{self.file}, line {self.lines[row]}", cells[row].as_py())

    def _numbers(self, cells: Any, mark: Mark | None) -> Floats:
        """Parse one column with the decimal `mark`, and refuse a cell that is text or infinite."""
        parsed = read_numbers(cells, mark)
        unreadable = parsed.unreadable if parsed else (0,)
        if parsed is None or unreadable:
            cell = cells[unreadable[0]].as_py()
            cause = "is not a number; correct it"
            if mark is None and "," in cell:
                cause = (
                    "could have a decimal comma or a thousands separator; use --decimal comma|point"
                )
            raise InputError(f"{self.file}, line {self.lines[unreadable[0]]}: {cell!r} {cause}")
        values = parsed.values.astype(float)
        self._check(np.isinf(values), "is infinite; correct it")
        return values

    def _check(self, is_wrong: Any, fault: str) -> None:
        """Refuse the first point for which `is_wrong` is true, naming its line and the `fault`."""
        if is_wrong.any():
            raise InputError(f"{self.file}, line {self.lines[is_wrong.argmax()]} {fault}")


class NoSpectrumError(InputError):
    """A file is not laid out as one spectrum, as opposed to being a spectrum with a fault."""


def read_cells(file: File, request: Request) -> SpectrumText:
    """Return the cells of the spectrum in `file`, read by the flags in `request`.

    Raises
    ------
    NoSpectrumError
        If the file is not laid out as one spectrum.
    """
    file.check_is_data()
    text, code_page, _ = read_text(file, request)
    uncommented = (
        _COMMENT.sub("", line) for line in re.split(r"\r\n?|\n", normalize("NFKC", text.decode()))
    )
    lines = {
        line_number: line
        for line_number, line in enumerate(uncommented, 1)
        if not _BLANK.fullmatch(line)
    }
    numeric = groupby(
        lines, key=lambda line_number: bool(_ONLY_NUMBERS.fullmatch(lines[line_number]))
    )
    runs = [list(run) for is_numeric, run in numeric if is_numeric]
    if not runs:
        raise NoSpectrumError(
            f"{file} is not a spectrum: it has no line of numbers alone. Keep only its axis and "
            "one column of values, or leave it out with --exclude"
        )
    point_lines = max(runs, key=len)
    separator, quote = _find_separator(
        file, [lines[line_number] for line_number in point_lines], request
    )
    rows = dict(zip(lines, _split_lines(list(lines.values()), separator, quote), strict=True))
    width = Counter(len(rows[line_number]) for line_number in point_lines).most_common(1)[0][0]
    if len(point_lines) <= 2 and width >= FEWEST_POINTS:  # the spectrum runs along its lines
        if len(rows[point_lines[0]]) != len(rows[point_lines[-1]]):
            raise NoSpectrumError(f"{file} has two rows of unequal length; correct or --exclude it")
        columns = [rows[line_number] for line_number in point_lines]
        point_lines = point_lines[-1:] * width
    else:
        _check_shape(file, len(point_lines), sum(map(bool, rows[point_lines[-1]])), max_columns=3)
        _check_uninterrupted(file, rows, runs, point_lines, width)
        point_lines = _below_headings(rows, point_lines, width, request)
        _check_widths(file, rows, point_lines, width)
        columns = [
            list(cells)
            for cells in zip(*(rows[line_number] for line_number in point_lines), strict=True)
        ]
    columns = _axis_and_values(file, columns)
    cells = [
        pa.chunked_array([[cell or None for cell in column]], pa.string()) for column in columns
    ]
    # Lines further up may give a laser's wavelength, whose unit need not be that of the axis.
    headings = rows.get(point_lines[0] - 1, [])
    title = headings[0] if len(headings) == len(columns) == 2 else ""
    dialect = Dialect(code_page, separator, proven_mark(cells))
    return SpectrumText(file, cells, point_lines, dialect, title)


def _find_separator(file: File, lines: list[str], request: Request) -> tuple[str, str]:
    """Return the separator and the quote. `1,25` on each line may be one number or two."""
    # The recorded separator is judged against a table's columns, which a spectrum does not have.
    separator, quote = separator_and_quote(lines[-HEAD_ROWS:], replace(request, schema=None))
    is_in_doubt = all(map(_ONE_COMMA_AT_MOST.fullmatch, lines)) and "," in "".join(lines)
    if request.options.separator or not is_in_doubt:
        return separator, quote
    halves = zip(*(line.strip().partition(",")[::2] for line in lines), strict=True)
    if all("," in line for line in lines) and any(map(_is_ordered, halves)):
        return ",", quote
    is_proven = any(re.search(r",0\d", line) for line in lines) or request.dialect.decimal == ","
    if is_proven or request.options.decimal == "comma":
        return ";", quote
    raise InputError(
        f"{file}: {lines[0].strip()!r} could be one number with a decimal comma, or two numbers. "
        "If the comma is a decimal mark, use --decimal comma. Otherwise the first column must be "
        "an axis, in rising or falling order"
    )


def _is_ordered(cells: Sequence[str]) -> bool:
    """Return whether nearly all steps between these numbers go one way, as along an axis."""
    steps = np.sign(np.diff([roughly(cell) for cell in cells[:_MAX_INSPECTED_POINTS]]))
    return bool(abs(steps.sum()) > 0.8 * len(steps))


def _split_lines(lines: list[str], separator: str, quote: str) -> list[Row]:
    """Return one row for each line, even if a title opens a quotation that it never closes."""
    rows = split_rows(lines, separator, quote)
    if len(rows) != len(lines):
        rows = [(split_rows([line], separator, quote) or [[line]])[0] for line in lines]
    return [list(map(str.strip, row)) for row in rows]


def _check_uninterrupted(
    file: File, rows: dict[int, Row], runs: list[list[int]], point_lines: list[int], width: int
) -> None:
    """Refuse a file in which a line of text interrupts the points, or spoils the first or last."""
    before = [line_number for line_number in rows if line_number < point_lines[0]][-1:]
    after = [line_number for line_number in rows if line_number > point_lines[-1]][:1]
    bad_lines = [
        line_number
        for line_number in before + after
        if len(rows[line_number]) == width > 1 and looks_numeric(rows[line_number][0])
    ]
    for run in runs:
        if (
            run is not point_lines
            and sum(len(rows[line_number]) == width for line_number in run) >= 5
        ):
            bad_lines += before if run[0] < point_lines[0] else after
    if bad_lines:
        raise InputError(
            f"{file}, line {bad_lines[0]} ({' '.join(rows[bad_lines[0]])[:40]!r}) is among the "
            "points "
            "but is not numbers; correct it, or give each spectrum a file of its own"
        )


def _below_headings(
    rows: dict[int, Row], point_lines: list[int], width: int, request: Request
) -> list[int]:
    """Return the lines without those on top that are numbers but no points.

    Those are a title such as a year, and pandas' names for columns, which count from 0.
    """
    start = next(i for i, line_number in enumerate(point_lines) if len(rows[line_number]) == width)
    point_lines = point_lines[start:] if start <= 2 else point_lines
    if len(point_lines) < FEWEST_POINTS or point_lines[0] != min(rows):
        return point_lines
    first, last = rows[point_lines[0]], rows[point_lines[-1]]
    if first in (["0"], ["", "0"], ["0", "1"], ["", "0", "1"]):
        # Among whole numbers, or on an axis that starts at 0, such a row may be a point.
        has_fractions = not all(re.fullmatch(r"[+-]?\d+", cell) for cell in last)
        second, third = (roughly(rows[line_number][0]) for line_number in point_lines[1:3])
        starts_axis = width == 2 and np.isclose(third, 2 * second, rtol=0.1)
        is_heading = not first[0] or (not starts_axis and (width > 1 or has_fractions))
    else:
        is_heading = False
    if request.options.header != "auto":
        is_heading = request.options.header == "yes"
    return point_lines[1:] if is_heading else point_lines


def _check_widths(file: File, rows: dict[int, Row], point_lines: list[int], width: int) -> None:
    for line_number in point_lines:
        if len(rows[line_number]) != width:
            raise InputError(
                f"{file}, line {line_number} has {counted(len(rows[line_number]), 'cell')} but "
                "the others have "
                f"{width:,}; the file may be truncated; correct or remove that line"
            )


def _axis_and_values(file: File, columns: list[Row]) -> list[Row]:
    """Return the axis, if there is one, and the values. Empty columns and a count are neither."""
    columns = [column for column in columns if any(column)]
    n_points = len(columns[0]) if columns else 0
    counts = ([str(first + line_number) for line_number in range(n_points)] for first in (0, 1))
    if len(columns) == 3 and columns[0] in counts:
        columns = columns[1:]
    _check_shape(file, n_points, len(columns), max_columns=2)
    if len(columns) == 2 and _is_ordered(columns[1]) and not _is_ordered(columns[0]):
        return columns[::-1]
    return columns


def _check_shape(file: File, n_points: int, n_columns: int, max_columns: int) -> None:
    if n_columns > max_columns or n_points < FEWEST_POINTS:
        raise NoSpectrumError(
            f"{file} has {counted(n_points, 'row')} of {counted(n_columns, 'number')}, so it is "
            "not a spectrum. Keep only its axis and one column of values, or leave it out with "
            "--exclude"
        )
