"""Moving whole groups, where the first attempt at a split leaves a class or a role with nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from crdask.arrays import Bools, Ints
from crdask.splitting.sample_index import TRAIN, UNUSED


@dataclass(frozen=True, eq=False)
class GroupClasses:
    """The classes in each group of some rows. Groups are numbered from 0 as they first occur.

    Attributes
    ----------
    group_of_row : (n_rows,)
        Each row's group.
    first_rows : (n_groups,)
        Each group's first row.
    has_class : sparse (n_groups, n_classes)
        True where the group has a sample of the class.
    """

    group_of_row: Ints
    first_rows: Ints
    has_class: "scipy.sparse.csr_array"

    @classmethod
    def of(cls, groups: Ints, labels: Ints) -> Self:
        """Return the table for rows that have these `groups` and `labels`."""
        _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
        first_rows, group_of_row = np.unique(first[inverse], return_inverse=True)
        entries = np.ones(len(labels), dtype=bool), (group_of_row, labels)
        return cls(group_of_row, first_rows, scipy.sparse.csr_array(entries))

    def classes(self, group: int) -> Ints:
        """Return the classes that have a sample in this `group`."""
        start, stop = self.has_class.indptr[group : group + 2]
        return np.asarray(self.has_class.indices[start:stop])

    def removable(self, removed: Sequence[int] = ()) -> Bools:
        """Return which groups could each go, after the `removed` ones, without losing a class."""
        remains = np.ones(len(self.first_rows), dtype=int)
        remains[list(removed)] = 0
        class_has_one_group = remains @ self.has_class == 1
        return np.asarray((remains == 1) & ~(self.has_class @ class_has_one_group))


def redeal(groups: GroupClasses, n_folds: int) -> Ints | None:
    """Deal the `groups` into `n_folds` folds, so that none is empty or holds the whole of a class.

    Return each row's fold or UNUSED, or None if there is no such way to deal them.
    """
    removable = np.flatnonzero(groups.removable())
    if len(removable) < n_folds:
        return None
    folds = np.full(len(groups.first_rows), UNUSED)
    fold_sizes = np.zeros(n_folds, dtype=int)
    # For each fold and class, the number of the class's groups that lie outside the fold.
    n_outside = np.tile(groups.has_class.sum(axis=0), (n_folds, 1))
    for group in removable.tolist():
        classes = groups.classes(group)
        allowed = np.flatnonzero((n_outside[:, classes] > 1).all(axis=1))
        if len(allowed):
            fold = allowed[fold_sizes[allowed].argmin()]
            folds[group] = fold
            fold_sizes[fold] += 1
            n_outside[fold, classes] -= 1
    return np.asarray(folds[groups.group_of_row])


def reassign(groups: GroupClasses, roles: Ints, other_roles: Sequence[int]) -> Ints:
    """Move a few groups to other roles, so that every class is trained on.

    Parameters
    ----------
    groups
        The groups of the rows.
    roles : (n_rows,)
        Each row's index in ROLES, or UNUSED.
    other_roles
        The roles besides training. As many as possible, from the first, get a group too.

    Returns
    -------
    (n_rows,)
        The new roles.
    """
    group_roles = roles[groups.first_rows]
    reserved = _reserve_groups(groups, group_roles, other_roles)
    group_roles[reserved] = other_roles[: len(reserved)]
    is_trained = (group_roles == TRAIN) @ groups.has_class
    # Groups with no role move first, and then the smallest, to keep near the sizes asked for.
    movable = np.lexsort((np.bincount(groups.group_of_row), np.isin(group_roles, other_roles)))
    movable = movable[~np.isin(movable, reserved)]
    by_class = groups.has_class[movable].tocsc()
    for label in np.flatnonzero(~is_trained):
        if not is_trained[label]:  # an earlier move may have brought this class too
            group = movable[by_class.indices[by_class.indptr[label]]]
            group_roles[group] = TRAIN
            is_trained[groups.classes(group)] = True
    return group_roles[groups.group_of_row]


def _reserve_groups(groups: GroupClasses, group_roles: Ints, roles: Sequence[int]) -> list[int]:
    """Return a group for each of as many `roles` as possible, leaving every class for training."""
    for count in range(len(roles), 0, -1):
        reserved = next(_reservations(groups, group_roles, roles[:count], []), None)
        if reserved is not None:
            return reserved
    return []


def _reservations(
    groups: GroupClasses, group_roles: Ints, roles: Sequence[int], reserved: list[int]
) -> Iterator[list[int]]:
    """Yield each way to extend the `reserved` groups by one for each of the `roles`.

    Groups that have the role already are tried first.
    """
    if not roles:
        yield reserved
        return
    removable = np.flatnonzero(groups.removable(reserved))[::-1]
    for group in removable[np.argsort(group_roles[removable] != roles[0], kind="stable")]:
        yield from _reservations(groups, group_roles, roles[1:], [*reserved, group])
