"""Inputs on S3."""

import io
from typing import IO, TYPE_CHECKING, Any

from crdask.files.buckets import objects_below

if TYPE_CHECKING:
    from obstore.store import S3Store


def is_file(url: str) -> bool:
    bucket, key = _locate(url)
    try:
        return bool(key and bucket.head(key))
    except FileNotFoundError:
        return False


def is_folder(url: str) -> bool:
    below = objects_below(url).list_with_delimiter()
    return bool(below["common_prefixes"] or any(entry["path"] for entry in below["objects"]))


def contents(url: str) -> list[str]:
    return [entry["path"] for page in objects_below(url).list() for entry in page]


def open_file(url: str) -> IO[bytes]:
    return io.BufferedReader(_Ranges(*_locate(url)), buffer_size=2**16)


def is_fault(error: Exception) -> bool:
    """Whether the service or the connection raised this, and not the file's content."""
    return type(error).__module__.startswith("obstore")


def _locate(url: str) -> tuple["S3Store", str]:
    bucket, _, key = url.removeprefix("s3://").partition("/")
    return objects_below(f"s3://{bucket}"), key


class _Ranges(io.RawIOBase):
    """An object as a Python file; obstore's own reader lacks `readinto`, which h5py calls."""

    def __init__(self, bucket: "S3Store", key: str) -> None:
        self._bucket, self._key = bucket, key
        self._size = bucket.head(key)["size"]
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any, /) -> int:
        fetched = self._fetch(len(buffer))
        buffer[: len(fetched)] = fetched
        return len(fetched)

    def readall(self) -> bytes:
        return self._fetch(self._size)

    def _fetch(self, size: int) -> bytes:
        start, end = self._position, min(self._position + size, self._size)
        if start >= end:
            return b""
        self._position = end
        return bytes(self._bucket.get_range(self._key, start=start, end=end))
