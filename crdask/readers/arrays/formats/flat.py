"""Formats that hold bare arrays: NumPy's .npy and .npz, MNIST's IDX, and Matrix Market."""

import io
import re
import zipfile
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import IO, Any

import numpy as np

from crdask.arrays import Array, batches
from crdask.errors import InputError
from crdask.phrases import shape_text
from crdask.readers.arrays.axes import with_axes
from crdask.readers.arrays.variables import Variable, check_unchanged
from crdask.readers.files import File

_PICKLED = "pickled objects, which could run code and are never opened"
# Runs of a .npy file that lie this close are read together, since a read costs more than the gap.
MAX_GAP_BYTES = 2**13
READ_BYTES = 2**20
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


@dataclass(frozen=True)
class _Header:
    """The header of a .npy file. `offset` is the number of bytes before the data."""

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
    """Return the one variable of a .npy `file`, which is streamed unless the file is compressed."""
    with file.reading("a .npy file"), file.open() as stream:
        header = _Header.read(stream)
    if header.dtype.hasobject:
        _load(file, header)  # which refuses it
    file.check_holds(header.offset + prod(header.shape) * header.dtype.itemsize)
    name = file.base.partition(".")[0]
    load = partial(_load, file, header)
    read = None if file.packing else partial(_read_block, file, header)
    return [Variable(file, name, header.shape, header.dtype, load, read)]


def npz_variables(file: File) -> list[Variable]:
    """Return the variables of a .npz `file`, or the one sparse matrix that SciPy saved in it."""
    with file.reading("a .npz file"), file.open() as stream, zipfile.ZipFile(stream) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        file.check_size(sum(member.file_size for member in members))
        headers = {m.filename.removesuffix(".npy"): _Header.read(archive.open(m)) for m in members}
    variables = []
    for name, header in headers.items():
        file.check_size(
            prod(header.shape) * header.dtype.itemsize, f"{name} ({shape_text(header.shape)})"
        )
        load = partial(_load, file, header, name)
        remark = _PICKLED if header.dtype.hasobject else ""
        variables.append(Variable(file, name, header.shape, header.dtype, load, remark=remark))
    if {"format", "shape", "data"} <= headers.keys():  # as scipy.sparse.save_npz writes
        return [Variable.from_array(file, "X", _load_sparse(file))]
    return with_axes(variables)


def _load(file: File, header: _Header, member: str = "") -> Any:
    """Load a .npy file, or one `member` of a .npz file. Pickled objects are refused."""
    if header.dtype.hasobject:
        raise InputError(
            f"{file} holds {member or 'its array'} as {_PICKLED}; "
            "save it again after .astype(str) or .astype(float)"
        )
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
    """Read a slice of a .npy file.

    Plain reads are used, not a memory map. They work on S3, and a truncated file then raises an
    error instead of SIGBUS.
    """
    shape = header.shape
    if header.fortran_order:
        shape = shape[::-1]
        axis = len(shape) - 1 - axis
    block = np.empty((*shape[:axis], span.stop - span.start, *shape[axis + 1 :]), header.dtype)
    stride = prod(shape[axis + 1 :]) * header.dtype.itemsize
    runs = block.reshape(prod(shape[:axis]), -1).view(np.uint8)
    run_bytes, period = runs.shape[1], shape[axis] * stride  # a period is from one run to the next
    n_together = max(READ_BYTES // period, 1) if period - run_bytes <= MAX_GAP_BYTES else 1
    stream: Any
    with file.reading("a .npy file"), file.raw() as stream:
        check_unchanged(file, _Header.read(stream), header)
        for part in batches(len(runs), n_together):
            stream.seek(header.offset + part.start * period + span.start * stride)
            _read_runs(stream, runs[part], period)
    return block.T if header.fortran_order else block


def _read_runs(stream: Any, runs: Array, period: int) -> None:
    """Fill `runs`, whose rows of bytes start `period` apart in the `stream`, by a single read."""
    n_runs, run_bytes = runs.shape
    with_gaps = runs if n_runs == 1 else np.empty((n_runs, period), np.uint8)
    n_bytes = (n_runs - 1) * period + run_bytes
    if stream.readinto(with_gaps.reshape(-1)[:n_bytes]) < n_bytes:
        raise EOFError("it ends early")
    if n_runs > 1:
        runs[:] = with_gaps[:, :run_bytes]


def idx_variables(file: File) -> list[Variable]:
    """Return the one variable of an IDX `file`, which holds images or labels."""
    with file.reading("an IDX file"):
        head = file.head()
        shape = tuple(np.frombuffer(head, ">u4", count=head[3], offset=4).tolist())
        file.check_size(prod(shape), f"its header ({shape_text(shape)})")
        values = np.frombuffer(file.read(), _IDX_TYPES[head[2]], offset=4 + 4 * head[3])
        return [
            Variable.from_array(file, "images" if shape[1:] else "labels", values.reshape(shape))
        ]


def idx_label_file(images: File) -> File | None:
    """Return the label file beside an IDX file of `images`, compressed or not, or None.

    For `train-images-idx3-ubyte` it is `train-labels-idx1-ubyte`.
    """
    unpacked = images.base.removesuffix(images.packing)
    base = re.sub(r"idx\d", "idx1", unpacked.replace("images", "labels"))
    candidates = [images.parent / (base + packing) for packing in (images.packing, "", ".gz")]
    return next((file for file in candidates if base != unpacked and file.is_file()), None)


def market_variables(file: File) -> list[Variable]:
    """Return the one variable of a Matrix Market `file`."""
    from scipy.io import mminfo, mmread

    with file.reading("a Matrix Market file"):
        text = file.read()
        file.check_size(16 * mminfo(io.BytesIO(text))[2])
        return [Variable.from_array(file, "matrix", mmread(io.BytesIO(text), spmatrix=False))]
