"""Choosing what the page of explanations shows: some new samples and their training samples.

`crdask.report.explanations` draws the page.
"""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from math import prod
from typing import Any

import numpy as np

from crdask.arrays import Array, Bools, Floats, Ints, Texts, evenly_spaced
from crdask.config.options import PredictJob
from crdask.data.kinds import kind_of
from crdask.data.schema import Schema
from crdask.data.sparse import as_format
from crdask.inspection.explanation import NO_SAMPLE, Explanation, sample_names
from crdask.inspection.reconstruction import Reconstructor, ignores_damage
from crdask.model.model import Model
from crdask.outputs.predictions import EXPLAINING, Predictions
from crdask.pipeline.predict.accuracy import outcomes
from crdask.pipeline.predict.run_model import OpenedModel
from crdask.readers.options import parse_shape
from crdask.readers.samples import FileSamples

MAX_CASES = 60
MAX_CASES_PER_CATEGORY = 10
# A page's scales come from some training rows, which hold about so many values in all.
REFERENCE_CELLS = 2**22
REFERENCE_ROWS = (64, 2048)  # the fewest and the most
# Under a robust method, an image seems damaged if this share of its pixels is ignored.
MIN_IGNORED_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class PageSample:
    """A new sample or a training sample, as the page shows it.

    Attributes
    ----------
    name
        Its ID or, if it has none, its position in its file.
    label
        The predicted class of a new sample, or the true class of a training sample.
    values : (1, n_features)
        Sparse if the model's samples are.
    weight
        A supporting training sample's share of the evidence for its class.
    """

    name: str
    label: str
    values: Array
    weight: float | None = None


@dataclass(frozen=True, eq=False)
class RestoredSample:
    """A damaged image as its predicted class reconstructs it.

    Attributes
    ----------
    values : (1, n_features)
    mask : (height, width)
        How far each pixel was ignored, from 0 to 1.
    ignored_share
        The share of the pixels that were more ignored than not.
    """

    values: Floats
    mask: Floats
    ignored_share: float


@dataclass(frozen=True, eq=False)
class Case:
    """A new sample and its explanation.

    Attributes
    ----------
    true_label
        Empty if the sample has no true label.
    is_stranger
        Whether the true label is none of the model's classes.
    supporters
        The training samples of the predicted class that have the most weight.
    runner_up
        The class that came second.
    rival
        The heaviest training sample of the class `runner_up`, if any has weight.
    seems_damaged
        Whether the blend took the sample for damaged, or a robust method ignores much of it.
    restored
        The reconstruction of an image that seems damaged.
    """

    sample: PageSample
    confidence: float
    rejected: bool
    true_label: str
    is_stranger: bool
    supporters: tuple[PageSample, ...]
    runner_up: str
    rival: PageSample | None
    _: KW_ONLY
    seems_damaged: bool = False
    restored: RestoredSample | None = None

    @property
    def training_samples(self) -> tuple[PageSample, ...]:
        """The supporters, and then the rival."""
        return (*self.supporters, self.rival) if self.rival else self.supporters


@dataclass(frozen=True, eq=False)
class CaseCategory:
    """A part of the page, such as the samples that were labelled wrongly.

    Attributes
    ----------
    rule
        A phrase that says how the cases were picked.
    n_samples
        How many samples belong to the category, shown or not.
    """

    title: str
    rule: str
    n_samples: int
    cases: tuple[Case, ...]


@dataclass(frozen=True, eq=False)
class PageContent:
    """Everything that the page of explanations shows.

    Attributes
    ----------
    source
        The name of the new data.
    model
        The model's description.
    n_samples
        How many samples the new data has.
    schema
        What the features of the page's samples are.
    requested_shape
        The lengths that `--image-shape` gave, if any.
    reference : (n_rows, n_features)
        Rows from all over the training data, which set the scales of the drawings.
    ignores_damage
        Whether the model gives weight to a method that sets damaged features aside.
    """

    source: str
    model: str
    n_samples: int
    schema: Schema
    requested_shape: tuple[int, ...]
    reference: Array
    categories: tuple[CaseCategory, ...]
    ignores_damage: bool = False

    @property
    def cases(self) -> list[Case]:
        """The cases of all categories."""
        return [case for category in self.categories for case in category.cases]


def page_content(
    predictions: Predictions,
    samples: FileSamples,
    opened: OpenedModel,
    job: PredictJob,
    explain: Callable[[int], Explanation] | None,
) -> PageContent:
    """Return the samples that the page shows, with their explanations.

    Parameters
    ----------
    predictions
        The finished predictions for all of `samples`.
    samples
        The new data.
    opened
        The model that made the predictions.
    job
        Says whether the new samples are measurements, and gives `--image-shape`.
    explain
        Explains one row of the new data. It is None if the predictions hold the explanations.
    """
    picks = _pick_rows(predictions, samples.labels)
    rows = np.sort(np.concatenate([pick.rows for pick in picks]))
    training = TrainingSamples.of(opened, job.measured)
    cases = {}
    for row, values, prediction in _read_rows(predictions, samples, rows):
        if explain:
            prediction |= {name: column[0] for name, column in vars(explain(row)).items()}
        cases[row] = _case(samples, row, values, prediction, training)
    if shape := _image_shape(training, parse_shape(job.image_shape)):
        cases |= _restored_cases(cases, training, shape)
    categories = []
    for pick in picks:
        if len(pick.rows):
            picked_cases = tuple(cases[row] for row in pick.rows.tolist())
            categories.append(CaseCategory(pick.title, pick.rule, pick.n_samples, picked_cases))
    return training.page(samples, job.image_shape, tuple(categories))


@dataclass(frozen=True, eq=False)
class _PickedRows:
    """A `CaseCategory` whose samples have not been read yet."""

    title: str
    rule: str
    n_samples: int
    rows: Ints


def _pick_rows(predictions: Predictions, true_labels: Texts | None) -> list[_PickedRows]:
    """Return the rows to show, by category. No row is in two categories."""
    n_labelled = predictions.n_samples - predictions.n_unlabelled()
    picks = _pick_notable(predictions, true_labels) if n_labelled > MAX_CASES else []
    taken = np.array([row for pick in picks for row in pick.rows], dtype=int)
    n_left = n_labelled - len(taken)
    others = _pick_evenly(predictions, taken, n_left)
    if len(taken):
        return [*picks, _PickedRows("Others", "evenly spaced in the data", n_left, others)]
    return [_PickedRows("Samples", "in the data's order", n_left, others)]


def _pick_evenly(predictions: Predictions, taken: Ints, n_left: int) -> Ints:
    """Return enough evenly spaced rows to fill the page, of the `n_left` that are not `taken`."""
    n_wanted = min(n_left, MAX_CASES - len(taken))
    ranks = np.linspace(0, n_left - 1, n_wanted).round().astype(int)
    picked = []
    for block, masks in outcomes(predictions, None):
        left = np.setdiff1d(np.flatnonzero(masks["labelled"]) + block.start, taken)
        picked.append(left[ranks[(ranks >= 0) & (ranks < len(left))]])
        ranks -= len(left)
    return np.concatenate(picked)


def _pick_notable(predictions: Predictions, true_labels: Texts | None) -> list[_PickedRows]:
    """Return the first few rows of each of `_notable_categories`, reading a block at a time."""
    counts: dict[tuple[str, str], int] = {}
    leaders: dict[tuple[str, str], list[tuple[float, int]]] = {}
    for block, columns in outcomes(predictions, true_labels, "confidence"):
        for category, (mask, keys) in _notable_categories(columns).items():
            members = np.flatnonzero(mask)
            counts[category] = counts.get(category, 0) + len(members)
            first = members[np.argsort(keys[members], kind="stable")[:MAX_CASES_PER_CATEGORY]]
            entrants = zip(keys[first].tolist(), (first + block.start).tolist(), strict=True)
            ranked = sorted([*leaders.get(category, []), *entrants])
            leaders[category] = ranked[:MAX_CASES_PER_CATEGORY]
    return [
        _PickedRows(*category, counts[category], np.array([row for _, row in ranked], dtype=int))
        for category, ranked in leaders.items()
    ]


def _notable_categories(columns: dict[str, Array]) -> dict[tuple[str, str], tuple[Bools, Array]]:
    """Return, by title and rule, a mask of each category's samples and the key that sorts them."""
    confidence = columns["confidence"]
    accepted = ~columns["rejected"] & columns["labelled"]
    rejected = columns["rejected"] & columns["labelled"]
    wrong = columns["known"] & ~columns["correct"] & accepted
    strangers = columns["strangers_accepted"]
    others = accepted & ~wrong & ~strangers
    damaged = columns["damaged"]
    return {
        ("Wrong", "the most confident first"): (wrong, -confidence),
        ("Strangers given a label", "the most confident first"): (strangers, -confidence),
        ("Rejected", "the most confident first"): (rejected, -confidence),
        ("Seemingly damaged", "the least confident first"): (others & damaged, confidence),
        ("Least confident", "the least confident first"): (others & ~damaged, confidence),
    }


@dataclass(frozen=True, eq=False)
class TrainingSamples:
    """A model's training samples in the form of the new ones: whole, or else `measured`."""

    model: Model
    description: str
    classes: list[str]
    names: Array
    measured: bool

    @classmethod
    def of(cls, opened: OpenedModel, measured: bool = False) -> "TrainingSamples":
        """Return the samples of the `opened` model or, if `measured`, their measurements."""
        model, metadata = opened.model, opened.source.metadata
        names = sample_names(model.training)
        return cls(model, metadata.description, metadata.classes, names, measured)

    def page(
        self, samples: FileSamples, image_shape: str | None, categories: tuple[CaseCategory, ...]
    ) -> PageContent:
        """Return the content of a page whose drawings take their scales from these samples.

        Parameters
        ----------
        samples
            The data that the page is about.
        image_shape
            The value of `--image-shape`, if it was given.
        categories
            The page's parts.
        """
        schema = samples.schema if self.measured else self.model.training.schema
        n_reference_rows = int(np.clip(REFERENCE_CELLS // schema.n_features, *REFERENCE_ROWS))
        return PageContent(
            source=samples.source,
            model=self.description,
            n_samples=len(samples),
            schema=schema,
            requested_shape=parse_shape(image_shape),
            reference=self.values(evenly_spaced(len(self.names), n_reference_rows)),
            categories=categories,
            ignores_damage=ignores_damage(self.model),
        )

    def values(self, indices: Ints) -> Array:
        """Return the samples at `indices`, or their measurements: (len(indices), n_features)."""
        rows = self.model.training.values[indices]
        if not self.measured:
            return rows
        return np.hstack([fitted.sensor(rows) for fitted in self.model.views[0].fit()])

    def sample(self, index: int, weight: float | None = None) -> PageSample:
        """Return the training sample at `index` with its name, its label and any `weight`."""
        has_ids = self.names.dtype.kind == "U"
        name = str(self.names[index]) if has_ids else f"row {self.names[index]}"
        label = self.classes[self.model.training.labels[index]]
        return PageSample(name, label, self.values(np.array([index])), weight)


def _read_rows(
    predictions: Predictions, samples: FileSamples, rows: Ints
) -> Iterator[tuple[int, Array, dict[str, Any]]]:
    """Yield each row with its values and its stored prediction, reading once for each block."""
    for block, columns in outcomes(predictions, samples.labels, "confidence", *EXPLAINING):
        block_rows = rows[(rows >= block.start) & (rows < block.stop)].tolist()
        if not block_rows:
            continue
        values = samples.values[block_rows[0] : block_rows[-1] + 1]
        for row in block_rows:
            prediction = {name: column[row - block.start] for name, column in columns.items()}
            yield row, values[[row - block_rows[0]]], prediction


def _case(
    samples: FileSamples,
    row: int,
    values: Array,
    prediction: dict[str, Any],
    training: TrainingSamples,
) -> Case:
    """Return the case of one row, from what `_read_rows` yields."""
    values = as_format(values, training.model.training.schema.sparse and not training.measured)
    indices, weights, runner_up, rival = (prediction[name].tolist() for name in EXPLAINING)
    supporters = [
        training.sample(index, weight)
        for index, weight in zip(indices, weights, strict=True)
        if index != NO_SAMPLE
    ]
    label = training.classes[prediction["class_index"]]
    return Case(
        sample=PageSample(samples.name_of(row), label, values),
        confidence=float(prediction["confidence"]),
        rejected=bool(prediction["rejected"]),
        true_label="" if samples.labels is None else str(samples.labels[row]),
        is_stranger=bool(prediction["strangers"]),
        supporters=tuple(supporters),
        runner_up=training.classes[runner_up],
        rival=None if rival == NO_SAMPLE else training.sample(rival),
        seems_damaged=bool(prediction["damaged"]),
    )


def _image_shape(
    training: TrainingSamples, requested_shape: tuple[int, ...]
) -> tuple[int, ...] | None:
    """Return the shape in which the page draws the samples, if they are whole, dense images."""
    schema = training.model.training.schema
    if training.measured or schema.sparse:
        return None
    if requested_shape and prod(requested_shape) == schema.n_features:
        return requested_shape
    kind = kind_of(schema)
    return kind.geometry if kind.can_be_occluded else None


def _restored_cases(
    cases: dict[int, Case], training: TrainingSamples, shape: tuple[int, ...]
) -> dict[int, Case]:
    """Return those `cases` whose images seem damaged, by row, with their reconstructions."""
    is_robust = ignores_damage(training.model)
    rows = [row for row, case in cases.items() if case.seems_damaged or is_robust]
    if not rows:
        return {}
    values = np.vstack([cases[row].sample.values for row in rows])
    classes = np.array([training.classes.index(cases[row].sample.label) for row in rows])
    found = Reconstructor.of(training.model.training, shape)(values, classes)
    restored_cases = {}
    for row, image, mask, share in zip(rows, *found, found.ignored_shares.tolist(), strict=True):
        if cases[row].seems_damaged or share >= MIN_IGNORED_SHARE:
            restored = RestoredSample(image.reshape(1, -1), mask, share)
            restored_cases[row] = replace(cases[row], seems_damaged=True, restored=restored)
    return restored_cases
