"""Choosing a run's model again, for training rows that have outgrown the run's split.

The default pool and its weights suit the number of samples that the sweep trained on. On far more
samples that pool is slow, and the weights waste what the other samples could teach them.
"""

from dataclasses import replace

from crdask import thresholds
from crdask.model.learning import learn_lean_model, requirements_of
from crdask.model.mappers import Mapper
from crdask.model.spec import ModelSpec
from crdask.outputs.model_description import describe_relearned
from crdask.pipeline.predict.run_model import OpenedModel, RunModel, check_memory
from crdask.store.model.metadata import fields_of

MAX_GROWTH = 2  # the run's weights serve up to this many times the samples that it trained on


def has_outgrown(source: RunModel) -> bool:
    """Return whether the blend of a `source` should be chosen again for the rows that it uses.

    The run's own blend is kept if the user named its candidates or gave a validation file for its
    weights, or if the weights belong to one draw of a random Φ.
    """
    metadata = source.metadata
    if metadata.spec is None or metadata.spec.pool != "default" or metadata.setting.random:
        return False
    if "validation" in source.store.identity.sources:
        return False
    n_rows, n_split_rows = len(source.numbers()), _n_split_rows(source)
    loses_exact_kernels = n_split_rows <= thresholds.MAX_EXACT_ATOMS < n_rows
    return loses_exact_kernels or n_rows > MAX_GROWTH * n_split_rows


def relearned(source: RunModel, trusted: tuple[str, ...], mapper: Mapper) -> OpenedModel:
    """Return the model with the default pool for its own rows, and weights learned on those rows.

    Nothing is written to the run, so its figures stay those of the split's own model.

    Parameters
    ----------
    source
        The model as the run chose it.
    trusted
        The users' classes that may be imported.
    mapper
        Runs the views and the folds.
    """
    spec, schema = _spec_of(source, trusted), source.metadata.sample_schema
    n_rows = len(source.numbers())
    source = replace(source, most=spec.most_samples(schema, source.class_sizes()))
    requirements = requirements_of(spec, schema, source.class_sizes())
    reason = (
        "the default methods need them all at once; pick one of the run's methods with --method"
    )
    check_memory(source.store, requirements, reason)

    training = source.training()
    stored_features = {
        each.view.spelling: source.viewed(each.view, training, mapper).training.values
        for each in requirements
        if each.view.view.stored
    }
    model = learn_lean_model(spec, replace(training, stored_features=stored_features), mapper)

    (combiner,) = spec.combiners
    description = describe_relearned(model, combiner, n_rows, _n_split_rows(source))
    changes = {"description": description, "combiner": combiner, "is_relearned": True}
    metadata = source.metadata.model_copy(update=fields_of(model) | changes)
    views = tuple((view_model.view, view_model.candidates) for view_model in model.views)
    return OpenedModel(replace(source, metadata=metadata, views=views), model)


def _spec_of(source: RunModel, trusted: tuple[str, ...]) -> ModelSpec:
    """Return what the sweep was asked for, in the model's setting."""
    metadata = source.metadata
    assert metadata.spec is not None
    setting = replace(metadata.setting, scale=metadata.spec.settings[0].scale)
    matrices = source.matrices()
    return metadata.spec.restore(setting, metadata.metric, metadata.seed, matrices, trusted)


def _n_split_rows(source: RunModel) -> int:
    """Return how many samples the run fitted its candidates on, when it tested them."""
    return len(replace(source, has_all_rows=False, most=None).numbers())
