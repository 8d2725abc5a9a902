"""A run's samples in one view, and whatever else a fit needs from the store."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from crdask.arrays import Array, Ints
from crdask.data.kinds import kind_of
from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.model.mappers import Mapper, in_turn
from crdask.model.training_set import TrainingSet
from crdask.model.view_fitting import FittedView, fit_view
from crdask.model.view_model import ViewedSamples
from crdask.preprocessing.damage import Damage
from crdask.preprocessing.projection_draw import ProjectionDraw
from crdask.splitting.sample_index import Role
from crdask.store.chunks import ChunkedArray, Unreadable, by_page
from crdask.store.run.plan import SettingPlan
from crdask.store.run.store import RunStore
from crdask.views.registry import NamedView

COSTLY_PAGE_ROWS = 32  # a few seconds of an encoder's work
PAGE_ROWS = 2048


def training_of(store: RunStore, numbers: Ints) -> TrainingSet:
    """Read the samples of a `store` that have these ascending `numbers`, as a training set.

    A sample is left out if its class does not occur in the training file.
    """
    labels, n_classes = store.labels()[numbers], store.identity.n_classes
    is_known = labels < n_classes
    numbers = numbers[is_known]
    return TrainingSet.of(store.take(numbers), labels[is_known], numbers, n_classes)


def positions_of(store: RunStore, setting_plan: SettingPlan, numbers: Ints) -> Ints | None:
    """Return the line and column of some samples in their scenes, or None if they are not pixels.

    Parameters
    ----------
    store, setting_plan
    numbers
        The samples' ascending numbers in the run.
    """
    by_file = list(store.by_file(numbers))
    if not all(role in setting_plan.positions for role, _ in by_file):
        return None
    return np.concatenate(
        [setting_plan.positions[role].open(store)[:][rows] for role, rows in by_file]
    )


@dataclass(frozen=True, eq=False)
class StoredFeatures:
    """A view that is fitted for one setting of a run, and gives the features of the run's samples.

    A costly view, which is marked as `stored`, keeps its features in the run, in pages of
    `page_rows` samples. The row of a sample that has not been computed yet is all NaN.
    """

    store: RunStore
    setting_plan: SettingPlan
    view: NamedView
    transform: FittedView
    page_rows: int

    @classmethod
    def fitted(
        cls,
        store: RunStore,
        setting_plan: SettingPlan,
        view: NamedView,
        schema: Schema,
        training: Array | None = None,
    ) -> "StoredFeatures":
        """Fit a view.

        Parameters
        ----------
        store, setting_plan, view, schema
        training : (n_samples, n_features)
            The split's training samples. None will do for a view that learns nothing.
        """
        training = np.empty((0, 0)) if training is None else training
        transform = fit_view(view.view, training, schema, store.identity.seed)
        page_rows = COSTLY_PAGE_ROWS if kind_of(schema).is_costly_to_view else PAGE_ROWS
        return cls(store, setting_plan, view, transform, page_rows)

    def viewed(self, training: TrainingSet, mapper: Mapper = in_turn) -> ViewedSamples:
        """Return the run's `training` samples in this view, with `mapper` reading any pages."""
        if not self.view.view.stored:
            return ViewedSamples.of(self.view, training, self.store.identity.seed, self.transform)
        features = self.take(training.numbers, mapper)
        return ViewedSamples(self.view, self.transform, training.with_values(features))

    def take(self, numbers: Ints, mapper: Mapper = in_turn) -> Array:
        """Return the stored features of the samples with these ascending `numbers`.

        Any that are missing are computed. `mapper` runs the pages.
        """

        def read(place: tuple[Role, int, Ints]) -> Array:
            role, page_number, offsets = place
            page, _ = self.page(role, page_number, offsets)
            return page[offsets]

        return np.concatenate(mapper(read, list(self.pages(numbers))))

    def damaged(self, numbers: Ints, damage: Damage | None) -> Array:
        """Return the features of the samples with these ascending `numbers` after some `damage`.

        They are not stored, since the damage differs between splits and conditions.
        """
        assert damage is not None
        parts, start = [], 0
        for role, rows in self.store.by_file(numbers):
            samples = damage(self._samples(role, rows), numbers[start : start + len(rows)])
            parts.append(self.transform(samples))
            start += len(rows)
        return np.concatenate(parts)

    def pages(self, numbers: Ints) -> Iterator[tuple[Role, int, Ints]]:
        """Yield the file, the page and the offsets in it of the samples with these `numbers`."""
        for role, rows in self.store.by_file(numbers):
            for page_number, offsets in by_page(rows, self.page_rows):
                yield role, page_number, offsets

    def array(self, role: Role) -> ChunkedArray:
        """Return the array of the features of the file with this `role`."""
        view_plan = self.setting_plan.views[self.view.spelling]
        path = f"features/{view_plan.key}_{role}"
        chunks = (self.page_rows, view_plan.n_features)
        return ChunkedArray(self.store.folder, path, chunks, "float32", compressed=True)

    def page(self, role: Role, number: int, offsets: Ints) -> tuple[Array, int]:
        """Return a page in which some rows are filled, and how many had to be computed.

        Parameters
        ----------
        role, number
            The page's file, and its index in that file.
        offsets
            The rows of the page that are wanted.
        """
        array = self.array(role)
        try:
            page = array.read((number, 0)).copy()
        except Unreadable:
            page = np.full(array.chunks, np.nan, dtype=np.float32)
        missing = offsets[np.isnan(page[offsets]).all(axis=1)]
        if len(missing):
            page[missing] = self.transform(self._samples(role, number * self.page_rows + missing))
        return page, len(missing)

    def _samples(self, role: Role, rows: Ints) -> SampleSet:
        """Read some samples of one file, with their scene if the view looks at it."""
        values = self.store.take_from(role, rows)
        cubes = self.setting_plan.views[self.view.spelling].cubes if self.view.view.radius else {}
        if role not in cubes:
            return SampleSet.bare(values)
        positions = self.setting_plan.positions[role].open(self.store).take(rows)
        return SampleSet.bare(values, positions, cubes[role].open(self.store))


def projection_of(
    store: RunStore,
    setting_plan: SettingPlan,
    view: NamedView,
    realization: int,
    n_features: int,
    record: bool = True,
) -> ProjectionDraw:
    """Return one of a run's Φ. A random one is drawn again, and is checked against its hash.

    Parameters
    ----------
    store, setting_plan, view, realization
        The run, the setting and the view that Φ belongs to, and the number of the draw.
    n_features
        The width of the view.
    record
        Whether to store the hash, if the run has none yet.
    """
    own_phi = None if setting_plan.phi is None else store.matrix(setting_plan.phi)
    setting = setting_plan.setting_of(view.spelling)
    columns = store.used_columns() if setting.random and view.view.keeps_zeros else None
    projection = ProjectionDraw.drawn(
        setting, store.identity.seed, realization, n_features, own_phi, columns is not None
    )
    if columns is not None:
        projection.expect(columns)
    if setting.random:
        name = setting_plan.phi_name(view.spelling, n_features)
        store.check_phi(name, realization, projection.phi_hash(), record)
    return projection
