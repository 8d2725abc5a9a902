"""Learning a model from samples in memory, by the steps that a sweep takes for its first Φ."""

from dataclasses import replace

import numpy as np

from crdask.combine.blend import Evidence
from crdask.combine.registry import parse_combiners
from crdask.errors import InputError
from crdask.methods.kernels import evenly
from crdask.model.cross_fitting import Mapper
from crdask.model.model import Model, TrainingSet, ViewModel, cross_fitted_evidence, members_of
from crdask.model.scaling import SCALING_ROWS
from crdask.model.sensor import Recipe, check_dimension
from crdask.model.viewing import fit_view
from crdask.pipeline.resolved import Preview, Resolved
from crdask.pipeline.sparse_jobs import suited
from crdask.views.base import Batch
from crdask.views.registry import NamedView


def learn_model(resolved: Resolved, known: TrainingSet, mapper: Mapper) -> tuple[Model, Evidence]:
    """The job has one setting and one combiner. The evidence is what its weights rest on."""
    job = resolved.job
    known = replace(known, layout=suited(known.layout, resolved, len(known.units)))
    named = resolved.views_for(known.layout, len(known.training.labels))
    views = mapper(lambda view: _in_view(resolved, view, known), named)
    members, (combiner, *others) = members_of(views), parse_combiners(job.combiner).values()
    if others or not combiner.chooses_from(members):
        raise InputError(f"{job.combiner[0]} is not one combiner that can weigh these candidates")
    evidence, compared = cross_fitted_evidence(views, known, job.metric, mapper)
    model = Model(tuple(views), combiner.learn(evidence, members), known)
    return model.calibrated(evidence, compared, mapper), evidence


def _in_view(resolved: Resolved, view: NamedView, known: TrainingSet) -> ViewModel:
    job, training = resolved.job, known.training
    samples, sizes = training.samples, np.bincount(training.labels)
    some = Batch(samples[evenly(len(samples), SCALING_ROWS)])
    (sensing,) = resolved.settings(training.n_classes, samples.shape[1])
    setting, _ = Preview.of(view, some, known.layout, job).scaled(sensing)
    transform = fit_view(view.view, samples, known.layout, job.seed)
    features = transform(Batch(samples))
    check_dimension(setting, features.shape[1], len(samples), training.n_classes)
    shape = setting.shape(features.shape[1], sizes, len(samples))
    candidates = tuple(candidate for candidate, _ in resolved.pool(view, shape, known.layout))
    for candidate in candidates:
        if objection := candidate.method.objection(shape):
            raise InputError(f"candidate {candidate.spelling}: {objection}")
    recipe = Recipe.drawn(setting, job.seed, 0, features.shape[1], sparse=known.layout.sparse)
    return ViewModel(view, transform, replace(training, samples=features), (recipe,), candidates)
