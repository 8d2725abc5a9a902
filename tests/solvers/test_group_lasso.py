import pickle
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from crdask.solvers.sparse_codes.group_lasso import GroupLasso

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

EPS = [0.02, 1.0, 0.002]


def solve(atoms, bounds, queries, eps):
    return GroupLasso(atoms, bounds).solve(queries, [eps])[0]


def assert_optimal(atoms, bounds, queries, all_eps):
    for eps, codes in zip(all_eps, GroupLasso(atoms, bounds).solve(queries, all_eps), strict=True):
        for query, code in zip(queries, codes, strict=True):
            pull = 2 * atoms @ (query - code @ atoms)
            for a, b in pairwise(bounds):
                if length := np.linalg.norm(code[a:b]):
                    assert np.linalg.norm(pull[a:b] - eps * code[a:b] / length) <= 1e-6 * eps
                else:
                    assert np.linalg.norm(pull[a:b]) <= (1 + 1e-6) * eps


@pytest.mark.parametrize("n_classes", [1, 4, 60])
def test_codes_are_optimal_on_awkward_dictionaries_with_uneven_and_empty_classes(
    awkward, n_classes
):
    atoms, queries = awkward
    cuts = np.sort(np.random.default_rng(0).integers(0, len(atoms), n_classes - 1))
    assert_optimal(atoms, [0, *cuts, len(atoms)], queries, EPS)


def test_orthonormal_atoms_shrink_each_class_by_half_of_eps():
    codes = solve(np.eye(4), [0, 2, 4], [[3, 4, 0.3, 0.4]], 2.0)
    assert_allclose(codes, [[2.4, 3.2, 0, 0]], atol=1e-8)


def test_codes_agree_with_proximal_gradient_descent(plain):
    atoms, queries = plain
    step, codes = 0.5 / np.linalg.norm(atoms, 2) ** 2, np.zeros((10, 60))
    for _ in range(5000):
        groups = (codes + 2 * step * (queries - codes @ atoms) @ atoms.T).reshape(10, 6, 10)
        lengths = np.linalg.norm(groups, axis=2, keepdims=True)
        codes = (groups * np.maximum(1 - step * 0.5 / lengths, 0)).reshape(10, 60)
    assert_allclose(solve(atoms, np.arange(0, 61, 10), queries, 0.5), codes, atol=1e-7)


@pytest.mark.parametrize(("n_classes", "size", "d"), [(300, 3, 40), (200, 2, 420)])
def test_hundreds_of_classes_are_solved(n_classes, size, d):
    rng = np.random.default_rng(0)
    atoms = np.repeat(rng.normal(size=(n_classes, d)), size, axis=0)
    atoms = (atoms + rng.normal(size=atoms.shape)) / np.sqrt(2 * d)
    queries = atoms[:1] + rng.normal(size=(1, d)) / np.sqrt(2 * d)
    assert_optimal(atoms, np.arange(n_classes + 1) * size, queries, [0.2, 0.02])


def test_a_repeated_class_is_solved(plain):
    atoms, queries = plain
    assert_optimal(np.vstack([atoms, atoms]), np.arange(0, 121, 20), queries, EPS)


def test_unscaled_pixels_are_solved():
    rows = np.random.default_rng(0).integers(0, 256, (205, 30)).astype(float)
    assert_optimal(rows[:200], np.arange(0, 201, 20), rows[200:], [0.2, 200.0])


def test_a_code_does_not_depend_on_the_rest_of_the_call(integers):
    atoms, queries = integers
    solver = pickle.loads(pickle.dumps(GroupLasso(atoms, np.arange(31))))
    alone = [solve(atoms, np.arange(31), [query], EPS[2])[0] for query in queries]
    assert_allclose(solver.solve(queries, EPS)[2], alone, atol=1e-12)


def test_layout_changes_nothing(integers, relaid):
    atoms, queries = integers
    expected = solve(atoms, [0, 9, 30], queries, 1.0)
    assert_array_equal(solve(relaid(atoms), [0, 9, 30], relaid(queries), 1.0), expected)


def test_empty_problems_have_empty_codes(plain):
    atoms, queries = plain
    assert solve(atoms, [0, 30, 60], queries[:0], 0.1).shape == (0, 60)
    assert solve(atoms[:0], [0, 0], queries, 0.1).shape == (10, 0)
    assert not solve(0 * atoms, [0, 30, 60], queries, 0.1).any()


@pytest.mark.parametrize(
    ("bounds", "eps", "message"),
    [([0, 59], 1, "bounds"), ([0, 40, 30, 60], 1, "bounds"), ([0, 60], 0, "eps must be positive")],
)
def test_bad_input_is_refused(plain, bounds, eps, message):
    atoms, queries = plain
    with pytest.raises(ValueError, match=message):
        solve(atoms, bounds, queries, eps)
