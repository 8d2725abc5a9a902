"""The test samples that the chosen model was surest of, and got wrong."""

import numpy as np
import pandas as pd

from crdask.outputs.wording import percent
from crdask.report import canvas, pictures
from crdask.report.document import Block, Chart, ReportTable, Section
from crdask.report.findings import Findings
from crdask.report.sections.classes import figure_names

MOST_LISTED = 12
ACROSS = 6
LONGEST_NAME = 15


def mistakes_section(findings: Findings) -> Section | None:
    table = findings.run.table("mistakes").head(MOST_LISTED)
    if table.empty:
        return None
    blocks: list[Block] = [
        "Look at these first: a mistake that the model is sure of is often a wrong label. "
        "mistakes.csv has up to a hundred, and predictions.csv all."
    ]
    if pictures.are_images(findings):
        blocks.append(_figure(findings, table))
    return Section(
        "sure-mistakes", "The most confident mistakes", [*blocks, _table(findings, table)]
    )


def _table(findings: Findings, table: pd.DataFrame) -> ReportTable:
    labels = findings.run.summary["labels"]
    rows = [
        [
            pictures.name_of(findings, each["sample"]),
            *(labels[each[key]] for key in ("true_index", "label_index")),
            *(percent(each[key], 1) for key in ("confidence", "true_probability")),
        ]
        for each in table.to_dict("records")
    ]
    caption = (
        "In percent, the confidence in the class that was called, and the probability left for the "
        "label." + " Rows count from 0." * rows[0][0].startswith("row ")
    )
    columns = ["Sample", "Labelled", "Called", "Confidence", "For the label"]
    return ReportTable("sure-mistakes", caption, columns, rows, n_names=3)


def _figure(findings: Findings, table: pd.DataFrame) -> Chart:
    names = [
        canvas.shortened(n, LONGEST_NAME) for n in figure_names(findings.run.summary["labels"])
    ]
    across = canvas.WIDTH / ACROSS
    down = across + 2 * canvas.LINE
    figure = canvas.sheet(-(-len(table) // ACROSS) * down)
    page = canvas.in_inches(figure)
    for place, each in enumerate(table.to_dict("records")):
        top, left = np.multiply(divmod(place, ACROSS), (down, across)) + 0.05
        below = top + pictures.draw(page, findings, each["sample"], left, top, across - 0.15)
        page.text(left, below + 0.14, names[each["true_index"]], color=canvas.BLUE)
        page.text(left, below + 0.28, f"✗ {names[each['label_index']]}", color=canvas.VERMILION)
    caption = "Each one's label in blue, and what it was called, in the order of the table."
    return canvas.chart("mistakes", caption, figure)
