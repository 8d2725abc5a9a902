"""Where a sheet's or a text file's table starts, and whether a row names its columns."""

from collections import Counter
from dataclasses import dataclass

from crdask.errors import InputError
from crdask.readers import names
from crdask.readers.files import File
from crdask.readers.request import Request
from crdask.readers.tables.numbers import MISSING, looks_numeric

HEAD_ROWS = 60

Row = list[str]


@dataclass(frozen=True)
class Heading:
    """`start` counts the rows above the data, blank ones included."""

    names: list[str] | None
    start: int
    width: int
    notes: tuple[str, ...]


def find_heading(file: File, head: list[Row], request: Request) -> Heading:
    """`head` holds the file's first rows. The header is the fullest of those above the data."""
    rows = {
        at: [cell.strip() for cell in row] for at, row in enumerate(head) if "".join(row).strip()
    }
    if not rows:
        raise InputError(f"{file} has no rows of data; save it again")
    lower = list(rows.values())[len(rows) // 2 :]
    width = Counter(map(len, lower)).most_common(1)[0][0]
    body = [row for row in lower if len(row) == width]
    numeric = [at for at in range(width) if _is_numeric([row[at] for row in body])]
    start = next((at for at, row in rows.items() if _is_data(row, numeric, width)), min(rows))
    above = [at for at in rows if at < start]
    used = sum(any(row[at] for row in body) for at in range(width))
    wide = [at for at in above if _filled(rows[at]) >= max(used / 2, min(used - 1, 2), 1)]
    header = max(wide, key=lambda at: min(_filled(rows[at]), used), default=None)
    if header is None and _names_columns(rows[start], numeric, body, request):
        header, start = start, start + 1
    if request.options.header == "no" and header is not None:
        header, start = None, header
    skipped = sum(at < start and at != header for at in rows)
    notes = (f"{file}: skipped {names.counted(skipped, 'row')} above the data.",) if skipped else ()
    titles = None if header is None else _fitted(file, rows[header], header, body)
    return Heading(titles, start, width, notes)


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _is_text(cell: str) -> bool:
    return cell.lower() not in (*MISSING, "true", "false", "inf", "-inf") and not looks_numeric(
        cell
    )


def _is_numeric(cells: list[str]) -> bool:
    return sum(map(looks_numeric, cells)) > sum(map(_is_text, cells))


def _is_data(row: Row, numeric: list[int], width: int) -> bool:
    """Whether it has numbers, rather than words, where the rows below have numbers."""
    if not numeric:
        return _filled(row) >= min(width, 2)
    if row[0].startswith("#") and not row[0][1:2].isalnum():
        return False
    cells = [row[at] for at in numeric if at < len(row)]
    n_numbers, n_words = sum(map(looks_numeric, cells)), sum(map(_is_text, cells))
    is_remark = _is_text(next(filter(None, row))) and _filled(row) < width / 2
    return n_numbers > n_words and not is_remark


def _names_columns(row: Row, numeric: list[int], body: list[Row], request: Request) -> bool:
    """Whether a row of numbers is a header after all: wavelengths, or pandas' 0, 1, 2."""
    options = request.options
    if options.header != "auto":
        return options.header == "yes"
    known = {request.label, options.id, options.group, *options.ignore}
    if request.layout:
        known.add(request.layout.label_column)
    below = {cell for other in body if other is not row for cell in other}
    words = [cell for cell in row if _is_text(cell) and cell not in below]
    if any(word in known or _is_role(word) for word in words):
        return True
    if any(at < len(row) and row[at] in words and row[at].isalpha() for at in numeric):
        return True
    numbers = [cell for cell in row if looks_numeric(cell)]
    if request.layout and sorted(numbers) == sorted(request.layout.feature_names or ["?"]):
        return True
    counts = any(numbers == [str(first + at) for at in range(len(numbers))] for first in (0, 1))
    decimals = sum("." in cell or "," in cell for cell in body[-1])
    return counts and (len(numbers) > 5 or (len(numbers) > 1 and decimals >= len(numbers) - 2 > 0))


def _is_role(word: str) -> bool:
    return len(word) > 1 and word.isalpha() and (names.is_label(word) or names.is_id(word))


def _fitted(file: File, header: Row, at: int, body: list[Row]) -> Row:
    """One name per column, allowing for NumPy's `#`, a last separator, and R's unnamed row names."""
    width = len(body[0])
    if header[0] == "#" and len(header) > width:
        header = header[1:]
    header = [header[0].removeprefix("# "), *header[1:]]
    if len(header) == width - 1:
        return ["", *header] if any(row[-1] for row in body) else [*header, ""]
    if len(header) < width or any(header[width:]):
        raise InputError(
            f"{file}, row {at + 1}: the header names {len(header):,} columns but the rows below "
            f"have {width:,}; correct it, or check --separator"
        )
    return header[:width]
