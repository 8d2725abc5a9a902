"""Picking the samples whose labels would say most about the uncertain part of a pool.

The classes are imagined as a Gaussian process over the samples. A label at x then lowers the
variance at z by Σ(z, x)² / (Σ(x, x) + noise), where Σ is the covariance given the labels so far,
whatever that label turns out to be. Each pick is the sample that lowers the variance most, summed
over the *other* samples with weights for the model's doubt about them. This is transductive
experimental design (Yu, Bi and Tresp 2006), with weights. It favours samples that are

- uncertain, through the weights;
- typical, since a sample with no neighbours tells nothing of the others;
- unlike each other and the labelled ones, since Σ is small near a label.

The constants were set with a kernel ridge model on segment, vowel, letter, vehicle, DNA,
scikit-learn's digits, USPS, Extended Yale B, Indian Pines, SwedishLeaf, and CIFAR-10 with and
without the encoder. The tests for junk were set on synthetic noise among seven of those sets and
among seven classes of GTSRB. Other junk that forms a cluster cannot be told from a new class.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from crdask.arrays import Floats, Ints, safe_divide, squared_norms

N_NEIGHBOURS = 10  # the distance to so many sets the kernel's width around a sample
N_COMPANIONS = 3  # a sample that lacks so many neighbours within reach is isolated
NOISE = 0.2  # the variance of a label, beside a prior variance of 1
REACH_QUANTILE = 0.95
CONTRAST_QUANTILE = 0.2  # of the labelled samples; a sample with less contrast may be noise
COPY_SHARE = 0.25  # of the labelled samples' spacing; so tight a cluster is of copies, not of noise
UNFAMILIAR_QUANTILE = 0.9  # an unfamiliar sample is at least as uncertain as this share of the pool

# These floors keep ratios finite, and let samples still be told apart where a factor vanishes.
LEAST_CONTRAST = 0.01
LEAST_UNCERTAINTY = 1e-9
LEAST_REDUCTION = 1e-15
LEAST_DISTANCE = 1e-4  # squared; an embedding's typical squared distance is 2


@dataclass(frozen=True, eq=False)
class Layout:
    """Where some samples of a pool lie among each other and among the labelled samples.

    All distances are squared.

    Attributes
    ----------
    distances : (n_labelled + n_pool, n_labelled + n_pool)
        The labelled samples come first.
    n_labelled
    spacing, reach
        The distances within which half of the labelled samples, and nearly all, have another of
        another group. They are infinite if there is only one group.
    """

    distances: Floats
    n_labelled: int
    spacing: float
    reach: float

    @classmethod
    def of(cls, labelled: Floats, groups: Ints, pool: Floats) -> Self:
        """Measure the distances.

        Parameters
        ----------
        labelled : (n_labelled, n_coordinates)
        groups : (n_labelled,)
            A number that copies, and samples of one subject, share.
        pool : (n_pool, n_coordinates)
        """
        points = np.vstack([labelled, pool])
        points -= np.median(labelled, axis=0)  # so that single precision is enough
        lengths = squared_norms(points)
        distances = np.maximum(lengths + lengths[:, None] - 2 * (points @ points.T), LEAST_DISTANCE)
        np.fill_diagonal(distances, 0)

        n_labelled = len(labelled)
        apart = np.where(groups != groups[:, None], distances[:n_labelled, :n_labelled], np.inf)
        nearest = apart.min(axis=1)
        if np.isinf(nearest).any():
            return cls(distances, n_labelled, np.inf, np.inf)
        spacing, reach = np.quantile(nearest, [0.5, REACH_QUANTILE]).tolist()
        return cls(distances, n_labelled, spacing, reach)

    @property
    def to_labelled(self) -> Floats:
        """The distances of the pool's samples from the labelled ones: (n_pool, n_labelled)."""
        return self.distances[self.n_labelled :, : self.n_labelled]

    def neighbours(self) -> tuple[Ints, Floats]:
        """Return every sample's N_NEIGHBOURS nearest, and their distances in ascending order.

        Both are (n_labelled + n_pool, N_NEIGHBOURS + 1) at most, since each sample leads its row.
        """
        last = min(N_NEIGHBOURS, len(self.distances) - 1)
        indices = np.argpartition(self.distances, last, axis=1)[:, : last + 1]
        return indices, np.sort(np.take_along_axis(self.distances, indices, axis=1).astype(float))


def covering_picks(layout: Layout, uncertainty: Floats, count: int) -> Ints:
    """Return the indices in the pool of the samples to label, the most useful first.

    Parameters
    ----------
    layout
    uncertainty : (n_pool,)
        One minus the margin between each sample's two most likely classes.
    count
        How many to pick, which is at most n_pool.
    """
    n_labelled = layout.n_labelled
    neighbours, to_neighbours = layout.neighbours()
    soundness = _soundness(layout, neighbours, to_neighbours)
    doubt = _doubt(uncertainty, soundness, layout)
    kernel = _kernel(layout.distances, to_neighbours[:, -1])
    variance = _WeightedVariance(
        _covariance_given_labels(kernel, n_labelled), doubt * soundness, count
    )

    # A pick also discounts the samples that are nearer to it than to any labelled one. So a tight
    # cluster far from the classes, be it a new class or a heap of junk, gets few picks.
    to_label = layout.to_labelled.min(axis=1)
    to_pick_or_label = to_label.copy()
    merit = np.sqrt(doubt) * soundness
    picks: list[int] = []
    for _ in range(count):
        gains = variance.reductions() * merit * (to_pick_or_label / to_label)
        gains[picks] = -1
        pick = int(gains.argmax())
        picks.append(pick)
        variance.observe(pick)
        to_pick = layout.distances[n_labelled + pick, n_labelled:]
        to_pick_or_label = np.minimum(to_pick_or_label, to_pick)
    return np.array(picks, dtype=int)


def _soundness(layout: Layout, neighbours: Ints, to_neighbours: Floats) -> Floats:
    """Return, for each sample of the pool, 1 if it seems genuine and nearly 0 if it seems junk.

    Junk is of two sorts. An isolated sample is far from all others, whereas those of a new class
    are near each other. Frames of noise are fairly near each other too, but all about equally: they
    lack the contrast between near and far neighbours that real samples have. Neither standard is
    stricter than the pool's median, since copies among the labelled samples would distort them.
    """
    pool = slice(layout.n_labelled, None)
    to_companion = to_neighbours[pool, : N_COMPANIONS + 1][:, -1]
    company = np.minimum(max(layout.reach, float(np.median(to_companion))) / to_companion, 1)

    contrasts = np.log(to_neighbours[:, -1] / to_neighbours[:, 1])
    contrasts = np.median(contrasts[neighbours], axis=1) + LEAST_CONTRAST
    usual = min(np.quantile(contrasts[: pool.start], CONTRAST_QUANTILE), np.median(contrasts[pool]))
    is_near_label = layout.to_labelled.min(axis=1) <= layout.spacing
    is_among_copies = to_neighbours[pool, -1] <= COPY_SHARE * layout.spacing
    structure = np.where(is_near_label | is_among_copies, 1, np.minimum(contrasts[pool] / usual, 1))
    return np.asarray((company * structure) ** 4)


def _doubt(uncertainty: Floats, soundness: Floats, layout: Layout) -> Floats:
    """Return each sample's weight: its uncertainty, times the cube of its rank in uncertainty.

    The rank keeps the weight on the worst samples when few labels leave all of them uncertain. Junk
    has no part in the ranks. A model may be sure of a sample of a new class, so a sample that is
    out of the labelled ones' reach counts as uncertain.
    """
    order = np.argsort(uncertainty)
    ascending, shares = uncertainty[order], np.cumsum(soundness[order]) / soundness.sum()
    to_label = layout.to_labelled.min(axis=1)
    is_stranger = to_label > max(layout.reach, float(np.median(to_label)))
    high = ascending[np.searchsorted(shares, UNFAMILIAR_QUANTILE)]
    raised = np.maximum(uncertainty, np.where(is_stranger, high, 0))
    ranks = shares[np.searchsorted(ascending, raised, side="right") - 1]
    return np.asarray(np.maximum(raised, LEAST_UNCERTAINTY) * ranks**3)


def _kernel(distances: Floats, widths: Floats) -> Floats:
    """Return 2·√(wᵢwⱼ) / (dᵢⱼ + wᵢ + wⱼ), a Cauchy kernel whose width w differs between samples.

    Unlike a Gaussian kernel that is scaled in this way, it is positive semidefinite. Without the
    scaling, the few samples near the centre of a wide space would seem typical of all the others.
    """
    roots = np.sqrt(2 * widths)
    return np.asarray(roots * roots[:, None] / (distances + widths + widths[:, None]))


def _covariance_given_labels(kernel: Floats, n_labelled: int) -> Floats:
    """Return the covariance of the pool's samples, once the first `n_labelled` are observed."""
    labelled, pool = slice(n_labelled), slice(n_labelled, None)
    root = np.linalg.cholesky(kernel[labelled, labelled] + NOISE * np.eye(n_labelled))
    explained = scipy.linalg.solve_triangular(root, kernel[labelled, pool], lower=True)
    return np.asarray(kernel[pool, pool] - explained.T @ explained)


class _WeightedVariance:
    """How much each sample's label would lower the weighted sum of the others' variances.

    After some observations the covariance is the first one less `factors.T @ factors`. It is never
    formed, so that an observation costs one product of a matrix with a vector.
    """

    def __init__(self, covariance: Floats, weights: Floats, most_observed: int) -> None:
        self._covariance = covariance
        self._weights = weights
        self._variances = covariance.diagonal().copy()
        self._weighted_squares = np.square(covariance) @ weights
        self._factors = np.empty((most_observed, len(weights)))
        self._n_observed = 0

    def reductions(self) -> Floats:
        """Return the reduction for each sample, which is above zero so that merit breaks ties."""
        of_others = self._weighted_squares - self._weights * self._variances**2
        return np.maximum(safe_divide(of_others, self._variances + NOISE), LEAST_REDUCTION)

    def observe(self, index: int) -> None:
        """Account for a label of the sample at `index`."""
        earlier = self._factors[: self._n_observed]
        column = self._covariance[index] - earlier[:, index] @ earlier
        factor = column / np.sqrt(self._variances[index] + NOISE)
        weighted = self._weights * factor
        product = self._covariance @ weighted - (earlier @ weighted) @ earlier
        self._weighted_squares += factor * (factor * (factor @ weighted) - 2 * product)
        self._variances -= factor**2
        self._factors[self._n_observed] = factor
        self._n_observed += 1
