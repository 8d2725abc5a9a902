"""A file that names some samples and has their labels, as `suggest` writes it and a user fills it.

`crdask.outputs.sample_lists` says how it names them.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from crdask.arrays import Bools, Ints, Texts, batches
from crdask.data.sample_set import pixel_positions
from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.outputs.csv_files import as_written
from crdask.outputs.sample_lists import (
    FINGERPRINT,
    FINGERPRINT_PATTERN,
    ID,
    LABEL,
    ROW,
    fingerprint_numbers,
    fingerprints,
)
from crdask.phrases import counted
from crdask.readers.contents import label_table_if_any
from crdask.readers.options import ReadOptions, Request
from crdask.readers.rows import BLOCK_BYTES, SparseRows, scattered_rows, sparse_rows
from crdask.readers.samples import FileSamples
from crdask.readers.tables.numbers import MISSING
from crdask.readers.tables.table import Column, Table
from crdask.readers.unlabelled import are_unlabelled

NO_ROW = -1


@dataclass(frozen=True, eq=False)
class SampleList:
    """The lines of such a file. An empty cell is "", and so is every cell of a missing column.

    Attributes
    ----------
    source
        The file, as messages name it.
    lines : (n_lines,)
        Each line's number in the file.
    rows : (n_lines,)
        The row of the data that each line names, or NO_ROW.
    ids, fingerprints, labels : (n_lines,)
    """

    source: str
    lines: Ints
    rows: Ints
    ids: Texts
    fingerprints: Texts
    labels: Texts

    @classmethod
    def read(cls, options: ReadOptions, schema: Schema, classes: list[str]) -> Self | None:
        """Read the --label-file, or return None if there is none or it is no such list.

        Parameters
        ----------
        options
            The reading flags. --label may name another column of labels, and --unlabelled may name
            values that count as empty cells.
        schema, classes
            The model's schema and classes. A label such as `NA` or `?` counts as an empty cell
            unless it is one of the classes.
        """
        table = label_table_if_any(Request(options, "train", schema))
        if table is None or not _is_sample_list(table):
            return None
        label_column = table.select_one(options.label or LABEL, "--label", strict=True)
        listed = cls.of(table, table.find(ID), label_column, classes)
        is_blank = listed.labels == ""
        if options.unlabelled:
            is_blank |= are_unlabelled(_cells(table, label_column), options)
        if is_blank.all():
            raise InputError(
                f"{table.file} has no labels; fill in its column {str(label_column)!r} for the "
                "samples to add, and save it"
            )
        return replace(listed, labels=np.where(is_blank, "", listed.labels))

    @classmethod
    def of(
        cls, table: Table, id_column: Column | None, label_column: Column | None, classes: list[str]
    ) -> Self:
        """Return the lines of a table.

        Parameters
        ----------
        table
        id_column, label_column
            Its columns of IDs and of labels, if it has them.
        classes
            Those of the model.
        """
        rows = np.array([_row_number(text) for text in _cells(table, table.find(ROW)).tolist()])
        sample_fingerprints = np.char.lower(_cells(table, table.find(FINGERPRINT)))
        ids, labels = _cells(table, id_column), labels_in(table, label_column, classes)
        return cls(table.file.name, table.lines, rows, ids, sample_fingerprints, labels)

    def labelled_among(self, data: FileSamples, schema: Schema) -> FileSamples:
        """Return those samples of the `data` that have a label here, in memory and in its order.

        The `schema` is the model's.
        """
        has_label = self.labels != ""
        found = self.rows_in(data, schema, has_label)
        labels = self.labels[has_label]
        rows, first, codes = np.unique(found, return_index=True, return_inverse=True)
        if len(conflicts := np.flatnonzero(labels != labels[first][codes])):
            lines = self.lines[has_label][[first[codes[conflicts[0]]], conflicts[0]]]
            raise InputError(
                f"{self.source}: rows {lines[0]} and {lines[1]} give one sample different labels; "
                "keep one of them"
            )
        samples = replace(
            data.describing(rows, scattered_rows(data.values, rows, schema.sparse)),
            labels=labels[first],
            annotations=tuple(annotation.take(rows) for annotation in data.annotations),
            streamed=False,
        )
        if data.cube is not None and data.positions is None:
            samples = replace(samples, positions=pixel_positions(rows, data.cube))
        if n_empty := int((~has_label).sum()):
            samples = samples.noting(
                f"{self.source}: skipped {counted(n_empty, 'row')} left empty."
            )
        return samples

    def rows_in(self, data: FileSamples, schema: Schema, wanted: Bools) -> Ints:
        """Return the rows in the data of the samples that some lines name.

        Parameters
        ----------
        data
            The samples, which may have gained others or changed their order since.
        schema
            The model's schema, which says whether the samples are held sparse.
        wanted : (n_lines,)
            The lines to look up.

        Raises
        ------
        InputError
            If the data lacks one of those samples, or if a line's ID and row name different
            samples.
        """
        schema = replace(data.schema, n_used=schema.n_used)
        ids = data.ids_at(np.arange(len(data))) if self._needs_ids(data, wanted) else None
        by_id = _rows_by(ids, self.ids)
        if self._is_in_place(data, schema):
            located = self._in_place(by_id, len(data))
        else:
            located = self._by_fingerprint(data, schema, by_id)
        return np.array([located(line) for line in np.flatnonzero(wanted).tolist()], dtype=int)

    def _needs_ids(self, data: FileSamples, wanted: Bools) -> bool:
        """Return whether to compare IDs. A scene's IDs are costly to make for every pixel."""
        return data.ids is not None or bool((self.fingerprints[wanted] == "").any())

    def _is_in_place(self, data: FileSamples, schema: Schema) -> bool:
        """Return whether there are fingerprints, and each matches the row that its line names."""
        checked = self.fingerprints != ""
        rows = self.rows[checked]
        if not len(rows) or rows.min() == NO_ROW or rows.max() >= len(data):
            return False
        listed = data.describing(rows, scattered_rows(data.values, rows, schema.sparse))
        found = fingerprints(listed.values[:], schema, listed.category_hashes)
        return np.array_equal(found, self.fingerprints[checked])

    def _in_place(self, by_id: dict[str, list[int]], n_samples: int) -> Callable[[int], int]:
        """Return the way to look up a line in the very data that the file was made from."""

        def located(line: int) -> int:
            row, named = int(self.rows[line]), by_id.get(self.ids[line], [])
            if named and row != NO_ROW and row not in named:
                raise self._error(
                    line,
                    f"the ID {str(self.ids[line])!r} is not that of sample {row}. Restore the "
                    f"ID or, if you mean the sample with that ID, clear the cells under {ROW!r} "
                    f"and {FINGERPRINT!r}",
                )
            if row == NO_ROW and len(named) == 1:
                return named[0]
            if not 0 <= row < n_samples:
                raise self._error(line, f"it names no sample; give the sample's {ID} or its {ROW}")
            return row

        return located

    def _by_fingerprint(
        self, data: FileSamples, schema: Schema, by_id: dict[str, list[int]]
    ) -> Callable[[int], int]:
        """Return the way to look up a line in data whose rows cannot be trusted."""
        by_fingerprint = _search(data, schema, self.fingerprints)

        def located(line: int) -> int:
            named = by_id.get(self.ids[line], [])
            if not self.fingerprints[line]:
                if len(named) == 1:
                    return named[0]
                raise self._error(
                    line,
                    f"it has no {FINGERPRINT}, nor the ID of one sample of {data.source}, so "
                    "nothing shows which sample it means. Restore those cells, or clear this "
                    "row's label",
                )
            matches = by_fingerprint.get(self.fingerprints[line], [])
            if not matches:
                raise self._foreign(line, data, bool(by_fingerprint), bool(named))
            return next((row for row in matches if row in named), matches[0])

        return located

    def _foreign(self, line: int, data: FileSamples, has_others: bool, has_id: bool) -> InputError:
        """Return the error for a line whose fingerprint is that of no sample of the `data`."""
        if not has_others:
            return InputError(
                f"{self.source} was made for other data: {data.source} has none of its samples. "
                "Give the data that `suggest` read, with the same flags"
            )
        alternative = f", or its {FINGERPRINT} to take the sample of that ID" if has_id else ""
        return self._error(
            line,
            f"{data.source} does not have this sample, or has changed it. Give the data that "
            f"`suggest` read, or empty this row's label{alternative}",
        )

    def _error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.source}, row {self.lines[line]}: {cause}")


def _is_sample_list(table: Table) -> bool:
    """Return whether crdask wrote a table. A user's own may have a column `fingerprint` too."""
    column = table.find(FINGERPRINT)
    if column and any(FINGERPRINT_PATTERN.fullmatch(cell.lower()) for cell in column.distinct):
        return True
    return all(map(table.find, (ROW, "guess")))


def labels_in(table: Table, column: Column | None, classes: list[str]) -> Texts:
    """Return the labels in a column, with "" for an empty cell or a mark such as NA.

    Parameters
    ----------
    table, column
        With no column, every label is "".
    classes
        Those of the model, which are never taken for such a mark.
    """
    labels = _cells(table, column)
    is_blank = np.isin(np.char.lower(labels), MISSING) & ~np.isin(labels, classes)
    return np.where(is_blank, "", _with_leading_zeros(labels, classes))


def _cells(table: Table, column: Column | None) -> Texts:
    """Return a column's cells as crdask wrote them, or empty ones if there is no such column."""
    texts = column.text.tolist() if column else [""] * len(table.lines)
    return np.array([as_written(text) for text in texts], dtype=np.str_)


def _with_leading_zeros(labels: Texts, classes: list[str]) -> Texts:
    """Undo a spreadsheet's change of a class such as 007 to 7, unless two classes are alike."""
    numbered = [name for name in classes if name.isdecimal()]
    counts = Counter(name.lstrip("0") for name in numbered)
    by_digits = {name.lstrip("0"): name for name in numbered if counts[name.lstrip("0")] == 1}
    return np.array(
        [
            by_digits.get(label.lstrip("0"), label) if label.isdecimal() else label
            for label in labels.tolist()
        ]
    )


def _row_number(text: str) -> int:
    """Return the whole number in a cell, or NO_ROW."""
    match = re.fullmatch(r"(\d{1,15})([.,]0)?", text)
    return int(match[1]) if match else NO_ROW


def _rows_by(ids: Texts | None, wanted: Texts) -> dict[str, list[int]]:
    """Return the rows of each of the `wanted` IDs that is among the data's `ids`."""
    rows = defaultdict(list)
    if ids is not None:
        for row in np.flatnonzero(np.isin(ids, wanted[wanted != ""])).tolist():
            rows[str(ids[row])].append(row)
    return dict(rows)


def _search(data: FileSamples, schema: Schema, wanted: Texts) -> dict[str, list[int]]:
    """Return the rows of each of the `wanted` fingerprints that the data has, by reading it all."""
    valid = [text for text in wanted.tolist() if FINGERPRINT_PATTERN.fullmatch(text)]
    spellings = {int(text[1:], 16): text for text in valid}
    if not spellings:
        return {}
    is_held_sparse = isinstance(data.values, SparseRows) and schema.sparse
    block_rows = len(data) if is_held_sparse else BLOCK_BYTES // (8 * data.values.shape[1])
    rows = defaultdict(list)
    for block in batches(len(data), block_rows):
        values = sparse_rows(data.values, block) if schema.sparse else data.values[block]
        categories = None if data.category_hashes is None else data.category_hashes[block]
        numbers = fingerprint_numbers(values, schema, categories)
        for index in np.flatnonzero(np.isin(numbers, np.array(list(spellings), np.uint64))):
            rows[spellings[int(numbers[index])]].append(block.start + int(index))
    return dict(rows)
