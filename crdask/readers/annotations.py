"""What a label file, or a file of arrays, says of each sample beside its label."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from crdask.arrays import Array
from crdask.errors import InputError
from crdask.readers import names
from crdask.readers.arrays.variables import Variable
from crdask.readers.contents import array_variables, label_table
from crdask.readers.files import File
from crdask.readers.formats import format_of
from crdask.readers.labels import as_text, is_vector, is_whole
from crdask.readers.options import Request
from crdask.readers.samples import Annotation, FileSamples

if TYPE_CHECKING:
    from crdask.readers.tables.table import Table

_MOST_COLUMNS = 100  # a wider table with no header is a map, or a row of labels


@dataclass(frozen=True)
class LabelFile:
    """A part's label file, which is a table or holds variables."""

    file: File
    table: "Table | None" = None
    variables: tuple[Variable, ...] = ()

    @classmethod
    def of(cls, request: Request) -> "LabelFile | None":
        """Return the part's label file, if it has one that may hold more than labels."""
        if not request.label_file:
            return None
        file = File.at(request.label_file, request.options.size_limit)
        if (kind := format_of(file)) in ("image", "envi", "npy", "idx"):
            return None
        if (variables := array_variables(file, kind)) is not None:
            return cls(file, variables=tuple(variables))
        table = label_table(file, kind, request)
        is_narrow = table.headed or len(table.columns) <= _MOST_COLUMNS
        return cls(file, table) if is_narrow and len(table.columns) > 1 else None

    def names_of(self, wanted: str) -> list[str]:
        """Return the columns or variables that a flag's value means."""
        if self.table:
            return [column.name for column in self.table.select(wanted)]
        return [_name_of(each) for each in self.variables if wanted in (each.name, _name_of(each))]

    def hidden_from(self, request: Request, has_column: Callable[[str], object]) -> Request:
        """Return the request without the flags that speak only of this file.

        has_column : whether the samples' own file has something of a given name.
        """

        def is_own(wanted: str) -> bool:
            return bool(has_column(wanted) or not self.names_of(wanted))

        options = request.options
        changes = {
            "group": options.group if options.group and is_own(options.group) else None,
            "ignore": tuple(filter(is_own, options.ignore)),
            "keep": tuple(each for each in options.keep if is_own(each) or each == request.label),
        }
        return replace(request, options=options.model_copy(update=changes))

    def added_to(self, samples: FileSamples, request: Request, own: Request) -> FileSamples:
        """Return the samples with this file's columns, and the groups that --group names in it.

        own : the request as `hidden_from` left it.
        """
        options = request.options
        found = self._columns(samples) if self.table else of_variables(self.variables, samples, own)
        if options.group and not own.options.group:
            wanted = self.names_of(options.group)
            groups = next((each.values for each in found if each.name in wanted), None)
            samples = replace(samples, subjects=None if groups is None else _as_names(groups))
        settled = {
            name for each in (*options.keep, *options.ignore) for name in self.names_of(each)
        }
        return _annotated(samples, found, self.file.name, settled)

    def _columns(self, samples: FileSamples) -> list[Annotation]:
        from crdask.readers.tables.label_columns import joined_rows
        from crdask.readers.tables.leaks import annotation_of

        assert self.table is not None
        rows = None
        # The labels are joined already, so IDs that do not join mean that it was done by order.
        with suppress(InputError):
            if samples.ids is not None:
                rows = joined_rows(self.table, samples.ids, gaps=False)[1]
        if rows is None:
            rows = _positions(samples, len(self.table.lines))
        if rows is None:
            return []
        return [annotation_of(column).at(rows) for column in self.table.columns]


def of_variables(
    variables: tuple[Variable, ...] | list[Variable], samples: FileSamples, request: Request
) -> list[Annotation]:
    """Return the vectors of names or whole numbers that have an entry for each sample."""
    found = []
    for variable in variables:
        if not is_vector(variable.shape) or variable.part not in (request.part, None):
            continue
        rows = _positions(samples, prod(variable.shape))
        if rows is None or variable.dtype == object or names.mentions_label(variable.role):
            continue
        values, name = variable.values.ravel()[rows], _name_of(variable)
        is_id = names.is_id(variable.role) or names.is_subject(variable.role)
        if is_id or not variable.numeric:
            found.append(Annotation(name, as_text(values), is_id and bool(variable.role)))
        elif is_whole(values):
            found.append(Annotation(name, values))
    return found


def with_variables(
    samples: FileSamples, variables: list[Variable], request: Request
) -> FileSamples:
    """Return the samples with the other vectors in their file of arrays as annotations."""
    options = request.options
    if not request.labelled or samples.schema.scene or options.group:
        return samples
    found = of_variables(variables, samples, request)
    return _annotated(samples, found, samples.source, {*options.keep, *options.ignore})


def _annotated(
    samples: FileSamples, found: list[Annotation], source: str, settled: set[str]
) -> FileSamples:
    """Add the annotations that are new. Those that flags have `settled` name no subjects."""
    known = {each.name for each in samples.annotations}
    found = [each for each in found if each.name not in known]
    found = [replace(each, source=source, is_settled=each.name in settled) for each in found]
    return replace(samples, annotations=(*samples.annotations, *found))


def _name_of(variable: Variable) -> str:
    """Return a name that is the same in every part: `tree` for `tree_train` and `tree_test`."""
    return variable.role if variable.part else variable.name


def _positions(samples: FileSamples, length: int) -> Array | None:
    """Return where the samples are in a list of this length that follows their file's order."""
    if samples.origin is None:
        return np.arange(length) if length == samples.values.shape[0] else None
    return samples.origin.rows if length == samples.origin.n_rows else None


def _as_names(values: Array) -> Array:
    return values if values.dtype.kind == "U" else as_text(values)
