"""Cells as numbers: decimal marks, digit groups, and the ways of writing that there is none."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crdask.arrays import Array
from crdask.data.schema import Mark
from crdask.errors import InputError
from crdask.readers.options import MARK_NAMES

MISSING = ("", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "?")
_NO_NUMBER = (*MISSING, "none", "-", "--", "–", ".")
# What a reader puts in a cell that should hold a number and cannot, and why.
UNCALCULATED, RAGGED = "#formula", "#list"
FAULTS = {
    UNCALCULATED: "is a formula that was never calculated; open and save it in a spreadsheet",
    RAGGED: "is a map, or a list among lists of other lengths; make them alike",
}
# A number, well formed or not, perhaps with a currency, a percent sign or a unit.
_NUMBER_LIKE = re.compile(
    r"^[^\w.,]{0,3}[.,]?\d[\d,' \xa0]*(\.[\d,]*)?(\.\d{3}(,\d+)?)*([eE][+-]?\d+)?"
    r"( ?[^\w]{1,2}| [^\d ]{1,4})?$|^#(formula|list)$"
)
_SAMPLED_ROWS = 500


class Numbers(NamedTuple):
    """A column's cells as numbers.

    Attributes
    ----------
    values
        Each row's number, with NaN for an empty or an unreadable cell.
    unreadable
        The rows whose cells are neither numbers nor empty.
    """

    values: Array
    unreadable: tuple[int, ...] = ()


def looks_numeric(cell: str) -> bool:
    """Return whether `cell` is meant as a number, even a malformed one or one with a unit."""
    return bool(_NUMBER_LIKE.match(cell))


def is_word(cell: str) -> bool:
    """Return whether `cell` is neither a number nor a way of leaving one out."""
    special = (*_NO_NUMBER, "true", "false", "inf", "-inf")
    return cell.lower() not in special and not looks_numeric(cell)


def roughly(cell: str) -> float:
    """Return the value of `cell` before the decimal mark is known, well enough to see an order."""
    number = re.match(r"[+-]?\d*\.?\d+(e[+-]?\d+)?", cell.lower().replace(",", "."))
    return float(number[0]) if number else 0.0


def is_numbering(cells: list[str]) -> bool:
    """Return whether `cells` count up one by one, from 0 or from 1."""
    return any(cells == [str(first + step) for step in range(len(cells))] for first in (0, 1))


def decimal_mark(columns: list[Any], choice: str) -> Mark | None:
    """Return the mark that `choice`, the value of --decimal, names or that the `columns` prove.

    None means that a point is a decimal mark and a comma is an error.
    """
    if choice in MARK_NAMES:
        return MARK_NAMES[choice]
    return proven_mark(columns) if has_commas(columns) else None


def proven_mark(columns: list[Any]) -> Mark | None:
    """Return the decimal mark that more cells of `columns` prove, or None if no cell proves one.

    0,25 and 1,5 prove a comma, but 1,250 does not.
    """
    cells = _first_cells(columns)
    n_points = _matches(cells, _pattern_proving(".")).sum()
    n_commas = _matches(cells, _pattern_proving(",")).sum()
    if n_commas > n_points:
        return ","
    return "." if n_points else None


def has_commas(columns: list[Any]) -> bool:
    """Return whether there is a comma in the first rows of `columns`."""
    return bool(pc.any(pc.match_substring(_first_cells(columns), ",")).as_py())


def first_possibly_grouped(cells: Any, separator: str) -> int | None:
    """Return the first row of `cells` that is like 1.234, if its point may well group thousands.

    That is so if the `separator` is a semicolon, which goes with decimal commas. It is also so
    beside a cell such as 987: a program that left out the zeros of 987.000 would also write 1.5 or
    0.25 somewhere.
    """
    grouped = _matches(cells, r"^\s*[+-]?[1-9]\d?\d?\.\d{3}\s*$")
    if not grouped.any() or separator == ",":
        return None
    if separator == ";" or _matches(cells, r"^\s*[+-]?[1-9]\d?\d?\s*$").any():
        return int(grouped.argmax())
    return None


def doubtful_point(location: str, cell: str) -> InputError:
    """Return the error for a `cell`, at `location`, whose point may or may not group thousands."""
    return InputError(
        f"{location}: the point in {cell!r} could be a decimal mark or a thousands separator; "
        "use --decimal point for the first, or --decimal comma for the second"
    )


def _first_cells(columns: list[Any]) -> Any:
    heads = [column[:_SAMPLED_ROWS] for column in columns if pa.types.is_string(column.type)]
    return pa.chunked_array([chunk for head in heads for chunk in head.chunks], pa.string())


def read_numbers(cells: Any, mark: Mark | None) -> Numbers | None:
    """Return `cells` as numbers with the decimal `mark`, or None if they are text.

    A column that has a numeric type keeps that type.
    """
    if not pa.types.is_string(cells.type):
        if pa.types.is_boolean(cells.type):
            cells = cells.cast(pa.uint8())
        return Numbers(cells.to_numpy())
    try:
        return Numbers(_narrowed(_with_points(cells, mark).cast(pa.float64()).to_numpy()))
    except pa.ArrowInvalid:
        return _read_untidy_numbers(cells, mark)


def _pattern_proving(mark: str) -> str:
    """Return a pattern for the numbers in which `mark` cannot be separating thousands."""
    this = re.escape(mark)
    other = "," if mark == "." else r"\."
    whole = rf"0?|\d{{4,}}|\d{{1,3}}([{other} '\xa0\x{{202f}}]\d{{3}})+"
    return rf"^\s*[+−-]?(({whole}){this}\d+|\d+{this}(\d{{1,2}}|\d{{4,}}|\d+[eE][+-]?\d+))\s*$"


def _matches(cells: Any, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(cells, pattern).fill_null(False))


def _with_points(cells: Any, mark: Mark | None) -> Any:
    """Return the cells with decimal points. A point among decimal commas is made unreadable."""
    if mark != ",":
        return cells
    return pc.replace_substring(pc.replace_substring(cells, ".", "_"), ",", ".")


def _read_untidy_numbers(cells: Any, mark: Mark | None) -> Numbers | None:
    """Read cells that Arrow's cast refuses, or return None if most of them are text.

    The work is done on the distinct cells, which are few in a column of text.
    """
    encoded = pc.utf8_trim_whitespace(cells.fill_null("")).combine_chunks().dictionary_encode()
    distinct = pc.utf8_lower(pc.utf8_normalize(encoded.dictionary, "NFKC"))
    codes = encoded.indices.to_numpy()
    tidy = _with_points(_without_digit_groups(pc.replace_substring(distinct, "−", "-"), mark), mark)
    for word, digit in (("true", "1"), ("false", "0")):
        tidy = pc.if_else(pc.equal(tidy, word), digit, tidy)
    valid = _matches(tidy, r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf)$")
    filled = ~np.asarray(pc.is_in(distinct, pa.array(_NO_NUMBER)))
    numeric = valid | _matches(distinct, _NUMBER_LIKE.pattern)
    has_mostly_numbers = 2 * numeric.sum() > filled.sum()
    if filled.any() and not (has_mostly_numbers or 2 * numeric[codes].sum() > filled[codes].sum()):
        return None
    values = pc.if_else(valid, tidy, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    unreadable = np.flatnonzero((filled & ~valid)[codes])
    return Numbers(_narrowed(values[codes]), tuple(unreadable.tolist()))


def _without_digit_groups(cells: Any, mark: Mark | None) -> Any:
    """Return the cells without the spaces, apostrophes or marks between their thousands."""
    other_mark = {".": ",", ",": ".", None: ""}[mark]
    gap = f"[ '’{other_mark}]"
    grouped = _matches(cells, rf"^[+-]?[1-9]\d?\d?({gap}\d{{3}})+(\{mark or '.'}\d*)?$")
    return pc.if_else(grouped, pc.replace_substring_regex(cells, gap, ""), cells)


def _narrowed(values: Array) -> Array:
    """Return the values as bytes if they all fit, so that pixels take an eighth of the memory."""
    with np.errstate(invalid="ignore"):
        narrow = values.astype(np.uint8)
    return narrow if np.array_equal(narrow, values) else values
