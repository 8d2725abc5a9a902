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
MAX_BUCKETS = 2048


@dataclass(frozen=True, eq=False)
class Independence:
    """The units and strata that all the settings with the same splits share.

    A unit is a set of samples that count as one in an interval: a group or, in a scene whose
    windows overlap, one class's pixels in a square.
    """

    store: RunStore
    setting_plan: SettingPlan
    metric: Metric

    @cached_property
    def units(self) -> Ints:
        """A number for each of the run's samples, which is shared within a unit."""
        distance = self._overlap_distance
        if not distance:
            return self.store.groups()
        sources = self.store.identity.sources
        labels = self.store.labels()
        units = np.empty(len(labels), dtype=np.int32)
        start = 0
        for role in ROLES:
            if role in sources:
                rows = slice(start, start + sources[role].n_rows)
                positions = self.setting_plan.positions[role].open(self.store)[:]
                units[rows] = start + square_units(positions, labels[rows], distance)
                start = rows.stop
        return units

    @property
    def _overlap_distance(self) -> int:
        """The distance in pixels within which samples are not independent, or 0 to use groups."""
        gap = self.setting_plan.split.recipe.gap
        if gap is not None or self.store.identity.grouped:
            return gap or 0
        views = self.setting_plan.views.values()
        sizes: list[int] = [view.identity["options"]["size"] for view in views if view.cubes]
        return max(sizes, default=1) - 1

    @cached_property
    def strata(self) -> Ints:
        """Each label's stratum. Only the balanced metric has more than one."""
        identity = self.store.identity
        if self.metric != "balanced":
            return np.zeros(len(identity.names), dtype=int)
        labels = self.store.labels()
        if "test" in identity.sources:
            groups = self.store.groups()
            start = len(labels) - identity.sources["test"].n_rows
            is_new = ~np.isin(groups[start:], groups[:start])
            labels = labels[start:][is_new] if is_new.any() else labels[start:]
        else:
            labels = labels[: identity.sources["train"].n_rows]
        return strata_of(np.bincount(labels, minlength=len(identity.names)))

    @property
    def n_strata(self) -> int:
        """The number of strata."""
        return int(self.strata.max()) + 1

    def buckets(self, splits: Iterable[SplitScores]) -> Ints:
        """Return each sample's bucket, by which the test outcomes of `splits` are summed.

        Each tested unit has a bucket of its own, up to MAX_BUCKETS. More units are dealt into that
        many buckets at random, which bounds the memory and leaves the variance unbiased.
        """
        is_tested = np.zeros(len(self.units), dtype=bool)
        for stored in splits:
            is_tested[self.units[stored.counted_rows]] = True
        count = int(is_tested.sum())
        buckets = np.zeros(len(self.units), dtype=np.int16)
        buckets[is_tested] = random_stream(0, "piles").permutation(count) % MAX_BUCKETS
        return buckets[self.units]

    def design(self, splits: Sequence[tuple[int, Floats]]) -> Design:
        """Return the design of `splits`, each given by its number and the weight of each label."""
        labels = self.store.labels()

        def test_samples() -> Iterator[WeightedSamples]:
            for resample, weights in splits:
                rows = SplitScores(self.store, self.setting_plan, resample).counted_rows
                tested = labels[rows]
                yield WeightedSamples(self.units[rows], weights[tested], self.strata[tested])

        resamples = [resample for resample, _ in splits]
        return Design.of(test_samples, self.trained(resamples), self.n_strata)

    def trained(self, resamples: Sequence[int]) -> Iterator[WeightedSamples] | None:
        """Return the training samples of each of `resamples`, or None if there is only one."""
        if len(resamples) == 1:
            return None
        labels = self.store.labels()
        key = self.setting_plan.split.key
        splits = (self.store.split(key, resample).rows("train") for resample in resamples)
        return (
            WeightedSamples(self.units[rows], sample_weights(labels[rows], self.metric))
            for rows in splits
        )
