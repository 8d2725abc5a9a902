"""The model that an update makes.

A few new samples only join the dictionary. Any other change learns the model again from its spec,
so that nothing that a removed class or a wrong label taught it remains.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from crdask import thresholds
from crdask.combine.blend import ValidationScores
from crdask.combine.choosing import best_of
from crdask.errors import InputError
from crdask.model.learning import ENOUGH_VALIDATION, learn_model
from crdask.model.mappers import Mapper
from crdask.model.model import Model
from crdask.model.training_set import TrainingSet
from crdask.outputs.model_description import describe_learned
from crdask.phrases import counted
from crdask.pipeline.update.changes import Update, editable_samples
from crdask.preprocessing.setting import Setting
from crdask.preprocessing.sparse_embedding import check_span
from crdask.store.model.metadata import ModelMetadata, fields_of
from crdask.store.model.serialize import SerializedModel
from crdask.store.run.choice import extended_by_mean

# The samples and the classes may each grow by this share before the model is learned again.
MAX_GROWTH = 0.1


class LearnedModel(NamedTuple):
    """A model that has just been learned, with the scores that its weights rest on."""

    metadata: ModelMetadata
    model: Model
    validation_scores: ValidationScores


def learned_fields(
    model: Model, validation_scores: ValidationScores, combiner: str
) -> dict[str, Any]:
    """Return the fields of `ModelMetadata` that change when a model is learned.

    Parameters
    ----------
    model, validation_scores
        What `learn_model` returned.
    combiner
        The spelling of the combiner that learned the weights.
    """
    return fields_of(model) | {
        "description": describe_learned(model, combiner, len(validation_scores.labels) > 0),
        "combiner": combiner,
        "from_run": False,
        "is_relearned": False,
        "late_samples": 0,
        "late_classes": 0,
    }


def is_repeat_of(update: Update, earlier: SerializedModel) -> bool:
    """Return whether an `earlier` model has the samples and the spec that the `update` has."""
    metadata, wanted = earlier.metadata, update.metadata()
    if metadata.is_export or earlier.training.summary:
        return False
    compared = {"spec", "seed", "metric"}
    if wanted.setting.random:
        compared.add("realizations")
    if metadata.model_dump_json(include=compared) != wanted.model_dump_json(include=compared):
        return False
    return update.samples.equals(editable_samples(earlier))


def extended_model(update: Update) -> SerializedModel | None:
    """Return the model with only its dictionary grown, or None if the `update` must relearn it."""
    old, classes = update.old.metadata, update.classes()
    n_early_samples = len(update.old.training) - old.late_samples
    n_early_classes = len(old.classes) - old.late_classes
    has_grown_much = (
        len(update.samples) > (1 + MAX_GROWTH) * n_early_samples
        or len(classes) > (1 + MAX_GROWTH) * n_early_classes
    )
    if update.must_forget or has_grown_much or not _still_suits(update):
        return None

    training = update.training()
    if training.schema.n_used and old.setting.in_span:
        check_span(len(training), training.schema.n_used, "add fewer samples")
    group_rule = old.group_rule
    if group_rule.prior is not None:
        prior = extended_by_mean(group_rule.prior, old.classes, classes)
        group_rule = replace(group_rule, prior=tuple(prior))
    n_late_samples = len(training) - n_early_samples
    description = old.description.partition(", and then given ")[0]
    changes: dict[str, Any] = {
        "description": f"{description}, and then given {counted(n_late_samples, 'more sample')}",
        "group_rule": group_rule,
        "sample_schema": training.schema,
        "gap": training.gap,
        "late_samples": n_late_samples,
        "late_classes": len(classes) - n_early_classes,
    }
    metadata = update.metadata().with_more_classes(old.classes, classes)
    return update.old.with_training(metadata.model_copy(update=changes), training)


def _still_suits(update: Update) -> bool:
    """Return whether the old model's features, Φ and candidates suit the update's samples."""
    old, schema = update.old.metadata, update.old.metadata.sample_schema
    if update.samples.schema.n_features != schema.n_features:
        return False
    # Fisher's directions tell apart only the classes that they were learned from.
    if old.setting.projection == "lda" and len(update.classes()) > len(old.classes):
        return False
    if update.imputes() != old.setting.impute:
        return False
    class_sizes = np.unique(update.samples.labels, return_counts=True)[1]
    for (view, candidates), view_metadata in zip(update.old.views, old.views, strict=True):
        setting = replace(old.setting, scale=view_metadata.scale)
        n_features = view.view.n_features(schema) or schema.n_features
        shape = setting.shape(n_features, class_sizes, class_sizes.sum())
        if any(candidate.method.unsupported_reason(shape) for candidate in candidates):
            return False
    return True


def relearned_model(update: Update, mapper: Mapper) -> LearnedModel:
    """Learn the model of an `update` from its spec, with `mapper` running the views and folds.

    The run's choice of setting and Φ is kept, unless a class has been removed or a label corrected,
    since those influenced the choice. A random Φ or the user's own is always kept, since a physical
    sensor may have been built on it.
    """
    old, training = update.old.metadata, update.training()
    settings, realizations = update.spec.settings, update.spec.realizations
    if not update.must_forget or old.setting.random or old.setting.projection == "file":
        same = [
            setting
            for setting in settings
            if setting.projection == old.setting.projection
            and setting.dim in (None, old.setting.dim)
        ]
        settings, realizations = same[:1] or settings, old.realizations

    learned = [_learn(update, setting, realizations, training, mapper) for setting in settings]
    accuracies = [
        (model.blend.predict(validation.scores) == validation.labels) @ validation.weights
        for model, validation in learned
    ]
    model, validation_scores = learned[best_of(np.array(accuracies))]
    metadata = update.metadata()
    changes = learned_fields(model, validation_scores, update.spec.combiner)
    if update.imputes():
        changes["reading"] = metadata.reading | {"impute": True}
    return LearnedModel(metadata.model_copy(update=changes), model, validation_scores)


def _learn(
    update: Update,
    setting: Setting,
    realizations: tuple[int, ...],
    training: TrainingSet,
    mapper: Mapper,
) -> tuple[Model, ValidationScores]:
    old, matrices = update.old.metadata, update.old.matrices
    setting = replace(setting, impute=update.imputes())
    if setting.projection == "lda" and (setting.dim or 0) >= training.n_classes:
        setting = replace(setting, dim=None)
    spec = update.spec.restore(setting, old.metric, old.seed, matrices, update.trusted)
    if spec.phi is not None and spec.phi.shape[1] != training.schema.n_features:
        raise InputError(
            "the table's categories would change, but your --phi has a column for each of the "
            "old categories. Run the sweep again, with a --phi that has columns for the new ones"
        )
    # The default pool of a large set spends its time on queries, so fewer of them save most of it.
    is_large = spec.pool == "default" and len(training) > thresholds.MAX_EXACT_ATOMS
    enough = ENOUGH_VALIDATION if is_large else None
    model, scores = learn_model(replace(spec, realizations=realizations), training, mapper, enough)
    return replace(model, matrices=matrices), scores
