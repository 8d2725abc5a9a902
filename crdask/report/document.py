"""What a report is made of. All of its text is plain; `markup` escapes it for each format."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from crdask.arrays import Floats
from crdask.outputs.wording import percent


@dataclass(frozen=True)
class ReportTable:
    """The first `n_names` columns are names, and the rest numbers.

    marked : the row to stress.
    bars : for each row, the length of a bar beside it, from 0 to 1.
    stressed : single cells to stress, by row and column.
    spellings : for each row, how the flags spell its first cell; left out of LaTeX.
    rule : the row that has a line above it.
    """

    name: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    n_names: int = 1
    marked: int | None = None
    bars: Sequence[float] = ()
    stressed: Collection[tuple[int, int]] = ()
    rule: int | None = None
    spellings: Sequence[str] = ()


@dataclass(frozen=True)
class Chart:
    name: str
    caption: str
    png: bytes
    pdf: bytes


@dataclass(frozen=True)
class Listing:
    name: str
    text: str


Block = str | ReportTable | Chart | Listing


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Score:
    """A test figure at the top of the page.

    scope : a phrase that says which samples it is of; empty if it is of all.
    remarks : sentences on what it measures, and on what it leaves out.
    """

    test: str
    interval: str
    scope: str
    remarks: Sequence[str]


@dataclass(frozen=True)
class Answer:
    """The top of the page."""

    method: str
    setting: str
    metric: str
    scores: Sequence[Score]
    verdict: str
    remarks: Sequence[str]
    warnings: Sequence[str]


@dataclass(frozen=True)
class Verdict:
    """The top of a page that is about no one model."""

    verdict: str
    remarks: Sequence[str]
    warnings: Sequence[str]


def with_spread(share: float, spread: float) -> str:
    return percent(share) if math.isnan(spread) else f"{percent(share)} ± {percent(spread)}"


def highest(shares: Floats) -> list[tuple[int, int]]:
    """The places of each row's highest, as they are printed. None where all are alike."""
    printed = np.nan_to_num(shares, nan=-np.inf).round(4)
    tops = printed == printed.max(axis=1, keepdims=True)
    return [(row, column) for row, column in np.argwhere(tops).tolist() if not tops[row].all()]
