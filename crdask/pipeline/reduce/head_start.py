"""Blends that are learned while a sweep is still scoring.

Learning is mostly Python, which threads can only run one at a time, whereas scoring is mostly
compiled. Side by side, they keep every core busy.
"""

from collections.abc import Callable
from functools import partial

from crdask.combine.base import CrossValidatedBlend
from crdask.combine.registry import combiners_for
from crdask.config.options import ReduceOptions
from crdask.parallel.workers import Handle
from crdask.pipeline.reduce.validation import CompletedSplit, ValidationInput
from crdask.store.chunks import Unreadable
from crdask.store.run.plan import Plan, SettingPlan
from crdask.store.run.store import RunStore

Blends = dict[str, CrossValidatedBlend]


class HeadStart:
    """The blends of single realizations, which tasks on the driver's own threads have learned.

    The reducer would learn the same blends from the stored scores. It does learn any that are
    missing here, such as those of a setting in which a candidate failed.

    Parameters
    ----------
    store, plan
        The run's store, and what the sweep computes.
    options
        The reducer's options, which name the combiners and the metric.
    """

    def __init__(self, store: RunStore, plan: Plan, options: ReduceOptions) -> None:
        self._store = store
        self._options = options
        self._planned = set(map(self._arrays_of, plan.setting_plans))
        self._blends: dict[tuple[tuple[str, ...], int, int], Blends] = {}

    def learner(self, setting_plan: SettingPlan, resample: int) -> Callable[[int], None] | None:
        """Return a function that learns the blends of one realization in this `resample`.

        Call the function once that realization's validation scores are stored. Return None if the
        `setting_plan` has only some of its setting's candidates.
        """
        if self._arrays_of(setting_plan) not in self._planned:
            return None
        members, n_realizations = setting_plan.members, setting_plan.n_realizations
        combiners = combiners_for(members, self._options.combiner, n_realizations)
        metric = self._options.metric
        split = CompletedSplit(Handle(self._store), setting_plan, resample, (), combiners, metric)
        return partial(self._learn, ValidationInput(split, split.open().validation_samples))

    def take(self, split: CompletedSplit, realization: int) -> Blends:
        """Return, by combiner, any blends of one `realization` of a `split`, and forget them."""
        key = self._arrays_of(split.setting_plan), split.resample, realization
        return self._blends.pop(key, {})

    def _learn(self, inputs: ValidationInput, realization: int) -> None:
        split = inputs.split
        try:
            (validation,) = inputs.read_scores([realization])
        except Unreadable:  # a candidate has failed
            return
        self._blends[self._arrays_of(split.setting_plan), split.resample, realization] = {
            name: combiner.cross_validate(validation, split.setting_plan.members)
            for name, combiner in split.combiners.items()
            if combiner.weights == "own"
        }

    def _arrays_of(self, setting_plan: SettingPlan) -> tuple[str, ...]:
        """Return the paths of a setting's validation scores, which are hashes of their inputs."""
        return tuple(array.path for array in setting_plan.arrays(self._store, "validation"))
