"""A share of a sweep whose training samples no process holds: its passes, and then its fits."""

from dataclasses import dataclass

import numpy as np

from crdask.arrays import Array, Ints
from crdask.model.cross_fitting import folds_of
from crdask.model.fit_moments import learn_moments
from crdask.model.fitting import MomentFit
from crdask.parallel.blas import one_blas_thread
from crdask.parallel.engine import Engine
from crdask.pipeline.moments import read_rows, stored_training
from crdask.pipeline.sweep.tasks import (
    FittedRealization,
    FoldScores,
    Work,
    Written,
    write_cross_fitted,
)
from crdask.store.run.features import StoredFeatures, positions_of, recipe_of
from crdask.store.run.plan import Scored


@dataclass(frozen=True, eq=False)
class MomentFits:
    """What the passes found.

    fits : by realization, the fit that the test samples get, and then those for validation.
    held : for each refit of cross-fitting, the samples that it scores, and their `numbers`.
    """

    fits: dict[int, list[MomentFit]]
    held: list[Ints]
    numbers: list[Ints]


def learn(work: Work, realizations: list[int], engine: Engine) -> MomentFits:
    """Every fit is made, whatever is lacking, so that a resumed job adds up the same numbers."""
    stored, setting_plan = work.open(), work.setting_plan
    store, split, gap = stored.store, stored.split, setting_plan.split.recipe.gap
    rows = split.rows("train")
    rows = np.union1d(rows, split.rows("validation")) if setting_plan.refit else rows
    training = stored_training(store, rows, engine)
    refits = folds_of(split, positions_of(store, setting_plan, rows) if gap else None, gap)
    left_out = [refit.without for refit in refits]
    if setting_plan.refit:
        left_out = [np.isin(training.rows, split.rows("validation"))]
    width = training.samples.shape[1]
    recipes = [recipe_of(store, setting_plan, work.view, number, width) for number in realizations]
    held, numbers = [rows[refit.held] for refit in refits], [refit.numbers for refit in refits]
    with one_blas_thread():
        fits = learn_moments(training, recipes, work.candidates, [None, *left_out])
    return MomentFits(dict(zip(realizations, fits, strict=True)), held, numbers)


def load_held(work: Work, learned: MomentFits) -> list[Array]:
    return [read_rows(work.store, rows) for rows in learned.held]


def fit_moments(numbers: Ints, work: Work, learned: MomentFits, role: Scored) -> FittedRealization:
    number = int(numbers[0])
    fit, log = learned.fits[number][0 if role == "test" else -1], work.log(number, (role,))
    features = StoredFeatures.unlearned(
        work.store.open(), work.setting_plan, work.view, work.schema
    )
    return FittedRealization(number, fit.fit(work.candidates, log), features, log)


def cross_fit_moments(numbers: Ints, work: Work, learned: MomentFits, held: list[Array]) -> Written:
    number, parts = int(numbers[0]), []
    for fit, samples, own in zip(learned.fits[number][1:], held, learned.numbers, strict=True):
        log, noise = work.log(number, ("validation",)), (f"validation/{work.resample}", own)
        fitted = fit.fit(work.candidates, log)
        scores = fitted.score(fitted.sensor(samples), samples, log, noise)
        parts.append(FoldScores(number, own, scores.astype(np.float32), log))
    return write_cross_fitted(parts, work)
