"""The test samples that the chosen model labelled wrongly with the most confidence."""

import math

import numpy as np
import pandas as pd

from crdask.outputs.fonts import shortened
from crdask.outputs.wording import percent
from crdask.report import canvas
from crdask.report.document import Block, Chart, ReportTable, Section
from crdask.report.figure_labels import class_labels
from crdask.report.findings import Findings
from crdask.report.sections.signals import mistaken_signals_chart

MAX_MISTAKES = 12
MIN_COLUMN_WIDTH = 1.1  # inches, for a picture and its labels
MAX_LABEL_LETTERS = 15


def mistakes_section(findings: Findings) -> Section | None:
    """Return the most confident mistakes, with any pictures, or None if `findings` has none."""
    mistakes = findings.run.table("mistakes").head(MAX_MISTAKES)
    if mistakes.empty:
        return None
    blocks: list[Block] = [
        "Look at these first: a mistake that the model is sure of is often a wrong label. "
        "mistakes.csv has up to a hundred, and predictions.csv all."
    ]
    if findings.has_pictures:
        blocks.append(_pictures_chart(findings, mistakes))
    elif chart := mistaken_signals_chart(findings, mistakes):
        blocks.append(chart)
    blocks.append(_mistakes_table(findings, mistakes))
    return Section("sure-mistakes", "The most confident mistakes", blocks)


def _sample_name(findings: Findings, sample: int) -> str:
    """Return a sample's ID or, if it has none, its row in its file."""
    ids = findings.run.store.ids(np.array([sample]))
    if ids is None or not ids[0]:
        return f"row {findings.file_row(sample)}"
    return str(ids[0])


def _mistakes_table(findings: Findings, mistakes: pd.DataFrame) -> ReportTable:
    class_names = findings.summary["labels"]
    rows = [
        [
            _sample_name(findings, mistake["sample"]),
            class_names[mistake["true_index"]],
            class_names[mistake["label_index"]],
            percent(mistake["confidence"], 1),
            percent(mistake["true_probability"], 1),
        ]
        for mistake in mistakes.to_dict("records")
    ]
    caption = (
        "In percent, the confidence in the class that was called, and the probability left for the "
        "label."
    )
    if rows[0][0].startswith("row "):
        caption += " Rows count from 0."
    columns = ["Sample", "Labelled", "Called", "Confidence", "For the label"]
    return ReportTable("sure-mistakes", caption, columns, rows, n_text_columns=3)


def _pictures_chart(findings: Findings, mistakes: pd.DataFrame) -> Chart:
    labels = [
        shortened(label, MAX_LABEL_LETTERS) for label in class_labels(findings.summary["labels"])
    ]
    n_columns = canvas.n_fitting(MIN_COLUMN_WIDTH)
    column_width = canvas.width() / n_columns
    row_height = column_width + 2 * canvas.LINE_HEIGHT
    figure = canvas.new_figure(math.ceil(len(mistakes) / n_columns) * row_height)
    page = canvas.add_page_axes(figure)
    for index, mistake in enumerate(mistakes.to_dict("records")):
        row, column = divmod(index, n_columns)
        top = row * row_height + 0.05
        left = column * column_width + 0.05
        picture = findings.picture(mistake["sample"], mistake["resample"])
        bottom = top + canvas.draw_picture(page, picture, left, top, column_width - 0.15)
        true, predicted = labels[mistake["true_index"]], labels[mistake["label_index"]]
        page.text(left, bottom + 0.14, true, color=canvas.BLUE)
        page.text(left, bottom + 0.28, f"✗ {predicted}", color=canvas.VERMILION)
    caption = "Each one's label in blue, and what it was called, in the order of the table."
    return canvas.as_chart("mistakes", caption, figure)
