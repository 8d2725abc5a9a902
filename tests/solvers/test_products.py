import numpy as np
import pytest

from crdask.preprocessing.sensor import Sensor
from crdask.solvers.products import product, squared_lengths


@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
@pytest.mark.parametrize("density", [0, 0.02, 0.2, 1])
def test_measurements_are_the_plain_product_however_sparse_the_samples(density, dtype):
    random = np.random.RandomState(0)
    samples = random.randint(1, 256, (1203, 51)) * (random.uniform(size=(1203, 51)) < density)
    samples[7] = 255  # one full row among the sparse
    phi = random.standard_normal((33, 51))
    found = Sensor(phi)(np.asfortranarray(samples, dtype=dtype))
    np.testing.assert_allclose(found, samples @ phi.T, atol=1e-10)


@pytest.mark.parametrize("widths", [[1, 1], [7, 7, 7], [20, 20], [9, 4, 0]])
def test_squared_lengths_are_those_of_the_plain_products(widths):
    random, edges = np.random.RandomState(0), np.cumsum([0, *widths])
    operators, queries = random.randn(widths[0], edges[-1]), random.randn(37, widths[0])
    parts = np.split(queries @ operators, edges[1:-1], axis=1)
    expected = np.column_stack([np.sum(part**2, axis=1) for part in parts])
    np.testing.assert_allclose(squared_lengths(operators, edges)(queries), expected, atol=1e-12)


@pytest.mark.parametrize("width", [1, 300, 8192])
def test_a_rows_measurements_do_not_depend_on_the_rows_beside_it(width):
    random = np.random.RandomState(0)
    samples = random.randint(256, size=(71, width)) * (random.uniform(size=(71, width)) < 0.3)
    matrix, order = random.standard_normal((width, 11)), random.permutation(71)
    found = product(samples, matrix)
    np.testing.assert_allclose(found, samples @ matrix, atol=1e-8)
    np.testing.assert_array_equal(product(samples[order[:50]], matrix), found[order[:50]])
