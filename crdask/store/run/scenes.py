"""A scene in the store: the places of its labelled pixels, and the cube that windows read."""

import math

import numpy as np
import xxhash

from crdask.arrays import Array, batches
from crdask.data.scenes import Cube
from crdask.store.chunks import ChunkedArray
from crdask.store.records import Stored
from crdask.store.run.store import RunStore

STRIP_BYTES = 2**20


class SceneArray(Stored):
    """An array that is named by its content, with so many `lines` of its first axis to a chunk."""

    key: str
    shape: tuple[int, ...]
    dtype: str
    lines: int

    @classmethod
    def of(cls, values: Cube) -> "SceneArray":
        shape, content = values.shape, xxhash.xxh3_64(repr(values.shape).encode())
        lines = max(min(STRIP_BYTES // (math.prod(shape[1:]) * values.dtype.itemsize), shape[0]), 1)
        for part in batches(shape[0], lines):
            content.update(np.ascontiguousarray(values[part], "<f8").data)
        key = f"{values.dtype.name}_{content.hexdigest()}"
        return cls(key=key, shape=shape, dtype=values.dtype.name, lines=lines)

    def array(self, store: RunStore) -> ChunkedArray:
        chunks = (self.lines, *self.shape[1:])
        return ChunkedArray(store.folder, f"scenes/{self.key}", chunks, self.dtype, True)

    def index(self, chunk: int) -> tuple[int, ...]:
        return (chunk, *[0] * (len(self.shape) - 1))

    def keys(self, store: RunStore) -> list[str]:
        chunks = range(-(-self.shape[0] // self.lines))
        return [self.array(store).key(self.index(chunk)) for chunk in chunks]

    def save(self, store: RunStore, values: Cube) -> None:
        array = self.array(store)
        array.describe({f"{self.key}_{axis}": size for axis, size in enumerate(self.shape)})
        for chunk, part in enumerate(batches(self.shape[0], self.lines)):
            if not array.holds(self.index(chunk)):
                array.write(self.index(chunk), np.asarray(values[part]))


class StoredLines:
    """A `SceneArray` that is read on demand."""

    def __init__(self, store: RunStore, described: SceneArray) -> None:
        self._array, self._described = described.array(store), described
        self.shape, self.dtype = described.shape, np.dtype(described.dtype)

    def __getitem__(self, lines: slice, /) -> Array:
        (start, stop, _), size = lines.indices(self.shape[0]), self._described.lines
        chunks = range(start // size, -(-stop // size))
        values = np.concatenate([self._array.read(self._described.index(c)) for c in chunks])
        return values[start % size :][: stop - start]
