"""Cutting the blocks that a run lacks into shares of work, and each share into tasks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from crdask.arrays import Bools, batches
from crdask.model.fit_moments import count_passes
from crdask.model.training_mode import FitRequirements
from crdask.parallel.engine import Engine
from crdask.parallel.workers import Handle
from crdask.pipeline.block_status import BlockStatus
from crdask.pipeline.run_rows import count_pass_tasks
from crdask.pipeline.sweep import moment_tasks
from crdask.pipeline.sweep.moment_tasks import LearnedMoments
from crdask.pipeline.sweep.planning import Planner
from crdask.pipeline.sweep.tasks import Work
from crdask.store.run.plan import Scored, SettingPlan

MAX_TASK_ROWS = 2**18
# The cheapest rows take about 10 µs and scheduling a task about 0.5 ms, so one scheduler is idle
# half the time if each task has this many rows for every thread in the cluster.
ROWS_PER_THREAD = 100
TASKS_PER_THREAD = 16
PASS_CELLS = 2**20  # of the moments and Φ that one task of a pass carries
MAX_PASS_REALIZATIONS = 10  # so that a killed job loses little


def blocks_per_task(n_blocks: int, block_rows: int, n_threads: int) -> int:
    """Return how many blocks to give each task.

    A task is small enough for all threads to end together, yet large enough to be worth scheduling.

    Parameters
    ----------
    n_blocks
        The number of blocks that the whole sweep lacks.
    block_rows
        The number of samples in a block.
    n_threads
        The number of threads in the whole cluster.
    """
    for_even_load = n_blocks // (TASKS_PER_THREAD * n_threads)
    worthwhile = min(ROWS_PER_THREAD * n_threads // block_rows, n_blocks // n_threads)
    return max(min(max(for_even_load, worthwhile), MAX_TASK_ROWS // block_rows), 1)


@dataclass(frozen=True, eq=False)
class Share:
    """A piece of `Work`, with how it is cut into tasks.

    Attributes
    ----------
    work
    blocks_per_task
        For each role of samples, how many blocks one task scores.
    n_folds
        The number of folds of cross-fitting, which is 0 if other samples validate.
    requirements
        What the candidates need of the training set.
    moments
        The class moments, if the candidates are fitted from them. None until `with_moments`.
    """

    work: Work
    blocks_per_task: dict[Scored, int]
    n_folds: int
    requirements: FitRequirements
    moments: LearnedMoments | None = None

    def with_moments(self, engine: Engine) -> "Share":
        """Return the share with class moments, found on the `engine`, for each unfinished Φ."""
        rows = {index[0] for role in self.work.missing for index in self.wanted_tasks(role)}
        realizations = [self.work.first_realization + row for row in sorted(rows)]
        return replace(self, moments=moment_tasks.learn(self.work, realizations, engine))

    def wanted_tasks(self, role: Scored) -> list[tuple[int, ...]]:
        """Return the index in the graph of each task that has blocks of this `role` to write.

        An index is (the Φ's position in this share, the number of the task's range of blocks). A
        task that writes the folds' scores has only the first part.
        """
        missing = np.asarray(self.work.missing[role].any(axis=2))
        if role == "validation" and self.n_folds and "damaged" in self.work.missing:
            # The tasks that write the folds write their copies too.
            missing = np.hstack([missing, self.work.missing["damaged"].any(axis=2)])
        if not missing.any():
            return []
        if role == "validation" and self.n_folds:
            return [(row,) for row in np.flatnonzero(missing.any(axis=1)).tolist()]
        starts = np.arange(0, missing.shape[1], self.blocks_per_task[role])
        is_wanted = np.logical_or.reduceat(missing, starts, axis=1)
        return [tuple(index) for index in np.argwhere(is_wanted).tolist()]

    def n_tasks(self) -> int:
        """Return the number of tasks that this share takes."""
        validation, test = self.wanted_tasks("validation"), self.wanted_tasks("test")
        if self.work.setting_plan.has_copies and not self.n_folds:
            validation += self.wanted_tasks("damaged")
        n_writing = len(validation) + len(test)
        n_measured = len({index[0] for index in validation + test})
        requirements = self.requirements
        if requirements.by_moments:
            shape = requirements.shape
            n_passes = count_passes(requirements.setting, requirements.candidates)
            n_reading = n_passes * count_pass_tasks(shape.n_atoms, shape.n_raw_features)
            return n_reading + n_measured + n_writing
        if self.n_folds and not self.work.setting_plan.shares_fit:
            n_fits = len({index[0] for index in test}) + len(validation) * self.n_folds
        else:
            n_fits = n_measured
        n_loading = 2 if self.work.has_damage else 1
        return n_loading + n_measured + n_fits + n_writing


def plan_shares(
    block_status: BlockStatus, planner: Planner, n_threads: int, wave_size: int
) -> Iterator[Share]:
    """Yield the shares of all the blocks that a run lacks.

    Parameters
    ----------
    block_status, planner
        Which blocks are missing, and the planner that knows what each view needs.
    n_threads
        The number of threads in the whole cluster.
    wave_size
        About the most tasks that one share may have.
    """
    store, plan = Handle(block_status.store), block_status.plan
    by_view = list(_missing_by_view(block_status))
    n_blocks = sum(int(mask.any(axis=3).sum()) for _, masks in by_view for mask in masks.values())
    all_requirements = [requirements for _, requirements in planner.requirements(plan)]
    for (setting_plan, missing), requirements in zip(by_view, all_requirements, strict=True):
        task_sizes = {
            role: blocks_per_task(n_blocks, setting_plan.split.block_size(role), n_threads)
            for role in missing
        }
        if requirements.by_moments:
            n_realizations = realizations_per_pass(setting_plan, requirements)
        else:
            n_test_tasks = -(-missing["test"].shape[2] // task_sizes["test"])
            n_realizations = wave_size // (1 + n_test_tasks)
        for resample in range(setting_plan.n_resamples):
            for realizations in batches(setting_plan.n_realizations, n_realizations):
                masks = {role: missing[role][resample, realizations] for role in missing}
                if not any(mask.any() for mask in masks.values()):
                    continue
                work = Work(
                    store,
                    plan.sample_schema,
                    setting_plan,
                    requirements.view,
                    tuple(requirements.candidates),
                    resample,
                    realizations.start,
                    masks,
                )
                yield Share(work, task_sizes, setting_plan.split.holdouts[resample], requirements)


def fits_per_realization(setting_plan: SettingPlan) -> int:
    """Return the most fits that one split and one Φ of a `setting_plan` take."""
    return 1 + setting_plan.refit + max(setting_plan.split.holdouts)


def realizations_per_pass(setting_plan: SettingPlan, requirements: FitRequirements) -> int:
    """Return how many Φ of a `setting_plan` with these `requirements` may share a pass."""
    phi_cells = (requirements.setting.dim or 0) * requirements.shape.n_raw_features
    cells_each = fits_per_realization(setting_plan) * (requirements.moment_cells + phi_cells)
    most = min(setting_plan.n_realizations, MAX_PASS_REALIZATIONS)
    return int(np.clip(PASS_CELLS // cells_each, 1, most))


def _missing_by_view(
    block_status: BlockStatus,
) -> Iterator[tuple[SettingPlan, dict[Scored, Bools]]]:
    """Yield each setting with the candidates of one view at a time, and the blocks they lack."""
    for index, setting_plan in enumerate(block_status.plan.setting_plans):
        missing = {role: block_status.lacking(index, role) for role in setting_plan.roles}
        for columns in setting_plan.by_view().values():
            candidates = [setting_plan.candidates[column] for column in columns]
            masks = {role: missing[role][..., columns] for role in missing}
            yield setting_plan.with_candidates(candidates), masks
