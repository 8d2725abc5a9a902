"""Labels that are kept in a file of their own."""

import logging
import re

from crdask.arrays import Texts
from crdask.readers.arrayfiles.pairing import label_vector, named, part_of, role
from crdask.readers.arrayfiles.variables import Variable
from crdask.readers.contents import array_variables, tables
from crdask.readers.files import File
from crdask.readers.formats import format_of
from crdask.readers.labels import as_text, is_vector
from crdask.readers.names import is_id, mentions_positions
from crdask.readers.request import Request


def read_labels(request: Request, n_samples: int, ids: Texts | None) -> Texts:
    """The labels of a table's, a folder's or a LIBSVM file's samples."""
    file = File.at(request.label_file or "", request.options.size_limit)
    return label_vector(file, _variables(file, request, {n_samples}, ids), n_samples, request)


def label_variables(kind: str, held: list[Variable], request: Request) -> list[Variable]:
    """What the label file adds to the variables `held` by the samples' own file."""
    file = source = held[0].file
    lengths = {length for variable in held if len(variable.shape) > 1 for length in variable.shape}
    ids = {
        part_of(v) or request.part: as_text(v.values.ravel())
        for v in held
        if is_vector(v.shape) and max(v.shape) in lengths and _names_samples(v, request)
    }
    if request.label_file:
        file = File.at(request.label_file, source.limit)
    elif request.labelled and request.options.label_pattern and not request.label:
        return [Variable.holding(source / "IDs", f"{part}_labels", ids[part]) for part in ids]
    elif request.labelled and kind == "idx":
        from crdask.readers.arrayfiles.idx import labels_beside

        file = labels_beside(source) or source
    same = file.path == source.path
    return [] if same else _variables(file, request, lengths, ids.get(request.part))


def _names_samples(variable: Variable, request: Request) -> bool:
    if request.options.id:
        return named(request.options.id, [variable]) is not None
    name = role(variable)  # `names` as often names the features
    return is_id(name) and name not in ("", "names") and not mentions_positions(name)


def _variables(
    file: File, request: Request, lengths: set[int], ids: Texts | None
) -> list[Variable]:
    kind = format_of(file)
    if (variables := array_variables(file, kind)) is not None:
        return variables
    from crdask.readers.tables.label_tables import table_labels

    # The flags that describe the samples' table need not suit this one.
    separator = "tab" if kind == "text" and _is_list_of_names(file) else None
    plain = request.with_options(header="auto", separator=separator, sheet=None, orientation="auto")
    table = tables(file, kind, plain)[request.part]
    for note in table.notes:
        logging.getLogger("crdask").info(note)
    return [Variable.holding(file, "labels", table_labels(table, request, lengths, ids))]


def _is_list_of_names(file: File) -> bool:
    """Whether its spaces belong to labels such as `big cat` or `class 1`, and separate nothing."""
    head = file.head()
    return len(head.strip().splitlines()) > 1 and not re.search(rb"[,;\t|]|[\d.]\S* +\S", head)
