"""Samples from a table: its label, IDs, groups and features."""

import shlex
from dataclasses import replace

import numpy as np

from crdask.arrays import Array, Texts
from crdask.errors import InputError
from crdask.readers import names
from crdask.readers.labels import as_labels, is_whole
from crdask.readers.request import Part, Parts, Request
from crdask.readers.rows import subset
from crdask.readers.samples import Layout, Samples
from crdask.readers.tables.roles import giveaways, guess_label, identifiers
from crdask.readers.tables.table import Column, Table

_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")


def read_table(table: Table, request: Request, labels: Texts | None = None) -> Parts:
    """`labels` are given for a data frame. A column of `train` and `test` makes parts."""
    options = request.options
    ignored = [c for name in options.ignore for c in _chosen(table, name, "--ignore", request)]
    id_column = _one(table, options.id, "--id", request)
    group = _one(table, options.group, "--group", request)
    free = [c for c in table.columns if c not in (*ignored, id_column, group)]
    split = _split_column(table, free, request) if labels is None else None
    free = [column for column in free if column is not split]
    label = None if labels is not None or request.label_file else _label(table, free, request)
    free = [column for column in free if column is not label]
    ids = id_column or _id_column([column for column in table.columns if column is not label])

    if request.labelled and label:
        labels = _labels(table, label, request)
        table = table.noting(f"{table.file}: the label is {_title(table, label)}.")
    elif request.label_file and labels is None:
        from crdask.readers.formats import read_labels

        labels = read_labels(request, len(table.lines), ids.text if ids else None)
    features, notes = _matched(table, free, request) or _features(table, free, labels, request)
    rows, gaps = matrix(table, features, impute=options.impute)
    samples = Samples(
        source=table.file.name,
        rows=rows,
        layout=Layout(len(features), tuple(map(str, features)), label_column=label and label.name),
        labels=labels,
        ids=ids.text if ids else None,
        groups=group.text if group else None,
        notes=(*table.notes, *notes, *gaps),
    )
    return _parts(samples, split, request) if split else {request.part: samples}


def matrix(table: Table, columns: list[Column], *, impute: bool) -> tuple[Array, tuple[str, ...]]:
    """(row, column) numbers, and a note of the empty cells, which are NaN."""
    for column in columns:
        _check_numeric(table, column)
    dtype = np.result_type(*{column.numbers.dtype for column in columns})
    table.file.check_size(len(table.lines) * len(columns) * dtype.itemsize)
    rows = np.ascontiguousarray(np.array([column.numbers for column in columns], dtype).T)
    if dtype.kind != "f" or np.isfinite(rows).all():
        return rows, ()
    if len(infinite := np.argwhere(np.isinf(rows))):
        row, at = infinite[0]
        raise InputError(f"{table.place(row, columns[at])} is infinite; correct or empty it")
    empty = np.argwhere(np.isnan(rows))
    if impute:
        return rows, (f"{table.file}: {names.counted(len(empty), 'empty cell')} to impute.",)
    row, at = empty[0]
    spread = names.counted(len(set(empty[:, 1])), "column")
    more = f" ({len(empty):,} empty cells in {spread})" if len(empty) > 1 else ""
    raise InputError(
        f"{table.place(row, columns[at])} is empty{more}; "
        "use --impute to fill such cells from the training samples, or --ignore the column"
    )


def _check_numeric(table: Table, column: Column) -> None:
    if column.parsed and not column.parsed.unreadable:
        return
    row = column.parsed.unreadable[0] if column.parsed else int(np.argmax(column.text != ""))
    cell = str(column.text[row])
    if column.mark is None and cell.lstrip("+-").replace(",", "").isdigit():
        cause = "could have a decimal comma or a thousands separator; use --decimal comma or point"
    else:
        cause = "is not a number; correct or empty it, or --ignore the column"
    raise InputError(f"{table.place(row, column)}: {cell!r} {cause}")


def _title(table: Table, column: Column) -> str:
    return f"the column {column.name!r}" if table.headed else f"{column} (there is no header)"


def _chosen(table: Table, name: str, flag: str, request: Request) -> list[Column]:
    """Only the training table must have the columns that flags name."""
    return table.require(name, flag) if request.part == "train" else table.select(name)


def _one(table: Table, name: str | None, flag: str, request: Request) -> Column | None:
    found = _chosen(table, name, flag, request) if name else []
    if len(found) > 1:
        raise InputError(
            f"{table.file}: {flag} {name} matches {names.listing(map(str, found))}; name one"
        )
    return found[0] if found else None


def _label(table: Table, free: list[Column], request: Request) -> Column | None:
    layout, flag = request.layout, request.flag("label")
    if not request.labelled:
        return _label_to_ignore(table, free, request)
    if not request.own("label") and layout and layout.label_column:
        trained = table.find(layout.label_column)
        if trained and table.headed == _was_headed(layout):
            return trained
    if request.label:
        return _one(table, request.label, flag, replace(request, part="train"))
    if layout and _was_headed(layout) and table.headed:
        free = [column for column in free if column.name not in (layout.feature_names or ())]
        if not free:
            raise InputError(
                f"{table.file} has no label column {layout.label_column or ''!r}; add it, give "
                f"{request.flag('label_file')}, or label these samples with `predict`"
            )
    return guess_label(table, free, flag)


def _label_to_ignore(table: Table, free: list[Column], request: Request) -> Column | None:
    """In samples to predict, a label matters only if it could be taken for a feature."""
    layout = request.layout
    assert layout is not None
    if table.headed and _was_headed(layout):
        return table.find(layout.label_column or "")
    ids = identifiers(free)
    numeric = [column for column in free if column.parsed and column not in ids]
    if layout.n_features in (len(free), len(numeric)) or len(numeric) < layout.n_features:
        return None
    named = table.select(request.label) if request.label else []
    return (
        named[0]
        if named
        else table.find(layout.label_column or "") or guess_label(table, free, "--label")
    )


def _was_headed(layout: Layout) -> bool:
    return any(not name.startswith("column ") for name in layout.feature_names or ())


def _labels(table: Table, column: Column, request: Request) -> Texts:
    text = column.text
    if (text == "").any():
        place = table.place(int(np.argmax(text == "")), column)
        raise InputError(f"{place} has no label; label or remove that row")
    if any(
        c.parsed is None and c.text[-1].lower() in _SUMMARIES and (c.text == c.text[-1]).sum() == 1
        for c in (column, table.columns[0])
    ):
        raise InputError(f"{table.file}, row {table.lines[-1]} sums up the others; remove it")
    guessed_data = not table.headed and request.options.header == "auto"
    if (
        guessed_data
        and column.parsed is None
        and (text == text[0]).sum() == 1 == (column.counts == 1).sum()
        and len(text) >= 10
    ):
        raise InputError(
            f"{table.place(0, column)}: {str(text[0])!r} could be a heading or a class with one "
            "sample; use --header yes or --header no"
        )
    if column.parsed and not is_whole(column.numbers) and len(column.counts) > len(text) / 2:
        raise InputError(
            f"{table.file}: {_title(table, column)} holds measurements, not classes; "
            f"choose another with {request.flag('label')}"
        )
    return as_labels(text, table.file.name)


def _id_column(columns: list[Column]) -> Column | None:
    """The column that best tells the rows apart: a named ID, unique text, or an index."""
    ids = identifiers(columns)
    text = [c for c in columns if c.parsed is None and len(c.counts) == len(c.cells) > 1]
    return max(
        ids + text,
        key=lambda c: (len(c.counts) == len(c.cells), not c.is_index, c in ids, c.parsed is None),
        default=None,
    )


def _matched(
    table: Table, free: list[Column], request: Request
) -> tuple[list[Column], list[str]] | None:
    """The training table's features, by name or, without headers, by position."""
    layout = request.layout
    if layout is None:
        return None
    wanted = layout.feature_names or ()
    if table.headed and _was_headed(layout):
        if missing := [name for name in wanted if not table.find(name)]:
            raise InputError(
                f"{table.file} lacks {names.counted(len(missing), 'column')} of the training "
                f"table: {names.listing(missing)}; add or rename them, or train with --ignore"
            )
        return [column for name in wanted if (column := table.find(name))], []
    if len(free) == layout.n_features and not (table.headed and identifiers(free)):
        return free, []
    found = [column for name in wanted if (column := table.find(name)) and column in free]
    widest = max((int(name.split()[1]) for name in wanted if table.find(name)), default=0)
    surplus = [c for c in free if c.number > widest and c.parsed and c not in identifiers([c])]
    return (found, []) if wanted and len(found) == len(wanted) and not surplus else None


def _features(
    table: Table, free: list[Column], labels: Texts | None, request: Request
) -> tuple[list[Column], list[str]]:
    """The numeric columns that are neither IDs nor the label in disguise."""
    kept = {c for name in request.options.keep for c in _chosen(table, name, "--keep", request)}
    ids = [column for column in identifiers(free) if column not in kept]
    rest = [column for column in free if column not in ids]
    text = [column for column in rest if column.parsed is None and column not in kept]
    numeric = [column for column in rest if column.parsed and not column.parsed.unreadable]
    empty = [column for column in numeric if np.isnan(column.numbers).all()]
    suspects = [column for column in numeric if column not in kept]
    fits = request.layout and request.layout.n_features == len(rest) - len(text)
    leaks = giveaways(suspects, labels) if labels is not None and not fits else []
    left_out = {
        "as an index or ID": ids,
        "as text": text,
        "as empty": [] if fits else empty,
        "as constant within each class, which gives the label away (see --keep)": leaks,
    }
    notes = [
        f"Left out {why}: {names.listing(map(str, columns))}."
        for why, columns in left_out.items()
        if columns
    ]
    dropped = {column for columns in left_out.values() for column in columns}
    features = [column for column in rest if column not in dropped]
    if not features:
        raise InputError(
            f"{table.file} has no column of numbers to learn from; check --separator, or --keep "
            f"a column. {' '.join(notes)}".strip()
        )
    if not (request.options.group or request.options.group_pattern):
        notes += [
            _subject_hint(c)
            for c in ids
            if not c.is_index and 1 < len(c.counts) <= len(c.cells) / 2
        ]
    return features, notes


def _subject_hint(column: Column) -> str:
    return (
        f"{column} has {len(column.counts):,} values that repeat; if those are subjects, keep each "
        f"on one side of the split with --group {shlex.quote(column.name)}."
    )


def _split_column(table: Table, free: list[Column], request: Request) -> Column | None:
    chosen = table.select(request.label) if request.label else []
    for column in free:
        if column.parsed is None and len(column.counts) in (2, 3) and column not in chosen:
            parts = {names.part_named(value) for value in set(column.text.tolist())}
            if "train" in parts and None not in parts and len(parts) > 1:
                return column
    return None


def _parts(samples: Samples, split: Column, request: Request) -> Parts:
    samples = replace(samples, notes=(*samples.notes, f"Split by the column {split.name!r}."))
    values, codes = np.unique(split.text, return_inverse=True)
    owners: list[Part | None] = [names.part_named(value) for value in values]
    return {
        part: subset(samples, np.flatnonzero(np.array(owners)[codes] == part), None)
        for part in owners
        if part
    }
