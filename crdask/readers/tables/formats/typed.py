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
from crdask.readers.tables.grids import Heading, lies_in_columns, oriented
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
    """Of a folder's paths, `site=a/` makes a column, and so do names that say train and test."""
    from pyarrow.parquet import ParquetFile

    paths = [""] if file.is_file() else natsorted(file.contents())
    paths = [path for path in paths if not re.search(r"(^|/)[._]", path)]
    pieces, size, parts = [], 0, {path: split_part(path)[0] for path in paths}
    for path in paths:
        piece = file / path if path else file
        with piece.reading("a Parquet file"), piece.open() as stream:
            parquet = ParquetFile(stream)
            groups = [parquet.metadata.row_group(at) for at in range(parquet.num_row_groups)]
            n_values = sum(g.column(at).num_values for g in groups for at in range(g.num_columns))
            size += max(8 * n_values, sum(group.total_byte_size for group in groups))
            file.check_size(size)
            arrow = parquet.read()
        keys = dict(re.findall(r"([^/=]+)=([^/]*)/", path))
        keys = keys or ({"part": parts[path] or "train"} if len(set(parts.values())) > 1 else {})
        for key in (key for key in keys if key not in arrow.column_names):
            value = unquote(keys[key]).replace("__HIVE_DEFAULT_PARTITION__", "")
            arrow = arrow.append_column(key, pa.repeat(value, len(arrow)))
        pieces.append(arrow)
    with file.reading("one table"):
        arrow = pa.concat_tables(pieces, promote_options="permissive") if pieces[1:] else arrow
    saved = (pieces[0].schema.pandas_metadata or {}).get("index_columns", [])
    columns = list(zip(arrow.column_names, arrow.columns, strict=True))
    columns.sort(key=lambda column: column[0] not in saved)
    titles, cells = _flat(columns)
    heading = Heading(titles, 0, len(titles), lies_in_columns([titles], request))
    table = oriented(file, heading, cells, np.arange(len(arrow)) + 1, request)
    marked = [replace(c, is_index=c.is_index or c.name in saved) for c in table.columns]
    return replace(table, columns=marked)


def frame_table(file: File, frame: Any, request: Request) -> Table:
    """From pandas, or any library whose frames Arrow takes. The index is column 0."""
    if hasattr(frame, "iloc"):
        keys = frame.index
        columns = [(str(name), _from_pandas(series)) for name, series in frame.items()]
    else:
        arrow = pa.table(frame)
        keys, columns = range(len(arrow)), list(zip(arrow.column_names, arrow.columns, strict=True))
    # The index also keeps a row whose cells are all empty in step with its label.
    index = ("", pa.chunked_array([[str(key) or "?" for key in keys]], pa.string()))
    table = Table.of(file, *_flat([index, *columns]), np.arange(len(keys)) + 1, request)
    return replace(table, columns=[replace(c, number=c.number - 1) for c in table.columns])


def _from_pandas(series: Any) -> Any:
    is_nominal = series.dtype == "category"
    if series.dtype == object or series.dtype.kind == "c" or is_nominal:
        series = series.astype(object).map(label_text, na_action="ignore").astype("string")
    elif hasattr(series, "sparse"):
        series = series.sparse.to_dense()
    cells = pa.array(series, from_pandas=True)
    cells = cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
    return cells.cast(pa.string()).dictionary_encode() if is_nominal else cells


def _flat(columns: list[tuple[str, Any]]) -> tuple[list[str], list[Any]]:
    flat = [part for name, cells in columns for part in _flattened(name, cells)]
    return [name for name, _ in flat], [cells for _, cells in flat]


def _flattened(name: str, cells: Any) -> Iterator[tuple[str, Any]]:
    """Columns of numbers or of strings. One that holds vectors gives a column per entry."""
    kind = cells.type
    if pa.types.is_dictionary(kind):
        yield name, cells.cast(kind.value_type).cast(pa.string()).dictionary_encode()
    elif pa.types.is_struct(kind):
        for field, inner in zip(kind, cells.flatten(), strict=True):
            yield from _flattened(f"{name}.{field.name}", inner)
    elif pa.types.is_nested(kind) and _OF_NUMBERS.search(str(kind)):
        lengths = [] if pa.types.is_map(kind) else pc.list_value_length(cells).drop_null().unique()
        if len(lengths) != 1:
            yield name, pc.if_else(cells.is_valid(), RAGGED, None)
        for at in range(lengths[0].as_py() if len(lengths) == 1 else 0):
            yield from _flattened(f"{name}[{at}]", pc.list_element(cells, at))
    elif pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        yield name, cells
    else:
        try:
            text = cells.cast(pa.string())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            text = pa.chunked_array([pa.nulls(len(cells), pa.string())])
        yield name, text


def arff_table(file: File, request: Request) -> Table:
    """The label is KEEL's output or, as in Weka, a last attribute that is nominal."""
    import arff

    data, code_page, notes = read_text(file, request)
    lines = [_without_comment(line) for line in re.split(r"\r\n?|\n", data.decode())]
    lines, is_weighted = _without_weights(lines)
    if is_weighted:
        notes += (f"{file}: its rows' weights are not used, so each row counts once.",)
    text = "\n".join(lines).replace("<null>", "?")
    roles = {role.lower(): re.split(r"\s*,\s*", names) for role, names in re.findall(_ROLE, text)}
    for written, known in _TYPES.items():
        text = re.sub(f"{_ATTRIBUTE}{written}.*", rf"@attribute \1 {known}", text)
    file.check_size(8 * len(re.findall(_ATTRIBUTE, text)) * len(re.findall(r"\n[^@%\n]", text)))
    with file.reading("an ARFF file"):
        found = arff.loads(re.sub(_ROLE, "", text))
    names, kinds = zip(*found["attributes"], strict=True)
    cells = []
    for at, kind in enumerate(kinds):
        stored = pa.float64() if kind == "NUMERIC" else pa.string()
        values = pa.chunked_array([[row[at] for row in found["data"]]], stored)
        cells.append(values.dictionary_encode() if isinstance(kind, list) else values)
    table = Table.of(file, [*names], cells, np.arange(len(found["data"])) + 1, request)
    is_last = isinstance(kinds[-1], list) and not any(map(is_label, names))
    label = roles.get("out", [names[-1] if is_last else None])[0]
    used = {*roles["in"], label, request.label} if "in" in roles else set(names)
    columns = [column for column in table.columns if column.name in used]
    return replace(table, columns=columns, label=label, notes=notes, dialect=Dialect(code_page))


def _without_comment(line: str) -> str:
    """A percent sign outside quotation marks starts a comment, unless it ends a value like 5%."""
    kept = _BEFORE_COMMENT.match(line) if "%" in line else None
    return (kept[0] if kept else line).strip()


def _without_weights(lines: list[str]) -> tuple[list[str], bool]:
    """Return the lines without the `,{2}` that may end a row, and whether any weight was not 1."""
    rows, weights = [], set()
    for line in lines:
        if line.endswith("}") and not line.startswith("@") and (weight := _WEIGHT.search(line)):
            line = line[: weight.start()]
            weights.add(canonical_label(weight[1]))
        rows.append(line)
    return rows, bool(weights - {"1"})
