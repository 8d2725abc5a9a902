"""Whether tight clusters are copies, or only what chance and the classes give.

A cluster's *gap* is its distance from the nearest other point, over the longest link within it.
Among points scattered at random in d dimensions, a share of about gap⁻ᵈ lies in clusters of such
a gap. That is a tenth for a gap of 3 in two dimensions, and next to nothing in twenty.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from crdask.arrays import Bools, Floats, Ints, batches, distinct, squared_norms
from crdask.data.random_streams import random_stream
from crdask.splitting.copies.linkage import BATCH_CELLS, Dendrogram, spanning_links

# For each gap, the share of the samples that must lie in such clusters to show copies.
SHOWS_COPIES = {1.5: 0.85, 2: 0.5, 3: 0.1, 4: 0.02, 8: 0.02, 16: 0.02, 64: 0.02}
MIN_CLUSTERS = 3
# Skewed columns give a few pairs a moderate gap. Such gaps count only if they are many.
MODERATE_GAP, MIN_MODERATE_CLUSTERS = 4, 10
TIMES_CHANCE = 10
COMMON = 0.5  # the share of samples with copies above which looser clusters count too
LOOSE_GAP, FIRM_GAP, CAUTIOUS_GAP = 1.3, 2.0, 3.0
ROUNDING = 1e-6
N_PROBES = 128
MAX_PROBED_RANK = 1024


def may_hold_copies(points: Floats, judged: Bools) -> bool:
    """A quick test of a sample of the `judged` points, which errs towards yes.

    It asks whether their nearest neighbours are far nearer than the distant ones would predict.
    """
    rank = min(MAX_PROBED_RANK, len(points) // 2)
    distances = _nearest_distances(points, _probes(np.flatnonzero(judged)), rank)
    nearest, middle, last = distances[:, [0, rank // 2, -1]].T
    dimensions = np.log(2) / np.maximum(np.log(last / middle), 1e-6)
    chances = rank * (nearest / last) ** np.minimum(dimensions, points.shape[1])
    gaps = (last / nearest)[chances < 0.002]
    return bool((gaps > 4).sum() > 0.02 * len(last) or (gaps > 1.5).sum() > 0.4 * len(last))


@dataclass(frozen=True, eq=False)
class Clusters:
    """The single-linkage clusters of one sketch. Each array has an entry for every node.

    class_shares : how much of a class the node holds; for several classes, the sum of the shares.
    """

    points: Floats
    tree: Dendrogram
    gaps: Floats
    sizes: Floats
    class_shares: Floats

    @classmethod
    def of(cls, points: Floats, resolution: float, labels: Ints) -> Self:
        """`labels` are those of the first points, the training samples. No other label is used."""
        tree = Dendrogram.of_links(points, spanning_links(points))
        class_sizes, n_others = np.bincount(labels), len(points) - len(labels)
        sizes = tree.sums(np.ones(len(points)))
        class_shares = tree.sums(np.r_[1 / class_sizes[labels], np.zeros(n_others)])
        if n_others:
            # Where a node has no training sample, the classes are taken to be of equal size.
            even_shares = sizes * np.count_nonzero(class_sizes) / n_others
            class_shares = np.where(class_shares > 0, class_shares, even_shares)
        return cls(points, tree, tree.gaps(resolution), sizes, class_shares)

    def could_be_copies(self) -> Bools:
        """The nodes that are too small a part of their class to be the class, or a mode of it."""
        most = np.where(self.gaps > FIRM_GAP, 0.4, 0.25)
        if self.points.shape[1] <= 3:  # in so few columns, large clusters are a class's blobs
            most[self.sizes > 25] = 0.1
        most[self.sizes <= 9] = 0.5 + ROUNDING
        return np.asarray(self.class_shares <= most)

    def share_of_copies(self, judged: Bools) -> float:
        """The share of the `judged` points that clearly have copies, or 0 if chance explains it."""
        for gap, least in SHOWS_COPIES.items():
            nodes = self.tree.cut(self.could_be_copies() & (self.gaps > gap))
            clustered = nodes[judged & (nodes >= len(nodes))]
            share = len(clustered) / judged.sum()
            doubtful = gap <= MODERATE_GAP and share < COMMON
            fewest = MIN_MODERATE_CLUSTERS if doubtful else MIN_CLUSTERS
            enough = share >= least and len(distinct(clustered)) >= fewest
            if enough and share >= TIMES_CHANCE * gap ** -self._dimension(nodes):
                return float(share)
        return 0.0

    def copies(self, share: float, cautious: bool) -> Ints:
        """Each point's cluster of copies, given that this `share` of the samples has copies.

        A missed copy leaks, whereas a needless group costs little, so smaller gaps now suffice.
        They do not if the search is `cautious`.
        """
        possible = self.could_be_copies()
        firm = self.tree.cut(possible & (self.gaps > FIRM_GAP))
        if (firm < len(firm)).all():
            return firm
        least = LOOSE_GAP if share >= COMMON else FIRM_GAP
        chance = share / TIMES_CHANCE
        if cautious:
            least, chance = CAUTIOUS_GAP, 1 / len(firm)
        gap = max(least, chance ** (-1 / self._dimension(firm)))
        typical_size = np.median(self.sizes[firm[firm >= len(firm)]])
        # Clips differ in length, so a cluster of a usual size may be most of its class.
        largest = typical_size * np.where(self.gaps > CAUTIOUS_GAP, 10, 4)
        usual = (self.sizes <= largest) & (self.class_shares < 1 - ROUNDING)
        chosen = (usual & (self.gaps > gap)) | (possible & (self.gaps > max(gap, FIRM_GAP)))
        return self.tree.cut(chosen)

    def _dimension(self, nodes: Ints) -> float:
        """The dimension of the data around the clusters, each of which counts as one point.

        This is the maximum-likelihood estimate of Levina and Bickel (2004).
        """
        names, firsts = np.unique(nodes, return_index=True)
        rank = min(10, len(firsts) - 1)
        if rank < 2:
            return 1.0
        probes = _probes(np.flatnonzero(names >= len(nodes)))
        distances = _nearest_distances(self.points[firsts], probes, rank)
        spread = np.log(distances[:, -1:] / distances[:, :-1]).mean()
        return float(np.clip(1 / max(spread, 1e-6), 1, self.points.shape[1]))


def _probes(among: Ints) -> Ints:
    return random_stream(0, "probes").permutation(among)[:N_PROBES]


def _nearest_distances(points: Floats, probes: Ints, rank: int) -> Floats:
    """The ascending distances from each probe to its `rank` nearest other points."""
    halves, found = squared_norms(points) / 2, []
    for part in batches(len(probes), BATCH_CELLS // len(points)):
        own = probes[part]
        distances = halves - points[own] @ points.T
        distances.partition(rank, axis=1)
        found.append(np.sort(distances[:, : rank + 1])[:, 1:] + halves[own, None])
    return np.asarray(np.sqrt(2 * np.maximum(np.concatenate(found), 1e-12), dtype=float))
