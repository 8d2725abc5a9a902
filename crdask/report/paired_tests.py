"""The paired tests of `reduce --compare`: their table, and their marks in the other tables."""

from collections.abc import Sequence

import numpy as np

from crdask.combine.uncertainty import ALPHA
from crdask.config.options import ALL_METHODS
from crdask.outputs.method_names import standing_for
from crdask.outputs.summary import SettingColumns
from crdask.outputs.wording import setting_in_words
from crdask.phrases import counted
from crdask.report.document import ReportTable, in_points, p_value_text
from crdask.report.findings import Findings

WORSE = "†"
BETTER = "‡"


def marks_in(findings: Findings, setting: SettingColumns, methods: Sequence[str]) -> dict[int, str]:
    """Return the marks of the methods that differ significantly from the one that was compared.

    Parameters
    ----------
    findings, setting
        The run, and the setting in which the methods were tested.
    methods
        The spellings of a table's rows or columns. The result is keyed by index among them.
    """
    if not findings.summary["compared"]:
        return {}
    tests = findings.rows("comparison", setting)
    differing = tests[tests["significant"]]
    marks = np.where(differing["difference"] > 0, WORSE, BETTER).tolist()
    by_spelling = dict(zip(differing["second"], marks, strict=True))
    available = findings.methods_in(setting).index
    spellings = [standing_for(method, available) for method in methods]
    return {index: by_spelling[each] for index, each in enumerate(spellings) if each in by_spelling}


def marks_in_words(
    findings: Findings, settings: Sequence[SettingColumns], methods: Sequence[str]
) -> str:
    """Return the sentence that explains the marks in a table, after a space.

    Parameters
    ----------
    findings, settings
        The run, and the table's settings. If none of them has a test, the result is empty.
    methods
        The spellings of the methods that the table shows.
    """
    if not findings.summary["compared"]:
        return ""
    counts = {len(findings.rows("comparison", setting)) for setting in settings} - {0}
    if not counts:
        return ""
    first, second = findings.summary["compared"]
    subject = "A method" if second == ALL_METHODS else findings.name_of(second)
    sentence = (
        f" {subject} is marked {WORSE} if it is worse than {findings.name_of(first)}, and {BETTER} "
        f"if it is better, in a paired test at the {ALPHA:.0%} level"
    )
    if counts == {1}:
        return f"{sentence}."
    n_tests = counted(min(counts), "test") if len(counts) == 1 else "the tests"
    where = " in each column" if len(settings) > 1 else ""
    sentence += f" with Holm's correction for {n_tests}{where}"
    if any(_has_hidden_rivals(findings, setting, methods) for setting in settings):
        sentence += ", including those against variants that this table does not show"
    return f"{sentence}."


def _has_hidden_rivals(findings: Findings, setting: SettingColumns, methods: Sequence[str]) -> bool:
    """Return whether a method was tested in `setting` that is not among a table's `methods`."""
    available = findings.methods_in(setting).index
    shown = {standing_for(method, available) for method in methods}
    return not shown.issuperset(findings.rows("comparison", setting)["second"])


def paired_tests_table(findings: Findings) -> ReportTable:
    """Return the table of all the paired tests in `findings`, which must have some."""
    first, second = findings.summary["compared"]
    tests = findings.run.table("comparison")
    records = tests.to_dict("records")
    text_columns = {"Setting": [setting_in_words(record) for record in records]}
    number_columns = {
        "Lead": tests["difference"].map(in_points),
        "95% interval": [f"{in_points(row['low'])} to {in_points(row['high'])}" for row in records],
        "p": tests["p_value"].map(p_value_text),
    }
    rival = "each other method" if second == ALL_METHODS else findings.name_of(second)
    caption = (
        f"Paired tests on {findings.data_name}: the lead of {findings.name_of(first)} over "
        f"{rival}, in points of test {findings.metric}"
    )
    if second == ALL_METHODS:
        text_columns["Against"] = [findings.names[method] for method in tests["second"]]
        number_columns["Holm's p"] = tests["p_holm"].map(p_value_text)
        if len(set(text_columns["Setting"])) == 1:
            caption += f", for {text_columns.pop('Setting')[0]}"
        caption += ". Holm's p is corrected for the number of tests in a setting"
    columns = {**text_columns, **number_columns}
    return ReportTable(
        "comparison",
        f"{caption}. A p-value in bold is significant at the {ALPHA:.0%} level.",
        list(columns),
        list(zip(*columns.values(), strict=True)),
        n_text_columns=len(text_columns),
        bold_cells={(row, len(columns) - 1) for row in tests.index[tests["significant"]]},
        label=findings.label("comparison"),
    )
