"""Learning a model in this process, by the steps that a sweep takes for one Φ."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from crdask import thresholds
from crdask.arrays import Array, Floats, Ints, evenly_spaced
from crdask.combine.blend import ValidationScores
from crdask.combine.registry import parse_combiners
from crdask.config.options import Job
from crdask.data.random_streams import random_stream
from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.methods.base import Shape
from crdask.methods.registry import Candidate, matrices_in, parse_candidates, restored
from crdask.model.cross_fitting import Mapper
from crdask.model.defaults.pool import default_pool, subspace_ranks
from crdask.model.fitting import Training
from crdask.model.model import Model, TrainingSet, ViewModel, cross_fitted_scores, members_of
from crdask.model.training_mode import FitRequirements
from crdask.model.view_fitting import fit_view
from crdask.model.without_samples import from_moments
from crdask.parallel.dask_chunks import check_room
from crdask.pipeline.moments import LazySamples
from crdask.pipeline.resolved import Named, Preview, Resolved
from crdask.pipeline.sparse_jobs import suited
from crdask.preprocessing.scaling import SCALING_ROWS
from crdask.preprocessing.sensor import ProjectionDraw, Setting, check_dimension
from crdask.splitting.splits import max_validation_rows
from crdask.splitting.thinning import thin_training
from crdask.store.model.metadata import (
    ModelMetadata,
    PoolName,
    StoredCandidate,
    StoredSpec,
    StoredView,
    features_in_words,
    fields_of,
)
from crdask.views.registry import NamedView, restored_view

log = logging.getLogger("crdask")


def subspace_pool(shape: Shape, view: str, table: bool) -> list[Candidate]:
    return parse_candidates([f"nsc:rank={rank}" for rank in subspace_ranks(shape)] or "nsc:eps=0.1")


def _pooling(resolved: Resolved, pool: PoolName | None) -> Resolved:
    """With this pool beside any candidates that are named. A job that names some has none."""
    named = () if pool else tuple(each.candidate.spelling for each in resolved.named)
    job = resolved.job.model_copy(update={"candidate": named})
    made = subspace_pool if pool == "subspaces" else default_pool
    return replace(resolved, job=job, default_pool=made)


@dataclass(frozen=True, eq=False)
class Learner:
    """A job with one setting and one combiner.

    realizations : of a random Φ; several are fused.
    stored : the training samples' features in any costly views, where they are known already.
    """

    resolved: Resolved
    realizations: tuple[int, ...] = (0,)
    stored: Mapping[NamedView, Array] = field(default_factory=dict)

    @classmethod
    def of_job(cls, resolved: Resolved, pool: PoolName | None) -> tuple[Self, StoredSpec]:
        """And what it asks, for its model's card."""
        job = resolved.job
        (projection,), dim = job.projections, next(iter(job.dim), None)
        candidates = [
            StoredCandidate(
                spelling=each.candidate.spelling,
                identity=each.candidate.method.identity(),
                view=StoredView.of(each.view) if each.view else None,
            )
            for each in resolved.named
        ]
        asked = StoredSpec(
            combiner=job.combiner[0],
            views=[StoredView.of(view) if view else None for view in resolved.views],
            pool=pool,
            candidates=candidates,
            settings=[Setting(job.scale, projection, dim, impute=job.impute)],
            matrices=sorted(resolved.matrices()),
        )
        return cls(_pooling(resolved, pool)), asked

    @classmethod
    def of_card(
        cls,
        metadata: ModelMetadata,
        setting: Setting,
        matrices: dict[str, Floats],
        trusted: Iterable[str],
    ) -> Self:
        """What was asked of a model, in one of its settings."""
        asked = metadata.asked
        assert asked is not None

        def view(each: StoredView | None) -> NamedView | None:
            return restored_view(each.spelling, each.identity, trusted) if each else None

        source = matrices_in(matrices)
        named = [
            Named(restored(each.spelling, each.identity, source, trusted), view(each.view), True)
            for each in asked.candidates
        ]
        phi = matrices[asked.phi] if asked.phi and setting.projection == "file" else None
        flags = {
            "scale": setting.scale,
            "projection": setting.projection,
            "dim": setting.dim if phi is None else None,
            "noise": setting.noise,
            "bits": setting.bits,
            "impute": setting.impute,
        }
        job = Job.model_validate(
            flags
            | {
                "phi": phi,
                "combiner": asked.combiner,
                "metric": metadata.metric,
                "seed": metadata.seed,
            }
        )
        resolved = Resolved(job, list(map(view, asked.views)), named, phi)
        return cls(_pooling(resolved, asked.pool), asked.realizations)

    def must_hold(self, schema: Schema, sizes: Ints, row_bytes: int) -> bool:
        """Return whether classes of these sizes must be gathered whole, and refuse what won't fit.

        They need not be if only some of them are drawn, or if their moments will do.
        """
        if self.resolved.most_samples(schema, sizes):
            return False
        n_samples, resolved, demands = int(sizes.sum()), self.resolved, []
        (setting,) = resolved.settings(len(sizes), schema.n_features)
        for view in self._views(schema, sizes):
            shape = setting.shape(
                view.view.n_features(schema) or schema.n_features, sizes, n_samples
            )
            candidates = [candidate for candidate, _ in resolved.pool(view, shape, schema)]
            demands.append(FitRequirements(view, setting, shape, candidates, schema))
        needs = [demand.need_of_atoms() for demand in demands]
        if n_samples <= max(max_validation_rows(len(sizes)), thresholds.MAX_EXACT_ATOMS):
            needs.append("cross-fitting takes all of so few; use fewer features")
        if need := next(filter(None, needs), None):
            size = n_samples * row_bytes + sum(demand.held_bytes(0) for demand in demands)
            check_room(size, n_samples, need)
        return need is not None

    def learn(self, known: TrainingSet, mapper: Mapper) -> tuple[Model, ValidationScores]:
        """The evidence is what the model's weights rest on.

        The samples may be `LazySamples`, unless this learner `must_hold` them.
        """
        labels = known.training.labels
        known = replace(known, schema=suited(known.schema, self.resolved, len(labels)))
        most = self.resolved.most_samples(known.schema, np.bincount(labels))
        if most is None:
            return self._learn(known, mapper)
        kept = thin_training(labels, most, random_stream(self.resolved.job.seed, "thinning"))
        log.info(f"The default pool learns from {len(kept):,} of the {len(labels):,} samples.")
        stored = {view: features[kept] for view, features in self.stored.items()}
        return replace(self, stored=stored)._learn(_only(known, kept), mapper)

    def _learn(self, known: TrainingSet, mapper: Mapper) -> tuple[Model, ValidationScores]:
        resolved, job = self.resolved, self.resolved.job
        named = self._views(known.schema, np.bincount(known.training.labels))
        views = mapper(lambda view: self._in_view(view, known), named)
        members, (combiner, *others) = members_of(views), parse_combiners(job.combiner).values()
        if others or not combiner.chooses_from(members):
            raise InputError(
                f"{job.combiner[0]} is not one combiner that can weigh these candidates"
            )
        if isinstance(known.training.samples, LazySamples):
            views[0], known, validation_scores, compared = from_moments(views[0], known, job.metric)
        else:
            validation_scores, compared = cross_fitted_scores(views, known, job.metric, mapper)
        model = Model(
            tuple(views), combiner.learn(validation_scores, members), known, resolved.matrices()
        )
        return model.calibrated(validation_scores, compared, mapper), validation_scores

    def _views(self, schema: Schema, sizes: Ints) -> list[NamedView]:
        named = self.resolved.views_for(schema, int(sizes.sum()), Resolved.can_hold(schema, sizes))
        # A window's features cannot be made again from the pixels alone.
        return [view for view in named if not view.view.radius or view in self.stored]

    def _in_view(self, view: NamedView, known: TrainingSet) -> ViewModel:
        resolved, job, training = self.resolved, self.resolved.job, known.training
        samples, sizes, features = training.samples, np.bincount(training.labels), None
        some = evenly_spaced(len(samples), SCALING_ROWS)
        if view in self.stored:
            features = self.stored[view]
            preview = Preview(view, features.shape[1], features[some], images=False)
        else:
            preview = Preview.of(view, SampleSet.bare(samples[some]), known.schema, job)
        (sensing,) = resolved.settings(training.n_classes, samples.shape[1])
        setting, _ = preview.scaled(sensing)
        if isinstance(samples, LazySamples):  # only the raw view has them
            features, transform = samples, fit_view(view.view, np.empty(0), known.schema, job.seed)
        else:
            transform = fit_view(view.view, samples, known.schema, job.seed)
            features = transform(SampleSet.bare(samples)) if features is None else features
        width = features.shape[1]
        check_dimension(setting, width, len(samples), training.n_classes)
        shape = setting.shape(width, sizes, len(samples))
        candidates = tuple(candidate for candidate, _ in resolved.pool(view, shape, known.schema))
        for candidate in candidates:
            if unsupported_reason := candidate.method.unsupported_reason(shape):
                raise InputError(f"candidate {candidate.spelling}: {unsupported_reason}")
        recipes = tuple(
            ProjectionDraw.drawn(setting, job.seed, n, width, resolved.phi, known.schema.sparse)
            for n in (self.realizations if setting.random else (0,))
        )
        return ViewModel(view, transform, replace(training, samples=features), recipes, candidates)


def _only(known: TrainingSet, kept: Ints) -> TrainingSet:
    """Return the training samples at these ascending positions, in memory."""
    whole = known.training
    training = Training(whole.samples[kept], whole.labels[kept], whole.rows[kept], whole.n_classes)
    return replace(
        known,
        training=training,
        units=known.units[kept],
        ids=None if known.ids is None else known.ids[kept],
        groups=None if known.groups is None else known.groups[kept],
        positions=None if known.positions is None else known.positions[kept],
    )


def learned_fields(
    model: Model, validation_scores: ValidationScores, combiner: str
) -> dict[str, Any]:
    """The fields of the card of a model that has just been learned."""
    fields, used = fields_of(model), model.pruned().views
    views = [each.view.spelling for each in used]
    features = features_in_words(used[0].recipes[0].setting, fields["realizations"], views)
    description = f"{combiner}, on {features}, learned from {model.known.n_samples:,} samples"
    description += "; its confidence could not be calibrated" * (not len(validation_scores.labels))
    return fields | {
        "description": description,
        "combiner": combiner,
        "late_samples": 0,
        "late_classes": 0,
    }
