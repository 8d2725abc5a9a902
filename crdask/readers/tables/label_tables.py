"""Tables that hold only labels: a column, a row, a one-hot matrix or a map, or IDs with labels."""

from itertools import product
from pathlib import PurePosixPath

import numpy as np

from crdask.arrays import Array, Texts
from crdask.errors import InputError
from crdask.readers.labels import is_one_hot, plain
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
        is_map = not table.headed and set(grid.shape) <= lengths
        if is_map or is_one_hot(grid) or is_one_hot(grid.T):
            return grid
    key, order = _join(table, ids) if ids is not None else (None, slice(None))
    rest, flag = [column for column in columns if column is not key], request.flag("label")
    rest = [c for c in rest if c not in identifiers(rest) or is_label(c.name)] or rest
    label = table.one(request.label, flag, strict=True)
    label = label or (rest[0] if len(rest) == 1 else guess_label(table, rest, flag))
    if key and len(set(zip(key.text, label.text, strict=True))) > len(key.encoded[0]):
        raise InputError(f"{table.file} gives an ID in {key} several labels; keep one row for each")
    return label.text[order]


def _join(table: Table, ids: Texts) -> tuple[Column | None, Array | slice]:
    """The column that lists the IDs, as paths, names or stems, and each sample's row in it."""
    listed = identifiers(table.columns) + [c for c in table.columns if _may_list_ids(c)]
    ours, misses = [keys for keys in _spellings(ids) if len(set(keys)) == len(set(ids))], []
    for column in dict.fromkeys(listed + [c for c in table.columns if not c.parsed]):
        if np.array_equal(column.text, ids):
            return column if column.is_unique else None, slice(None)
        # Row numbers on one side are nothing to compare names with.
        is_moot = _is_numbering(column.text) if column.is_index else False
        is_moot = is_moot or column not in listed or (_is_numbering(ids) and not column.parsed)
        for theirs, keys in product(_spellings(column.text), ours):
            rows = {name: row for row, name in enumerate(theirs)}
            absent = [key for key in keys if key not in rows]
            if not absent and len(rows) == len(column.encoded[0]):
                return column, np.array([rows[key] for key in keys])
            if not is_moot:
                misses.append((len(absent), (absent or keys)[0], column.name, theirs[0]))
    for _, key, name, other in sorted(misses):
        raise InputError(
            f"{table.file} has no row for {key!r}, though {name} lists IDs such as {other!r}; "
            "add its label, spell the IDs alike, or name the samples' own with --id"
        )
    return None, slice(None)


def _may_list_ids(column: Column) -> bool:
    is_discrete = column.is_integer or not column.is_numeric
    is_varied = len(column.counts) > len(column.cells) / 2 and not is_label(column.name)
    return is_discrete and (is_varied or is_id(column.name))


def _spellings(ids: Texts) -> list[list[str]]:
    paths = [PurePosixPath(name.replace("\\", "/")) for name in ids.tolist()]
    stems = [path.stem if path.suffix[1:2].isalpha() else path.name for path in paths]
    return [[plain(str(path)) for path in paths], [path.name for path in paths], stems]


def _is_numbering(ids: Texts) -> bool:
    return any(ids.tolist() == [str(first + at) for at in range(len(ids))] for first in (0, 1))
