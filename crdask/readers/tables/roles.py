"""Which column is the label, and which would leak it or the order of the rows."""

import re
from collections import Counter

import numpy as np

from crdask.arrays import Texts
from crdask.errors import InputError
from crdask.readers import names
from crdask.readers.tables.table import Column, Table

# A column can be constant by chance within a class smaller than this.
_TELLING_CLASS = 5


def guess_label(table: Table, columns: list[Column], flag: str) -> Column:
    """The column that is named like a label or, failing that, the only one that looks like one."""
    found = _named_as_label(columns) or _shaped_like_label(table, columns)
    if len(found) > 1 and all(_same_classes(found[0], other) for other in found[1:]):
        return min(found, key=lambda column: column.parsed is not None)
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(
            f"{table.file}: the label could be {names.listing(map(str, found))}; "
            f"choose with {flag} and a column's name or number"
        )
    raise InputError(
        f"{table.file}: no column among {names.listing(map(str, columns))} is clearly the label; "
        f"give its name or number with {flag}, or the labels' file with {flag}-file"
    )


def identifiers(columns: list[Column]) -> list[Column]:
    """Saved indices and IDs, known by their name or because they count the rows."""
    counters = [column for column in columns if _counts_rows(column)]
    if len(counters) > 2:
        counters = []
    if columns and not counters and _is_serial_number(columns[0], columns[1:]):
        counters = columns[:1]
    return [
        column
        for column in columns
        if column.is_index
        or column in counters
        or (names.is_id(column.name) and (column.parsed is None or _is_code(column)))
    ]


def giveaways(columns: list[Column], labels: Texts) -> list[Column]:
    """Numeric columns that are constant within every class: the label, or part of it, recoded."""
    order = np.argsort(labels, kind="stable")
    _, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)

    def gives_away(column: Column) -> bool:
        values = column.numbers[order]
        low, high = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
        telling = low if names.mentions_label(column.name) else low[sizes >= _TELLING_CLASS]
        varies = len(np.unique(telling[~np.isnan(telling)])) > 1
        return varies and np.array_equal(low, high, equal_nan=True)

    return [column for column in columns if gives_away(column)]


def _named_as_label(columns: list[Column]) -> list[Column]:
    pattern = "(class|label|target)(id|name|code|no|idx|index)"
    named = [
        column
        for column in columns
        if names.is_label(column.name) or re.fullmatch(pattern, "".join(names.words(column.name)))
    ]
    coordinates = any(column.name.lower() == "x" for column in columns)
    plain = [column for column in named if column.name.lower() != "y"]
    return plain or [column for column in named if _has_classes(column) and not coordinates]


def _shaped_like_label(table: Table, columns: list[Column]) -> list[Column]:
    ids = identifiers(columns)
    columns = [column for column in columns if column not in ids]
    found = [column for column in columns if _has_classes(column)]
    edges = [column for column in found if column in (columns[0], columns[-1])]
    text = [column for column in found if column.parsed is None]
    stems = Counter(map(_stem, columns))
    apart = [column for column in found if stems[_stem(column)] < 3]
    if table.headed and apart:
        found = apart + [c for c in edges if c not in apart and len(found) < len(columns) / 2]
    elif text:
        found = text
    elif len(found) > len(columns) / 2:
        # Pixels and counts look like classes too, but a label is not found among them.
        found = edges
    if len(found) == 1 and found[0].parsed and not (found[0] in edges and _is_balanced(found[0])):
        return []
    return found


def _stem(column: Column) -> str:
    """What pixel1 and pixel2 share."""
    return re.sub(r"\d+", "#", column.name)


def _has_classes(column: Column) -> bool:
    discrete = column.parsed is None or column.is_integer or bool(column.parsed.unreadable)
    return discrete and 2 <= len(column.counts) <= column.counts.sum() / 2


def _is_balanced(column: Column) -> bool:
    """Unlike a corner pixel, or a measurement that happens to be whole."""
    counts = column.counts
    mostly_one = len(counts) > 2 and counts.max() > 0.9 * counts.sum()
    return not mostly_one and (counts == 1).sum() <= max(len(counts) / 10, 1)


def _same_classes(one: Column, other: Column) -> bool:
    pairs = set(zip(one.text.tolist(), other.text.tolist(), strict=True))
    return len(pairs) == len(one.counts) == len(other.counts)


def _is_code(column: Column) -> bool:
    """`NO` and `index` may be measurements, if they have fractions; `ID` may run 1.1, 1.2."""
    assert column.parsed is not None
    return column.is_integer or bool(column.parsed.unreadable) or "id" in names.words(column.name)


def _counts_rows(column: Column) -> bool:
    """Whether it runs 1, 2, 3, perhaps starting again, or shuffled."""
    if not column.is_integer or len(values := column.numbers) < 4:
        return False
    steps = np.count_nonzero(values[1:] == values[:-1] + 1)
    if len(values) < 10:
        return column.number == 1 and values[0] in (0, 1) and steps == len(values) - 1
    spans_rows = float(values.max()) - float(values.min()) == len(values) - 1
    restarts = steps >= 0.8 * len(values) and len(column.counts) > 4 and column.number == 1
    return restarts or (spans_rows and len(column.counts) == len(values))


def _is_serial_number(first: Column, rest: list[Column]) -> bool:
    """A first column of integers that never repeat, and that is unlike the others."""
    if not first.is_integer or not 20 <= len(first.counts) == len(first.numbers):
        return False
    rising = bool((first.numbers[1:] > first.numbers[:-1]).all())
    alike = (c for c in rest if c.is_integer and len(c.counts) > len(first.counts) / 2)
    if rising:
        return not any((c.numbers[1:] > c.numbers[:-1]).all() for c in alike)
    return next(alike, None) is None
