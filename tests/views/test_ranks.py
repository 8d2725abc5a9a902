import numpy as np
from scipy.stats import percentileofscore

from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.views.ranks import MAX_QUANTILES, Ranks


def ranks(training, values):
    transform = Ranks().fit(training, Schema(training.shape[1]), np.random.RandomState(0))
    return transform(SampleSet.bare(values))


def plain(training, values):
    columns = [
        percentileofscore(known[~np.isnan(known)], asked, kind="mean")
        for known, asked in zip(training.T, values.T, strict=True)
    ]
    return np.transpose(columns) / 100


def table(count, seed):
    random = np.random.RandomState(seed)
    columns = [random.standard_cauchy(count), random.poisson(0.5, count), np.ones(count)]
    values = np.column_stack([*columns, 1e12 + random.rand(count)])
    values[random.rand(*values.shape) < 0.1] = np.nan
    return values


def test_a_rank_is_the_share_of_known_training_values_below_with_ties_counting_half():
    training, values = table(60, 0), table(200, 1)
    np.testing.assert_allclose(ranks(training, values), plain(training, values), atol=1e-7)


def test_many_training_values_are_thinned_at_the_cost_of_one_quantile():
    training, values = table(5 * MAX_QUANTILES + 3, 0), table(100, 1)
    found = ranks(training, values)
    np.testing.assert_allclose(found, plain(training, values), atol=1 / MAX_QUANTILES)


def test_a_sentinel_is_only_the_least_value():
    values = np.random.RandomState(0).rand(50, 3)
    marked = values < 0.05
    far, near = np.where(marked, -9999, values), np.where(marked, 0, values)
    np.testing.assert_array_equal(ranks(far, far), ranks(near, near))


def test_a_column_with_no_training_values_stays_missing():
    training = np.array([[np.nan, 1], [np.nan, 2]])
    np.testing.assert_array_equal(ranks(training, np.array([[3, 3]])), [[np.nan, 1]])
