"""The model that is wanted, whether a job's flags, an estimator or a stored model says so."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from crdask.arrays import Floats, Ints
from crdask.combine.blend import Metric
from crdask.data.kinds import kind_of
from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.methods.base import Shape
from crdask.methods.registry import Candidate
from crdask.model.defaults.pool import POOLS, PoolName
from crdask.model.training_mode import can_hold, is_too_large, thinned_size
from crdask.model.validation_damage import suits_copies
from crdask.preprocessing.setting import Setting
from crdask.views.registry import RAW, NamedView, auto_views


@dataclass(frozen=True)
class NamedCandidate:
    """A candidate that the user named.

    Attributes
    ----------
    candidate
    view
        The one view that it was spelt with, or None if it is for every view.
    blended
        False for a baseline, which no combiner weighs.
    """

    candidate: Candidate
    view: NamedView | None
    blended: bool = True


@dataclass(frozen=True, eq=False)
class ModelSpec:
    """The views, candidates, settings and combiners from which a model is to be chosen.

    Nothing in a spec was learned from the samples.

    Attributes
    ----------
    views
        The views in the order given, with None for `auto`.
    names_views
        Whether the user gave `views`, so that `auto` must not give way to `raw` on a large set.
    candidates
        The candidates that the user named.
    pool
        The name of a pool whose candidates are made to suit the samples, or None. They are used in
        addition to the named candidates.
    settings
        The settings as they were asked for. The scale may still be `auto`, and an `lda` projection
        has no `dim` if all of Fisher's directions are meant.
    combiners
        Their spellings. With none, a sweep uses all of them.
    metric, seed
    realizations
        The numbers of the random draws of Φ that one model uses. If there are several, their scores
        are averaged.
    phi, phi_name
        The user's own Φ, and the name under which it is stored.
    occluders
        The user's own content for the block of `occlude`, by the name that the settings give it.
    reading
        The flags that found the labels and the subjects in the training file.
    """

    views: tuple[NamedView | None, ...]
    names_views: bool
    candidates: tuple[NamedCandidate, ...]
    pool: PoolName | None
    settings: tuple[Setting, ...]
    combiners: tuple[str, ...]
    metric: Metric
    seed: int
    realizations: tuple[int, ...] = (0,)
    phi: Floats | None = None
    phi_name: str | None = None
    occluders: dict[str, Floats] = field(default_factory=dict)
    reading: dict[str, Any] = field(default_factory=dict)

    def matrices(self) -> dict[str, Floats]:
        """Return the user's own matrices, by the names under which they are stored."""
        matrices = {
            given.digest: given.values
            for named in self.candidates
            for given in named.candidate.method.given
        }
        if self.phi is not None:
            matrices[str(self.phi_name)] = self.phi
        return matrices | self.occluders

    def views_for(self, schema: Schema, n_training: int = 0, held: bool = True) -> list[NamedView]:
        """Return the views that have a candidate. A view that is spelt in two ways appears once.

        Parameters
        ----------
        schema
        n_training
            The size of the job's largest training set, so that all its splits agree.
        held
            Whether that set fits in memory, as every view but `raw` needs. The default pool keeps
            its views in any case, because it trains on at most `most_samples`.
        """
        keeps_views = held or self.names_views or self.pool == "default"
        automatic = auto_views(schema, n_training) if keeps_views else [RAW]
        wanted: list[NamedView] = []
        if self.pool or any(named.view is None for named in self.candidates):
            for listed in self.views:
                wanted += [listed] if listed else automatic
        wanted += [named.view for named in self.candidates if named.view]

        by_identity: dict[str, NamedView] = {}
        for view in wanted:
            if reason := view.view.unsupported_reason(schema):
                raise InputError(f"view {view.spelling}: {reason}")
            by_identity.setdefault(view.identity, RAW if view.identity == RAW.identity else view)
        return list(by_identity.values())

    def most_samples(self, schema: Schema, class_sizes: Ints) -> int | None:
        """Return how many samples to keep of a set with this `schema` and these `class_sizes`.

        None means all. The default pool's neighbours need the samples themselves, so class moments
        cannot stand in for a set that is too large. Named candidates always get every sample.
        """
        if self.pool != "default" or schema.sparse:
            return None
        n_samples, n_features = int(class_sizes.sum()), schema.n_features
        too_large = not self.names_views and not can_hold(schema, class_sizes)
        if not too_large and RAW in self.views_for(schema, n_samples):
            settings = self.settings_for(len(class_sizes), n_features)
            shapes = [setting.shape(n_features, class_sizes, n_samples) for setting in settings]
            too_large = any(map(is_too_large, shapes))
        return thinned_size(n_features) if too_large else None

    def candidates_for(self, view: NamedView, shape: Shape, schema: Schema) -> list[NamedCandidate]:
        """Return the distinct candidates of one view: the pool's, and then the named ones.

        Parameters
        ----------
        view
        shape
            The shape of the view's dictionary.
        schema
        """
        pooled = [NamedCandidate(each, view) for each in self._pool_for(view, shape, schema)]
        named = [each for each in self.candidates if (each.view or view).identity == view.identity]
        by_identity: dict[str, NamedCandidate] = {}
        for each in [*pooled, *named]:
            by_identity.setdefault(each.candidate.identity, each)
        return list(by_identity.values())

    def settings_for(self, n_classes: int, n_features: int) -> list[Setting]:
        """Return the settings for `n_classes` and `n_features`, each with its dimension."""
        n_fisher = min(n_classes - 1, n_features)
        settings = [
            replace(each, dim=n_fisher) if each.dim is None and each.projection != "none" else each
            for each in self.settings
        ]
        return list(dict.fromkeys(settings))

    def has_copies(self, schema: Schema, setting: Setting, views: Sequence[NamedView]) -> bool:
        """Return whether the blend learns from damaged copies. See `suits_copies`."""
        return self.pool == "default" and suits_copies(schema, setting, views)

    def _pool_for(self, view: NamedView, shape: Shape, schema: Schema) -> list[Candidate]:
        if self.pool is None:
            return []
        make, structure = POOLS[self.pool], kind_of(schema).structure
        name, radius = view.view.name, view.view.radius
        if not schema.sparse:
            return make(shape, name, structure, radius)
        # Sparse samples are never too large to hold for their number of columns.
        pool = make(replace(shape, n_raw_features=0), name, structure, radius)
        is_projected = shape.n_features < shape.n_raw_features
        return [each for each in pool if is_projected or not each.method.needs_columns]
