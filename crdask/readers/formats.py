"""Which format a file is in, and its arrays or tables. Libraries are imported only when needed."""

import re
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

from crdask.errors import InputError
from crdask.readers.arrayfiles.variables import Variable
from crdask.readers.files import File
from crdask.readers.request import Part, Request
from crdask.readers.unread import refuse_unread

if TYPE_CHECKING:
    from crdask.readers.tables.table import Table

IMAGE_SUFFIXES = (
    ".pgm", ".ppm", ".pbm", ".pnm", ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif",
    ".webp", ".jfif",
)  # fmt: skip
# By GDAL's names.
_IMAGE_SIGNATURES = {
    "PNG": rb"\x89PNG\r\n",
    "JPEG": rb"\xff\xd8\xff",
    "GTiff": rb"II[*+]\0|MM\0[*+]",
    "GIF": rb"GIF8[79]a",
    "WEBP": rb"(?s)RIFF....WEBP",
    "BMP": rb"(?s)BM....\0\0\0\0",
    "PNM": rb"P[56](\s+(#.*\s+)*\d+){2}\s+(255|65535)\s",
}
_ENVI_SUFFIXES = ("", ".img", ".dat", ".raw", ".bsq", ".bil", ".bip", ".bin", ".envi", ".cube")
_SUFFIXES = {
    "npy": (".npy",),
    "npz": (".npz",),
    "matlab": (".mat",),
    "hdf5": (".h5", ".hdf5", ".hdf", ".he5", ".nc", ".nc4"),
    "parquet": (".parquet", ".pq"),
    "arff": (".arff",),
    "workbook": (".xlsx", ".xlsm"),
    "image": IMAGE_SUFFIXES,
}
_SIGNATURES = {
    "npy": rb"\x93NUMPY",
    "matlab": rb"MATLAB \d\.\d MAT-file",
    "hdf5": rb"\x89HDF\r\n",
    "arff": rb"(?i)(\xef\xbb\xbf)?\s*(%.*+\s++)*+@relation\b",
    "parquet": rb"PAR1\x15",
    "image": b"|".join(_IMAGE_SIGNATURES[name] for name in ("PNG", "JPEG", "GTiff", "GIF")),
    "market": rb"(?i)%%MatrixMarket",
    "idx": rb"\0\0[\x08-\x0e][\x01-\x04]",
}
_ARRAY_READERS = {
    "npy": "npy.npy", "npz": "npy.npz", "matlab": "matlab.matlab", "hdf5": "hdf5.hdf5",
    "zarr": "zarr.zarr", "idx": "idx.idx", "image": "rasters.raster", "envi": "rasters.raster",
    "market": "market.market",
}  # fmt: skip
_LIBSVM_LINE = r"(?m)(^|\r)[ \t]*([^\s,;:#]+[ \t]+)?(qid:\d+[ \t]+)?\d+:[^\s,;:]+(\s+\d+:|\s*$)"


def format_of(file: File) -> str:
    """By the first bytes where the format has a signature, and otherwise by the name."""
    if file.is_folder():
        is_zarr = any((file / key).is_file() for key in ("zarr.json", ".zarray", ".zgroup"))
        return "zarr" if is_zarr else "parquet" if _holds_parquet(file) else "folder"
    if envi_data(file):  # whose bare numbers may start like anything
        return "envi"
    file.check_is_data()
    head, suffix = file.head(2**16), file.suffix
    refuse_unread(file, suffix, head)
    signed = (name for name, signature in _SIGNATURES.items() if re.match(signature, head))
    named = (name for name, suffixes in _SUFFIXES.items() if suffix in suffixes)
    return (
        next(signed, None)
        or next(named, None)
        or ("libsvm" if _is_libsvm(head, suffix) else "text")
    )


def image_format(head: bytes) -> str | None:
    return next((name for name, start in _IMAGE_SIGNATURES.items() if re.match(start, head)), None)


def envi_data(file: File) -> File | None:
    """The file of numbers, if `file` is either half of an ENVI scene."""
    stem, dot, suffix = file.base.rpartition(".") if "." in file.base else (file.base, "", "")
    if dot + suffix.lower() in _ENVI_SUFFIXES:
        headers = {name + end for name in (file.base, stem) for end in (".hdr", ".HDR")}
        is_described = any(_is_envi_header(file.parent / header) for header in headers)
        return file if is_described and not image_format(file.head()) else None
    if suffix.lower() != "hdr" or not _is_envi_header(file):
        return None
    case = str.upper if suffix.isupper() else str.lower
    found = [d for end in _ENVI_SUFFIXES if (d := file.parent / (stem + case(end))).is_file()]
    if len(found) != 1:
        beside = " and ".join(data.base for data in found) or f"no {stem}.img"
        raise InputError(f"{file} is an ENVI header with {beside} beside it; give the data's file")
    return found[0]


def array_variables(file: File, kind: str) -> list[Variable] | None:
    """None if this is not a format of named arrays."""
    if kind not in _ARRAY_READERS:
        return None
    module, name = _ARRAY_READERS[kind].split(".")
    reader = getattr(import_module(f"crdask.readers.arrayfiles.{module}"), f"{name}_variables")
    variables: list[Variable] = reader(file)
    return variables


def tables(file: File, kind: str, request: Request) -> dict[Part, "Table"]:
    """The table of the part asked for, and of any other that a workbook carries."""
    if kind == "parquet":
        from crdask.readers.tables.frames import parquet_table

        return {request.part: parquet_table(file, request)}
    if kind == "arff":
        from crdask.readers.tables.arff import arff_table

        return {request.part: arff_table(file, request)}
    if kind == "workbook":
        from crdask.readers.tables.workbook import workbook_tables

        return workbook_tables(file, request)
    if kind == "text":
        from crdask.readers.tables.delimited import delimited_table

        return {request.part: delimited_table(file, request)}
    raise InputError(f"{file} is no table or file of arrays; give a .csv, .npy or .mat file")


def _is_envi_header(file: File) -> bool:
    with suppress(InputError):  # S3 refuses one who may not list it a file that is absent
        return file.head().startswith(b"ENVI")
    return False


def _holds_parquet(folder: File) -> bool:
    paths = [path for path in folder.contents() if not re.search(r"(^|/)[._]", path)]
    return bool(paths) and all((folder / path).head(4) == b"PAR1" for path in paths)


def _is_libsvm(head: bytes, suffix: str) -> bool:
    # Its syntax is ASCII, which is all that is left of UTF-16 without the zeros and the mark.
    start = head.replace(b"\0", b"").decode("ascii", "ignore")
    return suffix not in (".csv", ".tsv") and bool(re.search(_LIBSVM_LINE, start))
