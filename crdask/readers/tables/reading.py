"""Samples from a table: its label, IDs, groups, features and any parts of its own."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from crdask.arrays import Texts
from crdask.layout import ColumnSpec, Kind, Layout
from crdask.readers.groups import picked
from crdask.readers.labels import plain
from crdask.readers.names import part_named
from crdask.readers.options import Request
from crdask.readers.rows import split
from crdask.readers.samples import Parts, Samples
from crdask.readers.tables.features import matrix, spec_of
from crdask.readers.tables.label_columns import column_labels, guess_label
from crdask.readers.tables.leaks import chosen_features, identifiers
from crdask.readers.tables.recorded import flagged, flags, matched_columns
from crdask.readers.tables.table import Column, Table

# Given the number of rows and their IDs, the labels that are kept outside the table.
OutsideLabels = Callable[[int, Texts | None], Texts]


def read_table(table: Table, request: Request, outside: OutsideLabels | None = None) -> Parts:
    options, source = request.options, table.file.name
    inside = request.labelled and not outside and bool(request.label or not options.label_pattern)
    kinds = flagged(table, request, labelled=not outside)
    if parted := _split_column([column for column in table.columns if column not in kinds]):
        kinds[parted] = "ignored"
    free = [column for column in table.columns if column not in kinds]
    wants_label = inside and "label" not in kinds.values()
    match = matched_columns(table, free, request, wants_label) if request.layout else []
    kinds = {column: spec.kind for spec, column in match} | kinds
    if inside and "label" not in kinds.values():
        unused = [column for column in free if column not in kinds]
        kinds[guess_label(table, unused, request.flag("label"))] = "label"
    id_column = (options.id and _of_kind(kinds, "id")) or _likeliest_id(table, kinds)
    ids = id_column.text if id_column else None

    labels = outside(len(table.lines), ids) if outside else None
    if inside and (label := _of_kind(kinds, "label")):
        labels = column_labels(table, label, request)
        title = f"the column {label.name!r}" if table.headed else f"{label} (there is no header)"
        table = table.noting(f"{source}: the label is {title}.")
    if request.layout:
        layout = Layout.of(request.layout.inputs)
        features = [column for spec, column in match if spec.is_feature]
    else:
        found = ids if labels is None else labels
        classes = picked(found, options.label_pattern, "--label-pattern", source)
        table, layout, features = _learned(table, kinds, id_column, classes, request)
    rows, notes = matrix(table, features, request, layout.inputs)
    groups = group.text if (group := _of_kind(kinds, "group")) else None
    samples = Samples(source, rows, layout, labels, ids, groups, notes=table.notes + notes)
    if not parted:
        return {request.part: samples}
    parts = list(map(part_named, parted.encoded[0]))
    owners = np.array(parts)[parted.encoded[1]]
    chosen = {part: np.flatnonzero(owners == part) for part in parts if part}
    return split(samples, chosen, repr(parted.name), options.size_limit)


def _learned(
    table: Table, kinds: dict[Column, Kind], ids: Column | None, labels: Texts, request: Request
) -> tuple[Table, Layout, list[Column]]:
    """A training table's layout and features. Any column of subjects is added to `kinds`."""
    codes = np.searchsorted(spellings := np.unique(labels), labels)
    names, classes = np.unique(list(map(plain, spellings.tolist())), return_inverse=True)
    keep = [name for name in request.options.keep if name not in ("label", request.label)]
    kept = {column for name in keep for column in table.select(name, "--keep", strict=True)}
    free = [column for column in table.columns if column not in kinds]
    features, subject, notes = chosen_features(table, free, kept, classes[codes])
    if subject and not (request.options.group or request.options.group_pattern):
        kinds[subject] = "group"
    specs = {
        c: ColumnSpec(c.name, kinds.get(c, "id" if c is ids else "ignored")) for c in table.columns
    }
    if label := _of_kind(kinds, "label"):
        specs[label] = ColumnSpec(label.name, "label", tuple(names.tolist()))
    specs |= {column: spec_of(column) for column in features}
    given = tuple(f"{flag} {name}" for _, flag, name in flags(request))
    saved = (spec for column, spec in specs.items() if column.number or spec.kind == "group")
    layout = replace(Layout.of(saved, given), transposed=table.transposed)
    return table.noting(*notes), layout, features


def _of_kind(kinds: dict[Column, Kind], kind: Kind) -> Column | None:
    return next((column for column in reversed(kinds) if kinds[column] == kind), None)


def _likeliest_id(table: Table, kinds: dict[Column, Kind]) -> Column | None:
    """The column that best tells the rows apart: a named ID, short unique text, or an index."""
    columns = [c for c in table.columns if kinds.get(c) not in ("label", "number", "text")]
    ids = identifiers(columns)
    text = [c for c in columns if c.parsed is None and c.is_unique and len(c.cells) > 1]
    return max(
        (c for c in ids + text if c.parsed or max(map(len, c.encoded[0])) < 500),
        key=lambda c: (c.is_unique, c in ids and not c.is_index, c.parsed is None),
        default=None,
    )


def _split_column(columns: list[Column]) -> Column | None:
    """One that says `train` or `test` in every row."""
    for column in columns:
        if column.parsed is None and len(column.counts) in (2, 3):
            parts = set(map(part_named, column.encoded[0]))
            if "train" in parts and None not in parts and len(parts) > 1:
                return column
    return None
