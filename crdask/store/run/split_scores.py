"""Reading the stored scores of one setting on one split."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crdask.arrays import Bools, Floats, Ints
from crdask.combine.blend import Metric, ValidationScores, validation_groups
from crdask.data.random_streams import random_stream
from crdask.splitting.sample_index import Role
from crdask.splitting.splits import Split, max_validation_rows
from crdask.store.chunks import ChunkedArray
from crdask.store.run.plan import SCORED, Scored, SettingPlan
from crdask.store.run.store import RunStore


@dataclass(frozen=True, eq=False)
class ValidationSamples:
    """The validation samples that combiners learn from, by their `numbers` among all of those."""

    numbers: Ints
    labels: Ints
    folds: Ints
    groups: Ints
    class_sizes: Ints

    def scored(self, scores: Floats, metric: Metric) -> ValidationScores:
        return ValidationScores(
            scores, self.labels, self.folds, metric, self.groups, self.class_sizes
        )


@dataclass(frozen=True)
class SplitScores:
    store: RunStore
    setting_plan: SettingPlan
    resample: int

    @cached_property
    def split(self) -> Split:
        return self.store.split(self.setting_plan.split.key, self.resample)

    def blocks(self, role: Scored) -> list[slice]:
        return self.setting_plan.split.blocks(role, self.resample)

    @cached_property
    def arrays(self) -> dict[Scored, list[ChunkedArray]]:
        return {role: self.setting_plan.arrays(self.store, role) for role in SCORED}

    def read(self, role: Scored, realization: int, block: int) -> Floats:
        """One block of every candidate: (n_samples, n_candidates, n_classes)."""
        rows = self.blocks(role)[block]
        index = (self.resample, realization, block, 0)
        chunks = [array.read(index)[0, 0, : rows.stop - rows.start] for array in self.arrays[role]]
        return np.stack(chunks, axis=1)

    def read_rows(self, role: Scored, realization: int, numbers: Ints) -> Floats:
        """The scores of the samples with these ascending numbers among the role's."""
        shape = (len(numbers), len(self.setting_plan.candidates), self.store.identity.n_classes)
        scores = np.empty(shape, dtype=np.float32)
        blocks, lines = np.divmod(numbers, self.setting_plan.split.block_rows[role])
        for block in np.unique(blocks).tolist():
            scores[blocks == block] = self.read(role, realization, block)[lines[blocks == block]]
        return scores

    @cached_property
    def _evidence_numbers(self) -> Ints:
        """The validation samples that are new to the model, or a bounded number of them."""
        rows = self.split.rows("validation")
        if self.setting_plan.split.cross_fitted:
            return np.arange(len(rows))
        numbers = np.flatnonzero(self._are_new(rows, ("train",)))
        most = max_validation_rows(self.store.identity.n_classes)
        if len(numbers) > most:
            return np.sort(numbers[random_stream(0, "evidence").permutation(len(numbers))[:most]])
        return numbers

    def _are_new(self, rows: Ints, learned_from: Sequence[Role]) -> Bools:
        """Whether each of `rows` is outside every group that has a sample in the given roles."""
        if len(self.store.identity.sources) == 1:  # a split never divides a group within one file
            return np.ones(len(rows), dtype=bool)
        units = self.store.units()
        is_known = np.zeros(len(units), dtype=bool)
        for role in learned_from:
            is_known[units[self.split.rows(role)]] = True
        return ~is_known[units[rows]]

    @cached_property
    def is_new(self) -> Bools:
        """For each test sample, whether its group is absent from training and validation."""
        return self._are_new(self.split.rows("test"), ("train", "validation"))

    @property
    def is_counted(self) -> Bools:
        """For each test sample, whether the figures count it: the new ones do or, if none, all.

        A sweep refuses a split with no new test sample, but a run of release 0.2.0 may hold one.
        """
        return self.is_new if self.is_new.any() else ~self.is_new

    @property
    def counted_rows(self) -> Ints:
        """The test samples that the figures count, by their numbers in the run."""
        return self.split.rows("test")[self.is_counted]

    @cached_property
    def validation_samples(self) -> ValidationSamples:
        rows = self.split.rows("validation")[self._evidence_numbers]
        all_labels, n_classes = self.store.labels(), self.store.identity.n_classes
        labels, folds = all_labels[rows], self.split.folds[rows]
        by_region = bool(self.setting_plan.split.recipe.gap)
        groups = validation_groups(self.store.units()[rows], folds, labels, by_region)
        sizes = np.bincount(all_labels[self.split.rows("train")], minlength=n_classes)
        return ValidationSamples(self._evidence_numbers, labels, folds, groups, sizes)

    def validation_scores(
        self, realizations: Iterable[int], metric: Metric
    ) -> Iterator[ValidationScores]:
        """Each realization's validation scores."""
        for realization in realizations:
            scores = self.read_rows("validation", realization, self._evidence_numbers)
            yield self.validation_samples.scored(scores, metric)

    def fused_validation_scores(
        self, realizations: Sequence[int], metric: Metric, counts: Sequence[int]
    ) -> Iterator[ValidationScores]:
        """The mean scores of the first so many of `realizations`, for each of `counts`."""
        total: Floats = np.zeros(1)
        for count, validation_scores in enumerate(self.validation_scores(realizations, metric), 1):
            total = total + validation_scores.scores
            if count in counts:
                yield self.validation_samples.scored(total / count, metric)
