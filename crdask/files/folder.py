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
    """Keys are relative paths with forward slashes. A folder pickles as its absolute location."""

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
        """The file's content, or None if there is no such file."""

    @abstractmethod
    def open(self, key: str) -> IO[bytes]:
        """A file that exists, to read and seek in without holding it whole."""

    @abstractmethod
    def is_file(self, key: str) -> bool: ...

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

    @abstractmethod
    def locked(self) -> AbstractContextManager[None]:
        """Keep a second driver out."""

    def keys(self, under: str = "") -> list[str]:
        """Every file at any depth, by its path from `under`."""
        return list(self.sizes(under))

    def free_bytes(self) -> int | None:
        return None

    def holds_others_files(self, own: tuple[str, ...] = ()) -> list[str]:
        """The names inside, apart from `own`, hidden files and what a killed writer left."""
        return [
            name
            for name in self.children()
            if name not in own and not is_hidden_name(name) and not name.endswith(PARTIAL)
        ]
