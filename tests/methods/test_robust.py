"""Regularised robust coding, against a plain statement of its steps and on damaged images."""

import pickle

import formulas as plain
import numpy as np
import pytest
import scipy
from synthetic import subspace_data, unit

import crdask
from crdask.errors import InputError
from crdask.methods.dictionary import Dictionary, Queries
from crdask.methods.families.robust import RRCMethod

SIDE = 20
N_CLASSES = 12


def images(per_class, seed):
    """Return unit rows of smooth patterns, one for each class, under changing light; and labels."""
    noise = np.random.RandomState(0).randn(N_CLASSES, SIDE, SIDE)
    patterns = 1 + scipy.ndimage.gaussian_filter(noise, (0, 1, 1))
    random = np.random.RandomState(seed)
    labels = np.repeat(np.arange(N_CLASSES), per_class)
    slopes = random.uniform(-0.3, 0.3, (len(labels), 2))
    light = 1 + np.tensordot(slopes, np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j], 1)
    lit = patterns[labels] * light + 0.02 * random.randn(*light.shape)
    return unit(lit.reshape(len(labels), -1)), labels


ATOMS, LABELS = images(5, seed=1)
CLEAN, TRUTH = images(2, seed=2)
COVERED = np.arange(SIDE * SIDE) < 0.4 * SIDE * SIDE
SCATTERED = np.random.RandomState(3).rand(*CLEAN.shape) < 0.4
NOISE = np.random.RandomState(4).uniform(0, 0.3, CLEAN.shape)


def plain_rrc(psi, z, eps, rank, steps, quantile):
    """Return the code and the weights of a damaged unit query, for unit atoms in columns."""
    d, n = psi.shape
    u, singular, vt = np.linalg.svd(psi, full_matrices=False)
    rank = min(rank, len(singular))
    averaging = np.zeros((d, d))
    for j, correlations in enumerate(np.corrcoef(psi)):
        for other in np.argsort(-correlations)[:9]:
            averaging[j, other if correlations[other] > 0 else j] += 1
    runs = []
    for leniency, floor, power in [(0, 1, 4), (0.3, 2, 1)]:
        a = np.zeros(rank)
        squares = (z - 2 * psi.mean(axis=1)) ** 2
        usual = psi.var(axis=1)
        for step in range(steps):
            above = (1 - quantile) * (1 - leniency) * (1 - (1 - step / (steps - 1)) ** 2 / 4)
            threshold = np.maximum(np.quantile(squares, 1 - above, method="nearest"), floor * usual)
            w = scipy.special.expit(1.5 * (1 - squares / threshold)) / scipy.special.expit(1.5)
            regional = np.linalg.matrix_power(averaging, 4) @ w
            w *= (regional / regional.max()) ** power
            k = round(np.geomspace(6, rank, steps)[step])
            penalty = np.geomspace(0.1, eps, steps)[step]
            ridge = penalty / singular[:k] ** 2
            system = u[:, :k].T * w @ u[:, :k] + np.diag(ridge)
            inverse = np.diag(1 / (w.mean() + ridge))
            a[:k], _ = scipy.sparse.linalg.cg(
                system, u[:, :k].T @ (w * z), a[:k], rtol=1e-12, maxiter=3, M=inverse
            )
            squares = (z - u[:, :rank] @ a) ** 2
            hat = vt[:k].T / (1 + ridge) @ vt[:k]
            usual = np.mean((psi @ (np.eye(n) - hat) / (1 - np.diag(hat))) ** 2, axis=1)
        runs.append((vt[:rank].T @ (a / singular[:rank]), w))
    return [np.mean(values, axis=0) for values in zip(*runs, strict=True)]


def restored(atoms, queries, **options):
    dictionary = Dictionary.of(atoms, np.zeros(len(atoms), int), 1)
    return RRCMethod(**options).restore(dictionary, Queries.of(queries))


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (slice(None), {"eps": 0.00015, "rank": 300, "steps": 20, "quantile": 0.5}),
        (slice(None), {"eps": 0.01, "rank": 21, "steps": 5, "quantile": 0.7}),
        (slice(0, None, 9), {"eps": 0.003, "rank": 30, "steps": 8, "quantile": 0.4}),
    ],
    ids=["defaults", "options", "d<n"],
)
def test_codes_weights_scores_and_attributions_are_those_of_the_stated_steps(columns, options):
    atoms = unit(ATOMS[:, columns])
    queries = unit(np.where(COVERED, NOISE, CLEAN)[:2, columns])
    codes, weights = zip(*(plain_rrc(atoms.T, z, **options) for z in queries), strict=True)
    spelling = "rrc:" + ",".join(f"{key}={value}" for key, value in options.items())
    np.testing.assert_allclose(crdask.encode(atoms, queries, spelling), codes, atol=1e-4)

    restoration = restored(atoms, queries, **options)
    np.testing.assert_allclose(restoration.weights, weights, atol=1e-3)
    np.testing.assert_allclose(restoration.reconstruction, codes @ atoms, atol=1e-5)

    scores = crdask.residuals(atoms, LABELS, queries, [spelling, f"{spelling},rule=residual"])
    members = np.eye(N_CLASSES)[LABELS].T
    for z, s, w, found in zip(queries, codes, weights, scores, strict=True):
        residuals = (z - members * s @ atoms) ** 2 @ w
        expected = [residuals / (residuals + members @ s**2), residuals]
        np.testing.assert_allclose(found, expected, rtol=2e-3)

    attribute = RRCMethod(**options).fit_attributor(Dictionary.of(atoms, LABELS, N_CLASSES))
    attributions = attribute(Queries.of(queries), np.ones((2, N_CLASSES), bool))
    np.testing.assert_allclose(attributions, codes * (queries @ atoms.T), atol=1e-4)


def test_a_query_as_ordinary_as_the_atoms_keeps_every_feature_and_gets_the_ridge_code():
    query = (ATOMS[:1] + ATOMS[1:2]) / 2
    restoration = restored(ATOMS, query)
    assert (restoration.weights == 1).all() and not restoration.damage.any()
    expected = plain.ridge(ATOMS.T, query[0], 0.00015)
    np.testing.assert_allclose(crdask.encode(ATOMS, query, "rrc")[0], expected, atol=1e-9)


@pytest.mark.parametrize("mask", [COVERED, SCATTERED], ids=["covered", "scattered"])
def test_damage_that_misleads_ridge_is_found_and_undone(mask):
    mask = np.broadcast_to(mask, CLEAN.shape)
    queries = np.where(mask, NOISE, CLEAN)
    scores = crdask.residuals(ATOMS, LABELS, queries, ["rrc", "ridge"])
    robust, ridge = np.mean(scores.argmin(axis=2).T == TRUTH, axis=1)
    assert robust == 1 and ridge < 0.7
    restoration = restored(ATOMS, queries)
    assert np.linalg.norm(restoration.reconstruction - CLEAN, axis=1).mean() < 0.1
    assert restoration.weights[mask].mean() < 0.1
    assert restoration.damage[mask].mean() > 0.85 and restoration.damage[~mask].mean() < 0.05


def test_the_inside_of_a_region_painted_with_the_images_own_shade_gets_no_weight():
    painted = np.arange(SIDE * SIDE) < 0.6 * SIDE * SIDE
    queries = np.where(painted, CLEAN.mean(), CLEAN)
    assert np.mean(restored(ATOMS, queries).weights[:, : 6 * SIDE] == 0) > 0.95
    assert np.array_equal(crdask.residuals(ATOMS, LABELS, queries, "rrc")[:, 0].argmin(1), TRUTH)


def test_a_constant_background_does_not_cost_the_features_that_matter():
    atoms, queries = (np.pad(rows, [(0, 0), (0, 1000)]) for rows in (ATOMS, CLEAN))
    queries[:, -50:] = 0.1
    restoration = restored(atoms, queries)
    assert restoration.weights[:, : SIDE * SIDE].mean() > 0.3
    assert not restoration.weights[:, -50:].any()
    assert np.array_equal(crdask.residuals(atoms, LABELS, queries, "rrc")[:, 0].argmin(1), TRUTH)


def test_scores_depend_neither_on_the_batch_nor_on_the_fit():
    queries = np.vstack([np.where(SCATTERED, NOISE, CLEAN)[:6], ATOMS[:2]])
    first, second = (RRCMethod().fit(Dictionary.of(ATOMS, LABELS, N_CLASSES)) for _ in range(2))
    whole = first(Queries.of(queries))
    second = pickle.loads(pickle.dumps(second))
    for rows in ([7], [5, 6, 0], []):
        np.testing.assert_allclose(second(Queries.of(queries[rows])), whole[rows], atol=1e-12)


def test_the_units_of_the_atoms_and_of_a_query_change_no_weight():
    queries = np.where(COVERED, NOISE, CLEAN)[:3]
    expected = restored(ATOMS, queries)
    found = restored(1e30 * ATOMS, 1e-30 * queries)
    np.testing.assert_allclose(found.weights, expected.weights, atol=1e-3)
    np.testing.assert_allclose(found.damage, expected.damage, atol=1e-3)
    np.testing.assert_allclose(1e30 * found.reconstruction, expected.reconstruction, atol=1e-5)


@pytest.mark.parametrize(
    "atoms",
    [ATOMS[:1], ATOMS[[0, 0, 0]], 0 * ATOMS[:3], ATOMS[:, :1], ATOMS[:, :3], ATOMS[:4] - ATOMS[4]],
    ids=["one atom", "copies", "zeros", "one feature", "three features", "signed"],
)
@pytest.mark.parametrize("eps", [1e-30, 0.00015, 1e30])
def test_degenerate_dictionaries_give_finite_results(atoms, eps):
    queries = np.vstack([NOISE[:2], 0 * NOISE[0], 1 + 0 * NOISE[0]])[:, : atoms.shape[1]]
    restoration = restored(atoms, queries, eps=eps)
    assert np.isfinite(restoration.reconstruction).all()
    for shares in (restoration.weights, restoration.damage):
        assert ((shares >= 0) & (shares <= 1)).all()


@pytest.mark.parametrize("flags", [{}, {"dim": 24}], ids=["table", "under Φ"])
def test_it_classifies_a_table_with_more_rows_than_columns(flags):
    samples, labels = subspace_data((40, 40, 40), 30, noise=0.2)
    model = crdask.CRBoostClassifier(["rrc"], scale="unit", **flags).fit(samples[::2], labels[::2])
    assert model.score(samples[1::2], labels[1::2]) > 0.9


@pytest.mark.parametrize("option", ["quantile=1", "steps=1", "rank=0", "kernel=rbf"])
def test_an_unusable_option_is_named(option):
    with pytest.raises(InputError, match=option.partition("=")[0]):
        crdask.residuals(ATOMS, LABELS, CLEAN, f"rrc:{option}")
