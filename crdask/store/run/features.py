"""A run's samples in one view, and from them what a fit needs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from crdask.arrays import Array, Ints
from crdask.data.kinds import kind_of
from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.model.cross_fitting import Mapper, in_turn
from crdask.model.fitting import Training
from crdask.model.view_fitting import InForm, fit_view
from crdask.preprocessing.sensor import ProjectionDraw
from crdask.splitting.sample_index import Role
from crdask.store.chunks import ChunkedArray, Unreadable, by_page
from crdask.store.run.plan import SettingPlan
from crdask.store.run.scenes import StoredLines
from crdask.store.run.store import RunStore
from crdask.views.registry import NamedView

IMAGE_PAGE = 32  # a few seconds of an encoder's work
PIXEL_PAGE = 2048


def training_of(store: RunStore, rows: Ints) -> Training:
    """The samples as they were read, without any whose class the training file lacks."""
    labels, n_classes = store.labels()[rows], store.identity.n_classes
    rows, labels = rows[labels < n_classes], labels[labels < n_classes]
    return Training(store.take(rows), labels, rows, n_classes)


def positions_of(store: RunStore, setting_plan: SettingPlan, rows: Ints) -> Ints | None:
    """Where in their scenes these samples are, if they are pixels."""
    found = list(store.by_file(rows))
    if not all(role in setting_plan.positions for role, _ in found):
        return None
    return np.concatenate(
        [StoredLines(store, setting_plan.positions[role])[:][own] for role, own in found]
    )


@dataclass(frozen=True, eq=False)
class StoredFeatures:
    """A view, fitted for one setting.

    Those of a `stored` view are kept in pages, in which a sample not yet computed is all NaN.
    """

    store: RunStore
    setting_plan: SettingPlan
    view: NamedView
    transform: InForm
    page_rows: int

    @classmethod
    def fitted(
        cls,
        store: RunStore,
        setting_plan: SettingPlan,
        view: NamedView,
        schema: Schema,
        training: Array,
    ) -> "StoredFeatures":
        transform = fit_view(view.view, training, schema, store.identity.seed)
        return cls(
            store,
            setting_plan,
            view,
            transform,
            IMAGE_PAGE if kind_of(schema).is_costly_to_view else PIXEL_PAGE,
        )

    @classmethod
    def unlearned(
        cls, store: RunStore, setting_plan: SettingPlan, view: NamedView, schema: Schema
    ) -> "StoredFeatures":
        """Of a view that does not read the training samples."""
        return cls.fitted(store, setting_plan, view, schema, np.empty((0, 0)))

    def of(self, training: Training, mapper: Mapper = in_turn) -> Training:
        """The training samples, which are at hand as they were read, in this view."""
        if self.view.view.stored:
            return replace(training, samples=self.take(training.rows, mapper))
        return replace(training, samples=self.transform(SampleSet.bare(training.samples)))

    def take(self, rows: Ints, mapper: Mapper = in_turn) -> Array:
        """The stored features of these ascending samples; any that are lacking are computed."""
        return np.concatenate(mapper(lambda at: self.page(*at)[0][at[2]], list(self.pages(rows))))

    def pages(self, rows: Ints) -> Iterator[tuple[Role, int, Ints]]:
        for role, own in self.store.by_file(rows):
            yield from ((role, *each) for each in by_page(own, self.page_rows))

    def array(self, role: Role) -> ChunkedArray:
        planned = self.setting_plan.views[self.view.spelling]
        path, chunks = f"features/{planned.key}_{role}", (self.page_rows, planned.n_features)
        return ChunkedArray(self.store.folder, path, chunks, "float32", compressed=True)

    def page(self, role: Role, number: int, lines: Ints) -> tuple[Array, bool]:
        """A page in which these lines are filled, and whether any had to be computed."""
        array = self.array(role)
        try:
            page = array.read((number, 0)).copy()
        except Unreadable:
            page = np.full(array.chunks, np.nan, dtype=np.float32)
        lacking = lines[np.isnan(page[lines]).all(axis=1)]
        if len(lacking):
            page[lacking] = self.transform(self._batch(role, number * self.page_rows + lacking))
        return page, bool(len(lacking))

    def _batch(self, role: Role, rows: Ints) -> SampleSet:
        values, cubes = (
            self.store.take_from(role, rows),
            self.setting_plan.views[self.view.spelling].cubes,
        )
        if role not in cubes:
            return SampleSet.bare(values)
        places = StoredLines(self.store, self.setting_plan.positions[role])[rows[0] : rows[-1] + 1]
        return SampleSet.bare(values, places[rows - rows[0]], StoredLines(self.store, cubes[role]))


def recipe_of(
    store: RunStore,
    setting_plan: SettingPlan,
    view: NamedView,
    realization: int,
    width: int,
    record: bool = True,
) -> ProjectionDraw:
    """The recipe with its Φ, which if random is drawn again and checked against its hash."""
    own = None if setting_plan.phi is None else store.matrix(setting_plan.phi)
    setting = setting_plan.setting_of(view.spelling)
    columns = store.used_columns() if setting.random and view.view.keeps_zeros else None
    recipe = ProjectionDraw.drawn(
        setting, store.identity.seed, realization, width, own, columns is not None
    )
    if columns is not None:
        recipe.expect(columns)
    if setting.random:
        found = recipe.phi_hash()
        store.check_phi(setting_plan.phi_name(view.spelling, width), realization, found, record)
    return recipe
