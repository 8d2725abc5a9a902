"""Sparse samples in the store: the three vectors of a CSR matrix, each a Zarr array."""

from dataclasses import dataclass

import numpy as np

from crdask.arrays import Ints
from crdask.data.sparse import Sparse, from_vectors
from crdask.files import Folder
from crdask.store.pages import PagedArray
from crdask.store.records import write_record

PAGE_VALUES = 2**17
_DIMENSIONS = {"data": "value", "indices": "value", "indptr": "start"}  # by vector


@dataclass(frozen=True)
class PagedSparseMatrix:
    """A CSR matrix as a Zarr group, with SciPy's `data`, `indices` and `indptr` in pages.

    Attributes
    ----------
    folder, path
        The store, and the group's path in it.
    shape
        (n_samples, n_features).
    n_values, dtype
        The number and the type of the stored values.
    """

    folder: Folder
    path: str
    shape: tuple[int, int]
    n_values: int
    dtype: str

    def save(self, matrix: Sparse) -> None:
        """Write the pages of `matrix` that are missing or damaged."""
        write_record(self.folder, self.path, {"shape": list(self.shape)})
        for name, dimension in _DIMENSIONS.items():
            self._vector(name).save(getattr(matrix, name), [dimension])

    def page_keys(self) -> list[str]:
        """Return the keys of the pages of all three vectors."""
        return [key for name in _DIMENSIONS for key in self._vector(name).page_keys()]

    def take(self, rows: Ints) -> Sparse:
        """Return the `rows` with these ascending numbers."""
        stored_indptr = self._vector("indptr")
        starts = stored_indptr.take(rows)
        lengths = stored_indptr.take(rows + 1) - starts
        indptr = np.concatenate([[0], np.cumsum(lengths)])
        # Where each of the wanted values is in the stored `data` and `indices`.
        offsets = np.arange(indptr[-1]) + np.repeat(starts - indptr[:-1], lengths)
        values = self._vector("data").take(offsets)
        columns = self._vector("indices").take(offsets)
        return from_vectors(values, columns, indptr, self.shape[1])

    def used_columns(self) -> Ints:
        """Return the columns in which any row has a value, ascending."""
        return np.unique(self._vector("indices").take(np.arange(self.n_values)))

    def _vector(self, name: str) -> PagedArray:
        length = self.shape[0] + 1 if name == "indptr" else self.n_values
        dtype = self.dtype if name == "data" else "int64"
        page_values = max(min(length, PAGE_VALUES), 1)
        return PagedArray.at(self.folder, f"{self.path}/{name}", (length,), dtype, page_values)
