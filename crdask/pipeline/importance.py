"""`reduce --importance`: what the chosen model loses when a part of its input is shuffled.

A part is a `FeatureGroup`: a column, a run of bands or a region of an image. Each split's own model
labels some of that split's test samples, with the part taken from other test samples, its donors.
"""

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
from crdask.data.kinds.feature_groups import MAX_COLUMNS, FeatureGroup, measurement_parts
from crdask.data.random_streams import random_stream
from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.data.sparse import as_format
from crdask.errors import InputError
from crdask.inspection.importance import AS_READ, PermutationTest, stratified_sample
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
from crdask.store.run.damage import condition_damage
from crdask.store.run.features import StoredFeatures, training_of
from crdask.store.run.plan import SettingPlan
from crdask.store.run.split_scores import SplitScores

MAX_SPLITS = 10
MIN_SAMPLES = 100  # test samples in all; more splits are taken if each tests on very few
MAX_SAMPLES = 2000  # disturbed for one feature group, over all splits and repeats
MAX_REPEATS = 20
# The number of disturbed samples that are scored in all, by what it costs to score one.
BUDGETS = {"table": 200_000, "costly": 32_000, "encoder": 6_400}
MIN_COSTLY_SAMPLES = 400  # a costly model's part keeps so many, if a cheap model's would have them
MAX_CHEAP_ATOMS = 2000  # with more, a query takes about as long as an image's views do
MAX_SCREENED_VALUES = 2**24  # of the training samples in which a table's feature groups are found
TASK_SAMPLES = 2000  # disturbed samples that one task scores
DIGITS = 8


@dataclass(frozen=True, eq=False)
class PermutedSamples:
    """The test samples of one split that are disturbed.

    Attributes
    ----------
    numbers, rows : (n_samples,)
        Each sample's index among the split's test samples, and among all the run's samples.
    labels, units, weights : (n_samples,)
        Each sample's class, its unit as in `Independence`, and its weight in the metric.
    """

    numbers: Ints
    rows: Ints
    labels: Ints
    units: Ints
    weights: Floats

    @classmethod
    def of(cls, split: SplitResult, most: int, units: Ints) -> "PermutedSamples":
        """Draw some of the test samples that count in a split's figures.

        Parameters
        ----------
        split
            The split's results.
        most
            The most samples to draw.
        units
            The unit of each of the run's samples.
        """
        stored = split.stored
        store = stored.store
        numbers = np.flatnonzero(stored.is_counted)
        rows = stored.counted_rows
        random = random_stream(store.identity.seed, "importance", "samples", stored.resample)
        labels = store.labels()[rows]
        chosen, weights = stratified_sample(labels, split.completed.metric, most, random)
        return cls(numbers[chosen], rows[chosen], labels[chosen], units[rows[chosen]], weights)

    @property
    def weighted(self) -> WeightedSamples:
        """The samples' units and weights, for the intervals."""
        return WeightedSamples(self.units, self.weights)


@dataclass(frozen=True, eq=False)
class Donors:
    """The samples that give their parts to others.

    Attributes
    ----------
    rows : (n_donors,)
        Their indices among the run's samples, in ascending order.
    n_repeats
        How many donors each disturbed sample gets.
    """

    rows: Ints
    n_repeats: int

    @classmethod
    def of(cls, tested: Sequence[PermutedSamples], most: int) -> "Donors":
        """Return all the `tested` samples, with as many repeats as `most` scores a split allow."""
        if len(np.unique(np.concatenate([samples.labels for samples in tested]))) < 2:
            raise InputError(
                "--importance shuffles features among the test samples, which here are all of "
                "one class. Run the sweep with a --test file that has several classes"
            )
        rows = np.unique(np.concatenate([samples.rows for samples in tested]))
        return cls(rows, min(most // max(len(samples.rows) for samples in tested), MAX_REPEATS))

    def for_split(self, tested: PermutedSamples) -> "Donors":
        """Return the donors for one split, which are its own `tested` samples if possible.

        The split's model was fitted on other splits' test samples, and may know their parts. Only a
        split that tests on one class, as when one subject is left out, has to borrow from them.
        """
        return replace(self, rows=tested.rows) if len(np.unique(tested.labels)) > 1 else self

    def draw(self, count: int, random: np.random.RandomState) -> Ints:
        """Return (n_repeats, `count`) indices into `rows`, drawn from the `random` stream."""
        return np.array([random.permutation(len(self.rows))[:count] for _ in range(self.n_repeats)])


@dataclass(frozen=True, eq=False)
class ImportanceTrial:
    """All that a worker needs to fit one split's model and disturb its test samples."""

    source: Handle[RunModel]
    tested: PermutedSamples
    donors: Donors
    key: str = field(default_factory=lambda: uuid.uuid4().hex)

    def permutation_test(self, model: Model, mapper: Mapper) -> PermutationTest:
        """Fit the `model` through `mapper`, and return it with the samples that are disturbed."""
        source = self.source.shared
        store = source.store
        schema = source.metadata.sample_schema
        rows = self.donors.rows
        damage = condition_damage(SplitScores(store, source.setting_plan, source.resample), schema)
        values = as_format(store.take(rows), schema.sparse)
        pool = {AS_READ: damage.values(values, rows) if damage else values}
        for view in (each.view for each in model.views if each.view.view.radius):
            features = StoredFeatures.fitted(
                store, source.setting_plan, view, schema, pool[AS_READ][:0]
            )
            windows = features.damaged(rows, damage) if damage else features.take(rows, mapper)
            pool[view.view.radius] = windows
        model.expect(pool[AS_READ])
        return PermutationTest(
            classifier=model.fit(mapper),
            pool=pool,
            positions=np.searchsorted(rows, self.tested.rows),
            labels=self.tested.labels,
            noise=(f"test/{source.resample}", self.tested.numbers),
            measured=source.setting_plan.measured,
        )


# A process fits a split's model once, for all its tasks.
_tests: WorkerCache[PermutationTest] = WorkerCache(1)


@dataclass(frozen=True, eq=False)
class ImportanceTask:
    """Some parts whose importance one task measures in one split."""

    trial: ImportanceTrial
    parts: Sequence[FeatureGroup]


def disturb(task: ImportanceTask) -> list[Outcomes]:
    """Return the rises in error and log loss for each part of a `task`, with the same donors."""
    trial = task.trial
    tested = trial.tested
    source = trial.source.shared
    permutation_test = _tests.get(
        trial.key, lambda: trial.permutation_test(trial.source.open().load(in_turn), in_turn)
    )
    random = random_stream(source.metadata.seed, "importance", "donors", source.resample)
    donors = trial.donors.draw(len(tested.rows), random)
    rises = np.vstack([permutation_test.rises(part, donors).T for part in task.parts])
    outcomes = Outcomes.of(rises, tested.weighted)
    return [
        replace(outcomes, by_unit=outcomes.by_unit[pair], by_stratum=outcomes.by_stratum[pair])
        for pair in batches(len(rises), 2)
    ]


def importance_table(
    job: ReduceJob, choice: Choice, splits: Sequence[SplitResult], engine: Engine
) -> pd.DataFrame:
    """Measure how much the chosen model relies on each part of its input.

    Parameters
    ----------
    job
        The reducer's options.
    choice
        The reducer's choice of setting and method.
    splits
        The results of the chosen setting's splits.
    engine
        Where the tasks run.

    Returns
    -------
    DataFrame
        A row for each part, from the one that raises the log loss most. Any `rest` comes last.
    """
    splits = _splits_to_use(splits, choice)
    parts = _parts_by_split(splits, choice.sample_schema)
    setting_plan = splits[0].completed.setting_plan
    per_part = _samples_per_part(setting_plan, choice.sample_schema, len(parts[0]))
    most = max(per_part // len(splits), 1)
    independence = Independence(splits[0].stored.store, setting_plan, choice.metric)
    tested = [PermutedSamples.of(split, most, independence.units) for split in splits]
    if choice.metric == "balanced":
        tested = _balanced(tested)
    donors = Donors.of(tested, most)

    errors = []
    rises_by_split = []
    with progress_bar(sum(map(len, parts)), "parts", job.quiet, "measuring importance") as bar:
        for split, split_parts, samples in zip(splits, parts, tested, strict=True):
            with _trial(job, _on_split(choice, split), split, samples, donors) as (trial, error):
                rises_by_split.append(_rises_by_part(trial, split_parts, engine, bar.update))
            errors.append(error)

    trained = independence.trained([split.completed.resample for split in splits])
    design = Design.of(lambda: (samples.weighted for samples in tested), trained)
    # A part that a split screened out is taken to cost that split nothing.
    no_rises = [
        Outcomes.of(np.zeros((2, len(samples.rows))), samples.weighted) for samples in tested
    ]
    rows = []
    for part in dict.fromkeys(chain(*parts)):
        pairs = zip(rises_by_split, no_rises, strict=True)
        rises = [split_rises.get(part, zeros) for split_rises, zeros in pairs]
        rows.append(_location_columns(part) | _figures(design, rises))
    table = pd.DataFrame(rows).assign(
        undisturbed=round(1 - float(np.mean(errors)), DIGITS),
        n_samples=len(donors.rows),
        n_splits=len(splits),
        n_repeats=donors.n_repeats,
    )
    return table.iloc[np.lexsort([-table["log_loss_rise"], table["kind"] == "rest"])]


def _balanced(tested: Sequence[PermutedSamples]) -> list[PermutedSamples]:
    """Weight the samples so that the classes count alike, even if some splits lack a class."""
    n_labels = 1 + max(int(samples.labels.max()) for samples in tested)
    sizes = np.array([np.bincount(samples.labels, minlength=n_labels) for samples in tested])
    pairs = zip(tested, balanced_over_splits(sizes), strict=True)
    return [replace(samples, weights=weights[samples.labels]) for samples, weights in pairs]


def _splits_to_use(splits: Sequence[SplitResult], choice: Choice) -> list[SplitResult]:
    """Return the first splits in which the chosen Φ is finished or, of many folds, a spread."""
    setting = choice.settings[choice.chosen]
    planned = setting.setting_plan.split
    phi = setting.best_phi[setting.method]
    most = max(MAX_SPLITS, MIN_SAMPLES // min(planned.counts["test"]))
    finished = [split for split in splits if phi in split.realizations]
    first = finished[: max(most, planned.recipe.folds or 0)]
    return [first[index] for index in evenly_spaced(len(first), most)]


def _on_split(choice: Choice, split: SplitResult) -> Choice:
    """Return the chosen method and Φ, with the blend that the `split`'s own validation gave."""
    setting = choice.settings[choice.chosen]
    completed = split.completed
    phi = setting.best_phi[setting.method]
    learned = split.by_realization[completed.realizations.index(phi)].blends
    blends = {
        name: {blend_key([phi]): StoredBlend.of(blend)}
        for name, blend in zip(completed.combiners, learned, strict=True)
    }
    on_split = setting.model_copy(update={"resample": completed.resample, "blends": blends})
    return choice.model_copy(update={"settings": [on_split], "chosen": 0})


def _parts_by_split(splits: Sequence[SplitResult], schema: Schema) -> list[list[FeatureGroup]]:
    """Return the parts to disturb in each of the `splits`.

    Each split screens a wide table for itself, since one split's training samples are another's
    tests.
    """
    first = _parts(splits[0].stored, schema)
    if first[-1].kind != "rest":
        return [first] * len(splits)
    return [first, *(_parts(split.stored, schema) for split in splits[1:])]


def _parts(stored: SplitScores, schema: Schema) -> list[FeatureGroup]:
    """Return the parts to disturb in one split, as its training samples suggest them."""
    store = stored.store
    setting_plan = stored.setting_plan
    rows = stored.split.rows("train")
    if setting_plan.measured and setting_plan.phi:
        return measurement_parts(len(store.matrix(setting_plan.phi)))
    most = len(rows) if schema.sparse else max(MAX_SCREENED_VALUES // schema.n_features, 100)
    used = store.used_columns() if schema.sparse else None
    training = training_of(store, rows[evenly_spaced(len(rows), most)])
    return kind_of(schema).feature_groups(SampleSet(training.values, schema, training.labels), used)


def _samples_per_part(setting_plan: SettingPlan, schema: Schema, n_parts: int) -> int:
    """Return how many disturbed samples each part gets, over all the splits and repeats."""
    shares = {cost: min(budget // n_parts, MAX_SAMPLES) for cost, budget in BUDGETS.items()}
    if any(view.identity["name"] == "encoder" for view in setting_plan.views.values()):
        return shares["encoder"]
    if _is_costly(setting_plan, schema):
        return max(shares["costly"], min(shares["table"], MIN_COSTLY_SAMPLES))
    return shares["table"]


def _is_costly(setting_plan: SettingPlan, schema: Schema) -> bool:
    """Return whether one sample takes long to score, because of its views or the dictionary."""
    if setting_plan.split.counts["train"][0] > MAX_CHEAP_ATOMS:
        return True
    if setting_plan.measured or schema.sparse:
        return False
    widths = [schema.n_features, *(view.n_features for view in setting_plan.views.values())]
    return kind_of(schema).is_costly_to_view or max(widths) > MAX_COLUMNS


@contextmanager
def _trial(
    job: ReduceJob, choice: Choice, split: SplitResult, tested: PermutedSamples, donors: Donors
) -> Iterator[tuple[ImportanceTrial, float]]:
    """Yield one split's trial, and the error of its model on the undisturbed samples.

    The driver calibrates the model, and lends the fit to the tasks that run in its own process.
    """
    options = ModelSelectionOptions.model_validate({"rows": "split", "trust": job.trust})
    mapper = local_engine(job).map
    with one_blas_thread():
        opened = select(split.stored.store, choice, options, mapper)
        assert isinstance(opened.source, RunModel)
        trial = ImportanceTrial(Handle(opened.source), tested, donors.for_split(tested))
        permutation_test = trial.permutation_test(opened.model, mapper)
        error = float(tested.weights @ permutation_test.undisturbed[:, 0])
    with _tests.lending(trial.key, permutation_test):
        yield trial, error


def _rises_by_part(
    trial: ImportanceTrial,
    parts: list[FeatureGroup],
    engine: Engine,
    advance: Callable[[int], object],
) -> dict[FeatureGroup, Outcomes]:
    """Disturb each of the `parts` in tasks, and call `advance` with how many each task finishes."""
    rises: dict[FeatureGroup, Outcomes] = {}

    def take(task: ImportanceTask, results: list[Outcomes]) -> None:
        rises.update(zip(task.parts, results, strict=True))
        advance(len(results))

    size = TASK_SAMPLES // (len(trial.tested.rows) * trial.donors.n_repeats)
    cuts = batches(len(parts), min(size, len(parts) // (4 * engine.expected_threads)))
    engine.each(disturb, (ImportanceTask(trial, parts[cut]) for cut in cuts), take)
    return rises


def _location_columns(part: FeatureGroup) -> dict[str, Any]:
    """Return the columns that name a `part` and say where it lies, counting from 1."""
    columns: dict[str, Any] = {"feature": as_text(part.name), "kind": part.kind}
    if part.box:
        return columns | dict(zip(("top", "bottom", "left", "right"), part.box, strict=True))
    if part.kind == "rest":
        return columns | {"first": "", "last": ""}
    return columns | {"first": part.features[0] + 1, "last": part.features[-1] + 1}


def _figures(design: Design, by_split: Sequence[Outcomes]) -> dict[str, float]:
    """Return one part's mean rises with their intervals, from its rises in each split."""
    figures: dict[str, float] = {}
    for name, index in (("log_loss_rise", 1), ("drop", 0)):
        rises = [outcomes.of_method(index) for outcomes in by_split]
        values = np.array([split.by_stratum[0] for split in rises])
        weights = np.array([[split.weights.sum()] for split in rises])
        estimate = design.mean(values + (1 - weights) * values.mean(), rises)
        low, high = estimate.interval()
        columns = {"": estimate.mean, "_error": estimate.error, "_low": low, "_high": high}
        figures |= {name + ending: value for ending, value in columns.items()}
    return {name: round(value, DIGITS) + 0.0 for name, value in figures.items()}
