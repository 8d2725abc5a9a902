import pickle
from dataclasses import replace

import numpy as np
import pytest
import scipy
from scipy.spatial.distance import cdist, pdist
from sklearn.linear_model import LogisticRegression

from crdask import CollaborativeClassifier, thresholds
from crdask.combine.blend import Blend
from crdask.data.sample_set import SampleSet
from crdask.data.sparse import as_sparse
from crdask.errors import InputError
from crdask.inspection import open_set_statistics
from crdask.inspection.open_set import (
    OpenSetScores,
    check_rate,
    learn_rejection,
    separating_weights,
    thin_classes,
)
from crdask.inspection.open_set_statistics import HeldOutStatistics, Resemblance
from crdask.model.folds import folds_of
from crdask.model.mappers import in_turn
from crdask.preprocessing.projection_draw import ProjectionDraw


def clusters(sizes, seed=0, n_features=30, noise=0.5, first=0):
    """Classes around random centres, which are the same for any seed. Rows are shuffled."""
    centres = np.random.RandomState(7).standard_normal((first + len(sizes), n_features))[first:]
    random = np.random.RandomState(seed)
    labels = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return centres[labels] + noise * random.standard_normal((len(labels), n_features)), labels


def model_of(samples, labels, groups=None, candidate="ridge", **options):
    estimator = CollaborativeClassifier(candidate, **options).fit(samples, labels, groups)
    return estimator._classifier.model


def rejecting(model, rate):
    classifier = model.fit(in_turn)
    rejector = learn_rejection(model, rate, in_turn).fit(classifier, in_turn)

    def rejected(samples, measured=False):
        batch = SampleSet.bare(samples)
        return rejector.rejected(batch, classifier.scores(batch, measured), measured)

    return rejected


def with_projections(model, count, **changes):
    view = model.views[0]
    setting, width = replace(view.projections[0].setting, **changes), view.training.values.shape[1]
    projections = tuple(ProjectionDraw.drawn(setting, 0, number, width) for number in range(count))
    return replace(model, views=(replace(view, projections=projections),))


X, Y = clusters([12] * 20)
KNOWN = clusters([10] * 20, seed=1)[0]
STRANGERS = clusters([3] * 400, seed=2, first=20)[0]
SMALL, SMALL_LABELS = clusters([6, 9, 7, 8], n_features=8, noise=1)
GROUPS = np.arange(30) // 2


@pytest.fixture(scope="module")
def model():
    return model_of(X, Y)


@pytest.fixture(scope="module")
def small():
    return model_of(SMALL, SMALL_LABELS, GROUPS, scale="centre")


@pytest.fixture(scope="module")
def galleries():
    """Models of other classes each time. The rate is a mean over such draws."""
    return [model_of(*clusters([12] * 20, seed=n, first=500 + 20 * n)) for n in range(8)]


def accepted(models, rate, samples=STRANGERS):
    return 1 - np.mean([rejecting(model, rate)(samples) for model in models])


def stated_statistics(kept, queries):
    """Refitted from nothing on the kept samples of SMALL; the kernel's width is the whole's."""
    atoms, labels = SMALL[kept], SMALL_LABELS[kept]
    width, found = np.median(pdist(SMALL, "sqeuclidean")), np.empty((len(queries), 4, 3))

    def rbf(left, right, gamma=1):
        return np.exp(-gamma * cdist(left, right, "sqeuclidean") / width)

    def solved(some, right, gamma=1, eps=0.01):
        return np.linalg.solve(rbf(some, some, gamma) + eps * np.eye(len(some)), right)

    for label in range(4):
        for place, (gamma, eps) in enumerate([(1, 0.01), (0.1, 0.001)]):
            outputs = rbf(queries, atoms, gamma) @ solved(atoms, np.eye(4)[labels], gamma, eps)
            rival = np.delete(outputs, label, axis=1).max(axis=1).clip(0)
            found[:, label, place] = outputs[:, label] - rival
        own = atoms[labels == label]
        values = rbf(own, queries)
        found[:, label, 2] = -np.log(1.01 - (values * solved(own, values)).sum(axis=0))
    return found


def test_a_new_sample_has_the_stated_statistics(small):
    queries = np.random.RandomState(0).standard_normal((5, 8))
    found = Resemblance.of(small.views[0], np.arange(30))(SampleSet.bare(queries))
    assert np.allclose(found, stated_statistics(np.arange(30), queries))


def test_a_class_is_a_stranger_to_a_refit_without_it(small, monkeypatch):
    monkeypatch.setattr(open_set_statistics, "BATCH_ROWS", 7)
    found = HeldOutStatistics.of(small.views[0], np.arange(30), []).as_strangers(np.arange(30))
    for label in range(4):
        own, others = label == SMALL_LABELS, np.arange(4) != label
        stated = stated_statistics(~own, SMALL[own])
        assert np.allclose(found[own][:, others], stated[:, others], atol=1e-6)


def test_a_known_sample_is_judged_without_its_group(small):
    folds = folds_of(small.training.folded(0))
    labels, found = HeldOutStatistics.of(small.views[0], np.arange(30), folds).as_known()
    stated = np.empty((30, 3))
    for fold in folds:
        kept = ~np.isin(GROUPS, GROUPS[fold.is_scored])
        every = stated_statistics(kept, SMALL[fold.is_scored])
        stated[fold.is_scored] = every[np.arange(len(every)), SMALL_LABELS[fold.is_scored]]
    assert np.array_equal(labels, np.sort(SMALL_LABELS))
    assert np.allclose(found, stated[np.argsort(SMALL_LABELS, kind="stable")])


def test_the_weights_are_a_logistic_regression_that_none_may_turn_negative():
    random = np.random.RandomState(0)
    known, others = random.randn(60, 3) + np.array([2, 1, -1]), random.randn(90, 3)
    costs = [1 / 60] * 60 + [3 / 90] * 90
    stated = LogisticRegression(C=50, tol=1e-9).fit(
        np.vstack([known, others])[:, :2], [1] * 60 + [0] * 90, costs
    )
    assert np.allclose(separating_weights(known, others), [*stated.coef_[0], 0], atol=1e-3)


def test_the_rate_holds_for_a_blend_that_could_learn_its_classes_by_heart():
    """Among 300 statistics that are noise, some part any given strangers from the known."""
    random, labels = np.random.RandomState(0), np.arange(200) % 40
    others = random.randn(200, 1, 300).repeat(40, axis=1)
    rejection = OpenSetScores(others, labels, random.randn(200, 300), labels).rejection(0.1)
    accepted = random.randn(4000, 300) @ rejection.weights > rejection.threshold
    assert 0.01 < accepted.mean() < 0.12


@pytest.mark.parametrize("rate", [0.02, 0.1, 0.3])
def test_about_the_rate_of_strangers_are_accepted(model, galleries, rate):
    assert rate / 2 < accepted(galleries, rate) < rate * 1.5
    assert accepted([model], rate, KNOWN) > 0.97


@pytest.mark.parametrize(
    "options",
    [
        {"views": ["raw", "ranks"], "candidate": "nsc:eps=0.1"},
        {"candidate": "ridge:kernel=rbf"},
        {"scale": "none"},
        {"scale": "standard", "projection": "gaussian", "dim": 24},
        {"projection": "pca", "dim": 12},
        {"projection": "lda"},
        {"groups": Y * 3 + np.arange(240) % 3},
        {"groups": np.arange(240) % 6},
    ],
    ids=lambda options: "-".join(options),
)
def test_the_rate_holds_for_any_model(options):
    rejected = rejecting(model_of(X, Y, **options), 0.05)
    assert rejected(STRANGERS).mean() > 0.92
    assert rejected(KNOWN).mean() < 0.1


@pytest.mark.parametrize("scale", ["none", "centre", "standard"])
def test_strangers_far_from_every_class_are_rejected(scale):
    rejected = rejecting(model_of(X, Y, scale=scale), 0.05)
    assert min(rejected(factor * STRANGERS).mean() for factor in (1.5, 2, 4, 30)) > 0.92


@pytest.mark.parametrize("n_classes", [2, 3, 5])
def test_the_mean_rate_holds_for_a_few_classes_that_may_lie_far_apart(n_classes):
    """In six dimensions, a new class is often nearer to the known than they are to each other."""
    shape = {"n_features": 6, "noise": 0.25}
    sizes = [100 // n_classes + 1] * n_classes
    draws = [{"first": 500 + n_classes * n, **shape} for n in range(20)]
    models = [model_of(*clusters(sizes, **each)) for each in draws]
    rejectors = [rejecting(each, 0.01) for each in models]
    others = clusters([2] * 400, seed=2, **shape)[0]
    assert np.mean([~rejected(others) for rejected in rejectors]) < 0.0125
    known = [clusters(sizes, seed=1, **each)[0] for each in draws]
    assert np.mean([~rejected(own) for rejected, own in zip(rejectors, known, strict=True)]) > 0.5


def test_the_user_is_told_when_most_known_samples_are_turned_away(model, caplog):
    rejecting(model, 0.01)
    assert not caplog.text
    rejected = rejecting(model_of(*clusters([50] * 3, noise=9)), 0.01)
    assert rejected(clusters([50] * 3, seed=1, noise=9)[0]).mean() > 0.75
    assert "must also reject about" in caplog.text


def test_two_classes_turn_strangers_away():
    rejected = rejecting(model_of(*clusters([60, 60])), 0.05)
    assert rejected(STRANGERS).mean() > 0.92
    assert rejected(clusters([50, 50], seed=1)[0]).mean() < 0.3


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_one_sample_of_each_class_is_enough():
    rejected = rejecting(model_of(*clusters([1] * 100, noise=0.3)), 0.05)
    assert rejected(clusters([2] * 300, seed=2, first=100, noise=0.3)[0]).mean() > 0.92
    assert rejected(clusters([2] * 100, seed=1, noise=0.3)[0]).mean() < 0.1


def test_samples_that_say_nothing_of_their_classes_accept_nobody(model):
    view = model.views[0]
    blank = replace(view, training=replace(view.training, values=np.ones_like(X)))
    assert rejecting(replace(model, views=(blank,)), 0.1)(np.ones((3, 30))).all()


def test_sparse_samples_are_rejected_as_dense_ones_are():
    train, new = (
        np.pad(rows * (rows > 0.8), ((0, 0), (0, 9000))) for rows in (X, STRANGERS[:300] + KNOWN[0])
    )
    sparse = model_of(scipy.sparse.csr_array(train), Y, scale="unit")
    found = rejecting(sparse, 0.1)(as_sparse(scipy.sparse.csr_array(new)))
    assert sparse.training.schema.sparse
    assert 0 < found.mean() < 1
    assert np.array_equal(found, rejecting(model_of(train, Y, scale="unit"), 0.1)(new))


@pytest.mark.parametrize("options", [{}, {"projection": "lda"}])
def test_empty_cells_are_filled_as_the_model_fills_them(options):
    def gapped(rows):
        return np.where(np.random.RandomState(0).rand(*rows.shape) < 0.05, np.nan, rows)

    rejected = rejecting(model_of(gapped(X), Y, impute=True, **options), 0.05)
    assert rejected(gapped(STRANGERS)).mean() > 0.92
    assert rejected(gapped(KNOWN)).mean() < 0.1


def test_every_phi_helps_and_their_measurements_serve_as_the_samples_do(model, galleries):
    one, four = (with_projections(model, count, projection="gaussian", dim=7) for count in (1, 4))
    rejected, new = rejecting(four, 0.05), np.vstack([KNOWN, STRANGERS])
    measurements = np.hstack([sensor(new) for sensor in four.views[0].sensors()])
    assert np.array_equal(rejected(measurements, measured=True), rejected(new))
    fused = [with_projections(each, 4, projection="gaussian", dim=7) for each in galleries]
    assert accepted(fused, 0.05) < 0.08
    assert rejected(KNOWN).mean() < rejecting(one, 0.05)(KNOWN).mean() - 0.1


def test_a_noisy_sensor_has_its_threshold_set_on_noisy_strangers(model):
    noisy = with_projections(model, 1, noise="1")
    new = STRANGERS + np.random.RandomState(0).standard_normal(STRANGERS.shape)
    assert 0.05 < 1 - rejecting(noisy, 0.1)(new).mean() < 0.15


def test_a_large_model_keeps_few_atoms_and_still_sets_a_low_rate(monkeypatch):
    monkeypatch.setattr(thresholds, "MAX_EXACT_ATOMS", 100)
    large = model_of(*clusters([600] + [30] * 19))
    rejector = learn_rejection(large, 0.005, in_turn).fit(large.fit(in_turn), in_turn)
    assert np.diff(rejector.resemblances[0].space.dictionary.bounds).tolist() == [5] * 20
    others = [model_of(*clusters([600] + [30] * 19, n, first=500 + 20 * n)) for n in range(5)]
    assert accepted([large, *others], 0.005) < 0.01
    assert accepted([large], 0.005, KNOWN) > 0.85


@pytest.mark.parametrize(
    ("most", "sizes"), [(4, [1, 1, 0, 1]), (14, [6, 2, 0, 6]), (99, [50, 2, 0, 8])]
)
def test_the_largest_classes_are_thinned_first(most, sizes):
    labels = np.random.RandomState(0).permutation(np.repeat(range(4), [50, 2, 0, 8]))
    rows = thin_classes(labels, most)
    assert np.bincount(labels[np.unique(rows)]).tolist() == sizes


def test_a_view_of_no_weight_changes_nothing(model):
    both = model_of(X, Y, views=["raw", "ranks"])
    both = replace(both, blend=Blend(np.array([1.0, 0.0])))
    first, second = (learn_rejection(each, 0.05, in_turn) for each in (model, both))
    assert np.array_equal(first.weights, second.weights)
    assert pickle.loads(pickle.dumps(first)).threshold == second.threshold


def test_a_rate_needs_as_many_samples_as_its_inverse(model):
    check_rate(model, 1 / 240)
    with pytest.raises(InputError, match=r"needs 250 training .* has 240; .* at least 0.0042$"):
        learn_rejection(model, 0.004, in_turn)


@pytest.mark.parametrize("rate", [0, 1, 5, -0.1, np.nan])
def test_a_rate_is_between_0_and_1(model, rate):
    with pytest.raises(InputError, match="between 0 and 1"):
        check_rate(model, rate)


def test_more_classes_than_atoms_are_refused(model, monkeypatch):
    monkeypatch.setattr(thresholds, "MAX_EXACT_ATOMS", 19)
    with pytest.raises(InputError, match="at most 19 classes"):
        check_rate(model, 0.1)


def test_measurements_under_a_learned_phi_are_refused():
    learned = model_of(X, Y, projection="lda")
    with pytest.raises(InputError, match="needs whole samples"):
        check_rate(learned, 0.1, measured=True)
    with pytest.raises(InputError, match="needs whole samples"):
        rejecting(learned, 0.1)(learned.views[0].sensors()[0](KNOWN), measured=True)


def test_the_rate_holds_for_pixels_whose_folds_keep_a_gap(model):
    places = np.column_stack([Y * 10, np.arange(240)])
    rejected = rejecting(
        replace(model, training=replace(model.training, positions=places, gap=3)), 0.05
    )
    assert rejected(STRANGERS).mean() > 0.92
    assert rejected(KNOWN).mean() < 0.1
