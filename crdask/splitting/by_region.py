"""Splitting a scene's pixels into regions that lie more than a gap apart."""

import numpy as np

from crdask.arrays import Ints
from crdask.errors import InputError
from crdask.splitting.quotas import class_quotas, first_of_each_class, fold_allowance
from crdask.splitting.recipe import RoleSizes, SplitRecipe
from crdask.splitting.sample_index import ROLES, TEST, UNUSED, SampleIndex
from crdask.splitting.spatial import Sites, deal_sites, growth_order, near

RESERVE = 0.1  # the share of each class that a region must leave beyond the gap around it


def split_by_region(
    roles: Ints,
    sample_index: SampleIndex,
    rows: Ints,
    sizes: RoleSizes,
    recipe: SplitRecipe,
    test_fold: int,
    random: np.random.RandomState,
) -> None:
    """Give roles to a scene's pixels. Each role takes pixels that lie beyond the earlier roles'.

    Parameters
    ----------
    roles : (n_samples,)
        Each sample's index in ROLES. The entries of `rows` are set in place.
    sample_index
        Gives the pixels' classes, groups and positions.
    rows : (n_rows,)
        The pixels that take part. The last role takes its pixels in this order.
    sizes
        The roles to fill, of which training is the first.
    recipe
        Gives the gap and the number of folds.
    test_fold
        The fold that is the test set, if the recipe has folds.
    random
        Makes one draw of the regions differ from the next.
    """
    gap = recipe.gap or 0
    tested = rows[:0]
    if recipe.folds:
        tested = rows[deal_regions(sample_index, rows, recipe.folds, gap, random) == test_fold]
    roles[tested] = TEST
    class_sizes = sample_index.class_sizes(rows)
    available = class_sizes - sample_index.class_sizes(tested)
    quotas = class_quotas(sample_index, available, sizes, fold_allowance(class_sizes, recipe.folds))

    taken = tested
    for index, (role, size) in enumerate(sizes.items()):
        rows = _beyond_gap(sample_index, rows, taken, gap)
        order = rows
        n_later_roles = len(sizes) - index - 1
        if n_later_roles and len(rows):
            # What is kept back for later roles never depends on this one's size, so sizes nest.
            reserve = np.full(sample_index.n_classes, RESERVE * n_later_roles)
            if size is None and (recipe.test or recipe.folds):
                # Sizes that the user gave come before the role that takes the remaining pixels.
                reserve = quotas[index + 1 :].sum(axis=0) / available
            sites = _sites(sample_index, rows, gap, random)
            reserve_of_pixel = reserve[sample_index.labels[rows]]
            order = rows[growth_order(sites, reserve_of_pixel, every_class=role == "train")]
        if isinstance(size, int):  # a count is of distinct samples
            order = order[sample_index.originals(order) == order]
        taken = first_of_each_class(sample_index, order, quotas[index])
        roles[taken] = ROLES.index(role)


def deal_regions(
    sample_index: SampleIndex,
    rows: Ints,
    n_folds: int,
    gap: int,
    random: np.random.RandomState,
    keep_classes: bool = True,
) -> Ints:
    """Deal a scene's pixels into folds that are made of regions.

    Parameters
    ----------
    sample_index
        Gives the pixels' classes, groups and positions.
    rows : (n_rows,)
        The pixels to deal.
    n_folds
        The number of folds.
    gap
        The distance within which pixels are left out along with a fold.
    random
        Makes one draw of the regions differ from the next.
    keep_classes
        Whether every class must have pixels beyond the gap around each fold.

    Returns
    -------
    (n_rows,)
        Each pixel's fold, or UNUSED. A group that would span folds is in none.
    """
    reserve = RESERVE if keep_classes else 0.0
    folds = deal_sites(_sites(sample_index, rows, gap, random), n_folds, reserve)
    if sample_index.grouped:
        _, first_rows, groups = np.unique(
            sample_index.groups[rows], return_index=True, return_inverse=True
        )
        divided_groups = groups[folds != folds[first_rows[groups]]]
        folds[np.isin(groups, divided_groups)] = UNUSED
    return folds


def _beyond_gap(sample_index: SampleIndex, rows: Ints, taken: Ints, gap: int) -> Ints:
    """Return the `rows` that are not `taken`, nor near one that is, nor in its group."""
    ordered = np.sort(rows)  # neighbours are found far sooner in the scene's own order
    is_taken = np.isin(ordered, taken, kind="table")
    is_excluded = is_taken | near(_positions(sample_index)[ordered], is_taken, gap)
    if sample_index.grouped:
        is_excluded |= np.isin(sample_index.groups[ordered], sample_index.groups[taken])
    return rows[~np.isin(rows, ordered[is_excluded], kind="table")]


def _sites(sample_index: SampleIndex, rows: Ints, gap: int, random: np.random.RandomState) -> Sites:
    return Sites.of(_positions(sample_index)[rows], sample_index.labels[rows], gap, random)


def _positions(sample_index: SampleIndex) -> Ints:
    if sample_index.positions is None:
        raise InputError(
            "--holdout blocks keeps regions of a scene apart, and this data is not a scene. "
            "Leave out --holdout"
        )
    return sample_index.positions
