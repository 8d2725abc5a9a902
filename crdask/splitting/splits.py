"""Drawing the training, validation and test samples, and the folds for cross-fitting."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from crdask.arrays import Bools, Ints
from crdask.data.codes import firsts
from crdask.data.random_streams import random_stream
from crdask.errors import InputError
from crdask.splitting import spatial
from crdask.splitting.group_moves import Units, reassign, redeal
from crdask.splitting.sample_index import ROLES, Role, SampleIndex
from crdask.splitting.spatial import Sites
from crdask.splitting.spatial import near as near
from crdask.splitting.thinning import thin_test, thin_training

REVISION = 1  # raise it when the same recipe draws other samples
N_FOLDS = 5
TEST_SHARE = 0.3
UNUSED = -1
RESERVE = 0.1  # the share of each class that a region must leave beyond the gap around it

Size = int | float | None  # so many per class, that share of each class, or what is left


def max_validation_rows(n_classes: int) -> int:
    """The most validation samples that combiners learn from."""
    return int(np.clip(2_000_000 // n_classes, 2000, 10_000))


@dataclass(frozen=True)
class SplitRecipe:
    """With `folds`, resample i tests on fold i mod `folds`; each round of folds is a new draw.

    limit : only so many of each class, from the start of the training file, take part.
    gap : in a scene, the pixels of unlike roles or folds are more than so many apart.
    most : the training samples are thinned to so many, and so is the default share for testing.
    """

    train: Size = None
    validation: Size = None
    test: Size = None
    order: Literal["first", "random"] = "random"
    folds: int | None = None
    limit: int | None = None
    gap: int | None = None
    most: int | None = None


@dataclass(frozen=True, eq=False)
class Split:
    """For every sample, its place in ROLES and its validation fold; either may be UNUSED.

    With no validation samples, the training samples that have a fold validate by cross-fitting.
    Folds that are regions of a scene are numbered from N_FOLDS.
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
        Regions never do, and their refits must also leave out the pixels `near` them.
        """
        folds = self.folds[self.rows("train")].astype(int)
        if (folds >= N_FOLDS).any():
            return [folds == fold for fold in np.unique(folds[folds != UNUSED])]
        together = max(len(folds) // max(int((folds != UNUSED).sum()), 1), 1)
        masks = [(folds != UNUSED) & (folds // together == part) for part in range(N_FOLDS)]
        return [mask for mask in masks if mask.any()]


def draw_split(sample_index: SampleIndex, recipe: SplitRecipe, seed: int, resample: int) -> Split:
    roles = np.full(len(sample_index.labels), UNUSED, dtype=np.int8)
    draw, fold = divmod(resample, recipe.folds or 1)
    wanted: dict[Role, Size] = {"train": recipe.train}

    def ordered(source: Role) -> Ints:
        rows: Ints = sample_index.rows_of(source).astype(np.int32)
        if recipe.limit and source == "train":
            rows = _first_of_each_class(sample_index, rows, recipe.limit)
        return (
            rows if recipe.order == "first" else random_stream(seed, source, draw).permutation(rows)
        )

    for role, size in (("validation", recipe.validation), ("test", recipe.test)):
        source = ROLES[ROLES.index(role)]
        if sample_index.counts[source]:
            _assign(roles, sample_index, ordered(source), {source: size})
        elif size or (source == "test" and not recipe.folds):
            wanted[source] = size
    if "test" in wanted and not recipe.train and not recipe.test:
        wanted["test"] = TEST_SHARE
    rows = ordered("train")
    if recipe.gap is not None and (recipe.folds or len(wanted) > 1):
        random = (
            random_stream(seed, "regions", draw)
            if recipe.order == "random"
            else random_stream(0, "regions")
        )
        _split_regions(roles, sample_index, rows, wanted, recipe, fold, random)
    else:
        _split_units(roles, sample_index, rows, wanted, recipe, fold)
    if recipe.most:
        _thin(roles, sample_index, recipe, random_stream(seed, "thinning", resample))
    _check(sample_index, roles, recipe)
    return Split(
        roles, draw_folds(sample_index, roles, random_stream(seed, "folds", resample), recipe.gap)
    )


def draw_folds(
    sample_index: SampleIndex, roles: Ints, random: np.random.RandomState, gap: int | None = None
) -> Ints:
    """Deal the validation samples, or failing those the training samples, into folds."""
    folds = np.full(len(roles), UNUSED, dtype=np.int8)
    rows = np.flatnonzero(roles == ROLES.index("validation"))
    refitted = not len(rows)
    rows = (np.flatnonzero(roles == ROLES.index("train")) if refitted else rows).astype(np.int32)
    random.shuffle(rows)
    most = max_validation_rows(sample_index.n_classes) if refitted else len(rows)
    if gap is not None and rows.max() < sample_index.counts["train"]:
        dealt = _deal_regions(sample_index, rows, N_FOLDS, gap, random, spare=refitted)
        held = np.flatnonzero(dealt != UNUSED)[:most]
        folds[rows[held]] = N_FOLDS + dealt[held]
    else:
        # Dealing into more piles than folds, and keeping five, bounds the rows held out.
        dealt = _deal(
            sample_index, rows, max(N_FOLDS, -(-N_FOLDS * len(rows) // most)), spare=refitted
        )
        folds[rows] = np.where(dealt < N_FOLDS, dealt, UNUSED)
    return folds


def _thin(
    roles: Ints, sample_index: SampleIndex, recipe: SplitRecipe, random: np.random.RandomState
) -> None:
    """Leave samples unused. None changes its role, so groups and regions stay apart."""
    assert recipe.most is not None
    draws = {ROLES.index("train"): thin_training}
    if not (recipe.test or recipe.folds or sample_index.counts["test"]):
        draws[ROLES.index("test")] = thin_test
    for role, draw in draws.items():
        rows = np.flatnonzero(roles == role)
        roles[rows] = UNUSED
        roles[rows[draw(sample_index.labels[rows], recipe.most, random)]] = role


def _first_of_each_class(sample_index: SampleIndex, rows: Ints, counts: Ints | int) -> Ints:
    by_class = rows[np.argsort(sample_index.labels[rows], kind="stable")]
    labels = sample_index.labels[by_class]
    most = np.broadcast_to(counts, sample_index.n_classes)[labels]
    return np.sort(by_class[np.arange(len(rows)) - np.searchsorted(labels, labels) < most])


def _split_units(
    roles: Ints,
    sample_index: SampleIndex,
    rows: Ints,
    wanted: dict[Role, Size],
    recipe: SplitRecipe,
    fold: int,
) -> None:
    """Give out the training file's rows. Units move only if the plain draw is of no use."""
    tested = np.zeros(len(rows), dtype=bool)
    if recipe.folds:
        piles = _deal(sample_index, rows, recipe.folds)
        if len(np.unique(piles[piles != UNUSED])) < recipe.folds:
            again = redeal(
                Units.of(sample_index.groups[rows], sample_index.labels[rows]), recipe.folds, UNUSED
            )
            piles = piles if again is None else again
        tested = piles == fold
    roles[rows[tested]] = ROLES.index("test")
    least, rows = _left_by_a_fold(sample_index, rows, recipe), rows[~tested]
    _assign(roles, sample_index, rows, wanted, least)
    # Sizes that ask for every sample leave nothing to test, however the units lie.
    sizes = [size for role, size in wanted.items() if size and role != "test"]
    asked = sum(
        n if isinstance(n, float) else n * sample_index.n_classes / len(rows) for n in sizes
    )
    testable = "test" in wanted and round(asked, 9) < 1
    trained = sample_index.class_sizes(rows[roles[rows] == ROLES.index("train")])
    if not trained.all() or (testable and not (roles == ROLES.index("test")).any()):
        others = [ROLES.index(role) for role in reversed(wanted) if role != "train"]
        units = Units.of(sample_index.groups[rows], sample_index.labels[rows])
        roles[rows] = reassign(units, roles[rows], ROLES.index("train"), others)


def _left_by_a_fold(sample_index: SampleIndex, rows: Ints, recipe: SplitRecipe) -> Ints | int:
    """What each class would keep if its samples were dealt singly. So much may be asked for."""
    return (
        sample_index.class_sizes(rows) * (recipe.folds - 1) // recipe.folds if recipe.folds else 0
    )


def _split_regions(
    roles: Ints,
    sample_index: SampleIndex,
    rows: Ints,
    wanted: dict[Role, Size],
    recipe: SplitRecipe,
    fold: int,
    random: np.random.RandomState,
) -> None:
    """Give out a scene's pixels: each role takes its own from those beyond the earlier roles."""
    gap, tested = recipe.gap or 0, rows[:0]
    if recipe.folds:
        tested = rows[_deal_regions(sample_index, rows, recipe.folds, gap, random) == fold]
    roles[tested] = ROLES.index("test")
    available = sample_index.class_sizes(rows) - sample_index.class_sizes(tested)
    quotas = _quotas(sample_index, available, wanted, _left_by_a_fold(sample_index, rows, recipe))
    taken = tested
    for place, (role, size) in enumerate(wanted.items()):
        order = rows = _beyond(sample_index, rows, taken, gap)
        if (later := len(wanted) - place - 1) and len(rows):
            # What is kept back for later roles never depends on this one's size, so sizes nest.
            reserve = np.full(sample_index.n_classes, RESERVE * later)
            if size is None and (recipe.test or recipe.folds):
                # Sizes that the user gave come before the role that takes the rest.
                reserve = quotas[place + 1 :].sum(axis=0) / available
            sites = _sites(sample_index, rows, gap, random)
            order = rows[spatial.grow(sites, reserve[sample_index.labels[rows]], role == "train")]
        if isinstance(size, int):
            order = order[sample_index.originals(order) == order]
        taken = _first_of_each_class(sample_index, order, quotas[place])
        roles[taken] = ROLES.index(role)


def _places(sample_index: SampleIndex) -> Ints:
    if sample_index.positions is None:
        raise InputError("--holdout blocks keeps regions of a scene apart, and this is no scene")
    return sample_index.positions


def _sites(sample_index: SampleIndex, rows: Ints, gap: int, random: np.random.RandomState) -> Sites:
    return Sites.of(_places(sample_index)[rows], sample_index.labels[rows], gap, random)


def _beyond(sample_index: SampleIndex, rows: Ints, taken: Ints, gap: int) -> Ints:
    """The rows that are neither near the `taken` ones among them, nor of their groups."""
    among = np.sort(rows)  # neighbours are found far sooner in the scene's own order
    held = np.isin(among, taken, kind="table")
    close = held | near(_places(sample_index)[among], held, gap)
    if sample_index.grouped:
        close |= np.isin(sample_index.groups[among], sample_index.groups[taken])
    return rows[~np.isin(rows, among[close], kind="table")]


def _deal_regions(
    sample_index: SampleIndex,
    rows: Ints,
    n_piles: int,
    gap: int,
    random: np.random.RandomState,
    spare: bool = True,
) -> Ints:
    """Each pixel's pile. With `spare`, every class has pixels beyond the gap around each pile."""
    piles = spatial.deal(_sites(sample_index, rows, gap, random), n_piles, RESERVE * spare, UNUSED)
    if sample_index.grouped:
        _, first, unit = np.unique(
            sample_index.groups[rows], return_index=True, return_inverse=True
        )
        piles[np.isin(unit, unit[piles != piles[first[unit]]])] = UNUSED
    return piles


def _strata(sample_index: SampleIndex, rows: Ints) -> list[Ints]:
    """The rows class by class, in their order but with each unit's rows brought together.

    A unit goes with the class of its first row. If most units span classes, as when every
    subject gives samples of each, there is one stratum.
    """
    leaders, labels = firsts(sample_index.groups[rows]), sample_index.labels[rows]
    mixed = np.isin(leaders, leaders[labels != labels[leaders]])
    strata = np.zeros_like(labels) if mixed.mean() > 0.5 else labels[leaders]
    order = np.lexsort((leaders, strata))
    found = np.split(rows[order], np.flatnonzero(np.diff(strata[order])) + 1)
    return sorted(found, key=lambda stratum: stratum[0])  # whatever the classes are called


def _by_class(rows: Ints, labels: Ints) -> list[Ints]:
    parts = np.split(rows[np.argsort(labels, kind="stable")], np.cumsum(np.bincount(labels))[:-1])
    return list(filter(len, parts))


def _unit_edges(sample_index: SampleIndex, stratum: Ints) -> Ints:
    changes = np.flatnonzero(np.diff(sample_index.groups[stratum])) + 1
    return np.concatenate([[0], changes, [len(stratum)]])


def _deal(sample_index: SampleIndex, rows: Ints, n_piles: int, spare: bool = True) -> Ints:
    """Each row's pile, dealing units in turn within each class.

    With `spare`, a class that fell wholly into one pile has its units taken out of every pile,
    since holding that pile out would leave nothing of the class.
    """
    piles, dealt = np.full(len(sample_index.labels), UNUSED, dtype=np.int32), 0
    for stratum in _strata(sample_index, rows):
        sizes = np.diff(_unit_edges(sample_index, stratum))
        piles[stratum] = np.repeat((dealt + np.arange(len(sizes))) % n_piles, sizes)
        dealt += len(sizes)
    found, labels = piles[rows], sample_index.labels[rows]
    if spare:
        piles_of_class = np.bincount(np.unique(labels.astype(int) * n_piles + found) // n_piles)
        alone = sample_index.groups[rows[piles_of_class[labels] == 1]]
        found[np.isin(sample_index.groups[rows], alone)] = UNUSED
    return found


def _assign(
    roles: Ints,
    sample_index: SampleIndex,
    rows: Ints,
    wanted: dict[Role, Size],
    least: Ints | int = 0,
) -> None:
    """Give the rows to the wanted roles. A count takes one row each of so many distinct samples."""
    counted = [ROLES.index(role) for role, size in wanted.items() if isinstance(size, int)]
    if all(size is None for size in wanted.values()):
        roles[rows] = ROLES.index(next(iter(wanted)))
    elif not counted:
        _assign_runs(roles, sample_index, rows, wanted, least)
    else:
        originals = sample_index.originals(rows)
        is_copy = originals != rows
        if len(wanted) == 1:  # a file that has the rows asked for gives all its distinct ones
            least = np.maximum(np.bincount(sample_index.labels[rows]), least)
        _assign_runs(roles, sample_index, rows[~is_copy], wanted, least)
        followed = roles[originals[is_copy]]
        roles[rows[is_copy]] = np.where(np.isin(followed, counted), UNUSED, followed)


def _assign_runs(
    roles: Ints, sample_index: SampleIndex, rows: Ints, wanted: dict[Role, Size], least: Ints | int
) -> None:
    """Give consecutive runs of each class to the wanted roles."""
    labels = sample_index.labels[rows]
    available = np.bincount(labels)
    quotas = _quotas(sample_index, available, wanted, least)
    # With one role there is no other side for a unit to leak to, so its size is kept exactly.
    whole_units = len(wanted) > 1 or sample_index.grouped
    for stratum in _strata(sample_index, rows) if whole_units else _by_class(rows, labels):
        edges = _unit_edges(sample_index, stratum) if whole_units else np.arange(len(stratum) + 1)
        own = sample_index.labels[stratum]
        targets = (quotas[:, own] / available[own]).sum(axis=1)
        start = 0
        for place, (role, target) in enumerate(zip(wanted, np.cumsum(targets), strict=True)):
            stop = int(np.abs(edges - target).argmin())
            stop = min(stop, len(edges) - 1 - int((targets[place + 1 :] > 0).sum()))
            stop = min(max(stop, start + int(targets[place] > 0)), len(edges) - 1)
            roles[stratum[edges[start] : edges[stop]]] = ROLES.index(role)
            start = stop


def _quotas(
    sample_index: SampleIndex, available: Ints, wanted: dict[Role, Size], least: Ints | int
) -> Ints:
    """(role, class): how many samples each role takes. The role with no size takes the rest.

    Sizes that need more than is available are refused, unless they need at most `least`.
    """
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
    most = np.maximum(available, least)
    short = np.flatnonzero((needed > most) & (available > 0))
    if len(short):
        worst = short[most[short].argmin()]
        asked = " and ".join(f"--{role}-per-class {n}" for role, n in wanted.items() if n)
        kind = "distinct samples" if any(map(sample_index.has_copies, ROLES)) else "samples"
        raise InputError(
            f"class {sample_index.names[worst]!r} has {most[worst]} {kind}, but {asked} "
            f"needs {needed[worst]}; ask for fewer, or for a share such as 0.5"
        )
    for place, size in enumerate(wanted.values()):
        if size is None:
            quotas[place] = np.maximum(available - quotas.sum(axis=0), 0)
    return quotas


def _check(sample_index: SampleIndex, roles: Ints, recipe: SplitRecipe) -> None:
    sizes = sample_index.class_sizes(np.flatnonzero(roles == ROLES.index("train")))
    if not sizes.all():
        raise InputError(
            f"the split leaves class {sample_index.names[sizes.argmin()]!r} with no training "
            "sample, "
            "as its groups reach into the test regions; use --holdout pixels, or no --folds"
        )
    if not (roles == ROLES.index("test")).any():
        hint = "use fewer --folds" if recipe.folds else "train on fewer, or give --test"
        if len(np.unique(sample_index.groups)) <= sample_index.n_classes:
            hint = "each class is one sample, its repeats or one group; check the labels"
        elif recipe.gap is not None:
            hint = (
                f"{'use fewer --folds' if recipe.folds else 'train on fewer'}, or as test pixels "
                f"lie over {recipe.gap} from the others, use smaller windows or --holdout pixels"
            )
        raise InputError(f"the split leaves no samples to test on; {hint}")
