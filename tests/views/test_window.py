import warnings

import numpy as np
import pytest

from crdask.data.sample_set import SampleSet
from crdask.errors import InputError
from crdask.views import window
from crdask.views.window import Window


class Watched:
    """A cube that notes the lines that are read."""

    def __init__(self, values):
        self.values, self.shape, self.dtype, self.reads = values, values.shape, values.dtype, []

    def __getitem__(self, lines):
        self.reads.append(range(len(self.values))[lines])
        return self.values[lines]


def means(size, cube, places):
    transform = Window(size=size).fit(np.empty((0, cube.shape[2])), None, None)
    return transform(SampleSet.bare(np.empty((len(places), cube.shape[2])), np.array(places), cube))


def plain(size, cube):
    padded = np.pad(cube.astype(float), [(size // 2,) * 2] * 2 + [(0, 0)], constant_values=np.nan)
    with warnings.catch_warnings(action="ignore"):  # some windows hold nothing
        return [
            np.nanmean(padded[line : line + size, column : column + size], axis=(0, 1))
            for line, column in np.ndindex(cube.shape[:2])
        ]


@pytest.mark.parametrize("size", [3, 7, 31])
def test_a_window_is_the_mean_of_the_values_that_are_there(size):
    random = np.random.RandomState(0)
    cube = random.rand(13, 9, 3)
    cube[random.rand(*cube.shape) < 0.2] = cube[:3, :3] = np.nan
    found = means(size, cube, list(np.ndindex(13, 9)))
    np.testing.assert_allclose(found, plain(size, cube), rtol=1e-6)


def test_whole_numbers_do_not_overflow():
    cube = np.random.RandomState(0).randint(60_000, 65_536, (5, 6, 2)).astype(">u2")
    np.testing.assert_allclose(means(5, cube, list(np.ndindex(5, 6))), plain(5, cube), rtol=1e-6)


def test_only_the_lines_in_reach_are_read():
    cube = Watched(np.ones((100, 4, 2)))
    means(5, cube, [(70, 1), (0, 0), (72, 3)])
    assert cube.reads == [range(0, 3), range(68, 75)]


def test_a_tall_scene_is_read_in_bounded_strips_to_the_same_result(monkeypatch):
    cube = Watched(np.random.RandomState(0).rand(100, 4, 2))
    places = np.random.RandomState(1).permutation(list(np.ndindex(100, 4)))
    at_once = means(5, cube.values, places)
    monkeypatch.setattr(window, "STRIP_CELLS", 20 * 4 * 2)
    np.testing.assert_array_equal(means(5, cube, places), at_once)
    assert max(map(len, cube.reads)) <= 20
    assert sum(map(len, cube.reads)) < 150


def test_pixels_without_their_scene_or_outside_it_are_refused():
    with pytest.raises(InputError, match="needs the pixels of a scene"):
        Window().fit(np.empty((0, 2)), None, None)(SampleSet.bare(np.ones((3, 2))))
    with pytest.raises(IndexError, match="outside the scene"):
        means(3, np.ones((4, 4, 2)), [(0, 4)])
