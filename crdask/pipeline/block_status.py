"""Which of a plan's blocks are done, missing, damaged or failed."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from crdask.arrays import Bools, Ints, batches
from crdask.parallel.engine import Engine
from crdask.parallel.workers import Handle
from crdask.store.chunks import ChunkedArray, is_intact
from crdask.store.run.plan import SCORED, Plan, Scored, SettingPlan
from crdask.store.run.store import RunStore

CHECK_BYTES = 2**26
CHECK_BLOCKS = 1000


class State(IntEnum):
    DONE = 0
    MISSING = 1
    DAMAGED = 2
    FAILED = 3
    NONE = 4  # past the last block of a resample that is smaller than another


@dataclass(frozen=True, eq=False)
class BlockStatus:
    """For each cell and role, a State by (resample, realization, block, candidate)."""

    store: RunStore
    plan: Plan
    states: list[dict[Scored, Ints]]

    def count(self, *states: State) -> int:
        return sum(
            int(np.isin(found, states).sum())
            for setting_plan in self.states
            for found in setting_plan.values()
        )

    def counts(self) -> dict[str, int]:
        return {state.name.lower(): self.count(state) for state in State if state != State.NONE}

    def lacking(self, setting_plan: int, role: Scored) -> Bools:
        return np.isin(
            self.states[setting_plan][role], (State.MISSING, State.DAMAGED, State.FAILED)
        )

    def keys(self, state: State) -> Iterator[str]:
        for setting_plan, states in zip(self.plan.setting_plans, self.states, strict=True):
            for role in SCORED:
                arrays = setting_plan.arrays(self.store, role)
                for *index, entry in np.argwhere(states[role] == state).tolist():
                    yield arrays[entry].key((*index, 0))

    def lacking_bytes(self) -> int:
        return sum(
            int(self.lacking(place, role).sum())
            * setting_plan.arrays(self.store, role)[0].chunk_bytes
            for place, setting_plan in enumerate(self.plan.setting_plans)
            for role in SCORED
        )


@dataclass(frozen=True, eq=False)
class Check:
    """Stored chunks to be read through."""

    store: Handle[RunStore]
    keys: list[str]


def find_damage(check: Check) -> list[str]:
    folder = check.store.open().folder
    return [key for key in check.keys if not is_intact(folder, key)]


def damaged_among(store: RunStore, keys: list[str], chunk_bytes: int, engine: Engine) -> list[str]:
    size = min(CHECK_BLOCKS, CHECK_BYTES // chunk_bytes)
    checks = [Check(Handle(store), keys[part]) for part in batches(len(keys), size)]
    return [key for found in engine.map(find_damage, checks) for key in found]


def read_history(store: RunStore) -> dict[str, Any]:
    """By array: `failures`, each one's last error, and `seconds` for one draw of split and Φ."""
    return {"failures": {}, "seconds": {}} | (store.read("history") or {})


def read_block_status(store: RunStore, plan: Plan, engine: Engine) -> BlockStatus:
    """List each array once, then verify the checksum of every block that is there."""
    states = [
        {role: _all_missing(setting_plan, role) for role in SCORED}
        for setting_plan in plan.setting_plans
    ]
    existing, failures = set(store.folder.children()), read_history(store)["failures"]
    views: dict[str, Ints] = {}
    present: list[str] = []
    for setting_plan, found in zip(plan.setting_plans, states, strict=True):
        for role in SCORED:
            for place, array in enumerate(setting_plan.arrays(store, role)):
                view = views[array.path] = found[role][..., place]
                if array.path in existing:
                    present += _mark_present(array, view)
                if array.path in failures:
                    view[view == State.MISSING] = State.FAILED
    largest = max(
        setting_plan.arrays(store, role)[0].chunk_bytes
        for setting_plan in plan.setting_plans
        for role in SCORED
    )
    for key in damaged_among(store, present, largest, engine):
        path, _, name = key.rpartition("/")
        views[path][tuple(map(int, name.split(".")[1:4]))] = State.DAMAGED
    return BlockStatus(store, plan, states)


def _all_missing(setting_plan: SettingPlan, role: Scored) -> Ints:
    counts = [
        len(setting_plan.split.blocks(role, resample))
        for resample in range(setting_plan.n_resamples)
    ]
    shape = (
        setting_plan.n_resamples,
        setting_plan.n_realizations,
        max(counts),
        len(setting_plan.candidates),
    )
    states = np.full(shape, State.MISSING, dtype=np.int8)
    for resample, count in enumerate(counts):
        states[resample, :, count:] = State.NONE
    return states


def _mark_present(array: ChunkedArray, states: Ints) -> Iterator[str]:
    sizes = array.folder.sizes(array.path)
    for index in map(tuple, np.argwhere(states == State.MISSING).tolist()):
        key = array.key((*index, 0))
        size = sizes.get(key.rpartition("/")[2])
        if size is not None:
            whole = size == array.chunk_bytes + 4
            states[index] = State.DONE if whole else State.DAMAGED
            if whole:
                yield key
