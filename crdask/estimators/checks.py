"""Checking and converting an estimator's samples by scikit-learn's rules."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from crdask.arrays import Array
from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.data.sparse import as_format, as_sparse, is_sparse, n_used_if_sparse
from crdask.errors import InputError, brief
from crdask.estimators.inputs import has_text, ids_of, warn_of_caveats
from crdask.readers import read_frame, read_images, read_unlabelled
from crdask.readers.in_memory import needs_preparing
from crdask.readers.options import ReadOptions
from crdask.readers.rows import as_numbers
from crdask.readers.signals.frames import layout_of_columns, needs_signal_reader, with_axis_of
from crdask.readers.signals.stacks import signals_in_memory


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
    are_signals = needs_signal_reader(X, schema) if schema else estimator.kind == "signal"
    if are_signals:
        values, schema = _read_signals(estimator, X, schema)
    elif _are_images(X):
        values, schema = read_images(X, schema)
        estimator.n_features_in_ = schema.n_features
    elif has_text(X, schema):
        validate_data(estimator, X, reset=schema is None, skip_check_array=True)
        values, schema = read_frame(X, schema)
    else:
        return _checked_matrix(estimator, X, schema, checks)
    values = check_array(values, estimator=estimator, input_name="X", **checks)
    return SampleSet(values, schema, ids=ids_of(X))


def _checked_matrix(
    estimator: BaseEstimator, X: Any, schema: Schema | None, checks: dict[str, Any]
) -> SampleSet:
    """Convert a matrix or a data frame of numbers. `checks` are keywords of `check_array`."""
    _check_is_matrix(X)
    is_fitting = schema is None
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


def _check_is_matrix(X: Any) -> None:
    """Refuse what scikit-learn would refuse with a message that repeats the whole of X.

    Its own checks of an estimator look for "Reshape your data" and "Complex data not supported".
    """
    if is_sparse(X) or hasattr(X, "columns"):
        return
    try:
        values = np.asarray(X)
    except ValueError:
        raise InputError("the rows of X differ in length; give each the same columns") from None
    if values.ndim == 0:
        raise InputError(f"X is {brief(X)}; give a matrix with a row for each sample")
    if values.ndim == 1:
        raise InputError(
            f"X has shape {values.shape}, but needs a row for each sample. Reshape your data with "
            "X.reshape(1, -1) if it is one sample, or with X.reshape(-1, 1) if it is one feature"
        )
    if values.dtype.kind == "c":
        raise InputError("Complex data not supported; give the real and imaginary parts as columns")
    if values.dtype.kind in "SU":
        raise InputError(
            "X holds text; give numbers, or a pandas data frame, whose text crdask encodes for you"
        )
    if values.dtype == object and any(isinstance(value, str | bytes) for value in values.flat):
        as_numbers(values, "the data")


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


def _has_names(X: Any) -> bool:
    return hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns)


def _are_images(X: Any) -> bool:
    """Return whether X is a stack, or a list of paths or of images."""
    first = X[0] if isinstance(X, list | tuple) and X else None
    is_stack = len(getattr(X, "shape", ())) > 2 or getattr(first, "ndim", 0) > 1
    return is_stack or needs_preparing(X, None)
