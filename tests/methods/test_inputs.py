"""Candidates on awkward arrays, together and apart, and under wrong spellings."""

import dask.array as da
import formulas as plain
import numpy as np
import pytest
from dask import config
from synthetic import subspace_data, unit

import crdask
from crdask.methods.registry import METHODS, parse_candidates

POOL = ["nsc", "nsc:rank=2", "ls", "ridge:eps=0.001,0.5", "lasso:eps=0.02,0.3"]
EVERY = [*(name for name in METHODS if name != "nsc"), "nsc:rank=2", "ridge:kernel=rbf"]


def frozen(array):
    array = np.array(array)
    array.flags.writeable = False
    return array


@pytest.mark.parametrize("n_features", [12, 40])
@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, frozen, np.float32, np.ndarray.tolist]
)
def test_unscaled_pixels_in_any_layout_agree_with_the_formulas(form, n_features):
    pixels = np.random.RandomState(0).randint(256, size=(24, n_features)).astype(np.uint8)
    labels, psi = np.arange(21) % 3, pixels[:21].T.astype(float)
    spellings = ["nsc", "nsc:rank=2", "ls", "ridge:eps=5", "lasso:eps=2000"]
    found = crdask.residuals(form(pixels[:21]), labels, form(pixels[21:]), spellings)
    for z, scores in zip(pixels[21:].astype(float), found, strict=True):
        codes = (
            np.linalg.pinv(psi) @ z,
            plain.ridge(psi, z, 5),
            plain.lasso(psi / 1e3, z / 1e3, 2e-3),
        )
        coded = [plain.class_residuals(psi, labels, z, s) for s in codes]
        expected = [plain.nsc(psi, labels, z), plain.nsc(psi, labels, z, 2), *coded]
        np.testing.assert_allclose(scores, expected, rtol=1e-6)


@pytest.mark.parametrize("n_features", [10, 60])
def test_repeated_atoms_and_unlike_columns_cost_no_accuracy(n_features):
    samples, labels = subspace_data((4, 4, 4), n_features)
    samples = samples * np.logspace(-2, 3, n_features)
    samples, labels, z = (
        np.vstack([samples, samples]),
        np.tile(labels, 2),
        samples[0] + samples[1] ** 2 / 1e3,
    )
    left, values, right = np.linalg.svd(samples.T, full_matrices=False)
    codes = (
        np.linalg.pinv(samples.T, 1e-12) @ z,
        right.T @ (values / (values**2 + 0.001) * (left.T @ z)),
    )
    expected = [
        plain.nsc(samples.T, labels, z),
        *(plain.class_residuals(samples.T, labels, z, s) for s in codes),
    ]
    found = crdask.residuals(samples, labels, [z], ["nsc", "ls", "ridge"])[0]
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_a_candidates_scores_do_not_depend_on_its_company():
    samples, labels = subspace_data((8, 8, 8))
    queries = unit(subspace_data((3, 3, 3), seed=1)[0])
    spellings = [
        c.spelling
        for c in parse_candidates([*POOL, "nsc:kernel=rbf,gamma=1,3,rank=2,5", "omp:atoms=2,5"])
    ]
    together = crdask.residuals(unit(samples), labels, queries, spellings)
    for place, spelling in enumerate(spellings):
        alone = crdask.residuals(unit(samples), labels, queries, spelling)
        np.testing.assert_allclose(together[:, place], alone[:, 0], atol=1e-9)


@pytest.mark.parametrize("spelling", EVERY)
def test_zero_rows_and_a_query_equal_to_an_atom_score_finitely(spelling):
    samples, labels = subspace_data((6, 6, 2), 8)
    samples = unit(samples) * (labels != 2)[:, None]
    own = samples[labels == 1][0]
    scores = crdask.residuals(samples, labels, [np.zeros(8), own], spelling)
    assert np.isfinite(scores).all()
    assert scores[1, 0].argmin() == 1


@pytest.mark.parametrize("seed", range(3))
def test_a_dask_array_is_scored_lazily_and_alike_under_any_chunking(seed):
    samples, labels = subspace_data((8, 8, 8))
    queries, random = subspace_data((9, 9, 9), seed=1)[0], np.random.RandomState(seed)

    def refuse(*_, **__):
        raise AssertionError("computed too early")

    with config.set(scheduler=refuse):
        lazy = crdask.residuals(
            samples, labels, da.from_array(queries, tuple(random.randint(1, 25, 2))), POOL
        )
    assert lazy.shape == (27, 7, 3)
    np.testing.assert_allclose(
        lazy.compute(), crdask.residuals(samples, labels, queries, POOL), atol=1e-8
    )


def test_a_subspace_that_fills_the_space_is_explained():
    samples, labels = subspace_data((9, 3), 5)
    with pytest.warns(UserWarning, match="fills all 5 dimensions"):
        scores = crdask.residuals(samples, labels, samples[:4] + 1, "nsc")
    assert not scores[:, 0, 0].any()


def test_several_values_make_every_combination():
    found = [c.spelling for c in parse_candidates(["ridge:eps=1e-3,0.5, kernel=rbf,poly", "ls"])]
    kernels = [f"ridge:eps={eps},kernel={k}" for eps in ("1e-3", "0.5") for k in ("rbf", "poly")]
    assert found == [*kernels, "ls"]


def test_spellings_of_one_method_share_an_identity():
    first, second, other = parse_candidates(
        ["ridge", "ridge:rule=residual,eps=1e-3", "ridge:eps=1"]
    )
    assert first.identity == second.identity != other.identity


@pytest.mark.parametrize(
    ("spelling", "message"),
    [
        ("rigde", "did you mean 'ridge'"),
        ("ridge:esp=1", "did you mean 'eps'"),
        ("ridge:eps=-1", "greater than 0"),
        ("ridge:eps=nan", "finite"),
        ("ridge:eps", "give eps a value"),
        ("ridge:0.1", "write name:key=value"),
        ("ridge:eps=1,eps=2", "write name:key=value"),
        ("nsc:rank=2.5", "must be a whole number"),
        ("ridge:gamma=3", "gamma needs kernel"),
        ("ridge:omega=varience", "is variance or within or covariance or between or forest or a"),
        ("ridge:omega=short", "size 3 but there are 24 features"),
        ("ridge:omega=negative", "positive definite"),
        ("ridge:tikhonov=short", "size 3 but there are 16 rows"),
        ("no.such.module:Thing", "No module named"),
    ],
)
def test_a_wrong_spelling_is_named_with_its_mend(spelling, message):
    samples, labels = subspace_data((8, 8))
    with pytest.raises(crdask.InputError, match=message):
        crdask.residuals(
            samples, labels, samples, spelling, {"short": np.ones(3), "negative": -np.ones(24)}
        )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X * [[np.nan] + [1] * 23], y, X), r"X_train\[0, 0\] is NaN"),
        (lambda X, y: (X, y[1:], X), "16 rows but y_train"),
        (lambda X, y: (X, y, X[:, 1:]), "23 features but X_train has 24"),
        (lambda X, y: (X, y * 0, X), "only one class"),
        (lambda X, y: (X, y, X[0]), "one row for each sample"),
    ],
)
def test_bad_arrays_are_refused(spoil, message):
    with pytest.raises(crdask.InputError, match=message):
        crdask.residuals(*spoil(*subspace_data((8, 8))), "ridge")


@pytest.mark.parametrize("n_classes", [2, 3])
def test_baselines_decide_as_scikit_learn_does(n_classes):
    from sklearn.linear_model import LogisticRegression
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.svm import SVC
    from sklearn.tree import DecisionTreeClassifier

    samples, labels = subspace_data((20,) * n_classes)
    queries = subspace_data((15,) * n_classes, seed=1)[0]
    samples, labels = samples[np.argsort(labels, kind="stable")], np.sort(labels)
    gamma = -np.log(plain.kernel("rbf", samples.T)(np.zeros(1), np.ones(1)))
    peers = {
        "svm:C=3": SVC(C=3, gamma=gamma, break_ties=True),
        "knn:k=3": KNeighborsClassifier(3),
        "logistic:C=1": LogisticRegression(),
        "sklearn.tree:DecisionTreeClassifier:max_depth=2": DecisionTreeClassifier(
            max_depth=2, random_state=0
        ),
    }
    found = crdask.residuals(samples, labels, queries, peers).argmin(axis=2)
    expected = [peer.fit(samples, labels).predict(queries) for peer in peers.values()]
    np.testing.assert_array_equal(found.T, expected)
