"""LIBSVM's sparse text."""

import io
from bisect import bisect_left
from typing import Any

from sklearn.datasets import load_svmlight_file

from crdask.errors import InputError
from crdask.layout import Layout
from crdask.readers.files import File
from crdask.readers.labels import as_labels
from crdask.readers.names import counted
from crdask.readers.request import Request
from crdask.readers.rows import SparseRows
from crdask.readers.samples import Samples
from crdask.readers.text import read_text


def read_libsvm(file: File, request: Request) -> Samples:
    """The matrix is as wide as its last feature; the parts are padded to one width afterwards."""
    text, notes = read_text(file, request.options.encoding)
    lines = text.splitlines()
    if request.label_file or not request.labelled:
        lines = [b"0 " + line if b":" in b"".join(line.split()[:1]) else line for line in lines]
    matrix, classes = _parse(file, lines)
    layout = request.layout
    first = layout.first_index if layout else None
    if first is None:
        reaches_width = layout is not None and matrix.shape[1] > layout.n_features
        first = int(reaches_width or 0 not in matrix.indices)
    if layout and first and 0 in matrix.indices:
        # Training's feature 0 was zero throughout, unless this file ends one feature sooner.
        if not request.labelled or matrix.shape[1] == layout.n_features:
            raise InputError(
                f"{file} has a feature 0, but the training data's features count from 1; "
                "write both files with the same first index"
            )
        first = 0
    matrix = matrix[:, first:]
    if not request.labelled and layout and layout.first_index is not None:
        if (extra := matrix.shape[1] - layout.n_features) > 0:
            notes += (f"Left out {counted(extra, 'feature')} that training lacks.",)
        matrix = matrix[:, : layout.n_features]
    return Samples(
        source=file.name,
        rows=SparseRows.of(matrix, file.name, file.limit),
        layout=Layout(matrix.shape[1], first_index=first),
        labels=as_labels(classes, file.name) if request.labelled else None,
        notes=notes,
    )


def _load(lines: list[bytes]) -> Any:
    return load_svmlight_file(io.BytesIO(b"\n".join(lines)), zero_based=True)


def _fails(lines: list[bytes]) -> bool:
    try:
        _load(lines)
    except (ValueError, OverflowError):
        return True
    return False


def _parse(file: File, lines: list[bytes]) -> Any:
    try:
        return _load(lines)
    except (ValueError, OverflowError) as error:
        # scikit-learn does not say where; lines fail independently, so halving finds the first.
        at = bisect_left(range(len(lines)), True, key=lambda last: _fails(lines[: last + 1]))
        cause = "the file may be truncated" if at == len(lines) - 1 else "correct that line"
        raise InputError(
            f"{file}, line {at + 1}: not `label index:value ...` with a numeric label and rising "
            f"indices ({error}); {cause}"
        ) from error
