"""Which column holds the labels. A guess is made only where there is no second candidate."""

import re
from collections import Counter

import numpy as np

from crdask.arrays import Texts
from crdask.errors import InputError
from crdask.readers import names
from crdask.readers.request import Request
from crdask.readers.tables.leaks import identifiers
from crdask.readers.tables.numbers import FAULTS, UNCALCULATED
from crdask.readers.tables.table import Column, Table

_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")


def column_labels(table: Table, column: Column, request: Request) -> Texts:
    text = column.text
    if _ends_in_summary(column) or _ends_in_summary(table.columns[0]):
        raise InputError(f"{table.file}, row {table.lines[-1]} sums up the others; remove it")
    for row in np.flatnonzero((text == "") | (text == UNCALCULATED)).tolist():
        cause = "has no label; label or remove it" + ", or --ignore it" * table.transposed
        raise InputError(f"{table.place(row, column)} {FAULTS.get(text[row], cause)}")
    if not table.headed and request.options.header == "auto" and _starts_with_heading(column):
        raise InputError(
            f"{table.place(0, column)}: {str(text[0])!r} could be a heading or a class with one "
            "sample; use --header yes or --header no"
        )
    is_fractional = column.is_numeric and not column.is_integer
    if is_fractional and len(column.counts) > max(len(text) / 2, 9):
        flag = request.flag("label")
        raise InputError(f"{table.file}: {column} holds measurements, not classes; use {flag}")
    return text


def guess_label(table: Table, columns: list[Column], flag: str) -> Column:
    """The column that is named like a label or, failing that, the only one that looks like one."""
    declared = [column for column in columns if column.name == table.label]
    found = declared or named_as_label(columns) or _shaped_like_label(table, columns)
    if len(found) > 1 and all(_same_classes(found[0], other) for other in found[1:]):
        return min(found, key=lambda column: column.parsed is not None)
    if len(found) == 1:
        return found[0]
    if len(table.lines) == 1 and not table.headed:
        start = " ".join(column.text[0] for column in table.columns)[:60]
        raise InputError(f"{table.file} holds only the line {start!r}; download or save it again")
    listed = names.listing(map(str, found or columns))
    if found:
        raise InputError(f"{table.file}: the label could be {listed}; choose with {flag}")
    raise InputError(
        f"{table.file}: no column among {listed} is clearly the label; give its name or number "
        f"with {flag}, the labels' file with {flag}-file, or --orientation columns"
    )


def _ends_in_summary(column: Column) -> bool:
    if column.is_numeric:
        return False
    last = column.text[-1]
    return last.lower() in _SUMMARIES and last not in column.text[:-1] and len(column.text) >= 10


def _starts_with_heading(column: Column) -> bool:
    """Whether the first row alone has a label of its own, as a header of wavelengths would."""
    if column.parsed:
        return column.parsed.unreadable == (0,)
    if len(column.text) < 10:
        return False
    return column.text[0] not in column.text[1:] and np.count_nonzero(column.counts == 1) == 1


def named_as_label(columns: list[Column]) -> list[Column]:
    pattern = "(class|label|target)(id|name|code|no|idx|index)"
    glued = [c for c in columns if re.fullmatch(pattern, "".join(names.words(c.name)))]
    named = [column for column in columns if names.is_label(column.name)] + glued
    coordinates = any(column.name.lower() == "x" for column in columns)
    plain = [column for column in named if column.name.lower() != "y"]
    return plain or [column for column in named if _has_classes(column) and not coordinates]


def _shaped_like_label(table: Table, columns: list[Column]) -> list[Column]:
    ids = identifiers(columns)
    ids += [column for column in columns[:1] if column.is_integer and column.is_unique]
    columns = [column for column in columns if column not in ids]
    ends = columns[:1] + columns[-1:]
    discrete = [column for column in columns if _has_classes(column)]
    # Pixels and counts look like classes too, but a label is not found in their midst.
    if len(discrete) > len(columns) / 2:
        stems = Counter(map(_stem, columns))
        discrete = [c for c in discrete if c in ends or not c.parsed or stems[_stem(c)] < 3]
        if table.headed:
            discrete = [c for c in discrete if stems[_stem(c)] < 3] or discrete
    text = [c for c in columns if not c.parsed and 1 < len(c.counts) < c.counts.sum()]
    text = [column for column in text if not names.is_id(column.name)] or text
    numeric = [c for c in discrete if c.parsed and (c in ends or _is_balanced(c))]
    if not table.headed and text == columns[-1:] and set(text) <= set(discrete):
        return text
    found = [column for column in columns if column in text + numeric]
    if len(found) != 1:
        return found
    convincing = found[0] in discrete if text else found[0] in ends and _is_balanced(found[0])
    return found if convincing else []


def _stem(column: Column) -> str:
    """What pixel1 and pixel2 share."""
    return re.sub(r"[\d.]+", "#", column.name)


def _has_classes(column: Column) -> bool:
    return (column.is_integer or not column.is_numeric) and column.repeats


def _is_balanced(column: Column) -> bool:
    """Unlike a corner pixel, or a measurement that happens to be whole."""
    counts = column.counts
    mostly_one = len(counts) > 2 and counts.max() > 0.9 * counts.sum()
    return not mostly_one and (counts == 1).sum() <= max(len(counts) / 10, 1)


def _same_classes(one: Column, other: Column) -> bool:
    pairs = set(zip(one.text.tolist(), other.text.tolist(), strict=True))
    return len(pairs) == len(one.counts) == len(other.counts)
