"""Access to a matrix of samples that may be too large to hold: in a file, a store or a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from crdask.arrays import Array, Ints
from crdask.data.sparse import is_sparse, stacked

T = TypeVar("T")

BLOCK_CELLS = 2**20
SPARSE_ROW_CELLS = 128  # what a sparse row counts as when blocks are cut


class RowSource(ABC):
    """A matrix with one row for each sample, which is read a block at a time."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The numbers of samples and of features."""

    @abstractmethod
    def take(self, rows: Ints) -> Array:
        """Read the samples with the ascending indices `rows` into memory."""

    @abstractmethod
    def map_reduce(
        self, summarise: Callable[[Array, Array], T], merge: Callable[..., T], columns: Array
    ) -> T:
        """Summarise every block where it lies, and merge the summaries in a fixed order.

        Parameters
        ----------
        summarise
            Takes a block's samples and its part of `columns`.
        merge
            Takes the summaries of neighbouring blocks, in their order.
        columns : (n_samples, ...)
            Whatever else `summarise` needs to know of each sample, such as its label.

        Returns
        -------
        The summary of all the samples.
        """

    def map_blocks(self, function: Callable[[Array], T], rows: Ints) -> list[T]:
        """Return the results of `function` on the ascending `rows`, a block at a time."""
        return [function(self.take(block)) for block in _blocks_of(rows, self.shape[1])]

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, *_: Any, **__: Any) -> Array:
        raise TypeError("these samples are read in passes, and never held")


@dataclass(frozen=True)
class SlicedRows(RowSource):
    """Any matrix that gives its rows by slice: a dense array, a sparse matrix or an open file."""

    matrix: Any

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of samples and of features."""
        return tuple(self.matrix.shape)

    def take(self, rows: Ints) -> Array:
        """Read the samples with the ascending indices `rows` into memory."""
        samples: Array = stacked(self.map_blocks(lambda block: block, rows))
        return samples

    def map_blocks(self, function: Callable[[Array], T], rows: Ints) -> list[T]:
        """Return the results of `function` on the ascending `rows`, slicing once a block."""
        return [function(self.read_block(block)) for block in self.blocks(rows)]

    def blocks(self, rows: Ints) -> list[Ints]:
        """Cut the ascending `rows` into the blocks that are each read with one slice."""
        return _blocks_of(rows, SPARSE_ROW_CELLS if is_sparse(self.matrix) else self.shape[1])

    def read_block(self, rows: Ints) -> Array:
        """Read the samples at the `rows` of one of the `blocks`."""
        block: Array = self.matrix[int(rows[0]) : int(rows[-1]) + 1]
        return block if len(block) == len(rows) else block[rows - rows[0]]

    def map_reduce(
        self, summarise: Callable[[Array, Array], T], merge: Callable[..., T], columns: Array
    ) -> T:
        """Summarise the whole matrix as one block. See `RowSource.map_reduce`."""
        return summarise(self.matrix[:], columns)


def _blocks_of(rows: Ints, width: int) -> list[Ints]:
    """Cut ascending row indices wherever they pass into another block of the matrix."""
    block_rows = max(BLOCK_CELLS // width, 1)
    return np.split(rows, np.flatnonzero(np.diff(rows // block_rows)) + 1)
