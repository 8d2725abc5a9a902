"""Splits of groups and repeated rows, against a search of every assignment of whole groups."""

from itertools import combinations

import numpy as np
import pytest

from crdask.errors import InputError
from crdask.splitting.recipe import SplitRecipe
from crdask.splitting.sample_index import UNUSED, SampleIndex
from crdask.splitting.splits import draw_split

TRAIN, VALIDATION, TEST = range(3)


def small_case(seed):
    random = np.random.RandomState(seed)
    n_classes, n_groups = random.randint(2, 5), random.randint(2, 9)
    groups = np.repeat(np.arange(n_groups), random.choice([1, 1, 2, 3, 6], n_groups))
    strays = random.rand(len(groups)) < random.choice([0, 0.2, 1])
    drawn = random.randint(n_classes, size=n_groups + len(groups))
    order = random.permutation(len(groups))
    names, labels = np.unique(
        np.where(strays, drawn[n_groups:], drawn[groups]), return_inverse=True
    )
    counts = {"train": len(groups), "validation": 0, "test": 0}
    sample_index = SampleIndex(
        labels[order], groups[order], tuple(map(str, names)), len(names), counts, seed % 3 > 0
    )

    def pick(*choices):
        return choices[random.randint(len(choices))]

    folds = pick(None, None, 2, 3)
    sizes = pick(None, 1, 2, 0.3, 0.9), pick(None, None, 1, 0.2), pick(None, None, 1, 0.5)
    return sample_index, SplitRecipe(
        *sizes[:2], None if folds else sizes[2], pick("first", "random"), folds
    )


def can_give_up(sample_index, groups):
    return (
        len(set(sample_index.labels[~np.isin(sample_index.groups, groups)]))
        == sample_index.n_classes
    )


def exists(sample_index, n_other_roles, folds):
    """More groups outside training never help, so each role or fold is tried with one."""
    choices = list(combinations(np.unique(sample_index.groups), folds or n_other_roles))
    if folds:
        return any(
            all(can_give_up(sample_index, [group]) for group in groups) for groups in choices
        )
    return any(can_give_up(sample_index, groups) for groups in choices)


def asks_too_much(sample_index, recipe):
    """Whether the sizes would be refused even if every sample were a group of its own."""
    sizes = np.bincount(sample_index.labels)
    asked = sum(
        size * (sizes.sum() if size < 1 else len(sizes))
        for size in (recipe.train or 0, recipe.validation or 0)
    )
    single = SampleIndex(
        sample_index.labels,
        np.arange(sizes.sum()),
        sample_index.names,
        len(sizes),
        sample_index.counts,
    )
    try:
        for fold in range(recipe.folds or 1):
            draw_split(single, recipe, 0, fold)
    except InputError as error:
        is_too_small = "Ask for fewer" in str(error)
        return is_too_small or (not recipe.folds and asked >= sizes.sum() - 1e-9)
    return False


@pytest.mark.parametrize("seeds", np.arange(600).reshape(2, -1), ids=["first", "second"])
def test_a_split_is_refused_only_if_no_assignment_of_groups_makes_one(seeds):
    drawn = 0
    for seed in seeds.tolist():
        sample_index, recipe = small_case(seed)
        try:
            splits = [
                draw_split(sample_index, recipe, seed, fold) for fold in range(recipe.folds or 1)
            ]
        except InputError:
            assert not exists(sample_index, 1, recipe.folds) or asks_too_much(
                sample_index, recipe
            ), seed
            continue
        drawn += 1
        for split in splits:
            assert len(set(sample_index.labels[split.roles == TRAIN])) == sample_index.n_classes, (
                seed
            )
            assert (split.roles == TEST).any(), seed
            sides = {
                (u, r) for u, r in zip(sample_index.groups, split.roles, strict=True) if r != UNUSED
            }
            assert len(sides) == len({group for group, _ in sides}), seed
        assert sum(split.roles == TEST for split in splits).max() == 1, seed
    assert 0.4 < drawn / len(seeds) < 0.9


def index_of(*groups):
    labels = np.concatenate(groups)
    numbers = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    counts = {"train": len(labels), "validation": 0, "test": 0}
    return SampleIndex(labels, numbers, tuple("abc"), labels.max() + 1, counts, True)


def test_a_subject_with_a_class_of_its_own_is_trained_on_and_the_others_fill_each_role():
    sample_index = index_of([0, 1], [0, 1], [0, 1, 2])
    split = draw_split(sample_index, SplitRecipe(0.4, 0.3, order="first"), 0, 0)
    assert split.roles[4:].tolist() == [TRAIN] * 3
    assert set(split.roles[:4]) == {VALIDATION, TEST}


def test_shares_that_add_up_to_the_whole_leave_nothing_to_test():
    with pytest.raises(InputError, match="no samples to test on; train on fewer"):
        draw_split(index_of(*[[0], [1]] * 10), SplitRecipe(0.8, 0.2), 0, 0)


def test_a_large_group_in_the_tested_fold_does_not_make_a_count_too_large():
    sample_index = index_of([0] * 8, [0] * 2, [1] * 5, [1] * 5)
    split = draw_split(sample_index, SplitRecipe(3, order="first", folds=2), 0, 0)
    assert sample_index.class_sizes(split.rows("train")).tolist() == [2, 5]
