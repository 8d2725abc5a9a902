"""Zarr arrays and groups, versions 2 and 3."""

import warnings
from functools import partial
from math import prod
from typing import Any

import numpy as np
import zarr
from zarr.storage import LocalStore, ObjectStore

from crdask.arrays import Array
from crdask.errors import InputError
from crdask.files.bucket import objects_below
from crdask.readers.arrayfiles.variables import Variable, compressed_sparse
from crdask.readers.files import File


def zarr_variables(file: File) -> list[Variable]:
    with file.reading("a Zarr store"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Object at .* is not recognized")
        root = zarr.open(_store(file), mode="r", use_consolidated=False)
        if isinstance(root, zarr.Array):
            return [_dense(file, file.base.removesuffix(".zarr"), root)]
        members = dict(sorted(root.members(max_depth=None), key=lambda member: member[0]))
        sparse = [
            _sparse(file, name, node)
            for name, node in members.items()
            if node.attrs.get("encoding-type") in ("csr_matrix", "csc_matrix")
        ]
        inside = tuple(f"{variable.name}/" for variable in sparse)
        return sparse + [
            _dense(file, name, node)
            for name, node in members.items()
            if isinstance(node, zarr.Array) and not name.startswith(inside)
        ]


def _store(file: File) -> Any:
    if file.remote:
        return ObjectStore(objects_below(file.path), read_only=True)
    return LocalStore(file.path, read_only=True)


def _dense(file: File, name: str, array: Any) -> Variable:
    _refuse_pickles(f"{file}: {name}", array)
    file.check_size(prod(array.chunks) * array.dtype.itemsize, f"one chunk of {name}")
    read = partial(_read_block, file, array.path, array.shape, array.metadata.zarr_format)
    return Variable(file, name, array.shape, array.dtype, partial(read, 0, slice(None)), read)


def _refuse_pickles(place: str, array: Any) -> None:
    """Zarr runs whichever codec the metadata names, and numcodecs has one that unpickles."""
    described = array.metadata.to_dict()
    codecs = [described.get(key) for key in ("filters", "compressor", "codecs")]
    if "pickle" in repr(codecs).lower():
        raise InputError(
            f"{place} is stored as pickles, which could run code and are never opened; "
            "save it again as numbers or strings"
        )


def _read_block(
    file: File, path: str, shape: tuple[int, ...], version: Any, axis: int, span: slice
) -> Array:
    """Opened anew, as an array whose store is out of sight would quietly give its fill value."""
    with file.reading("a Zarr store"):
        array = zarr.open_array(_store(file), path=path, mode="r", zarr_format=version)
        _refuse_pickles(file.name, array)
        if array.shape != shape:
            raise InputError(f"{file} changed while it was in use; run the command again")
        index = tuple(span if other == axis else slice(None) for other in range(len(shape)))
        return np.asarray(array[index])


def _sparse(file: File, name: str, group: Any) -> Variable:
    """A sparse matrix as AnnData writes it."""
    values, indices, starts = (
        _dense(file, f"{name}/{key}", group[key]).values for key in ("data", "indices", "indptr")
    )
    by_column = group.attrs["encoding-type"] == "csc_matrix"
    shape = tuple(group.attrs["shape"])
    matrix = compressed_sparse(values, indices, starts, shape, by_column=by_column)
    return Variable.holding(file, name, matrix)
