"""The part of a sweep whose training samples no process holds: its passes, and then its tasks."""

from dataclasses import dataclass

import numpy as np

from crdask.arrays import Array, Ints
from crdask.model.fit_moments import learn_moments
from crdask.model.fitting import score_fold
from crdask.model.folds import Fold
from crdask.model.moment_fitter import MomentFit, MomentFitter
from crdask.parallel.blas import one_blas_thread
from crdask.parallel.engine import Engine
from crdask.pipeline.run_rows import read_rows, training_in_store
from crdask.pipeline.sweep.tasks import (
    FittedRealization,
    ScoredFold,
    Work,
    WriteReport,
    write_folds,
)
from crdask.store.run.features import StoredFeatures, projection_of
from crdask.store.run.plan import Scored


@dataclass(frozen=True, eq=False)
class LearnedMoments:
    """What the passes over one split's training samples found.

    Attributes
    ----------
    fits
        By realization, the fit that the test samples get, and then any for validation.
    folds
        The split's folds, if it validates by cross-fitting.
    scored_numbers
        For each fold, the numbers in the run of the samples that it scores.
    """

    fits: dict[int, list[MomentFit]]
    folds: list[Fold]
    scored_numbers: list[Ints]


def learn(work: Work, realizations: list[int], engine: Engine) -> LearnedMoments:
    """Find the class moments for every fit, so that a resumed job adds up the same numbers.

    Parameters
    ----------
    work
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
        fits = learn_moments(training, projections, work.candidates, [None, *left_out])
    scored_numbers = [numbers[fold.scored] for fold in folds]
    return LearnedMoments(dict(zip(realizations, fits, strict=True)), folds, scored_numbers)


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
    work, learned
    role
        That of the samples to be scored. With --refit, each role has a fit of its own.
    """
    realization = int(realizations[0])
    moments = learned.fits[realization][0 if role == "test" else -1]
    status = work.status(realization, (role,))
    features = StoredFeatures.fitted(work.store.open(), work.setting_plan, work.view, work.schema)
    return FittedRealization(realization, moments.fit(work.candidates, status), features, status)


def score_folds_from_moments(
    realizations: Ints, work: Work, learned: LearnedMoments, samples: list[Array]
) -> WriteReport:
    """Score and write every fold under one Φ.

    Parameters
    ----------
    realizations : (1,)
    work, learned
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
