"""The reducer's second half: test scores become counts that add up.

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

# The fields of `Counts` that add up, or join, over spans.
ADDED = ("times_right", "called", "confusion", "uncounted_hits", "hits", "paths", "fused_hits")


@dataclass(frozen=True, eq=False)
class Tallying:
    """What all the tasks of one split are told.

    fusions : by the number of realizations fused, the blends learned for it.
    confused : the method whose confusion matrix is wanted, if any.
    strata : each label's stratum, for intervals.
    """

    finished: CompletedSplit
    fusions: dict[int, list[Blend]]
    confused: int | None
    strata: Ints


@dataclass(frozen=True, eq=False)
class LabelledBlock:
    """A block of test samples, with all that a task would otherwise read the whole split for.

    is_counted : for each of the block's samples, whether the figures count it.
    labels, piles : those of the counted samples. Their outcomes are summed by pile.
    uncounted_labels : those of the other samples, which are not new to the model.
    label_weights : (n_labels, 3), the weight of one sample of each label: by METRICS, and in the
        balanced accuracy of all splits.
    """

    number: int
    is_counted: Bools
    labels: Ints
    piles: Ints
    uncounted_labels: Ints
    label_weights: Floats


def labelled_blocks(
    stored: SplitScores, over_splits: Floats, piles: Ints
) -> Iterator[LabelledBlock]:
    """Yield a split's test blocks. `piles` has an entry for each of the run's samples."""
    n_labels = len(stored.store.identity.names)
    rows, is_counted = stored.split.rows("test"), stored.is_counted
    labels = stored.store.labels()[rows].astype(np.min_scalar_type(n_labels))
    sizes = np.bincount(labels[is_counted], minlength=n_labels)
    (balanced,) = balanced_over_splits(sizes[None])
    weights = np.column_stack([np.full(n_labels, 1 / sizes.sum()), balanced, over_splits])
    for number, part in enumerate(stored.blocks("test")):
        counted, own = is_counted[part], labels[part]
        own_piles = piles[rows[part][counted]]
        yield LabelledBlock(number, counted, own[counted], own_piles, own[~counted], weights)


@dataclass(eq=False)
class Tally:
    """Sums over test samples. Hits are under each of the `label_weights`, and so sum to accuracy.

    hits : (n_realizations, n_methods, 3)
    fused_hits : (n_fusions, n_candidates + fusing combiners, 3)
    class_hits, called : (n_methods, n_labels), summed over realizations: how often a label is
        named rightly, and at all.
    paths : (n_realizations, n_pairs, 101), counts.
    confusion : (n_labels, n_classes), summed over realizations; empty if it was not wanted.
    outcomes : the sums that intervals and paired tests are made from.
    uncounted_hits : as `class_hits`, of the test samples that are not new to the model.
    """

    hits: Floats
    fused_hits: Floats
    class_hits: Floats
    called: Ints
    paths: Ints
    confusion: Ints
    outcomes: Outcomes
    uncounted_hits: Floats

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


@dataclass(eq=False)
class Counts:
    """One block under the finished realizations from the place `start` on.

    times_right : (n_methods, n_samples)
    sums : the scores that are still to be fused, summed up to each place at which a fusion ends.
    """

    start: int
    times_right: Any = 0
    called: Any = 0
    confusion: Any = 0
    uncounted_hits: Any = 0
    hits: list[Floats] = field(default_factory=list)
    paths: list[Ints] = field(default_factory=list)
    sums: dict[int, Floats] = field(default_factory=dict)
    fused_hits: list[Floats] = field(default_factory=list)

    def fuse(self, tallying: Tallying, block: LabelledBlock, stop: int, scores: Floats) -> None:
        """Add the summed scores of the realizations up to `stop`, and count any whole fusion."""
        last, whole = max(self.sums, default=None), self.start == 0
        if last is not None and (whole or last not in tallying.fusions):
            self.sums[stop] = self.sums.pop(last)
            self.sums[stop] += scores
        else:
            self.sums[stop] = scores.astype(float)
        if whole and stop in tallying.fusions:
            right = predictions(self.sums[stop] / stop, tallying.fusions[stop]) == block.labels
            self.fused_hits.append(right @ block.label_weights[block.labels])


def predictions(scores: Floats, blends: list[Blend]) -> Ints:
    """(n_methods, n_samples): the candidates' and then the blends'."""
    return np.vstack([winners(scores), *(blend.predict(scores) for blend in blends)])


def count_span(
    tallying: Tallying, block: LabelledBlock, start: int, blends: list[list[Blend]]
) -> Counts:
    """`blends` has, for each realization from the place `start` on, one for each combiner."""
    finished, stored = tallying.finished, tallying.finished.open()
    pairs, n_classes = pairs_of(finished.setting_plan.members), stored.store.identity.n_classes
    labels, n_labels = block.labels.astype(np.int64), len(block.label_weights)
    counts, weights = Counts(start), block.label_weights[labels]
    counts.times_right = np.zeros((len(finished.methods), len(labels)), np.uint16)
    counts.uncounted_hits = np.zeros((len(finished.methods), n_labels))
    for place, own in enumerate(blends, start):
        scores = stored.read("test", finished.realizations[place], block.number)
        predicted = predictions(scores, own)
        if len(others := block.uncounted_labels):
            hits = predicted[:, ~block.is_counted] == others
            counts.uncounted_hits += summed_by(hits.astype(float), others, n_labels)
            scores, predicted = scores[block.is_counted], predicted[:, block.is_counted]
        right = predicted == labels
        counts.hits.append(right @ weights)
        counts.times_right += right
        counts.called += np.array([np.bincount(row, minlength=n_labels) for row in predicted])
        paths = grid_counts(scores, labels, pairs) if len(pairs) else np.empty((0, len(GRID)))
        counts.paths.append(paths.astype(np.int32))
        if tallying.confused is not None:
            cells = labels * n_classes + predicted[tallying.confused]
            counts.confusion += np.bincount(cells, minlength=n_labels * n_classes)
        if tallying.fusions:
            counts.fuse(tallying, block, place + 1, scores)
    return counts


def merge_spans(tallying: Tallying, block: LabelledBlock, *spans: Counts) -> Counts:
    counts = Counts(spans[0].start)
    for span in spans:
        for name in ADDED:
            setattr(counts, name, getattr(counts, name) + getattr(span, name))
        if span.start == 0:
            counts.sums = {stop: scores.copy() for stop, scores in span.sums.items()}
        else:
            for stop, scores in span.sums.items():
                counts.fuse(tallying, block, stop, scores)
    return counts


def tally_of(tallying: Tallying, block: LabelledBlock, counts: Counts) -> Tally:
    """From the counts of every realization."""
    labels, n_labels = block.labels, len(block.label_weights)
    weights = block.label_weights[labels, 2 if tallying.finished.metric == "balanced" else 0]
    samples = WeightedSamples(block.piles, weights, tallying.strata[labels])
    n_strata = int(tallying.strata.max()) + 1
    wanted = tallying.confused is not None
    return Tally(
        hits=np.array(counts.hits),
        fused_hits=np.array(counts.fused_hits),
        class_hits=summed_by(counts.times_right, labels, n_labels),
        called=counts.called,
        paths=np.array(counts.paths),
        confusion=counts.confusion.reshape(n_labels, -1) if wanted else np.empty((0, 0), int),
        outcomes=Outcomes.of(counts.times_right / len(counts.hits), samples, n_strata),
        uncounted_hits=counts.uncounted_hits,
    )


def summed_by(values: Floats, keys: Ints, n_keys: int) -> Floats:
    """Sum the columns that share a key."""
    entries = np.ones(len(keys)), (np.arange(len(keys)), keys)
    return np.asarray(values @ scipy.sparse.csr_array(entries, shape=(len(keys), n_keys)))
