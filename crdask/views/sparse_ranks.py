"""The ranks of sparse samples, counted from the rank of zero, so that zero stays zero."""

from dataclasses import dataclass

import numpy as np

from crdask.arrays import Array, Floats, Ints
from crdask.data.sample_set import SampleSet
from crdask.data.sparse import Sparse, with_values


@dataclass(frozen=True, eq=False)
class SparseRankTransform:
    """The transform of the `Ranks` view for sparse samples.

    It gives exactly the numbers that the same samples would get if they were dense.

    Attributes
    ----------
    entries : (n_entries,)
        The training samples' stored values, each as the complex number column + i·value. They are
        sorted, and so are in order of column and then of value.
    missing : (n_missing,)
        The column of each NaN in the training samples, sorted.
    n_samples
        The number of training samples.
    max_quantiles
        A column with more values than this is ranked as if it were thinned evenly to so many.
    """

    entries: Array
    missing: Ints
    n_samples: int
    max_quantiles: int

    @classmethod
    def fitted(cls, training: Sparse, max_quantiles: int) -> "SparseRankTransform":
        """Return the transform that ranks among up to `max_quantiles` `training` values."""
        columns = training.indices
        is_missing = np.isnan(training.data)
        entries = np.sort(_keys(columns[~is_missing], training.data[~is_missing]))
        return cls(entries, np.sort(columns[is_missing]), len(training), max_quantiles)

    def __call__(self, batch: SampleSet) -> Sparse:
        """Return the samples in `batch`, with each stored value's rank in place of the value."""
        rows: Sparse = batch.values
        used, column_of_value = np.unique(rows.indices, return_inverse=True)
        # These arrays describe the training values in each used column.
        starts = np.searchsorted(self.entries, _keys(used, -np.inf))
        stops = np.searchsorted(self.entries, _keys(used, np.inf))
        n_missing = self.missing.searchsorted(used, "right") - self.missing.searchsorted(used)
        n_present = self.n_samples - n_missing
        n_zeros = n_present - stops + starts

        def midranks(columns: Ints, values: Floats) -> Floats:
            """Return the rank of each value in its column, which is an index into `used`."""
            keys = _keys(used[columns], values)
            start, zeros, size = starts[columns], n_zeros[columns], n_present[columns]
            below = np.searchsorted(self.entries, keys) - start + zeros * (values > 0)
            up_to = np.searchsorted(self.entries, keys, "right") - start + zeros * (values >= 0)
            strides = np.maximum(size / self.max_quantiles, 1)
            twice = np.ceil(below / strides - 0.5) + np.ceil(up_to / strides - 0.5)
            ranks = twice / (2 * np.clip(size, 1, self.max_quantiles))
            return np.where(np.isnan(values) | (size == 0), np.nan, ranks).astype(np.float32)

        ranks_of_zero = midranks(np.arange(len(used)), np.zeros(len(used)))
        ranks = midranks(column_of_value, rows.data)
        return with_values(rows, ranks - ranks_of_zero[column_of_value])


def _keys(columns: Ints, values: Floats | float) -> Array:
    """Return column + i·value for each value. Multiplying by 1j would turn infinities into NaN."""
    keys = columns.astype(complex)
    keys.imag = values
    return keys
