"""A `ModelSpec` as JSON, in a run's plan and in a model's metadata."""

from collections.abc import Iterable
from typing import Any, Self

from pydantic import Field

from crdask.arrays import Floats
from crdask.combine.blend import Metric
from crdask.methods.registry import matrices_in, restored
from crdask.model.defaults.pool import PoolName
from crdask.model.spec import ModelSpec, NamedCandidate
from crdask.preprocessing.setting import Setting
from crdask.store.records import Stored
from crdask.views.registry import NamedView, restored_view

DEFAULT_COMBINER = "stack"


class StoredView(Stored):
    """A view by its spelling, with all that decides its features."""

    spelling: str
    identity: dict[str, Any]

    @classmethod
    def of(cls, view: NamedView) -> Self:
        """Return the record of a `view`."""
        return cls(spelling=view.spelling, identity=view.view.identity())


class StoredCandidate(Stored):
    """A candidate that the user named. With no `view`, it is for every view."""

    spelling: str
    identity: dict[str, Any]
    view: StoredView | None


class StoredSpec(Stored):
    """The stored form of a `ModelSpec`. Nothing in it was learned, so an update can start from it.

    Attributes
    ----------
    combiner
        The spelling of the combiner that learns the model's blend.
    views, pool, candidates, settings, realizations, reading
        As in `ModelSpec`, without any baselines.
    matrices, phi
        The names of the user's own matrices, and of the Φ among them.
    """

    combiner: str
    views: list[StoredView | None]
    pool: PoolName | None
    candidates: list[StoredCandidate]
    settings: list[Setting]
    realizations: tuple[int, ...] = (0,)
    matrices: list[str] = Field(default_factory=list)
    phi: str | None = None
    reading: dict[str, Any] = Field(default_factory=dict)

    @classmethod
    def of(cls, spec: ModelSpec) -> Self:
        """Return the record of a `spec`."""
        candidates = [
            StoredCandidate(
                spelling=named.candidate.spelling,
                identity=named.candidate.method.identity(),
                view=StoredView.of(named.view) if named.view else None,
            )
            for named in spec.candidates
            if named.blended
        ]
        return cls(
            combiner=spec.combiners[0] if spec.combiners else DEFAULT_COMBINER,
            views=[StoredView.of(view) if view else None for view in spec.views],
            pool=spec.pool,
            candidates=candidates,
            settings=list(spec.settings),
            realizations=spec.realizations,
            matrices=sorted(spec.matrices()),
            phi=spec.phi_name,
            reading=spec.reading,
        )

    @property
    def names(self) -> tuple[str, ...]:
        """The names of its views and methods, which for a user's own are `package.module:Class`."""
        parts = [*self.views, *self.candidates, *(each.view for each in self.candidates)]
        return tuple(each.identity["name"] for each in parts if each)

    def restore(
        self,
        setting: Setting,
        metric: Metric,
        seed: int,
        matrices: dict[str, Floats],
        trusted: Iterable[str],
    ) -> ModelSpec:
        """Return the spec from which to learn the model again.

        Parameters
        ----------
        setting
            The setting in which to learn, which is one of `settings`.
        metric, seed
            The model's metric and seed.
        matrices
            The user's own matrices, by name.
        trusted
            The users' classes that may be imported.
        """

        def view_of(stored: StoredView | None) -> NamedView | None:
            return restored_view(stored.spelling, stored.identity, trusted) if stored else None

        source = matrices_in(matrices)
        candidates = [
            NamedCandidate(
                restored(stored.spelling, stored.identity, source, trusted), view_of(stored.view)
            )
            for stored in self.candidates
        ]
        return ModelSpec(
            views=tuple(map(view_of, self.views)),
            names_views=False,
            candidates=tuple(candidates),
            pool=self.pool,
            settings=(setting,),
            combiners=(self.combiner,),
            metric=metric,
            seed=seed,
            realizations=self.realizations,
            phi=matrices[self.phi] if self.phi and setting.projection == "file" else None,
            occluders={setting.occluder: matrices[setting.occluder]} if setting.occluder else {},
            reading=self.reading,
        )
