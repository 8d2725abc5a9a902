"""The tasks of the reducer's first half, which learn blends from validation scores alone."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from crdask.arrays import Bools, Floats, Ints, batches, evenly_spaced
from crdask.combine.base import Combiner, CrossValidatedBlend
from crdask.combine.blend import Blend, Metric, ValidationScores, sample_weights, winners
from crdask.combine.boosting import CRBoost
from crdask.combine.croc import GRID, grid_counts, pairs_of
from crdask.data.random_streams import random_stream
from crdask.parallel.workers import Handle
from crdask.splitting.splits import max_validation_rows
from crdask.store.run.plan import SettingPlan
from crdask.store.run.split_scores import SplitScores, ValidationSamples
from crdask.store.run.store import RunStore

SPREAD_ROWS = 200  # samples on which the spread of a candidate's scores is measured
SPAN_READS = 256  # chunks of one block that one task reads: up to 128 MB
METRICS: tuple[Metric, ...] = ("accuracy", "balanced")


@dataclass(frozen=True, eq=False)
class CompletedSplit:
    """One setting on one split, with its completed realizations and the combiners to learn."""

    store: Handle[RunStore]
    setting_plan: SettingPlan
    resample: int
    realizations: tuple[int, ...]
    combiners: dict[str, Combiner]
    metric: Metric

    def open(self) -> SplitScores:
        """Return a reader of the split's stored scores, in this process."""
        return SplitScores(self.store.open(), self.setting_plan, self.resample)

    @property
    def methods(self) -> list[str]:
        """The spellings of the methods, simplest first: the candidates, then the combiners."""
        candidates = [candidate.spelling for candidate in self.setting_plan.candidates]
        return [*candidates, *self.combiners]

    @property
    def fusion_combiners(self) -> dict[str, Combiner]:
        """The combiner, if any, that is learned again on fused scores: the most flexible one."""
        unpooled = [item for item in self.combiners.items() if item[1].weights == "own"]
        return dict(unpooled[-1:])

    @property
    def fusion_counts(self) -> list[int]:
        """The numbers of realizations to fuse: 1, 2, 5, 10, 20, ... and all of them."""
        count = len(self.realizations)
        if count == 1:
            return []
        steps = [step * 10**power for power in range(6) for step in (1, 2, 5)]
        return [*(step for step in steps if step < count), count]

    def spans(self, count: int | None = None) -> list[slice]:
        """Return slices of the first `count` realizations, or of all, with one slice for a task.

        The cuts ignore the number of workers, so that sums are always taken in the same order.
        """
        span_size = SPAN_READS // len(self.setting_plan.candidates)
        return list(batches(count or len(self.realizations), span_size))


@dataclass(frozen=True, eq=False)
class ValidationInput:
    """A split with its validation samples' labels, so that its tasks need not read those."""

    split: CompletedSplit
    samples: ValidationSamples

    def read_scores(self, realizations: Iterable[int]) -> Iterator[ValidationScores]:
        """Yield the validation scores of each of `realizations`."""
        stored = self.split.open()
        for realization in realizations:
            yield stored.read_validation(self.samples, realization, self.split.metric)


@dataclass(frozen=True, eq=False)
class Fusion:
    """What was learned from the mean scores of the first `count` realizations.

    Attributes
    ----------
    blends
        One for each of the split's `fusion_combiners`.
    validation : (n_candidates + n_blends, 2)
        The accuracies, by METRICS.
    """

    count: int
    blends: list[Blend]
    validation: Floats


@dataclass(frozen=True, eq=False)
class RealizationResult:
    """What was learned from one realization's validation scores.

    Attributes
    ----------
    blends
        One for each combiner.
    spreads, damaged_spreads : (n_candidates,)
        How far a candidate's scores typically lie apart within a sample, and within a damaged copy
        if there are any.
    validation : (n_methods, 2)
        The accuracies, by METRICS.
    paths : (n_pairs, 101)
        The accuracy along each CROC path.
    progress
        Each boosting combiner's (round, error, bound), for a split's first realization only.
    """

    realization: int
    blends: list[Blend]
    spreads: Floats
    damaged_spreads: Floats | None
    validation: Floats
    paths: Floats
    progress: dict[str, list[tuple[int, float, float]]]


def learn_realization(
    inputs: ValidationInput, realization: int, known: dict[str, CrossValidatedBlend]
) -> tuple[RealizationResult, Bools]:
    """Learn every combiner's blend for one realization, and measure all methods.

    Parameters
    ----------
    inputs, realization
        The split, and the number of one of its realizations.
    known
        The blends that are learned already, by combiner. They include the pooled ones.

    Returns
    -------
    result
        The blends and their figures.
    is_right : (n_methods, n_samples)
        Whether each method is right on each validation sample.
    """
    split = inputs.split
    members = split.setting_plan.members
    (validation,) = inputs.read_scores([realization])
    learned = [
        known[name] if name in known else combiner.cross_validate(validation, members)
        for name, combiner in split.combiners.items()
    ]
    progress = {}
    if realization == split.realizations[0]:
        for name, combiner in split.combiners.items():
            if isinstance(combiner, CRBoost) and combiner.weights == "own":
                progress[name] = combiner.progress(validation, members)
    is_right = _is_right(validation, learned)
    result = RealizationResult(
        realization=realization,
        blends=[outcome.blend for outcome in learned],
        spreads=_spreads(validation.scores),
        damaged_spreads=_spreads(validation.copies.scores) if validation.copies else None,
        validation=_accuracies(is_right, validation),
        paths=_croc_paths(validation, pairs_of(members)),
        progress=progress,
    )
    return result, is_right


def _is_right(validation: ValidationScores, learned: Sequence[CrossValidatedBlend]) -> Bools:
    """Return whether each candidate, and each cross-validated blend, is right on each sample."""
    of_blends = [outcome.held_out_predictions(validation) for outcome in learned]
    return np.asarray(np.vstack([winners(validation.scores), *of_blends]) == validation.labels)


def _accuracies(is_right: Bools, validation: ValidationScores) -> Floats:
    """Return the (n_methods, 2) accuracies by METRICS, which are NaN if there is no sample."""
    if not len(validation.labels):
        return np.full((len(is_right), len(METRICS)), np.nan)
    weights = np.column_stack([sample_weights(validation.labels, metric) for metric in METRICS])
    return np.asarray(is_right @ weights)


def _spreads(scores: Floats) -> Floats:
    """Return the standard deviation of each candidate's scores within a sample, on average."""
    n_samples, n_candidates, _ = scores.shape
    if not n_samples:
        return np.ones(n_candidates)
    subset = scores[evenly_spaced(n_samples, SPREAD_ROWS)].astype(float)
    return np.asarray(subset.std(axis=2).mean(axis=0))


def _croc_paths(validation: ValidationScores, pairs: Ints) -> Floats:
    n_samples = len(validation.labels)
    if not n_samples or not len(pairs):
        return np.full((len(pairs), len(GRID)), np.nan)
    return grid_counts(validation.scores, validation.labels, pairs) / n_samples


def pooled_shares(inputs: ValidationInput, span: slice) -> list[ValidationScores]:
    """Return a share of the samples of `inputs` under each realization in `span`, for pooling.

    The shares of all realizations together are of bounded size, and take each sample about
    equally often.
    """
    realizations = inputs.split.realizations
    n_rows = len(inputs.samples.labels)
    max_rows = max_validation_rows(inputs.split.store.shared.identity.n_classes)
    share = min(max(max_rows // len(realizations), 1), n_rows)
    order = random_stream(0, "pool").permutation(n_rows)
    return [
        validation.where(np.roll(order, -index * share)[:share])
        for index, validation in enumerate(inputs.read_scores(realizations[span]), span.start)
    ]


def learn_pooled(
    inputs: ValidationInput, name: str, *spans: list[ValidationScores]
) -> dict[str, CrossValidatedBlend]:
    """Learn one blend for all of a split's realizations, and return it under its combiner's name.

    Parameters
    ----------
    inputs, name
        The split, and the spelling of one of its combiners.
    *spans
        What `pooled_shares` returned for each span.
    """
    split = inputs.split
    validation = ValidationScores.pooled([share for span in spans for share in span])
    return {name: split.combiners[name].cross_validate(validation, split.setting_plan.members)}


def summed_scores(inputs: ValidationInput, span: slice) -> Floats:
    """Return the validation scores of `inputs`, summed over the realizations in `span`."""
    validations = inputs.read_scores(inputs.split.realizations[span])
    return sum((validation.scores for validation in validations), np.zeros(1))


def add_scores(*scores: Floats) -> Floats:
    """Return the sum of several arrays of `scores`, in double precision."""
    return sum(scores, np.zeros(1))


def learn_fusion(inputs: ValidationInput, count: int, total: Floats) -> Fusion:
    """Return the blend and the accuracies of several realizations' mean scores.

    Parameters
    ----------
    inputs
        The split.
    count
        How many realizations are fused.
    total : (n_samples, n_candidates, n_classes)
        The sum of their validation scores.
    """
    split = inputs.split
    validation = inputs.samples.scored(total / count, split.metric)
    learned = [
        combiner.cross_validate(validation, split.setting_plan.members)
        for combiner in split.fusion_combiners.values()
    ]
    accuracies = _accuracies(_is_right(validation, learned), validation)
    return Fusion(count, [outcome.blend for outcome in learned], accuracies)
