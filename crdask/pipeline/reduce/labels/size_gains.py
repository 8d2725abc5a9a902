"""The paired gain from each training size to the next."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from crdask.arrays import Floats
from crdask.combine.design import SizeResult, gain_between
from crdask.outputs.summary import SizeFigures, SizeGain, rounded
from crdask.pipeline.reduce.results import Reduction, SettingResult


def size_gains(reduction: Reduction) -> Iterator[SizeGain]:
    """Yield the gains between those conditions of a `reduction` that differ only in their size."""
    series: dict[str, list[Reduction]] = {}
    for condition in reduction.conditions:
        series.setdefault(repr(_apart_from_size(condition)), []).append(condition)
    for conditions in series.values():
        conditions.sort(key=lambda each: each.chosen.setting_plan.split.counts["train"][0])
        for smaller, larger in pairwise(conditions):
            # Sizes are nested within a split, but may have been given different numbers of splits.
            if resamples := sorted(_resamples(smaller) & _resamples(larger)):
                yield _gain(smaller, larger, resamples)


def _apart_from_size(condition: Reduction) -> dict[str, object]:
    return {key: value for key, value in condition.chosen.condition.items() if key != "train_size"}


def _resamples(condition: Reduction) -> set[int]:
    return {split.resample for split in condition.chosen.splits}


def _gain(smaller: Reduction, larger: Reduction, resamples: Sequence[int]) -> SizeGain:
    before, after = (_result(condition, resamples) for condition in (smaller, larger))
    gain = gain_between(before, after)
    return {
        "condition": _apart_from_size(larger),
        "smaller": _figures(smaller, before.table, resamples),
        "larger": _figures(larger, after.table, resamples),
        "n_splits": len(resamples),
        "training_varies": bool(before.design.training_varies),
        "mean": rounded(gain.mean),
        "interval": [rounded(end) for end in gain.interval()],
        "p_value": rounded(gain.p_value()),
    }


def _result(condition: Reduction, resamples: Sequence[int]) -> SizeResult:
    """Return the test figures of these splits, each of which chose its own model."""
    picks = [pick for pick in condition.choices_by_split if pick.split.resample in resamples]
    splits = [split for split in condition.chosen.splits if split.resample in resamples]
    return SettingResult(condition.store, splits).size_result(picks)


def _figures(condition: Reduction, table: Floats, resamples: Sequence[int]) -> SizeFigures:
    setting = condition.chosen
    counts = setting.setting_plan.split.counts["train"]
    return {
        "train_size": setting.columns["train_size"],
        "n_train": round(np.mean([counts[resample] for resample in resamples])),
        "test": rounded(np.nanmean(table, axis=1).mean()),
    }
