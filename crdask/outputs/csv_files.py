"""Tables as CSV that spreadsheets, too, read as they were written."""

import re

import pandas as pd

_FORMULA = re.compile(r"\s*[=+\-@].*\w", re.DOTALL)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)


def as_text(cell: str) -> str:
    """The cell, behind an apostrophe if a spreadsheet would run it as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def as_written(cell: str) -> str:
    """Without the apostrophe that `as_text` gave it."""
    return cell[1:] if cell[1:] != cell and as_text(cell[1:]) == cell else cell


def csv_bytes(table: pd.DataFrame, header: bool = True) -> bytes:
    """Any column of users' text must have been through `as_text`."""
    # The writer quotes a carriage return only if lines end in one, so they do until it is done.
    pieces = str(table.to_csv(index=False, header=header, lineterminator="\r\n")).split('"')
    pieces[::2] = [outside.replace("\r\n", "\n") for outside in pieces[::2]]
    return '"'.join(pieces).encode()
