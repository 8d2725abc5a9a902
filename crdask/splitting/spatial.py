"""Regions of a scene that lie apart, chosen from the pixels' positions and classes alone.

Two pixels are near if their lines and their columns both differ by at most the gap. Every pixel
that one role takes costs the others the pixels near it, so regions grow where they cost least.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from crdask.arrays import Bools, Floats, Ints
from crdask.splitting.sample_index import UNUSED

MAX_SITES = 1600  # the work of choosing regions grows with the square of this
MIN_SITES_OF_CLASS = 8
MAX_SEEDS = 10  # the separate sites from which a class's regions grow
LEFT_BY_SEEDS = 0.2  # a further seed must leave this share of every class beyond the gap


def near(positions: Ints, chosen: Bools, gap: int) -> Bools:
    """Return which pixels are near a chosen pixel, and are not chosen themselves.

    Parameters
    ----------
    positions : (n_pixels, 2)
        Each pixel's line and column.
    chosen : (n_pixels,)
        A mask of the chosen pixels.
    gap
        The most by which the lines and the columns of near pixels differ.
    """
    tree = scipy.spatial.KDTree(positions[chosen], balanced_tree=False)
    distances, _ = tree.query(positions[~chosen], p=np.inf, distance_upper_bound=gap + 0.5)
    is_near = np.zeros(len(positions), dtype=bool)
    is_near[~chosen] = np.isfinite(distances)
    return is_near


@dataclass(frozen=True, eq=False)
class Sites:
    """A scene's pixels, gathered into so few sites that regions can be chosen site by site.

    A site is the pixels of one class in one square of a grid.

    Attributes
    ----------
    site_of_pixel : (n_pixels,)
        Each pixel's site.
    labels : (n_sites,)
        Each site's class. Classes are numbered as they first occur, so their names decide nothing.
    sizes : (n_sites,)
        The number of pixels in each site.
    touching : (n_sites, n_sites)
        True wherever two sites may have pixels near each other.
    cost_factors : (n_sites,)
        A random factor on each site's cost, which makes one draw differ from the next.
    """

    site_of_pixel: Ints
    labels: Ints
    sizes: Ints
    touching: Bools
    cost_factors: Floats

    @classmethod
    def of(cls, positions: Ints, labels: Ints, gap: int, random: np.random.RandomState) -> Self:
        """Gather pixels into sites.

        Parameters
        ----------
        positions : (n_pixels, 2)
            Each pixel's line and column.
        labels : (n_pixels,)
            Each pixel's class.
        gap
            The most by which the lines and the columns of near pixels differ.
        random
            Draws the `cost_factors`.
        """
        first_pixels = np.sort(np.unique(labels, return_index=True)[1])
        max_sites_of_class = max(MAX_SITES // len(first_pixels), MIN_SITES_OF_CLASS)
        site_of_pixel = np.empty(len(labels), dtype=int)
        n_sites_of_class: list[int] = []
        for label in labels[first_pixels]:
            in_class = labels == label
            squares = _squares(positions[in_class], max_sites_of_class)
            site_of_pixel[in_class] = sum(n_sites_of_class) + squares
            n_sites_of_class.append(int(squares.max()) + 1)
        site_labels = np.repeat(np.arange(len(n_sites_of_class)), n_sites_of_class)
        touching = _touching(positions, site_of_pixel, len(site_labels), gap)
        cost_factors = random.lognormal(sigma=0.5, size=len(site_labels))
        return cls(site_of_pixel, site_labels, np.bincount(site_of_pixel), touching, cost_factors)

    @property
    def class_sizes(self) -> Floats:
        """The number of pixels in each class."""
        return np.bincount(self.labels, self.sizes).astype(float)


def _squares(positions: Ints, max_squares: int) -> Ints:
    """Return each pixel's square, in a fine grid of which the pixels fill at most `max_squares`."""
    lines, columns = (positions - positions.min(axis=0)).T.astype(int)
    side = int(np.ceil(np.sqrt(len(positions) / max_squares)))
    while True:
        keys = lines // side * (columns.max() + 1) + columns // side
        filled = np.unique(keys)
        if len(filled) <= max_squares:
            return np.asarray(np.searchsorted(filled, keys))
        side += max(side // 3, 1)


def _touching(positions: Ints, site_of_pixel: Ints, n_sites: int, gap: int) -> Bools:
    """Return which pairs of sites have bounding boxes within the gap of each other."""
    touching = np.ones((n_sites, n_sites), dtype=bool)
    for coordinates in positions.T.astype(int):
        low = np.full(n_sites, coordinates.max())
        high = np.full(n_sites, coordinates.min())
        np.minimum.at(low, site_of_pixel, coordinates)
        np.maximum.at(high, site_of_pixel, coordinates)
        starts_within_gap = low[:, None] <= high + gap
        touching &= starts_within_gap & starts_within_gap.T
    return touching


class Region:
    """A growing set of `sites`, with what remains of each class beyond the gap around it.

    Attributes
    ----------
    taken
        The sites in the region, in the order in which they were taken.
    is_beyond : (n_sites,)
        Whether each site touches no site of the region.
    remaining : (n_classes,)
        The number of pixels in those sites.
    pixels : (n_sites, n_classes)
        The number of each class's pixels in each site.
    losses : (n_sites, n_classes)
        The number of remaining pixels that taking each site would bring within the gap.
    """

    def __init__(self, sites: Sites) -> None:
        self.sites = sites
        self.taken: list[int] = []
        self.is_beyond = np.ones(len(sites.labels), dtype=bool)
        self.remaining = sites.class_sizes
        self.pixels = np.eye(len(self.remaining))[sites.labels] * sites.sizes[:, None]
        self.losses = sites.touching @ self.pixels

    def cheapest(self, among: Bools, reserve: Floats | float) -> int | None:
        """Return the cheapest site `among` these that takes no class below its `reserve` of pixels.

        A site's cost is the sum of the shares that the classes lose of their remaining pixels, for
        each pixel that the site has. If every site would break the reserve, return None.
        """
        offered = np.flatnonzero(among)
        affordable = np.maximum(self.remaining - reserve, 0)
        offered = offered[(self.losses[offered] <= affordable).all(axis=1)]
        if not len(offered):
            return None
        lost_shares = self.losses[offered] @ (1 / np.maximum(self.remaining, 1)) + 1e-9
        costs = lost_shares * self.sites.cost_factors[offered] / self.sites.sizes[offered]
        return int(offered[costs.argmin()])

    def take(self, site: int) -> None:
        """Add a `site` to the region."""
        lost = self.is_beyond & self.sites.touching[site]
        self.taken.append(site)
        self.is_beyond &= ~lost
        self.remaining = self.remaining - self.pixels[lost].sum(axis=0)
        self.losses -= self.sites.touching[lost].T @ self.pixels[lost]


def growth_order(sites: Sites, reserve: Floats, every_class: bool) -> Ints:
    """Return the order in which a role takes pixels, which does not depend on how many it takes.

    Parameters
    ----------
    sites
        The pixels that the role may take.
    reserve : (n_pixels,)
        For each pixel, the share of its class that must stay beyond the gap.
    every_class
        Whether each class must have a pixel in the order, whatever that costs.

    Returns
    -------
    (n_taken,)
        Indices of pixels. Those that the role cannot afford are left out.
    """
    min_remaining = np.ceil(np.bincount(sites.labels[sites.site_of_pixel], reserve).round(6))
    region = Region(sites)
    _take_seeds(region, min_remaining, every_class)
    n_seeds = len(region.taken)
    _grow(region, min_remaining)
    # All seeds are step 0 and give their pixels in turn, so that even a few pixels come from
    # several regions. Each later site is a step of its own.
    step_of_site = np.full(len(sites.labels), -1)
    step_of_site[region.taken] = np.maximum(np.arange(len(region.taken)) + 1 - n_seeds, 0)
    by_site = np.argsort(sites.site_of_pixel, kind="stable")
    site_starts = np.cumsum(sites.sizes) - sites.sizes
    rank_in_site = np.arange(len(by_site)) - np.repeat(site_starts, sites.sizes)
    steps = np.repeat(step_of_site, sites.sizes)
    order = np.lexsort((rank_in_site, steps))
    return by_site[order[steps[order] >= 0]]


def _take_seeds(region: Region, min_remaining: Floats, every_class: bool) -> None:
    """Give the classes in turn, the smallest first, sites that are apart from their other ones."""
    sites = region.sites
    ample = np.maximum(min_remaining, LEFT_BY_SEEDS * sites.class_sizes)
    class_masks = [sites.labels == label for label in np.argsort(sites.class_sizes, kind="stable")]
    offered = np.ones(len(sites.labels), dtype=bool)

    def seed_each_class(*reserves: Floats | float) -> None:
        """Give each class one more seed, under the first of the `reserves` that allows any."""
        for in_class in class_masks:
            for reserve in reserves:
                site = region.cheapest(offered & in_class, reserve)
                if site is not None:
                    region.take(site)
                    offered[in_class & sites.touching[site]] = False
                    break

    if every_class:
        seed_each_class(ample, min_remaining, 1, 0)
    else:
        seed_each_class(ample, min_remaining)
    # No fold can be held out near a class's only region, so no further region starts there.
    for site in region.taken:
        in_class = sites.labels == sites.labels[site]
        if region.cheapest(offered & in_class, min_remaining) is None:
            offered[sites.touching[site]] = False
    seed_each_class(ample, min_remaining)
    for _ in range(MAX_SEEDS - 2):
        seed_each_class(ample)


def _grow(region: Region, min_remaining: Floats) -> None:
    """Give a site to the class that has the least share of its pixels, while any can have one.

    The site touches the class's seed that has grown least, for as long as any seed has room.
    """
    sites = region.sites
    seeds = np.array(region.taken, dtype=int)
    is_free = np.ones(len(sites.labels), dtype=bool)
    is_free[seeds] = False
    class_sizes = sites.class_sizes
    # A seed or a class that can grow no further is marked by infinity.
    seed_sizes = sites.sizes[seeds].astype(float)
    class_shares = region.pixels[seeds].sum(axis=0) / class_sizes
    while np.isfinite(class_shares.min()):
        label = class_shares.argmin()
        offered = is_free & (sites.labels == label)
        growing = np.flatnonzero((sites.labels[seeds] == label) & np.isfinite(seed_sizes))
        seed = growing[seed_sizes[growing].argmin()] if len(growing) else None
        if seed is not None:
            offered &= sites.touching[seeds[seed]]
        site = region.cheapest(offered, min_remaining)
        if site is not None:
            region.take(site)
            is_free[site] = False
            class_shares[label] += sites.sizes[site] / class_sizes[label]
            if seed is not None:
                seed_sizes[seed] += sites.sizes[site]
        elif seed is not None:
            seed_sizes[seed] = np.inf
        else:
            class_shares[label] = np.inf


def deal_sites(sites: Sites, n_folds: int, reserve: float) -> Ints:
    """Deal sites into folds, always giving the next site to the smallest fold.

    In a first pass, a fold keeps away from the sites that are near other folds only.

    Parameters
    ----------
    sites
        The pixels to deal.
    n_folds
        The number of folds.
    reserve
        The share of every class that must lie beyond the gap around each fold.

    Returns
    -------
    (n_pixels,)
        Each pixel's fold, or UNUSED if no fold can afford its site.
    """
    min_remaining = np.ceil(reserve * sites.class_sizes)
    fold_of_site = np.full(len(sites.labels), UNUSED)
    regions = [Region(sites) for _ in range(min(n_folds, len(fold_of_site)))]
    is_near_a_fold = np.zeros(len(fold_of_site), dtype=bool)
    for is_first_pass in (True, False):
        # A fold that can grow no further in this pass is marked by infinity.
        fold_sizes = np.array([sites.sizes[region.taken].sum() for region in regions], dtype=float)
        while np.isfinite(fold_sizes.min()):
            fold = fold_sizes.argmin()
            region = regions[fold]
            is_free = fold_of_site == UNUSED
            is_near_others_only = is_near_a_fold & region.is_beyond
            site = region.cheapest(is_free & ~is_near_others_only, min_remaining)
            if site is None and not (is_first_pass and region.taken):
                site = region.cheapest(is_free, min_remaining)
            if site is None:
                fold_sizes[fold] = np.inf
            else:
                region.take(site)
                fold_of_site[site] = fold
                is_near_a_fold |= sites.touching[site]
                fold_sizes[fold] += sites.sizes[site]
    return np.asarray(fold_of_site[sites.site_of_pixel])
