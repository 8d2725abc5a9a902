"""Running the reducer's two halves on Dask. Every choice is made before a test score is read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from crdask.arrays import Array, Bools, Floats, Ints
from crdask.combine.base import CrossValidatedBlend
from crdask.combine.blend import sample_weights
from crdask.combine.choosing import ValidationNoise
from crdask.combine.design import Outcomes, WeightedSamples
from crdask.parallel.calls import Call, SharedArgument, merged
from crdask.parallel.engine import Engine
from crdask.pipeline.reduce.independence import Independence
from crdask.pipeline.reduce.results import Reduction, SettingResult, SplitResult
from crdask.pipeline.reduce.tally import (
    Tally,
    Tallying,
    count_span,
    labelled_blocks,
    merge_spans,
    tally_of,
)
from crdask.pipeline.reduce.validation import (
    CompletedSplit,
    Fusion,
    Validated,
    Validating,
    added,
    learn_fusion,
    learn_pooled,
    learn_realization,
    pooled_shares,
    summed_scores,
)
from crdask.store.run.store import RunStore


@dataclass(eq=False)
class _Learning:
    """What one split has learned so far, and how often each method was right on each sample."""

    finished: CompletedSplit
    pooled: dict[str, CrossValidatedBlend] = field(default_factory=dict)
    fusions: dict[int, Fusion] = field(default_factory=dict)
    validated: dict[int, Validated] = field(default_factory=dict)
    times_right: Array = field(default_factory=lambda: np.zeros(1, dtype=np.int32))

    @cached_property
    def validating(self) -> SharedArgument:
        return SharedArgument(Validating(self.finished, self.finished.open().validation_samples))

    def across_realizations(self) -> Iterator[Call]:
        """The pooled weights, which every realization needs first; and beside them, the fusions."""
        finished = self.finished
        for name, combiner in finished.combiners.items():
            if combiner.weights == "pooled":
                parts = [Call(pooled_shares, self.validating, span) for span in finished.spans()]
                yield Call(learn_pooled, self.validating, name, *parts)
        for count in reversed(finished.ladder):
            parts = [Call(summed_scores, self.validating, span) for span in finished.spans(count)]
            yield Call(learn_fusion, self.validating, count, merged(parts, added))

    def take_across(self, learned: Fusion | dict[str, CrossValidatedBlend]) -> None:
        if isinstance(learned, Fusion):
            self.fusions[learned.count] = learned
        else:
            self.pooled |= learned

    def by_realization(self) -> Iterator[Call]:
        pooled = SharedArgument(self.pooled)
        for number in self.finished.realizations:
            yield Call(learn_realization, self.validating, number, pooled)

    def result(self) -> SplitResult:
        finished, samples = self.finished, self.validating.value.samples
        weighted = WeightedSamples(samples.groups, sample_weights(samples.labels, finished.metric))
        noise = ValidationNoise.of(Outcomes.of(self.times_right / len(self.validated), weighted))
        fusions = [self.fusions[count] for count in finished.ladder]
        validated = [self.validated[number] for number in finished.realizations]
        return SplitResult(finished, fusions, validated, noise)


def learn(
    store: RunStore, settings: Sequence[Sequence[CompletedSplit]], engine: Engine
) -> Reduction:
    """`settings` has, for each setting, its finished splits."""
    flat = [finished for setting in settings for finished in setting]
    learning = {finished: _Learning(finished) for finished in flat}
    results: dict[CompletedSplit, SplitResult] = {}

    def take(so_far: _Learning, learned: tuple[Validated, Bools]) -> None:
        so_far.validated[learned[0].realization] = learned[0]
        so_far.times_right = so_far.times_right + learned[1]
        if len(so_far.validated) == len(so_far.finished.realizations):
            results[so_far.finished] = learning.pop(so_far.finished).result()

    across = ((each, call) for each in learning.values() for call in each.across_realizations())
    engine.each_call(across, _Learning.take_across)
    splits = map(learning.__getitem__, flat)
    engine.each_call(((each, call) for each in splits for call in each.by_realization()), take)
    by_setting = [SettingResult(store, [results[each] for each in splits]) for splits in settings]
    return Reduction(store, flat[0].metric, by_setting)


def tally(reduction: Reduction, engine: Engine) -> None:
    def take(split: SplitResult, counts: Tally) -> None:
        split.tally = split.tally + counts if hasattr(split, "tally") else counts

    headlines = [condition.chosen for condition in reduction.conditions]
    by_recipe: dict[str, list[SettingResult]] = {}
    for setting in reduction.settings:
        by_recipe.setdefault(setting.setting_plan.split.key, []).append(setting)

    def calls() -> Iterator[tuple[SplitResult, Call]]:
        for settings in by_recipe.values():
            independence = Independence(reduction.store, settings[0].setting_plan, reduction.metric)
            splits = {s.finished.resample: s for setting in settings for s in setting.splits}
            piles = independence.piles(split.stored for split in splits.values())
            for setting in settings:
                confused = setting.choice if setting in headlines else None
                for split, weights in zip(setting.splits, setting.label_weights, strict=True):
                    fusions = {fusion.count: fusion.blends for fusion in split.fusions}
                    tallying = Tallying(split.finished, fusions, confused, independence.strata)
                    for call in _tally_calls(split, SharedArgument(tallying), weights, piles):
                        yield split, call

    engine.each_call(calls(), take)


def _tally_calls(
    split: SplitResult, tallying: SharedArgument, weights: Floats, piles: Ints
) -> Iterator[Call]:
    """One for each block."""
    blends = [each.blends for each in split.validated]
    spans = [(span.start, SharedArgument(blends[span])) for span in split.finished.spans()]
    for block in map(SharedArgument, labelled_blocks(split.stored, weights, piles)):
        counts = [Call(count_span, tallying, block, *span) for span in spans]
        yield Call(tally_of, tallying, block, merged(counts, merge_spans, tallying, block))
