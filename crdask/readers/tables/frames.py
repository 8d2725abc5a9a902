"""Tables whose columns have types: Parquet files and data frames."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crdask.errors import InputError
from crdask.readers.files import File
from crdask.readers.request import Request
from crdask.readers.tables.table import Table


def parquet_table(file: File, request: Request) -> Table:
    from pyarrow.parquet import ParquetFile

    with file.reading("a Parquet file"), file.open() as stream:
        parquet = ParquetFile(stream)
        groups = [parquet.metadata.row_group(at) for at in range(parquet.num_row_groups)]
        n_values = sum(g.column(at).num_values for g in groups for at in range(g.num_columns))
        file.check_size(max(8 * n_values, sum(group.total_byte_size for group in groups)))
        arrow = parquet.read()
        saved = (arrow.schema.pandas_metadata or {}).get("index_columns", [])
    columns = list(zip(arrow.column_names, arrow.columns, strict=True))
    index = [column for column in columns if column[0] in saved]
    return _table(file, index, [column for column in columns if column[0] not in saved], request)


def frame_table(file: File, frame: Any, request: Request) -> Table:
    """From pandas, or any library whose frames Arrow takes."""
    if hasattr(frame, "iloc"):
        keys = frame.index
        columns = [(str(name), _from_pandas(series)) for name, series in frame.items()]
    else:
        arrow = pa.table(frame)
        keys, columns = range(len(arrow)), list(zip(arrow.column_names, arrow.columns, strict=True))
    # The index also keeps a row whose cells are all empty in step with its label.
    index = ("the index", pa.chunked_array([[str(key) for key in keys]], pa.string()))
    table = _table(file, [index], columns, request)
    return replace(table, columns=[replace(c, number=c.number - 1) for c in table.columns])


def _from_pandas(series: Any) -> Any:
    if series.dtype == object or series.dtype.kind == "c":
        series = series.map(str, na_action="ignore")
    elif hasattr(series, "sparse"):
        series = series.sparse.to_dense()
    cells = pa.array(series, from_pandas=True)
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])


def _table(
    file: File, index: list[tuple[str, Any]], columns: list[tuple[str, Any]], request: Request
) -> Table:
    flat = [part for name, cells in index + columns for part in _flattened(file, name, cells)]
    names, cells = [name for name, _ in flat], [cells for _, cells in flat]
    lines = np.arange(len(cells[0]) if cells else 0) + 1
    table = Table.of(file, names, cells, lines, request)
    marked = [replace(column, is_index=column.number <= len(index)) for column in table.columns]
    return replace(table, columns=marked)


def _flattened(file: File, name: str, cells: Any) -> Iterator[tuple[str, Any]]:
    """Columns of numbers or of strings. One that holds vectors gives a column per entry."""
    kind = cells.type
    if pa.types.is_dictionary(kind):
        yield from _flattened(file, name, cells.cast(kind.value_type))
    elif pa.types.is_struct(kind):
        for field, inner in zip(kind, cells.flatten(), strict=True):
            yield from _flattened(file, f"{name}.{field.name}", inner)
    elif pa.types.is_nested(kind):
        lengths = pc.unique(pc.list_value_length(cells)).to_pylist()
        if len(lengths) != 1 or not lengths[0]:
            raise InputError(f"{file}: the lists in {name!r} differ in length; remove that column")
        for at in range(lengths[0]):
            yield from _flattened(file, f"{name}[{at}]", pc.list_element(cells, at))
    elif pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        yield name, cells
    else:
        try:
            text = cells.cast(pa.string())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            text = pc.if_else(cells.is_valid(), f"({kind})", None)
        yield name, text
