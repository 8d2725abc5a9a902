"""The Dask array graph: realizations along one axis, blocks of samples along the other.

view training ─ measure[Φ] ─┬─ fit[Φ] ─────────── score[Φ, blocks]
                            └─ cross_fit[Φ, fold] ─ write[Φ]

Where the folds share the fit's work, one task does the fit, the folds and their writing. Where no
process holds the training samples, passes over them come first, and the fits start from moments.
"""

import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from dask.delayed import delayed
from dask.optimization import cull
from dask.typing import Key

from crdask.arrays import Bools, batches
from crdask.model.fit_moments import count_passes
from crdask.model.training_mode import FitRequirements
from crdask.parallel.engine import Engine, Wave
from crdask.parallel.workers import Handle
from crdask.pipeline.block_status import BlockStatus
from crdask.pipeline.moments import count_scan_tasks
from crdask.pipeline.sweep import from_moments, tasks
from crdask.pipeline.sweep.from_moments import MomentFits
from crdask.pipeline.sweep.planning import Planner
from crdask.pipeline.sweep.tasks import Work
from crdask.store.run.plan import SCORED, Scored, SettingPlan

MAX_TASK_ROWS = 2**18
# The cheapest rows take about 15 µs and scheduling a task about 3 ms, so one scheduler keeps up
# with its workers if each task has this many rows for every thread in the cluster.
ROWS_PER_THREAD = 250
TASKS_PER_THREAD = 16
PASS_CELLS = 2**20  # of the moments and Φ that one task of a pass carries
MAX_PASS_REALIZATIONS = 10  # so that a killed job loses little


def blocks_per_task(n_blocks: int, block_rows: int, n_threads: int) -> int:
    """Many tasks for each thread, so that all end together, yet each worth scheduling."""
    even = n_blocks // (TASKS_PER_THREAD * n_threads)
    worthwhile = min(ROWS_PER_THREAD * n_threads // block_rows, n_blocks // n_threads)
    return max(min(max(even, worthwhile), MAX_TASK_ROWS // block_rows), 1)


@dataclass(frozen=True, eq=False)
class Share:
    """Some work, with how it is cut into tasks.

    learned : if its demand is met `by_moments`, what the passes found, once they are made.
    """

    work: Work
    spans: dict[Scored, int]
    n_holdouts: int
    demand: FitRequirements
    learned: MomentFits | None = None

    def scanned(self, engine: Engine) -> "Share":
        rows = {index[0] for role in SCORED for index in self.wanted(role)}
        realizations = [self.work.first + row for row in sorted(rows)]
        return replace(self, learned=from_moments.learn(self.work, realizations, engine))

    def wanted(self, role: Scored) -> list[tuple[int, ...]]:
        """The (realization, span) of each task that has blocks to write."""
        lacking = np.asarray(self.work.lacking[role].any(axis=2))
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
        if (demand := self.demand).by_moments:
            each = count_scan_tasks(demand.shape.n_atoms, demand.shape.n_raw_features)
            scanning = each * count_passes(demand.setting, demand.candidates)
            return scanning + len(measured) + len(validation) + len(test)
        apart = 0 if self.work.setting_plan.shares_fit else self.n_holdouts
        fitted = {index[0] for index in test} if apart else measured
        refits = len(validation) * apart
        return 1 + len(measured) + len(fitted) + refits + len(validation) + len(test)


def plan_shares(
    block_status: BlockStatus, planner: Planner, n_threads: int, wave_size: int
) -> Iterator[Share]:
    """Cut what the survey lacks into shares of about `wave_size` tasks or fewer."""
    store, schema, parts = (
        Handle(block_status.store),
        block_status.plan.sample_schema,
        list(_by_view(block_status)),
    )
    n_blocks = sum(
        int(found.any(axis=3).sum()) for _, lacking in parts for found in lacking.values()
    )
    demands = [demand for _, demand in planner.demands(block_status.plan.setting_plans)]
    for (setting_plan, lacking), demand in zip(parts, demands, strict=True):
        view, pool = demand.view, tuple(demand.candidates)
        spans = {
            role: blocks_per_task(n_blocks, setting_plan.split.block_rows[role], n_threads)
            for role in SCORED
        }
        per_realization = 1 + -(-lacking["test"].shape[2] // spans["test"])
        size = realizations_a_pass(setting_plan, demand) if demand.by_moments else None
        for resample in range(setting_plan.n_resamples):
            for part in batches(setting_plan.n_realizations, size or wave_size // per_realization):
                some = {role: lacking[role][resample, part] for role in SCORED}
                if any(found.any() for found in some.values()):
                    work = Work(store, schema, setting_plan, view, pool, resample, part.start, some)
                    yield Share(work, spans, setting_plan.split.holdouts[resample], demand)


def fits_a_realization(setting_plan: SettingPlan) -> int:
    return 1 + setting_plan.refit + max(setting_plan.split.holdouts)


def realizations_a_pass(setting_plan: SettingPlan, demand: FitRequirements) -> int:
    """As many as may share each reading of the samples."""
    phi_cells = (demand.setting.dim or 0) * demand.shape.n_raw_features
    each = fits_a_realization(setting_plan) * (demand.moment_cells + phi_cells)
    return int(
        np.clip(PASS_CELLS // each, 1, min(setting_plan.n_realizations, MAX_PASS_REALIZATIONS))
    )


def _by_view(block_status: BlockStatus) -> Iterator[tuple[SettingPlan, dict[Scored, Bools]]]:
    """Each cell with the candidates of one view at a time, and what those lack."""
    for place, setting_plan in enumerate(block_status.plan.setting_plans):
        lacking = {role: block_status.lacking(place, role) for role in SCORED}
        for own in setting_plan.by_view().values():
            entries = [setting_plan.candidates[index] for index in own]
            yield (
                setting_plan.with_candidates(entries),
                {role: lacking[role][..., own] for role in SCORED},
            )


def waves_of(planned: Iterable[Share], wave_size: int) -> Iterator[Wave]:
    builder = _Builder()
    for share in planned:
        builder.add(share)
        if len(builder.keys) >= wave_size // 2:
            yield builder.wave()
            builder = _Builder()
    if builder.keys:
        yield builder.wave()


@dataclass
class _Builder:
    """Gathers shares into one wave, in which a split's samples are loaded once for each view."""

    graph: dict[Key, Any] = field(default_factory=dict)
    keys: list[Key] = field(default_factory=list)
    trainings: dict[tuple[str, int, str, bool], Any] = field(default_factory=dict)

    def add(self, share: Share) -> None:
        setting_plan = share.work.setting_plan
        work = delayed(share.work, name=_named("work"), traverse=False)
        if share.learned is not None:
            self._add_learned(share, work)
            return
        measured = self._measured(share, work, with_validation=False)
        if share.n_holdouts and setting_plan.shares_fit:
            fitted = _blockwise(tasks.fit_with_folds, "r", measured, "r", work, None)
            self._want(_blockwise(tasks.validated, "r", fitted, "r"), share, "validation")
            self._score_fitted(share, work, fitted, ("test",))
        elif share.n_holdouts:
            holdouts = _axis(0, share.n_holdouts, 1)
            held = _blockwise(tasks.cross_fit, "rf", measured, "r", holdouts, "f", work, None)
            self._want(
                _blockwise(tasks.write_cross_fitted, "r", held, "rf", work, None),
                share,
                "validation",
            )
            self._score(share, work, measured, ("test",))
        elif setting_plan.refit:
            self._score(share, work, measured, ("validation",))
            self._score(share, work, self._measured(share, work, with_validation=True), ("test",))
        else:
            self._score(share, work, measured, SCORED)

    def _add_learned(self, share: Share, work: Any) -> None:
        learned = delayed(share.learned, name=_named("moments"), traverse=False)
        realizations = _axis(share.work.first, len(share.work.lacking["test"]), 1)
        arguments = realizations, "r", work, None, learned, None
        if share.n_holdouts:
            held = delayed(from_moments.load_held)(work, learned)
            written = _blockwise(from_moments.cross_fit_moments, "r", *arguments, held, None)
            self._want(written, share, "validation")
        for role in SCORED[bool(share.n_holdouts) :]:
            fitted = _blockwise(from_moments.fit_moments, "r", *arguments, role=role)
            self._score_fitted(share, work, fitted, (role,))

    def wave(self) -> Wave:
        return Wave(cull(self.graph, self.keys)[0], self.keys)

    def _measured(self, share: Share, work: Any, with_validation: bool) -> Any:
        training = self.trainings.setdefault(
            (
                share.work.setting_plan.split.key,
                share.work.resample,
                share.work.view.spelling,
                with_validation,
            ),
            delayed(tasks.load_training)(work, with_validation),
        )
        realizations = _axis(share.work.first, len(share.work.lacking["test"]), 1)
        return _blockwise(tasks.measure, "r", realizations, "r", work, None, training, None)

    def _score(self, share: Share, work: Any, measured: Any, roles: tuple[Scored, ...]) -> None:
        fitted = _blockwise(tasks.fit, "r", measured, "r", work, None, roles=roles)
        self._score_fitted(share, work, fitted, roles)

    def _score_fitted(
        self, share: Share, work: Any, fitted: Any, roles: tuple[Scored, ...]
    ) -> None:
        for role in roles:
            if share.wanted(role):
                blocks = _axis(0, share.work.lacking[role].shape[1], share.spans[role])
                written = _blockwise(
                    tasks.score, "rb", fitted, "r", blocks, "b", work, None, role=role
                )
                self._want(written, share, role)

    def _want(self, written: Any, share: Share, role: Scored) -> None:
        self.graph.update(written.dask)
        self.keys += [(written.name, *index) for index in share.wanted(role)]


def _named(kind: str) -> str:
    return f"{kind}-{uuid.uuid4().hex}"


def _axis(start: int, length: int, chunk: int) -> Any:
    import dask.array as da

    return da.from_array(np.arange(start, start + length), chunks=chunk, name=_named("axis"))


def _blockwise(function: Callable[..., Any], out: str, *arguments: Any, **options: Any) -> Any:
    """An array each of whose chunks is one object: a fitted realization, or a count of blocks."""
    import dask.array as da

    meta = np.empty((0,) * len(out), dtype=object)
    name = _named(function.__name__)
    return da.blockwise(
        function, out, *arguments, meta=meta, name=name, align_arrays=False, **options
    )
