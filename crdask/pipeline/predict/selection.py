"""One model out of a run's stored choice, refitted and calibrated on the rows that it uses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from crdask.arrays import Array, Ints
from crdask.combine.blend import Blend, Evidence
from crdask.combine.registry import parse_combiners
from crdask.config.options import Choosing
from crdask.errors import InputError, unknown
from crdask.model.cross_fitting import Mapper
from crdask.model.fitting import Training
from crdask.model.model import Model, TrainingSet, ViewModel, compared_alone, cross_fitted_evidence
from crdask.model.training_mode import Demand
from crdask.model.view_fitting import in_view
from crdask.pipeline.predict.asked import asked_of
from crdask.pipeline.predict.unheld import refitted, uses_moments
from crdask.preprocessing.sparse_embedding import check_span
from crdask.splitting.sample_index import ROLES
from crdask.store.model.exported import Exported
from crdask.store.model.metadata import Card, Restored, ViewCard, features_in_words
from crdask.store.model.serialize import Packed
from crdask.store.run.choice import Choice, SettingChoice, StoredBlend, best_setting
from crdask.store.run.features import Features, places_of, recipe_of, training_of
from crdask.store.run.plan import Cell, matches
from crdask.store.run.split_scores import SplitScores
from crdask.store.run.store import RunStore
from crdask.views.registry import RAW

REASONS = {
    "default": "the default",
    "validation": "chosen on validation",
    "rule": "by a fixed rule, as nothing could be validated",
}


@dataclass(frozen=True, eq=False)
class Selected:
    """A run's model. Like an exported one, it is small until it is loaded.

    arrays : of a model that was fitted from moments, so that no worker makes its passes again.
    """

    store: RunStore
    cell: Cell
    resample: int
    all_rows: bool
    card: Card
    restored: Restored
    arrays: dict[str, Array] | None = None

    def __str__(self) -> str:
        return str(self.store)

    def is_there(self) -> bool:
        return self.store.is_there()

    @property
    def key(self) -> str:
        views = [view.key for view in self.cell.views.values()]
        draw = (self.cell.contexts["test"], views, self.resample, self.all_rows)
        return f"{draw}{self.card.model_dump_json()}"

    def rows(self) -> Ints:
        split = self.store.split(self.cell.split.key, self.resample)
        used = np.zeros(self.store.n_samples, dtype=bool)
        used[: self.store.identity.sources["train"].n_rows] = self.all_rows
        for role in ROLES[: 1 + self.cell.refit]:
            used[split.rows(role)] = True
        return np.flatnonzero(used)

    def demands(self) -> list[Demand]:
        """What each view asks of the rows. A candidate that does not suit them is refused."""
        cell, source, found = self.cell, self.store.identity.sources["train"], []
        sizes = np.bincount(self.store.labels()[self.rows()])[: len(self.card.classes)]
        for view, candidates in self.restored:
            planned, setting = cell.views.get(view.spelling), cell.setting_of(view.spelling)
            shape = setting.shape((planned or source).n_features, sizes, source.n_rows)
            for candidate in candidates:
                if objection := candidate.method.objection(shape):
                    raise InputError(
                        f"{candidate.spelling} cannot be refitted on every row: {objection}. "
                        "To keep the run's own training samples, use --rows split"
                    )
            found.append(Demand(view, setting, shape, candidates, self.card.layout))
        return found

    def load(self, mapper: Mapper) -> Model:
        store, card = self.store, self.card
        if self.arrays is not None:
            return Packed(card, self.arrays, self.restored).unpacked(mapper)
        training = training_of(store, self.rows())
        rows, n_named = training.rows, store.identity.sources["train"].n_rows
        if card.layout.n_used and card.setting.in_span:
            check_span(len(rows), card.layout.n_used, "use --rows split")
        # Rows of a validation file, which --refit adds, have no stored names.
        names = {
            key: np.append(texts, "")[np.minimum(rows, n_named)]
            for key, texts in store.names().items()
        }
        places = places_of(store, self.cell, rows)
        units, ids, groups = store.units()[rows], names.get("ids"), names.get("groups")
        known = TrainingSet(training, card.layout, units, ids, groups, places, card.gap)
        views = mapper(lambda place: self._view(place, training, mapper), range(len(card.views)))
        matrices = {name: store.matrix(name) for name in card.matrices}
        return Model(tuple(views), card.blend, known, matrices)

    def _view(self, place: int, training: Training, mapper: Mapper) -> ViewModel:
        store, cell, (view, candidates) = self.store, self.cell, self.restored[place]
        features = Features.fitted(store, cell, view, self.card.layout, training.samples)
        viewed = features.of(training, mapper)
        width = viewed.samples.shape[1]
        recipes = (recipe_of(store, cell, view, n, width, False) for n in self.card.realizations)
        return ViewModel(view, features.transform, viewed, tuple(recipes), candidates)


@dataclass(frozen=True, eq=False)
class Opened:
    """A model as the driver has loaded it, and the `source` from which a worker loads it again."""

    source: Selected | Exported
    model: Model


def select(store: RunStore, choice: Choice, options: Choosing, mapper: Mapper) -> Opened:
    """Return the model that the options pick out of a run.

    Its weights are the reducer's. Its confidence is set here, for the dictionary that it uses.
    """
    allowed = _allowed(choice, options)
    setting = _setting(choice, allowed, options.method)
    if setting.cell.split.recipe.most:  # the split already has as many samples as can be held
        options = options.model_copy(update={"rows": "split"})
    method, realizations = options.method or setting.method, _realizations(setting, options)
    scores = SplitScores(store, setting.cell, setting.resample)

    def stored_evidence() -> Evidence:
        return next(scores.fused_evidence(realizations, choice.metric, [len(realizations)]))

    blend = setting.blend(method, realizations)
    if blend is None:
        blend = parse_combiners([method])[method].learn(stored_evidence(), setting.cell.members)
    card = _card(store, choice, setting, options, realizations, blend)
    card = card.model_copy(update={"asked": asked_of(store, setting, allowed, options)})
    restored = card.restore(store.matrix, options.trust)
    source = Selected(store, setting.cell, setting.resample, options.rows == "all", card, restored)
    demands, scanned = source.demands(), None
    if uses_moments(demands, options, store.identity.sources["train"].row_bytes):
        scanned = refitted(store, setting.cell, card, source.rows(), demands[0], options)
        source = replace(source, arrays=Packed.of(card, scanned.model).arrays)
    model = source.load(mapper)
    own, share = (model.views, model.known), setting.cell.shares_fit
    if model.known.n_samples == len(scores.split.rows("train")):
        evidence, compared = stored_evidence(), None
        if setting.cell.split.cross_fitted:
            compared = scanned.compared if scanned else compared_alone(*own, mapper, share)
        used = [place for each in _used(setting.cell, blend).values() for place in each]
        evidence = replace(evidence, scores=evidence.scores[:, used])
    else:
        model = replace(model, blend=replace(model.blend, sharpness=None))
        if scanned:
            evidence, compared = scanned.evidence, scanned.compared
        else:
            evidence, compared = cross_fitted_evidence(*own, choice.metric, mapper, share)
    model = model.calibrated(evidence, compared, mapper)
    changes = dict(StoredBlend.of(model.blend))
    if not len(evidence.labels):
        changes["description"] = f"{card.description}; its confidence could not be calibrated"
    return Opened(replace(source, card=card.model_copy(update=changes)), model)


def _used(cell: Cell, blend: Blend) -> dict[str, list[int]]:
    """By view, the places of the candidates that have weight."""
    return {view: [p for p in own if blend.weights[p]] for view, own in cell.by_view().items()}


def _allowed(choice: Choice, options: Choosing) -> list[SettingChoice]:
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
    return having[best_setting([setting.cell for setting in having], figures)]


def _realizations(setting: SettingChoice, options: Choosing) -> tuple[int, ...]:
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
    options: Choosing,
    realizations: tuple[int, ...],
    blend: Blend,
) -> Card:
    cell, identity, method = setting.cell, store.identity, options.method or setting.method
    used = _used(cell, blend)
    views = [
        ViewCard(
            spelling=view,
            identity=cell.views[view].identity if view in cell.views else RAW.view.identity(),
            scale=cell.setting_of(view).scale,
            candidates={
                entry.spelling.removesuffix(in_view("", view)): entry.identity
                for entry in (cell.entries[place] for place in own)
            },
        )
        for view, own in used.items()
        if own
    ]
    weights = blend.weights[[place for own in used.values() for place in own]]
    return Card(
        **dict(StoredBlend.of(replace(blend, weights=weights))),
        description=_description(setting, options, realizations, views),
        combiner=method if method in setting.blends else "tuned",
        metric=choice.metric,
        seed=identity.seed,
        setting=cell.setting,
        realizations=realizations,
        gap=cell.split.recipe.gap,
        views=views,
        classes=list(identity.names[: identity.n_classes]),
        layout=choice.layout,
        reading=choice.reading,
    )


def _description(
    chosen: SettingChoice, options: Choosing, realizations: tuple[int, ...], views: list[ViewCard]
) -> str:
    features = features_in_words(chosen.cell.setting, realizations, [v.spelling for v in views])
    why = "as asked" if options.method else REASONS[chosen.reason]
    rows = {"all": "every row of the training file", "split": "the split's training samples"}
    return (
        f"{options.method or chosen.method}, {why}, on {features}, refitted on {rows[options.rows]}"
    )
