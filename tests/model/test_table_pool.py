"""The members that tables gain, and what they are for."""

import numpy as np
import pytest
from synthetic import exclusive_or

import crdask
from crdask.data.kinds.base import Structure
from crdask.methods.base import Shape
from crdask.model.defaults.pool import default_pool


def added(n_features, sizes, view="ranks"):
    shape = Shape.of(n_features, np.array(sizes))
    plain = {each.spelling for each in default_pool(shape, view)}
    pool = default_pool(shape, view, Structure.COLUMNS)
    return [each.method for each in pool if each.spelling not in plain]


def test_the_default_finds_two_columns_that_act_together_among_many():
    model = crdask.CRBoostClassifier().fit(*exclusive_or(400, 30))
    assert model.score(*exclusive_or(400, 30, seed=1)) > 0.93


def test_the_default_finds_a_few_telling_columns_among_far_more_than_there_are_rows():
    labels = np.arange(260) % 2
    samples = np.random.RandomState(0).standard_normal((260, 1000))
    samples[:, :6] += 1.5 * labels[:, None]
    ours, unweighted = (
        model.fit(samples[:60], labels[:60]).score(samples[60:], labels[60:])
        for model in (crdask.CRBoostClassifier(), crdask.CollaborativeClassifier("ridge:rule=sum"))
    )
    assert ours > unweighted + 0.1


@pytest.mark.parametrize("view", ["raw", "ranks"])
def test_a_table_gains_members_unless_it_is_both_wide_and_of_many_classes(view):
    assert not added(784, [100] * 10, view)
    assert added(20, [100] * 10, view)
    assert added(784, [100] * 2)


@pytest.mark.parametrize("n_features", [10, 100, 300])
def test_a_long_table_gains_members_of_bounded_cost(n_features):
    shape, methods = Shape.of(n_features, np.array([500_000] * 2)), added(n_features, [500_000] * 2)
    assert len(methods) == 2
    assert all(method.width(shape) < 5000 for method in methods)
    assert all(method.footprint(shape) < 3 * shape.n_atoms * n_features for method in methods)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "least"),
    [
        (lambda rows: (3 * rows[:, :2]).astype(int).sum(axis=1) % 2, 0.95),
        (lambda rows: np.sin(4 * np.pi * rows).sum(axis=1) > 0, 0.88),
    ],
    ids=["a board in two columns of ten", "a sum over ten columns"],
)
def test_a_long_table_is_learned_as_well_as_a_short_one(rule, least):
    """With 2,000 rows, the default scores 98% and 91%."""
    train, test = np.split(np.random.RandomState(0).rand(5100, 10), [4100])
    assert crdask.CRBoostClassifier().fit(train, rule(train)).score(test, rule(test)) > least
