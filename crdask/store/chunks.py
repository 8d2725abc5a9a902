"""Zarr arrays, read and written one whole chunk at a time.

Zarr writes the metadata, and opens these arrays like any others. Chunks go through its codecs
directly for two reasons: Zarr reads a missing chunk as the fill value where we need an error,
and its event loop costs more than a small block takes to compute.
"""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numcodecs import CRC32C, Zstd

from crdask.arrays import Array, Ints
from crdask.errors import RunError
from crdask.files import Folder

METADATA = "zarr.json"
Index = tuple[int, ...]

_CHECKSUM, _ZSTD = CRC32C(location="end"), Zstd(level=1)


class Unreadable(RunError):
    """A part of the store is missing or damaged."""


def unreadable(folder: Folder, key: str, state: str) -> Unreadable:
    return Unreadable(f"{folder}/{key} is {state}; run the sweep again to restore it")


def _checked(stored: bytes) -> Any | None:
    try:
        return _CHECKSUM.decode(stored) if len(stored) > 4 else None
    except RuntimeError:
        return None


def is_intact(folder: Folder, key: str) -> bool:
    return _checked(folder.get(key) or b"") is not None


def by_page(rows: Ints, page_rows: int) -> Iterator[tuple[int, Ints]]:
    """Each chunk that holds some of these ascending rows, with their numbers in it."""
    pages, lines = np.divmod(rows, page_rows)
    found, starts = np.unique(pages, return_index=True)
    return zip(found.tolist(), np.split(lines, starts)[1:], strict=True)


def read_metadata(folder: Folder, path: str) -> dict[str, Any] | None:
    """A node's Zarr metadata, or None if that is missing or is not JSON."""
    try:
        found = json.loads(folder.get(f"{path}/{METADATA}".lstrip("/")) or b"")
    except ValueError:
        return None
    return found if isinstance(found, dict) else None


def group_metadata(attributes: Mapping[str, Any]) -> bytes:
    node = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    return json.dumps(node, indent=1).encode()


def array_files(**arguments: Any) -> dict[str, bytes]:
    """The files that `zarr.create_array` would write, by key."""
    import zarr

    files: dict[str, Any] = {}
    zarr.create_array(files, zarr_format=3, **arguments)
    return {key: content.to_bytes() for key, content in files.items()}


@dataclass(frozen=True)
class ChunkedArray:
    """An array's place and layout. Every chunk ends in a CRC-32C."""

    folder: Folder
    path: str
    chunks: tuple[int, ...]
    dtype: str
    compressed: bool = False

    @property
    def _fill(self) -> float:
        return np.nan if np.dtype(self.dtype).kind == "f" else 0

    @property
    def chunk_bytes(self) -> int:
        return math.prod(self.chunks) * np.dtype(self.dtype).itemsize

    def key(self, index: Index) -> str:
        return f"{self.path}/c.{'.'.join(map(str, index))}"

    def describe(
        self, sizes: Mapping[str, int], attributes: Mapping[str, Any] | None = None
    ) -> None:
        """Write the metadata, with these dimensions' names and sizes, unless it says so already."""
        from zarr.codecs import Crc32cCodec, ZstdCodec

        content = array_files(
            shape=tuple(sizes.values()),
            dimension_names=tuple(sizes),
            chunks=self.chunks,
            dtype=self.dtype,
            fill_value=self._fill,
            compressors=[ZstdCodec(level=1)] * self.compressed + [Crc32cCodec()],
            chunk_key_encoding={"name": "default", "separator": "."},
            attributes=dict(attributes or {}),
        )[METADATA]
        if self.folder.get(f"{self.path}/{METADATA}") != content:
            self.folder.put(f"{self.path}/{METADATA}", content)

    def write(self, index: Index, values: Array) -> None:
        self.folder.put(self.key(index), self.encoded(values))

    def encoded(self, values: Array) -> bytes:
        """One chunk. Leading axes of length 1 may be left out, and the last chunk short."""
        chunk = np.full(self.chunks, self._fill, np.dtype(self.dtype).newbyteorder("<"))
        corner: Any = (..., *map(slice, values.shape))
        chunk[corner] = values
        content = _ZSTD.encode(chunk) if self.compressed else chunk
        return bytes(_CHECKSUM.encode(content))

    def read(self, index: Index) -> Array:
        stored = self.folder.get(self.key(index))
        if stored is None:
            raise unreadable(self.folder, self.key(index), "missing")
        return self.decoded(index, stored)

    def decoded(self, index: Index, stored: bytes) -> Array:
        content = _checked(stored)
        if content is not None and self.compressed:
            content = _ZSTD.decode(content)
        if content is None or len(content) != self.chunk_bytes:
            raise unreadable(self.folder, self.key(index), "damaged")
        return np.frombuffer(content, np.dtype(self.dtype).newbyteorder("<")).reshape(self.chunks)

    def holds(self, index: Index) -> bool:
        return is_intact(self.folder, self.key(index))

    def keep(self, index: Index, values: Array) -> None:
        """Write the chunk unless an intact one is there."""
        if not self.holds(index):
            self.write(index, values)
