"""Measurement matrices Φ, (dim, n_features): drawn at random, or learned from training samples."""

from collections.abc import Callable, Iterator

import numpy as np
import scipy

from crdask.arrays import Array, Floats, Ints, batches
from crdask.data.random_streams import random_stream
from crdask.methods.linalg.axes import Axes, leading_axes

RandomMatrix = Callable[[np.random.RandomState, int, int], Floats]
LDA_SHRINKAGE = 0.1  # the share of the mean within-class variance that is added in every direction

# Each function draws d rows of m entries. Every row has an expected squared length of 1.
RANDOM_MATRICES: dict[str, RandomMatrix] = {
    "gaussian": lambda random, d, m: random.standard_normal((d, m)) / np.sqrt(m),
    "uniform": lambda random, d, m: random.uniform(-1, 1, (d, m)) * np.sqrt(3 / m),
    "sign": lambda random, d, m: np.where(random.random_sample((d, m)) < 0.5, -1, 1) / np.sqrt(m),
    "binary": lambda random, d, m: (random.random_sample((d, m)) < 0.5) * np.sqrt(2 / m),
}
RANDOM = (*RANDOM_MATRICES, "pixels")
LEARNED = ("pca", "lda")
PROJECTIONS = (*RANDOM, *LEARNED, "file", "none")


def random_phi(seed: int, projection: str, dim: int, realization: int, n_features: int) -> Floats:
    """Return a random Φ, as (dim, n_features) float64.

    Parameters
    ----------
    seed, realization
        The job's seed and the realization's number.
    projection
        One of RANDOM.
    dim, n_features
        The shape of Φ.
    """
    (whole,) = random_rows(seed, projection, dim, realization, n_features, dim)
    return whole.astype(float)


def random_rows(
    seed: int, projection: str, dim: int, realization: int, n_features: int, size: int
) -> Iterator[Floats]:
    """Yield the rows of a random Φ, `size` at a time. Other parameters are as for `random_phi`.

    The rows are rounded to float32, so that platforms whose `log` differs draw the same.
    """
    random = random_stream(seed, projection, dim, realization)
    pixels = random.permutation(n_features) if projection == "pixels" else None
    for part in batches(dim, size):
        if pixels is None:
            n_rows = part.stop - part.start
            yield RANDOM_MATRICES[projection](random, n_rows, n_features).astype("<f4")
        else:
            yield (pixels[part, None] == np.arange(n_features)).astype("<f4")


def pca_phi(samples: Array, prepare: Callable[[Array], Floats], dim: int) -> Floats:
    """Return the Φ whose rows are the leading principal axes, as (dim, n_features).

    Parameters
    ----------
    samples : (n_samples, n_features)
        The training samples, in any type.
    prepare
        Turns some of the samples into rows of floats, for example by centring them.
    dim
        The number of axes.
    """
    return as_phi(leading_axes(samples, prepare, dim).vectors, dim)


def lda_phi(samples: Array, centred: Callable[[Array], Floats], labels: Ints, dim: int) -> Floats:
    """Return the Φ whose rows are Fisher's directions, as (dim, n_features).

    Parameters
    ----------
    samples : (n_samples, n_features)
        The training samples, in any type.
    centred
        Turns some of the samples into rows of floats, less the mean of all.
    labels : (n_samples,)
        The samples' classes.
    dim
        The number of directions.
    """
    means = [
        centred(samples[labels == label]).mean(axis=0) * np.sqrt(size)
        for label, size in zip(*np.unique(labels, return_counts=True), strict=True)
    ]
    return fisher_phi(leading_axes(samples, centred, len(samples)), np.array(means), dim)


def fisher_phi(total: Axes, means: Floats, dim: int) -> Floats:
    """Return Fisher's directions as a Φ, with the within-class scatter shrunk towards a sphere.

    Parameters
    ----------
    total
        The principal axes of the centred samples.
    means : (n_classes, n_features)
        Each class's mean of those samples, times the square root of its size.
    dim
        The number of directions.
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
    """Return the `columns` as the rows of a Φ, padded with zeros to exactly `dim` rows.

    Each row's largest entry is made positive, so that signs do not depend on the solver.
    """
    phi = np.zeros((dim, len(columns)))
    largest = np.take_along_axis(columns, np.abs(columns).argmax(axis=0)[None], axis=0)
    phi[: columns.shape[1]] = (columns * np.sign(largest)).T
    return phi
