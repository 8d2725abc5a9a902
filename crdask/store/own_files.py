"""A file among the user's own, which is replaced only if it is still what crdask wrote."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from crdask.errors import InputError
from crdask.files import Folder


@dataclass(frozen=True)
class OutputFile:
    """The proof is a hidden file beside it, with the SHA-256 of what was written."""

    folder: Folder
    name: str
    overwrite: bool = False

    @property
    def _proof(self) -> str:
        return f".{self.name}.crdask"

    def check(self) -> list[str]:
        """Refuse a file that would be lost. Returns its hash, if it is one that crdask wrote."""
        if not self.folder.is_file(self.name):
            return []
        with self.folder.open(self.name) as stream:
            found = hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
        if found.encode() in (self.folder.get(self._proof) or b"").split():
            return [found]
        if not self.overwrite and found != hashlib.sha256().hexdigest():
            raise InputError(
                f"{self.folder}/{self.name} exists, and is not known to be as crdask wrote it; "
                "use another --out, or replace it with --overwrite"
            )
        return []

    def write(self, pieces: Iterable[bytes]) -> None:
        self.folder.put(self.name, self._proven(pieces))

    def _proven(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        """The proof is written first and covers both files, so a kill leaves neither unproven."""
        written = hashlib.sha256()
        for piece in pieces:
            written.update(piece)
            yield piece
        self.folder.put(self._proof, "\n".join([*self.check(), written.hexdigest()]).encode())
