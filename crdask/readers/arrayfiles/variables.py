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

    @classmethod
    def stored(
        cls,
        file: File,
        name: str,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        read: BlockReader,
        packing: Packing,
    ) -> "Variable":
        """An array that stays in its file until it is needed."""
        read, dtype = (
            partial(_unpacked, read, packing),
            packing(np.empty((0, *shape[1:]), dtype)).dtype,
        )

        def load() -> Array:
            file.check_size(prod(shape) * dtype.itemsize, f"{name} ({by(shape)})")
            return read(0, slice(0, shape[0] if shape else 0))

        streamed = None if file.packing else read
        return cls(file, name, shape, dtype, load, streamed, marks_absent=bool(packing.absent))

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


def cell_values(cells: list[Array]) -> Array:
    """A MATLAB cell array of names, numbers or equal images as one array; otherwise nothing."""
    if cells and all(cell.dtype.kind == "U" and cell.size <= 1 for cell in cells):
        return np.array(["".join(cell.ravel()) for cell in cells])
    if len({cell.shape for cell in cells}) == 1 and all(c.dtype.kind in "biuf" for c in cells):
        return np.array([cell.squeeze() for cell in cells])
    return np.empty(0)
