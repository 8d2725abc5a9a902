"""Runs compared across data sets: a page, LaTeX tables and a critical-difference diagram."""

from matplotlib.axes import Axes

from crdask.outputs.method_names import CHOSEN
from crdask.outputs.wording import condition_in_words, counted, percent
from crdask.pipeline.compare.job import Comparison
from crdask.pipeline.compare.ranking import ALPHA
from crdask.report import canvas
from crdask.report.document import Chart, ReportTable, Section, Verdict, highest
from crdask.report.markup import as_html, as_latex

AXIS = 0.55  # inches from the top
BAR = 0.09  # inches from one group's bar to the next
STEP = 1.25 * canvas.LINE


def comparison_files(comparison: Comparison) -> dict[str, bytes]:
    with canvas.house_style():
        diagram = _diagram(comparison)
    ranks, scores, pairs = _ranks(comparison), _scores(comparison), _pairs(comparison)
    sections = [
        Section("ranks", "Mean ranks", [diagram, _ranks(comparison, spelt=True)]),
        Section("scores", "Each data set", [scores]),
        Section("pairs", "Pairs", [pairs]),
        Section("runs", "The runs", [_runs(comparison)]),
    ]
    n_data_sets, n_methods = comparison.scores.shape
    title = f"{counted(n_methods, 'method')} on {counted(n_data_sets, 'data set')}"
    remarks = ["The chosen model is whichever method each run chose on validation."] * (
        CHOSEN in comparison.names
    )
    verdict = Verdict(comparison.verdict, remarks, comparison.warnings)
    return {
        "comparison.html": as_html(title, verdict, sections).encode(),
        **{f"{table.name}.tex": as_latex(table).encode() for table in (ranks, scores, pairs)},
        f"figures/{diagram.name}.pdf": diagram.pdf,
        f"figures/{diagram.name}.png": diagram.png,
    }


def _ranks(comparison: Comparison, spelt: bool = False) -> ReportTable:
    """With `spelt`, each method's spelling stands beside its name."""
    rows = [
        [
            comparison.names[row.method],
            *[row.method] * spelt,
            f"{row.mean_rank:.2f}",
            percent(row.mean_score),
            f"{row.n_best}",
        ]
        for row in comparison.ranks.itertuples()
    ]
    return ReportTable(
        "ranks",
        f"Ranks over {counted(len(comparison.scores), 'data set')}, where 1 is the best and ties "
        "share their places; the mean test figure in percent; and on how many data sets no other "
        "method does better.",
        ["Method", *["Spelling"] * spelt, "Mean rank", "Mean test", "Best on"],
        rows,
        n_names=1 + spelt,
    )


def _scores(comparison: Comparison) -> ReportTable:
    methods = comparison.ranks["method"]
    scores = comparison.scores[methods]
    metrics = {each.metric for runs in comparison.data_sets.values() for each in runs}
    rows = [[name, *map(percent, row)] for name, row in scores.iterrows()]
    return ReportTable(
        "scores",
        f"Test {' or '.join(sorted(metrics))} in percent. A method's setting, and a tuned method's "
        "variant, are chosen on validation. The highest of each row is in bold.",
        ["Data set", *methods.map(comparison.names)],
        [*rows, ["Mean rank", *(f"{rank:.2f}" for rank in comparison.ranks["mean_rank"])]],
        stressed={(row, 1 + column) for row, column in highest(scores.to_numpy())},
        rule=len(rows),
    )


def _pairs(comparison: Comparison) -> ReportTable:
    pairs = comparison.pairs.sort_values("p_value", kind="stable", ignore_index=True)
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
        ["First", "Second", "W/T/L", "Lead", "p", "Holm's p"],
        rows,
        n_names=2,
        stressed={(row, 5) for row in pairs.index[pairs["significant"]]},
    )


def _runs(comparison: Comparison) -> ReportTable:
    rows = [
        [
            name,
            each.run.path,
            condition_in_words(each.headline["setting"]) or "all training samples",
            each.metric,
            each.headline["method"],
        ]
        for name, runs in comparison.data_sets.items()
        for each in runs
    ]
    caption = "Each run takes part in one condition; --setting names another."
    return ReportTable(
        "runs", caption, ["Data set", "Run", "Condition", "Metric", "Chosen"], rows, 5
    )


def _diagram(comparison: Comparison) -> Chart:
    """Demšar's: the better half is named on the left, and the rest on the right."""
    labels, groups = canvas.figure_labels(comparison.names), comparison.groups
    names = [labels[method] for method in comparison.ranks["method"]]
    ranks, half = comparison.ranks["mean_rank"].tolist(), -(-len(names) // 2)
    left, right = (max(canvas.room_for(part), 1) + 0.35 for part in (names[:half], names[half:]))
    first_row = 0.25 + BAR * len(groups)
    height = first_row + half * STEP
    figure, width = canvas.sheet(AXIS + height), max(canvas.WIDTH - left - right, 1)
    axes = canvas.place(figure, left, AXIS, width, height)
    _draw_axis(axes, len(names), height)
    inch = (len(names) - 1) / width
    for place, (name, rank) in enumerate(zip(names, ranks, strict=True)):
        end, side = (1, -1) if place < half else (len(names), 1)
        down = first_row + STEP * (place if place < half else len(names) - 1 - place)
        tip = end + side * 0.33 * inch
        axes.plot([rank, rank, tip], [0, down, down], color=canvas.GREY, lw=0.8, clip_on=False)
        outward, inward = ("right", "left")[::-side]
        axes.text(tip + side * 0.05 * inch, down, name, ha=outward, va="center_baseline")
        axes.text(tip, down - 0.015, f"{rank:.2f}", ha=inward, va="bottom", fontsize=7)
    for row, group in enumerate(groups):
        start, stop = ranks[group[0]] - 0.025 * inch, ranks[group[-1]] + 0.025 * inch
        axes.hlines(0.13 + BAR * row, start, stop, canvas.BLUE, lw=3, clip_on=False, zorder=3)
    few = not comparison.enough
    axes.set_xlabel(
        f"mean rank over {counted(len(comparison.scores), 'data set')}"
        + ": too few to tell any pair apart" * few
    )
    caption = (
        "Critical-difference diagram: the best are on the left, and a bar joins methods of which "
        f"Wilcoxon's test with Holm's correction tells no pair apart at the {ALPHA:.0%} level."
    )
    return canvas.chart("critical-difference", caption, figure)


def _draw_axis(axes: Axes, n_methods: int, height: float) -> None:
    """Ranks along the top, and inches downwards."""
    axes.set(xlim=(1, n_methods), ylim=(height, 0), yticks=[])
    axes.set_xticks(range(1, n_methods + 1, -(-n_methods // 20)))
    axes.spines[:].set_visible(False)
    axes.spines["top"].set(visible=True, color=canvas.INK)
    axes.tick_params(top=True, labeltop=True, bottom=False, labelbottom=False, length=4)
    axes.xaxis.set_label_position("top")
    axes.xaxis.set_label_coords(0.5, 1 + 0.3 / height)
