"""CROC's regularisation paths: accuracy against λ, from a subspace to a collaborative candidate."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from crdask.arrays import Floats
from crdask.combine.croc import GRID
from crdask.outputs.wording import MISSING, counted, distinctions, percent
from crdask.report import canvas
from crdask.report.document import Block, Chart, ReportTable, Section
from crdask.report.findings import Findings, Setting

MOST_PAIRS = 4
MOST_BANDS = 2  # more run together
MOST_SETTINGS = 9
SPLITS = ("validation", "test")

Pair = tuple[str, str]


@dataclass(frozen=True, eq=False)
class CROCPath:
    """One pair's accuracy at each λ of GRID: by split, its mean and deviation over the draws."""

    pair: Pair
    mean: dict[str, Floats]
    deviation: dict[str, Floats]

    @property
    def peak(self) -> int | None:
        """The place of the λ that validates best. As in CROC, an end of the path wins a tie."""
        curve = self.mean["validation"]
        tops = np.flatnonzero(curve == curve.max()).tolist()
        ends = [top for top in tops if top in (0, len(GRID) - 1)]
        return next(iter(ends or tops[len(tops) // 2 :]), None)


def paths_in(findings: Findings, setting: Setting) -> list[CROCPath]:
    """The pair that validates best comes first."""
    table = findings.rows("paths", setting)
    if table.empty:
        return []
    mean, deviation = (table[c].to_numpy().reshape(2, -1, len(GRID)) for c in ("mean", "std"))
    pairs = table[["subspace", "collaborative"]].to_numpy()[: mean[0].size : len(GRID)]
    return [
        CROCPath(
            tuple(pairs[place]),
            dict(zip(SPLITS, mean[:, place], strict=True)),
            dict(zip(SPLITS, deviation[:, place], strict=True)),
        )
        for place in np.argsort(-mean[0].max(axis=1), kind="stable")
    ]


def paths_section(findings: Findings) -> Section | None:
    paths = paths_in(findings, findings.setting)
    if not paths:
        return None
    blocks: list[Block] = [
        " ".join(
            [
                "CROC scores each class by (1 − λ)·subspace + λ·collaborative, so the ends of a "
                "path are its two candidates.",
                *["The paths show plain accuracy."] * (findings.metric != "accuracy"),
                *_choices(findings),
            ]
        ),
        _figure(findings, paths),
        _table(findings, paths),
    ]
    if len(findings.settings) > 1:
        blocks.append(_figure_by_setting(findings, [path.pair for path in paths[:MOST_PAIRS]]))
    return Section("paths", "CROC paths", blocks)


def _lambdas(findings: Findings) -> Floats:
    """The λ that `croc` chose in each draw."""
    results = findings.rows("results")
    return np.asarray(results.loc[results["method"] == "croc", "lambda"].dropna())


def _choices(findings: Findings) -> Iterator[str]:
    chosen = _lambdas(findings)
    if findings.chosen["validation"] is None or not len(chosen):
        return
    if len(chosen) == 1:
        yield f"On validation, croc chose λ = {chosen[0]:.2f}."
    else:
        low, middle, high = np.quantile(chosen, [0.25, 0.5, 0.75])
        yield (
            f"Choosing its pair and λ afresh in each of {len(chosen):,} draws, croc took a median "
            f"λ of {middle:.2f} (quartiles {low:.2f} and {high:.2f})."
        )


def _label(findings: Findings, pair: Pair) -> str:
    return " + ".join(findings.labels[method] for method in pair)


def _draw(axes: Axes, path: CROCPath, split: str, series: int) -> Artist:
    mean, deviation = 100 * path.mean[split], 100 * path.deviation[split]
    colour, peak = canvas.COLOURS[series], path.peak
    if series < MOST_BANDS and deviation.any():
        axes.fill_between(GRID, mean - deviation, mean + deviation, color=colour, alpha=0.13, lw=0)
    (line,) = axes.plot(
        GRID,
        mean,
        color=colour,
        marker=canvas.MARKERS[series],
        markevery=[] if peak is None else [peak],
        markersize=6.5,
        markeredgecolor="white",
        zorder=3 - series / 10,
    )
    axes.set(xlim=(-0.02, 1.02), xlabel="λ")
    return line


def _figure(findings: Findings, paths: list[CROCPath]) -> Chart:
    shown, boosted = paths[:MOST_PAIRS], dict(_boosted_lambdas(findings))
    splits = SPLITS if shown[0].peak is not None else SPLITS[1:]
    figure, grid = canvas.panels(len(splits), len(shown) + len(boosted), 2.3)
    entries: dict[str, Artist] = {}
    for axes, split in zip(grid, splits, strict=True):
        for series, path in enumerate(shown):
            entries[_label(findings, path.pair)] = _draw(axes, path, split, series)
        for (name, mix), dashes in zip(boosted.items(), ("--", ":"), strict=False):
            line = axes.axvline(mix, color=canvas.INK, linestyle=dashes, linewidth=0.9)
            entries[f"the λ of {findings.labels[name]}, {mix:.2f}"] = line
        axes.set_title(split.capitalize())
    grid[0].set_ylabel("accuracy (%)")
    few = [path.pair for path in shown if len(shown) <= MOST_BANDS]
    n_single = _draw_single_paths(grid[-1], findings, few)
    canvas.add_legend(figure, entries)
    caption = [
        f"The {len(shown)} of {len(paths)} pairs that validate best." * (len(shown) < len(paths)),
        "The marker is at the λ where a path validates best." * (len(splits) > 1),
        f"Bands are ± one standard deviation over {findings.draws}." * (findings.n_draws > 1),
        f"Hairlines are {counted(n_single, 'single draw')}." * bool(n_single),
    ]
    return canvas.chart("paths", " ".join(filter(None, caption)) or "The test paths.", figure)


def _boosted_lambdas(findings: Findings) -> Iterator[tuple[str, float]]:
    """With only one pair to weigh, CRBoosting's weights are a point on its path."""
    blended = [entry for entry in findings.setting_plan.candidates if entry.blended]
    weights = findings.rows("weights")
    if len(blended) == 2 and len(weights) and findings.chosen["validation"] is not None:
        (second,) = (entry.spelling for entry in blended if entry.approach == "collaborative")
        means = weights[weights["candidate"] == second].groupby("method")["weight"].mean()
        yield from ((name, means[name]) for name in ("crboost", "crboost-t") if name in means)


def _draw_single_paths(axes: Axes, findings: Findings, pairs: list[Pair]) -> int:
    """Returns how many draws there are."""
    table, count = findings.rows("single_paths"), 0
    for series, (first, second) in enumerate(pairs if len(table) else []):
        own = table[(table["subspace"] == first) & (table["collaborative"] == second)]
        curves = 100 * own["test_accuracy"].to_numpy().reshape(-1, len(GRID))
        if len(curves):
            axes.plot(GRID, curves.T, color=canvas.COLOURS[series], linewidth=0.35, alpha=0.55)
        count = max(count, len(curves))
    return count


def _figure_by_setting(findings: Findings, pairs: list[Pair]) -> Chart:
    def distance(setting: Setting) -> int:
        return sum(value != findings.setting[key] for key, value in setting.items())

    nearest = sorted(findings.settings, key=distance)[:MOST_SETTINGS]
    shown = [setting for setting in findings.settings if setting in nearest]
    figure, grid = canvas.panels(len(shown), len(pairs), 1.7 if len(shown) > 2 else 2.3)
    entries: dict[str, Artist] = {}
    for axes, setting, title in zip(grid, shown, distinctions(shown), strict=True):
        for path in paths_in(findings, setting):
            if path.pair in pairs:
                entries[_label(findings, path.pair)] = _draw(
                    axes, path, "test", pairs.index(path.pair)
                )
        axes.set_title(title)
    grid[0].set_ylabel("test accuracy (%)")
    labels = (_label(findings, pair) for pair in pairs)
    canvas.add_legend(figure, {label: entries[label] for label in labels if label in entries})
    where = "each setting" if shown == findings.settings else f"the {len(shown)} nearest settings"
    return canvas.chart("paths-by-setting", f"The same pairs in {where}.", figure)


def _table(findings: Findings, paths: list[CROCPath]) -> ReportTable:
    def row(path: CROCPath) -> list[str]:
        test, peak = path.mean["test"], path.peak
        picked = [MISSING] * 2 if peak is None else [f"{GRID[peak]:.2f}", percent(test[peak])]
        oracle = f"{percent(test.max())} at {GRID[test.argmax()]:.2f}"
        return [
            *map(findings.names.__getitem__, path.pair),
            percent(test[0]),
            percent(test[-1]),
            *picked,
            oracle,
        ]

    return ReportTable(
        "paths",
        "Test accuracy in percent along each mean path: at its ends, and at the λ chosen on "
        "validation. The oracle picks λ on the test samples: it is a ceiling, not a result.",
        ["Subspace", "Collaborative", "λ = 0", "λ = 1", "Chosen", "Its test", "Oracle"],
        [row(path) for path in paths],
        n_names=2,
    )
