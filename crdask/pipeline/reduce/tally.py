"""The tasks of the reducer's second half, which turn test scores into counts that add up.

One task counts one block over a span of realizations. The spans of a block are merged before
they become a `Tally`, because error bars and fusion need each sample's sums over all of them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import scipy

from crdask.arrays import Bools, Floats, Ints
from crdask.combine.blend import Blend, balanced_over_splits, winners
from crdask.combine.croc import GRID, grid_counts, pairs_of
from crdask.combine.design import Outcomes, WeightedSamples
from crdask.pipeline.reduce.validation import CompletedSplit
from crdask.store.run.split_scores import SplitScores

# The fields of `SpanCounts` that are merged with `+`, which adds arrays and joins lists.
_ADDITIVE_FIELDS = (
    "times_right",
    "times_predicted",
    "confusion",
    "uncounted_hits",
    "hits",
    "paths",
    "fused_hits",
)


@dataclass(frozen=True, eq=False)
class TallyInput:
    """What all the counting tasks of one split share.

    Attributes
    ----------
    fusions
        The blends that were learned for each number of fused realizations.
    confusion_method
        The index of the method whose confusion matrix is wanted, if any.
    strata : (n_labels,)
        Each label's stratum, for intervals.
    """

    split: CompletedSplit
    fusions: dict[int, list[Blend]]
    confusion_method: int | None
    strata: Ints


@dataclass(frozen=True, eq=False)
class LabelledBlock:
    """A block of test samples, with all that a task would otherwise read the whole split for.

    Attributes
    ----------
    is_counted : (n_samples,)
        Whether the figures count each of the block's samples.
    labels, buckets : (n_counted,)
        Those of the counted samples. Their outcomes are summed by bucket.
    uncounted_labels
        The labels of the other samples, which are not new to the model.
    label_weights : (n_labels, 3)
        The weight of one sample of each label: by METRICS, and in the balanced accuracy of all
        splits together.
    """

    number: int
    is_counted: Bools
    labels: Ints
    buckets: Ints
    uncounted_labels: Ints
    label_weights: Floats


def labelled_blocks(
    stored: SplitScores, balanced_weights: Floats, buckets: Ints
) -> Iterator[LabelledBlock]:
    """Yield the test blocks of a split.

    Parameters
    ----------
    stored
        The split.
    balanced_weights : (n_labels,)
        The weight of one sample of each label in the balanced accuracy of all splits together.
    buckets
        The bucket of each of the run's samples.
    """
    n_labels = len(stored.store.identity.names)
    rows = stored.split.rows("test")
    is_counted = stored.is_counted
    labels = stored.store.labels()[rows].astype(np.min_scalar_type(n_labels))
    sizes = np.bincount(labels[is_counted], minlength=n_labels)
    plain_weights = np.full(n_labels, 1 / sizes.sum())
    (split_weights,) = balanced_over_splits(sizes[None])
    weights = np.column_stack([plain_weights, split_weights, balanced_weights])
    for number, block in enumerate(stored.blocks("test")):
        counted = is_counted[block]
        yield LabelledBlock(
            number=number,
            is_counted=counted,
            labels=labels[block][counted],
            buckets=buckets[rows[block][counted]],
            uncounted_labels=labels[block][~counted],
            label_weights=weights,
        )


@dataclass(eq=False)
class Tally:
    """Sums over the test samples of one split. The tallies of its blocks add up.

    Attributes
    ----------
    hits : (n_realizations, n_methods, 3)
        The right answers under each of the `label_weights`, which therefore sum to accuracies.
    fused_hits : (n_fusions, n_candidates + n_fusion_combiners, 3)
        The same for each fusion.
    class_hits, times_predicted : (n_methods, n_labels)
        How often each label is predicted rightly, and at all, summed over realizations.
    paths : (n_realizations, n_pairs, 101)
        The number of right answers along each CROC path.
    confusion : (n_labels, n_classes)
        The confusion matrix, summed over realizations, or an empty array if it was not wanted.
    outcomes
        The sums from which intervals and paired tests are made.
    uncounted_hits : (n_methods, n_labels)
        As `class_hits`, for the test samples that are not new to the model.
    """

    hits: Floats
    fused_hits: Floats
    class_hits: Floats
    times_predicted: Ints
    paths: Ints
    confusion: Ints
    outcomes: Outcomes
    uncounted_hits: Floats

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


@dataclass(eq=False)
class SpanCounts:
    """The counts of one block over a span of realizations. See `Tally` for most fields.

    Attributes
    ----------
    start
        The index of the span's first realization, among the completed ones.
    times_right : (n_methods, n_counted)
        Under how many of the realizations each method is right on each sample.
    sums
        The scores that are still to be fused, by the index at which each sum stops. A span that
        starts at 0 keeps one running sum. A later span keeps one sum for each stretch between the
        ends of fusions, since it can count no fusion until it is merged with the first.
    """

    start: int
    times_right: Any = 0
    times_predicted: Any = 0
    confusion: Any = 0
    uncounted_hits: Any = 0
    hits: list[Floats] = field(default_factory=list)
    paths: list[Ints] = field(default_factory=list)
    sums: dict[int, Floats] = field(default_factory=dict)
    fused_hits: list[Floats] = field(default_factory=list)

    def fuse(self, inputs: TallyInput, block: LabelledBlock, stop: int, scores: Floats) -> None:
        """Add further realizations to the sums, and count the fusion that they complete, if any.

        Parameters
        ----------
        inputs, block
            The split and the block that are being counted.
        stop
            The index after the last of these realizations.
        scores : (n_counted, n_candidates, n_classes)
            The sum of their scores.
        """
        last_stop = max(self.sums, default=None)
        is_first_span = self.start == 0
        if last_stop is not None and (is_first_span or last_stop not in inputs.fusions):
            self.sums[stop] = self.sums.pop(last_stop)
            self.sums[stop] += scores
        else:
            self.sums[stop] = scores.astype(float)
        if is_first_span and stop in inputs.fusions:
            is_right = _predictions(self.sums[stop] / stop, inputs.fusions[stop]) == block.labels
            self.fused_hits.append(is_right @ block.label_weights[block.labels])


def count_span(
    inputs: TallyInput, block: LabelledBlock, start: int, blends: list[list[Blend]]
) -> SpanCounts:
    """Return the counts of one block over a span of realizations.

    Parameters
    ----------
    inputs, block
        The split, and one of its test blocks.
    start
        The index of the span's first realization, among the completed ones.
    blends
        For each realization of the span, one blend for each combiner.
    """
    split = inputs.split
    stored = split.open()
    pairs = pairs_of(split.setting_plan.members)
    n_classes = stored.store.identity.n_classes
    n_labels = len(block.label_weights)
    labels = block.labels.astype(np.int64)
    weights = block.label_weights[labels]
    counts = SpanCounts(
        start,
        times_right=np.zeros((len(split.methods), len(labels)), np.uint16),
        uncounted_hits=np.zeros((len(split.methods), n_labels)),
    )
    for index, realization_blends in enumerate(blends, start):
        scores = stored.read("test", split.realizations[index], block.number)
        predicted = _predictions(scores, realization_blends)
        if len(block.uncounted_labels):
            hits = (predicted[:, ~block.is_counted] == block.uncounted_labels).astype(float)
            counts.uncounted_hits += _sum_by_label(hits, block.uncounted_labels, n_labels)
            scores = scores[block.is_counted]
            predicted = predicted[:, block.is_counted]
        is_right = predicted == labels
        counts.hits.append(is_right @ weights)
        counts.times_right += is_right
        counts.times_predicted += np.array(
            [np.bincount(row, minlength=n_labels) for row in predicted]
        )
        paths = grid_counts(scores, labels, pairs) if len(pairs) else np.empty((0, len(GRID)))
        counts.paths.append(paths.astype(np.int32))
        if inputs.confusion_method is not None:
            cells = labels * n_classes + predicted[inputs.confusion_method]
            counts.confusion += np.bincount(cells, minlength=n_labels * n_classes)
        if inputs.fusions:
            counts.fuse(inputs, block, index + 1, scores)
    return counts


def merge_spans(inputs: TallyInput, block: LabelledBlock, *spans: SpanCounts) -> SpanCounts:
    """Return the counts of neighbouring spans as those of one span.

    Parameters
    ----------
    inputs, block
        The split, and one of its test blocks.
    *spans
        The block's counts over consecutive spans, in their order. They are not modified.
    """
    counts = SpanCounts(spans[0].start)
    for span in spans:
        for name in _ADDITIVE_FIELDS:
            setattr(counts, name, getattr(counts, name) + getattr(span, name))
        if span.start == 0:
            counts.sums = {stop: scores.copy() for stop, scores in span.sums.items()}
        else:
            for stop, scores in span.sums.items():
                counts.fuse(inputs, block, stop, scores)
    return counts


def tally_of(inputs: TallyInput, block: LabelledBlock, counts: SpanCounts) -> Tally:
    """Return a block's tally, in which nothing is kept for each sample.

    Parameters
    ----------
    inputs, block
        The split, and one of its test blocks.
    counts
        The block's counts over all the realizations.
    """
    labels = block.labels
    n_labels = len(block.label_weights)
    weights = block.label_weights[labels, 2 if inputs.split.metric == "balanced" else 0]
    samples = WeightedSamples(block.buckets, weights, inputs.strata[labels])
    n_strata = int(inputs.strata.max()) + 1
    if inputs.confusion_method is None:
        confusion = np.empty((0, 0), int)
    else:
        confusion = counts.confusion.reshape(n_labels, -1)
    return Tally(
        hits=np.array(counts.hits),
        fused_hits=np.array(counts.fused_hits),
        class_hits=_sum_by_label(counts.times_right, labels, n_labels),
        times_predicted=counts.times_predicted,
        paths=np.array(counts.paths),
        confusion=confusion,
        outcomes=Outcomes.of(counts.times_right / len(counts.hits), samples, n_strata),
        uncounted_hits=counts.uncounted_hits,
    )


def _predictions(scores: Floats, blends: list[Blend]) -> Ints:
    """Return the (n_methods, n_samples) labels of the candidates and then of the blends."""
    return np.vstack([winners(scores), *(blend.predict(scores) for blend in blends)])


def _sum_by_label(values: Floats, labels: Ints, n_labels: int) -> Floats:
    """Sum (n_methods, n_samples) values over the samples of each label."""
    entries = np.ones(len(labels)), (np.arange(len(labels)), labels)
    return np.asarray(values @ scipy.sparse.csr_array(entries, shape=(len(labels), n_labels)))
