"""Drawing the training, validation and test samples, and the folds for cross-fitting."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from crdask.arrays import Bools, Ints
from crdask.errors import InputError
from crdask.model.census import ROLES, Census, Role
from crdask.model.streams import stream

REVISION = 1  # raise it when the same recipe draws other samples
N_FOLDS = 5
TEST_SHARE = 0.3
UNUSED = -1

Size = int | float | None  # so many per class, that share of each class, or what is left


def max_evidence_rows(n_classes: int) -> int:
    """The most validation samples that combiners learn from."""
    return int(np.clip(2_000_000 // n_classes, 2000, 10_000))


@dataclass(frozen=True)
class SplitRecipe:
    """With `folds`, resample i tests on fold i mod `folds`; each round of folds is a new draw.

    limit : only so many of each class, from the start of the training file, take part.
    """

    train: Size = None
    validation: Size = None
    test: Size = None
    order: Literal["first", "random"] = "random"
    folds: int | None = None
    limit: int | None = None


@dataclass(frozen=True, eq=False)
class Split:
    """For every sample, its place in ROLES and its validation fold; either may be UNUSED.

    With no validation samples, the training samples that have a fold validate by cross-fitting.
    """

    roles: Ints
    folds: Ints

    @property
    def cross_fitted(self) -> bool:
        return not (self.roles == ROLES.index("validation")).any()

    def rows(self, role: Role) -> Ints:
        if role == "validation" and self.cross_fitted:
            return np.flatnonzero(self.folds != UNUSED)
        return np.flatnonzero(self.roles == ROLES.index(role))

    def holdouts(self) -> list[Bools]:
        """Masks over the training rows, one for each refit that cross-fitting needs.

        Where only some of a large training set validates, several folds fit in one refit.
        """
        folds = self.folds[self.rows("train")].astype(int)
        together = max(len(folds) // max(int((folds != UNUSED).sum()), 1), 1)
        masks = [(folds != UNUSED) & (folds // together == part) for part in range(N_FOLDS)]
        return [mask for mask in masks if mask.any()]


def draw_split(census: Census, recipe: SplitRecipe, seed: int, resample: int) -> Split:
    roles = np.full(len(census.labels), UNUSED, dtype=np.int8)
    draw, fold = divmod(resample, recipe.folds or 1)
    wanted: dict[Role, Size] = {"train": recipe.train}

    def ordered(source: Role) -> Ints:
        rows = census.rows_of(source)
        if recipe.limit and source == "train":
            rows = _first_of_each_class(census, rows, recipe.limit)
        return rows if recipe.order == "first" else stream(seed, source, draw).permutation(rows)

    for role, size in (("validation", recipe.validation), ("test", recipe.test)):
        source = ROLES[ROLES.index(role)]
        if census.counts[source]:
            _assign(roles, census, ordered(source), {source: size})
        elif size or (source == "test" and not recipe.folds):
            wanted[source] = size
    if "test" in wanted and not recipe.train and not recipe.test:
        wanted["test"] = TEST_SHARE
    rows = ordered("train")
    if recipe.folds:
        tested = _deal(census, rows, recipe.folds) == fold
        roles[rows[tested]] = ROLES.index("test")
        rows = rows[~tested]
    _assign(roles, census, rows, wanted)
    _check(census, roles, recipe)
    return Split(roles, draw_folds(census, roles, stream(seed, "folds", resample)))


def _first_of_each_class(census: Census, rows: Ints, count: int) -> Ints:
    by_class = rows[np.argsort(census.labels[rows], kind="stable")]
    labels = census.labels[by_class]
    return np.sort(by_class[np.arange(len(rows)) - np.searchsorted(labels, labels) < count])


def draw_folds(census: Census, roles: Ints, random: np.random.RandomState) -> Ints:
    """Deal the validation samples, or failing those the training samples, into folds."""
    folds = np.full(len(roles), UNUSED, dtype=np.int8)
    rows = np.flatnonzero(roles == ROLES.index("validation"))
    if len(rows):
        rows = random.permutation(rows)
        folds[rows] = _deal(census, rows, N_FOLDS, spare=False)
        return folds
    rows = random.permutation(np.flatnonzero(roles == ROLES.index("train")))
    # Dealing into more piles than folds, and keeping five, bounds the rows held out.
    piles = max(N_FOLDS, -(-N_FOLDS * len(rows) // max_evidence_rows(census.n_classes)))
    dealt = _deal(census, rows, piles)
    folds[rows] = np.where(dealt < N_FOLDS, dealt, UNUSED)
    return folds


def _strata(census: Census, rows: Ints) -> list[Ints]:
    """The rows class by class, in their order but with each unit's rows brought together.

    A unit goes with the class of its first row. If most units span classes, as when every
    subject gives samples of each, there is one stratum.
    """
    _, first, unit = np.unique(census.units[rows], return_index=True, return_inverse=True)
    leaders, labels = first[unit], census.labels[rows]
    mixed = np.isin(unit, unit[labels != labels[leaders]])
    strata = np.zeros_like(labels) if mixed.mean() > 0.5 else labels[leaders]
    order = np.lexsort((leaders, strata))
    found = np.split(rows[order], np.flatnonzero(np.diff(strata[order])) + 1)
    return sorted(found, key=lambda stratum: stratum[0])  # whatever the classes are called


def _unit_edges(census: Census, stratum: Ints) -> Ints:
    changes = np.flatnonzero(np.diff(census.units[stratum])) + 1
    return np.concatenate([[0], changes, [len(stratum)]])


def _deal(census: Census, rows: Ints, n_piles: int, spare: bool = True) -> Ints:
    """Each row's pile, dealing units in turn within each class.

    With `spare`, a class that fell wholly into one pile has its units taken out of every pile,
    since holding that pile out would leave nothing of the class.
    """
    piles, dealt = np.full(len(census.labels), UNUSED), 0
    for stratum in _strata(census, rows):
        sizes = np.diff(_unit_edges(census, stratum))
        piles[stratum] = np.repeat((dealt + np.arange(len(sizes))) % n_piles, sizes)
        dealt += len(sizes)
    found, labels = piles[rows], census.labels[rows]
    if spare:
        piles_of_class = np.bincount(np.unique(labels.astype(int) * n_piles + found) // n_piles)
        alone = census.units[rows[piles_of_class[labels] == 1]]
        found[np.isin(census.units[rows], alone)] = UNUSED
    return found


def _assign(roles: Ints, census: Census, rows: Ints, wanted: dict[Role, Size]) -> None:
    """Give consecutive runs of each class to the wanted roles."""
    if all(size is None for size in wanted.values()):
        roles[rows] = ROLES.index(next(iter(wanted)))
        return
    labels = census.labels[rows]
    available = np.bincount(labels)
    quotas = _quotas(census, available, wanted)
    # With one role there is no other side for a unit to leak to, so its size is kept exactly.
    whole_units = len(wanted) > 1 or census.grouped
    by_class = np.split(rows[np.argsort(labels, kind="stable")], np.cumsum(available)[:-1])
    for stratum in _strata(census, rows) if whole_units else filter(len, by_class):
        edges = _unit_edges(census, stratum) if whole_units else np.arange(len(stratum) + 1)
        own = census.labels[stratum]
        targets = (quotas[:, own] / available[own]).sum(axis=1)
        start = 0
        for place, (role, target) in enumerate(zip(wanted, np.cumsum(targets), strict=True)):
            stop = int(np.abs(edges - target).argmin())
            stop = min(stop, len(edges) - 1 - int((targets[place + 1 :] > 0).sum()))
            stop = min(max(stop, start + int(targets[place] > 0)), len(edges) - 1)
            roles[stratum[edges[start] : edges[stop]]] = ROLES.index(role)
            start = stop


def _quotas(census: Census, available: Ints, wanted: dict[Role, Size]) -> Ints:
    """(role, class): how many samples each role takes. The role with no size takes the rest."""
    quotas = np.zeros((len(wanted), len(available)), dtype=int)
    for place, (role, size) in enumerate(wanted.items()):
        if isinstance(size, float):
            quotas[place] = np.maximum(np.round(size * available), 1)
            if role != "train" and "train" in wanted:  # a share never takes a class's last sample
                room = available - quotas[:place].sum(axis=0) - (wanted["train"] is None)
                quotas[place] = np.clip(room, 0, quotas[place])
        elif size:
            quotas[place] = size
    quotas[:, available == 0] = 0
    needed = quotas.sum(axis=0) + (wanted.get("train", 0) is None)
    short = np.flatnonzero((needed > available) & (available > 0))
    if len(short):
        worst = short[available[short].argmin()]
        asked = " and ".join(f"--{role}-per-class {n}" for role, n in wanted.items() if n)
        raise InputError(
            f"class {census.names[worst]!r} has {available[worst]} samples, but {asked} "
            f"needs {needed[worst]}; ask for fewer, or for a share such as 0.5"
        )
    for place, size in enumerate(wanted.values()):
        if size is None:
            quotas[place] = available - quotas.sum(axis=0)
    return quotas


def _check(census: Census, roles: Ints, recipe: SplitRecipe) -> None:
    sizes = census.class_sizes(np.flatnonzero(roles == ROLES.index("train")))
    if not sizes.all():
        raise InputError(
            f"the split leaves class {census.names[sizes.argmin()]!r} with no training sample, "
            "as its groups all fall elsewhere; train on more, or try another --seed"
        )
    if not (roles == ROLES.index("test")).any():
        mend = "use fewer --folds" if recipe.folds else "train on fewer, or give --test"
        if len(np.unique(census.units)) <= census.n_classes:
            mend = "each class is one sample, its repeats or one group; check the labels"
        raise InputError(f"the split leaves no samples to test on; {mend}")
