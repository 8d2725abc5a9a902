"""The samples that the page of explanations shows, with the training samples behind them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from crdask.arrays import Array, Ints, Texts, evenly_spaced
from crdask.config.options import PredictJob
from crdask.data.schema import Schema
from crdask.data.sparse import as_format
from crdask.inspection.explanation import NO_SAMPLE, Explanation, sample_names
from crdask.model.model import Model
from crdask.outputs.predictions import EXPLAINING, Predictions
from crdask.pipeline.predict.accuracy import outcomes
from crdask.pipeline.predict.selection import OpenedModel
from crdask.readers.options import sides
from crdask.readers.samples import FileSamples

MOST_SHOWN = 60
MOST_OF_A_KIND = 10
TYPICAL_ROWS = (64, 2048)
TYPICAL_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class Sample:
    """`values` is a matrix of one row, sparse if the model's samples are."""

    name: str
    label: str
    values: Array
    weight: float | None = None


@dataclass(frozen=True, eq=False)
class Case:
    """A new sample and its explanation.

    true : "" if it has no true label.
    rival : the heaviest training sample of the class `runner_up`, if any has weight.
    """

    sample: Sample
    confidence: float
    rejected: bool
    true: str
    is_stranger: bool
    carriers: tuple[Sample, ...]
    runner_up: str
    rival: Sample | None

    @property
    def training(self) -> tuple[Sample, ...]:
        return (*self.carriers, self.rival) if self.rival else self.carriers


@dataclass(frozen=True, eq=False)
class ShownSamples:
    """Some of the `n_such` samples of one kind, and the rule that picked them."""

    title: str
    rule: str
    n_such: int
    cases: tuple[Case, ...]


@dataclass(frozen=True, eq=False)
class Shown:
    """`typical` holds rows from all over the training data."""

    source: str
    model: str
    n_samples: int
    schema: Schema
    typical: Array
    selections: tuple[ShownSamples, ...]

    @property
    def cases(self) -> list[Case]:
        return [case for selection in self.selections for case in selection.cases]


def shown_of(
    predictions: Predictions,
    samples: FileSamples,
    opened: OpenedModel,
    job: PredictJob,
    explain: Callable[[int], Explanation] | None,
) -> Shown:
    """`explain` takes a row, and stands in for explanations that are not stored."""
    picks = list(_picks(predictions, samples.labels))
    rows = np.sort(np.concatenate([chosen for _, chosen in picks]))
    known = _Known.of(opened, job.measured)
    cases = {}
    for row, values, setting_plans in _read(predictions, samples, rows):
        if explain:
            setting_plans |= {name: column[0] for name, column in vars(explain(row)).items()}
        cases[row] = _case(samples, row, values, setting_plans, known)
    schema = samples.schema if job.measured else opened.model.known.schema
    if prod(shape := sides(job.image_shape)) == schema.n_features and shape:
        schema = replace(schema, image_shape=shape)
    count = int(np.clip(TYPICAL_CELLS // schema.n_features, *TYPICAL_ROWS))
    return Shown(
        samples.source,
        opened.source.metadata.description,
        predictions.n_samples,
        schema,
        known.values(evenly_spaced(len(known.names), count)),
        tuple(
            replace(selection, cases=tuple(cases[row] for row in chosen.tolist()))
            for selection, chosen in picks
            if len(chosen)
        ),
    )


def _kinds(masks: dict[str, Array]) -> dict[tuple[str, str], tuple[Array, Array]]:
    """By title and rule, the samples of each kind, and the key whose least values are shown."""
    confidence, accepted = masks["confidence"], ~masks["rejected"] & masks["labelled"]
    wrong, strangers = masks["known"] & ~masks["correct"] & accepted, masks["strangers_accepted"]
    return {
        ("Wrong", "the most confident first"): (wrong, -confidence),
        ("Strangers given a label", "the most confident first"): (strangers, -confidence),
        ("Rejected", "the most confident first"): (
            masks["rejected"] & masks["labelled"],
            -confidence,
        ),
        ("Least confident", "the least confident first"): (
            accepted & ~wrong & ~strangers,
            confidence,
        ),
    }


def _picks(predictions: Predictions, true: Texts | None) -> Iterator[tuple[ShownSamples, Ints]]:
    """Each selection, with the rows that are to be its cases. No row is in two."""
    n_labelled, taken = predictions.n_samples - predictions.n_unlabelled(), np.empty(0, dtype=int)
    if n_labelled > MOST_SHOWN:
        for selection, chosen in _extremes(predictions, true):
            taken = np.append(taken, chosen)
            yield selection, chosen
    n_left = n_labelled - len(taken)
    ranks = np.linspace(0, n_left - 1, min(n_left, MOST_SHOWN - len(taken))).round().astype(int)
    spread = []
    for rows, masks in outcomes(predictions, None):
        left = np.setdiff1d(np.flatnonzero(masks["labelled"]) + rows.start, taken)
        spread.append(left[ranks[(ranks >= 0) & (ranks < len(left))]])
        ranks -= len(left)
    named = (
        ("Others", "evenly spaced in the data")
        if len(taken)
        else ("Samples", "in the data's order")
    )
    yield ShownSamples(*named, n_left, ()), np.concatenate(spread)


def _extremes(predictions: Predictions, true: Texts | None) -> Iterator[tuple[ShownSamples, Ints]]:
    found: dict[tuple[str, str], tuple[int, list[tuple[float, int]]]] = {}
    for rows, masks in outcomes(predictions, true, "confidence"):
        for kind, (mask, keys) in _kinds(masks).items():
            (count, best), own = found.get(kind, (0, [])), np.flatnonzero(mask)
            least = own[np.argsort(keys[own], kind="stable")[:MOST_OF_A_KIND]]
            best += zip(keys[least].tolist(), (least + rows.start).tolist(), strict=True)
            found[kind] = count + len(own), sorted(best)[:MOST_OF_A_KIND]
    for kind, (count, best) in found.items():
        yield ShownSamples(*kind, count, ()), np.array([row for _, row in best], dtype=int)


@dataclass(frozen=True, eq=False)
class _Known:
    """The training samples, as the new ones are given: whole, or `measured`."""

    model: Model
    classes: list[str]
    names: Array
    measured: bool

    @classmethod
    def of(cls, opened: OpenedModel, measured: bool) -> "_Known":
        model = opened.model
        return cls(model, opened.source.metadata.classes, sample_names(model.known), measured)

    def values(self, places: Ints) -> Array:
        rows = self.model.known.training.samples[places]
        if not self.measured:
            return rows
        return np.hstack([fitted.sensor(rows) for fitted in self.model.views[0].fit()])

    def sample(self, place: int, weight: float | None = None) -> Sample:
        name = f"{'row ' * (self.names.dtype.kind != 'U')}{self.names[place]}"
        label = self.classes[self.model.known.training.labels[place]]
        return Sample(name, label, self.values(np.array([place])), weight)


def _read(
    predictions: Predictions, samples: FileSamples, rows: Ints
) -> Iterator[tuple[int, Array, dict[str, Any]]]:
    """Each row with its values and what is stored of it. A file is read once for each block."""
    for part, columns in outcomes(predictions, samples.labels, "confidence", *EXPLAINING):
        if own := rows[(rows >= part.start) & (rows < part.stop)].tolist():
            values = samples.values[own[0] : own[-1] + 1]
        for row in own:
            setting_plans = {name: column[row - part.start] for name, column in columns.items()}
            yield row, values[[row - own[0]]], setting_plans


def _case(
    samples: FileSamples, row: int, values: Array, setting_plans: dict[str, Any], known: _Known
) -> Case:
    values = as_format(values, known.model.known.schema.sparse and not known.measured)
    places, weights, second, rival = (setting_plans[name].tolist() for name in EXPLAINING)
    carriers = (pair for pair in zip(places, weights, strict=True) if pair[0] != NO_SAMPLE)
    return Case(
        Sample(_name(samples, row), known.classes[setting_plans["class_index"]], values),
        float(setting_plans["confidence"]),
        bool(setting_plans["rejected"]),
        "" if samples.labels is None else str(samples.labels[row]),
        bool(setting_plans["strangers"]),
        tuple(known.sample(*pair) for pair in carriers),
        known.classes[second],
        None if rival == NO_SAMPLE else known.sample(rival),
    )


def _name(samples: FileSamples, row: int) -> str:
    if samples.ids is not None and samples.ids[row]:
        return str(samples.ids[row])
    if samples.cube is None:
        return f"row {row}"
    return "r{}c{}".format(*divmod(row, samples.cube.shape[1]))
