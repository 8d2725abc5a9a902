"""Validation scores for a model's own training samples, each from a fit that never saw it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from crdask.arrays import Floats, Ints, evenly_spaced
from crdask.combine.blend import CopyScores, Metric, ValidationScores
from crdask.methods.pool import CandidateStatus
from crdask.model.fit_moments import learn_moments, scanned_means
from crdask.model.fitting import (
    FoldFitter,
    FoldScores,
    SampleFitter,
    joined_scores,
    score_fold,
    shares_fit,
)
from crdask.model.folds import Fold, folds_of
from crdask.model.mappers import Mapper
from crdask.model.moment_fitter import MomentFitter
from crdask.model.training_mode import example_count
from crdask.model.training_set import TrainingSet, TrainingSummary
from crdask.model.validation_damage import DamagedFeatures, DamagedSamples
from crdask.model.view_model import ViewModel
from crdask.preprocessing.damage import Damage

N_PROBES = 256


@dataclass(frozen=True, eq=False)
class Probes:
    """Training samples that are scored by a fold's fit, although that fit has learned from them.

    Comparing these scores with those from the fit on all the samples shows how scores shrink as a
    dictionary grows. The model's confidence is corrected for that.

    Attributes
    ----------
    rows : (n_probes,)
        Their indices among the training samples that the model holds.
    scores : (n_probes, n_candidates, n_classes)
    """

    rows: Ints
    scores: Floats


@dataclass(frozen=True, eq=False)
class CrossFitted:
    """The scores from cross-fitting, with the views and the training set for the final model.

    If the samples were not in memory, `views` now start from class moments, and `training` holds
    only some examples. Otherwise both are as they were given.
    """

    views: tuple[ViewModel, ...]
    training: TrainingSet
    validation_scores: ValidationScores
    probes: Probes


def cross_fit(
    views: Sequence[ViewModel],
    training: TrainingSet,
    metric: Metric,
    mapper: Mapper,
    share: bool = True,
    damage: Damage | None = None,
    enough: int | None = None,
) -> CrossFitted:
    """Score the training samples in every view, fold by fold.

    Parameters
    ----------
    views
        The model of each view. If the samples are not in memory, `raw` is the only view.
    training
        The samples as they were read.
    metric
        What the combiners aim at.
    mapper
        Runs the views and the folds.
    share
        Whether the folds may share the whole fit's steps that read no label, where that is quicker.
    damage
        Any damage to apply to the validation samples or to their copies; see `damage_of`.
    enough
        If it is given, only about this many independent samples are scored.
    """
    split = training.folded(views[0].projections[0].seed, enough)
    folds = folds_of(split, training.positions, training.gap)
    probe_rows = _probe_rows(folds)
    fitters = [_fold_fitters(view, folds, probe_rows) for view in views]
    if any(view.view.view.radius for view in views):  # a model keeps no scene to damage
        damage = None
    damaged = DamagedSamples.of(damage, training, split.rows("validation"))
    scores, probes, copies = _score_views(views, fitters, folds, probe_rows, mapper, share, damaged)
    validation_scores = replace(training.validation_scores(scores, split, metric), copies=copies)
    if training.is_in_memory:
        return CrossFitted(tuple(views), training, validation_scores, probes)

    moment_fitters = [each for each in fitters[0] if isinstance(each, MomentFitter)]
    rows = _example_rows(training, probe_rows)
    examples = _as_examples(training, rows, moment_fitters[0])
    moments = tuple(fitter.fits[0] for fitter in moment_fitters)
    view = replace(views[0], training=examples, moments=moments)
    probes = replace(probes, rows=np.searchsorted(rows, probe_rows))
    return CrossFitted((view,), examples, validation_scores, probes)


def probes_alone(
    views: Sequence[ViewModel], training: TrainingSet, mapper: Mapper, share: bool
) -> Probes:
    """Return the probes of a model whose validation scores are stored, from one fold's fit.

    The parameters are those of `cross_fit`, and the samples are in memory.
    """
    split = training.folded(views[0].projections[0].seed)
    folds = [
        replace(fold, scored=fold.scored[:0], validation_numbers=fold.validation_numbers[:0])
        for fold in folds_of(split, training.positions, training.gap)[:1]
    ]
    rows = _probe_rows(folds)
    fitters = [_fold_fitters(view, folds, rows) for view in views]
    return _score_views(views, fitters, folds, rows, mapper, share)[1]


def held_out_scores(
    views: Sequence[ViewModel], folds: Sequence[Fold], mapper: Mapper
) -> tuple[Ints, Floats]:
    """Score any folds of training samples that are in memory.

    Parameters
    ----------
    views, mapper
        As for `cross_fit`.
    folds
        No two may score the same sample. Their `validation_numbers` are not read.

    Returns
    -------
    rows : (n_scored,)
        The ascending indices of the samples that the folds score.
    scores : (n_scored, n_candidates, n_classes)
    """
    none = np.empty(0, dtype=int)
    rows = np.sort(np.concatenate([none, *(fold.scored for fold in folds)]))
    folds = [replace(fold, validation_numbers=rows.searchsorted(fold.scored)) for fold in folds]
    fitters = [_fold_fitters(view, folds, none) for view in views]
    return rows, _score_views(views, fitters, folds, none, mapper, share=True)[0]


def _fold_fitters(view: ViewModel, folds: Sequence[Fold], probe_rows: Ints) -> Iterable[FoldFitter]:
    """Return a fitter for each Φ, which uses class moments if the samples are not in memory."""
    training = view.training
    if training.is_in_memory:
        return _lazy_sample_fitters(view)
    left_out = [None, *(fold.is_excluded for fold in folds)]
    fits = learn_moments(training, view.projections, view.candidates, left_out)
    wanted = [_example_rows(training, probe_rows), *(fold.scored for fold in folds)]
    rows = np.unique(np.concatenate(wanted))
    fetched = training.row_source.take(rows)
    return [MomentFitter(under_phi, rows, fetched) for under_phi in fits]


def _lazy_sample_fitters(view: ViewModel) -> Iterator[FoldFitter]:
    """Measure the samples under each Φ only when its turn comes, on its view's own thread."""
    for projection in view.projections:
        yield SampleFitter.of(projection, view.training)


def _score_views(
    views: Sequence[ViewModel],
    fitters: Sequence[Iterable[FoldFitter]],
    folds: Sequence[Fold],
    probe_rows: Ints,
    mapper: Mapper,
    share: bool,
    damaged: DamagedSamples | None = None,
) -> tuple[Floats, Probes, CopyScores | None]:
    """Return the scores of the validation samples, the probes and any copies, under all views."""
    originals = damaged.originals if damaged else None
    n_validation = sum(len(fold.scored) for fold in folds)

    def score_view(number: int) -> list[Floats]:
        view = views[number]
        shape = len(view.candidates), view.training.n_classes
        scores = np.zeros((n_validation, *shape), dtype=np.float32)
        probe_scores = np.zeros((len(probe_rows), *shape))
        copy_scores = np.zeros((0 if originals is None else len(originals), *shape), np.float32)
        features = DamagedFeatures.of(damaged, view.transform)
        for fitter in fitters[number] if folds else ():
            scored = _score_folds(view, fitter, folds, probe_rows, mapper, share, features)
            scores += joined_scores(scored)
            probe_scores += np.asarray(scored[0].probe_scores)
            if originals is not None:
                copy_scores += joined_scores(fold.copies for fold in scored if fold.copies)
        return [total / len(view.projections) for total in (scores, probe_scores, copy_scores)]

    by_view = mapper(score_view, range(len(views)))
    scores, probes, copies = (np.concatenate(parts, axis=1) for parts in zip(*by_view, strict=True))
    copy_scores = None if originals is None else CopyScores(copies, originals)
    return scores, Probes(probe_rows, probes), copy_scores


def _score_folds(
    view: ViewModel,
    fitter: FoldFitter,
    folds: Sequence[Fold],
    probe_rows: Ints,
    mapper: Mapper,
    share: bool,
    damaged: DamagedFeatures,
) -> list[FoldScores]:
    """Score every fold under one Φ. The first fold scores the probes too."""

    def score(own_fitter: FoldFitter, fold: Fold) -> FoldScores:
        probes = probe_rows if fold is folds[0] else None
        scored = score_fold(
            own_fitter, fold, view.candidates, CandidateStatus(), 0, probes, damaged
        )
        scored.status.raise_first()
        return scored

    may_share = share and shares_fit(view.projections[0].setting, len(view.training))
    if not (may_share and isinstance(fitter, SampleFitter)):
        return mapper(lambda fold: score(fitter, fold), folds)
    with fitter.sharing() as shared:
        status = CandidateStatus()
        whole_fit = shared.fit(view.candidates, status)
        status.raise_first()
        view.fits[:] = [whole_fit]  # without a projection there is only one
        return [score(shared, fold) for fold in folds]


def _probe_rows(folds: Sequence[Fold]) -> Ints:
    """Return some of the rows that the first fold learns from."""
    if not folds:
        return np.empty(0, dtype=int)
    kept = np.flatnonzero(~folds[0].is_excluded)
    return kept[evenly_spaced(len(kept), N_PROBES)]


def _example_rows(training: TrainingSet, probe_rows: Ints) -> Ints:
    """Return the rows that a model of moments keeps: the probes, and those for its range check."""
    count = example_count(training.values.shape[1])
    return np.union1d(probe_rows, evenly_spaced(len(training), count))


def _as_examples(training: TrainingSet, rows: Ints, fitter: MomentFitter) -> TrainingSet:
    """Return these rows in memory, with a summary of the whole set and no link to its source."""
    summary = TrainingSummary(len(training), scanned_means(training))
    examples = training.describing(rows, fitter.values_of(rows))
    return replace(examples, ids=None, subjects=None, positions=None, summary=summary)
