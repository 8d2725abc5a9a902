import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from crdask.solvers.compiled import kernel
from crdask.solvers.sparse_codes.active_set.problem import Problem
from crdask.solvers.sparse_codes.active_set.support import (
    as_support,
    drop,
    extend_factor,
    solve,
    support_arrays,
)
from crdask.solvers.sparse_codes.active_set.tiles import multiply, product_space, tiled


@kernel(allocates=False)
def solve_after_drops(arrays, gram, target, slots, members, solution):
    """Factor all of `gram`, solve for `target`, and then drop the atoms in some `slots`."""
    support = as_support(arrays, len(gram))
    for atom in range(len(gram)):
        for i in range(atom):
            support.column[i] = gram[atom, i]
        support.members[atom] = atom
        extend_factor(support, gram[atom, atom] - solve(support))
    for i in range(len(gram)):
        support.column[i] = target[i]
    product = solve(support)
    for slot in slots:
        product -= drop(support, slot)
    for i in range(support.size[0]):
        members[i] = support.members[i]
        solution[0, i] = support.direction[i]
        support.column[i] = target[members[i]]
    solve(support)
    for i in range(support.size[0]):
        solution[1, i] = support.direction[i]
    return product


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-12)])
@pytest.mark.parametrize("n", [5, 16, 33, 70])
def test_the_factor_inverts_the_gram_matrix_of_the_atoms_that_remain(n, dtype, tolerance):
    rng = np.random.default_rng(n)
    atoms = rng.normal(size=(n, 2 * n)) / np.sqrt(2 * n)
    gram, target = atoms @ atoms.T, rng.normal(size=n)
    slots = np.array([n - 1, 0, n // 2 - 1])
    kept = list(range(n))
    for slot in slots:
        del kept[slot]
    arrays = support_arrays(Problem(atoms, np.zeros(n), np.ones(n), n, n), dtype)
    members, solution = np.empty(n - 3, int), np.empty((2, n - 3))
    product = solve_after_drops(arrays, gram, target, slots, members, solution)
    expected = np.linalg.solve(gram[np.ix_(kept, kept)], target[kept])
    assert_array_equal(members, kept)
    assert_allclose(solution, [expected, expected], atol=tolerance)
    assert product == pytest.approx(expected @ target[kept], rel=tolerance)


@pytest.mark.parametrize(("n_vectors", "n_atoms"), [(1, 1), (4, 32), (37, 101)])
def test_tiles_give_the_plain_products(n_vectors, n_atoms):
    rng = np.random.default_rng(0)
    vectors, atoms = rng.normal(size=(n_vectors, 7)), rng.normal(size=(n_atoms, 7))
    products = product_space(n_vectors, n_atoms)
    multiply(vectors, tiled(atoms), products)
    assert_allclose(products[:n_vectors, :n_atoms], vectors @ atoms.T, atol=1e-5)
    assert not products[:, n_atoms:].any()
