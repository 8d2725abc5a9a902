"""LIBSVM's sparse text."""

import io
from bisect import bisect_left
from dataclasses import replace
from typing import Any

from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.readers.contents import read_labels
from crdask.readers.files import File
from crdask.readers.labels import as_labels
from crdask.readers.names import counted
from crdask.readers.options import Request
from crdask.readers.rows import SparseRows
from crdask.readers.samples import FileSamples
from crdask.readers.text import read_text


def read_libsvm(file: File, request: Request) -> FileSamples:
    """The matrix is as wide as its last feature; the parts are padded to one width afterwards."""
    text, _, notes = read_text(file, request)
    lines = text.splitlines()
    if gaps := bool(request.label_file or not request.labelled):
        lines = [b"nan " + line if b":" in b"".join(line.split()[:1]) else line for line in lines]
    matrix, classes = _parse(file, lines)
    schema = request.schema
    first = schema.first_index if schema else None
    if first is None:
        reaches_width = schema is not None and matrix.shape[1] > schema.n_features
        first = int(reaches_width or 0 not in matrix.indices)
    if schema and first and 0 in matrix.indices:
        # Training's feature 0 was zero throughout, unless this file ends one feature sooner.
        if not request.labelled or matrix.shape[1] == schema.n_features:
            raise InputError(
                f"{file} has a feature 0, but the training data's features count from 1; "
                "write both files with the same first index"
            )
        first = 0
    matrix = matrix[:, first:]
    if not request.labelled and schema and schema.first_index is not None:
        if (extra := matrix.shape[1] - schema.n_features) > 0:
            notes += (f"Left out {counted(extra, 'feature')} that training lacks.",)
        matrix = matrix[:, : schema.n_features]
    rows, labels = (
        SparseRows.of(matrix, file.name, file.limit),
        as_labels(classes, file.name, gaps=gaps),
    )
    labels = read_labels(request, len(labels), None) if request.label_file else labels
    samples = FileSamples(
        rows, Schema(rows.shape[1], first_index=first), labels, source=file.name, notes=notes
    )
    # The format's own advice is to fill in any number where the labels are not known.
    if request.classes and not request.label and labels[0] and (labels == labels[0]).all():
        note = f"{file}: every label is {labels[0]}; if that is no placeholder, give --label first."
        return replace(samples, labels=None).noting(note)
    return samples


def spanning(schemas: list[Schema], n_pixels: int) -> Schema:
    """The layout that has the features of every part, and at least an image's."""
    first = min(each.first_index for each in schemas if each.first_index is not None)
    width = max(each.n_features + (each.first_index or first) - first for each in schemas)
    return Schema(max(width, n_pixels), first_index=first)


def padded(samples: FileSamples, schema: Schema) -> FileSamples:
    """With the features at either end that are zero throughout, which LIBSVM never writes."""
    if (first := samples.schema.first_index) is None or samples.values.shape[
        1
    ] >= schema.n_features:
        return samples
    assert isinstance(samples.values, SparseRows)
    matrix, start = samples.values.matrix.copy(), 0 if schema.first_index == 0 else first
    matrix.resize(matrix.shape[0], schema.n_features)
    matrix.indices += first - start
    schema = Schema(schema.n_features, first_index=start)
    return replace(samples, values=SparseRows(matrix), schema=schema)


def _load(lines: list[bytes]) -> Any:
    """The matrix and the labels, or else the error."""
    from sklearn.datasets import load_svmlight_file

    try:
        return load_svmlight_file(io.BytesIO(b"\n".join(lines)), zero_based=True)
    except (ValueError, OverflowError) as error:
        return error


def _parse(file: File, lines: list[bytes]) -> Any:
    if not isinstance(found := _load(lines), Exception):
        return found
    # scikit-learn does not say where; lines fail independently, so halving finds the first.
    at = bisect_left(range(len(lines)), True, key=lambda n: isinstance(_load(lines[:n]), Exception))
    cause = "the file may be truncated" if at == len(lines) else "correct that line"
    raise InputError(
        f"{file}, line {at}: not `label index:value ...` with a numeric label and rising "
        f"indices ({found}); {cause}"
    )
