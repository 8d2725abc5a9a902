"""What the combiners learned: their weights, and boosting's error beside its bound.

A candidate's share of a blend is its weight times the spread of its scores.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from crdask.report import canvas
from crdask.report.document import Block, Chart, FoldedSection, ReportTable, Section
from crdask.report.findings import Findings
from crdask.report.line_styles import DASHED, SOLID, line_styles

USUAL_COMBINERS = ("crboost", "crboost-t", "stack")
MAX_COMBINERS = 3
MAX_CANDIDATES = 30
MAX_DOTS = 40
MAX_BOOSTED = 6
NEGLIGIBLE_SHARE = 0.005


@dataclass(frozen=True, eq=False)
class BlendShares:
    """One set of a combiner's weights, as shares.

    Attributes
    ----------
    combiner
        Its spelling.
    suffix
        What follows its name, if these are its weights for damaged queries.
    draws
        A row for each draw, and a column for each candidate.
    """

    combiner: str
    suffix: str
    draws: pd.DataFrame


def weights_section(findings: Findings) -> Section | None:
    """Return the candidates' shares of each blend, or None if `findings` learned no weights."""
    table = findings.rows("weights")
    if table.empty or table["candidate"].nunique() < 2 or findings.chosen["validation"] is None:
        return None
    shares = _shares_in(table)
    blocks: list[Block] = [
        "A candidate's share says how much of a blend's decision comes from it. It is the "
        "candidate's weight times the spread of its scores, scaled so that the shares add up to 1. "
        "Candidates that score much alike can trade shares with little effect on accuracy."
    ]
    if any(each.suffix for each in shares):
        blocks.append(
            "The stack has a second set of weights, marked “if damaged”, which it learned from "
            "covered and corrupted copies of validation samples. It uses them for a sample whose "
            "scores look like those of the copies, and the first set for any other."
        )
    blocks += [_shares_chart(findings, shares), _shares_table(findings, shares)]
    teaser = "How much each candidate counts in each blend."
    return FoldedSection("weights", "Learned weights", blocks, teaser)


def _shares_in(table: pd.DataFrame) -> list[BlendShares]:
    """Return every set of weights in one setting's rows of weights.csv."""
    by_draw = table.pivot(index=["method", "resample", "realization"], columns="candidate")
    shares = []
    for combiner in dict.fromkeys(table["method"]):
        for column, suffix in (("share", ""), ("damaged_share", " if damaged")):
            if column in table and len(draws := by_draw[column].loc[combiner].dropna(how="all")):
                shares.append(BlendShares(combiner, suffix, draws.fillna(0)))
    return shares


def _shares_to_draw(chosen: str, shares: list[BlendShares]) -> list[BlendShares]:
    """Return the shares of the chosen combiner and the usual ones, or else the last few."""
    combiners = dict.fromkeys([chosen, *USUAL_COMBINERS])
    drawn = [each for combiner in combiners for each in shares if each.combiner == combiner]
    if len(drawn) > MAX_COMBINERS:
        drawn = [each for each in drawn if each.combiner == chosen or each.combiner != "crboost-t"]
    n_panels = min(canvas.n_fitting(canvas.MIN_PANEL_WIDTH), MAX_COMBINERS)
    return (drawn or shares[-MAX_COMBINERS:])[:n_panels]


def _shares_chart(findings: Findings, shares: list[BlendShares]) -> Chart:
    """Return a panel for each of a few combiners, with a bar for each candidate that matters."""
    drawn = _shares_to_draw(findings.chosen["method"], shares)
    means = pd.concat([each.draws.mean() for each in drawn], axis=1)
    used = means[means.max(axis=1) >= NEGLIGIBLE_SHARE]
    max_rows = MAX_CANDIDATES // (2 if canvas.is_narrow() else 1)
    candidates = used.sum(axis=1).nlargest(max_rows).index
    labels = canvas.RowLabels.of(findings.method_labels[candidate] for candidate in candidates)
    left = labels.margin
    height = max(len(candidates), 2) * (labels.row_height + 0.04)
    column_width = (canvas.width() - left) / len(drawn)
    titles = [
        canvas.wrapped(findings.method_labels[each.combiner] + each.suffix, column_width - 0.1)
        for each in drawn
    ]
    top = 0.16 + canvas.text_height(titles)
    figure = canvas.new_figure(top + height + 0.45)
    for column, (each, title) in enumerate(zip(drawn, titles, strict=True)):
        axes = canvas.add_axes(
            figure, left + column * column_width, top, column_width - 0.2, height
        )
        _draw_shares(axes, each.draws[candidates])
        axes.set_title(title)
        canvas.label_rows(axes, [""] * len(candidates) if column else labels.texts)
    if findings.n_draws == 1:
        caption = "Each candidate's share of each blend."
    elif findings.n_draws <= MAX_DOTS:
        caption = "Each bar is a mean share, and each dot is the share in one draw."
    else:
        caption = "Each bar is a mean share, and the dots show how it varies between draws."
    if len(candidates) < len(means):
        caption += f" The other {len(means) - len(candidates)} candidates have little or no share."
    return canvas.as_chart("weights", caption, figure)


def _draw_shares(axes: Axes, draws: pd.DataFrame) -> None:
    """Draw one combiner's shares: a bar for each candidate's mean, and dots for its draws."""
    rows = np.arange(draws.shape[1])
    dots = draws.to_numpy()
    limit = next((limit for limit in (0.1, 0.2, 0.5) if dots.max() <= limit), 1)
    axes.hlines(rows, 0, draws.mean(), canvas.SKY, linewidth=9)
    if len(dots) > MAX_DOTS:
        dots = np.quantile(dots, np.linspace(0, 1, MAX_DOTS), axis=0)
    if len(dots) > 1:
        dot_rows = np.tile(rows, len(dots))
        axes.plot(dots.ravel(), dot_rows, "o", color=canvas.INK, markersize=2.5, mew=0, alpha=0.6)
    axes.set_xlim(-0.03 * limit, 1.03 * limit)
    axes.set_xticks([0, limit / 2, limit], ["0", f"{limit / 2:g}", f"{limit:g}"])
    axes.set_xlabel("share")
    axes.grid(axis="x")


def _shares_table(findings: Findings, shares: list[BlendShares]) -> ReportTable:
    """Return each combiner's heaviest candidate and, over several draws, how stable it is."""
    columns = ["Combiner", "Heaviest candidate", "Its share", "Candidates used"]
    caption = "The candidate with the largest share in each blend. All weights are in weights.csv."
    if findings.n_draws > 1:
        columns += ["Heaviest in", "Drift"]
        caption += (
            " The last two columns show how stable a blend is. One is the share of draws in which "
            "that candidate is the heaviest. The other, the drift, is how much of a typical draw's "
            "blend would have to move to match the mean blend."
        )
    rows = []
    for each in shares:
        draws = each.draws
        values = draws.to_numpy()
        means = draws.mean().to_numpy()
        heaviest = means.argmax()
        n_used = (values >= NEGLIGIBLE_SHARE).sum(axis=1).mean()
        cells = [
            findings.names[each.combiner] + each.suffix,
            findings.names[draws.columns[heaviest]],
            f"{means[heaviest]:.2f}",
            f"{n_used:.3g}",
        ]
        if findings.n_draws > 1:
            heaviest_in = (values.argmax(axis=1) == heaviest).mean()
            drift = np.abs(values - means).sum(axis=1).mean() / 2
            cells += [f"{heaviest_in:.0%}", f"{drift:.0%}"]
        rows.append(cells)
    return ReportTable("weights", caption, columns, rows, n_text_columns=2)


def boosting_section(findings: Findings) -> Section | None:
    """Return boosting's error by round, or None if `findings` boosted no two candidates."""
    table = findings.rows("boosting")
    if table.empty or findings.rows("weights")["candidate"].nunique() < 2:
        return None
    blocks: list[Block] = [
        "CRBoosting builds its blend in rounds, and adds weight to one candidate in each. Chi and "
        "Porikli's Theorem 4.1 gives an upper bound on its error on the samples that it learns "
        "from. The error may lie far below the bound, and neither says how the blend does on new "
        "samples.",
        _boosting_chart(findings, table[table["resample"] == table["resample"].min()]),
    ]
    teaser = "The error after each round of CRBoosting, beside its theoretical bound."
    return FoldedSection("boosting", "Boosting", blocks, teaser)


def _boosting_chart(findings: Findings, table: pd.DataFrame) -> Chart:
    """Return the error and its bound against the round, on a logarithmic axis."""
    methods = list(dict.fromkeys(table["method"]))[:MAX_BOOSTED]
    figure, (axes,) = canvas.panel_grid([""], height=1.9)
    legend: dict[str, Artist] = {}
    for method, style in line_styles(methods).items():
        rounds = table[table["method"] == method]
        for column, dashes in (("error", SOLID), ("bound", DASHED)):
            (legend[f"{findings.method_labels[method]}: {column}"],) = axes.plot(
                np.log10(rounds["round"]),
                100 * rounds[column].clip(upper=1),
                **replace(style, dashes=dashes).options,
                markersize=2.5,
            )
    ticks = [digit * 10**power for power in range(6) for digit in (1, 3)]
    ticks = [tick for tick in ticks if tick <= table["round"].max()]
    axes.set_xticks(np.log10(ticks), [f"{tick:,}" for tick in ticks])
    axes.set(xlabel="round", ylabel="validation error (%)", ylim=(-2, 102))
    canvas.add_legend(figure, legend, max_columns=2)
    caption = "The error and its bound after each round, in the first draw."
    return canvas.as_chart("boosting", caption, figure)
