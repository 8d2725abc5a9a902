"""The columns of a later table that stand for the training table's."""

from itertools import product

from crdask.errors import InputError
from crdask.layout import ColumnSpec, Layout
from crdask.readers.labels import as_labels
from crdask.readers.names import counted, listing
from crdask.readers.request import Request
from crdask.readers.tables.label_column import guess_label
from crdask.readers.tables.leaks import identifiers
from crdask.readers.tables.table import Column, Table

Match = list[tuple[ColumnSpec, Column]]


def matched_columns(table: Table, free: list[Column], request: Request, labelled: bool) -> Match:
    """Each training column that is among `free`, and the label if it must be `labelled`."""
    layout = request.layout
    assert layout is not None
    specs = list(layout.columns or _implied(layout))
    if not (table.headed and layout.column_names):
        return _by_position(table, [c for c in free if c.number], specs, request, labelled)
    if missing := [spec.name for spec in layout.inputs if not table.find(spec.name)]:
        raise InputError(
            f"{table.file} lacks {counted(len(missing), 'column')} of the training table: "
            f"{listing(missing)}; add or rename them, or train with --ignore"
        )
    return [(spec, column) for spec in specs if (column := table.find(spec.name))]


def _implied(layout: Layout) -> list[ColumnSpec]:
    """Without a record, only the numbers in a table with no header say where its columns were."""
    label = [ColumnSpec(layout.label_column, "label")] if layout.label_column else []
    known = {spec.name: spec for spec in layout.inputs + label}
    if layout.column_names or not all(name.startswith("column ") for name in known):
        return list(known.values())
    names = (f"column {at + 1}" for at in range(max(int(name.split()[1]) for name in known)))
    return [known.get(name, ColumnSpec(name, "ignored")) for name in names]


def _by_position(
    table: Table, free: list[Column], specs: list[ColumnSpec], request: Request, labelled: bool
) -> Match:
    """The table may lack the label, the IDs or the ignored columns, and may add IDs and text."""
    layout, ids = request.layout, identifiers(free)
    assert layout is not None
    unordered = bool(layout.column_names and not layout.columns)
    if unordered:
        specs = layout.inputs
    has_label = any(spec.kind == "label" for spec in specs)
    plain = [column for column in free if column not in ids]
    tables = [free, plain, [column for column in plain if column.parsed]]
    if table.headed or any(column.is_index for column in free):
        tables = tables if any(spec.kind == "id" for spec in specs) else tables[1:]
    lacking = product([()] if labelled else [(), ("label",)], [(), ("id",)], [(), ("ignored",)])
    shapes = [[s for s in specs if s.kind not in sum(kinds, ())] for kinds in lacking]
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
    others = listing(f"{spec.name} ({spec.kind})" for spec in specs if not spec.is_feature)
    raise InputError(
        f"{table.file} has {counted(len(free), 'column')}, and it is not clear which are the "
        f"{len(layout.inputs):,} that training took{f' beside {others}' if others else ''}; "
        "give only those, or name the others with --ignore"
    )


def _fits(spec: ColumnSpec, column: Column, labelled: bool) -> bool:
    if spec.kind == "number":
        return column.parsed is not None
    if spec.kind not in ("label", "id") or column.parsed is None or column.parsed.unreadable:
        return True
    if spec.kind == "id":
        return column.is_integer
    repeats = len(column.counts) <= max(len(column.cells) / 2, len(spec.values), 9)
    return (
        labelled
        or (column.is_integer and repeats)
        or (bool(spec.values) and _is_known(spec, column))
    )


def _is_known(spec: ColumnSpec, column: Column) -> bool:
    """Whether a column that stands for the label holds only the training classes."""
    if spec.kind != "label" or not spec.values:
        return True
    return set(as_labels(column.text[column.text != ""], "").tolist()) <= set(spec.values)
