"""What the page of an audit shows: each doubtful sample, beside the nearest of both its classes.

`crdask.report.explanations` draws the page.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from crdask.arrays import Floats, Ints, evenly_spaced
from crdask.inspection.audit.auditor import Audit
from crdask.inspection.suggestion.embedding import Embedding
from crdask.methods.dictionary import squared_distances
from crdask.model.mappers import Mapper
from crdask.pipeline.predict.explanation_page import (
    Case,
    CaseCategory,
    PageContent,
    PageSample,
    TrainingSamples,
)
from crdask.pipeline.predict.run_model import OpenedModel
from crdask.readers.samples import FileSamples

MAX_DOUBTFUL = 200
MAX_OTHERS = 40
N_NEAREST = 3  # of each class
MAX_COMPARED = 2000  # samples of one class
MAX_CACHED_CLASSES = 16


@dataclass(frozen=True, eq=False)
class DoubtedCase(Case):
    """A training sample whose label may be wrong.

    The sample's own label is the suggested class, of which the supporters are the nearest samples.
    The runner-up is the class that it was given, and `confidence` is the probability that this is
    wrong.

    Attributes
    ----------
    rivals
        The nearest samples of the class that it was given.
    """

    rivals: tuple[PageSample, ...]

    @property
    def training_samples(self) -> tuple[PageSample, ...]:
        """The supporters, and then the rivals."""
        return (*self.supporters, *self.rivals)


def doubts_content(
    audit: Audit, opened: OpenedModel, source: str, image_shape: str | None, mapper: Mapper
) -> PageContent:
    """Return the page's content: the doubtful labels, and then a few that are less so.

    Parameters
    ----------
    audit, opened
        The verdicts, and the model that they are about.
    source
        The model's folder, as the page names it.
    image_shape
        The value of `--image-shape`, if it was given.
    mapper
        Runs the views.
    """
    training, shown = opened.model.training, TrainingSamples.of(opened)
    some = evenly_spaced(len(training), MAX_COMPARED)
    embedding = Embedding.of(opened.model.fit(mapper), some)

    @lru_cache(MAX_CACHED_CLASSES)
    def examples(label: int) -> tuple[Ints, Floats]:
        """Return the rows and coordinates of a class's samples, but not those that are in doubt."""
        rows = np.flatnonzero(training.labels == label)
        if not audit.is_doubtful[rows].all():
            rows = rows[~audit.is_doubtful[rows]]
        rows = rows[evenly_spaced(len(rows), MAX_COMPARED)]
        return rows, embedding.of_training(rows)

    def nearest(row: int, label: int) -> tuple[PageSample, ...]:
        rows, points = examples(label)
        distances = squared_distances(embedding.of_training(np.array([row])), points)[0]
        rows = rows[np.argsort(distances, kind="stable")]
        return tuple(map(shown.sample, rows[rows != row][:N_NEAREST].tolist()))

    def case(row: int) -> DoubtedCase:
        given, suggested = int(training.labels[row]), int(audit.suggested[row])
        sample = shown.sample(row)
        return DoubtedCase(
            sample=PageSample(sample.name, shown.classes[suggested], sample.values),
            confidence=float(audit.error_probability[row]),
            rejected=False,
            true_label="",
            is_stranger=False,
            supporters=nearest(row, suggested),
            runner_up=shown.classes[given],
            rival=None,
            rivals=nearest(row, given),
        )

    order = audit.worst_first
    disputed = order[(audit.suggested != training.labels)[order]]
    parts = {
        "Probably wrong": (disputed[audit.is_doubtful[disputed]], MAX_DOUBTFUL),
        "Less doubtful, though another class fits better": (
            disputed[~audit.is_doubtful[disputed]],
            MAX_OTHERS,
        ),
    }
    categories = tuple(
        CaseCategory(title, "the most doubtful first", len(rows), tuple(map(case, rows[:most])))
        for title, (rows, most) in parts.items()
        if len(rows)
    )
    samples = FileSamples(training.values, training.schema, source=source)
    return shown.page(samples, image_shape, categories)
