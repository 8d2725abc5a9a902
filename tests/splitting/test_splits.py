from dataclasses import replace

import numpy as np
import pytest

from crdask.data.codes import sorted_names
from crdask.data.hashing import row_hashes
from crdask.errors import InputError
from crdask.splitting.recipe import SplitRecipe
from crdask.splitting.sample_index import UNUSED, SampleIndex, number_groups
from crdask.splitting.splits import draw_split


def index_of(labels, groups=None, grouped=False, n_test=0):
    labels = np.asarray(labels)
    counts = {"train": len(labels) - n_test, "validation": 0, "test": n_test}
    groups = np.arange(len(labels)) if groups is None else np.asarray(groups)
    names = tuple(map(str, range(labels.max() + 1)))
    return SampleIndex(labels, groups, names, len(names), counts, grouped)


UNEVEN = index_of(np.random.RandomState(0).permutation(np.repeat([0, 1, 2], [20, 30, 50])))


def sizes(sample_index, split):
    return [
        sample_index.class_sizes(split.rows(role)).tolist()
        for role in ("train", "validation", "test")
    ]


@pytest.mark.parametrize(
    ("recipe", "expected"),
    [
        (SplitRecipe(), [[14, 21, 35], [14, 21, 35], [6, 9, 15]]),
        (SplitRecipe(5), [[5, 5, 5], [5, 5, 5], [15, 25, 45]]),
        (SplitRecipe(5, 3, 4), [[5, 5, 5], [3, 3, 3], [4, 4, 4]]),
        (SplitRecipe(0.5, 0.1), [[10, 15, 25], [2, 3, 5], [8, 12, 20]]),
        (SplitRecipe(validation=2), [[12, 19, 33], [2, 2, 2], [6, 9, 15]]),
        (SplitRecipe(test=4), [[16, 26, 46], [16, 26, 46], [4, 4, 4]]),
    ],
)
def test_each_role_gets_its_share_of_each_class(recipe, expected):
    assert sizes(UNEVEN, draw_split(UNEVEN, recipe, 0, 0)) == expected


def test_a_limit_keeps_a_random_split_to_the_first_of_each_class():
    sample_index = index_of(np.arange(30) % 2)
    split = draw_split(sample_index, SplitRecipe(3, limit=5), 0, 0)
    assert sizes(sample_index, split)[::2] == [[3, 3], [2, 2]]
    assert sorted([*split.rows("train"), *split.rows("test")]) == list(range(10))


def test_first_takes_training_then_validation_in_the_files_order():
    sample_index = index_of(np.arange(30) % 2, n_test=10)
    split = draw_split(sample_index, SplitRecipe(2, 1, 3, "first"), 0, 0)
    rows = [split.rows(role).tolist() for role in ("train", "validation", "test")]
    assert rows == [[0, 1, 2, 3], [4, 5], [20, 21, 22, 23, 24, 25]]


def test_training_sets_are_nested_and_resamples_differ():
    small, large, other = (
        set(draw_split(UNEVEN, SplitRecipe(size), 0, resample).rows("train"))
        for size, resample in ((4, 0), (9, 0), (9, 1))
    )
    assert small < large != other


def test_a_split_does_not_depend_on_what_the_classes_are_called():
    renamed = index_of((UNEVEN.labels + 1) % 3)
    first, second = (
        draw_split(sample_index, SplitRecipe(7), 3, 1) for sample_index in (UNEVEN, renamed)
    )
    np.testing.assert_array_equal(first.roles, second.roles)
    np.testing.assert_array_equal(first.folds, second.folds)


def test_k_folds_test_every_sample_once_in_each_round():
    tested = [
        draw_split(UNEVEN, SplitRecipe(folds=4), 0, resample).rows("test") for resample in range(8)
    ]
    for one_round in (tested[:4], tested[4:]):
        assert sorted(np.concatenate(one_round)) == list(range(100))
    assert set(tested[0]) != set(tested[4])


@pytest.mark.parametrize("recipe", [SplitRecipe(), SplitRecipe(0.5, 0.2), SplitRecipe(folds=3)])
@pytest.mark.parametrize("spans_classes", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_a_group_stays_on_one_side_of_every_split_and_fold(recipe, spans_classes, seed):
    random = np.random.RandomState(seed)
    groups = random.randint(24, size=300)
    labels = random.randint(3, size=300) if spans_classes else groups % 3
    split = draw_split(index_of(labels, groups, grouped=True), recipe, seed, 1)
    for group in range(24):
        assert (
            len(set(zip(split.roles[groups == group], split.folds[groups == group], strict=True)))
            == 1
        )
    assert 0.15 < len(split.rows("test")) / 300 < 0.45


def test_repeated_rows_share_a_side_and_a_fold():
    rows = np.tile(np.random.RandomState(0).standard_normal((40, 3)), (2, 1))
    split = draw_split(
        index_of(np.arange(80) % 2, number_groups(row_hashes(rows))), SplitRecipe(), 0, 0
    )
    np.testing.assert_array_equal(split.roles[:40], split.roles[40:])
    np.testing.assert_array_equal(split.folds[:40], split.folds[40:])


def repeated(times, n_test=0):
    """Twenty distinct samples in each of two classes, each occurring several times."""
    copies = np.tile(np.arange(40), times)
    copies = np.r_[copies, 40 + np.arange(n_test) % 10]
    return replace(index_of(copies % 2, copies, n_test=n_test), copies=copies)


@pytest.mark.parametrize(
    ("recipe", "n_test_file", "n_rows", "n_distinct"),
    [
        (SplitRecipe(5), 0, [10, 90], [10, 30]),
        (SplitRecipe(5, 3, 4), 0, [10, 8], [10, 8]),
        (SplitRecipe(test=4), 0, [96, 8], [32, 8]),
        (SplitRecipe(5, folds=4), 0, [10, 30], [10, 10]),
        (SplitRecipe(5, test=3), 30, [10, 6], [10, 6]),
        (SplitRecipe(30), 30, [40, 30], [40, 10]),
    ],
)
def test_a_count_takes_one_row_each_of_distinct_samples(recipe, n_test_file, n_rows, n_distinct):
    sample_index = repeated(3, n_test_file)
    train, test = (
        sample_index.copies[draw_split(sample_index, recipe, 0, 0).rows(role)]
        for role in ("train", "test")
    )
    assert [len(train), len(test)] == n_rows
    assert [len(set(train)), len(set(test))] == n_distinct
    assert not set(train) & set(test)


def test_a_count_beyond_the_distinct_samples_is_refused():
    with pytest.raises(InputError, match="has 20 distinct samples, but --train-per-class 25"):
        draw_split(repeated(3), SplitRecipe(25), 0, 0)


def test_a_classs_only_sample_is_trained_on_and_never_held_out():
    sample_index = index_of([0] * 10 + [1] + [2] * 2)
    for recipe in (SplitRecipe(), SplitRecipe(folds=2)):
        split = draw_split(sample_index, recipe, 0, 0)
        train = split.rows("train")
        assert 10 in train
        assert split.folds[10] == UNUSED
        assert all(sample_index.class_sizes(train[~held]).all() for held in split.holdouts())


def test_a_large_training_set_validates_on_a_bounded_share_in_one_refit():
    split = draw_split(index_of(np.arange(61_000) % 10, n_test=1000), SplitRecipe(), 0, 0)
    assert [held.sum() for held in split.holdouts()] == [10_000]
    assert np.bincount(split.folds[split.rows("validation")]).tolist() == [2000] * 5


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        (SplitRecipe(15, 6), "class '0' has 20 samples, but .* need 21"),
        (SplitRecipe(test=20), "needs 21"),
    ],
)
def test_too_few_samples_for_the_split_are_refused(recipe, message):
    with pytest.raises(InputError, match=message):
        draw_split(UNEVEN, recipe, 0, 0)


def test_rows_hash_by_value_whatever_their_type():
    rows = np.array([[0, 1], [2, 3], [1, 0]])
    as_floats = np.asfortranarray(np.where(rows == 0, -0.0, rows), dtype=np.float32)
    assert row_hashes(rows.astype(np.uint8)).tolist() == row_hashes(as_floats).tolist()
    assert len(set(row_hashes(rows))) == 3


def test_numbers_sort_by_value_and_text_as_text():
    assert sorted_names(np.array(["10", "9", "-1", "9"])) == ["-1", "9", "10"]
    assert sorted_names(np.array(["b", "10", "9"])) == ["10", "9", "b"]
