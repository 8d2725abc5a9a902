"""Judging each of a model's training labels by fits that never saw its sample, nor its group.

The first round of scores is the model's own validation. Wrong labels in the dictionary mislead
those fits too, so a set that is cheap to refit is scored twice more, in smaller folds and without
the samples that are in doubt by then. A sample is judged by the mean of its rounds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from crdask import thresholds
from crdask.arrays import Bools, Floats, Ints
from crdask.combine.blend import Blend
from crdask.data.random_streams import random_stream
from crdask.inspection.audit.label_noise import LabelNoise
from crdask.model.cross_fitting import held_out_scores
from crdask.model.folds import Fold, folds_of
from crdask.model.mappers import Mapper
from crdask.model.model import Model
from crdask.model.training_set import TrainingSet
from crdask.splitting.by_group import deal_groups
from crdask.splitting.by_region import deal_regions
from crdask.splitting.quotas import first_of_each_class
from crdask.splitting.sample_index import UNUSED
from crdask.splitting.splits import N_FOLDS

DOUBTFUL = 0.5  # from this probability on, a label is called doubtful
N_LATER_ROUNDS = 2
N_LATER_FOLDS = 10


@dataclass(frozen=True, eq=False)
class HeldOutScores:
    """The scores of some samples, from fits that never saw them.

    Attributes
    ----------
    rows : (n_scored,)
        The samples' indices.
    scores : (n_scored, n_candidates, n_classes)
    """

    rows: Ints
    scores: Floats

    @classmethod
    def mean_of(cls, rounds: Sequence[Self]) -> Self:
        """Return each sample's mean over the `rounds` that scored it, by ascending row."""
        rows, counts = np.unique(np.concatenate([each.rows for each in rounds]), return_counts=True)
        totals = np.zeros((len(rows), *rounds[0].scores.shape[1:]), dtype=np.float32)
        for each in rounds:
            totals[np.searchsorted(rows, each.rows)] += each.scores
        totals /= counts[:, None, None]
        return cls(rows, totals)


@dataclass(frozen=True, eq=False)
class Audit:
    """The verdict on each of some labels.

    Attributes
    ----------
    error_probability : (n_samples,)
        The probability that the label is wrong.
    suggested : (n_samples,)
        The class that the held-out scores favour.
    is_checked : (n_samples,)
        False for a sample that no fit could score, because its class cannot spare it. It has the
        estimated error rate as its probability, and its own label as the suggestion.
    """

    error_probability: Floats
    suggested: Ints
    is_checked: Bools

    @classmethod
    def of(cls, held_out: HeldOutScores, labels: Ints, groups: Ints) -> tuple["Audit", LabelNoise]:
        """Judge labels by their samples' scores.

        Parameters
        ----------
        held_out
            The scores of any of the samples.
        labels, groups : (n_samples,)

        Returns
        -------
        audit, noise
            The verdicts, and the fitted model of label noise, which can judge further scores of
            the same candidates.
        """
        noise = LabelNoise.fitted(held_out.scores, labels[held_out.rows], groups[held_out.rows])
        n_samples = len(labels)
        audit = cls(np.full(n_samples, noise.rate), labels.astype(int), np.zeros(n_samples, bool))
        audit.enter(held_out, labels, noise)
        return audit, noise

    def enter(self, held_out: HeldOutScores, labels: Ints, noise: LabelNoise) -> None:
        """Fill in the verdicts on some samples.

        Parameters
        ----------
        held_out
            Those samples' scores.
        labels : (n_samples,)
            The labels of all the samples.
        noise
        """
        rows = held_out.rows
        self.error_probability[rows], self.suggested[rows] = noise.judge(
            held_out.scores, labels[rows]
        )
        self.is_checked[rows] = True

    @property
    def is_doubtful(self) -> Bools:
        """For each label, whether it is more likely wrong than right."""
        return self.error_probability >= DOUBTFUL

    @property
    def worst_first(self) -> Ints:
        """The samples' indices, by falling probability of error."""
        return np.argsort(-self.error_probability, kind="stable")


def audit_labels(model: Model, mapper: Mapper, validated: HeldOutScores | None = None) -> Audit:
    """Judge every training label of a model.

    Parameters
    ----------
    model
        It must hold its training samples.
    mapper
        Runs the views and the folds.
    validated
        Any cross-fitted scores that are at hand, under all of the model's candidates. They stand
        in for the first round.
    """
    # The training samples are taken to be undamaged, so a blend for damaged ones has no say.
    clean = Blend(model.blend.weights)
    model = replace(model, blend=clean).pruned()
    training, seed = model.training, model.views[0].projections[0].seed
    labels, groups = training.labels, training.groups

    def scored(folds: Sequence[Fold]) -> HeldOutScores:
        return HeldOutScores(*held_out_scores(model.views, folds, mapper))

    if validated is None:
        rounds = [scored(folds_of(training.folded(seed), training.positions, training.gap))]
    else:
        rounds = [replace(validated, scores=validated.scores[:, clean.is_used])]
    audit, noise = Audit.of(HeldOutScores.mean_of(rounds), labels, groups)

    if len(training) > thresholds.MAX_EXACT_ATOMS:
        # Only some of a large set validate. The rest are judged a fold at a time, to bound memory.
        folds = _draw_folds(training, N_FOLDS, random_stream(seed, "audit"), ~audit.is_checked)
        mapper(lambda fold: audit.enter(scored([fold]), labels, noise), folds)
        return audit

    for number in range(N_LATER_ROUNDS):
        random = random_stream(seed, "audit", number)
        folds = _draw_folds(training, N_LATER_FOLDS, random, np.ones(len(training), bool))
        doubts = _worst_doubts(audit, training)
        rounds.append(scored([_without(doubts, fold, labels) for fold in folds]))
        audit, _ = Audit.of(HeldOutScores.mean_of(rounds), labels, groups)
    return audit


def _draw_folds(
    training: TrainingSet, n_folds: int, random: np.random.RandomState, wanted: Bools
) -> list[Fold]:
    """Deal all the samples into folds, each of which scores only those that are `wanted`."""
    rows, index = random.permutation(len(training)).astype(np.int32), training.sample_index
    numbers = np.empty(len(training), dtype=int)
    if training.gap is None:
        numbers[rows] = deal_groups(index, rows, n_folds)
    else:
        numbers[rows] = deal_regions(index, rows, n_folds, training.gap, random)
    folds = []
    for number in np.unique(numbers[wanted & (numbers != UNUSED)]).tolist():
        fold = Fold.of(number, numbers == number, training.positions, training.gap)
        folds.append(replace(fold, scored=fold.scored[wanted[fold.scored]]))
    return folds


def _worst_doubts(audit: Audit, training: TrainingSet) -> Ints:
    """Return the samples whose labels are probably wrong, worst first.

    At most half of a class is returned, so that the class can be recognised without them.
    """
    order = audit.worst_first
    halves = np.bincount(training.labels, minlength=training.n_classes) // 2
    return first_of_each_class(training.sample_index, order[audit.is_doubtful[order]], halves)


def _without(doubts: Ints, fold: Fold, labels: Ints) -> Fold:
    """Return a fold whose fit leaves out the `doubts` too, unless that would empty their class."""
    is_kept = ~fold.is_excluded
    is_kept[doubts] = False
    can_be_spared = np.isin(labels[doubts], labels[is_kept])
    return replace(fold, excluded=np.union1d(fold.excluded, doubts[can_be_spared]))
