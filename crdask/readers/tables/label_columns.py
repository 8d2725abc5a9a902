"""The label column of a table of samples, which is guessed only where it has no rival."""

import re
from collections import Counter

import numpy as np

from crdask.arrays import Texts
from crdask.errors import InputError
from crdask.phrases import listing
from crdask.readers import names
from crdask.readers.options import Request
from crdask.readers.tables.leaks import id_columns
from crdask.readers.tables.numbers import FAULTS, UNCALCULATED
from crdask.readers.tables.table import Column, Table

_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")
_LABEL_CODE = re.compile("(class|label|target)(id|name|code|no|idx|index)")


def column_labels(table: Table, column: Column, request: Request) -> Texts:
    """Return the labels in a column, after checking that every row holds a class.

    Parameters
    ----------
    table
        The table, with its label among its features.
    column
        The label's column.
    request
        What is being read.

    Raises
    ------
    InputError
        If a row has no label, the last row is a total, the first may be a header, or the column
        holds measurements.
    """
    text = column.text
    if _ends_in_summary(column) or _ends_in_summary(table.columns[0]):
        raise InputError(
            f"{table.file}, row {table.lines[-1]} sums up the others, so it is not a sample. "
            "Remove that row"
        )
    is_blank = (text == "") | (text == UNCALCULATED)
    if is_blank.any():
        row = int(is_blank.argmax())
        cause = "has no label; label or remove it, or leave such samples out with --unlabelled NA"
        if table.transposed:
            cause += ", or --ignore it"
        raise InputError(f"{table.describe_cell(row, column)} {FAULTS.get(text[row], cause)}")
    in_doubt = request.options.header == "auto" and request.dialect.header is not False
    if not table.has_header and in_doubt and _starts_with_heading(column):
        raise InputError(
            f"{table.describe_cell(0, column)}: {str(text[0])!r} could be a heading or a class "
            "with one sample. Use --header yes if it is a heading, or --header no if it is a "
            "class"
        )
    check_holds_classes(table, column, request.flag("label"))
    return text


def check_holds_classes(table: Table, column: Column, flag: str) -> None:
    """Refuse a label column of fractions that seldom recur.

    The parameters are as for `guess_label`, but with the one `column` that was chosen.
    """
    is_fractional = column.is_numeric and not column.is_integer
    if is_fractional and len(column.counts) > max(len(table.lines) / 2, 9):
        raise InputError(
            f"{table.file}: {column} holds measurements, not classes, and crdask only predicts "
            f"classes. Name the column of classes with {flag}"
        )


def guess_label(table: Table, columns: list[Column], flag: str) -> Column:
    """Return the column that is declared or named as the label, or the only one that looks like it.

    Parameters
    ----------
    table
        The table that has the columns.
    columns
        The columns that may be the label.
    flag
        The flag that would name the label, for an error to suggest.

    Raises
    ------
    InputError
        If no column is clearly the label.
    """
    declared = [column for column in columns if column.name == table.label]
    candidates = declared or named_as_label(columns) or _shaped_like_label(table, columns)
    if len(candidates) > 1 and all(_same_classes(candidates[0], other) for other in candidates[1:]):
        return min(candidates, key=lambda column: column.parsed is not None)
    if len(candidates) == 1:
        return candidates[0]
    if len(table.lines) == 1 and not table.has_header:
        start = " ".join(column.text[0] for column in table.columns)[:60]
        raise InputError(f"{table.file} holds only the line {start!r}; download or save it again")
    listed = listing(map(str, candidates or columns))
    if candidates:
        raise InputError(f"{table.file}: the label could be {listed}; choose with {flag}")
    raise InputError(
        f"{table.file}: no column among {listed} is clearly the label. Give its name or number "
        f"with {flag}, or the labels' file with {flag}-file. If each column is a sample, give "
        "--orientation columns"
    )


def _ends_in_summary(column: Column) -> bool:
    """Return whether the last cell, and no other, is a word such as `Total`."""
    if column.is_numeric:
        return False
    last = column.text[-1]
    return last.lower() in _SUMMARIES and last not in column.text[:-1] and len(column.text) >= 10


def _starts_with_heading(column: Column) -> bool:
    """Return whether the first row alone has a label of its own, as a header would."""
    if column.parsed:
        return column.parsed.unreadable == (0,)
    if len(column.text) < 10:
        return False
    return column.text[0] not in column.text[1:] and np.count_nonzero(column.counts == 1) == 1


def named_as_label(columns: list[Column]) -> list[Column]:
    """Return the `columns` with a label's name. `y` counts only as a last resort, without `x`."""
    named = [column for column in columns if names.is_label(column.name)]
    named += [
        column for column in columns if _LABEL_CODE.fullmatch("".join(names.words(column.name)))
    ]
    if not_y := [column for column in named if column.name.lower() != "y"]:
        return not_y
    if any(column.name.lower() == "x" for column in columns):
        return []
    return [column for column in named if has_classes(column)]


def _shaped_like_label(table: Table, columns: list[Column]) -> list[Column]:
    """Return the columns whose values look like classes. A lone one must be convincing."""
    ids = id_columns(columns)
    ids += [column for column in columns[:1] if column.is_integer and column.is_unique]
    columns = [column for column in columns if column not in ids]
    ends = columns[:1] + columns[-1:]
    discrete = [column for column in columns if has_classes(column)]
    # Pixels and counts look like classes too, but a label is not found in their midst.
    if len(discrete) > len(columns) / 2:
        stems = Counter(map(_stem, columns))
        distinctive = {column for column in discrete if stems[_stem(column)] < 3}
        if table.has_header and distinctive:
            discrete = [column for column in discrete if column in distinctive]
        else:
            discrete = [
                column
                for column in discrete
                if column in ends or not column.parsed or column in distinctive
            ]
    text = [
        column
        for column in columns
        if not column.parsed and 1 < len(column.counts) < column.counts.sum()
    ]
    text = [column for column in text if not names.is_id(column.name)] or text
    numeric = [
        column for column in discrete if column.parsed and (column in ends or _is_balanced(column))
    ]
    if not table.has_header and text == columns[-1:] and set(text) <= set(discrete):
        return text
    candidates = [column for column in columns if column in text + numeric]
    if len(candidates) != 1:
        return candidates
    (only,) = candidates
    is_convincing = only in discrete if text else only in ends and _is_balanced(only)
    return candidates if is_convincing else []


def _stem(column: Column) -> str:
    """Return what the names pixel1 and pixel2 share."""
    return re.sub(r"[\d.]+", "#", column.name)


def has_classes(column: Column) -> bool:
    """Return whether `column` holds text or whole numbers that recur."""
    return (column.is_integer or not column.is_numeric) and column.repeats


def _is_balanced(column: Column) -> bool:
    """Return whether values are spread like classes, unlike a corner pixel or a measurement."""
    counts = column.counts
    mostly_one = len(counts) > 2 and counts.max() > 0.9 * counts.sum()
    return not mostly_one and (counts == 1).sum() <= max(len(counts) / 10, 1)


def _same_classes(one: Column, other: Column) -> bool:
    """Return whether two columns divide the rows in the same way."""
    pairs = set(zip(one.text.tolist(), other.text.tolist(), strict=True))
    return len(pairs) == len(one.counts) == len(other.counts)
