"""The reducer's results by split, by setting and in all, and the choices that follow from them.

A method is a candidate or a combiner, and is known by its index in `SettingResult.methods`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.combine.base import Combiner
from crdask.combine.blend import Metric, balanced_over_splits
from crdask.combine.choosing import ValidationNoise, best_of, default_unless_beaten
from crdask.combine.design import Design, Outcomes, SizeResult
from crdask.combine.registry import default_combiner
from crdask.combine.uncertainty import Accuracy, Difference
from crdask.outputs.summary import SettingColumns
from crdask.pipeline.reduce.independence import Independence
from crdask.pipeline.reduce.tally import Tally
from crdask.pipeline.reduce.validation import METRICS, CompletedSplit, Fusion, RealizationResult
from crdask.store.run.choice import Reason, best_setting
from crdask.store.run.plan import CONDITIONS, SettingPlan
from crdask.store.run.split_scores import SplitScores
from crdask.store.run.store import RunStore

ALL_VIEWS = "all"


@dataclass(eq=False)
class SplitResult:
    """The results of one setting on one split.

    Attributes
    ----------
    fusions
        One for each of the split's `fusion_counts`.
    by_realization
        One result for each completed realization.
    tally
        The counts of the test samples. It is set only after every choice has been made.
    """

    completed: CompletedSplit
    fusions: list[Fusion]
    by_realization: list[RealizationResult]
    validation_noise: ValidationNoise
    tally: Tally = field(init=False)

    @property
    def resample(self) -> int:
        """The number of the split."""
        return self.completed.resample

    @property
    def realizations(self) -> list[int]:
        """The numbers of the completed realizations."""
        return list(self.completed.realizations)

    @property
    def metric_index(self) -> int:
        """The index of the run's metric in METRICS."""
        return METRICS.index(self.completed.metric)

    @cached_property
    def validation(self) -> Floats:
        """The validation accuracies by METRICS, as (n_realizations, n_methods, 2)."""
        return np.array([result.validation for result in self.by_realization])

    @property
    def test(self) -> Floats:
        """The test accuracies, as (n_realizations, n_methods, 3).

        The last axis has METRICS, and then this split's term in the balanced accuracy of all
        splits together.
        """
        # Blocks arrive in any order, and rounding hides what that does to the last digits.
        return self.tally.hits.round(12)

    @property
    def terms(self) -> Floats:
        """What averages over the splits to each of METRICS, as (n_realizations, n_methods, 2)."""
        return self.test[..., ::2]

    @property
    def stored(self) -> SplitScores:
        """A reader of the split's samples and scores in the store."""
        return SplitScores(self.completed.store.shared, self.completed.setting_plan, self.resample)

    @cached_property
    def test_sizes(self) -> Ints:
        """For each label, the number of test samples that the figures count."""
        stored = self.stored
        labels = stored.store.labels()[stored.counted_rows]
        return np.bincount(labels, minlength=len(stored.store.identity.names))

    @property
    def n_predictions(self) -> Ints:
        """For each true label, the number of one method's predictions over all realizations."""
        return self.test_sizes * len(self.by_realization)

    @property
    def n_test(self) -> int:
        """The number of test samples that the figures count."""
        return int(self.test_sizes.sum())

    @property
    def n_scored(self) -> int:
        """The number of all its test samples, with those that are not new to the model."""
        return self.completed.setting_plan.split.counts["test"][self.resample]


@dataclass(frozen=True)
class Pick:
    """A method on one split and, if a difference is wanted, the `rival` to subtract from it."""

    split: SplitResult
    method: int
    rival: int | None = None

    @property
    def best_phi(self) -> int:
        """The index, among the split's completed realizations, of the one that validates best."""
        return best_of(self.split.validation[:, self.method, self.split.metric_index])


def kappa_of(picks: Sequence[Pick]) -> float:
    """Return Cohen's kappa over all predictions of `picks`, or NaN if chance is always right."""
    sizes = np.sum([pick.split.n_predictions for pick in picks], axis=0)
    predicted = np.sum([pick.split.tally.times_predicted[pick.method] for pick in picks], axis=0)
    accuracy = sum(pick.split.tally.class_hits[pick.method].sum() for pick in picks) / sizes.sum()
    chance = predicted / sizes.sum() @ (sizes / sizes.sum())
    return round(float((accuracy - chance) / (1 - chance)), 12) if chance < 1 else np.nan


@dataclass(frozen=True, eq=False)
class SettingResult:
    """The results of one setting over its splits, and the method that it chooses."""

    store: RunStore
    splits: list[SplitResult]

    @property
    def setting_plan(self) -> SettingPlan:
        """The setting's plan, without any candidates that failed."""
        return self.splits[0].completed.setting_plan

    @property
    def metric(self) -> Metric:
        """The run's metric."""
        return self.splits[0].completed.metric

    @property
    def combiners(self) -> dict[str, Combiner]:
        """The combiners, by spelling."""
        return self.splits[0].completed.combiners

    @cached_property
    def methods(self) -> list[str]:
        """The spellings of the candidates, and then of the combiners."""
        return self.splits[0].completed.methods

    @cached_property
    def views(self) -> dict[str, str]:
        """The one view that each method uses, or ALL_VIEWS, by the method's spelling."""
        members = self.setting_plan.members
        views = {member.spelling: member.view for member in members}
        for name, combiner in self.combiners.items():
            view, *others = {members[index].view for index in combiner.chooses_from(members)}
            views[name] = ALL_VIEWS if others else view
        return views

    @cached_property
    def columns(self) -> SettingColumns:
        """The setting as the tables show it."""
        return self.setting_plan.columns(self.store.identity.sources["train"].n_features)

    @property
    def condition(self) -> SettingColumns:
        """The columns across which settings do not compete."""
        return {key: value for key, value in self.columns.items() if key in CONDITIONS}

    @cached_property
    def validation(self) -> Floats:
        """Each method's mean in the run's metric, which is NaN if no split could validate."""
        means = np.array(
            [split.validation[..., split.metric_index].mean(axis=0) for split in self.splits]
        )
        measured = means[~np.isnan(means[:, 0])]
        return np.asarray(measured.mean(axis=0) if len(measured) else means[0])

    @cached_property
    def candidates(self) -> list[int]:
        """The candidates that are not baselines."""
        planned = self.setting_plan.candidates
        return [index for index, candidate in enumerate(planned) if candidate.blended]

    @property
    def best_candidate(self) -> int:
        """The one of `candidates` that validates best."""
        return best_of(self.validation, self.candidates)

    @cached_property
    def eligible(self) -> list[int]:
        """The methods that may be chosen: all but the baselines and their tuned rows."""
        members = self.setting_plan.members
        combiners = [
            index
            for index, combiner in enumerate(self.combiners.values(), len(members))
            if set(combiner.chooses_from(members)) <= set(self.candidates)
        ]
        return self.candidates + combiners

    @property
    def kinds(self) -> list[str]:
        """Whether each method is a "candidate", a "combiner" or a "baseline"."""
        kinds = ["baseline" for _ in self.methods]
        for method in self.eligible:
            kinds[method] = "candidate" if method in self.candidates else "combiner"
        return kinds

    @cached_property
    def default(self) -> int:
        """The default combiner or, if none can weigh these candidates, the best of them."""
        names = [self.methods[method] for method in self.eligible[len(self.candidates) :]]
        default = default_combiner({name: self.combiners[name] for name in names})
        return self.best_candidate if default is None else self.methods.index(default)

    @cached_property
    def choice(self) -> int:
        """The chosen method: the default, unless another beats it in validation."""
        noise = [split.validation_noise for split in self.splits]
        return default_unless_beaten(self.default, self.eligible, self.validation, noise)

    @property
    def reason(self) -> Reason:
        """Why the method was chosen: by a fixed rule, as the default combiner, or by validation."""
        if np.isnan(self.validation[self.choice]):
            return "rule"
        by_default = self.choice == self.default and self.default not in self.candidates
        return "default" if by_default else "validation"

    @cached_property
    def best_phi(self) -> list[int]:
        """For each method, the number of the Φ that validates best on average over the splits."""
        totals = np.zeros((self.setting_plan.n_realizations, len(self.methods)))
        counts = np.zeros((self.setting_plan.n_realizations, 1))
        for split in self.splits:
            totals[split.realizations] += np.nan_to_num(split.validation[..., split.metric_index])
            counts[split.realizations] += 1
        available = self.splits[0].realizations
        return [best_of(means, available) for means in (totals / np.maximum(counts, 1)).T]

    @cached_property
    def class_sizes(self) -> Ints:
        """How many predictions were made for each true label, over splits and realizations."""
        return np.asarray(np.sum([split.n_predictions for split in self.splits], axis=0))

    @cached_property
    def class_hits(self) -> Floats:
        """How many of the predictions in `class_sizes` were right, as (n_methods, n_labels)."""
        return np.asarray(np.sum([split.tally.class_hits for split in self.splits], axis=0))

    @cached_property
    def label_weights(self) -> Floats:
        """One test sample's weight in the balanced accuracy, as (n_splits, n_labels)."""
        return balanced_over_splits(np.array([split.test_sizes for split in self.splits]))

    @cached_property
    def _total_weights(self) -> Floats:
        """The total weight of each split's test samples in the run's metric. Their mean is 1."""
        totals = (self.label_weights * [split.test_sizes for split in self.splits]).sum(axis=1)
        return np.where(self.metric == "balanced", totals.round(12), 1)

    def levelled(self, terms: Floats) -> Floats:
        """Return (n_splits, n) `terms` with the same mean, as if each split had the same weight.

        Under the balanced metric, a split that lacks a class has less total weight. Left as it
        is, that difference would count as spread between the splits.
        """
        return terms + np.outer(1 - self._total_weights, np.nanmean(terms, axis=0))

    @property
    def confusion(self) -> Ints:
        """The chosen method's (n_labels, n_classes) confusion matrix, in a headline's setting."""
        return np.asarray(np.sum([split.tally.confusion for split in self.splits], axis=0))

    @property
    def independence(self) -> Independence:
        """Which of the run's samples are independent of each other in this setting."""
        return Independence(self.store, self.setting_plan, self.metric)

    @cached_property
    def design(self) -> Design:
        """How much independent evidence the splits hold."""
        weights = self.label_weights
        if self.metric != "balanced":
            weights = np.ones(weights.shape) / [[split.n_test] for split in self.splits]
        resamples = [split.resample for split in self.splits]
        return self.independence.design(list(zip(resamples, weights, strict=True)))

    def picks(self, method: int, rival: int | None = None) -> list[Pick]:
        """Return the same `method`, and the same `rival` if any, on every split."""
        return [Pick(split, method, rival) for split in self.splits]

    def accuracy(self, picks: Sequence[Pick]) -> Accuracy:
        """Return the mean test figure of `picks`, one from each split. Rivals play no part."""
        return self.design.accuracy(*self._draws([replace(pick, rival=None) for pick in picks]))

    def difference(self, picks: Sequence[Pick]) -> Difference:
        """Return the mean lead in test of `picks`, one from each split, over their rivals."""
        return self.design.difference(*self._draws(picks))

    def size_result(self, picks: Sequence[Pick]) -> SizeResult:
        """Return the test figures of `picks`, to be compared with those of another size."""
        return SizeResult(self.design, *self._draws([replace(pick, rival=None) for pick in picks]))

    def _draws(self, picks: Sequence[Pick]) -> tuple[Floats, list[Outcomes]]:
        """Return the picks' figures by split and realization, and the outcomes behind them."""
        n_realizations = max(pick.split.completed.setting_plan.n_realizations for pick in picks)
        table = np.full((len(picks), n_realizations), np.nan)
        for row, pick in zip(table, picks, strict=True):
            terms = pick.split.terms[..., pick.split.metric_index]
            of_rival = 0 if pick.rival is None else terms[:, pick.rival]
            row[pick.split.realizations] = terms[:, pick.method] - of_rival
        outcomes = [pick.split.tally.outcomes.of_method(pick.method, pick.rival) for pick in picks]
        return self.levelled(table[:, ~np.isnan(table).all(axis=0)]), outcomes


@dataclass(frozen=True, eq=False)
class Reduction:
    """The results of several settings, and the choice among them."""

    store: RunStore
    metric: Metric
    settings: list[SettingResult]

    @cached_property
    def chosen(self) -> SettingResult:
        """The setting that `best_setting` picks, by the validation figures of their choices."""
        plans = [setting.setting_plan for setting in self.settings]
        figures = [float(setting.validation[setting.choice]) for setting in self.settings]
        return self.settings[best_setting(plans, figures)]

    @cached_property
    def conditions(self) -> list["Reduction"]:
        """The groups of settings that compete: those of one training size, noise, bits, holdout."""
        groups: dict[str, list[SettingResult]] = {}
        for setting in self.settings:
            groups.setdefault(repr(setting.condition), []).append(setting)
        return [replace(self, settings=settings) for settings in groups.values()]

    @property
    def chosen_condition(self) -> "Reduction":
        """The one of `conditions` that holds the chosen setting."""
        return next(condition for condition in self.conditions if self.chosen in condition.settings)

    @cached_property
    def choices_by_split(self) -> list[Pick]:
        """What each split's own validation chooses, with the best single candidate as its rival.

        One split's validation samples may be another's test samples, so a choice made over all
        splits has seen test labels. These choices have not.
        """
        by_resample: dict[int, list[SettingResult]] = {}
        for setting in self.settings:
            for split in setting.splits:
                alone = SettingResult(self.store, [split])
                by_resample.setdefault(split.resample, []).append(alone)
        picks = []
        for split in self.chosen.splits:
            best = replace(self, settings=by_resample[split.resample]).chosen
            picks.append(Pick(best.splits[0], best.choice, best.best_candidate))
        return picks
