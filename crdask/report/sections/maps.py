"""Maps of a scene's pixels: the true labels beside those that the chosen model gave them."""

import math

import numpy as np
from matplotlib.patches import Rectangle

from crdask.arrays import Ints
from crdask.outputs.answer import HOLDOUTS
from crdask.outputs.maps import draw_map, legend_entries
from crdask.report import canvas
from crdask.report.document import Chart, Section
from crdask.report.findings import Findings
from crdask.store.run.choice import SettingChoice
from crdask.store.run.features import positions_of
from crdask.store.run.split_scores import SplitScores

MAX_MAP_SIDE = 600  # pixels; in a larger scene, one pixel of each square stands for the square
MAX_LEGEND_CLASSES = 40
LEGEND_COLUMNS = 4


def maps_section(findings: Findings) -> Section | None:
    """Return maps for the setting that `findings` chose, under each holdout.

    Return None unless every sample has a position in a scene.
    """
    if set(findings.setting_plan.positions) != set(findings.run.store.identity.sources):
        return None
    any_holdout = {"holdout": None}
    charts = [
        _maps_chart(findings, setting)
        for setting in findings.run.choice.settings
        if setting.columns | any_holdout == findings.setting | any_holdout
    ]
    return Section("maps", "Maps", charts)


def _predicted_labels(stored: SplitScores, setting: SettingChoice) -> Ints:
    """Return the labels that the setting's chosen method gives the split's test pixels."""
    realization = setting.best_phi[setting.method]
    blend = setting.blend(setting.method, [realization])
    assert blend is not None
    blocks = range(len(stored.blocks("test")))
    return np.concatenate(
        [blend.predict(stored.read("test", realization, block)) for block in blocks]
    )


def _label_map(positions: Ints, labels: Ints, shape: Ints) -> Ints:
    """Return a map of a scene of this `shape`, with `labels` at `positions` and −1 elsewhere."""
    step = math.ceil(shape.max() / MAX_MAP_SIDE)
    label_map = np.full((shape - 1) // step + 1, -1)
    label_map[tuple((positions // step).T)] = labels
    return label_map


def _maps_chart(findings: Findings, setting: SettingChoice) -> Chart:
    """Return maps of the first split's training labels, test labels and predicted labels."""
    store = findings.run.store
    stored = SplitScores(store, setting.setting_plan, setting.resample)
    train, test = stored.split.rows("train"), stored.split.rows("test")
    train_positions = np.asarray(positions_of(store, setting.setting_plan, train))
    test_positions = np.asarray(positions_of(store, setting.setting_plan, test))
    shape = np.vstack([train_positions, test_positions]).max(axis=0) + 1
    predicted = _predicted_labels(stored, setting)
    maps = {
        "Training pixels": _label_map(train_positions, store.labels()[train], shape),
        "Test pixels: the truth": _label_map(test_positions, store.labels()[test], shape),
        "Test pixels: the model": _label_map(test_positions, predicted, shape),
    }
    names = findings.summary["labels"]
    legend = {}
    if len(names) <= MAX_LEGEND_CLASSES:
        scene = findings.run.choice.sample_schema.scene
        legend = legend_entries(np.hstack(list(maps.values())), names, scene)
    width = (canvas.width() - 0.4) / len(maps)
    height = min(width * shape[0] / shape[1], 4)
    titles = [canvas.wrapped(title, width) for title in maps]
    top = 0.16 + canvas.text_height(titles)
    figure = canvas.new_figure(top + height + 0.1)
    for index, (title, label_map) in enumerate(zip(titles, maps.values(), strict=True)):
        axes = canvas.add_axes(figure, 0.1 + index * (width + 0.1), top, width, height)
        draw_map(axes, label_map, names)
        axes.add_patch(
            Rectangle((0, 0), 1, 1, fill=False, color="grey", lw=0.8, transform=axes.transAxes)
        )
        axes.set_title(title)
    if legend:
        canvas.add_legend(figure, legend, LEGEND_COLUMNS)
    holdout = setting.columns["holdout"]
    tested, _ = HOLDOUTS[holdout]
    which = " in the first split" if setting.setting_plan.n_resamples > 1 else ""
    caption = (
        f"Testing {tested}{which}. The model learned only from the pixels on the left. Wherever "
        "the other two maps differ, it made a mistake. White pixels have no label, or are not "
        "among that map's pixels."
    )
    return canvas.as_chart(f"map-{holdout}", caption, figure)
