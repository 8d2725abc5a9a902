"""A text for each sample, such as its ID, as a Zarr array that is read a page at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xxhash
from numcodecs import CRC32C, VLenUTF8, Zstd

from crdask.arrays import Ints, Texts, batches
from crdask.files import Folder
from crdask.store.chunks import METADATA, array_files, by_page, unreadable

PAGE_ROWS = 2**14

_TEXT, _ZSTD, _CHECKSUM = VLenUTF8(), Zstd(level=1), CRC32C(location="end")


@dataclass(frozen=True)
class StoredTexts:
    folder: Folder
    path: str
    n_rows: int

    @property
    def _page_rows(self) -> int:
        return min(self.n_rows, PAGE_ROWS)

    def chunk_keys(self) -> list[str]:
        return [f"{self.path}/c.{page}" for page in range(-(-self.n_rows // self._page_rows))]

    def save(self, texts: Texts, dimension: str) -> str:
        """Write the files that do not say so already. Returns a hash of them all."""
        whole = xxhash.xxh3_64()
        for key, content in self._files(texts, dimension):
            whole.update(content)
            if self.folder.get(key) != content:
                self.folder.put(key, content)
        return whole.hexdigest()

    def _files(self, texts: Texts, dimension: str) -> Iterator[tuple[str, bytes]]:
        from zarr.codecs import Crc32cCodec, ZstdCodec

        metadata = array_files(
            shape=(self.n_rows,),
            dimension_names=[dimension],
            chunks=(self._page_rows,),
            dtype=str,
            compressors=[ZstdCodec(level=1), Crc32cCodec()],
            chunk_key_encoding={"name": "default", "separator": "."},
        )
        yield f"{self.path}/{METADATA}", metadata[METADATA]
        for key, rows in zip(self.chunk_keys(), batches(self.n_rows, PAGE_ROWS), strict=True):
            page = np.full(self._page_rows, "", dtype=object)
            # A file's name may hold bytes that are no text, and Zarr's strings are UTF-8.
            page[: rows.stop - rows.start] = [
                text.encode(errors="backslashreplace").decode() for text in texts[rows].tolist()
            ]
            yield key, bytes(_CHECKSUM.encode(_ZSTD.encode(_TEXT.encode(page))))

    def take(self, rows: Ints) -> Texts:
        """Those of these ascending rows."""
        pages = by_page(rows, self._page_rows)
        return np.array([text for page, lines in pages for text in self._page(page)[lines]], str)

    def _page(self, page: int) -> Texts:
        key = f"{self.path}/c.{page}"
        if not (stored := self.folder.get(key)):
            raise unreadable(self.folder, key, "missing")
        try:
            return np.asarray(_TEXT.decode(_ZSTD.decode(_CHECKSUM.decode(stored))))
        except (RuntimeError, ValueError):
            raise unreadable(self.folder, key, "damaged") from None
