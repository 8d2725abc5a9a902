"""Samples from a table: its label, IDs, groups, features and any parts of its own."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from crdask.arrays import Texts
from crdask.layout import Layout
from crdask.readers.names import part_named
from crdask.readers.request import Parts, Request
from crdask.readers.rows import subset
from crdask.readers.samples import Samples
from crdask.readers.tables.features import chosen_features, matched_features, matrix
from crdask.readers.tables.label_column import column_labels, label_column
from crdask.readers.tables.leaks import identifiers
from crdask.readers.tables.table import Column, Table

# Given the number of rows and their IDs, the labels that are kept outside the table.
OutsideLabels = Callable[[int, Texts | None], Texts]


def read_table(table: Table, request: Request, outside: OutsideLabels | None = None) -> Parts:
    options, strict = request.options, request.part == "train"
    ignored = [c for name in options.ignore for c in table.select(name, "--ignore", strict=strict)]
    id_column = table.one(options.id, "--id", strict=strict)
    group = table.one(options.group, "--group", strict=strict)
    split = _split_column(table, ignored, request)
    free = [c for c in table.columns if c not in (*ignored, id_column, group, split)]
    label = None if outside else label_column(table, free, request)
    free = [column for column in free if column is not label]
    id_column = id_column or _likeliest_id([c for c in table.columns if c is not label])
    ids = id_column.text if id_column else None

    labels = outside(len(table.lines), ids) if outside else None
    if label and request.labelled:
        labels = column_labels(table, label, request)
        table = table.noting(f"{table.file}: the label is {table.title(label)}.")
    features = matched_features(table, free, request.layout) if request.layout else None
    if features is None:
        features, notes = chosen_features(table, free, labels, request)
        table = table.noting(*notes)
    rows, notes = matrix(table, features, impute=options.impute, labelled=request.labelled)
    layout = Layout(
        len(features), tuple(map(str, features)), label_column=label.name if label else None
    )
    groups = group.text if group else None
    samples = Samples(table.file.name, rows, layout, labels, ids, groups, notes=table.notes + notes)
    return _parts(samples, split, request) if split else {request.part: samples}


def _likeliest_id(columns: list[Column]) -> Column | None:
    """The column that best tells the rows apart: a named ID, unique text, or an index."""
    ids = identifiers(columns)
    text = [c for c in columns if c.parsed is None and c.is_unique and len(c.cells) > 1]
    return max(
        ids + text,
        key=lambda c: (c.is_unique, c in ids and not c.is_index, c.parsed is None),
        default=None,
    )


def _split_column(table: Table, ignored: list[Column], request: Request) -> Column | None:
    """One that says `train` or `test` in every row."""
    taken = ignored + (table.select(request.label) if request.label else [])
    for column in table.columns:
        if column not in taken and column.parsed is None and len(column.counts) in (2, 3):
            parts = {part_named(value) for value in set(column.text.tolist())}
            if "train" in parts and None not in parts and len(parts) > 1:
                return column
    return None


def _parts(samples: Samples, split: Column, request: Request) -> Parts:
    note = f"{samples.source}: split by the column {split.name!r}."
    samples = replace(samples, notes=(*samples.notes, note))
    values, codes = np.unique(split.text, return_inverse=True)
    parts = [part_named(value) for value in values]
    owners, limit = np.array(parts)[codes], request.options.size_limit
    return {part: subset(samples, np.flatnonzero(owners == part), limit) for part in parts if part}
