"""Computing a costly view's features once for a run, before any candidate needs them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from crdask.arrays import Ints
from crdask.parallel.engine import Engine
from crdask.parallel.progress import progress_bar
from crdask.parallel.workers import Handle
from crdask.pipeline.block_status import BlockStatus
from crdask.splitting.sample_index import UNUSED, Role
from crdask.store.run.features import StoredFeatures
from crdask.store.run.plan import SCORED, SettingPlan
from crdask.store.run.store import RunStore
from crdask.views.registry import NamedView


@dataclass(frozen=True, eq=False)
class FeaturePage:
    """One page of a file's features, with the `offsets` in it of the samples that a split uses."""

    store: Handle[RunStore]
    features: StoredFeatures
    role: Role
    number: int
    offsets: Ints


def fill_page(page: FeaturePage) -> None:
    """Compute and store whichever of a `page`'s wanted rows are missing."""
    page.store.open()  # refuses a worker that cannot see the run
    values, has_changed = page.features.page(page.role, page.number, page.offsets)
    if has_changed:
        page.features.array(page.role).write((page.number, 0), values)


def store_features(
    block_status: BlockStatus, views: Mapping[str, NamedView], engine: Engine, quiet: bool
) -> None:
    """Store each costly view's features for the samples of the splits in which it lacks scores.

    Parameters
    ----------
    block_status
    views
        The sweep's views, by spelling.
    engine
        Runs the pages.
    quiet
        Whether to hide the progress bar.
    """
    store, schema = block_status.store, block_status.plan.sample_schema
    for spelling, view in views.items():
        setting_plans = list(_unfinished(block_status, spelling)) if view.view.stored else []
        if not setting_plans:
            continue
        features = StoredFeatures.fitted(store, setting_plans[0], view, schema)
        for role, source in store.identity.sources.items():
            array = features.array(role)
            sizes = {f"{role}_row": source.n_rows, spelling: array.chunks[1]}
            array.write_metadata(sizes, {"view": spelling})
        numbers = _used_samples(store, setting_plans)
        with progress_bar(len(numbers), "sample", quiet, spelling) as bar:
            pages = (FeaturePage(Handle(store), features, *at) for at in features.pages(numbers))
            engine.each(fill_page, pages, lambda page, _: bar.update(len(page.offsets)))


def _unfinished(block_status: BlockStatus, view: str) -> Iterator[SettingPlan]:
    """Yield the settings in which some candidate of a view lacks scores."""
    for index, setting_plan in enumerate(block_status.plan.setting_plans):
        columns = setting_plan.by_view().get(view, [])
        if any(block_status.lacking(index, role)[..., columns].any() for role in SCORED):
            yield setting_plan


def _used_samples(store: RunStore, setting_plans: list[SettingPlan]) -> Ints:
    is_used = np.zeros(store.n_samples, dtype=bool)
    n_resamples = {each.split.key: each.n_resamples for each in setting_plans}
    for key, count in n_resamples.items():
        for resample in range(count):
            is_used |= store.split(key, resample).roles != UNUSED
    return np.flatnonzero(is_used)
