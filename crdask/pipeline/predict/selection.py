"""Picking one model out of a run: its setting, its method and its Φ."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from crdask.arrays import Ints
from crdask.combine.blend import Blend
from crdask.combine.registry import parse_combiners
from crdask.combine.stack import calibrated
from crdask.errors import InputError, unknown
from crdask.files import open_folder
from crdask.methods.base import Shape
from crdask.methods.registry import Candidate
from crdask.model.model import Model
from crdask.model.sensor import Sensor
from crdask.pipeline.execution.workers import Ticket
from crdask.pipeline.options import Choosing
from crdask.pipeline.reduce.validation import Topic, best_of, fused_evidence, pooled_evidence
from crdask.pipeline.sweep.tasks import recipe_of, training_of
from crdask.store.exported import CARD, Card, Exported
from crdask.store.outputs import Run, matches, rows_of
from crdask.store.plan import SETTING_COLUMNS, Cell

READING = ("resize", "exclude", "impute", "id")


@dataclass(frozen=True, eq=False)
class Choice:
    """`topic` holds the first finished split, and `realizations` the Φ that the model uses."""

    topic: Topic
    columns: dict[str, Any]
    method: str
    realizations: tuple[int, ...]

    def blend(self) -> Blend:
        """The method's weights over the setting's candidates, learned from the store."""
        members, own = self.topic.cell.members, replace(self.topic, realizations=self.realizations)
        (evidence,) = fused_evidence(own, [len(self.realizations)])
        spellings = [member.spelling for member in members]
        if self.method in spellings:
            return calibrated(Blend.single(spellings.index(self.method), len(members)), evidence)
        (combiner,) = parse_combiners([self.method]).values()
        pooled = combiner.weights == "pooled" and len(self.realizations) == 1
        return calibrated(
            combiner.learn(pooled_evidence(self.topic) if pooled else evidence, members), evidence
        )


def choose(run: Run, options: Choosing) -> Choice:
    """Whatever the options leave open is settled on validation."""
    metric, column = run.summary["metric"], run.metric_columns[0]
    best = _best_method(run, options, column)
    columns = next(
        c for c in run.summary["settings"] if matches(c, best[list(SETTING_COLUMNS)].to_dict())
    )
    draws = rows_of(run.results, columns)
    draws = draws[draws["method"] == best["method"]]
    resample = int(draws["resample"].min())
    finished = tuple(draws.loc[draws["resample"] == resample, "realization"].tolist())
    if (options.fuse or 1) > len(finished) or options.realization not in (None, *finished):
        raise InputError(f"this setting has {len(finished)} finished realizations, counted from 0")
    if options.fuse and options.realization is not None:
        raise InputError("--fuse takes the first so many Φ, so it takes no --realization")
    if options.fuse:
        realizations = finished[: options.fuse]
    elif options.realization is not None:
        realizations = (options.realization,)
    else:
        means = draws.groupby("realization")[column].mean()[list(finished)]
        realizations = (finished[best_of(means.to_numpy())],)
    topic = Topic(Ticket(run.store), run.cells(**columns)[0], resample, finished, {}, metric)
    return Choice(topic, columns, best["method"], realizations)


def _best_method(run: Run, options: Choosing, column: str) -> "pd.Series[Any]":
    wanted = dict(item.partition("=")[::2] for item in options.setting)
    for key in wanted:
        if key not in SETTING_COLUMNS:
            raise unknown("column of a setting", key, SETTING_COLUMNS)
    run.cells(**wanted)
    table = rows_of(run.methods, wanted)
    if options.method is None:
        table = table[table["kind"] != "baseline"]
    elif options.method in set(table["method"]):
        table = table[table["method"] == options.method]
    else:
        raise unknown("method", options.method, dict.fromkeys(table["method"]))
    table = table.sort_values("dim", kind="stable")
    return table.iloc[best_of(table[column].to_numpy())]


@dataclass(frozen=True, eq=False)
class Selected:
    """A run's model. Like an exported one, it is small until it is loaded."""

    ticket: Ticket
    cell: Cell
    resample: int
    realizations: tuple[int, ...]
    all_rows: bool
    card: Card
    candidates: tuple[Candidate, ...]

    @property
    def key(self) -> str:
        draw = (self.cell.contexts["test"], self.resample, self.realizations, self.all_rows)
        return f"{draw}{self.card.model_dump_json()}"

    def rows(self) -> Ints:
        store = self.ticket.open()
        split = store.split(self.cell.split.key, self.resample)
        every_row = np.arange(store.identity.sources["train"].n_rows)
        rows = every_row if self.all_rows else split.rows("train")
        return np.union1d(rows, split.rows("validation")) if self.cell.refit else rows

    def load(self) -> Model:
        store = self.ticket.open()
        training = training_of(store, self.rows())
        recipes = [
            recipe_of(store, self.cell, number, record=False) for number in self.realizations
        ]
        sensors = tuple(
            Sensor.fitted(recipe, training.samples, training.labels) for recipe in recipes
        )
        return Model(self.cell.setting, sensors, self.candidates, self.card.blend, training)

    def check(self) -> None:
        """A candidate that suited the split may not suit a larger dictionary."""
        source = self.ticket.store.identity.sources["train"]
        sizes = np.bincount(self.ticket.store.labels()[self.rows()])
        n_features = self.cell.setting.n_features(source.n_features)
        shape = Shape(n_features, tuple(sizes.tolist()), source.n_rows, source.n_features)
        for candidate in self.candidates:
            if objection := candidate.method.objection(shape):
                raise InputError(
                    f"{candidate.spelling} cannot be refitted on every row: {objection}. "
                    "To keep the run's own training samples, use --rows split"
                )


def select(run: Run, options: Choosing) -> Selected:
    choice, identity = choose(run, options), run.store.identity
    blend, cell = choice.blend(), choice.topic.cell
    used = np.flatnonzero(blend.weights)
    card = Card(
        description=_description(choice, options),
        setting=cell.setting,
        n_fused=len(choice.realizations),
        candidates={cell.entries[index].spelling: cell.entries[index].identity for index in used},
        weights=blend.weights[used].tolist(),
        intercepts=None if blend.intercepts is None else blend.intercepts.tolist(),
        domain=blend.domain,
        sharpness=blend.sharpness,
        classes=list(identity.names[: identity.n_classes]),
        layout=run.plan.layout,
        reading={key: value for key, value in run.plan.job.items() if key in READING},
    )
    candidates = card.restore(run.store.matrix, options.trust)
    selected = Selected(
        choice.topic.ticket,
        cell,
        choice.topic.resample,
        choice.realizations,
        options.rows == "all",
        card,
        candidates,
    )
    selected.check()
    return selected


def _description(choice: Choice, options: Choosing) -> str:
    setting, count = choice.topic.cell.setting, len(choice.realizations)
    features = (
        "all features"
        if setting.dim is None
        else f"{setting.dim} {setting.projection} measurements"
    )
    if count > 1:
        features = f"{count} Φ fused, each of {features}, {count * (setting.dim or 0)} in all"
    elif setting.random:
        features += f" (realization {choice.realizations[0]})"
    why = "as asked" if options.method else "chosen on validation"
    rows = (
        "every row of the training file"
        if options.rows == "all"
        else "the split's training samples"
    )
    return f"{choice.method}, {why}, on {features}, scale {setting.scale}, refitted on {rows}"


def open_model(location: str | os.PathLike[str], options: Choosing) -> Selected | Exported:
    """The model in an exported folder, or the one that `options` pick out of a run."""
    folder = open_folder(location)
    if CARD not in folder.children():
        return select(Run.open(location), options)
    if asked := sorted(options.model_fields_set & set(Choosing.model_fields) - {"trust"}):
        raise InputError(f"{folder} is one exported model, so there is no --{asked[0]} to choose")
    return Exported.open(folder).trusting(options.trust)
