"""The named arrays of a file, known by shape and type before any is loaded."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np

from crdask.arrays import Array
from crdask.data.scenes import Bands, Scene
from crdask.errors import InputError
from crdask.readers.arrays.packing import Packing
from crdask.readers.files import File
from crdask.readers.labels import is_vector
from crdask.readers.names import Part, by, listing, split_part
from crdask.readers.rows import BlockReader


@dataclass(frozen=True)
class Chunks:
    """`written` lists the chunks that are stored; any other reads as `fill`."""

    shape: tuple[int, ...]
    fill: Any
    written: Callable[[], set[tuple[int, ...]]]


@dataclass(frozen=True, eq=False)
class Axis:
    """What a file says of one axis of an array.

    name : "y" or "x" for the two that span a scene, the file's own for others, and "" if unnamed.
    bands : what its entries are, should it turn out to hold the features.
    """

    name: str = ""
    coordinates: Array | None = None
    bands: Bands | None = None


@dataclass(frozen=True, eq=False)
class Variable:
    """`load` gives a NumPy or a SciPy sparse array. One with `read_block` can be streamed.

    dimensions, attrs : the names of its dimensions and its attributes, as the file has them.
    axes : what is known of each of its axes, or nothing.
    scene : its size and georeference, if two of its axes are known to span a scene.
    is_raster : whether its axes are known to be line, column and band.
    class_names, palette : the name and the colour of its values, should it turn out to be a map.
    marks_absent : whether the file names a value for none, which is given as NaN.
    released : the variable as crdask 0.2.0 read it, if that version missed a mark of absence.
    other_alpha : a raster whose last band may be transparency or data, read in the other way.
    """

    file: File
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    load: Callable[[], Any]
    read_block: BlockReader | None = None
    sparse: bool = False
    remark: str = ""
    dimensions: tuple[str, ...] = ()
    attrs: Mapping[str, Any] = field(default_factory=dict)
    axes: tuple[Axis, ...] = ()
    scene: Scene | None = None
    is_raster: bool = False
    class_names: Mapping[int, str] = field(default_factory=dict)
    palette: Mapping[int, str] = field(default_factory=dict)
    marks_absent: bool = False
    chunks: Chunks | None = None
    released: "Variable | None" = None
    other_alpha: "Variable | None" = None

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
        more_marks: tuple[Any, ...] = (),
        **described: Any,
    ) -> "Variable":
        """An array that stays in its file until it is needed.

        more_marks : marks of absence beside those of `packing`, which crdask 0.2.0 did not know.
        described : any further fields.
        """
        if more_marks:
            marked = replace(packing, absent=(*packing.absent, *more_marks))
            variable, released = (
                cls.stored(file, name, shape, dtype, read, each, chunks, **described)
                for each in (marked, packing)
            )
            return replace(variable, released=released)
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

        streamed = None if file.packing else read
        described |= {"marks_absent": bool(packing.absent), "chunks": chunks}
        return cls(file, name, shape, dtype, load, streamed, **described)

    @classmethod
    def holding(cls, file: File, name: str, values: Any, remark: str = "") -> "Variable":
        sparse = not isinstance(values, np.ndarray)
        return cls(file, name, values.shape, values.dtype, lambda: values, None, sparse, remark)

    def __str__(self) -> str:
        return f"{self.name} ({self.remark or by(self.shape)})"

    @property
    def place(self) -> str:
        return f"{self.file}: {self.name}"

    @property
    def part(self) -> Part | None:
        return split_part(self.name)[0]

    @property
    def role(self) -> str:
        """Its name without its group and its part: `labels` for `usps/train_labels`."""
        return split_part(self.name.rpartition("/")[2])[1]

    def axis(self, at: int) -> Axis:
        return self.axes[at] if self.axes else Axis()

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


def inventory(variables: list[Variable]) -> str:
    return listing(map(str, variables), 20) or "no arrays"


def variable_named(name: str, variables: list[Variable]) -> Variable | None:
    """The variable with this name, in full or without its group or its part."""
    name = name.strip("/")
    loose = [v for v in variables if name == v.name.split("/")[-1] or split_part(name)[1] == v.role]
    return next((v for v in variables if v.name == name), loose[0] if len(loose) == 1 else None)


def _unpacked(read: BlockReader, packing: Packing, axis: int, span: slice) -> Array:
    return packing(read(axis, span))


def check_unchanged(file: File, found: object, expected: object) -> None:
    if found != expected:
        raise InputError(f"{file} changed while it was in use; run the command again")


def index_along(axis: int, span: slice, n_axes: int) -> tuple[slice, ...]:
    return tuple(span if other == axis else slice(None) for other in range(n_axes))


def compressed_sparse(
    file: File, name: str, vectors: list[Array], shape: Any, form: str
) -> Variable:
    """From the values, indices and starts of a CSR or CSC matrix, checked, as SciPy trusts them."""
    from scipy.sparse import csc_array, csr_array

    matrix = (csc_array if "csc" in form else csr_array)(tuple(vectors), tuple(map(int, shape)))
    matrix.check_format()
    return Variable.holding(file, name, matrix)


def matlab_object(file: File, name: str, kind: str) -> Variable:
    """A MATLAB object, whose format is undocumented: it can only be listed."""
    remark = f"a MATLAB {kind}, which only MATLAB reads; save it with cellstr or double"
    return Variable.holding(file, name, np.empty(0), remark)


def matlab_cells(file: File, name: str, cells: list[Array]) -> Variable:
    """A MATLAB cell array, or a structure array's field, of names, numbers or equal arrays."""
    if cells and all(cell.dtype.kind == "U" and cell.size <= 1 for cell in cells):
        return Variable.holding(file, name, np.array(["".join(cell.ravel()) for cell in cells]))
    shapes = {cell.squeeze().shape for cell in cells}
    if len(shapes) != 1 or any(cell.dtype.kind not in "biuf" for cell in cells):
        remark = "cells or structures of unlike contents; join them into one array with cat"
        return Variable.holding(file, name, np.empty(0), remark)
    values = np.array([cell.squeeze() for cell in cells])
    remark = f"{len(cells):,} cells of {by(values.shape[1:])}, taken as a sample each"
    return Variable.holding(file, name, values, remark if values.ndim > 2 else "")
