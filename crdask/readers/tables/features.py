"""Which columns are features, and the matrix that they make."""

import shlex

import numpy as np

from crdask.arrays import Array, Texts, batches
from crdask.errors import InputError
from crdask.readers.names import counted, listing
from crdask.readers.request import Request
from crdask.readers.tables.leaks import giveaways, identifiers
from crdask.readers.tables.table import Column, Table

Notes = tuple[str, ...]


def chosen_features(
    table: Table, free: list[Column], labels: Texts | None, request: Request
) -> tuple[list[Column], Notes]:
    """The numeric columns that are neither IDs nor the label in disguise."""
    options, strict = request.options, request.part == "train"
    kept = {c for name in options.keep for c in table.select(name, "--keep", strict=strict)}
    ids = [column for column in identifiers(free) if column not in kept]
    rest = [column for column in free if column not in ids and column not in kept]
    numeric = [column for column in rest if column.parsed and not column.parsed.unreadable]
    left_out = {"an index or ID": ids, "text": [c for c in rest if c.parsed is None]}
    left_out["empty"] = [column for column in numeric if np.isnan(column.numbers).all()]
    reason = "constant within each class, which gives the label away"
    left_out[reason] = [] if labels is None else giveaways(numeric, labels)
    dropped = {column for columns in left_out.values() for column in columns}
    features = [column for column in free if column not in dropped]
    notes = tuple(
        f"Left out as {reason}: {listed}."
        for reason, columns in left_out.items()
        if (listed := listing(column.name for column in columns if column.number))
    )
    if not features:
        raise InputError(
            f"{table.file} has no column of numbers to learn from; check --separator, or name "
            f"columns with --keep. {' '.join(notes)}".strip()
        )
    grouped = options.group or options.group_pattern or not strict
    return features, notes + (() if grouped else _subject_hints(ids))


def matrix(table: Table, columns: list[Column], request: Request) -> tuple[Array, Notes]:
    """(row, column) numbers, and a note of the empty cells, which are NaN."""
    for column in columns:
        _check_numeric(table, column)
    dtype = np.result_type(*{column.numbers.dtype for column in columns})
    table.file.check_size(len(table.lines) * len(columns) * dtype.itemsize)
    rows = np.empty((len(table.lines), len(columns)), dtype)
    for part in batches(len(columns), 32):  # transposing a few columns at a time stays in the cache
        rows[:, part] = np.array([column.numbers for column in columns[part]], dtype).T
    if dtype.kind != "f" or np.isfinite(rows).all():
        return rows, ()
    if len(infinite := np.argwhere(np.isinf(rows))):
        row, at = infinite[0]
        raise InputError(f"{table.place(row, columns[at])} is infinite; correct or empty it")
    gaps = np.isnan(rows)
    empty = np.argwhere(gaps if request.labelled else gaps & ~gaps.all(axis=1, keepdims=True))
    if not len(empty):
        return rows, ()
    measured = request.layout is not None and request.layout.measured
    if request.options.impute and not measured:
        return rows, (f"{table.file}: {counted(len(empty), 'empty cell')} to impute.",)
    row, at = empty[0]
    spread = counted(len(np.unique(empty[:, 1])), "column")
    more = f" ({len(empty):,} empty cells in {spread})" if len(empty) > 1 else ""
    mend = "fill it in" if measured else "use --impute to fill such cells from the training samples"
    raise InputError(f"{table.place(row, columns[at])} is empty{more}; {mend}")


def _check_numeric(table: Table, column: Column) -> None:
    if column.parsed and not column.parsed.unreadable:
        return
    row = column.parsed.unreadable[0] if column.parsed else int(np.argmax(column.text != ""))
    cell = str(column.text[row])
    if table.mark is None and cell.lstrip("+-").replace(",", "").isdigit():
        cause = "could have a decimal comma or a thousands separator; use --decimal comma or point"
    else:
        cause = "is not a number; correct or empty it, or --ignore the column"
    raise InputError(f"{table.place(row, column)}: {cell!r} {cause}")


def _subject_hints(ids: list[Column]) -> Notes:
    return tuple(
        f"{column} has {len(column.counts):,} values that repeat; if those are subjects, keep each "
        f"on one side of the split with --group {shlex.quote(column.name)}."
        for column in ids
        if not column.is_index and 1 < len(column.counts) <= len(column.cells) / 2
    )
