"""HDF5 files, NetCDF-4 and MATLAB's v7.3 among them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from math import prod
from operator import floordiv
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from crdask.arrays import Array
from crdask.errors import InputError
from crdask.readers.arrays.axes import with_axes
from crdask.readers.arrays.packing import Packing, ignore_values
from crdask.readers.arrays.variables import (
    Chunks,
    Variable,
    check_unchanged,
    compressed_sparse,
    index_along,
    matlab_cells,
    matlab_object,
)
from crdask.readers.files import File

_MATLAB_NUMBERS = ("double", "single", "logical", "int", "uint")


def hdf5_variables(file: File) -> list[Variable]:
    """Return the variables in every group of an HDF5 `file`."""
    with _opened(file) as root:
        return with_axes(list(_variables(file, root, "", ())), _attributes(root))


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    with file.reading("an HDF5 file"), ExitStack() as stack:
        # HDF5 reads a path of its own faster than a Python file.
        source = stack.enter_context(file.open()) if file.remote or file.packing else file.path
        yield stack.enter_context(h5py.File(source, "r"))


def _variables(file: File, group: Any, path: str, ancestors: tuple[Any, ...]) -> Iterator[Variable]:
    """Yield the variables below a group. Links back to its `ancestors` are not followed."""
    if "pandas_type" in group.attrs:
        raise InputError(
            f"{file} is in pandas' own HDF5 format, which holds pickles that could run code. Load "
            "it with pandas, and save it with to_parquet"
        )
    for key in group:
        if key.startswith("#"):  # MATLAB's own bookkeeping
            continue
        name = path + key
        link = group.get(key, getlink=True)
        source = getattr(link, "filename", None)
        node = None if source and (file.remote or file.packing) else group.get(key)
        if node is None:
            raise _lost_source_error(file, name, f"{link.path} in {source or 'the same file'}")
        if isinstance(node, h5py.Dataset):
            if not _is_bare_dimension(node):
                yield _dataset_variable(file, name, node)
        elif not isinstance(node, h5py.Group) or node in (*ancestors, group):
            continue
        elif "MATLAB_sparse" in node.attrs or {"data", "indices", "indptr"} <= set(node):
            yield _sparse_variable(file, name, node)
        else:
            yield from _variables(file, node, f"{name}/", (*ancestors, group))


def _text_attribute(node: Any, attribute: str) -> str:
    return str(np.asarray(node.attrs.get(attribute, "")).astype(str))


def _is_bare_dimension(node: Any) -> bool:
    """Return whether a dataset only gives a NetCDF dimension its length."""
    return node.is_scale and "not a netCDF variable" in _text_attribute(node, "NAME")


def _attributes(node: Any) -> dict[str, Any]:
    """Return the attributes that are numbers or text. h5py cannot read every other type."""
    attrs = {}
    for key in set(node.attrs) - {"DIMENSION_LIST", "REFERENCE_LIST"}:
        with suppress(OSError, TypeError):
            attrs[key] = node.attrs[key]
    return attrs


def _dimensions(node: Any) -> tuple[str, ...]:
    """Return the name of each dimension's scale, as in NetCDF, or else its label, or else ""."""
    if node.is_scale and node.ndim == 1:
        return (node.name.rpartition("/")[2],)
    try:
        names = [axis[0].name if len(axis) else axis.label for axis in node.dims]
    except (RuntimeError, KeyError):  # a dataset that was copied without its scales
        return ()
    return tuple((name or "").rpartition("/")[2] for name in names)


def _dataset_variable(file: File, name: str, node: Any) -> Variable:
    """Return the variable for a dataset. MATLAB's cells and text are loaded at once."""
    matlab_class = _text_attribute(node, "MATLAB_class")
    if node.shape is None or node.attrs.get("MATLAB_empty"):
        return Variable.from_array(file, name, np.empty((0, 0)))
    # A structure array's field has no class of its own.
    if matlab_class == "cell" or (
        h5py.check_ref_dtype(node.dtype) and "MATLAB_class" in node.parent.attrs
    ):
        cells = [node.file[reference] for reference in _read_whole(file, node).ravel()]
        file.check_size(sum(getattr(cell, "nbytes", 0) for cell in cells), name)
        return matlab_cells(file, name, [_matlab_value(file, cell) for cell in cells])
    if matlab_class == "char":
        return Variable.from_array(file, name, _matlab_value(file, node))
    if matlab_class and not matlab_class.startswith(_MATLAB_NUMBERS):
        return matlab_object(file, name, matlab_class)
    if node.chunks:
        file.check_size(prod(node.chunks) * node.dtype.itemsize, f"one chunk of {name}")
    # MATLAB stores columns first, so HDF5 sees each of its arrays transposed.
    shape = node.shape[::-1] if matlab_class else node.shape
    read = partial(_read_block, file, name, shape)
    dtype = np.dtype(np.str_) if h5py.check_string_dtype(node.dtype) else node.dtype
    written = partial(_written_chunks, file, name)
    chunks = None if matlab_class else Chunks(node.chunks or shape, node.fillvalue, written)
    attrs = _attributes(node)
    fields = {"dimensions": _dimensions(node), "attrs": attrs}
    packing = Packing.of(attrs)
    marks = ignore_values(attrs)
    return Variable.in_file(file, name, shape, dtype, read, packing, chunks, marks, **fields)


def _written_chunks(file: File, name: str) -> set[tuple[int, ...]]:
    """Return the grid indices of a dataset's stored chunks. A contiguous dataset is one chunk."""
    with _opened(file) as root:
        node = root[name]
        starts = []
        if node.chunks:
            node.id.chunk_iter(lambda chunk: starts.append(chunk.chunk_offset))
        elif node.is_virtual or node.external or node.id.get_storage_size():
            starts.append((0,) * node.ndim)
        return {tuple(map(floordiv, start, node.chunks or node.shape)) for start in starts}


def _read_block(file: File, name: str, shape: tuple[int, ...], axis: int, span: slice) -> Array:
    with _opened(file) as root:
        node = root[name]
        step = -1 if "MATLAB_class" in node.attrs else 1
        check_unchanged(file, node.shape[::step], shape)
        _check_sources(file, name, node)
        block = np.asarray(node[index_along(axis, span, len(shape))[::step]])
        return block.T if step < 0 else block


def _check_sources(file: File, name: str, node: Any) -> None:
    """Refuse a virtual dataset that lacks a source, where HDF5 would read its fill value."""
    sources = node.virtual_sources() if node.is_virtual else []
    for path, key in {(source.file_name, source.dset_name) for source in sources}:
        own_path = Path(node.file.filename)
        # Where HDF5 looks.
        search_paths = (
            [own_path]
            if path == "."
            else [own_path.parent / path, own_path.parent / Path(path).name, path]
        )
        source_path = (
            None if file.remote or file.packing else next(filter(h5py.is_hdf5, search_paths), None)
        )
        with h5py.File(source_path, "r") if source_path else nullcontext({}) as source:
            if key not in source:
                raise _lost_source_error(file, name, f"{key} in {path}")
            _check_sources(file, name, source[key])
    mapped = sum(source.vspace.get_select_npoints() for source in sources)
    if node.is_virtual and mapped < node.size and not np.isnan(node.fillvalue):
        raise InputError(
            f"{file}: part of the virtual dataset {name} has no source file, so its values are "
            "unknown. Give every part a source, or save it as an ordinary dataset"
        )


def _lost_source_error(file: File, name: str, source: str) -> InputError:
    return InputError(
        f"{file}: {name} leads to {source}, which cannot be found; keep the files together, "
        "unpacked and on a disk, or save the data itself in this one"
    )


def _read_whole(file: File, node: Any) -> Array:
    file.check_size(node.nbytes, node.name.lstrip("/"))
    return np.asarray(node[()])


def _matlab_value(file: File, node: Any) -> Array:
    """Return the numbers or text in a MATLAB dataset, and None in an array for other content."""
    matlab_class = _text_attribute(node, "MATLAB_class")
    if not isinstance(node, h5py.Dataset) or not matlab_class.startswith(
        ("char", *_MATLAB_NUMBERS)
    ):
        return np.array([""] if matlab_class == "canonical empty" else None)
    if node.attrs.get("MATLAB_empty"):
        return np.array([""])
    values = _read_whole(file, node).T
    if matlab_class == "char":
        return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in values])
    return values


def _sparse_variable(file: File, name: str, group: Any) -> Variable:
    """Return the variable for a sparse matrix that MATLAB, AnnData or h5sparse wrote as a group."""
    attrs = group.attrs
    keys = ("data", "indices", "indptr")
    encoding = str(attrs.get("encoding-type", attrs.get("h5sparse_format")))
    shape = attrs.get("shape", attrs.get("h5sparse_shape", group.get("shape")))
    if "MATLAB_sparse" in attrs:
        keys = ("data", "ir", "jc")
        encoding = "csc"
        shape = attrs["MATLAB_sparse"], len(group["jc"]) - 1
    vectors = [_read_whole(file, group[key]) if key in group else np.empty(0) for key in keys]
    return compressed_sparse(file, name, vectors, shape, encoding)
