"""Computing a costly view's features once for a run, before any candidate needs them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from crdask.arrays import Ints
from crdask.parallel.engine import Engine
from crdask.parallel.progress import progress_bar
from crdask.parallel.workers import Handle
from crdask.pipeline.block_status import BlockStatus
from crdask.pipeline.sweep.cost_log import CostLog
from crdask.splitting.sample_index import UNUSED, Role
from crdask.store.run.features import StoredFeatures
from crdask.store.run.plan import SettingPlan
from crdask.store.run.store import RunStore
from crdask.timing import Ledger
from crdask.views.registry import NamedView


@dataclass(frozen=True, eq=False)
class FeaturePage:
    """One page of a file's features, with the `offsets` in it of the samples that a split uses."""

    store: Handle[RunStore]
    features: StoredFeatures
    role: Role
    number: int
    offsets: Ints


def fill_page(page: FeaturePage) -> float | None:
    """Compute and store whichever of a `page`'s wanted rows are missing.

    Return the processor seconds for one sample, or None if no row was missing.
    """
    page.store.open()  # refuses a worker that cannot see the run
    with Ledger() as ledger:
        values, n_computed = page.features.page(page.role, page.number, page.offsets)
    if not n_computed:
        return None
    page.features.array(page.role).write((page.number, 0), values)
    return sum(ledger.seconds.values()) / n_computed


def store_features(
    block_status: BlockStatus,
    views: Mapping[str, NamedView],
    engine: Engine,
    cost_log: CostLog,
    quiet: bool,
) -> None:
    """Store each costly view's features for the samples of the splits in which it lacks scores.

    Parameters
    ----------
    block_status
        Says which blocks are missing.
    views
        The sweep's views, by spelling.
    engine
        Runs the pages.
    cost_log
        Receives each view's time for one sample.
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
        _fill_pages(features, numbers, engine, cost_log, quiet)


def _fill_pages(
    features: StoredFeatures, numbers: Ints, engine: Engine, cost_log: CostLog, quiet: bool
) -> None:
    """Store the features of the samples with these `numbers`, and log their time."""
    spelling = features.view.spelling
    with progress_bar(len(numbers), "samples", quiet, f"computing the view {spelling}") as bar:

        def take(page: FeaturePage, seconds: float | None) -> None:
            bar.update(len(page.offsets))
            if seconds is not None:
                cost_log.add_page(features.setting_plan.views[spelling].key, seconds)

        store = Handle(features.store)
        pages = (FeaturePage(store, features, *at) for at in features.pages(numbers))
        engine.each(fill_page, pages, take)
    cost_log.save()


def _unfinished(block_status: BlockStatus, view: str) -> Iterator[SettingPlan]:
    """Yield the settings in which some candidate of a view lacks scores."""
    for index, setting_plan in enumerate(block_status.plan.setting_plans):
        columns = setting_plan.by_view().get(view, [])
        if any(
            block_status.lacking(index, role)[..., columns].any() for role in setting_plan.roles
        ):
            yield setting_plan


def _used_samples(store: RunStore, setting_plans: list[SettingPlan]) -> Ints:
    is_used = np.zeros(store.n_samples, dtype=bool)
    n_resamples = {each.split.key: each.n_resamples for each in setting_plans}
    for key, count in n_resamples.items():
        for resample in range(count):
            is_used |= store.split(key, resample).roles != UNUSED
    return np.flatnonzero(is_used)
