"""A model that holds class moments and a few examples, in place of its training samples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from crdask.arrays import Array, Floats, Ints, evenly_spaced
from crdask.combine.blend import Metric, ValidationScores
from crdask.inspection.range_check import compared_count
from crdask.methods.pool import CandidateStatus
from crdask.methods.registry import Candidate
from crdask.model.cross_fitting import assembled, folds_of
from crdask.model.fit_moments import learn_moments, scanned_means
from crdask.model.fitting import MomentFit, Training
from crdask.model.model import Compared, TrainingSet, TrainingSummary, ViewModel, compared_rows


def from_moments(
    view: ViewModel, known: TrainingSet, metric: Metric
) -> tuple[ViewModel, TrainingSet, ValidationScores, Compared]:
    """What `cross_fitted_scores` gives, after the view and the set that then make the model.

    The samples of both are `Scanned`. What is returned no longer refers to them.
    """
    training, split = known.training, known.folded(view.recipes[0].seed)
    refits, validated = folds_of(split, known.positions, known.gap), split.rows("validation")
    left_out = [None, *(refit.without for refit in refits)]
    fits = learn_moments(training, view.recipes, view.candidates, left_out)
    compared = compared_rows(refits, len(training.labels))
    examples = np.union1d(np.flatnonzero(compared), _examples(training))
    fetched = np.union1d(examples, validated)
    samples = training.samples[fetched]

    def scores(place: int, rows: Ints, numbers: Ints | None = None) -> Floats:
        own, some = [each[place] for each in fits], samples[np.searchsorted(fetched, rows)]
        return _fused(own, view.candidates, some, numbers)

    held = (
        (refit.numbers, scores(place, np.flatnonzero(refit.held), refit.numbers))
        for place, refit in enumerate(refits, 1)
    )
    found = assembled(held, (len(validated), len(view.candidates), training.n_classes))
    kept = _keeping(known, examples, samples[np.searchsorted(fetched, examples)])
    return (
        replace(view, training=kept.training, moments=tuple(each[0] for each in fits)),
        kept,
        known.validation_scores(found, split, metric),
        Compared(compared[examples], scores(len(refits[:1]), np.flatnonzero(compared))),
    )


def _examples(training: Training) -> Ints:
    """As many as new data is compared with, to see whether it is in the same units."""
    return evenly_spaced(len(training.labels), compared_count(training.samples.shape[1]))


def _fused(
    fits: Sequence[MomentFit], candidates: Sequence[Candidate], samples: Array, numbers: Ints | None
) -> Floats:
    log, noise = CandidateStatus(), None if numbers is None else ("validation/0", numbers)
    fitted = (each.fit(candidates, log) for each in fits)
    total = sum(each.score(each.sensor(samples), samples, log, noise) for each in fitted)
    log.raise_first()
    return np.asarray(total / len(fits))


def _keeping(known: TrainingSet, rows: Ints, samples: Array) -> TrainingSet:
    whole = known.training
    training = Training(samples, whole.labels[rows], whole.rows[rows], whole.n_classes)
    summary = TrainingSummary(len(whole.labels), scanned_means(whole))
    return TrainingSet(training, known.schema, known.units[rows], gap=known.gap, whole=summary)
