"""Sensitivity, specificity and the like, and the ROC, precision-recall and reliability curves."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from crdask.outputs.summary import DiagnosticFigure
from crdask.outputs.wording import DIAGNOSTICS, MISSING, diagnostic, honest_digits
from crdask.phrases import counted
from crdask.report import canvas
from crdask.report.document import Block, Chart, FoldedSection, ReportTable, Section, paragraph
from crdask.report.figure_labels import class_labels
from crdask.report.findings import Findings

MEANINGS = {
    "accuracy": "The share of all {0} that are labelled correctly.",
    "auc": "How often a positive is ranked above a negative.",
    "sensitivity": "The share of positive {0} that are found.",
    "specificity": "The share of negative {0} that are called negative.",
    "precision": "The share of positive answers that are right.",
    "negative_predictive_value": "The share of negative answers that are right.",
}
MIN_DOT_AREA = 8  # square points
MAX_DOT_AREA = 70


def diagnostics_section(findings: Findings) -> Section:
    """Return the diagnostics in `findings`: a table if a class is positive, and the curves.

    Without a positive class, the section is folded away.
    """
    blocks: list[Block] = [paragraph(*_overview(findings))]
    positive = findings.chosen["positive"]
    if positive is not None:
        blocks.append(_diagnostics_table(findings))
    if findings.chosen["auc"] is not None:
        blocks.append(_curves_chart(findings))
    if positive is not None:
        return Section("diagnostics", f"Detecting the class “{positive}”", blocks)
    teaser = "How well the probabilities separate the classes, and whether they can be trusted."
    return FoldedSection("diagnostics", "The model's probabilities", blocks, teaser)


def subjects_section(findings: Findings) -> Section | None:
    """Return the figures in `findings` that count subjects, if each subject has one label."""
    chosen, subject = findings.chosen, findings.wording.subject
    if "by_group" not in chosen:
        return None
    by_group = chosen["by_group"]
    overview = (
        f"Here each {subject.singular} gets one answer, from all its samples together. To label "
        "new data in this way, use crdask predict --per-group. The file group_predictions.csv "
        f"lists the {counted(by_group['n_predictions'], 'answer')}."
    )
    if by_group["n_predictions"] > by_group["n"]:
        overview += (
            f" They are about {subject.counted(by_group['n'])}, because several splits may test "
            f"the same {subject.singular}; the intervals allow for that. To test each just once, "
            "sweep with --folds 5 --resamples 1."
        )
    low, high = by_group["interval"]
    accuracy = DiagnosticFigure(
        value=by_group["accuracy"],
        low=low,
        high=high,
        count=by_group["correct"],
        of=by_group["n_predictions"],
    )
    if chosen["positive"] is None:
        caption = (
            "For the AUC, each class in turn counts as positive, and the results are averaged."
        )
    else:
        caption = f"The class “{chosen['positive']}” counts as positive, and any other as negative."
    figures = {"accuracy": accuracy, **by_group["diagnostics"]}
    table = _figures_table("by-subject", caption, figures, subject.plural, by_group["n"])
    return Section("subjects", f"The result by {subject.singular}", [overview, table])


def _overview(findings: Findings) -> Iterator[str]:
    """Yield the sentences that say which samples and which class the diagnostics are of."""
    chosen = findings.chosen
    if chosen["positive"] is not None:
        yield (
            f"Here the class “{chosen['positive']}” counts as positive, and any other as negative. "
            "To choose another class, use crdask reduce --positive."
        )
    elif chosen["auc"] is not None:
        value, interval = _cells("auc", chosen["diagnostics"]["auc"], _n_tested(findings))
        yield (
            f"The classes' mean AUC is {value} (95% interval {interval}). To see how well one "
            "class is detected, name it with crdask reduce --positive."
        )
    n_rows = int(findings.run.table("classes")["n_predictions"].sum())
    which = " that are new to the model" if chosen["not_new"] else ""
    yield f"The figures come from the {counted(n_rows, 'row')} of predictions.csv{which}."
    yield findings.predictions_note
    if chosen["reason"] == "rule":
        yield "No sample could be held out to adjust the probabilities, so they are only rough."
    elif findings.summary["metric"] == "balanced":
        yield "Under --metric balanced, the probabilities assume equally common classes."


def _n_tested(findings: Findings) -> int:
    return findings.chosen["evaluation"]["n_tested"]


def _cells(name: str, figure: DiagnosticFigure, n_tested: int) -> tuple[str, str]:
    """Return a figure's value and its interval, with the digits that they deserve."""
    if figure["value"] is None:
        return MISSING, MISSING
    ends = figure["low"], figure["high"]
    digits = honest_digits(ends, n_tested)
    interval = " to ".join(diagnostic(name, end, digits) for end in ends)
    return diagnostic(name, figure["value"], digits), interval


def _figures_table(
    name: str, caption: str, figures: dict[str, DiagnosticFigure], plural: str, n_tested: int
) -> ReportTable:
    """Return a table of `figures`, which count `n_tested` of the samples or subjects `plural`."""
    rows = [
        [
            DIAGNOSTICS[key][0].upper() + DIAGNOSTICS[key][1:],
            *_cells(key, figure, n_tested),
            f"{figure['count']:,} of {figure['of']:,}" if figure["of"] else "",
        ]
        for key, figure in figures.items()
    ]
    notes = [MEANINGS[key].format(plural) for key in figures]
    columns = ["Figure", "Value", "95% interval", "Answers"]
    return ReportTable(name, caption, columns, rows, row_notes=notes)


def _diagnostics_table(findings: Findings) -> ReportTable:
    caption = (
        "The answer is positive when the positive class is the most probable one. The last two "
        "rows change if that class is rarer or commoner than it is in this data."
    )
    figures = findings.chosen["diagnostics"]
    return _figures_table("diagnostics", caption, figures, "samples", _n_tested(findings))


def _curves_chart(findings: Findings) -> Chart:
    curves = dict(iter(findings.run.table("curves").groupby("class_index", sort=False)))
    classes = findings.run.table("classes").set_index("class_index")
    labels = class_labels(findings.summary["labels"])
    has_positive = findings.chosen["positive"] is not None
    figure, panels = canvas.panel_grid(["ROC", "Precision and recall", "Reliability"], height=1.7)
    roc, precision_recall, reliability = panels
    legend: dict[str, Artist] = {}
    digits = findings.wording.digits + 2
    for colour, (index, curve) in zip(canvas.COLOURS, curves.items(), strict=False):
        auc, average_precision = classes.loc[index, ["auc", "average_precision"]]
        label = f"{labels[index]}: AUC {auc:.{digits}f}, "
        label += f"average precision {average_precision:.{digits}f}"
        legend[label] = _draw_curves(roc, precision_recall, curve, colour)
    roc.set(xlabel="1 − specificity", ylabel="sensitivity")
    precision_recall.set(xlabel="recall", ylabel="precision")
    _draw_reliability(reliability, findings.run.table("reliability"), has_positive)
    for axes in panels:
        axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    for axes in (roc, reliability):
        axes.plot([0, 1], [0, 1], color=canvas.GREY, linewidth=0.7, linestyle=":", zorder=1)
    canvas.add_legend(figure, legend, max_columns=2)
    caption = (
        "The first two plots show what happens as less and less probability is demanded before a "
        "sample is put in a class. On the ROC curve, sensitivity rises as specificity falls, and "
        "the top left corner is perfect. On the second plot, precision falls as recall rises; its "
        "mean height is the average precision. The third compares the model's probabilities with "
        "how often they came true. Dots on the diagonal can be trusted, and larger dots hold more "
        "samples."
    )
    if not has_positive:
        caption = f"Curves for the {counted(len(curves), 'class')} with the lowest AUC. {caption}"
    return canvas.as_chart("curves", caption, figure)


def _draw_curves(roc: Axes, precision_recall: Axes, curve: pd.DataFrame, colour: str) -> Artist:
    """Draw one class's two curves, and return a line for the legend."""
    recall = np.r_[0, curve["sensitivity"]]
    precision = curve["precision"].to_numpy()
    precision = np.r_[precision[0], precision]
    precision_recall.plot(recall, precision, color=colour, drawstyle="steps-pre")
    return roc.plot(np.r_[0, 1 - curve["specificity"]], recall, color=colour)[0]


def _draw_reliability(axes: Axes, bins: pd.DataFrame, has_positive: bool) -> None:
    areas = np.maximum(MAX_DOT_AREA * (bins["count"] / bins["count"].max()) ** 0.5, MIN_DOT_AREA)
    axes.scatter(bins["probability"], bins["observed"], areas, color=canvas.INK, clip_on=False)
    if has_positive:
        axes.set(xlabel="probability", ylabel="share positive")
    else:
        axes.set(xlabel="confidence", ylabel="accuracy")
