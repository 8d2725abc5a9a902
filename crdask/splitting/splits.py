"""Drawing the training, validation and test samples, and the folds for cross-fitting.

This module decides which file supplies each role. `by_group` shares out a file's samples, and
`by_region` does so for a scene whose regions must lie apart.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np

from crdask.arrays import Bools, Ints
from crdask.data.random_streams import random_stream
from crdask.errors import InputError
from crdask.splitting.by_group import assign_roles, deal_groups, split_by_group
from crdask.splitting.by_region import deal_regions, split_by_region
from crdask.splitting.quotas import first_of_each_class
from crdask.splitting.recipe import RoleSizes, SplitRecipe
from crdask.splitting.sample_index import (
    ROLES,
    TEST,
    TRAIN,
    UNUSED,
    VALIDATION,
    Role,
    SampleIndex,
)
from crdask.splitting.thinning import thin_test, thin_training

REVISION = 1  # raise it when the same recipe draws other samples
N_FOLDS = 5
TEST_SHARE = 0.3  # if neither the training set nor the test set is given a size


def max_validation_rows(n_classes: int) -> int:
    """Return the most validation samples that combiners learn from, given `n_classes`."""
    return int(np.clip(2_000_000 // n_classes, 2000, 10_000))


@dataclass(frozen=True, eq=False)
class Split:
    """The role and the validation fold of every sample.

    If no sample has the role of validation, the training samples that have a fold validate by
    cross-fitting.

    Attributes
    ----------
    roles : (n_samples,)
        An index in ROLES, or UNUSED.
    folds : (n_samples,)
        A fold's number, or UNUSED. Folds that are regions of a scene are numbered from N_FOLDS.
    """

    roles: Ints
    folds: Ints

    @property
    def cross_fitted(self) -> bool:
        """Whether the training samples validate, because there is no validation set."""
        return not (self.roles == VALIDATION).any()

    def rows(self, role: Role) -> Ints:
        """Return the ascending numbers of the samples that serve in this `role`."""
        if role == "validation" and self.cross_fitted:
            return np.flatnonzero(self.folds != UNUSED)
        return np.flatnonzero(self.roles == ROLES.index(role))

    def holdouts(self) -> list[Bools]:
        """Return a mask over the training rows for each refit that cross-fitting needs.

        Where only some of a large training set validates, one refit holds out several folds.
        Regions are always held out one by one, and their refits must also leave out the pixels
        that are `spatial.near` them.
        """
        folds = self.folds[self.rows("train")].astype(int)
        validates = folds != UNUSED
        if (folds >= N_FOLDS).any():
            return [folds == fold for fold in np.unique(folds[validates])]
        folds_per_refit = max(len(folds) // max(int(validates.sum()), 1), 1)
        masks = [validates & (folds // folds_per_refit == refit) for refit in range(N_FOLDS)]
        return [mask for mask in masks if mask.any()]


def draw_split(sample_index: SampleIndex, recipe: SplitRecipe, seed: int, resample: int) -> Split:
    """Return the split of one resample.

    A validation or test file supplies its own role. The training file supplies all the others.

    Parameters
    ----------
    sample_index
        The samples of all the files.
    recipe
        The sizes and the other options.
    seed
        The job's seed.
    resample
        The resample's number, from 0. Its split does not depend on any other resample's.

    Raises
    ------
    InputError
        If a class is too small for the sizes, or the split leaves a class with no training sample
        or leaves nothing to test.
    """
    roles = np.full(len(sample_index.labels), UNUSED, dtype=np.int8)
    draw, test_fold = divmod(resample, recipe.folds or 1)

    def ordered_rows(file: Role) -> Ints:
        """Return the file's rows that take part, in the order in which they are taken."""
        rows: Ints = sample_index.rows_of(file).astype(np.int32)
        if recipe.limit and file == "train":
            rows = first_of_each_class(sample_index, rows, recipe.limit)
        if recipe.order == "first":
            return rows
        return random_stream(seed, file, draw).permutation(rows)

    if sample_index.counts["validation"]:
        rows = ordered_rows("validation")
        assign_roles(roles, sample_index, rows, {"validation": recipe.validation})
    if sample_index.counts["test"]:
        assign_roles(roles, sample_index, ordered_rows("test"), {"test": recipe.test})

    rows = ordered_rows("train")
    sizes = _sizes_from_training_file(sample_index, recipe)
    if recipe.gap is not None and (recipe.folds or len(sizes) > 1):
        if recipe.order == "random":
            random = random_stream(seed, "regions", draw)
        else:
            random = random_stream(0, "regions")
        split_by_region(roles, sample_index, rows, sizes, recipe, test_fold, random)
    else:
        split_by_group(roles, sample_index, rows, sizes, recipe.folds, test_fold)

    if recipe.most:
        _thin(roles, sample_index, recipe, random_stream(seed, "thinning", resample))
    _check_roles(sample_index, roles, recipe)
    folds = draw_folds(sample_index, roles, random_stream(seed, "folds", resample), recipe.gap)
    return Split(roles, folds)


def draw_folds(
    sample_index: SampleIndex,
    roles: Ints,
    random: np.random.RandomState,
    gap: int | None = None,
    enough: int | None = None,
) -> Ints:
    """Deal the validation samples into folds, or the training samples if there are none.

    Of training samples, only about `max_validation_rows` get a fold.

    Parameters
    ----------
    sample_index
        Gives the samples' classes, groups and positions.
    roles : (n_samples,)
        Each sample's index in ROLES, or UNUSED.
    random
        Shuffles the samples, and draws any regions.
    gap
        If it is given, the folds of the training file's scene are regions. See `SplitRecipe`.
    enough
        If it is given, only about this many samples get a fold, where that is fewer.

    Returns
    -------
    (n_samples,)
        The `folds` of a `Split`.
    """
    cross_fitted = not (roles == VALIDATION).any()
    rows = np.flatnonzero(roles == (TRAIN if cross_fitted else VALIDATION)).astype(np.int32)
    random.shuffle(rows)
    max_rows = max_validation_rows(sample_index.n_classes) if cross_fitted else len(rows)
    max_rows = min(max_rows, enough or max_rows)
    folds = np.full(len(roles), UNUSED, dtype=np.int8)
    if gap is not None and rows.max() < sample_index.counts["train"]:
        dealt = deal_regions(sample_index, rows, N_FOLDS, gap, random, keep_classes=cross_fitted)
        kept = np.flatnonzero(dealt != UNUSED)[:max_rows]
        folds[rows[kept]] = N_FOLDS + dealt[kept]
    else:
        # Dealing into more folds, and keeping only N_FOLDS of them, bounds the rows held out.
        n_dealt_folds = max(N_FOLDS, ceil(N_FOLDS * len(rows) / max_rows))
        dealt = deal_groups(sample_index, rows, n_dealt_folds, keep_classes=cross_fitted)
        folds[rows] = np.where(dealt < N_FOLDS, dealt, UNUSED)
    return folds


def _sizes_from_training_file(sample_index: SampleIndex, recipe: SplitRecipe) -> RoleSizes:
    """Return the roles that the training file supplies by size, and not as a fold."""
    sizes: RoleSizes = {"train": recipe.train}
    if recipe.validation and not sample_index.counts["validation"]:
        sizes["validation"] = recipe.validation
    if not sample_index.counts["test"] and (recipe.test or not recipe.folds):
        sizes["test"] = recipe.test if recipe.train or recipe.test else TEST_SHARE
    return sizes


def _thin(
    roles: Ints, sample_index: SampleIndex, recipe: SplitRecipe, random: np.random.RandomState
) -> None:
    """Mark samples as unused. None takes another role, so groups and regions stay apart."""
    assert recipe.most is not None
    thinnings = {TRAIN: thin_training}
    if not (recipe.test or recipe.folds or sample_index.counts["test"]):
        thinnings[TEST] = thin_test
    for role, thin in thinnings.items():
        rows = np.flatnonzero(roles == role)
        roles[rows] = UNUSED
        roles[rows[thin(sample_index.labels[rows], recipe.most, random)]] = role


def _check_roles(sample_index: SampleIndex, roles: Ints, recipe: SplitRecipe) -> None:
    """Raise an `InputError` unless every class is trained on and some sample is tested."""
    n_trained = sample_index.class_sizes(np.flatnonzero(roles == TRAIN))
    if not n_trained.all():
        name = sample_index.names[n_trained.argmin()]
        raise InputError(
            f"the split leaves class {name!r} with no training sample, because each of its groups "
            "has pixels in the test regions. Use --holdout pixels, or leave out --folds"
        )
    if (roles == TEST).any():
        return
    hint = "use fewer --folds" if recipe.folds else "train on fewer with --train-per-class"
    if len(np.unique(sample_index.groups)) <= sample_index.n_classes:
        hint = (
            "each class is one sample, its repeats or one group, which training needs. Check the "
            "labels, or add samples"
        )
    elif recipe.gap is not None:
        hint += (
            f". Test pixels must also lie more than {recipe.gap} pixels from the others, so try "
            "smaller windows or --holdout pixels"
        )
    elif not recipe.folds:
        hint += ", or give --test"
    raise InputError(f"the split leaves no samples to test on; {hint}")
