"""`reduce --importance`: what the chosen model loses when a part of its input is shuffled."""

import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from crdask.arrays import Floats, Ints, batches
from crdask.errors import InputError
from crdask.layout import Layout
from crdask.methods.kernels import evenly
from crdask.model.cross_fitting import Mapper, in_turn
from crdask.model.importance import AS_READ, HeldOut, Mean, drawn, over_splits
from crdask.model.model import Model
from crdask.model.parts import Part, measurement_parts, parts_of
from crdask.model.streams import stream
from crdask.pipeline.execution.blas import one_blas_thread
from crdask.pipeline.execution.engine import Engine
from crdask.pipeline.execution.progress import progress_bar
from crdask.pipeline.execution.start import local_engine
from crdask.pipeline.execution.workers import Handle
from crdask.pipeline.options import Choosing, ReduceJob
from crdask.pipeline.predict.selection import Selected, select
from crdask.pipeline.reduce.results import SplitResult
from crdask.sparse_samples import held
from crdask.store.choice import Choice, StoredBlend, blend_key
from crdask.store.features import Features, training_of
from crdask.store.plan import Cell
from crdask.store.split_scores import SplitScores
from crdask.store.tables import as_text

MOST_SPLITS = 10
FEWEST_SAMPLES = 100  # for which more splits are taken, if each tests on very few
MOST_SAMPLES = 2000  # disturbed for one part, over all splits and repeats
MOST_REPEATS = 20
# Disturbed samples in all, by what it takes to score one.
BUDGETS = {"table": 200_000, "images": 32_000, "encoder": 6_400}
SURVEYED_CELLS = 2**24  # of the training samples from which a table's parts are found
TASK_SAMPLES = 2000


@dataclass(frozen=True, eq=False)
class Tested:
    """Some of one split's test samples, with their `numbers` among all of them."""

    numbers: Ints
    rows: Ints
    labels: Ints
    units: Ints
    weights: Floats

    @classmethod
    def of(cls, split: SplitResult, most: int) -> "Tested":
        stored, store = split.stored, split.stored.store
        rows, units = stored.split.rows("test"), stored.test_units()
        random = stream(store.identity.seed, "importance", "samples", stored.resample)
        labels = store.labels()[rows]
        some, weights = drawn(labels, split.finished.metric, most, random)
        return cls(
            some, rows[some], labels[some], (rows if units is None else units)[some], weights
        )

    def mean(self, outcomes: Floats) -> Mean:
        return Mean.of(outcomes, self.weights, self.units)


@dataclass(frozen=True, eq=False)
class Trial:
    """All that a worker needs to fit one split's model and disturb its test samples.

    pool : the rows of every split's test samples. A split may test on one subject alone, so donors
        come from all of them.
    """

    source: Handle[Selected]
    tested: Tested
    pool: Ints
    n_repeats: int
    key: str = field(default_factory=lambda: uuid.uuid4().hex)

    def held_out(self, model: Model, mapper: Mapper) -> HeldOut:
        tested, source = self.tested, self.source.shared
        pool = {AS_READ: held(source.store.take(self.pool), source.card.layout.sparse)}
        for each in (each for each in model.views if each.view.view.reach):
            features = Features.fitted(
                source.store, source.cell, each.view, source.card.layout, pool[AS_READ][:0]
            )
            pool[each.view.view.reach] = features.take(self.pool, mapper)
        model.expect(pool[AS_READ])
        places, noise = np.searchsorted(self.pool, tested.rows), f"test/{source.resample}"
        measured, classifier = source.cell.measured, model.fit(mapper)
        return HeldOut(classifier, pool, places, tested.labels, (noise, tested.numbers), measured)

    def donors(self) -> Ints:
        """(n_repeats, n_samples) places in the pool: the same for all parts, so they compare."""
        source = self.source.shared
        random = stream(source.card.seed, "importance", "donors", source.resample)
        orders = (random.permutation(len(self.pool)) for _ in range(self.n_repeats))
        return np.array([order[: len(self.tested.rows)] for order in orders])


# A process fits a split's model once, for all its tasks.
_fitted: dict[str, HeldOut] = {}
_fitting = threading.Lock()


@dataclass(frozen=True, eq=False)
class Task:
    trial: Trial
    parts: Sequence[Part]


@dataclass(frozen=True, eq=False)
class Found:
    """For one part on one split: the rises of the error and the log loss, and the error before."""

    error: Mean
    log_loss: Mean
    undisturbed: Mean


def disturb(task: Task) -> list[Found]:
    trial, mean = task.trial, task.trial.tested.mean
    with _fitting:
        if trial.key not in _fitted:
            _fitted.clear()
            _fitted[trial.key] = trial.held_out(trial.source.open().load(in_turn), in_turn)
        held_out = _fitted[trial.key]
        before = mean(held_out.undisturbed[:, 0])
    donors = trial.donors()
    rises = (held_out.rises(part, donors) for part in task.parts)
    return [Found(mean(each[:, 0]), mean(each[:, 1]), before) for each in rises]


def importance_table(
    job: ReduceJob, choice: Choice, splits: Sequence[SplitResult], engine: Engine
) -> pd.DataFrame:
    """A row for each part, from the one whose loss raises the log loss most.

    splits : those of the chosen setting.
    """
    splits = _first(splits, choice)
    parts = _parts(splits[0].stored, choice.layout)
    if any(part.kind == "rest" for part in parts):
        # Its training samples chose the columns, and other splits test on them.
        splits = splits[:1]
    budget = BUDGETS[_cost(splits[0].finished.cell, choice.layout)]
    each = max(min(budget // len(parts), MOST_SAMPLES) // len(splits), 1)
    tested = [Tested.of(split, each) for split in splits]
    if len(np.unique(np.concatenate([own.labels for own in tested]))) < 2:
        raise InputError(
            "--importance shuffles features among the test samples, which here are all of one "
            "class; sweep with a --test file that has several"
        )
    n_repeats = min(each // max(len(own.rows) for own in tested), MOST_REPEATS)
    pool = np.unique(np.concatenate([own.rows for own in tested]))
    found: dict[Part, list[Found]] = {part: [] for part in parts}
    with progress_bar(len(splits) * len(parts), "part", job.quiet, "importance") as bar:

        def take(task: Task, results: list[Found]) -> None:
            for part, result in zip(task.parts, results, strict=True):
                found[part].append(result)
            bar.update(len(results))

        for split, own in zip(splits, tested, strict=True):
            with _trial(job, _on_split(choice, split), split, own, pool, n_repeats) as trial:
                engine.each(disturb, _tasks(trial, parts, engine.expected_threads), take)
    n_units = len(np.unique(np.concatenate([own.units for own in tested])))
    table = pd.DataFrame([_described(part) | _figures(found[part], n_units) for part in parts])
    table = table.assign(n_samples=len(pool), n_splits=len(splits), n_repeats=n_repeats)
    return table.sort_values("log_loss_rise", ascending=False, kind="stable", ignore_index=True)


def _first(splits: Sequence[SplitResult], choice: Choice) -> list[SplitResult]:
    """The first splits in which the chosen Φ is finished."""
    setting = choice.settings[choice.chosen]
    most = max(MOST_SPLITS, FEWEST_SAMPLES // min(setting.cell.split.counts["test"]))
    return [s for s in splits if setting.best_phi[setting.method] in s.finished.realizations][:most]


def _on_split(choice: Choice, split: SplitResult) -> Choice:
    """The chosen method and Φ, with the blend that this split's own validation scores gave."""
    setting, finished = choice.settings[choice.chosen], split.finished
    phi = setting.best_phi[setting.method]
    learned = split.validated[finished.realizations.index(phi)].blends
    blends = {
        name: {blend_key([phi]): StoredBlend.of(blend)}
        for name, blend in zip(finished.combiners, learned, strict=True)
    }
    own = setting.model_copy(update={"resample": finished.resample, "blends": blends})
    return choice.model_copy(update={"settings": [own], "chosen": 0})


def _parts(stored: SplitScores, layout: Layout) -> list[Part]:
    store, cell, rows = stored.store, stored.cell, stored.split.rows("train")
    if cell.measured and cell.phi:
        return measurement_parts(len(store.matrix(cell.phi)))
    most = len(rows) if layout.sparse else max(SURVEYED_CELLS // layout.n_features, 100)
    used = store.used_columns() if layout.sparse else None
    return parts_of(layout, training_of(store, rows[evenly(len(rows), most)]), used)


def _cost(cell: Cell, layout: Layout) -> str:
    if any(view.identity["name"] == "encoder" for view in cell.views.values()):
        return "encoder"
    return "images" if layout.image_shape and not cell.measured else "table"


@contextmanager
def _trial(
    job: ReduceJob, choice: Choice, split: SplitResult, tested: Tested, pool: Ints, n_repeats: int
) -> Iterator[Trial]:
    """The driver calibrates the split's model, and lends its fit to its own tasks."""
    options = Choosing.model_validate({"rows": "split", "trust": job.trust})
    mapper = local_engine(job).map
    with one_blas_thread():
        opened = select(split.stored.store, choice, options, mapper)
        assert isinstance(opened.source, Selected)
        trial = Trial(Handle(opened.source), tested, pool, n_repeats)
        _fitted[trial.key] = trial.held_out(opened.model, mapper)
    try:
        yield trial
    finally:
        _fitted.pop(trial.key, None)


def _tasks(trial: Trial, parts: list[Part], n_threads: int) -> Iterator[Task]:
    size = TASK_SAMPLES // (len(trial.tested.rows) * trial.n_repeats)
    cuts = batches(len(parts), min(size, len(parts) // (4 * n_threads)))
    return (Task(trial, parts[cut]) for cut in cuts)


def _described(part: Part) -> dict[str, Any]:
    """Where the part lies: among the features or, for a region, in the image; counted from 1."""
    ends = (part.features[0] + 1, part.features[-1] + 1) if part.kind != "rest" else (None, None)
    names = ("top", "bottom", "left", "right") if part.box else ("first", "last")
    place = dict(zip(names, part.box or ends, strict=True))
    return {"feature": as_text(part.name), "kind": part.kind, **place}


def _figures(found: Sequence[Found], n_units: int) -> dict[str, float]:
    figures: dict[str, float] = {}
    rises = {"log_loss_rise": [f.log_loss for f in found], "drop": [f.error for f in found]}
    for name, means in rises.items():
        estimate = over_splits(means, n_units)
        low, high = estimate.interval()
        values = {"": estimate.mean, "_error": estimate.error, "_low": low, "_high": high}
        figures |= {name + ending: value for ending, value in values.items()}
    figures["undisturbed"] = 1 - float(np.mean([each.undisturbed.value for each in found]))
    return {name: round(value, 8) + 0.0 for name, value in figures.items()}
