"""Each column's rank among its training values."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from crdask import thresholds
from crdask.arrays import Array, Floats, Ints, batches
from crdask.data.sample_set import Transform
from crdask.data.schema import Schema
from crdask.data.sparse import is_sparse
from crdask.views.base import BatchedTransform, View
from crdask.views.sparse_ranks import SparseRankTransform

MAX_QUANTILES = 1024
BATCH_CELLS = 2**20


class Ranks(View):
    """Each value as the share of its column's training values that lie below it.

    In a wide table, sparse or not, the share of zero is taken off, so that zero stays zero.
    """

    name: ClassVar[str] = "ranks"
    learns: ClassVar[bool] = True
    keeps_zeros: ClassVar[bool] = True
    scale: ClassVar[str] = "centre"

    def fit(self, training: Array, schema: Schema, random: np.random.RandomState) -> Transform:
        if is_sparse(training):
            return SparseRankTransform.fitted(training, MAX_QUANTILES)
        quantiles = np.empty((training.shape[1], min(len(training), MAX_QUANTILES)))
        counts = np.empty(len(quantiles), dtype=np.int64)
        for columns in batches(len(quantiles), BATCH_CELLS // len(training)):
            quantiles[columns], counts[columns] = _quantiles(training[:, columns].T)
        return BatchedTransform(
            RankTransform(quantiles, counts), len(counts), BATCH_CELLS // len(counts)
        )


@dataclass(frozen=True, eq=False)
class RankTransform:
    """Row j of `quantiles` starts with `counts[j]` sorted training values of column j."""

    quantiles: Floats
    counts: Ints

    def __call__(self, rows: Array) -> Floats:
        from crdask.solvers.features.ranks import midranks

        ranks = midranks(np.array(rows, dtype=float, order="C"), self.quantiles, self.counts)
        if len(self.counts) > thresholds.MIN_SPARSE_WIDTH:
            ranks -= midranks(np.zeros((1, len(self.counts))), self.quantiles, self.counts)
        return ranks


def _quantiles(columns: Array) -> tuple[Floats, Ints]:
    """Each column's known values in order, thinned evenly if there are too many; and how many."""
    ordered = np.sort(columns, axis=1)  # NaN comes last
    known = np.count_nonzero(~np.isnan(ordered), axis=1)
    strides = np.maximum(known / MAX_QUANTILES, 1)[:, None]
    places = (np.arange(min(ordered.shape[1], MAX_QUANTILES)) + 0.5) * strides
    return np.take_along_axis(ordered, places.astype(int), axis=1), np.minimum(known, MAX_QUANTILES)
