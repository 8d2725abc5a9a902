"""What an estimator is given, as a `SampleSet`: by scikit-learn's rules, or as a job reads it."""

import os
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from crdask.arrays import Array, Ints, Texts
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
from crdask.readers.samples import Caveat, FileSamples
from crdask.readers.signals.frames import layout_of_columns, needs_signal_reader, with_axis_of
from crdask.readers.signals.stacks import signals_in_memory
from crdask.store.model.metadata import ModelMetadata

if TYPE_CHECKING:
    import pandas as pd


def checked_samples(
    estimator: BaseEstimator, X: Any, schema: Schema | None, impute: bool
) -> SampleSet:
    """Check and convert samples by scikit-learn's rules.

    Parameters
    ----------
    estimator
        The estimator. During a fit, this sets its `n_features_in_` and any `feature_names_in_`.
    X
        A matrix, a data frame, a stack of images, or a list of images or of their paths.
    schema
        The schema of the training samples, or None if these are the training samples.
    impute
        Whether NaN is allowed.
    """
    checks = {"dtype": "numeric", "ensure_all_finite": "allow-nan" if impute else True}
    is_fitting = schema is None
    are_signals = needs_signal_reader(X, schema) if schema else estimator.kind == "signal"
    if are_signals:
        values, schema = _read_signals(estimator, X, schema)
        values = check_array(values, estimator=estimator, input_name="X", **checks)
    elif _are_images(X):
        values, schema = read_images(X, schema)
        estimator.n_features_in_ = schema.n_features
        values = check_array(values, estimator=estimator, input_name="X", **checks)
    elif _has_text(X, schema):
        validate_data(estimator, X, reset=is_fitting, skip_check_array=True)
        values, schema = read_frame(X, schema)
        values = check_array(values, estimator=estimator, input_name="X", **checks)
    else:
        values = validate_data(
            estimator, X, reset=is_fitting, copy=is_fitting, accept_sparse="csr", **checks
        )
        values = as_sparse(values) if is_sparse(values) else values
        if schema is None:
            names = tuple(getattr(estimator, "feature_names_in_", ())) or None
            schema = Schema(values.shape[1], names, n_used=n_used_if_sparse(values))
            values = as_format(values, schema.sparse)
            if estimator.kind is None and not schema.sparse:
                schema = with_axis_of(X, schema)
    return SampleSet(values, schema, ids=ids_of(X))


def read_as_a_job(X: Any, metadata: ModelMetadata, radius: int) -> SampleSet:
    """Read new samples as `crdask predict` does.

    Parameters
    ----------
    X
        A path, or samples in memory.
    metadata
        The model's metadata.
    radius
        How far around a scene's pixel the model looks.
    """
    schema = metadata.sample_schema
    read = read_unlabelled(_unwrapped(X, schema), read_options_of(metadata), schema)
    warn_of_caveats(read)
    values = values_of(read, schema)
    check_values(read.source, 0, values, metadata.setting.impute, for_empty=None)
    samples = SampleSet(values, schema, ids=ids_of(X) if read.ids is None else read.ids)
    return samples.with_neighbours_of(read) if radius else samples


def read_options_of(metadata: ModelMetadata) -> ReadOptions:
    """Return the options with which the model that `metadata` describes reads new data."""
    return ReadOptions.model_validate(metadata.reading | {"impute": metadata.setting.impute})


def values_of(samples: FileSamples, schema: Schema) -> Array:
    """Read all the values of some `samples`, sparse or dense as the `schema` has them."""
    values: Array = sparse_rows(samples.values, slice(None)) if schema.sparse else samples.values[:]
    return values


def ids_of(X: Any) -> Texts | None:
    """Return the paths of the images in `X`, or a data frame's index unless it only counts rows."""
    if hasattr(X, "columns"):
        index = np.asarray(getattr(X, "index", ()))
        only_counts = index.dtype.kind in "if" and np.array_equal(index, np.arange(len(index)))
        return None if only_counts else as_text(index.astype(object))
    items = X if isinstance(X, list | tuple) or getattr(X, "ndim", 0) == 1 else ()
    are_paths = len(items) and all(isinstance(item, str | os.PathLike) for item in items)
    return np.array(list(map(os.fspath, items))) if are_paths else None


def text_column(name: str, values: ArrayLike | None, n_samples: int) -> Texts | None:
    """Return an argument such as `groups` as text, if it was given.

    Parameters
    ----------
    name, values
        The argument's name, for messages, and its values.
    n_samples
        How many entries it must have.
    """
    if values is None:
        return None
    _check_column(name, values, n_samples)
    return np.asarray(values).astype(str)


def numbered_groups(groups: ArrayLike, n_samples: int) -> tuple[Ints, "pd.Index"]:
    """Return each sample's index among the distinct `groups`, and those groups in sorted order.

    There must be a group for each of the `n_samples`.
    """
    import pandas as pd

    _check_column("groups", groups, n_samples)
    column = pd.Series(groups)
    numbers, names = column.factorize(sort=True)
    if (numbers < 0).any():
        raise InputError(f"groups has no value for sample {np.argmax(numbers < 0) + 1}; fill it in")
    return numbers, names.rename(column.name or "group")


def _check_column(name: str, values: ArrayLike, n_samples: int) -> None:
    if np.shape(values) != (n_samples,):
        raise InputError(f"{name} has shape {np.shape(values)} but X has {n_samples} rows")


def class_fields(classes: Array) -> dict[str, Any]:
    """Return the fields of `ModelMetadata` from which these `classes` come back as they are."""
    if isinstance(classes[0], str):
        return {"classes": list(map(str, classes)), "class_type": "text"}
    is_boolean = isinstance(classes[0], bool | np.bool_)
    return {"classes": as_text(classes).tolist(), "class_type": "boolean" if is_boolean else None}


def _unwrapped(X: Any, schema: Schema) -> Any:
    """Return X in a form that the readers cannot misread.

    They would take a tuple for (X, y), and a data frame's column numbers for names.
    """
    if isinstance(X, tuple):
        return list(X)
    is_numbered = list(getattr(X, "columns", ())) == list(range(schema.n_features))
    return np.asarray(X) if is_numbered and not _has_text(X, schema) else X


def _read_signals(estimator: BaseEstimator, X: Any, schema: Schema | None) -> tuple[Array, Schema]:
    """Return signals as rows, with their schema. Warn of any that had to be shortened."""
    if schema is None:
        signals = signals_in_memory(X, "X", None)
        if hasattr(X, "columns"):
            validate_data(estimator, X, skip_check_array=True)
        estimator.n_features_in_ = signals.schema.n_features
        names = tuple(estimator.feature_names_in_) if _has_names(X) else None
        return signals.values[:], with_axis_of(X, replace(signals.schema, feature_names=names))
    if layout_of_columns(X):
        signals = read_unlabelled(X, ReadOptions(impute=True), schema)
    else:
        signals = signals_in_memory(X, "X", schema)
    warn_of_caveats(signals)
    return signals.values[:], schema


def warn_of_caveats(samples: FileSamples) -> None:
    """Pass on, as warnings, the reader's notes that `samples` lost some of their detail."""
    for note in samples.notes:
        if isinstance(note, Caveat):
            warnings.warn(str(note), stacklevel=2)


def _has_names(X: Any) -> bool:
    return hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns)


def _are_images(X: Any) -> bool:
    """Return whether X is a stack, or a list of paths or of images."""
    first = X[0] if isinstance(X, list | tuple) and X else None
    is_stack = len(getattr(X, "shape", ())) > 2 or getattr(first, "ndim", 0) > 1
    return is_stack or needs_preparing(X, None)


def _has_text(X: Any, schema: Schema | None) -> bool:
    """Return whether X is a data frame with columns to encode."""
    if not hasattr(X, "columns"):
        return False
    if schema is not None:
        return any(column.kind == "text" for column in schema.columns)
    return any(getattr(dtype, "kind", "f") not in "biuf" for dtype in X.dtypes)
