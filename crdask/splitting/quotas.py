"""Turning the sizes in a recipe into the number of each class's samples that each role takes."""

import numpy as np

from crdask.arrays import Ints
from crdask.errors import InputError
from crdask.splitting.recipe import RoleSizes
from crdask.splitting.sample_index import ROLES, SampleIndex


def class_quotas(
    sample_index: SampleIndex, available: Ints, sizes: RoleSizes, allowance: Ints | int
) -> Ints:
    """Return how many samples of each class each role takes.

    Parameters
    ----------
    sample_index
        Names the classes in an error.
    available : (n_classes,)
        The number of samples that each class can give.
    sizes
        The roles and their sizes. The role with no size takes the remaining samples.
    allowance : (n_classes,) or a number
        Sizes that need no more than this are accepted, even if fewer samples are available.

    Returns
    -------
    (n_roles, n_classes)
        The quotas, with the roles in the order of `sizes`.

    Raises
    ------
    InputError
        If the sizes need more samples than a class has or is allowed.
    """
    # If training takes the remaining samples, one of each class must remain.
    n_reserved = 1 if "train" in sizes and sizes["train"] is None else 0
    quotas = np.zeros((len(sizes), len(available)), dtype=int)
    for index, (role, size) in enumerate(sizes.items()):
        if isinstance(size, float):
            quotas[index] = np.maximum(np.round(size * available), 1)
            if role != "train" and "train" in sizes:  # a share never takes a class's last sample
                room = available - quotas[:index].sum(axis=0) - n_reserved
                quotas[index] = np.clip(room, 0, quotas[index])
        elif size:
            quotas[index] = size
    quotas[:, available == 0] = 0

    needed = quotas.sum(axis=0) + n_reserved
    limits = np.maximum(available, allowance)
    too_small = np.flatnonzero((needed > limits) & (available > 0))
    if len(too_small):
        label = too_small[limits[too_small].argmin()]
        flags = [f"--{role}-per-class {size}" for role, size in sizes.items() if size]
        demand = f"{' and '.join(flags)} {'need' if len(flags) > 1 else 'needs'}"
        noun = "distinct samples" if any(map(sample_index.has_copies, ROLES)) else "samples"
        raise InputError(
            f"class {sample_index.names[label]!r} has {limits[label]} {noun}, but {demand} "
            f"{needed[label]}. Ask for fewer, or for a share of each class, such as 0.5"
        )

    for index, size in enumerate(sizes.values()):
        if size is None:
            quotas[index] = np.maximum(available - quotas.sum(axis=0), 0)
    return quotas


def fold_allowance(class_sizes: Ints, n_folds: int | None) -> Ints | int:
    """Return the `allowance` of `class_quotas` when one of `n_folds` folds is the test set.

    It is what would remain of the `class_sizes` if samples were dealt into folds one by one. So a
    size is not refused merely because whole groups make one fold larger than the others.
    """
    if not n_folds:
        return 0
    return class_sizes * (n_folds - 1) // n_folds


def first_of_each_class(sample_index: SampleIndex, rows: Ints, counts: Ints | int) -> Ints:
    """Return the first rows of each class.

    Parameters
    ----------
    sample_index
        Gives the rows' classes.
    rows : (n_rows,)
        The rows, in the order in which they are to be taken.
    counts : (n_classes,) or a number
        The most rows to take of each class.

    Returns
    -------
    (n_taken,)
        The rows that are taken, in ascending order.
    """
    by_class = rows[np.argsort(sample_index.labels[rows], kind="stable")]
    labels = sample_index.labels[by_class]
    rank_in_class = np.arange(len(rows)) - np.searchsorted(labels, labels)
    limits = np.broadcast_to(counts, sample_index.n_classes)[labels]
    return np.sort(by_class[rank_in_class < limits])
