"""`reduce --importance`: what the chosen model loses when a part of its input is shuffled."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from crdask.arrays import Floats, Ints, batches, evenly_spaced
from crdask.combine.blend import balanced_over_splits
from crdask.combine.design import Design, Outcomes, WeightedSamples
from crdask.config.options import ModelSelectionOptions, ReduceJob
from crdask.data.kinds import kind_of
from crdask.data.kinds.feature_groups import FeatureGroup, measurement_parts
from crdask.data.random_streams import random_stream
from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.data.sparse import as_format
from crdask.errors import InputError
from crdask.inspection.importance import AS_READ, PermutationTest, drawn
from crdask.model.mappers import Mapper, in_turn
from crdask.model.model import Model
from crdask.outputs.csv_files import as_text
from crdask.parallel.blas import one_blas_thread
from crdask.parallel.cache import WorkerCache
from crdask.parallel.engine import Engine
from crdask.parallel.progress import progress_bar
from crdask.parallel.start import local_engine
from crdask.parallel.workers import Handle
from crdask.pipeline.predict.run_model import RunModel
from crdask.pipeline.predict.selection import select
from crdask.pipeline.reduce.independence import Independence
from crdask.pipeline.reduce.results import SplitResult
from crdask.store.run.choice import Choice, StoredBlend, blend_key
from crdask.store.run.features import StoredFeatures, training_of
from crdask.store.run.plan import SettingPlan
from crdask.store.run.split_scores import SplitScores

MOST_SPLITS = 10
FEWEST_SAMPLES = 100  # for which more splits are taken, if each tests on very few
MOST_SAMPLES = 2000  # disturbed for one part, over all splits and repeats
MOST_REPEATS = 20
# Disturbed samples in all, by what it takes to score one.
BUDGETS = {"table": 200_000, "images": 32_000, "encoder": 6_400}
SURVEYED_CELLS = 2**24  # of the training samples from which a table's parts are found
TASK_SAMPLES = 2000
DIGITS = 8


@dataclass(frozen=True, eq=False)
class PermutedSamples:
    """Some of one split's test samples, with their `numbers` among all of them."""

    numbers: Ints
    rows: Ints
    labels: Ints
    units: Ints
    weights: Floats

    @classmethod
    def of(cls, split: SplitResult, most: int, units: Ints) -> "PermutedSamples":
        """Draw at most `most` counted samples. `units` has one entry for each of the run's."""
        stored, store = split.stored, split.stored.store
        numbers, rows = np.flatnonzero(stored.is_counted), stored.counted_rows
        random = random_stream(store.identity.seed, "importance", "samples", stored.resample)
        labels = store.labels()[rows]
        some, weights = drawn(labels, split.completed.metric, most, random)
        return cls(numbers[some], rows[some], labels[some], units[rows[some]], weights)

    @property
    def weighted(self) -> WeightedSamples:
        return WeightedSamples(self.units, self.weights)


@dataclass(frozen=True, eq=False)
class Donors:
    """The samples that give their parts to others, by their ascending `rows`."""

    rows: Ints
    n_repeats: int

    @classmethod
    def of(cls, tested: Sequence[PermutedSamples], most: int) -> "Donors":
        """Those of every split, in each of which `most` disturbed samples may be scored."""
        if len(np.unique(np.concatenate([own.labels for own in tested]))) < 2:
            raise InputError(
                "--importance shuffles features among the test samples, which here are all of one "
                "class; sweep with a --test file that has several"
            )
        rows = np.unique(np.concatenate([own.rows for own in tested]))
        return cls(rows, min(most // max(len(own.rows) for own in tested), MOST_REPEATS))

    def for_split(self, tested: PermutedSamples) -> "Donors":
        """Its own test samples: its model was fitted on other splits', and may know their parts.

        Only a split that tests on one class, as when one subject is left out, has to borrow.
        """
        return replace(self, rows=tested.rows) if len(np.unique(tested.labels)) > 1 else self

    def drawn(self, count: int, random: np.random.RandomState) -> Ints:
        """(n_repeats, count) places among the rows."""
        return np.array([random.permutation(len(self.rows))[:count] for _ in range(self.n_repeats)])


@dataclass(frozen=True, eq=False)
class ImportanceTrial:
    """All that a worker needs to fit one split's model and disturb its test samples."""

    source: Handle[RunModel]
    tested: PermutedSamples
    donors: Donors
    key: str = field(default_factory=lambda: uuid.uuid4().hex)

    def held_out(self, model: Model, mapper: Mapper) -> PermutationTest:
        tested, source, rows = self.tested, self.source.shared, self.donors.rows
        store, schema = source.store, source.metadata.sample_schema
        pool = {AS_READ: as_format(store.take(rows), schema.sparse)}
        for view in (each.view for each in model.views if each.view.view.radius):
            features = StoredFeatures.fitted(
                store, source.setting_plan, view, schema, pool[AS_READ][:0]
            )
            pool[view.view.radius] = features.take(rows, mapper)
        model.expect(pool[AS_READ])
        places, noise = np.searchsorted(rows, tested.rows), f"test/{source.resample}"
        measured, classifier = source.setting_plan.measured, model.fit(mapper)
        return PermutationTest(
            classifier, pool, places, tested.labels, (noise, tested.numbers), measured
        )


# A process fits a split's model once, for all its tasks.
_tests: WorkerCache[PermutationTest] = WorkerCache(1)


@dataclass(frozen=True, eq=False)
class Task:
    trial: ImportanceTrial
    parts: Sequence[FeatureGroup]


def disturb(task: Task) -> list[Outcomes]:
    """Return, for each part, the rises in error and in log loss. All parts have the same donors."""
    trial, tested, source = task.trial, task.trial.tested, task.trial.source.shared
    held_out = _tests.get(
        trial.key, lambda: trial.held_out(trial.source.open().load(in_turn), in_turn)
    )
    random = random_stream(source.metadata.seed, "importance", "donors", source.resample)
    donors = trial.donors.drawn(len(tested.rows), random)
    return [Outcomes.of(held_out.rises(part, donors).T, tested.weighted) for part in task.parts]


def importance_table(
    job: ReduceJob, choice: Choice, splits: Sequence[SplitResult], engine: Engine
) -> pd.DataFrame:
    """A row for each part, from the one whose loss raises the log loss most; `rest` comes last.

    splits : those of the chosen setting.
    """
    splits = _some(splits, choice)
    parts = _parts_by_split(splits, choice.sample_schema)
    budget = BUDGETS[_cost(splits[0].completed.setting_plan, choice.sample_schema)]
    most = max(min(budget // len(parts[0]), MOST_SAMPLES) // len(splits), 1)
    independence = Independence(
        splits[0].stored.store, splits[0].completed.setting_plan, choice.metric
    )
    tested = [PermutedSamples.of(split, most, independence.units) for split in splits]
    tested = _balanced(tested) if choice.metric == "balanced" else tested
    donors, errors, found = Donors.of(tested, most), [], []
    with progress_bar(sum(map(len, parts)), "part", job.quiet, "importance") as bar:
        for split, own_parts, own in zip(splits, parts, tested, strict=True):
            with _trial(job, _on_split(choice, split), split, own, donors) as (trial, error):
                found.append(_disturbed(trial, own_parts, engine, bar.update))
            errors.append(error)
    trained = independence.trained([split.completed.resample for split in splits])
    design = Design.of(lambda: (own.weighted for own in tested), trained)
    # A part that a split screened out is taken to cost that split nothing.
    no_rises = [Outcomes.of(np.zeros((2, len(own.rows))), own.weighted) for own in tested]
    table = pd.DataFrame(
        _described(part)
        | _figures(design, [own.get(part, none) for own, none in zip(found, no_rises, strict=True)])
        for part in dict.fromkeys(chain(*parts))
    )
    table = table.assign(
        undisturbed=round(1 - float(np.mean(errors)), DIGITS),
        n_samples=len(donors.rows),
        n_splits=len(splits),
        n_repeats=donors.n_repeats,
    )
    return table.iloc[np.lexsort([-table["log_loss_rise"], table["kind"] == "rest"])]


def _balanced(tested: Sequence[PermutedSamples]) -> list[PermutedSamples]:
    """Weighted so that the classes count alike over the splits, though a split lacks some."""
    n_labels = 1 + max(int(own.labels.max()) for own in tested)
    sizes = np.array([np.bincount(own.labels, minlength=n_labels) for own in tested])
    pairs = zip(tested, balanced_over_splits(sizes), strict=True)
    return [replace(own, weights=weights[own.labels]) for own, weights in pairs]


def _some(splits: Sequence[SplitResult], choice: Choice) -> list[SplitResult]:
    """The first splits in which the chosen Φ is finished or, of many folds, an even choice."""
    setting = choice.settings[choice.chosen]
    planned, phi = setting.setting_plan.split, setting.best_phi[setting.method]
    most = max(MOST_SPLITS, FEWEST_SAMPLES // min(planned.counts["test"]))
    first = [s for s in splits if phi in s.realizations][: max(most, planned.recipe.folds or 0)]
    return [first[at] for at in evenly_spaced(len(first), most)]


def _on_split(choice: Choice, split: SplitResult) -> Choice:
    """The chosen method and Φ, with the blend that this split's own validation scores gave."""
    setting, completed = choice.settings[choice.chosen], split.completed
    phi = setting.best_phi[setting.method]
    learned = split.by_realization[completed.realizations.index(phi)].blends
    blends = {
        name: {blend_key([phi]): StoredBlend.of(blend)}
        for name, blend in zip(completed.combiners, learned, strict=True)
    }
    own = setting.model_copy(update={"resample": completed.resample, "blends": blends})
    return choice.model_copy(update={"settings": [own], "chosen": 0})


def _parts_by_split(splits: Sequence[SplitResult], schema: Schema) -> list[list[FeatureGroup]]:
    """Each split screens a wide table for itself, as one's training samples are another's tests."""
    first = _parts(splits[0].stored, schema)
    screened = first[-1].kind == "rest"
    return [first, *(_parts(split.stored, schema) if screened else first for split in splits[1:])]


def _parts(stored: SplitScores, schema: Schema) -> list[FeatureGroup]:
    store, setting_plan, rows = stored.store, stored.setting_plan, stored.split.rows("train")
    if setting_plan.measured and setting_plan.phi:
        return measurement_parts(len(store.matrix(setting_plan.phi)))
    most = len(rows) if schema.sparse else max(SURVEYED_CELLS // schema.n_features, 100)
    used = store.used_columns() if schema.sparse else None
    some = training_of(store, rows[evenly_spaced(len(rows), most)])
    return kind_of(schema).feature_groups(SampleSet(some.values, schema, some.labels), used)


def _cost(setting_plan: SettingPlan, schema: Schema) -> str:
    if any(view.identity["name"] == "encoder" for view in setting_plan.views.values()):
        return "encoder"
    return "images" if kind_of(schema).is_costly_to_view and not setting_plan.measured else "table"


@contextmanager
def _trial(
    job: ReduceJob, choice: Choice, split: SplitResult, tested: PermutedSamples, donors: Donors
) -> Iterator[tuple[ImportanceTrial, float]]:
    """And its undisturbed error. The driver calibrates the model, and lends its tasks the fit."""
    options = ModelSelectionOptions.model_validate({"rows": "split", "trust": job.trust})
    mapper = local_engine(job).map
    with one_blas_thread():
        opened = select(split.stored.store, choice, options, mapper)
        assert isinstance(opened.source, RunModel)
        trial = ImportanceTrial(Handle(opened.source), tested, donors.for_split(tested))
        held_out = trial.held_out(opened.model, mapper)
        error = float(tested.weights @ held_out.undisturbed[:, 0])
    with _tests.lending(trial.key, held_out):
        yield trial, error


def _disturbed(
    trial: ImportanceTrial,
    parts: list[FeatureGroup],
    engine: Engine,
    advance: Callable[[int], object],
) -> dict[FeatureGroup, Outcomes]:
    found: dict[FeatureGroup, Outcomes] = {}

    def take(task: Task, results: list[Outcomes]) -> None:
        found.update(zip(task.parts, results, strict=True))
        advance(len(results))

    size = TASK_SAMPLES // (len(trial.tested.rows) * trial.donors.n_repeats)
    cuts = batches(len(parts), min(size, len(parts) // (4 * engine.expected_threads)))
    engine.each(disturb, (Task(trial, parts[cut]) for cut in cuts), take)
    return found


def _described(part: FeatureGroup) -> dict[str, Any]:
    """Where the part lies: among the features or, for a region, in the image; counted from 1."""
    ends = (part.features[0] + 1, part.features[-1] + 1) if part.kind != "rest" else ("", "")
    names = ("top", "bottom", "left", "right") if part.box else ("first", "last")
    place = dict(zip(names, part.box or ends, strict=True))
    return {"feature": as_text(part.name), "kind": part.kind, **place}


def _figures(design: Design, found: Sequence[Outcomes]) -> dict[str, float]:
    """Return one part's mean rises with their intervals, from its rises in each split."""
    figures: dict[str, float] = {}
    for name, place in (("log_loss_rise", 1), ("drop", 0)):
        rises = [each.of_method(place) for each in found]
        values = np.array([each.by_stratum[0] for each in rises])
        weights = np.array([[each.weights.sum()] for each in rises])
        estimate = design.mean(values + (1 - weights) * values.mean(), rises)
        low, high = estimate.interval()
        columns = {"": estimate.mean, "_error": estimate.error, "_low": low, "_high": high}
        figures |= {name + ending: value for ending, value in columns.items()}
    return {name: round(value, DIGITS) + 0.0 for name, value in figures.items()}
