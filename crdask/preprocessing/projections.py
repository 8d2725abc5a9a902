"""Measurement matrices Φ, (dim, n_features): drawn at random, or learned from training samples."""

from collections.abc import Callable, Iterator

import numpy as np
import scipy

from crdask.arrays import Array, Floats, Ints, batches
from crdask.data.random_streams import random_stream
from crdask.methods.linalg.axes import Axes, leading_axes

RandomMatrix = Callable[[np.random.RandomState, int, int], Floats]
LDA_SHRINKAGE = 0.1

# Every random row has unit expected squared length.
ENTRIES: dict[str, RandomMatrix] = {
    "gaussian": lambda random, d, m: random.standard_normal((d, m)) / np.sqrt(m),
    "uniform": lambda random, d, m: random.uniform(-1, 1, (d, m)) * np.sqrt(3 / m),
    "sign": lambda random, d, m: np.where(random.random_sample((d, m)) < 0.5, -1, 1) / np.sqrt(m),
    "binary": lambda random, d, m: (random.random_sample((d, m)) < 0.5) * np.sqrt(2 / m),
}
RANDOM = (*ENTRIES, "pixels")
LEARNED = ("pca", "lda")
PROJECTIONS = (*RANDOM, *LEARNED, "file", "none")


def random_phi(seed: int, projection: str, dim: int, realization: int, n_features: int) -> Floats:
    (whole,) = random_rows(seed, projection, dim, realization, n_features, dim)
    return whole.astype(float)


def random_rows(
    seed: int, projection: str, dim: int, realization: int, n_features: int, size: int
) -> Iterator[Floats]:
    """Φ, `size` rows at a time. In float32, so that platforms whose `log` differs draw the same."""
    random = random_stream(seed, projection, dim, realization)
    pixels = random.permutation(n_features) if projection == "pixels" else None
    for part in batches(dim, size):
        if pixels is None:
            yield ENTRIES[projection](random, part.stop - part.start, n_features).astype("<f4")
        else:
            yield (pixels[part, None] == np.arange(n_features)).astype("<f4")


def pca_phi(samples: Array, prepare: Callable[[Array], Floats], dim: int) -> Floats:
    return as_phi(leading_axes(samples, prepare, dim).vectors, dim)


def lda_phi(samples: Array, centred: Callable[[Array], Floats], labels: Ints, dim: int) -> Floats:
    means = [
        centred(samples[labels == label]).mean(axis=0) * np.sqrt(size)
        for label, size in zip(*np.unique(labels, return_counts=True), strict=True)
    ]
    return fisher_phi(leading_axes(samples, centred, len(samples)), np.array(means), dim)


def fisher_phi(total: Axes, means: Floats, dim: int) -> Floats:
    """Fisher's directions, with the within-class scatter shrunk towards a sphere.

    total, means : the centred samples' axes, and each class's mean times the root of its size.
    """
    if not len(total.values):
        return np.zeros((dim, means.shape[1]))
    offsets = means @ total.vectors
    between = offsets.T @ offsets
    within = np.diag(total.values) - between
    sphere = LDA_SHRINKAGE * max(np.trace(within), 1e-6 * total.values.sum()) / len(within)
    _, vectors = scipy.linalg.eigh(between, within + sphere * np.eye(len(within)))
    directions = total.vectors @ vectors[:, ::-1][:, :dim]
    return as_phi(directions / np.sqrt((directions**2).sum(axis=0).mean()), dim)


def as_phi(columns: Floats, dim: int) -> Floats:
    """Exactly `dim` rows, each with its largest entry positive, so that no solver picks signs."""
    phi = np.zeros((dim, len(columns)))
    largest = np.take_along_axis(columns, np.abs(columns).argmax(axis=0)[None], axis=0)
    phi[: columns.shape[1]] = (columns * np.sign(largest)).T
    return phi
