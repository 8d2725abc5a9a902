"""A folder on S3."""

import io
import socket
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import IO, Any

from crdask.errors import RunError
from crdask.files.folder import Folder
from crdask.files.locks import lease
from crdask.files.s3 import cause_of, objects_below

RANGE_BYTES = 2**24  # a read that breaks late in its course starts again


class BucketFolder(Folder):
    """A folder on S3: the objects whose names begin with one prefix."""

    @contextmanager
    def _client(self, upload_bytes: int = 0) -> Iterator[Any]:
        """Yield obstore's client for this folder, and turn its errors into a RunError."""
        store = objects_below(self.location, upload_bytes)
        from obstore.exceptions import BaseError

        try:
            yield store
        except (BaseError, OSError) as error:
            host = socket.gethostname()
            cause = cause_of(error, self.location)
            raise RunError(f"cannot use {self} from {host}: {cause}") from error

    def get(self, key: str) -> bytes | None:
        """Download a whole object. See `Folder.get`."""
        with self._client() as store, suppress(FileNotFoundError):
            return bytes(store.get(key).bytes())
        return None

    def open(self, key: str) -> IO[bytes]:
        """Open an object that is downloaded by ranges as it is read. See `Folder.open`."""
        return io.BufferedReader(_RangeReader(self, key), buffer_size=2**16)

    def is_file(self, key: str) -> bool:
        """Return whether `key` names an object."""
        with self._client() as store, suppress(FileNotFoundError):
            return bool(key and store.head(key))
        return False

    def put(self, key: str, content: bytes | Iterable[bytes]) -> None:
        """Upload an object, gathering pieces in a temporary file first. See `Folder.put`."""
        if isinstance(content, bytes):
            with self._client(len(content)) as store:
                store.put(key, content)
            return
        # Making a piece may read from S3, which obstore cannot do during its own call.
        with tempfile.TemporaryFile() as spool:
            with self._client():
                spool.writelines(content)
            with self._client(spool.tell()) as store:
                spool.seek(0)
                store.put(key, spool)

    def put_new(self, key: str, content: bytes) -> None:
        """Upload an object with a conditional write. See `Folder.put_new`."""
        with self._client() as store:
            from obstore.exceptions import AlreadyExistsError

            with suppress(AlreadyExistsError):
                store.put(key, content, mode="create")

    def delete(self, key: str) -> None:
        """Delete the object `key`, if it exists."""
        with self._client() as store, suppress(FileNotFoundError):
            store.delete(key)

    def children(self, under: str = "") -> list[str]:
        """List the objects and prefixes one level down. See `Folder.children`."""
        with self._client() as store:
            listing = store.list_with_delimiter(under or None)
        files = [entry["path"] for entry in listing["objects"] if entry["path"] != under]
        paths = [*listing["common_prefixes"], *files]
        names = [path.rpartition("/")[2] for path in paths]
        return sorted(name for name in names if name)

    def sizes(self, under: str = "") -> dict[str, int]:
        """List the objects at any depth, without the markers of folders. See `Folder.sizes`."""
        with self._client() as store:
            entries = store.list(under or None).collect()
        sizes = {entry["path"]: entry["size"] for entry in entries}
        # A console marks a folder with an empty object, whose final slash obstore drops.
        folders = {path.rpartition("/")[0] for path in sizes}
        return {
            path.removeprefix(under).lstrip("/"): size
            for path, size in sizes.items()
            if size or (path not in folders and self.is_file(path))
        }

    def locked(self) -> AbstractContextManager[None]:
        """Return a lease on this folder. See `Folder.locked`."""
        return lease(self)


class _RangeReader(io.RawIOBase):
    """An object as a Python file; obstore's own reader lacks `readinto`, which h5py calls."""

    def __init__(self, folder: BucketFolder, key: str) -> None:
        self._folder = folder
        self._key = key
        self._position = 0
        with folder._client() as store:
            self._size: int = store.head(key)["size"]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        self._position = origins[whence] + offset
        return self._position

    def readinto(self, buffer: Any, /) -> int:
        fetched = self._fetch(len(buffer))
        buffer[: len(fetched)] = fetched
        return len(fetched)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self._fetch(self._size), b""))

    def _fetch(self, size: int) -> bytes:
        """Download up to `size` bytes from the current position, and move past them."""
        start = self._position
        end = min(start + min(size, RANGE_BYTES), self._size)
        if start >= end:
            return b""
        self._position = end
        with self._folder._client() as store:
            return bytes(store.get_range(self._key, start=start, end=end))
