"""Samples from a table: its label, IDs, groups and parts, and the matrix that its columns make."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from crdask.arrays import Array, Bools, Texts, batches
from crdask.data.class_index import ClassIndex
from crdask.data.schema import ColumnRole, ColumnSpec, Schema
from crdask.data.spelling import canonical_label
from crdask.errors import InputError
from crdask.readers.labels import picked
from crdask.readers.names import counted, listing, part_named
from crdask.readers.options import Request
from crdask.readers.rows import split
from crdask.readers.samples import Annotation, FileSamples, Origin, Parts
from crdask.readers.tables.categories import features_of, grown, spec_of
from crdask.readers.tables.label_columns import column_labels, guess_label, named_as_label
from crdask.readers.tables.leaks import annotation_of, chosen_features, identifiers
from crdask.readers.tables.numbers import FAULTS, UNCALCULATED, read_numbers
from crdask.readers.tables.packed_cells import unpacked
from crdask.readers.tables.recorded import flagged, flags, matched_columns
from crdask.readers.tables.table import Column, Table
from crdask.readers.unlabelled import are_unlabelled, skipping_note

# Given the number of rows and their IDs, the labels that are kept outside the table.
OutsideLabels = Callable[[int, Texts | None], Texts]
Notes = tuple[str, ...]


def read_table(table: Table, request: Request, outside: OutsideLabels | None = None) -> Parts:
    table = unpacked(table, request)
    options, source = request.options, table.file.name
    inside = request.labelled and not outside and bool(request.label or not options.label_pattern)
    kinds = flagged(table, request, labelled=not outside)
    if parted := split_column([column for column in table.columns if column not in kinds]):
        kinds[parted] = "ignored"
    free = [column for column in table.columns if column not in kinds]
    wants_label = inside and "label" not in kinds.values()
    match = matched_columns(table, free, request, wants_label) if request.schema else []
    kinds = {column: spec.kind for spec, column in match} | kinds
    if inside and "label" not in kinds.values():
        unused = [column for column in free if column not in kinds]
        kinds[guess_label(table, unused, request.flag("label"))] = "label"
    if inside and (label := _of_kind(kinds, "label")) and label.missing_word:
        return read_table(_without_missing_labels(table, label), request)
    id_column = (options.id and _of_kind(kinds, "id")) or _likeliest_id(table, kinds)
    ids = id_column.text if id_column else None

    labels = outside(len(table.lines), ids) if outside else None
    origin = None
    if (
        kept := _labelled_rows(table, kinds, ids if labels is None else labels, request)
    ) is not None:
        origin = Origin(np.flatnonzero(kept), len(kept))
        table, same = _with_rows(table, kept, skipping_note(source, ~kept, options))
        kinds = {same[column]: kind for column, kind in kinds.items()}
        match = [(spec, same[column]) for spec, column in match]
        id_column = id_column and same[id_column]
        ids, labels = (None if each is None else each[kept] for each in (ids, labels))
    if inside and (label := _of_kind(kinds, "label")):
        labels = column_labels(table, label, request)
        title = f"the column {label.name!r}" if table.headed else f"{label} (there is no header)"
        table = table.noting(f"{source}: the label is {title}.")
    if request.classes and (true := _true_column(table, kinds, request.classes)):
        labels, table = true.text, table.noting(f"{source}: any true labels are in {true.name!r}.")
    if request.schema:
        inputs = request.schema.inputs
        features = [column for spec, column in match if spec.is_feature]
        schema = Schema.of(map(grown, inputs, features) if request.part == "train" else inputs)
    else:
        spelt = ids if labels is None else labels
        classes = picked(spelt, options.label_pattern, "--label-pattern", source)
        table, schema, features = _learned(table, kinds, id_column, classes, request)
    rows, notes = matrix(table, features, request, schema.inputs)
    groups = group.text if (group := _of_kind(kinds, "group")) else None
    samples = FileSamples(
        rows, schema, labels, ids, groups, source=source, notes=table.notes + notes
    )
    if request.labelled:
        trained_as = {column: spec.name for spec, column in match}
        found = _annotations(table, kinds, dict(zip(features, schema.inputs, strict=True)), request)
        named = (replace(each, name=trained_as.get(c, each.name)) for c, each in found.items())
        samples = replace(samples, annotations=tuple(named), origin=origin)
    return in_parts(samples, parted, request)


def in_parts(samples: FileSamples, parted: Column | None, request: Request) -> Parts:
    """Return the part asked for, or the parts that a column of the samples' whole file names."""
    if not parted:
        return {request.part: samples}
    parts = list(map(part_named, parted.encoded[0]))
    owners = np.array(parts)[parted.encoded[1]]
    owners = owners[samples.origin.rows] if samples.origin else owners
    chosen = {part: np.flatnonzero(owners == part) for part in parts if part}
    return split(samples, chosen, repr(parted.name), request.options.size_limit)


def _labelled_rows(
    table: Table, kinds: dict[Column, ColumnRole], labels: Texts | None, request: Request
) -> Bools | None:
    """Return which rows --unlabelled leaves in, or None if it leaves out none.

    labels : those from outside the table, or the IDs that hold them.
    """
    if column := _of_kind(kinds, "label"):
        labels = column.text
    if labels is None or not (request.labelled and request.options.unlabelled):
        return None
    is_unlabelled = are_unlabelled(labels, request.options)
    return ~is_unlabelled if is_unlabelled.any() else None


def _without_missing_labels(table: Table, label: Column) -> Table:
    """Return the table without the rows whose label is missing by the file's own rules."""
    kept = label.text != ""
    if not kept.any():
        raise InputError(f"{table.file}: no row has a label in {label}; label them with `predict`")
    rows = counted(int((~kept).sum()), "row")
    note = f"{table.file}: left out {rows} whose label is missing ({label.missing_word})."
    table, _ = _with_rows(table, kept, note)
    return replace(table, columns=[replace(each, missing_word=None) for each in table.columns])


def _with_rows(table: Table, kept: Bools, note: str) -> tuple[Table, dict[Column, Column]]:
    """Return the table of the rows that are `kept`, and the column in it for each old column."""
    ids, same = identifiers(table.columns), {}
    for column in table.columns:
        cells = column.cells.filter(kept)
        # A count of the rows would not be known for one, once it has gaps.
        is_index = column.is_index or (column in ids and column.is_unique)
        parsed = read_numbers(cells, table.mark)
        same[column] = replace(column, cells=cells, parsed=parsed, is_index=is_index)
    return replace(table, columns=[*same.values()], lines=table.lines[kept]).noting(note), same


def _annotations(
    table: Table,
    kinds: dict[Column, ColumnRole],
    features: dict[Column, ColumnSpec],
    request: Request,
) -> dict[Column, Annotation]:
    """Return the columns that may name subjects, and that no flag has settled."""
    others = [c for c in table.columns if c not in features and kinds.get(c) != "label"]
    settled = {c for name in request.options.ignore for c in table.select(name)}
    found = {
        column: annotation_of(column)
        for column in others
        if column not in settled and _has_names(column)
    }
    if request.schema:
        return found
    settled = {column for name in request.options.keep for column in table.select(name)}
    ends = np.cumsum([len(spec.feature_names) for spec in features.values()]).tolist()
    own = dict(zip(features, map(range, [0, *ends], ends), strict=False))
    discrete = [c for c in features if c not in settled and (c.is_text or c.is_integer)]
    # An ID may stand beside hundreds of pixels or counts, but not in their midst.
    if len(discrete) > 100:
        ends_only = {*discrete[:10], *discrete[-10:]}
        discrete = [column for column in discrete if column.is_text or column in ends_only]
    return found | {c: replace(annotation_of(c), features=own[c]) for c in discrete}


def _has_names(column: Column) -> bool:
    """Return whether its cells are short enough to be names, unlike free text."""
    return column.is_numeric or max(map(len, column.encoded[0])) < 200


def _learned(
    table: Table,
    kinds: dict[Column, ColumnRole],
    ids: Column | None,
    labels: Texts,
    request: Request,
) -> tuple[Table, Schema, list[Column]]:
    """A training table's layout and features. Any column of subjects is added to `kinds`."""
    codes = np.searchsorted(spellings := np.unique(labels), labels)
    names, classes = np.unique(list(map(canonical_label, spellings.tolist())), return_inverse=True)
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
    schema = replace(Schema.of(saved, given), transposed=table.transposed, dialect=table.dialect)
    return table.noting(*notes), schema, features


def _of_kind(kinds: dict[Column, ColumnRole], kind: ColumnRole) -> Column | None:
    return next((column for column in reversed(kinds) if kinds[column] == kind), None)


def _true_column(
    table: Table, kinds: dict[Column, ColumnRole], classes: tuple[str, ...]
) -> Column | None:
    """The flag's or training's, or else the only one that is named so and holds a known class."""
    named = named_as_label([column for column in table.columns if column not in kinds])
    named = [column for column in named if ClassIndex(classes).recognizes(column.text).any()]
    return _of_kind(kinds, "label") or (named[0] if len(named) == 1 else None)


def _likeliest_id(table: Table, kinds: dict[Column, ColumnRole]) -> Column | None:
    """The column that best tells the rows apart: a named ID, short unique text, or an index."""
    columns = [c for c in table.columns if kinds.get(c) not in ("label", "number", "text")]
    ids = identifiers(columns)
    text = [c for c in columns if c.parsed is None and c.is_unique and len(c.cells) > 1]
    return max(
        (c for c in ids + text if c.parsed or max(map(len, c.encoded[0])) < 500),
        key=lambda c: (c.is_unique, c in ids and not c.is_index, c.parsed is None),
        default=None,
    )


def split_column(columns: list[Column]) -> Column | None:
    """One that says `train` or `test` in every row."""
    for column in columns:
        if column.parsed is None and len(column.counts) in (2, 3):
            parts = set(map(part_named, column.encoded[0]))
            if "train" in parts and None not in parts and len(parts) > 1:
                return column
    return None


def matrix(
    table: Table, columns: list[Column], request: Request, specs: list[ColumnSpec] | None = None
) -> tuple[Array, Notes]:
    """(row, feature) numbers, with NaN for an empty cell, and notes of those and of new text."""
    specs = specs or [ColumnSpec(column.name) for column in columns]
    numbers = [c for c, spec in zip(columns, specs, strict=True) if spec.kind == "number"]
    impute = request.options.impute and not (request.schema and request.schema.measured)
    for column in numbers:
        _check_numeric(table, column, impute)
    dtype = np.result_type(np.uint8, *{column.numbers.dtype for column in numbers})
    dtype = dtype if len(numbers) == len(columns) else np.dtype(float)
    owners = [c for c, spec in zip(columns, specs, strict=True) for _ in spec.feature_names]
    table.file.check_size(len(table.lines) * len(owners) * dtype.itemsize)
    rows, notes = np.zeros((len(table.lines), len(owners)), dtype), []
    start, places = 0, []
    for column, spec in zip(columns, specs, strict=True):
        if spec.kind != "text":
            places.append(start)
        elif unseen := _write_one_hot(rows[:, start : start + len(spec.values)], column, spec):
            notes.append(f"{table.file}: {column} has no feature for {unseen}, so gives zeros.")
        start += len(spec.feature_names)
    for part in batches(len(numbers), 32):  # transposing a few columns at a time stays in the cache
        own = places[part] if len(numbers) < len(columns) else part
        rows[:, own] = np.array([column.numbers for column in numbers[part]], dtype).T
    if not request.labelled and len(numbers) < len(columns):
        blanks = [(column.categories == "")[column.encoded[1]] for column in columns]
        rows[np.all(blanks, axis=0)] = np.nan
    return rows, (*notes, *_gaps(table, rows, owners, request, impute))


def _write_one_hot(block: Array, column: Column, spec: ColumnSpec) -> str:
    """Mark each row's value in a block of zeros, and return a list of the cells that have none."""
    features, is_blank, codes = (
        features_of(column, spec),
        column.categories == "",
        column.encoded[1],
    )
    known = np.flatnonzero(features[codes] >= 0)
    block[known, features[codes[known]]] = 1
    block[((features < 0) & is_blank)[codes]] = np.nan
    return listing(map(repr, column.categories[(features < 0) & ~is_blank]))


def _gaps(table: Table, rows: Array, owners: list[Column], request: Request, impute: bool) -> Notes:
    if rows.dtype.kind != "f" or np.isfinite(rows).all():
        return ()
    for row, at in np.argwhere(np.isinf(rows)):
        raise InputError(f"{table.place(row, owners[at])} is infinite; correct or empty it")
    gaps = np.isnan(rows)
    empty = np.argwhere(gaps if request.labelled else gaps & ~gaps.all(axis=1, keepdims=True))
    if impute or not len(empty):
        return (f"{table.file}: {counted(len(empty), 'empty cell')} to impute.",) * bool(len(empty))
    row, at = empty[0]
    more = f" ({len(empty):,} values are missing in all)" if len(empty) > 1 else ""
    measured = request.schema and request.schema.measured
    hint = "fill it in" if measured else "use --impute to fill such cells from the training samples"
    raise InputError(f"{table.place(row, owners[at])} is empty{more}; {hint}")


def _check_numeric(table: Table, column: Column, impute: bool) -> None:
    if column.is_numeric:
        return
    rows = column.parsed.unreadable if column.parsed else np.flatnonzero(column.text).tolist()
    imputed = UNCALCULATED if impute and len(column.counts) > 1 else None
    for row in (row for row in rows if column.text[row] != imputed):
        cell = str(column.text[row])
        cause = FAULTS.get(cell, "is not a number; correct or empty it")
        if table.mark is None and cell.lstrip("+-").replace(",", "").isdigit():
            cause = "could have a decimal comma or a thousands separator; use --decimal comma|point"
        raise InputError(f"{table.place(row, column)}: {cell!r} {cause}, or train with --ignore")
