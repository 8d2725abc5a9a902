"""Sensitivity and the like, and the ROC, precision-recall and reliability curves."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from crdask.outputs.summary import DiagnosticFigure
from crdask.outputs.wording import DIAGNOSTICS, MISSING, counted, diagnostic
from crdask.report import canvas
from crdask.report.document import Block, Chart, ReportTable, Section
from crdask.report.findings import Findings
from crdask.report.sections.classes import figure_names

MEANINGS = {
    "auc": "how often a positive sample is ranked above another",
    "sensitivity": "of the positive samples, those called so",
    "specificity": "of the others, those not called positive",
    "precision": "of those called positive, those that are",
    "negative_predictive_value": "of those not called positive, those that are not",
}
LEAST_DOT, LARGEST_DOT = 8, 70  # square points


def diagnostics_section(findings: Findings) -> Section:
    blocks: list[Block] = [" ".join(_overview(findings))]
    if findings.chosen["positive"] is not None:
        blocks.append(_table(findings))
    if findings.chosen["auc"] is not None:
        blocks.append(_figure(findings))
    return Section("diagnostics", "Diagnostic figures", blocks)


def _overview(findings: Findings) -> Iterator[str]:
    chosen, count = findings.chosen, int(findings.run.table("classes")["n_predictions"].sum())
    rows = counted(count, "new row" if chosen["not_new"] else "row")
    yield f"These are of the {rows} of predictions.csv{findings.predicted_by}."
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
    elif findings.run.summary["metric"] == "balanced":
        yield "Under --metric balanced the probabilities are those of equally common classes."


def _interval(name: str, found: DiagnosticFigure) -> str:
    ends = (diagnostic(name, found[end]) for end in ("low", "high"))
    return MISSING if found["value"] is None else " to ".join(ends)


def _table(findings: Findings) -> ReportTable:
    rows = [
        [
            f"{DIAGNOSTICS[name]}: {MEANINGS[name]}",
            diagnostic(name, each["value"]),
            _interval(name, each),
            f"{each['count']:,} of {each['of']:,}" if each["of"] else "",
        ]
        for name, each in findings.chosen["diagnostics"].items()
    ]
    caption = (
        "A sample is called positive when that is its likeliest class. The last two figures hold "
        "only where the class is as common as here."
    )
    return ReportTable("diagnostics", caption, ["Figure", "Value", "95% interval", "Rows"], rows)


def _figure(findings: Findings) -> Chart:
    curves = dict(iter(findings.run.table("curves").groupby("class_index", sort=False)))
    classes = findings.run.table("classes").set_index("class_index")
    names = figure_names(findings.run.summary["labels"])
    single = findings.chosen["positive"] is not None
    figure, (roc, recall, reliability) = canvas.panels(3, -(-len(curves) // 2), 1.7)
    entries: dict[str, Artist] = {}
    for colour, (label, curve) in zip(canvas.COLOURS, curves.items(), strict=False):
        auc, area = classes.loc[label, ["auc", "average_precision"]]
        name = f"{names[label]}: AUC {auc:.4f}, average precision {area:.3f}"
        entries[name] = _draw_curve(roc, recall, curve, colour)
    roc.set(title="ROC", xlabel="1 − specificity", ylabel="sensitivity")
    recall.set(title="Precision and recall", xlabel="recall", ylabel="precision")
    _draw_reliability(reliability, findings.run.table("reliability"), single)
    for axes in (roc, recall, reliability):
        axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    for axes in (roc, reliability):
        axes.plot([0, 1], [0, 1], color=canvas.GREY, linewidth=0.7, linestyle=":", zorder=1)
    canvas.add_legend(figure, entries, 2)
    caption = [
        f"The {counted(len(curves), 'class')} of least AUC, each against the rest." * (not single),
        "Reliability sets the mean probability in each tenth of the range against how often it "
        "held, so true probabilities lie on the diagonal. Larger dots hold more samples.",
    ]
    return canvas.chart("curves", " ".join(filter(None, caption)), figure)


def _draw_curve(roc: Axes, recall: Axes, curve: pd.DataFrame, colour: str) -> Artist:
    found, precision = np.r_[0, curve["sensitivity"]], curve["precision"].to_numpy()
    recall.plot(found, np.r_[precision[0], precision], color=colour, drawstyle="steps-pre")
    return roc.plot(np.r_[0, 1 - curve["specificity"]], found, color=colour)[0]


def _draw_reliability(axes: Axes, bins: pd.DataFrame, of_positive: bool) -> None:
    sizes = np.maximum(LARGEST_DOT * (bins["count"] / bins["count"].max()) ** 0.5, LEAST_DOT)
    axes.scatter(bins["probability"], bins["observed"], sizes, color=canvas.INK, clip_on=False)
    claim, truth = ("probability", "share positive") if of_positive else ("confidence", "accuracy")
    axes.set(title="Reliability", xlabel=claim, ylabel=truth)
