"""Reading the stored scores of one setting on one split."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from crdask.arrays import Bools, Floats, Ints
from crdask.combine.blend import CopyScores, Metric, ValidationScores, validation_groups
from crdask.data.random_streams import random_stream
from crdask.model.validation_damage import copied_samples
from crdask.splitting.sample_index import Role
from crdask.splitting.splits import Split, max_validation_rows
from crdask.store.chunks import ChunkedArray
from crdask.store.run.plan import Scored, SettingPlan
from crdask.store.run.store import RunStore


@dataclass(frozen=True, eq=False)
class ValidationSamples:
    """The validation samples that combiners learn from.

    Attributes
    ----------
    numbers
        Their ascending numbers among all of the split's validation samples: (n_samples,).
    labels, folds, groups
        The class, the fold and the group of each: (n_samples,).
    class_sizes
        The number of training samples in each class: (n_classes,).
    """

    numbers: Ints
    labels: Ints
    folds: Ints
    groups: Ints
    class_sizes: Ints

    def scored(self, scores: Floats, metric: Metric) -> ValidationScores:
        """Return these samples with their `scores` and the `metric` to aim at.

        The scores are (n_samples, n_candidates, n_classes).
        """
        return ValidationScores(
            scores, self.labels, self.folds, metric, self.groups, self.class_sizes
        )


@dataclass(frozen=True)
class SplitScores:
    """The scores in `store` of one `setting_plan` and `resample`, which are read on demand."""

    store: RunStore
    setting_plan: SettingPlan
    resample: int

    @cached_property
    def split(self) -> Split:
        """Each sample's role and fold."""
        return self.store.split(self.setting_plan.split.key, self.resample)

    def rows(self, role: Scored) -> Ints:
        """Return the numbers in the run of the samples with this `role`, or of their originals."""
        if role != "damaged":
            return self.split.rows(role)
        rows = self.split.rows("validation")
        return rows[copied_samples(len(rows))]

    def blocks(self, role: Scored) -> list[slice]:
        """Return each block's part of the samples with this `role`."""
        return self.setting_plan.split.blocks(role, self.resample)

    @cached_property
    def arrays(self) -> dict[Scored, list[ChunkedArray]]:
        """Each candidate's array of scores, by role."""
        return {
            role: self.setting_plan.arrays(self.store, role) for role in self.setting_plan.roles
        }

    def read(self, role: Scored, realization: int, block: int) -> Floats:
        """Return one block of every candidate's scores.

        Parameters
        ----------
        role, realization
            Which samples were scored, and under which draw of Φ.
        block
            An index into `blocks(role)`.

        Returns
        -------
        ndarray of shape (n_samples, n_candidates, n_classes)
        """
        rows = self.blocks(role)[block]
        index = (self.resample, realization, block, 0)
        chunks = [array.read(index)[0, 0, : rows.stop - rows.start] for array in self.arrays[role]]
        return np.stack(chunks, axis=1)

    def read_rows(self, role: Scored, realization: int, numbers: Ints) -> Floats:
        """Return every candidate's scores for some samples.

        Parameters
        ----------
        role, realization
            Which samples were scored, and under which draw of Φ.
        numbers
            The ascending numbers of the wanted samples, among those with this role.

        Returns
        -------
        ndarray of shape (len(numbers), n_candidates, n_classes)
        """
        shape = (len(numbers), len(self.setting_plan.candidates), self.store.identity.n_classes)
        scores = np.empty(shape, dtype=np.float32)
        blocks, offsets = np.divmod(numbers, self.setting_plan.split.block_size(role))
        for block in np.unique(blocks).tolist():
            in_block = blocks == block
            scores[in_block] = self.read(role, realization, block)[offsets[in_block]]
        return scores

    @cached_property
    def _validation_numbers(self) -> Ints:
        """The validation samples that are new to the model, or a bounded number of them."""
        rows = self.split.rows("validation")
        if self.setting_plan.split.cross_fitted:
            return np.arange(len(rows))
        numbers = np.flatnonzero(self._are_new(rows, ("train",)))
        limit = max_validation_rows(self.store.identity.n_classes)
        if len(numbers) > limit:
            order = random_stream(0, "evidence").permutation(len(numbers))
            return np.sort(numbers[order[:limit]])
        return numbers

    def _are_new(self, rows: Ints, learned_from: Sequence[Role]) -> Bools:
        """Return whether each of `rows` is outside every group with a sample in the given roles."""
        if len(self.store.identity.sources) == 1:  # a split never divides a group within one file
            return np.ones(len(rows), dtype=bool)
        groups = self.store.groups()
        was_learned_from = np.zeros(len(groups), dtype=bool)
        for role in learned_from:
            was_learned_from[groups[self.split.rows(role)]] = True
        return ~was_learned_from[groups[rows]]

    @cached_property
    def is_new(self) -> Bools:
        """For each test sample, whether its group is absent from training and validation."""
        return self._are_new(self.split.rows("test"), ("train", "validation"))

    @property
    def is_counted(self) -> Bools:
        """For each test sample, whether the figures count it: only the new ones, if there are any.

        A sweep refuses a split with no new test sample, but a run of release 0.2.0 may hold one.
        """
        return self.is_new if self.is_new.any() else np.ones_like(self.is_new)

    @property
    def counted_rows(self) -> Ints:
        """The test samples that the figures count, by their numbers in the run."""
        return self.split.rows("test")[self.is_counted]

    @cached_property
    def validation_samples(self) -> ValidationSamples:
        """The validation samples that combiners learn from."""
        rows = self.split.rows("validation")[self._validation_numbers]
        all_labels = self.store.labels()
        n_classes = self.store.identity.n_classes
        labels = all_labels[rows]
        folds = self.split.folds[rows]
        by_region = bool(self.setting_plan.split.recipe.gap)
        groups = validation_groups(self.store.groups()[rows], folds, labels, by_region)
        sizes = np.bincount(all_labels[self.split.rows("train")], minlength=n_classes)
        return ValidationSamples(self._validation_numbers, labels, folds, groups, sizes)

    def validation_scores(
        self, realizations: Iterable[int], metric: Metric
    ) -> Iterator[ValidationScores]:
        """Yield the validation scores of each of `realizations`, to be judged by `metric`."""
        for realization in realizations:
            yield self.read_validation(self.validation_samples, realization, metric)

    def read_validation(
        self, samples: ValidationSamples, realization: int, metric: Metric
    ) -> ValidationScores:
        """Return the scores of the validation samples, and of any damaged copies of them.

        Parameters
        ----------
        samples
            This split's `validation_samples`, which a task is given so that it need not find them.
        realization, metric
        """
        scores = samples.scored(self.read_rows("validation", realization, samples.numbers), metric)
        if not (self.setting_plan.has_copies and self.blocks("damaged")):
            return scores
        originals = copied_samples(self.setting_plan.split.count("validation", self.resample))
        copies = CopyScores(self.read("damaged", realization, 0), originals)
        return replace(scores, copies=copies.of_originals(samples.numbers))

    def fused_validation_scores(
        self, realizations: Sequence[int], metric: Metric, counts: Sequence[int]
    ) -> Iterator[ValidationScores]:
        """Yield the validation scores averaged over ever more realizations.

        Parameters
        ----------
        realizations
            The draws of Φ, in the order in which they join the average.
        metric
            What the scores are to be judged by.
        counts
            The numbers of realizations at which to yield the average.
        """
        total: Floats = np.zeros(1)
        for count, validation_scores in enumerate(self.validation_scores(realizations, metric), 1):
            total = total + validation_scores.scores
            if count in counts:
                # Only a setting with a single realization has copies, so they need no average.
                yield replace(validation_scores, scores=total / count)
