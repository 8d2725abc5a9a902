"""Which reader a file goes to. Each format's library is imported only when it is needed."""

import re
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from crdask.arrays import Texts
from crdask.errors import InputError
from crdask.readers.arrayfiles.containers import read_variables
from crdask.readers.arrayfiles.pairing import label_vector
from crdask.readers.arrayfiles.variables import Variable
from crdask.readers.files import IMAGE_SUFFIXES, File
from crdask.readers.request import Part, Parts, Request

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
_LIBSVM_LINE = re.compile(
    rb"(?m)(^|\r)[ \t]*([^\s,;:#]+[ \t]+)?(qid:\d+[ \t]+)?\d+:[^\s,;:]+(\s|$)"
)


def format_of(file: File) -> str:
    """By the first bytes where the format has a signature, and otherwise by the name."""
    if file.is_folder():
        is_zarr = any((file / key).is_file() for key in ("zarr.json", ".zarray", ".zgroup"))
        return "zarr" if is_zarr else "folder"
    file.check_is_data()
    head, suffix = file.head(), file.suffix
    for suffixes, mend in _UNREAD.items():
        if suffix in suffixes:
            raise InputError(f"{file}: {suffix} files are not read; {mend}")
    signed = (name for name, signature in _SIGNATURES.items() if re.match(signature, head))
    named = (name for name, suffixes in _SUFFIXES.items() if suffix in suffixes)
    return next(signed, None) or next(named, "text")


def array_variables(file: File, kind: str) -> list[Variable] | None:
    """None if this is not a format of named arrays."""
    if kind not in _ARRAY_MODULES:
        return None
    module = import_module(f"crdask.readers.arrayfiles.{_ARRAY_MODULES[kind]}")
    variables: list[Variable] = getattr(module, f"{kind}_variables")(file)
    return variables


def tables(
    file: File, kind: str, request: Request, text: bytes | None = None
) -> dict[Part, "Table"]:
    if kind == "parquet":
        from crdask.readers.tables.frames import parquet_table

        return {request.part: parquet_table(file, request)}
    if kind == "workbook":
        from crdask.readers.tables.workbook import workbook_tables

        return workbook_tables(file, request)
    if kind != "text":
        raise InputError(f"{file} is no table or file of arrays; give a .csv, .npy or .mat file")
    from crdask.readers.tables.delimited import delimited_table

    return {request.part: delimited_table(file, text or _text(file, request), request)}


def read_file(file: File, request: Request) -> Parts:
    kind = format_of(file)
    if (variables := array_variables(file, kind)) is not None:
        return read_variables(file, variables, request, partial(_label_variables, kind, variables))
    if kind in ("folder", "image"):
        from crdask.readers.images import read_folder, read_single

        return (
            read_folder(file, request) if kind == "folder" else {"test": read_single(file, request)}
        )
    text = _text(file, request) if kind == "text" else None
    if text and file.suffix not in (".csv", ".tsv") and _LIBSVM_LINE.search(text, 0, 2**16):
        from crdask.readers.libsvm import read_libsvm

        samples = read_libsvm(file, text, request)
        if request.label_file:
            samples = replace(samples, labels=read_labels(request, samples.rows.shape[0], None))
        return {request.part: samples}
    return _table_parts(tables(file, kind, request, text), request)


def read_labels(request: Request, n_samples: int, ids: Texts | None) -> Texts:
    """The labels of a table's, a folder's or a LIBSVM file's samples, from the label file."""
    file = File.at(request.label_file or "", request.options.size_limit)
    return label_vector(file, _read_label_file(file, request, {n_samples}, ids), n_samples, request)


def _text(file: File, request: Request) -> bytes:
    from crdask.readers.text import read_text

    return read_text(file, request.options.encoding)


def _table_parts(found: dict[Part, "Table"], request: Request) -> Parts:
    from crdask.readers.tables.reading import read_table

    parts = read_table(found.pop(request.part), request)
    for part in found.keys() - request.elsewhere:
        parts |= read_table(found[part], request.for_part(part, parts["train"].layout))
    return parts


def _label_variables(kind: str, held: list[Variable], request: Request) -> list[Variable]:
    """What the label file adds to the variables `held` by the samples' own file."""
    file = source = held[0].file
    if request.label_file:
        file = File.at(request.label_file, source.limit)
    elif request.labelled and kind == "idx":
        from crdask.readers.arrayfiles.idx import labels_beside

        file = labels_beside(source) or source
    lengths = {length for variable in held for length in variable.shape}
    return [] if file.path == source.path else _read_label_file(file, request, lengths, None)


def _read_label_file(
    file: File, request: Request, lengths: set[int], ids: Texts | None
) -> list[Variable]:
    kind = format_of(file)
    if (variables := array_variables(file, kind)) is not None:
        return variables
    if kind == "image":
        from crdask.readers.images import read_map

        return [Variable.holding(file, "labels", read_map(file))]
    from crdask.readers.tables.label_files import table_labels

    # The flags for the samples' table need not suit this one.
    text = _text(file, request) if kind == "text" else None
    separator = "tab" if text and _one_label_per_line(text) else None
    plain = request.with_options(header="auto", separator=separator, sheet=None)
    table = tables(file, kind, plain, text)[request.part]
    return [Variable.holding(file, "labels", table_labels(table, request, lengths, ids))]


def _one_label_per_line(text: bytes) -> bool:
    """Whether its spaces belong to names such as `big cat`, and separate nothing."""
    return (
        not re.search(rb"[,;\t|]|\d +\S|\S +\d", text[: 2**16])
        and len(text.strip().splitlines()) > 1
    )
