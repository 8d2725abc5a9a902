"""What a job's options mean for its samples, for the sweep and the estimators alike."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np

from crdask.arrays import Array, Floats, Ints
from crdask.combine.registry import parse_combiners
from crdask.config.options import Job
from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.methods.base import Shape
from crdask.methods.registry import Candidate, MatrixSource, parse_candidates
from crdask.methods.weights import Given
from crdask.model.defaults.pool import default_pool
from crdask.model.training_mode import is_too_large, thinned_size
from crdask.model.view_fitting import fit_view, method_and_view
from crdask.preprocessing.scaling import choose_scaling
from crdask.preprocessing.sensor import Setting
from crdask.readers import read_matrix
from crdask.store.records import digest
from crdask.views.registry import RAW, NamedView, auto_views, parse_views

IMAGE_VIEW_WIDTH = 256  # the most features that the `auto` views keep of many images


@dataclass(frozen=True)
class Named:
    """A candidate that the job names, for every view unless it is spelt with one."""

    candidate: Candidate
    view: NamedView | None
    blended: bool


def _named(texts: Iterable[str], matrices: MatrixSource, blended: bool) -> Iterator[Named]:
    for method, view in map(method_and_view, texts):
        views: list[NamedView | None] = [*parse_views(view)] if view else [None]
        for each, candidate in product(views, parse_candidates(method, matrices)):
            yield Named(candidate, each, blended)


@dataclass(frozen=True)
class Resolved:
    """A job with its spellings parsed, which is all that can be checked before its data is read.

    views : in the order given, with None for `auto`.
    default_pool : the candidates, if the job names none.
    """

    job: Job
    views: list[NamedView | None]
    named: list[Named]
    phi: Floats | None
    default_pool: Callable[[Shape, str, bool], list[Candidate]] = default_pool

    @classmethod
    def of(cls, job: Job, matrices: MatrixSource | None = None) -> "Resolved":
        def from_file(name: str) -> Floats:
            beside = Path(job.data_dir or "", name)
            return read_matrix(str(beside) if beside.exists() else name)

        phi = read_matrix(job.phi) if isinstance(job.phi, str) else job.phi
        if phi is not None:
            phi = np.array(phi, dtype=float, ndmin=2, order="C")
            if phi.ndim != 2 or not np.isfinite(phi).all():
                raise InputError("--phi must be a matrix of finite numbers")
        source = matrices or from_file
        named = [*_named(job.candidate, source, True), *_named(job.baseline, source, False)]
        parse_combiners(job.combiner)
        views = [v for text in job.views for v in ([None] if text == "auto" else parse_views(text))]
        return cls(job, views, named, phi)

    @cached_property
    def phi_name(self) -> str | None:
        if self.phi is None:
            return None
        return digest([self.phi.shape, Given("phi", self.phi.ravel()).digest])

    def matrices(self) -> dict[str, Floats]:
        """The user's own matrices, by the names that they are stored under."""
        found = {g.digest: g.values for each in self.named for g in each.candidate.method.given}
        return found if self.phi is None else found | {str(self.phi_name): self.phi}

    def views_for(self, schema: Schema, n_training: int = 0, held: bool = True) -> list[NamedView]:
        """Those that have a candidate, without any that only respell an earlier one.

        n_training : the size of the job's largest training set, so that all its splits agree.
        held : whether a default `can_hold` that set, as every view but `raw` must. The default
            pool keeps its views in any case, because it trains on at most `most_samples`.
        """
        keeps_views = held or self.job.view or self.has_default_pool
        auto = auto_views(schema, n_training) if keeps_views else [RAW]
        pooled = not self.job.candidate or any(each.view is None for each in self.named)
        listed = [v for each in self.views * pooled for v in ([each] if each else auto)]
        first: dict[str, NamedView] = {}
        for view in [*listed, *(each.view for each in self.named if each.view)]:
            if unsupported_reason := view.view.unsupported_reason(schema):
                raise InputError(f"view {view.spelling}: {unsupported_reason}")
            first.setdefault(view.identity, RAW if view.identity == RAW.identity else view)
        return list(first.values())

    @staticmethod
    def can_hold(schema: Schema, class_sizes: Ints) -> bool:
        """Whether the `auto` views suit a training set of this size."""
        shape = Shape.of(schema.n_features, class_sizes)
        viewed = replace(shape, n_features=min(shape.n_features, IMAGE_VIEW_WIDTH))
        shapes = [shape, viewed] if schema.image_shape else [shape]
        return schema.sparse or not all(map(is_too_large, shapes))

    @property
    def has_default_pool(self) -> bool:
        return not self.job.candidate and self.default_pool is default_pool

    def most_samples(self, schema: Schema, class_sizes: Ints) -> int | None:
        """Return how many samples to keep of a training set of this size, or None to keep all.

        The default pool's neighbours need the samples themselves, so class moments cannot stand
        in for a set that is too large. Candidates that the job names always get every sample.
        """
        if not self.has_default_pool or schema.sparse:
            return None
        n_samples, n_features = int(class_sizes.sum()), schema.n_features
        too_large = not self.job.view and not self.can_hold(schema, class_sizes)
        if not too_large and RAW in self.views_for(schema, n_samples):
            settings = self.settings(len(class_sizes), n_features)
            shapes = [setting.shape(n_features, class_sizes, n_samples) for setting in settings]
            too_large = any(map(is_too_large, shapes))
        return thinned_size(n_features) if too_large else None

    def pool(self, view: NamedView, shape: Shape, schema: Schema) -> list[tuple[Candidate, bool]]:
        """A view's distinct candidates, each with whether it is blended."""
        default = [] if self.job.candidate else self._default(view, shape, schema)
        own = [each for each in self.named if (each.view or view).identity == view.identity]
        first: dict[str, tuple[Candidate, bool]] = {}
        for each in [*(Named(candidate, view, True) for candidate in default), *own]:
            first.setdefault(each.candidate.identity, (each.candidate, each.blended))
        return list(first.values())

    def _default(self, view: NamedView, shape: Shape, schema: Schema) -> list[Candidate]:
        table = schema.image_shape is None and schema.scene is None
        if not schema.sparse:
            return self.default_pool(shape, view.view.name, table)
        # Sparse samples are never too large to hold for their number of columns.
        default = self.default_pool(replace(shape, n_raw_features=0), view.view.name, table)
        projected = shape.n_features < shape.n_raw_features
        return [each for each in default if projected or not each.method.needs_columns]

    def settings(self, n_classes: int, n_features: int) -> list[Setting]:
        """Every combination of the flags, with the scale as asked: `Preview` settles `auto`."""
        job, fisher = self.job, min(n_classes - 1, n_features)
        fixed: dict[str, Sequence[int | None]] = {
            "none": [None],
            "file": [None if self.phi is None else len(self.phi)],
        }
        found = [
            Setting(job.scale, projection, dim, noise, bits or None, job.impute)
            for projection in job.projections
            for dim in fixed.get(projection, job.dim or [fisher])
            for noise, bits in product(job.noise or [None], job.bits or [0])
        ]
        return list(dict.fromkeys(found))


@dataclass(frozen=True, eq=False)
class Preview:
    """Some training samples in a view. They are computed only if its width or scale needs them."""

    view: NamedView
    n_features: int
    features: Array
    images: bool

    @classmethod
    def of(cls, view: NamedView, some: SampleSet, schema: Schema, job: Job) -> "Preview":
        width, features = view.view.n_features(schema), some.values[:0]
        if width is None or job.scale == view.view.scale == "auto":
            features = fit_view(view.view, some.values, schema, job.seed)(some)
        images = view is RAW and schema.image_shape is not None
        return cls(view, width or features.shape[1], features, images)

    def scaled(self, setting: Setting) -> tuple[Setting, str | None]:
        """The setting with the scale that `auto` means here, and the reason if it was chosen."""
        scale, reason = self.view.view.scale if setting.scale == "auto" else setting.scale, None
        if scale == "auto":
            width = setting.dim or self.n_features
            scale, reason = choose_scaling(self.features, width, self.images, setting.projection)
        return replace(setting, scale=scale), reason
