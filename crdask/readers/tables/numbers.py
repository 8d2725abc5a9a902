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
    """NaN stands for an empty cell, and for those at the positions `unreadable`."""

    values: Array
    unreadable: tuple[int, ...] = ()


def looks_numeric(cell: str) -> bool:
    return bool(_NUMBER_LIKE.match(cell))


def is_word(cell: str) -> bool:
    """Neither a number nor a way of leaving one out."""
    special = (*_NO_NUMBER, "true", "false", "inf", "-inf")
    return cell.lower() not in special and not looks_numeric(cell)


def roughly(cell: str) -> float:
    """Its value before the decimal mark is known: good enough to see an order."""
    number = re.match(r"[+-]?\d*\.?\d+(e[+-]?\d+)?", cell.lower().replace(",", "."))
    return float(number[0]) if number else 0.0


def decimal_mark(columns: list[Any], choice: str) -> Mark | None:
    """Return the mark that --decimal names or the cells prove.

    With None, a point is a decimal mark and a comma is an error.
    """
    if choice in MARK_NAMES:
        return MARK_NAMES[choice]
    return proven_mark(columns) if has_commas(columns) else None


def proven_mark(columns: list[Any]) -> Mark | None:
    """Return the mark that more cells prove: 0,25 and 1,5 prove a comma, but 1,250 does not."""
    cells = _first_cells(columns)
    points, commas = (_matches(cells, _only_with(mark)).sum() for mark in ".,")
    if commas > points:
        return ","
    return "." if points else None


def has_commas(columns: list[Any]) -> bool:
    return bool(pc.any(pc.match_substring(_first_cells(columns), ",")).as_py())


def first_possibly_grouped(cells: Any, separator: str) -> int | None:
    """Return the first row with a cell such as 1.234, if its point may well group thousands.

    That is so between semicolons, which go with decimal commas, and beside a cell such as 987: a
    program that left out the zeros of 987.000 would also write 1.5 or 0.25 somewhere.
    """
    grouped = _matches(cells, r"^\s*[+-]?[1-9]\d?\d?\.\d{3}\s*$")
    if not grouped.any() or separator == ",":
        return None
    if separator == ";" or _matches(cells, r"^\s*[+-]?[1-9]\d?\d?\s*$").any():
        return int(grouped.argmax())
    return None


def doubtful_point(place: str, cell: str) -> InputError:
    return InputError(
        f"{place}: the point in {cell!r} could be a decimal mark or a thousands separator; "
        "use --decimal point for the first, or --decimal comma for the second"
    )


def _first_cells(columns: list[Any]) -> Any:
    heads = [column[:_SAMPLED_ROWS] for column in columns if pa.types.is_string(column.type)]
    return pa.chunked_array([chunk for head in heads for chunk in head.chunks], pa.string())


def read_numbers(cells: Any, mark: Mark | None) -> Numbers | None:
    """None if the column is text. A typed column keeps its type."""
    if not pa.types.is_string(cells.type):
        values = (cells.cast(pa.uint8()) if pa.types.is_boolean(cells.type) else cells).to_numpy()
        return Numbers(values)
    try:
        return Numbers(_narrowed(_plain(cells, mark).cast(pa.float64()).to_numpy()))
    except pa.ArrowInvalid:
        return _untidy(cells, mark)


def _only_with(mark: str) -> str:
    """Numbers in which `mark` cannot be separating thousands."""
    this, other = re.escape(mark), "," if mark == "." else r"\."
    whole = rf"0?|\d{{4,}}|\d{{1,3}}([{other} '\xa0\x{{202f}}]\d{{3}})+"
    return rf"^\s*[+−-]?(({whole}){this}\d+|\d+{this}(\d{{1,2}}|\d{{4,}}|\d+[eE][+-]?\d+))\s*$"


def _matches(cells: Any, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(cells, pattern).fill_null(False))


def _plain(cells: Any, mark: Mark | None) -> Any:
    """With a decimal point, if that is all they need; a point among decimal commas is spoilt."""
    if mark != ",":
        return cells
    return pc.replace_substring(pc.replace_substring(cells, ".", "_"), ",", ".")


def _untidy(cells: Any, mark: Mark | None) -> Numbers | None:
    """Works on the distinct cells, which are few in a column of text."""
    encoded = pc.utf8_trim_whitespace(cells.fill_null("")).combine_chunks().dictionary_encode()
    distinct = pc.utf8_lower(pc.utf8_normalize(encoded.dictionary, "NFKC"))
    codes = encoded.indices.to_numpy()
    tidy = _plain(_ungrouped(pc.replace_substring(distinct, "−", "-"), mark), mark)
    for word, digit in (("true", "1"), ("false", "0")):
        tidy = pc.if_else(pc.equal(tidy, word), digit, tidy)
    valid = _matches(tidy, r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf)$")
    filled = ~np.asarray(pc.is_in(distinct, pa.array(_NO_NUMBER)))
    meant = valid | _matches(distinct, _NUMBER_LIKE.pattern)
    mostly = 2 * meant.sum() > filled.sum() or 2 * meant[codes].sum() > filled[codes].sum()
    if filled.any() and not mostly:
        return None
    values = pc.if_else(valid, tidy, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    unreadable = np.flatnonzero((filled & ~valid)[codes])
    return Numbers(_narrowed(values[codes]), tuple(unreadable.tolist()))


def _ungrouped(cells: Any, mark: Mark | None) -> Any:
    gap = "[ '’" + {".": ",", ",": ".", None: ""}[mark] + "]"
    grouped = _matches(cells, rf"^[+-]?[1-9]\d?\d?({gap}\d{{3}})+(\{mark or '.'}\d*)?$")
    return pc.if_else(grouped, pc.replace_substring_regex(cells, gap, ""), cells)


def _narrowed(values: Array) -> Array:
    """Text has no type of its own, and pixels as bytes take an eighth of the memory."""
    with np.errstate(invalid="ignore"):
        narrow = values.astype(np.uint8)
    return narrow if np.array_equal(narrow, values) else values
