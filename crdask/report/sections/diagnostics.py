"""Sensitivity, specificity and the like, and the ROC, precision-recall and reliability curves."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from crdask.outputs.summary import DiagnosticFigure
from crdask.outputs.wording import DIAGNOSTICS, MISSING, diagnostic
from crdask.phrases import counted
from crdask.report import canvas
from crdask.report.document import Block, Chart, ReportTable, Section
from crdask.report.figure_labels import class_labels
from crdask.report.findings import Findings

MEANINGS = {
    "accuracy": "of all {}s, those labelled rightly",
    "auc": "how often a positive {} is ranked above another",
    "sensitivity": "of the positive {}s, those called so",
    "specificity": "of the others, those not called positive",
    "precision": "of those called positive, those that are",
    "negative_predictive_value": "of those not called positive, those that are not",
}
MIN_DOT_AREA = 8  # square points
MAX_DOT_AREA = 70


def diagnostics_section(findings: Findings) -> Section:
    """Return the diagnostics in `findings`: a table if a class is positive, and the curves."""
    blocks: list[Block] = [" ".join(_overview(findings))]
    if findings.chosen["positive"] is not None:
        blocks.append(_diagnostics_table(findings))
    if findings.chosen["auc"] is not None:
        blocks.append(_curves_chart(findings))
    return Section("diagnostics", "Diagnostic figures", blocks)


def subjects_section(findings: Findings) -> Section | None:
    """Return the figures in `findings` that count subjects, if each subject has one label."""
    chosen = findings.chosen
    if "by_group" not in chosen:
        return None
    by_group = chosen["by_group"]
    overview = (
        "Each tested subject gets one answer from all its samples, as with predict --per-group. "
        f"The answers are the {counted(by_group['n_predictions'], 'row')} of "
        f"group_predictions.csv{findings.predictions_clause}."
    )
    if by_group["n_predictions"] > by_group["n"]:
        overview += (
            f" They are of {counted(by_group['n'], 'subject')}, since several splits may test one; "
            "the intervals allow for that. With --folds 5 --resamples 1, each is tested once."
        )
    low, high = by_group["interval"]
    accuracy = DiagnosticFigure(
        value=by_group["accuracy"],
        low=low,
        high=high,
        count=by_group["correct"],
        of=by_group["n_predictions"],
    )
    rows = _rows({"accuracy": accuracy, **by_group["diagnostics"]}, "subject")
    if chosen["positive"] is None:
        caption = "The AUC is the mean of each class against the rest."
    else:
        caption = f"The positive class is “{chosen['positive']}”."
    table = ReportTable("by-subject", caption, ["Figure", "Value", "95% interval", "Answers"], rows)
    return Section("subjects", "By subject", [overview, table])


def _overview(findings: Findings) -> Iterator[str]:
    """Yield the sentences that say which samples and which class the diagnostics are of."""
    chosen = findings.chosen
    n_rows = int(findings.run.table("classes")["n_predictions"].sum())
    rows = counted(n_rows, "new row" if chosen["not_new"] else "row")
    yield f"These are of the {rows} of predictions.csv{findings.predictions_clause}."
    if chosen["positive"] is not None:
        yield f"The positive class is “{chosen['positive']}”; --positive names another."
    elif chosen["auc"] is not None:
        auc = chosen["diagnostics"]["auc"]
        yield (
            f"The mean AUC of each class against the rest is {diagnostic('auc', auc['value'])} "
            f"(95% interval {_interval('auc', auc)}). For one class's sensitivity and "
            "specificity, name it with --positive."
        )
    if chosen["reason"] == "rule":
        yield "With no sample to hold out, the probabilities could not be calibrated."
    elif findings.summary["metric"] == "balanced":
        yield "Under --metric balanced the probabilities are those of equally common classes."


def _interval(name: str, estimate: DiagnosticFigure) -> str:
    if estimate["value"] is None:
        return MISSING
    return f"{diagnostic(name, estimate['low'])} to {diagnostic(name, estimate['high'])}"


def _rows(figures: dict[str, DiagnosticFigure], noun: str) -> list[list[str]]:
    """Return a table's row for each figure, which counts samples or subjects."""
    return [
        [
            f"{DIAGNOSTICS[name]}: {MEANINGS[name].format(noun)}",
            diagnostic(name, estimate["value"]),
            _interval(name, estimate),
            f"{estimate['count']:,} of {estimate['of']:,}" if estimate["of"] else "",
        ]
        for name, estimate in figures.items()
    ]


def _diagnostics_table(findings: Findings) -> ReportTable:
    rows = _rows(findings.chosen["diagnostics"], "sample")
    caption = (
        "A sample is called positive when that is its likeliest class. The last two figures hold "
        "only where the class is as common as here."
    )
    return ReportTable("diagnostics", caption, ["Figure", "Value", "95% interval", "Rows"], rows)


def _curves_chart(findings: Findings) -> Chart:
    curves = dict(iter(findings.run.table("curves").groupby("class_index", sort=False)))
    classes = findings.run.table("classes").set_index("class_index")
    labels = class_labels(findings.summary["labels"])
    has_positive = findings.chosen["positive"] is not None
    figure, panels = canvas.panel_grid(["ROC", "Precision and recall", "Reliability"], height=1.7)
    roc, precision_recall, reliability = panels
    legend: dict[str, Artist] = {}
    for colour, (index, curve) in zip(canvas.COLOURS, curves.items(), strict=False):
        auc, average_precision = classes.loc[index, ["auc", "average_precision"]]
        label = f"{labels[index]}: AUC {auc:.4f}, average precision {average_precision:.3f}"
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
        "Reliability sets the mean probability in each tenth of the range against how often it "
        "held, so true probabilities lie on the diagonal. Larger dots hold more samples."
    )
    if not has_positive:
        n_classes = counted(len(curves), "class")
        caption = f"The {n_classes} of least AUC, each against the rest. {caption}"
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
