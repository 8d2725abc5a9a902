"""Drawing fewer samples from a set that is too large for the default pool to hold."""

import numpy as np

from crdask.arrays import Ints

RARE_SHARE = 0.01  # of a thinned training set, set aside so that rare classes keep their samples
MAX_TEST_SAMPLES = 100_000  # they measure an accuracy to within a third of a point


def thin_training(labels: Ints, most: int, random: np.random.RandomState) -> Ints:
    """Return the ascending positions of about `most` training samples, drawn class by class.

    The classes keep their proportions, except that a rare class is thinned less, or not at all.
    That moves at most RARE_SHARE of the samples to the rare classes.
    """
    n_classes = np.count_nonzero(np.bincount(labels))
    return _draw(labels, most, max(int(RARE_SHARE * most / n_classes), 1), random)


def thin_test(labels: Ints, most: int, random: np.random.RandomState) -> Ints:
    """Return the ascending positions of the test samples for a training set of `most` samples.

    Every class keeps its proportion and at least one sample, so the accuracy is not biased.
    """
    return _draw(labels, min(most, MAX_TEST_SAMPLES), 1, random)


def _draw(labels: Ints, most: int, least: int, random: np.random.RandomState) -> Ints:
    """Give each class `least` samples, and share out what is left of `most` in proportion."""
    if len(labels) <= most:
        return np.arange(len(labels))
    sizes = np.bincount(labels)
    reserved = np.minimum(sizes, least)
    others = sizes - reserved
    quotas = reserved + others * max(most - reserved.sum(), 0) // max(others.sum(), 1)
    by_class = np.split(np.argsort(labels, kind="stable"), np.cumsum(sizes)[:-1])
    drawn = [random.permutation(rows)[:quota] for rows, quota in zip(by_class, quotas, strict=True)]
    return np.sort(np.concatenate(drawn))
