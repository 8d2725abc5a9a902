"""The split of a scene into regions that lie apart."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import uniform_filter
from scipy.spatial.distance import cdist

from crdask.errors import InputError
from crdask.splitting.recipe import SplitRecipe
from crdask.splitting.sample_index import UNUSED, SampleIndex
from crdask.splitting.spatial import near
from crdask.splitting.splits import draw_split, max_validation_rows

GAP = 4


def index_of(truth):
    """The labelled pixels of a map, in which −1 is no label."""
    labels = truth[truth >= 0]
    names = tuple(map(str, range(labels.max() + 1)))
    counts = {"train": len(labels), "validation": 0, "test": 0}
    places = np.argwhere(truth >= 0)
    return SampleIndex(labels, np.arange(len(labels)), names, len(names), counts, positions=places)


def fields(seed, side=12, count=5, n_classes=4):
    """Square fields, equally many of each class, with a few left unlabelled."""
    classes = np.random.RandomState(seed).permutation(count**2) % (n_classes + 1) - 1
    return np.kron(classes.reshape(count, count), np.ones((side, side), dtype=int))


def distance(sample_index, rows, others):
    return cdist(sample_index.positions[rows], sample_index.positions[others], "chebyshev").min()


def refits(sample_index, split, gap=GAP):
    train = split.rows("train")
    for held in split.holdouts():
        yield train[held], train[~held & ~near(sample_index.positions[train], held, gap)]


@pytest.mark.parametrize("gap", [0, 1, 5])
@pytest.mark.parametrize("share", [0, 0.05, 1])
def test_near_marks_the_other_pixels_within_the_gap(gap, share):
    random = np.random.RandomState(gap)
    places, held = random.randint(40, size=(300, 2)), random.rand(300) < share
    within = (cdist(places, places[held], "chebyshev") <= gap).any(axis=1)
    np.testing.assert_array_equal(near(places, held, gap), within & ~held)


@pytest.mark.parametrize(
    "recipe",
    [
        SplitRecipe(),
        SplitRecipe(0.1),
        SplitRecipe(0.95),
        SplitRecipe(8, order="first"),
        SplitRecipe(0.1, 0.05),
        SplitRecipe(validation=20, test=0.2),
        SplitRecipe(folds=3),
        SplitRecipe(30, 10, folds=4),
    ],
    ids=str,
)
def test_roles_and_folds_lie_apart_and_every_fit_has_every_class(recipe):
    sample_index = index_of(fields(1))
    split = draw_split(sample_index, replace(recipe, gap=GAP), 0, 1)
    train, validation, test = map(split.rows, ("train", "validation", "test"))
    assert sample_index.class_sizes(train).all()
    assert distance(sample_index, test, np.union1d(train, validation)) > GAP
    assert sample_index.class_sizes(validation).all()
    assert split.cross_fitted == (recipe.validation is None)
    for held, kept in refits(sample_index, split) if split.cross_fitted else [(validation, train)]:
        assert distance(sample_index, held, kept) > GAP
        assert sample_index.class_sizes(kept).all()


def test_sizes_are_met_and_nested_and_resamples_differ():
    sample_index = index_of(fields(2))
    small, large, other = (
        draw_split(sample_index, SplitRecipe(size, test=50, gap=GAP), 0, resample)
        for size, resample in ((5, 0), (0.1, 0), (0.1, 1))
    )
    assert sample_index.class_sizes(small.rows("train")).tolist() == [5] * 4
    assert sample_index.class_sizes(large.rows("train")).tolist() == [72] * 4
    assert sample_index.class_sizes(large.rows("test")).tolist() == [50] * 4
    assert set(small.rows("train")) < set(large.rows("train")) != set(other.rows("train"))


def test_even_a_few_training_pixels_are_spread_and_all_beyond_them_are_tested():
    sample_index = index_of(fields(3))
    split = draw_split(sample_index, SplitRecipe(3, gap=GAP), 0, 0)
    train = split.rows("train")
    for row in train:
        others = train[(sample_index.labels[train] == sample_index.labels[row]) & (train != row)]
        assert distance(sample_index, [row], others) > GAP
    beyond = (
        cdist(sample_index.positions, sample_index.positions[train], "chebyshev").min(axis=1) > GAP
    )
    np.testing.assert_array_equal(split.rows("test"), np.flatnonzero(beyond))


@pytest.mark.parametrize("recipe", [SplitRecipe(gap=GAP), SplitRecipe(0.1, gap=GAP)])
def test_a_class_is_tested_if_it_is_wider_than_the_gap_and_else_only_trained_on(recipe):
    truth = fields(4)
    truth[20:22, 20 : 21 + GAP], truth[40:42, 40 : 42 + GAP] = 4, 5
    sample_index = index_of(truth)
    split = draw_split(sample_index, recipe, 0, 0)
    assert sample_index.class_sizes(split.rows("train")).all()
    assert (sample_index.class_sizes(split.rows("test")) > 0).tolist() == [1, 1, 1, 1, 0, 1]
    assert all(sample_index.class_sizes(kept).all() for _, kept in refits(sample_index, split))


def test_k_folds_of_regions_test_every_pixel_once():
    sample_index = index_of(fields(5))
    tested = [
        draw_split(sample_index, SplitRecipe(folds=3, gap=GAP), 0, i).rows("test") for i in range(3)
    ]
    assert sorted(np.concatenate(tested)) == list(range(len(sample_index.labels)))
    assert min(map(len, tested)) > 0.25 * len(sample_index.labels)


def test_the_split_depends_on_neither_the_features_nor_the_names_of_the_classes():
    sample_index = index_of(fields(6))
    changed = replace(
        sample_index, labels=(sample_index.labels + 1) % 4, groups=sample_index.groups % 7
    )
    first, second = (
        draw_split(each, SplitRecipe(0.1, gap=GAP), 0, 0) for each in (sample_index, changed)
    )
    np.testing.assert_array_equal(first.roles, second.roles)
    np.testing.assert_array_equal(first.folds, second.folds)


def test_a_group_is_never_on_two_sides():
    sample_index = index_of(fields(7))
    sample_index = replace(sample_index, groups=sample_index.positions // 12 @ [5, 1], grouped=True)
    split = draw_split(sample_index, SplitRecipe(0.1, gap=GAP), 0, 0)
    sides = [(split.rows("test"), split.rows("train")), *refits(sample_index, split)]
    assert len(sides) > 1
    assert not any(
        np.isin(sample_index.groups[one], sample_index.groups[other]).any() for one, other in sides
    )


def test_a_scene_too_small_for_the_gap_is_refused_with_the_mend():
    with pytest.raises(
        InputError, match=r"than 60 pixels from the others, so try smaller windows or --holdout"
    ):
        draw_split(index_of(fields(0)), SplitRecipe(0.1, gap=60), 0, 0)


def test_window_means_of_noise_tell_the_class_of_scattered_pixels_but_not_of_regions():
    right = {None: [], GAP: []}
    for seed, (gap, found) in ((seed, item) for seed in range(4) for item in right.items()):
        sample_index = index_of(truth := fields(seed))
        noise = np.random.RandomState(seed).standard_normal((*truth.shape, 30))
        means = uniform_filter(noise, (GAP + 1, GAP + 1, 1))[truth >= 0]
        split = draw_split(sample_index, SplitRecipe(0.2, gap=gap), 0, 0)
        sides = [(split.rows("test"), split.rows("train")), *refits(sample_index, split, gap or 0)]
        hits = [
            sample_index.labels[kept[cdist(means[held], means[kept]).argmin(axis=1)]]
            == sample_index.labels[held]
            for held, kept in sides
        ]
        found.append([hits[0].mean(), np.concatenate(hits[1:]).mean()])
    assert (np.mean(right[None], axis=0) > 0.8).all()
    assert (np.mean(right[GAP], axis=0) < 0.25 + 0.05).all()


def test_a_large_scene_keeps_its_sizes_and_validates_on_a_bounded_share():
    sample_index = index_of(fields(0, side=100))
    split = draw_split(sample_index, SplitRecipe(0.1, gap=GAP), 0, 0)
    assert sample_index.class_sizes(split.rows("train")).tolist() == [5000] * 4
    assert len(split.rows("test")) > 0.75 * len(sample_index.labels)
    assert (split.folds != UNUSED).sum() == max_validation_rows(4)
    assert [sample_index.class_sizes(kept).all() for _, kept in refits(sample_index, split)] == [
        True
    ] * 5


def test_indian_pines_tests_each_class_that_it_can_and_validates_most():
    path = Path(os.environ.get("CRDASK_DATA", ""), "pines/Indian_pines_gt.npy")
    if not path.exists():
        pytest.skip("CRDASK_DATA does not hold Indian Pines")
    sample_index = index_of(np.load(path).astype(int) - 1)
    split = draw_split(sample_index, SplitRecipe(0.1, gap=14), 0, 0)
    wide = [
        np.ptp(sample_index.positions[sample_index.labels == c], axis=0).max() > 14
        for c in range(16)
    ]
    assert (sample_index.class_sizes(split.rows("test")) > 0).tolist() == wide
    assert (sample_index.class_sizes(split.rows("validation")) > 0).sum() > 8
    assert len(split.rows("train")) == pytest.approx(0.1 * len(sample_index.labels), rel=0.05)
