"""Moving whole units, where the first draw of a split leaves a class or a role with nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from crdask.arrays import Bools, Ints


@dataclass(frozen=True, eq=False)
class Units:
    """The units of some rows, numbered as they first occur.

    holds : sparse (n_units, n_classes), true where the unit has a sample of the class.
    """

    of_row: Ints
    leaders: Ints
    holds: "scipy.sparse.csr_array"

    @classmethod
    def of(cls, units: Ints, labels: Ints) -> Self:
        _, first, inverse = np.unique(units, return_index=True, return_inverse=True)
        leaders, of_row = np.unique(first[inverse], return_inverse=True)
        holds = scipy.sparse.csr_array((np.ones(len(labels), dtype=bool), (of_row, labels)))
        return cls(of_row, leaders, holds)

    def classes(self, unit: int) -> Ints:
        return np.asarray(self.holds.indices[slice(*self.holds.indptr[unit : unit + 2])])

    def spare(self, without: Sequence[int] = ()) -> Bools:
        """The other units that can go too, and still leave a sample of every class."""
        kept = np.ones(len(self.leaders), dtype=int)
        kept[list(without)] = 0
        return np.asarray((kept == 1) & ~(self.holds @ (kept @ self.holds == 1)))


def redeal(units: Units, n_piles: int, none: int) -> Ints | None:
    """Each row's pile or `none`, with no pile empty and no class wholly in one, if that can be."""
    spare = np.flatnonzero(units.spare())
    if len(spare) < n_piles:
        return None
    piles, sizes = np.full(len(units.leaders), none), np.zeros(n_piles, dtype=int)
    outside = np.tile(units.holds.sum(axis=0), (n_piles, 1))
    for unit in spare.tolist():
        classes = units.classes(unit)
        able = np.flatnonzero((outside[:, classes] > 1).all(axis=1))
        if len(able):
            piles[unit] = pile = able[sizes[able].argmin()]
            sizes[pile] += 1
            outside[pile, classes] -= 1
    return np.asarray(piles[units.of_row])


def reassign(units: Units, roles: Ints, train: int, others: Sequence[int]) -> Ints:
    """The rows' roles, with few units moved so that every class is trained on.

    As many of the `others` as possible, from the first, have a unit too.
    """
    found = roles[units.leaders]
    reserved = next(
        choice
        for count in range(len(others), -1, -1)
        for choice in _reservations(units, found, others[:count], [])
    )
    found[reserved] = others[: len(reserved)]
    trained = (found == train) @ units.holds
    # Units with no role go first, and then the smallest, to keep near the sizes asked for.
    offered = np.lexsort((np.bincount(units.of_row), np.isin(found, others)))
    offered = offered[~np.isin(offered, reserved)]
    holders = units.holds[offered].tocsc()
    for label in np.flatnonzero(~trained):
        if not trained[label]:
            unit = offered[holders.indices[holders.indptr[label]]]
            found[unit], trained[units.classes(unit)] = train, True
    return found[units.of_row]


def _reservations(
    units: Units, roles: Ints, wanted: Sequence[int], chosen: list[int]
) -> Iterator[list[int]]:
    """Each way to spare a unit for every wanted role. Units that have the role already go first."""
    if not wanted:
        yield chosen
        return
    spare = np.flatnonzero(units.spare(chosen))[::-1]
    for unit in spare[np.argsort(roles[spare] != wanted[0], kind="stable")]:
        yield from _reservations(units, roles, wanted[1:], [*chosen, unit])
