"""The memory and the disk that a sweep will take, and the refusal of one that cannot fit."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from tqdm import tqdm

from crdask.errors import InputError
from crdask.methods.pool import BATCH_CELLS, footprint
from crdask.model.fit_moments import PIECE_CELLS
from crdask.model.training_mode import FitRequirements
from crdask.parallel.trees import FAN_IN
from crdask.pipeline.block_status import BlockStatus, State
from crdask.pipeline.run_rows import block_rows
from crdask.pipeline.sweep.planning import Planner
from crdask.pipeline.sweep.shares import Share, fits_per_realization, realizations_per_pass
from crdask.preprocessing.projections import LEARNED
from crdask.splitting.splits import max_validation_rows
from crdask.store.run.plan import SettingPlan

MAX_DIM = 50_000
WORKING_ARRAYS = 8
PROCESS_BYTES = 550e6  # the libraries, the compiler and the report's figures
ENCODER_BYTES = 1.5e9  # torch and a network of up to about 100 million weights
BYTES_PER_SAMPLE = 80  # its hash, class, group and roles, and their sorting


def format_bytes(count: float) -> str:
    """Return a `count` of bytes as people write it, such as "1.50GB"."""
    return str(tqdm.format_sizeof(count, "B")).replace(" ", "")


@dataclass(frozen=True)
class MemoryEstimate:
    """What a sweep is expected to take.

    Attributes
    ----------
    largest_dim
        The most measurements of any setting.
    tasks, blocks_to_compute, blocks_done
    task_memory, process_memory
        The bytes that each thread holds, and those that its process holds besides.
    why_samples_are_needed
        Why the largest task holds a large training set, with a way out; or None.
    score_bytes, sample_bytes
        What the store grows by. Samples count at their full size, though they are compressed.
    """

    largest_dim: int
    tasks: int
    blocks_to_compute: int
    blocks_done: int
    task_memory: int
    why_samples_are_needed: str | None
    process_memory: int
    score_bytes: int
    sample_bytes: int

    @classmethod
    def of(
        cls, block_status: BlockStatus, shares: Iterable[Share], planner: Planner
    ) -> "MemoryEstimate":
        """Return the estimate for the blocks that a run lacks.

        Parameters
        ----------
        block_status
            Says which blocks are missing.
        shares
            The work that computes those blocks.
        planner
            The sweep's planner, which knows its data and what each view needs.
        """
        plan, sources = block_status.plan, block_status.store.identity.sources
        row_bytes = sources["train"].row_bytes
        setting_plan, largest = max(
            planner.requirements(plan), key=lambda pair: _task_memory(pair[0], pair[1], row_bytes)
        )
        return cls(
            largest_dim=max(each.setting.dim or 0 for each in plan.setting_plans),
            tasks=sum(share.n_tasks() for share in shares),
            blocks_to_compute=block_status.count(State.MISSING, State.DAMAGED, State.FAILED),
            blocks_done=block_status.count(State.DONE),
            task_memory=_task_memory(setting_plan, largest, row_bytes),
            why_samples_are_needed=largest.why_samples_are_needed() if largest.is_large else None,
            process_memory=_process_memory(planner),
            score_bytes=block_status.lacking_bytes(),
            sample_bytes=sum(source.n_rows * source.row_bytes for source in sources.values()),
        )

    def __str__(self) -> str:
        most = self.process_memory + self.task_memory
        return (
            f"Chunks of scores: {self.blocks_to_compute:,} to compute in {self.tasks:,} tasks; "
            f"{self.blocks_done:,} are done.\n"
            f"Memory per worker: at most {format_bytes(most)} with one "
            f"thread, and {format_bytes(self.task_memory)} more for each further one.\n"
            f"Store size: {format_bytes(self.score_bytes)} more of scores, and at most "
            f"{format_bytes(self.sample_bytes)} of samples."
        )

    def check(self, memory: int | None, disk: int | None) -> None:
        """Refuse a sweep that needs more than a thread's `memory` or the free `disk`, in bytes."""
        if self.blocks_to_compute and memory is not None and self.task_memory > memory:
            hint = (
                ". Use fewer --workers, fewer training samples (--train-per-class), or a "
                "projection to fewer features (--dim)"
            )
            if self.why_samples_are_needed:
                hint = (
                    f", because {self.why_samples_are_needed}. Or train on fewer samples with "
                    "--train-per-class"
                )
            raise InputError(
                f"a task needs about {format_bytes(self.task_memory)} of memory but a worker's "
                f"thread has {format_bytes(memory)}{hint}"
            )
        if self.largest_dim > MAX_DIM:
            raise InputError(
                f"--dim {self.largest_dim} is over the limit of {MAX_DIM:,}. Give a smaller --dim"
            )
        if disk is not None and self.score_bytes > disk:
            raise InputError(
                f"the scores need {format_bytes(self.score_bytes)} but the disk has only "
                f"{format_bytes(disk)} free; free some space, or use another --out"
            )


def _process_memory(planner: Planner) -> int:
    """Return the bytes that the driver needs.

    Labels, IDs, subjects and files that are not streamed are held twice while they are read.
    """
    n_bytes = PROCESS_BYTES + BYTES_PER_SAMPLE * planner.store.n_samples
    if any(view.view.name == "encoder" for view in planner.views.values()):
        n_bytes += ENCODER_BYTES
    for role, part in planner.ingested.parts.items():
        if not part.streamed:
            source = planner.store.identity.sources[role]
            n_bytes += 2 * source.n_rows * source.row_bytes
        texts = (part.labels, part.ids, part.subjects)
        n_bytes += 2 * sum(column.nbytes for column in texts if column is not None)
    return int(n_bytes)


def _task_memory(setting_plan: SettingPlan, requirements: FitRequirements, row_bytes: int) -> int:
    n_classes = len(requirements.shape.class_sizes)
    n_validation = min(setting_plan.split.counts["validation"][0], max_validation_rows(n_classes))
    reducing = 8 * 3 * n_validation * len(setting_plan.candidates) * n_classes
    if requirements.by_moments:
        passes = _pass_memory(setting_plan, requirements, row_bytes)
        return reducing + n_validation * row_bytes + passes
    return reducing + _fit_memory(setting_plan, requirements, row_bytes)


def _pass_memory(setting_plan: SettingPlan, requirements: FitRequirements, row_bytes: int) -> int:
    """Return the bytes of a block and its pieces, and of the moments that wait in the tree."""
    n_rows = block_rows(requirements.shape.n_raw_features)
    n_levels = math.ceil(math.log(requirements.shape.n_atoms / n_rows + 1, FAN_IN))
    n_fits = realizations_per_pass(setting_plan, requirements) * fits_per_realization(setting_plan)
    waiting_cells = (n_levels + 1) * FAN_IN * n_fits * requirements.moment_cells
    return 2 * n_rows * row_bytes + 8 * (WORKING_ARRAYS * PIECE_CELLS + waiting_cells)


def _fit_memory(setting_plan: SettingPlan, requirements: FitRequirements, row_bytes: int) -> int:
    """Return the bytes of a task that holds the training samples."""
    shape, setting, n_used = requirements.shape, requirements.setting, requirements.schema.n_used
    n_atoms = shape.n_atoms
    if n_used is None:
        n_cells = 2 * (setting.dim or 0) * shape.n_raw_features
        if setting.learns_to_measure or requirements.view.spelling in setting_plan.views:
            n_cells += n_atoms * shape.n_raw_features
        if setting.projection in LEARNED:
            n_cells += 4 * min(n_atoms, shape.n_raw_features) ** 2
    else:
        n_cells = setting.sparse_footprint(shape, n_used) + n_atoms * row_bytes
        shape = replace(shape, n_features=setting.dim or min(n_atoms, n_used))
    n_cells += 3 * n_atoms * shape.n_features + WORKING_ARRAYS * BATCH_CELLS
    # A finished fit may wait for its blocks while its thread makes the next.
    n_cells += 2 * footprint(requirements.candidates, shape)
    return 8 * n_cells + n_atoms * row_bytes
