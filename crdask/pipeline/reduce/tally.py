"""The reducer's second half: test scores become counts that add up.

One task counts one block over a span of realizations. The spans of a block are merged before
they become a `Tally`, because error bars and fusion need each sample's sums over all of them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import scipy

from crdask.arrays import Floats, Ints
from crdask.combine.blend import Blend, balanced_over_splits, winners
from crdask.combine.croc import GRID, grid_counts, pairs_of
from crdask.pipeline.reduce.validation import METRICS, Finished
from crdask.store.split_scores import SplitScores


@dataclass(frozen=True, eq=False)
class Tallying:
    """What all the tasks of one split are told.

    fusions : by the number of realizations fused, the blends learned for it.
    confused : the method whose confusion matrix is wanted, if any.
    """

    finished: Finished
    fusions: dict[int, list[Blend]]
    confused: int | None


@dataclass(frozen=True, eq=False)
class LabelledBlock:
    """A block of test samples, with all that a task would otherwise read the whole split for.

    label_weights : (n_labels, 3), the weight of one sample of each label: by METRICS, and in the
        balanced accuracy of all splits.
    units : each sample's number among the split's `n_units`; None if each stands alone.
    """

    number: int
    labels: Ints
    label_weights: Floats
    units: Ints | None
    n_units: int


def labelled_blocks(stored: SplitScores, over_splits: Floats) -> Iterator[LabelledBlock]:
    n_labels = len(stored.store.identity.names)
    labels = stored.store.labels()[stored.split.rows("test")].astype(np.min_scalar_type(n_labels))
    (balanced,) = balanced_over_splits(np.bincount(labels, minlength=n_labels)[None])
    weights = np.column_stack([np.full(n_labels, 1 / len(labels)), balanced, over_splits])
    units, n_units = stored.test_units(), 0
    if units is not None:
        names, units = np.unique(units, return_inverse=True)
        n_units = len(names)
    for number, part in enumerate(stored.blocks("test")):
        own = None if units is None else units[part]
        yield LabelledBlock(number, labels[part], weights, own, n_units)


@dataclass(eq=False)
class Tally:
    """Sums over test samples. Hits are under each of the `label_weights`, and so sum to accuracy.

    hits : (n_realizations, n_methods, 3)
    fused_hits : (n_fusions, n_candidates + fusing combiners, 3)
    class_hits, called : (n_methods, n_labels), summed over realizations: how often a label is
        named rightly, and at all.
    paths : (n_realizations, n_pairs, 101), counts.
    confusion : (n_labels, n_classes), summed over realizations; empty if it was not wanted.
    units : Σ vvᵀ as `unit_covariance` takes it or, where samples form units, a sparse array with
        each unit's v as a column.
    """

    hits: Floats
    fused_hits: Floats
    class_hits: Floats
    called: Ints
    paths: Ints
    confusion: Ints
    units: Any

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
    pairs, n_classes = pairs_of(finished.cell.members), stored.store.identity.n_classes
    labels, n_labels = block.labels.astype(np.int64), len(block.label_weights)
    counts, weights = Counts(start), block.label_weights[labels]
    counts.times_right = np.zeros((len(finished.methods), len(labels)), np.uint16)
    for place, own in enumerate(blends, start):
        scores = stored.read("test", finished.realizations[place], block.number)
        predicted = predictions(scores, own)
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
        for name in ("times_right", "called", "confusion", "hits", "paths", "fused_hits"):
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
    weights = block.label_weights[labels, METRICS.index(tallying.finished.metric)]
    outcomes = np.vstack([counts.times_right / len(counts.hits), np.ones(len(labels))]) * weights
    if block.units is None:
        units = outcomes @ outcomes.T
    else:
        units = scipy.sparse.csr_array(outcomes) @ _members(block.units, block.n_units)
    wanted = tallying.confused is not None
    return Tally(
        hits=np.array(counts.hits),
        fused_hits=np.array(counts.fused_hits),
        class_hits=summed_by(counts.times_right, labels, n_labels),
        called=counts.called,
        paths=np.array(counts.paths),
        confusion=counts.confusion.reshape(n_labels, -1) if wanted else np.empty((0, 0), int),
        units=units,
    )


def _members(keys: Ints, n_keys: int) -> Any:
    entries = np.ones(len(keys)), (np.arange(len(keys)), keys)
    return scipy.sparse.csr_array(entries, shape=(len(keys), n_keys))


def summed_by(values: Floats, keys: Ints, n_keys: int) -> Floats:
    """Sum the columns that share a key."""
    return np.asarray(values @ _members(keys, n_keys))
