from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from crdask.solvers.residuals import class_residuals

BOUNDS = [0, 0, 1, 12, 12, 30, 30]


def test_residuals_match_the_formula_with_empty_classes_and_codes(integers, relaid):
    atoms, queries = integers
    rng = np.random.default_rng(0)
    codes = rng.normal(size=(5, 30)) * (rng.random((5, 30)) < [[0], [0.1], [0.3], [1], [0]])
    expected = [
        np.sum((queries - codes[:, a:b] @ atoms[a:b]) ** 2, axis=1) for a, b in pairwise(BOUNDS)
    ]
    residuals = class_residuals(relaid(atoms), BOUNDS, relaid(queries), csr_array(codes))
    assert_allclose(residuals.T, expected)


def test_entries_may_be_in_any_order():
    codes = csr_array(([2.0, 1.0], [1, 0], [0, 2]), shape=(1, 2))
    assert_allclose(class_residuals(np.eye(2), [0, 1, 2], [[1, 2]], codes), [[4, 1]])
    assert codes.indices.tolist() == [1, 0]


def test_no_queries_have_no_residuals(integers):
    atoms, queries = integers
    assert class_residuals(atoms, BOUNDS, queries[:0], csr_array((0, 30))).shape == (0, 6)


def test_codes_of_another_dictionary_are_refused(integers):
    atoms, queries = integers
    with pytest.raises(ValueError, match="do not fit"):
        class_residuals(atoms, BOUNDS, queries, csr_array((5, 31)))
