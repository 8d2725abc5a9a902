"""Runs compared across data sets: a page, LaTeX tables and a critical-difference diagram."""

import math

from matplotlib.axes import Axes

from crdask.combine.uncertainty import ALPHA
from crdask.config.aliases import CHOSEN
from crdask.outputs.wording import condition_in_words, percent
from crdask.phrases import counted, phrase_list
from crdask.pipeline.compare.job import Comparison
from crdask.report import canvas
from crdask.report.document import (
    Block,
    Chart,
    FoldedSection,
    Opening,
    ReportTable,
    Section,
    Statement,
    highest_cells,
    in_points,
    p_value_text,
)
from crdask.report.figure_labels import method_labels
from crdask.report.markup import as_html, as_latex

MAX_NAMED_DATA_SETS = 8  # in a caption
PAIRS_INTRODUCTION = (
    "Each row compares two methods over all the data sets. A test can only find a difference. "
    "Where it finds none, the methods may be alike, or there may be too few data sets to tell."
)
# The diagram's measures, in inches.
AXIS_MARGIN = 0.42
RANK_SPACING = 0.2
BAR_SPACING = 0.09
NAME_GAP = 0.07


def comparison_files(comparison: Comparison, figure_width: float) -> dict[str, bytes]:
    """Return, by name, the page of `comparison`, its LaTeX tables and its diagram.

    The diagram is `figure_width` inches wide.
    """
    with canvas.house_style(figure_width):
        diagram = _critical_difference_diagram(comparison)
    scores = _scores_table(comparison)
    pairs = _pairs_table(comparison)
    sections = [
        Section("ranks", "The ranking", [diagram, _ranks_table(comparison, with_spellings=True)]),
        Section("scores", "The scores on each data set", [scores]),
        Section("pairs", "Which methods clearly differ", [PAIRS_INTRODUCTION, pairs]),
        FoldedSection("runs", "The runs", [_runs_table(comparison)], "Where the scores come from."),
    ]
    n_data_sets, n_methods = comparison.scores.shape
    title = f"{counted(n_methods, 'method')} on {counted(n_data_sets, 'data set')}"
    remarks: list[Block] = []
    if CHOSEN in comparison.names:
        name = comparison.names[CHOSEN]
        remarks.append(f"“{name}” stands for whichever method each run chose in validation.")
    answer = [Statement(_leader_in_words(comparison)), Statement(comparison.verdict)]
    opening = Opening(comparison.warnings, answer, remarks=remarks)
    tables = _ranks_table(comparison), scores, pairs
    return {
        "comparison.html": as_html(title, opening, sections).encode(),
        **{f"{table.name}.tex": as_latex(table).encode() for table in tables},
        **diagram.files,
    }


def _leader_in_words(comparison: Comparison) -> str:
    """Return the sentences that say how the methods were ranked, and which comes first."""
    ranks = comparison.ranks
    best = ranks["mean_rank"].iloc[0]
    leaders = [comparison.names[method] for method in ranks["method"][ranks["mean_rank"] == best]]
    verb = "has" if len(leaders) == 1 else "share"
    return (
        "On each data set the methods were ranked by their test scores, with 1 for the best. "
        f"{phrase_list(leaders)} {verb} the best mean rank, {best:.2f}."
    )


def _data_in_words(comparison: Comparison) -> str:
    """Return the number of data sets with the names of the first, as in "2 data sets (a, b)"."""
    names = list(comparison.scores.index)
    listed = ", ".join(names[:MAX_NAMED_DATA_SETS])
    if len(names) > MAX_NAMED_DATA_SETS:
        listed += " and others"
    return f"{counted(len(names), 'data set')} ({listed})"


def _ranks_table(comparison: Comparison, with_spellings: bool = False) -> ReportTable:
    text_columns = ["Method", "In flags"] if with_spellings else ["Method"]
    rows = []
    for row in comparison.ranks.itertuples():
        cells = [comparison.names[row.method]]
        if with_spellings:
            cells.append(row.method)
        rows.append([*cells, f"{row.mean_rank:.2f}", percent(row.mean_score), f"{row.n_best}"])
    return ReportTable(
        "ranks",
        f"Each method's mean rank and mean score in percent over {_data_in_words(comparison)}. "
        "Rank 1 is the best, and tied methods share their ranks. The last column counts the data "
        "sets on which no other method does better.",
        [*text_columns, "Mean rank", "Mean score", "Best on"],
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
        f"Test {' or '.join(sorted(metrics))} in percent on {_data_in_words(comparison)}. "
        "Validation chose each method's setting and, for a tuned method, its variant. The highest "
        "of each row is in bold.",
        ["Data set", *methods.map(comparison.names)],
        [*rows, ["Mean rank", *(f"{rank:.2f}" for rank in comparison.ranks["mean_rank"])]],
        bold_cells={(row, 1 + column) for row, column in highest_cells(scores.to_numpy())},
        rule_above=len(rows),
    )


def _pairs_table(comparison: Comparison) -> ReportTable:
    pairs = comparison.pairs.sort_values("p_value", kind="stable", ignore_index=True)
    columns = ["First", "Second", "Wins/ties/losses", "Lead", "p", "Holm's p"]
    rows = [
        [
            comparison.names[row.first],
            comparison.names[row.second],
            f"{row.wins}/{row.ties}/{row.losses}",
            in_points(row.mean_difference),
            p_value_text(row.p_value),
            p_value_text(row.p_holm),
        ]
        for row in pairs.itertuples()
    ]
    return ReportTable(
        "pairs",
        f"Each pair of methods on {_data_in_words(comparison)}. Wins, ties and losses are those of "
        "the first method, and so is the mean lead, in percentage points. The p-value is from "
        "Wilcoxon's two-sided signed-rank test. Holm's p allows for the number of pairs, and is in "
        f"bold where the difference is significant at the {ALPHA:.0%} level.",
        columns,
        rows,
        n_text_columns=2,
        bold_cells={(row, len(columns) - 1) for row in pairs.index[pairs["significant"]]},
    )


def _runs_table(comparison: Comparison) -> ReportTable:
    columns = ["Data set", "Run", "Condition", "Metric", "Model"]
    rows = [
        [
            name,
            compared.run.path,
            condition_in_words(compared.headline["setting"]) or "all training samples",
            compared.metric,
            compared.run.method_names[compared.headline["method"]],
        ]
        for name, runs in comparison.data_sets.items()
        for compared in runs
    ]
    caption = "Each run is compared in one of its conditions. To choose another, use --setting."
    return ReportTable("runs", caption, columns, rows, n_text_columns=len(columns))


def _critical_difference_diagram(comparison: Comparison) -> Chart:
    """Return Demšar's diagram, with the better half named on the left and the rest on the right."""
    label_of = method_labels(comparison.names)
    max_label = canvas.width() * (0.2 if canvas.is_narrow() else 0.3)
    labels = [canvas.wrapped(label_of[method], max_label) for method in comparison.ranks["method"]]
    ranks = comparison.ranks["mean_rank"].tolist()
    n_methods = len(labels)
    n_left = math.ceil(n_methods / 2)
    left_margin = max(canvas.label_width(labels[:n_left]), max_label / 2) + 0.3
    right_margin = max(canvas.label_width(labels[n_left:]), max_label / 2) + 0.3
    first_depth = 0.25 + BAR_SPACING * len(comparison.groups)
    spacing = canvas.text_height(labels) + NAME_GAP
    height = first_depth + n_left * spacing
    width = canvas.width() - left_margin - right_margin
    title = f"mean rank over {counted(len(comparison.scores), 'data set')}"
    if not comparison.has_enough_data_sets:
        title += ": too few to tell any pair apart"
    title = canvas.wrapped(title, width + 2 * min(left_margin, right_margin) - 0.2)
    top = AXIS_MARGIN + canvas.text_height([title])
    figure = canvas.new_figure(top + height)
    axes = canvas.add_axes(figure, left_margin, top, width, height)
    _draw_rank_axis(axes, n_methods, width, height)
    inch = (n_methods - 1) / width  # in ranks
    for index, (label, rank) in enumerate(zip(labels, ranks, strict=True)):
        if index < n_left:
            depth = first_depth + spacing * index
            _draw_method(axes, label, rank, depth, 1, -inch)
        else:
            depth = first_depth + spacing * (n_methods - 1 - index)
            _draw_method(axes, label, rank, depth, n_methods, inch)
    for row, group in enumerate(comparison.groups):
        start = ranks[group[0]] - 0.025 * inch
        stop = ranks[group[-1]] + 0.025 * inch
        depth = 0.13 + BAR_SPACING * row
        axes.hlines(depth, start, stop, canvas.BLUE, lw=3, clip_on=False, zorder=3)
    axes.set_xlabel(title)
    caption = (
        "Each method's mean rank, with the best on the left. A blue bar joins methods that do not "
        "clearly differ. Papers call this a critical-difference diagram; its bars come from "
        f"Wilcoxon's test with Holm's correction, at the {ALPHA:.0%} level."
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


def _draw_rank_axis(axes: Axes, n_methods: int, width: float, height: float) -> None:
    """Set up axes that count ranks along the top, and inches downwards."""
    axes.set(xlim=(1, n_methods), ylim=(height, 0), yticks=[])
    axes.set_xticks(range(1, n_methods + 1, math.ceil(RANK_SPACING * (n_methods - 1) / width)))
    axes.spines[:].set_visible(False)
    axes.spines["top"].set(visible=True, color=canvas.INK)
    axes.tick_params(top=True, labeltop=True, bottom=False, labelbottom=False, length=4)
    axes.xaxis.set_label_position("top")
    axes.xaxis.set_label_coords(0.5, 1 + 0.3 / height)
