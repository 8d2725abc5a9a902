"""Tables that hold only labels: a column, a row, a one-hot matrix or a map, or IDs with labels."""

from pathlib import PurePosixPath

import numpy as np

from crdask.arrays import Array, Texts
from crdask.errors import InputError
from crdask.readers.labels import is_one_hot
from crdask.readers.names import is_id, is_label
from crdask.readers.request import Request
from crdask.readers.tables.label_column import guess_label
from crdask.readers.tables.leaks import identifiers
from crdask.readers.tables.table import Column, Table


def table_labels(table: Table, request: Request, lengths: set[int], ids: Texts | None) -> Array:
    """The labels as an array, in the order of `ids` if the table lists them.

    lengths : the numbers of samples that the other file could hold.
    """
    columns = table.columns
    if len(table.lines) == 1 and len(columns) in lengths:
        return np.concatenate([column.text for column in columns])
    if len(columns) == 1:
        text = columns[0].text
        titled = len(text) not in lengths and len(text) - 1 in lengths and text[0] not in text[1:]
        return text[1:] if titled else text
    if not request.label and all(column.is_integer for column in columns):
        grid = np.column_stack([column.numbers for column in columns])
        if (
            is_one_hot(grid)
            or is_one_hot(grid.T)
            or (not table.headed and set(grid.shape) <= lengths)
        ):
            return grid
    key, order = _join(table, ids) if ids is not None else (None, slice(None))
    return _label_column(table, key, request).text[order]


def _label_column(table: Table, key: Column | None, request: Request) -> Column:
    flag = request.flag("label")
    if named := table.one(request.label, flag, strict=True):
        return named
    rest = [column for column in table.columns if column is not key]
    ids = identifiers(rest)
    rest = [column for column in rest if column not in ids or is_label(column.name)] or rest
    return rest[0] if len(rest) == 1 else guess_label(table, rest, flag)


def _join(table: Table, ids: Texts) -> tuple[Column | None, Array | slice]:
    """The column that lists the IDs, as paths, names or stems, and each sample's row in it."""
    paths = [PurePosixPath(name) for name in ids.tolist()]
    spellings = [ids.tolist(), [path.name for path in paths], [path.stem for path in paths]]
    unlisted = []
    for column in table.columns:
        rows = {name: row for row, name in enumerate(column.text.tolist())}
        if len(rows) < len(table.lines):
            continue
        for keys in spellings:
            absent = [key for key in keys if key not in rows]
            if not absent and len(set(keys)) == len(keys):
                return column, np.array([rows[key] for key in keys])
            lists_ids = len(absent) <= len(keys) / 2 or is_id(column.name)
            if absent and lists_ids and not column.is_index:
                unlisted.append(absent)
    if unlisted:
        raise InputError(
            f"{table.file} has no row for {min(unlisted, key=len)[0]!r}; add its label"
        )
    return None, slice(None)
