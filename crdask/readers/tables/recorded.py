"""The columns of a later table that stand for the training table's."""

from itertools import product

from crdask.data.schema import ColumnRole, ColumnSpec, Schema
from crdask.data.spelling import canonical_label
from crdask.errors import InputError
from crdask.readers.arrays.bands import band_columns
from crdask.readers.names import counted, listing
from crdask.readers.options import Request
from crdask.readers.tables.label_columns import guess_label, named_as_label
from crdask.readers.tables.leaks import identifiers
from crdask.readers.tables.table import Column, Table

Match = list[tuple[ColumnSpec, Column]]


def flags(request: Request) -> list[tuple[ColumnRole, str, str]]:
    options = request.options
    named: list[tuple[ColumnRole, str, str | None]] = [
        *(("ignored", "--ignore", name) for name in options.ignore),
        ("id", "--id", options.id),
        ("group", "--group", options.group),
        ("label", request.flag("label") if request.own("label") else "--label", request.label),
    ]
    return [(kind, flag, name) for kind, flag, name in named if name]


def flagged(table: Table, request: Request, labelled: bool) -> dict[Column, ColumnRole]:
    """The columns that flags name. A position that was given for training means training's."""
    kinds: dict[Column, ColumnRole] = {}
    schema = request.schema
    for kind, flag, name in flags(request):
        recorded = schema and f"{flag} {name}" in schema.flags
        if schema and kind == "id" and not schema.columns:  # then the features' numbers tell
            recorded = ColumnSpec(f"column {name}", "ignored") in _implied(schema)
        if (recorded and not table.find(name)) or (kind == "label" and not labelled):
            continue
        strict = not schema or (kind == "label" and request.labelled)
        if kind == "ignored":
            found = table.select(name, flag, strict=strict and not table.transposed)
            kinds |= dict.fromkeys(found, kind)
        elif column := table.one(name, flag, strict=strict):
            kinds[column] = kind
    return kinds


def matched_columns(table: Table, free: list[Column], request: Request, labelled: bool) -> Match:
    """Each training column that is among `free`, and the label if it must be `labelled`."""
    schema = request.schema
    assert schema is not None
    specs = list(schema.columns or _implied(schema))
    if schema.bands and table.headed:
        header = [column.name for column in free]
        if (places := band_columns(table.file.name, header, request)) is not None:
            return [(spec, free[at]) for spec, at in zip(schema.inputs, places, strict=True)]
    if not (table.headed and schema.column_names):
        return _by_position(table, [c for c in free if c.number], specs, request, labelled)
    if missing := [spec.name for spec in schema.inputs if not table.find(spec.name)]:
        raise InputError(
            f"{table.file} lacks {counted(len(missing), 'column')} of the training table: "
            f"{listing(missing)}; add or rename them, or train with --ignore"
        )
    label = schema.label_column
    if labelled and label and not (table.find(label) or named_as_label(free)):
        raise InputError(
            f"{table.file} has no label column {label!r}; name its own with "
            f"{request.flag('label')}, give {request.flag('label_file')}, or use `predict`"
        )
    return [(spec, column) for spec in specs if (column := table.find(spec.name))]


def _implied(schema: Schema) -> list[ColumnSpec]:
    """Without a record, only the numbers in a table with no header say where its columns were."""
    label = [ColumnSpec(schema.label_column, "label")] if schema.label_column else []
    known = {spec.name: spec for spec in schema.inputs + label}
    if schema.column_names or not all(name.startswith("column ") for name in known):
        return list(known.values())
    names = (f"column {at + 1}" for at in range(max(int(name.split()[1]) for name in known)))
    return [known.get(name, ColumnSpec(name, "ignored")) for name in names]


def _by_position(
    table: Table, free: list[Column], specs: list[ColumnSpec], request: Request, labelled: bool
) -> Match:
    """The table may lack the label, the IDs or the ignored columns, and may add IDs and text."""
    schema, ids = request.schema, identifiers(free)
    assert schema is not None
    specs = schema.inputs if schema.column_names and not schema.columns else specs
    has_label = any(spec.kind == "label" for spec in specs)
    bare = [column for column in free if column not in ids]
    tables = [free, bare, [column for column in bare if column.parsed]]
    if table.headed or any(column.is_index for column in free):
        tables = tables if any(spec.kind in ("id", "group") for spec in specs) else tables[1:]
    lacking = product(["", "label" * (not labelled)], ["", "id group"], ["", "ignored"])
    shapes = [[spec for spec in specs if spec.kind not in " ".join(kinds)] for kinds in lacking]
    no_shape = all(len(columns) != len(shape) for columns in tables for shape in shapes)
    if not has_label and (labelled or (no_shape and len(tables[-1]) > len(specs))):
        label = table.one(request.label, "--label") or guess_label(table, free, "--label")
        rest = [column for column in free if column is not label]
        found = _by_position(table, rest, specs, request, labelled=False)
        return [*found, (ColumnSpec(label.name, "label"), label)]
    matches = [list(zip(s, c, strict=True)) for c in tables for s in shapes if len(s) == len(c)]
    fitting = [match for match in matches if all(_fits(*pair, labelled) for pair in match)]
    fitting = [match for match in fitting if all(_is_known(*pair) for pair in match)] or fitting
    if len({tuple(c for spec, c in match if spec.is_feature) for match in fitting}) == 1:
        return fitting[0]
    if not fitting and matches and all(spec.is_feature for spec, _ in matches[0]):
        return matches[0]  # whose wrong cell is named when it is read
    hint = "use --orientation rows" if table.transposed else "name the others with --ignore"
    others = listing(f"{spec.name} ({spec.kind})" for spec in specs if not spec.is_feature)
    raise InputError(
        f"{table.file} has {counted(len(free), 'column')}, and it is not clear which are the "
        f"{len(schema.inputs):,} that training took{f' beside {others}' if others else ''}; "
        f"give only those, or {hint}"
    )


def _fits(spec: ColumnSpec, column: Column, labelled: bool) -> bool:
    if spec.kind == "number":
        return column.parsed is not None
    if spec.kind == "ignored" or not column.is_numeric or (spec.values and _is_known(spec, column)):
        return True
    if spec.kind != "label":
        return column.is_integer and spec.kind != "text"
    return labelled or (column.is_integer and len(column.counts) <= max(len(column.cells) / 2, 9))


def _is_known(spec: ColumnSpec, column: Column) -> bool:
    """Whether it holds only the classes or the text that training had there."""
    return not spec.values or {*map(canonical_label, column.encoded[0])} <= {
        "",
        *map(canonical_label, spec.values),
    }
