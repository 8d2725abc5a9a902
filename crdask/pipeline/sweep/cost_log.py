"""Keeping the tasks' times in the run's history, where a later sweep or reducer finds them."""

import time
from collections.abc import Mapping
from dataclasses import asdict, replace
from statistics import median

from crdask.pipeline.block_status import read_history
from crdask.store.run.costs import Cost, Timing, step_name
from crdask.store.run.plan import Plan, SettingPlan
from crdask.store.run.store import RunStore
from crdask.timing import VIEW
from crdask.views.registry import NamedView

MIN_SAVE_SECONDS = 1.0  # from one write of the history to the next
SAVE_SHARE = 0.01  # of the driver's time, at most


class CostLog:
    """Adds the costs that tasks report to those in the history.

    It writes the history now and then, so that a sweep that is killed leaves the times of the
    blocks that it has finished.

    Parameters
    ----------
    store, plan
        The run's store, and what the sweep computes.
    views
        The sweep's views, by spelling.

    Attributes
    ----------
    history
        The record that `save` writes. See `read_history`.
    """

    def __init__(self, store: RunStore, plan: Plan, views: Mapping[str, NamedView]) -> None:
        self.history = read_history(store)
        self._store = store
        self._page_seconds: dict[str, list[float]] = {}
        self._next_save = time.monotonic() + MIN_SAVE_SECONDS
        self._in_stored_views = {
            setting_plan.array(store, candidate, "test").path: (setting_plan, candidate.view)
            for setting_plan in plan.setting_plans
            for candidate in setting_plan.candidates
            if views[candidate.view].view.stored
        }

    def add(self, costs: Mapping[str, Cost]) -> None:
        """Add some `costs`, which are keyed by the paths of their arrays of test scores."""
        recorded = self.history["costs"]
        for path, reported in costs.items():
            cost: Cost | None = reported
            if path in self._in_stored_views:
                cost = self._with_features(reported, *self._in_stored_views[path])
            if cost is not None:
                earlier = Cost.from_record(recorded[path]) if path in recorded else Cost()
                recorded[path] = asdict(earlier + cost)
        self._save_if_due()

    def add_page(self, view_key: str, seconds: float) -> None:
        """Add the `seconds` for one sample on a page of the stored view with this `view_key`."""
        self._page_seconds.setdefault(view_key, []).append(seconds)
        self._save_if_due()

    def save(self) -> None:
        """Write the history into the store."""
        start = time.monotonic()
        for view_key, seconds in self._page_seconds.items():
            # The median passes over each worker's first page, on which a network warms up.
            self.history["views"][view_key] = median(seconds)
        self._store.write("history", self.history)
        self._next_save = start + max(MIN_SAVE_SECONDS, (time.monotonic() - start) / SAVE_SHARE)

    def _save_if_due(self) -> None:
        if time.monotonic() >= self._next_save:
            self.save()

    def _with_features(self, cost: Cost, setting_plan: SettingPlan, view: str) -> Cost | None:
        """Return a cost with the time of the stored features that its task only read.

        Return None if they were stored by a version that kept no time.
        """
        per_sample = self.history["views"].get(setting_plan.views[view].key)
        if per_sample is None:
            return None
        counts = setting_plan.split.counts
        n_atoms = counts["train"][0] + (counts["validation"][0] if setting_plan.refit else 0)

        def with_samples(timing: Timing, n_samples: int) -> Timing:
            features = {step_name(VIEW, view): per_sample * n_samples * timing.count}
            return replace(timing, seconds=timing.seconds | features)

        return Cost(with_samples(cost.fit, n_atoms), with_samples(cost.query, 1))
