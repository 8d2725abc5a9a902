"""The named arrays of a file, known by shape and type before any is loaded."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np

from crdask.arrays import Array
from crdask.errors import InputError
from crdask.readers.arrayfiles.packing import Packing
from crdask.readers.files import File
from crdask.readers.labels import is_vector
from crdask.readers.names import by
from crdask.readers.rows import BlockReader
from crdask.scenes import Scene


@dataclass(frozen=True)
class Chunks:
    """`written` lists the chunks that are stored; any other reads as `fill`."""

    shape: tuple[int, ...]
    fill: Any
    written: Callable[[], set[tuple[int, ...]]]


@dataclass(frozen=True, eq=False)
class Variable:
    """`load` gives a NumPy or a SciPy sparse array. One with `read_block` can be streamed.

    scene : a raster's, whose axes are known to be line, column and band.
    marks_absent : whether the file names a value for none, which is given as NaN.
    """

    file: File
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    load: Callable[[], Any]
    read_block: BlockReader | None = None
    sparse: bool = False
    remark: str = ""
    scene: Scene | None = None
    marks_absent: bool = False
    chunks: Chunks | None = None

    @classmethod
    def stored(
        cls,
        file: File,
        name: str,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        read: BlockReader,
        packing: Packing,
        chunks: Chunks | None = None,
    ) -> "Variable":
        """An array that stays in its file until it is needed."""
        fill = chunks.fill if chunks and dtype.kind in "biuf" else np.nan
        if abs(float(fill)) >= 999:  # -9999 and NetCDF's defaults are marks, where 0 may be a value
            packing = replace(packing, absent=(*packing.absent, fill))
        if chunks and not np.isnan(fill):
            fill = packing(np.array([fill], dtype))[0]
        chunks = replace(chunks, fill=fill) if chunks and not np.isnan(fill) else None
        read = partial(_unpacked, read, packing)
        dtype = packing(np.empty((0, *shape[1:]), dtype)).dtype

        def load() -> Array:
            file.check_size(prod(shape) * dtype.itemsize, f"{name} ({by(shape)})")
            return read(0, slice(0, shape[0] if shape else 0))

        stored = cls(file, name, shape, dtype, load, None if file.packing else read, chunks=chunks)
        return replace(stored, marks_absent=bool(packing.absent))

    @classmethod
    def holding(cls, file: File, name: str, values: Any) -> "Variable":
        sparse = not isinstance(values, np.ndarray)
        return cls(file, name, values.shape, values.dtype, lambda: values, sparse=sparse)

    def __str__(self) -> str:
        return f"{self.name} ({self.remark or by(self.shape)})"

    @property
    def place(self) -> str:
        return f"{self.file}: {self.name}"

    @property
    def numeric(self) -> bool:
        return self.dtype.kind in "biuf"

    @cached_property
    def values(self) -> Array:
        """The whole array, dense."""
        # Labels, however small in the file, become text and 64-bit codes.
        itemsize = max(self.dtype.itemsize, 16 if is_vector(self.shape) else 1)
        self.file.check_size(prod(self.shape) * itemsize, str(self))
        return np.asarray(self.load().toarray() if self.sparse else self.load())


def _unpacked(read: BlockReader, packing: Packing, axis: int, span: slice) -> Array:
    return packing(read(axis, span))


def check_unchanged(file: File, found: object, expected: object) -> None:
    if found != expected:
        raise InputError(f"{file} changed while it was in use; run the command again")


def along(axis: int, span: slice, n_axes: int) -> tuple[slice, ...]:
    return tuple(span if other == axis else slice(None) for other in range(n_axes))


def compressed_sparse(
    values: Array, indices: Array, starts: Array, shape: tuple[int, ...], *, by_column: bool
) -> Any:
    """A sparse array from a file's three vectors, checked, as SciPy trusts its indices."""
    from scipy.sparse import csc_array, csr_array

    matrix = (csc_array if by_column else csr_array)((values, indices, starts), shape=shape)
    matrix.check_format()
    return matrix


def opaque(file: File, name: str, kind: str) -> Variable:
    """A MATLAB object, whose format is undocumented: it can only be listed."""
    remark = f"a MATLAB {kind}, which only MATLAB reads; save it with cellstr or double"
    return replace(Variable.holding(file, name, np.empty(0)), remark=remark)


def from_cells(file: File, name: str, cells: list[Array]) -> Variable:
    """A MATLAB cell array, or a structure array's field, of names, numbers or equal arrays."""
    if cells and all(cell.dtype.kind == "U" and cell.size <= 1 for cell in cells):
        return Variable.holding(file, name, np.array(["".join(cell.ravel()) for cell in cells]))
    shapes = {cell.squeeze().shape for cell in cells}
    if len(shapes) == 1 and all(cell.dtype.kind in "biuf" for cell in cells):
        values, held = np.array([cell.squeeze() for cell in cells]), by(shapes.pop())
        remark = f"{len(cells):,} cells of {held}, taken as a sample each" * (values.ndim > 2)
    else:
        values = np.empty(0)
        remark = "cells or structures of unlike contents; join them into one array with cat"
    return replace(Variable.holding(file, name, values), remark=remark)
