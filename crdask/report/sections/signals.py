"""Figures of signals: some of each class, and the mistakes over the signals nearest to them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from crdask.arrays import Array, Floats, evenly_spaced
from crdask.report import canvas
from crdask.report.document import Chart, Section
from crdask.report.figure_labels import class_labels
from crdask.report.findings import Findings
from crdask.report.renderers.signal import Pen, SignalRenderer

MAX_CLASSES = 24
SIGNALS_PER_CLASS = 10
MIN_COLUMN_WIDTH = 1.7  # inches
MAX_COLUMNS = 4


@dataclass(frozen=True, eq=False)
class _Plot:
    """Some signals with a pen for each, under headings that are (text, colour)."""

    rows: Array
    pens: Sequence[Pen]
    headings: Sequence[tuple[str, str]]


def signals_section(findings: Findings) -> Section | None:
    """Return a plot of each class's training signals, or None if `findings` has no signals."""
    renderer = findings.renderer
    if not isinstance(renderer, SignalRenderer):
        return None
    names = class_labels(findings.summary["labels"])
    plots = []
    for label in range(min(findings.summary["n_classes"], MAX_CLASSES)):
        if len(rows := findings.training_examples(label)):
            typical = _nearest(rows, np.nan_to_num(rows).mean(axis=0))
            others = rows[evenly_spaced(len(rows), SIGNALS_PER_CLASS)]
            pens = [(canvas.SKY, 0.4)] * len(others) + [(canvas.INK, 0.9)]
            plots.append(_Plot(np.vstack([others, typical]), pens, [(names[label], canvas.INK)]))
    caption = (
        f"Up to {SIGNALS_PER_CLASS} training samples of each class in blue, and in black the one "
        "that is nearest to the class's mean."
    )
    if findings.summary["n_classes"] > MAX_CLASSES:
        caption += (
            f" These are the first {MAX_CLASSES} of {findings.summary['n_classes']:,} classes."
        )
    title = "Each class's spectra" if renderer.kind.is_spectrum else "Each class's signals"
    return Section("signals", title, [_chart("signals", caption, renderer, plots)])


def mistaken_signals_chart(findings: Findings, mistakes: pd.DataFrame) -> Chart | None:
    """Return a plot for each of the `mistakes`, or None if `findings` has no test signals."""
    renderer = findings.renderer
    if not isinstance(renderer, SignalRenderer) or findings.setting_plan.measured:
        return None
    names = class_labels(findings.summary["labels"])
    plots = []
    for mistake in mistakes.to_dict("records"):
        row = findings.as_scored(mistake["sample"], mistake["resample"])
        true, called = mistake["true_index"], mistake["label_index"]
        rows, pens = [], []
        for label, colour in ((called, canvas.VERMILION), (true, canvas.BLUE)):
            if len(examples := findings.training_examples(label)):
                rows.append(_nearest(examples, row))
                pens.append((colour, 0.6))
        headings = [(names[true], canvas.BLUE), (f"✗ {names[called]}", canvas.VERMILION)]
        plots.append(_Plot(np.vstack([*rows, row]), [*pens, (canvas.INK, 0.9)], headings))
    caption = (
        "The samples of the table below, in its order, with each mistake in black. Behind it are "
        "two similar training samples: one with the same label in blue, and one of the class that "
        "the model answered in orange."
    )
    return _chart("mistakes", caption, renderer, plots)


def _nearest(rows: Array, target: Floats) -> Array:
    return np.asarray(rows[np.nansum((rows - target.astype(float)) ** 2, axis=1).argmin()])


def _chart(name: str, caption: str, renderer: SignalRenderer, plots: list[_Plot]) -> Chart:
    """Return a grid of plots that share their scales."""
    panels = renderer.panels(np.vstack([plot.rows for plot in plots]))
    n_rows = math.ceil(len(plots) / min(canvas.n_fitting(MIN_COLUMN_WIDTH), MAX_COLUMNS))
    n_columns = math.ceil(len(plots) / n_rows)
    column_width = (canvas.width() - 0.1) / n_columns
    headings = [
        [(canvas.wrapped(text, column_width - 0.25), colour) for text, colour in plot.headings]
        for plot in plots
    ]
    heading_step = canvas.text_height(text for each in headings for text, _ in each) + 0.03
    heading_height = len(headings[0]) * heading_step
    row_height = heading_height + panels.height + 0.3
    figure = canvas.new_figure(n_rows * row_height)
    page = canvas.add_page_axes(figure)
    for index, plot in enumerate(plots):
        row, column = divmod(index, n_columns)
        left, top = column * column_width + 0.15, row * row_height + 0.03
        for line, (text, colour) in enumerate(headings[index]):
            page.text(left, top + line * heading_step + 0.02, text, color=colour, va="top")
        panels.draw(page, plot.rows, plot.pens, (left, top + heading_height, column_width - 0.25))
    return canvas.as_chart(name, f"{caption} {panels.caption}", figure)
