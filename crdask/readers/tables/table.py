"""A table's cells, whatever format they came from, and their reading as numbers or as text."""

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

from crdask.arrays import Array, Ints, Texts
from crdask.errors import InputError
from crdask.readers.files import File
from crdask.readers.labels import as_text, is_whole
from crdask.readers.names import listing
from crdask.readers.request import Request
from crdask.readers.tables.numbers import Mark, Numbers, decimal_mark, read_numbers


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a table.

    number : its position from 1; a data frame's own index is 0.
    cells : an Arrow array.
    parsed : None for a column of text.
    is_index : whether it is a saved index, or has no name in the header.
    """

    name: str
    number: int
    cells: Any
    parsed: Numbers | None
    is_index: bool

    def __str__(self) -> str:
        return self.name

    @property
    def numbers(self) -> Array:
        assert self.parsed is not None
        return self.parsed.values

    @cached_property
    def text(self) -> Texts:
        """The cells as they were typed, "" where empty."""
        if pa.types.is_floating(self.cells.type):
            return as_text(self.cells.to_numpy())
        encoded = self.cells.combine_chunks().dictionary_encode(null_encoding="encode")
        distinct = as_text(np.array(encoded.dictionary.to_pylist(), dtype=object))
        codes: Ints = encoded.indices.to_numpy()
        return distinct[codes]

    @cached_property
    def is_integer(self) -> bool:
        return self.parsed is not None and not self.parsed.unreadable and is_whole(self.numbers)

    @cached_property
    def counts(self) -> Ints:
        """How often each distinct value occurs, empty cells aside."""
        if not self.is_integer:
            return np.unique(self.text[self.text != ""], return_counts=True)[1]
        if self.numbers.dtype == np.uint8:
            counts = np.bincount(self.numbers)
            return counts[counts > 0]
        return np.unique(self.numbers[~np.isnan(self.numbers)], return_counts=True)[1]

    @property
    def is_unique(self) -> bool:
        return len(self.counts) == len(self.cells) - self.cells.null_count > 0


@dataclass(frozen=True)
class Table:
    """`lines` holds each row's number in the file, from 1, for messages."""

    file: File
    columns: list[Column]
    lines: Ints
    headed: bool
    mark: Mark | None
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        file: File,
        names: list[str] | None,
        cells: list[Any],
        lines: Ints,
        request: Request,
        notes: tuple[str, ...] = (),
    ) -> "Table":
        """Without margins and blank columns. Rows to be labelled keep their places if empty."""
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
        columns = [
            Column(name, at + 1, cells[at], parsed[at], is_index=bool(names) and not titles[at])
            for at, name in enumerate(_distinct(titles))
            if titles[at]
            or (cells[at].null_count < len(lines) if names else used[0] <= at <= used[-1])
        ]
        return cls(file, columns, lines, names is not None, mark, notes)

    def noting(self, *notes: str) -> "Table":
        return replace(self, notes=(*self.notes, *notes))

    def place(self, row: int, column: Column) -> str:
        name = f"column {column.name!r}" if self.headed else column.name
        return f"{self.file}, row {self.lines[row]}, {name}"

    def title(self, column: Column) -> str:
        return f"the column {column.name!r}" if self.headed else f"{column} (there is no header)"

    def find(self, name: str) -> Column | None:
        """The column of this name, whatever its case."""
        exact, folded = self._by_name
        return exact.get(name) or folded.get(name.casefold())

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
        spellings = Counter(column.name.casefold() for column in self.columns)
        folded = {c.name.casefold(): c for c in self.columns if spellings[c.name.casefold()] == 1}
        return {column.name: column for column in self.columns}, folded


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
