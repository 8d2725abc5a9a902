"""Intervals and paired tests against SciPy's, where the design is a textbook one."""

import numpy as np
import pytest
from scipy.stats import binomtest, ttest_1samp

from crdask.combine.design import Design, Outcomes, WeightedSamples


def one_split(values, units=None, weights=None, strata=0):
    """Return the design, the (1, 1) table and the outcomes of one split that has these values."""
    values = np.asarray(values, float)
    units = np.arange(len(values)) if units is None else units
    weights = np.full(len(values), 1 / len(values)) if weights is None else weights
    samples, n_strata = WeightedSamples(units, weights, strata), np.max(strata) + 1
    design = Design.of(lambda: [samples], None, n_strata)
    return design, np.array([[values @ weights]]), [Outcomes.of(values[None], samples, n_strata)]


def accuracy(*arguments, **keywords):
    design, *draws = one_split(*arguments, **keywords)
    return design.accuracy(*draws)


def difference(wins, losses, n_samples, copies=1):
    values = np.repeat([1, -1, 0], [wins, losses, n_samples - wins - losses])
    design, *draws = one_split(values.repeat(copies), np.arange(n_samples).repeat(copies))
    return design.difference(*draws)


@pytest.mark.parametrize("right", [0, 1, 250, 480, 500])
def test_one_split_of_independent_samples_has_wilsons_interval(right):
    expected = binomtest(right, 500).proportion_ci(method="wilson")
    assert accuracy(np.arange(500) < right).interval() == pytest.approx(expected, abs=3e-4)


@pytest.mark.parametrize("right", [40, 60])
def test_repeated_rows_count_once(right):
    once = np.arange(60) < right
    repeated = accuracy(once.repeat(4), np.arange(60).repeat(4))
    assert repeated.interval() == pytest.approx(accuracy(once).interval())


def test_a_rare_class_without_a_mistake_still_widens_a_balanced_interval():
    labels = np.repeat([0, 1], [200, 2])
    weights = 0.5 / np.bincount(labels)[labels]
    found = accuracy(np.arange(202) >= 10, weights=weights, strata=labels)
    least_recall = binomtest(2, 2).proportion_ci(method="wilson").low
    assert found.mean == pytest.approx(0.975)
    assert found.interval()[0] == pytest.approx((0.95 + least_recall) / 2, abs=0.005)


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("n_samples", [20, 1000])
@pytest.mark.parametrize(("wins", "losses"), [(4, 0), (0, 6), (1, 0), (9, 2), (5, 12), (3, 3)])
def test_the_paired_test_of_one_split_is_the_exact_sign_test(wins, losses, n_samples, copies):
    found = difference(wins, losses, n_samples, copies)
    assert found.p_value() == pytest.approx(binomtest(wins, wins + losses).pvalue)
    low, high = found.interval()
    assert (low <= 0 <= high) == (found.p_value() >= 0.05)
    assert low < found.mean < high


def test_a_small_lead_in_every_subject_is_as_many_wins():
    design, *draws = one_split(np.full(8, 0.05))
    assert design.difference(*draws).p_value() == pytest.approx(binomtest(8, 8).pvalue)


@pytest.mark.parametrize("copies", [1, 5])
def test_a_mean_has_students_interval_over_subjects_however_many_samples_each_has(copies):
    values = np.random.RandomState(0).standard_normal(12)
    design, *draws = one_split(values.repeat(copies), np.arange(12).repeat(copies))
    expected = ttest_1samp(values, 0).confidence_interval()
    assert design.mean(*draws).interval() == pytest.approx(expected)
