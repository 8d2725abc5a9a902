"""Samples from a table: its label, IDs, subjects, features and parts."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from crdask.arrays import Bools, Texts
from crdask.data.class_index import ClassIndex
from crdask.data.schema import ColumnRole, ColumnSpec, Schema
from crdask.data.spelling import canonical_label
from crdask.errors import InputError
from crdask.phrases import counted
from crdask.readers.labels import picked
from crdask.readers.names import part_named
from crdask.readers.options import Request
from crdask.readers.rows import split
from crdask.readers.samples import Annotation, FileSamples, Origin, Parts
from crdask.readers.tables.categories import category_hashes, spec_of, with_new_categories
from crdask.readers.tables.feature_matrix import feature_matrix
from crdask.readers.tables.label_columns import column_labels, guess_label, named_as_label
from crdask.readers.tables.leaks import as_annotation, choose_features, id_columns
from crdask.readers.tables.numbers import read_numbers
from crdask.readers.tables.packed_cells import unpacked
from crdask.readers.tables.recorded import Match, column_flags, flagged_roles, matched_columns
from crdask.readers.tables.table import Column, Table
from crdask.readers.unlabelled import are_unlabelled, skipping_note

# Given the number of rows and their IDs, this returns the labels that are kept outside the table.
OutsideLabels = Callable[[int, Texts | None], Texts]
Roles = dict[Column, ColumnRole]


def read_table(table: Table, request: Request, outside: OutsideLabels | None = None) -> Parts:
    """Return a table's samples, as the part that was requested or the parts that a column names.

    Parameters
    ----------
    table
        The cells, with a row for each sample.
    request
        The flags and, for any table but the first, the training schema.
    outside
        The source of the labels, if they are in another file.
    """
    table = unpacked(table, request)
    options = request.options
    source = table.file.name
    are_labels_in_ids = options.label_pattern and not request.label
    needs_label_column = request.labelled and not outside and not are_labels_in_ids

    roles = flagged_roles(table, request, may_hold_label=not outside)
    flagged_group = _with_role(roles, "group")
    part_column = find_part_column(_free_columns(table, roles))
    if part_column:
        roles[part_column] = "ignored"
    roles, match = _complete_roles(table, roles, request, needs_label_column)
    label = _with_role(roles, "label") if needs_label_column else None
    if label and label.missing_word:
        return read_table(_without_missing_labels(table, label), request)

    id_column = (options.id and _with_role(roles, "id")) or _likeliest_id(table, roles)
    ids = id_column.text if id_column else None
    labels = outside(len(table.lines), ids) if outside else None

    origin = None
    kept = _labelled_rows(roles, ids if labels is None else labels, request)
    if kept is not None:
        origin = Origin(np.flatnonzero(kept), len(kept))
        table, filtered = _with_rows(table, kept, skipping_note(source, ~kept, options))
        roles = {filtered[column]: role for column, role in roles.items()}
        match = [(spec, filtered[column]) for spec, column in match]
        label = label and filtered[label]
        id_column = id_column and filtered[id_column]
        ids = None if ids is None else ids[kept]
        labels = None if labels is None else labels[kept]

    if label:
        labels = column_labels(table, label, request)
        if table.has_header:
            table = table.noting(f"{source}: the label is the column {label.name!r}.")
        else:
            table = table.noting(f"{source}: the label is {label} (there is no header).")
    if request.classes and (truth := _true_label_column(table, roles, request.classes)):
        labels = truth.text
        table = table.noting(f"{source}: any true labels are in {truth.name!r}.")

    if request.schema:
        features = [column for spec, column in match if spec.is_feature]
        inputs = request.schema.inputs
        if request.joins_model:
            inputs = list(map(with_new_categories, inputs, features))
        schema = Schema.of(inputs)
    else:
        names = ids if labels is None else labels
        classes = picked(names, options.label_pattern, "--label-pattern", source)
        table, schema, features = _infer_schema(table, roles, id_column, classes, request)

    values, notes = feature_matrix(table, features, request, schema.inputs)
    # Training's column must not stand in for one that --group names and this table lacks.
    subject_column = (
        flagged_group if request.grouped and options.group else _with_role(roles, "group")
    )
    subjects = subject_column.text if subject_column else None
    samples = FileSamples(
        values, schema, labels, ids, subjects, source=source, notes=table.notes + notes
    )
    if not request.labelled:
        samples = replace(samples, category_hashes=category_hashes(features, schema.inputs))
    if request.needs_subjects:
        feature_specs = dict(zip(features, schema.inputs, strict=True))
        annotations = _annotations(table, roles, feature_specs, request)
        for spec, column in match:  # a column goes by its name in training
            if column in annotations:
                annotations[column] = replace(annotations[column], name=spec.name)
        samples = replace(samples, annotations=tuple(annotations.values()), origin=origin)
    return in_parts(samples, part_column, request)


def in_parts(samples: FileSamples, part_column: Column | None, request: Request) -> Parts:
    """Return the samples as the part that was requested, or as the parts that a column names.

    Parameters
    ----------
    samples
        All the samples that were read.
    part_column
        The result of `find_part_column`. It has a row for every sample in the file, even one that
        was left out.
    request
        What is being read.
    """
    if not part_column:
        return {request.part: samples}
    parts = list(map(part_named, part_column.distinct))
    row_parts = np.array(parts)[part_column.codes]
    if samples.origin:
        row_parts = row_parts[samples.origin.rows]
    rows = {part: np.flatnonzero(row_parts == part) for part in parts if part}
    return split(samples, rows, repr(part_column.name), request.options.size_limit)


def find_part_column(columns: list[Column]) -> Column | None:
    """Return the first of `columns` that names a part, such as `train` or `test`, in every row."""
    for column in columns:
        if column.parsed is None and len(column.counts) in (2, 3):
            parts = set(map(part_named, column.distinct))
            if "train" in parts and None not in parts and len(parts) > 1:
                return column
    return None


def _free_columns(table: Table, roles: Roles) -> list[Column]:
    return [column for column in table.columns if column not in roles]


def _with_role(roles: Roles, role: ColumnRole) -> Column | None:
    """Return the last column to be given a role, so that a flag's choice wins over training's."""
    return next((column for column in reversed(roles) if roles[column] == role), None)


def _complete_roles(
    table: Table, flagged: Roles, request: Request, needs_label_column: bool
) -> tuple[Roles, Match]:
    """Return the flags' roles with those from training and a guessed label, and the match."""
    match: Match = []
    if request.schema:
        lacks_label = needs_label_column and "label" not in flagged.values()
        match = matched_columns(table, _free_columns(table, flagged), request, lacks_label)
    roles = {column: spec.kind for spec, column in match} | flagged
    if needs_label_column and "label" not in roles.values():
        roles[guess_label(table, _free_columns(table, roles), request.flag("label"))] = "label"
    return roles, match


def _labelled_rows(roles: Roles, labels: Texts | None, request: Request) -> Bools | None:
    """Return which rows --unlabelled leaves in, or None if it leaves out none.

    `labels` are used if there is no label column. They come from outside, or are the IDs.
    """
    if column := _with_role(roles, "label"):
        labels = column.text
    if labels is None or not (request.labelled and request.options.unlabelled):
        return None
    is_unlabelled = are_unlabelled(labels, request.options)
    return ~is_unlabelled if is_unlabelled.any() else None


def _without_missing_labels(table: Table, label: Column) -> Table:
    """Return the table without the rows whose label is missing by the file's own rules."""
    kept = label.text != ""
    if not kept.any():
        raise InputError(
            f"{table.file}: no row has a label in {label}. Training needs labels; to label these "
            "samples with a model, use `crdask predict`"
        )
    rows = counted(int((~kept).sum()), "row")
    note = f"{table.file}: left out {rows} whose label is missing ({label.missing_word})."
    table, _ = _with_rows(table, kept, note)
    return replace(table, columns=[replace(column, missing_word=None) for column in table.columns])


def _with_rows(table: Table, kept: Bools, note: str) -> tuple[Table, dict[Column, Column]]:
    """Return the table of the rows that are `kept`, and the column in it for each old column."""
    ids = id_columns(table.columns)
    filtered = {}
    for column in table.columns:
        cells = column.cells.filter(kept)
        # A column that counts the rows would no longer be recognized once it has gaps.
        is_index = column.is_index or (column in ids and column.is_unique)
        parsed = read_numbers(cells, table.decimal_mark)
        filtered[column] = replace(column, cells=cells, parsed=parsed, is_index=is_index)
    table = replace(table, columns=list(filtered.values()), lines=table.lines[kept])
    return table.noting(note), filtered


def _annotations(
    table: Table, roles: Roles, features: dict[Column, ColumnSpec], request: Request
) -> dict[Column, Annotation]:
    """Return the columns that may name subjects, and that no flag has settled."""
    ignored = table.select_any(request.options.ignore)
    annotations = {}
    for column in table.columns:
        is_spare = column not in features and roles.get(column) != "label"
        if is_spare and column not in ignored and _may_hold_names(column):
            annotations[column] = as_annotation(column)
    if request.schema:
        return annotations

    feature_ranges = {}
    start = 0
    for column, spec in features.items():
        feature_ranges[column] = range(start, start + len(spec.feature_names))
        start += len(spec.feature_names)
    kept = table.select_any(request.options.keep)
    discrete = [
        column
        for column in features
        if column not in kept and (column.is_text or column.is_integer)
    ]
    # An ID may stand beside hundreds of pixels or counts, but not in their midst.
    if len(discrete) > 100:
        ends = {*discrete[:10], *discrete[-10:]}
        discrete = [column for column in discrete if column.is_text or column in ends]
    for column in discrete:
        annotations[column] = replace(as_annotation(column), features=feature_ranges[column])
    return annotations


def _may_hold_names(column: Column) -> bool:
    """Return whether a column's cells are short enough to be names, unlike free text."""
    return column.is_numeric or max(map(len, column.distinct)) < 200


def _infer_schema(
    table: Table, roles: Roles, id_column: Column | None, labels: Texts, request: Request
) -> tuple[Table, Schema, list[Column]]:
    """Return a training table with its new notes, its schema and its feature columns.

    Any column of subjects is added to `roles`.
    """
    options = request.options
    spellings = np.unique(labels)
    canonical = [canonical_label(spelling) for spelling in spellings.tolist()]
    class_names, class_of_spelling = np.unique(canonical, return_inverse=True)
    classes = class_of_spelling[np.searchsorted(spellings, labels)]

    keep = [name for name in options.keep if name not in ("label", request.label)]
    kept = {column for name in keep for column in table.select(name, "--keep", strict=True)}
    features, subjects, notes = choose_features(table, _free_columns(table, roles), kept, classes)
    if subjects and not (options.group or options.group_pattern):
        roles[subjects] = "group"

    specs = {}
    for column in table.columns:
        default: ColumnRole = "id" if column is id_column else "ignored"
        specs[column] = ColumnSpec(column.name, roles.get(column, default))
    if label := _with_role(roles, "label"):
        specs[label] = ColumnSpec(label.name, "label", tuple(class_names.tolist()))
    specs |= {column: spec_of(column) for column in features}
    # A data frame's index, which is column 0, is recorded only if it names subjects.
    recorded = [spec for column, spec in specs.items() if column.number or spec.kind == "group"]
    flags = tuple(f"{flag} {name}" for _, flag, name in column_flags(request))
    schema = replace(Schema.of(recorded, flags), transposed=table.transposed, dialect=table.dialect)
    return table.noting(*notes), schema, features


def _true_label_column(table: Table, roles: Roles, classes: tuple[str, ...]) -> Column | None:
    """Return the column that holds the true labels of samples to label, or None.

    It is the flag's or training's, or else the only one that has a label's name and holds a class.
    """
    if label := _with_role(roles, "label"):
        return label
    index = ClassIndex(classes)
    named = named_as_label(_free_columns(table, roles))
    candidates = [column for column in named if index.recognizes(column.text).any()]
    return candidates[0] if len(candidates) == 1 else None


def _likeliest_id(table: Table, roles: Roles) -> Column | None:
    """Return the column that best tells the rows apart: a named ID, unique text, or an index."""
    columns = [
        column for column in table.columns if roles.get(column) not in ("label", "number", "text")
    ]
    ids = id_columns(columns)
    unique_text = [
        column
        for column in columns
        if column.parsed is None and column.is_unique and len(column.cells) > 1
    ]
    short = [
        column
        for column in ids + unique_text
        if column.parsed or max(map(len, column.distinct)) < 500
    ]

    def rank(column: Column) -> tuple[bool, bool, bool]:
        is_named_id = column in ids and not column.is_index
        return column.is_unique, is_named_id, column.parsed is None

    return max(short, key=rank, default=None)
