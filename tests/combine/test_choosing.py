import numpy as np
import pytest
from scipy.stats import binomtest

from crdask.combine.choosing import ValidationNoise, default_unless_beaten
from crdask.combine.design import Outcomes, WeightedSamples


def chosen(right):
    """Of (n_methods, n_samples) outcomes, with the first method as the default."""
    right = np.asarray(right, dtype=float)
    methods = list(range(len(right)))
    count = right.shape[1]
    outcomes = Outcomes.of(right, WeightedSamples(np.arange(count), np.full(count, 1 / count)))
    return default_unless_beaten(0, methods, right.mean(axis=1), [ValidationNoise.of(outcomes)])


def test_among_thirty_equally_good_rivals_the_default_is_rarely_dropped():
    random = np.random.RandomState(0)
    draws = [random.uniform(size=(31, 150)) < 0.8 for _ in range(300)]
    assert np.mean([right.mean(axis=1).argmax() != 0 for right in draws]) > 0.9
    assert np.mean([chosen(right) != 0 for right in draws]) <= 0.05


@pytest.mark.parametrize("seed", range(20))
def test_one_rival_wins_just_when_the_one_sided_exact_sign_test_says_so(seed):
    right = np.random.RandomState(seed).uniform(size=(2, 80)) < [[0.7], [0.82]]
    test = binomtest(
        (right[1] > right[0]).sum(), (right[1] != right[0]).sum(), alternative="greater"
    )
    assert chosen(right) == (test.pvalue < 0.05)


@pytest.mark.parametrize(("wins", "expected"), [(4, 0), (5, 1)])
def test_four_wins_to_none_among_many_samples_prove_nothing(wins, expected):
    assert chosen([np.arange(100) >= wins, np.ones(100)]) == expected


def test_the_best_of_several_clear_winners_is_taken():
    right = np.random.RandomState(0).uniform(size=(4, 400)) < [[0.5], [0.8], [0.95], [0.4]]
    assert chosen(right) == 2


@pytest.mark.parametrize(("n_samples", "expected"), [(3, 0), (12, 1)])
def test_a_few_straight_wins_prove_nothing(n_samples, expected):
    assert chosen([[0] * n_samples, [1] * n_samples]) == expected
