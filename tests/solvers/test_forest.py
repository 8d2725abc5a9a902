"""The compiled trees against a recursion in exact fractions."""

from fractions import Fraction

import numpy as np
import pytest

from crdask.solvers.features.forest import MIN_NODE, forest_gains


def impurity(labels):
    """Gini's, times the number of samples."""
    return len(labels) - Fraction(int(np.sum(np.bincount(labels) ** 2)), max(len(labels), 1))


def grow(samples, labels, levels, gains):
    if not levels or len(labels) < MIN_NODE:
        return
    cuts = []
    for channel, pivot in zip(*levels[0], strict=True):
        values = samples[:, channel]
        cut = values[int(pivot * len(values))]
        below = values <= cut if cut < values.max() else values < cut
        gain = impurity(labels) - impurity(labels[below]) - impurity(labels[~below])
        cuts.append((gain, channel, below))
    gain, channel, below = max(cuts, key=lambda cut: cut[0])
    gains[channel] += float(gain)
    for side in (below, ~below) if gain else (slice(None),):
        grow(samples[side], labels[side], levels[1:], gains)


@pytest.mark.parametrize("n_classes", [2, 7])
def test_gains_are_the_impurity_that_each_channels_cuts_remove(n_classes):
    random = np.random.RandomState(n_classes)
    labels = np.sort(random.randint(n_classes, size=150))
    samples = random.standard_normal((150, 6)).astype(np.float32)
    samples[:, 0] += labels
    samples[:, 1], samples[:, 2], samples[:, 3] = samples[:, 1] > 0, samples[:, 2].round(), 4
    tried, pivots = random.randint(6, size=(5, 6, 2)), random.random_sample((5, 6, 2))
    expected = np.zeros(6)
    for tree in zip(tried, pivots, strict=True):
        grow(samples, labels, list(zip(*tree, strict=True)), expected)
    assert np.count_nonzero(expected) == 5
    np.testing.assert_allclose(forest_gains(samples.T.copy(), labels, tried, pivots), expected)
