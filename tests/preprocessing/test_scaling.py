import numpy as np
import pytest

from crdask.preprocessing.scaling import Scaling


@pytest.mark.parametrize("name", ["unit", "zero-mean", "standard", "none"])
@pytest.mark.parametrize("shape", [(819, 80), (33, 2047), (7, 9001)])
@pytest.mark.parametrize("layout", "CF")
def test_scaling_in_a_new_order_changes_no_digit(name, shape, layout):
    random = np.random.RandomState(0)
    measurements = np.asarray(random.standard_normal(shape), order=layout)
    scaling, order = Scaling.fitted(name, measurements, True), random.permutation(shape[0])
    pairs = zip(scaling.in_order(measurements, order), scaling(measurements), strict=True)
    for found, expected in pairs:
        np.testing.assert_array_equal(found, expected[order])
