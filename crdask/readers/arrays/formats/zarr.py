"""Zarr arrays and groups, versions 2 and 3."""

import re
import warnings
from base64 import b64decode
from collections.abc import Iterator
from functools import partial
from math import prod
from typing import Any

import numpy as np
import zarr
from zarr.storage import LocalStore, ObjectStore

from crdask.arrays import Array
from crdask.errors import InputError
from crdask.files import locate
from crdask.files.s3 import objects_below
from crdask.readers.arrays.axes import with_axes
from crdask.readers.arrays.packing import Packing, ignore_values
from crdask.readers.arrays.unwritten import check_written
from crdask.readers.arrays.variables import (
    Chunks,
    Variable,
    check_unchanged,
    compressed_sparse,
    index_along,
)
from crdask.readers.files import File


def zarr_variables(file: File) -> list[Variable]:
    """Return the variables of the Zarr array or group in `file`."""
    with file.reading("a Zarr store"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Object at .* is not recognized")
        root = zarr.open(_store(file), mode="r", use_consolidated=False)
        return with_axes(list(_variables(file, root)), dict(root.attrs))


def _variables(file: File, node: Any) -> Iterator[Variable]:
    if isinstance(node, zarr.Array):
        yield _dense_variable(file, node)
    elif (encoding := node.attrs.get("encoding-type")) in ("csr_matrix", "csc_matrix"):  # AnnData's
        parts = [_dense_variable(file, node[key]) for key in ("data", "indices", "indptr")]
        vectors = [check_written(part).values for part in parts]
        yield compressed_sparse(file, node.path, vectors, node.attrs["shape"], encoding)
    else:
        for _, member in sorted(node.members()):
            yield from _variables(file, member)


def _store(file: File) -> Any:
    if file.remote:
        return ObjectStore(objects_below(file.path), read_only=True)
    return LocalStore(file.path, read_only=True)


def _dense_variable(file: File, array: Any) -> Variable:
    name = array.path or file.base.removesuffix(".zarr")
    _refuse_pickles(f"{file}: {name}", array)
    file.check_size(prod(array.chunks) * array.dtype.itemsize, f"one chunk of {name}")
    read = partial(_read_block, file, array.path, array.shape, array.metadata.zarr_format)
    written = partial(_written_chunks, file / array.path, array.ndim)
    chunks = Chunks(array.shards or array.chunks, array.fill_value or 0, written)
    fields = {"dimensions": _dimensions(array), "attrs": dict(array.attrs)}
    packing = _packing(array)
    marks = ignore_values(array.attrs) + _zero_as_mark(array)
    shape, dtype = array.shape, array.dtype
    return Variable.in_file(file, name, shape, dtype, read, packing, chunks, marks, **fields)


def _dimensions(array: Any) -> tuple[str, ...]:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    return tuple(name or "" for name in names) if names and len(names) == array.ndim else ()


def _zero_as_mark(array: Any) -> tuple[int, ...]:
    """Return (0,) if an array's fill value of 0 marks no data, and otherwise ().

    In version 2, xarray writes a fill value of 0 only if that is the _FillValue. But 0 is also
    Zarr's own default, so in a vector, such as labels, it stays a value.
    """
    is_from_xarray = array.metadata.zarr_format == 2 and "_ARRAY_DIMENSIONS" in array.attrs
    is_numeric = array.dtype.kind in "iuf" and array.ndim > 1
    return (0,) if is_from_xarray and is_numeric and array.metadata.fill_value == 0 else ()


def _packing(array: Any) -> Packing:
    """Return the packing that an array's attributes state.

    xarray keeps _FillValue as the fill value in version 2. In version 3 it writes that of a
    floating-point array in base64.
    """
    attrs = dict(array.attrs)
    fill = array.metadata.fill_value
    # For a fill value of 0 in an array that is not scaled, see `_zero_as_mark`.
    if "_ARRAY_DIMENSIONS" in attrs and (fill or (fill is not None and "scale_factor" in attrs)):
        attrs.setdefault("_FillValue", fill)
    if isinstance(mark := attrs.get("_FillValue"), str) and array.dtype.kind == "f":
        attrs["_FillValue"] = np.frombuffer(b64decode(mark), "<f8") if "=" in mark else float(mark)
    return Packing.of(attrs)


def _written_chunks(array: File, n_axes: int) -> set[tuple[int, ...]]:
    """Return the grid indices of an array's stored chunks, from the names of their files."""
    folder, key = locate(array.path.rstrip("/"))
    with array.reading("a Zarr store"):
        names = [name for name in folder.sizes(key) if re.fullmatch(r"c?[\d./]+", name)]
    indices = (tuple(map(int, re.findall(r"\d+", name))) for name in names)
    return {index for index in indices if len(index) == n_axes}


def _refuse_pickles(source: str, array: Any) -> None:
    """Refuse a pickled array, since Zarr runs any codec that the metadata names."""
    metadata = array.metadata.to_dict()
    codecs = [metadata.get(key) for key in ("filters", "compressor", "codecs")]
    if "pickle" in repr(codecs).lower():
        raise InputError(
            f"{source} is stored as pickles, which could run code and are never opened; "
            "save it again as numbers or strings"
        )


def _read_block(
    file: File, path: str, shape: tuple[int, ...], version: Any, axis: int, span: slice
) -> Array:
    """Read a slice of an array.

    The array is opened anew, because one whose store has vanished would quietly give its fill
    value.
    """
    with file.reading("a Zarr store"):
        array = zarr.open_array(_store(file), path=path, mode="r", zarr_format=version)
        _refuse_pickles(file.name, array)
        check_unchanged(file, array.shape, shape)
        return np.asarray(array[index_along(axis, span, len(shape))])
