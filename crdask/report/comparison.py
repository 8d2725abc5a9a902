"""Runs compared across data sets: a page, LaTeX tables and a critical-difference diagram."""

import math

from matplotlib.axes import Axes

from crdask.outputs.method_names import CHOSEN
from crdask.outputs.wording import condition_in_words, counted, percent
from crdask.pipeline.compare.job import Comparison
from crdask.pipeline.compare.ranking import ALPHA
from crdask.report import canvas
from crdask.report.document import Chart, ReportTable, Section, Verdict, highest_cells
from crdask.report.figure_labels import method_labels
from crdask.report.markup import as_html, as_latex

# The diagram's measures, in inches.
AXIS_TOP = 0.55
BAR_SPACING = 0.09
NAME_SPACING = 1.25 * canvas.LINE_HEIGHT


def comparison_files(comparison: Comparison) -> dict[str, bytes]:
    """Return, by name, the page of `comparison`, its LaTeX tables and its diagram."""
    with canvas.house_style():
        diagram = _critical_difference_diagram(comparison)
    scores = _scores_table(comparison)
    pairs = _pairs_table(comparison)
    sections = [
        Section("ranks", "Mean ranks", [diagram, _ranks_table(comparison, with_spellings=True)]),
        Section("scores", "Each data set", [scores]),
        Section("pairs", "Pairs", [pairs]),
        Section("runs", "The runs", [_runs_table(comparison)]),
    ]
    n_data_sets, n_methods = comparison.scores.shape
    title = f"{counted(n_methods, 'method')} on {counted(n_data_sets, 'data set')}"
    remarks = []
    if CHOSEN in comparison.names:
        remarks.append("The chosen model is whichever method each run chose on validation.")
    verdict = Verdict(comparison.verdict, remarks, comparison.warnings)
    tables = _ranks_table(comparison), scores, pairs
    return {
        "comparison.html": as_html(title, verdict, sections).encode(),
        **{f"{table.name}.tex": as_latex(table).encode() for table in tables},
        **diagram.files,
    }


def _ranks_table(comparison: Comparison, with_spellings: bool = False) -> ReportTable:
    text_columns = ["Method", "Spelling"] if with_spellings else ["Method"]
    rows = []
    for row in comparison.ranks.itertuples():
        cells = [comparison.names[row.method]]
        if with_spellings:
            cells.append(row.method)
        rows.append([*cells, f"{row.mean_rank:.2f}", percent(row.mean_score), f"{row.n_best}"])
    return ReportTable(
        "ranks",
        f"Ranks over {counted(len(comparison.scores), 'data set')}, where 1 is the best and ties "
        "share their places; the mean test figure in percent; and on how many data sets no other "
        "method does better.",
        [*text_columns, "Mean rank", "Mean test", "Best on"],
        rows,
        n_text_columns=len(text_columns),
    )


def _scores_table(comparison: Comparison) -> ReportTable:
    methods = comparison.ranks["method"]
    scores = comparison.scores[methods]
    metrics = {run.metric for runs in comparison.data_sets.values() for run in runs}
    rows = [[name, *map(percent, row)] for name, row in scores.iterrows()]
    return ReportTable(
        "scores",
        f"Test {' or '.join(sorted(metrics))} in percent. A method's setting, and a tuned method's "
        "variant, are chosen on validation. The highest of each row is in bold.",
        ["Data set", *methods.map(comparison.names)],
        [*rows, ["Mean rank", *(f"{rank:.2f}" for rank in comparison.ranks["mean_rank"])]],
        bold_cells={(row, 1 + column) for row, column in highest_cells(scores.to_numpy())},
        rule_above=len(rows),
    )


def _pairs_table(comparison: Comparison) -> ReportTable:
    pairs = comparison.pairs.sort_values("p_value", kind="stable", ignore_index=True)
    columns = ["First", "Second", "W/T/L", "Lead", "p", "Holm's p"]
    rows = [
        [
            comparison.names[row.first],
            comparison.names[row.second],
            f"{row.wins}/{row.ties}/{row.losses}",
            f"{100 * row.mean_difference:+.2f}".replace("-", "−"),
            f"{row.p_value:.2g}",
            f"{row.p_holm:.2g}",
        ]
        for row in pairs.itertuples()
    ]
    return ReportTable(
        "pairs",
        "Wilcoxon's two-sided signed-rank test of each pair, with the first's wins, ties and "
        "losses, and its mean lead in points. Holm's p is corrected for the number of pairs, and "
        f"is in bold where a pair is told apart at the {ALPHA:.0%} level.",
        columns,
        rows,
        n_text_columns=2,
        bold_cells={(row, len(columns) - 1) for row in pairs.index[pairs["significant"]]},
    )


def _runs_table(comparison: Comparison) -> ReportTable:
    columns = ["Data set", "Run", "Condition", "Metric", "Chosen"]
    rows = [
        [
            name,
            compared.run.path,
            condition_in_words(compared.headline["setting"]) or "all training samples",
            compared.metric,
            compared.headline["method"],
        ]
        for name, runs in comparison.data_sets.items()
        for compared in runs
    ]
    caption = "Each run takes part in one condition; --setting names another."
    return ReportTable("runs", caption, columns, rows, n_text_columns=len(columns))


def _critical_difference_diagram(comparison: Comparison) -> Chart:
    """Return Demšar's diagram, with the better half named on the left and the rest on the right."""
    label_of = method_labels(comparison.names)
    labels = [label_of[method] for method in comparison.ranks["method"]]
    ranks = comparison.ranks["mean_rank"].tolist()
    n_methods = len(labels)
    n_left = math.ceil(n_methods / 2)
    left_margin = max(canvas.label_width(labels[:n_left]), 1) + 0.35
    right_margin = max(canvas.label_width(labels[n_left:]), 1) + 0.35
    first_depth = 0.25 + BAR_SPACING * len(comparison.groups)
    height = first_depth + n_left * NAME_SPACING
    width = max(canvas.WIDTH - left_margin - right_margin, 1)
    figure = canvas.new_figure(AXIS_TOP + height)
    axes = canvas.add_axes(figure, left_margin, AXIS_TOP, width, height)
    _draw_rank_axis(axes, n_methods, height)
    inch = (n_methods - 1) / width  # in ranks
    for index, (label, rank) in enumerate(zip(labels, ranks, strict=True)):
        if index < n_left:
            depth = first_depth + NAME_SPACING * index
            _draw_method(axes, label, rank, depth, 1, -inch)
        else:
            depth = first_depth + NAME_SPACING * (n_methods - 1 - index)
            _draw_method(axes, label, rank, depth, n_methods, inch)
    for row, group in enumerate(comparison.groups):
        start = ranks[group[0]] - 0.025 * inch
        stop = ranks[group[-1]] + 0.025 * inch
        depth = 0.13 + BAR_SPACING * row
        axes.hlines(depth, start, stop, canvas.BLUE, lw=3, clip_on=False, zorder=3)
    title = f"mean rank over {counted(len(comparison.scores), 'data set')}"
    if not comparison.has_enough_data_sets:
        title += ": too few to tell any pair apart"
    axes.set_xlabel(title)
    caption = (
        "Critical-difference diagram: the best are on the left, and a bar joins methods of which "
        f"Wilcoxon's test with Holm's correction tells no pair apart at the {ALPHA:.0%} level."
    )
    return canvas.as_chart("critical-difference", caption, figure)


def _draw_method(
    axes: Axes, label: str, rank: float, depth: float, axis_end: int, outwards: float
) -> None:
    """Draw a line from a method's rank down to `depth`, and out past `axis_end` to its label.

    `outwards` is an inch in ranks, and is negative for a label on the left.
    """
    tip = axis_end + 0.33 * outwards
    label_side, rank_side = ("right", "left") if outwards < 0 else ("left", "right")
    axes.plot([rank, rank, tip], [0, depth, depth], color=canvas.GREY, lw=0.8, clip_on=False)
    axes.text(tip + 0.05 * outwards, depth, label, ha=label_side, va="center_baseline")
    axes.text(tip, depth - 0.015, f"{rank:.2f}", ha=rank_side, va="bottom", fontsize=7)


def _draw_rank_axis(axes: Axes, n_methods: int, height: float) -> None:
    """Set up axes that count ranks along the top, and inches downwards."""
    axes.set(xlim=(1, n_methods), ylim=(height, 0), yticks=[])
    axes.set_xticks(range(1, n_methods + 1, math.ceil(n_methods / 20)))
    axes.spines[:].set_visible(False)
    axes.spines["top"].set(visible=True, color=canvas.INK)
    axes.tick_params(top=True, labeltop=True, bottom=False, labelbottom=False, length=4)
    axes.xaxis.set_label_position("top")
    axes.xaxis.set_label_coords(0.5, 1 + 0.3 / height)
