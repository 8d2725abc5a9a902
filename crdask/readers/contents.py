"""What a file holds: arrays or tables, labels or a matrix. Libraries are imported when needed."""

import logging
import os
import re
from math import prod
from pkgutil import resolve_name
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from crdask.arrays import Texts
from crdask.errors import InputError
from crdask.readers.arrays.formats.flat import idx_label_file
from crdask.readers.arrays.label_search import label_vector
from crdask.readers.arrays.unwritten import check_written
from crdask.readers.arrays.variables import Variable, inventory, variable_named
from crdask.readers.files import File
from crdask.readers.formats import format_of
from crdask.readers.labels import as_text, is_vector
from crdask.readers.names import Part, is_id, mentions_positions
from crdask.readers.options import ReadOptions, Request

if TYPE_CHECKING:
    from crdask.readers.tables.table import Table

_ARRAYS = {
    "npy": "flat:npy", "npz": "flat:npz", "idx": "flat:idx", "market": "flat:market",
    "matlab": "matlab:matlab", "hdf5": "hdf5:hdf5", "zarr": "zarr:zarr",
    "image": "rasters:raster", "envi": "rasters:raster",
}  # fmt: skip
_TABLES = {
    "text": "delimited:delimited_table",
    "parquet": "typed:parquet_table",
    "arff": "typed:arff_table",
    "workbook": "workbook:workbook_tables",
}


def array_variables(file: File, kind: str) -> list[Variable] | None:
    """None if this is not a format of named arrays."""
    reader = kind in _ARRAYS and resolve_name(
        f"{__package__}.arrays.formats.{_ARRAYS[kind]}_variables"
    )
    return reader(file) if reader else None


def tables(file: File, kind: str, request: Request) -> dict[Part, "Table"]:
    """The table of the part asked for, and of any other that a workbook carries."""
    if kind not in _TABLES:
        raise InputError(f"{file} is no table or file of arrays; give a .csv, .npy or .mat file")
    found = resolve_name(f"{__package__}.tables.formats.{_TABLES[kind]}")(file, request)
    return found if isinstance(found, dict) else {request.part: found}


def read_labels(request: Request, n_samples: int, ids: Texts | None) -> Texts:
    """The labels of a table's, a folder's or a LIBSVM file's samples."""
    file = File.at(request.label_file or "", request.options.size_limit)
    return label_vector(file, labels_in(file, request, {n_samples}, ids), n_samples, request)


def label_variables(kind: str, held: list[Variable], request: Request) -> list[Variable]:
    """What the label file adds to the variables `as_format` by the samples' own file."""
    file = source = held[0].file
    lengths = {length for variable in held if len(variable.shape) > 1 for length in variable.shape}
    ids = {
        v.part or request.part: as_text(v.values.ravel())
        for v in held
        if is_vector(v.shape) and max(v.shape) in lengths and _names_samples(v, request)
    }
    if request.label_file:
        file = File.at(request.label_file, source.limit)
    elif request.labelled and request.options.label_pattern and not request.label:
        return [Variable.holding(source / "IDs", f"{part}_labels", ids[part]) for part in ids]
    elif (request.labelled or request.classes) and kind == "idx":
        file = idx_label_file(source) or source
    same = file.path == source.path
    return [] if same else labels_in(file, request, lengths, ids.get(request.part))


def _names_samples(variable: Variable, request: Request) -> bool:
    if request.options.id:
        return variable_named(request.options.id, [variable]) is not None
    name = variable.role  # `names` as often names the features
    return is_id(name) and name not in ("", "names") and not mentions_positions(name)


def labels_in(file: File, request: Request, lengths: set[int], ids: Texts | None) -> list[Variable]:
    """What a label file holds, for samples of one of these numbers and with these IDs."""
    kind = format_of(file)
    if (variables := array_variables(file, kind)) is not None:
        return variables if ids is None else _checked_against(ids, variables, request)
    from crdask.readers.tables.label_columns import table_labels

    table = label_table(file, kind, request)
    for note in table.notes:
        logging.getLogger("crdask").info(note)
    return [Variable.holding(file, "labels", table_labels(table, request, lengths, ids))]


def label_table(file: File, kind: str, request: Request) -> "Table":
    """Return a label file's table, which the flags for the samples' table need not suit."""
    separator = "tab" if kind == "text" and _is_list_of_names(file) else None
    plain = request.with_options(header="auto", separator=separator, sheet=None, orientation="auto")
    return tables(file, kind, plain)[request.part]


def _checked_against(ids: Texts, variables: list[Variable], request: Request) -> list[Variable]:
    """Arrays are paired by position, so any IDs beside their labels must be the samples'."""
    own = [v for v in variables if v.part in (request.part, None) and prod(v.shape) == len(ids)]
    for listed in (variable for variable in own if _names_samples(variable, request)):
        theirs = as_text(listed.values.ravel())
        if len(set(theirs)) == len(ids) and (theirs != ids).any():
            raise InputError(
                f"{listed.place} does not list the samples' IDs in their order; save the IDs and "
                "labels as a table, which is joined on them"
            )
    return variables


def _is_list_of_names(file: File) -> bool:
    """Whether its spaces belong to labels such as `big cat` or `class 1`, and separate nothing."""
    head = file.head()
    return len(head.strip().splitlines()) > 1 and not re.search(rb"[,;\t|]|[\d.]\S* +\S", head)


def read_matrix(path: str | os.PathLike[str]) -> NDArray[np.float64]:
    """A user's own matrix or vector, such as Φ: the file's one array, with the axes it has."""
    file, request = File.at(os.fspath(path)), Request(ReadOptions(impute=True))
    if (variables := array_variables(file, kind := format_of(file))) is None:
        from crdask.readers.tables.reading import matrix

        table = tables(file, kind, request)["train"]
        values = matrix(table, [c for c in table.columns if not c.is_index], request)[0]
    else:
        values = check_written(_only_array(file, variables)).values
    if len(faults := np.argwhere(~np.isfinite(values))):
        position = ", ".join(str(at + 1) for at in faults[0])
        raise InputError(f"{file}: entry ({position}) is empty or not finite; correct it")
    return np.ascontiguousarray(values, dtype=np.float64)


def _only_array(file: File, variables: list[Variable]) -> Variable:
    arrays = [v for v in variables if v.numeric and len(v.shape) in (1, 2) and 0 not in v.shape]
    arrays = [variable for variable in arrays if prod(variable.shape) > 1] or arrays
    arrays = [variable for variable in arrays if variable.name.lower() == "phi"] or arrays
    if len(arrays) != 1:
        raise InputError(
            f"{file} holds {inventory(variables)}; save the one matrix or vector of real numbers "
            "alone, or name it Phi"
        )
    return arrays[0]
