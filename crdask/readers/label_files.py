"""Labels that are kept in a file of their own."""

import re

from crdask.arrays import Texts
from crdask.readers.arrayfiles.pairing import label_vector
from crdask.readers.arrayfiles.variables import Variable
from crdask.readers.files import File
from crdask.readers.formats import array_variables, format_of, tables
from crdask.readers.request import Request


def read_labels(request: Request, n_samples: int, ids: Texts | None) -> Texts:
    """The labels of a table's, a folder's or a LIBSVM file's samples."""
    file = File.at(request.label_file or "", request.options.size_limit)
    return label_vector(file, _variables(file, request, {n_samples}, ids), n_samples, request)


def label_variables(kind: str, held: list[Variable], request: Request) -> list[Variable]:
    """What the label file adds to the variables `held` by the samples' own file."""
    file = source = held[0].file
    if request.label_file:
        file = File.at(request.label_file, source.limit)
    elif request.labelled and kind == "idx":
        from crdask.readers.arrayfiles.idx import labels_beside

        file = labels_beside(source) or source
    lengths = {length for variable in held for length in variable.shape}
    return [] if file.path == source.path else _variables(file, request, lengths, None)


def _variables(
    file: File, request: Request, lengths: set[int], ids: Texts | None
) -> list[Variable]:
    kind = format_of(file)
    if (variables := array_variables(file, kind)) is not None:
        return variables
    from crdask.readers.tables.label_tables import table_labels

    # The flags that describe the samples' table need not suit this one.
    separator = "tab" if kind == "text" and _is_list_of_names(file) else None
    plain = request.with_options(header="auto", separator=separator, sheet=None)
    table = tables(file, kind, plain)[request.part]
    return [Variable.holding(file, "labels", table_labels(table, request, lengths, ids))]


def _is_list_of_names(file: File) -> bool:
    """Whether its spaces belong to labels such as `big cat` or `class 1`, and separate nothing."""
    head = file.head()
    return len(head.strip().splitlines()) > 1 and not re.search(rb"[,;\t|]|[\d.]\S* +\S", head)
