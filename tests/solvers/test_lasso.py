import gzip
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import ElasticNet

from crdask.solvers.lasso import Lasso
from crdask.solvers.rows import MAX_GRAM_ATOMS
from crdask.solvers.sparse_codes.active_set.problem import Problem
from crdask.solvers.sparse_codes.fallbacks import by_least_distance, by_newton

EPS = [0.02, 1.0, 0.002, 0.2]


def errors(atoms, queries, codes, eps, l2=0.0):
    """Each coefficient's distance from its optimality condition."""
    pull = 2 * ((queries - codes @ atoms) @ atoms.T - l2 * codes)
    return np.where(codes != 0, np.abs(pull - eps * np.sign(codes)), np.abs(pull) - eps)


def solve(atoms, queries, eps, l2=0.0):
    return Lasso(atoms, l2).solve(queries, [eps])[0].toarray()


def assert_optimal(atoms, queries, all_eps, l2=0.0):
    for eps, codes in zip(all_eps, Lasso(atoms, l2).solve(queries, all_eps), strict=True):
        assert errors(atoms, queries, codes.toarray(), eps, l2).max() <= 1e-6 * eps


def assert_exact_to_rounding(atoms, queries, eps):
    codes, lengths = solve(atoms, queries, eps), np.linalg.norm(atoms, axis=1)
    sizes = np.linalg.norm(queries, axis=1) + np.abs(codes) @ lengths
    bound = np.maximum(1e-6 * eps, 64 * np.finfo(float).eps * np.outer(sizes, lengths))
    assert (errors(atoms, queries, codes, eps) <= bound).all()
    return codes


def padded_to_large(atoms):
    """The atoms, then enough short ones to rule out a Gram matrix."""
    short = 1e-7 * np.random.default_rng(3).normal(size=(MAX_GRAM_ATOMS + 1, atoms.shape[1]))
    return np.vstack([atoms, short])


@pytest.mark.parametrize("l2", [0.0, 1e-9, 0.05])
def test_codes_are_optimal_on_awkward_dictionaries(awkward, l2):
    assert_optimal(*awkward, EPS, l2)


def test_each_atom_can_have_its_own_l2(awkward):
    atoms, queries = awkward
    assert_optimal(atoms, queries, EPS, np.random.default_rng(0).choice([0, 1e-3, 1], len(atoms)))


@pytest.mark.parametrize("l2", [0.0, 0.05])
def test_large_dictionaries_give_the_same_codes(awkward, l2):
    atoms, queries = awkward
    large = padded_to_large(atoms)
    codes = solve(large, queries, 0.02, l2)
    assert errors(large, queries, codes, 0.02, l2).max() <= 1e-6 * 0.02
    assert_allclose(codes @ large, solve(atoms, queries, 0.02, l2) @ atoms, atol=1e-8)


@pytest.mark.parametrize(("d", "l2"), [(2, 0.0), (16, 0.0), (16, 0.5)])
def test_codes_are_optimal_among_thousands_of_rivals(d, l2):
    rows = np.random.default_rng(d).random((8010, d))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    assert_optimal(rows[:-10], rows[-12:], EPS, l2)


def test_a_large_dictionary_full_of_ties_is_solved():
    rows = np.random.default_rng(0).integers(0, 2, (12_000, 14)).astype(float)
    assert_optimal(rows[:-5], rows[-7:], [0.2, 0.02])


def test_a_large_dictionary_needs_no_gram_matrix():
    rows = np.random.default_rng(0).normal(size=(30_002, 10))
    solve(rows[:-2], rows[-2:], 1.0)
    tracemalloc.start()
    solve(rows[:-2], rows[-2:], 1.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * rows.nbytes


@pytest.mark.parametrize("l2", [0.0, 0.1])
def test_codes_agree_with_coordinate_descent(plain, l2):
    atoms, queries = plain
    l1, ridge = 0.05 / (2 * 15), l2 / 15
    model = ElasticNet(l1 + ridge, l1_ratio=l1 / (l1 + ridge), fit_intercept=False)
    expected = model.set_params(tol=1e-13, max_iter=10**6).fit(atoms.T, queries.T).coef_
    assert_allclose(solve(atoms, queries, 0.05, l2), expected, atol=1e-7)


def test_tied_atoms_both_enter():
    assert_allclose(solve(np.eye(2), [[1, 1]], 0.2), [[0.9, 0.9]], atol=1e-8)


@pytest.mark.parametrize("factor", [1.0, -1.0, 1 + 2e-16])
def test_copies_of_an_atom_share_its_coefficient_equally(plain, factor):
    atoms, queries = plain
    half = solve(atoms, queries, 0.02) / 2
    codes = solve(np.vstack([atoms, factor * atoms]), queries, 0.02)
    assert_allclose(codes, np.hstack([half, factor * half]), atol=1e-12)


@pytest.mark.parametrize("shape", [(120, 7), (200, 9)])
def test_among_many_optimal_codes_the_choice_depends_on_nothing_else(shape):
    rng = np.random.default_rng(0)
    atoms, queries = rng.integers(0, 2, shape), rng.integers(0, 3, (12, shape[1]))
    together = Lasso(atoms).solve(queries, EPS)[0].toarray()
    alone = np.vstack([solve(atoms, [query], EPS[0]) for query in queries])
    assert_allclose(alone, together, atol=1e-10)
    order = rng.permutation(len(atoms))
    assert_allclose(solve(atoms[order], queries, EPS[0]), together[:, order], atol=1e-10)


@pytest.mark.parametrize("large", [False, True])
def test_a_code_is_the_same_to_the_last_bit_in_any_batch(awkward, large):
    atoms, queries = awkward
    solver = Lasso(padded_to_large(atoms) if large else atoms)
    eps = [0.02, 1e-7]
    together = solver.solve(np.vstack([queries[::-1]] * 5), eps)
    for row, query in enumerate(queries, start=1):
        for codes, alone in zip(together, solver.solve([query], eps), strict=True):
            assert_array_equal(codes[[-row]].toarray(), alone.toarray())


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("n_copies", [0, 20])
def test_excluded_atoms_are_as_good_as_absent(plain, large, n_copies):
    atoms, queries = plain
    atoms = np.vstack([atoms, atoms[:n_copies], atoms[:n_copies]])
    if large:
        atoms = padded_to_large(atoms)
    first, second = np.random.default_rng(0).random((2, len(atoms))) < 0.3
    kept = ~(first | second)
    codes = Lasso(atoms).without(first).without(second).solve(queries, [0.02])[0]
    assert kept[codes.indices].all()
    assert_allclose(codes.toarray()[:, kept], solve(atoms[kept], queries, 0.02), atol=1e-10)


def test_a_path_goes_on_below_what_single_precision_can_tell(monkeypatch):
    monkeypatch.delattr("crdask.solvers.lasso.solve_by_fallback")
    rng = np.random.default_rng(0)
    rows = 1000 * (1 + rng.normal(size=(440, 30)) * 0.9 ** np.arange(30))
    atoms, queries = rows[:400], rows[400:]
    all_eps = [1e5, 10.0, 0.2, 0.02]
    for eps, codes in zip(all_eps, Lasso(atoms).solve(queries, all_eps), strict=True):
        assert_allclose(codes.toarray(), assert_exact_to_rounding(atoms, queries, eps), atol=1e-7)


def test_codes_come_in_the_order_of_the_queries_and_of_eps(plain):
    atoms, _ = plain
    assert_optimal(atoms, np.random.default_rng(0).normal(size=(1100, 15)), [0.5, 2.0, 0.5, 1.0])


def test_hundreds_of_atoms_can_be_active_beside_an_identity():
    rng = np.random.default_rng(0)
    faces = rng.random((303, 9)) @ rng.random((9, 500)) + 0.3 * rng.normal(size=(303, 500))
    faces[-3:] += 5 * rng.random((3, 500)) * (rng.random((3, 500)) < 0.4)
    faces /= np.linalg.norm(faces, axis=1, keepdims=True)
    atoms = np.vstack([faces[:-3], np.eye(500)])
    codes = solve(atoms, faces[-3:], 0.005)
    assert np.count_nonzero(codes, axis=1).min() > 300
    assert errors(atoms, faces[-3:], codes, 0.005).max() <= 1e-6 * 0.005


@pytest.mark.parametrize("shape", [(200, 30), (40, 300), (MAX_GRAM_ATOMS + 100, 10)])
def test_unscaled_pixels_are_as_exact_as_rounding_allows(shape):
    rows = np.random.default_rng(0).integers(0, 256, shape).astype(float)
    assert_exact_to_rounding(rows[:-4], rows[-5:], 0.002)


@pytest.mark.parametrize("large", [False, True])
def test_atoms_dependent_to_eight_digits_still_lower_the_objective(large):
    rng = np.random.default_rng(0)
    atoms = (rng.normal(size=(60, 2)) @ rng.normal(size=(2, 6))).astype(np.float32).astype(float)
    queries = rng.normal(size=(4, 6))
    if large:
        atoms = np.vstack([atoms, 1e-9 * padded_to_large(atoms)])
    codes = assert_exact_to_rounding(atoms, queries, 1e-10)
    assert np.abs(queries - codes @ atoms).max() < 0.01


@pytest.mark.parametrize(
    ("method", "l2"), [(by_least_distance, 0.0), (by_least_distance, 0.1), (by_newton, 0.01)]
)
def test_each_last_resort_is_optimal_by_itself(awkward, method, l2):
    atoms, queries = awkward
    n = len(atoms)
    problem = Problem(atoms, np.full(n, l2), np.ones(n), n, n)
    codes = np.array([method(problem, query, 0.01) for query in queries])
    assert errors(atoms, queries, codes, 0.02, l2).max() <= 1e-6 * 0.02


def test_a_path_can_pass_from_sparse_codes_to_dense_ones():
    rows = np.random.default_rng(0).normal(size=(1005, 10)) / 3
    assert np.count_nonzero(solve(rows[:-5], rows[-5:], 0.002, 1.0), axis=1).min() > 400
    assert_optimal(rows[:-5], rows[-5:], [*EPS, 0.0001], 1.0)


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_units_do_not_matter(plain, scale):
    atoms, queries = plain
    codes = solve(scale * atoms, scale * queries, 0.02 * scale**2)
    assert_allclose(codes, solve(atoms, queries, 0.02), atol=1e-10)


def test_without_penalties_the_code_fits_the_query(plain):
    atoms, queries = plain
    assert_allclose(solve(atoms, queries, 0.0) @ atoms, queries, atol=1e-12)


def test_empty_problems_have_empty_codes(plain):
    atoms, queries = plain
    assert solve(atoms, queries[:0], 0.1).shape == (0, 60)
    assert solve(atoms[:0], queries, 0.1).shape == (10, 0)
    assert not solve(0 * atoms, queries, 0.1).any()
    assert not solve(atoms, queries, 1e9).any()
    assert Lasso(atoms).solve(queries, []) == []


def test_layout_changes_nothing_and_input_is_left_alone(integers, relaid):
    atoms, queries = map(relaid, integers)
    assert_array_equal(solve(atoms, queries, 1.0), solve(*integers, 1.0))
    assert_array_equal(np.vstack([atoms, queries]), np.vstack(integers))


def test_a_solver_can_be_pickled_and_shared_by_threads(plain):
    atoms, _ = plain
    queries = np.random.default_rng(0).normal(size=(8, 100, 15))
    solver = pickle.loads(pickle.dumps(Lasso(atoms)))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda block: solver.solve(block, [0.1])[0], queries))
    for block, codes in zip(queries, results, strict=True):
        assert_allclose(codes.toarray(), solve(atoms, block, 0.1), atol=1e-12)


@pytest.mark.parametrize(
    ("atoms", "queries", "eps", "l2", "message"),
    [
        ([[np.nan]], [[1]], 1, 0, "atoms must be finite"),
        ([[1]], [[np.inf]], 1, 0, "queries must be finite"),
        ([[1]], [[1, 2]], 1, 0, "queries must have shape"),
        ([[1]], [[1]], -1, 0, "eps must be"),
        ([[1]], [[1]], 1, -1, "l2 must be"),
    ],
)
def test_bad_input_is_refused(atoms, queries, eps, l2, message):
    with pytest.raises(ValueError, match=message):
        solve(atoms, queries, eps, l2)


def test_digits_are_coded_optimally(real_data):
    with gzip.open(real_data / "mnist/t10k-images-idx3-ubyte.gz") as file:
        images = np.frombuffer(file.read(), np.uint8, offset=16).reshape(-1, 784)
    rows = images @ np.random.default_rng(0).normal(size=(784, 80))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    assert_optimal(np.vstack([rows[:1000], rows[:1000]]), rows[990:1100], EPS)
    assert_optimal(rows[:9000], rows[8995:9020], EPS)
