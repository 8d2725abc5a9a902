"""What an estimator is given, as rows of numbers: by scikit-learn's rules, or as a job reads it."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from crdask.arrays import Array, Ints, Texts
from crdask.data.hashing import row_hashes
from crdask.data.row_source import RowSource, SlicedRows
from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.data.sparse import as_format, as_sparse, is_sparse, n_used_if_sparse
from crdask.data.value_checks import check_values
from crdask.errors import InputError
from crdask.readers import read_frame, read_images, read_unlabelled
from crdask.readers.in_memory import needs_preparing
from crdask.readers.labels import as_text
from crdask.readers.options import ReadOptions
from crdask.readers.rows import sparse_rows
from crdask.readers.samples import FileSamples
from crdask.store.model.metadata import ModelMetadata


@dataclass(frozen=True, eq=False)
class Input:
    """Samples, what they are, and their names if they have any."""

    batch: SampleSet
    schema: Schema
    ids: Texts | None

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def samples(self) -> Array:
        return self.batch.values

    @property
    def reader(self) -> RowSource:
        return SlicedRows(self.samples)

    def hashes(self) -> Ints:
        return row_hashes(self.samples)


def checked(estimator: BaseEstimator, X: Any, schema: Schema | None, impute: bool) -> Input:
    """By scikit-learn's rules. `schema` is that of training, once there is one."""
    checks = {"dtype": "numeric", "ensure_all_finite": "allow-nan" if impute else True}
    fitting = schema is None
    if _are_images(X):
        samples, schema = read_images(X, schema)
        estimator.n_features_in_ = schema.n_features
    elif _has_text(X, schema):
        validate_data(estimator, X, reset=fitting, skip_check_array=True)
        samples, schema = read_frame(X, schema)
    else:
        samples = validate_data(
            estimator, X, reset=fitting, copy=fitting, accept_sparse="csr", **checks
        )
        samples = as_sparse(samples) if is_sparse(samples) else samples
        if schema is None:
            names = tuple(getattr(estimator, "feature_names_in_", ())) or None
            schema = Schema(samples.shape[1], names, n_used=n_used_if_sparse(samples))
            samples = as_format(samples, schema.sparse)
        return Input(SampleSet.bare(samples), schema, names_of(X))
    samples = check_array(samples, estimator=estimator, input_name="X", **checks)
    return Input(SampleSet.bare(samples), schema, names_of(X))


def as_a_job_reads(X: Any, metadata: ModelMetadata, radius: int) -> Input:
    """As `predict` does. `radius` is how far around a scene's pixel the model looks."""
    samples = read_unlabelled(
        _unwrapped(X, metadata.sample_schema), options_of(metadata), metadata.sample_schema
    )
    rows = rows_of(samples, metadata.sample_schema)
    check_values(samples.source, 0, rows, metadata.setting.impute, for_empty=None)
    ids = names_of(X) if samples.ids is None else samples.ids
    if not radius or samples.cube is None:
        return Input(SampleSet.bare(rows), metadata.sample_schema, ids)
    places = samples.positions
    if places is None:
        places = np.column_stack(np.divmod(np.arange(len(rows)), samples.cube.shape[1]))
    return Input(SampleSet.bare(rows, places, samples.cube), metadata.sample_schema, ids)


def options_of(metadata: ModelMetadata) -> ReadOptions:
    return ReadOptions.model_validate(metadata.reading | {"impute": metadata.setting.impute})


def rows_of(samples: FileSamples, schema: Schema) -> Array:
    rows: Array = sparse_rows(samples.values, slice(None)) if schema.sparse else samples.values[:]
    return rows


def _unwrapped(X: Any, schema: Schema) -> Any:
    """A tuple is no pair (X, y), and a data frame that only numbers its columns is a matrix."""
    if isinstance(X, tuple):
        return list(X)
    numbered = list(getattr(X, "columns", ())) == list(range(schema.n_features))
    return np.asarray(X) if numbered and not _has_text(X, schema) else X


def names_of(X: Any) -> Texts | None:
    """Images' paths, or a data frame's index unless it only counts the rows."""
    if hasattr(X, "columns"):
        index = np.asarray(getattr(X, "index", ()))
        counts = index.dtype.kind in "if" and np.array_equal(index, np.arange(len(index)))
        return None if counts else as_text(index.astype(object))
    items = X if isinstance(X, list | tuple) or getattr(X, "ndim", 0) == 1 else ()
    paths = len(items) and all(isinstance(each, str | os.PathLike) for each in items)
    return np.array(list(map(os.fspath, items))) if paths else None


def one_for_each(count: int, **named: ArrayLike | None) -> list[Texts | None]:
    """Each of these as text, with an entry for each of so many samples."""
    for name, values in named.items():
        if values is not None and np.shape(values) != (count,):
            raise InputError(f"{name} has shape {np.shape(values)} but X has {count} rows")
    return [None if each is None else np.asarray(each).astype(str) for each in named.values()]


def class_fields(classes: Array) -> dict[str, Any]:
    """The fields of a card from which these labels come back as they are."""
    if isinstance(classes[0], str):
        return {"classes": list(map(str, classes)), "class_type": "text"}
    boolean = isinstance(classes[0], bool | np.bool_)
    return {"classes": as_text(classes).tolist(), "class_type": "boolean" if boolean else None}


def _are_images(X: Any) -> bool:
    """Whether X is a stack, or a list of paths or of images."""
    first = X[0] if isinstance(X, list | tuple) and X else None
    stack = len(getattr(X, "shape", ())) > 2 or getattr(first, "ndim", 0) > 1
    return stack or needs_preparing(X, None)


def _has_text(X: Any, schema: Schema | None) -> bool:
    """Whether X is a data frame with columns to encode."""
    if not hasattr(X, "columns"):
        return False
    if schema is not None:
        return any(column.kind == "text" for column in schema.columns)
    return any(getattr(dtype, "kind", "f") not in "biuf" for dtype in X.dtypes)
