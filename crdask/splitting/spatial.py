"""Regions of a scene that lie apart, chosen from the pixels' places and classes alone.

Two pixels are near if their lines and their columns both differ by at most the gap. Every pixel
that one role takes costs the others the pixels near it, so regions grow where they cost least.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from crdask.arrays import Bools, Floats, Ints

MAX_SITES = 1600  # the work of choosing regions grows with the square of this
MIN_SITES_OF_CLASS = 8
MAX_STARTS = 10  # separate regions that a class starts from
LEFT_BY_STARTS = 0.2  # a further start must leave this share of every class beyond the gap


def near(places: Ints, held: Bools, gap: int) -> Bools:
    """The pixels that are not `as_format` but are within `gap` of one that is.

    positions : (n_pixels, 2), lines and columns.
    """
    tree = scipy.spatial.KDTree(places[held], balanced_tree=False)
    distances, _ = tree.query(places[~held], p=np.inf, distance_upper_bound=gap + 0.5)
    found = np.zeros(len(places), dtype=bool)
    found[~held] = np.isfinite(distances)
    return found


@dataclass(frozen=True, eq=False)
class Sites:
    """Pixels gathered by class and by square of a grid, so that a scene of any size has few.

    of_pixel : each pixel's site.
    touching : (n_sites, n_sites), true wherever two sites may have pixels near each other.
    luck : a random factor on each site's cost, which makes one draw differ from the next.
    """

    of_pixel: Ints
    labels: Ints
    sizes: Ints
    touching: Bools
    luck: Floats

    @classmethod
    def of(cls, places: Ints, labels: Ints, gap: int, random: np.random.RandomState) -> Self:
        # Classes are numbered as they first occur, so that their names decide nothing.
        firsts = np.sort(np.unique(labels, return_index=True)[1])
        most = max(MAX_SITES // len(firsts), MIN_SITES_OF_CLASS)
        of_pixel, counts = np.empty(len(labels), dtype=int), list[int]()
        for label in labels[firsts]:
            own = labels == label
            squares = _squares(places[own], most)
            of_pixel[own] = sum(counts) + squares
            counts.append(int(squares.max()) + 1)
        touching = np.ones((sum(counts),) * 2, dtype=bool)
        for along in places.T.astype(int):
            low, high = np.full(sum(counts), along.max()), np.full(sum(counts), along.min())
            np.minimum.at(low, of_pixel, along)
            np.maximum.at(high, of_pixel, along)
            reaches = low[:, None] <= high + gap
            touching &= reaches & reaches.T
        numbers = np.repeat(np.arange(len(counts)), counts)
        luck = random.lognormal(sigma=0.5, size=len(numbers))
        return cls(of_pixel, numbers, np.bincount(of_pixel), touching, luck)

    @property
    def class_sizes(self) -> Floats:
        return np.bincount(self.labels, self.sizes).astype(float)


def _squares(places: Ints, most: int) -> Ints:
    """Each pixel's square, in a fine grid of which the pixels fill at most `most` squares."""
    lines, columns = (places - places.min(axis=0)).T.astype(int)
    side = int(np.ceil(np.sqrt(len(places) / most)))
    while True:
        keys = lines // side * (columns.max() + 1) + columns // side
        if len(filled := np.unique(keys)) <= most:
            return np.asarray(np.searchsorted(filled, keys))
        side += max(side // 3, 1)


class Region:
    """A growing set of sites, with what is left of each class beyond the gap around it.

    losses : (n_sites, n_classes), the pixels that taking a site would bring within the gap.
    """

    def __init__(self, sites: Sites) -> None:
        self.sites = sites
        self.taken: list[int] = []
        self.beyond = np.ones(len(sites.labels), dtype=bool)
        self.left = sites.class_sizes
        self.pixels = np.eye(len(self.left))[sites.labels] * sites.sizes[:, None]
        self.losses = sites.touching @ self.pixels

    def cheapest(self, among: Bools, reserve: Floats | float) -> int | None:
        """The site of least cost that takes no class below its `reserve`, if there is one.

        The cost is the sum of the shares that the classes lose of what they have left.
        """
        offered = np.flatnonzero(among)
        offered = offered[(self.losses[offered] <= np.maximum(self.left - reserve, 0)).all(axis=1)]
        if not len(offered):
            return None
        costs = self.losses[offered] @ (1 / np.maximum(self.left, 1)) + 1e-9
        return int(offered[(costs * self.sites.luck[offered] / self.sites.sizes[offered]).argmin()])

    def take(self, site: int) -> None:
        lost = self.beyond & self.sites.touching[site]
        self.taken.append(site)
        self.beyond &= ~lost
        self.left = self.left - self.pixels[lost].sum(axis=0)
        self.losses -= self.sites.touching[lost].T @ self.pixels[lost]


def grow(sites: Sites, reserve: Floats, every_class: bool) -> Ints:
    """Pixels in the order that a role takes them. It does not depend on how many the role takes.

    reserve : for each pixel, the share of its class that must stay beyond the gap.
    every_class : each class has a pixel in the order, whatever that costs.
    """
    floor = np.ceil(np.bincount(sites.labels[sites.of_pixel], reserve).round(6))
    region = Region(sites)
    _start(region, floor, every_class)
    n_starts = len(region.taken)
    _extend(region, floor)
    # The starts give their pixels in turn, so that even a few come from several regions.
    steps = np.full(len(sites.labels), -1)
    steps[region.taken] = np.maximum(np.arange(len(region.taken)) + 1 - n_starts, 0)
    by_site = np.argsort(sites.of_pixel, kind="stable")
    turns = np.arange(len(by_site)) - np.repeat(np.cumsum(sites.sizes) - sites.sizes, sites.sizes)
    of_pixel = np.repeat(steps, sites.sizes)
    order = np.lexsort((turns, of_pixel))
    return by_site[order[of_pixel[order] >= 0]]


def _start(region: Region, floor: Floats, every_class: bool) -> None:
    """Give the classes in turn, the smallest first, sites that are apart from their other ones."""
    sites = region.sites
    ample = np.maximum(floor, LEFT_BY_STARTS * sites.class_sizes)
    classes = [sites.labels == label for label in np.argsort(sites.class_sizes, kind="stable")]
    offered = np.ones(len(sites.labels), dtype=bool)

    def start(own: Bools, *reserves: Floats | float) -> None:
        if (site := _first(region.cheapest(offered & own, each) for each in reserves)) is not None:
            region.take(site)
            offered[own & sites.touching[site]] = False

    for own in classes:
        start(own, ample, floor, *((1, 0) if every_class else ()))
    # No fold can be held out near a class's only region, so no further region starts there.
    for site in region.taken:
        if region.cheapest(offered & (sites.labels == sites.labels[site]), floor) is None:
            offered[sites.touching[site]] = False
    for own in classes:
        start(own, ample, floor)
    for own in classes * (MAX_STARTS - 2):
        start(own, ample)


def _extend(region: Region, floor: Floats) -> None:
    """Give a site to the class that has the least share of its pixels, while any can have one.

    It is near the start that has grown least, for as long as there is room near the starts.
    """
    sites, starts = region.sites, np.array(region.taken, dtype=int)
    free = np.ones(len(sites.labels), dtype=bool)
    free[starts] = False
    grown, totals = sites.sizes[starts].astype(float), sites.class_sizes
    shares = region.pixels[starts].sum(axis=0) / totals
    while np.isfinite(shares[label := shares.argmin()]):
        offered = free & (sites.labels == label)
        growing = np.flatnonzero((sites.labels[starts] == label) & np.isfinite(grown))
        least = growing[np.argsort(grown[growing], kind="stable")[:1]]
        site = region.cheapest(offered & sites.touching[starts[least]].all(axis=0), floor)
        if site is not None:
            region.take(site)
            free[site] = False
            grown[least] += sites.sizes[site]
            shares[label] += sites.sizes[site] / totals[label]
        elif len(least):
            grown[least] = np.inf
        else:
            shares[label] = np.inf


def _first(sites: Iterable[int | None]) -> int | None:
    return next((site for site in sites if site is not None), None)


def deal(sites: Sites, n_piles: int, reserve: float, none: int) -> Ints:
    """Each pixel's pile, such that `reserve` of every class lies beyond the gap around each pile.

    The smallest pile takes the next site, at first keeping away from the sites that are near
    other piles only. Sites that no pile can afford are in `none`.
    """
    floor = np.ceil(reserve * sites.class_sizes)
    piles = np.full(len(sites.labels), none)
    regions = [Region(sites) for _ in range(min(n_piles, len(piles)))]
    claimed = np.zeros(len(piles), dtype=bool)
    for keeping_away in (True, False):
        sizes = np.array([sites.sizes[region.taken].sum() for region in regions], dtype=float)
        while np.isfinite(sizes[pile := sizes.argmin()]):
            region, free = regions[pile], piles == none
            offers = [free & ~(claimed & region.beyond), free]
            offers = offers[: 1 if keeping_away and region.taken else 2]
            if (site := _first(region.cheapest(offered, floor) for offered in offers)) is None:
                sizes[pile] = np.inf
            else:
                region.take(site)
                piles[site] = pile
                claimed |= sites.touching[site]
                sizes[pile] += sites.sizes[site]
    return np.asarray(piles[sites.of_pixel])
