"""A scene in the store: the positions of its labelled pixels, and the cube that windows read."""

import math

import numpy as np
import xxhash

from crdask.arrays import batches
from crdask.data.scenes import Cube
from crdask.store.pages import PagedArray
from crdask.store.records import Stored, stored_as
from crdask.store.run.store import RunStore

PAGE_BYTES = 2**20


class SceneArray(Stored):
    """The plan's reference to an array under `scenes/`, which is named by its content.

    Attributes
    ----------
    key
        The array's name: its type, and a hash of its shape and values.
    shape, dtype
        Those of the whole array.
    page_rows
        How much of the first axis is in one page.
    """

    key: str
    shape: tuple[int, ...]
    dtype: str
    page_rows: int = stored_as("lines")

    @classmethod
    def of(cls, values: Cube) -> "SceneArray":
        """Read `values` through to hash them, and return the reference to them."""
        shape = values.shape
        row_bytes = math.prod(shape[1:]) * values.dtype.itemsize
        page_rows = max(min(PAGE_BYTES // row_bytes, shape[0]), 1)
        hasher = xxhash.xxh3_64(repr(shape).encode())
        for rows in batches(shape[0], page_rows):
            hasher.update(np.ascontiguousarray(values[rows], "<f8").data)
        key = f"{values.dtype.name}_{hasher.hexdigest()}"
        return cls(key=key, shape=shape, dtype=values.dtype.name, page_rows=page_rows)

    def open(self, store: RunStore) -> PagedArray:
        """Return the array in `store`, which is read on demand."""
        path = f"scenes/{self.key}"
        return PagedArray.at(store.folder, path, self.shape, self.dtype, self.page_rows)

    def save(self, store: RunStore, values: Cube) -> None:
        """Write the pages of `values` that are missing or damaged in `store`."""
        dimensions = [f"{self.key}_{axis}" for axis in range(len(self.shape))]
        self.open(store).save(values, dimensions)
