"""Tables as CSV that spreadsheets, too, read as they were written."""

import re

import pandas as pd

_FORMULA = re.compile(r"\s*[=+\-@].*\w", re.DOTALL)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)


def as_text(cell: str) -> str:
    """Return `cell`, behind an apostrophe if a spreadsheet would run it as a formula."""
    is_formula = _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def as_written(cell: str) -> str:
    """Return `cell` without any apostrophe that `as_text` gave it."""
    return cell[1:] if as_text(cell[1:]) == cell else cell


def csv_bytes(table: pd.DataFrame, header: bool = True) -> bytes:
    """Return `table` as a CSV file, with or without a `header`.

    Any column of users' text must have been through `as_text`.
    """
    # The writer quotes a carriage return only if lines end in one, so they do until it is done.
    pieces = str(table.to_csv(index=False, header=header, lineterminator="\r\n")).split('"')
    pieces[::2] = [outside.replace("\r\n", "\n") for outside in pieces[::2]]
    return '"'.join(pieces).encode()
