"""Simulated studies, in which the true accuracy of a method is known.

Each study draws a data set, splits it, and classifies by nearest class mean under random
projections, so splits share samples and realizations share splits as they do in a sweep.
"""

from functools import cache

import numpy as np
import pytest

from crdask.combine.uncertainty import Estimate, unit_covariance

N_SAMPLES, N_TRAIN, WIDTH, N_STUDIES = 100, 80, 8, 400
DESIGNS = {"one split": (1, 4), "ten splits": (10, 4), "five folds": (5, 4), "one Φ": (10, 1)}


def study(random, design):
    """Outcomes as (split, realization, sample, method), and the tested samples of each split.

    The two methods see different features of equal worth, so they are equally good.
    """
    n_splits, n_realizations = DESIGNS[design]
    labels = random.choice([-1, 1], N_SAMPLES)
    samples = random.standard_normal((2, N_SAMPLES, WIDTH)) + 0.45 * labels[:, None]
    phis = (
        random.standard_normal((n_realizations, 1, WIDTH, 4))
        if n_realizations > 1
        else np.eye(WIDTH)[None, None]
    )
    features = samples @ phis
    orders = [
        np.roll(np.arange(N_SAMPLES), 20 * split)
        if design == "five folds"
        else random.permutation(N_SAMPLES)
        for split in range(n_splits)
    ]
    outcomes = []
    for train, test in (np.split(order, [N_TRAIN]) for order in orders):
        direction = labels[train] @ features[:, :, train]
        outcomes.append(
            np.einsum("rmnd,rmd->rnm", features[:, :, test], direction) * labels[test, None] > 0
        )
    return np.array(outcomes, dtype=float), [order[N_TRAIN:] for order in orders]


def estimate(outcomes, tested, contrast):
    variances = []
    for per_sample in outcomes.mean(axis=1):
        weighted = np.column_stack([per_sample, np.ones(len(per_sample))]) / len(per_sample)
        covariance = unit_covariance(
            weighted.T @ weighted, per_sample.mean(axis=0), len(per_sample)
        )
        variances.append(contrast @ covariance @ contrast)
    return Estimate.of(outcomes.mean(axis=2) @ contrast, np.mean(variances), len(np.unique(tested)))


@cache
def studies(design):
    random = np.random.RandomState(0)
    return [study(random, design) for _ in range(N_STUDIES)]


@pytest.mark.parametrize("design", DESIGNS)
def test_intervals_cover_the_true_accuracy_without_being_idle(design):
    found = [estimate(*each, np.array([1, 0])) for each in studies(design)]
    means = np.array([each.mean for each in found])
    low, high = np.array([each.accuracy_interval() for each in found]).T
    assert np.mean((low <= means.mean()) & (means.mean() <= high)) >= 0.93
    assert np.mean(high - low) < 1.6 * 2 * 1.96 * means.std()


def test_pooling_all_draws_would_not_cover():
    accuracies = np.array([o[..., 0].mean(axis=2).ravel() for o, _ in studies("ten splits")])
    errors = accuracies.std(axis=1, ddof=1) / np.sqrt(accuracies.shape[1])
    assert np.mean(np.abs(accuracies.mean(axis=1) - accuracies.mean()) < 1.96 * errors) < 0.7


@pytest.mark.parametrize("design", DESIGNS)
def test_the_paired_test_seldom_raises_a_false_alarm(design):
    alarms = [estimate(*each, np.array([1, -1])).p_value() < 0.05 for each in studies(design)]
    assert np.mean(alarms) <= 0.06


def test_the_paired_test_finds_a_real_difference():
    random, found = np.random.RandomState(1), []
    for outcomes, tested in studies("ten splits")[:100]:
        worse = (
            outcomes[..., 0] * (random.uniform(size=N_SAMPLES) > 0.15)[np.array(tested)][:, None]
        )
        pair = np.stack([outcomes[..., 0], worse], axis=-1)
        found.append(estimate(pair, tested, np.array([1, -1])).p_value() < 0.05)
    assert np.mean(found) > 0.8


def test_a_perfect_score_keeps_an_interval():
    low, high = Estimate.of(np.ones((1, 1)), 0.0, 50).accuracy_interval()
    assert (low, high) == pytest.approx((0.925, 1), abs=0.005)
