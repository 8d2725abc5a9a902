"""The passes and the tasks of a sweep that fits its candidates from class moments."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np

from crdask.arrays import Array, Ints
from crdask.model.fit_moments import learn_moments
from crdask.model.fitting import score_fold
from crdask.model.folds import Fold
from crdask.model.moment_fitter import MomentFit, MomentFitter
from crdask.parallel.blas import one_blas_thread
from crdask.parallel.engine import Engine
from crdask.pipeline.run_rows import RunRows, read_rows, training_in_store
from crdask.pipeline.sweep.tasks import (
    FittedRealization,
    ScoredFold,
    Work,
    WriteReport,
    write_folds,
)
from crdask.store.run.features import StoredFeatures, projection_of
from crdask.store.run.plan import Scored
from crdask.timing import SENSOR, Ledger

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class _TimedRows(RunRows):
    """A run's samples, with the processor `seconds` of each pass over them, on all workers."""

    seconds: list[float] = field(default_factory=list)

    def map_reduce(
        self, summarise: Callable[[Array, Array], T], merge: Callable[..., T], columns: Array
    ) -> T:
        timed = partial(_timed_summary, summarise)
        summary, seconds = super().map_reduce(timed, partial(_merged_with_times, merge), columns)
        self.seconds.append(seconds)
        return summary


def _timed_summary(summarise: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    with Ledger() as ledger:
        summary = summarise(*arguments)
    return summary, sum(ledger.seconds.values())


def _merged_with_times(merge: Callable[..., T], *parts: tuple[T, float]) -> tuple[T, float]:
    summaries, seconds = zip(*parts, strict=True)
    return merge(*summaries), sum(seconds)


@dataclass(frozen=True, eq=False)
class LearnedMoments:
    """What the passes over one split's training samples found.

    Attributes
    ----------
    fits
        For each realization, the fit that scores the test samples, and then any fits that score the
        validation samples.
    folds
        The split's folds, if it validates by cross-fitting.
    scored_numbers
        For each fold, the numbers in the run of the samples that it scores.
    seconds
        The processor time of the passes, for one fit under one Φ.
    """

    fits: dict[int, list[MomentFit]]
    folds: list[Fold]
    scored_numbers: list[Ints]
    seconds: float


def learn(work: Work, realizations: list[int], engine: Engine) -> LearnedMoments:
    """Find the class moments for every fit, so that a resumed job adds up the same numbers.

    Parameters
    ----------
    work
        The view, the setting and the split.
    realizations
        The numbers of the Φ that lack any scores.
    engine
        Runs the passes.
    """
    stored, setting_plan = work.open(), work.setting_plan
    store, split = stored.store, stored.split
    numbers = split.rows("train")
    if setting_plan.refit:
        numbers = np.union1d(numbers, split.rows("validation"))
    training = training_in_store(store, numbers, engine)
    rows: Any = _TimedRows(store, training.numbers, engine)
    folds = work.folds(numbers)
    if setting_plan.refit:
        left_out = [np.isin(training.numbers, split.rows("validation"))]
    else:
        left_out = [fold.is_excluded for fold in folds]

    n_features = training.values.shape[1]
    projections = [
        projection_of(store, setting_plan, work.view, realization, n_features)
        for realization in realizations
    ]
    with one_blas_thread():
        fits = learn_moments(
            training.with_values(rows), projections, work.candidates, [None, *left_out]
        )
    scored_numbers = [numbers[fold.scored] for fold in folds]
    by_realization = dict(zip(realizations, fits, strict=True))
    return LearnedMoments(by_realization, folds, scored_numbers, sum(rows.seconds))


def load_scored_samples(work: Work, learned: LearnedMoments) -> list[Array]:
    """Read the samples of some `work` that each fold in `learned` scores, once for every Φ."""
    return [read_rows(work.store, numbers) for numbers in learned.scored_numbers]


def fit_from_moments(
    realizations: Ints, work: Work, learned: LearnedMoments, role: Scored
) -> FittedRealization:
    """Fit the candidates under one Φ.

    Parameters
    ----------
    realizations : (1,)
        The number of the Φ.
    work, learned
        The view, the setting and the split, and the moments that `learn` found for them.
    role
        The role of the samples to be scored. With --refit, each role has a fit of its own.
    """
    realization = int(realizations[0])
    moments = learned.fits[realization][0 if role == "test" else -1]
    status = work.status(realization, (role,))
    features = StoredFeatures.fitted(work.store.open(), work.setting_plan, work.view, work.schema)
    with Ledger({frozenset([SENSOR]): learned.seconds}) as ledger:
        fitted = moments.fit(work.candidates, status)
    return FittedRealization(realization, fitted, features, status, ledger.seconds)


def score_folds_from_moments(
    realizations: Ints, work: Work, learned: LearnedMoments, samples: list[Array]
) -> WriteReport:
    """Score and write every fold under one Φ.

    Parameters
    ----------
    realizations : (1,)
        The number of the Φ.
    work, learned
        The view, the setting and the split, and the moments that `learn` found for them.
    samples
        What `load_scored_samples` read.
    """
    realization = int(realizations[0])
    folds = []
    for fold, values in zip(learned.folds, samples, strict=True):
        fitter = MomentFitter(learned.fits[realization], fold.scored, values)
        status = work.status(realization, ("validation",))
        scores = score_fold(fitter, fold, work.candidates, status, work.resample)
        folds.append(ScoredFold(realization, scores))
    return write_folds(folds, work)
