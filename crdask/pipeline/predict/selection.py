"""One model out of a run's stored choice, refitted and calibrated on the rows that it uses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from crdask.arrays import Array, Ints
from crdask.combine.blend import Blend, ValidationScores
from crdask.combine.registry import parse_combiners
from crdask.config.options import ModelSelectionOptions
from crdask.errors import InputError, unknown
from crdask.model.cross_fitting import Mapper
from crdask.model.fitting import Training
from crdask.model.model import Model, TrainingSet, ViewModel, compared_alone, cross_fitted_scores
from crdask.model.training_mode import FitRequirements
from crdask.model.view_fitting import in_view
from crdask.pipeline.predict.asked import asked_of
from crdask.pipeline.predict.unheld import refitted, uses_moments
from crdask.preprocessing.sparse_embedding import check_span
from crdask.splitting.sample_index import ROLES
from crdask.store.model.exported import ExportedModel
from crdask.store.model.metadata import ModelMetadata, Restored, ViewMetadata, features_in_words
from crdask.store.model.serialize import SerializedModel
from crdask.store.run.choice import Choice, SettingChoice, StoredBlend, best_setting
from crdask.store.run.features import StoredFeatures, positions_of, recipe_of, training_of
from crdask.store.run.plan import SettingPlan, matches
from crdask.store.run.split_scores import SplitScores
from crdask.store.run.store import RunStore
from crdask.views.registry import RAW

REASONS = {
    "default": "the default",
    "validation": "chosen on validation",
    "rule": "by a fixed rule, as nothing could be validated",
}


@dataclass(frozen=True, eq=False)
class RunModel:
    """A run's model. Like an exported one, it is small until it is loaded.

    arrays : of a model that was fitted from moments, so that no worker makes its passes again.
    """

    store: RunStore
    setting_plan: SettingPlan
    resample: int
    all_rows: bool
    metadata: ModelMetadata
    restored: Restored
    arrays: dict[str, Array] | None = None

    def __str__(self) -> str:
        return str(self.store)

    def is_there(self) -> bool:
        return self.store.is_there()

    @property
    def key(self) -> str:
        views = [view.key for view in self.setting_plan.views.values()]
        draw = (self.setting_plan.contexts["test"], views, self.resample, self.all_rows)
        return f"{draw}{self.metadata.model_dump_json()}"

    def rows(self) -> Ints:
        split = self.store.split(self.setting_plan.split.key, self.resample)
        used = np.zeros(self.store.n_samples, dtype=bool)
        used[: self.store.identity.sources["train"].n_rows] = self.all_rows
        for role in ROLES[: 1 + self.setting_plan.refit]:
            used[split.rows(role)] = True
        return np.flatnonzero(used)

    def demands(self) -> list[FitRequirements]:
        """What each view asks of the rows. A candidate that does not suit them is refused."""
        setting_plan, source, found = self.setting_plan, self.store.identity.sources["train"], []
        sizes = np.bincount(self.store.labels()[self.rows()])[: len(self.metadata.classes)]
        for view, candidates in self.restored:
            planned, setting = (
                setting_plan.views.get(view.spelling),
                setting_plan.setting_of(view.spelling),
            )
            shape = setting.shape((planned or source).n_features, sizes, source.n_rows)
            for candidate in candidates:
                if unsupported_reason := candidate.method.unsupported_reason(shape):
                    raise InputError(
                        f"{candidate.spelling} cannot be refitted on every row: "
                        f"{unsupported_reason}. "
                        "To keep the run's own training samples, use --rows split"
                    )
            found.append(
                FitRequirements(view, setting, shape, candidates, self.metadata.sample_schema)
            )
        return found

    def load(self, mapper: Mapper) -> Model:
        store, metadata = self.store, self.metadata
        if self.arrays is not None:
            return SerializedModel(metadata, self.arrays, self.restored).unpacked(mapper)
        training = training_of(store, self.rows())
        rows, n_named = training.rows, store.identity.sources["train"].n_rows
        if metadata.sample_schema.n_used and metadata.setting.in_span:
            check_span(len(rows), metadata.sample_schema.n_used, "use --rows split")
        # Rows of a validation file, which --refit adds, have no stored names.
        names = {
            key: np.append(texts, "")[np.minimum(rows, n_named)]
            for key, texts in store.names().items()
        }
        places = positions_of(store, self.setting_plan, rows)
        units, ids, groups = store.units()[rows], names.get("ids"), names.get("groups")
        known = TrainingSet(
            training, metadata.sample_schema, units, ids, groups, places, metadata.gap
        )
        views = mapper(
            lambda place: self._view(place, training, mapper), range(len(metadata.views))
        )
        matrices = {name: store.matrix(name) for name in metadata.matrices}
        return Model(tuple(views), metadata.blend, known, matrices)

    def _view(self, place: int, training: Training, mapper: Mapper) -> ViewModel:
        store, setting_plan, (view, candidates) = (
            self.store,
            self.setting_plan,
            self.restored[place],
        )
        features = StoredFeatures.fitted(
            store, setting_plan, view, self.metadata.sample_schema, training.samples
        )
        viewed = features.of(training, mapper)
        width = viewed.samples.shape[1]
        recipes = (
            recipe_of(store, setting_plan, view, n, width, False)
            for n in self.metadata.realizations
        )
        return ViewModel(view, features.transform, viewed, tuple(recipes), candidates)


@dataclass(frozen=True, eq=False)
class OpenedModel:
    """A model as the driver has loaded it, and the `source` from which a worker loads it again."""

    source: RunModel | ExportedModel
    model: Model


def select(
    store: RunStore, choice: Choice, options: ModelSelectionOptions, mapper: Mapper
) -> OpenedModel:
    """Return the model that the options pick out of a run.

    Its weights are the reducer's. Its confidence is set here, for the dictionary that it uses.
    """
    allowed = _allowed(choice, options)
    setting = _setting(choice, allowed, options.method)
    if (
        setting.setting_plan.split.recipe.most
    ):  # the split already has as many samples as can be held
        options = options.model_copy(update={"rows": "split"})
    method, realizations = options.method or setting.method, _realizations(setting, options)
    scores = SplitScores(store, setting.setting_plan, setting.resample)

    def stored_evidence() -> ValidationScores:
        return next(
            scores.fused_validation_scores(realizations, choice.metric, [len(realizations)])
        )

    blend = setting.blend(method, realizations)
    if blend is None:
        blend = parse_combiners([method])[method].learn(
            stored_evidence(), setting.setting_plan.members
        )
    metadata = _card(store, choice, setting, options, realizations, blend)
    metadata = metadata.model_copy(update={"asked": asked_of(store, setting, allowed, options)})
    restored = metadata.restore(store.matrix, options.trust)
    source = RunModel(
        store, setting.setting_plan, setting.resample, options.rows == "all", metadata, restored
    )
    demands, scanned = source.demands(), None
    if uses_moments(demands, options, store.identity.sources["train"].row_bytes):
        scanned = refitted(
            store, setting.setting_plan, metadata, source.rows(), demands[0], options
        )
        source = replace(source, arrays=SerializedModel.of(metadata, scanned.model).arrays)
    model = source.load(mapper)
    own, share = (model.views, model.known), setting.setting_plan.shares_fit
    if model.known.n_samples == len(scores.split.rows("train")):
        validation_scores, compared = stored_evidence(), None
        if setting.setting_plan.split.cross_fitted:
            compared = scanned.compared if scanned else compared_alone(*own, mapper, share)
        used = [place for each in _used(setting.setting_plan, blend).values() for place in each]
        validation_scores = replace(validation_scores, scores=validation_scores.scores[:, used])
    else:
        model = replace(model, blend=replace(model.blend, inverse_temperature=None))
        if scanned:
            validation_scores, compared = scanned.validation_scores, scanned.compared
        else:
            validation_scores, compared = cross_fitted_scores(*own, choice.metric, mapper, share)
    model = model.calibrated(validation_scores, compared, mapper)
    changes = dict(StoredBlend.of(model.blend))
    if not len(validation_scores.labels):
        changes["description"] = f"{metadata.description}; its confidence could not be calibrated"
    return OpenedModel(replace(source, metadata=metadata.model_copy(update=changes)), model)


def _used(setting_plan: SettingPlan, blend: Blend) -> dict[str, list[int]]:
    """By view, the places of the candidates that have weight."""
    return {
        view: [p for p in own if blend.weights[p]] for view, own in setting_plan.by_view().items()
    }


def _allowed(choice: Choice, options: ModelSelectionOptions) -> list[SettingChoice]:
    wanted = dict(item.partition("=")[::2] for item in options.setting)
    columns = choice.settings[choice.chosen].columns
    for key in set(wanted) - set(columns):
        raise unknown("column of a setting", key, columns)
    if allowed := [setting for setting in choice.settings if matches(setting.columns, wanted)]:
        return allowed
    raise InputError(f"the run has no setting with {wanted}")


def _setting(choice: Choice, allowed: Sequence[SettingChoice], method: str | None) -> SettingChoice:
    """Of those that the flags allow, the one that the reducer's own rule picks."""
    chosen = choice.settings[choice.chosen]
    if method is None and any(setting is chosen for setting in allowed):
        return chosen
    having = [setting for setting in allowed if (method or setting.method) in setting.validation]
    if not having:
        raise unknown(
            "method", str(method), {name: 0 for each in allowed for name in each.validation}
        )
    figures = [setting.validation[method or setting.method] for setting in having]
    return having[best_setting([setting.setting_plan for setting in having], figures)]


def _realizations(setting: SettingChoice, options: ModelSelectionOptions) -> tuple[int, ...]:
    finished = setting.realizations
    if (options.fuse or 1) > len(finished) or options.realization not in (None, *finished):
        raise InputError(f"this setting has {len(finished)} finished realizations, counted from 0")
    if options.fuse and options.realization is not None:
        raise InputError("--fuse takes the first so many Φ, so it takes no --realization")
    if options.fuse:
        return finished[: options.fuse]
    best = setting.best_phi[options.method or setting.method]
    return (best if options.realization is None else options.realization,)


def _card(
    store: RunStore,
    choice: Choice,
    setting: SettingChoice,
    options: ModelSelectionOptions,
    realizations: tuple[int, ...],
    blend: Blend,
) -> ModelMetadata:
    setting_plan, identity, method = (
        setting.setting_plan,
        store.identity,
        options.method or setting.method,
    )
    used = _used(setting_plan, blend)
    views = [
        ViewMetadata(
            spelling=view,
            identity=setting_plan.views[view].identity
            if view in setting_plan.views
            else RAW.view.identity(),
            scale=setting_plan.setting_of(view).scale,
            candidates={
                entry.spelling.removesuffix(in_view("", view)): entry.identity
                for entry in (setting_plan.candidates[place] for place in own)
            },
        )
        for view, own in used.items()
        if own
    ]
    weights = blend.weights[[place for own in used.values() for place in own]]
    return ModelMetadata(
        **dict(StoredBlend.of(replace(blend, weights=weights))),
        description=_description(setting, options, realizations, views),
        combiner=method if method in setting.blends else "tuned",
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


def _description(
    chosen: SettingChoice,
    options: ModelSelectionOptions,
    realizations: tuple[int, ...],
    views: list[ViewMetadata],
) -> str:
    features = features_in_words(
        chosen.setting_plan.setting, realizations, [v.spelling for v in views]
    )
    why = "as asked" if options.method else REASONS[chosen.reason]
    rows = {"all": "every row of the training file", "split": "the split's training samples"}
    return (
        f"{options.method or chosen.method}, {why}, on {features}, refitted on {rows[options.rows]}"
    )
