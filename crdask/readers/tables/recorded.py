"""The columns of a later table that stand for the training table's."""

from itertools import product

from crdask.data.schema import ColumnRole, ColumnSpec, Schema
from crdask.data.spelling import canonical_label
from crdask.errors import InputError
from crdask.phrases import counted, listing
from crdask.readers.arrays.bands import band_columns
from crdask.readers.options import Request
from crdask.readers.tables.label_columns import guess_label, named_as_label
from crdask.readers.tables.leaks import id_columns
from crdask.readers.tables.table import Column, Table

# Pairs of a training column's spec and the column of this table that stands for it.
Match = list[tuple[ColumnSpec, Column]]


def column_flags(request: Request) -> list[tuple[ColumnRole, str, str]]:
    """Return the role, the flag and the value of each flag in `request` that names a column."""
    options = request.options
    label_flag = request.flag("label") if request.part_option("label") else "--label"
    flags: list[tuple[ColumnRole, str, str | None]] = [
        *(("ignored", "--ignore", name) for name in options.ignore),
        ("id", "--id", options.id),
        ("group", "--group", options.group),
        ("label", label_flag, request.label),
    ]
    return [(role, flag, name) for role, flag, name in flags if name]


def flagged_roles(table: Table, request: Request, may_hold_label: bool) -> dict[Column, ColumnRole]:
    """Return the role of each column that a flag names.

    A position that was given for training means the training table's column, and not whichever
    column lies there in this table.

    Parameters
    ----------
    table
        The table whose columns are meant.
    request
        The flags and, for a later table, the training schema.
    may_hold_label
        False if the labels are in another file, to which --label then refers.
    """
    roles: dict[Column, ColumnRole] = {}
    schema = request.schema
    for role, flag, name in column_flags(request):
        if role == "label" and not may_hold_label:
            continue
        if schema and _is_from_training(schema, role, flag, name) and not table.find(name):
            continue
        strict = not schema or (role == "label" and request.labelled)
        if role == "ignored":
            ignored = table.select(name, flag, strict=strict and not table.transposed)
            roles |= dict.fromkeys(ignored, role)
        elif column := table.select_one(name, flag, strict=strict):
            roles[column] = role
    return roles


def _is_from_training(schema: Schema, role: ColumnRole, flag: str, name: str) -> bool:
    """Return whether the training table was read with this flag and value."""
    if role == "id" and not schema.columns:  # with no record, the features' numbers tell
        return ColumnSpec(f"column {name}", "ignored") in _implied_specs(schema)
    return f"{flag} {name}" in schema.flags


def matched_columns(table: Table, free: list[Column], request: Request, labelled: bool) -> Match:
    """Pair each training column with the column of a later table that stands for it.

    Columns are matched by name if both tables have a header, and otherwise by position.

    Parameters
    ----------
    table
        The later table.
    free
        Its columns to which no flag has given a role.
    request
        What is being read, with the training schema.
    labelled
        Whether the label must be among the columns.
    """
    schema = request.schema
    assert schema is not None
    specs = list(schema.columns or _implied_specs(schema))
    if schema.bands and table.has_header:
        indices = band_columns(table.file.name, [column.name for column in free], request)
        if indices is not None:
            return [(spec, free[index]) for spec, index in zip(schema.inputs, indices, strict=True)]
    if not (table.has_header and schema.column_names):
        in_file = [column for column in free if column.number]
        return _match_by_position(table, in_file, specs, request, labelled)
    if missing := [spec.name for spec in schema.inputs if not table.find(spec.name)]:
        raise InputError(
            f"{table.file} lacks {counted(len(missing), 'column')} of the training table: "
            f"{listing(missing)}. Add or rename them, or train again without them, using --ignore "
            "and a new --out"
        )
    label = schema.label_column
    if labelled and label and not (table.find(label) or named_as_label(free)):
        raise InputError(
            f"{table.file} has no label column {label!r}. Name its label column with "
            f"{request.flag('label')}, or give {request.flag('label_file')}. If it has no labels, "
            "use `crdask predict`"
        )
    return [(spec, column) for spec in specs if (column := table.find(spec.name))]


def _implied_specs(schema: Schema) -> list[ColumnSpec]:
    """Return the training columns of a schema that does not record them.

    Only names such as `column 3`, from a table with no header, say where the columns were.
    """
    specs = {spec.name: spec for spec in schema.inputs}
    if schema.label_column:
        specs[schema.label_column] = ColumnSpec(schema.label_column, "label")
    if schema.column_names or not all(name.startswith("column ") for name in specs):
        return list(specs.values())
    last = max(int(name.split()[1]) for name in specs)
    names = [f"column {number}" for number in range(1, last + 1)]
    return [specs.get(name, ColumnSpec(name, "ignored")) for name in names]


def _match_by_position(
    table: Table, free: list[Column], specs: list[ColumnSpec], request: Request, labelled: bool
) -> Match:
    """Match columns by their order, if only one way of doing so suits their cells.

    The table may lack the label, the IDs or the ignored columns, and may add IDs and text.
    """
    schema = request.schema
    assert schema is not None
    if schema.column_names and not schema.columns:
        specs = schema.inputs
    column_sets = _column_sets(table, free, specs)
    matches = [
        list(zip(spec_set, columns, strict=True))
        for columns, spec_set in product(column_sets, _spec_sets(specs, labelled))
        if len(spec_set) == len(columns)
    ]

    has_label = any(spec.kind == "label" for spec in specs)
    has_extra_number = not matches and len(column_sets[-1]) > len(specs)
    if not has_label and (labelled or has_extra_number):
        label = table.select_one(request.label, "--label") or guess_label(table, free, "--label")
        rest = [column for column in free if column is not label]
        match = _match_by_position(table, rest, specs, request, labelled=False)
        return [*match, (ColumnSpec(label.name, "label"), label)]

    fitting = [match for match in matches if all(_fits(*pair, labelled) for pair in match)]
    familiar = [match for match in fitting if all(_has_trained_values(*pair) for pair in match)]
    fitting = familiar or fitting
    if len(set(map(_feature_columns, fitting))) == 1:
        return fitting[0]
    if not fitting and matches and all(spec.is_feature for spec, _ in matches[0]):
        return matches[0]  # whose wrong cell is named when it is read

    hint = "use --orientation rows" if table.transposed else "name the others with --ignore"
    others = listing(f"{spec.name} ({spec.kind})" for spec in specs if not spec.is_feature)
    beside = f" beside {others}" if others else ""
    raise InputError(
        f"{table.file} has {counted(len(free), 'column')}, and it is not clear which are the "
        f"{len(schema.inputs):,} feature columns of the training table{beside}. Give only those "
        f"columns, or {hint}"
    )


def _column_sets(table: Table, free: list[Column], specs: list[ColumnSpec]) -> list[list[Column]]:
    """Return the columns that may be training's: all, all but the IDs, or only the numbers."""
    ids = id_columns(free)
    without_ids = [column for column in free if column not in ids]
    numbers = [column for column in without_ids if column.parsed]
    are_ids_certain = table.has_header or any(column.is_index for column in free)
    if are_ids_certain and not any(spec.kind in ("id", "group") for spec in specs):
        return [without_ids, numbers]
    return [free, without_ids, numbers]


def _spec_sets(specs: list[ColumnSpec], labelled: bool) -> list[list[ColumnSpec]]:
    """Return the training columns with and without the label, the IDs and the ignored columns."""
    label_choices = [()] if labelled else [(), ("label",)]
    spec_sets = []
    for label, ids, ignored in product(label_choices, [(), ("id", "group")], [(), ("ignored",)]):
        lacking = {*label, *ids, *ignored}
        spec_sets.append([spec for spec in specs if spec.kind not in lacking])
    return spec_sets


def _feature_columns(match: Match) -> tuple[Column, ...]:
    return tuple(column for spec, column in match if spec.is_feature)


def _fits(spec: ColumnSpec, column: Column, labelled: bool) -> bool:
    """Return whether a column's cells could have the role that `spec` gives."""
    if spec.kind == "number":
        return column.parsed is not None
    if spec.kind == "ignored" or not column.is_numeric:
        return True
    if spec.values and _has_trained_values(spec, column):
        return True
    if spec.kind != "label":
        return column.is_integer and spec.kind != "text"
    return labelled or (column.is_integer and len(column.counts) <= max(len(column.cells) / 2, 9))


def _has_trained_values(spec: ColumnSpec, column: Column) -> bool:
    """Return whether a column holds only the classes or the text that training had there."""
    if not spec.values:
        return True
    trained = {"", *map(canonical_label, spec.values)}
    return set(map(canonical_label, column.distinct)) <= trained
