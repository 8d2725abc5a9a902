"""A folder of files, local or on S3, in which a file appears whole or not at all."""

import errno
import os
import shutil
import tempfile
import threading
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from crdask.errors import InputError, RunError
from crdask.files.buckets import objects_below

LEASE = ".lease"
PARTIAL = ".partial"
RENEW_SECONDS = 1
EXPIRE_SECONDS = 6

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
    def beginning(self, key: str) -> bytes:
        """The first bytes of a file that exists: at least a hundred, if it has them."""

    @abstractmethod
    def put(self, key: str, content: bytes | Iterable[bytes]) -> None:
        """Content that comes in pieces is never held whole."""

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

    def free_bytes(self) -> int | None:
        return None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep a second driver out, by a lease: a file that its holder keeps changing.

        No clocks are compared. Should a stalled holder lose its lease, both write the same blocks.
        """
        self._take_lease()
        ended = threading.Event()
        renewing = threading.Thread(target=self._renew_lease, args=(ended,), daemon=True)
        renewing.start()
        try:
            yield
        finally:
            ended.set()
            renewing.join()
            with suppress(RunError):
                self.delete(LEASE)

    def _take_lease(self) -> None:
        ours, deadline = uuid.uuid4().bytes, time.monotonic() + EXPIRE_SECONDS
        self.put_new(LEASE, ours)
        first = self.get(LEASE)
        while first != ours and time.monotonic() < deadline:
            time.sleep(RENEW_SECONDS / 4)
            self.put_new(LEASE, ours)
            if (now := self.get(LEASE)) == ours:
                return
            if now not in (first, None):
                raise self._occupied()
        if first != ours:
            self.put(LEASE, ours)

    def _renew_lease(self, ended: threading.Event) -> None:
        while not ended.wait(RENEW_SECONDS):
            with suppress(RunError):  # the job's own writes will name the cause
                self.put(LEASE, uuid.uuid4().bytes)

    def _occupied(self) -> InputError:
        return InputError(f"another job is at work in {self}; wait for it to end")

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
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(f"cannot read {path}: {error.strerror}") from error


@contextmanager
def _drafted(path: Path, content: bytes | Iterable[bytes]) -> Iterator[Path]:
    """The content in a file beside `path`, which is removed unless it has been renamed."""
    draft = path.with_name(f"{path.name}.{uuid.uuid4().hex[:12]}{PARTIAL}")
    with writing(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.writelines([content] if isinstance(content, bytes) else content)
            yield draft
        finally:
            with suppress(OSError):
                draft.unlink()


class LocalFolder(Folder):
    def get(self, key: str) -> bytes | None:
        path = Path(self.location, key)
        with _reading(path), suppress(FileNotFoundError, NotADirectoryError):
            return path.read_bytes()
        return None

    def beginning(self, key: str) -> bytes:
        path = Path(self.location, key)
        with _reading(path), path.open("rb") as file:
            return file.read(100)

    def put(self, key: str, content: bytes | Iterable[bytes]) -> None:
        path = Path(self.location, key)
        with _drafted(path, content) as draft:
            draft.replace(path)

    def put_new(self, key: str, content: bytes) -> None:
        path = Path(self.location, key)
        if path.exists():
            return
        with _drafted(path, content) as draft:
            try:
                path.hardlink_to(draft)
            except OSError:  # a rival came first, or the file system has no hard links
                if not path.exists():
                    draft.replace(path)

    def delete(self, key: str) -> None:
        path = Path(self.location, key)
        with writing(path):
            path.unlink(missing_ok=True)
        with suppress(OSError):  # as on S3, a folder goes with its last file
            path.parent.rmdir()

    def children(self, under: str = "") -> list[str]:
        path = Path(self.location, under)
        with _reading(path):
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

    def free_bytes(self) -> int:
        path = Path(self.location)
        return shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists())).free

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system's own lock ends with its holder, so after a kill nothing has to expire."""
        with writing(self):
            Path(self.location).mkdir(parents=True, exist_ok=True)
        with ExitStack() as held:
            try:
                self._take_lock(held)
            except (ImportError, OSError):  # Windows and NFS lock no folders
                held.enter_context(super().locked())
            yield

    def _take_lock(self, held: ExitStack) -> None:
        import fcntl

        descriptor = os.open(self.location, os.O_RDONLY)
        held.callback(os.close, descriptor)
        for _ in range(8):  # a job that has just been killed may take a moment to let go
            with suppress(BlockingIOError):
                return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            time.sleep(0.25)
        raise self._occupied()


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

    def beginning(self, key: str) -> bytes:
        with self._reaching() as store:
            return bytes(next(iter(store.get(key).stream(100)), b""))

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


def open_folder(location: str | os.PathLike[str]) -> Folder:
    text = os.fspath(location)
    scheme = urlsplit(text).scheme if "://" in text else ""
    if scheme == "s3":
        return BucketFolder(text.rstrip("/"))
    if scheme not in ("", "file"):
        raise InputError(f"{text}: a folder is a local path or an s3:// URL")
    path = url2pathname(urlsplit(text).path) if scheme else text
    return LocalFolder(str(Path(path).expanduser().resolve()))
