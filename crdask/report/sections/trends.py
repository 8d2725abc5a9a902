"""Accuracy against whatever the sweep varied, and against the number of Φ that are fused."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from crdask.outputs.sentences import target_in_words
from crdask.outputs.summary import SettingColumns
from crdask.outputs.wording import percent, setting_in_words
from crdask.report import canvas
from crdask.report.document import Block, Chart, ReportTable, Section
from crdask.report.findings import Findings, by_validation, of_kind
from crdask.store.run.plan import noise_order

# The parts of a setting that a sweep can vary along an axis, with the titles of those axes.
VARIABLES = {
    "dim": "measurements",
    "train_size": "training samples per class",
    "noise": "noise",
    "bits": "bits",
}
MAX_TICKS = 7


def trends_section(findings: Findings) -> Section | None:
    """Return the figures and tables across settings, or None if `findings` varies nothing."""
    summary = findings.summary
    blocks: list[Block] = []
    for variable in VARIABLES:
        if sequences := list(_sequences(findings, variable)):
            blocks.append(_trend_chart(findings, variable, sequences))
    # With one setting in each condition, this would repeat the table of conditions.
    if len(findings.settings) > len(summary["headlines"]):
        blocks.append(_settings_table(findings))
    if len(summary["fewest_measurements"]) > 1:
        blocks.append(_fewest_measurements_table(findings))
    if not findings.rows("fusion").empty:
        blocks.append(_fusion_table(findings))
    return Section("trends", "Measurements, training size and noise", blocks) if blocks else None


def _leading_methods(findings: Findings) -> list[str]:
    """Return as many methods as there are colours.

    They are the chosen one, the best of each approach or kind, CROC, and the best other candidates.
    """
    table = by_validation(findings.methods)
    approaches = {
        candidate.spelling: candidate.approach
        for candidate in findings.setting_plan.candidates
        if candidate.blended
    }
    categories = [approaches.get(method, kind) for method, kind in table["kind"].items()]
    methods = [
        findings.chosen["method"],
        *table.groupby(categories).head(1).index,
        *table.index.intersection(["croc"]),
        *of_kind(table, "candidate").index,
    ]
    return list(dict.fromkeys(methods))[: len(canvas.COLOURS)]


def _sequences(findings: Findings, variable: str) -> Iterator[list[SettingColumns]]:
    """Yield, for each projection, its settings that differ in `variable` alone, in order.

    In everything else they are as close to the chosen setting as that projection allows.
    """
    chosen = findings.setting
    fixed = [key for key in (*VARIABLES, "holdout") if key != variable and key in chosen]

    def n_shared(first: SettingColumns, second: SettingColumns) -> int:
        return sum(first[key] == second[key] for key in fixed)

    for projection in dict.fromkeys(setting["projection"] for setting in findings.settings):
        settings = [setting for setting in findings.settings if setting["projection"] == projection]
        closest = max(settings, key=lambda setting: n_shared(setting, chosen))
        sequence = [setting for setting in settings if n_shared(setting, closest) == len(fixed)]
        if len(sequence) > 1:
            yield sorted(sequence, key=lambda setting: _sort_key(variable, setting[variable]))


def _sort_key(variable: str, value: Any) -> tuple[int, float]:
    """Return a key by which sizes, bits and noise rise, and unlike units stay apart."""
    if variable == "noise":
        return noise_order(value)
    is_unlimited = value in ("all", 0)
    return (1, 0.0) if is_unlimited else (0, float(value))


def _tick_label(variable: str, value: Any) -> str:
    if isinstance(value, float):
        return f"{100 * value:g}%"
    return {("noise", "0"): "none", ("bits", 0): "exact"}.get((variable, value), str(value))


def _trend_chart(findings: Findings, variable: str, sequences: list[list[SettingColumns]]) -> Chart:
    """Return the leading methods' test scores against `variable`, in a panel for each sequence."""
    labels = {method: findings.method_labels[method] for method in _leading_methods(findings)}
    figure, panels = canvas.panel_grid(len(sequences), legend_rows=math.ceil(len(labels) / 2))
    legend: dict[str, Artist] = {}
    for axes, sequence in zip(panels, sequences, strict=True):
        legend |= _draw_trends(axes, [findings.methods_in(setting) for setting in sequence], labels)
        step = math.ceil(len(sequence) / MAX_TICKS)
        ticks = [_tick_label(variable, setting[variable]) for setting in sequence]
        axes.set_xticks(range(0, len(sequence), step), ticks[::step])
        axes.set_xlabel(VARIABLES[variable])
        axes.set_title(_panel_title(sequence))
    limits = [limit for axes in panels for limit in axes.get_ylim()]
    for axes in panels:
        axes.set_ylim(min(limits), max(limits))
    panels[0].set_ylabel(f"test {findings.metric} (%)")
    canvas.add_legend(figure, legend, n_columns=2)
    caption = (
        f"Test {findings.metric} against {VARIABLES[variable]}, for the leading methods, with 95% "
        "intervals. The settings are spaced evenly."
    )
    return canvas.as_chart(variable.replace("_", "-"), caption, figure)


def _panel_title(sequence: list[SettingColumns]) -> str:
    """Return in words what these settings have in common, starting with their projection."""
    first, *others = (setting_in_words(setting).split(", ") for setting in sequence)
    shared = [phrase for phrase in first if all(phrase in other for other in others)]
    if first[0] not in shared:
        shared.insert(0, sequence[0]["projection"])
    return ", ".join(shared)


def _draw_trends(
    axes: Axes, tables: list[pd.DataFrame], labels: dict[str, str]
) -> dict[str, Artist]:
    """Draw a line for each method through the settings' `tables`, and return the legend's entries.

    `labels` holds the methods' labels, by spelling.
    """
    columns = ["test", "low", "high"]
    scores = 100 * np.array([table.reindex(list(labels))[columns] for table in tables])
    legend: dict[str, Artist] = {}
    for series, label in enumerate(labels.values()):
        test, low, high = scores[:, series].T
        # A small step aside keeps the intervals from hiding one another.
        offset = 0.006 * len(tables) * (series - (len(labels) - 1) / 2)
        positions = np.arange(len(tables)) + offset
        colour = canvas.COLOURS[series]
        axes.vlines(positions, low, high, colour, linewidth=0.7)
        (legend[label],) = axes.plot(
            positions, test, color=colour, marker=canvas.MARKERS[series], zorder=3 - series / 10
        )
    return legend


def _settings_table(findings: Findings) -> ReportTable:
    rows = []
    for setting, choice in zip(findings.settings, findings.summary["choices"], strict=True):
        candidate = by_validation(of_kind(findings.methods_in(setting), "candidate")).iloc[0]
        scores = (choice["validation"], choice["test"], candidate["test"])
        rows.append([setting_in_words(setting), choice["method"], *map(percent, scores)])
    return ReportTable(
        "settings",
        f"{findings.metric.capitalize()} in percent of the method chosen in each setting, and "
        "the test figure of the single candidate that validates best.",
        ["Setting", "Chosen", "Validation", "Test", "Single candidate"],
        rows,
        n_text_columns=2,
        bold_row=findings.settings.index(findings.setting),
    )


def _fewest_measurements_table(findings: Findings) -> ReportTable:
    target = target_in_words(findings.summary)
    rows = [
        [
            setting_in_words(fewest["setting"]),
            fewest["method"],
            "yes" if fewest["reached"] else "no",
            percent(fewest["validation"]),
            percent(fewest["test"]),
        ]
        for fewest in findings.summary["fewest_measurements"]
    ]
    return ReportTable(
        "fewest",
        f"The fewest measurements that reach {target} on validation or, where none does, "
        "those that come nearest.",
        ["Setting", "Method", "Reached", "Validation", "Test"],
        rows,
        n_text_columns=3,
    )


def _fusion_table(findings: Findings) -> ReportTable:
    table = findings.rows("fusion")
    methods = list(dict.fromkeys([findings.chosen["best_candidate"], table["method"].iloc[-1]]))
    means = table.pivot_table(findings.run.term_column, ["fused", "measurements"], "method")
    rows = [
        [f"{n_fused:,}", f"{n_measurements:,}", *map(percent, scores[methods])]
        for (n_fused, n_measurements), scores in means.iterrows()
    ]
    return ReportTable(
        "fusion",
        f"Test {findings.metric} in percent when the scores of several Φ are averaged. Each "
        "further Φ takes its own measurements.",
        ["Φ fused", "Measurements", *(findings.names[method] for method in methods)],
        rows,
        n_text_columns=0,
    )
