"""Running the reducer's two halves on Dask. Every choice is made before a test score is read."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from crdask.arrays import Array, Bools
from crdask.combine.blend import sample_weights
from crdask.combine.uncertainty import unit_covariance
from crdask.pipeline.execution.engine import Engine
from crdask.pipeline.reduce.results import Reduction, SettingResult, SplitResult
from crdask.pipeline.reduce.tally import Tally, TallyTask, summed_by, tally_block
from crdask.pipeline.reduce.validation import (
    Finished,
    Fusion,
    LearningTask,
    Validated,
    learn_fusions,
    learn_pooled,
    learn_realization,
)
from crdask.store.run import RunStore


@dataclass(eq=False)
class _Arriving:
    """One split's realizations so far, and how often each method was right on each sample."""

    fusions: list[Fusion]
    validated: dict[int, Validated] = field(default_factory=dict)
    times_right: Array = field(default_factory=lambda: np.zeros(1, dtype=np.int32))

    def result(self, finished: Finished) -> SplitResult:
        stored = finished.open()
        rows = stored.evidence_rows()
        units, members = np.unique(stored.validation_units(), return_inverse=True)
        weights = sample_weights(stored.store.labels()[rows], finished.metric)
        outcomes = np.vstack([self.times_right / len(self.validated), np.ones(len(rows))]) * weights
        by_unit = summed_by(outcomes, members, len(units))
        covariance = unit_covariance(by_unit @ by_unit.T, by_unit[:-1].sum(axis=1), len(units))
        validated = [self.validated[number] for number in finished.realizations]
        return SplitResult(finished, self.fusions, validated, units, covariance)


def learn(store: RunStore, settings: Sequence[Sequence[Finished]], engine: Engine) -> Reduction:
    """`settings` has, for each setting, its finished splits."""
    flat = [finished for setting in settings for finished in setting]
    across = [
        partial(step, finished) for finished in flat for step in (learn_pooled, learn_fusions)
    ]
    found: list[Any] = engine.map(operator.call, across)
    arriving = {each: _Arriving(fusions) for each, fusions in zip(flat, found[1::2], strict=True)}
    results: dict[Finished, SplitResult] = {}

    def take(task: LearningTask, learned: tuple[Validated, Bools]) -> None:
        finished, so_far = task.finished, arriving[task.finished]
        so_far.validated[task.realization] = learned[0]
        so_far.times_right = so_far.times_right + learned[1]
        if len(so_far.validated) == len(finished.realizations):
            results[finished] = arriving.pop(finished).result(finished)

    tasks = (
        LearningTask(finished, number, pooled)
        for finished, pooled in zip(flat, found[::2], strict=True)
        for number in finished.realizations
    )
    engine.each(learn_realization, tasks, take)
    by_setting = [SettingResult(store, [results[each] for each in splits]) for splits in settings]
    return Reduction(store, flat[0].metric, by_setting)


def tally(reduction: Reduction, engine: Engine) -> None:
    splits = {split.finished: split for setting in reduction.settings for split in setting.splits}

    def take(task: TallyTask, counts: Tally) -> None:
        split = splits[task.finished]
        if hasattr(split, "tally"):
            split.tally += counts
        else:
            split.tally = counts

    engine.each(tally_block, _tally_tasks(reduction), take)


def _tally_tasks(reduction: Reduction) -> Iterator[TallyTask]:
    headlines = [condition.chosen for condition in reduction.conditions]
    for setting in reduction.settings:
        confused = setting.choice if setting in headlines else None
        for split in setting.splits:
            finished, blends = split.finished, [each.blends for each in split.validated]
            fusions = {fusion.count: fusion.blends for fusion in split.fusions}
            for block in range(len(finished.cell.split.blocks("test", finished.resample))):
                yield TallyTask(finished, block, blends, fusions, confused)
