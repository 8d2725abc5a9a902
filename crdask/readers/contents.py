"""The arrays, tables or labels that a file holds, whatever its format.

A format's reader is imported by name when it is first needed, and its library with it.
"""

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

# Each format's reader, as module:function in `arrays.formats` or in `tables.formats`.
_ARRAY_READERS = {
    "npy": "flat:npy_variables",
    "npz": "flat:npz_variables",
    "idx": "flat:idx_variables",
    "market": "flat:market_variables",
    "matlab": "matlab:matlab_variables",
    "hdf5": "hdf5:hdf5_variables",
    "zarr": "zarr:zarr_variables",
    "image": "rasters:raster_variables",
    "envi": "rasters:raster_variables",
}
_TABLE_READERS = {
    "text": "delimited:delimited_table",
    "parquet": "typed:parquet_table",
    "arff": "typed:arff_table",
    "workbook": "workbook:workbook_tables",
}


def array_variables(file: File, file_format: str) -> list[Variable] | None:
    """Return the named arrays in `file`, or None if `file_format` is not a format of arrays."""
    if file_format not in _ARRAY_READERS:
        return None
    read = resolve_name(f"{__package__}.arrays.formats.{_ARRAY_READERS[file_format]}")
    variables: list[Variable] = read(file)
    return variables


def tables(file: File, file_format: str, request: Request) -> dict[Part, "Table"]:
    """Read the tables in a file.

    Parameters
    ----------
    file
        The file to read.
    file_format
        Its format, as `format_of` names it.
    request
        The part that is wanted, and the flags for tables.

    Returns
    -------
    dict
        The table of the requested part, and of any other part that a workbook holds.
    """
    if file_format not in _TABLE_READERS:
        raise InputError(
            f"{file} is neither a table nor a file of arrays. Give a .csv, .npy or .mat file"
        )
    result = resolve_name(f"{__package__}.tables.formats.{_TABLE_READERS[file_format]}")(
        file, request
    )
    return result if isinstance(result, dict) else {request.part: result}


def read_labels(request: Request, n_samples: int, ids: Texts | None) -> Texts:
    """Read the label file of samples that come from a table, a folder or a LIBSVM file.

    Parameters
    ----------
    request
        The part whose label file is read.
    n_samples
        The number of labels that are needed.
    ids
        The samples' IDs, on which a table of labels is joined, or None if they have none.

    Returns
    -------
    ndarray of shape (n_samples,) :: The label of each sample.
    """
    file = File.at(request.label_file or "", request.options.size_limit)
    return label_vector(file, labels_in(file, request, {n_samples}, ids), n_samples, request)


def label_variables(
    file_format: str, variables: list[Variable], request: Request
) -> list[Variable]:
    """Return the labels that lie outside a file of arrays, as further variables.

    They come from the part's label file, from the file beside an IDX file or, with --label-pattern,
    from the samples' IDs.

    Parameters
    ----------
    file_format
        The format of the samples' file.
    variables
        The variables of the samples' file.
    request
        The part whose labels are wanted.

    Returns
    -------
    list of Variable
        The variables to add. It is empty if any labels are in the samples' own file.
    """
    data_file = variables[0].file
    lengths = {
        length for variable in variables if len(variable.shape) > 1 for length in variable.shape
    }
    ids = {
        variable.part or request.part: as_text(variable.values.ravel())
        for variable in variables
        if is_vector(variable.shape)
        and max(variable.shape) in lengths
        and _holds_ids(variable, request)
    }
    label_file = data_file
    if request.label_file:
        label_file = File.at(request.label_file, data_file.limit)
    elif request.labelled and request.options.label_pattern and not request.label:
        return [Variable.from_array(data_file / "IDs", f"{part}_labels", ids[part]) for part in ids]
    elif (request.labelled or request.classes) and file_format == "idx":
        label_file = idx_label_file(data_file) or data_file
    if label_file.path == data_file.path:
        return []
    return labels_in(label_file, request, lengths, ids.get(request.part))


def _holds_ids(variable: Variable, request: Request) -> bool:
    """Return whether --id names this variable or, without that flag, its name suggests IDs."""
    if request.options.id:
        return variable_named(request.options.id, [variable]) is not None
    name = variable.role  # `names` as often names the features
    return is_id(name) and name not in ("", "names") and not mentions_positions(name)


def labels_in(file: File, request: Request, lengths: set[int], ids: Texts | None) -> list[Variable]:
    """Read a label file of any format.

    Parameters
    ----------
    file
        The label file.
    request
        The part whose labels are wanted.
    lengths
        The numbers of samples that there may be. An array's sample axis is not yet known.
    ids
        The samples' IDs, or None if they have none.

    Returns
    -------
    list of Variable
        All variables of a file of arrays, or the one vector of labels that a table gives.
    """
    file_format = format_of(file)
    if (variables := array_variables(file, file_format)) is not None:
        if ids is not None:
            _check_ids(ids, variables, request)
        return variables
    from crdask.readers.tables.label_files import table_labels

    table = label_table(file, file_format, request)
    for note in table.notes:
        logging.getLogger("crdask").info(note)
    return [Variable.from_array(file, "labels", table_labels(table, request, lengths, ids))]


def label_table(file: File, file_format: str, request: Request) -> "Table":
    """Read a label file as a table, without the flags that describe the samples' table.

    Parameters
    ----------
    file
        The label file.
    file_format
        Its format, as `format_of` names it.
    request
        The part whose labels are wanted.

    Returns
    -------
    Table
        All columns of the file.
    """
    separator = "tab" if file_format == "text" and _is_list_of_names(file) else None
    label_request = request.with_options(
        header="auto", separator=separator, sheet=None, orientation="auto"
    )
    return tables(file, file_format, label_request)[request.part]


def label_table_if_any(request: Request) -> "Table | None":
    """Read the label file of a `request` as a table, or return None if it is not one."""
    if not request.label_file:
        return None
    file = File.at(request.label_file, request.options.size_limit)
    file_format = format_of(file)
    return label_table(file, file_format, request) if file_format in _TABLE_READERS else None


def _check_ids(ids: Texts, variables: list[Variable], request: Request) -> None:
    """Refuse a label file whose own IDs are not `ids`, since arrays are paired by position."""
    for variable in variables:
        is_aligned = variable.part in (request.part, None) and prod(variable.shape) == len(ids)
        if not (is_aligned and _holds_ids(variable, request)):
            continue
        listed_ids = as_text(variable.values.ravel())
        if len(set(listed_ids)) == len(ids) and (listed_ids != ids).any():
            raise InputError(
                f"{variable.location} does not list the samples' IDs in their order, so the "
                "labels may belong to other samples. Save the IDs and labels as a table, whose "
                "rows are matched to the samples by ID"
            )


def _is_list_of_names(file: File) -> bool:
    """Return whether a file's spaces belong to labels such as `big cat`, and separate nothing."""
    head = file.head()
    return len(head.strip().splitlines()) > 1 and not re.search(rb"[,;\t|]|[\d.]\S* +\S", head)


def read_matrix(path: str | os.PathLike[str]) -> NDArray[np.float64]:
    """Read a user's own matrix or vector, such as Φ, from the file at `path`.

    The result is the file's one array or table, with the axes that it has there.
    """
    file = File.at(os.fspath(path))
    request = Request(ReadOptions(impute=True))
    file_format = format_of(file)
    variables = array_variables(file, file_format)
    if variables is None:
        from crdask.readers.tables.feature_matrix import feature_matrix

        table = tables(file, file_format, request)["train"]
        values = feature_matrix(
            table, [column for column in table.columns if not column.is_index], request
        )[0]
    else:
        values = check_written(_only_array(file, variables)).values
    if len(not_finite := np.argwhere(~np.isfinite(values))):
        position = ", ".join(str(index + 1) for index in not_finite[0])
        raise InputError(f"{file}: entry ({position}) is empty or not finite; correct it")
    return np.ascontiguousarray(values, dtype=np.float64)


def _only_array(file: File, variables: list[Variable]) -> Variable:
    """Return the file's one matrix or vector. Among several, the one named Phi is taken."""
    arrays = [
        variable
        for variable in variables
        if variable.numeric and len(variable.shape) in (1, 2) and 0 not in variable.shape
    ]
    arrays = [variable for variable in arrays if prod(variable.shape) > 1] or arrays
    arrays = [variable for variable in arrays if variable.name.lower() == "phi"] or arrays
    if len(arrays) != 1:
        raise InputError(
            f"{file} holds {inventory(variables)}, so it is not clear which array is meant. Save "
            "the wanted matrix or vector of real numbers in a file of its own, or name it Phi"
        )
    return arrays[0]
