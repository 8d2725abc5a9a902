"""Keeping the user's corrections in a Zarr group of predictions from being replaced."""

from dataclasses import dataclass
from itertools import chain

from crdask.errors import InputError
from crdask.files import Folder
from crdask.files.folder import PARTIAL
from crdask.files.paths import is_hidden_name
from crdask.outputs.predictions import ARRAYS
from crdask.store import migrations
from crdask.store.chunks import METADATA, read_metadata
from crdask.store.manifest import OutputFile, would_lose


@dataclass(frozen=True)
class PredictionsFolder:
    """The group that `predict` fills: a `.zarr` output, or the blocks of an unfinished file.

    Workers write its chunks, so they enter the journal only once the group is finished. Until then
    it has no `label` array, and so nothing to correct.
    """

    place: OutputFile

    @property
    def folder(self) -> Folder:
        return self.place.folder / self.place.name

    def check(self) -> bool:
        """Refuse a group in which work would be lost. Returns whether it holds work."""
        attributes = (read_metadata(self.folder, "") or {}).get("attributes") or {}
        if "predictions" not in attributes:
            if others := self.folder.holds_others_files():
                raise InputError(
                    f"{self.folder} holds other files ({others[0]}); use another --out"
                )
            return False
        changed = self._first_change()
        if changed and not self.place.overwrite:
            raise would_lose(f"{self.folder} has changed since crdask wrote it, at {changed}")
        return changed is not None

    def forget(self) -> None:
        """Call this once the group has lost its labels, and is about to be filled again."""
        self.place.own_files().forget()

    def record(self) -> None:
        """Call this once the group is finished."""
        self.place.own_files().adopt(f"{self.place.name}/{key}" for key in self._keys())

    def _keys(self) -> list[str]:
        return [
            key
            for key in sorted(self.folder.keys())
            if not key.endswith(PARTIAL) and not is_hidden_name(key.rpartition("/")[2])
        ]

    def _first_change(self) -> str | None:
        """Return the key of a file or an array that is not as crdask left it, or None."""
        if added := self.folder.holds_others_files((METADATA, *ARRAYS)):
            return added[0]
        if not self.folder.is_file(f"label/{METADATA}"):
            return None
        own, prefix = self.place.own_files(), f"{self.place.name}/"
        if not own.hashes:
            return migrations.first_inconsistency(self.folder, ARRAYS)
        # Zarr deletes a chunk that is set to its fill value, so a missing file is a change too.
        keys = self._keys()
        missing = sorted({name.removeprefix(prefix) for name in own.hashes} - set(keys))
        changed = (key for key in keys if own.holds_work(prefix + key))
        return next(chain(missing, changed), None)
