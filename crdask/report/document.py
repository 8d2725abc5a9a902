"""The parts that a page is made of. Their text is plain; `markup` escapes it for each format."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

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
        For each row, the length from 0 to 1 of a bar that draws the last column's value.
    bold_cells
        Single cells to set in bold, by row and column.
    rule_above
        The index of a row that has a line above it.
    spellings
        For each row, how the flags spell its first cell. LaTeX leaves these out.
    row_notes
        For each row, a few words on its first cell, which only the page shows.
    marks
        Signs that follow single cells, by row and column. The caption explains them.
    levels_title
        In LaTeX, a heading over all the columns of numbers.
    label
        What a reference in LaTeX calls it, after "tab:". By default it is the name.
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
    row_notes: Sequence[str] = ()
    marks: Mapping[tuple[int, int], str] = field(default_factory=dict)
    levels_title: str = ""
    label: str = ""


@dataclass(frozen=True)
class Chart:
    """A finished figure, as a PNG for the page and as a PDF for a paper.

    Attributes
    ----------
    page_share
        The share of the page's width at which its text has the usual size.
    texts
        The labels of its rows and of its legends, and the titles of its panels.
    """

    name: str
    caption: str
    page_share: float
    png: bytes
    pdf: bytes
    texts: Sequence[str]

    @property
    def files(self) -> dict[str, bytes]:
        """The figure's two files, by their paths in the output folder."""
        return {f"figures/{self.name}.pdf": self.pdf, f"figures/{self.name}.png": self.png}


@dataclass(frozen=True)
class Listing:
    """Text that is shown verbatim, such as a job file."""

    name: str
    text: str


@dataclass(frozen=True)
class Excerpt:
    """A paragraph that is meant to be copied into a paper, and the `references` that it cites."""

    name: str
    text: str
    references: Sequence[str]


@dataclass(frozen=True)
class Definitions:
    """The `meanings` of some terms, by term."""

    meanings: Mapping[str, str]


Block = str | ReportTable | Chart | Listing | Excerpt | Definitions  # a string is a paragraph


@dataclass(frozen=True)
class Section:
    """A titled part of a page. `name` is its anchor."""

    name: str
    title: str
    blocks: Sequence[Block]

    def folded(self, teaser: str) -> "FoldedSection":
        """Return this section folded away, under a `teaser` that says what it holds."""
        return FoldedSection(self.name, self.title, self.blocks, teaser)


@dataclass(frozen=True)
class FoldedSection(Section):
    """A section for specialists, which shows only its title and its `teaser` until it is opened."""

    teaser: str


@dataclass(frozen=True)
class Statement:
    """A paragraph of a page's answer. The first `figure` in its `text` is set in large type."""

    text: str
    figure: str = ""


@dataclass(frozen=True)
class Opening:
    """The top of a page, in the order of these fields.

    Attributes
    ----------
    warnings
        Whatever puts the answer in doubt.
    answer
        What the reader came to learn, in a few sentences.
    advice
        What would most likely improve the model. It is empty if the page is not about one model.
    remarks
        What helps to read the answer.
    """

    warnings: Sequence[str]
    answer: Sequence[Statement]
    advice: Sequence[Block] = ()
    remarks: Sequence[Block] = ()


def paragraph(*sentences: str) -> str:
    """Return those `sentences` that are not empty as one paragraph."""
    return " ".join(filter(None, sentences))


def with_spread(share: float, spread: float) -> str:
    """Return "`share` ± `spread`" in percent, or the share alone if the spread is NaN."""
    return percent(share) if math.isnan(spread) else f"{percent(share)} ± {percent(spread)}"


def in_points(difference: float) -> str:
    """Return a `difference` of two shares in points of percent, with its sign."""
    return f"{100 * difference:+z.2f}".replace("-", "−")


def p_value_text(p_value: float) -> str:
    """Return a `p_value` as journals print it."""
    return "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"


def highest_cells(shares: Floats) -> list[tuple[int, int]]:
    """Return the row and column of each cell of `shares` that prints as the highest of its row.

    A row whose cells all print alike has none.
    """
    printed = np.nan_to_num(shares, nan=-np.inf).round(4)
    is_highest = printed == printed.max(axis=1, keepdims=True)
    cells = np.argwhere(is_highest).tolist()
    return [(row, column) for row, column in cells if not is_highest[row].all()]
