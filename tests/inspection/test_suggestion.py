"""Which samples are suggested for labelling."""

import dask.array as da
import numpy as np
import pytest
import scipy
from sklearn.datasets import load_digits

from crdask import CollaborativeClassifier, InputError
from crdask.data.sample_set import SampleSet
from crdask.inspection.suggestion import coverage, suggester
from crdask.inspection.suggestion.embedding import Embedding

CENTRES = 4 * np.random.RandomState(0).normal(size=(5, 12))


def blobs(sizes, seed, spread=1.0):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.RandomState(seed).normal(size=(len(labels), 12))
    return CENTRES[labels] + spread * noise, labels


def fitted(X, y, **parameters):
    return CollaborativeClassifier("ridge:kernel=rbf", **parameters).fit(X, y)


@pytest.fixture(scope="module")
def model():
    return fitted(*blobs([6, 6, 6], seed=1, spread=2.5))


@pytest.fixture(scope="module")
def pool():
    return blobs([100, 100, 100], seed=2, spread=2.5)[0]


def test_the_reductions_of_variance_are_those_of_a_gaussian_process():
    random = np.random.RandomState(0)
    points, weights = random.normal(size=(14, 3)), random.uniform(size=10)
    distances = scipy.spatial.distance.cdist(points, points, "sqeuclidean")
    kernel = coverage._kernel(distances, 10.0 ** random.uniform(-3, 2, 14))
    assert np.linalg.eigvalsh(kernel).min() > 0

    def pool_variances(observed):
        noisy = kernel[np.ix_(observed, observed)] + coverage.NOISE * np.eye(len(observed))
        return np.diag(kernel - kernel[:, observed] @ np.linalg.solve(noisy, kernel[observed]))[4:]

    variance = coverage._WeightedVariance(coverage._covariance_given_labels(kernel, 4), weights, 2)
    variance.observe(3)
    variance.observe(7)
    observed = [0, 1, 2, 3, 4 + 3, 4 + 7]
    for index in range(10):
        drops = pool_variances(observed) - pool_variances([*observed, 4 + index])
        assert variance.reductions()[index] == pytest.approx(
            np.delete(weights * drops, index).sum()
        )


def test_picks_are_uncertain_and_less_alike_than_the_most_uncertain(model, pool):
    best_two = np.sort(model.predict_proba(pool), axis=1)[:, -2:]
    margins = best_two[:, 1] - best_two[:, 0]
    # The least certain sample comes with a crowd of near copies.
    crowd = pool[margins.argmin()] + 0.01 * np.random.RandomState(0).normal(size=(30, 12))
    picks = model.suggest(np.vstack([pool, crowd]), 8)
    is_of_crowd = (picks >= len(pool)) | (picks == margins.argmin())
    assert is_of_crowd.sum() == 1
    assert np.median(margins[picks[~is_of_crowd]]) < np.quantile(margins, 0.2)


def test_a_new_class_is_proposed_and_junk_is_not():
    model = fitted(*blobs([8, 8, 8], seed=1))
    pool, labels = blobs([100, 100, 100, 25], seed=2)
    random = np.random.RandomState(3)
    scattered = random.uniform(-40, 40, size=(30, 12))
    heap = 0.01 * random.normal(size=(60, 12)) + 30
    kinds = np.concatenate([labels, np.full(30, -1), np.full(60, -2)])
    picked = kinds[model.suggest(np.vstack([pool, scattered, heap]), 10)].tolist()
    assert 3 in picked[:3]
    assert picked.count(-1) == 0
    assert picked.count(-2) <= 1


def test_blank_frames_and_noise_are_not_taken_for_a_new_class():
    digits = load_digits(n_class=5)
    is_first = (np.arange(len(digits.target)) < 25) & (digits.target < 4)
    model = fitted(digits.images[is_first], digits.target[is_first])
    noise = np.random.RandomState(0).uniform(0, 16, size=(60, 8, 8))
    blanks = np.linspace(1, 16, 30)[:, None, None] * np.ones((8, 8))
    kinds = np.append(digits.target[25:325], np.full(90, -1))
    picked = kinds[model.suggest(np.vstack([digits.images[25:325], noise, blanks]), 10)].tolist()
    assert 4 in picked[:3]
    assert -1 not in picked


def test_a_pool_of_bursts_gets_one_pick_from_each_of_the_uncertain_ones(model, pool):
    originals = pool[::5]
    bursts = originals.repeat(12, axis=0) + 0.02 * np.random.RandomState(0).normal(size=(720, 12))
    picked = model.suggest(bursts, 8) // 12
    confidence = model.predict_proba(originals).max(axis=1)
    assert len(set(picked)) == 8
    assert np.median(confidence[picked]) < np.quantile(confidence, 0.2)


def test_known_samples_and_repeats_are_never_picked(model, pool):
    known = blobs([6, 6, 6], seed=1, spread=2.5)[0]
    assert sorted(model.suggest(np.vstack([known, pool[:4], pool[:4]]), 10)) == [18, 19, 20, 21]
    assert model.suggest(known, 3).tolist() == []
    assert model.suggest(pool[:1], 3).tolist() == [0]


def test_a_smaller_batch_is_the_start_of_a_larger_one(model, pool, monkeypatch):
    picks = model.suggest(pool, 12)
    assert model.suggest(pool, 5).tolist() == picks[:5].tolist()
    monkeypatch.setattr(suggester, "MAX_COVERING", 12)
    monkeypatch.setattr(suggester, "MAX_COMPARED", 100)
    assert sorted(model.suggest(pool, 300)) == list(range(300))


def test_the_picks_from_a_shortlist_depend_on_neither_order_nor_chunks(model, pool, monkeypatch):
    monkeypatch.setattr(suggester, "MAX_COMPARED", 40)
    picks = model.suggest(pool, 6)
    order = np.random.RandomState(0).permutation(len(pool))
    assert order[model.suggest(pool[order], 6)].tolist() == picks.tolist()
    assert model.suggest(da.from_array(pool, chunks=(70, 12)), 6).tolist() == picks.tolist()


def test_the_shortlist_stays_small_and_favours_uncertain_samples(model, pool, monkeypatch):
    monkeypatch.setattr(suggester, "MAX_COMPARED", 40)
    listed = suggester.Suggester.of(model._classifier).screen(SampleSet.bare(pool), 5).samples()
    best_two = np.sort(model.predict_proba(pool), axis=1)[:, -2:]
    uncertainty = 1 - best_two[:, 1] + best_two[:, 0]
    assert len(listed) == 40
    assert listed.uncertainty == pytest.approx(uncertainty[listed.rows])
    assert listed.uncertainty.mean() > 1.2 * uncertainty.mean()


@pytest.mark.parametrize("sparse", [False, True])
def test_folding_wide_samples_keeps_their_distances(sparse):
    rows = scipy.sparse.random_array((16, 9000), density=0.02, format="csr", rng=0)
    dense = rows.toarray()
    model = fitted(rows if sparse else dense, np.arange(16) % 2, scale="unit")
    points = Embedding.of(model._classifier, np.arange(16)).of_training(np.arange(16))
    unit = dense / np.linalg.norm(dense, axis=1, keepdims=True)
    ratios = scipy.spatial.distance.pdist(points) / scipy.spatial.distance.pdist(unit)
    assert points.shape[1] == 2048
    assert ratios.std() < 0.025 * ratios.mean()


def test_a_model_of_one_sample_a_class_suggests(pool):
    assert len(set(fitted(*blobs([1, 1], seed=0)).suggest(pool, 4))) == 4


def test_a_count_that_is_not_positive_is_refused(model, pool):
    with pytest.raises(InputError, match="count"):
        model.suggest(pool, 0)
