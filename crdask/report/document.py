"""The parts that a page is made of. Their text is plain; `markup` escapes it for each format."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from crdask.arrays import Floats
from crdask.outputs.wording import percent


@dataclass(frozen=True)
class ReportTable:
    """A table whose cells are already text.

    Attributes
    ----------
    name
        Its ID on the page.
    n_text_columns
        How many of the first columns hold words, which are aligned left. The rest hold numbers.
    bold_row
        The index of a row to set in bold.
    bars
        For each row, the length of a bar beside it, from 0 to 1.
    bold_cells
        Single cells to set in bold, by row and column.
    rule_above
        The index of a row that has a line above it.
    spellings
        For each row, how the flags spell its first cell. LaTeX leaves these out.
    """

    name: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    n_text_columns: int = 1
    bold_row: int | None = None
    bars: Sequence[float] = ()
    bold_cells: Collection[tuple[int, int]] = ()
    rule_above: int | None = None
    spellings: Sequence[str] = ()


@dataclass(frozen=True)
class Chart:
    """A finished figure, as a PNG for the page and as a PDF for a paper."""

    name: str
    caption: str
    png: bytes
    pdf: bytes

    @property
    def files(self) -> dict[str, bytes]:
        """The figure's two files, by their paths in the output folder."""
        return {f"figures/{self.name}.pdf": self.pdf, f"figures/{self.name}.png": self.png}


@dataclass(frozen=True)
class Listing:
    """Text that is shown verbatim, such as a job file."""

    name: str
    text: str


Block = str | ReportTable | Chart | Listing  # a string is a paragraph


@dataclass(frozen=True)
class Section:
    """A titled part of a page. `name` is its anchor."""

    name: str
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Score:
    """A test score at the top of a report.

    Attributes
    ----------
    test
        The score in percent.
    scope
        A phrase that says which samples were scored; empty if all were.
    remarks
        Sentences on what the score measures, and on what it leaves out.
    """

    test: str
    interval: str
    scope: str
    remarks: Sequence[str]


@dataclass(frozen=True)
class Answer:
    """The top of a run's report: the chosen model, its scores, and why it was chosen."""

    method: str
    setting: str
    metric: str
    scores: Sequence[Score]
    verdict: str
    remarks: Sequence[str]
    warnings: Sequence[str]


@dataclass(frozen=True)
class Verdict:
    """The top of a page that is not about one model, such as a comparison of runs."""

    verdict: str
    remarks: Sequence[str]
    warnings: Sequence[str]


def with_spread(share: float, spread: float) -> str:
    """Return "`share` ± `spread`" in percent, or the share alone if the spread is NaN."""
    return percent(share) if math.isnan(spread) else f"{percent(share)} ± {percent(spread)}"


def highest_cells(shares: Floats) -> list[tuple[int, int]]:
    """Return the row and column of each cell of `shares` that prints as the highest of its row.

    A row whose cells all print alike has none.
    """
    printed = np.nan_to_num(shares, nan=-np.inf).round(4)
    is_highest = printed == printed.max(axis=1, keepdims=True)
    cells = np.argwhere(is_highest).tolist()
    return [(row, column) for row, column in cells if not is_highest[row].all()]
