"""What a sweep will take, and the refusal of one that cannot fit."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from operator import itemgetter

from tqdm import tqdm

from crdask.errors import InputError
from crdask.methods.pool import BATCH_CELLS, footprint
from crdask.model.fit_moments import PIECE_CELLS
from crdask.model.training_mode import FitRequirements
from crdask.parallel.trees import FAN_IN
from crdask.pipeline.block_status import BlockStatus, State
from crdask.pipeline.moments import block_rows
from crdask.pipeline.sweep.graph import Share, fits_a_realization, realizations_a_pass
from crdask.preprocessing.projections import LEARNED
from crdask.readers.samples import FileSamples
from crdask.splitting.sample_index import Role
from crdask.splitting.splits import max_validation_rows
from crdask.store.run.plan import SettingPlan

MAX_DIM = 50_000
WORKING_ARRAYS = 8
PROCESS_BYTES = 550e6  # the libraries, the compiler and the report's figures
ENCODER_BYTES = 1.5e9  # torch and a network of up to about 100 million weights
BYTES_A_SAMPLE = 80  # its hash, class, unit and roles, and their sorting


def in_time(seconds: float) -> str:
    unit, size = ("s", 1) if seconds < 120 else ("min", 60) if seconds < 7200 else ("h", 3600)
    return f"{seconds / size:.0f} {unit}"


def in_bytes(count: float) -> str:
    return str(tqdm.format_sizeof(count, "B")).replace(" ", "")


@dataclass(frozen=True)
class MemoryEstimate:
    """Estimates. The samples are counted at their full size, though they are stored compressed.

    task_memory, process_memory : what each thread holds, and what its process holds besides.
    need_of_atoms : why the largest task holds a large training set, and the mend.
    """

    largest_dim: int
    tasks: int
    blocks_to_compute: int
    blocks_done: int
    task_memory: int
    need_of_atoms: str | None
    process_memory: int
    score_bytes: int
    sample_bytes: int

    @classmethod
    def of(
        cls,
        block_status: BlockStatus,
        planned: Iterable[Share],
        demands: Iterable[tuple[SettingPlan, FitRequirements]],
        parts: Mapping[Role, FileSamples],
    ) -> "MemoryEstimate":
        """What the driver reads whole it holds twice while it does: texts, and some files."""
        held = [role for role, part in parts.items() if not part.streamed]
        texts = [each for part in parts.values() for each in (part.labels, part.ids, part.subjects)]
        sources = block_status.store.identity.sources
        sizes = {role: source.row_bytes for role, source in sources.items()}
        memory, demand = max(
            ((_task_memory(cell, each, sizes["train"]), each) for cell, each in demands),
            key=itemgetter(0),
        )
        views = [
            view.identity["name"]
            for cell in block_status.plan.setting_plans
            for view in cell.views.values()
        ]
        return cls(
            process_memory=int(
                PROCESS_BYTES
                + ENCODER_BYTES * ("encoder" in views)
                + BYTES_A_SAMPLE * block_status.store.n_samples
                + 2 * sum(sources[role].n_rows * sizes[role] for role in held)
                + 2 * sum(each.nbytes for each in texts if each is not None)
            ),
            largest_dim=max(cell.setting.dim or 0 for cell in block_status.plan.setting_plans),
            tasks=sum(share.n_tasks() for share in planned),
            blocks_to_compute=block_status.count(State.MISSING, State.DAMAGED, State.FAILED),
            blocks_done=block_status.count(State.DONE),
            task_memory=memory,
            need_of_atoms=demand.need_of_atoms() if demand.large else None,
            score_bytes=block_status.lacking_bytes(),
            sample_bytes=sum(sources[role].n_rows * size for role, size in sizes.items()),
        )

    def __str__(self) -> str:
        most = self.process_memory + self.task_memory
        return (
            f"{self.blocks_to_compute:,} blocks to compute in {self.tasks:,} tasks; "
            f"{self.blocks_done:,} are done.\n"
            f"Memory per worker: at most {in_bytes(most)} with one "
            f"thread, and {in_bytes(self.task_memory)} more for each further one.\n"
            f"Store size: {in_bytes(self.score_bytes)} more of scores, and at most "
            f"{in_bytes(self.sample_bytes)} of samples."
        )

    def check(self, memory: int | None, disk: int | None) -> None:
        if self.blocks_to_compute and memory is not None and self.task_memory > memory:
            hint = "; use fewer workers or training samples, or a --dim"
            if self.need_of_atoms:
                hint = f", as {self.need_of_atoms}, or train on fewer with --train-per-class"
            raise InputError(
                f"a task needs about {in_bytes(self.task_memory)} of memory but a worker's thread "
                f"has {in_bytes(memory)}{hint}"
            )
        if self.largest_dim > MAX_DIM:
            raise InputError(f"--dim {self.largest_dim} is over the limit of {MAX_DIM:,}")
        if disk is not None and self.score_bytes > disk:
            raise InputError(
                f"the scores need {in_bytes(self.score_bytes)} but the disk has only "
                f"{in_bytes(disk)} free; free some space, or use another --out"
            )


def _task_memory(cell: SettingPlan, demand: FitRequirements, row_bytes: int) -> int:
    n_classes = len(demand.shape.class_sizes)
    validation_scores = min(cell.split.counts["validation"][0], max_validation_rows(n_classes))
    reducing = 8 * 3 * validation_scores * len(cell.candidates) * n_classes
    if demand.by_moments:
        return reducing + validation_scores * row_bytes + _scanning_memory(cell, demand, row_bytes)
    return reducing + _holding_memory(cell, demand, row_bytes)


def _scanning_memory(cell: SettingPlan, demand: FitRequirements, row_bytes: int) -> int:
    """A block and its pieces, and the moments that wait at each level of the tree."""
    n_rows = block_rows(demand.shape.n_raw_features)
    levels = math.ceil(math.log(demand.shape.n_atoms / n_rows + 1, FAN_IN))
    n_fits = realizations_a_pass(cell, demand) * fits_a_realization(cell)
    waiting = (levels + 1) * FAN_IN * n_fits * demand.moment_cells
    return 2 * n_rows * row_bytes + 8 * (WORKING_ARRAYS * PIECE_CELLS + waiting)


def _holding_memory(cell: SettingPlan, demand: FitRequirements, row_bytes: int) -> int:
    shape, setting, n_used = demand.shape, demand.setting, demand.schema.n_used
    n_atoms = shape.n_atoms
    if n_used is None:
        numbers = 2 * (setting.dim or 0) * shape.n_raw_features
        if setting.learns_to_measure or demand.view.spelling in cell.views:
            numbers += n_atoms * shape.n_raw_features
        if setting.projection in LEARNED:
            numbers += 4 * min(n_atoms, shape.n_raw_features) ** 2
    else:
        numbers = setting.sparse_footprint(shape, n_used) + n_atoms * row_bytes
        shape = replace(shape, n_features=setting.dim or min(n_atoms, n_used))
    numbers += 3 * n_atoms * shape.n_features + WORKING_ARRAYS * BATCH_CELLS
    # A finished fit may wait for its blocks while its thread makes the next.
    numbers += 2 * footprint(demand.candidates, shape)
    return 8 * numbers + n_atoms * row_bytes
