"""Which of a run's scores can be reduced, and warnings about the rest."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from crdask.arrays import Bools
from crdask.combine.registry import combiners_for
from crdask.config.options import ReduceOptions
from crdask.parallel.workers import Handle
from crdask.pipeline.block_status import BlockStatus, State, read_history
from crdask.pipeline.reduce.validation import CompletedSplit

MAX_NAMED_BLOCKS = 10


def completed_splits(
    block_status: BlockStatus, options: ReduceOptions, warnings: list[str]
) -> Iterator[list[CompletedSplit]]:
    """Yield the splits of each setting that has something to reduce.

    A candidate that failed anywhere in a setting is left out of that setting. A realization is
    complete if the store holds every block of all the other candidates.

    Parameters
    ----------
    block_status
        Which of the plan's blocks the store holds.
    options
        What gives the combiners and the metric.
    warnings
        A list that gains a sentence for each candidate that is left out.
    """
    store = block_status.store
    failures = read_history(store)["failures"]
    for index, plan in enumerate(block_status.plan.setting_plans):
        has_failed = _has_failed(block_status, index)
        candidates = []
        for candidate, failed in zip(plan.candidates, has_failed, strict=True):
            if failed:
                errors = (
                    failures.get(plan.array(store, candidate, role).path) for role in plan.roles
                )
                error = next(filter(None, errors))
                warnings.append(f"{candidate.spelling} failed and is left out: {error}")
            else:
                candidates.append(candidate)
        plan = plan.with_candidates(candidates)
        combiners = combiners_for(plan.members, options.combiner, plan.n_realizations)
        splits = []
        for resample, is_complete in enumerate(_is_complete(block_status, index, ~has_failed)):
            if realizations := tuple(np.flatnonzero(is_complete).tolist()):
                splits.append(
                    CompletedSplit(
                        Handle(store), plan, resample, realizations, combiners, options.metric
                    )
                )
        if splits and any(candidate.blended for candidate in candidates):
            yield splits


def _has_failed(block_status: BlockStatus, setting: int) -> Bools:
    """Return whether each candidate failed on any block of a setting."""
    states = block_status.states[setting]
    by_role = [(each == State.FAILED).any(axis=(0, 1, 2)) for each in states.values()]
    return np.asarray(np.any(by_role, axis=0))


def _is_complete(block_status: BlockStatus, setting: int, is_used: Bools) -> Bools:
    """Return whether the candidates that are used lack no block, as (n_splits, n_realizations)."""
    lacks_block = [
        block_status.lacking(setting, role)[..., is_used].any(axis=(2, 3))
        for role in block_status.states[setting]
    ]
    return np.asarray(~np.any(lacks_block, axis=0))


def gaps_in(block_status: BlockStatus, settings: list[list[CompletedSplit]]) -> Iterator[str]:
    """Yield warnings about the blocks that `block_status` lacks, and how much `settings` cover."""
    if block_status.count(State.MISSING, State.DAMAGED):
        plans = block_status.plan.setting_plans
        n_planned = sum(plan.n_resamples * plan.n_realizations for plan in plans)
        n_completed = sum(len(split.realizations) for splits in settings for split in splits)
        yield (
            f"The run is unfinished: these results are from {n_completed:,} of its {n_planned:,} "
            "combinations of setting, split and projection. Run the sweep again to finish it."
        )
    for state in (State.DAMAGED, State.MISSING):
        if count := block_status.count(state):
            keys = ", ".join(islice(block_status.keys(state), MAX_NAMED_BLOCKS))
            if count > MAX_NAMED_BLOCKS:
                keys += ", ..."
            yield f"Chunks of scores that are {state.name.lower()} ({count:,}): {keys}"
