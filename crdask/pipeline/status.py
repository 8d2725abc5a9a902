"""What a run's store holds, and what it lacks."""

import os
from typing import Any

from crdask.config.options import SchedulerOptions
from crdask.files import open_folder
from crdask.outputs.summary import read_summary
from crdask.parallel.start import start_engine
from crdask.pipeline.block_status import State, damaged_among, read_block_status, read_history
from crdask.store.chunks import metadata_key, read_metadata
from crdask.store.run.choice import lost_choice
from crdask.store.run.plan import Plan
from crdask.store.run.store import NAMES, PAGE_BYTES, STORE, RunStore, format_of


def run_status(location: str | os.PathLike[str], options: SchedulerOptions) -> dict[str, Any]:
    """Verify every chunk of the last sweep's plan. Nothing is written.

    Parameters
    ----------
    location
        The run's folder.
    options
        Where the checksums are verified.

    Returns
    -------
    dict
        What `crdask.status` returns: the counts of blocks, the keys of all that is missing or
        damaged, and each failed candidate's error.
    """
    folder = open_folder(location)
    store = RunStore.open(folder)
    plan = Plan.load(store)
    with start_engine(options) as engine:
        engine.watch(store)
        block_status = read_block_status(store, plan, engine)
        keys = [*store.data_keys(), *_split_keys(store, plan), *plan.scene_keys(store)]
        lost = damaged_among(store, keys, PAGE_BYTES, engine)
    lost += _lost_metadata(store, plan)
    if choice_key := lost_choice(folder, read_summary(folder)):
        lost.append(choice_key.removeprefix(f"{STORE}/"))
    counts = block_status.counts()
    spellings = [
        candidate.spelling
        for setting_plan in plan.setting_plans
        for candidate in setting_plan.candidates
    ]
    return {
        "run": str(folder),
        "format": format_of(store.folder),
        "complete": counts["done"] == sum(counts.values()) and not lost,
        "blocks": counts,
        "bytes": sum(folder.sizes().values()),
        "settings": len(plan.setting_plans),
        "candidates": list(dict.fromkeys(spellings)),
        "missing": list(block_status.keys(State.MISSING)),
        "damaged": [*block_status.keys(State.DAMAGED), *lost],
        "failures": _failures(store, plan),
    }


def _split_keys(store: RunStore, plan: Plan) -> list[str]:
    """Return the keys of the chunks of the plan's splits, once each."""
    keys: set[str] = set()
    for setting_plan in plan.setting_plans:
        for resample in range(setting_plan.n_resamples):
            keys.update(store.split_keys(setting_plan.split.key, resample))
    return sorted(keys)


def _failures(store: RunStore, plan: Plan) -> dict[str, str]:
    """Return the last error of each of the plan's candidates that failed, by its spelling."""
    by_path = read_history(store)["failures"]
    by_spelling = {}
    for setting_plan in plan.setting_plans:
        for candidate in setting_plan.candidates:
            for role in setting_plan.roles:
                path = setting_plan.array(store, candidate, role).path
                if path in by_path:
                    by_spelling[candidate.spelling] = by_path[path]
    return by_spelling


def _lost_metadata(store: RunStore, plan: Plan) -> list[str]:
    """Return the keys of unreadable metadata. crdask can do without it, but Zarr cannot."""
    lost = []
    for setting_plan in plan.setting_plans:
        for role in setting_plan.roles:
            for array in setting_plan.arrays(store, role):
                if read_metadata(store.folder, array.path) is None:
                    lost.append(array.path)
    records = ["", "data"]
    if store.folder.children(NAMES):
        records.append(NAMES)
    lost += [path for path in records if store.read(path) is None]
    return [metadata_key(path) for path in lost]
