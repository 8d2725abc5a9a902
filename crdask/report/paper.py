"""A paper's tables, for the page and for LaTeX: method by training size, and class by method."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from crdask.arrays import Floats
from crdask.outputs.wording import MISSING, percent, setting_in_words
from crdask.report.document import Block, ReportTable, Section, highest, with_spread
from crdask.report.findings import Findings, Setting
from crdask.report.markup import as_latex

TUNED = " A tuned method's variant is chosen on validation."


def paper_section(findings: Findings) -> Section:
    blocks: list[Block] = [
        "These are also by_size.tex and by_class.tex, with the other settings, and by_size.csv and "
        "by_class.csv. To rename a method, use --name.",
        _by_size(findings, _but_size(findings.setting)),
        _by_class(findings, findings.setting),
    ]
    return Section("paper", "Tables for a paper", blocks)


def paper_files(findings: Findings) -> dict[str, bytes]:
    """In each, the table of the chosen setting comes first."""
    headlines = [each["setting"] for each in findings.run.summary["headlines"]]
    series = map(_but_size, [findings.setting, *findings.settings])
    tables = {
        "by_size.tex": [_by_size(findings, setting) for setting in _distinct(series)],
        "by_class.tex": [
            _by_class(findings, setting) for setting in _distinct([findings.setting, *headlines])
        ],
    }
    return {name: as_latex(*found).encode() for name, found in tables.items()}


def _distinct(settings: Iterable[Setting]) -> list[Setting]:
    return list({tuple(setting.items()): setting for setting in settings}.values())


def _but_size(setting: Setting) -> Setting:
    return {key: value for key, value in setting.items() if key not in ("train_size", "scale")}


def _by_size(findings: Findings, setting: Setting) -> ReportTable:
    table = findings.rows("by_size", setting)
    means = table.filter(regex="^mean_").dropna(axis=1, how="all")
    sizes = [column.removeprefix("mean_") for column in means]
    spreads = table[[f"std_{size}" for size in sizes]].to_numpy(float)
    rows = [
        [findings.names[method], *map(with_spread, mean, spread)]
        for method, mean, spread in zip(table["method"], means.to_numpy(), spreads, strict=True)
    ]
    draws = dict.fromkeys(
        findings.draws_in(each) for each in findings.settings if _but_size(each) == setting
    )
    spread = f", mean ± standard deviation over {' or '.join(draws)}"
    return ReportTable(
        "by-size",
        f"Test {findings.metric} in percent by training samples per class: "
        f"{setting_in_words(setting | {'train_size': 'all'})}"
        f"{spread * (not np.isnan(spreads).all())}. The highest of each column is in bold."
        + TUNED
        * any(table["method"].str.startswith("tuned")),
        ["Method", *map(_size_in_words, sizes)],
        rows,
        stressed={(row, 1 + column) for column, row in highest(means.to_numpy().T)},
    )


def _size_in_words(size: str) -> str:
    return "All" if size == "all" else size if size.isdigit() else f"{100 * float(size):g}%"


def _by_class(findings: Findings, setting: Setting) -> ReportTable:
    table, labels = findings.rows("by_class", setting), findings.run.summary["labels"]
    methods = [each for each in findings.paper_rows if each in table and table[each].notna().any()]
    values = table[methods].to_numpy(float)

    def row(found: dict[str, Any], figures: Floats) -> list[str]:
        if not pd.isna(found["class_index"]):
            sizes = (f"{found[key]:,.0f}" for key in ("n_train", "n_test"))
            return [labels[int(found["class_index"])], *sizes, *map(percent, figures)]
        if found["class"] == "kappa":
            return ["Kappa", "", "", *(MISSING if np.isnan(k) else f"{k:.4f}" for k in figures)]
        return [found["class"], "", "", *map(percent, figures)]

    several = findings.methods_in(setting)["n_resamples"].iloc[0] > 1
    caption = [
        f"Test accuracy of each class in percent: {setting_in_words(setting)}, "
        f"{findings.draws_in(setting)}.",
        " Train and Test count the samples of the first split." * int(several),
        " Validation samples join the training samples for the test." * findings.setting_plan.refit,
        " OA is the overall accuracy and AA the average over the classes. The highest of each row "
        "is in bold.",
        TUNED * any(method.startswith("tuned") for method in methods),
    ]
    return ReportTable(
        "by-class",
        "".join(caption),
        ["Class", "Train", "Test", *(findings.names[method] for method in methods)],
        list(map(row, table.to_dict("records"), values)),
        stressed={(row, 3 + column) for row, column in highest(values)},
        rule=int(table["class_index"].count()),
    )
