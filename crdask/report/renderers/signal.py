"""The renderer for signals, which draws each as a line over its axis, a channel at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from crdask.arrays import Array, Floats
from crdask.data.kinds.signal import Signals
from crdask.pipeline.predict.explanation_page import Case, PageContent
from crdask.report import canvas
from crdask.report.renderers.base import Renderer
from crdask.report.renderers.line_plots import (
    N_NAMED_BANDS,
    LinePlot,
    case_rows,
    spectrum_panel,
    with_extremes_only,
)

MAX_CHANNELS = 4  # that a drawing shows
LONE_HEIGHT, CHANNEL_HEIGHT = 0.85, 0.4  # inches, of a signal's only channel and of one of several
# The colour and the width in points of a line.
Pen = tuple[str, float]


@dataclass(frozen=True)
class SignalPlots:
    """Draws a new signal over its training signals, with a panel for each channel.

    A spectrum has a second panel of differences, since spectra are often too alike to tell apart.
    """

    renderer: "SignalRenderer"

    @property
    def style(self) -> str:
        """The template's name for this kind of drawing."""
        kind = self.renderer.kind
        return "spectra" if kind.is_spectrum and kind.geometry[0] == 1 else "signals"

    def __call__(self, case: Case) -> LinePlot:
        """Return the panels of `case`."""
        kind = self.renderer.kind
        rows = case_rows(case)
        n_channels, length = kind.geometry[0], kind.lengths(rows).max()
        signals = self.renderer.signals(rows)[:, :, :length]
        panels = []
        for channel in range(signals.shape[1]):
            title = f"channel {channel + 1} of {n_channels}" if n_channels > 1 else ""
            panels.append(spectrum_panel(signals[:, channel], title))
        if self.style == "spectra":
            panels.append(spectrum_panel(signals[:, 0] - signals[0, 0]))
        named = self.renderer.positions[
            np.linspace(0, length - 1, N_NAMED_BANDS).round().astype(int)
        ]
        return LinePlot(panels, [f"{point:g} {kind.layout.unit}".strip() for point in named])


class SignalRenderer(Renderer):
    """Draws signals and spectra."""

    feature_noun: ClassVar[str] = "point"

    @property
    def kind(self) -> Signals:
        """The kind of the samples."""
        return Signals(self.schema)

    @property
    def curve_noun(self) -> str:
        """What captions call one sample."""
        return "spectrum" if self.kind.is_spectrum else "signal"

    @property
    def positions(self) -> Floats:
        """The coordinate of each point, or its number from 1."""
        return np.array(self.kind.layout.axis or range(1, self.kind.geometry[1] + 1), dtype=float)

    @property
    def axis_title(self) -> str:
        """What the positions are."""
        layout = self.kind.layout
        return layout.unit or ("position on the file's axis" if layout.axis else self.feature_noun)

    def signals(self, rows: Array) -> Floats:
        """Return the channels of `rows` that are drawn, with NaN after the end of each signal."""
        return self.kind.folded(self.kind.with_empty_padding(rows))[:, :MAX_CHANNELS].astype(float)

    def case_drawing(self, content: PageContent) -> SignalPlots:
        """Return plots of the signals. See `Renderer.case_drawing`."""
        return SignalPlots(self)

    def spectrum_axis(self, features: slice) -> tuple[Floats, str]:
        """Return the axis, or lay several channels end to end. See `Renderer.spectrum_axis`."""
        n_channels, length = self.kind.geometry
        if n_channels == 1:
            return self.positions[features], self.axis_title
        positions = (np.arange(n_channels * length) + 0.5) / length + 0.5
        return positions[features], "channel, each from its first point to its last"

    def panels(self, rows: Array) -> "SignalPanels":
        """Return what draws small plots on scales that suit all of `rows`."""
        values = np.moveaxis(self.signals(rows), 1, 0).reshape(
            -1, len(rows) * self.kind.geometry[1]
        )
        return SignalPanels(self, np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1))


@dataclass(frozen=True, eq=False)
class SignalPanels:
    """Draws small plots of signals on common scales, with the channels one above another.

    Attributes
    ----------
    low, high : (n_drawn_channels,)
        The range of each channel.
    """

    renderer: SignalRenderer
    low: Floats
    high: Floats

    @property
    def height(self) -> float:
        """The inches that one plot takes, without the labels of its axis."""
        return LONE_HEIGHT if len(self.low) == 1 else CHANNEL_HEIGHT * len(self.low)

    @property
    def caption(self) -> str:
        """The sentences that say what the plots' directions are."""
        n_channels = self.renderer.kind.geometry[0]
        unit = self.renderer.kind.layout.unit
        across = f"The horizontal axis is {f'in {unit}' if unit else 'the position in the sample'}."
        if n_channels == 1:
            return (
                f"{across} Every vertical axis runs from {self.low[0]:.3g} to {self.high[0]:.3g}."
            )
        shown = f"The first {MAX_CHANNELS} of {n_channels}" if n_channels > MAX_CHANNELS else "The"
        return f"{across} {shown} channels lie one above another, each on one scale in all plots."

    def draw(self, page: Axes, rows: Array, pens: Sequence[Pen], box: tuple[float, ...]) -> None:
        """Draw some signals in one plot, later ones over earlier ones.

        Parameters
        ----------
        page
            Axes that `canvas.add_page_axes` made.
        rows : (n_signals, n_features)
        pens
            One for each signal.
        box
            The plot's left, top and width in inches.
        """
        left, top, width = box
        positions = self.renderer.positions
        first, last = positions[0], positions[-1]
        across = left + width * (positions - first) / (last - first or 1)
        lane = self.height / len(self.low)
        colours, widths = zip(*pens, strict=True)
        for channel, values in enumerate(np.moveaxis(self.renderer.signals(rows), 1, 0)):
            heights = (values - self.low[channel]) / (self.high[channel] - self.low[channel] or 1)
            floor = top + (channel + 1) * lane
            depths = floor - lane * (0.05 + 0.9 * heights)
            x, lines = with_extremes_only(across, depths, round(2 * canvas.DPI * width))
            points = [np.column_stack([x, y]) for y in lines]
            page.add_collection(LineCollection(points, colors=colours, linewidths=widths), False)
            page.hlines(floor, left, left + width, canvas.LIGHT_GREY, linewidth=0.6)
        locator = MaxNLocator(min(max(round(2.5 * width), 3), 8), steps=[1, 2, 5, 10])
        for tick in locator.tick_values(*sorted((first, last))):
            if 0 <= (share := (tick - first) / (last - first or 1)) <= 1:
                place = left + width * share, top + self.height + 0.13
                page.text(*place, f"{tick:g}", ha="center", color=canvas.GREY, size="small")
