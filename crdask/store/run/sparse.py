"""Sparse samples in the store: the three vectors of compressed rows, each a Zarr array."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from crdask.arrays import Array, Ints, batches
from crdask.data.sparse import Sparse, from_vectors
from crdask.files import Folder
from crdask.store.chunks import ChunkedArray, by_page
from crdask.store.records import write_record

PAGE_VALUES = 2**17


@dataclass(frozen=True)
class StoredRows:
    """The group at `path`, with SciPy's `data`, `indices` and `indptr`."""

    folder: Folder
    path: str
    shape: tuple[int, int]
    n_values: int
    dtype: str

    def save(self, rows: Sparse) -> None:
        """Write the pages that are missing or damaged."""
        write_record(self.folder, self.path, {"shape": list(self.shape)})
        for name in ("data", "indices", "indptr"):
            array, values = self._vector(name), getattr(rows, name)
            array.describe({"start" if name == "indptr" else "value": len(values)})
            for page, part in enumerate(batches(len(values), array.chunks[0])):
                array.keep((page,), values[part])

    def chunk_keys(self) -> Iterator[str]:
        for name in ("data", "indices", "indptr"):
            yield from (self._vector(name).key((page,)) for page in self._pages(name))

    def take(self, rows: Ints) -> Sparse:
        """The rows with these ascending numbers."""
        first, stop = self._read("indptr", rows), self._read("indptr", rows + 1)
        starts = np.concatenate([[0], np.cumsum(stop - first)])
        places = np.arange(starts[-1]) + np.repeat(first - starts[:-1], stop - first)
        values, columns = self._read("data", places), self._read("indices", places)
        return from_vectors(values, columns, starts, self.shape[1])

    def used_columns(self) -> Ints:
        return np.unique(self._read("indices", np.arange(self.n_values)))

    def _length(self, name: str) -> int:
        return self.shape[0] + 1 if name == "indptr" else self.n_values

    def _pages(self, name: str) -> range:
        return range(-(-self._length(name) // PAGE_VALUES))

    def _vector(self, name: str) -> ChunkedArray:
        chunks = (int(np.clip(self._length(name), 1, PAGE_VALUES)),)
        dtype = self.dtype if name == "data" else "int64"
        return ChunkedArray(self.folder, f"{self.path}/{name}", chunks, dtype, compressed=True)

    def _read(self, name: str, places: Ints) -> Array:
        array = self._vector(name)
        parts = [array.read((page,))[lines] for page, lines in by_page(places, PAGE_VALUES)]
        return np.concatenate([np.empty(0, array.dtype), *parts])
