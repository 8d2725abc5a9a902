"""How long a sweep will take, from trials of its own arithmetic on some of its samples."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from crdask.arrays import Array, Ints, evenly_spaced
from crdask.combine.blend import ValidationScores
from crdask.combine.croc import grid_counts, pairs_of
from crdask.combine.registry import combiners_for
from crdask.data.kinds import kind_of
from crdask.data.random_streams import random_stream
from crdask.data.sample_set import SampleSet, Transform
from crdask.methods.pool import CandidateStatus
from crdask.model.cross_fitting import cross_fit
from crdask.model.fit_moments import count_passes, learn_moments
from crdask.model.mappers import in_turn
from crdask.model.moment_fitter import MomentFit
from crdask.model.training_mode import FitRequirements
from crdask.model.training_set import TrainingSet
from crdask.model.view_fitting import fit_view
from crdask.model.view_model import ViewedSamples
from crdask.parallel.blas import one_blas_thread
from crdask.pipeline.block_status import BlockStatus
from crdask.pipeline.run_rows import block_rows
from crdask.pipeline.sweep.planning import Planner
from crdask.pipeline.sweep.shares import fits_per_realization, realizations_per_pass
from crdask.preprocessing.projection_draw import ProjectionDraw
from crdask.splitting.splits import N_FOLDS, max_validation_rows
from crdask.store.run.plan import SCORED, SettingPlan

FIRST_ATOMS = 128  # in the smallest dictionary of a trial
N_QUERIES = 256
N_MOMENT_QUERIES = 4096
N_ENCODED = 16  # the samples on which a costly view is timed
TRIAL_SECONDS = (0.3, 8)  # a trial grows until it takes a 20th of the estimate, within these
COMBINER_CELLS = 2**21  # of the synthetic scores on which the combiners are timed
# What no trial runs.
START_SECONDS = 1.5
REPORT_SECONDS = 1.5
BLOCK_SECONDS = 1.5e-3
STORED_BYTES_PER_SECOND = 2e8
READ_BYTES_PER_SECOND = 6e8


def estimate_seconds(planner: Planner, block_status: BlockStatus, n_threads: int) -> float:
    """Return the seconds that a sweep will take once its data has been read.

    Parameters
    ----------
    planner, block_status
        The sweep's planner, and which blocks are missing.
    n_threads
        The number of threads in the whole cluster. Each is taken to be as fast as this one.
    """
    with one_blas_thread():
        pieces = list(_pieces_of_work(planner, block_status))
    n_blocks = sum(block_status.counts().values())
    if_shared_evenly = (
        sum(seconds for seconds, _ in pieces) + BLOCK_SECONDS * n_blocks
    ) / n_threads
    longest = max(seconds / min(n_parts, n_threads) for seconds, n_parts in pieces)
    sources = block_status.store.identity.sources.values()
    storing = sum(source.n_rows * source.row_bytes for source in sources) / STORED_BYTES_PER_SECOND
    fixed = START_SECONDS + (REPORT_SECONDS if planner.job.report else 0)
    return max(if_shared_evenly, longest) + storing + fixed


def format_duration(seconds: float) -> str:
    """Return some `seconds` in a round unit, such as "3 min"."""
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.0f} h"


def _pieces_of_work(planner: Planner, block_status: BlockStatus) -> Iterator[tuple[float, int]]:
    """Yield each piece's processor seconds, and how many threads can share it."""
    all_requirements = (each for _, each in planner.requirements(block_status.plan))
    for index, setting_plan in enumerate(block_status.plan.setting_plans):
        split = setting_plan.split
        rows = next(planner.splits(split.recipe)).rows("train")
        missing = [np.asarray(block_status.lacking(index, role).any(axis=2)) for role in SCORED]
        n_draws = setting_plan.n_resamples * setting_plan.n_realizations
        n_blocks = len(split.blocks("test", 0))
        for columns in setting_plan.by_view().values():
            requirements = next(all_requirements)
            share = float(np.mean([mask[..., columns].mean() for mask in missing]))
            if not share:
                continue
            if requirements.by_moments:
                size = block_rows(requirements.shape.n_raw_features)
                block = np.asarray(planner.ingested.take_training(rows[:size]).values)
                passes, scoring = MomentTrial(planner, setting_plan, requirements, block).run()
                n_at_once = realizations_per_pass(setting_plan, requirements)
                yield passes * share * n_draws, math.ceil(len(rows) / size)
                yield scoring * share * n_draws, n_blocks * n_at_once
            else:
                trial = ViewTrial(planner, setting_plan, requirements, rows)
                viewing, scoring = trial.run()
                n_viewed = 1 if requirements.view.view.stored else share * setting_plan.n_resamples
                n_fits = 1 if trial.shares_fit else 1 + split.holdouts[0]
                yield viewing * n_viewed, split.counts["test"][0] // N_QUERIES + 1
                yield scoring * share * n_draws, math.ceil(share * n_draws * max(n_fits, n_blocks))
        n_fused = 2 * setting_plan.n_resamples if setting_plan.n_realizations > 1 else 0
        yield _reducing_seconds(planner, setting_plan) * (n_draws + n_fused), n_draws


def _seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


@dataclass(frozen=True)
class ViewCost:
    """The processor seconds of one view's candidates.

    Attributes
    ----------
    n_atoms
        The size of the dictionary.
    fitting
        The seconds of one fit. They include the folds, if the folds share the fit's work.
    per_query
        The seconds of scoring one sample.
    """

    n_atoms: int
    fitting: float
    per_query: float

    def extrapolated(self, smaller: "ViewCost", n_atoms: int) -> "ViewCost":
        """Return the cost of `n_atoms`, by a power law through this cost and the `smaller` one."""

        def grown(now: float, before: float, least_power: float, most_power: float) -> float:
            power = math.log(max(now, 1e-9) / max(before, 1e-9), self.n_atoms / smaller.n_atoms)
            return float(now * (n_atoms / self.n_atoms) ** np.clip(power, least_power, most_power))

        fitting = grown(self.fitting, smaller.fitting, 1, 2.7)
        return ViewCost(n_atoms, fitting, grown(self.per_query, smaller.per_query, 0, 1.5))


@dataclass(frozen=True, eq=False)
class ViewTrial:
    """A trial of one view of one setting, on its first split's training samples `rows`."""

    planner: Planner
    setting_plan: SettingPlan
    requirements: FitRequirements
    rows: Ints

    @property
    def shares_fit(self) -> bool:
        """Whether there are folds, and they share the work of the whole fit."""
        return self.setting_plan.shares_fit and self.setting_plan.split.holdouts[0] > 0

    def run(self) -> tuple[float, float]:
        """Return the seconds of one split's features, and of its fits and scores under one Φ."""
        ingested = self.planner.ingested
        some = ingested.take_training(self.rows[evenly_spaced(len(self.rows), N_QUERIES)])
        start = time.process_time()
        transform = fit_view(self.requirements.view.view, some.values, ingested.schema, 0)
        learning = time.process_time() - start
        if self._is_costly:
            some = SampleSet.bare(some.values[:N_ENCODED])
        features = transform(some)
        per_sample = _seconds(lambda: transform(some)) / features.shape[0]
        n_viewed = self._count("train", "test")
        if not self.setting_plan.split.cross_fitted:
            n_viewed += self._count("validation")
        return learning + per_sample * n_viewed, self._per_draw(self._cost(transform, features))

    @property
    def _is_costly(self) -> bool:
        is_stored = self.requirements.view.view.stored
        return is_stored and kind_of(self.requirements.schema).is_costly_to_view

    def _count(self, *roles: str) -> int:
        return sum(self.setting_plan.split.counts[role][0] for role in roles)

    def _per_draw(self, cost: ViewCost) -> float:
        """Return the seconds of one split and one Φ."""
        if self.shares_fit:
            return cost.fitting + cost.per_query * self._count("test")
        n_fits = 1 + self.setting_plan.refit + self.setting_plan.split.holdouts[0]
        return n_fits * cost.fitting + cost.per_query * self._count(*SCORED)

    def _cost(self, transform: Transform, queries: Array) -> ViewCost:
        """Estimate the cost by doubling the dictionary until it is whole or takes too long."""
        n_atoms, n_classes = len(self.rows), self.planner.ingested.sample_index.n_classes
        n_draws = self.setting_plan.n_resamples * self.setting_plan.n_realizations
        size = min(max(FIRST_ATOMS, 2 * n_classes), n_atoms)
        self._measure(transform, queries, size)  # loads the kernels
        measured = estimate = self._measure(transform, queries, size)
        while size < n_atoms:
            size = min(2 * size, n_atoms)
            smaller, measured = measured, self._measure(transform, queries, size)
            estimate = measured
            if measured.n_atoms > smaller.n_atoms:
                estimate = measured.extrapolated(smaller, n_atoms)
            allowed = np.clip(self._per_draw(estimate) * n_draws / 20, *TRIAL_SECONDS)
            if measured.fitting + N_QUERIES * measured.per_query > allowed:
                break
        return estimate

    def _measure(self, transform: Transform, queries: Array, size: int) -> ViewCost:
        """Time the candidates on about `size` training samples, which include every class."""
        ingested, requirements = self.planner.ingested, self.requirements
        labels, width = ingested.sample_index.labels, queries.shape[1]
        first_of_each = np.unique(labels[self.rows], return_index=True)[1]
        drawn = random_stream(0, "trial").permutation(len(self.rows))[:size]
        rows = self.rows[np.union1d(drawn, first_of_each)]
        if self._is_costly:
            features = random_stream(0, "trial").standard_normal((len(rows), width))
        else:
            features = transform(ingested.take_training(rows))

        training = TrainingSet.of(features, labels[rows], rows, ingested.sample_index.n_classes)
        projection = ProjectionDraw.drawn(
            requirements.setting, 0, 0, width, self.planner.spec.phi, ingested.schema.sparse
        )
        viewed = ViewedSamples(requirements.view, transform, training)
        view_model = viewed.model([projection], requirements.candidates)
        start = time.process_time()
        if self.shares_fit:
            cross_fit([view_model], training, "accuracy", in_turn)
        (fitted,) = view_model.fit()
        fitting = time.process_time() - start
        scoring = _seconds(lambda: fitted.score(fitted.sensor(queries), queries, CandidateStatus()))
        return ViewCost(len(rows), fitting, scoring / queries.shape[0])


@dataclass(frozen=True, eq=False)
class MomentTrial:
    """A trial of a setting that is fitted from moments, on one `block` of its training samples."""

    planner: Planner
    setting_plan: SettingPlan
    requirements: FitRequirements
    block: Array

    def run(self) -> tuple[float, float]:
        """Return the seconds of one split and one Φ: of its passes, and of its fits and scores."""
        setting_plan, requirements = self.setting_plan, self.requirements
        candidates, queries = requirements.candidates, self.block[:N_MOMENT_QUERIES]
        moments = self._learn(1)
        fitted = moments.fit(candidates, CandidateStatus())

        def score() -> None:
            fitted.score(fitted.sensor(queries), queries, CandidateStatus())

        score()  # loads the kernels
        reading = self.block[0].nbytes / READ_BYTES_PER_SECOND
        n_at_once = realizations_per_pass(setting_plan, requirements)
        n_tried = min(n_at_once, 2)
        per_sample = _seconds(lambda: self._learn(n_tried)) / n_tried / len(self.block)
        n_passes = count_passes(requirements.setting, candidates)
        passes = (per_sample + reading * n_passes / n_at_once) * requirements.shape.n_atoms

        one_fit = _seconds(lambda: moments.fit(candidates, CandidateStatus()))
        n_scored = sum(setting_plan.split.counts[role][0] for role in SCORED)
        scoring = _seconds(score) / len(queries) * n_scored
        n_read = self.planner.ingested.sample_index.counts["test"] or self.planner.store.n_samples
        return passes, one_fit * fits_per_realization(setting_plan) + scoring + reading * n_read

    def _learn(self, n_realizations: int) -> MomentFit:
        """Find the block's moments, under synthetic labels so that it has every class."""
        requirements, numbers = self.requirements, np.arange(len(self.block))
        n_classes = min(len(requirements.shape.class_sizes), len(numbers))
        share = self.setting_plan.split.counts["validation"][0] / requirements.shape.n_atoms
        is_in_fold = (numbers >= n_classes) & (numbers < n_classes + share * len(numbers))
        width, own_phi = self.block.shape[1], self.planner.spec.phi
        projections = [
            ProjectionDraw.drawn(requirements.setting, 0, realization, width, own_phi)
            for realization in range(n_realizations)
        ]
        training = TrainingSet.of(self.block, numbers % n_classes, numbers, n_classes)
        left_out = [None, *[is_in_fold] * (fits_per_realization(self.setting_plan) - 1)]
        return learn_moments(training, projections, requirements.candidates, left_out)[0][0]


def _reducing_seconds(planner: Planner, setting_plan: SettingPlan) -> float:
    """Return the seconds that reducing one split and one Φ takes, timed on synthetic scores."""
    n_classes, members = planner.ingested.sample_index.n_classes, setting_plan.members
    n_validation = min(setting_plan.split.counts["validation"][0], max_validation_rows(n_classes))
    most = max(COMBINER_CELLS // (len(members) * n_classes), 200)
    size = max(min(n_validation, most), N_FOLDS)
    random, labels = random_stream(0, "trial"), np.arange(size) % n_classes
    common = random.standard_normal((size, 1, n_classes)) - 4 * np.eye(n_classes)[labels, None]
    scores = (common + random.standard_normal((size, len(members), n_classes))).astype(np.float32)
    folds = random.permutation(size) % N_FOLDS
    validation_scores = ValidationScores(scores, labels, folds, planner.job.metric)
    combiners = combiners_for(members, planner.job.combiner, 1).values()

    def learn(some: ValidationScores) -> None:
        for combiner in combiners:
            combiner.cross_validate(some, members)

    def tally() -> None:
        scores.argmin(axis=2)
        grid_counts(scores, labels, pairs_of(members))

    learn(validation_scores.where(np.arange(N_FOLDS)))  # loads the kernels
    tally()
    learning = _seconds(lambda: learn(validation_scores)) * n_validation
    tallying = _seconds(tally) * (n_validation + setting_plan.split.counts["test"][0])
    return (learning + tallying) / size
