"""A folder of files, local or on S3, in which a file appears whole or not at all."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import PurePath
from typing import IO

from crdask.files.paths import is_hidden_name, joined, parent_of, path_type

PARTIAL = ".partial"


@dataclass(frozen=True)
class Folder(ABC):
    """A folder of files, which are named by keys: relative paths with forward slashes.

    Attributes
    ----------
    location
        An absolute local path or an s3:// URL. A folder pickles as this alone.
    """

    location: str

    def __str__(self) -> str:
        return self.location

    def __truediv__(self, key: str) -> "Folder":
        return type(self)(joined(self.location, key, path_type(self.location)))

    @property
    def parent(self) -> "Folder":
        """The folder that holds this one."""
        return type(self)(parent_of(self.location, path_type(self.location)))

    @property
    def name(self) -> str:
        """The last step of the location."""
        return self._path.name

    @property
    def _path(self) -> PurePath:
        return path_type(self.location)(self.location)

    def is_within(self, other: "Folder") -> bool:
        """Return whether this is the folder `other`, or lies at any depth inside it."""
        return self._path.is_relative_to(other._path)

    @abstractmethod
    def get(self, key: str) -> bytes | None:
        """Return the content of the file `key`, or None if there is no such file."""

    @abstractmethod
    def open(self, key: str) -> IO[bytes]:
        """Open the existing file `key`, to read and seek in it without holding it whole."""

    @abstractmethod
    def is_file(self, key: str) -> bool:
        """Return whether `key` names a file."""

    @abstractmethod
    def put(self, key: str, content: bytes | Iterable[bytes]) -> None:
        """Write `content` to the file `key`, which appears whole or not at all.

        An existing file is replaced. Content that comes in pieces is never held whole.
        """

    @abstractmethod
    def put_new(self, key: str, content: bytes) -> None:
        """Write `content` to the file `key` unless it exists, so that of two writers one wins."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Delete the file `key`, if it exists."""

    @abstractmethod
    def children(self, under: str = "") -> list[str]:
        """Return the sorted names of the files and folders directly in the subfolder `under`."""

    @abstractmethod
    def sizes(self, under: str = "") -> dict[str, int]:
        """Return the size in bytes of every file at any depth, by its path from `under`."""

    @abstractmethod
    def locked(self) -> AbstractContextManager[None]:
        """Return a context manager that keeps a second driver out of this folder."""

    def keys(self, under: str = "") -> list[str]:
        """Return the path from `under` of every file at any depth below it."""
        return list(self.sizes(under))

    def free_bytes(self) -> int | None:
        """Return the free space in bytes, or None if the storage has no known limit."""
        return None

    def holds_others_files(self, own: tuple[str, ...] = ()) -> list[str]:
        """Return the names in this folder that are not among `own`.

        Hidden files, and the drafts that a killed writer left, are not counted.
        """
        return [
            name
            for name in self.children()
            if name not in own and not is_hidden_name(name) and not name.endswith(PARTIAL)
        ]
