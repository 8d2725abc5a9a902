"""MATLAB files: v4 to v7 through SciPy, and v7.3 as the HDF5 that it is."""

import struct
import warnings
import zlib
from collections.abc import Iterator
from contextlib import suppress
from math import prod
from typing import IO, Any

import numpy as np
from scipy.io import loadmat, matlab, whosmat
from scipy.sparse import issparse

from crdask.readers.arrays.axes import with_axes
from crdask.readers.arrays.variables import Variable, matlab_cells, matlab_object
from crdask.readers.files import File

_COMPRESSED = 15  # the type in the tag of a compressed variable
# The bytes that one value of each MATLAB class takes once loaded, where that is not 8.
_ITEM_BYTES = {"logical": 1, "int8": 1, "uint8": 1, "char": 4, "int16": 2, "uint16": 2, "single": 4}


def matlab_variables(file: File) -> list[Variable]:
    """Return the variables of a MATLAB `file`, after checking the size to which it unpacks."""
    with file.reading("a MATLAB file"), file.open() as stream:
        version = matlab.matfile_version(stream)[0]
        if version == 2:  # v7.3
            from crdask.readers.arrays.formats.hdf5 import hdf5_variables

            return hdf5_variables(file)
        file.check_size(_unpacked_bytes(stream) if version else 0)
        file.check_size(_claimed_bytes(stream))
        with warnings.catch_warnings():
            # SciPy gives every object the same name, and warns of it.
            warnings.simplefilter("ignore", matlab.MatReadWarning)
            contents = loadmat(stream, spmatrix=False)
        variables: list[Variable] = []
        for name, value in contents.items():
            if not name.startswith("__"):
                variables += _variables(file, name, value)
        return with_axes(variables)


def _unpacked_bytes(stream: IO[bytes]) -> int:
    """Return a file's unpacked size, from the tag that starts each variable.

    A tag counts all that a structure or a cell holds.
    """
    stream.seek(126)
    tag = struct.Struct("<II" if stream.read(2) == b"IM" else ">II")
    total = 0
    while len(start := stream.read(8)) == 8:
        kind, size = tag.unpack(start)
        end = stream.tell() + size
        if kind == _COMPRESSED:
            size = tag.unpack(zlib.decompressobj().decompress(stream.read(1024), 8))[1]
        total += size
        stream.seek(end)
    return total


def _claimed_bytes(stream: IO[bytes]) -> int:
    """Return the size that the shapes of a file's dense arrays claim, or 0 if it is unknown."""
    # whosmat cannot list a file that holds an object, such as a string array; loadmat can read it.
    with suppress(TypeError):
        dense = (entry for entry in whosmat(stream) if entry[2] != "sparse")
        return sum(prod(map(int, shape)) * _ITEM_BYTES.get(kind, 8) for _, shape, kind in dense)
    return 0


def _variables(file: File, name: str, value: Any) -> Iterator[Variable]:
    """Yield the variables in one MATLAB value. A structure's fields are named as `data/X`."""
    if issparse(value):
        if value.format == "csc":
            value.check_format()
        yield Variable.from_array(file, name, value)
    elif type(value) is not np.ndarray:
        is_named = isinstance(value, matlab.MatlabOpaque) and "s0" in (value.dtype.names or ())
        yield matlab_object(file, value["s0"].item().decode() if is_named else name, "object")
    elif value.dtype.names:
        for field in value.dtype.names:
            inner = value[field].item() if value.size == 1 else value[field]
            yield from _variables(file, f"{name}/{field}", inner)
    elif value.dtype.hasobject:
        yield matlab_cells(file, name, [np.asarray(cell) for cell in value.ravel("F")])
    else:
        yield Variable.from_array(file, name, value)
