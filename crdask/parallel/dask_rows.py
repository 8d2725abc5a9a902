"""Samples that stay in a user's Dask array, on whatever scheduler computes it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from crdask.arrays import Array, Ints
from crdask.data.row_source import RowSource, SlicedRows
from crdask.parallel.blas import call_limited
from crdask.parallel.dask_chunks import Chunk, each_chunk
from crdask.parallel.trees import reduce_in_tree

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class DaskRows(RowSource):
    """A Dask array of (n_samples, n_features) with known chunks.

    Each pass is computed apart. In one graph, every block would wait in memory for the last pass.
    """

    array: Any

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of samples and of features."""
        return tuple(self.array.shape)

    def take(self, rows: Ints) -> Array:
        """Compute the samples with the ascending indices `rows`, from only the chunks needed."""
        from dask.base import compute

        parts = []
        for block, span in self._blocks():
            first, last = np.searchsorted(rows, [span.start, span.stop])
            if last > first:
                parts.append(block[rows[first:last] - span.start])
        return np.concatenate([np.empty((0, self.shape[1]), self.array.dtype), *compute(*parts)])

    def map_blocks(self, function: Callable[[Array], T], rows: Ints) -> list[T]:
        """Apply `function` to the ascending `rows` where they lie, and return its results."""
        from dask.base import compute

        needed = np.unique(np.cumsum(self.array.chunks[0]).searchsorted(rows, side="right"))
        by_chunk = each_chunk(partial(_map_rows_of_chunk, function, rows), self.array, "X")
        return [each for results in compute(*(by_chunk[n] for n in needed)) for each in results]

    def map_reduce(
        self, summarise: Callable[[Array, Array], T], merge: Callable[..., T], columns: Array
    ) -> T:
        """Summarise each chunk in a task of the array's scheduler. See `RowSource.map_reduce`."""
        from dask.delayed import delayed

        # The user's scheduler, unlike a job's, does not limit its tasks' BLAS threads.
        step = delayed(partial(call_limited, summarise), traverse=False)
        summaries = [step(block, columns[span]) for block, span in self._blocks()]
        whole: T = reduce_in_tree(summaries, lambda group: delayed(merge)(*group)).compute()
        return whole

    def _blocks(self) -> list[tuple[Any, slice]]:
        """Return each chunk of whole rows as a `Delayed`, with the rows that it holds."""
        array = self.array.rechunk({1: -1})
        edges = np.cumsum([0, *array.chunks[0]]).tolist()
        spans = [slice(start, stop) for start, stop in pairwise(edges)]
        return list(zip(array.to_delayed().ravel(), spans, strict=True))


def _map_rows_of_chunk(function: Callable[[Array], T], rows: Ints, chunk: Chunk) -> list[T]:
    first, last = rows.searchsorted([chunk.rows.start, chunk.rows.stop])
    # A copy, because a result that is a slice of the chunk would keep the whole chunk in memory.
    wanted = chunk.values[rows[first:last] - chunk.start]
    return SlicedRows(wanted).map_blocks(function, np.arange(last - first))
