"""What a label file, or a file of arrays, says of each sample beside its label."""

from collections.abc import Callable, Iterable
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
        """Return the label file of the part in `request`, if it may hold more than labels."""
        if not request.label_file:
            return None
        file = File.at(request.label_file, request.options.size_limit)
        kind = format_of(file)
        if kind in ("image", "envi", "npy", "idx"):
            return None
        if (variables := array_variables(file, kind)) is not None:
            return cls(file, variables=tuple(variables))
        table = label_table(file, kind, request)
        is_narrow = table.has_header or len(table.columns) <= _MOST_COLUMNS
        return cls(file, table) if is_narrow and len(table.columns) > 1 else None

    def names_of(self, wanted: str) -> list[str]:
        """Return the names of the columns or variables that `wanted`, a flag's value, means."""
        if self.table:
            return [column.name for column in self.table.select(wanted)]
        return [
            _name_of(variable)
            for variable in self.variables
            if wanted in (variable.name, _name_of(variable))
        ]

    def hidden_from(self, request: Request, has_column: Callable[[str], object]) -> Request:
        """Return `request` without the flags that speak only of this file.

        `has_column` says whether the samples' own file has something of a given name.
        """

        def is_for_samples(wanted: str) -> bool:
            return bool(has_column(wanted) or not self.names_of(wanted))

        options = request.options
        changes = {
            "group": options.group if options.group and is_for_samples(options.group) else None,
            "ignore": tuple(filter(is_for_samples, options.ignore)),
            "keep": tuple(
                name for name in options.keep if is_for_samples(name) or name == request.label
            ),
        }
        return replace(request, options=options.model_copy(update=changes))

    def added_to(
        self, samples: FileSamples, request: Request, sample_request: Request
    ) -> FileSamples:
        """Return the samples with this file's columns, and the subjects that --group names in it.

        Parameters
        ----------
        samples
            The samples that this file labels.
        request
            The request with all of its flags.
        sample_request
            The request as `hidden_from` left it.
        """
        options = request.options
        if self.table:
            annotations = self._columns(samples, gaps=request.grouped)
        else:
            annotations = _variable_annotations(self.variables, samples, sample_request)
        if options.group and not sample_request.options.group:
            wanted = self.names_of(options.group)
            named = [column.values for column in annotations if column.name in wanted]
            samples = replace(samples, subjects=_as_names(named[0]) if named else None)
        flagged = (*options.keep, *options.ignore)
        settled = {name for value in flagged for name in self.names_of(value)}
        return _annotated(samples, annotations, self.file.name, settled)

    def _columns(self, samples: FileSamples, gaps: bool) -> list[Annotation]:
        """Return the table's columns in the samples' order, or none if they cannot be joined."""
        from crdask.readers.tables.label_files import joined_rows
        from crdask.readers.tables.leaks import as_annotation

        assert self.table is not None
        rows = None
        # The labels are joined already, so IDs that do not join mean that it was done by order.
        with suppress(InputError):
            if samples.ids is not None:
                rows = joined_rows(self.table, samples.ids, gaps)[1]
        if rows is None:
            rows = _positions(samples, len(self.table.lines))
        if rows is None or (rows < 0).any():
            return []
        return [as_annotation(column).take(rows) for column in self.table.columns]


def _variable_annotations(
    variables: Iterable[Variable], samples: FileSamples, request: Request
) -> list[Annotation]:
    """Return the vectors of names or whole numbers that have an entry for each sample."""
    annotations = []
    for variable in variables:
        if not is_vector(variable.shape) or variable.part not in (request.part, None):
            continue
        rows = _positions(samples, prod(variable.shape))
        if rows is None or variable.dtype == object or names.mentions_label(variable.role):
            continue
        values = variable.values.ravel()[rows]
        name = _name_of(variable)
        is_id = names.is_id(variable.role) or names.is_subject(variable.role)
        if is_id or not variable.numeric:
            annotations.append(Annotation(name, as_text(values), is_id and bool(variable.role)))
        elif is_whole(values):
            annotations.append(Annotation(name, values))
    return annotations


def with_variables(
    samples: FileSamples, variables: list[Variable], request: Request
) -> FileSamples:
    """Return the samples with the other vectors in their file of arrays as annotations.

    Parameters
    ----------
    samples
        The samples that were read from the file.
    variables
        All of the file's variables.
    request
        What is being read. Annotations are needed only to find subjects with no --group.
    """
    options = request.options
    if not request.needs_subjects or samples.schema.scene or options.group:
        return samples
    annotations = _variable_annotations(variables, samples, request)
    return _annotated(samples, annotations, samples.source, {*options.keep, *options.ignore})


def _annotated(
    samples: FileSamples, annotations: list[Annotation], source: str, settled: set[str]
) -> FileSamples:
    """Add the annotations that are new. Those that flags have `settled` name no subjects."""
    old_names = {annotation.name for annotation in samples.annotations}
    new = [
        replace(annotation, source=source, is_settled=annotation.name in settled)
        for annotation in annotations
        if annotation.name not in old_names
    ]
    return replace(samples, annotations=(*samples.annotations, *new))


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
