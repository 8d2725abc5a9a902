"""Splitting samples class by class, so that each group stays whole."""

import numpy as np

from crdask.arrays import Ints
from crdask.data.codes import firsts
from crdask.splitting.group_moves import GroupClasses, reassign, redeal
from crdask.splitting.quotas import class_quotas, fold_allowance
from crdask.splitting.recipe import RoleSizes
from crdask.splitting.sample_index import ROLES, TEST, TRAIN, UNUSED, SampleIndex


def split_by_group(
    roles: Ints,
    sample_index: SampleIndex,
    rows: Ints,
    sizes: RoleSizes,
    n_folds: int | None,
    test_fold: int,
) -> None:
    """Give roles to the training file's samples.

    If the first attempt leaves a class untrained or nothing to test, a few groups are moved.

    Parameters
    ----------
    roles : (n_samples,)
        Each sample's index in ROLES. The entries of `rows` are set in place.
    sample_index
        Gives the samples' classes and groups.
    rows : (n_rows,)
        The samples that take part, in the order in which they are taken.
    sizes
        The roles to fill, of which training is the first.
    n_folds, test_fold
        With `n_folds`, the samples are first dealt into so many folds, and one is the test set.
    """
    allowance = fold_allowance(sample_index.class_sizes(rows), n_folds)
    if n_folds:
        is_tested = _deal_test_folds(sample_index, rows, n_folds) == test_fold
        roles[rows[is_tested]] = TEST
        rows = rows[~is_tested]
    assign_roles(roles, sample_index, rows, sizes, allowance)

    can_test = _leaves_room_to_test(sizes, sample_index.n_classes, len(rows))
    n_trained = sample_index.class_sizes(rows[roles[rows] == TRAIN])
    if not n_trained.all() or (can_test and not (roles == TEST).any()):
        other_roles = [ROLES.index(role) for role in reversed(sizes) if role != "train"]
        groups = GroupClasses.of(sample_index.groups[rows], sample_index.labels[rows])
        roles[rows] = reassign(groups, roles[rows], other_roles)


def deal_groups(
    sample_index: SampleIndex, rows: Ints, n_folds: int, keep_classes: bool = True
) -> Ints:
    """Deal whole groups into folds in turn, one class after another.

    Parameters
    ----------
    sample_index
        Gives the samples' classes and groups.
    rows : (n_rows,)
        The samples, in the order in which they are dealt.
    n_folds
        The number of folds.
    keep_classes
        Whether every class must remain when any fold is held out. If so, the groups of a class
        that falls wholly into one fold are put in no fold.

    Returns
    -------
    (n_rows,)
        Each row's fold, or UNUSED.
    """
    fold_of_sample = np.full(len(sample_index.labels), UNUSED, dtype=np.int32)
    n_dealt = 0
    for stratum in _strata(sample_index, rows):
        group_sizes = np.diff(_group_edges(sample_index, stratum))
        fold_of_group = (n_dealt + np.arange(len(group_sizes))) % n_folds
        fold_of_sample[stratum] = np.repeat(fold_of_group, group_sizes)
        n_dealt += len(group_sizes)
    folds = fold_of_sample[rows]
    if keep_classes:
        labels = sample_index.labels[rows]
        class_fold_pairs = np.unique(labels.astype(int) * n_folds + folds)
        n_folds_of_class = np.bincount(class_fold_pairs // n_folds)
        needed_groups = sample_index.groups[rows[n_folds_of_class[labels] == 1]]
        folds[np.isin(sample_index.groups[rows], needed_groups)] = UNUSED
    return folds


def assign_roles(
    roles: Ints, sample_index: SampleIndex, rows: Ints, sizes: RoleSizes, allowance: Ints | int = 0
) -> None:
    """Share some samples among roles.

    A size that is a count is of distinct samples: it takes one row of each, and leaves their copies
    unused. With any other size, copies take the role of their original.

    Parameters
    ----------
    roles : (n_samples,)
        Each sample's index in ROLES. The entries of `rows` are set in place.
    sample_index
        Gives the samples' classes, groups and copies.
    rows : (n_rows,)
        The samples, in the order in which they are taken.
    sizes, allowance
        As for `class_quotas`.
    """
    if all(size is None for size in sizes.values()):
        roles[rows] = ROLES.index(next(iter(sizes)))
        return
    counted_roles = [ROLES.index(role) for role, size in sizes.items() if isinstance(size, int)]
    if not counted_roles:
        _assign_runs(roles, sample_index, rows, sizes, allowance)
        return
    originals = sample_index.originals(rows)
    is_copy = originals != rows
    if len(sizes) == 1:
        # A file with one role and enough rows is accepted, and gives all its distinct samples.
        allowance = np.maximum(np.bincount(sample_index.labels[rows]), allowance)
    _assign_runs(roles, sample_index, rows[~is_copy], sizes, allowance)
    original_roles = roles[originals[is_copy]]
    roles[rows[is_copy]] = np.where(np.isin(original_roles, counted_roles), UNUSED, original_roles)


def _assign_runs(
    roles: Ints, sample_index: SampleIndex, rows: Ints, sizes: RoleSizes, allowance: Ints | int
) -> None:
    """Cut each stratum into consecutive runs, one for each role, as near its quota as can be."""
    labels = sample_index.labels[rows]
    available = np.bincount(labels)
    quotas = class_quotas(sample_index, available, sizes, allowance)
    # With one role there is no other side for a group to leak to, so its size is kept exactly.
    whole_groups = len(sizes) > 1 or sample_index.grouped
    strata = _strata(sample_index, rows) if whole_groups else _by_class(rows, labels)
    for stratum in strata:
        edges = _group_edges(sample_index, stratum) if whole_groups else np.arange(len(stratum) + 1)
        n_groups = len(edges) - 1
        stratum_labels = sample_index.labels[stratum]
        # Each row adds its class's share for each role, since a stratum may mix classes.
        targets = (quotas[:, stratum_labels] / available[stratum_labels]).sum(axis=1)
        start = 0
        for index, (role, end) in enumerate(zip(sizes, np.cumsum(targets), strict=True)):
            stop = int(np.abs(edges - end).argmin())
            # Leave a group for each later role that wants samples, but first have one for this.
            stop = min(stop, n_groups - int((targets[index + 1 :] > 0).sum()))
            earliest_stop = start + 1 if targets[index] > 0 else start
            stop = min(max(stop, earliest_stop), n_groups)
            roles[stratum[edges[start] : edges[stop]]] = ROLES.index(role)
            start = stop


def _deal_test_folds(sample_index: SampleIndex, rows: Ints, n_folds: int) -> Ints:
    """Return each row's fold. If dealing in turn leaves a fold empty, deal in another way."""
    folds = deal_groups(sample_index, rows, n_folds)
    if len(np.unique(folds[folds != UNUSED])) == n_folds:
        return folds
    groups = GroupClasses.of(sample_index.groups[rows], sample_index.labels[rows])
    redealt = redeal(groups, n_folds)
    return folds if redealt is None else redealt


def _leaves_room_to_test(sizes: RoleSizes, n_classes: int, n_rows: int) -> bool:
    """Return whether a test set is wanted, and the other roles do not ask for every row."""
    if "test" not in sizes:
        return False
    shares = [
        size if isinstance(size, float) else size * n_classes / n_rows
        for role, size in sizes.items()
        if size and role != "test"
    ]
    return round(sum(shares), 9) < 1


def _strata(sample_index: SampleIndex, rows: Ints) -> list[Ints]:
    """Return the rows class by class, in their order but with each group's rows brought together.

    A group goes with the class of its first row. If most rows are in groups that span classes, as
    when every subject gives samples of each, there is one stratum.
    """
    first_of_group = firsts(sample_index.groups[rows])
    labels = sample_index.labels[rows]
    in_mixed_group = np.isin(first_of_group, first_of_group[labels != labels[first_of_group]])
    numbers = np.zeros_like(labels) if in_mixed_group.mean() > 0.5 else labels[first_of_group]
    order = np.lexsort((first_of_group, numbers))
    strata = np.split(rows[order], np.flatnonzero(np.diff(numbers[order])) + 1)
    # This order does not depend on what the classes are called.
    return sorted(strata, key=lambda stratum: stratum[0])


def _by_class(rows: Ints, labels: Ints) -> list[Ints]:
    """Return the rows of each class that has any, in their order."""
    parts = np.split(rows[np.argsort(labels, kind="stable")], np.cumsum(np.bincount(labels))[:-1])
    return [part for part in parts if len(part)]


def _group_edges(sample_index: SampleIndex, stratum: Ints) -> Ints:
    """Return the index in `stratum` at which each group starts, and then the stratum's length."""
    changes = np.flatnonzero(np.diff(sample_index.groups[stratum])) + 1
    return np.concatenate([[0], changes, [len(stratum)]])
