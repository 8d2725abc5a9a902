"""Computing a costly view's features once for a run, before any candidate needs them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from crdask.arrays import Ints
from crdask.parallel.engine import Engine
from crdask.parallel.progress import progress_bar
from crdask.parallel.workers import Handle
from crdask.pipeline.block_status import BlockStatus
from crdask.splitting.sample_index import Role
from crdask.splitting.splits import UNUSED
from crdask.store.run.features import StoredFeatures
from crdask.store.run.plan import SCORED, SettingPlan
from crdask.store.run.store import RunStore
from crdask.views.registry import NamedView


@dataclass(frozen=True, eq=False)
class Page:
    """The `lines` of one page that some split uses."""

    store: Handle[RunStore]
    features: StoredFeatures
    role: Role
    number: int
    lines: Ints


def fill(page: Page) -> None:
    page.store.open()
    values, changed = page.features.page(page.role, page.number, page.lines)
    if changed:
        page.features.array(page.role).write((page.number, 0), values)


def store_features(
    block_status: BlockStatus, views: Mapping[str, NamedView], engine: Engine, quiet: bool
) -> None:
    """Only for the samples that the splits use, where the view lacks any scores."""
    store = block_status.store
    for view in (each for each in views.values() if each.view.stored):
        if not (setting_plans := list(_lacking(block_status, view.spelling))):
            continue
        features = StoredFeatures.unlearned(
            store, setting_plans[0], view, block_status.plan.sample_schema
        )
        for role, source in store.identity.sources.items():
            sizes = {f"{role}_row": source.n_rows, view.spelling: features.array(role).chunks[1]}
            features.array(role).describe(sizes, {"view": view.spelling})
        rows = _used(store, setting_plans)
        with progress_bar(len(rows), "sample", quiet, view.spelling) as bar:
            pages = (Page(Handle(store), features, *each) for each in features.pages(rows))
            engine.each(fill, pages, lambda page, _: bar.update(len(page.lines)))


def _lacking(block_status: BlockStatus, view: str) -> Iterator[SettingPlan]:
    for place, setting_plan in enumerate(block_status.plan.setting_plans):
        own = setting_plan.by_view().get(view, [])
        if any(block_status.lacking(place, role)[..., own].any() for role in SCORED):
            yield setting_plan


def _used(store: RunStore, setting_plans: list[SettingPlan]) -> Ints:
    used = np.zeros(store.n_samples, dtype=bool)
    for key, count in {
        setting_plan.split.key: setting_plan.n_resamples for setting_plan in setting_plans
    }.items():
        for resample in range(count):
            used |= store.split(key, resample).roles != UNUSED
    return np.flatnonzero(used)
