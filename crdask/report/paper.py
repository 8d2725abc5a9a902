"""A paper's tables, for the page and for LaTeX: method by training size, and class by method."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from crdask.arrays import Floats
from crdask.outputs.summary import SettingColumns
from crdask.outputs.wording import MISSING, percent, setting_in_words
from crdask.report.document import Block, ReportTable, Section, highest_cells, with_spread
from crdask.report.findings import Findings
from crdask.report.markup import as_latex

TUNED_NOTE = "A tuned method's variant is chosen on validation."


def paper_section(findings: Findings) -> Section:
    """Return the section with both tables for the setting that `findings` chose."""
    blocks: list[Block] = [
        "These are also by_size.tex and by_class.tex, with the other settings, and by_size.csv and "
        "by_class.csv. To rename a method, use --name.",
        _table_by_size(findings, _without_size(findings.setting)),
        _table_by_class(findings, findings.setting),
    ]
    return Section("paper", "Tables for a paper", blocks)


def paper_files(findings: Findings) -> dict[str, bytes]:
    """Return by_size.tex and by_class.tex. Each starts with the setting that `findings` chose."""
    size_settings = _distinct(map(_without_size, [findings.setting, *findings.settings]))
    headline_settings = [headline["setting"] for headline in findings.summary["headlines"]]
    class_settings = _distinct([findings.setting, *headline_settings])
    by_size = [_table_by_size(findings, setting) for setting in size_settings]
    by_class = [_table_by_class(findings, setting) for setting in class_settings]
    return {
        "by_size.tex": as_latex(*by_size).encode(),
        "by_class.tex": as_latex(*by_class).encode(),
    }


def _distinct(settings: Iterable[SettingColumns]) -> list[SettingColumns]:
    return list({tuple(setting.items()): setting for setting in settings}.values())


def _without_size(setting: SettingColumns) -> SettingColumns:
    """Return the part of a setting that is the same in all the columns of a table by size."""
    return {key: value for key, value in setting.items() if key not in ("train_size", "scale")}


def _table_by_size(findings: Findings, setting: SettingColumns) -> ReportTable:
    """Return each method's test score at each training size. `setting` names no size."""
    table = findings.rows("by_size", setting)
    means = table.filter(regex="^mean_").dropna(axis=1, how="all")
    sizes = [column.removeprefix("mean_") for column in means]
    spreads = table[[f"std_{size}" for size in sizes]].to_numpy(float)
    rows = [
        [findings.names[method], *map(with_spread, mean, spread)]
        for method, mean, spread in zip(table["method"], means.to_numpy(), spreads, strict=True)
    ]
    caption = (
        f"Test {findings.metric} in percent by training samples per class: "
        f"{setting_in_words(setting | {'train_size': 'all'})}"
    )
    if not np.isnan(spreads).all():
        sized = [other for other in findings.settings if _without_size(other) == setting]
        draws = dict.fromkeys(map(findings.draws_in, sized))
        caption += f", mean ± standard deviation over {' or '.join(draws)}"
    caption += ". The highest of each column is in bold."
    if table["method"].str.startswith("tuned").any():
        caption += f" {TUNED_NOTE}"
    return ReportTable(
        "by-size",
        caption,
        ["Method", *map(_size_in_words, sizes)],
        rows,
        bold_cells={(row, 1 + column) for column, row in highest_cells(means.to_numpy().T)},
    )


def _size_in_words(size: str) -> str:
    """Return the heading for a training size, which is "all", a count or a fraction."""
    if size == "all":
        return "All"
    return size if size.isdigit() else f"{100 * float(size):g}%"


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
        f"Test accuracy of each class in percent: {setting_in_words(setting)}, "
        f"{findings.draws_in(setting)}."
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
