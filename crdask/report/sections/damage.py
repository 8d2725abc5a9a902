"""Occlusion and corruption: one test sample at each level, and accuracy against the level."""

import math

from crdask.arrays import Floats
from crdask.outputs.settings import DAMAGE_VARIABLES, VARIABLES
from crdask.outputs.summary import SettingColumns
from crdask.report import canvas
from crdask.report.document import Block, Chart, Section
from crdask.report.findings import Findings
from crdask.report.sections.trends import trend_charts

PICTURE_SIDES = (0.6, 1.2)  # inches, the least and the most
GAP = 0.08  # inches between two pictures


def damage_section(findings: Findings) -> Section | None:
    """Return the pictures and curves of each level of damage, or None if `findings` has none."""
    if not any(map(_damage_in_words, findings.settings)):
        return None
    blocks: list[Block] = [_levels_chart(findings)] if findings.has_pictures else []
    blocks += trend_charts(findings, DAMAGE_VARIABLES)
    explanation = (
        "The training samples are clean. Validation samples are damaged as the test samples are, "
        "so the model at each level was chosen to suit that kind and amount of damage."
    )
    return Section("damage", "Damaged samples", [explanation, *blocks]) if blocks else None


def _damage_in_words(setting: SettingColumns) -> list[str]:
    """Return a phrase for each kind of damage that a `setting` has."""
    return [VARIABLES[key].phrase(setting[key]) for key in DAMAGE_VARIABLES if setting.get(key)]


def _levels_chart(findings: Findings) -> Chart:
    """Return a test sample clean, and at each level of the settings that are otherwise chosen."""
    chosen = findings.setting
    fixed = [key for key in chosen if key not in (*DAMAGE_VARIABLES, "scale")]
    settings = [
        setting
        for setting in findings.settings
        if _damage_in_words(setting) and all(setting[key] == chosen[key] for key in fixed)
    ]
    split = findings.chosen_split
    sample = split.counted_rows[:1]
    versions = [findings.run.store.take(sample)[0]]
    versions += [findings.as_scored(sample[0], split.resample, setting) for setting in settings]
    titles = [["clean"], *map(_damage_in_words, settings)]
    caption = (
        f"The first test sample of {findings.data_name}, clean and with each level of damage. "
        "Other samples are damaged in other places."
    )
    return _grid(findings.renderer.pictures(versions), titles, caption)


def _grid(pictures: list[Floats], titles: list[list[str]], caption: str) -> Chart:
    """Return `pictures` of one shape in rows, each under the phrases of its title."""
    least, most = PICTURE_SIDES
    if max(map(len, titles)) > 1:  # two phrases are hard to tell apart if they are wrapped
        least = canvas.text_width(phrase for title in titles for phrase in title)
    n_rows = math.ceil(len(pictures) / canvas.n_fitting(least + GAP))
    n_columns = math.ceil(len(pictures) / n_rows)
    column_width = min((canvas.width() - GAP) / n_columns, most + GAP)
    height, width = pictures[0].shape[:2]
    side = min((column_width - GAP) * max(height / width, 1), most)
    texts = [
        "\n".join(canvas.wrapped(phrase, column_width - GAP) for phrase in title)
        for title in titles
    ]
    title_height = canvas.text_height(texts) + GAP
    row_height = title_height + side * min(height / width, 1) + GAP
    figure = canvas.new_figure(n_rows * row_height)
    page = canvas.add_page_axes(figure)
    margin = (canvas.width() - n_columns * column_width + GAP) / 2
    for index, (picture, text) in enumerate(zip(pictures, texts, strict=True)):
        row, column = divmod(index, n_columns)
        left, top = margin + column * column_width, row * row_height + title_height
        page.text(left, top - GAP / 2, text, va="bottom")
        canvas.draw_picture(page, picture, left, top, side)
    return canvas.as_chart("damage", caption, figure)
