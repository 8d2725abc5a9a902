"""The view of gradient orientations, against its formula and on occluded images."""

import math
import pickle

import numpy as np
import pytest
import scipy

import crdask
from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.views.registry import parse_views


def describe(images, spelling="orientations"):
    """Return the features of a stack of images, from a transform that has been pickled."""
    rows = images.reshape(len(images), -1)
    schema = Schema(rows.shape[1], image_shape=images.shape[1:])
    view = parse_views(spelling)[0].view
    transform = pickle.loads(pickle.dumps(view.fit(rows[:0], schema, np.random.RandomState(0))))
    features = transform(SampleSet.bare(rows))
    assert (features.shape[1], features.dtype) == (view.n_features(schema), np.float32)
    return features


def plain_orientations(image):
    height, width, channels = image.shape
    features = np.zeros((2, height, width))
    for y, x, channel, left, up in np.ndindex(height, width, channels, 2, 2):
        plane = image[:, :, channel]
        dx = plane[y, min(x + 1 - left, width - 1)] - plane[y, max(x - left, 0)]
        dy = plane[min(y + 1 - up, height - 1), x] - plane[max(y - up, 0), x]
        if dx or dy:
            angle = math.atan2(dy, dx)
            features[:, y, x] += math.cos(angle), math.sin(angle)
    return features.ravel() / (4 * channels)


@pytest.mark.parametrize("shape", [(9, 12, 1), (12, 9, 3), (1, 9, 1), (2, 2, 5)])
def test_the_features_are_mean_cosines_and_sines_of_the_gradient_angles(shape):
    images = np.random.RandomState(0).randint(8, size=(3, *shape))
    expected = [plain_orientations(image) for image in images]
    np.testing.assert_allclose(describe(images), expected, atol=1e-5)


def test_an_images_features_depend_neither_on_its_batch_nor_on_its_exposure():
    images = np.random.RandomState(0).randint(256, size=(70, 30, 40, 3)).astype(np.uint8)
    features = describe(images)
    np.testing.assert_array_equal(describe(images[[69, 3]]), features[[69, 3]])
    np.testing.assert_allclose(describe(images * 1e-9 - 4e-8), features, atol=1e-4)


def test_a_large_image_is_reduced_and_its_flat_part_has_no_direction():
    lines, columns = np.mgrid[:333, :333]
    image = np.where(columns < 166, 777.7, 3 * columns + 4 * lines)
    cosines, sines = describe(image[None], "orientations:side=32").reshape(2, 32, 32)
    np.testing.assert_allclose([cosines[:, :12], sines[:, :12]], 0, atol=2e-3)
    np.testing.assert_allclose(cosines[3:-3, 20:-3], 0.6, atol=0.01)
    np.testing.assert_allclose(sines[3:-3, 20:-3], 0.8, atol=0.01)


def test_blank_images_give_zeros_and_missing_pixels_give_finite_features():
    images = np.random.RandomState(0).rand(3, 8, 8)
    images[0] = 7
    images[1] = np.nan
    images[2, ::3] = np.nan
    features = describe(images)
    assert not features[:2].any()
    assert np.isfinite(features[2]).all() and features[2].any()


def test_ridge_recognises_half_covered_images_in_this_view_and_not_in_their_pixels():
    random = np.random.RandomState(0)
    patterns = scipy.ndimage.gaussian_filter(random.rand(20, 24, 24), (0, 1, 1))
    labels = np.arange(100) % 20
    images = patterns[labels] + 0.01 * random.randn(100, 24, 24)
    images[60:, :12] = 3 * random.rand(40, 12, 24)
    accuracies = []
    for rows in (images.reshape(100, -1), describe(images)):
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        scores = crdask.residuals(rows[:60], labels[:60], rows[60:], "ridge:eps=1")
        accuracies.append(np.mean(scores[:, 0].argmin(axis=1) == labels[60:]))
    assert accuracies[0] < 0.7 and accuracies[1] == 1
