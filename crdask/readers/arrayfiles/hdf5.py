"""HDF5 files, MATLAB's v7.3 among them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from math import prod
from typing import Any

import h5py
import numpy as np

from crdask.arrays import Array
from crdask.errors import InputError
from crdask.readers.arrayfiles.variables import Variable, cell_values, compressed_sparse, opaque
from crdask.readers.files import File

_MATLAB_NUMBERS = ("double", "single", "logical", "int", "uint")


def hdf5_variables(file: File) -> list[Variable]:
    with _opened(file) as root:
        return list(_variables(file, root, ()))


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    with file.reading("an HDF5 file"), ExitStack() as stack:
        # HDF5 reads a path of its own faster than a Python file.
        source = stack.enter_context(file.open()) if file.remote or file.packing else file.path
        yield stack.enter_context(h5py.File(source, "r"))


def _variables(file: File, group: Any, ancestors: tuple[Any, ...]) -> Iterator[Variable]:
    if "pandas_type" in group.attrs:
        raise InputError(f"{file} is pandas' own format, which holds pickles; use to_parquet")
    for key in group:
        node = None if key.startswith("#") else group.get(key)
        name = f"{group.name}/{key}".strip("/")
        if isinstance(node, h5py.Dataset):
            yield _dataset(file, name, node)
        elif not isinstance(node, h5py.Group) or node in (*ancestors, group):
            continue
        elif "MATLAB_sparse" in node.attrs or {"data", "indices", "indptr"} <= set(node):
            yield _sparse(file, name, node)
        else:
            yield from _variables(file, node, (*ancestors, group))


def _matlab_class(node: Any) -> str:
    return str(np.asarray(node.attrs.get("MATLAB_class", "")).astype(str))


def _dataset(file: File, name: str, node: Any) -> Variable:
    kind = _matlab_class(node)
    if node.shape is None or node.attrs.get("MATLAB_empty"):
        return Variable.holding(file, name, np.empty((0, 0)))
    if kind in ("char", "cell"):
        return Variable.holding(file, name, _matlab_value(file, node))
    if kind and not kind.startswith(_MATLAB_NUMBERS):
        return opaque(file, name, kind)
    if node.chunks:
        file.check_size(prod(node.chunks) * node.dtype.itemsize, f"one chunk of {name}")
    # MATLAB stores columns first, so HDF5 sees each of its arrays transposed.
    shape = node.shape[::-1] if kind else node.shape
    read = partial(_read_block, file, name, shape)
    dtype = np.dtype(np.str_) if h5py.check_string_dtype(node.dtype) else node.dtype
    return Variable(
        file, name, shape, dtype, partial(read, 0, slice(None)), None if file.packing else read
    )


def _read_block(file: File, name: str, shape: tuple[int, ...], axis: int, span: slice) -> Array:
    with _opened(file) as root:
        node = root[name]
        step = -1 if _matlab_class(node) else 1
        if node.shape[::step] != shape:
            raise InputError(f"{file} changed while it was in use; run the command again")
        index = tuple(span if other == axis else slice(None) for other in range(len(shape)))
        block = np.asarray(node[index[::step]])
        return block.T if step < 0 else block


def _whole(file: File, node: Any) -> Array:
    file.check_size(node.nbytes, node.name.lstrip("/"))
    return np.asarray(node[()])


def _matlab_value(file: File, node: Any) -> Array:
    if node.attrs.get("MATLAB_empty"):
        return np.array([""])
    values = _whole(file, node).T
    if _matlab_class(node) == "char":
        return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in values])
    if _matlab_class(node) == "cell":
        cells = [node.file[reference] for reference in values.ravel()]
        arrays = [cell for cell in cells if isinstance(cell, h5py.Dataset)]
        file.check_size(sum(cell.nbytes for cell in arrays), node.name.lstrip("/"))
        flat = len(arrays) == len(cells) and all(_matlab_class(c) != "cell" for c in arrays)
        return cell_values([_matlab_value(file, cell) for cell in cells] if flat else [])
    return values


def _sparse(file: File, name: str, group: Any) -> Variable:
    """MATLAB's sparse matrices, and those that AnnData and h5sparse write."""
    if "MATLAB_sparse" in group.attrs:
        keys, by_column = ("data", "ir", "jc"), True
        shape = int(group.attrs["MATLAB_sparse"]), len(group["jc"]) - 1
    else:
        form = group.attrs.get("encoding-type", group.attrs.get("h5sparse_format", "csr"))
        keys, by_column = ("data", "indices", "indptr"), "csc" in str(form)
        shape = group.attrs.get("shape", group.attrs.get("h5sparse_shape", group.get("shape")))
    values, indices, starts = (_whole(file, group[k]) if k in group else np.empty(0) for k in keys)
    matrix = compressed_sparse(values, indices, starts, tuple(map(int, shape)), by_column=by_column)
    return Variable.holding(file, name, matrix)
