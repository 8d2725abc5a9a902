"""The file of `update --relabel`: which of a model's samples it names, and their new labels.

It is the file that `audit` wrote, or any table with a column of IDs or rows and one of labels. In
the audit's file, only what the user typed counts: a class under `corrected`, or one typed over the
`label`. That file's fingerprints record the labels as they were written, so a label that is merely
out of date is not mistaken for a decision.
"""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from crdask.arrays import Ints, Texts
from crdask.data.class_index import ClassIndex
from crdask.data.spelling import label_text
from crdask.errors import InputError
from crdask.model.updating import EditableSamples
from crdask.outputs.sample_lists import (
    CHECKED_PATTERN,
    CORRECTED,
    FINGERPRINT,
    FINGERPRINT_PATTERN,
    ID,
    LABEL,
    ROW,
    fingerprints,
    label_check,
    split_label_check,
)
from crdask.phrases import listing
from crdask.pipeline.update.listed_samples import NO_ROW, SampleList, labels_in
from crdask.readers import names
from crdask.readers.contents import label_table_if_any
from crdask.readers.options import ReadOptions, Request
from crdask.readers.tables.label_files import spellings_of
from crdask.readers.tables.table import Column, Table


def read_corrections(
    path: str, samples: EditableSamples, options: ReadOptions
) -> tuple[Ints, Texts]:
    """Return the samples whose labels a file decides, and those labels.

    Parameters
    ----------
    path
        The file.
    samples
        The model's training samples.
    options
        The flags that the user gave. `--keep label` lets a label start a new class.

    Returns
    -------
    indices, labels : (n_decided,)
        The samples' indices among `samples`, and their classes by name.
    """
    reading = options.model_dump(include={"encoding", "size_limit"})
    table = label_table_if_any(Request(ReadOptions(label_file=path, **reading)))
    if table is None:
        raise InputError(f"--relabel {path} is not a table; give a CSV file or a workbook")
    classes = np.unique(samples.labels).tolist()
    file = _CorrectionsFile(table, samples, ClassIndex(classes), LABEL in options.keep)
    file.check_is_for_model()

    decided: dict[int, tuple[str, int]] = {}
    for line, label in file.decisions().items():
        earlier_label, earlier_line = decided.setdefault(file.locate(line), (label, line))
        if earlier_label != label:
            raise InputError(
                f"{table.file}: rows {table.lines[earlier_line]} and {table.lines[line]} give one "
                "sample different labels; keep one of them"
            )
    labels = np.array([label for label, _ in decided.values()])
    return np.array(list(decided), dtype=int), labels


def named_corrections(samples: EditableSamples, rows: Any, labels: Any) -> tuple[Ints, Texts]:
    """Return what `read_corrections` does, for corrections that are given in Python.

    Parameters
    ----------
    samples
        The model's training samples.
    rows, labels
        The arguments of an estimator's `relabel`.
    """
    wanted, typed = (np.atleast_1d(np.asarray(each, dtype=object)) for each in (rows, labels))
    if np.ndim(labels) == 0:
        typed = typed.repeat(len(wanted))
    if wanted.ndim != 1 or wanted.shape != typed.shape:
        raise InputError(
            f"relabel takes a label for each row, but has {typed.size} for {wanted.size}"
        )
    finder, class_index = _SampleFinder(samples), ClassIndex(np.unique(samples.labels).tolist())
    decided: dict[int, str] = {}
    for name, label in zip(wanted.tolist(), typed.tolist(), strict=True):
        if pd.isna(label) or not label_text(label):
            raise InputError(f"the sample {name!r} is given no label; leave it out of the rows")
        label = class_index.match_value(label) or label_text(label)
        if decided.setdefault(finder.named(name), label) != label:
            raise InputError(f"the sample {name!r} is given two different labels; keep one of them")
    return np.array(list(decided), dtype=int), np.array(list(decided.values()), dtype=np.str_)


@dataclass(frozen=True, eq=False)
class _SampleFinder:
    """Looks up the indices of a model's samples by any of their names."""

    samples: EditableSamples

    def named(self, name: object) -> int:
        """Return the one sample whose row is this number, or whose ID is this text or path."""
        if isinstance(name, str | os.PathLike):
            found, what = self.with_id(str(name)), f"the ID {str(name)!r}"
        elif isinstance(name, int | np.integer) and not isinstance(name, bool):
            found, what = self.at_row(int(name)), f"the row {name}"
        else:
            raise InputError(
                f"a sample is named by its row, a whole number, or by its ID, a text; not {name!r}"
            )
        if not found:
            raise InputError(f"the model has no sample with {what}; audit() lists those it has")
        if len(found) > 1:
            raise InputError(f"{len(found)} of the model's samples have {what}; give their rows")
        return found[0]

    def at_row(self, row: int) -> list[int]:
        return self._by_row.get(row, [])

    def with_fingerprint(self, fingerprint: str) -> list[int]:
        return self._by_fingerprint.get(fingerprint, [])

    def with_id(self, name: str) -> list[int]:
        """Return the samples with this ID or, failing that, with this file name or number."""
        if not name:
            return []
        exact, *loose = self._by_id
        whole = spellings_of(np.array([name]))[0][0]
        return exact.get(name) or next((each[whole] for each in loose if whole in each), [])

    def has_id(self, index: int) -> bool:
        return bool(self._ids[index])

    @cached_property
    def _ids(self) -> Texts:
        ids = self.samples.ids_or_places
        return self.samples.ids if ids is None else ids

    @cached_property
    def _by_id(self) -> list[dict[str, list[int]]]:
        """The samples by ID: as it is, in its shorter spellings, and without leading zeros."""
        ids = self._ids.tolist()
        as_numbers = [(name.lstrip("0") or "0") if name.isdecimal() else "" for name in ids]
        return [_indices_by(keys) for keys in (ids, *spellings_of(self._ids), as_numbers)]

    @cached_property
    def _by_row(self) -> dict[int, list[int]]:
        return {row: [index] for index, row in enumerate(self.samples.numbers.tolist())}

    @cached_property
    def _by_fingerprint(self) -> dict[str, list[int]]:
        return _indices_by(fingerprints(self.samples.values, self.samples.schema))


def _indices_by(keys: Iterable[str]) -> dict[str, list[int]]:
    indices = defaultdict(list)
    for index, key in enumerate(keys):
        indices[key].append(index)
    return dict(indices)


@dataclass(frozen=True, eq=False)
class _CorrectionsFile:
    """A table of corrections beside the model's samples. A line is known by its index."""

    table: Table
    samples: EditableSamples
    class_index: ClassIndex
    allows_new_classes: bool

    def check_is_for_model(self) -> None:
        """Refuse an audit's file if most of it describes other samples, or other labels."""
        checked = [line for line, check in enumerate(self._label_checks) if check]
        matches = {
            line: self._finder.with_fingerprint(self._listed.fingerprints[line]) for line in checked
        }
        n_found = sum(map(bool, matches.values()))
        if 2 * n_found < len(checked):
            raise InputError(
                f"{self.table.file} was made for another model: this one has {n_found:,} of its "
                f"{len(checked):,} samples. Give the model that was audited, or audit this one"
            )
        undecided = [line for line in checked if matches[line] and not self._typed[line]]
        agreements = [
            self._label_checks[line] in map(label_check, self.samples.labels[matches[line]])
            for line in undecided
        ]
        if 2 * sum(agreements) < len(agreements):
            raise InputError(
                f"{self.table.file} was made for another model: this one has its samples, but "
                "most of them under other labels. Give the model that was audited, or audit this "
                "one"
            )

    def decisions(self) -> dict[int, str]:
        """Return the class that the user has given each line, for the lines that have one."""
        decided = {
            line: self._class(line, typed) for line, typed in enumerate(self._typed) if typed
        }
        if self.table.find(CORRECTED) and not any(self._label_checks):
            self._check_other_labels(decided)
        if not decided:
            column = CORRECTED if self.table.find(CORRECTED) else LABEL
            raise InputError(
                f"{self.table.file} has no corrections; for each label that is wrong, type the "
                f"right class into the column {column!r}, and save the file. A suggestion counts "
                "only once it is copied there"
            )
        return decided

    def locate(self, line: int) -> int:
        """Return the index of the sample that a line names."""
        listed, finder = self._listed, self._finder
        name, row, fingerprint = (
            str(listed.ids[line]),
            int(listed.rows[line]),
            listed.fingerprints[line],
        )
        named, placed = finder.with_id(name), finder.at_row(row)
        if fingerprint:
            found = finder.with_fingerprint(fingerprint)
            if not found:
                raise self._error(line, "the model does not have this sample; delete this row")
            if named and not set(named) & set(found):
                raise self._error(
                    line,
                    f"the ID {name!r} is not that of the sample that was audited in this row. "
                    f"Restore the ID or, if you mean the sample {name!r}, clear the cells under "
                    f"{ROW!r} and {FINGERPRINT!r}",
                )
            found = [index for index in found if index in named] or found
        elif named:
            found = named
            if row != NO_ROW and not set(placed) & set(named):
                raise self._error(
                    line,
                    f"in this model, {name!r} is not sample {row}; clear either the ID or the "
                    f"cell under {ROW!r}",
                )
        elif placed and not (name and finder.has_id(placed[0])):
            found = placed
        else:
            raise self._error(line, self._why_not_found(name, row))
        found = [index for index in found if index in placed] or found
        if len(found) > 1:
            rows = listing(map(str, self.samples.numbers[found]))
            raise self._error(
                line,
                f"it could mean several of the model's samples; put one of these numbers under "
                f"{ROW!r}: {rows}",
            )
        return found[0]

    def _check_other_labels(self, decided: dict[int, str]) -> None:
        """Refuse a label that is not the model's, where nothing shows whether the user typed it."""
        for line, label in enumerate(self._listed.labels.tolist()):
            if label and line not in decided:
                own = str(self.samples.labels[self.locate(line)])
                if self.class_index.match(label) != own:
                    raise self._error(
                        line,
                        f"its {LABEL} is {label!r}, but the model's is {own!r}; to change it, type "
                        f"the class under {CORRECTED!r}, and otherwise delete this row",
                    )

    def _why_not_found(self, name: str, row: int) -> str:
        if name:
            cause = f"the model has no sample with the ID {name!r}"
        elif row != NO_ROW:
            cause = f"the model has no sample {row}, counting from 0"
        else:
            cause = f"it has no {ID}, nor a whole number as its {ROW}"
        return f"{cause}; `crdask audit` lists the model's samples, with their rows and IDs"

    def _class(self, line: int, typed: str) -> str:
        if self.allows_new_classes:
            return self.class_index.match_value(typed) or typed
        if (name := self.class_index.match(typed)) is None:
            raise self._error(
                line,
                f"{typed!r} is none of the model's classes ({listing(self.class_index.names)}); "
                "type one of them or, to start a new class, add --keep label",
            )
        return name

    @cached_property
    def _typed(self) -> list[str]:
        """What the user has typed as each line's class, or ""."""
        classes, column = list(self.class_index.names), self.table.find(CORRECTED)
        corrected = labels_in(self.table, column, classes).tolist()
        has_checks = any(self._label_checks)
        typed = []
        for line, label in enumerate(self._listed.labels.tolist()):
            if check := self._label_checks[line]:
                is_typed = check not in map(
                    label_check, (label, self.class_index.match(label) or "")
                )
            else:
                is_typed = column is None or has_checks  # a line that the user has added
            label = label if is_typed else ""
            if (
                label
                and corrected[line]
                and self._class(line, label) != self._class(line, corrected[line])
            ):
                raise self._error(
                    line,
                    f"its {LABEL} was changed to {label!r}, but {corrected[line]!r} is under "
                    f"{CORRECTED!r}; keep one of them",
                )
            typed.append(corrected[line] or label)
        return typed

    @cached_property
    def _as_read(self) -> SampleList:
        table = self.table
        label_column = table.find(LABEL) or self._column_for("label")
        id_column = table.find(ID) or self._column_for("id")
        has_labels = label_column or table.find(CORRECTED)
        if not (has_labels and (id_column or table.find(ROW) or table.find(FINGERPRINT))):
            found = listing(column.name for column in table.columns) if table.has_header else "none"
            raise InputError(
                f"{table.file} needs a first row with the headings {ID} or {ROW}, and {LABEL} or "
                f"{CORRECTED}; it has {found}"
            )
        return SampleList.of(table, id_column, label_column, list(self.class_index.names))

    def _column_for(self, kind: str) -> Column | None:
        """Return the column that is named as the training table's ID or label, or else as any."""
        own = [
            self.table.find(spec.name) for spec in self.samples.schema.columns if spec.kind == kind
        ]
        has_name = names.is_label if kind == "label" else names.is_id
        likely = [
            column
            for column in self.table.columns
            if has_name(column.name) and column is not self.table.find(ROW)
        ]
        return next(filter(None, own), likely[0] if len(likely) == 1 else None)

    @cached_property
    def _fingerprint_cells(self) -> list[str]:
        """The cells that crdask wrote. A user's own column of that name counts as empty."""
        cells: list[str] = self._as_read.fingerprints.tolist()
        patterns = FINGERPRINT_PATTERN, CHECKED_PATTERN
        is_sound = [any(pattern.fullmatch(cell) for pattern in patterns) for cell in cells]
        if not any(is_sound):
            return [""] * len(cells)
        for line, cell in enumerate(cells):
            if cell and not is_sound[line]:
                raise self._error(line, f"its {FINGERPRINT} is damaged; restore it, or empty it")
        return cells

    @cached_property
    def _listed(self) -> SampleList:
        """The lines, with fingerprints of the samples' values alone."""
        of_values = [split_label_check(each)[0] for each in self._fingerprint_cells]
        return replace(self._as_read, fingerprints=np.array(of_values))

    @cached_property
    def _label_checks(self) -> list[str]:
        return [split_label_check(cell)[1] for cell in self._fingerprint_cells]

    @cached_property
    def _finder(self) -> _SampleFinder:
        return _SampleFinder(self.samples)

    def _error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.table.file}, row {self.table.lines[line]}: {cause}")
