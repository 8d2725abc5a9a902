"""Drawing fewer samples from a set that is too large for the default pool to hold."""

import numpy as np

from crdask.arrays import Ints

RARE_SHARE = 0.01  # of a thinned training set, set aside so that rare classes keep their samples
MAX_TEST_SAMPLES = 100_000  # they measure an accuracy to within a third of a point


def thin_training(labels: Ints, max_samples: int, random: np.random.RandomState) -> Ints:
    """Return the ascending indices of the training samples to keep, drawn class by class.

    The classes keep their proportions, except that a rare class is thinned less, or not at all.
    That moves at most RARE_SHARE of the samples to the rare classes.

    Parameters
    ----------
    labels : (n_samples,)
        The training samples' classes.
    max_samples
        About so many samples are kept.
    random
        Picks the samples.
    """
    n_classes = np.count_nonzero(np.bincount(labels))
    return _draw(labels, max_samples, max(int(RARE_SHARE * max_samples / n_classes), 1), random)


def thin_test(labels: Ints, max_samples: int, random: np.random.RandomState) -> Ints:
    """Return the ascending indices of the test samples to keep, drawn class by class.

    Every class keeps its proportion and at least one sample, so the accuracy is not biased.

    Parameters
    ----------
    labels : (n_samples,)
        The test samples' classes.
    max_samples
        The size of the thinned training set. About as many are kept, up to MAX_TEST_SAMPLES.
    random
        Picks the samples.
    """
    return _draw(labels, min(max_samples, MAX_TEST_SAMPLES), 1, random)


def _draw(
    labels: Ints, max_samples: int, min_per_class: int, random: np.random.RandomState
) -> Ints:
    """Give each class `min_per_class` samples, and the rest of `max_samples` in proportion."""
    if len(labels) <= max_samples:
        return np.arange(len(labels))
    sizes = np.bincount(labels)
    reserved = np.minimum(sizes, min_per_class)
    remaining = sizes - reserved
    quotas = reserved + remaining * max(max_samples - reserved.sum(), 0) // max(remaining.sum(), 1)
    by_class = np.split(np.argsort(labels, kind="stable"), np.cumsum(sizes)[:-1])
    drawn = [random.permutation(rows)[:quota] for rows, quota in zip(by_class, quotas, strict=True)]
    return np.sort(np.concatenate(drawn))
