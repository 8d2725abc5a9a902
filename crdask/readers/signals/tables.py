"""Tables whose rows are signals: UCR's files, rows of unequal lengths, and spectra on other axes.

A later table's columns are normally matched to the training table's. Signals need not have the same
columns, so such a table is read with its own, and its rows are then brought to the training shape.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from statistics import mode

import numpy as np

from crdask.data.class_index import ClassIndex
from crdask.data.schema import ColumnSpec, Schema
from crdask.data.signals import SignalLayout
from crdask.data.signals.axes import (
    Resampling,
    in_unit_of,
    layout_along,
    layout_in_header,
    without_numbers,
)
from crdask.data.signals.ordering import MIN_POINTS
from crdask.readers.options import Request
from crdask.readers.samples import Caveat, FileSamples, Parts
from crdask.readers.signals.stacks import like_training
from crdask.readers.tables.feature_matrix import IMPUTED
from crdask.readers.tables.reading import OutsideLabels, read_table
from crdask.readers.tables.table import Column, Table

# The UCR archive's files have no header, the label first, and NaN after the end of a short signal.
_UCR_NAME = re.compile(r".+_(TRAIN|TEST)\.(?i:tsv|txt)(\.\w+)?")


def read_table_or_signals(
    table: Table, request: Request, outside: OutsideLabels | None = None
) -> Parts:
    """Read a table whose rows may be signals. See `read_table`, whose parameters these are."""
    schema = request.schema
    if schema is None:
        return _read_training(table, request, outside)
    layout = schema.signal
    if layout and layout.lengths_vary:
        own = _own_schema(table, request, _series_columns(table, request))
        parts = _read_with_gaps(table, replace(request, schema=own), outside)
        return _changed(parts, lambda part: like_training(part, schema))
    if layout and not layout.is_spectrum:
        table = _noting_further_points(table, schema)
    if layout and layout.axis and request.options.match_bands == "auto":
        return _read_on_axis(table, request, outside)
    return read_table(table, request, outside)


def _read_training(table: Table, request: Request, outside: OutsideLabels | None) -> Parts:
    kind = request.options.kind
    is_ucr = _is_from_ucr(table) and not outside
    if is_ucr:
        table = replace(table, label=table.columns[0].name)
    is_from_archive = is_ucr and kind != "table"
    stated = layout_in_header([column.name for column in _numbered_columns(table)])
    may_end_early = table.axis_title is None and not (stated and stated.is_spectrum)
    if (is_from_archive or kind == "signal") and may_end_early:
        return _changed(_read_with_gaps(table, request, outside), _as_signals)
    parts = read_table(table, request, outside)
    if table.axis_title is None:
        return parts
    return _changed(parts, lambda part: _along_axis(part, table.axis_title or ""))


def _as_signals(samples: FileSamples) -> FileSamples:
    return replace(samples, schema=replace(samples.schema, signal=SignalLayout()))


def _changed(parts: Parts, change: Callable[[FileSamples], FileSamples]) -> Parts:
    return {name: change(part) for name, part in parts.items()}


def _is_from_ucr(table: Table) -> bool:
    """Return whether the table is named and laid out as the UCR archive's files are."""
    if table.has_header or len(table.columns) <= MIN_POINTS:
        return False
    first, *values = table.columns
    could_be_label = values[-1].is_integer and values[-1].counts.sum() == len(table.lines)
    return bool(_UCR_NAME.fullmatch(table.file.base)) and first.is_integer and not could_be_label


def _along_axis(samples: FileSamples, title: str) -> FileSamples:
    """Return the samples of a long table as signals, if their features are its positions alone."""
    names = samples.schema.feature_names or ()
    if len(names) < MIN_POINTS or not all(re.fullmatch(r"[-+\d.e]+", name) for name in names):
        return samples
    layout = layout_along(np.array(names, dtype=float), title)
    return replace(samples, schema=replace(samples.schema, signal=layout))


def _read_with_gaps(table: Table, request: Request, outside: OutsideLabels | None) -> Parts:
    """Read a table whose empty cells may be padding. Any that are not are refused later."""
    options = request.options.model_copy(update={"impute": True})
    parts = read_table(table, replace(request, options=options), outside)

    def without_count(part: FileSamples) -> FileSamples:
        notes = tuple(note for note in part.notes if not note.endswith(IMPUTED))
        return replace(part, notes=notes)

    return _changed(parts, without_count)


def _noting_further_points(table: Table, schema: Schema) -> Table:
    """Return a later table with a note, if its signals go on past the training table's columns."""
    n_points = len(_numbered_columns(table))
    n_trained = max(len(_numbered([spec.name for spec in schema.columns])), schema.n_features)
    if n_points <= n_trained or not _has_trained_columns(table, schema):
        return table
    note = (
        f"{table.file}: left out {n_points - n_trained:,} of its {n_points:,} points, which the "
        "training signals do not have."
    )
    return table.noting(Caveat(note))


def _has_trained_columns(table: Table, schema: Schema) -> bool:
    return bool(schema.column_names) and all(map(table.find, schema.column_names or ()))


def _read_on_axis(table: Table, request: Request, outside: OutsideLabels | None) -> Parts:
    """Read a later table of spectra, and interpolate them if its header has another axis."""
    schema = request.schema
    assert schema is not None and schema.signal is not None
    columns = [] if _has_trained_columns(table, schema) else _numbered_columns(table)
    layout = layout_in_header([column.name for column in columns])
    if layout is None:
        return read_table(table, request, outside)
    axis = np.array(schema.signal.axis)
    resampling = Resampling.between(in_unit_of(axis, np.array(layout.axis)), axis, table.file)
    # Only the columns that are needed are read, so the others may hold anything.
    needed, resampling = resampling.on_needed_points()
    own = _own_schema(table, request, [columns[at] for at in needed])

    def resampled(part: FileSamples) -> FileSamples:
        part = replace(part, values=resampling(part.values[:]), schema=schema)
        return part.noting(resampling.note(table.file)) if resampling.interpolates else part

    return _changed(read_table(table, replace(request, schema=own), outside), resampled)


def _numbered_columns(table: Table) -> list[Column]:
    """Return the largest set of columns whose names in the header differ only in a number."""
    names = [column.name for column in table.columns] if table.has_header else []
    return [table.columns[at] for at in _numbered(names)]


def _numbered(names: list[str]) -> list[int]:
    patterns = list(map(without_numbers, names))
    commonest = mode(patterns) if patterns else None
    return [at for at, pattern in enumerate(patterns) if pattern == commonest]


def _series_columns(table: Table, request: Request) -> list[Column]:
    """Return the columns of a later table that hold the signals' points, however many they are."""
    if table.has_header:
        return _numbered_columns(table)
    assert request.schema is not None
    specs = list(request.schema.columns or [ColumnSpec("", "label"), ColumnSpec("")])
    if not _has_label_column(table, request, specs):
        specs = [spec for spec in specs if spec.kind != "label"]
    features = [at for at, spec in enumerate(specs) if spec.is_feature]
    columns = [column for column in table.columns if column.number]
    return columns[features[0] : len(columns) - (len(specs) - 1 - features[-1])]


def _has_label_column(table: Table, request: Request, specs: list[ColumnSpec]) -> bool:
    """Return whether a table with no header has labels where the training table had them."""
    at = next((at for at, spec in enumerate(specs) if spec.kind == "label"), None)
    if at is None or request.label_file:
        return False
    if request.labelled:
        return True
    is_before = not any(spec.is_feature for spec in specs[:at])
    column = table.columns[at if is_before else at - len(specs)]
    known = ClassIndex(specs[at].values or request.classes).recognizes(column.text)
    return bool(known.mean() > 0.5) or _is_from_ucr(table)


def _own_schema(table: Table, request: Request, features: list[Column]) -> Schema:
    """Return the training schema with the `features` of a later table in place of its own."""
    schema = request.schema
    assert schema is not None
    points = [ColumnSpec(column.name) for column in features]
    first = next((at for at, spec in enumerate(schema.columns) if spec.is_feature), 0)
    before = list(schema.columns[:first])
    after = [spec for spec in schema.columns[first:] if not spec.is_feature]
    if table.has_header:
        after = [spec for spec in after if spec.name not in {point.name for point in points}]
    own = Schema.of([*before, *points, *after], schema.flags)
    return replace(own, dialect=schema.dialect, transposed=schema.transposed)
