"""What a headline's test figure rests on: its samples, its chance level and its worst class."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crdask.arrays import Bools, Texts
from crdask.data.codes import codes_of
from crdask.outputs.summary import Chance, Evaluation, Scheme, WorstClass, rounded
from crdask.pipeline.reduce.results import Pick, SettingResult
from crdask.store.run.plan import Plan
from crdask.store.run.store import RunStore


@dataclass(frozen=True, eq=False)
class RunSubjects:
    """The subjects of the samples in a run's `store`, which all of its headlines share."""

    store: RunStore
    plan: Plan

    @cached_property
    def _names(self) -> Texts | None:
        return self.store.subjects()

    def count(self, is_counted: Bools) -> int | None:
        """Return how many subjects the samples in `is_counted` have, or None if they name none.

        A sample with no subject is a subject of its own.
        """
        if self._names is None:
            return None
        names = self._names[is_counted]
        is_named = names != ""
        if not is_named.any():
            return None
        return len(codes_of(names[is_named])[0]) + int(np.count_nonzero(~is_named))

    @cached_property
    def column(self) -> str | None:
        """The name of the column that the subjects came from, if that is certain."""
        if self._names is None:
            return None
        schema = self.plan.sample_schema
        if named := [column.name for column in schema.columns if column.kind == "group"]:
            return named[0]
        if group := self.plan.job.get("group"):
            return str(group)
        of_ids = [column.name for column in schema.columns if column.kind == "id"]
        ids = self.store.training_ids()
        if len(of_ids) != 1 or ids is None:
            return None
        is_part_of_id = np.char.find(ids, self._names[: len(ids)]) >= 0
        return of_ids[0] if is_part_of_id.all() else None


@dataclass(frozen=True, eq=False)
class HeadlineBasis:
    """The test samples behind the figure of one `setting`, with one of `picks` for each split."""

    setting: SettingResult
    picks: Sequence[Pick]

    @cached_property
    def _is_tested(self) -> Bools:
        """For each of the run's samples, whether any split's figure counts it."""
        is_tested = np.zeros(self.setting.store.n_samples, dtype=bool)
        for split in self.setting.splits:
            is_tested[split.stored.counted_rows] = True
        return is_tested

    def evaluation(self, subjects: RunSubjects) -> Evaluation:
        """Return how the samples were split, and how many of them and of `subjects` were tested."""
        store, splits = self.setting.store, self.setting.splits
        split_plan = self.setting.setting_plan.split
        recipe = split_plan.recipe
        scheme: Scheme
        if "test" in store.identity.sources:
            scheme = "given"
        else:
            scheme = "folds" if recipe.folds else recipe.order
        n_train = [split_plan.counts["train"][split.resample] for split in splits]
        return {
            "scheme": scheme,
            "folds": recipe.folds,
            "n_splits": len(splits),
            "n_realizations": max(len(split.by_realization) for split in splits),
            "n_train": round(float(np.mean(n_train))),
            "n_test": round(float(np.mean([split.n_test for split in splits]))),
            "n_tested": int(self._is_tested.sum()),
            "n_samples": store.n_samples,
            "n_subjects": subjects.count(self._is_tested),
            "subject_column": subjects.column,
        }

    def chance(self) -> Chance:
        """Return the test figures of always giving the commonest of the model's classes."""
        identity = self.setting.store.identity
        sizes = self.setting.class_sizes
        commonest = int(sizes[: identity.n_classes].argmax())
        balanced = 1 / np.count_nonzero(sizes) if sizes[commonest] else 0.0
        return {
            "label": identity.names[commonest],
            "accuracy": float(sizes[commonest] / sizes.sum()),
            "balanced_accuracy": float(balanced),
        }

    def worst_class(self) -> WorstClass | None:
        """Return the model's class with the lowest recall, or None if none of them was tested."""
        store = self.setting.store
        n_predictions = np.sum([pick.split.n_predictions for pick in self.picks], axis=0)
        tested = np.flatnonzero(n_predictions[: store.identity.n_classes])
        if not len(tested):
            return None
        hits = np.sum([pick.split.tally.class_hits[pick.method] for pick in self.picks], axis=0)
        recalls = (hits[tested] / n_predictions[tested]).round(12)
        worst = int(tested[recalls.argmin()])
        return {
            "label": store.identity.names[worst],
            "recall": rounded(recalls.min()),
            "n_tested": int(np.count_nonzero(store.labels()[self._is_tested] == worst)),
            "n_tied": int(np.count_nonzero(recalls == recalls.min())) - 1,
        }
