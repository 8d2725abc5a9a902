"""NumPy's .npy and .npz files."""

import zipfile
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import IO, Any

import numpy as np

from crdask.arrays import Array
from crdask.errors import InputError
from crdask.readers.arrayfiles.variables import Variable, check_unchanged
from crdask.readers.files import File
from crdask.readers.names import by


@dataclass(frozen=True)
class _Header:
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]
    offset: int

    @classmethod
    def read(cls, stream: IO[bytes]) -> "_Header":
        if np.lib.format.read_magic(stream) == (1, 0):
            return cls(*np.lib.format.read_array_header_1_0(stream), stream.tell())
        return cls(*np.lib.format.read_array_header_2_0(stream), stream.tell())


def npy_variables(file: File) -> list[Variable]:
    with file.reading("a .npy file"), file.open() as stream:
        header = _Header.read(stream)
    _refuse_objects(file.name, header)
    file.check_holds(header.offset + prod(header.shape) * header.dtype.itemsize)
    name, read = file.base.partition(".")[0], partial(_read_block, file, header)
    load = partial(_load, file, header)
    return [Variable(file, name, header.shape, header.dtype, load, None if file.packing else read)]


def npz_variables(file: File) -> list[Variable]:
    with file.reading("a .npz file"), file.open() as stream, zipfile.ZipFile(stream) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        file.check_size(sum(member.file_size for member in members))
        headers = {m.filename.removesuffix(".npy"): _Header.read(archive.open(m)) for m in members}
    for name, header in headers.items():
        file.check_size(prod(header.shape) * header.dtype.itemsize, f"{name} ({by(header.shape)})")
    if {"format", "shape", "data"} <= headers.keys():
        return [Variable.holding(file, "X", _load_sparse(file))]
    return [_member(file, name, header) for name, header in headers.items()]


def _member(file: File, name: str, header: _Header) -> Variable:
    load = partial(_load, file, header, name)
    remark = "pickled objects, which are never opened" if header.dtype.hasobject else ""
    return Variable(file, name, header.shape, header.dtype, load, remark=remark)


def _refuse_objects(place: str, header: _Header) -> None:
    if header.dtype.hasobject:
        raise InputError(
            f"{place} holds pickled Python objects, which could run code and are never opened; "
            "save it again after .astype(str) or .astype(float)"
        )


def _load(file: File, header: _Header, member: str = "") -> Any:
    _refuse_objects(f"{file}: {member}", header)
    with file.reading("a NumPy file"), file.open() as stream:
        contents = np.load(stream, allow_pickle=False)
        return contents[member] if member else contents


def _load_sparse(file: File) -> Any:
    from scipy.sparse import load_npz

    with file.reading("a sparse .npz file"), file.open() as stream:
        matrix = load_npz(stream)
        if matrix.format in ("csr", "csc", "bsr"):
            matrix.check_format()
        return matrix


def _read_block(file: File, header: _Header, axis: int, span: slice) -> Array:
    """Reads, not a memory map: these work on S3, and a file cut short is an error, not SIGBUS."""
    shape = header.shape
    if header.fortran_order:
        shape, axis = shape[::-1], len(shape) - 1 - axis
    block = np.empty((*shape[:axis], span.stop - span.start, *shape[axis + 1 :]), header.dtype)
    stride = prod(shape[axis + 1 :]) * header.dtype.itemsize
    stream: Any
    with file.reading("a .npy file"), file.raw() as stream:
        check_unchanged(file, _Header.read(stream), header)
        for at, run in enumerate(block.reshape(prod(shape[:axis]), -1).view(np.uint8)):
            stream.seek(header.offset + (at * shape[axis] + span.start) * stride)
            if stream.readinto(run) < len(run):
                raise EOFError("it ends early")
    return block.T if header.fortran_order else block
