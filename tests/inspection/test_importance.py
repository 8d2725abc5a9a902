"""Drawing held-out samples, disturbing them, and the error of the mean."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

from crdask.data.sparse import as_sparse
from crdask.inspection.importance import stratified_sample, swapped
from crdask.inspection.shared_variation import SharedVariation
from crdask.model.training_set import TrainingSet

LABELS = np.repeat([0, 1, 2], [900, 90, 10])


@pytest.mark.parametrize(
    ("metric", "counts", "masses"),
    [("accuracy", [26, 3, 1], [0.9, 0.09, 0.01]), ("balanced", [10, 10, 10], [1 / 3] * 3)],
)
def test_drawn_samples_hold_every_class_and_stand_for_all(metric, counts, masses):
    places, weights = stratified_sample(LABELS, metric, 30, np.random.RandomState(0))
    assert np.bincount(LABELS[places]).tolist() == counts
    assert_allclose(np.bincount(LABELS[places], weights), masses)


def test_of_more_classes_than_samples_any_may_be_drawn():
    places, _ = stratified_sample(np.arange(1000), "accuracy", 50, np.random.RandomState(0))
    assert len(places) == 50
    assert 400 < places.mean() < 600


@pytest.mark.parametrize("form", [np.array, as_sparse])
def test_only_the_parts_features_come_from_the_donors(form):
    rows = [[1.0, 2, 0, 4], [5, 0, 7, 8]]
    pool = form(np.array(rows))
    assert_array_equal(np.asarray(swapped(pool, [0], [1], np.array([1, 2]))), [[1, 0, 7, 4]])
    assert_array_equal(np.asarray(pool), rows)


def test_a_part_that_is_brought_to_the_takers_level_still_holds_possible_pixels():
    pool = np.array([[1, 0], [2, 100], [3, 250]], dtype=np.uint8)
    shared = np.array([[-150], [0], [20.6]])
    found = swapped(pool, [0, 1, 2, 2], [1, 2, 1, 0], np.array([1]), shared)
    assert found.dtype == np.uint8
    assert found[:, 1].tolist() == [0, 229, 121, 171]


def test_shared_variation_is_a_ridge_regression_of_a_part_on_the_rest():
    random, labels, part = np.random.RandomState(0), np.arange(30) % 3, np.array([4, 5])
    known, new = (random.randn(n, 12) + 3 * random.randn(n, 1) + 10 for n in (30, 7))
    variation = SharedVariation.fitted(TrainingSet.of(known, labels, labels, 3), new, range(2, 11))
    rest, centres = [2, 3, 6, 7, 8, 9, 10], np.array([known[k::3].mean(axis=0) for k in range(3)])
    ridge = Ridge(alpha=known[:, 2:11].var(axis=0).sum())
    ridge.fit(known[:, rest], (known - centres[labels])[:, part])
    assert_allclose(variation.within(part), ridge.predict(new[:, rest]))
