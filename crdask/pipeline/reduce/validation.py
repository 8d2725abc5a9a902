"""The reducer's first half: weights, from validation scores alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from crdask.arrays import Bools, Floats
from crdask.combine.base import Combiner, Learned
from crdask.combine.blend import Blend, Evidence, Metric, sample_weights, winners
from crdask.combine.boosting import CRBoost
from crdask.combine.croc import GRID, grid_counts, pairs_of
from crdask.methods.kernels import evenly
from crdask.model.splits import max_evidence_rows
from crdask.model.streams import stream
from crdask.pipeline.execution.workers import Handle
from crdask.store.plan import Cell
from crdask.store.run import RunStore
from crdask.store.split_scores import SplitScores

SPREAD_ROWS = 200
METRICS: tuple[Metric, ...] = ("accuracy", "balanced")


@dataclass(frozen=True, eq=False)
class Finished:
    """The finished realizations of one setting on one split, with the combiners to learn."""

    store: Handle[RunStore]
    cell: Cell
    resample: int
    realizations: tuple[int, ...]
    combiners: dict[str, Combiner]
    metric: Metric

    def open(self) -> SplitScores:
        return SplitScores(self.store.open(), self.cell, self.resample)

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
        return self.open().evidence(self.realizations, self.metric)


def right_answers(evidence: Evidence, learned: Sequence[Learned]) -> Bools:
    """(n_methods, n_samples): the candidates' and then, cross-validated, the combiners'."""
    combined = [each.held_out_predictions(evidence) for each in learned]
    return np.asarray(np.vstack([winners(evidence.scores), *combined]) == evidence.labels)


def accuracies(right: Bools, evidence: Evidence) -> Floats:
    """(n_methods, 2), by METRICS."""
    if not len(evidence.labels):
        return np.full((len(right), len(METRICS)), np.nan)
    weights = np.column_stack([sample_weights(evidence.labels, metric) for metric in METRICS])
    return np.asarray(right @ weights)


def pooled_evidence(finished: Finished) -> Evidence:
    """A bounded share of every realization's samples, taking each sample about equally often."""
    parts, count = [], len(finished.realizations)
    for place, evidence in enumerate(finished.evidence()):
        n_rows = len(evidence.labels)
        share = min(max(max_evidence_rows(evidence.scores.shape[2]) // count, 1), n_rows)
        turn = np.roll(stream(0, "pool").permutation(n_rows), -place * share)
        parts.append(evidence.where(turn[:share]))
    return Evidence.pooled(parts)


@dataclass(frozen=True, eq=False)
class Fusion:
    """What was learned from the mean scores of `count` realizations."""

    count: int
    blends: list[Blend]
    validation: Floats


def learn_pooled(finished: Finished) -> dict[str, Learned]:
    pooled = {name: c for name, c in finished.combiners.items() if c.weights == "pooled"}
    if not pooled:
        return {}
    evidence = pooled_evidence(finished)
    return {name: c.cross_validate(evidence, finished.cell.members) for name, c in pooled.items()}


def learn_fusions(finished: Finished) -> list[Fusion]:
    fusions, counts, members = [], finished.ladder, finished.cell.members
    fused = finished.open().fused_evidence(finished.realizations, finished.metric, counts)
    for count, evidence in zip(counts, fused, strict=False):
        learned = [c.cross_validate(evidence, members) for c in finished.fusing.values()]
        validation = accuracies(right_answers(evidence, learned), evidence)
        fusions.append(Fusion(count, [each.blend for each in learned], validation))
    return fusions


@dataclass(frozen=True, eq=False)
class Validated:
    """What was learned from one realization's validation scores.

    blends : one for each combiner.
    spreads : (n_candidates,), how far a candidate's scores typically lie apart within a sample.
    validation : (n_methods, 2), by METRICS.
    paths : (n_pairs, 101), the accuracy along each CROC path.
    progress : for each boosting combiner, its (round, error, bound); for one realization only.
    """

    blends: list[Blend]
    spreads: Floats
    validation: Floats
    paths: Floats
    progress: dict[str, list[tuple[int, float, float]]]


@dataclass(frozen=True, eq=False)
class LearningTask:
    """One realization, with the pooled blends of its split."""

    finished: Finished
    realization: int
    pooled: dict[str, Learned]

    @property
    def traced(self) -> bool:
        """Whether boosting's rounds are wanted."""
        return self.realization == self.finished.realizations[0]


def learn_realization(task: LearningTask) -> tuple[Validated, Bools]:
    """Also returns where each method is right."""
    finished, pooled, members = task.finished, task.pooled, task.finished.cell.members
    (evidence,) = finished.open().evidence([task.realization], finished.metric)
    learned = [
        pooled[name] if name in pooled else combiner.cross_validate(evidence, members)
        for name, combiner in finished.combiners.items()
    ]
    pairs, n_rows = pairs_of(members), len(evidence.labels)
    paths = np.full((len(pairs), len(GRID)), np.nan)
    if n_rows and len(pairs):
        paths = grid_counts(evidence.scores, evidence.labels, pairs) / n_rows
    progress = {
        name: combiner.progress(evidence, members)
        for name, combiner in finished.combiners.items()
        if task.traced and isinstance(combiner, CRBoost) and name not in pooled
    }
    right, blends = right_answers(evidence, learned), [each.blend for each in learned]
    some = evidence.scores[evenly(n_rows, SPREAD_ROWS)].astype(float)
    spreads = some.std(axis=2).mean(axis=0) if n_rows else np.ones(len(members))
    return Validated(blends, spreads, accuracies(right, evidence), paths, progress), right
