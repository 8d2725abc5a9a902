"""How long a sweep will take, from trials of its own arithmetic on some of its samples."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np

from crdask.arrays import Array, Ints, evenly_spaced
from crdask.combine.blend import ValidationScores
from crdask.combine.croc import grid_counts, pairs_of
from crdask.combine.registry import combiners_for
from crdask.data.kinds import kind_of
from crdask.data.random_streams import random_stream
from crdask.data.sample_set import SampleSet, Transform
from crdask.methods.pool import CandidateStatus
from crdask.model.cross_fitting import in_turn
from crdask.model.fit_moments import count_passes, learn_moments
from crdask.model.fitting import MomentFit, Training
from crdask.model.model import TrainingSet, ViewModel, cross_fitted_scores
from crdask.model.training_mode import FitRequirements
from crdask.model.view_fitting import fit_view
from crdask.parallel.blas import one_blas_thread
from crdask.pipeline.block_status import BlockStatus
from crdask.pipeline.moments import Summarise, block_rows
from crdask.pipeline.sweep.graph import fits_a_realization, realizations_a_pass
from crdask.pipeline.sweep.planning import Planner
from crdask.preprocessing.moments import Summary
from crdask.preprocessing.sensor import ProjectionDraw
from crdask.splitting.splits import N_FOLDS, max_validation_rows
from crdask.store.run.plan import SCORED, SettingPlan
from crdask.views.registry import NamedView

FIRST_ROWS = 128
QUERIES = 256
SCORED_ROWS = 4096
TRIAL_SECONDS = (0.3, 8)  # a trial grows until it takes a 20th of the estimate, within these
ENCODED_ROWS = 16
EVIDENCE_CELLS = 2**21
# What no trial runs.
START_SECONDS = 1.5
REPORT_SECONDS = 1.5
BLOCK_SECONDS = 1.5e-3
STORED_BYTES_A_SECOND = 2e8
READ_BYTES_A_SECOND = 6e8


def _seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


@dataclass(frozen=True)
class Cost:
    """Processor seconds of one view with a dictionary of `n_atoms`.

    fitting : one fit or, where the folds share its work, the fit with its folds.
    """

    n_atoms: int
    fitting: float
    per_query: float

    def grown(self, earlier: "Cost", n_atoms: int) -> "Cost":
        """At the power of the dictionary's size at which it has grown since `earlier`."""

        def at_size(now: float, before: float, least: float, most: float) -> float:
            power = math.log(max(now, 1e-9) / max(before, 1e-9), self.n_atoms / earlier.n_atoms)
            return float(now * (n_atoms / self.n_atoms) ** np.clip(power, least, most))

        fitting = at_size(self.fitting, earlier.fitting, 1, 2.7)
        return Cost(n_atoms, fitting, at_size(self.per_query, earlier.per_query, 0, 1.5))


@dataclass(frozen=True, eq=False)
class ViewTrial:
    """One view of one setting, on its first split's training samples `rows`."""

    planner: Planner
    setting_plan: SettingPlan
    view: NamedView
    rows: Ints

    @property
    def shared(self) -> bool:
        return self.setting_plan.shares_fit and self.setting_plan.split.holdouts[0] > 0

    def _count(self, *roles: str) -> int:
        return sum(self.setting_plan.split.counts[role][0] for role in roles)

    def scoring(self, cost: Cost) -> float:
        """The seconds of one split and one Φ."""
        if self.shared:
            return cost.fitting + cost.per_query * self._count("test")
        n_fits = 1 + self.setting_plan.refit + self.setting_plan.split.holdouts[0]
        return n_fits * cost.fitting + cost.per_query * self._count(*SCORED)

    def run(self) -> tuple[float, float]:
        """The seconds of one split's features, and those of one split and one Φ."""
        ingested = self.planner.ingested
        some = ingested.training_batch(self.rows[evenly_spaced(len(self.rows), QUERIES)])
        start = time.process_time()
        transform = fit_view(self.view.view, some.values, ingested.schema, 0)
        learning = time.process_time() - start
        if self.view.view.stored and kind_of(ingested.schema).is_costly_to_view:
            some = SampleSet.bare(some.values[:ENCODED_ROWS])
        features = transform(some)
        per_row = _seconds(lambda: transform(some)) / features.shape[0]
        n_viewed = self._count(
            "train", "test", *["validation"] * (not self.setting_plan.split.cross_fitted)
        )
        return learning + per_row * n_viewed, self.scoring(self._cost(transform, features))

    def _cost(self, transform: Transform, queries: Array) -> Cost:
        """Double the dictionary until it is whole, or its trial takes too long."""
        whole, least = len(self.rows), 2 * self.planner.ingested.sample_index.n_classes
        size = min(max(FIRST_ROWS, least), whole)
        self._measured(transform, queries, size)  # loads the kernels
        cost = found = self._measured(transform, queries, size)
        while size < whole:
            size = min(2 * size, whole)
            earlier, cost = cost, self._measured(transform, queries, size)
            found = cost.grown(earlier, whole) if cost.n_atoms > earlier.n_atoms else cost
            budget = (
                self.scoring(found)
                * self.setting_plan.n_resamples
                * self.setting_plan.n_realizations
                / 20
            )
            if cost.fitting + QUERIES * cost.per_query > np.clip(budget, *TRIAL_SECONDS):
                break
        return found

    def _measured(self, transform: Transform, queries: Array, size: int) -> Cost:
        ingested, sample_index = self.planner.ingested, self.planner.ingested.sample_index
        firsts = np.unique(sample_index.labels[self.rows], return_index=True)[1]
        rows = self.rows[
            np.union1d(random_stream(0, "trial").permutation(len(self.rows))[:size], firsts)
        ]
        if (
            self.view.view.stored and kind_of(ingested.schema).is_costly_to_view
        ):  # too costly to compute here
            features = random_stream(0, "trial").standard_normal((len(rows), queries.shape[1]))
        else:
            features = transform(ingested.training_batch(rows))
        training = Training(features, sample_index.labels[rows], rows, sample_index.n_classes)
        setting, own = self.setting_plan.setting_of(self.view.spelling), self.planner.resolved.phi
        recipe = ProjectionDraw.drawn(
            setting, 0, 0, queries.shape[1], own, sparse=ingested.schema.sparse
        )
        entries = (
            entry for entry in self.setting_plan.candidates if entry.view == self.view.spelling
        )
        pool = tuple(self.planner.candidates[entry.spelling] for entry in entries)
        model = ViewModel(self.view, transform, training, (recipe,), pool)
        known = TrainingSet(training, ingested.schema, rows)
        start = time.process_time()
        if self.shared:
            cross_fitted_scores([model], known, "accuracy", in_turn)
        (fitted,) = model.fit()
        fitting = time.process_time() - start
        scoring = _seconds(lambda: fitted.score(fitted.sensor(queries), queries, CandidateStatus()))
        return Cost(len(rows), fitting, scoring / queries.shape[0])


@dataclass(frozen=True, eq=False)
class MomentTrial:
    """One setting that is fitted from moments, on one block, which is scanned as if it were all."""

    planner: Planner
    setting_plan: SettingPlan
    demand: FitRequirements
    block: Array

    def scan(self, summarise: Summarise, marks: Ints) -> Summary:
        return summarise(self.block, marks)

    def run(self) -> tuple[float, float]:
        """The seconds of one split and one Φ: of its passes, and of its fits and scores."""
        setting_plan, demand, queries = self.setting_plan, self.demand, self.block[:SCORED_ROWS]
        at_once, counts = realizations_a_pass(setting_plan, demand), setting_plan.split.counts
        fit = self._learned(1)
        fitted = fit.fit(demand.candidates, CandidateStatus())

        def score() -> None:
            fitted.score(fitted.sensor(queries), queries, CandidateStatus())

        score()  # loads the kernels
        reading = self.block[0].nbytes / READ_BYTES_A_SECOND
        n_passes, n_tried = count_passes(demand.setting, demand.candidates), min(at_once, 2)
        per_row = _seconds(lambda: self._learned(n_tried)) / n_tried / len(self.block)
        scanning = (per_row + reading * n_passes / at_once) * demand.shape.n_atoms
        fitting = _seconds(
            lambda: fit.fit(demand.candidates, CandidateStatus())
        ) * fits_a_realization(setting_plan)
        scoring = _seconds(score) / len(queries) * sum(counts[role][0] for role in SCORED)
        n_read = self.planner.ingested.sample_index.counts["test"] or self.planner.store.n_samples
        return scanning, fitting + scoring + reading * n_read

    def _learned(self, n_realizations: int) -> MomentFit:
        """With made labels, so that the block has every class."""
        demand, numbers, samples = self.demand, np.arange(len(self.block)), cast(Array, self)
        n_classes, width = min(len(demand.shape.class_sizes), len(numbers)), self.block.shape[1]
        share = self.setting_plan.split.counts["validation"][0] / demand.shape.n_atoms
        held = (numbers >= n_classes) & (numbers < n_classes + share * len(numbers))
        own = self.planner.resolved.phi
        recipes = [
            ProjectionDraw.drawn(demand.setting, 0, n, width, own) for n in range(n_realizations)
        ]
        training = Training(samples, numbers % n_classes, numbers, n_classes)
        left_out = [None, *[held] * (fits_a_realization(self.setting_plan) - 1)]
        return learn_moments(training, recipes, demand.candidates, left_out)[0][0]


def _reducing(planner: Planner, setting_plan: SettingPlan) -> float:
    """The seconds of one split and one Φ, on made scores."""
    job, n_classes, members = (
        planner.resolved.job,
        planner.ingested.sample_index.n_classes,
        setting_plan.members,
    )
    n_rows = min(setting_plan.split.counts["validation"][0], max_validation_rows(n_classes))
    size = max(min(n_rows, max(EVIDENCE_CELLS // (len(members) * n_classes), 200)), N_FOLDS)
    random, labels = random_stream(0, "trial"), np.arange(size) % n_classes
    common = random.standard_normal((size, 1, n_classes)) - 4 * np.eye(n_classes)[labels, None]
    scores = (common + random.standard_normal((size, len(members), n_classes))).astype(np.float32)
    validation_scores = ValidationScores(
        scores, labels, random.permutation(size) % N_FOLDS, job.metric
    )
    combiners = combiners_for(members, job.combiner, 1).values()

    def learn(some: ValidationScores) -> None:
        for combiner in combiners:
            combiner.cross_validate(some, members)

    def tally() -> None:
        scores.argmin(axis=2)
        grid_counts(scores, labels, pairs_of(members))

    learn(validation_scores.where(np.arange(N_FOLDS)))  # loads the kernels
    tally()
    n_tallied = n_rows + setting_plan.split.counts["test"][0]
    return (
        _seconds(lambda: learn(validation_scores)) * n_rows + _seconds(tally) * n_tallied
    ) / size


def _tasks(planner: Planner, block_status: BlockStatus) -> Iterator[tuple[float, int]]:
    """Each piece of work's processor seconds, and how many threads can share it."""
    demands = (demand for _, demand in planner.demands(block_status.plan.setting_plans))
    for place, setting_plan in enumerate(block_status.plan.setting_plans):
        rows = next(planner.splits(setting_plan.split.recipe)).rows("train")
        lacking = [np.asarray(block_status.lacking(place, role).any(axis=2)) for role in SCORED]
        for name, own in setting_plan.by_view().items():
            demand, share = next(demands), float(np.mean([e[..., own].mean() for e in lacking]))
            n_draws = share * setting_plan.n_resamples * setting_plan.n_realizations
            n_blocks = len(setting_plan.split.blocks("test", 0))
            if share and demand.by_moments:
                size = block_rows(demand.shape.n_raw_features)
                block = np.asarray(planner.ingested.training_batch(rows[:size]).values)
                scanning, scoring = MomentTrial(planner, setting_plan, demand, block).run()
                yield scanning * n_draws, math.ceil(len(rows) / size)
                yield scoring * n_draws, n_blocks * realizations_a_pass(setting_plan, demand)
            elif share:
                trial = ViewTrial(planner, setting_plan, planner.views[name], rows)
                viewing, scoring = trial.run()
                n_viewed = 1 if trial.view.view.stored else share * setting_plan.n_resamples
                n_parts = 1 if trial.shared else 1 + setting_plan.split.holdouts[0]
                yield viewing * n_viewed, setting_plan.split.counts["test"][0] // QUERIES + 1
                yield scoring * n_draws, math.ceil(n_draws * max(n_parts, n_blocks))
        n_draws = setting_plan.n_resamples * setting_plan.n_realizations
        pooled = setting_plan.n_resamples * 2 * (setting_plan.n_realizations > 1)
        yield _reducing(planner, setting_plan) * (n_draws + pooled), n_draws


def estimate_seconds(planner: Planner, block_status: BlockStatus, n_threads: int) -> float:
    """After the data is read, with threads as fast as this process's own."""
    with one_blas_thread():
        tasks = list(_tasks(planner, block_status))
    n_blocks = sum(block_status.counts().values())
    shared = (sum(seconds for seconds, _ in tasks) + BLOCK_SECONDS * n_blocks) / n_threads
    longest = max(seconds / min(parts, n_threads) for seconds, parts in tasks)
    sources = block_status.store.identity.sources.values()
    storing = sum(each.n_rows * each.row_bytes for each in sources) / STORED_BYTES_A_SECOND
    fixed = START_SECONDS + REPORT_SECONDS * planner.resolved.job.report
    return max(shared, longest) + storing + fixed
