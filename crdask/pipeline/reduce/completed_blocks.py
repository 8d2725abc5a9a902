"""What of a run can be reduced, and what is left out."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from crdask.combine.registry import combiners_for, parse_combiners
from crdask.config.options import Reducing
from crdask.errors import InputError, unknown
from crdask.parallel.workers import Handle
from crdask.pipeline.block_status import State, Survey, read_history
from crdask.pipeline.reduce.validation import Finished
from crdask.store.run.plan import SCORED, Plan

NAMED_BLOCKS = 10


def check_combiners(plan: Plan, asked: Sequence[str]) -> None:
    for spelling, combiner in parse_combiners(asked).items():
        if not any(combiner.chooses_from(cell.members) for cell in plan.cells):
            if combiner.view not in (None, *(e.view for cell in plan.cells for e in cell.entries)):
                needs = f"--view {combiner.view}"
            else:
                croc = combiner.name == "croc"
                needs = "a subspace and a collaborative one" if croc else "that family"
            raise InputError(f"combiner {spelling} has no candidates to weigh; it needs {needs}")


def finished_splits(
    survey: Survey, options: Reducing, warnings: list[str]
) -> Iterator[list[Finished]]:
    """For each setting, the splits and realizations of which every sound candidate is whole."""
    store, failures = survey.store, read_history(survey.store)["failures"]
    for place, cell in enumerate(survey.plan.cells):
        failed = np.any(
            [(survey.states[place][r] == State.FAILED).any(axis=(0, 1, 2)) for r in SCORED], axis=0
        )
        for entry in (cell.entries[index] for index in np.flatnonzero(failed)):
            errors = (failures.get(cell.array(store, entry, role).path) for role in SCORED)
            warnings.append(
                f"{entry.spelling} failed and is left out: {next(filter(None, errors))}"
            )
        sound = cell.with_entries([cell.entries[index] for index in np.flatnonzero(~failed)])
        lacking = np.any(
            [survey.lacking(place, r)[..., ~failed].any(axis=(2, 3)) for r in SCORED], axis=0
        )
        combiners = combiners_for(sound.members, options.combiner, cell.n_realizations)
        splits = [
            Finished(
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
        if splits and any(entry.blended for entry in sound.entries):
            yield splits


def gaps_in(survey: Survey, settings: list[list[Finished]]) -> Iterator[str]:
    planned = sum(cell.n_resamples * cell.n_realizations for cell in survey.plan.cells)
    if survey.count(State.MISSING, State.DAMAGED):
        finished = sum(len(split.realizations) for setting in settings for split in setting)
        yield (
            f"The run is unfinished: these results are from {finished:,} of its {planned:,} "
            "realizations. Run the sweep again to finish it."
        )
    for state in (State.DAMAGED, State.MISSING):
        if count := survey.count(state):
            keys = ", ".join(islice(survey.keys(state), NAMED_BLOCKS))
            yield f"{count:,} {state.name.lower()}: {keys}{', ...' if count > NAMED_BLOCKS else ''}"


def check_compared(settings: list[list[Finished]], pair: Sequence[str]) -> None:
    methods = dict.fromkeys(method for setting in settings for method in setting[0].methods)
    for name in pair:
        if name not in methods:
            raise unknown("method", name, methods)
    if pair and not any(set(pair) <= set(setting[0].methods) for setting in settings):
        raise InputError(f"no setting has both {pair[0]} and {pair[1]}")
