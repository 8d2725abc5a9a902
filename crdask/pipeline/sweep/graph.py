"""The Dask array graph: realizations along one axis, blocks of samples along the other.

load training ─ measure[Φ] ─┬─ fit[Φ] ─────────── score[Φ, blocks]
                            └─ cross_fit[Φ, fold] ─ write[Φ]
"""

import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from dask.delayed import delayed
from dask.optimization import cull
from dask.typing import Key

from crdask.arrays import batches
from crdask.methods.registry import Candidate
from crdask.pipeline.execution.engine import Wave
from crdask.pipeline.execution.workers import Ticket
from crdask.pipeline.survey import Survey
from crdask.pipeline.sweep import tasks
from crdask.pipeline.sweep.tasks import Order
from crdask.store.plan import SCORED, Scored

MAX_TASK_ROWS = 2**18
# The cheapest rows take about 15 µs and scheduling a task about 3 ms, so one scheduler keeps up
# with its workers if each task has this many rows for every thread in the cluster.
ROWS_PER_THREAD = 250
TASKS_PER_THREAD = 16


def blocks_per_task(n_blocks: int, block_rows: int, n_threads: int) -> int:
    """Many tasks for each thread, so that all end together, yet each worth scheduling."""
    even = n_blocks // (TASKS_PER_THREAD * n_threads)
    worthwhile = min(ROWS_PER_THREAD * n_threads // block_rows, n_blocks // n_threads)
    return max(min(max(even, worthwhile), MAX_TASK_ROWS // block_rows), 1)


@dataclass(frozen=True, eq=False)
class Batch:
    """An order, with how its work is cut into tasks."""

    order: Order
    spans: dict[Scored, int]
    n_holdouts: int

    def wanted(self, role: Scored) -> list[tuple[int, ...]]:
        """The (realization, span) of each task that has blocks to write."""
        lacking = np.asarray(self.order.lacking[role].any(axis=2))
        if not lacking.any():
            return []
        if role == "validation" and self.n_holdouts:
            return [(row,) for row in np.flatnonzero(lacking.any(axis=1)).tolist()]
        starts = np.arange(0, lacking.shape[1], self.spans[role])
        return list(
            map(tuple, np.argwhere(np.logical_or.reduceat(lacking, starts, axis=1)).tolist())
        )

    def n_tasks(self) -> int:
        validation, test = self.wanted("validation"), self.wanted("test")
        measured = {index[0] for index in validation + test}
        fitted = {index[0] for index in test} if self.n_holdouts else measured
        refits = len(validation) * self.n_holdouts
        return 1 + len(measured) + len(fitted) + refits + len(validation) + len(test)


def plan_batches(
    survey: Survey, candidates: Mapping[str, Candidate], n_threads: int, wave_size: int
) -> Iterator[Batch]:
    """Cut what the survey lacks into batches of about `wave_size` tasks or fewer."""
    lacking = [
        {role: survey.lacking(cell, role) for role in SCORED} for cell in range(len(survey.states))
    ]
    n_blocks = sum(int(found.any(axis=3).sum()) for cell in lacking for found in cell.values())
    for place, cell in enumerate(survey.plan.cells):
        pool = tuple(candidates[entry.spelling] for entry in cell.entries)
        spans = {
            role: blocks_per_task(n_blocks, cell.split.block_rows[role], n_threads)
            for role in SCORED
        }
        per_realization = 1 + -(-lacking[place]["test"].shape[2] // spans["test"])
        for resample in range(cell.n_resamples):
            for part in batches(cell.n_realizations, wave_size // per_realization):
                some = {role: lacking[place][role][resample, part] for role in SCORED}
                if any(found.any() for found in some.values()):
                    order = Order(Ticket(survey.store), cell, pool, resample, part.start, some)
                    yield Batch(order, spans, cell.split.holdouts[resample])


def waves_of(planned: Iterator[Batch], wave_size: int) -> Iterator[Wave]:
    builder = _Builder()
    for batch in planned:
        builder.add(batch)
        if len(builder.keys) >= wave_size // 2:
            yield builder.wave()
            builder = _Builder()
    if builder.keys:
        yield builder.wave()


@dataclass
class _Builder:
    """Gathers batches into one wave, in which settings on the same split share its samples."""

    graph: dict[Key, Any] = field(default_factory=dict)
    keys: list[Key] = field(default_factory=list)
    trainings: dict[tuple[str, int, bool], Any] = field(default_factory=dict)

    def add(self, batch: Batch) -> None:
        cell = batch.order.cell
        order = delayed(batch.order, name=_named("order"), traverse=False)
        measured = self._measured(batch, order, with_validation=False)
        if batch.n_holdouts:
            holdouts = _axis(0, batch.n_holdouts, 1)
            held = _blockwise(tasks.cross_fit, "rf", measured, "r", holdouts, "f", order, None)
            self._want(
                _blockwise(tasks.write_cross_fitted, "r", held, "rf", order, None),
                batch,
                "validation",
            )
            self._score(batch, order, measured, ("test",))
        elif cell.refit:
            self._score(batch, order, measured, ("validation",))
            self._score(batch, order, self._measured(batch, order, with_validation=True), ("test",))
        else:
            self._score(batch, order, measured, SCORED)

    def wave(self) -> Wave:
        return Wave(cull(self.graph, self.keys)[0], self.keys)

    def _measured(self, batch: Batch, order: Any, with_validation: bool) -> Any:
        training = self.trainings.setdefault(
            (batch.order.cell.split.key, batch.order.resample, with_validation),
            delayed(tasks.load_training)(order, with_validation),
        )
        realizations = _axis(batch.order.first, len(batch.order.lacking["test"]), 1)
        return _blockwise(tasks.measure, "r", realizations, "r", order, None, training, None)

    def _score(self, batch: Batch, order: Any, measured: Any, roles: tuple[Scored, ...]) -> None:
        fitted = _blockwise(tasks.fit, "r", measured, "r", order, None, roles=roles)
        for role in roles:
            if batch.wanted(role):
                blocks = _axis(0, batch.order.lacking[role].shape[1], batch.spans[role])
                receipts = _blockwise(
                    tasks.score, "rb", fitted, "r", blocks, "b", order, None, role=role
                )
                self._want(receipts, batch, role)

    def _want(self, receipts: Any, batch: Batch, role: Scored) -> None:
        self.graph.update(receipts.dask)
        self.keys += [(receipts.name, *index) for index in batch.wanted(role)]


def _named(kind: str) -> str:
    return f"{kind}-{uuid.uuid4().hex}"


def _axis(start: int, length: int, chunk: int) -> Any:
    import dask.array as da

    return da.from_array(np.arange(start, start + length), chunks=chunk, name=_named("axis"))


def _blockwise(function: Callable[..., Any], out: str, *arguments: Any, **options: Any) -> Any:
    """An array each of whose chunks is one object: a fitted realization, or a receipt."""
    import dask.array as da

    meta = np.empty((0,) * len(out), dtype=object)
    name = _named(function.__name__)
    return da.blockwise(
        function, out, *arguments, meta=meta, name=name, align_arrays=False, **options
    )
