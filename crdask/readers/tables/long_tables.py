"""Long tables, which have a row for each sample and position, such as a wavelength."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from crdask.arrays import Ints
from crdask.data.spelling import canonical_label
from crdask.errors import InputError
from crdask.files.shell import quoted
from crdask.phrases import counted, listing
from crdask.readers import names
from crdask.readers.options import Request
from crdask.readers.tables.numbers import read_numbers
from crdask.readers.tables.table import Column, Table, column_key

MOST_COLUMNS = 16
MANY_POSITIONS = 20  # a patient may have fewer visits, each of which is a sample
_SPECTRAL = r".*\b(wave ?(length|number)s?|(raman|chemical) shift|ppm|m ?z|(two|2) theta)\b.*"
_AXIS = r"(freq(uency)?|energy|mass|shift|band|channel|position|pixel|nm|wl|wn|lambda)\b.*"
_VARIABLE = r"(variable|feature|gene|protein|metabolite|analyte|marker|measure(ment)?)( name| id)?"
_TIME = r"t|.*\b(time|timepoint|timestep|seconds?|ms)\b.*"
_REPEAT = r".*\b(rep(licate|eat|etition)?|visit|trial|session|run|scan|shot|take|frame|day)s?\b.*"


@dataclass(frozen=True, eq=False)
class _Pivot:
    """One way to read a table as long.

    Attributes
    ----------
    axis
        The column of positions.
    values
        The columns that may hold the value at each position.
    descriptions
        The columns that say which sample a row belongs to, its label among them.
    """

    axis: Column
    values: list[Column]
    descriptions: list[Column]

    @cached_property
    def samples(self) -> Ints:
        """Each row's sample, numbered as they first occur."""
        positions = self.axis.codes
        keys = np.zeros(len(positions), int)
        for column in self.descriptions:
            keys = np.unique(keys * len(column.distinct) + column.codes, return_inverse=True)[1]
        # Samples that nothing names may simply follow one another.
        width = self.n_positions
        if len(positions) % width == 0 and (positions[width:] == positions[:-width]).all():
            blocks = keys.reshape(-1, width)
            if (blocks == blocks[:, :1]).all():
                return np.arange(len(positions)) // width
        first = np.unique(keys, return_index=True)[1]
        return np.argsort(np.argsort(first))[keys]

    @property
    def n_positions(self) -> int:
        return len(self.axis.distinct)

    @property
    def n_samples(self) -> int:
        return int(self.samples.max()) + 1

    @property
    def names_samples(self) -> bool:
        """Whether a column names the samples, which a second axis of a grid would not."""
        return any(
            names.is_id(column.name)
            or _is_called(column, "spectrum|curve|signal|series")
            or (column.is_text and len(column.counts) == self.n_samples)
            for column in self.descriptions
        )

    @cached_property
    def share_filled(self) -> float:
        """The share of (sample, position) pairs that have a row, or 0 if any has two."""
        cells = self.samples * self.n_positions + self.axis.codes
        is_single = len(np.unique(cells)) == len(cells)
        return len(cells) / (self.n_samples * self.n_positions) if is_single else 0


def pivoted(table: Table, request: Request) -> Table:
    """Return a long `table` with a row for each sample, and any other table as it is.

    A table is long if each sample has one value at each position of an axis. That reading is
    believed if the axis has a usual name, or if named samples have many positions that do more than
    count. In `request`, --features names the column of values, and --keep on the axis makes each
    row a sample.
    """
    if not 2 <= len(table.columns) <= MOST_COLUMNS:
        return table
    options = request.options
    ignored = table.select_any(options.ignore)
    columns = [
        column
        for column in table.columns
        if column not in ignored and not _numbers_the_rows(column)
    ]
    if request.schema:
        pivot = _trained_pivot(table, columns, request)
    else:
        pivot = _proven_pivot(table, columns, request)
    if pivot is None:
        return table
    if len(pivot.values) > 1:
        raise InputError(
            f"{table.file} is a long table, with a row for each sample and {pivot.axis.name!r}, "
            "and its values could be "
            f"{listing(repr(column.name) for column in pivot.values)}; "
            "choose with --features or, if each row is a sample, give "
            f"--keep {quoted(pivot.axis.name)}"
        )
    return _wide_table(table, pivot, [column for column in table.columns if column in ignored])


def _numbers_the_rows(column: Column) -> bool:
    return (column.is_index or names.is_id(column.name)) and column.is_unique


def _is_called(column: Column, *patterns: str) -> bool:
    """Return whether a column's name matches any of the patterns."""
    return any(re.fullmatch(pattern, " ".join(names.words(column.name))) for pattern in patterns)


def _trained_pivot(table: Table, columns: list[Column], request: Request) -> _Pivot | None:
    """Return the pivot whose positions are training's columns, if the table itself lacks them."""
    assert request.schema is not None
    inputs = request.schema.inputs
    if not request.schema.column_names:
        is_too_narrow = len(table.columns) < len(inputs)
        return _proven_pivot(table, columns, request) if is_too_narrow else None
    wanted = {column_key(spec.name) for spec in inputs if not table.find(spec.name)}
    if not wanted:
        return None
    for axis in columns:
        if len(wanted & set(map(column_key, axis.distinct))) > len(wanted) / 2:
            pivot = _pivot_along(axis, table, columns, request)
            return pivot if pivot and pivot.share_filled else None
    # Spectra may come on another axis, from which they are interpolated.
    has_axis = request.schema.signal and request.schema.signal.axis
    return _proven_pivot(table, columns, request) if has_axis else None


def _proven_pivot(table: Table, columns: list[Column], request: Request) -> _Pivot | None:
    """Return the pivot that the table's own names and shape prove, or stop if it is in doubt."""
    options = request.options
    flagged = table.select_any([options.id, options.group, request.label, request.features])
    has_named_values = bool(request.features and table.select(request.features))
    axes = [column for column in columns if column not in flagged and _may_be_axis(column)]
    axes.sort(key=_axis_rank)
    if any(_may_be_axis(column) for name in options.keep for column in table.select(name)):
        return None
    for axis in axes:
        pivot = _pivot_along(axis, table, columns, request)
        if pivot is None or (request.labelled and pivot.n_samples < 4):
            continue
        is_single = len(pivot.values) == 1
        if _is_called(axis, _SPECTRAL):
            if pivot.share_filled >= 0.8:
                return pivot
            _check_one_axis(table, pivot)
        elif has_named_values or (_is_called(axis, _AXIS, _VARIABLE) and is_single):
            if pivot.share_filled >= 0.8:
                return pivot
        elif pivot.n_positions >= MANY_POSITIONS and pivot.share_filled == 1:
            if _is_called(axis, _AXIS):
                return pivot
            if not is_single or _is_called(axis, _REPEAT):
                return None
            if _is_called(axis, _TIME) or (pivot.names_samples and not _is_count(axis)):
                return pivot
            raise InputError(
                f"{table.file} may be a long table, with a row for each sample and {axis.name!r}; "
                f"if so, give --features {quoted(pivot.values[0].name)}, and if each row is a "
                f"sample, give --keep {quoted(axis.name)}"
            )
    return None


def _axis_rank(column: Column) -> tuple[bool, bool]:
    """Return a key that sorts the likeliest axis first.

    Samples that are numbered would pass for the positions of an axis, so a count comes last.
    """
    return not _is_called(column, _SPECTRAL, _AXIS, _VARIABLE, _TIME), _is_count(column)


def _may_be_axis(column: Column) -> bool:
    """Return whether a column has an axis's name, or numbers that all occur equally often."""
    if _is_called(column, _VARIABLE):
        return len(column.counts) >= 3
    if not column.is_numeric or names.is_id(column.name) or names.is_label(column.name):
        return False
    is_even = len(column.counts) > 0 and column.counts.min() == column.counts.max() > 1
    return len(column.counts) >= 4 and (is_even or _is_called(column, _SPECTRAL, _AXIS))


def _is_count(column: Column) -> bool:
    """Return whether a column's values are 1, 2, 3 and so on, or start from 0."""
    if not column.is_integer:
        return False
    low, high = np.nanmin(column.numbers), np.nanmax(column.numbers)
    return bool(low in (0, 1) and int(high) - int(low) + 1 == len(column.counts))


def _pivot_along(
    axis: Column, table: Table, columns: list[Column], request: Request
) -> _Pivot | None:
    """Sort the other columns into those that vary along `axis`, and those that describe a sample.

    Return None if the axis has gaps, or if no column could hold the values.
    """
    if axis.counts.sum() < len(table.lines):
        return None
    label = table.select_one(request.label, "--label")
    others = [column for column in columns if column is not axis and not _restates(column, axis)]
    numbers = [
        column
        for column in others
        if column.parsed
        and column is not label
        and not (names.is_label(column.name) or names.is_id(column.name))
    ]
    if axis.counts.min() == axis.counts.max() and axis.counts.max() > 1:
        # Each value of a description occurs once at every position.
        varying = [column for column in numbers if (column.counts % len(axis.counts)).any()]
    else:
        max_samples = axis.counts.max()
        if max_samples < 4:  # each sample may have positions of its own
            max_samples = max(max_samples, len(table.lines) // MANY_POSITIONS)
        varying = [column for column in numbers if len(column.counts) > max_samples]
    values = table.select(request.features) if request.features else []
    if not values:
        # A few whole numbers are more likely classes than measurements.
        values = [column for column in varying if not column.is_integer or len(column.counts) > 12]
    if not values:
        return None
    descriptions = [column for column in others if column not in varying and column not in values]
    return _Pivot(axis, values, descriptions)


def _restates(column: Column, axis: Column) -> bool:
    """Return whether a column is the axis in other units, as a band's number is."""
    if len(column.counts) != len(axis.counts) or axis.is_unique:
        return False
    pairs = column.codes * len(axis.counts) + axis.codes
    return len(np.unique(pairs)) == len(axis.counts)


def _check_one_axis(table: Table, pivot: _Pivot) -> None:
    """Refuse spectra that follow one another in the table, each along an axis of its own."""
    steps = np.diff(pivot.axis.numbers.astype(float))[np.diff(pivot.samples) == 0]
    n_in_order = max((steps > 0).sum(), (steps < 0).sum())
    is_ordered = n_in_order > 0.95 * len(table.lines) - pivot.n_samples
    if not (is_ordered and pivot.share_filled and len(steps) >= MANY_POSITIONS * pivot.n_samples):
        return
    step = f"{np.median(abs(steps)):.3g}"
    axis = pivot.axis.name
    index = [column.name for column in pivot.descriptions]
    raise InputError(
        f"{table.file} is a long table whose samples have different values of {axis!r}; put them "
        "on one axis, with a row for each sample. If t is the table in pandas: "
        f"t.pivot_table({pivot.values[0].name!r}, {index}, (t[{axis!r}] / {step}).round() * {step})"
        ".interpolate(axis=1, limit_direction='both').to_csv('wide.csv')"
    )


def _wide_table(table: Table, pivot: _Pivot, ignored: list[Column]) -> Table:
    """Return the table with a column for each position, where its column of values was."""
    (value,) = pivot.values
    positions, codes = pivot.axis.distinct, pivot.axis.codes
    table.file.check_size(8 * pivot.n_samples * len(positions))
    rows = np.full((len(positions), pivot.n_samples), -1)  # −1 for a pair that has no row
    rows[codes, pivot.samples] = np.arange(len(codes))
    sample_rows = np.unique(pivot.samples, return_index=True)[1]
    position_rows = np.unique(codes, return_index=True)[1]
    order = np.argsort(
        pivot.axis.numbers[position_rows] if pivot.axis.is_numeric else position_rows
    )

    def take(column: Column, chosen: Ints, name: str) -> Column:
        cells = column.cells.take(pa.array(chosen, mask=chosen < 0))
        parsed = read_numbers(cells, table.decimal_mark)
        return replace(column, name=name, cells=cells, parsed=parsed)

    value = replace(value, cells=pa.chunked_array([value.cells.combine_chunks()]))
    columns = []
    for column in table.columns:
        if column.name == value.name:
            for index in order:
                columns.append(take(value, rows[index], canonical_label(positions[index])))
        elif column in pivot.descriptions or column in ignored:
            per_sample = take(column, sample_rows, column.name)
            # What tells the samples apart is their ID, even if it is a number.
            is_id = per_sample.is_integer and per_sample.is_unique and len(sample_rows) > 1
            columns.append(replace(per_sample, is_index=per_sample.is_index or is_id))
    note = (
        f"{table.file}: a long table, read as {counted(pivot.n_samples, 'sample')} with a "
        f"value of {value.name!r} at {len(positions):,} values of {pivot.axis.name!r}; if each row "
        f"is a sample, give --keep {quoted(pivot.axis.name)}."
    )
    wide = replace(table, columns=columns, lines=table.lines[sample_rows], has_header=True)
    if pivot.axis.is_numeric and not _is_called(pivot.axis, _VARIABLE):
        wide = replace(wide, axis_title=pivot.axis.name)
    return wide.noting(note)
