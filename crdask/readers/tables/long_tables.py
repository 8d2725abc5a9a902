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
from crdask.readers import names
from crdask.readers.options import Request
from crdask.readers.tables.numbers import read_numbers
from crdask.readers.tables.table import Column, Table, folded

MOST_COLUMNS = 16
MANY_POSITIONS = 20  # a patient may have fewer visits, each of which is a sample
_SPECTRAL = r".*\b(wave ?(length|number)s?|(raman|chemical) shift|ppm|m ?z|(two|2) theta)\b.*"
_AXIS = r"(freq(uency)?|energy|mass|shift|band|channel|position|pixel|nm|wl|wn|lambda)\b.*"
_VARIABLE = r"(variable|feature|gene|protein|metabolite|analyte|marker|measure(ment)?)( name| id)?"
_TIME = r"t|.*\b(time|timepoint|timestep|seconds?|ms)\b.*"
_REPEAT = r".*\b(rep(licate|eat|etition)?|visit|trial|session|run|scan|shot|take|frame|day)s?\b.*"


@dataclass(frozen=True, eq=False)
class _Grid:
    """One way to read a table as long.

    descriptions : the columns that say which sample a row belongs to, its label among them.
    """

    axis: Column
    values: list[Column]
    descriptions: list[Column]

    @cached_property
    def samples(self) -> Ints:
        """Each row's sample, numbered as they first occur."""
        positions = self.axis.encoded[1]
        keys = np.zeros(len(positions), int)
        for column in self.descriptions:
            distinct, codes = column.encoded
            keys = np.unique(keys * len(distinct) + codes, return_inverse=True)[1]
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
        return len(self.axis.encoded[0])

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
        cells = self.samples * self.n_positions + self.axis.encoded[1]
        is_single = len(np.unique(cells)) == len(cells)
        return len(cells) / (self.n_samples * self.n_positions) if is_single else 0


def pivoted(table: Table, request: Request) -> Table:
    """Return a long table with a row for each sample, and any other table as it is.

    A table is long if each sample has one value at each position of an axis. That layout is
    believed if the axis has a usual name, or if named samples have many positions that do more than
    count. --features names the column of values, and --keep on the axis makes each row a sample.
    """
    if not 2 <= len(table.columns) <= MOST_COLUMNS:
        return table
    options = request.options
    ignored = {column for name in options.ignore for column in table.select(name)}
    columns = [c for c in table.columns if c not in ignored and not _numbers_the_rows(c)]
    grid = (_trained_grid if request.schema else _proven_grid)(table, columns, request)
    if grid is None:
        return table
    if len(grid.values) > 1:
        raise InputError(
            f"{table.file} is a long table, with a row for each sample and {grid.axis.name!r}, and "
            f"its values could be {names.listing(repr(column.name) for column in grid.values)}; "
            "choose with --features or, if each row is a sample, give "
            f"--keep {quoted(grid.axis.name)}"
        )
    return _wide(table, grid, [column for column in table.columns if column in ignored])


def _numbers_the_rows(column: Column) -> bool:
    return (column.is_index or names.is_id(column.name)) and column.is_unique


def _is_called(column: Column, *patterns: str) -> bool:
    return any(re.fullmatch(pattern, " ".join(names.words(column.name))) for pattern in patterns)


def _trained_grid(table: Table, columns: list[Column], request: Request) -> _Grid | None:
    """Return the grid whose positions are training's columns, if the table itself lacks them."""
    assert request.schema is not None
    inputs = request.schema.inputs
    if not request.schema.column_names:
        is_too_narrow = len(table.columns) < len(inputs)
        return _proven_grid(table, columns, request) if is_too_narrow else None
    wanted = {folded(spec.name) for spec in inputs if not table.find(spec.name)}
    for axis in columns if wanted else ():
        if len(wanted & set(map(folded, axis.encoded[0]))) > len(wanted) / 2:
            grid = _grid_along(axis, table, columns, request)
            return grid if grid and grid.share_filled else None
    return None


def _proven_grid(table: Table, columns: list[Column], request: Request) -> _Grid | None:
    options = request.options
    flags = [options.id, options.group, request.label, request.features]
    flagged = {column for name in flags if name for column in table.select(name)}
    is_asked = bool(request.features and table.select(request.features))
    axes = [column for column in columns if column not in flagged and _may_be_axis(column)]
    # Samples that are numbered would pass for the positions of an axis, so those come last.
    axes.sort(key=lambda c: (not _is_called(c, _SPECTRAL, _AXIS, _VARIABLE, _TIME), _counts(c)))
    if any(_may_be_axis(column) for name in options.keep for column in table.select(name)):
        return None
    for axis in axes:
        grid = _grid_along(axis, table, columns, request)
        if grid is None or (request.labelled and grid.n_samples < 4):
            continue
        is_single = len(grid.values) == 1
        if _is_called(axis, _SPECTRAL):
            if grid.share_filled >= 0.8:
                return grid
            _check_one_axis(table, grid)
        elif is_asked or (_is_called(axis, _AXIS, _VARIABLE) and is_single):
            if grid.share_filled >= 0.8:
                return grid
        elif grid.n_positions >= MANY_POSITIONS and grid.share_filled == 1:
            if _is_called(axis, _AXIS):
                return grid
            if not is_single or _is_called(axis, _REPEAT):
                return None
            if _is_called(axis, _TIME) or (grid.names_samples and not _counts(axis)):
                return grid
            raise InputError(
                f"{table.file} may be a long table, with a row for each sample and {axis.name!r}; "
                f"if so, give --features {quoted(grid.values[0].name)}, and if each row is a "
                f"sample, give --keep {quoted(axis.name)}"
            )
    return None


def _may_be_axis(column: Column) -> bool:
    if _is_called(column, _VARIABLE):
        return len(column.counts) >= 3
    if not column.is_numeric or names.is_id(column.name) or names.is_label(column.name):
        return False
    is_even = len(column.counts) > 0 and column.counts.min() == column.counts.max() > 1
    return len(column.counts) >= 4 and (is_even or _is_called(column, _SPECTRAL, _AXIS))


def _counts(column: Column) -> bool:
    """Return whether its values are 1, 2, 3 and so on, or start from 0."""
    if not column.is_integer:
        return False
    low, high = np.nanmin(column.numbers), np.nanmax(column.numbers)
    return bool(low in (0, 1) and int(high) - int(low) + 1 == len(column.counts))


def _grid_along(
    axis: Column, table: Table, columns: list[Column], request: Request
) -> _Grid | None:
    """Sort the other columns into those that vary along the axis, and those that describe."""
    if axis.counts.sum() < len(table.lines):
        return None
    label = table.one(request.label, "--label")
    others = [c for c in columns if c is not axis and not _restates(c, axis)]
    numbers = [c for c in others if c.parsed and c is not label and not names.is_label(c.name)]
    numbers = [column for column in numbers if not names.is_id(column.name)]
    if axis.counts.min() == axis.counts.max() and axis.counts.max() > 1:
        varying = [column for column in numbers if (column.counts % len(axis.counts)).any()]
    else:
        most = max(axis.counts.max(), len(table.lines) // MANY_POSITIONS * (axis.counts.max() < 4))
        varying = [column for column in numbers if len(column.counts) > most]
    chosen = table.select(request.features) if request.features else []
    # A few whole numbers are more likely classes than measurements.
    values = chosen or [c for c in varying if not c.is_integer or len(c.counts) > 12]
    if not values:
        return None
    return _Grid(axis, values, [c for c in others if c not in varying and c not in values])


def _restates(column: Column, axis: Column) -> bool:
    """Return whether it is the axis in other units, as a band's number is."""
    if len(column.counts) != len(axis.counts) or axis.is_unique:
        return False
    pairs = column.encoded[1] * len(axis.counts) + axis.encoded[1]
    return len(np.unique(pairs)) == len(axis.counts)


def _check_one_axis(table: Table, grid: _Grid) -> None:
    """Refuse spectra that follow one another in the table, each along an axis of its own."""
    steps = np.diff(grid.axis.numbers.astype(float))[np.diff(grid.samples) == 0]
    is_ordered = (
        max((steps > 0).sum(), (steps < 0).sum()) > 0.95 * len(table.lines) - grid.n_samples
    )
    if not (is_ordered and grid.share_filled and len(steps) >= MANY_POSITIONS * grid.n_samples):
        return
    step, axis = f"{np.median(abs(steps)):.3g}", grid.axis.name
    index = [column.name for column in grid.descriptions]
    raise InputError(
        f"{table.file} is a long table whose samples have different values of {axis!r}; put them "
        "on one axis, with a row for each sample. If t is the table in pandas: "
        f"t.pivot_table({grid.values[0].name!r}, {index}, (t[{axis!r}] / {step}).round() * {step})"
        ".interpolate(axis=1, limit_direction='both').to_csv('wide.csv')"
    )


def _wide(table: Table, grid: _Grid, ignored: list[Column]) -> Table:
    """Return the table with a column for each position, where its column of values was."""
    (value,), (positions, codes) = grid.values, grid.axis.encoded
    table.file.check_size(8 * grid.n_samples * len(positions))
    rows = np.full((len(positions), grid.n_samples), -1)
    rows[codes, grid.samples] = np.arange(len(codes))
    first = np.unique(grid.samples, return_index=True)[1]
    met = np.unique(codes, return_index=True)[1]
    order = np.argsort(grid.axis.numbers[met] if grid.axis.is_numeric else met)

    def taken(column: Column, chosen: Ints, name: str) -> Column:
        cells = column.cells.take(pa.array(chosen, mask=chosen < 0))
        return replace(column, name=name, cells=cells, parsed=read_numbers(cells, table.mark))

    value = replace(value, cells=pa.chunked_array([value.cells.combine_chunks()]))
    columns = []
    for column in table.columns:
        if column.name == value.name:
            columns += [taken(value, rows[at], canonical_label(positions[at])) for at in order]
        elif column in grid.descriptions or column in ignored:
            own = taken(column, first, column.name)
            # What tells the samples apart is their ID, even if it is a number.
            is_id = own.is_integer and own.is_unique and len(first) > 1
            columns.append(replace(own, is_index=own.is_index or is_id))
    note = (
        f"{table.file}: a long table, read as {names.counted(grid.n_samples, 'sample')} with a "
        f"value of {value.name!r} at {len(positions):,} values of {grid.axis.name!r}; if each row "
        f"is a sample, give --keep {quoted(grid.axis.name)}."
    )
    return replace(table, columns=columns, lines=table.lines[first], headed=True).noting(note)
