"""A table's cells, whatever format they came from, and their reading as numbers or as text."""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cached_property, partial
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crdask.arrays import Array, Bools, Ints, Texts
from crdask.data.schema import Dialect, Mark
from crdask.data.spelling import canonical_label, label_text
from crdask.errors import InputError
from crdask.readers.files import File
from crdask.readers.labels import is_whole
from crdask.readers.names import listing
from crdask.readers.options import Request
from crdask.readers.tables.numbers import (
    MISSING,
    Numbers,
    decimal_mark,
    is_word,
    read_numbers,
)

_INDEX = re.compile(r"Unnamed: 0(\.\d)?|__index_level_\d+__|level_0|\.\.\.1|row\.?names")


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a table.

    number : its position from 1; a data frame's own index is 0.
    cells : an Arrow array.
    parsed : None for a column of text.
    is_index : whether it is a saved index.
    is_nominal : whether the file says that it holds categories, even if they are numbers.
    missing_word : what stood in its empty cells, if the file's format says so that they have no
        value. A row whose label is missing in this way is no sample to learn from.
    """

    name: str
    number: int
    cells: Any
    parsed: Numbers | None
    is_index: bool
    is_nominal: bool
    missing_word: str | None = None

    def __str__(self) -> str:
        return self.name

    def with_missing(self, rows: Bools, word: str) -> "Column":
        """Return the column with the cells of `rows`, which hold `word`, emptied."""
        if not rows.any():
            return self
        return replace(self, cells=pc.if_else(rows, None, self.cells), missing_word=word)

    @property
    def numbers(self) -> Array:
        assert self.parsed is not None
        return self.parsed.values

    @cached_property
    def encoded(self) -> tuple[Array, Ints]:
        """The distinct cells as they were typed, "" if empty, and each row's place among them."""
        if pa.types.is_floating(self.cells.type):
            values, codes = np.unique(self.numbers, return_inverse=True)
        else:
            found = self.cells.combine_chunks().dictionary_encode(null_encoding="encode")
            values, codes = found.dictionary.to_pylist(), found.indices.to_numpy()
        distinct, places = np.unique(
            np.array([*map(label_text, values)], object), return_inverse=True
        )
        return distinct, places[codes]

    @cached_property
    def text(self) -> Texts:
        return self.encoded[0].astype(np.str_)[self.encoded[1]]

    @cached_property
    def categories(self) -> Array:
        """The distinct cells again, with "" for each way of saying that there is no value."""
        return np.array(["" if v.lower() in MISSING else v for v in self.encoded[0]], object)

    @property
    def is_numeric(self) -> bool:
        return self.parsed is not None and not self.parsed.unreadable

    @cached_property
    def is_integer(self) -> bool:
        return self.is_numeric and is_whole(self.numbers)

    @cached_property
    def is_text(self) -> bool:
        """Also where a few numbers and words are categories: 2, 3, 5more, or <5, 5-9, >9."""
        if not self.parsed or self.is_nominal:
            return True
        if self.is_numeric or len(self.counts) > 12:
            return False
        odd = Counter(self.text[list(self.parsed.unreadable)].tolist())
        signs = "[+<>≤≥]" if np.isnan(self.numbers).all() else "[+]"  # 3 and <1 are measurements
        return all(count > 1 and is_word(re.sub(signs, "up", cell)) for cell, count in odd.items())

    @cached_property
    def counts(self) -> Ints:
        """How often each distinct value occurs, empty cells aside."""
        if not self.is_numeric:
            return np.extract(self.encoded[0] != "", np.bincount(self.encoded[1]))
        if self.numbers.dtype == np.uint8:
            return (counts := np.bincount(self.numbers))[counts > 0]
        return np.unique(self.numbers[~np.isnan(self.numbers)], return_counts=True)[1]

    @property
    def is_unique(self) -> bool:
        return bool(len(self.counts) == self.counts.sum() >= len(self.cells) / 2)

    @property
    def repeats(self) -> bool:
        return bool(1 < len(self.counts) <= self.counts.sum() / 2)


@dataclass(frozen=True)
class Table:
    """Columns of cells, one row for each sample.

    lines : each row's number in the file, from 1, or its column's if the file is `transposed`.
    label : the column that the file says is the label.
    not_features : the columns that the file says are no features.
    dialect : how the file was written, for a model to record.
    """

    file: File
    columns: list[Column]
    lines: Ints
    headed: bool
    mark: Mark | None
    notes: tuple[str, ...] = ()
    transposed: bool = False
    label: str | None = None
    not_features: tuple[str, ...] = ()
    dialect: Dialect | None = None

    @classmethod
    def of(
        cls, file: File, names: list[str] | None, cells: list[Any], lines: Ints, request: Request
    ) -> "Table":
        """Without margins and blank columns. Rows to be labelled keep their places if empty."""
        nominal = [pa.types.is_dictionary(column.type) for column in cells]
        cells = [c.cast(pa.string()) if nominal[at] else c for at, c in enumerate(cells)]
        filled = _filled_rows(cells, len(lines))
        if not filled.any():
            raise InputError(f"{file} has no rows of data; save it again")
        if not request.labelled:
            filled[: np.flatnonzero(filled)[-1]] = True
        if not filled.all():
            cells, lines = [column.filter(filled) for column in cells], lines[filled]
        mark = decimal_mark(cells, request.options.decimal)
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            parsed = list(pool.map(partial(read_numbers, mark=mark), cells))
        titles = [normalize("NFC", title.strip()) for title in names or [""] * len(cells)]
        used = [at for at, column in enumerate(cells) if column.null_count < len(lines)]
        # Over a saved index, pandas and R leave blanks.
        first = next((at for at, title in enumerate(titles) if title), 0)
        index = [at < first or bool(_INDEX.fullmatch(title)) for at, title in enumerate(titles)]
        columns = [
            Column(name, at + 1, cells[at], parsed[at], index[at], nominal[at])
            for at, name in enumerate(_distinct(titles))
            if titles[at]
            or (cells[at].null_count < len(lines) if names else used[0] <= at <= used[-1])
        ]
        return cls(file, columns, lines, names is not None, mark)

    def noting(self, *notes: str) -> "Table":
        return replace(self, notes=(*self.notes, *notes))

    def place(self, row: int, column: Column) -> str:
        along, across = ("column", "row") if self.transposed else ("row", "column")
        name = repr(column.name) if self.headed else column.number
        return f"{self.file}, {along} {self.lines[row]}, {across} {name}"

    def find(self, name: str) -> Column | None:
        """The column of this name, whatever its case, and whatever R made of it."""
        exact, loose = self._by_name
        return exact.get(name) or loose.get(folded(name))

    def select(self, wanted: str, flag: str = "", *, strict: bool = False) -> list[Column]:
        """The columns that `flag` means: a name, a number from 1, first, last, or a glob."""
        if column := self.find(wanted.strip()):
            return [column]
        if wanted in ("first", "last", "-1"):
            return [self.columns[0 if wanted == "first" else -1]]
        found = [c for c in self.columns if wanted == str(c.number) or fnmatchcase(c.name, wanted)]
        if strict and not found:
            raise InputError(
                f"{self.file} has no column {wanted!r} for {flag}; {self._mend(wanted)}"
            )
        return found

    def one(self, wanted: str | None, flag: str, *, strict: bool = False) -> Column | None:
        found = self.select(wanted, flag, strict=strict) if wanted else []
        if len(found) > 1:
            raise InputError(
                f"{self.file}: {flag} {wanted} matches {listing(map(str, found))}; name one"
            )
        return found[0] if found else None

    def _mend(self, wanted: str) -> str:
        if not self.headed:
            last = self.columns[-1].number
            return f"it has no header, so give a number from 1 to {last}, or --header yes"
        known = [column.name for column in self.columns]
        close = get_close_matches(wanted, known, n=1)
        return f"did you mean {close[0]!r}?" if close else f"its columns are {listing(known, 12)}"

    @cached_property
    def _by_name(self) -> tuple[dict[str, Column], dict[str, Column]]:
        counts = Counter(keys := [folded(column.name) for column in self.columns])
        loose = {key: c for key, c in zip(keys, self.columns, strict=True) if counts[key] == 1}
        return {column.name: column for column in self.columns}, loose


def folded(name: str) -> str:
    """R reads the names `400.50` and `leaf area` as `X400.50` and `leaf.area`. X2 is not 2."""
    name = canonical_label(re.sub(r"^X(?=\d{3}|\d+\.)", "", name))
    return re.sub(r"[ ()/-]", ".", name.casefold())


def _filled_rows(cells: list[Any], n_rows: int) -> Array:
    filled = np.zeros(n_rows, dtype=bool)
    for column in cells:
        present = column.is_valid().to_numpy()
        if pa.types.is_string(column.type):
            present &= ~pc.utf8_is_space(column).fill_null(True).to_numpy()
        filled |= present
        if filled.all():
            break
    return filled


def _distinct(titles: list[str]) -> list[str]:
    """A name for every column: its position if it has none, and a count if it repeats one."""
    seen: Counter[str] = Counter()
    names = []
    for at, title in enumerate(titles):
        seen[title] += 1
        repeat = f" ({seen[title]})" if seen[title] > 1 else ""
        names.append(title + repeat if title else f"column {at + 1}")
    return names
