"""The test samples that the chosen model labelled wrongly with the most confidence."""

import math

import numpy as np
import pandas as pd

from crdask.outputs.wording import percent
from crdask.report import canvas
from crdask.report.document import Block, Chart, ReportTable, Section
from crdask.report.figure_labels import class_labels
from crdask.report.findings import Findings
from crdask.report.sections.signals import mistaken_signals_chart

MAX_MISTAKES = 12
MIN_COLUMN_WIDTH = 1.1  # inches, for a picture and its labels


def mistakes_section(findings: Findings) -> Section | None:
    """Return the most confident mistakes, with any pictures, or None if `findings` has none."""
    mistakes = findings.run.table("mistakes").head(MAX_MISTAKES)
    if mistakes.empty:
        return None
    blocks: list[Block] = [
        "These test samples were given the wrong class with the most confidence. Look at them, "
        "because such a sample is often spoilt, or its label is wrong. The file mistakes.csv lists "
        "up to a hundred, and predictions.csv has every test sample."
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
        "The last two columns are in percent: the probability that the model gave to its own "
        "answer, and the probability that it gave to the sample's label."
    )
    if rows[0][0].startswith("row "):
        caption += " Rows are counted from 0."
    columns = ["Sample", "Label", "Answer", "Confidence", "Label's probability"]
    return ReportTable("sure-mistakes", caption, columns, rows, n_text_columns=3)


def _pictures_chart(findings: Findings, mistakes: pd.DataFrame) -> Chart:
    labels = class_labels(findings.summary["labels"])
    n_columns = canvas.n_fitting(MIN_COLUMN_WIDTH)
    column_width = canvas.width() / n_columns
    side = column_width - 0.15
    truths = [canvas.wrapped(labels[index], side + 0.05) for index in mistakes["true_index"]]
    answers = [canvas.wrapped(f"✗ {labels[each]}", side + 0.05) for each in mistakes["label_index"]]
    row_height = column_width + canvas.text_height(truths) + canvas.text_height(answers) + 0.06
    figure = canvas.new_figure(math.ceil(len(mistakes) / n_columns) * row_height)
    page = canvas.add_page_axes(figure)
    for index, mistake in enumerate(mistakes.to_dict("records")):
        row, column = divmod(index, n_columns)
        top = row * row_height + 0.05
        left = column * column_width + 0.05
        picture = findings.picture(mistake["sample"], mistake["resample"])
        depth = top + canvas.draw_picture(page, picture, left, top, side) + 0.05
        for text, colour in ((truths[index], canvas.BLUE), (answers[index], canvas.VERMILION)):
            page.text(left, depth, text, color=colour, va="top")
            depth += canvas.text_height([text])
    caption = (
        "The samples of the table below, in its order. Each has its label in blue, and the model's "
        "wrong answer in orange."
    )
    return canvas.as_chart("mistakes", caption, figure)
