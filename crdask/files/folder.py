"""A folder of files, local or on S3, in which a file appears whole or not at all."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import IO

PARTIAL = ".partial"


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
        names = self.children()
        return [
            n for n in names if n not in own and not n.startswith(".") and not n.endswith(PARTIAL)
        ]
