"""The threshold for strangers, against statements of its formulas and against simulation."""

import numpy as np
import pytest
import scipy

from crdask.inspection.open_set_threshold import threshold

NO_KNOWN = np.empty(0)


@pytest.mark.parametrize("rate", [0.01, 0.049, 0.2])
@pytest.mark.parametrize("class_spread", [0, 3])
def test_the_quantile_is_raised_as_a_prediction_limit_is(rate, class_spread):
    random, labels = np.random.RandomState(0), np.arange(200) % 5
    scores = random.randn(200) + class_spread * random.randn(5)[labels]
    table, own_rate = scores.reshape(40, 5), rate * 4 / 5
    within = table.var(axis=0).mean()
    between = max(table.mean(axis=0).var(ddof=1), within * 0.4 / 0.6)
    freedom = (within + between) ** 2 / (between**2 / 4)
    limit = scipy.stats.t.isf(own_rate, freedom) * np.sqrt(within + between * 1.2)
    raised = limit - scipy.stats.norm.isf(own_rate) * scores.std()
    stated = np.quantile(scores, 1 - own_rate, method="weibull") + raised
    assert threshold(scores, labels, NO_KNOWN, rate) == pytest.approx(stated)


@pytest.mark.parametrize("distances", [[10, 10], [9, 9.5, 10]])
def test_a_nearer_class_passes_at_the_rate_under_the_stated_prior(distances):
    """The dimension is drawn from its posterior, and then the class from that power law."""
    random, distances, n_classes = np.random.RandomState(0), np.array(distances), len(distances)
    residuals = np.linspace(-0.2, 0.2, 50)
    scores, labels = (residuals - distances[:, None]).ravel(), np.repeat(range(n_classes), 50)
    found = threshold(scores, labels, np.zeros(9), 0.05)
    rate_of_gamma = 1 + np.log(distances.max() / distances).sum()
    dimensions = random.gamma(n_classes, 1 / rate_of_gamma, 200_000)
    nearer = distances.min() * random.rand(200_000) ** (1 / dimensions)
    passed = np.mean(random.choice(residuals, 200_000) - nearer > found)
    assert found > scores.max()
    assert passed / (n_classes + 1) == pytest.approx(0.05, rel=0.03)


def test_with_many_classes_the_threshold_is_nearly_the_plain_quantile():
    random, labels = np.random.RandomState(0), np.arange(20_000) % 1000
    scores = random.randn(20_000) + random.randn(1000)[labels]
    found = threshold(scores, labels, np.full(9, 10.0), 0.01)
    assert 0.009 < np.mean(scores > found) <= 0.01


def test_known_samples_that_score_below_the_stand_ins_do_not_lower_the_threshold():
    scores, labels = np.random.RandomState(0).randn(300), np.arange(300) % 3
    assert threshold(scores, labels, np.full(9, -5.0), 0.01) >= np.quantile(scores, 0.99)


def test_a_large_class_does_not_outvote_the_others():
    scores, labels = np.append(np.zeros(1000), np.ones(9)), np.append([0] * 1000, range(1, 10))
    assert threshold(scores, labels, NO_KNOWN, 0.2) >= 1
