from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from crdask.combine.uncertainty import holm
from crdask.pipeline.compare.ranking import Ranking, fewest_data_sets


def ranking(scores):
    scores = np.asarray(scores, float)
    return Ranking(pd.DataFrame(scores, columns=list("abcdefgh"[: scores.shape[1]])))


def ordered(n_data_sets, n_methods):
    """Each method beats the next on every data set."""
    gaps = np.random.default_rng(0).uniform(0.01, 0.05, (n_data_sets, n_methods))
    return 1 - gaps.cumsum(axis=1)


def test_methods_that_tie_but_for_rounding_share_their_places():
    found = ranking([[0.1 + 0.2, 0.3, 0.2], [0.5, 0.7, 0.6]])
    assert found.ranks[["method", "mean_rank", "n_best"]].values.tolist() == [
        ["b", 1.25, 2],
        ["a", 2.25, 1],
        ["c", 2.5, 0],
    ]
    assert found.pairs.loc[0, ["wins", "ties", "losses"]].tolist() == [1, 1, 0]


def test_a_tie_holds_on_either_side_of_a_rounding_boundary():
    scores = pd.DataFrame({"a": [0.500000000049], "b": [0.500000000051], "c": [0.9]})
    assert Ranking(scores).ranks_by_data_set.iloc[0].tolist() == [2.5, 2.5, 1]


def test_friedmans_statistic_is_that_of_the_formula():
    scores = np.random.default_rng(1).random((9, 4))
    means = ((-scores).argsort().argsort() + 1).mean(axis=0)
    statistic = 12 * 9 / (4 * 5) * ((means**2).sum() - 4 * 5**2 / 4)
    assert ranking(scores).friedman == pytest.approx((statistic, stats.chi2.sf(statistic, 3)))


def test_wilcoxons_p_counts_the_patterns_of_signs_with_ties_and_equal_differences():
    gaps = np.array([0] * 9 + [1, 1, -1, 2, 3, 3, 5]) / 100
    ranks = np.array([2, 2, 2, 4, 5.5, 5.5, 7])
    sums = np.array(list(product([-1, 1], repeat=7))) @ ranks
    base = np.linspace(0.3, 0.9, len(gaps))
    found = ranking(np.transpose([base + gaps, base])).pairs["p_value"][0]
    assert found == pytest.approx((np.abs(sums) >= ranks.sum() - 4).mean())


@pytest.mark.parametrize("n_data_sets", [8, 20])
def test_each_pair_has_scipys_p(n_data_sets):
    found = ranking(np.random.default_rng(2).random((n_data_sets, 3)))
    for pair in found.pairs.itertuples():
        expected = stats.wilcoxon(found.scores[pair.first], found.scores[pair.second]).pvalue
        assert pair.p_value == pytest.approx(expected)


def test_holms_correction_steps_down():
    found = holm(np.array([0.04, 0.01, 0.6, 0.011, 0.7]))
    assert found == pytest.approx([0.12, 0.05, 1, 0.05, 1])


@pytest.mark.parametrize("n_methods", [2, 3, 5])
def test_the_fewest_data_sets_are_just_enough(n_methods):
    fewest = fewest_data_sets(n_methods)
    enough, too_few = (ranking(ordered(n, n_methods)) for n in (fewest, fewest - 1))
    assert enough.has_enough_data_sets
    assert enough.pairs["significant"].all()
    assert enough.groups == []
    assert not too_few.has_enough_data_sets
    assert too_few.pairs["p_holm"].min() >= 0.05
    assert too_few.groups == [range(n_methods)]


def test_methods_that_always_tie_do_not_differ():
    found = ranking(np.full((8, 3), 0.9))
    assert found.friedman == (0, 1)
    assert list(found.pairs["p_holm"]) == [1, 1, 1]


def test_bars_are_the_longest_stretches_without_a_pair_that_differs():
    found = ranking(np.random.default_rng(3).normal(-0.7 * np.arange(6), 1, (20, 6)))
    methods = list(found.ranks["method"])
    differing = {(p.first, p.second) for p in found.pairs.itertuples() if p.significant}
    stretches = [
        range(start, last + 1)
        for start, last in combinations(range(6), 2)
        if differing.isdisjoint(combinations(methods[start : last + 1], 2))
    ]
    longest = [s for s in stretches if not any(set(s) < set(other) for other in stretches)]
    assert found.groups == longest
    assert len(longest) > 1
