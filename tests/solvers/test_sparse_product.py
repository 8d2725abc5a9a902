import numpy as np
import pytest

from crdask.model.sensor import Sensor


@pytest.mark.parametrize("density", [0, 0.02, 0.2, 1])
def test_measurements_are_the_plain_product_however_sparse_the_samples(density):
    random = np.random.RandomState(0)
    samples = random.randint(1, 256, (1200, 51)) * (random.uniform(size=(1200, 51)) < density)
    samples[7] = 255  # one full row among the sparse
    phi = random.standard_normal((33, 51))
    found = Sensor(phi)(np.asfortranarray(samples, dtype=np.uint8))
    np.testing.assert_allclose(found, samples @ phi.T, atol=1e-10)
