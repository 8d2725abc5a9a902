"""Accuracy against whatever the sweep varied, and against the number of Φ that are fused."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from crdask.arrays import Floats
from crdask.outputs.method_names import standing_for
from crdask.outputs.settings import (
    DAMAGE_VARIABLES,
    VARIABLES,
    apart_from,
    series_along,
    setting_order,
    swept,
)
from crdask.outputs.summary import SettingColumns
from crdask.outputs.wording import distinctions, setting_in_words
from crdask.phrases import phrase_list
from crdask.report import canvas
from crdask.report.document import Block, Chart, FoldedSection, ReportTable, Section
from crdask.report.findings import Findings, by_validation, of_kind
from crdask.report.line_styles import LineStyle, line_styles

MAX_LINES = 8
LEGEND_COLUMNS = 4
TICK_GAP = 0.08  # inches between two labels, at least

Series = list[SettingColumns]  # settings that differ in one variable, in its order


def trends_section(findings: Findings) -> Section | None:
    """Return the figures and tables across settings, or None if `findings` varies nothing."""
    summary = findings.summary
    # Damage has its own section. No line leads from one holdout to the other, a different test.
    keys = [key for key in VARIABLES if key not in (*DAMAGE_VARIABLES, "holdout")]
    blocks: list[Block] = [*trend_charts(findings, keys)]
    # With one setting in each condition, this would repeat the table of conditions.
    if len(findings.settings) > len(summary["headlines"]):
        blocks.append(_settings_table(findings))
    if len(summary["fewest_measurements"]) > 1:
        blocks.append(_fewest_measurements_table(findings))
    if not blocks:
        return None
    titles = [VARIABLES[key].title for key in swept(findings.settings) if key in keys]
    title = f"{findings.metric.capitalize()} by {phrase_list(titles or ['setting'])}"
    return Section("trends", title, blocks)


def trend_charts(findings: Findings, keys: Sequence[str]) -> list[Chart]:
    """Return a chart of test scores for each of the variables `keys` that `findings` varies."""
    all_series = {key: _nearest_series(findings, key) for key in keys}
    return [_trend_chart(findings, key, series) for key, series in all_series.items() if series]


def drawn_methods(findings: Findings) -> list[str]:
    """Return those rows of a paper's tables that the figures of `findings` draw, in their order.

    They are all that the user has named, every candidate and baseline, the default combiner, CROC
    and the combiners that were asked for. Of too many, those that validate worst are left out.
    """
    options, table = findings.summary["reducing"], findings.methods
    named = [method for method, _ in options["name"]]
    leading = [findings.chosen["default"], *named]
    combiners = {*leading, findings.chosen["method"], "croc", *options["combiner"]}
    ranks = {method: rank for rank, method in enumerate(by_validation(table).index)}
    rank_of = {}
    for row in findings.paper_methods:
        method = standing_for(row, table.index)
        is_combiner = method in of_kind(table, "combiner").index and "family=" not in row
        if row in combiners or not is_combiner:
            rank_of[row] = (row not in leading, ranks.get(method, len(ranks)))
    kept = sorted(rank_of, key=rank_of.__getitem__)[:MAX_LINES]
    return [row for row in rank_of if row in kept]


def _nearest_series(findings: Findings, key: str) -> list[Series]:
    """Return each projection's series along the variable `key` that is most like the chosen one."""
    by_projection: dict[str, list[Series]] = {}
    for series in series_along(findings.settings, key):
        if len(series) > 1:
            by_projection.setdefault(series[0]["projection"], []).append(series)

    def likeness(series: Series) -> int:
        return len(apart_from(series[0], key).items() & findings.setting.items())

    return [max(choices, key=likeness) for choices in by_projection.values()]


def _trend_chart(findings: Findings, key: str, all_series: list[Series]) -> Chart:
    """Return the methods' test scores against the variable `key`, in a panel for each series."""
    variable = VARIABLES[key]
    styles = line_styles(drawn_methods(findings))
    titles = [setting_in_words(apart_from(series[0], key)) for series in all_series]
    figure, panels = canvas.panel_grid(titles)
    lines: dict[str, Artist] = {}
    for axes, series in zip(panels, all_series, strict=True):
        levels = [setting[key] for setting in series]
        positions = np.array(levels if variable.is_share else range(len(levels)), dtype=float)
        tables = [findings.methods_in(setting) for setting in series]
        lines |= _draw_trends(axes, positions, tables, styles)
        _mark_levels(axes, positions, [variable.heading(level) for level in levels])
        canvas.label_x(axes, variable.title)
    limits = [limit for axes in panels for limit in axes.get_ylim()]
    for axes in panels:
        axes.set_ylim(min(limits), max(limits))
    canvas.label_y(panels, f"test {findings.metric} (%)")
    legend = {findings.method_labels[method]: line for method, line in lines.items()}
    canvas.add_legend(figure, legend, LEGEND_COLUMNS)
    caption = (
        f"Each method's {findings.metric} on the test samples, by the {variable.title}. Upright "
        "lines are 95% intervals."
    )
    if not variable.is_share:
        caption += " The horizontal axis is not to scale."
    return canvas.as_chart(key.replace("_", "-"), caption, figure)


def _mark_levels(axes: Axes, positions: Floats, headings: list[str]) -> None:
    """Label as many of the levels at these `positions` as have room."""
    inches_per_unit = axes.get_position().width * canvas.width() / (1.1 * np.ptp(positions))
    spacing = (canvas.text_width(headings) + TICK_GAP) / inches_per_unit
    shown = [0]
    for index, position in enumerate(positions):
        if position - positions[shown[-1]] >= spacing:
            shown.append(index)
    axes.set_xticks(positions[shown], [headings[index] for index in shown])


def _draw_trends(
    axes: Axes, positions: Floats, tables: list[pd.DataFrame], styles: dict[str, LineStyle]
) -> dict[str, Artist]:
    """Draw a line for each method that has a style, and return the lines by spelling.

    `tables` holds the methods of the setting at each of the `positions`.
    """
    columns = ["test", "low", "high"]
    in_setting = [[standing_for(method, table.index) for method in styles] for table in tables]
    scores = 100 * np.array(
        [table.reindex(rows)[columns] for table, rows in zip(tables, in_setting, strict=True)]
    )
    lines: dict[str, Artist] = {}
    for index, (method, style) in enumerate(styles.items()):
        test, low, high = scores[:, index].T
        if np.isnan(test).all():
            continue
        # A small step aside keeps the intervals from hiding one another.
        shifted = positions + 0.005 * np.ptp(positions) * (index - (len(styles) - 1) / 2)
        axes.vlines(shifted, low, high, style.colour, linewidth=0.7)
        (lines[method],) = axes.plot(shifted, test, **style.options)
    return lines


def _settings_table(findings: Findings) -> ReportTable:
    rows = []
    pairs = zip(findings.summary["settings"], findings.summary["choices"], strict=True)
    choices = sorted(pairs, key=lambda pair: setting_order(pair[0]))
    for label, (setting, choice) in zip(distinctions(findings.settings), choices, strict=True):
        candidate = by_validation(of_kind(findings.methods_in(setting), "candidate")).iloc[0]
        scores = (choice["validation"], choice["test"], candidate["test"])
        rows.append([label, findings.name_of(choice["method"]), *map(findings.percent, scores)])
    return ReportTable(
        "settings",
        f"The method that validation chose in each setting, and its {findings.metric} in percent. "
        "The last column is the test score of the one classifier that did best in validation. "
        "The model's own setting is in bold.",
        ["Setting", "Method", "Validation", "Test", "One classifier"],
        rows,
        n_text_columns=2,
        bold_row=findings.settings.index(findings.setting),
    )


def _fewest_measurements_table(findings: Findings) -> ReportTable:
    rows = [
        [
            setting_in_words(fewest["setting"]),
            findings.name_of(fewest["method"]),
            "yes" if fewest["reached"] else "no",
            findings.percent(fewest["validation"]),
            findings.percent(fewest["test"]),
        ]
        for fewest in sorted(
            findings.summary["fewest_measurements"],
            key=lambda fewest: setting_order(apart_from(fewest["setting"], "dim")),
        )
    ]
    return ReportTable(
        "fewest",
        f"The fewest measurements with which the {findings.metric} in validation reaches "
        f"{findings.wording.target}. Where no number of them reaches it, the row has the best.",
        ["Setting", "Method", "Reached", "Validation", "Test"],
        rows,
        n_text_columns=3,
    )


def fusion_section(findings: Findings) -> Section | None:
    """Return the scores of several projections together, or None if `findings` has only one."""
    fused = findings.rows("fusion")
    if fused.empty:
        return None
    methods = list(dict.fromkeys([findings.chosen["best_candidate"], fused["method"].iloc[-1]]))
    means = fused.pivot_table(findings.run.term_column, ["fused", "measurements"], "method")
    rows = [
        [f"{n_fused:,}", f"{n_measurements:,}", *map(findings.percent, scores[methods])]
        for (n_fused, n_measurements), scores in means.iterrows()
    ]
    table = ReportTable(
        "fusion",
        f"The {findings.metric} in percent on the test samples, when the scores from several "
        "random projections are averaged. Each projection takes its own measurements, so the "
        "second column gives their total. To predict in this way, use --fuse.",
        ["Projections", "Measurements", *(findings.names[method] for method in methods)],
        rows,
        n_text_columns=0,
    )
    teaser = "What is gained by averaging over several random projections."
    return FoldedSection("fusion", "Several projections together", [table], teaser)
