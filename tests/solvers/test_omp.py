import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from crdask.solvers.rows import MAX_GRAM_ATOMS
from crdask.solvers.sparse_codes.omp import OMP


def textbook(atoms, query, n_atoms):
    chosen, residual, code = [], query, np.zeros(len(atoms))
    for _ in range(n_atoms):
        chosen.append(np.argmax(np.abs(atoms @ residual) / np.linalg.norm(atoms, axis=1)))
        code[chosen] = np.linalg.lstsq(atoms[chosen].T, query)[0]
        residual = query - code @ atoms
    return code


def solve(atoms, queries, n_atoms):
    return OMP(atoms).solve(queries, [n_atoms])[0].toarray()


@pytest.mark.parametrize(("n", "d"), [(150, 20), (15, 40), (MAX_GRAM_ATOMS + 1, 20)])
def test_codes_are_the_textbook_ones_on_atoms_of_any_length(n, d):
    rng = np.random.default_rng(0)
    lengths = 10 ** rng.uniform(-2, 2, n)
    atoms, queries = rng.normal(size=(n, d)) * lengths[:, None], rng.normal(size=(6, d))
    limits = [5, 0, 13, 1]
    for limit, codes in zip(limits, OMP(atoms).solve(queries, limits), strict=True):
        expected = np.array([textbook(atoms, query, limit) for query in queries])
        assert_allclose(codes.toarray() * lengths, expected * lengths, atol=1e-9)


def test_atoms_that_single_precision_cannot_tell_apart_are_chosen_exactly():
    rng = np.random.default_rng(0)
    atoms, queries = 1 + 1e-8 * rng.normal(size=(200, 10)), rng.normal(size=(20, 10))
    assert_allclose(solve(atoms, queries, 1), [textbook(atoms, query, 1) for query in queries])


def test_each_step_takes_a_best_atom_and_refits(awkward):
    atoms, queries = awkward
    units = atoms / np.maximum(np.linalg.norm(atoms, axis=1, keepdims=True), 1e-300)
    path = [codes.toarray() for codes in OMP(atoms).solve(queries, range(5))]
    for k in range(1, 5):
        assert np.count_nonzero(path[k], axis=1).max() <= k
        before, after = (np.abs((queries - path[j] @ atoms) @ units.T) for j in (k - 1, k))
        assert (after[path[k] != 0] < 1e-7).all()
        assert_allclose((before * (path[k] != 0)).max(axis=1), before.max(axis=1), atol=1e-7)


@pytest.mark.parametrize("copies", [1, MAX_GRAM_ATOMS // 60 + 1])
def test_a_pursuit_stops_when_nothing_is_left_to_explain(plain, copies):
    atoms, queries = plain
    queries = np.vstack([3 * atoms[7], np.zeros(15), queries[0]])
    many = np.tile(atoms, (copies, 1))
    codes = solve(many, queries, 1000)
    assert np.count_nonzero(codes, axis=1).tolist() == [1, 0, 15]
    assert_allclose(codes @ many, queries, atol=1e-12)


def test_a_pursuit_stops_at_the_span_of_the_atoms():
    rng = np.random.default_rng(0)
    atoms, queries = rng.normal(size=(40, 3)) @ rng.normal(size=(3, 10)), rng.normal(size=(5, 10))
    assert np.count_nonzero(solve(atoms, queries, 8), axis=1).tolist() == [3] * 5


def test_zero_and_repeated_atoms_are_never_taken(plain):
    atoms, queries = plain
    codes = solve(np.vstack([0 * atoms, atoms, atoms, -2 * atoms]), queries, 6)
    assert_allclose(codes, np.pad(solve(atoms, queries, 6), [(0, 0), (60, 120)]), atol=1e-12)


def test_a_code_does_not_depend_on_its_batch(integers):
    queries = np.random.default_rng(0).integers(-2, 3, (600, 8))
    solver = pickle.loads(pickle.dumps(OMP(integers[0])))
    backwards = solver.solve(queries[::-1], [7, 4])[1].toarray()
    assert_array_equal(backwards[::-1], solve(integers[0], queries, 4))


def test_layout_changes_nothing(integers, relaid):
    assert_array_equal(solve(*map(relaid, integers), 3), solve(*integers, 3))


def test_empty_problems_have_empty_codes(plain):
    atoms, queries = plain
    assert solve(atoms, queries[:0], 3).shape == (0, 60)
    assert solve(atoms[:0], queries, 3).shape == (10, 0)
    assert not solve(0 * atoms, queries, 3).any()


def test_a_negative_number_of_atoms_is_refused(plain):
    with pytest.raises(ValueError, match="n_atoms"):
        solve(*plain, -1)
