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
MIN_SHARE_BY_GAP = {1.5: 0.85, 2: 0.5, 3: 0.1, 4: 0.02, 8: 0.02, 16: 0.02, 64: 0.02}
MIN_CLUSTERS = 3
# Skewed columns give a few pairs a moderate gap. Such gaps count only if they are many.
MODERATE_GAP = 4
MIN_MODERATE_CLUSTERS = 10
TIMES_CHANCE = 10  # clusters must hold this many times the samples that chance would put in them
COMMON_SHARE = 0.5  # the share of samples with copies above which looser clusters count too
# Once the data is known to have copies, these are the least gaps of clusters that are grouped:
FIRM_GAP = 2.0  # as a rule,
LOOSE_GAP = 1.3  # if copies are common,
CAUTIOUS_GAP = 3.0  # and if the search is cautious.
ROUNDING = 1e-6
N_PROBES = 128
MAX_PROBED_RANK = 1024


def may_have_copies(points: Floats, judged: Bools) -> bool:
    """Return whether a quick test finds copies among some `points`. It errs towards yes.

    It probes a few of the points in the mask `judged`, and asks whether their nearest neighbours
    are far nearer than the distant ones would predict.
    """
    rank = min(MAX_PROBED_RANK, len(points) // 2)
    distances = _nearest_distances(points, _probes(np.flatnonzero(judged)), rank)
    nearest, middle, last = distances[:, [0, rank // 2, -1]].T
    dimensions = np.log(2) / np.maximum(np.log(last / middle), 1e-6)
    # How many points would lie as near as the nearest, if points were scattered at random.
    n_expected = rank * (nearest / last) ** np.minimum(dimensions, points.shape[1])
    gaps = (last / nearest)[n_expected < 0.002]
    return bool((gaps > 4).sum() > 0.02 * len(last) or (gaps > 1.5).sum() > 0.4 * len(last))


@dataclass(frozen=True, eq=False)
class Clusters:
    """The single-linkage clusters of one sketch.

    Attributes
    ----------
    points : (n_points, n_dimensions)
        The samples' sketches.
    tree
        The dendrogram, whose nodes are the points and the clusters.
    gaps, sizes : (n_nodes,)
        Each node's gap, and its number of points.
    class_shares : (n_nodes,)
        The share of a class that each node holds; for several classes, the sum of the shares.
    """

    points: Floats
    tree: Dendrogram
    gaps: Floats
    sizes: Floats
    class_shares: Floats

    @classmethod
    def of(cls, points: Floats, resolution: float, labels: Ints) -> Self:
        """Cluster some points.

        Parameters
        ----------
        points : (n_points, n_dimensions)
            The samples' sketches, with those of the training samples first.
        resolution
            The distance below which being closer still means nothing.
        labels : (n_training,)
            The training samples' classes. No other label is used.
        """
        tree = Dendrogram.of_links(points, spanning_links(points))
        class_sizes = np.bincount(labels)
        n_others = len(points) - len(labels)
        sizes = tree.sums(np.ones(len(points)))
        class_shares = tree.sums(np.r_[1 / class_sizes[labels], np.zeros(n_others)])
        if n_others:
            # Where a node has no training sample, the classes are taken to be of equal size.
            even_shares = sizes * np.count_nonzero(class_sizes) / n_others
            class_shares = np.where(class_shares > 0, class_shares, even_shares)
        return cls(points, tree, tree.gaps(resolution), sizes, class_shares)

    def could_be_copies(self) -> Bools:
        """Return which nodes hold too little of their class to be the class, or a mode of it."""
        max_shares = np.where(self.gaps > FIRM_GAP, 0.4, 0.25)
        if self.points.shape[1] <= 3:  # in so few columns, large clusters are a class's blobs
            max_shares[self.sizes > 25] = 0.1
        max_shares[self.sizes <= 9] = 0.5 + ROUNDING
        return np.asarray(self.class_shares <= max_shares)

    def share_of_copies(self, judged: Bools) -> float:
        """Return the share of `judged` points that have copies, or 0 if chance explains it."""
        for gap, min_share in MIN_SHARE_BY_GAP.items():
            nodes = self.tree.cut(self.could_be_copies() & (self.gaps > gap))
            clustered = nodes[judged & (nodes >= len(nodes))]
            share = len(clustered) / judged.sum()
            is_doubtful = gap <= MODERATE_GAP and share < COMMON_SHARE
            min_clusters = MIN_MODERATE_CLUSTERS if is_doubtful else MIN_CLUSTERS
            is_enough = share >= min_share and len(distinct(clustered)) >= min_clusters
            if is_enough and share >= TIMES_CHANCE * gap ** -self._dimension(nodes):
                return float(share)
        return 0.0

    def copies(self, share: float, cautious: bool) -> Ints:
        """Return each point's node of copies, given that this `share` of the samples has copies.

        A missed copy leaks, whereas a needless group costs little, so smaller gaps suffice here
        than in `share_of_copies`, unless the search is `cautious`.
        """
        possible = self.could_be_copies()
        firm = self.tree.cut(possible & (self.gaps > FIRM_GAP))
        if (firm < len(firm)).all():
            return firm
        if cautious:
            min_gap = CAUTIOUS_GAP
            max_chance_share = 1 / len(firm)
        else:
            min_gap = LOOSE_GAP if share >= COMMON_SHARE else FIRM_GAP
            max_chance_share = share / TIMES_CHANCE
        gap = max(min_gap, max_chance_share ** (-1 / self._dimension(firm)))
        typical_size = np.median(self.sizes[firm[firm >= len(firm)]])
        # Clips differ in length, so a cluster of a usual size may be most of its class.
        largest = typical_size * np.where(self.gaps > CAUTIOUS_GAP, 10, 4)
        usual = (self.sizes <= largest) & (self.class_shares < 1 - ROUNDING)
        chosen = (usual & (self.gaps > gap)) | (possible & (self.gaps > max(gap, FIRM_GAP)))
        return self.tree.cut(chosen)

    def _dimension(self, nodes: Ints) -> float:
        """Return the dimension of the data around the clusters, each of which counts as one point.

        This is the maximum-likelihood estimate of Levina and Bickel (2004).
        """
        distinct_nodes, first_points = np.unique(nodes, return_index=True)
        rank = min(10, len(first_points) - 1)
        if rank < 2:
            return 1.0
        probes = _probes(np.flatnonzero(distinct_nodes >= len(nodes)))
        distances = _nearest_distances(self.points[first_points], probes, rank)
        mean_log_ratio = np.log(distances[:, -1:] / distances[:, :-1]).mean()
        return float(np.clip(1 / max(mean_log_ratio, 1e-6), 1, self.points.shape[1]))


def _probes(among: Ints) -> Ints:
    """Return at most N_PROBES of these points, chosen at random but always in the same way."""
    return random_stream(0, "probes").permutation(among)[:N_PROBES]


def _nearest_distances(points: Floats, probes: Ints, rank: int) -> Floats:
    """Return the ascending distances from each probe to its `rank` nearest other points."""
    half_norms = squared_norms(points) / 2
    half_squares = []
    for part in batches(len(probes), BATCH_CELLS // len(points)):
        batch = probes[part]
        # A probe's own norm does not change the order, so it is added to the nearest alone.
        distances = half_norms - points[batch] @ points.T
        distances.partition(rank, axis=1)
        half_squares.append(np.sort(distances[:, : rank + 1])[:, 1:] + half_norms[batch, None])
    return np.asarray(np.sqrt(2 * np.maximum(np.concatenate(half_squares), 1e-12), dtype=float))
