"""What the chosen model relies on: bars for columns, and pictures over a spectrum or an image."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.image import AxesImage

from crdask.arrays import Floats, evenly_spaced, safe_divide
from crdask.data.kinds.feature_groups import axis_of
from crdask.data.missing_values import column_means
from crdask.model.fitting import Training
from crdask.outputs.csv_files import as_written
from crdask.outputs.wording import counted, percent
from crdask.report import canvas
from crdask.report.document import Block, Chart, ReportTable, Section
from crdask.report.findings import Findings
from crdask.report.sections.classes import figure_names
from crdask.store.run.features import training_of
from crdask.store.run.split_scores import SplitScores

MOST_BARS = 20
MOST_ROWS = 10
LONGEST_NAME = 36
AVERAGED = 300  # training samples, for a mean image or spectrum
FACTORS = {"log_loss_rise": 1, "drop": 100}


def importance_section(findings: Findings) -> Section | None:
    if not findings.run.has("importance"):
        return None
    table = findings.run.table("importance")
    table = table.assign(feature=[as_written(str(name)) for name in table["feature"]])
    drawn = {"region": _regions, "bands": _spectra, "column": _columns}
    blocks: list[Block] = [_method(findings, table)]
    for kind, draw in drawn.items():
        if len(own := table[table["kind"] == kind]):
            blocks.append(draw(findings, own))
    blocks.append(_table(findings, table))
    return Section("importance", "What the model relies on", blocks)


def _titles(findings: Findings) -> dict[str, str]:
    return {"log_loss_rise": "rise in log loss", "drop": f"drop in {findings.metric} (points)"}


def _method(findings: Findings, table: pd.DataFrame) -> str:
    first, single = table.iloc[0], table[table["kind"] != "rest"]
    clear = int((single["log_loss_rise_low"] > 0).sum())
    verdict = (
        f"For {counted(clear, 'part')} the 95% interval of the rise in log loss lies above zero, "
        "as it would by chance for about one in 40 of those that do not matter."
        if clear
        else "No one part clearly matters: the model spreads its weight over many, or the test "
        "samples are too few to tell."
    )
    return (
        f"Each of {counted(len(single), 'part')} of the input was shuffled among "
        f"{counted(int(first['n_samples']), 'test sample')}, from "
        f"{counted(int(first['n_splits']), 'split')}, and the split's own model labelled them "
        f"again. Undisturbed, its {findings.metric} on them is {percent(first['undisturbed'])}%. "
        f"{verdict} This describes the model and not the classes: a part that repeats others can "
        "count for little."
    )


def _table(findings: Findings, table: pd.DataFrame) -> ReportTable:
    def setting_plan(row: pd.Series, name: str, digits: int) -> str:
        mean, low, high = (FACTORS[name] * row[name + ending] for ending in ("", "_low", "_high"))
        return f"{mean:z.{digits}f} ({low:z.{digits}f} to {high:z.{digits}f})"

    rest = table["kind"] == "rest"
    shown = pd.concat([table[~rest][:MOST_ROWS], table[rest]])
    rows = [
        [row["feature"], setting_plan(row, "log_loss_rise", 3), setting_plan(row, "drop", 1)]
        for _, row in shown.iterrows()
    ]
    columns = ["Part", *(title.capitalize() for title in _titles(findings).values())]
    caption = "The parts that matter most, with 95% intervals; importance.csv has them all."
    if rest.any():
        caption += " The columns that separate the training classes least were shuffled as one."
    return ReportTable("importance", caption, columns, rows)


def _ends(table: pd.DataFrame, name: str) -> Floats:
    """(3, n_parts): the mean, and the two ends of its interval."""
    return np.asarray(FACTORS[name] * table[[name, f"{name}_low", f"{name}_high"]].to_numpy().T)


def _colours(lows: Floats) -> list[str]:
    return [canvas.SKY if low > 0 else "#C8C8C8" for low in lows]


def bar_names(table: pd.DataFrame) -> list[str]:
    """A column that the font cannot name, or not distinctly, goes by its place in the table."""
    written = [" ".join(name.split()) for name in table["feature"]]
    found = zip(figure_names(written, LONGEST_NAME), written, table["first"], strict=True)
    return [
        f"feature {int(first)}" if name[0] == "#" and name != whole else name
        for name, whole, first in found
    ]


def _columns(findings: Findings, table: pd.DataFrame) -> Chart:
    shown = table[:MOST_BARS]
    names, rows = bar_names(shown), np.arange(len(shown))
    left, height = canvas.room_for(names), max(len(names), 2) * 1.25 * canvas.LINE
    figure, across = canvas.sheet(height + 0.55), (canvas.WIDTH - left) / len(FACTORS)
    for panel, (name, title) in enumerate(_titles(findings).items()):
        axes = canvas.place(figure, left + panel * across, 0.1, across - 0.25, height)
        means, lows, highs = _ends(shown, name)
        axes.barh(rows, means, 0.7, color=_colours(lows))
        axes.hlines(rows, lows, highs, canvas.INK, linewidth=0.8)
        axes.axvline(0, color=canvas.GREY, linewidth=0.8)
        axes.set_xlabel(title)
        axes.locator_params(axis="x", nbins=5)
        axes.grid(axis="x")
        canvas.name_rows(axes, [""] * len(names) if panel else names)
    which = (
        f"The first {len(shown)} of {len(table):,} columns" if len(table) > MOST_BARS else "Columns"
    )
    caption = f"{which}, with 95% intervals. A bar is blue if its interval lies above zero."
    return canvas.chart("importance-columns", caption, figure)


def _some_training(findings: Findings) -> Training:
    run = findings.run
    setting = run.choice.settings[run.choice.chosen]
    rows = SplitScores(run.store, setting.setting_plan, setting.resample).split.rows("train")
    return training_of(run.store, rows[evenly_spaced(len(rows), AVERAGED)])


def _axis(findings: Findings, first: int, last: int) -> tuple[Floats, str]:
    """The wavelengths of these features, or their numbers, and what to call them."""
    schema = findings.run.choice.sample_schema
    if bands := schema.bands:
        positions = np.array(bands.used[first - 1 : last])
        # Where two spectrometers overlap, the wavelengths turn back.
        if bands.wavelengths and len(set(np.sign(np.diff(bands.wavelengths)))) == 1:
            return np.array(bands.wavelengths)[positions], "wavelength"
        return positions + 1.0, "band"
    names = (schema.feature_names or ())[first - 1 : last]
    if schema.column_names and (axis := axis_of(names)) is not None:
        return axis, canvas.shortened(f"{names[0]} to {names[-1]}")
    return np.arange(first, last + 1.0), "band" if schema.scene else "column"


def _spectra(findings: Findings, table: pd.DataFrame) -> Chart:
    table, training = table.sort_values("first"), _some_training(findings)
    first, last = int(table["first"].min()), int(table["last"].max())
    axis, called = _axis(findings, first, last)
    figure, width = canvas.sheet(4.4), canvas.WIDTH - 0.85
    top, *panels = (canvas.place(figure, 0.7, 0.25 + 1.3 * at, width, 1.0) for at in range(3))
    for label in np.unique(training.labels):
        spectrum = column_means(training.samples[training.labels == label][:, first - 1 : last])
        top.plot(axis, spectrum, color=canvas.GREY, linewidth=0.7)
    top.set_title("each class's mean spectrum")
    borders = np.interp(np.arange(len(axis) + 1) - 0.5, np.arange(len(axis)), axis)
    starts = borders[table["first"].to_numpy(int) - first]
    stops = borders[table["last"].to_numpy(int) - first + 1]
    rises, lows, _ = _ends(table, "log_loss_rise")
    for start, stop, share in zip(
        starts, stops, safe_divide(rises * (lows > 0), rises.max()), strict=True
    ):
        top.axvspan(start, stop, color=canvas.SKY, alpha=0.6 * share, linewidth=0)
    for axes, (name, title) in zip(panels, _titles(findings).items(), strict=True):
        means, lows, highs = _ends(table, name)
        axes.bar((starts + stops) / 2, means, 0.92 * (stops - starts), color=_colours(lows))
        axes.vlines((starts + stops) / 2, lows, highs, canvas.INK, linewidth=0.8)
        axes.axhline(0, color=canvas.GREY, linewidth=0.8)
        axes.set_title(title)
        axes.grid(axis="y")
    for axes in (top, *panels):
        axes.set_xlim(axis[0], axis[-1])
        axes.locator_params(axis="y", nbins=4)
        axes.tick_params(labelbottom=axes is panels[-1])
    panels[-1].set_xlabel(called)
    caption = (
        "Neighbouring bands were shuffled together, and each sample kept its own baseline. Lines "
        "are 95% intervals, and a bar is blue if its interval lies above zero. The spectra are "
        "shaded by the rise in log loss."
    )
    return canvas.chart("importance-bands", caption, figure)


def _regions(findings: Findings, table: pd.DataFrame) -> Chart:
    shape = findings.run.choice.sample_schema.image_shape
    assert shape is not None
    mean = column_means(_some_training(findings).samples).reshape(*shape[:2], -1)
    mean = safe_divide(mean - mean.min(), np.asarray(np.ptp(mean)))
    grey = mean.mean(axis=2)
    across = (canvas.WIDTH - 0.1) / 3
    height = min((across - 0.2) * shape[0] / shape[1], 3)
    figure, width = canvas.sheet(height + 0.8), max(height * shape[1] / shape[0], 1)
    plain, *panels = (
        canvas.place(figure, 0.15 + at * across, 0.3, width, height) for at in range(3)
    )
    plain.imshow(mean if mean.shape[2] == 3 else grey, "gray", interpolation="nearest")
    plain.set_title("the mean training image")
    for at, (axes, (name, title)) in enumerate(
        zip(panels, _titles(findings).items(), strict=True), 1
    ):
        scale = canvas.place(figure, 0.15 + at * across, height + 0.4, width, 0.09)
        bar = figure.colorbar(_shade(axes, grey, table, name), scale, orientation="horizontal")
        bar.ax.locator_params(nbins=4)
        axes.set_title(title)
    for axes in (plain, *panels):
        axes.set_axis_off()
    caption = (
        "Each region was replaced by the same region of other images, matched to the image's own "
        "lighting. A dot marks one whose 95% interval lies above zero."
    )
    return canvas.chart("importance-regions", caption, figure)


def _shade(axes: Axes, grey: Floats, table: pd.DataFrame, name: str) -> AxesImage:
    means, lows, _ = _ends(table, name)
    boxes, picture = table[["top", "bottom", "left", "right"]].to_numpy(int), np.zeros(grey.shape)
    for (top, bottom, left, right), value in zip(boxes, means, strict=True):
        picture[top - 1 : bottom, left - 1 : right] = value
    scale = Normalize(0, means.max() if means.max() > 0 else 1)
    shading = axes.imshow(picture, "Oranges", scale, interpolation="nearest")
    axes.imshow(grey, "gray", alpha=0.15, interpolation="nearest")
    lines, columns = boxes[lows > 0].reshape(-1, 2, 2).mean(axis=2).T - 1
    axes.plot(columns, lines, "o", color=canvas.INK, markersize=2.5, mew=0)
    return shading
