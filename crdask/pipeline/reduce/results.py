"""Running the reducer's two halves on Dask, and holding what they found."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.combine.blend import Metric
from crdask.combine.uncertainty import Estimate, unit_covariance
from crdask.pipeline.execution.engine import Engine
from crdask.pipeline.reduce.tally import Exam, Tally, sit
from crdask.pipeline.reduce.validation import (
    METRICS,
    Fusion,
    Lesson,
    Topic,
    best_of,
    learn_fusions,
    learn_pooled,
    learn_realization,
)
from crdask.store.plan import Cell
from crdask.store.run import RunStore


@dataclass(eq=False)
class Outcome:
    """All that is known of one setting on one split."""

    topic: Topic
    fusions: list[Fusion]
    lessons: list[Lesson] = field(default_factory=list)
    tally: Tally = field(init=False)

    @property
    def aim(self) -> int:
        return METRICS.index(self.topic.metric)

    @cached_property
    def validation(self) -> Floats:
        """(n_realizations, n_methods, 2)"""
        return np.array([lesson.validation for lesson in self.lessons])

    @property
    def test(self) -> Floats:
        # Blocks arrive in any order, and rounding hides what that does to the last digits.
        return self.tally.hits.round(12)

    def test_rows(self) -> Ints:
        topic = self.topic
        return topic.ticket.store.split(topic.cell.split.key, topic.resample).rows("test")

    def covariance(self, grouped: bool) -> Floats:
        """Of one test unit's outcome under each method."""
        units, means = self.tally.units, self.test[..., self.aim].mean(axis=0)
        if grouped:
            return unit_covariance(units.T @ units, means, len(units))
        return unit_covariance(
            units, means, self.topic.cell.split.counts["test"][self.topic.resample]
        )


@dataclass(frozen=True)
class Pick:
    """A method in one outcome, less `rival` if a difference is meant."""

    outcome: Outcome
    method: int
    rival: int | None = None


@dataclass(frozen=True, eq=False)
class Group:
    """One setting, over its splits."""

    store: RunStore
    outcomes: list[Outcome]

    @property
    def cell(self) -> Cell:
        return self.outcomes[0].topic.cell

    @property
    def methods(self) -> list[str]:
        return self.outcomes[0].topic.methods

    @cached_property
    def columns(self) -> dict[str, object]:
        return self.cell.columns(self.store.identity.sources["train"].n_features)

    @cached_property
    def validation(self) -> Floats:
        """Each method's mean, by the run's metric."""
        return np.asarray(
            np.mean([o.validation[..., o.aim].mean(axis=0) for o in self.outcomes], axis=0)
        )

    @cached_property
    def candidates(self) -> list[int]:
        return [place for place, entry in enumerate(self.cell.entries) if entry.blended]

    @cached_property
    def eligible(self) -> list[int]:
        """The methods that validation may choose: all but the baselines and their tuned rows."""
        members, combiners = self.cell.members, self.outcomes[0].topic.combiners.values()
        own = [
            len(members) + place
            for place, combiner in enumerate(combiners)
            if set(combiner.chooses_from(members)) <= set(self.candidates)
        ]
        return self.candidates + own

    @property
    def choice(self) -> int:
        return best_of(self.validation, self.eligible)

    @cached_property
    def class_sizes(self) -> Ints:
        """How many predictions were made for each true label, over splits and realizations."""
        labels, n_labels = self.store.labels(), len(self.store.identity.names)
        sizes = [
            np.bincount(labels[o.test_rows()], minlength=n_labels) * len(o.lessons)
            for o in self.outcomes
        ]
        return np.asarray(np.sum(sizes, axis=0))

    @cached_property
    def n_units(self) -> int:
        """How many distinct samples, or groups, its splits test on."""
        tested = np.zeros(self.store.n_samples, dtype=bool)
        units = self.store.units() if self.store.identity.grouped else np.arange(len(tested))
        for outcome in self.outcomes:
            tested[units[outcome.test_rows()]] = True
        return int(tested.sum())

    def estimate(self, picks: Sequence[Pick]) -> Estimate:
        """The mean test figure of one pick from each split."""
        table = np.full(
            (len(picks), max(p.outcome.topic.cell.n_realizations for p in picks)), np.nan
        )
        variances = []
        for row, pick in zip(table, picks, strict=True):
            outcome = pick.outcome
            contrast = np.zeros(len(outcome.topic.methods))
            contrast[pick.method] += 1
            if pick.rival is not None:
                contrast[pick.rival] -= 1
            row[list(outcome.topic.realizations)] = outcome.test[..., outcome.aim] @ contrast
            variances.append(contrast @ outcome.covariance(self.store.identity.grouped) @ contrast)
        drawn = table[:, ~np.isnan(table).all(axis=0)]
        return Estimate.of(drawn, max(float(np.mean(variances)), 0.0), self.n_units)

    def estimate_of(self, method: int, rival: int | None = None) -> Estimate:
        return self.estimate([Pick(outcome, method, rival) for outcome in self.outcomes])


@dataclass(frozen=True, eq=False)
class Reduction:
    store: RunStore
    metric: Metric
    groups: list[Group]

    @cached_property
    def chosen(self) -> Group:
        """The setting whose best method validates best; in a tie, the fewest measurements."""
        ranked = sorted(self.groups, key=lambda group: group.cell.setting.dim or np.inf)
        return ranked[best_of(np.array([group.validation[group.choice] for group in ranked]))]

    def own_choices(self) -> Iterator[Pick]:
        """What each split's own validation chooses, with the best single candidate as its rival.

        One split's validation samples may be another's test samples, so a choice made over all
        splits has seen test labels. These have not.
        """
        for resample in (outcome.topic.resample for outcome in self.chosen.outcomes):
            alone = [
                Group(self.store, [outcome])
                for group in self.groups
                for outcome in group.outcomes
                if outcome.topic.resample == resample
            ]
            best = Reduction(self.store, self.metric, alone).chosen
            yield Pick(best.outcomes[0], best.choice, best_of(best.validation, best.candidates))


def reduce_topics(store: RunStore, topics: Sequence[Sequence[Topic]], engine: Engine) -> Reduction:
    """`topics` has a list for each setting. Every choice is made before a test score is read."""
    flat = [topic for setting in topics for topic in setting]
    across = [partial(learn, topic) for topic in flat for learn in (learn_pooled, learn_fusions)]
    found: list[Any] = engine.map(operator.call, across)
    outcomes = {
        topic: Outcome(topic, fusions) for topic, fusions in zip(flat, found[1::2], strict=True)
    }
    singles = [
        (replace(topic, realizations=(number,)), pooled, number == topic.realizations[0])
        for topic, pooled in zip(flat, found[::2], strict=True)
        for number in topic.realizations
    ]
    lessons = iter(engine.map(learn_realization, singles))
    for topic in flat:
        outcomes[topic].lessons = [next(lessons) for _ in topic.realizations]
    groups = [Group(store, [outcomes[topic] for topic in setting]) for setting in topics]
    reduction = Reduction(store, flat[0].metric, groups)

    def take(exam: Exam, tally: Tally) -> None:
        outcome = outcomes[exam.topic]
        if hasattr(outcome, "tally"):
            outcome.tally += tally
        else:
            outcome.tally = tally

    engine.each(sit, _exams(reduction), take)
    return reduction


def _exams(reduction: Reduction) -> Iterator[Exam]:
    for group in reduction.groups:
        confused = group.choice if group is reduction.chosen else None
        for outcome in group.outcomes:
            topic, blends = outcome.topic, [lesson.blends for lesson in outcome.lessons]
            fusions = {fusion.count: fusion.blends for fusion in outcome.fusions}
            for block in range(len(topic.cell.split.blocks("test", topic.resample))):
                yield Exam(topic, block, blends, fusions, confused)
