"""Accuracy against whatever the sweep varied, and against the number of Φ that are fused."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from crdask.outputs.sentences import target_in_words
from crdask.outputs.summary import MethodFigures
from crdask.outputs.wording import percent, setting_in_words
from crdask.report import canvas
from crdask.report.document import Block, Chart, ReportTable, Section
from crdask.report.findings import Findings, Setting, by_validation, of_kind
from crdask.store.run.plan import noise_order

AXES = {
    "dim": "measurements",
    "train_size": "training samples per class",
    "noise": "noise",
    "bits": "bits",
}
MOST_LABELS = 7


def trends_section(findings: Findings) -> Section | None:
    blocks: list[Block] = [
        block for part in (_figures, _settings, _fewest, _fusion) for block in part(findings)
    ]
    return Section("trends", "Measurements, training size and noise", blocks) if blocks else None


def _followed(findings: Findings) -> list[str]:
    """The chosen method and the best of each sort, then the best of the other candidates."""
    table = by_validation(findings.methods)
    approaches = {
        entry.spelling: entry.approach
        for entry in findings.setting_plan.candidates
        if entry.blended
    }
    sorts = [approaches.get(name, kind) for name, kind in table["kind"].items()]
    names = [
        findings.chosen["method"],
        *table.groupby(sorts).head(1).index,
        *table.index.intersection(["croc"]),
        *of_kind(table, "candidate").index,
    ]
    return list(dict.fromkeys(names))[: len(canvas.COLOURS)]


def _series(findings: Findings, axis: str) -> Iterator[list[Setting]]:
    """For each projection, the settings that differ from the chosen one in `axis` alone."""
    held = findings.setting
    rest = [key for key in (*AXES, "holdout") if key != axis and key in held]
    for projection in dict.fromkeys(setting["projection"] for setting in findings.settings):
        own = [setting for setting in findings.settings if setting["projection"] == projection]
        anchor = max(own, key=lambda setting: sum(setting[key] == held[key] for key in rest))
        series = [setting for setting in own if all(setting[key] == anchor[key] for key in rest)]
        if len(series) > 1:
            yield sorted(series, key=lambda setting: _rank(axis, setting[axis]))


def _rank(axis: str, value: Any) -> tuple[int, float]:
    """Sizes and bits rise, noise grows, and unlike units stay apart."""
    if axis == "noise":
        return noise_order(value)
    return (1, 0.0) if value in ("all", 0) else (0, float(value))


def _tick(axis: str, value: Any) -> str:
    if isinstance(value, float):
        return f"{100 * value:g}%"
    return {("noise", "0"): "none", ("bits", 0): "exact"}.get((axis, value), str(value))


def _figures(findings: Findings) -> Iterator[Chart]:
    methods = {method: findings.labels[method] for method in _followed(findings)}
    for axis, words in AXES.items():
        if not (every := list(_series(findings, axis))):
            continue
        figure, grid = canvas.panels(len(every), -(-len(methods) // 2))
        entries: dict[str, Artist] = {}
        for axes, series in zip(grid, every, strict=True):
            entries |= _draw(axes, [findings.methods_in(setting) for setting in series], methods)
            every_so_often = slice(None, None, -(-len(series) // MOST_LABELS))
            ticks = [_tick(axis, setting[axis]) for setting in series]
            axes.set_xticks(range(len(series))[every_so_often], ticks[every_so_often])
            axes.set_xlabel(words)
            axes.set_title(_in_common(series))
        limits = [limit for axes in grid for limit in axes.get_ylim()]
        for axes in grid:
            axes.set_ylim(min(limits), max(limits))
        grid[0].set_ylabel(f"test {findings.metric} (%)")
        canvas.add_legend(figure, entries, 2)
        caption = (
            f"Test {findings.metric} against {words}, for the leading methods, with 95% intervals. "
            "The settings are spaced evenly."
        )
        yield canvas.chart(axis.replace("_", "-"), caption, figure)


def _in_common(series: list[Setting]) -> str:
    first, *others = (setting_in_words(setting).split(", ") for setting in series)
    shared = [words for words in first if all(words in other for other in others)]
    return ", ".join(shared if first[0] in shared else [series[0]["projection"], *shared])


def _draw(axes: Axes, tables: list[pd.DataFrame], methods: dict[str, str]) -> dict[str, Artist]:
    """`methods` holds each one's label, by spelling."""
    values = 100 * np.array([t.reindex(list(methods))[["test", "low", "high"]] for t in tables])
    entries: dict[str, Artist] = {}
    for series, (test, low, high) in enumerate(values.transpose(1, 2, 0)):
        # A small step aside keeps the intervals from hiding one another.
        places = np.arange(len(tables)) + 0.006 * len(tables) * (series - (len(methods) - 1) / 2)
        colour = canvas.COLOURS[series]
        axes.vlines(places, low, high, colour, linewidth=0.7)
        (entries[list(methods.values())[series]],) = axes.plot(
            places, test, color=colour, marker=canvas.MARKERS[series], zorder=3 - series / 10
        )
    return entries


def _settings(findings: Findings) -> Iterator[ReportTable]:
    def row(setting: Setting, chosen: MethodFigures) -> list[str]:
        single = by_validation(of_kind(findings.methods_in(setting), "candidate")).iloc[0]
        figures = (chosen["validation"], chosen["test"], single["test"])
        return [setting_in_words(setting), chosen["method"], *map(percent, figures)]

    if len(findings.settings) > len(findings.run.summary["headlines"]):  # or it is a repeat
        yield ReportTable(
            "settings",
            f"{findings.metric.capitalize()} in percent of the method chosen in each setting, and "
            "the test figure of the single candidate that validates best.",
            ["Setting", "Chosen", "Validation", "Test", "Single candidate"],
            list(map(row, findings.settings, findings.run.summary["choices"])),
            n_names=2,
            marked=findings.settings.index(findings.setting),
        )


def _fewest(findings: Findings) -> Iterator[ReportTable]:
    summary = findings.run.summary
    if len(summary["fewest_measurements"]) > 1:
        yield ReportTable(
            "fewest",
            f"The fewest measurements that reach {target_in_words(summary)} on "
            "validation or, where none does, those that come nearest.",
            ["Setting", "Method", "Reached", "Validation", "Test"],
            [
                (
                    setting_in_words(found["setting"]),
                    found["method"],
                    "yes" if found["reached"] else "no",
                    percent(found["validation"]),
                    percent(found["test"]),
                )
                for found in summary["fewest_measurements"]
            ],
            n_names=3,
        )


def _fusion(findings: Findings) -> Iterator[ReportTable]:
    table = findings.rows("fusion")
    if table.empty:
        return
    methods = list(dict.fromkeys([findings.chosen["best_candidate"], table["method"].iloc[-1]]))
    means = table.pivot_table(findings.run.term_column, ["fused", "measurements"], "method")
    yield ReportTable(
        "fusion",
        f"Test {findings.metric} in percent when the scores of several Φ are averaged. Each "
        "further Φ takes its own measurements.",
        ["Φ fused", "Measurements", *(findings.names[method] for method in methods)],
        [
            [f"{count:,}", f"{measurements:,}", *map(percent, row[methods])]
            for (count, measurements), row in means.iterrows()
        ],
        n_names=0,
    )
