"""What the combiners learned: their weights, and boosting's error beside its bound."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from crdask.report import canvas
from crdask.report.document import Block, Chart, ReportTable, Section
from crdask.report.findings import Findings

USUAL = ("crboost", "crboost-t", "stack")
MOST_COMBINERS = 3
MOST_CANDIDATES = 30
MOST_DOTS = 40
NEGLIGIBLE = 0.005


def weights_section(findings: Findings) -> Section | None:
    table = findings.rows("weights")
    if table.empty or table["candidate"].nunique() < 2 or findings.chosen["validation"] is None:
        return None
    draws = table.pivot(index=["method", "resample", "realization"], columns="candidate")["share"]
    combiners = {name: draws.loc[name].fillna(0) for name in dict.fromkeys(table["method"])}
    blocks: list[Block] = [
        "Candidates' scores differ in scale, so each is shown by its share of the blend: its "
        "weight times the spread of its scores. Candidates that score much alike can trade shares "
        "from draw to draw with little effect on accuracy.",
        _figure(findings, combiners),
        _table(findings, combiners),
    ]
    return Section("weights", "Learned weights", blocks)


def _figure(findings: Findings, combiners: dict[str, pd.DataFrame]) -> Chart:
    """`combiners` holds each one's (draw, candidate) shares."""
    wanted = [name for name in (findings.chosen["method"], *USUAL) if name in combiners]
    if findings.chosen["method"] not in USUAL and len(wanted) > MOST_COMBINERS:
        wanted.remove("crboost-t")
    shown = list(dict.fromkeys(wanted)) or list(combiners)[-MOST_COMBINERS:]
    means = pd.concat([combiners[name].mean() for name in shown], axis=1)
    weighty = means[means.max(axis=1) >= NEGLIGIBLE].sum(axis=1).nlargest(MOST_CANDIDATES).index
    names = [findings.labels[name] for name in weighty]
    left, height = canvas.room_for(names), max(len(names), 2) * 1.25 * canvas.LINE
    figure, across = canvas.sheet(height + 0.75), (canvas.WIDTH - left) / len(shown)
    for column, name in enumerate(shown):
        axes = canvas.place(figure, left + column * across, 0.3, across - 0.2, height)
        _draw_weights(axes, combiners[name][weighty])
        axes.set_title(canvas.shortened(findings.labels[name], int(across * 14)))
        canvas.name_rows(axes, [""] * len(names) if column else names)
    dots = "each draw" if findings.n_draws <= MOST_DOTS else f"{MOST_DOTS} evenly spaced quantiles"
    caption = [
        f"Bars are mean shares, and dots {dots}." if findings.n_draws > 1 else "The shares.",
        f"The other {len(means) - len(names)} candidates have little or none."
        * (len(names) < len(means)),
    ]
    return canvas.chart("weights", " ".join(caption).strip(), figure)


def _draw_weights(axes: Axes, weights: pd.DataFrame) -> None:
    rows, dots = np.arange(weights.shape[1]), weights.to_numpy()
    top = next((end for end in (0.1, 0.2, 0.5) if dots.max() <= end), 1)
    axes.hlines(rows, 0, weights.mean(), canvas.SKY, linewidth=9)
    if len(dots) > MOST_DOTS:
        dots = np.quantile(dots, np.linspace(0, 1, MOST_DOTS), axis=0)
    if len(dots) > 1:
        places = np.tile(rows, len(dots))
        axes.plot(dots.ravel(), places, "o", color=canvas.INK, markersize=2.5, mew=0, alpha=0.6)
    axes.set_xlim(-0.03 * top, 1.03 * top)
    axes.set_xticks([0, top / 2, top], ["0", f"{top / 2:g}", f"{top:g}"])
    axes.set_xlabel("share")
    axes.grid(axis="x")


def _table(findings: Findings, combiners: dict[str, pd.DataFrame]) -> ReportTable:
    def row(name: str, weights: pd.DataFrame) -> list[str]:
        values, mean = weights.to_numpy(), weights.mean()
        heaviest = mean.to_numpy().argmax()
        cells = [
            findings.names[name],
            findings.names[mean.index[heaviest]],
            f"{mean.iloc[heaviest]:.2f}",
            f"{(values >= NEGLIGIBLE).sum(axis=1).mean():.3g}",
            f"{(values.argmax(axis=1) == heaviest).mean():.0%}",
            f"{np.abs(values - mean.to_numpy()).sum(axis=1).mean() / 2:.0%}",
        ]
        return cells[: len(columns)]

    columns = ["Combiner", "Heaviest candidate", "Its share", "Candidates used"]
    caption = "Every combiner; weights.csv has all the weights."
    if findings.n_draws > 1:
        columns += ["Heaviest in", "Drift"]
        caption += (
            " The last two columns show stability: the share of draws in which that candidate is "
            "the heaviest, and how much of a draw's blend lies elsewhere than in the mean."
        )
    rows = [row(name, weights) for name, weights in combiners.items()]
    return ReportTable("weights", caption, columns, rows, n_names=2)


def boosting_section(findings: Findings) -> Section | None:
    table = findings.rows("boosting")
    if table.empty or findings.rows("weights")["candidate"].nunique() < 2:
        return None
    table = table[table["resample"] == table["resample"].min()]
    methods = list(dict.fromkeys(table["method"]))[: len(canvas.COLOURS)]
    figure, (axes,) = canvas.panels(1, 2 * -(-len(methods) // 2), 1.9)
    entries: dict[str, Artist] = {}
    for series, method in enumerate(methods):
        own, name = table[table["method"] == method], findings.labels[method]
        rounds, colour = np.log10(own["round"]), canvas.COLOURS[series]
        for column, dashes in (("error", "-"), ("bound", "--")):
            (entries[f"{name}: {column}"],) = axes.plot(
                rounds,
                100 * own[column].clip(upper=1),
                dashes,
                color=colour,
                marker=canvas.MARKERS[series],
                markersize=2.5,
            )
    marks = [n * 10**power for power in range(6) for n in (1, 3)]
    marks = [mark for mark in marks if mark <= table["round"].max()]
    axes.set_xticks(np.log10(marks), [f"{mark:,}" for mark in marks])
    axes.set(xlabel="round", ylabel="validation error (%)", ylim=(-2, 102))
    canvas.add_legend(figure, entries, 2)
    blocks: list[Block] = [
        "Chi and Porikli's Theorem 4.1 bounds CRBoosting's error on the samples that it learns "
        "from by ∏Zₜ. The bound is loose: the error need not follow it, "
        "and neither says how the blend does on new samples.",
        canvas.chart("boosting", "Error and bound after each round, in the first draw.", figure),
    ]
    return Section("boosting", "Boosting", blocks)
