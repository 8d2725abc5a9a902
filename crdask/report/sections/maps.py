"""A scene's test pixels: the truth beside the labels that the chosen model gave them."""

import numpy as np
from matplotlib.patches import Rectangle

from crdask.arrays import Ints
from crdask.outputs.maps import draw_map, legend_entries
from crdask.report import canvas
from crdask.report.document import Chart, Section
from crdask.report.findings import Findings
from crdask.store.run.choice import SettingChoice
from crdask.store.run.features import positions_of
from crdask.store.run.split_scores import SplitScores

MOST_PIXELS = 600  # along a side; in a larger scene, one of a square's pixels stands for all
MOST_CLASSES = 40
LEGEND_COLUMNS = 4


def maps_section(findings: Findings) -> Section | None:
    """One figure for each holdout, in the chosen setting otherwise."""
    if set(findings.setting_plan.positions) != set(findings.run.store.identity.sources):
        return None
    like = findings.setting | {"holdout": None}
    settings = [s for s in findings.run.choice.settings if s.columns | {"holdout": None} == like]
    return Section("maps", "Maps", [_figure(findings, setting) for setting in settings])


def _predicted(stored: SplitScores, setting: SettingChoice) -> Ints:
    realization = setting.best_phi[setting.method]
    blend = setting.blend(setting.method, [realization])
    assert blend is not None
    blocks = range(len(stored.blocks("test")))
    return np.concatenate([blend.predict(stored.read("test", realization, b)) for b in blocks])


def _picture(places: Ints, labels: Ints, extent: Ints) -> Ints:
    step = -(-int(extent.max()) // MOST_PIXELS)
    picture = np.full((extent - 1) // step + 1, -1)
    picture[tuple((places // step).T)] = labels
    return picture


def _figure(findings: Findings, setting: SettingChoice) -> Chart:
    store, names = findings.run.store, findings.run.summary["labels"]
    stored = SplitScores(store, setting.setting_plan, setting.resample)
    train, test = stored.split.rows("train"), stored.split.rows("test")
    panels = {
        "Training pixels": (train, store.labels()[train]),
        "Test pixels: the truth": (test, store.labels()[test]),
        "Test pixels: the model": (test, _predicted(stored, setting)),
    }
    places = [
        np.asarray(positions_of(store, setting.setting_plan, rows)) for rows, _ in panels.values()
    ]
    extent = np.vstack(places).max(axis=0) + 1
    pictures = [
        _picture(at, each[1], extent) for at, each in zip(places, panels.values(), strict=True)
    ]
    scene = findings.run.choice.sample_schema.scene
    entries = (
        legend_entries(np.hstack(pictures), names, scene) if len(names) <= MOST_CLASSES else {}
    )
    width = (canvas.WIDTH - 0.4) / len(panels)
    height = min(width * extent[0] / extent[1], 4)
    figure = canvas.sheet(height + 0.5 + canvas.LINE * -(-len(entries) // LEGEND_COLUMNS))
    for place, (title, picture) in enumerate(zip(panels, pictures, strict=True)):
        axes = canvas.place(figure, 0.1 + place * (width + 0.1), 0.3, width, height)
        draw_map(axes, picture, names)
        axes.add_patch(
            Rectangle((0, 0), 1, 1, fill=False, color="grey", lw=0.8, transform=axes.transAxes)
        )
        axes.set_title(title)
    if entries:
        canvas.add_legend(figure, entries, LEGEND_COLUMNS)
    holdout = setting.columns["holdout"]
    caption = (
        f"Holdout {holdout}, on the first split: {setting.method} learned from the pixels on the "
        "left alone. White pixels are unlabelled, or have another role."
    )
    return canvas.chart(f"map-{holdout}", caption, figure)
