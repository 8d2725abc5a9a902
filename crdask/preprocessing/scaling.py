"""Turning measurements into features of unit length, and choosing how."""

from dataclasses import dataclass, replace

import numpy as np

from crdask.arrays import Array, Floats, Ints, batches, evenly_spaced, safe_divide, squared_norms
from crdask.data.sparse import Sparse, column_sums, is_sparse, row_sums
from crdask.preprocessing.sparse_embedding import Span

CENTRED = ("centre", "standard")
SCALINGS = ("auto", "unit", "zero-mean", *CENTRED, "none")
CACHED_CELLS = 2**15  # so many values stay in the processor's cache
SHORT_ROW = 2048  # the rounding of NumPy's sum of a much longer row depends on the rows beside it

# These are for `choose_scaling`.
SCALING_ROWS = 1000  # it looks at so many samples
UNLIKE_RANGES = 4.0  # the ratio between the ranges of columns that are on different scales
FEW_DIMENSIONS = 10  # with fewer measurements than this, a sample's length is always kept
FEW_CHANNELS = 32
MANY_CHANNELS = 256
MANY_ZEROS = 0.3  # a share of the cells


def inverse_spreads(rows: Array) -> Floats:
    """Return 1 over the standard deviation of each column of `rows`, or 0 if it is constant."""
    if is_sparse(rows):
        return inverses_of(*_sparse_moments(rows))
    return inverses_of(rows.mean(axis=0, dtype=float), rows.std(axis=0, dtype=float))


def inverses_of(means: Floats, spreads: Floats) -> Floats:
    """Return 1 over each of the `spreads`, or 0 where it is only the rounding error of `means`."""
    varies = spreads > 1e-12 * np.abs(means)
    return safe_divide(1, spreads * varies)


def _sparse_moments(rows: Sparse) -> tuple[Floats, Floats]:
    """Return each column's mean and standard deviation."""
    means = column_sums(rows, rows.data) / len(rows)
    n_zeros = len(rows) - column_sums(rows)
    squares = column_sums(rows, (rows.data - means[rows.indices]) ** 2) + n_zeros * means**2
    return means, np.sqrt(squares / len(rows))


@dataclass(frozen=True, eq=False)
class Scaling:
    """The step after projection, which turns measurements into features.

    Linear residuals score z and −z alike, and centring puts two classes opposite each other. So
    centred features gain a constant coordinate, which also keeps what their length says when
    they are then scaled to unit length.

    Attributes
    ----------
    name
        One of SCALINGS, but not `auto`.
    centre, gain : (n_measurements,)
        If the scaling is CENTRED, what is subtracted from each column, and what it is then
        multiplied by.
    span
        If the measurements are sparse, what makes them dense. It also does every step that depends
        on their columns.
    """

    name: str
    centre: Floats | None = None
    gain: Floats | None = None
    span: Span | None = None

    @classmethod
    def fitted(cls, name: str, measurements: Floats, by_column: bool) -> "Scaling":
        """Return the scaling for a training set.

        Parameters
        ----------
        name
            One of SCALINGS, but not `auto`.
        measurements : (n_samples, n_measurements)
            The training measurements, dense or sparse.
        by_column
            Whether each column is divided by its own standard deviation.
        """
        if is_sparse(measurements):
            factors = inverse_spreads(measurements) if by_column else None
            span = Span.fitted(measurements, factors, name == "zero-mean")
            if name in CENTRED:
                return replace(cls.fitted(name, span(measurements), False), span=span)
            return cls("unit" if name == "zero-mean" else name, span=span)
        if name not in CENTRED:
            return cls(name)
        return cls.centring(name, measurements.mean(axis=0), measurements.var(axis=0), by_column)

    @classmethod
    def centring(cls, name: str, means: Floats, variances: Floats, by_column: bool) -> "Scaling":
        """Return a scaling that centres, and gives the training measurements a total variance of 1.

        Parameters
        ----------
        name
            One of CENTRED.
        means, variances : (n_measurements,)
            Those of the training measurements' columns.
        by_column
            Whether each column is divided by its own standard deviation.
        """
        gain = inverses_of(means, np.sqrt(variances)) if by_column else np.ones(len(means))
        typical = np.sqrt(variances @ gain**2)
        return cls(name, means, gain / (typical or 1))

    def __call__(self, measurements: Floats) -> tuple[Floats, Floats]:
        """Return the features of `measurements`, and the factors that gave them unit length."""
        features = np.asarray(measurements) if self.span is None else self.span(measurements)
        if self.name == "none":
            return features, np.ones(len(features))
        scaled = None  # the lifted features are a new array, so they are scaled in place
        if self.name == "zero-mean":
            features = features - features.mean(axis=1, keepdims=True)
        elif self.centre is not None and self.gain is not None:
            features = scaled = _lifted(features, self.centre, self.gain)
        factors = safe_divide(1, np.sqrt(squared_norms(features)))
        return np.multiply(features, factors[:, None], out=scaled), factors

    def in_order(self, measurements: Floats, order: Ints) -> tuple[Floats, Floats]:
        """Return the features and the factors of all the `measurements`, in a new `order`.

        Short, dense rows are scaled a few at a time, which saves making a large array twice.
        """
        is_plain = self.span is None and np.asarray(measurements).flags.c_contiguous
        if not is_plain or measurements.shape[1] > SHORT_ROW:
            features, factors = self(measurements)
            return features.take(order, axis=0), factors[order]
        features = np.empty((len(order), measurements.shape[1] + (self.centre is not None)))
        factors = np.empty(len(order))
        for part in batches(len(order), CACHED_CELLS // features.shape[1]):
            features[part], factors[part] = self(np.asarray(measurements).take(order[part], axis=0))
        return features, factors


def _lifted(features: Floats, centre: Floats, gain: Floats) -> Floats:
    """Return the centred and weighted `features`, with a last column of ones, in one new array."""
    lifted = np.empty((len(features), features.shape[1] + 1))
    np.subtract(features, centre, out=lifted[:, :-1])
    lifted[:, :-1] *= gain
    lifted[:, -1] = 1
    return lifted


def choose_scaling(samples: Array, dim: int, images: bool, projection: str) -> tuple[str, str]:
    """Return the name of a scaling that suits the samples, and the reason. No label is used.

    Parameters
    ----------
    samples : (n_samples, n_features)
        The training samples, dense or sparse.
    dim
        The number of measurements that will be scaled.
    images
        Whether the samples are images.
    projection
        The projection that comes before the scaling.
    """
    rows = samples[evenly_spaced(len(samples), SCALING_ROWS)].astype(float, copy=False)
    has_many_dimensions = dim >= FEW_DIMENSIONS and projection != "lda"
    lengths, low, high = _sparse_extents(rows) if is_sparse(rows) else _extents(rows)
    if has_many_dimensions and np.allclose(lengths[lengths != 0], 1, atol=1e-3):
        return "unit", "the samples already have unit length"
    ranges = (high - low)[high > low]
    if not images and len(ranges) and _are_unlike(ranges):
        return "standard", "the columns have very different ranges"
    if has_many_dimensions and np.fmin.reduce(low) >= 0 and (images or _like_images(rows)):
        return "unit", "the features are non-negative and have similar ranges, like pixels"
    return "centre", "the columns have similar ranges, and a sample's magnitude may matter"


def _extents(rows: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the rows' lengths, and the columns' least and greatest values."""
    return np.sqrt(squared_norms(rows)), np.fmin.reduce(rows), np.fmax.reduce(rows)


def _sparse_extents(rows: Sparse) -> tuple[Floats, Floats, Floats]:
    low = np.where(column_sums(rows) < len(rows), 0, np.nan)
    high = low.copy()
    np.fmin.at(low, rows.indices, rows.data)
    np.fmax.at(high, rows.indices, rows.data)
    return np.sqrt(row_sums(rows, rows.data**2)), low, high


def _are_unlike(ranges: Floats) -> bool:
    """Return whether a few columns dwarf the rest, or many are dwarfed.

    An image's dark rim counts as neither.
    """
    lower_quartile, median, largest = np.quantile(ranges, [0.25, 0.5, 1.0])
    reference = ranges.min() if len(ranges) < FEW_CHANNELS else median
    return bool(largest > UNLIKE_RANGES * reference or median > UNLIKE_RANGES * lower_quartile)


def _like_images(rows: Floats) -> bool:
    """Return whether direction says more than length, as in counts and pixels but not in spectra.

    Such data is wide, and is either often zero or varies by a good part of its size.
    """
    n_cells = len(rows) * rows.shape[1]
    n_zeros = n_cells - (rows != 0).sum()
    if rows.shape[1] >= FEW_CHANNELS and n_zeros / n_cells >= MANY_ZEROS:
        return True
    rows = np.asarray(rows)
    varying_energy = squared_norms(np.nan_to_num(rows - np.fmin.reduce(rows))).sum()
    total_energy = squared_norms(np.nan_to_num(rows)).sum()
    return rows.shape[1] >= MANY_CHANNELS and bool(varying_energy > 0.25 * total_energy)
