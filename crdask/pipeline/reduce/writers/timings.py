"""Each method's time for a fit and for a query, from the costs that the sweeps have stored."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from crdask.outputs.settings import setting_order
from crdask.outputs.summary import CandidateCost
from crdask.pipeline.block_status import read_history
from crdask.pipeline.reduce.results import Reduction, SettingResult
from crdask.store.run.costs import Cost, joint_seconds

DIGITS = 4  # significant ones

Costs = list[Cost | None]  # by candidate, with None for one that was not timed


def _costs_by_setting(reduction: Reduction) -> Iterator[tuple[SettingResult, Costs]]:
    """Yield the settings in numerical order, each with its candidates' costs."""
    records = read_history(reduction.store)["costs"]
    for setting in sorted(reduction.settings, key=lambda setting: setting_order(setting.columns)):
        paths = [array.path for array in setting.setting_plan.arrays(reduction.store, "test")]
        yield setting, [Cost.from_record(records[p]) if p in records else None for p in paths]


def _together(costs: Costs, candidates: Iterable[int]) -> tuple[float, float]:
    """Return the seconds of a fit and of a query of some candidates, or NaN if any is unknown."""
    wanted = [costs[index] for index in candidates]
    known = [cost for cost in wanted if cost is not None]
    if len(known) < len(wanted):
        return np.nan, np.nan
    return joint_seconds(cost.fit for cost in known), joint_seconds(cost.query for cost in known)


def _seconds(setting: SettingResult, costs: Costs) -> Iterator[tuple[float, float]]:
    """Yield each method's seconds for a fit and for a query.

    A combiner fits all the candidates that it chooses from, and asks those that it gives weight.
    """
    for index in range(len(costs)):
        yield _together(costs, [index])
    members = setting.setting_plan.members
    draws = [result for split in setting.splits for result in split.by_realization]
    for index, combiner in enumerate(setting.combiners.values()):
        fit, _ = _together(costs, combiner.chooses_from(members))
        is_used = [draw.blends[index].is_used for draw in draws]
        patterns, n_draws = np.unique(is_used, axis=0, return_counts=True)
        queries = [_together(costs, np.flatnonzero(pattern))[1] for pattern in patterns]
        yield fit, float(np.average(queries, weights=n_draws))


def _rounded(value: float) -> float:
    return float(f"{value:.{DIGITS}g}")


def timings_table(reduction: Reduction) -> pd.DataFrame:
    """Return `timings.csv`, with a row for each setting and method of `reduction`."""
    rows = []
    for setting, costs in _costs_by_setting(reduction):
        seconds = _seconds(setting, costs)
        for method, kind, (fit, query) in zip(setting.methods, setting.kinds, seconds, strict=True):
            figures = {"fit_seconds": _rounded(fit), "query_ms": _rounded(1000 * query)}
            view = setting.views[method]
            rows.append(
                {**setting.columns, "method": method, "kind": kind, **figures, "view": view}
            )
    return pd.DataFrame(rows)


def candidate_costs(reduction: Reduction) -> Iterator[CandidateCost]:
    """Yield the summary's cost of each candidate of `reduction` that was timed."""
    for setting, costs in _costs_by_setting(reduction):
        n_test = np.mean([split.n_scored for split in setting.splits])
        for index, cost in enumerate(costs):
            if cost is not None:
                fit, query = _together(costs, [index])
                yield {
                    "setting": setting.columns,
                    "candidate": setting.methods[index],
                    "seconds": _rounded(fit + n_test * query),
                }
