"""Methods ranked over data sets, and tested as Demšar (2006) and Benavoli et al. (2016) advise."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from crdask.arrays import Floats

ALPHA = 0.05
DIGITS = 10  # figures that agree to so many are tied
MOST_ENUMERATED = 13  # data sets, for which every pattern of signs is tried


def fewest_data_sets(n_methods: int) -> int:
    """With fewer, not even a method that wins on all n is significant: its p-value is 2/2ⁿ."""
    return math.floor(math.log2(2 * math.comb(n_methods, 2) / ALPHA)) + 1


def holm(p_values: Floats) -> Floats:
    """The i-th smallest of m, times m − i + 1, and no less than those before it."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


def _wilcoxon(differences: Floats) -> float:
    """The two-sided p-value, without the data sets on which the pair ties."""
    untied = differences[differences != 0]
    if len(untied) > MOST_ENUMERATED:
        return float(stats.wilcoxon(untied).pvalue)
    if len(untied) < 2:
        return 1.0
    # Exact with equal differences too, which `wilcoxon` is only lately, and one sign at a time.
    signed_ranks = np.sign(untied) * stats.rankdata(np.abs(untied))
    test = stats.permutation_test(
        [signed_ranks], np.sum, permutation_type="samples", vectorized=True, n_resamples=np.inf
    )
    return float(test.pvalue)


@dataclass(frozen=True, eq=False)
class Ranking:
    """`scores` has a row for each data set and a column for each method; higher is better."""

    scores: pd.DataFrame

    @cached_property
    def positions(self) -> pd.DataFrame:
        """As `scores`, each method's rank. Those that tie share the mean of their places."""
        # Differences are rounded, since two figures a hair apart may round to either side.
        scores = self.scores.to_numpy()
        behind = np.sign((scores[:, None] - scores[:, :, None]).round(DIGITS)).sum(axis=2)
        return pd.DataFrame((behind + scores.shape[1] + 1) / 2, *self.scores.axes)

    @cached_property
    def ranks(self) -> pd.DataFrame:
        """The best first."""
        table = {
            "mean_rank": self.positions.mean(),
            "mean_score": self.scores.mean().round(12),
            "n_best": self.positions.eq(self.positions.min(axis=1), axis=0).sum(),
            "n_data_sets": len(self.scores),
        }
        by_method = pd.DataFrame(table).rename_axis("method").reset_index()
        return by_method.sort_values("mean_rank", kind="stable", ignore_index=True)

    @cached_property
    def friedman(self) -> tuple[float, float] | None:
        """The statistic and its p-value. Two methods need no test before that of their pair."""
        n_data_sets, n_methods = self.positions.shape
        if n_methods < 3 or n_data_sets < 2:
            return None
        if np.ptp(self.positions.to_numpy()) == 0:
            return 0.0, 1.0
        statistic, p_value = stats.friedmanchisquare(*self.positions.to_numpy().T)
        return float(statistic), float(p_value)

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """Every pair, the better ranked first. None is significant unless Friedman's test is."""
        rows = []
        for first, second in combinations(self.ranks["method"], 2):
            gaps = (self.scores[first] - self.scores[second]).to_numpy().round(DIGITS)
            rows.append(
                {
                    "first": first,
                    "second": second,
                    "wins": (gaps > 0).sum(),
                    "ties": (gaps == 0).sum(),
                    "losses": (gaps < 0).sum(),
                    "mean_difference": gaps.mean().round(12),
                    "p_value": _wilcoxon(gaps),
                }
            )
        table = pd.DataFrame(rows)
        table["p_holm"] = holm(table["p_value"].to_numpy())
        any_differ = self.enough and (self.friedman is None or self.friedman[1] < ALPHA)
        return table.assign(significant=(table["p_holm"] < ALPHA) & any_differ)

    @property
    def enough(self) -> bool:
        """Whether there are data sets enough for any pair to be told apart."""
        n_data_sets, n_methods = self.scores.shape
        return bool(n_data_sets >= fewest_data_sets(n_methods))

    @cached_property
    def groups(self) -> list[range]:
        """The longest stretches of `ranks` within which no pair differs."""
        place = {method: at for at, method in enumerate(self.ranks["method"])}
        differing = self.pairs.loc[self.pairs["significant"], ["first", "second"]].map(place.get)
        starts: dict[int, int] = {}
        for start in range(len(place)):
            stop = min(differing.loc[differing["first"] >= start, "second"], default=len(place))
            starts.setdefault(stop, start)
        return [range(start, stop) for stop, start in starts.items() if stop - start > 1]
