"""Which of a plan's blocks are done, missing, damaged or failed."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from crdask.arrays import Bools, Ints, batches
from crdask.parallel.engine import Engine
from crdask.parallel.workers import Handle
from crdask.store.chunks import CHECKSUM_BYTES, ChunkedArray, is_intact
from crdask.store.run.plan import Plan, Scored, SettingPlan
from crdask.store.run.store import RunStore

# One task verifies at most so many bytes, and at most so many chunks.
CHECK_BYTES = 2**26
CHECK_BLOCKS = 1000


class State(IntEnum):
    """The state of one block of scores."""

    DONE = 0
    MISSING = 1
    DAMAGED = 2
    FAILED = 3  # missing, and its candidate raised an error in the last sweep that tried it
    NONE = 4  # past the last block of a resample that is smaller than another


@dataclass(frozen=True, eq=False)
class BlockStatus:
    """The state of every block of a plan.

    Attributes
    ----------
    store, plan
        The run's store, and the plan that was looked for in it.
    states
        For each setting and role, an array of `State` whose shape is
        (n_resamples, n_realizations, n_blocks, n_candidates).
    """

    store: RunStore
    plan: Plan
    states: list[dict[Scored, Ints]]

    def count(self, *states: State) -> int:
        """Return the number of blocks that are in any of these `states`."""
        arrays = [array for by_role in self.states for array in by_role.values()]
        return sum(int(np.isin(array, states).sum()) for array in arrays)

    def counts(self) -> dict[str, int]:
        """Return the number of blocks in each state, by the state's name."""
        return {state.name.lower(): self.count(state) for state in State if state != State.NONE}

    def lacking(self, setting_index: int, role: Scored) -> Bools:
        """Return which blocks of `states[setting_index][role]` are still to be computed."""
        states = self.states[setting_index][role]
        return np.isin(states, (State.MISSING, State.DAMAGED, State.FAILED))

    def keys(self, state: State) -> Iterator[str]:
        """Yield the key of each block that is in this `state`."""
        for setting_plan, by_role in zip(self.plan.setting_plans, self.states, strict=True):
            for role in setting_plan.roles:
                arrays = setting_plan.arrays(self.store, role)
                for *index, candidate in np.argwhere(by_role[role] == state).tolist():
                    yield arrays[candidate].key((*index, 0))

    def lacking_bytes(self) -> int:
        """Return the size of the blocks that are still to be computed."""
        total = 0
        for setting_index, setting_plan in enumerate(self.plan.setting_plans):
            for role in setting_plan.roles:
                block_bytes = setting_plan.arrays(self.store, role)[0].chunk_bytes
                total += int(self.lacking(setting_index, role).sum()) * block_bytes
        return total


@dataclass(frozen=True, eq=False)
class ChunkCheck:
    """One task's work: the chunks with these `keys` in the `store` are to be verified."""

    store: Handle[RunStore]
    keys: list[str]


def find_damage(check: ChunkCheck) -> list[str]:
    """Return the keys in `check` whose chunks are missing or do not match their checksums."""
    folder = check.store.open().folder
    return [key for key in check.keys if not is_intact(folder, key)]


def damaged_among(store: RunStore, keys: list[str], chunk_bytes: int, engine: Engine) -> list[str]:
    """Verify chunks in parallel, and return the keys of those that are missing or damaged.

    Parameters
    ----------
    store, keys
        The run's store, and the chunks in it to verify.
    chunk_bytes
        About how large the largest is, which decides how many go to a task.
    engine
        Where the tasks run.
    """
    per_task = min(CHECK_BLOCKS, CHECK_BYTES // chunk_bytes)
    checks = [ChunkCheck(Handle(store), keys[part]) for part in batches(len(keys), per_task)]
    return [key for damaged in engine.map(find_damage, checks) for key in damaged]


def read_history(store: RunStore) -> dict[str, Any]:
    """Return what earlier sweeps noted in `store` about each array of scores.

    `failures` holds an array's last error, and `costs` the `Cost` of an array of test scores.
    `views` holds the seconds for one sample's features, by the key of each stored view.
    """
    return {"failures": {}, "costs": {}, "views": {}} | (store.read("history") or {})


def read_block_status(store: RunStore, plan: Plan, engine: Engine) -> BlockStatus:
    """Return the state of every block, by listing each array once and verifying what is there.

    Parameters
    ----------
    store, plan
        The run's store, and the blocks to look for in it.
    engine
        Where the checksums are verified.
    """
    existing_arrays = set(store.folder.children())
    failures = read_history(store)["failures"]
    states: list[dict[Scored, Ints]] = []
    states_by_path: dict[str, Ints] = {}  # NumPy views, through which `states` is changed
    unverified: list[str] = []
    largest_block = 0
    for setting_plan in plan.setting_plans:
        by_role = {role: _all_missing(setting_plan, role) for role in setting_plan.roles}
        states.append(by_role)
        for role in setting_plan.roles:
            for candidate, array in enumerate(setting_plan.arrays(store, role)):
                array_states = by_role[role][..., candidate]
                states_by_path[array.path] = array_states
                largest_block = max(largest_block, array.chunk_bytes)
                if array.path in existing_arrays:
                    unverified += _mark_present(array, array_states)
                if array.path in failures:
                    array_states[array_states == State.MISSING] = State.FAILED
    for key in damaged_among(store, unverified, largest_block, engine):
        path, _, name = key.rpartition("/")
        resample, realization, block = map(int, name.split(".")[1:4])
        states_by_path[path][resample, realization, block] = State.DAMAGED
    return BlockStatus(store, plan, states)


def _all_missing(setting_plan: SettingPlan, role: Scored) -> Ints:
    """Return the states of a setting and role of which nothing has been computed."""
    n_resamples = setting_plan.n_resamples
    n_blocks = [len(setting_plan.split.blocks(role, resample)) for resample in range(n_resamples)]
    shape = (n_resamples, setting_plan.n_realizations, max(n_blocks), len(setting_plan.candidates))
    states = np.full(shape, State.MISSING, dtype=np.int8)
    for resample, count in enumerate(n_blocks):
        states[resample, :, count:] = State.NONE
    return states


def _mark_present(array: ChunkedArray, states: Ints) -> list[str]:
    """Mark an array's blocks as done or damaged by their sizes, and return the keys of the done."""
    sizes = array.folder.sizes(array.path)
    whole_size = array.chunk_bytes + CHECKSUM_BYTES
    done = []
    for index in map(tuple, np.argwhere(states == State.MISSING).tolist()):
        key = array.key((*index, 0))
        size = sizes.get(key.rpartition("/")[2])
        if size == whole_size:
            states[index] = State.DONE
            done.append(key)
        elif size is not None:
            states[index] = State.DAMAGED
    return done
