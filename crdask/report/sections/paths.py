"""CROC's regularisation paths: accuracy against λ, from a subspace to a collaborative candidate."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from crdask.arrays import Floats
from crdask.combine.croc import GRID
from crdask.outputs.summary import SettingColumns
from crdask.outputs.wording import MISSING, distinctions
from crdask.phrases import counted
from crdask.report import canvas
from crdask.report.document import Block, Chart, FoldedSection, ReportTable, Section
from crdask.report.findings import Findings

MAX_PAIRS = 4
MAX_SHADED_PAIRS = 2  # more bands than this run together
MAX_SETTINGS = 9
MAX_NARROW_SETTINGS = 4
ROLES = ("validation", "test")

Pair = tuple[str, str]  # the spellings of a subspace candidate and a collaborative one


@dataclass(frozen=True, eq=False)
class CROCPath:
    """One pair's accuracy at each λ of GRID.

    Attributes
    ----------
    mean, deviation
        For "validation" and for "test", the mean and the standard deviation over the draws.
    """

    pair: Pair
    mean: dict[str, Floats]
    deviation: dict[str, Floats]

    @property
    def peak(self) -> int | None:
        """The index of the λ that validates best, or None if nothing was validated.

        As in CROC, an end of the path wins a tie, and otherwise the middle one of those tied.
        """
        curve = self.mean["validation"]
        best: list[int] = np.flatnonzero(curve == curve.max()).tolist()
        if not best:
            return None
        ends = [index for index in best if index in (0, len(GRID) - 1)]
        return ends[0] if ends else best[len(best) // 2]


def paths_section(findings: Findings) -> Section | None:
    """Return the paths' figures and table, or None if `findings` has no pair of candidates."""
    paths = _paths_in(findings, findings.setting)
    if not paths:
        return None
    blocks: list[Block] = [
        " ".join(_overview(findings)),
        _paths_chart(findings, paths),
        _paths_table(findings, paths),
    ]
    if len(findings.settings) > 1:
        blocks.append(_chart_by_setting(findings, [path.pair for path in paths[:MAX_PAIRS]]))
    teaser = "How accuracy changes as CROC moves its weight from one candidate to another."
    return FoldedSection("paths", "CROC paths", blocks, teaser)


def _paths_in(findings: Findings, setting: SettingColumns) -> list[CROCPath]:
    """Return a setting's paths, with the pair that validates best first."""
    table = findings.rows("paths", setting)
    if table.empty:
        return []
    shape = (len(ROLES), -1, len(GRID))  # the table's rows run over roles, pairs and λ
    means = table["mean"].to_numpy().reshape(shape)
    deviations = table["std"].to_numpy().reshape(shape)
    pairs = table[["subspace", "collaborative"]].to_numpy()[: means[0].size : len(GRID)]
    return [
        CROCPath(
            tuple(pairs[index]),
            dict(zip(ROLES, means[:, index], strict=True)),
            dict(zip(ROLES, deviations[:, index], strict=True)),
        )
        for index in np.argsort(-means[0].max(axis=1), kind="stable")
    ]


def _overview(findings: Findings) -> Iterator[str]:
    """Yield the sentences that say what a path is, and which λ `croc` chose."""
    yield (
        "CROC mixes the scores of two candidates. The subspace candidate rebuilds a sample from "
        "each class separately, and the collaborative one from all classes at once. The second "
        "gets the weight λ, and the first 1 − λ. A path is the accuracy as λ goes from 0 to 1."
    )
    if findings.metric != "accuracy":
        yield "The paths show plain accuracy."
    results = findings.rows("results")
    lambdas = np.asarray(results.loc[results["method"] == "croc", "lambda"].dropna())
    if findings.chosen["validation"] is None or not len(lambdas):
        return
    if len(lambdas) == 1:
        yield f"In validation, CROC chose λ = {lambdas[0]:.2f}."
    else:
        low, median, high = np.quantile(lambdas, [0.25, 0.5, 0.75])
        yield (
            f"CROC chose its pair and λ anew in each of {len(lambdas):,} draws. The median λ was "
            f"{median:.2f}, and half of the values lay between {low:.2f} and {high:.2f}."
        )


def _pair_label(findings: Findings, pair: Pair) -> str:
    return " + ".join(findings.method_labels[method] for method in pair)


def _draw_path(axes: Axes, path: CROCPath, role: str, series: int) -> Artist:
    """Draw a path in the colour and marker numbered `series`, and return its line."""
    mean = 100 * path.mean[role]
    deviation = 100 * path.deviation[role]
    colour = canvas.COLOURS[series]
    if series < MAX_SHADED_PAIRS and deviation.any():
        axes.fill_between(GRID, mean - deviation, mean + deviation, color=colour, alpha=0.13, lw=0)
    (line,) = axes.plot(
        GRID,
        mean,
        color=colour,
        marker=canvas.MARKERS[series],
        markevery=[] if path.peak is None else [path.peak],
        markersize=6.5,
        markeredgecolor="white",
        zorder=3 - series / 10,
    )
    axes.set(xlim=(-0.02, 1.02), xlabel="λ")
    return line


def _paths_chart(findings: Findings, paths: list[CROCPath]) -> Chart:
    """Return the chosen setting's best paths, on the validation and on the test samples."""
    shown = paths[:MAX_PAIRS]
    boosted = _boosted_lambdas(findings)
    validated = shown[0].peak is not None
    roles = ROLES if validated else ("test",)
    figure, panels = canvas.panel_grid([role.capitalize() for role in roles], height=2.3)
    legend: dict[str, Artist] = {}
    for axes, role in zip(panels, roles, strict=True):
        for series, path in enumerate(shown):
            legend[_pair_label(findings, path.pair)] = _draw_path(axes, path, role, series)
        for (method, value), dashes in zip(boosted.items(), ("--", ":"), strict=False):
            line = axes.axvline(value, color=canvas.INK, linestyle=dashes, linewidth=0.9)
            legend[f"the λ of {findings.method_labels[method]}, {value:.2f}"] = line
    canvas.label_y(panels, "accuracy (%)")
    n_single_draws = 0
    if len(shown) <= MAX_SHADED_PAIRS:
        n_single_draws = _draw_single_draws(panels[-1], findings, [path.pair for path in shown])
    canvas.add_legend(figure, legend)
    caption = []
    if len(shown) < len(paths):
        caption.append(f"The {len(shown)} of {len(paths)} pairs that do best in validation.")
    if validated:
        caption.append("Each marker is at the λ that does best in validation.")
    if findings.n_draws > 1:
        caption.append(f"Bands are ± one standard deviation over {findings.draws}.")
    if n_single_draws:
        caption.append(f"The thin lines are {counted(n_single_draws, 'single draw')}.")
    return canvas.as_chart("paths", " ".join(caption) or "The test paths.", figure)


def _boosted_lambdas(findings: Findings) -> dict[str, float]:
    """Return the mean λ of each CRBoosting method, if the blend has only one pair to weigh.

    The two weights are then a point on that pair's path.
    """
    blended = [candidate for candidate in findings.setting_plan.candidates if candidate.blended]
    weights = findings.rows("weights")
    if len(blended) != 2 or weights.empty or findings.chosen["validation"] is None:
        return {}
    (collaborative,) = (
        candidate.spelling for candidate in blended if candidate.approach == "collaborative"
    )
    means = weights[weights["candidate"] == collaborative].groupby("method")["weight"].mean()
    return {method: means[method] for method in ("crboost", "crboost-t") if method in means}


def _draw_single_draws(axes: Axes, findings: Findings, pairs: list[Pair]) -> int:
    """Draw the test paths of single draws as hairlines, and return how many draws there are."""
    table = findings.rows("single_paths")
    if table.empty:
        return 0
    n_draws = 0
    for series, (subspace, collaborative) in enumerate(pairs):
        rows = table[(table["subspace"] == subspace) & (table["collaborative"] == collaborative)]
        curves = 100 * rows["test_accuracy"].to_numpy().reshape(-1, len(GRID))
        if len(curves):
            axes.plot(GRID, curves.T, color=canvas.COLOURS[series], linewidth=0.35, alpha=0.55)
        n_draws = max(n_draws, len(curves))
    return n_draws


def _chart_by_setting(findings: Findings, pairs: list[Pair]) -> Chart:
    """Return the test paths of these pairs in the settings that are most like the chosen one."""

    def n_differences(setting: SettingColumns) -> int:
        return sum(value != findings.setting[key] for key, value in setting.items())

    max_settings = MAX_NARROW_SETTINGS if canvas.is_narrow() else MAX_SETTINGS
    nearest = sorted(findings.settings, key=n_differences)[:max_settings]
    shown = [setting for setting in findings.settings if setting in nearest]
    figure, panels = canvas.panel_grid(distinctions(shown), 1.7 if len(shown) > 2 else 2.3)
    lines: dict[Pair, Artist] = {}
    for axes, setting in zip(panels, shown, strict=True):
        for path in _paths_in(findings, setting):
            if path.pair in pairs:
                lines[path.pair] = _draw_path(axes, path, "test", pairs.index(path.pair))
    canvas.label_y(panels, "test accuracy (%)")
    legend = {_pair_label(findings, pair): lines[pair] for pair in pairs if pair in lines}
    canvas.add_legend(figure, legend)
    where = "each setting" if shown == findings.settings else f"{len(shown)} similar settings"
    return canvas.as_chart("paths-by-setting", f"The same pairs in {where}.", figure)


def _paths_table(findings: Findings, paths: list[CROCPath]) -> ReportTable:
    percent = findings.percent
    rows = []
    for path in paths:
        test = path.mean["test"]
        names = [findings.names[method] for method in path.pair]
        if path.peak is None:
            at_peak = [MISSING, MISSING]
        else:
            at_peak = [f"{GRID[path.peak]:.2f}", percent(test[path.peak])]
        oracle = f"{percent(test.max())} at {GRID[test.argmax()]:.2f}"
        rows.append([*names, percent(test[0]), percent(test[-1]), *at_peak, oracle])
    return ReportTable(
        "paths",
        "Accuracy in percent on the test samples, at the two ends of each path and at the λ that "
        "validation chose. The last column picks λ by looking at the test samples. It shows the "
        "most that the pair could reach, and is not a fair result.",
        ["Subspace", "Collaborative", "λ = 0", "λ = 1", "Chosen λ", "At that λ", "At best"],
        rows,
        n_text_columns=2,
    )
