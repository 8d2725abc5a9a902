"""Samples from a table: its label, IDs, groups, features and any parts of its own."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from crdask.arrays import Texts
from crdask.errors import InputError
from crdask.layout import ColumnSpec, Kind, Layout
from crdask.readers.names import part_named
from crdask.readers.request import Parts, Request
from crdask.readers.rows import subset
from crdask.readers.samples import Samples
from crdask.readers.tables.features import chosen_features, matrix
from crdask.readers.tables.label_column import column_labels, guess_label, named_as_label
from crdask.readers.tables.leaks import identifiers
from crdask.readers.tables.recorded import matched_columns
from crdask.readers.tables.table import Column, Table

# Given the number of rows and their IDs, the labels that are kept outside the table.
OutsideLabels = Callable[[int, Texts | None], Texts]


def read_table(table: Table, request: Request, outside: OutsideLabels | None = None) -> Parts:
    kinds = _flagged(table, request, labelled=not outside)
    if split := _split_column(table, list(kinds)):
        kinds[split] = "ignored"
    free = [column for column in table.columns if column not in kinds]
    wants_label = request.labelled and not outside and "label" not in kinds.values()
    match = matched_columns(table, free, request, wants_label) if request.layout else []
    for spec, column in match:
        if spec.kind not in kinds.values() or spec.is_feature:
            kinds.setdefault(column, spec.kind)
    if wants_label and "label" not in kinds.values():
        kinds[_guessed_label(table, [c for c in free if c not in kinds], request)] = "label"
    label, group, id_column = (_of_kind(kinds, kind) for kind in ("label", "group", "id"))
    if not request.options.id or not id_column:
        others = [c for c in table.columns if kinds.get(c) not in ("label", "number")]
        id_column = _likeliest_id(others) or id_column
    ids = id_column.text if id_column else None

    labels = outside(len(table.lines), ids) if outside else None
    if label and request.labelled and not outside:
        labels = column_labels(table, label, request)
        table = table.noting(f"{table.file}: the label is {table.title(label)}.")
    if layout := request.layout:
        features = [column for spec, column in match if spec.is_feature]
        layout = Layout(len(features), layout.feature_names)
    else:
        free = [column for column in free if column is not label]
        features, notes = chosen_features(table, free, labels, request)
        table = table.noting(*notes)
        found: dict[Column, Kind] = {id_column: "id"} if id_column else {}
        kinds = found | kinds | dict.fromkeys(features, "number")
        layout = _layout(table, kinds, labels, request)
    rows, notes = matrix(table, features, request)
    groups = group.text if group else None
    samples = Samples(table.file.name, rows, layout, labels, ids, groups, notes=table.notes + notes)
    return _parts(samples, split, request) if split else {request.part: samples}


def _flags(request: Request) -> list[tuple[Kind, str, str]]:
    options = request.options
    named: list[tuple[Kind, str, str | None]] = [
        *(("ignored", "--ignore", name) for name in options.ignore),
        ("id", "--id", options.id),
        ("group", "--group", options.group),
        ("label", request.flag("label") if request.own("label") else "--label", request.label),
    ]
    return [(kind, flag, name) for kind, flag, name in named if name]


def _flagged(table: Table, request: Request, labelled: bool) -> dict[Column, Kind]:
    """The columns that flags name. A position that was given for training means training's."""
    kinds: dict[Column, Kind] = {}
    layout = request.layout
    for kind, flag, name in _flags(request):
        recorded = layout and (
            f"{flag} {name}" in layout.flags or (kind == "id" and _is_spare(name, layout))
        )
        if (recorded and not table.find(name)) or (kind == "label" and not labelled):
            continue
        strict = request.labelled and (not layout or kind == "label")
        if kind == "ignored":
            kinds |= dict.fromkeys(table.select(name, flag, strict=strict), kind)
        elif column := table.one(name, flag, strict=strict):
            kinds[column] = kind
    return kinds


def _is_spare(name: str, layout: Layout) -> bool:
    """Whether this position, by the features' numbers alone, was not among them."""
    if layout.columns or layout.column_names or not layout.feature_names:
        return False
    return name in ("first", "last") or f"column {name}" not in layout.feature_names


def _of_kind(kinds: dict[Column, Kind], kind: str) -> Column | None:
    return next((column for column in kinds if kinds[column] == kind), None)


def _guessed_label(table: Table, free: list[Column], request: Request) -> Column:
    flag, layout = request.flag("label"), request.layout
    if layout and layout.label_column and not named_as_label(free):
        raise InputError(
            f"{table.file} has no label column {layout.label_column!r}; name its own with "
            f"{flag}, give {flag}-file, or label these samples with `predict`"
        )
    return guess_label(table, free, flag)


def _layout(
    table: Table, kinds: dict[Column, Kind], labels: Texts | None, request: Request
) -> Layout:
    classes = () if labels is None else tuple(np.unique(labels).tolist())
    specs = [
        ColumnSpec(c.name, kinds.get(c, "ignored"), classes if kinds.get(c) == "label" else ())
        for c in table.columns
        if c.number
    ]
    names = tuple(spec.name for spec in specs if spec.is_feature)
    label = next((spec.name for spec in specs if spec.kind == "label"), None)
    flags = tuple(f"{flag} {name}" for _, flag, name in _flags(request))
    return Layout(len(names), names, label_column=label, columns=tuple(specs), flags=flags)


def _likeliest_id(columns: list[Column]) -> Column | None:
    """The column that best tells the rows apart: a named ID, unique text, or an index."""
    ids = identifiers(columns)
    text = [c for c in columns if c.parsed is None and c.is_unique and len(c.cells) > 1]
    return max(
        ids + text,
        key=lambda c: (c.is_unique, c in ids and not c.is_index, c.parsed is None),
        default=None,
    )


def _split_column(table: Table, taken: list[Column]) -> Column | None:
    """One that says `train` or `test` in every row."""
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
