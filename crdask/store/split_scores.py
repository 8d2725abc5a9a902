"""Reading the stored scores of one setting on one split."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.combine.blend import Evidence, Metric, validation_groups
from crdask.model.splits import Split, max_evidence_rows
from crdask.model.streams import stream
from crdask.store.chunks import ChunkedArray
from crdask.store.plan import SCORED, Cell, Scored
from crdask.store.run import RunStore
from crdask.store.scenes import StoredLines


@dataclass(frozen=True, eq=False)
class EvidenceSamples:
    """The validation samples that combiners learn from, by their `numbers` among all of those."""

    numbers: Ints
    labels: Ints
    folds: Ints
    groups: Ints
    class_sizes: Ints

    def scored(self, scores: Floats, metric: Metric) -> Evidence:
        return Evidence(scores, self.labels, self.folds, metric, self.groups, self.class_sizes)


@dataclass(frozen=True)
class SplitScores:
    store: RunStore
    cell: Cell
    resample: int

    @cached_property
    def split(self) -> Split:
        return self.store.split(self.cell.split.key, self.resample)

    def blocks(self, role: Scored) -> list[slice]:
        return self.cell.split.blocks(role, self.resample)

    @cached_property
    def arrays(self) -> dict[Scored, list[ChunkedArray]]:
        return {role: self.cell.arrays(self.store, role) for role in SCORED}

    def read(self, role: Scored, realization: int, block: int) -> Floats:
        """One block of every candidate: (n_samples, n_candidates, n_classes)."""
        rows = self.blocks(role)[block]
        index = (self.resample, realization, block, 0)
        chunks = [array.read(index)[0, 0, : rows.stop - rows.start] for array in self.arrays[role]]
        return np.stack(chunks, axis=1)

    def read_rows(self, role: Scored, realization: int, numbers: Ints) -> Floats:
        """The scores of the samples with these ascending numbers among the role's."""
        shape = (len(numbers), len(self.cell.entries), self.store.identity.n_classes)
        scores = np.empty(shape, dtype=np.float32)
        blocks, lines = np.divmod(numbers, self.cell.split.block_rows[role])
        for block in np.unique(blocks).tolist():
            scores[blocks == block] = self.read(role, realization, block)[lines[blocks == block]]
        return scores

    @cached_property
    def _evidence_numbers(self) -> Ints:
        count = self.cell.split.counts["validation"][self.resample]
        most = max_evidence_rows(self.store.identity.n_classes)
        if count > most and not self.cell.split.cross_fitted:
            return np.sort(stream(0, "evidence").permutation(count)[:most])
        return np.arange(count)

    @cached_property
    def evidence_samples(self) -> EvidenceSamples:
        rows = self.split.rows("validation")[self._evidence_numbers]
        all_labels, n_classes = self.store.labels(), self.store.identity.n_classes
        labels, folds = all_labels[rows], self.split.folds[rows]
        by_region = bool(self.cell.split.recipe.gap)
        groups = validation_groups(self.store.units()[rows], folds, labels, by_region)
        sizes = np.bincount(all_labels[self.split.rows("train")], minlength=n_classes)
        return EvidenceSamples(self._evidence_numbers, labels, folds, groups, sizes)

    def test_units(self) -> Ints | None:
        """Number the test samples by group; return None if each stands alone.

        Under `blocks`, a unit is one class's pixels in a square as wide as the widest window.
        """
        if gap := self.cell.split.recipe.gap:
            rows, places = (
                self.split.rows("test"),
                StoredLines(self.store, self.cell.places["train"]),
            )
            lines, columns = places[:][rows].astype(np.int64).T // (gap + 1)
            return np.asarray((lines * 2**20 + columns) * 2**20 + self.store.labels()[rows])
        return self.store.units()[self.split.rows("test")] if self.store.identity.grouped else None

    def evidence(self, realizations: Iterable[int], metric: Metric) -> Iterator[Evidence]:
        """Each realization's validation scores."""
        for realization in realizations:
            scores = self.read_rows("validation", realization, self._evidence_numbers)
            yield self.evidence_samples.scored(scores, metric)

    def fused_evidence(
        self, realizations: Sequence[int], metric: Metric, counts: Sequence[int]
    ) -> Iterator[Evidence]:
        """The mean scores of the first so many of `realizations`, for each of `counts`."""
        total: Floats = np.zeros(1)
        for count, evidence in enumerate(self.evidence(realizations, metric), 1):
            total = total + evidence.scores
            if count in counts:
                yield self.evidence_samples.scored(total / count, metric)
