"""Matplotlib figures in one style.

Margins are worked out in inches beforehand, because a layout engine draws every figure once more.
"""

import io
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from crdask.arrays import Bools
from crdask.outputs.fonts import drawable as drawable
from crdask.outputs.fonts import shortened as shortened
from crdask.report.document import Chart

WIDTH = 7.0  # inches, a two-column page's text
DPI = 180
LINE = 0.165  # inches, a row of text
FONT_SIZE = 8
LONGEST_LABEL = 46  # letters, so that a legend holds two side by side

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
INK, GREY, FAINT = "#222222", "#8A8A8A", "#E6E6E6"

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
    """Our style on Matplotlib's defaults, whatever the user's own settings are."""
    defaults = {k: v for k, v in matplotlib.rcParamsDefault.items() if k != "backend"}
    with matplotlib.rc_context(defaults | _STYLE):
        yield


def sheet(height: float) -> Figure:
    return Figure(figsize=(WIDTH, height), dpi=DPI)


def place(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    """Axes at so many inches from the figure's top left corner."""
    total = figure.get_figheight()
    axes = figure.add_axes(
        (left / WIDTH, 1 - (top + height) / total, width / WIDTH, height / total)
    )
    # With their places given, Matplotlib does not measure every tick to find them.
    axes.xaxis.set_label_coords(0.5, -0.23 / height)
    axes.yaxis.set_label_coords(-0.38 / width, 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    return axes


def in_inches(figure: Figure) -> Axes:
    """One pair of hidden axes for the whole figure, as a dozen real ones are slow to draw."""
    page = place(figure, 0, 0, WIDTH, figure.get_figheight())
    page.set(xlim=(0, WIDTH), ylim=(figure.get_figheight(), 0))
    page.set_axis_off()
    return page


def panels(count: int, legend_rows: int, height: float = 2.0) -> tuple[Figure, list[Axes]]:
    """A grid of `count` line plots, with room for a legend under it."""
    n_columns = 2 if count == 4 else min(count, 3)
    n_rows = -(-count // n_columns)
    across, down = (WIDTH - 0.1) / n_columns, height + 0.75
    figure = sheet(n_rows * down + legend_rows * LINE + 0.1)
    corners = [divmod(index, n_columns) for index in range(count)]
    grid = [
        place(figure, c * across + 0.58, r * down + 0.3, across - 0.6, height) for r, c in corners
    ]
    for axes in grid:
        axes.grid(axis="y")
    return figure, grid


def add_legend(figure: Figure, entries: dict[str, Artist], n_columns: int = 1) -> None:
    figure.legend(
        list(entries.values()),
        list(entries),
        loc="lower left",
        bbox_to_anchor=(0.06, 0),
        ncols=n_columns,
    )


def name_rows(axes: Axes, names: Sequence[str], stressed: Bools | None = None) -> None:
    """Rows from the top down. Plain text costs a third of what ticks do."""
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.set_yticks([])
    gap = 0.06 / (axes.get_position().width * WIDTH)
    for row, name in enumerate(names):
        axes.text(
            -gap,
            row,
            name,
            transform=axes.get_yaxis_transform(),
            ha="right",
            va="center_baseline",
            color=VERMILION if stressed is not None and stressed[row] else INK,
        )


def figure_labels(names: Mapping[str, str]) -> dict[str, str]:
    """Methods' names, short and still distinct. The spelling stands in for what the font lacks."""
    short = {
        spelling: shortened(name if drawable(name) else spelling, LONGEST_LABEL)
        for spelling, name in names.items()
    }
    uses, seen = Counter(short.values()), Counter[str]()
    for spelling, label in short.items():
        seen[label] += 1
        short[spelling] += f" #{seen[label]}" * (uses[label] > 1)
    return short


def room_for(names: Iterable[str]) -> float:
    """Inches that the widest of these takes, with a margin."""
    font = FontProperties(size=FONT_SIZE)
    longest = sorted(names, key=len)[-5:]
    widths = [text_to_path.get_text_width_height_descent(n, font, False)[0] for n in longest]
    return max(widths, default=0) / 72 * 1.04 + 0.18


def chart(name: str, caption: str, figure: Figure) -> Chart:
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", pil_kwargs={"compress_level": 3})
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Chart(name, caption, png.getvalue(), pdf.getvalue())
