"""A user's own matrix or vector, such as Φ or a set of weights."""

import os
from math import prod

import numpy as np
from numpy.typing import NDArray

from crdask.arrays import Array
from crdask.errors import InputError
from crdask.readers.arrayfiles.pairing import inventory
from crdask.readers.arrayfiles.unwritten import check_written
from crdask.readers.arrayfiles.variables import Variable
from crdask.readers.contents import array_variables, tables
from crdask.readers.files import File
from crdask.readers.formats import format_of
from crdask.readers.options import ReadOptions
from crdask.readers.request import Request


def read_matrix(path: str | os.PathLike[str]) -> NDArray[np.float64]:
    """The file's one array, with the one or two axes it was saved with."""
    file = File.at(os.fspath(path))
    kind = format_of(file)
    variables = array_variables(file, kind)
    values = _from_table(file, kind) if variables is None else _only_array(file, variables)
    if len(faults := np.argwhere(~np.isfinite(values))):
        position = ", ".join(str(at + 1) for at in faults[0])
        raise InputError(f"{file}: entry ({position}) is empty or not finite; correct it")
    return np.ascontiguousarray(values, dtype=np.float64)


def _only_array(file: File, variables: list[Variable]) -> Array:
    arrays = [v for v in variables if v.numeric and len(v.shape) in (1, 2) and 0 not in v.shape]
    arrays = [variable for variable in arrays if prod(variable.shape) > 1] or arrays
    arrays = [variable for variable in arrays if variable.name.lower() == "phi"] or arrays
    if len(arrays) != 1:
        raise InputError(
            f"{file} holds {inventory(variables)}; save the one matrix or vector of real numbers "
            "alone, or name it Phi"
        )
    check_written(arrays[0])
    return arrays[0].values


def _from_table(file: File, kind: str) -> Array:
    from crdask.readers.tables.features import matrix

    table = tables(file, kind, Request(ReadOptions()))["train"]
    columns = [column for column in table.columns if not column.is_index]
    return matrix(table, columns, Request(ReadOptions(impute=True)))[0]
