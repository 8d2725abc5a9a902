"""Every method in the chosen setting: the report's main table, and its figure."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist

from crdask.outputs.wording import MISSING, percent, setting_in_words
from crdask.report import canvas
from crdask.report.document import Block, Chart, ReportTable, Section
from crdask.report.findings import Findings, by_validation

KIND_STYLES = {
    "combiner": (canvas.BLUE, "o"),
    "candidate": (canvas.GREEN, "s"),
    "baseline": (canvas.PURPLE, "D"),
}
MAX_DRAWN_METHODS = 30
# A method further below the median accuracy is left off the axis, lest it flatten the rest.
MAX_SHORTFALL = 0.25


def methods_section(findings: Findings) -> Section:
    """Return the figure and table of all methods in `findings`, and any paired test of two."""
    blocks: list[Block] = [
        "Candidates are single classifiers, combiners blend them, and baselines are kept out of "
        "the blend. After the chosen one, all are ranked on validation, where a combiner is scored "
        "on samples that its weights have not seen. Methods share their test samples, so two "
        "whose intervals overlap may still differ in a paired test.",
        _methods_chart(findings),
        methods_table(findings),
    ]
    if pair := findings.summary["compared"]:
        blocks.append(_paired_test_table(findings, *pair))
    return Section("methods", "Methods compared", blocks)


def _ranked_methods(findings: Findings) -> pd.DataFrame:
    """Return the chosen method first, and the rest by validation."""
    table = by_validation(findings.methods)
    return table.iloc[np.argsort(table.index != findings.chosen["method"], kind="stable")]


def methods_table(findings: Findings) -> ReportTable:
    """Return the scores of every method in `findings`, without the columns that would be empty."""
    table = _ranked_methods(findings)
    columns = {
        "Kind": table["kind"],
        "Validation": table["validation"].map(percent),
        "Test": table["test"].map(percent),
        "95% interval": table["low"].map(percent) + "–" + table["high"].map(percent),
        "s.d.": table["std"].map(percent),
    }
    if findings.summary["metric"] == "balanced":
        columns["Plain accuracy"] = table["test_accuracy"].map(percent)
    elif findings.summary["uneven"]:
        columns["Balanced"] = table["test_balanced_accuracy"].map(percent)
    columns = {name: cells for name, cells in columns.items() if (cells != MISSING).any()}
    caption = (
        f"{findings.metric.capitalize()} in percent: {setting_in_words(findings.setting)}, "
        f"{findings.draws}."
    )
    if "s.d." in columns:
        caption += " s.d. is the spread of the test figure between draws."
    return ReportTable(
        "methods",
        f"{caption} The chosen method is in bold.",
        ["Method", *columns],
        list(zip(table.index.map(findings.names), *columns.values(), strict=True)),
        n_text_columns=2,
        spellings=list(table.index),
        bold_row=list(table.index).index(findings.chosen["method"]),
    )


def _methods_chart(findings: Findings) -> Chart:
    """Return a row for each method, with its test score, its interval and its validation score."""
    table = _ranked_methods(findings).head(MAX_DRAWN_METHODS)
    labels = [findings.method_labels[method] for method in table.index]
    left = canvas.label_width(labels)
    height = max(len(labels), 3) * canvas.LINE_HEIGHT
    figure = canvas.new_figure(height + 0.85)
    axes = canvas.add_axes(figure, left, 0.1, canvas.WIDTH - left - 0.2, height)
    rows = np.arange(len(table))
    test, low, high, validation = (
        100 * table[column].to_numpy() for column in ("test", "low", "high", "validation")
    )
    on_axis = test >= np.median(test) - 100 * MAX_SHORTFALL
    legend: dict[str, Artist] = {}
    for kind, (colour, marker) in KIND_STYLES.items():
        drawn = (table["kind"] == kind).to_numpy() & on_axis
        if drawn.any():
            axes.hlines(rows[drawn], low[drawn], high[drawn], colour)
            (legend[kind],) = axes.plot(test[drawn], rows[drawn], marker, color=colour)
    if not np.isnan(validation).all():
        (legend["validation"],) = axes.plot(
            validation[on_axis], rows[on_axis], "|", color=canvas.INK
        )
    across_axes = axes.get_yaxis_transform()  # x runs from 0 to 1, and y counts rows
    for row in rows[~on_axis]:
        axes.text(0.01, row, f"← {test[row]:.1f}", transform=across_axes, va="center")
    axes.hlines(rows[1::2], 0, 1, "#F5F5F5", lw=12, zorder=0, transform=across_axes)
    axes.grid(axis="x")
    axes.set_xlabel(f"test {findings.metric} (%)")
    canvas.label_rows(axes, labels, highlighted=table.index == findings.chosen["method"])
    canvas.add_legend(figure, legend, n_columns=len(legend))
    caption = f"Test {findings.metric}"
    if len(table) < len(findings.methods):
        caption += f" of the {len(table)} methods that validate best"
    return canvas.as_chart("methods", f"{caption}, with 95% intervals.", figure)


def _paired_test_table(findings: Findings, first: str, second: str) -> ReportTable:
    """Return the paired test that `reduce --compare` asked for."""
    rows = [
        [
            setting_in_words(record),
            percent(record["difference"]),
            f"{percent(record['low'])} to {percent(record['high'])}",
            f"{record['p_value']:.2g}",
        ]
        for record in findings.run.table("comparison").to_dict("records")
    ]
    caption = f"Paired test of {first} minus {second}, in points."
    return ReportTable("comparison", caption, ["Setting", "Difference", "95% interval", "p"], rows)
