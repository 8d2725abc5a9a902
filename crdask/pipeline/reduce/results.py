"""What the reducer found, by split, by setting and in all; and what it chooses from that."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.combine.blend import Metric, balanced_over_splits
from crdask.combine.choosing import ValidationNoise, best_of, default_unless_beaten
from crdask.combine.design import Design, Outcomes
from crdask.combine.registry import default_combiner
from crdask.combine.uncertainty import Accuracy, Difference
from crdask.pipeline.reduce.independence import Independence
from crdask.pipeline.reduce.tally import Tally
from crdask.pipeline.reduce.validation import METRICS, CompletedSplit, Fusion, Validated
from crdask.store.run.choice import Reason, best_setting
from crdask.store.run.plan import CONDITIONS, SettingPlan
from crdask.store.run.split_scores import SplitScores
from crdask.store.run.store import RunStore

ALL_VIEWS = "all"


@dataclass(eq=False)
class SplitResult:
    """All that is known of one setting on one split.

    validated : one for each finished realization.
    """

    finished: CompletedSplit
    fusions: list[Fusion]
    validated: list[Validated]
    validation_noise: ValidationNoise
    tally: Tally = field(init=False)

    @property
    def aim(self) -> int:
        return METRICS.index(self.finished.metric)

    @cached_property
    def validation(self) -> Floats:
        """(n_realizations, n_methods, 2)"""
        return np.array([each.validation for each in self.validated])

    @property
    def test(self) -> Floats:
        """(n_realizations, n_methods, 3): by METRICS, and its term in the mean balanced one."""
        # Blocks arrive in any order, and rounding hides what that does to the last digits.
        return self.tally.hits.round(12)

    @property
    def terms(self) -> Floats:
        """(n_realizations, n_methods, 2): what averages over the splits to each of METRICS."""
        return self.test[..., ::2]

    @property
    def stored(self) -> SplitScores:
        return SplitScores(
            self.finished.store.shared, self.finished.setting_plan, self.finished.resample
        )

    @cached_property
    def test_sizes(self) -> Ints:
        """How many of the test samples that the figures count have each label."""
        stored = self.stored
        labels = stored.store.labels()[stored.counted_rows]
        return np.bincount(labels, minlength=len(stored.store.identity.names))

    @property
    def n_test(self) -> int:
        """The number of test samples that the figures count."""
        return int(self.test_sizes.sum())

    @property
    def n_scored(self) -> int:
        """The number of all its test samples, with those that are not new to the model."""
        return self.finished.setting_plan.split.counts["test"][self.finished.resample]


@dataclass(frozen=True)
class Pick:
    """A method on one split, less `rival` if a difference is meant."""

    split: SplitResult
    method: int
    rival: int | None = None

    @property
    def best_phi(self) -> int:
        """The place, among the split's finished realizations, of the one that validates best."""
        return best_of(self.split.validation[:, self.method, self.split.aim])


def kappa_of(picks: Sequence[Pick]) -> float:
    """Cohen's, over all their predictions together; NaN if chance is always right."""
    sizes = np.sum([p.split.test_sizes * len(p.split.validated) for p in picks], axis=0)
    called = np.sum([p.split.tally.called[p.method] for p in picks], axis=0)
    right = sum(p.split.tally.class_hits[p.method].sum() for p in picks) / sizes.sum()
    chance = called / sizes.sum() @ (sizes / sizes.sum())
    return round(float((right - chance) / (1 - chance)), 12) if chance < 1 else np.nan


@dataclass(frozen=True, eq=False)
class SettingResult:
    """One setting, over its splits. Methods are known by their places in `methods`."""

    store: RunStore
    splits: list[SplitResult]

    @property
    def setting_plan(self) -> SettingPlan:
        return self.splits[0].finished.setting_plan

    @cached_property
    def methods(self) -> list[str]:
        return self.splits[0].finished.methods

    @cached_property
    def views(self) -> dict[str, str]:
        """By method, the one view that it keeps to, or ALL_VIEWS."""
        members, combiners = self.setting_plan.members, self.splits[0].finished.combiners
        found = {member.spelling: member.view for member in members}
        for name, combiner in combiners.items():
            view, *others = {members[place].view for place in combiner.chooses_from(members)}
            found[name] = ALL_VIEWS if others else view
        return found

    @cached_property
    def columns(self) -> dict[str, object]:
        return self.setting_plan.columns(self.store.identity.sources["train"].n_features)

    @property
    def condition(self) -> dict[str, object]:
        return {key: value for key, value in self.columns.items() if key in CONDITIONS}

    @cached_property
    def validation(self) -> Floats:
        """Each method's mean, by the run's metric; NaN if no split could validate."""
        means = np.array([s.validation[..., s.aim].mean(axis=0) for s in self.splits])
        known = means[~np.isnan(means[:, 0])]
        return np.asarray(known.mean(axis=0) if len(known) else means[0])

    @cached_property
    def candidates(self) -> list[int]:
        return [place for place, entry in enumerate(self.setting_plan.candidates) if entry.blended]

    @property
    def best_candidate(self) -> int:
        return best_of(self.validation, self.candidates)

    @cached_property
    def eligible(self) -> list[int]:
        """The methods that may be chosen: all but the baselines and their tuned rows."""
        members, combiners = self.setting_plan.members, self.splits[0].finished.combiners.values()
        own = [
            len(members) + place
            for place, combiner in enumerate(combiners)
            if set(combiner.chooses_from(members)) <= set(self.candidates)
        ]
        return self.candidates + own

    @property
    def kinds(self) -> list[str]:
        """Whether each method is a candidate, a combiner or a baseline."""
        places, n_entries = range(len(self.methods)), len(self.setting_plan.candidates)
        kinds = ["candidate" if place < n_entries else "combiner" for place in places]
        return [kinds[place] if place in self.eligible else "baseline" for place in places]

    @cached_property
    def default(self) -> int:
        """The default combiner or, if none can weigh these candidates, the best of them."""
        combiners, names = self.splits[0].finished.combiners, self.methods
        own = [names[place] for place in self.eligible[len(self.candidates) :]]
        name = default_combiner({name: combiners[name] for name in own})
        return self.best_candidate if name is None else names.index(name)

    @cached_property
    def choice(self) -> int:
        """The default method, unless another beats it in validation."""
        noise = [split.validation_noise for split in self.splits]
        return default_unless_beaten(self.default, self.eligible, self.validation, noise)

    @property
    def reason(self) -> Reason:
        if np.isnan(self.validation[self.choice]):
            return "rule"
        by_default = self.choice == self.default and self.default not in self.candidates
        return "default" if by_default else "validation"

    @cached_property
    def best_phi(self) -> list[int]:
        """For each method, the Φ that validates best, on average over the splits."""
        totals = np.zeros((self.setting_plan.n_realizations, len(self.methods)))
        counts = np.zeros((self.setting_plan.n_realizations, 1))
        for split in self.splits:
            totals[list(split.finished.realizations)] += np.nan_to_num(
                split.validation[..., split.aim]
            )
            counts[list(split.finished.realizations)] += 1
        finished = self.splits[0].finished.realizations
        return [best_of(means, finished) for means in (totals / np.maximum(counts, 1)).T]

    @cached_property
    def class_sizes(self) -> Ints:
        """How many predictions were made for each true label, over splits and realizations."""
        sizes = [split.test_sizes * len(split.validated) for split in self.splits]
        return np.asarray(np.sum(sizes, axis=0))

    @cached_property
    def class_hits(self) -> Floats:
        """(n_methods, n_labels): how many of those predictions were right."""
        return np.asarray(np.sum([split.tally.class_hits for split in self.splits], axis=0))

    @cached_property
    def label_weights(self) -> Floats:
        """(n_splits, n_labels): one test sample's weight in the balanced accuracy."""
        return balanced_over_splits(np.array([split.test_sizes for split in self.splits]))

    @cached_property
    def _total_weights(self) -> Floats:
        """Of each split's test samples, under the run's metric. Their mean is 1."""
        totals = (self.label_weights * [split.test_sizes for split in self.splits]).sum(axis=1)
        return np.where(self.splits[0].finished.metric == "balanced", totals.round(12), 1)

    def levelled(self, terms: Floats) -> Floats:
        """(n_splits, n) terms with the same mean, whose spread owes nothing to those totals."""
        return terms + np.outer(1 - self._total_weights, np.nanmean(terms, axis=0))

    @property
    def confusion(self) -> Ints:
        """(n_labels, n_classes), of the method chosen; tallied only for a headline."""
        return np.asarray(np.sum([split.tally.confusion for split in self.splits], axis=0))

    @property
    def independence(self) -> Independence:
        return Independence(self.store, self.setting_plan, self.splits[0].finished.metric)

    @cached_property
    def design(self) -> Design:
        """How much independent evidence its splits hold."""
        weights = self.label_weights
        if self.splits[0].finished.metric != "balanced":
            weights = np.ones(weights.shape) / [[split.n_test] for split in self.splits]
        resamples = [split.finished.resample for split in self.splits]
        return self.independence.design(list(zip(resamples, weights, strict=True)))

    def accuracy(self, picks: Sequence[Pick]) -> Accuracy:
        """The mean test figure of one pick from each split. Their rivals play no part."""
        return self.design.accuracy(*self._draws([replace(pick, rival=None) for pick in picks]))

    def difference(self, picks: Sequence[Pick]) -> Difference:
        """The mean lead in the test figure of one pick from each split over its rival."""
        return self.design.difference(*self._draws(picks))

    def _draws(self, picks: Sequence[Pick]) -> tuple[Floats, list[Outcomes]]:
        """Return the picks' figures by split and realization, and the outcomes behind them."""
        width = max(pick.split.finished.setting_plan.n_realizations for pick in picks)
        table = np.full((len(picks), width), np.nan)
        for row, pick in zip(table, picks, strict=True):
            terms = pick.split.terms[..., pick.split.aim]
            against = 0 if pick.rival is None else terms[:, pick.rival]
            row[list(pick.split.finished.realizations)] = terms[:, pick.method] - against
        outcomes = [each.split.tally.outcomes.of_method(each.method, each.rival) for each in picks]
        return self.levelled(table[:, ~np.isnan(table).all(axis=0)]), outcomes

    def picks(self, method: int, rival: int | None = None) -> list[Pick]:
        return [Pick(split, method, rival) for split in self.splits]


@dataclass(frozen=True, eq=False)
class Reduction:
    store: RunStore
    metric: Metric
    settings: list[SettingResult]

    @cached_property
    def chosen(self) -> SettingResult:
        figures = [float(each.validation[each.choice]) for each in self.settings]
        return self.settings[best_setting([each.setting_plan for each in self.settings], figures)]

    @cached_property
    def conditions(self) -> list["Reduction"]:
        """Settings compete only within one training size, noise, bits and holdout."""
        found: dict[str, list[SettingResult]] = {}
        for setting in self.settings:
            found.setdefault(repr(setting.condition), []).append(setting)
        return [Reduction(self.store, self.metric, settings) for settings in found.values()]

    @cached_property
    def own_choices(self) -> list[Pick]:
        """What each split's own validation chooses, with the best single candidate as its rival.

        One split's validation samples may be another's test samples, so a choice made over all
        splits has seen test labels. These have not.
        """
        alone: dict[int, list[SettingResult]] = {}
        for split in (split for setting in self.settings for split in setting.splits):
            alone.setdefault(split.finished.resample, []).append(SettingResult(self.store, [split]))
        best = (
            Reduction(self.store, self.metric, alone[split.finished.resample]).chosen
            for split in self.chosen.splits
        )
        return [Pick(each.splits[0], each.choice, each.best_candidate) for each in best]

    @property
    def chosen_condition(self) -> "Reduction":
        return next(each for each in self.conditions if self.chosen in each.settings)
