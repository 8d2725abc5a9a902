"""Tables whose columns have types: Parquet files and folders, data frames, ARFF and KEEL."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from natsort import natsorted

from crdask.data.schema import Dialect
from crdask.data.spelling import canonical_label, label_text
from crdask.readers.files import File
from crdask.readers.names import is_label, split_part
from crdask.readers.options import Request
from crdask.readers.tables.grids import Heading, lies_in_columns, table_from_grid
from crdask.readers.tables.numbers import RAGGED
from crdask.readers.tables.table import Table
from crdask.readers.text import read_text

_OF_NUMBERS = re.compile(r"(int\d+|float|double|bool)( not null| \(.*\))?>")
_ATTRIBUTE = r"""(?im)^[ \t]*@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)"""
_ROLE = r"(?im)^@(in|out)puts?\s+(.*\S)"
# The library knows no ranges or dates, and would round an `integer` that is none.
_TYPES = {r"\s+(real|integer|numeric)\b": "numeric", r"\s+date\b": "string", r"\s*(\{.*\})": r"\2"}
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%]|(?<=\d)%(?=\s*([,}}]|$)))*+")
_WEIGHT = re.compile(r"[,\s]*\{\s*([\d.eE+-]+)\s*\}$")


def parquet_table(file: File, request: Request) -> Table:
    """Return the table in a Parquet `file` or a folder of them, oriented as `request` says.

    In a folder's paths, `site=a/` makes a column, and so do names that say train and test.
    """
    pieces = _parquet_pieces(file)
    with file.reading("one table"):
        if len(pieces) > 1:
            arrow = pa.concat_tables(pieces, promote_options="permissive")
        else:
            arrow = pieces[0]
    index_names = (pieces[0].schema.pandas_metadata or {}).get("index_columns", [])
    named_cells = list(zip(arrow.column_names, arrow.columns, strict=True))
    named_cells.sort(key=lambda pair: pair[0] not in index_names)
    titles, cells = _flatten_all(named_cells)
    heading = Heading(titles, 0, len(titles), lies_in_columns([titles], request))
    table = table_from_grid(file, heading, cells, np.arange(len(arrow)) + 1, request)
    columns = [
        replace(column, is_index=column.is_index or column.name in index_names)
        for column in table.columns
    ]
    return replace(table, columns=columns)


def _parquet_pieces(file: File) -> list[Any]:
    """Return an Arrow table for each Parquet file, with the columns that its path gives."""
    from pyarrow.parquet import ParquetFile

    paths = [""] if file.is_file() else natsorted(file.contents())
    paths = [path for path in paths if not re.search(r"(^|/)[._]", path)]
    parts = {path: split_part(path)[0] for path in paths}
    pieces = []
    n_bytes = 0
    for path in paths:
        piece = file / path if path else file
        with piece.reading("a Parquet file"), piece.open() as stream:
            parquet = ParquetFile(stream)
            n_bytes += _size_in_memory(parquet.metadata)
            file.check_size(n_bytes)
            arrow = parquet.read()
        keys = dict(re.findall(r"([^/=]+)=([^/]*)/", path))
        if not keys and len(set(parts.values())) > 1:
            keys = {"part": parts[path] or "train"}
        for key, escaped in keys.items():
            if key not in arrow.column_names:
                value = unquote(escaped).replace("__HIVE_DEFAULT_PARTITION__", "")
                arrow = arrow.append_column(key, pa.repeat(value, len(arrow)))
        pieces.append(arrow)
    return pieces


def _size_in_memory(metadata: Any) -> int:
    """Estimate from a Parquet file's metadata how many bytes its table will take."""
    n_values = 0
    n_bytes = 0
    for index in range(metadata.num_row_groups):
        group = metadata.row_group(index)
        n_values += sum(group.column(column).num_values for column in range(group.num_columns))
        n_bytes += group.total_byte_size
    return max(8 * n_values, n_bytes)


def frame_table(file: File, frame: Any, request: Request) -> Table:
    """Return the table of a data frame, with its index as column 0.

    Parameters
    ----------
    file
        What messages call the frame.
    frame
        A frame from pandas, or from any library whose frames Arrow takes.
    request
        What is being read.
    """
    if hasattr(frame, "iloc"):
        keys = frame.index
        named_cells = [(str(name), _from_pandas(series)) for name, series in frame.items()]
    else:
        arrow = pa.table(frame)
        keys = range(len(arrow))
        named_cells = list(zip(arrow.column_names, arrow.columns, strict=True))
    # The index also keeps a row whose cells are all empty in step with its label.
    index = pa.chunked_array([[str(key) or "?" for key in keys]], pa.string())
    titles, cells = _flatten_all([("", index), *named_cells])
    table = Table.from_cells(file, titles, cells, np.arange(len(keys)) + 1, request)
    columns = [replace(column, number=column.number - 1) for column in table.columns]
    return replace(table, columns=columns)


def _from_pandas(series: Any) -> Any:
    """Return a series as a chunked Arrow array. Categories give one of dictionary type."""
    is_nominal = series.dtype == "category"
    if series.dtype == object or series.dtype.kind == "c" or is_nominal:
        series = series.astype(object).map(label_text, na_action="ignore").astype("string")
    elif hasattr(series, "sparse"):
        series = series.sparse.to_dense()
    cells = pa.array(series, from_pandas=True)
    cells = cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
    return cells.cast(pa.string()).dictionary_encode() if is_nominal else cells


def _flatten_all(columns: list[tuple[str, Any]]) -> tuple[list[str], list[Any]]:
    """Return the names and the cells of the flat columns that some named columns give."""
    flat = [part for name, cells in columns for part in _flatten(name, cells)]
    return [name for name, _ in flat], [cells for _, cells in flat]


def _flatten(name: str, cells: Any) -> Iterator[tuple[str, Any]]:
    """Yield named columns of numbers or strings. A column of vectors gives one for each entry."""
    kind = cells.type
    if pa.types.is_dictionary(kind):
        yield name, cells.cast(kind.value_type).cast(pa.string()).dictionary_encode()
    elif pa.types.is_struct(kind):
        for field, inner in zip(kind, cells.flatten(), strict=True):
            yield from _flatten(f"{name}.{field.name}", inner)
    elif pa.types.is_nested(kind) and _OF_NUMBERS.search(str(kind)):
        lengths = [] if pa.types.is_map(kind) else pc.list_value_length(cells).drop_null().unique()
        if len(lengths) == 1:
            for index in range(lengths[0].as_py()):
                yield from _flatten(f"{name}[{index}]", pc.list_element(cells, index))
        else:
            yield name, pc.if_else(cells.is_valid(), RAGGED, None)
    elif pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        yield name, cells
    else:
        try:
            text = cells.cast(pa.string())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            text = pa.chunked_array([pa.nulls(len(cells), pa.string())])
        yield name, text


def arff_table(file: File, request: Request) -> Table:
    """Return the table in an ARFF or KEEL `file`, in the encoding that `request` gives.

    The label is KEEL's output or, as in Weka, a last attribute that is nominal.
    """
    import arff

    data, code_page, notes = read_text(file, request)
    lines = [_without_comment(line) for line in re.split(r"\r\n?|\n", data.decode())]
    lines, is_weighted = _without_weights(lines)
    if is_weighted:
        notes += (f"{file}: its rows' weights are not used, so each row counts once.",)
    text = "\n".join(lines).replace("<null>", "?")
    roles = {role.lower(): re.split(r"\s*,\s*", names) for role, names in re.findall(_ROLE, text)}
    for written, understood in _TYPES.items():
        text = re.sub(f"{_ATTRIBUTE}{written}.*", rf"@attribute \1 {understood}", text)
    file.check_size(8 * len(re.findall(_ATTRIBUTE, text)) * len(re.findall(r"\n[^@%\n]", text)))
    with file.reading("an ARFF file"):
        contents = arff.loads(re.sub(_ROLE, "", text))

    names, types = zip(*contents["attributes"], strict=True)
    rows = contents["data"]
    cells = []
    for index, type_ in enumerate(types):  # a nominal attribute's type is the list of its values
        arrow_type = pa.float64() if type_ == "NUMERIC" else pa.string()
        values = pa.chunked_array([[row[index] for row in rows]], arrow_type)
        cells.append(values.dictionary_encode() if isinstance(type_, list) else values)
    table = Table.from_cells(file, [*names], cells, np.arange(len(rows)) + 1, request)

    label = None
    if "out" in roles:
        label = roles["out"][0]
    elif isinstance(types[-1], list) and not any(map(is_label, names)):
        label = names[-1]
    used = {*roles["in"], label, request.label} if "in" in roles else set(names)
    columns = [column for column in table.columns if column.name in used]
    return replace(table, columns=columns, label=label, notes=notes, dialect=Dialect(code_page))


def _without_comment(line: str) -> str:
    """Return a line up to its first unquoted percent sign that does not end a value like 5%."""
    kept = _BEFORE_COMMENT.match(line) if "%" in line else None
    return (kept[0] if kept else line).strip()


def _without_weights(lines: list[str]) -> tuple[list[str], bool]:
    """Return the lines without the `,{2}` that may end a row, and whether any weight was not 1."""
    rows = []
    weights = set()
    for line in lines:
        if line.endswith("}") and not line.startswith("@") and (weight := _WEIGHT.search(line)):
            line = line[: weight.start()]
            weights.add(canonical_label(weight[1]))
        rows.append(line)
    return rows, bool(weights - {"1"})
