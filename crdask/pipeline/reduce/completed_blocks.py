"""What of a run can be reduced, and what is left out."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from crdask.combine.registry import combiners_for, parse_combiners
from crdask.config.options import ReduceOptions
from crdask.errors import InputError, unknown
from crdask.parallel.workers import Handle
from crdask.pipeline.block_status import BlockStatus, State, read_history
from crdask.pipeline.reduce.validation import CompletedSplit
from crdask.store.run.plan import SCORED, Plan

NAMED_BLOCKS = 10


def check_combiners(plan: Plan, asked: Sequence[str]) -> None:
    for spelling, combiner in parse_combiners(asked).items():
        if not any(
            combiner.chooses_from(setting_plan.members) for setting_plan in plan.setting_plans
        ):
            if combiner.view not in (
                None,
                *(e.view for setting_plan in plan.setting_plans for e in setting_plan.candidates),
            ):
                needs = f"--view {combiner.view}"
            else:
                croc = combiner.name == "croc"
                needs = "a subspace and a collaborative one" if croc else "that family"
            raise InputError(f"combiner {spelling} has no candidates to weigh; it needs {needs}")


def completed_splits(
    block_status: BlockStatus, options: ReduceOptions, warnings: list[str]
) -> Iterator[list[CompletedSplit]]:
    """For each setting, the splits and realizations of which every sound candidate is whole."""
    store, failures = block_status.store, read_history(block_status.store)["failures"]
    for place, setting_plan in enumerate(block_status.plan.setting_plans):
        failed = np.any(
            [(block_status.states[place][r] == State.FAILED).any(axis=(0, 1, 2)) for r in SCORED],
            axis=0,
        )
        for entry in (setting_plan.candidates[index] for index in np.flatnonzero(failed)):
            errors = (failures.get(setting_plan.array(store, entry, role).path) for role in SCORED)
            warnings.append(
                f"{entry.spelling} failed and is left out: {next(filter(None, errors))}"
            )
        sound = setting_plan.with_candidates(
            [setting_plan.candidates[index] for index in np.flatnonzero(~failed)]
        )
        lacking = np.any(
            [block_status.lacking(place, r)[..., ~failed].any(axis=(2, 3)) for r in SCORED], axis=0
        )
        combiners = combiners_for(sound.members, options.combiner, setting_plan.n_realizations)
        splits = [
            CompletedSplit(
                Handle(store),
                sound,
                resample,
                tuple(np.flatnonzero(~gaps).tolist()),
                combiners,
                options.metric,
            )
            for resample, gaps in enumerate(lacking)
            if not gaps.all()
        ]
        if splits and any(entry.blended for entry in sound.candidates):
            yield splits


def gaps_in(block_status: BlockStatus, settings: list[list[CompletedSplit]]) -> Iterator[str]:
    planned = sum(
        setting_plan.n_resamples * setting_plan.n_realizations
        for setting_plan in block_status.plan.setting_plans
    )
    if block_status.count(State.MISSING, State.DAMAGED):
        finished = sum(len(split.realizations) for setting in settings for split in setting)
        yield (
            f"The run is unfinished: these results are from {finished:,} of its {planned:,} "
            "realizations. Run the sweep again to finish it."
        )
    for state in (State.DAMAGED, State.MISSING):
        if count := block_status.count(state):
            keys = ", ".join(islice(block_status.keys(state), NAMED_BLOCKS))
            yield f"{count:,} {state.name.lower()}: {keys}{', ...' if count > NAMED_BLOCKS else ''}"


def check_compared(settings: list[list[CompletedSplit]], pair: Sequence[str]) -> None:
    methods = dict.fromkeys(method for setting in settings for method in setting[0].methods)
    for name in pair:
        if name not in methods:
            raise unknown("method", name, methods)
    if pair and not any(set(pair) <= set(setting[0].methods) for setting in settings):
        raise InputError(f"no setting has both {pair[0]} and {pair[1]}")
