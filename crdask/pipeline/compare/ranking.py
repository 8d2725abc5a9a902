"""Methods ranked over data sets, and tested as Demšar (2006) and Benavoli et al. (2016) advise."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from crdask.arrays import Floats
from crdask.combine.uncertainty import ALPHA, holm

TIE_DIGITS = 10  # scores that agree to so many decimals are tied
MAX_EXACT_DATA_SETS = 13  # up to so many, Wilcoxon's test tries every pattern of signs


def fewest_data_sets(n_methods: int) -> int:
    """Return how many data sets it takes to tell any pair of `n_methods` methods apart.

    A method that wins on all n has the p-value 2/2ⁿ, which Holm's correction multiplies by the
    number of pairs. With fewer data sets, not even that is significant.
    """
    return math.floor(math.log2(2 * math.comb(n_methods, 2) / ALPHA)) + 1


def _wilcoxon(differences: Floats) -> float:
    """Return the two-sided signed-rank p-value, without the data sets on which the pair ties."""
    untied = differences[differences != 0]
    if len(untied) > MAX_EXACT_DATA_SETS:
        return float(stats.wilcoxon(untied).pvalue)
    if len(untied) < 2:
        return 1.0
    # This is exact even where differences are equal. `stats.wilcoxon` is so only in recent
    # versions of SciPy, and then tries the patterns of signs one at a time.
    signed_ranks = np.sign(untied) * stats.rankdata(np.abs(untied))
    test = stats.permutation_test(
        [signed_ranks], np.sum, permutation_type="samples", vectorized=True, n_resamples=np.inf
    )
    return float(test.pvalue)


@dataclass(frozen=True, eq=False)
class Ranking:
    """The ranks of several methods over several data sets, and tests of their differences.

    Attributes
    ----------
    scores
        A row for each data set and a column for each method. Higher is better.
    """

    scores: pd.DataFrame

    @cached_property
    def ranks_by_data_set(self) -> pd.DataFrame:
        """Each method's rank on each data set, laid out as `scores`. Ties share their mean rank."""
        # Differences are rounded, since two scores that are almost equal may round to either side.
        scores = self.scores.to_numpy()
        differences = (scores[:, None] - scores[:, :, None]).round(TIE_DIGITS)
        net_losses = np.sign(differences).sum(axis=2)
        return pd.DataFrame((net_losses + scores.shape[1] + 1) / 2, *self.scores.axes)

    @cached_property
    def ranks(self) -> pd.DataFrame:
        """Each method's mean rank, mean score and number of first places, with the best first."""
        ranks = self.ranks_by_data_set
        columns = {
            "mean_rank": ranks.mean(),
            "mean_score": self.scores.mean().round(12),
            "n_best": ranks.eq(ranks.min(axis=1), axis=0).sum(),
            "n_data_sets": len(self.scores),
        }
        table = pd.DataFrame(columns).rename_axis("method").reset_index()
        return table.sort_values("mean_rank", kind="stable", ignore_index=True)

    @cached_property
    def friedman(self) -> tuple[float, float] | None:
        """Friedman's statistic and its p-value.

        It is None for one data set, and for two methods, which need only the test of their pair.
        """
        ranks = self.ranks_by_data_set.to_numpy()
        n_data_sets, n_methods = ranks.shape
        if n_methods < 3 or n_data_sets < 2:
            return None
        if np.ptp(ranks) == 0:
            return 0.0, 1.0
        statistic, p_value = stats.friedmanchisquare(*ranks.T)
        return float(statistic), float(p_value)

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """Wilcoxon's test of every pair, in which `first` is the method that ranks better.

        No pair is `significant` unless Friedman's test is.
        """
        rows = []
        for first, second in combinations(self.ranks["method"], 2):
            differences = (self.scores[first] - self.scores[second]).to_numpy().round(TIE_DIGITS)
            rows.append(
                {
                    "first": first,
                    "second": second,
                    "wins": (differences > 0).sum(),
                    "ties": (differences == 0).sum(),
                    "losses": (differences < 0).sum(),
                    "mean_difference": differences.mean().round(12),
                    "p_value": _wilcoxon(differences),
                }
            )
        table = pd.DataFrame(rows)
        table["p_holm"] = holm(table["p_value"].to_numpy())
        passes_friedman = self.friedman is None or self.friedman[1] < ALPHA
        any_differ = self.has_enough_data_sets and passes_friedman
        return table.assign(significant=(table["p_holm"] < ALPHA) & any_differ)

    @property
    def has_enough_data_sets(self) -> bool:
        """Whether there are enough data sets for any pair to be told apart."""
        n_data_sets, n_methods = self.scores.shape
        return bool(n_data_sets >= fewest_data_sets(n_methods))

    @cached_property
    def groups(self) -> list[range]:
        """The longest runs of two or more rows of `ranks` within which no pair differs."""
        row_of = {method: row for row, method in enumerate(self.ranks["method"])}
        differing = self.pairs.loc[self.pairs["significant"], ["first", "second"]].map(row_of.get)
        earliest_start: dict[int, int] = {}
        for start in range(len(row_of)):
            stop = min(differing.loc[differing["first"] >= start, "second"], default=len(row_of))
            earliest_start.setdefault(stop, start)
        return [range(start, stop) for stop, start in earliest_start.items() if stop - start > 1]
