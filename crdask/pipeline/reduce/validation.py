"""The reducer's first half: weights, from validation scores alone."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from crdask.arrays import Bools, Floats, batches, evenly_spaced
from crdask.combine.base import Combiner, CrossValidatedBlend
from crdask.combine.blend import Blend, Metric, ValidationScores, sample_weights, winners
from crdask.combine.boosting import CRBoost
from crdask.combine.croc import GRID, grid_counts, pairs_of
from crdask.data.random_streams import random_stream
from crdask.parallel.workers import Handle
from crdask.splitting.splits import max_validation_rows
from crdask.store.run.plan import SettingPlan
from crdask.store.run.split_scores import SplitScores, ValidationSamples
from crdask.store.run.store import RunStore

SPREAD_ROWS = 200
SPAN_READS = 256  # chunks of one block that one task reads: up to 128 MB
METRICS: tuple[Metric, ...] = ("accuracy", "balanced")


@dataclass(frozen=True, eq=False)
class CompletedSplit:
    """The finished realizations of one setting on one split, with the combiners to learn."""

    store: Handle[RunStore]
    setting_plan: SettingPlan
    resample: int
    realizations: tuple[int, ...]
    combiners: dict[str, Combiner]
    metric: Metric

    def open(self) -> SplitScores:
        return SplitScores(self.store.open(), self.setting_plan, self.resample)

    @property
    def methods(self) -> list[str]:
        """From the simplest: the candidates, then the combiners."""
        return [*(entry.spelling for entry in self.setting_plan.candidates), *self.combiners]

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

    def spans(self, count: int | None = None) -> list[slice]:
        """The places of the first so many realizations, cut for tasks.

        The cuts ignore the number of workers, so that sums are always taken in the same order.
        """
        return list(
            batches(
                count or len(self.realizations), SPAN_READS // len(self.setting_plan.candidates)
            )
        )


@dataclass(frozen=True, eq=False)
class Validating:
    """A split with its validation samples' labels, which its tasks then need not read."""

    finished: CompletedSplit
    samples: ValidationSamples

    def validation_scores(self, realizations: Iterable[int]) -> Iterator[ValidationScores]:
        stored = self.finished.open()
        for realization in realizations:
            scores = stored.read_rows("validation", realization, self.samples.numbers)
            yield self.samples.scored(scores, self.finished.metric)


def right_answers(
    validation_scores: ValidationScores, learned: Sequence[CrossValidatedBlend]
) -> Bools:
    """(n_methods, n_samples): the candidates' and then, cross-validated, the combiners'."""
    combined = [each.held_out_predictions(validation_scores) for each in learned]
    return np.asarray(
        np.vstack([winners(validation_scores.scores), *combined]) == validation_scores.labels
    )


def accuracies(right: Bools, validation_scores: ValidationScores) -> Floats:
    """(n_methods, 2), by METRICS."""
    if not len(validation_scores.labels):
        return np.full((len(right), len(METRICS)), np.nan)
    weights = np.column_stack(
        [sample_weights(validation_scores.labels, metric) for metric in METRICS]
    )
    return np.asarray(right @ weights)


def pooled_shares(validating: Validating, span: slice) -> list[ValidationScores]:
    """A bounded share of each realization's samples, taking each sample about equally often."""
    realizations, n_rows = validating.finished.realizations, len(validating.samples.labels)
    most = max_validation_rows(validating.finished.store.shared.identity.n_classes)
    share, order = (
        min(max(most // len(realizations), 1), n_rows),
        random_stream(0, "pool").permutation(n_rows),
    )
    return [
        validation_scores.where(np.roll(order, -place * share)[:share])
        for place, validation_scores in enumerate(
            validating.validation_scores(realizations[span]), span.start
        )
    ]


def learn_pooled(
    validating: Validating, name: str, *spans: list[ValidationScores]
) -> dict[str, CrossValidatedBlend]:
    finished, validation_scores = (
        validating.finished,
        ValidationScores.pooled([e for span in spans for e in span]),
    )
    return {
        name: finished.combiners[name].cross_validate(
            validation_scores, finished.setting_plan.members
        )
    }


@dataclass(frozen=True, eq=False)
class Fusion:
    """What was learned from the mean scores of `count` realizations."""

    count: int
    blends: list[Blend]
    validation: Floats


def added(*scores: Floats) -> Floats:
    return sum(scores, np.zeros(1))


def summed_scores(validating: Validating, span: slice) -> Floats:
    found = validating.validation_scores(validating.finished.realizations[span])
    return sum((validation_scores.scores for validation_scores in found), np.zeros(1))


def learn_fusion(validating: Validating, count: int, total: Floats) -> Fusion:
    finished = validating.finished
    validation_scores = validating.samples.scored(total / count, finished.metric)
    learned = [
        c.cross_validate(validation_scores, finished.setting_plan.members)
        for c in finished.fusing.values()
    ]
    validation = accuracies(right_answers(validation_scores, learned), validation_scores)
    return Fusion(count, [each.blend for each in learned], validation)


@dataclass(frozen=True, eq=False)
class Validated:
    """What was learned from one realization's validation scores.

    blends : one for each combiner.
    spreads : (n_candidates,), how far a candidate's scores typically lie apart within a sample.
    validation : (n_methods, 2), by METRICS.
    paths : (n_pairs, 101), the accuracy along each CROC path.
    progress : for each boosting combiner, its (round, error, bound); for one realization only.
    """

    realization: int
    blends: list[Blend]
    spreads: Floats
    validation: Floats
    paths: Floats
    progress: dict[str, list[tuple[int, float, float]]]


def learn_realization(
    validating: Validating, realization: int, pooled: dict[str, CrossValidatedBlend]
) -> tuple[Validated, Bools]:
    """`pooled` has the split's pooled blends. Also returns where each method is right."""
    finished, (validation_scores,) = (
        validating.finished,
        validating.validation_scores([realization]),
    )
    members, traced = finished.setting_plan.members, realization == finished.realizations[0]
    learned = [
        pooled[name] if name in pooled else combiner.cross_validate(validation_scores, members)
        for name, combiner in finished.combiners.items()
    ]
    pairs, n_rows = pairs_of(members), len(validation_scores.labels)
    paths = np.full((len(pairs), len(GRID)), np.nan)
    if n_rows and len(pairs):
        paths = grid_counts(validation_scores.scores, validation_scores.labels, pairs) / n_rows
    progress = {
        name: combiner.progress(validation_scores, members)
        for name, combiner in finished.combiners.items()
        if traced and isinstance(combiner, CRBoost) and name not in pooled
    }
    right, blends = right_answers(validation_scores, learned), [each.blend for each in learned]
    some = validation_scores.scores[evenly_spaced(n_rows, SPREAD_ROWS)].astype(float)
    spreads = some.std(axis=2).mean(axis=0) if n_rows else np.ones(len(members))
    validation = accuracies(right, validation_scores)
    return Validated(realization, blends, spreads, validation, paths, progress), right
