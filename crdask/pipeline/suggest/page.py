"""What the page of suggestions shows: each sample, beside the labelled samples nearest to it.

`crdask.report.explanations` draws the page.
"""

from dataclasses import dataclass

import numpy as np

from crdask.arrays import Array
from crdask.inspection.suggestion.suggester import Suggestions
from crdask.pipeline.predict.explanation_page import (
    Case,
    CaseCategory,
    PageContent,
    PageSample,
    TrainingSamples,
)
from crdask.pipeline.predict.run_model import OpenedModel
from crdask.readers.samples import FileSamples

MAX_SHOWN = 500
N_NEAREST = 3  # of the guessed class


@dataclass(frozen=True, eq=False)
class SuggestedCase(Case):
    """A sample to label. Its supporters and its rival are the nearest of their classes.

    Attributes
    ----------
    is_unfamiliar
        Whether it is further from the labelled samples than they are from each other.
    """

    is_unfamiliar: bool


def suggestions_content(
    suggestions: Suggestions,
    values: Array,
    pool: FileSamples,
    opened: OpenedModel,
    image_shape: str | None,
) -> PageContent:
    """Return the page's content, whose one category has the first suggestions in their order.

    Parameters
    ----------
    suggestions
    values : (n_suggested, n_features)
        The suggested samples' values.
    pool, opened
        The data and the model.
    image_shape
        The value of `--image-shape`, if it was given.
    """
    picked, training = suggestions.samples, TrainingSamples.of(opened)
    labels = opened.model.training.labels[suggestions.labelled_rows]

    def nearest(index: int, label: int, count: int) -> tuple[PageSample, ...]:
        members = np.flatnonzero(labels == label)
        by_distance = members[np.argsort(suggestions.to_labelled[index, members], kind="stable")]
        return tuple(map(training.sample, suggestions.labelled_rows[by_distance[:count]].tolist()))

    cases = []
    for index, row in enumerate(picked.rows[:MAX_SHOWN].tolist()):
        guess, runner_up = picked.guesses[index], picked.runners_up[index]
        case = SuggestedCase(
            sample=PageSample(pool.name_of(row), training.classes[guess], values[[index]]),
            confidence=float(picked.confidence[index]),
            rejected=False,
            true_label="",
            is_stranger=False,
            supporters=nearest(index, guess, N_NEAREST),
            runner_up=training.classes[runner_up],
            rival=next(iter(nearest(index, runner_up, 1)), None),
            is_unfamiliar=bool(suggestions.is_unfamiliar[index]),
        )
        cases.append(case)
    category = CaseCategory("Samples", "the most useful first", len(picked), tuple(cases))
    return training.page(pool, image_shape, (category,))
