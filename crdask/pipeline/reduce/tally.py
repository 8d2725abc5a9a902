"""The reducer's second half: test scores become counts that add up, one block at a time."""

from dataclasses import dataclass, fields

import numpy as np
import scipy

from crdask.arrays import Floats, Ints
from crdask.combine.blend import Blend, sample_weights, winners
from crdask.combine.croc import GRID, grid_counts, pairs_of
from crdask.pipeline.reduce.validation import METRICS, Finished


@dataclass(frozen=True, eq=False)
class TallyTask:
    """One block of test samples, for every realization that is finished.

    blends : by realization, one for each combiner.
    fusions : by the number of realizations fused, the blends learned for it.
    confused : the method whose confusion matrix is wanted, if any.
    """

    finished: Finished
    block: int
    blends: list[list[Blend]]
    fusions: dict[int, list[Blend]]
    confused: int | None


@dataclass(eq=False)
class Tally:
    """Sums over test samples. Hits are weighted by METRICS, so those of all blocks sum to accuracy.

    hits : (n_realizations, n_methods, 2)
    fused_hits : (n_fusions, n_candidates + fusing combiners, 2)
    class_hits : (n_methods, n_labels), summed over realizations.
    paths : (n_realizations, n_pairs, 101), counts.
    confusion : (n_labels, n_classes), summed over realizations; empty if it was not wanted.
    units : Σ vvᵀ as `unit_covariance` takes it or, where samples form units, each unit's v.
    """

    hits: Floats
    fused_hits: Floats
    class_hits: Floats
    paths: Ints
    confusion: Ints
    units: Floats

    def __iadd__(self, other: "Tally") -> "Tally":
        for each in fields(self):
            total = getattr(self, each.name)
            total += getattr(other, each.name)
        return self


def predictions(scores: Floats, blends: list[Blend]) -> Ints:
    """(n_methods, n_samples): the candidates' and then the blends'."""
    return np.vstack([winners(scores), *(blend.predict(scores) for blend in blends)])


def tally_block(task: TallyTask) -> Tally:
    finished, stored = task.finished, task.finished.open()
    identity, pairs = stored.store.identity, pairs_of(finished.cell.members)
    rows, part = stored.split.rows("test"), stored.blocks("test")[task.block]
    every_label = stored.store.labels()[rows]
    labels = every_label[part]
    weights = np.column_stack([sample_weights(every_label, metric)[part] for metric in METRICS])
    hits, fused_hits, count = [], [], len(finished.realizations)
    paths = np.zeros((count, len(pairs), len(GRID)), dtype=np.int32)
    n_confused = 0 if task.confused is None else len(identity.names)
    confusion = np.zeros((n_confused, identity.n_classes), int)
    times_right = np.zeros((len(finished.methods), len(labels)))
    total = np.zeros((len(labels), len(finished.cell.entries), identity.n_classes))
    for place, realization in enumerate(finished.realizations):
        scores = stored.read("test", realization, task.block)
        predicted = predictions(scores, task.blends[place])
        right = predicted == labels
        hits.append(right @ weights)
        times_right += right
        if len(pairs):
            paths[place] = grid_counts(scores, labels, pairs)
        if task.confused is not None:
            np.add.at(confusion, (labels, predicted[task.confused]), 1)
        if task.fusions:
            total += scores
        if place + 1 in task.fusions:
            fused = predictions(total / (place + 1), task.fusions[place + 1])
            fused_hits.append((fused == labels) @ weights)
    outcomes = np.vstack([times_right / count, np.ones(len(labels))])
    units = _by_unit(
        stored.test_units(), outcomes * weights[:, METRICS.index(finished.metric)], part
    )
    class_hits = summed_by(times_right, labels, len(identity.names))
    return Tally(np.array(hits), np.array(fused_hits), class_hits, paths, confusion, units)


def _by_unit(units: Ints | None, outcomes: Floats, part: slice) -> Floats:
    """A tally's `units`, from the weighted outcomes of a `part` of the test samples."""
    if units is None:
        return outcomes @ outcomes.T
    names, numbers = np.unique(units, return_inverse=True)
    return summed_by(outcomes, numbers[part], len(names)).T


def summed_by(values: Floats, keys: Ints, n_keys: int) -> Floats:
    """Sum the columns that share a key."""
    entries = np.ones(len(keys)), (np.arange(len(keys)), keys)
    return np.asarray(values @ scipy.sparse.csc_array(entries, shape=(len(keys), n_keys)))
