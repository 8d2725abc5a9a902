import numpy as np
import pytest
from scipy.stats import ttest_rel

from crdask.combine.choosing import default_unless_beaten


def chosen(right):
    """Of (n_methods, n_samples) outcomes, with the first method as the default."""
    right = np.asarray(right, dtype=float)
    methods = list(range(len(right)))
    return default_unless_beaten(0, methods, right.mean(axis=1), np.cov(right), right.shape[1])


def test_among_thirty_equally_good_rivals_the_default_is_rarely_dropped():
    random = np.random.RandomState(0)
    draws = [random.uniform(size=(31, 150)) < 0.8 for _ in range(300)]
    assert np.mean([right.mean(axis=1).argmax() != 0 for right in draws]) > 0.9
    assert np.mean([chosen(right) != 0 for right in draws]) <= 0.05


@pytest.mark.parametrize("seed", range(20))
def test_one_rival_wins_just_when_the_one_sided_paired_t_test_says_so(seed):
    right = np.random.RandomState(seed).uniform(size=(2, 80)) < [[0.7], [0.82]]
    test = ttest_rel(1.0 * right[1], 1.0 * right[0], alternative="greater")
    assert chosen(right) == (test.pvalue < 0.05)


def test_the_best_of_several_clear_winners_is_taken():
    right = np.random.RandomState(0).uniform(size=(4, 400)) < [[0.5], [0.8], [0.95], [0.4]]
    assert chosen(right) == 2


@pytest.mark.parametrize(("n_samples", "expected"), [(3, 0), (12, 1)])
def test_a_few_straight_wins_prove_nothing(n_samples, expected):
    assert chosen([[0] * n_samples, [1] * n_samples]) == expected
