"""The Dask array graph: realizations along one axis, blocks of samples along the other.

    load_view ─ measure[Φ] ─┬─ fit[Φ] ────────────────── score[Φ, blocks]
                            └─ score_one_fold[Φ, fold] ─ write_folds[Φ]

Where samples are damaged, `damage_view` follows `load_view` and one `damage_split` for all views.

Where the folds share the fit's work, one task does the fit, the folds and their writing. Where the
training samples are not in memory, passes over them come first, and the fits start from moments. In
`blockwise`, the axes are "r" for realizations, "b" for blocks and "f" for folds.
"""

import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from dask.delayed import delayed
from dask.optimization import cull
from dask.task_spec import Task, TaskRef
from dask.typing import Key

from crdask.parallel.engine import Wave
from crdask.pipeline.reduce.head_start import HeadStart
from crdask.pipeline.sweep import moment_tasks, tasks
from crdask.pipeline.sweep.shares import Share
from crdask.store.run.plan import SCORED, Scored


def waves_of(
    shares: Iterable[Share], wave_size: int, head_start: HeadStart | None = None
) -> Iterator[Wave]:
    """Yield graphs that together do some shares of work.

    Parameters
    ----------
    shares
    wave_size
        About the most tasks in a graph.
    head_start
        If it is given, each Φ's blends are learned as soon as its validation scores are written.
    """
    builder = _WaveBuilder()
    for share in shares:
        builder.add(share)
        if head_start is not None:
            builder.add_learning(share, head_start)
        if len(builder.keys) >= wave_size // 2:
            yield builder.wave()
            builder = _WaveBuilder()
    if builder.keys:
        yield builder.wave()


@dataclass
class _WaveBuilder:
    """Gathers shares into one wave, in which a split's samples are loaded once for each view."""

    graph: dict[Key, Any] = field(default_factory=dict)
    keys: list[Key] = field(default_factory=list)
    loaded_views: dict[tuple[str, int, str, bool], Any] = field(default_factory=dict)
    damaged_splits: dict[tuple[object, ...], Any] = field(default_factory=dict)
    # For each Φ of the latest share, by its position, the tasks that write its validation scores.
    validating: dict[int, list[Key]] = field(default_factory=dict)

    def wave(self) -> Wave:
        return Wave(cull(self.graph, self.keys)[0], self.keys)

    def add(self, share: Share) -> None:
        self.validating = {}
        work = delayed(share.work, name=_unique_name("work"), traverse=False)
        if share.moments is None:
            self._add_from_samples(share, work)
        else:
            self._add_from_moments(share, work)

    def add_learning(self, share: Share, head_start: HeadStart) -> None:
        learner = head_start.learner(share.work.setting_plan, share.work.resample)
        if learner is None:
            return
        name = _unique_name("learn")
        for row, keys in self.validating.items():
            learn = partial(learner, share.work.first_realization + row)
            self.graph[name, row] = Task((name, row), _after, learn, *map(TaskRef, keys))
            self.keys.append((name, row))

    def _add_from_samples(self, share: Share, work: Any) -> None:
        setting_plan = share.work.setting_plan
        measured = self._measured(share, work, with_validation=False)
        if share.n_folds and setting_plan.shares_fit:
            fitted = _blockwise(tasks.fit_with_folds, "r", measured, "r", work, None)
            self._want(_blockwise(tasks.validation_report, "r", fitted, "r"), share, "validation")
            self._score(share, work, fitted, ("test",))
        elif share.n_folds:
            numbers = _axis(0, share.n_folds, 1)
            folds = _blockwise(tasks.score_one_fold, "rf", measured, "r", numbers, "f", work, None)
            reports = _blockwise(tasks.write_folds, "r", folds, "rf", work, None)
            self._want(reports, share, "validation")
            self._fit_and_score(share, work, measured, ("test",))
        elif setting_plan.refit:
            self._fit_and_score(share, work, measured, share.work.validating_roles)
            with_validation = self._measured(share, work, with_validation=True)
            self._fit_and_score(share, work, with_validation, ("test",))
        else:
            self._fit_and_score(share, work, measured, setting_plan.roles)

    def _add_from_moments(self, share: Share, work: Any) -> None:
        moments = delayed(share.moments, name=_unique_name("moments"), traverse=False)
        arguments = _realizations(share), "r", work, None, moments, None
        roles = SCORED
        if share.n_folds:
            samples = delayed(moment_tasks.load_scored_samples)(work, moments)
            score_folds = moment_tasks.score_folds_from_moments
            self._want(_blockwise(score_folds, "r", *arguments, samples, None), share, "validation")
            roles = ("test",)
        for role in roles:
            fitted = _blockwise(moment_tasks.fit_from_moments, "r", *arguments, role=role)
            self._score(share, work, fitted, (role,))

    def _measured(self, share: Share, work: Any, with_validation: bool) -> Any:
        split_key, view = share.work.setting_plan.split.key, share.work.view.spelling
        key = split_key, share.work.resample, view, with_validation
        loaded = self.loaded_views.setdefault(key, delayed(tasks.load_view)(work, with_validation))
        if share.work.has_damage:
            setting = share.work.setting_plan.setting
            levels = split_key, share.work.resample, setting.occlude, setting.corrupt
            damaged = self.damaged_splits.setdefault(levels, delayed(tasks.damage_split)(work))
            loaded = delayed(tasks.damage_view)(work, loaded, damaged)
        return _blockwise(tasks.measure, "r", _realizations(share), "r", work, None, loaded, None)

    def _fit_and_score(
        self, share: Share, work: Any, measured: Any, roles: tuple[Scored, ...]
    ) -> None:
        fitted = _blockwise(tasks.fit, "r", measured, "r", work, None, roles=roles)
        self._score(share, work, fitted, roles)

    def _score(self, share: Share, work: Any, fitted: Any, roles: tuple[Scored, ...]) -> None:
        for role in roles:
            if share.wanted_tasks(role):
                blocks = _axis(0, share.work.missing[role].shape[1], share.blocks_per_task[role])
                arguments = fitted, "r", blocks, "b", work, None
                self._want(_blockwise(tasks.score, "rb", *arguments, role=role), share, role)

    def _want(self, reports: Any, share: Share, role: Scored) -> None:
        """Ask for those chunks of an array of reports whose tasks have blocks to write."""
        self.graph.update(reports.dask)
        for index in share.wanted_tasks(role):
            key = reports.name, *index
            self.keys.append(key)
            if role != "test":
                self.validating.setdefault(index[0], []).append(key)


def _after(action: Callable[[], None], *_: tasks.WriteReport) -> tasks.WriteReport:
    """Do something that must wait for other tasks, and report that it wrote nothing."""
    action()
    return tasks.WriteReport()


def _unique_name(prefix: str) -> str:
    return f"{prefix}-{uuid.uuid4().hex}"


def _realizations(share: Share) -> Any:
    return _axis(share.work.first_realization, len(share.work.missing["test"]), 1)


def _axis(start: int, length: int, chunk: int) -> Any:
    import dask.array as da

    return da.from_array(np.arange(start, start + length), chunks=chunk, name=_unique_name("axis"))


def _blockwise(function: Callable[..., Any], axes: str, *arguments: Any, **options: Any) -> Any:
    """Return an array each of whose chunks is one object, such as a fit or a report."""
    import dask.array as da

    meta = np.empty((0,) * len(axes), dtype=object)
    name = _unique_name(function.__name__)
    return da.blockwise(
        function, axes, *arguments, meta=meta, name=name, align_arrays=False, **options
    )
