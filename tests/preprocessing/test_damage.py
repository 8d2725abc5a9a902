"""Blocks and corrupted values, against what their flags promise."""

import numpy as np
import pytest
import scipy.stats

from crdask.data.random_streams import keyed_uniforms
from crdask.data.sample_set import SampleSet, pixel_positions
from crdask.data.schema import Schema
from crdask.preprocessing.damage import Damage, MixedDamage, as_occluder

NUMBERS = np.arange(200)


def of_images(shape, kind=Damage, seed=0, resample=0):
    """Damage whose range is 10 to 250, with black images in which all of it shows."""
    size = int(np.prod(shape))
    training = np.resize(np.uint8([10, 250, 90]), (2, size))
    damage = kind.fitted(training, Schema(size, image_shape=shape), seed, resample)
    return damage, np.zeros((len(NUMBERS), size), np.uint8)


@pytest.mark.parametrize(
    ("shape", "share", "block"),
    [((48, 42), 0.5, (32, 32)), ((20, 20, 3), 0.3, (11, 11)), ((10, 40), 0.5, (10, 20))],
)
def test_one_whole_block_covers_the_share_anywhere_in_the_image(shape, share, block):
    damage, black = of_images(shape)
    covered = damage.at_level(share, 0).values(black, NUMBERS).reshape(-1, *shape[:2], *shape[2:])
    assert covered.dtype == np.uint8
    assert covered[covered > 0].min() >= 10
    assert covered.max() <= 250
    corners = set()
    for image in covered:
        lines, columns = np.nonzero(np.atleast_3d(image).all(axis=2))
        assert (np.ptp(lines) + 1, np.ptp(columns) + 1) == block
        assert len(lines) == np.prod(block)
        corners.add(columns.min())
    assert (min(corners), max(corners)) == (0, shape[1] - block[1])


def test_the_block_shows_the_users_picture_in_grey_or_in_colour():
    picture = np.zeros((30, 50, 3), np.uint8)
    picture[:, 25:, 1] = 255  # black on the left, and green on the right
    for shape, right in [((8, 8), 10 + 0.587 * 240), ((8, 8, 3), [10, 250, 10])]:
        damage, black = of_images(shape)
        covered = damage.at_level(1, 0, as_occluder(picture)).values(black, NUMBERS)
        image = covered[0].reshape(shape)
        np.testing.assert_allclose(image[:, 0], 10, atol=1)
        np.testing.assert_allclose(image[:, -1], np.broadcast_to(right, image[:, -1].shape), atol=1)


def test_exactly_the_share_of_values_becomes_uniform_over_each_columns_range():
    training = np.array([[0.0, 100] * 10, [1, 300] * 10])
    damage, values = Damage.fitted(training, Schema(20), 0, 0), np.full((200, 20), -1.0)
    less, more = (damage.at_level(0, share).values(values, NUMBERS) for share in (0.3, 0.5))
    assert set((less >= 0).sum(axis=1)) == {6}
    assert set((more >= 0).sum(axis=1)) == {10}
    np.testing.assert_array_equal(more[less >= 0], less[less >= 0])
    for noise, bounds in [(more[:, ::2], (0, 1)), (more[:, 1::2], (100, 200))]:
        assert scipy.stats.kstest(noise[noise >= 0], "uniform", bounds).pvalue > 0.01
    assert scipy.stats.chisquare((more >= 0).sum(axis=0)).pvalue > 0.01


def test_empty_cells_stay_empty_and_do_not_count():
    values = np.tile([np.nan] * 6 + [-1.0] * 4, (200, 1))
    damage = Damage.fitted(np.array([[0.0] * 10, [1.0] * 10]), Schema(10), 0, 0)
    corrupted = damage.at_level(0, 0.5).values(values, NUMBERS)
    assert np.isnan(corrupted[:, :6]).all()
    assert set((corrupted[:, 6:] >= 0).sum(axis=1)) == {2}


@pytest.mark.parametrize("kind", [Damage, MixedDamage])
def test_damage_depends_on_the_seed_the_split_and_the_number_alone(kind):
    def damaged(numbers, **draw):
        damage, black = of_images((12, 12), kind, **draw)
        return damage.at_level(0.3, 0.2).values(black[: len(numbers)], numbers)

    some = np.array([3, 77, 150])
    np.testing.assert_array_equal(damaged(NUMBERS)[some], damaged(some))
    assert (damaged(some) != damaged(some, seed=1)).any(axis=1).all()
    assert (damaged(some) != damaged(some, resample=1)).any(axis=1).all()


def test_a_window_finds_each_pixel_as_it_is_corrupted_itself():
    cube = np.random.RandomState(0).rand(9, 7, 10)
    pixels = cube.reshape(-1, 10)
    damage = Damage.fitted(pixels, Schema(10), 0, 0).at_level(0, 0.4)
    some = np.array([2, 30, 61])
    damaged = damage(SampleSet.bare(pixels[some], pixel_positions(some, cube), cube), np.arange(3))
    np.testing.assert_array_equal(damaged.cube[0:9].reshape(-1, 10)[some], damaged.values)
    np.testing.assert_array_equal(damaged.cube[4:6], damaged.cube[0:9][4:6])
    assert set((damaged.cube[0:9] != cube).sum(axis=2).ravel()) == {4}


def test_the_uniform_numbers_of_neighbouring_samples_are_unrelated():
    values = keyed_uniforms(5, "a purpose", np.arange(2000), 50)
    assert scipy.stats.kstest(values.ravel(), "uniform").pvalue > 0.01
    for shifted in (np.roll(values, 1, axis=0), np.roll(values, 1, axis=1)):
        assert abs(np.corrcoef(values.ravel(), shifted.ravel())[0, 1]) < 0.01
