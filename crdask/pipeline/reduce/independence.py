"""Which of a run's samples are independent of each other, and how much its splits are worth."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.combine.blend import Metric, sample_weights
from crdask.combine.design import Design, WeightedSamples, strata_of
from crdask.data.random_streams import random_stream
from crdask.splitting.sample_index import ROLES
from crdask.splitting.squares import square_units
from crdask.store.run.plan import SettingPlan
from crdask.store.run.split_scores import SplitScores
from crdask.store.run.store import RunStore

# The most sums that a split keeps for each method, whatever the number of its test samples.
MOST_PILES = 2048


@dataclass(frozen=True, eq=False)
class Independence:
    """The units and strata that all the settings of one split recipe share.

    A unit is a set of samples that count as one in an interval: a group or, in a scene whose
    windows overlap, one class's pixels in a square.
    """

    store: RunStore
    setting_plan: SettingPlan
    metric: Metric

    @cached_property
    def units(self) -> Ints:
        """A number for each of the run's samples, which is shared within a unit."""
        identity, gap = self.store.identity, self.setting_plan.split.recipe.gap
        if gap is None and not identity.grouped:
            sizes = [
                view.identity["options"]["size"]
                for view in self.setting_plan.views.values()
                if view.cubes
            ]
            gap = max(sizes, default=1) - 1
        if not gap:
            return self.store.groups()
        labels, start = self.store.labels(), 0
        units = np.empty(len(labels), dtype=np.int32)
        for role in filter(identity.sources.__contains__, ROLES):
            rows = slice(start, start + identity.sources[role].n_rows)
            places = self.setting_plan.positions[role].open(self.store)[:]
            units[rows] = start + square_units(places, labels[rows], gap)
            start = rows.stop
        return units

    @cached_property
    def strata(self) -> Ints:
        """Each label's stratum. Only the balanced metric has more than one."""
        identity = self.store.identity
        if self.metric != "balanced":
            return np.zeros(len(identity.names), dtype=int)
        labels = self.store.labels()
        if "test" in identity.sources:
            groups, start = self.store.groups(), len(labels) - identity.sources["test"].n_rows
            is_new = ~np.isin(groups[start:], groups[:start])
            labels = labels[start:][is_new] if is_new.any() else labels[start:]
        else:
            labels = labels[: identity.sources["train"].n_rows]
        return strata_of(np.bincount(labels, minlength=len(identity.names)))

    @property
    def n_strata(self) -> int:
        """The number of strata."""
        return int(self.strata.max()) + 1

    def piles(self, splits: Iterable[SplitScores]) -> Ints:
        """Return each sample's pile, by which the test outcomes of these splits are summed.

        Each tested unit is a pile of its own, up to MOST_PILES. More units are dealt into that
        many piles at random, which bounds the memory and leaves the variance unbiased.
        """
        is_tested = np.zeros(len(self.units), dtype=bool)
        for stored in splits:
            is_tested[self.units[stored.counted_rows]] = True
        count = int(is_tested.sum())
        piles = np.zeros(len(self.units), dtype=np.int16)
        piles[is_tested] = random_stream(0, "piles").permutation(count) % MOST_PILES
        return piles[self.units]

    def design(self, splits: Sequence[tuple[int, Floats]]) -> Design:
        """Measure the splits, each given by its number and the weight of each label's samples."""
        labels = self.store.labels()

        def tested() -> Iterator[WeightedSamples]:
            for resample, weights in splits:
                rows = SplitScores(self.store, self.setting_plan, resample).counted_rows
                own = labels[rows]
                yield WeightedSamples(self.units[rows], weights[own], self.strata[own])

        return Design.of(tested, self.trained([resample for resample, _ in splits]), self.n_strata)

    def trained(self, resamples: Sequence[int]) -> Iterator[WeightedSamples] | None:
        """Return the training samples of these splits, or None if there is only one split."""
        if len(resamples) == 1:
            return None
        labels = self.store.labels()
        splits = (
            self.store.split(self.setting_plan.split.key, each).rows("train") for each in resamples
        )
        return (
            WeightedSamples(self.units[rows], sample_weights(labels[rows], self.metric))
            for rows in splits
        )
