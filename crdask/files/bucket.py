"""A folder on S3, through obstore, which takes its keys and endpoint from AWS_* variables."""

import io
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from datetime import timedelta
from functools import lru_cache
from typing import IO, TYPE_CHECKING, Any

from crdask.errors import InputError, RunError
from crdask.files.folder import Folder
from crdask.files.locks import lease

if TYPE_CHECKING:
    from obstore.store import S3Store

RANGE_BYTES = 2**24  # obstore's time-out covers a whole request, however large


def objects_below(url: str) -> "S3Store":
    settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    return _connect(url, settings)


@lru_cache(maxsize=64)
def _connect(url: str, _settings: frozenset[tuple[str, str]]) -> "S3Store":
    """Cached, as a client is slow to build; new settings get a new one."""
    try:
        from obstore.store import S3Store
    except ImportError:
        raise InputError(f"{url} needs crdask's s3 extra; run `pip install obstore`") from None
    # Not `from_url`, to which a # or a % in a folder's name is syntax.
    bucket, _, prefix = url.removeprefix("s3://").partition("/")
    return S3Store(
        bucket,
        prefix=prefix or None,
        retry_config={"max_retries": 6, "retry_timeout": timedelta(seconds=30)},
    )


class BucketFolder(Folder):
    @contextmanager
    def _reaching(self) -> Iterator[Any]:
        store = objects_below(self.location)
        from obstore.exceptions import BaseError

        try:
            yield store
        except (BaseError, OSError) as error:
            raise RunError(f"cannot use {self}: {str(error).splitlines()[0]}") from error

    def get(self, key: str) -> bytes | None:
        with self._reaching() as store, suppress(FileNotFoundError):
            return bytes(store.get(key).bytes())
        return None

    def open(self, key: str) -> IO[bytes]:
        return io.BufferedReader(_Ranges(self, key), buffer_size=2**16)

    def is_file(self, key: str) -> bool:
        with self._reaching() as store, suppress(FileNotFoundError):
            return bool(key and store.head(key))
        return False

    def put(self, key: str, content: bytes | Iterable[bytes]) -> None:
        with self._reaching() as store, ExitStack() as held:
            if isinstance(content, bytes):
                store.put(key, content)
                return
            # Making a piece may read from S3, which obstore cannot do during its own call.
            spool = held.enter_context(tempfile.TemporaryFile())
            spool.writelines(content)
            spool.seek(0)
            store.put(key, spool)

    def put_new(self, key: str, content: bytes) -> None:
        with self._reaching() as store:
            from obstore.exceptions import AlreadyExistsError

            with suppress(AlreadyExistsError):
                store.put(key, content, mode="create")

    def delete(self, key: str) -> None:
        with self._reaching() as store, suppress(FileNotFoundError):
            store.delete(key)

    def children(self, under: str = "") -> list[str]:
        with self._reaching() as store:
            listing = store.list_with_delimiter(under or None)
        paths = [*listing["common_prefixes"], *(entry["path"] for entry in listing["objects"])]
        return sorted(filter(None, (path.rpartition("/")[2] for path in paths)))

    def sizes(self, under: str = "") -> dict[str, int]:
        with self._reaching() as store:
            entries = store.list(under or None).collect()
        return {entry["path"].removeprefix(under).lstrip("/"): entry["size"] for entry in entries}

    def locked(self) -> AbstractContextManager[None]:
        return lease(self)


class _Ranges(io.RawIOBase):
    """An object as a Python file; obstore's own reader lacks `readinto`, which h5py calls."""

    def __init__(self, folder: BucketFolder, key: str) -> None:
        self._folder, self._key, self._position = folder, key, 0
        with folder._reaching() as store:
            self._size: int = store.head(key)["size"]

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
        return b"".join(iter(lambda: self._fetch(self._size), b""))

    def _fetch(self, size: int) -> bytes:
        start, end = self._position, min(self._position + min(size, RANGE_BYTES), self._size)
        if start >= end:
            return b""
        self._position = end
        with self._folder._reaching() as store:
            return bytes(store.get_range(self._key, start=start, end=end))
