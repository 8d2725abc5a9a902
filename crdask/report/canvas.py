"""Matplotlib figures in one style.

Margins are worked out in inches beforehand, because a layout engine draws every figure once more.
Text has the same size at every width, so a narrow figure wraps its labels and stacks its panels.
"""

import io
import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from fontTools import subset
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from crdask.arrays import Bools, Floats
from crdask.config.options import PAGE_WIDTH
from crdask.report.document import Chart

NARROW = 5.0  # inches; a narrower figure has no room for panels beside long labels
DPI = 180  # at the page's width; a narrower figure has as many pixels across
LINE_HEIGHT = 0.165  # inches, a row of text
WRAP_HEIGHT = 0.135  # inches, each further line of a text that is wrapped
MIN_PANEL_WIDTH = 2.2  # inches, with the panel's margin
TICK_SPACING = 0.4  # inches, at least
LEGEND_HANDLE_WIDTH = 0.62  # inches, with the gaps on both sides
FONT_SIZE = 8
MAX_PICTURE_SIDE = 400  # pixels; a larger picture is thinned, since a PDF would hold them all

# Okabe and Ito's palette. Series also differ in marker, for print in grey.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
)
MARKERS = "osD^vP"
INK = "#222222"
GREY = "#8A8A8A"
LIGHT_GREY = "#C8C8C8"
FAINT = "#E6E6E6"

_STYLE: dict[Any, Any] = {
    "font.size": FONT_SIZE,
    "text.parse_math": False,
    "text.color": INK,
    "axes.titlesize": FONT_SIZE + 0.5,
    "axes.titley": 1.0,
    "axes.titlelocation": "left",
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": FAINT,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
    "legend.frameon": False,
    "legend.handlelength": 3,  # enough to show the dashes beside a marker
    "legend.columnspacing": 1.2,
    "pdf.fonttype": 42,  # TrueType, since publishers refuse Type 3
}


@contextmanager
def house_style(inches: float) -> Iterator[None]:
    """Draw figures so many `inches` wide in the report's style, whatever the user's own style."""
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with matplotlib.rc_context(defaults | _STYLE | {"figure.figsize": (inches, inches)}):
        yield


def width() -> float:
    """Return the inches across every figure, as `house_style` has set them."""
    return float(matplotlib.rcParams["figure.figsize"][0])


def is_narrow() -> bool:
    """Return whether figures are about as narrow as one column of a page of two."""
    return width() < NARROW


def n_fitting(inches: float) -> int:
    """Return how many things, each so many `inches` wide, fit across a figure; at least one."""
    return max(int(width() / inches), 1)


def new_figure(height: float) -> Figure:
    """Return an empty figure that is `height` inches high."""
    return Figure(figsize=(width(), height), dpi=DPI * max(PAGE_WIDTH / width(), 1))


def add_axes(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    """Add a pair of axes to a figure, and return it.

    Parameters
    ----------
    figure
        One that `new_figure` made.
    left, top
        Inches from the figure's top left corner to that of the axes.
    width, height
        The size of the axes in inches.
    """
    figure_width, figure_height = figure.get_size_inches()
    bottom = 1 - (top + height) / figure_height
    axes = figure.add_axes(
        (left / figure_width, bottom, width / figure_width, height / figure_height)
    )
    # With the labels' positions given, Matplotlib does not measure every tick to find them.
    axes.xaxis.set_label_coords(0.5, -0.23 / height)
    axes.yaxis.set_label_coords(-0.33 / width, 0.5)
    n_ticks = int(np.clip(width / TICK_SPACING, 2, 7))
    axes.xaxis.set_major_locator(MaxNLocator(n_ticks, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    return axes


def add_page_axes(figure: Figure) -> Axes:
    """Cover `figure` with hidden axes that count inches from its top left corner, and return them.

    Many small drawings can share these, whereas a dozen real axes are slow to draw.
    """
    page = add_axes(figure, 0, 0, width(), figure.get_figheight())
    page.set(xlim=(0, width()), ylim=(figure.get_figheight(), 0))
    page.set_axis_off()
    return page


def panel_grid(titles: Sequence[str], height: float = 2.0) -> tuple[Figure, list[Axes]]:
    """Return a figure with a grid of axes for line plots, and those axes row by row.

    Parameters
    ----------
    titles
        One for each pair of axes. A title may be empty.
    height
        The height of each panel in inches, unless the figure is narrow.
    """
    n_panels = len(titles)
    n_columns = min(n_fitting(MIN_PANEL_WIDTH), n_panels, 3)
    if n_panels == 4 or (n_panels > 4 and n_columns == 1):
        n_columns = 2
    column_width = (width() - 0.1) / n_columns
    panel_width = column_width - 0.6
    if is_narrow():
        height = min(height, 1.8 if n_panels == 1 else 1.35)
    titles = [wrapped(title, panel_width + 0.05) for title in titles]
    top = 0.16 + text_height(titles) if any(titles) else 0.1
    row_height = top + height + 0.45
    figure = new_figure(math.ceil(n_panels / n_columns) * row_height)
    panels = []
    for index, title in enumerate(titles):
        row, column = divmod(index, n_columns)
        left = column * column_width + 0.58
        axes = add_axes(figure, left, row * row_height + top, panel_width, height)
        axes.grid(axis="y")
        axes.set_title(title)
        panels.append(axes)
    return figure, panels


def add_legend(figure: Figure, entries: dict[str, Artist], max_columns: int = 1) -> None:
    """Lengthen a figure, and add a legend at its foot.

    Parameters
    ----------
    figure
        One that has all its axes.
    entries
        The artists to list, by their labels.
    max_columns
        How many entries stand side by side, if there is room.
    """
    room = width() - 0.15
    labels = [wrapped(label, room - LEGEND_HANDLE_WIDTH) for label in entries]

    def fits(n_columns: int) -> bool:
        columns = np.array_split(labels, n_columns)
        return sum(text_width(column) + LEGEND_HANDLE_WIDTH for column in columns) <= room

    n_columns = next(filter(fits, range(min(max_columns, len(labels)), 1, -1)), 1)
    n_wraps = sum(label.count("\n") for label in labels)
    n_rows = math.ceil(len(labels) / n_columns)
    _lengthen(figure, n_rows * LINE_HEIGHT + n_wraps * WRAP_HEIGHT + 0.1)
    figure.legend(list(entries.values()), labels, loc="lower center", ncols=n_columns)


def _lengthen(figure: Figure, inches: float) -> None:
    """Add so many inches to the foot of a figure, and keep its axes as they are."""
    kept_share = figure.get_figheight() / (figure.get_figheight() + inches)
    figure.set_figheight(figure.get_figheight() + inches)
    for axes in figure.axes:
        left, bottom, across, height = axes.get_position(original=True).bounds
        axes.set_position((left, 1 - (1 - bottom) * kept_share, across, height * kept_share))


@dataclass(frozen=True)
class RowLabels:
    """The labels of a plot's rows, wrapped to leave room for the plot.

    Attributes
    ----------
    margin
        The inches that they need on the plot's left.
    row_height
        The least inches from one row to the next.
    """

    texts: list[str]
    margin: float
    row_height: float

    @classmethod
    def of(cls, labels: Iterable[str]) -> "RowLabels":
        """Wrap the `labels` to about half of the figure's width."""
        texts = [wrapped(label, width() * (0.5 if is_narrow() else 0.56)) for label in labels]
        return cls(texts, label_width(texts), LINE_HEIGHT - WRAP_HEIGHT + text_height(texts))


def label_x(axes: Axes, title: str) -> None:
    """Put a `title` under `axes`: centred or, if it is the wider, ending where they end."""
    axes.set_xlabel(title)
    if text_width([title]) > axes.get_position().width * width():
        _, depth = axes.xaxis.label.get_position()
        axes.xaxis.label.set(x=1, y=depth, horizontalalignment="right")


def label_y(panels: Sequence[Axes], title: str) -> None:
    """Put a `title` beside the first of each row of `panels`, on two lines if it is the taller."""
    left = panels[0].get_position().x0
    for axes in panels:
        if axes.get_position().x0 == left:
            inches = axes.get_position().height * axes.figure.bbox.height / axes.figure.dpi
            axes.set_ylabel(wrapped(title, inches + 0.3))


def label_rows(axes: Axes, labels: Sequence[str], highlighted: Bools | None = None) -> None:
    """Label the rows of a plot from the top down, in plain text, which costs a third of ticks.

    Parameters
    ----------
    axes
        A plot whose rows are at y = 0, 1, 2 and so on.
    labels
        One for each row.
    highlighted : (n_rows,)
        Which labels to write in colour.
    """
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.set_yticks([])
    gap = 0.06 / (axes.get_position().width * width())
    for row, label in enumerate(labels):
        axes.text(
            -gap,
            row,
            label,
            transform=axes.get_yaxis_transform(),
            ha="right",
            va="center" if "\n" in label else "center_baseline",
            color=VERMILION if highlighted is not None and highlighted[row] else INK,
        )


def draw_picture(page: Axes, picture: Floats, left: float, top: float, side: float) -> float:
    """Draw a picture within a square, and return its height in inches.

    Parameters
    ----------
    page
        Axes that `add_page_axes` made.
    picture : (height, width) or (height, width, 3)
        Grey or RGB levels from 0 to 1.
    left, top, side
        The square's corner and size, in inches.
    """
    shape = picture.shape[:2]
    height, across = side * np.array(shape) / max(shape)
    step = math.ceil(max(shape) / MAX_PICTURE_SIDE)
    page.imshow(
        picture[::step, ::step],
        "gray",
        vmin=0,
        vmax=1,
        extent=(left, left + across, top + height, top),
        aspect="auto",
        interpolation="none",
    )
    return float(height)


def text_width(texts: Iterable[str]) -> float:
    """Return the inches that the widest line of some `texts` takes."""
    font = FontProperties(size=FONT_SIZE)
    longest = sorted((line for text in texts for line in text.splitlines()), key=len)[-5:]
    points = [text_to_path.get_text_width_height_descent(line, font, False)[0] for line in longest]
    return max(points, default=0) / 72 * 1.04


def label_width(labels: Iterable[str]) -> float:
    """Return the inches that the widest of `labels` takes, with a margin."""
    return text_width(labels) + 0.18


def text_height(texts: Iterable[str]) -> float:
    """Return the inches that the one of `texts` with the most lines takes."""
    return WRAP_HEIGHT * max((1 + text.count("\n") for text in texts), default=1)


class _Wrapper(textwrap.TextWrapper):
    """Breaks a line at a space or, in a name such as `corn_no_till`, before one of its words."""

    wordsep_re = re.compile(r"(\s+|(?<=[_,:/-])(?=[^\W\d]))")


def wrapped(text: str, inches: float) -> str:
    """Return `text` broken into lines that are at most so many `inches` wide."""
    lines, n_letters = text, len(text)
    if n_letters * FONT_SIZE / 72 <= inches:  # no letter is wider than the font's size
        return text
    while n_letters > 1 and (widest := text_width([lines])) > inches:
        n_letters = max(min(n_letters - 1, math.ceil(n_letters * inches / widest)), 1)
        lines = _Wrapper(n_letters).fill(text)
    return lines


def as_chart(name: str, caption: str, figure: Figure) -> Chart:
    """Return a figure saved as PNG and as PDF.

    Parameters
    ----------
    name
        The stem of its files.
    caption
        The text under it on the page.
    figure
        The finished figure.
    """
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", pil_kwargs={"compress_level": 3})
    with _without_layout_tables():
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    page_share = min(width() / PAGE_WIDTH, 1)
    return Chart(name, caption, page_share, png.getvalue(), pdf.getvalue(), _texts_in(figure))


def _texts_in(figure: Figure) -> list[str]:
    """Return a figure's titles, labels of rows and legends, each on one line."""
    texts = [text.get_text() for legend in figure.legends for text in legend.get_texts()]
    for axes in figure.axes:
        texts += [axes.get_title("left"), *(text.get_text() for text in axes.texts)]
    return [text.replace("\n", " ") for text in texts]


@contextmanager
def _without_layout_tables() -> Iterator[None]:
    """Embed fonts without their rules for layout, since a PDF places every glyph itself.

    Subsetting those tables takes half the time of saving a figure, and Matplotlib has no option to
    leave them out.
    """
    dropped = getattr(subset.Options, "_drop_tables_default", [])
    subset.Options._drop_tables_default = [*dropped, "GSUB", "GPOS", "GDEF", "MATH"]
    try:
        yield
    finally:
        subset.Options._drop_tables_default = dropped
