"""What an estimator is given: samples, read as a job reads them, and the columns beside them."""

import os
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from crdask.arrays import Array, Ints, Texts
from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.data.value_checks import check_values
from crdask.errors import InputError
from crdask.readers import read_unlabelled
from crdask.readers.labels import as_text
from crdask.readers.options import ReadOptions
from crdask.readers.rows import sparse_rows
from crdask.readers.samples import Caveat, FileSamples
from crdask.store.model.metadata import ModelMetadata

if TYPE_CHECKING:
    import pandas as pd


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
    is_numbered = hasattr(X, "columns") and list(X.columns) == list(range(schema.n_features))
    return np.asarray(X) if is_numbered and not has_text(X, schema) else X


def warn_of_caveats(samples: FileSamples) -> None:
    """Pass on, as warnings, the reader's notes that `samples` lost some of their detail."""
    for note in samples.notes:
        if isinstance(note, Caveat):
            warnings.warn(str(note), stacklevel=2)


def has_text(X: Any, schema: Schema | None) -> bool:
    """Return whether X is a data frame with columns to encode, by any training `schema`."""
    if not hasattr(X, "columns"):
        return False
    if schema is not None:
        return any(column.kind == "text" for column in schema.columns)
    return any(getattr(dtype, "kind", "f") not in "biuf" for dtype in X.dtypes)
