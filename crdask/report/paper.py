"""What a paper takes from a run: a paragraph on its methods, and tables of scores and times."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crdask.arrays import Floats
from crdask.outputs.method_names import standing_for
from crdask.outputs.settings import (
    VARIABLES,
    apart_from,
    level_column,
    series_along,
    swept,
    table_variables,
)
from crdask.outputs.summary import SettingColumns
from crdask.outputs.wording import MISSING, percent, setting_in_words
from crdask.report.document import (
    Block,
    Excerpt,
    FoldedSection,
    ReportTable,
    Section,
    highest_cells,
    with_spread,
)
from crdask.report.findings import Findings
from crdask.report.markup import as_latex
from crdask.report.paired_tests import marks_in, marks_in_words, paired_tests_table
from crdask.report.prose.methods_paragraph import MethodsParagraph

TUNED_NOTE = "For a tuned method, validation chose among its variants."


def methods_paragraph_section(findings: Findings) -> Section:
    """Return the section with a paragraph that says, for a paper, what `findings` rests on."""
    paragraph = MethodsParagraph(findings)
    blocks: list[Block] = [
        "This paragraph describes this run, and you may copy and adapt it. Add where your data "
        "comes from. The word “after” marks a method that crdask has changed from the cited one.",
        Excerpt("methods-paragraph", paragraph.text, paragraph.references),
    ]
    return Section("cite", "For a paper's methods section", blocks)


def paper_section(findings: Findings) -> Section:
    """Return the section with the tables that hold the setting that `findings` chose."""
    keys = swept(findings.settings)
    variables = {f"by_{key}": key for key in keys} or {"by_size": "train_size"}
    files = ", ".join(f"{name}.tex" for name in variables)
    blocks: list[Block] = [
        f"These tables are saved for LaTeX as {files} and by_class.tex, and as CSV files of the "
        "same names. The files cover every setting. To rename a method, use crdask reduce --name."
    ]
    for name, key in variables.items():
        all_series = series_along(findings.settings, key)
        series = next(series for series in all_series if findings.setting in series)
        blocks.append(_table_by_level(findings, name, key, series))
    blocks.append(_table_by_class(findings, findings.setting))
    teaser = "Each method's score by setting and by class, as the LaTeX files have them."
    return FoldedSection("paper", "Tables for a paper", blocks, teaser)


def paper_files(findings: Findings) -> dict[str, bytes]:
    """Return the LaTeX files of `findings` by name, each with its settings in numerical order."""
    tables = {}
    for name, key in table_variables(findings.settings).items():
        all_series = series_along(findings.settings, key)
        tables[name] = _labelled(
            findings,
            [_table_by_level(findings, name, key, series) for series in all_series],
            [apart_from(series[0], key) for series in all_series],
        )
    by_class = [_table_by_class(findings, headline["setting"]) for headline in findings.headlines]
    conditions = [headline["condition"] for headline in findings.headlines]
    tables["by_class"] = _labelled(findings, by_class, conditions)
    timings = [table_of_timings(findings, setting) for setting in findings.settings]
    tables["timings"] = _labelled(findings, timings, findings.settings)
    if findings.summary["compared"]:
        tables["comparison"] = [paired_tests_table(findings)]
    return {f"{name}.tex": as_latex(*in_file).encode() for name, in_file in tables.items()}


def _labelled(
    findings: Findings, tables: Sequence[ReportTable], settings: Sequence[SettingColumns]
) -> list[ReportTable]:
    """Return one file's tables, each labelled with whatever sets its setting apart."""
    keys = [key for key in settings[0] if key != "scale"]
    differing = [key for key in keys if len({setting[key] for setting in settings}) > 1]
    return [
        replace(table, label=findings.label(table.name, {key: setting[key] for key in differing}))
        for table, setting in zip(tables, settings, strict=True)
    ]


def _table_by_level(
    findings: Findings, name: str, key: str, series: Sequence[SettingColumns]
) -> ReportTable:
    """Return each method's test score in a `series` of settings along the variable `key`.

    `name` is that of the run's table that holds the scores.
    """
    variable, fixed = VARIABLES[key], apart_from(series[0], key)
    table = findings.rows(name, fixed)
    methods = list(table["method"])
    means, spreads = (
        table[[level_column(figure, setting[key]) for setting in series]].to_numpy(float)
        for figure in ("mean", "std")
    )
    rows = [
        [findings.names[method], *map(with_spread, mean, spread)]
        for method, mean, spread in zip(methods, means, spreads, strict=True)
    ]
    caption = (
        f"Test {findings.metric} in percent on {findings.data_name}, by {variable.title}: "
        f"{setting_in_words(fixed)}"
    )
    if not np.isnan(spreads).all():
        draws = dict.fromkeys(map(findings.draws_in, series))
        caption += f", mean ± standard deviation over {' or '.join(draws)}"
    caption += ". The highest of each column is in bold."
    if any(method.startswith("tuned") for method in methods):
        caption += f" {TUNED_NOTE}"
    marks = {
        (row, 1 + column): mark
        for column, setting in enumerate(series)
        for row, mark in marks_in(findings, setting, methods).items()
    }
    return ReportTable(
        name.replace("_", "-"),
        caption + marks_in_words(findings, series, methods),
        ["Method", *(variable.heading(setting[key]) for setting in series)],
        rows,
        bold_cells={(row, 1 + column) for column, row in highest_cells(means.T)},
        marks=marks,
        levels_title=variable.title.capitalize(),
    )


def table_of_timings(
    findings: Findings, setting: SettingColumns, methods: Sequence[str] | None = None
) -> ReportTable:
    """Return each method's test score beside its times for a fit and for a query.

    Parameters
    ----------
    findings, setting
        The run, and one of its settings.
    methods
        The spellings of the rows. By default they are those of a paper's tables.
    """
    timings = findings.rows("timings", setting).set_index("method")
    scores = findings.methods_in(setting)["test"]
    rows = []
    for row in methods or findings.paper_methods:
        if method := standing_for(row, timings.index):
            times = timings.loc[method, ["fit_seconds", "query_ms"]]
            rows.append([findings.names[row], percent(scores[method]), *map(_three_digits, times)])
    caption = (
        f"Test {findings.metric} and processor time on {findings.data_name}: "
        f"{setting_in_words(setting)}, {findings.draws_in(setting)}. Times are for one thread and "
        "include feature extraction, but not compilation or validation. Queries are scored in "
        "batches. For a blend or a tuned method, the fit counts every candidate that it chooses "
        "from, and the query only those that it uses."
    )
    columns = ["Method", "Test (%)", "Fit (s)", "Query (ms)"]
    return ReportTable("timings", caption, columns, rows)


def _three_digits(value: float) -> str:
    """Return a time to three significant digits, with no exponent, or a dash if it is unknown."""
    if np.isnan(value):
        return MISSING
    decimals = 2 - int(np.floor(np.log10(value))) if value else 0
    return f"{value:,.{max(decimals, 0)}f}"


def _table_by_class(findings: Findings, setting: SettingColumns) -> ReportTable:
    """Return each method's test accuracy on each class, followed by OA, AA and kappa."""
    table = findings.rows("by_class", setting)
    methods = [
        method
        for method in findings.paper_methods
        if method in table and table[method].notna().any()
    ]
    scores = table[methods].to_numpy(float)
    rows = [
        _class_row(record, row_scores, findings.summary["labels"])
        for record, row_scores in zip(table.to_dict("records"), scores, strict=True)
    ]
    caption = [
        f"Test accuracy of each class in percent on {findings.data_name}: "
        f"{setting_in_words(setting)}, {findings.draws_in(setting)}."
    ]
    if findings.methods_in(setting)["n_resamples"].iloc[0] > 1:
        caption.append("Train and Test count the samples of the first split.")
    if findings.setting_plan.refit:
        caption.append("Validation samples join the training samples for the test.")
    caption.append(
        "OA is the overall accuracy and AA the average over the classes. The highest of each row "
        "is in bold."
    )
    if any(method.startswith("tuned") for method in methods):
        caption.append(TUNED_NOTE)
    return ReportTable(
        "by-class",
        " ".join(caption),
        ["Class", "Train", "Test", *(findings.names[method] for method in methods)],
        rows,
        bold_cells={(row, 3 + column) for row, column in highest_cells(scores)},
        rule_above=int(table["class_index"].count()),
    )


def _class_row(record: dict[str, Any], scores: Floats, class_names: list[str]) -> list[str]:
    """Return the cells for a row of by_class.csv, which is about one class or about them all."""
    if not pd.isna(record["class_index"]):
        sizes = [f"{record[key]:,.0f}" for key in ("n_train", "n_test")]
        return [class_names[int(record["class_index"])], *sizes, *map(percent, scores)]
    if record["class"] == "kappa":
        kappas = [MISSING if np.isnan(kappa) else f"{kappa:.4f}" for kappa in scores]
        return ["Kappa", "", "", *kappas]
    return [record["class"], "", "", *map(percent, scores)]
