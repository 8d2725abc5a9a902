"""LIBSVM's sparse text."""

import io
from bisect import bisect_left
from dataclasses import replace
from typing import Any

from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.phrases import counted
from crdask.readers.contents import read_labels
from crdask.readers.files import File
from crdask.readers.labels import as_labels
from crdask.readers.options import Request
from crdask.readers.rows import SparseRows
from crdask.readers.samples import FileSamples
from crdask.readers.text import read_text


def read_libsvm(file: File, request: Request) -> FileSamples:
    """Return the samples in a LIBSVM `file`, with features counted as in `request`'s schema.

    The matrix is as wide as its last feature. The parts are padded to one width afterwards.
    """
    text, _, notes = read_text(file, request)
    lines = text.splitlines()
    labels_are_optional = bool(request.label_file or not request.labelled)
    if labels_are_optional:
        lines = [b"nan " + line if _lacks_label(line) else line for line in lines]
    matrix, classes = _parse(file, lines)
    first_index = _first_index(file, matrix, request)
    matrix = matrix[:, first_index:]
    schema = request.schema
    if not request.labelled and schema and schema.first_index is not None:
        n_extra = matrix.shape[1] - schema.n_features
        if n_extra > 0:
            notes += (f"Left out {counted(n_extra, 'feature')} that training lacks.",)
        matrix = matrix[:, : schema.n_features]
    rows = SparseRows.of(matrix, file.name, file.limit)
    labels = as_labels(classes, file.name, gaps=labels_are_optional)
    if request.label_file:
        labels = read_labels(request, len(labels), None)
    schema = Schema(rows.shape[1], first_index=first_index)
    samples = FileSamples(rows, schema, labels, source=file.name, notes=notes)
    # The format's own advice is to fill in any number where the labels are not known.
    if request.classes and not request.label and labels[0] and (labels == labels[0]).all():
        note = (
            f"{file}: every label is {labels[0]}, so the labels are taken as placeholders. If they "
            "are the true labels, add `--label first`."
        )
        return replace(samples, labels=None).noting(note)
    return samples


def _lacks_label(line: bytes) -> bool:
    """Return whether a line starts with an `index:value` pair."""
    words = line.split(maxsplit=1)
    return bool(words) and b":" in words[0]


def _first_index(file: File, matrix: Any, request: Request) -> int:
    """Return whether a file counts its features from 0 or from 1. `matrix` counts from 0."""
    schema = request.schema
    has_feature_0 = 0 in matrix.indices
    if schema is None:
        return 0 if has_feature_0 else 1
    first_index = schema.first_index
    if first_index is None:
        is_too_wide = matrix.shape[1] > schema.n_features
        first_index = 1 if is_too_wide or not has_feature_0 else 0
    if first_index == 0 or not has_feature_0:
        return first_index
    # Training's feature 0 was zero throughout, unless this file ends one feature sooner.
    if not request.labelled or matrix.shape[1] == schema.n_features:
        raise InputError(
            f"{file} has a feature 0, but the training data's features count from 1; "
            "write both files with the same first index"
        )
    return 0


def spanning(schemas: list[Schema], n_pixels: int) -> Schema:
    """Return the schema that has the features of all the `schemas`, and at least `n_pixels`."""
    first = min(schema.first_index for schema in schemas if schema.first_index is not None)
    width = max(schema.n_features + (schema.first_index or first) - first for schema in schemas)
    return Schema(max(width, n_pixels), first_index=first)


def padded(samples: FileSamples, schema: Schema) -> FileSamples:
    """Return `samples` as wide as `schema`, since LIBSVM omits all-zero features at either end."""
    old_first = samples.schema.first_index
    if old_first is None or samples.values.shape[1] >= schema.n_features:
        return samples
    assert isinstance(samples.values, SparseRows)
    new_first = 0 if schema.first_index == 0 else old_first
    matrix = samples.values.matrix.copy()
    matrix.resize(matrix.shape[0], schema.n_features)
    matrix.indices += old_first - new_first
    schema = Schema(schema.n_features, first_index=new_first)
    return replace(samples, values=SparseRows(matrix), schema=schema)


def _load(lines: list[bytes]) -> Any:
    """Return the matrix and the labels, or else the error that scikit-learn raised."""
    from sklearn.datasets import load_svmlight_file

    try:
        return load_svmlight_file(io.BytesIO(b"\n".join(lines)), zero_based=True)
    except (ValueError, OverflowError) as error:
        return error


def _parse(file: File, lines: list[bytes]) -> Any:
    """Return the matrix and the labels, or raise an error that names the first bad line."""
    result = _load(lines)
    if not isinstance(result, Exception):
        return result

    def fails(n_lines: int) -> bool:
        return isinstance(_load(lines[:n_lines]), Exception)

    # scikit-learn does not say where; lines fail independently, so halving finds the first.
    number = bisect_left(range(len(lines)), True, key=fails)
    cause = "the file may be truncated" if number == len(lines) else "correct that line"
    raise InputError(
        f"{file}, line {number} is not in LIBSVM's format, `label index:value ...` with a numeric "
        f"label and rising indices ({result}); {cause}"
    )
