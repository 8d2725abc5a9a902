"""A file's arrays or tables. Each format's library is imported only when it is needed."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from crdask.errors import InputError
from crdask.readers.arrayfiles.variables import Variable
from crdask.readers.files import File
from crdask.readers.request import Part, Request

if TYPE_CHECKING:
    from crdask.readers.tables.table import Table

_ARRAYS = {
    "npy": "npy:npy", "npz": "npy:npz", "idx": "idx:idx", "market": "market:market",
    "matlab": "matlab:matlab", "hdf5": "hdf5:hdf5", "zarr": "zarr:zarr",
    "image": "rasters:raster", "envi": "rasters:raster",
}  # fmt: skip
_TABLES = {
    "text": "delimited:delimited_table",
    "parquet": "frames:parquet_table",
    "arff": "arff:arff_table",
    "workbook": "workbook:workbook_tables",
}


def array_variables(file: File, kind: str) -> list[Variable] | None:
    """None if this is not a format of named arrays."""
    reader = kind in _ARRAYS and resolve_name(f"{__package__}.arrayfiles.{_ARRAYS[kind]}_variables")
    return reader(file) if reader else None


def tables(file: File, kind: str, request: Request) -> dict[Part, "Table"]:
    """The table of the part asked for, and of any other that a workbook carries."""
    if kind not in _TABLES:
        raise InputError(f"{file} is no table or file of arrays; give a .csv, .npy or .mat file")
    found = resolve_name(f"{__package__}.tables.{_TABLES[kind]}")(file, request)
    return found if isinstance(found, dict) else {request.part: found}
