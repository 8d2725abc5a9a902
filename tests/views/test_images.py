"""The views of images, against their formulas stated one pixel at a time."""

import math

import numpy as np
import pytest
from PIL import Image

from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.views import patches
from crdask.views.hog import HOG
from crdask.views.images import Thumbnail
from crdask.views.patches import Patches, learn_filters, spherical_kmeans

SHAPES = [(9, 12, 1), (12, 9, 3)]


def fitted(view, images):
    schema = Schema(images[0].size, image_shape=images.shape[1:])
    return view.fit(images.reshape(len(images), -1), schema, np.random.RandomState(0))


def features(transform, images):
    return transform(SampleSet.bare(images.reshape(len(images), -1)))


def stretched(image):
    return (image - image.min()) / np.ptp(image)


def at(image, line, column):
    """The pixel there, or the nearest one on the edge."""
    return image[min(max(line, 0), len(image) - 1), min(max(column, 0), image.shape[1] - 1)]


def cell_means(maps, grid):
    """(grid, grid, depth) means of (height, width, depth) maps, under tent-shaped weights."""

    def tent(cell, length):
        centres = (np.arange(grid) + 0.5) * length / grid
        return np.interp(np.arange(length) + 0.5, centres, np.eye(grid)[cell])

    means = np.empty((grid, grid, maps.shape[2]))
    for down, across in np.ndindex(grid, grid):
        weights = np.outer(tent(down, len(maps)), tent(across, maps.shape[1]))
        means[down, across] = np.average(maps, axis=(0, 1), weights=weights)
    return means


def plain_hog(image, grid, bins):
    votes = np.zeros((*image.shape[:2], bins))
    for y, x in np.ndindex(image.shape[:2]):
        across = at(image, y, x + 1) - at(image, y, x - 1)
        down = at(image, y + 1, x) - at(image, y - 1, x)
        dy, dx = max(zip(down, across, strict=True), key=lambda pair: math.hypot(*pair))
        for k in range(bins):
            apart = abs(math.remainder(math.atan2(dy, dx) * bins / math.tau - k, bins))
            votes[y, x, k] = math.hypot(dy, dx) * max(1 - apart, 0)
    histograms = cell_means(votes, grid)
    totals = histograms.sum(axis=2)
    for y, x in np.ndindex(grid, grid):
        around = np.mean([at(totals, y + i, x + j) for i in (-1, 0, 1) for j in (-1, 0, 1)])
        histograms[y, x] /= around + totals.mean() / 2
    return np.sqrt(histograms).ravel()


def plain_patches(image, filters, size, grid):
    offsets = np.arange(size) - (size - 1) // 2
    maps = np.empty((*image.shape[:2], 2 * filters.shape[1]))
    for y, x in np.ndindex(image.shape[:2]):
        patch = np.sqrt([at(image, y + i, x + j) for i in offsets for j in offsets]).ravel()
        responses = (patch - patch.mean()) / np.sqrt(patch.var() + 1e-4) @ filters
        maps[y, x] = np.maximum(np.concatenate([responses, -responses]) - 1.5, 0)
    return np.sqrt(cell_means(maps, grid)).ravel()


@pytest.mark.parametrize("shape", SHAPES)
def test_hog_is_its_formula(shape):
    images = np.random.RandomState(0).rand(2, *shape)
    expected = [plain_hog(stretched(image), 4, 7) for image in images]
    found = features(fitted(HOG(grid=4, bins=7), images), images)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "size", "grid"),
    [
        (SHAPES[0], 3, 1),
        (SHAPES[1], 4, 3),
        (SHAPES[1], 2, 2),
        (SHAPES[0], 6, 4),
        (SHAPES[1], 10, 2),
    ],
)
def test_patches_is_its_formula(shape, size, grid):
    training, images = np.random.RandomState(0).rand(2, 3, *shape)
    transform = fitted(Patches(size=size, filters=5, grid=grid), training)
    filters = transform.function.filters
    expected = [plain_patches(stretched(image), filters, size, grid) for image in images]
    assert np.mean(np.array(expected) > 0) > 0.5
    np.testing.assert_allclose(features(transform, images), expected, atol=1e-4)


def test_patterns_are_the_directions_along_which_patches_lie():
    random = np.random.RandomState(0)
    directions = np.linalg.qr(random.randn(10, 3))[0].T
    lying = random.randn(900, 1) * np.tile(directions, (300, 1)) + 0.05 * random.randn(900, 10)
    found = spherical_kmeans(np.vstack([lying, np.zeros((5000, 10))]), 12, random)
    np.testing.assert_allclose(np.linalg.norm(found, axis=1), 1)
    assert np.abs(found @ directions.T).max(axis=0).min() > 0.995


def test_filters_are_whitened_patterns_whose_responses_have_unit_mean_square(monkeypatch):
    sample = np.random.RandomState(0).randn(500, 3) @ [[3, 1, 0], [0, 1, 0], [0, 1, 0.1]]
    monkeypatch.setattr(patches, "N_ITERATIONS", 0)  # each pattern is then one whitened patch
    filters = learn_filters(sample, 4, np.random.RandomState(0))
    assert np.mean((sample @ filters) ** 2) == pytest.approx(1, rel=1e-5)
    unwhitened = (sample.T @ sample / 500 + 0.3 * np.eye(3)) @ filters
    lengths = np.outer(np.linalg.norm(sample, axis=1), np.linalg.norm(unwhitened, axis=0))
    np.testing.assert_allclose((sample @ unwhitened / lengths).max(axis=0), 1, atol=1e-9)


def test_images_of_many_channels_get_smaller_patches():
    images = np.random.RandomState(0).rand(3, 6, 6, 100)
    assert fitted(Patches(filters=4), images).function.filters.shape == (2 * 2 * 100, 4)
    assert "channels" in Patches().unsupported_reason(Schema(4 * 600, image_shape=(2, 2, 600)))


def test_a_thumbnail_keeps_the_proportions_and_the_values():
    image = np.random.RandomState(0).randint(64, 192, (1, 40, 80, 3)).astype(np.uint8)
    expected = Image.fromarray(image[0]).resize((20, 10), Image.Resampling.BICUBIC)
    found = features(fitted(Thumbnail(features=600), image), image)
    np.testing.assert_allclose(found[0], np.ravel(expected), atol=1.1)  # Pillow rounds twice
    assert np.array_equal(features(fitted(Thumbnail(features=10**6), image), image)[0], image.flat)


def test_a_large_image_is_described_at_the_working_size():
    lines, columns = np.mgrid[:1:320j, :1:320j]
    large = np.sin(9 * lines + 5 * columns**2)[None]
    small = large.reshape(1, 32, 10, 32, 10).mean(axis=(2, 4))
    found, expected = (features(fitted(HOG(side=32), each), each) for each in (large, small))
    np.testing.assert_allclose(found**2, expected**2, atol=0.02)
