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
from numcodecs import CRC32C, VLenUTF8, Zstd

from crdask.arrays import Array, Ints
from crdask.errors import RunError
from crdask.files import Folder

METADATA = "zarr.json"
CHECKSUM_BYTES = 4
INDENTED_BYTES = 2**17
TEXT = "str"  # the dtype of an array of strings of any length
Index = tuple[int, ...]

_CHECKSUM = CRC32C(location="end")
_ZSTD = Zstd(level=1)
_UTF8 = VLenUTF8()


class Unreadable(RunError):
    """A part of the store is missing or damaged."""


def unreadable(folder: Folder, key: str, state: str) -> Unreadable:
    """Return the error for a part of the store that cannot be read.

    Parameters
    ----------
    folder, key
        The store, and the part's key in it.
    state
        What is wrong, such as "missing" or "damaged".
    """
    return Unreadable(f"{folder}/{key} is {state}; run the sweep again to restore it")


def _verified(stored: bytes) -> Any | None:
    """Return a chunk's content without its checksum, or None if the two do not match."""
    if len(stored) <= CHECKSUM_BYTES:
        return None
    try:
        return _CHECKSUM.decode(stored)
    except RuntimeError:
        return None


def is_intact(folder: Folder, key: str) -> bool:
    """Return whether `folder` has a chunk at `key` that matches its checksum."""
    return _verified(folder.get(key) or b"") is not None


def by_page(rows: Ints, page_rows: int) -> Iterator[tuple[int, Ints]]:
    """Return each page of `page_rows` that has some of the ascending `rows`, with their offsets."""
    page_of_row, offsets = np.divmod(rows, page_rows)
    pages, starts = np.unique(page_of_row, return_index=True)
    return zip(pages.tolist(), np.split(offsets, starts)[1:], strict=True)


def put_if_changed(folder: Folder, key: str, content: bytes) -> None:
    """Write a file, unless it has this content already.

    Parameters
    ----------
    folder, key
        Where the file is.
    content
        All of its bytes.
    """
    if folder.get(key) != content:
        folder.put(key, content)


def metadata_key(path: str) -> str:
    """Return the key of the metadata of the Zarr node at `path`, which is "" for the root."""
    return f"{path}/{METADATA}".lstrip("/")


def read_metadata(folder: Folder, path: str) -> dict[str, Any] | None:
    """Return the metadata of the node at `path` in `folder`; None if it is missing or not JSON."""
    try:
        metadata = json.loads(folder.get(metadata_key(path)) or b"")
    except ValueError:
        return None
    return metadata if isinstance(metadata, dict) else None


def group_metadata(attributes: Mapping[str, Any]) -> bytes:
    """Return the metadata file of a Zarr group with these `attributes`."""
    node = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    text = json.dumps(node)
    # Only a short record is read by people, and indenting takes ten times as long.
    return (text if len(text) > INDENTED_BYTES else json.dumps(node, indent=1)).encode()


def array_files(**arguments: Any) -> dict[str, bytes]:
    """Return the files that `zarr.create_array` would write given these `arguments`, by key."""
    import zarr

    files: dict[str, Any] = {}
    zarr.create_array(files, zarr_format=3, **arguments)
    return {key: content.to_bytes() for key, content in files.items()}


@dataclass(frozen=True)
class ChunkedArray:
    """A Zarr array in which every chunk ends in a CRC-32C.

    Attributes
    ----------
    folder, path
        The store, and the array's path in it.
    chunks
        The shape of one chunk.
    dtype
        The name of a NumPy type of numbers, or `TEXT`.
    compressed
        Whether chunks are compressed with Zstandard.
    """

    folder: Folder
    path: str
    chunks: tuple[int, ...]
    dtype: str
    compressed: bool = False

    @property
    def chunk_bytes(self) -> int:
        """The size of a chunk of numbers, before compression and without its checksum."""
        return math.prod(self.chunks) * np.dtype(self.dtype).itemsize

    @property
    def _fill_value(self) -> float | str:
        if self.dtype == TEXT:
            return ""
        return np.nan if np.dtype(self.dtype).kind == "f" else 0

    @property
    def _stored_dtype(self) -> np.dtype[Any]:
        return np.dtype(object) if self.dtype == TEXT else np.dtype(self.dtype).newbyteorder("<")

    def key(self, index: Index) -> str:
        """Return the key of the chunk at `index` in the grid of chunks."""
        return f"{self.path}/c.{'.'.join(map(str, index))}"

    def metadata(
        self, sizes: Mapping[str, int], attributes: Mapping[str, Any] | None = None
    ) -> bytes:
        """Return the metadata file, given the dimensions' `sizes` by name and any `attributes`."""
        from zarr.codecs import Crc32cCodec, ZstdCodec

        compressors = [ZstdCodec(level=1)] if self.compressed else []
        return array_files(
            shape=tuple(sizes.values()),
            dimension_names=tuple(sizes),
            chunks=self.chunks,
            dtype=str if self.dtype == TEXT else self.dtype,
            fill_value=self._fill_value,
            compressors=[*compressors, Crc32cCodec()],
            chunk_key_encoding={"name": "default", "separator": "."},
            attributes=dict(attributes or {}),
        )[METADATA]

    def write_metadata(
        self, sizes: Mapping[str, int], attributes: Mapping[str, Any] | None = None
    ) -> None:
        """Write the metadata if it has changed. `sizes` and `attributes` are as for `metadata`."""
        put_if_changed(self.folder, metadata_key(self.path), self.metadata(sizes, attributes))

    def blank_chunk(self) -> Array:
        """Return a new chunk that holds only the fill value: NaN, 0 or the empty string."""
        return np.full(self.chunks, self._fill_value, self._stored_dtype)

    def encode(self, values: Array) -> bytes:
        """Return `values` as one stored chunk.

        Leading axes of length 1 may be left out, and the values may stop short of the chunk's end.
        """
        chunk = self.blank_chunk()
        corner: Any = (..., *map(slice, values.shape))
        content: Any = chunk
        if self.dtype == TEXT:
            # A file's name may hold bytes that are no text, and Zarr's strings are UTF-8.
            texts = values.tolist()
            chunk[corner] = [text.encode(errors="backslashreplace").decode() for text in texts]
            content = _UTF8.encode(chunk)
        else:
            chunk[corner] = values
        if self.compressed:
            content = _ZSTD.encode(content)
        return bytes(_CHECKSUM.encode(content))

    def decode(self, index: Index, stored: bytes | None) -> Array:
        """Return the values of the chunk at `index`, given its `stored` bytes or None.

        Raises
        ------
        Unreadable
            If the chunk is missing or damaged.
        """
        if stored is None:
            raise unreadable(self.folder, self.key(index), "missing")
        content = _verified(stored)
        if content is None:
            raise unreadable(self.folder, self.key(index), "damaged")
        try:
            if self.compressed:
                content = _ZSTD.decode(content)
            if self.dtype == TEXT:
                return np.asarray(_UTF8.decode(content))
            return np.frombuffer(content, self._stored_dtype).reshape(self.chunks)
        except (RuntimeError, ValueError):  # an intact chunk of another array
            raise unreadable(self.folder, self.key(index), "damaged") from None

    def read(self, index: Index) -> Array:
        """Return the whole chunk at `index`, read-only, or raise `Unreadable`."""
        return self.decode(index, self.folder.get(self.key(index)))

    def write(self, index: Index, values: Array) -> None:
        """Write `values`, which are as for `encode`, as the chunk at `index`."""
        self.folder.put(self.key(index), self.encode(values))

    def holds(self, index: Index) -> bool:
        """Return whether the chunk at `index` is there and is intact."""
        return is_intact(self.folder, self.key(index))

    def write_if_missing(self, index: Index, values: Array) -> None:
        """Write `values` as the chunk at `index`, unless an intact chunk is there."""
        if not self.holds(index):
            self.write(index, values)
