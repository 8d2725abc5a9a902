"""Coverage in simulated studies. `benchmarks.intervals` has many more designs."""

from functools import cache

import numpy as np
import pytest
from scipy.stats import binomtest

from benchmarks.intervals import DESIGNS, coverage_and_width, run_study
from crdask.combine.design import Design, EffectiveSize, Outcomes, WeightedSamples, strata_of

NEAREST_MEAN, RIDGE = 0, 1


def evenly_spaced(units):
    return WeightedSamples(np.asarray(units), np.full(len(units), 1 / len(units)))


@pytest.mark.parametrize(
    ("splits", "sizes"),
    [
        ([range(10)] * 3, (10, 10)),
        ([range(10), range(10, 20), range(20, 30)], (10, 30)),
        ([[0, 0, 0, 1, 1, 1]], (2, 2)),
        ([[0, 0, 0, 1]], (1.6, 1.6)),
    ],
)
def test_shared_and_repeated_samples_are_counted_once(splits, sizes):
    found = EffectiveSize.of(map(evenly_spaced, splits))
    assert (found.in_one_split, found.in_all_splits) == pytest.approx(sizes)


def test_classes_of_like_size_share_a_stratum():
    assert strata_of(np.array([100, 60, 7, 0, 40, 8])).tolist() == [0, 0, 2, 0, 1, 2]


def test_outcomes_add_up_over_blocks_that_share_units():
    random = np.random.RandomState(0)
    values, units, strata = random.random((3, 40)), random.randint(9, size=40), np.arange(40) % 2

    def summed(rows):
        samples = WeightedSamples(units[rows], np.full(40, 1 / 40)[rows], strata[rows])
        return Outcomes.of(values[:, rows], samples, 2)

    whole, added = summed(slice(None)), summed(slice(0, 4)) + summed(slice(4, 40))
    for name in ("units", "by_unit", "by_stratum", "weights"):
        np.testing.assert_allclose(getattr(added, name), getattr(whole, name))


@pytest.mark.parametrize("wrong", [[0, 1, 2, 3], [0, 5, 10, 15], [0, 5, 1, 6]])
def test_folds_do_not_count_the_noise_of_the_samples_twice(wrong):
    right, folds = ~np.isin(np.arange(96), wrong), np.arange(96) % 5
    tested = [evenly_spaced(np.flatnonzero(folds == fold)) for fold in range(5)]
    design = Design.of(
        lambda: tested, [evenly_spaced(np.flatnonzero(folds != f)) for f in range(5)]
    )
    table = np.array([[right[each.units].mean()] for each in tested])
    outcomes = [Outcomes.of(1.0 * right[None, each.units], each) for each in tested]
    low, high = design.accuracy(table, outcomes).interval()
    wilson = binomtest(92, 96).proportion_ci(method="wilson")
    most = 1.4 if len(set(folds[wrong])) > 1 else 1.9  # all four mistakes in one fold are a sign
    assert 1 < (high - low) / (wilson.high - wilson.low) < most


@cache
def studies(name):
    return [run_study(DESIGNS[name], seed) for seed in range(250)]


@pytest.mark.parametrize(
    "name",
    [
        "5 folds of 96",
        "balanced, 7 rare in 100, 1 split",
        "every row 4 times, 1 split",
        "1 split, 10 Φ",
        pytest.param("5 splits of 96, no signal", marks=pytest.mark.slow),
        pytest.param("5 a class of 1,500, 10 splits", marks=pytest.mark.slow),
        pytest.param("balanced, 7 rare in 100, 5 splits", marks=pytest.mark.slow),
        pytest.param("30 subjects, 5 splits", marks=pytest.mark.slow),
    ],
)
def test_intervals_cover_the_true_accuracy_and_are_not_needlessly_wide(name):
    coverage, width = coverage_and_width([each.accuracy(NEAREST_MEAN) for each in studies(name)])
    assert coverage >= 0.92
    assert width <= 1.4


def test_the_paired_test_seldom_raises_a_false_alarm_and_finds_a_real_difference():
    """Without a signal all classifiers are equally good. With one, ridge beats the neighbour."""
    equal = studies("5 folds of 96, no signal")
    assert np.mean([each.difference(RIDGE, 2).p_value() < 0.05 for each in equal]) <= 0.05
    unequal = [run_study(DESIGNS["40 a class of 1,500, 5 splits"], seed) for seed in range(20)]
    assert np.mean([each.difference(RIDGE, 2).p_value() < 0.05 for each in unequal]) > 0.8
