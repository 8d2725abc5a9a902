"""Learning a model in this process, by the steps that a sweep takes for one setting."""

import logging
from dataclasses import replace

import numpy as np

from crdask.arrays import Ints, evenly_spaced
from crdask.combine.blend import ValidationScores
from crdask.combine.registry import parse_combiners
from crdask.combine.stack import Stack
from crdask.data.random_streams import random_stream
from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.model.cross_fitting import CrossFitted, cross_fit
from crdask.model.mappers import Mapper
from crdask.model.model import Model
from crdask.model.sparse_format import working_schema
from crdask.model.spec import ModelSpec
from crdask.model.training_mode import FitRequirements, can_hold
from crdask.model.training_set import TrainingSet
from crdask.model.validation_damage import damage_of
from crdask.model.view_model import ViewedSamples, ViewModel, members_of
from crdask.model.view_preview import ViewPreview
from crdask.preprocessing.projection_draw import ProjectionDraw
from crdask.preprocessing.scaling import SCALING_ROWS
from crdask.preprocessing.setting import check_dimension
from crdask.splitting.thinning import thin_training
from crdask.views.registry import NamedView

log = logging.getLogger("crdask")

# This many independent samples settle a few dozen weights, and an accuracy to about a point.
ENOUGH_VALIDATION = 2000


def learn_model(
    spec: ModelSpec, training: TrainingSet, mapper: Mapper, enough: int | None = None
) -> tuple[Model, ValidationScores]:
    """Fit every view and candidate by cross-fitting, learn their blend, and calibrate it.

    Parameters
    ----------
    spec
        The model that is wanted. It must have one setting and one combiner.
    training
        The training samples. They need not be in memory if the candidates can be fitted from class
        moments, or if the model learns from only a random subset.
    mapper
        Runs the views and the folds.
    enough
        If it is given, only about this many independent samples validate.

    Returns
    -------
    model, validation_scores
        The model, and the scores that its weights rest on.
    """
    model, fitted = _uncalibrated_model(spec, training, mapper, enough)
    model = model.calibrated(fitted.validation_scores, fitted.probes, mapper)
    return model, fitted.validation_scores


def learn_lean_model(spec: ModelSpec, training: TrainingSet, mapper: Mapper) -> Model:
    """Learn a model for someone who is waiting to apply it.

    Only ENOUGH_VALIDATION samples of a large set validate, and the candidates that get no weight
    are dropped before the others are fitted on all the samples.

    Parameters
    ----------
    spec, training, mapper
        As for `learn_model`.
    """
    model, fitted = _uncalibrated_model(spec, training, mapper, ENOUGH_VALIDATION)
    used = np.flatnonzero(model.blend.is_used).tolist()
    probes = replace(fitted.probes, scores=fitted.probes.scores[:, used])
    return model.pruned().calibrated(fitted.validation_scores.of_candidates(used), probes, mapper)


def _uncalibrated_model(
    spec: ModelSpec, training: TrainingSet, mapper: Mapper, enough: int | None
) -> tuple[Model, CrossFitted]:
    """Cross-fit the candidates on `enough` samples, and return their blend with its scores."""
    training = replace(training, schema=working_schema(training.schema, spec, len(training)))
    most = spec.most_samples(training.schema, np.bincount(training.labels))
    if most is not None:
        kept = thin_training(training.labels, most, random_stream(spec.seed, "thinning"))
        log.info(
            "The training set is too large for memory, so the default methods learn from "
            f"{len(kept):,} of its {len(training):,} samples."
        )
        training = training.take(kept)

    named_views = [
        view
        for view in _views_for(spec, training.schema, np.bincount(training.labels))
        # A window's features cannot be made again from the pixels alone.
        if not view.view.radius or view.spelling in training.stored_features
    ]
    views = mapper(lambda view: _view_model(spec, view, training), named_views)
    members = [replace(each, is_default=spec.pool == "default") for each in members_of(views)]
    combiner, *others = parse_combiners(spec.combiners).values()
    if others or not combiner.chooses_from(members):
        raise InputError(
            f"{spec.combiners[0]} is not one combiner that can weigh these candidates. Give a "
            "single combiner that suits them, such as stack"
        )

    setting = views[0].projections[0].setting
    with_copies = isinstance(combiner, Stack) and spec.has_copies(
        training.schema, setting, named_views
    )
    damage = damage_of(setting, with_copies, training, spec.matrices(), spec.seed)
    fitted = cross_fit(views, training, spec.metric, mapper, damage=damage, enough=enough)
    blend = combiner.learn(fitted.validation_scores, members)
    return Model(fitted.views, blend, fitted.training, spec.matrices()), fitted


def requirements_of(spec: ModelSpec, schema: Schema, class_sizes: Ints) -> list[FitRequirements]:
    """Return what each view would need of a training set, from its shape alone.

    Parameters
    ----------
    spec
        The model that is wanted. It must have one setting.
    schema, class_sizes
        The training set's schema, and its number of samples in each class.
    """
    (setting,) = spec.settings_for(len(class_sizes), schema.n_features)
    requirements = []
    for view in _views_for(spec, schema, class_sizes):
        n_features = view.view.n_features(schema) or schema.n_features
        shape = setting.shape(n_features, class_sizes, int(class_sizes.sum()))
        candidates = [named.candidate for named in spec.candidates_for(view, shape, schema)]
        requirements.append(FitRequirements(view, setting, shape, candidates, schema))
    return requirements


def _views_for(spec: ModelSpec, schema: Schema, class_sizes: Ints) -> list[NamedView]:
    return spec.views_for(schema, int(class_sizes.sum()), can_hold(schema, class_sizes))


def _view_model(spec: ModelSpec, view: NamedView, training: TrainingSet) -> ViewModel:
    """Settle one view's scale and candidates, and draw its Φ."""
    some = training.take(evenly_spaced(len(training), SCALING_ROWS))
    (asked_setting,) = spec.settings_for(training.n_classes, training.values.shape[1])
    setting, _ = ViewPreview.of(view, some, spec).scaled(asked_setting)

    viewed = ViewedSamples.of(view, training, spec.seed)
    check_dimension(setting, viewed.n_features, len(training), training.n_classes)
    shape = setting.shape(viewed.n_features, np.bincount(training.labels), len(training))
    candidates = [named.candidate for named in spec.candidates_for(view, shape, training.schema)]
    for candidate in candidates:
        if reason := candidate.method.unsupported_reason(shape):
            raise InputError(f"candidate {candidate.spelling}: {reason}")

    projections = [
        ProjectionDraw.drawn(
            setting, spec.seed, realization, viewed.n_features, spec.phi, training.schema.sparse
        )
        for realization in (spec.realizations if setting.random else (0,))
    ]
    return viewed.model(projections, candidates)
