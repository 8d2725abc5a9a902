"""Telling the files that crdask wrote from the user's work, so that no work is ever replaced.

A file is crdask's own while it has a hash that crdask recorded for its name. The hashes are kept in
a hidden **journal**. A new hash enters the journal before its file is written, and the old hash
leaves only afterwards, so a job that is killed at any moment leaves no file unaccounted for.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import xxhash

from crdask.errors import InputError
from crdask.files import Folder
from crdask.files.paths import stays_inside
from crdask.store import migrations
from crdask.store.records import SEAL, matches_seal, sealed

JOURNAL = ".crdask-files"
_SHA256_LENGTH = 2 * hashlib.sha256().digest_size


def content_hash(content: bytes) -> str:
    """Return the hash by which a journal knows a file with this `content`."""
    return xxhash.xxh3_64_hexdigest(content)


def with_seal(record: Mapping[str, Any]) -> bytes:
    """Return `record` as JSON with its own hash, for a file that lists other files' hashes."""
    plain = json.loads(json.dumps(record))
    return json.dumps(sealed(plain), indent=1, ensure_ascii=False).encode()


def is_edited(content: bytes) -> bool:
    """Return whether the JSON `content` has changed since it was sealed; False with no seal."""
    record = json.loads(content)
    return record.get(SEAL) is not None and not matches_seal(record)


def would_lose(what: str) -> InputError:
    """Return the refusal to replace something. `what` names it, and says what is amiss."""
    return InputError(f"{what}; move it or use another --out, or replace it with --overwrite")


@dataclass
class OwnFiles:
    """The files that one kind of job writes in a folder.

    The journal is read once, so make a new instance for each look at the folder.

    Attributes
    ----------
    folder
        Where the files and the journal are.
    overwrite
        Whether the user allows any of the files to be replaced.
    listed
        More hashes of crdask's files, by name, from a `summary.json` or a `model.json`.
    journal
        The journal's name in the folder.
    """

    folder: Folder
    overwrite: bool = False
    listed: Mapping[str, str] = field(default_factory=dict)
    journal: str = JOURNAL

    @classmethod
    def beside(cls, folder: Folder, name: str, overwrite: bool) -> "OwnFiles":
        """Return the files of one output that lies among the user's own files.

        The output has a journal to itself, so that several jobs can share the folder.

        Parameters
        ----------
        folder, name
            Where the output is.
        overwrite
            Whether the user allows it to be replaced.
        """
        journal = f".{name}.crdask"
        own_files = cls(folder, overwrite, journal=journal)
        if hashes := migrations.hashes_in_plain_journal(folder.get(journal) or b""):
            own_files.hashes[name] = hashes
        return own_files

    @cached_property
    def hashes(self) -> dict[str, set[str]]:
        """The hash of each content that crdask may have left in a file, by the file's name."""
        try:
            stored = json.loads(self.folder.get(self.journal) or b"{}")
            by_name = {name: set(map(str, hashes)) for name, hashes in stored.items()}
        except (ValueError, TypeError, AttributeError):  # a damaged journal proves nothing
            by_name = {}
        for name, listed_hash in self.listed.items():
            by_name.setdefault(name, set()).add(listed_hash)
        return {name: hashes for name, hashes in by_name.items() if stays_inside(name)}

    def has_hash(self, name: str, wanted: str) -> bool:
        """Return whether the file `name` is there, with the `wanted` XXH3 or SHA-256 hash."""
        return self._has_any(name, {wanted})

    def holds_work(self, name: str) -> bool:
        """Return whether there is a file of this `name` with content that crdask did not write."""
        harmless = {content_hash(b""), *self.hashes.get(name, ())}
        return self.folder.is_file(name) and not self._has_any(name, harmless)

    def may_replace(self, name: str) -> bool:
        """Return whether the file `name` holds no work, or the user allows the work to be lost."""
        return self.overwrite or not self.holds_work(name)

    def check(self, names: Iterable[str]) -> None:
        """Refuse, unless the user allows it, if replacing any file in `names` would lose work."""
        at_risk = [name for name in names if not self.may_replace(name)]
        if not at_risk:
            return
        first, *others = at_risk
        state = "exists, and is not known to be as crdask wrote it"
        if first in self.hashes:
            state = "exists, and has changed since crdask wrote it"
        if others:
            state += f" (likewise {', '.join(others)})"
        raise would_lose(f"{self.folder / first} {state}")

    def announce(self, hashes: Mapping[str, str]) -> None:
        """Record that files with these `hashes`, by name, are about to be written."""
        for name, new_hash in hashes.items():
            self.hashes.setdefault(name, set()).add(new_hash)
        self._save()

    def write(self, files: Mapping[str, bytes]) -> dict[str, str]:
        """Write these `files`, which the caller has checked, and return their hashes by name."""
        hashes = {name: content_hash(content) for name, content in files.items()}
        self.announce(hashes)
        for name, content in files.items():
            self.folder.put(name, content)
        return hashes

    def write_pieces(self, name: str, pieces: Iterable[bytes]) -> str:
        """Write the file `name` from `pieces`, as it is too large to hold, and return its hash.

        Making the pieces takes time, so the file in its place is checked again at the last moment.
        """
        hasher = xxhash.xxh3_64()

        def hashed() -> Iterator[bytes]:
            for piece in pieces:
                hasher.update(piece)
                yield piece
            self.check([name])
            self.announce({name: hasher.hexdigest()})

        self.folder.put(name, hashed())
        return hasher.hexdigest()

    def adopt(self, names: Iterable[str]) -> None:
        """Record the files in `names` as they are now, and no others, after workers wrote them."""
        self.hashes.clear()
        self.announce({name: content_hash(self.folder.get(name) or b"") for name in names})

    def keep_only(self, hashes: Mapping[str, str]) -> None:
        """End a job that wrote the files in `hashes`: delete older ones, unless they hold work."""
        for name in sorted(set(self.hashes) - set(hashes)):
            if not self.holds_work(name):
                self.folder.delete(name)
                del self.hashes[name]
        self.hashes.update({name: {new_hash} for name, new_hash in hashes.items()})
        self._save()

    def forget(self) -> None:
        """Delete the journal."""
        if self.folder.is_file(self.journal):
            self.folder.delete(self.journal)

    def _save(self) -> None:
        stored = {name: sorted(hashes) for name, hashes in sorted(self.hashes.items())}
        self.folder.put(self.journal, json.dumps(stored, indent=1).encode())

    def _has_any(self, name: str, hashes: set[str]) -> bool:
        """Return whether a file has one of these hashes: XXH3 or, in a model, SHA-256."""
        if not self.folder.is_file(name):
            return False
        hashers: list[Any] = [xxhash.xxh3_64()]
        if any(len(file_hash) == _SHA256_LENGTH for file_hash in hashes):
            hashers.append(hashlib.sha256())
        with self.folder.open(name) as stream:
            while piece := stream.read(2**22):
                for hasher in hashers:
                    hasher.update(piece)
        return any(hasher.hexdigest() in hashes for hasher in hashers)


@dataclass(frozen=True)
class OutputFile:
    """One file that a job writes among the user's own.

    Attributes
    ----------
    folder, name
        Where the file is.
    overwrite
        Whether the user allows it to be replaced even if it holds work.
    """

    folder: Folder
    name: str
    overwrite: bool = False

    def __str__(self) -> str:
        return str(self.folder / self.name)

    def own_files(self) -> OwnFiles:
        """Return what the file's journal says now."""
        return OwnFiles.beside(self.folder, self.name, self.overwrite)

    def check(self) -> None:
        """Refuse to write if a folder has the file's name, or if work would be lost."""
        if not self.folder.is_file(self.name) and self.folder.children(self.name):
            raise InputError(f"{self} is a folder; use another --out")
        self.own_files().check([self.name])

    def write(self, pieces: Iterable[bytes]) -> None:
        """Write the file from its `pieces`, and record its hash."""
        own_files = self.own_files()
        new_hash = own_files.write_pieces(self.name, pieces)
        own_files.keep_only({self.name: new_hash})
