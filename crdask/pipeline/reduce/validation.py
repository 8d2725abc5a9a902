"""The reducer's first half: weights and choices, from validation scores alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.combine.base import Combiner, Learned
from crdask.combine.blend import Blend, Evidence, Metric, sample_weights
from crdask.combine.boosting import CRBoost
from crdask.combine.croc import GRID, grid_counts, pairs_of
from crdask.model.splits import max_evidence_rows
from crdask.model.streams import stream
from crdask.pipeline.execution.workers import Ticket
from crdask.store.plan import Cell, Draw

METRICS: tuple[Metric, ...] = ("accuracy", "balanced")


@dataclass(frozen=True, eq=False)
class Topic:
    """One setting on one split, with its finished realizations and the combiners to learn."""

    ticket: Ticket
    cell: Cell
    resample: int
    realizations: tuple[int, ...]
    combiners: dict[str, Combiner]
    metric: Metric

    def open(self) -> Draw:
        return Draw(self.ticket.open(), self.cell, self.resample)

    @property
    def methods(self) -> list[str]:
        """From the simplest: the candidates, then the combiners."""
        return [*(entry.spelling for entry in self.cell.entries), *self.combiners]

    @property
    def fusing(self) -> dict[str, Combiner]:
        """The one combiner that is learned again on fused scores: the most flexible."""
        own = [item for item in self.combiners.items() if item[1].weights == "own"]
        return dict(own[-1:])

    @property
    def ladder(self) -> list[int]:
        """The numbers of realizations to fuse: 1, 2, 5, 10, 20, ... and all."""
        count = len(self.realizations)
        steps = [step * 10**power for power in range(6) for step in (1, 2, 5)]
        return [*(step for step in steps if step < count), count] if count > 1 else []

    def evidence(self) -> Iterator[Evidence]:
        """Each realization's validation scores, on the same bounded set of samples."""
        draw = self.open()
        split = draw.split()
        rows, most = split.rows("validation"), max_evidence_rows(draw.store.identity.n_classes)
        places = np.arange(len(rows))
        if len(rows) > most and not split.cross_fitted:
            places = np.sort(stream(0, "evidence").permutation(len(rows))[:most])
        labels, folds = draw.store.labels()[rows[places]], split.folds[rows[places]]
        for realization in self.realizations:
            scores = draw.read_rows("validation", realization, places)
            yield Evidence(scores, labels, folds, self.metric)


def accuracies(predictions: Ints, labels: Ints) -> Floats:
    """(n_methods, 2): accuracy and balanced accuracy, of (n_methods, n_samples) predictions."""
    if not len(labels):
        return np.full((len(predictions), len(METRICS)), np.nan)
    weights = np.column_stack([sample_weights(labels, metric) for metric in METRICS])
    return np.asarray((predictions == labels) @ weights)


def validate(evidence: Evidence, learned: Sequence[Learned]) -> Floats:
    """The accuracies of the candidates and then, cross-validated, of the combiners."""
    combined = [each.held_out_predictions(evidence) for each in learned]
    return accuracies(np.vstack([evidence.scores.argmin(axis=2).T, *combined]), evidence.labels)


def pooled_evidence(topic: Topic) -> Evidence:
    """A bounded share of every realization's samples, taking each sample about equally often."""
    parts, count = [], len(topic.realizations)
    for place, evidence in enumerate(topic.evidence()):
        n_rows = len(evidence.labels)
        share = min(max(max_evidence_rows(evidence.scores.shape[2]) // count, 1), n_rows)
        turn = np.roll(stream(0, "pool").permutation(n_rows), -place * share)
        parts.append(evidence.where(turn[:share]))
    return Evidence.pooled(parts)


def fused_evidence(topic: Topic, counts: Sequence[int]) -> Iterator[Evidence]:
    """The mean scores of the first so many realizations, for each of `counts`."""
    total: Floats = np.zeros(1)
    for count, evidence in enumerate(topic.evidence(), 1):
        total = total + evidence.scores
        if count in counts:
            yield replace(evidence, scores=total / count)


@dataclass(frozen=True, eq=False)
class Fusion:
    """What was learned from the mean scores of `count` realizations."""

    count: int
    blends: list[Blend]
    validation: Floats


def learn_pooled(topic: Topic) -> dict[str, Learned]:
    pooled = {name: c for name, c in topic.combiners.items() if c.weights == "pooled"}
    if not pooled:
        return {}
    evidence = pooled_evidence(topic)
    return {name: c.cross_validate(evidence, topic.cell.members) for name, c in pooled.items()}


def learn_fusions(topic: Topic) -> list[Fusion]:
    fusions = []
    for count, evidence in zip(topic.ladder, fused_evidence(topic, topic.ladder), strict=False):
        learned = [c.cross_validate(evidence, topic.cell.members) for c in topic.fusing.values()]
        fusions.append(Fusion(count, [each.blend for each in learned], validate(evidence, learned)))
    return fusions


@dataclass(frozen=True, eq=False)
class Lesson:
    """What one realization's validation scores taught.

    blends : one for each combiner.
    validation : (n_methods, 2), by METRICS.
    paths : (n_pairs, 101), the accuracy along each CROC path.
    progress : for each boosting combiner, its (round, error, bound); for one realization only.
    """

    blends: list[Blend]
    validation: Floats
    paths: Floats
    progress: dict[str, list[tuple[int, float, float]]]


def learn_realization(task: tuple[Topic, dict[str, Learned], bool]) -> Lesson:
    """`task` is a topic of one realization, the pooled blends, and whether to trace boosting."""
    topic, pooled, traced = task
    (evidence,), members = topic.evidence(), topic.cell.members
    learned = [
        pooled[name] if name in pooled else combiner.cross_validate(evidence, members)
        for name, combiner in topic.combiners.items()
    ]
    pairs, n_rows = pairs_of(members), len(evidence.labels)
    paths = np.full((len(pairs), len(GRID)), np.nan)
    if n_rows and len(pairs):
        paths = grid_counts(evidence.scores, evidence.labels, pairs) / n_rows
    progress = {
        name: combiner.progress(evidence, members)
        for name, combiner in topic.combiners.items()
        if traced and isinstance(combiner, CRBoost) and name not in pooled
    }
    return Lesson([each.blend for each in learned], validate(evidence, learned), paths, progress)


def best_of(validation: Floats, eligible: Sequence[int] | None = None) -> int:
    """The place of the highest validation accuracy; the first, and so simplest, of any that tie."""
    places = np.arange(len(validation)) if eligible is None else np.array(eligible)
    return int(places[np.nan_to_num(validation[places]).round(12).argmax()])
