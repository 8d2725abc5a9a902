"""Columns that would pass for features, yet only tell a row's position or its label."""

import numpy as np

from crdask.arrays import Texts
from crdask.readers import names
from crdask.readers.tables.table import Column

# With fewer rows than these, a column can be constant within a class, or rise, by chance.
_TELLING_CLASS = 5
_TELLING_RUN = 20


def identifiers(columns: list[Column]) -> list[Column]:
    """Saved indices and IDs, known by their name or because they count the rows."""
    counters = [column for column in columns if _counts_rows(column)]
    rising = [column for column in columns if _only_rises(column)]
    # Where many columns do so, that is the nature of the data.
    most = 2 if len(columns) > 3 else 1
    serial = [c for found in (counters, rising) if len(found) <= most for c in found]
    if columns and _is_serial_number(columns[0], columns[1:]):
        serial.append(columns[0])
    return [
        column
        for column in columns
        if column.is_index
        or column in serial
        or (names.is_id(column.name) and (column.parsed is None or _is_code(column)))
    ]


def giveaways(columns: list[Column], labels: Texts) -> list[Column]:
    """Numeric columns that are constant within every class: the label, or part of it, recoded."""
    order = np.argsort(labels, kind="stable")
    _, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)

    def gives_away(column: Column) -> bool:
        some = column.numbers[order[: min(sizes[0], 1000)]]
        if np.fmin.reduce(some) < np.fmax.reduce(some):  # as nearly always, and soon seen
            return False
        values = column.numbers[order]
        low, high = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
        telling = low if names.mentions_label(column.name) else low[sizes >= _TELLING_CLASS]
        varies = len(np.unique(telling[~np.isnan(telling)])) > 1
        return varies and np.array_equal(low, high, equal_nan=True)

    return [column for column in columns if gives_away(column)]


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


def _only_rises(column: Column) -> bool:
    """As a record number or a time stamp does, which in a sorted table tells the class."""
    if not column.is_integer or len(values := column.numbers) < _TELLING_RUN:
        return False
    return bool((values[1:] > values[:-1]).all())


def _is_serial_number(first: Column, rest: list[Column]) -> bool:
    """A first column of integers that never repeat, and that is unlike the others."""
    if not (first.is_integer and first.is_unique and len(first.cells) >= _TELLING_RUN):
        return False
    n_alike = sum(c.is_integer and len(c.counts) > len(first.counts) / 2 for c in rest)
    return n_alike <= len(rest) / 4
