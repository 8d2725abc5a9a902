"""The named arrays of a file, whose shapes and types are known before any is loaded."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np

from crdask.arrays import Array
from crdask.data.scenes import Bands, Scene
from crdask.errors import InputError
from crdask.phrases import listing, shape_text
from crdask.readers.arrays.packing import Packing
from crdask.readers.files import File
from crdask.readers.labels import is_vector
from crdask.readers.names import Part, split_part
from crdask.readers.rows import BlockReader


@dataclass(frozen=True)
class Chunks:
    """The chunks of a Zarr or HDF5 array.

    Attributes
    ----------
    shape
        The shape of one chunk.
    fill
        The value that is read wherever a chunk is not stored.
    written
        A function that returns the grid indices of the chunks that are stored.
    """

    shape: tuple[int, ...]
    fill: Any
    written: Callable[[], set[tuple[int, ...]]]


@dataclass(frozen=True, eq=False)
class Axis:
    """The description that a file gives of one axis of an array.

    Attributes
    ----------
    name
        "y" or "x" for the two axes that span a scene, the file's own name for any other, and ""
        if the axis has no name.
    coordinates
        The coordinate of each entry, if the file gives them.
    bands
        What the entries are, should the axis turn out to hold the features.
    """

    name: str = ""
    coordinates: Array | None = None
    bands: Bands | None = None


@dataclass(frozen=True, eq=False)
class Variable:
    """A named array in a file, which is loaded only when it is needed.

    Attributes
    ----------
    file
        The file that holds it.
    name
        Its name, after those of any groups, as in `usps/train_labels`.
    shape, dtype
        The shape and the type of its decoded values.
    load
        A function that returns the whole array, as a NumPy or a SciPy sparse array.
    read_block
        A function that reads a slice of it, or None if it cannot be streamed.
    sparse
        Whether `load` returns a sparse array.
    remark
        Text that messages show in place of its shape.
    dimensions, attrs
        The names of its dimensions and its attributes, as the file has them.
    axes
        A description of each axis, or () if nothing is known.
    scene
        Its size and georeference, if two of its axes are known to span a scene.
    is_raster
        Whether its axes are known to be line, column and band.
    class_names, palette
        The name and the colour of each value, should it turn out to be a map.
    marks_absent
        Whether the file names a no-data value, which is read as NaN.
    chunks
        Its chunks, if one that is missing would read as a number.
    legacy
        The variable as crdask 0.2.0 read it, if that version missed a no-data mark.
    other_alpha
        For a raster whose last band may be transparency or data, the other of the two readings.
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
    legacy: "Variable | None" = None
    other_alpha: "Variable | None" = None

    @classmethod
    def in_file(
        cls,
        file: File,
        name: str,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        read: BlockReader,
        packing: Packing,
        chunks: Chunks | None = None,
        more_marks: tuple[Any, ...] = (),
        **fields: Any,
    ) -> "Variable":
        """Return a variable for an array that stays in its file until it is needed.

        Parameters
        ----------
        file, name
            The file, and the array's name in it.
        shape, dtype
            The shape and the type of the stored numbers.
        read
            A function that reads a slice of the stored numbers.
        packing
            The rule that decodes them.
        chunks
            The array's chunks, if it has any.
        more_marks
            No-data marks beside those of `packing`, which crdask 0.2.0 did not know.
        **fields
            Any further fields of the variable.

        Returns
        -------
        Variable
            A variable that reads decoded values.
        """
        if more_marks:
            marked = replace(packing, absent=(*packing.absent, *more_marks))
            variable = cls.in_file(file, name, shape, dtype, read, marked, chunks, **fields)
            legacy = cls.in_file(file, name, shape, dtype, read, packing, chunks, **fields)
            return replace(variable, legacy=legacy)
        fill = chunks.fill if chunks and dtype.kind in "biuf" else np.nan
        if abs(float(fill)) >= 999:  # -9999 and NetCDF's defaults are marks, where 0 may be a value
            packing = replace(packing, absent=(*packing.absent, fill))
        if chunks and not np.isnan(fill):
            fill = packing(np.array([fill], dtype))[0]
        # Only a missing chunk that reads as a number could pass for data.
        chunks = replace(chunks, fill=fill) if chunks and not np.isnan(fill) else None
        read = partial(_unpacked, read, packing)
        dtype = packing(np.empty((0, *shape[1:]), dtype)).dtype

        def load() -> Array:
            file.check_size(prod(shape) * dtype.itemsize, f"{name} ({shape_text(shape)})")
            return read(0, slice(0, shape[0] if shape else 0))

        read_block = None if file.packing else read
        fields |= {"marks_absent": bool(packing.absent), "chunks": chunks}
        return cls(file, name, shape, dtype, load, read_block, **fields)

    @classmethod
    def from_array(cls, file: File, name: str, values: Any, remark: str = "") -> "Variable":
        """Return a variable for an array that is already in memory.

        Parameters
        ----------
        file, name
            The file and the name by which messages refer to it.
        values
            A NumPy or a SciPy sparse array.
        remark
            Text that messages show in place of its shape.

        Returns
        -------
        Variable
            A variable that cannot be streamed.
        """
        sparse = not isinstance(values, np.ndarray)
        return cls(file, name, values.shape, values.dtype, lambda: values, None, sparse, remark)

    def __str__(self) -> str:
        return f"{self.name} ({self.remark or shape_text(self.shape)})"

    @property
    def location(self) -> str:
        """Its file and its name, as messages give them."""
        return f"{self.file}: {self.name}"

    @property
    def part(self) -> Part | None:
        """The part of a data set that its name mentions, or None."""
        return split_part(self.name)[0]

    @property
    def role(self) -> str:
        """Its name without its group and its part: `labels` for `usps/train_labels`."""
        return split_part(self.name.rpartition("/")[2])[1]

    def axis(self, index: int) -> Axis:
        """Return the description of the axis at `index`, which is empty if nothing is known."""
        return self.axes[index] if self.axes else Axis()

    @property
    def numeric(self) -> bool:
        """Whether it holds real numbers or booleans."""
        return self.dtype.kind in "biuf"

    @cached_property
    def values(self) -> Array:
        """The whole array, dense."""
        # Labels, however small in the file, become text and 64-bit codes.
        itemsize = max(self.dtype.itemsize, 16 if is_vector(self.shape) else 1)
        self.file.check_size(prod(self.shape) * itemsize, str(self))
        return np.asarray(self.load().toarray() if self.sparse else self.load())


def inventory(variables: list[Variable]) -> str:
    """Return the names and shapes of the `variables`, for a message."""
    return listing(map(str, variables), 20) or "no arrays"


def variable_named(name: str, variables: list[Variable]) -> Variable | None:
    """Return the one of the `variables` that has this `name`, or None.

    The name may leave out the variable's group or its part, if only one variable then matches.
    """
    name = name.strip("/")
    for variable in variables:
        if variable.name == name:
            return variable
    role = split_part(name)[1]
    matches = [v for v in variables if name == v.name.split("/")[-1] or role == v.role]
    return matches[0] if len(matches) == 1 else None


def _unpacked(read: BlockReader, packing: Packing, axis: int, span: slice) -> Array:
    return packing(read(axis, span))


def check_unchanged(file: File, actual: object, expected: object) -> None:
    """Refuse a file that has changed since it was first opened.

    Parameters
    ----------
    file
        The file, which has just been opened again.
    actual, expected
        Its header or shape now, and when it was first opened.
    """
    if actual != expected:
        raise InputError(f"{file} changed while it was in use; run the command again")


def index_along(axis: int, span: slice, n_axes: int) -> tuple[slice, ...]:
    """Return an index that slices one axis of an array and keeps the others whole.

    Parameters
    ----------
    axis
        The axis to slice.
    span
        The slice along it.
    n_axes
        The number of the array's axes.

    Returns
    -------
    tuple of slice
        A slice for each axis.
    """
    return tuple(span if other == axis else slice(None) for other in range(n_axes))


def compressed_sparse(
    file: File, name: str, vectors: list[Array], shape: Any, encoding: str
) -> Variable:
    """Return a variable for a CSR or CSC matrix, after checking the indices, which SciPy trusts.

    Parameters
    ----------
    file, name
        The file, and the matrix's name in it.
    vectors
        Its `data`, `indices` and `indptr`.
    shape
        The shape of the matrix.
    encoding
        The file's name for the format. It means CSC if it contains "csc", and otherwise CSR.

    Returns
    -------
    Variable
        A sparse variable.
    """
    from scipy.sparse import csc_array, csr_array

    array_type = csc_array if "csc" in encoding else csr_array
    matrix = array_type(tuple(vectors), tuple(map(int, shape)))
    matrix.check_format()
    return Variable.from_array(file, name, matrix)


def matlab_object(file: File, name: str, kind: str) -> Variable:
    """Return a placeholder for a MATLAB object, which can only be listed.

    The format of such objects is undocumented.

    Parameters
    ----------
    file, name
        The file, and the object's name in it.
    kind
        Its MATLAB class.

    Returns
    -------
    Variable
        An empty variable, whose remark tells the user how to save the object instead.
    """
    remark = f"a MATLAB {kind}, which only MATLAB reads; save it with cellstr or double"
    return Variable.from_array(file, name, np.empty(0), remark)


def matlab_cells(file: File, name: str, cells: list[Array]) -> Variable:
    """Return a variable for a MATLAB cell array, or for a field of a structure array.

    Parameters
    ----------
    file, name
        The file, and the array's name in it.
    cells
        The contents of the cells: names, numbers or arrays of one shape.

    Returns
    -------
    Variable
        The cells stacked along a first axis, or an empty placeholder if they are unlike.
    """
    if cells and all(cell.dtype.kind == "U" and cell.size <= 1 for cell in cells):
        return Variable.from_array(file, name, np.array(["".join(cell.ravel()) for cell in cells]))
    shapes = {cell.squeeze().shape for cell in cells}
    if len(shapes) != 1 or any(cell.dtype.kind not in "biuf" for cell in cells):
        remark = "cells or structures of unlike contents; join them into one array with cat"
        return Variable.from_array(file, name, np.empty(0), remark)
    values = np.array([cell.squeeze() for cell in cells])
    remark = f"{len(cells):,} cells of {shape_text(values.shape[1:])}, taken as a sample each"
    return Variable.from_array(file, name, values, remark if values.ndim > 2 else "")
