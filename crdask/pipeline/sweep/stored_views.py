"""Computing a costly view's features once for a run, before any candidate needs them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from crdask.arrays import Ints
from crdask.parallel.engine import Engine
from crdask.parallel.progress import progress_bar
from crdask.parallel.workers import Handle
from crdask.pipeline.block_status import Survey
from crdask.splitting.sample_index import Role
from crdask.splitting.splits import UNUSED
from crdask.store.run.features import Features
from crdask.store.run.plan import SCORED, Cell
from crdask.store.run.store import RunStore
from crdask.views.registry import NamedView


@dataclass(frozen=True, eq=False)
class Page:
    """The `lines` of one page that some split uses."""

    store: Handle[RunStore]
    features: Features
    role: Role
    number: int
    lines: Ints


def fill(page: Page) -> None:
    page.store.open()
    values, changed = page.features.page(page.role, page.number, page.lines)
    if changed:
        page.features.array(page.role).write((page.number, 0), values)


def store_features(
    survey: Survey, views: Mapping[str, NamedView], engine: Engine, quiet: bool
) -> None:
    """Only for the samples that the splits use, where the view lacks any scores."""
    store = survey.store
    for view in (each for each in views.values() if each.view.stored):
        if not (cells := list(_lacking(survey, view.spelling))):
            continue
        features = Features.unlearned(store, cells[0], view, survey.plan.layout)
        for role, source in store.identity.sources.items():
            sizes = {f"{role}_row": source.n_rows, view.spelling: features.array(role).chunks[1]}
            features.array(role).describe(sizes, {"view": view.spelling})
        rows = _used(store, cells)
        with progress_bar(len(rows), "sample", quiet, view.spelling) as bar:
            pages = (Page(Handle(store), features, *each) for each in features.pages(rows))
            engine.each(fill, pages, lambda page, _: bar.update(len(page.lines)))


def _lacking(survey: Survey, view: str) -> Iterator[Cell]:
    for place, cell in enumerate(survey.plan.cells):
        own = cell.by_view().get(view, [])
        if any(survey.lacking(place, role)[..., own].any() for role in SCORED):
            yield cell


def _used(store: RunStore, cells: list[Cell]) -> Ints:
    used = np.zeros(store.n_samples, dtype=bool)
    for key, count in {cell.split.key: cell.n_resamples for cell in cells}.items():
        for resample in range(count):
            used |= store.split(key, resample).roles != UNUSED
    return np.flatnonzero(used)
