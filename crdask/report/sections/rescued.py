"""Test samples that a blend gets right and its candidates do not: Chi and Porikli's Fig. 5."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from crdask.arrays import Bools, Floats, Ints, safe_divide
from crdask.combine.blend import Blend
from crdask.outputs.wording import counted
from crdask.report import canvas, pictures
from crdask.report.document import Block, Chart, Section
from crdask.report.findings import Findings, by_validation, of_kind
from crdask.report.sections.classes import figure_names
from crdask.store.run.choice import SettingChoice
from crdask.store.run.split_scores import SplitScores

MOST_BLOCKS = 3
MOST_SAMPLES = 3
MOST_CLASSES = 5
PICTURE = 0.85  # inches


@dataclass(frozen=True, eq=False)
class ScoredSamples:
    """A few blocks of one draw's test samples, under two candidates and their blend.

    methods : the candidate that validates best, the blend's heaviest other one, and the blend.
    scores : (n_samples, 3, n_classes)
    """

    methods: list[str]
    rows: Ints
    labels: Ints
    scores: Floats

    @property
    def right(self) -> Bools:
        """(3, n_samples)"""
        return np.asarray(self.labels == self.scores.argmin(axis=2).T)

    def examples(self) -> list[int]:
        """Samples that the blend rescues from both candidates or from either, of unlike classes."""
        first, second, blend = self.right
        kinds = [blend & ~first & ~second, blend & ~first & second, blend & first & ~second]
        places: list[int] = []
        for kind in kinds * MOST_SAMPLES:
            left = [place for place in np.flatnonzero(kind).tolist() if place not in places]
            fresh = [place for place in left if self.labels[place] not in self.labels[places]]
            places += (fresh or left)[:1]
        return places[:MOST_SAMPLES]


def rescued_section(findings: Findings) -> Section | None:
    found = next(_blends(findings), None) if findings.chosen["validation"] is not None else None
    if found is None:
        return None
    trial = _trial(findings, *found)
    (single, _, blend), names = trial.right, [findings.names[each] for each in trial.methods]
    blocks: list[Block] = [
        f"Among {counted(len(blend), 'test sample')} of one draw, {names[2]} is right on "
        f"{(blend & ~single).sum():,} that {names[0]} gets wrong, and wrong on "
        f"{(single & ~blend).sum():,} that it gets right."
    ]
    if (blend & ~single).any():
        blocks.append(_figure(findings, trial, trial.examples()))
    return Section("rescued", "Samples that the blend rescues", blocks)


def _blends(findings: Findings) -> Iterator[tuple[SettingChoice, str, Blend]]:
    """The combiners that really mix candidates, from the chosen one and then by validation."""
    choice, names = findings.run.choice, by_validation(of_kind(findings.methods, "combiner")).index
    setting = choice.settings[choice.chosen]
    for name in sorted(names, key=lambda name: name != setting.method):
        blend = setting.blend(name, [setting.best_phi[name]])
        if blend is not None and blend.domain != "votes" and np.count_nonzero(blend.weights) > 1:
            yield setting, name, blend


def _trial(findings: Findings, setting: SettingChoice, method: str, blend: Blend) -> ScoredSamples:
    stored = SplitScores(findings.run.store, setting.setting_plan, setting.resample)
    spellings = [entry.spelling for entry in setting.setting_plan.candidates]
    best = spellings.index(findings.chosen["best_candidate"])
    other = next(place for place in np.argsort(-blend.weights).tolist() if place != best)
    blocks, tested = stored.blocks("test"), stored.split.rows("test")
    read = np.linspace(0, len(blocks) - 1, min(len(blocks), MOST_BLOCKS)).astype(int).tolist()
    scores = np.concatenate(
        [stored.read("test", setting.best_phi[method], block) for block in read]
    )
    rows = np.concatenate([tested[blocks[block]] for block in read])
    return ScoredSamples(
        [spellings[best], spellings[other], method],
        rows,
        stored.store.labels()[rows],
        np.stack([scores[:, best], scores[:, other], blend(scores)], axis=1),
    )


def _contenders(scores: Floats, label: int) -> list[int]:
    """The true class, each method's answer, and the blend's runners-up, in the classes' order."""
    classes = [label, *scores.argmin(axis=1).tolist(), *np.argsort(scores[-1]).tolist()]
    return sorted(list(dict.fromkeys(classes))[:MOST_CLASSES])


def _figure(findings: Findings, trial: ScoredSamples, places: list[int]) -> Chart:
    names = figure_names(findings.run.summary["labels"])
    classes = [_contenders(trial.scores[place], trial.labels[place]) for place in places]
    left = PICTURE + 0.2 + canvas.room_for(names[each] for some in classes for each in some)
    across = (canvas.WIDTH - left) / len(trial.methods)
    pictured = pictures.are_images(findings)
    down = max(len(classes[0]) * canvas.LINE, PICTURE * pictured + canvas.LINE) + 0.2
    titles = [textwrap.fill(findings.labels[method], int(across * 14)) for method in trial.methods]
    head = 0.3 + 0.14 * max(title.count("\n") for title in titles)
    figure = canvas.sheet(head + len(places) * down)
    page = canvas.in_inches(figure)
    for column, title in enumerate(titles):
        page.text(left + column * across, head - 0.12, title, va="bottom")
    for index, (place, shown) in enumerate(zip(places, classes, strict=True)):
        top = head + index * down
        page.hlines(top - 0.07, 0.1, canvas.WIDTH - 0.1, canvas.FAINT, linewidth=0.8)
        ((_, (row,)),) = findings.run.store.by_file(trial.rows[[place]])
        page.text(0.1, top + 0.1, f"row {row}", fontsize=7)
        if pictured:
            pictures.draw(page, findings, trial.rows[place], 0.1, top + canvas.LINE, PICTURE)
        heights = top + (np.arange(len(shown)) + 0.6) * canvas.LINE
        for height, each in zip(heights, shown, strict=True):
            page.text(left - 0.06, height, names[each], ha="right", va="center_baseline")
        for column, scores in enumerate(trial.scores[place][:, shown]):
            span = (left + column * across, across - 0.75)
            _draw_scores(page, span, heights, scores, shown.index(trial.labels[place]))
    caption = (
        "Each method's residuals for the classes that come closest; the shortest bar wins. The "
        "true class is blue, and a wrong answer is orange with a cross. Rows count from 0 in "
        "their file. The samples were picked for being rescued, so they are not typical."
    )
    return canvas.chart("rescued", caption, figure)


def _draw_scores(
    page: Axes, span: tuple[float, float], heights: Floats, scores: Floats, true: int
) -> None:
    """`span` is the bars' left end and greatest length."""
    lengths = scores - min(1.1 * scores.min(), 0)
    ends = span[0] + span[1] * safe_divide(lengths, lengths.max())
    answer, colours = int(scores.argmin()), ["#C8C8C8"] * len(scores)
    colours[answer], colours[true] = canvas.ORANGE, canvas.BLUE
    page.hlines(heights, span[0], ends, colours, linewidth=8)
    for place, (end, height, score) in enumerate(zip(ends, heights, scores, strict=True)):
        if place in (true, answer):
            mark = (" ✓" if answer == true else " ✗") * (place == answer)
            page.text(end + 0.04, height, f"{score:.3g}{mark}", va="center_baseline", fontsize=7)
