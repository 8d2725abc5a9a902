"""The chosen method class by class: its confusion matrix and each class's accuracy."""

from collections import Counter
from collections.abc import Iterator, Sequence
from os.path import commonprefix

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from crdask.arrays import Floats, Ints, safe_divide
from crdask.outputs.wording import counted, diagnostic, percent
from crdask.report import canvas
from crdask.report.document import Block, Chart, ReportTable, Section
from crdask.report.findings import Findings

MOST_NAMED = 40
MOST_NUMBERED = 15
MOST_MISTAKES = 10
LONGEST_NAME = 22


def figure_names(labels: Sequence[str], longest: int = LONGEST_NAME) -> list[str]:
    """Each label as figures show it: by its number if the font lacks it or it would be unclear."""
    names = [canvas.shortened(label, longest) for label in labels]
    shared = len(commonprefix(labels))  # noqa: RUF071  (these are not paths)
    if len(set(names)) < len(names) and shared:
        names = [canvas.shortened(f"…{label[shared:]}", longest) for label in labels]
    uses = Counter(names)
    return [
        name if canvas.drawable(label) and name.strip() and uses[name] == 1 else f"#{place + 1}"
        for place, (label, name) in enumerate(zip(labels, names, strict=True))
    ]


def classes_section(findings: Findings) -> Section:
    summary, table = findings.run.summary, findings.rows("confusion")
    labels, n_classes = summary["labels"], summary["n_classes"]
    counts = np.zeros((len(labels), n_classes), dtype=int)
    counts[table["true_index"], table["predicted_index"]] = table["count"]
    blocks: list[Block] = [
        " ".join(_overview(findings, counts)),
        _figure(counts, figure_names(labels)),
        _by_class(findings),
        *_mistakes(counts, labels),
    ]
    return Section("classes", "Class by class", blocks)


def _overview(findings: Findings, counts: Ints) -> Iterator[str]:
    method = findings.chosen["method"]
    row, kappa = findings.methods.loc[method], findings.methods["test_kappa"][method]
    agreement = "no Cohen's kappa" if np.isnan(kappa) else f"a Cohen's kappa of {kappa:.3f}"
    yield (
        f"On the test samples {findings.names[method]} has an accuracy of "
        f"{percent(row['test_accuracy'])}%, a balanced accuracy of "
        f"{percent(row['test_balanced_accuracy'])}% and {agreement}."
    )
    if findings.n_draws > 1:
        yield f"Its confusion matrix is over {findings.draws}."
    if unseen := int(counts[counts.shape[1] :].any(axis=1).sum()):
        yield f"Training never saw {counted(unseen, 'test label')}, whose samples count as wrong."


def _recalls(counts: Ints) -> Floats:
    """NaN for a class with no test sample."""
    sizes, hits = counts.sum(axis=1), np.zeros(len(counts))
    hits[: counts.shape[1]] = counts.diagonal()
    return np.where(sizes > 0, safe_divide(hits, sizes), np.nan)


def _figure(counts: Ints, names: list[str]) -> Chart:
    n_labels, n_classes = counts.shape
    rates = safe_divide(100.0 * counts, counts.sum(axis=1, keepdims=True))
    step = 1 if n_labels <= MOST_NAMED else -(-n_labels // 20)
    room = canvas.room_for(names[::step])
    left = room + 0.25
    side = min(max(0.36 * n_labels, 1.5), canvas.WIDTH - left - 1.9)
    upright = room - 0.12 > side * step / n_classes
    below = room if upright else 0.25
    figure = canvas.sheet(side + below + 0.6)
    left += (canvas.WIDTH - left - side - 1.9) / 2
    axes = canvas.place(figure, left, 0.3, side, side)
    # The square root lets a confusion of a few percent show beside a diagonal near 100.
    axes.imshow(rates, "Blues", PowerNorm(0.5, 0, 100), aspect="auto", interpolation="none")
    small = {"fontsize": min(canvas.FONT_SIZE, 66 * side * step / n_labels)}
    axes.set_yticks(range(0, n_labels, step), names[::step], **small)
    axes.set_xticks(
        range(0, n_classes, step), names[:n_classes:step], rotation=90 * upright, **small
    )
    axes.set(xlabel="predicted", ylabel="true", title="Share of each true class (%)")
    axes.xaxis.set_label_coords(0.5, -below / side)
    axes.yaxis.set_label_coords(-room / side, 0.5)
    if n_labels <= MOST_NUMBERED:
        _write_rates(axes, rates)
    _draw_recalls(canvas.place(figure, left + side + 0.3, 0.3, 1.35, side), counts)
    caption = [
        "The confusion matrix. Darker is more, on a square-root scale from 0 to 100%.",
        f"One class in {step} is named." * (step > 1),
        "The next table says which class a # stands for." * any(name[0] == "#" for name in names),
    ]
    return canvas.chart("confusion", " ".join(filter(None, caption)), figure)


def _write_rates(axes: Axes, rates: Floats) -> None:
    for row, column in np.argwhere(rates > 0.5):
        rate = rates[row, column]
        colour = "white" if rate > 40 else canvas.INK
        axes.text(column, row, f"{rate:.0f}", ha="center", va="center_baseline", color=colour)


def _draw_recalls(axes: Axes, counts: Ints) -> None:
    thickness = min(0.7 * 72 * axes.bbox.height / canvas.DPI / len(counts), 14)
    recalls = np.nan_to_num(100 * _recalls(counts))
    axes.hlines(np.arange(len(counts)), 0, recalls, canvas.BLUE, linewidth=thickness)
    axes.set(xlim=(0, 100), ylim=(len(counts) - 0.5, -0.5), xticks=[0, 50, 100], yticks=[])
    axes.set_title("Accuracy (%)")
    axes.grid(axis="x")


def _by_class(findings: Findings) -> ReportTable:
    labels = findings.run.summary["labels"]
    table, names = (
        findings.run.table("classes").sort_values("f1", kind="stable"),
        figure_names(labels),
    )
    keyed = any(name != label and name[0] == "#" for name, label in zip(names, labels, strict=True))
    rows = [
        [
            labels[each["class_index"]],
            *[names[each["class_index"]]] * keyed,
            f"{each['n_predictions']:,}",
            *(percent(each[key], 1) for key in ("precision", "recall", "f1")),
            diagnostic("auc", each["auc"]),
        ]
        for each in table.to_dict("records")
    ]
    return ReportTable(
        "classes",
        f"The hardest class first, over the rows of predictions.csv{findings.predicted_by}. "
        "Precision, recall and F1 are in percent, and the bar is F1.",
        ["Class", *["In figures"] * keyed, "Tested", "Precision", "Recall", "F1", "AUC"],
        rows,
        n_names=1 + keyed,
        bars=table["f1"].tolist(),
    )


def _mistakes(counts: Ints, labels: Sequence[str]) -> Iterator[ReportTable]:
    """For a matrix too large to hold its numbers."""
    cells = [(true, named) for true, named in np.argwhere(counts).tolist() if true != named]
    worst = sorted(cells, key=lambda cell: -counts[cell])[:MOST_MISTAKES]
    if worst and len(counts) > MOST_NUMBERED:
        rows = [
            (labels[t], labels[p], f"{counts[t, p]:,}", percent(counts[t, p] / counts[t].sum(), 1))
            for t, p in worst
        ]
        columns = ["True class", "Taken for", "Times", "Share of the class (%)"]
        yield ReportTable("mistakes", "The most frequent mistakes.", columns, rows, n_names=2)
