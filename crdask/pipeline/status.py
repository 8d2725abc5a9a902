"""What a run's store holds, and what it lacks."""

import os
from typing import Any

from crdask.config.options import SchedulerOptions
from crdask.files import open_folder
from crdask.outputs.summary import read_summary
from crdask.parallel.start import start_engine
from crdask.pipeline.block_status import State, damaged_among, read_block_status, read_history
from crdask.store.chunks import METADATA, read_metadata
from crdask.store.run.choice import lost_choice
from crdask.store.run.plan import SCORED, Plan
from crdask.store.run.store import NAMES, PAGE_BYTES, STORE, RunStore, format_of


def run_status(location: str | os.PathLike[str], placement: SchedulerOptions) -> dict[str, Any]:
    """Verify every chunk of the last sweep's plan. Nothing is written."""
    folder = open_folder(location)
    store = RunStore.open(folder)
    plan = Plan.load(store)
    splits = {
        store.split_array(setting_plan.split.key, name).key((resample, 0))
        for setting_plan in plan.setting_plans
        for resample in range(setting_plan.n_resamples)
        for name in ("roles", "folds")
    }
    with start_engine(placement) as engine:
        engine.watch(store)
        block_status = read_block_status(store, plan, engine)
        keys = [*store.data_keys(), *sorted(splits), *plan.scene_keys(store)]
        lost_data = damaged_among(store, keys, PAGE_BYTES, engine)
    lost_data += _lost_metadata(store, plan)
    if choice := lost_choice(folder, read_summary(folder)):
        lost_data.append(choice.removeprefix(f"{STORE}/"))
    counts, failures = block_status.counts(), read_history(store)["failures"]
    return {
        "run": str(folder),
        "format": format_of(store.folder),
        "complete": counts["done"] == sum(counts.values()) and not lost_data,
        "blocks": counts,
        "bytes": sum(folder.sizes().values()),
        "settings": len(plan.setting_plans),
        "candidates": list(
            dict.fromkeys(
                e.spelling for setting_plan in plan.setting_plans for e in setting_plan.candidates
            )
        ),
        "missing": list(block_status.keys(State.MISSING)),
        "damaged": [*block_status.keys(State.DAMAGED), *lost_data],
        "failures": {
            entry.spelling: failures[path]
            for setting_plan in plan.setting_plans
            for entry in setting_plan.candidates
            for role in SCORED
            if (path := setting_plan.array(store, entry, role).path) in failures
        },
    }


def _lost_metadata(store: RunStore, plan: Plan) -> list[str]:
    """crdask can do without these files, but other Zarr readers cannot."""
    arrays = [
        array
        for setting_plan in plan.setting_plans
        for role in SCORED
        for array in setting_plan.arrays(store, role)
    ]
    lost = [array.path for array in arrays if read_metadata(store.folder, array.path) is None]
    groups = ["", "data", *[NAMES] * bool(store.folder.children(NAMES))]
    lost += [group for group in groups if store.read(group) is None]
    return [f"{path}/{METADATA}".lstrip("/") for path in lost]
