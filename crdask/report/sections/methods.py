"""Every method in the chosen setting: the main table and its figure."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.artist import Artist

from crdask.outputs.wording import MISSING, percent, setting_in_words
from crdask.report import canvas
from crdask.report.document import Block, Chart, ReportTable, Section
from crdask.report.findings import Findings, by_validation

KINDS = {
    "combiner": (canvas.BLUE, "o"),
    "candidate": (canvas.GREEN, "s"),
    "baseline": (canvas.PURPLE, "D"),
}
MOST_DRAWN = 30
WIDEST_VIEW = 0.25  # of accuracy below the median, so that one failure does not flatten the rest


def methods_section(findings: Findings) -> Section:
    blocks: list[Block] = [
        "Candidates are single classifiers, combiners blend them, and baselines are kept out of "
        "the blend. After the chosen one, all are ranked on validation, where a combiner is scored "
        "on samples that its weights have not seen. Methods share their test samples, so two "
        "whose intervals overlap may still differ in a paired test.",
        _figure(findings),
        main_table(findings),
        *_comparison(findings),
    ]
    return Section("methods", "Methods compared", blocks)


def _ranked(findings: Findings) -> pd.DataFrame:
    """The chosen method first, and the rest by validation."""
    table, chosen = by_validation(findings.methods), findings.chosen["method"]
    return table.iloc[np.argsort(table.index != chosen, kind="stable")]


def main_table(findings: Findings) -> ReportTable:
    table, summary = _ranked(findings), findings.run.summary
    columns = {
        "Kind": table["kind"],
        "Validation": table["validation"].map(percent),
        "Test": table["test"].map(percent),
        "95% interval": table["low"].map(percent) + "–" + table["high"].map(percent),
        "s.d.": table["std"].map(percent),
    }
    if summary["metric"] == "balanced":
        columns["Plain accuracy"] = table["test_accuracy"].map(percent)
    elif summary["uneven"]:
        columns["Balanced"] = table["test_balanced_accuracy"].map(percent)
    columns = {name: cells for name, cells in columns.items() if (cells != MISSING).any()}
    spread = " s.d. is the spread of the test figure between draws." * ("s.d." in columns)
    return ReportTable(
        "methods",
        f"{findings.metric.capitalize()} in percent: {setting_in_words(findings.setting)}, "
        f"{findings.draws}.{spread} The chosen method is in bold.",
        ["Method", *columns],
        list(zip(table.index.map(findings.names), *columns.values(), strict=True)),
        n_names=2,
        spellings=list(table.index),
        marked=list(table.index).index(findings.chosen["method"]),
    )


def _figure(findings: Findings) -> Chart:
    table = _ranked(findings).head(MOST_DRAWN)
    names = [findings.labels[method] for method in table.index]
    left, height = canvas.room_for(names), max(len(names), 3) * canvas.LINE
    figure = canvas.sheet(height + 0.85)
    axes = canvas.place(figure, left, 0.1, canvas.WIDTH - left - 0.2, height)
    rows = np.arange(len(table))
    test, low, high, validation = (
        100 * table[column].to_numpy() for column in ("test", "low", "high", "validation")
    )
    floor = np.median(test) - 100 * WIDEST_VIEW
    seen, entries = test >= floor, dict[str, Artist]()
    for kind, (colour, marker) in KINDS.items():
        if (own := (table["kind"] == kind).to_numpy() & seen).any():
            axes.hlines(rows[own], low[own], high[own], colour)
            (entries[kind],) = axes.plot(test[own], rows[own], marker, color=colour)
    if not np.isnan(validation).all():
        (entries["validation"],) = axes.plot(validation[seen], rows[seen], "|", color=canvas.INK)
    for row in rows[~seen]:
        axes.text(
            0.01, row, f"← {test[row]:.1f}", transform=axes.get_yaxis_transform(), va="center"
        )
    axes.hlines(rows[1::2], 0, 1, "#F5F5F5", lw=12, zorder=0, transform=axes.get_yaxis_transform())
    axes.grid(axis="x")
    axes.set_xlabel(f"test {findings.metric} (%)")
    canvas.name_rows(axes, names, stressed=table.index == findings.chosen["method"])
    canvas.add_legend(figure, entries, len(entries))
    some = f" of the {len(table)} methods that validate best" * (len(table) < len(findings.methods))
    return canvas.chart("methods", f"Test {findings.metric}{some}, with 95% intervals.", figure)


def _comparison(findings: Findings) -> Iterator[ReportTable]:
    """The paired test that `reduce --compare` asked for."""
    if pair := findings.run.summary["compared"]:
        rows = [
            (
                setting_in_words(row),
                percent(row["difference"]),
                f"{percent(row['low'])} to {percent(row['high'])}",
                f"{row['p_value']:.2g}",
            )
            for row in findings.run.table("comparison").to_dict("records")
        ]
        caption = f"Paired test of {pair[0]} minus {pair[1]}, in points."
        yield ReportTable(
            "comparison", caption, ["Setting", "Difference", "95% interval", "p"], rows
        )
