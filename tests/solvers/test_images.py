import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from crdask.readers.rows import resized
from crdask.solvers.images.resizing import resize
from crdask.solvers.images.responses import FilterBank, pooled_responses

FILTERS = {"linear": Image.Resampling.BILINEAR, "cubic": Image.Resampling.BICUBIC}


def by_pillow(image, size, interpolation, box=None):
    planes = (Image.fromarray(plane.astype(np.float32)) for plane in np.moveaxis(image, 2, 0))
    return np.dstack([each.resize(size[::-1], FILTERS[interpolation], box) for each in planes])


@pytest.mark.parametrize("interpolation", FILTERS)
@pytest.mark.parametrize(
    ("shape", "size", "box"),
    [
        ((37, 53, 3), (9, 11), None),
        ((30, 50, 1), (21, 21), (10.3, 0, 39.7, 30)),
        ((5, 7, 4), (16, 13), None),
        ((6, 40, 2), (6, 1), None),
        ((1, 1, 3), (3, 2), None),
    ],
)
def test_resizing_gives_what_pillow_gives(shape, size, box, interpolation):
    image = np.random.RandomState(0).randint(256, size=shape).astype(np.uint8)
    expected = by_pillow(image, size, interpolation, box)
    np.testing.assert_allclose(resize(image, size, interpolation, box), expected, atol=1e-4)
    np.testing.assert_allclose(resize(image / 2, size, interpolation, box), expected / 2, atol=1e-4)


@pytest.mark.parametrize("shape", [(48, 64, 3), (64, 36, 3), (50, 47, 3), (20, 30, 3)])
def test_a_photograph_is_read_to_the_same_bytes_as_through_pillow(shape):
    image = np.random.RandomState(0).randint(256, size=shape).astype(np.uint8)
    expected = by_pillow(image, (45, 45), "linear")
    assert np.array_equal(np.rint(resized(image, (45, 45))), np.rint(expected))


@pytest.mark.parametrize("size", range(1, 11))
def test_responses_keep_their_digits_on_flat_ground_beside_an_edge(size):
    random = np.random.RandomState(size)
    image = (np.arange(24)[:, None, None] > 10) + 0.01 * random.rand(24, 19, 3)
    image, filters = image.astype(np.float32), random.randn(size * size * 3, 37) / size
    patches = sliding_window_view(image.astype(float), (size, size, 3))
    patches = patches.reshape(*patches.shape[:2], -1)
    patches = patches - patches.mean(axis=2, keepdims=True)
    responses = patches / np.sqrt(patches.var(axis=2, keepdims=True) + 1e-4) @ filters
    down, across = (np.eye(length, dtype=np.float32) for length in responses.shape[:2])
    found = pooled_responses(image, 1e-4, FilterBank.of(filters, size), 0.1, down, across)
    expected = np.maximum(np.stack([responses, -responses], axis=2) - 0.1, 0)
    np.testing.assert_allclose(found, expected, atol=2e-3)
