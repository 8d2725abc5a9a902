"""Which format a file is in, and its arrays or tables. Libraries are imported only when needed."""

import re
from importlib import import_module
from typing import TYPE_CHECKING

from crdask.errors import InputError
from crdask.readers.arrayfiles.variables import Variable
from crdask.readers.files import IMAGE_SUFFIXES, File
from crdask.readers.request import Part, Request

if TYPE_CHECKING:
    from crdask.readers.tables.table import Table

_SUFFIXES = {
    "npy": (".npy",),
    "npz": (".npz",),
    "matlab": (".mat",),
    "hdf5": (".h5", ".hdf5", ".hdf", ".he5"),
    "parquet": (".parquet", ".pq"),
    "workbook": (".xlsx", ".xlsm"),
    "image": IMAGE_SUFFIXES,
}
_SIGNATURES = {
    "npy": rb"\x93NUMPY",
    "matlab": rb"MATLAB \d\.\d MAT-file",
    "hdf5": rb"\x89HDF\r\n",
    "parquet": rb"PAR1\x15",
    "idx": rb"\0\0[\x08-\x0e][\x01-\x04]",
}
# Each array format's module, which has a function named for the format.
_ARRAY_MODULES = {
    "npy": "npy", "npz": "npy", "matlab": "matlab", "hdf5": "hdf5", "zarr": "zarr", "idx": "idx",
}  # fmt: skip
_UNREAD = {
    (".xls", ".ods", ".numbers"): "save it as .xlsx or .csv",
    (".pkl", ".pickle", ".joblib", ".pt", ".pth"): "a pickle could run code; use numpy.savez",
    (".tar", ".tgz", ".7z", ".rar", ".zst"): "unpack it first",
    (".arff", ".json", ".jsonl", ".rds", ".rdata", ".sav", ".dta", ".feather"): "save it as .csv",
}
_LIBSVM_LINE = r"(?m)(^|\r)[ \t]*([^\s,;:#]+[ \t]+)?(qid:\d+[ \t]+)?\d+:[^\s,;:]+(\s+\d+:|\s*$)"


def format_of(file: File) -> str:
    """By the first bytes where the format has a signature, and otherwise by the name."""
    if file.is_folder():
        is_zarr = any((file / key).is_file() for key in ("zarr.json", ".zarray", ".zgroup"))
        return "zarr" if is_zarr else "folder"
    file.check_is_data()
    head, suffix = file.head(2**16), file.suffix
    for suffixes, mend in _UNREAD.items():
        if suffix in suffixes:
            raise InputError(f"{file}: {suffix} files are not read; {mend}")
    signed = (name for name, signature in _SIGNATURES.items() if re.match(signature, head))
    named = (name for name, suffixes in _SUFFIXES.items() if suffix in suffixes)
    return (
        next(signed, None)
        or next(named, None)
        or ("libsvm" if _is_libsvm(head, suffix) else "text")
    )


def array_variables(file: File, kind: str) -> list[Variable] | None:
    """None if this is not a format of named arrays."""
    if kind not in _ARRAY_MODULES:
        return None
    module = import_module(f"crdask.readers.arrayfiles.{_ARRAY_MODULES[kind]}")
    variables: list[Variable] = getattr(module, f"{kind}_variables")(file)
    return variables


def tables(file: File, kind: str, request: Request) -> dict[Part, "Table"]:
    """The table of the part asked for, and of any other that a workbook carries."""
    if kind == "parquet":
        from crdask.readers.tables.frames import parquet_table

        return {request.part: parquet_table(file, request)}
    if kind == "workbook":
        from crdask.readers.tables.workbook import workbook_tables

        return workbook_tables(file, request)
    if kind == "text":
        from crdask.readers.tables.delimited import delimited_table

        return {request.part: delimited_table(file, request)}
    raise InputError(f"{file} is no table or file of arrays; give a .csv, .npy or .mat file")


def _is_libsvm(head: bytes, suffix: str) -> bool:
    # Its syntax is ASCII, which is all that is left of UTF-16 without the zeros and the mark.
    start = head.replace(b"\0", b"").decode("ascii", "ignore")
    return suffix not in (".csv", ".tsv") and bool(re.search(_LIBSVM_LINE, start))
