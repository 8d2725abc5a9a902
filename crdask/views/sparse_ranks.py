"""The ranks of sparse samples, counted from the rank of zero, so that zero stays zero."""

from dataclasses import dataclass

import numpy as np

from crdask.arrays import Array, Floats, Ints
from crdask.data.sample_set import SampleSet
from crdask.data.sparse import Sparse, with_values


@dataclass(frozen=True, eq=False)
class SparseRankTransform:
    """It gives the very numbers that the dense samples get.

    known, empty : the training samples' stored values, each as column + i·value, which sorts by
        column and then by value; and the column of each NaN. Both are sorted.
    max_quantiles : a column with more values is thinned evenly to so many.
    """

    known: Array
    empty: Ints
    n_samples: int
    max_quantiles: int

    @classmethod
    def fitted(cls, training: Sparse, max_quantiles: int) -> "SparseRanking":
        columns, gaps = training.indices, np.isnan(training.data)
        known = np.sort(_keys(columns[~gaps], training.data[~gaps]))
        return cls(known, np.sort(columns[gaps]), len(training), max_quantiles)

    def __call__(self, batch: SampleSet) -> Sparse:
        rows: Sparse = batch.values
        used, column = np.unique(rows.indices, return_inverse=True)
        first, stop = (np.searchsorted(self.known, _keys(used, end)) for end in (-np.inf, np.inf))
        n_empty = np.searchsorted(self.empty, used, "right") - np.searchsorted(self.empty, used)
        sizes = self.n_samples - n_empty

        def ranks(at: Ints, values: Floats) -> Floats:
            keys, zeros = _keys(used[at], values), (sizes - stop + first)[at]
            below = np.searchsorted(self.known, keys) - first[at] + zeros * (values > 0)
            up_to = np.searchsorted(self.known, keys, "right") - first[at] + zeros * (values >= 0)
            strides = np.maximum(sizes[at] / self.max_quantiles, 1)
            twice = np.ceil(below / strides - 0.5) + np.ceil(up_to / strides - 0.5)
            found = twice / (2 * np.clip(sizes[at], 1, self.max_quantiles))
            return np.where(np.isnan(values) | (sizes[at] == 0), np.nan, found).astype(np.float32)

        origins = ranks(np.arange(len(used)), np.zeros(len(used)))
        return with_values(rows, ranks(column, rows.data) - origins[column])


def _keys(columns: Ints, values: Floats | float) -> Array:
    keys = columns.astype(complex)
    keys.imag = values
    return keys
