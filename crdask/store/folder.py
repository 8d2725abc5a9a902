"""A folder of files, local or on S3, in which a file appears whole or not at all."""

import errno
import os
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from crdask.errors import InputError, RunError

LOCK = ".lock"
PARTIAL = ".partial"

_CAUSES = {
    errno.ENOSPC: "the disk is full",
    errno.EDQUOT: "the disk quota is used up",
    errno.EROFS: "the folder is read-only",
    errno.EACCES: "the folder is read-only for this user",
    errno.EPERM: "the folder is read-only for this user",
}


@dataclass(frozen=True)
class Folder(ABC):
    """Keys are relative paths with forward slashes. A folder pickles as its absolute location."""

    location: str

    def __str__(self) -> str:
        return self.location

    def __truediv__(self, name: str) -> "Folder":
        return type(self)(f"{self.location}/{name}")

    @abstractmethod
    def get(self, key: str) -> bytes | None:
        """The file's content, or None if there is no such file."""

    @abstractmethod
    def put(self, key: str, content: bytes) -> None: ...

    @abstractmethod
    def put_new(self, key: str, content: bytes) -> None:
        """Write the file unless it exists, so that of two racing writers one wins."""

    @abstractmethod
    def delete(self, key: str) -> None: ...

    @abstractmethod
    def children(self, under: str = "") -> list[str]:
        """The names of the files and folders directly inside."""

    @abstractmethod
    def sizes(self, under: str = "") -> dict[str, int]:
        """Every file at any depth, by its path from `under`, with its size."""

    @abstractmethod
    def zarr_store(self) -> Any:
        """What Zarr and xarray open this folder by."""

    def free_bytes(self) -> int | None:
        return None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep a second driver out, where the folder can. Where it cannot, both end right."""
        yield

    def holds_others_files(self, own: tuple[str, ...] = ()) -> list[str]:
        """The names inside, apart from `own`, hidden files and what a killed writer left."""
        names = self.children()
        return [
            n for n in names if n not in own and not n.startswith(".") and not n.endswith(PARTIAL)
        ]


@contextmanager
def writing(place: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = _CAUSES.get(error.errno or 0, error.strerror or str(error))
        raise RunError(f"cannot write {place}: {cause}") from error


@contextmanager
def replacing(path: Path, overwrite: bool = True) -> Iterator[Path]:
    """A scratch path whose content takes the place of `path` if nothing goes wrong."""
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex[:12]}{PARTIAL}")
    with writing(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            if overwrite or not path.exists():
                partial.replace(path)
        finally:
            with suppress(OSError):
                partial.unlink()


class LocalFolder(Folder):
    def get(self, key: str) -> bytes | None:
        try:
            return Path(self.location, key).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise RunError(f"cannot read {self}/{key}: {error.strerror}") from error

    def put(self, key: str, content: bytes) -> None:
        with replacing(Path(self.location, key)) as partial:
            partial.write_bytes(content)

    def put_new(self, key: str, content: bytes) -> None:
        with replacing(Path(self.location, key), overwrite=False) as partial:
            partial.write_bytes(content)

    def delete(self, key: str) -> None:
        path = Path(self.location, key)
        with writing(path):
            path.unlink(missing_ok=True)
        with suppress(OSError):  # as on S3, a folder goes with its last file
            path.parent.rmdir()

    def children(self, under: str = "") -> list[str]:
        path = Path(self.location, under)
        if path.is_file():
            raise InputError(f"{path} is a file, not a folder")
        return sorted(child.name for child in path.iterdir()) if path.is_dir() else []

    def sizes(self, under: str = "") -> dict[str, int]:
        root, found = Path(self.location, under), {}
        for parent, _, names in os.walk(root):
            prefix = "".join(f"{part}/" for part in Path(parent).relative_to(root).parts)
            for name in names:
                with suppress(FileNotFoundError):
                    found[prefix + name] = Path(parent, name).stat().st_size
        return found

    def zarr_store(self) -> str:
        return self.location

    def free_bytes(self) -> int:
        path = Path(self.location)
        return shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists())).free

    @contextmanager
    def locked(self) -> Iterator[None]:
        import filelock

        lock = filelock.FileLock(Path(self.location, LOCK), timeout=2)
        with writing(self):
            Path(self.location).mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except filelock.Timeout:
                raise InputError(f"another job is at work in {self}; wait for it to end") from None
            except NotImplementedError:  # a file system without locks
                pass
        try:
            yield
        finally:
            lock.release()


@lru_cache(maxsize=64)
def _bucket(location: str, environment: tuple[tuple[str, str], ...]) -> Any:
    """A connection, made anew when the AWS_* settings that obstore reads have changed."""
    try:
        from obstore.store import S3Store
    except ImportError:
        raise InputError(f"{location} needs obstore: install crdask with its [s3] extra") from None
    patience: Any = {"max_retries": 6, "retry_timeout": timedelta(seconds=30)}
    return S3Store.from_url(location, retry_config=patience)


class BucketFolder(Folder):
    def _store(self) -> Any:
        settings = sorted(item for item in os.environ.items() if item[0].startswith("AWS_"))
        return _bucket(self.location, tuple(settings))

    @contextmanager
    def _reaching(self) -> Iterator[Any]:
        store = self._store()
        from obstore.exceptions import BaseError

        try:
            yield store
        except (BaseError, OSError) as error:
            raise RunError(f"cannot use {self}: {str(error).splitlines()[0]}") from error

    def get(self, key: str) -> bytes | None:
        with self._reaching() as store, suppress(FileNotFoundError):
            return bytes(store.get(key).bytes())
        return None

    def put(self, key: str, content: bytes) -> None:
        with self._reaching() as store:
            store.put(key, content)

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

    def zarr_store(self) -> Any:
        from zarr.storage import ObjectStore

        return ObjectStore(self._store())


def open_folder(location: str | os.PathLike[str]) -> Folder:
    text = os.fspath(location)
    scheme = urlsplit(text).scheme if "://" in text else ""
    if scheme == "s3":
        return BucketFolder(text.rstrip("/"))
    if scheme not in ("", "file"):
        raise InputError(f"{text}: a folder is a local path or an s3:// URL")
    path = url2pathname(urlsplit(text).path) if scheme else text
    return LocalFolder(str(Path(path).expanduser().resolve()))
