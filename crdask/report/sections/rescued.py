"""Test samples that a blend gets right and its candidates do not: Chi and Porikli's Fig. 5."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from crdask.arrays import Bools, Floats, Ints, safe_divide
from crdask.combine.blend import Blend
from crdask.phrases import counted
from crdask.report import canvas
from crdask.report.document import Block, Chart, FoldedSection, Section
from crdask.report.figure_labels import class_labels
from crdask.report.findings import Findings, by_validation, of_kind
from crdask.store.run.choice import SettingChoice

MAX_BLOCKS = 3
MAX_EXAMPLES = 3
MAX_CLASSES = 5
PICTURE_SIDE = 0.85  # inches


@dataclass(frozen=True, eq=False)
class ScoredSamples:
    """A few blocks of one draw's test samples, scored by two candidates and by their blend.

    Attributes
    ----------
    methods
        The candidate that validates best, the blend's heaviest other candidate, and the blend.
    rows : (n_samples,)
        The samples' indices in the run.
    labels : (n_samples,)
        Their true classes.
    scores : (n_samples, 3, n_classes)
        The three methods' residuals, of which the least wins.
    """

    methods: list[str]
    rows: Ints
    labels: Ints
    scores: Floats

    @property
    def correct(self) -> Bools:
        """Whether each method labels each sample correctly, as (3, n_samples)."""
        return np.asarray(self.labels == self.scores.argmin(axis=2).T)

    def examples(self) -> list[int]:
        """Return the indices of a few samples that the blend gets right and a candidate does not.

        They take turns at being rescued from both candidates, from the first and from the second,
        and are of different classes where that is possible.
        """
        first, second, blend = self.correct
        rescues = [blend & ~first & ~second, blend & ~first & second, blend & first & ~second]
        picked: list[int] = []
        for rescued in rescues * MAX_EXAMPLES:
            unused = [index for index in np.flatnonzero(rescued).tolist() if index not in picked]
            new_class = [index for index in unused if self.labels[index] not in self.labels[picked]]
            picked += (new_class or unused)[:1]
        return picked[:MAX_EXAMPLES]


def rescued_section(findings: Findings) -> Section | None:
    """Return what a blend rescues and loses, or None if `findings` has no validated blend."""
    if findings.chosen["validation"] is None:
        return None
    setting = findings.run.choice.settings[findings.run.choice.chosen]
    leading = _leading_blend(findings, setting)
    if leading is None:
        return None
    scored = _score_test_samples(findings, setting, *leading)
    candidate_correct, _, blend_correct = scored.correct
    candidate_name, _, blend_name = (findings.names[method] for method in scored.methods)
    n_rescued = (blend_correct & ~candidate_correct).sum()
    n_lost = (candidate_correct & ~blend_correct).sum()
    blocks: list[Block] = [
        f"Among {counted(len(scored.rows), 'test sample')} of one draw, {blend_name} is right on "
        f"{n_rescued:,} that {candidate_name} gets wrong, and wrong on {n_lost:,} that it gets "
        "right."
    ]
    if n_rescued:
        blocks.append(_examples_chart(findings, scored))
    teaser = "Test samples that the blend gets right although a candidate gets them wrong."
    return FoldedSection("rescued", "Samples that the blend rescues", blocks, teaser)


def _leading_blend(findings: Findings, setting: SettingChoice) -> tuple[str, Blend] | None:
    """Return a combiner that mixes several candidates' scores, and its blend.

    It is the chosen one if that does so, and otherwise the one that validates best.
    """
    combiners = by_validation(of_kind(findings.methods, "combiner")).index
    for method in sorted(combiners, key=lambda method: method != setting.method):
        blend = setting.blend(method, [setting.best_phi[method]])
        if blend is not None and blend.domain != "votes" and np.count_nonzero(blend.weights) > 1:
            return method, blend
    return None


def _score_test_samples(
    findings: Findings, setting: SettingChoice, method: str, blend: Blend
) -> ScoredSamples:
    """Read the stored scores of a few evenly spaced blocks, and blend them."""
    stored = findings.chosen_split
    spellings = [candidate.spelling for candidate in setting.setting_plan.candidates]
    best = spellings.index(findings.chosen["best_candidate"])
    other = next(index for index in np.argsort(-blend.weights).tolist() if index != best)
    blocks = stored.blocks("test")
    numbers = np.linspace(0, len(blocks) - 1, min(len(blocks), MAX_BLOCKS)).astype(int).tolist()
    realization = setting.best_phi[method]
    scores = np.concatenate([stored.read("test", realization, number) for number in numbers])
    test_rows = stored.split.rows("test")
    rows = np.concatenate([test_rows[blocks[number]] for number in numbers])
    return ScoredSamples(
        [spellings[best], spellings[other], method],
        rows,
        stored.store.labels()[rows],
        np.stack([scores[:, best], scores[:, other], blend(scores)], axis=1),
    )


def _closest_classes(scores: Floats, label: int) -> list[int]:
    """Return the true class, each method's answer and the blend's runners-up, in class order."""
    classes = [label, *scores.argmin(axis=1).tolist(), *np.argsort(scores[-1]).tolist()]
    return sorted(list(dict.fromkeys(classes))[:MAX_CLASSES])


def _examples_chart(findings: Findings, scored: ScoredSamples) -> Chart:
    """Return a row for each example and a column for each method, with bars of its residuals."""
    line = canvas.LINE_HEIGHT
    labels = class_labels(findings.summary["labels"])
    examples = {
        index: _closest_classes(scored.scores[index], scored.labels[index])
        for index in scored.examples()
    }
    used_labels = [labels[label] for classes in examples.values() for label in classes]
    # The sample's row and picture stand beside its bars or, in a narrow figure, above them.
    sample_height = line + (PICTURE_SIDE if findings.has_pictures else 0)
    bars_top, bars_left = (sample_height, 0.0) if canvas.is_narrow() else (0.0, PICTURE_SIDE + 0.2)
    left = bars_left + canvas.label_width(used_labels)
    column_width = (canvas.width() - left) / len(scored.methods)
    n_bars = max(map(len, examples.values()))
    row_height = max(bars_top + n_bars * line, sample_height) + 0.2
    titles = [
        canvas.wrapped(findings.method_labels[method], column_width - 0.08)
        for method in scored.methods
    ]
    title_height = 0.16 + canvas.text_height(titles)
    figure = canvas.new_figure(title_height + len(examples) * row_height)
    page = canvas.add_page_axes(figure)
    for column, title in enumerate(titles):
        page.text(left + column * column_width, title_height - 0.12, title, va="bottom")
    for row, (index, classes) in enumerate(examples.items()):
        top = title_height + row * row_height
        sample = scored.rows[index]
        page.hlines(top - 0.07, 0.1, canvas.width() - 0.1, canvas.FAINT, linewidth=0.8)
        page.text(0.1, top + 0.1, f"row {findings.file_row(sample)}", fontsize=7)
        if findings.has_pictures:
            picture = findings.picture(sample, findings.chosen_split.resample)
            canvas.draw_picture(page, picture, 0.1, top + line, PICTURE_SIDE)
        depths = top + bars_top + (np.arange(len(classes)) + 0.6) * line
        for depth, label in zip(depths, classes, strict=True):
            page.text(left - 0.06, depth, labels[label], ha="right", va="center_baseline")
        true = classes.index(scored.labels[index])
        for column, scores in enumerate(scored.scores[index][:, classes]):
            start = left + column * column_width
            _draw_residuals(page, start, max(column_width - 0.62, 0.1), depths, scores, true)
    caption = (
        "Each method's residuals for the classes that come closest; the shortest bar wins. The "
        "true class is blue, and a wrong answer is orange with a cross. Rows are counted from 0 "
        "in their file. The samples were picked because the blend gets them right, so they are "
        "not typical."
    )
    return canvas.as_chart("rescued", caption, figure)


def _draw_residuals(
    page: Axes, start: float, max_length: float, depths: Floats, scores: Floats, true: int
) -> None:
    """Draw a bar for each of `scores`, and mark the method's answer and the `true` class's bar."""
    lengths = scores - min(1.1 * scores.min(), 0)
    ends = start + max_length * safe_divide(lengths, lengths.max())
    answer = int(scores.argmin())
    colours = [canvas.LIGHT_GREY] * len(scores)
    colours[answer] = canvas.ORANGE
    colours[true] = canvas.BLUE
    page.hlines(depths, start, ends, colours, linewidth=8)
    for index in sorted({true, answer}):
        text = f"{scores[index]:.3g}"
        if index == answer:
            text += " ✓" if answer == true else " ✗"
        page.text(ends[index] + 0.04, depths[index], text, va="center_baseline", fontsize=7)
