"""Matplotlib figures in one style.

Margins are worked out in inches beforehand, because a layout engine draws every figure once more.
"""

import io
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from crdask.arrays import Bools, Floats
from crdask.report.document import Chart

WIDTH = 7.0  # inches, a two-column page's text
DPI = 180
LINE_HEIGHT = 0.165  # inches, a row of text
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
}


@contextmanager
def house_style() -> Iterator[None]:
    """Apply the report's style to Matplotlib's defaults, whatever the user's own settings are."""
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with matplotlib.rc_context(defaults | _STYLE):
        yield


def new_figure(height: float) -> Figure:
    """Return an empty figure that is WIDTH inches wide and `height` inches high."""
    return Figure(figsize=(WIDTH, height), dpi=DPI)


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
    figure_height = figure.get_figheight()
    bottom = 1 - (top + height) / figure_height
    axes = figure.add_axes((left / WIDTH, bottom, width / WIDTH, height / figure_height))
    # With the labels' positions given, Matplotlib does not measure every tick to find them.
    axes.xaxis.set_label_coords(0.5, -0.23 / height)
    axes.yaxis.set_label_coords(-0.38 / width, 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    return axes


def add_page_axes(figure: Figure) -> Axes:
    """Cover `figure` with hidden axes that count inches from its top left corner, and return them.

    Many small drawings can share these, whereas a dozen real axes are slow to draw.
    """
    page = add_axes(figure, 0, 0, WIDTH, figure.get_figheight())
    page.set(xlim=(0, WIDTH), ylim=(figure.get_figheight(), 0))
    page.set_axis_off()
    return page


def panel_grid(n_panels: int, legend_rows: int, height: float = 2.0) -> tuple[Figure, list[Axes]]:
    """Return a figure with a grid of axes for line plots, and those axes row by row.

    Parameters
    ----------
    n_panels
        How many pairs of axes to make.
    legend_rows
        How many rows of legend to leave room for under the grid.
    height
        The height of each panel in inches.
    """
    n_columns = 2 if n_panels == 4 else min(n_panels, 3)
    n_rows = math.ceil(n_panels / n_columns)
    column_width = (WIDTH - 0.1) / n_columns
    row_height = height + 0.75
    figure = new_figure(n_rows * row_height + legend_rows * LINE_HEIGHT + 0.1)
    panels = []
    for index in range(n_panels):
        row, column = divmod(index, n_columns)
        left = column * column_width + 0.58
        axes = add_axes(figure, left, row * row_height + 0.3, column_width - 0.6, height)
        axes.grid(axis="y")
        panels.append(axes)
    return figure, panels


def add_legend(figure: Figure, entries: dict[str, Artist], n_columns: int = 1) -> None:
    """Add a legend at the foot of a figure.

    Parameters
    ----------
    figure
        One that has room left for the legend.
    entries
        The artists to list, by their labels.
    n_columns
        How many entries stand side by side.
    """
    figure.legend(
        list(entries.values()),
        list(entries),
        loc="lower left",
        bbox_to_anchor=(0.06, 0),
        ncols=n_columns,
    )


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
    gap = 0.06 / (axes.get_position().width * WIDTH)
    for row, label in enumerate(labels):
        axes.text(
            -gap,
            row,
            label,
            transform=axes.get_yaxis_transform(),
            ha="right",
            va="center_baseline",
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
    height, width = side * np.array(shape) / max(shape)
    step = math.ceil(max(shape) / MAX_PICTURE_SIDE)
    page.imshow(
        picture[::step, ::step],
        "gray",
        vmin=0,
        vmax=1,
        extent=(left, left + width, top + height, top),
        aspect="auto",
        interpolation="none",
    )
    return float(height)


def label_width(labels: Iterable[str]) -> float:
    """Return the inches that the widest of `labels` takes, with a margin."""
    font = FontProperties(size=FONT_SIZE)
    longest = sorted(labels, key=len)[-5:]
    points = [text_to_path.get_text_width_height_descent(text, font, False)[0] for text in longest]
    return max(points, default=0) / 72 * 1.04 + 0.18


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
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Chart(name, caption, png.getvalue(), pdf.getvalue())
