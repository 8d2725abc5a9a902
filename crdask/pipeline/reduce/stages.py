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
from crdask.pipeline.reduce.head_start import HeadStart
from crdask.pipeline.reduce.independence import Independence
from crdask.pipeline.reduce.results import Reduction, SettingResult, SplitResult
from crdask.pipeline.reduce.tally import (
    Tally,
    TallyInput,
    count_span,
    labelled_blocks,
    merge_spans,
    tally_of,
)
from crdask.pipeline.reduce.validation import (
    CompletedSplit,
    Fusion,
    RealizationResult,
    ValidationInput,
    add_scores,
    learn_fusion,
    learn_pooled,
    learn_realization,
    pooled_shares,
    summed_scores,
)
from crdask.store.run.store import RunStore


@dataclass(eq=False)
class _SplitLearner:
    """The maker of one split's learning tasks, which collects their results as they arrive.

    `times_right` is (n_methods, n_samples), and counts the realizations so far under which each
    method is right on each validation sample.
    """

    split: CompletedSplit
    pooled: dict[str, CrossValidatedBlend] = field(default_factory=dict)
    fusions: dict[int, Fusion] = field(default_factory=dict)
    by_realization: dict[int, RealizationResult] = field(default_factory=dict)
    times_right: Array = field(default_factory=lambda: np.zeros(1, dtype=np.int32))

    @cached_property
    def inputs(self) -> SharedArgument:
        """The `ValidationInput` of all the split's tasks."""
        return SharedArgument(ValidationInput(self.split, self.split.open().validation_samples))

    def joint_calls(self) -> Iterator[Call]:
        """Yield the calls that read several realizations: the pooled blends and the fusions."""
        for name, combiner in self.split.combiners.items():
            if combiner.weights == "pooled":
                shares = [Call(pooled_shares, self.inputs, span) for span in self.split.spans()]
                yield Call(learn_pooled, self.inputs, name, *shares)
        for count in reversed(self.split.fusion_counts):
            sums = [Call(summed_scores, self.inputs, span) for span in self.split.spans(count)]
            yield Call(learn_fusion, self.inputs, count, merged(sums, add_scores))

    def take_joint(self, learned: Fusion | dict[str, CrossValidatedBlend]) -> None:
        """Keep the result of one of the `joint_calls`."""
        if isinstance(learned, Fusion):
            self.fusions[learned.count] = learned
        else:
            self.pooled |= learned

    def realization_calls(self, head_start: HeadStart | None) -> Iterator[Call]:
        """Yield a call for each realization, which uses any blends of a `head_start`.

        The pooled blends must have arrived.
        """
        pooled = SharedArgument(self.pooled)
        for realization in self.split.realizations:
            own = head_start.take(self.split, realization) if head_start else {}
            known = SharedArgument(self.pooled | own) if own else pooled
            yield Call(learn_realization, self.inputs, realization, known)

    def take_realization(self, result: RealizationResult, is_right: Bools) -> None:
        """Keep the result of one of the `realization_calls`."""
        self.by_realization[result.realization] = result
        self.times_right = self.times_right + is_right

    @property
    def is_done(self) -> bool:
        """Whether every realization has arrived."""
        return len(self.by_realization) == len(self.split.realizations)

    def result(self) -> SplitResult:
        """Return all that was learned, in the order of the realizations."""
        split = self.split
        samples = self.inputs.value.samples
        weighted = WeightedSamples(samples.groups, sample_weights(samples.labels, split.metric))
        outcomes = Outcomes.of(self.times_right / len(self.by_realization), weighted)
        return SplitResult(
            completed=split,
            fusions=[self.fusions[count] for count in split.fusion_counts],
            by_realization=[self.by_realization[number] for number in split.realizations],
            validation_noise=ValidationNoise.of(outcomes),
        )


def learn(
    store: RunStore,
    settings: Sequence[Sequence[CompletedSplit]],
    engine: Engine,
    head_start: HeadStart | None = None,
) -> Reduction:
    """Learn every blend from the validation scores, and return a reduction with no test figures.

    Parameters
    ----------
    store
        The run's store.
    settings
        The completed splits of each setting.
    engine
        What runs the tasks.
    head_start
        Any blends that were learned while the sweep was scoring.
    """
    all_splits = [split for splits in settings for split in splits]
    learners = {split: _SplitLearner(split) for split in all_splits}
    results: dict[CompletedSplit, SplitResult] = {}

    def joint_calls() -> Iterator[tuple[_SplitLearner, Call]]:
        for learner in learners.values():
            for call in learner.joint_calls():
                yield learner, call

    def realization_calls() -> Iterator[tuple[_SplitLearner, Call]]:
        for split in all_splits:
            learner = learners[split]
            for call in learner.realization_calls(head_start):
                yield learner, call

    def take_realization(learner: _SplitLearner, learned: tuple[RealizationResult, Bools]) -> None:
        learner.take_realization(*learned)
        if learner.is_done:  # dropping the learner frees its arrays of samples
            results[learner.split] = learners.pop(learner.split).result()

    engine.each_call(joint_calls(), _SplitLearner.take_joint)
    engine.each_call(realization_calls(), take_realization)
    by_setting = [SettingResult(store, [results[split] for split in splits]) for splits in settings]
    return Reduction(store, all_splits[0].metric, by_setting)


def tally(reduction: Reduction, engine: Engine) -> None:
    """Count the test scores on `engine`, and give each split of `reduction` its `tally`."""

    def take(split: SplitResult, block_tally: Tally) -> None:
        split.tally = split.tally + block_tally if hasattr(split, "tally") else block_tally

    engine.each_call(_tally_calls(reduction), take)


def _tally_calls(reduction: Reduction) -> Iterator[tuple[SplitResult, Call]]:
    """Yield a call for each test block of each split, with that split."""
    headline_settings = [condition.chosen for condition in reduction.conditions]
    # The training sizes of one holdout share their buckets, so that their outcomes can be paired.
    by_gap: dict[int | None, list[SettingResult]] = {}
    for setting in reduction.settings:
        by_gap.setdefault(setting.setting_plan.split.recipe.gap, []).append(setting)
    for settings in by_gap.values():
        independence = Independence(reduction.store, settings[0].setting_plan, reduction.metric)
        splits = {
            (setting.setting_plan.split.key, split.resample): split
            for setting in settings
            for split in setting.splits
        }
        buckets = independence.buckets(split.stored for split in splits.values())
        for setting in settings:
            confusion_method = setting.choice if setting in headline_settings else None
            for split, weights in zip(setting.splits, setting.label_weights, strict=True):
                fusions = {fusion.count: fusion.blends for fusion in split.fusions}
                inputs = TallyInput(split.completed, fusions, confusion_method, independence.strata)
                for call in _block_calls(split, SharedArgument(inputs), weights, buckets):
                    yield split, call


def _block_calls(
    split: SplitResult, inputs: SharedArgument, weights: Floats, buckets: Ints
) -> Iterator[Call]:
    """Yield a call for each of a split's test blocks, which returns the block's `Tally`."""
    blends = [result.blends for result in split.by_realization]
    spans = [(span.start, SharedArgument(blends[span])) for span in split.completed.spans()]
    for block in map(SharedArgument, labelled_blocks(split.stored, weights, buckets)):
        counts = [Call(count_span, inputs, block, *span) for span in spans]
        yield Call(tally_of, inputs, block, merged(counts, merge_spans, inputs, block))
