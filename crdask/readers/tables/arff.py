"""Weka's ARFF, and KEEL's dialect of it."""

import re
from dataclasses import replace

import arff
import numpy as np
import pyarrow as pa

from crdask.readers.files import File
from crdask.readers.names import is_label
from crdask.readers.request import Request
from crdask.readers.tables.table import Table
from crdask.readers.text import read_text

_ATTRIBUTE = r"""(?im)^[ \t]*@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)"""
_ROLE = r"(?im)^@(in|out)puts?\s+(.*\S)"
# The library knows no ranges or dates, and would round an `integer` that is none.
_TYPES = {r"\s+(real|integer|numeric)\b": "numeric", r"\s+date\b": "string", r"\s*(\{.*\})": r"\2"}


def arff_table(file: File, request: Request) -> Table:
    """The label is KEEL's output or, as in Weka, a last attribute that is nominal."""
    data, notes = read_text(file, request.options.encoding)
    text = "\n".join(data.decode().replace("<null>", "?").splitlines())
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
    return replace(table, columns=columns, label=label, notes=notes)
