"""One model out of a run's stored choice, refitted and calibrated on the rows that it uses."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from crdask.combine.adaptive import AdaptiveBlend
from crdask.combine.blend import Blend, ValidationScores
from crdask.combine.registry import parse_combiners
from crdask.config.options import (
    AuditJob,
    ModelSelectionOptions,
    PredictJob,
    SchedulerOptions,
    UpdateJob,
)
from crdask.errors import InputError, unknown
from crdask.inspection.audit.auditor import HeldOutScores
from crdask.model.cross_fitting import CrossFitted, cross_fit, probes_alone
from crdask.model.mappers import Mapper
from crdask.model.training_mode import why_samples_are_needed
from crdask.model.validation_damage import damage_of
from crdask.outputs.method_names import Pairs, names_of
from crdask.outputs.model_description import UNCALIBRATED, describe_features
from crdask.parallel.blas import one_blas_thread
from crdask.parallel.start import start_engine
from crdask.phrases import listing
from crdask.pipeline.predict.chosen_spec import spec_of_choice
from crdask.pipeline.predict.relearning import has_outgrown, relearned
from crdask.pipeline.predict.run_model import OpenedModel, RunModel, check_memory
from crdask.splitting.splits import Split
from crdask.store.model.metadata import ModelMetadata, ViewMetadata
from crdask.store.run.choice import Choice, SettingChoice, StoredBlend, best_setting
from crdask.store.run.plan import SettingPlan, matches
from crdask.store.run.split_scores import SplitScores
from crdask.store.run.store import RunStore

REASONS = {
    "default": "the default",
    "validation": "chosen in validation",
    "rule": "chosen by a fixed rule, as there were no validation samples",
}
ROWS = {"all": "every row of the training file", "split": "the split's training samples"}


def select(
    store: RunStore,
    choice: Choice,
    options: ModelSelectionOptions,
    mapper: Mapper,
    names: Pairs = (),
) -> OpenedModel:
    """Return the model that the options pick out of a run.

    Its weights are the reducer's, unless its rows have outgrown them. Its confidence is set here,
    for the dictionary that it uses.

    Parameters
    ----------
    store, choice
        The run's samples and scores, and what its reducer learned.
    options
    mapper
        Runs the views and the folds.
    names
        The user's own names for methods, one of which the model's description may use.
    """
    allowed = _allowed_settings(choice, options)
    chosen = _best_setting(choice, allowed, options.method)
    setting_plan = chosen.setting_plan
    if setting_plan.split.recipe.most:  # the split already has as many samples as can be held
        options = options.model_copy(update={"rows": "split"})
    method, realizations = options.method or chosen.method, _realizations(chosen, options)
    stored = SplitScores(store, setting_plan, chosen.resample)

    def stored_scores() -> ValidationScores:
        counts = [len(realizations)]
        return next(stored.fused_validation_scores(realizations, choice.metric, counts))

    blend = chosen.blend(method, realizations)
    if blend is None:
        blend = parse_combiners([method])[method].learn(stored_scores(), setting_plan.members)
    metadata = _metadata(store, choice, chosen, options, realizations, blend, names)
    metadata = metadata.model_copy(update={"spec": spec_of_choice(store, chosen, allowed, options)})
    views = metadata.restore(store.matrix, options.trust)
    source = RunModel(store, setting_plan, chosen.resample, options.rows == "all", metadata, views)
    if _is_learned_again(options):
        # The update takes only the samples and the spec, so no weight or confidence is learned.
        source, _ = _from_moments_if_large(source, options)
        return OpenedModel(source, source.load(mapper))
    if has_outgrown(source):
        return relearned(source, options.trust, mapper)
    source, cross_fitted = _from_moments_if_large(source, options)
    model = source.load(mapper)

    is_validated = model.training.n_samples == len(stored.split.rows("train"))
    if is_validated:
        # The run has validated this very dictionary.
        validation_scores, probes = stored_scores(), None
        columns = [column for used in _weighted(setting_plan, blend).values() for column in used]
        validation_scores = validation_scores.of_candidates(columns)
        if setting_plan.split.cross_fitted and cross_fitted:
            probes = cross_fitted.probes
        elif setting_plan.split.cross_fitted:
            probes = probes_alone(model.views, model.training, mapper, setting_plan.shares_fit)
    else:
        model = replace(model, blend=model.blend.uncalibrated())
        with_copies = isinstance(blend, AdaptiveBlend)
        damage = damage_of(
            metadata.setting, with_copies, model.training, model.matrices, metadata.seed
        )
        cross_fitted = cross_fitted or cross_fit(
            model.views, model.training, choice.metric, mapper, setting_plan.shares_fit, damage
        )
        validation_scores, probes = cross_fitted.validation_scores, cross_fitted.probes
    model = model.calibrated(validation_scores, probes, mapper)

    changes = dict(StoredBlend.of(model.blend)) | {"group_rule": model.group_rule}
    if not len(validation_scores.labels):
        changes["description"] = metadata.description + UNCALIBRATED
    source = replace(source, metadata=metadata.model_copy(update=changes))
    if isinstance(options, AuditJob):
        split = stored.split if is_validated else model.training.folded(metadata.seed)
        return OpenedModel(source, model, _held_out(split, validation_scores, setting_plan))
    return OpenedModel(source, model)


def _is_learned_again(options: ModelSelectionOptions) -> bool:
    """Return whether these are the options of an update that is sure to discard the weights."""
    if not isinstance(options, UpdateJob):
        return False
    return bool(options.remove) or (options.relabel is not None and options.add is None)


def _held_out(
    split: Split, validation_scores: ValidationScores, setting_plan: SettingPlan
) -> HeldOutScores | None:
    """Return a split's validation scores, if they are of its training samples as those are."""
    setting = setting_plan.setting
    if not split.cross_fitted or setting.occlude or setting.corrupt:
        return None
    rows = split.rows("train").searchsorted(split.rows("validation"))
    return HeldOutScores(rows, validation_scores.scores)


def _from_moments_if_large(
    source: RunModel, options: ModelSelectionOptions
) -> tuple[RunModel, CrossFitted | None]:
    """Fit a large model from moments if it can be, or else check that its samples fit in memory."""
    requirements = source.requirements()
    if not any(each.is_large for each in requirements):
        return source, None
    reason = _why_options_need_samples(options) or why_samples_are_needed(requirements)
    if reason is None:
        default = SchedulerOptions.model_validate({})
        scheduling = options if isinstance(options, SchedulerOptions) else default
        with start_engine(scheduling) as engine, one_blas_thread():
            engine.watch(source.store)
            return source.from_moments(engine)
    check_memory(source.store, requirements, reason)
    return source, None


def _why_options_need_samples(options: ModelSelectionOptions) -> str | None:
    if isinstance(options, AuditJob):
        return "an audit needs the samples themselves; audit a part of the data"
    if isinstance(options, UpdateJob):
        return "an update needs the samples themselves; run the sweep again on the new data"
    if isinstance(options, PredictJob):
        for flag in ("explain", "false_accept", "reject_concentration"):
            if (value := getattr(options, flag)) is not None and value is not False:
                return f"--{flag.replace('_', '-')} needs the samples themselves; leave it out"
    return None


def _allowed_settings(choice: Choice, options: ModelSelectionOptions) -> list[SettingChoice]:
    wanted = dict(item.partition("=")[::2] for item in options.setting)
    columns = choice.settings[choice.chosen].columns
    for key in wanted:
        if key not in columns:
            raise unknown("column of a setting", key, columns)
    if allowed := [setting for setting in choice.settings if matches(setting.columns, wanted)]:
        return allowed
    available = dict.fromkeys(
        " ".join(f"{key}={setting.columns[key]}" for key in wanted) for setting in choice.settings
    )
    raise InputError(
        f"the run has no setting with {' '.join(options.setting)}. It has {listing(available)}"
    )


def _best_setting(
    choice: Choice, allowed: Sequence[SettingChoice], method: str | None
) -> SettingChoice:
    """Return the allowed setting that the reducer's own rule picks for the method."""
    chosen = choice.settings[choice.chosen]
    if method is None and any(setting is chosen for setting in allowed):
        return chosen
    eligible = [setting for setting in allowed if (method or setting.method) in setting.validation]
    if not eligible:
        methods = dict.fromkeys(name for setting in allowed for name in setting.validation)
        raise unknown("method", str(method), methods)
    figures = [setting.validation[method or setting.method] for setting in eligible]
    return eligible[best_setting([setting.setting_plan for setting in eligible], figures)]


def _realizations(setting: SettingChoice, options: ModelSelectionOptions) -> tuple[int, ...]:
    finished = setting.realizations
    if (options.fuse or 1) > len(finished) or options.realization not in (None, *finished):
        raise InputError(
            f"this setting has {len(finished)} finished realizations (random projections). "
            f"--realization counts them from 0, and --fuse can average at most {len(finished)}"
        )
    if options.fuse and options.realization is not None:
        raise InputError(
            "--fuse averages the first random projections, so it takes no --realization. Give "
            "only one of the two"
        )
    if options.fuse:
        return finished[: options.fuse]
    best = setting.best_phi[options.method or setting.method]
    return (best if options.realization is None else options.realization,)


def _weighted(setting_plan: SettingPlan, blend: Blend) -> dict[str, list[int]]:
    """Return the indices of the candidates that have weight, for each view that has any."""
    by_view = {
        view: [column for column in columns if blend.is_used[column]]
        for view, columns in setting_plan.by_view().items()
    }
    return {view: columns for view, columns in by_view.items() if columns}


def _metadata(
    store: RunStore,
    choice: Choice,
    chosen: SettingChoice,
    options: ModelSelectionOptions,
    realizations: tuple[int, ...],
    blend: Blend,
    names: Pairs,
) -> ModelMetadata:
    setting_plan, identity = chosen.setting_plan, store.identity
    method, weighted = options.method or chosen.method, _weighted(setting_plan, blend)
    views = []
    for view, columns in weighted.items():
        candidates = [setting_plan.candidates[column] for column in columns]
        views.append(
            ViewMetadata(
                spelling=view,
                identity=setting_plan.view_identity(view),
                scale=setting_plan.setting_of(view).scale,
                candidates={candidate.method: candidate.identity for candidate in candidates},
            )
        )
    blend = blend.restricted(np.concatenate(list(weighted.values())))
    features = describe_features(setting_plan.setting, realizations, list(weighted))
    methods = dict.fromkeys(each for setting in choice.settings for each in setting.validation)
    name = names_of(methods, names)[method]
    why = "as asked" if options.method else REASONS[chosen.reason]
    return ModelMetadata(
        **dict(StoredBlend.of(blend)),
        description=f"{name}, {why}, on {features}, refitted on {ROWS[options.rows]}",
        from_run=True,
        combiner=method if method in chosen.blends else "tuned",
        metric=choice.metric,
        seed=identity.seed,
        setting=setting_plan.setting,
        realizations=realizations,
        gap=setting_plan.split.recipe.gap,
        views=views,
        classes=list(identity.names[: identity.n_classes]),
        sample_schema=choice.sample_schema,
        reading=choice.reading,
    )
