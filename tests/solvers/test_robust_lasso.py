"""The lasso over [Ψ, I], against its optimality conditions and the general solver."""

import pickle

import numpy as np
import pytest

from crdask.solvers.lasso import Lasso
from crdask.solvers.robust import robust_lasso
from crdask.solvers.robust.huber import huber_lasso
from crdask.solvers.robust.robust_lasso import RobustLasso


def corrupted(n_atoms, n_features):
    """Return non-negative unit atoms, and mixtures of them with ever more features replaced."""
    random = np.random.default_rng(0)
    atoms = random.random((n_atoms, 6)) ** 4 @ random.random((6, n_features))
    atoms += 0.1 * random.random(atoms.shape)
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    queries = (atoms[:4] + atoms[4:8]) / 2
    replaced = random.random(queries.shape) < [[0], [0.2], [0.5], [0.9]]
    return atoms, np.where(replaced, 2 * atoms.max() * random.random(queries.shape), queries)


def general(atoms, queries, eps):
    return Lasso(np.vstack([atoms, np.eye(atoms.shape[1])])).solve(queries, [eps])[0].toarray()


@pytest.mark.parametrize("n_atoms", [8, 400])
@pytest.mark.parametrize("eps", [0.0005, 0.02, 5])
def test_the_kernel_alone_meets_the_optimality_conditions(n_atoms, eps):
    atoms, queries = corrupted(n_atoms, 300)
    level = eps / 2
    for query in queries:
        solved, members, values, residual = huber_lasso(
            atoms, np.full(n_atoms, level), query, level, 160
        )
        assert solved
        np.testing.assert_allclose(residual, query - values @ atoms[members], atol=1e-12)
        correlations = atoms @ np.clip(residual, -level, level) / level
        np.testing.assert_allclose(correlations[members], np.sign(values), atol=1e-8)
        assert np.abs(correlations).max() <= 1 + 1e-8


def test_the_codes_are_the_general_solvers_in_any_batch_with_no_gram_matrix():
    atoms, queries = corrupted(60, 300)
    atoms = np.vstack([atoms * np.linspace(0.5, 2, 60)[:, None], -atoms[:1] / 2, 0 * atoms[:1]])
    solver = pickle.loads(pickle.dumps(RobustLasso(atoms)))
    for eps, codes in zip([0.02, 0.005], solver.solve(queries, [0.02, 0.005]), strict=True):
        np.testing.assert_allclose(codes.toarray(), general(atoms, queries, eps), atol=1e-6)
        alone = solver.solve(queries[2:3], [eps])[0]
        np.testing.assert_array_equal(alone.toarray(), codes[2:3].toarray())
    assert "_general" not in vars(solver)


def test_queries_that_need_too_many_atoms_are_solved_too_and_keep_their_places(monkeypatch):
    atoms, queries = corrupted(60, 300)
    queries = np.vstack([queries[:2], 0 * queries[:1], queries[2:], 0 * queries[:1]])
    monkeypatch.setattr(robust_lasso, "MAX_MEMBERS", 2)
    (codes,) = RobustLasso(atoms).solve(queries, [0.005])
    np.testing.assert_allclose(codes.toarray(), general(atoms, queries, 0.005), atol=1e-10)


def test_an_atom_that_ties_with_an_error_shares_its_coefficient():
    atoms = np.eye(300)[:5]
    (codes,) = RobustLasso(atoms).solve(atoms[:1], [0.2])
    np.testing.assert_allclose(codes.toarray()[0, [0, 5]], 0.45)


@pytest.mark.parametrize("eps", [1e-4, 0.1])
def test_awkward_dictionaries_get_the_general_solvers_codes(awkward, eps, monkeypatch):
    # Repeating the features keeps each dictionary's ties, and gives the kernel room to work.
    atoms, queries = (np.tile(rows, -(-48 // rows.shape[1])) for rows in awkward)
    monkeypatch.setattr(robust_lasso, "MIN_FEATURES", 1)
    (codes,) = RobustLasso(atoms).solve(queries, [eps])
    np.testing.assert_allclose(codes.toarray(), general(atoms, queries, eps), atol=1e-5)
