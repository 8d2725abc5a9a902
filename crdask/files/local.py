"""A folder on a disk.

Writes are not synced. After a power cut the last blocks may be damaged, which their checksums show.
A killed writer may leave a file that ends in `.partial`, which nothing reads.
"""

import errno
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, TypeVar

from crdask.errors import InputError, RunError
from crdask.files.folder import PARTIAL, Folder
from crdask.files.locks import LEASE, lease, system_lock

R = TypeVar("R")

# Windows refuses to replace or delete a file that anyone has open, with one of these codes.
_IN_USE = (5, 32, 33)
IN_USE_WAITS = (0.01, 0.03, 0.1, 0.3, 1.0)  # seconds
_CAUSES = {
    errno.ENOSPC: "the disk is full",
    errno.EDQUOT: "the disk quota is used up",
    errno.EROFS: "the folder is read-only",
    errno.EACCES: "the folder is read-only for this user",
    errno.EPERM: "the folder is read-only for this user",
}


def _is_in_use(error: OSError) -> bool:
    return getattr(error, "winerror", None) in _IN_USE


def _retry_while_in_use(action: Callable[[], R]) -> R:
    """Do `action`, waiting a moment if a worker or a virus scanner has its file open."""
    for seconds in IN_USE_WAITS:
        try:
            return action()
        except OSError as error:
            if not _is_in_use(error):
                raise
        time.sleep(seconds)
    return action()


@contextmanager
def _writing(target: object) -> Iterator[None]:
    """Turn an OSError into a RunError that says why `target` cannot be written."""
    try:
        yield
    except OSError as error:
        cause = _CAUSES.get(error.errno or 0, error.strerror or str(error))
        if _is_in_use(error):
            cause = "it is read-only, or open in another program such as Excel; close it there"
        raise RunError(f"cannot write {target}: {cause}") from error


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Turn an OSError into a RunError that says why `path` cannot be read."""
    try:
        yield
    except OSError as error:
        raise RunError(f"cannot read {path}: {error.strerror}") from error


@contextmanager
def _draft_file(path: Path, content: bytes | Iterable[bytes]) -> Iterator[Path]:
    """Yield a new file beside `path` that holds the content; remove it unless it was renamed."""
    draft = path.with_name(f"{path.name}.{uuid.uuid4().hex[:12]}{PARTIAL}")
    with _writing(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.writelines([content] if isinstance(content, bytes) else content)
            yield draft
        finally:
            with suppress(OSError):
                draft.unlink()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _walk(folder: Path, ancestors: tuple[Path, ...]) -> Iterator[str]:
    """Yield the relative path of every file below the folder.

    Links are followed, as data sets are often assembled from them, but not round a loop.
    """
    real = folder.resolve()
    if real in ancestors:
        return
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir():
                below = _walk(folder / entry.name, (*ancestors, real))
                yield from (f"{entry.name}/{key}" for key in below)
            else:
                yield entry.name


class LocalFolder(Folder):
    """A folder on a local disk or on a mounted file system."""

    def is_within(self, other: Folder) -> bool:
        """Return whether this is the folder `other`, or lies at any depth inside it.

        The disk is asked too, since a Mac's takes `Model` and `model` for one folder.
        """
        path = Path(self.location)
        for ancestor in (path, *path.parents):
            with suppress(OSError):
                if ancestor.samefile(other.location):
                    return True
        return super().is_within(other)

    def get(self, key: str) -> bytes | None:
        """Read a whole file. See `Folder.get`."""
        path = Path(self.location, key)
        with _reading(path), suppress(FileNotFoundError, NotADirectoryError):
            return path.read_bytes()
        return None

    def open(self, key: str) -> IO[bytes]:
        """Open a file for binary reading. See `Folder.open`."""
        path = Path(self.location, key)
        with _reading(path):
            return path.open("rb")

    def is_file(self, key: str) -> bool:
        """Return whether `key` names a file, or a link to one."""
        path = Path(self.location, key)
        with _reading(path):
            return path.is_file()

    def put(self, key: str, content: bytes | Iterable[bytes]) -> None:
        """Write a draft, and rename it over the file. See `Folder.put`."""
        path = Path(self.location, key)
        with _draft_file(path, content) as draft:
            _retry_while_in_use(lambda: draft.replace(path))

    def put_new(self, key: str, content: bytes) -> None:
        """Write a draft, and link the file's name to it if that is free. See `Folder.put_new`."""
        path = Path(self.location, key)
        if path.exists():
            return
        with _draft_file(path, content) as draft:
            try:
                path.hardlink_to(draft)
            except OSError:  # a rival came first, or the file system has no hard links
                if not path.exists():
                    _retry_while_in_use(lambda: draft.replace(path))

    def delete(self, key: str) -> None:
        """Delete the file `key`, if it exists, and its folder if that is left empty."""
        path = Path(self.location, key)
        with _writing(path):
            _retry_while_in_use(lambda: path.unlink(missing_ok=True))
        if not key.startswith(LEASE):  # as on S3, a folder goes with its last file
            _remove_if_empty(path.parent)

    def children(self, under: str = "") -> list[str]:
        """List one directory; a missing one is empty. See `Folder.children`."""
        path = Path(self.location, under)
        with _reading(path):
            if path.is_file():
                raise InputError(f"{path} is a file, not a folder")
            return sorted(child.name for child in path.iterdir()) if path.is_dir() else []

    def keys(self, under: str = "") -> list[str]:
        """List the files without asking for their sizes. See `Folder.keys`."""
        path = Path(self.location, under)
        with _reading(path):
            return list(_walk(path, ()))

    def sizes(self, under: str = "") -> dict[str, int]:
        """List the files with their sizes, skipping any that vanish. See `Folder.sizes`."""
        root = Path(self.location, under)
        sizes = {}
        for key in self.keys(under):
            with suppress(FileNotFoundError):
                sizes[key] = (root / key).stat().st_size
        return sizes

    def free_bytes(self) -> int:
        """Return the free bytes of the disk on which this folder is, or would be made."""
        path = Path(self.location)
        nearest = next(ancestor for ancestor in (path, *path.parents) if ancestor.exists())
        return shutil.disk_usage(nearest).free

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold both the system's lock and a lease. See `Folder.locked`.

        The lease is needed even on a local disk, which other nodes may have mounted.
        """
        path = Path(self.location)
        scope = None
        with ExitStack() as stack:
            with _writing(self), suppress(FileExistsError):
                path.mkdir(parents=True)
                stack.callback(_remove_if_empty, path)
            with suppress(ImportError, OSError):  # Windows and some file systems lock no folders
                scope = stack.enter_context(system_lock(self))
            stack.enter_context(lease(self, scope))
            yield
