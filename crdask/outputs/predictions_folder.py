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

    output: OutputFile

    @property
    def folder(self) -> Folder:
        """The group's own folder."""
        return self.output.folder / self.output.name

    def check(self) -> bool:
        """Refuse a group where the user's work would be lost, and return whether there is any."""
        attributes = (read_metadata(self.folder, "") or {}).get("attributes") or {}
        if "predictions" not in attributes:
            if others := self.folder.holds_others_files():
                raise InputError(
                    f"{self.folder} holds other files ({others[0]}); use another --out"
                )
            return False
        changed = self._first_change()
        if changed and not self.output.overwrite:
            raise would_lose(f"{self.folder} has changed since crdask wrote it, at {changed}")
        return changed is not None

    def forget(self) -> None:
        """Clear the journal, once the group has lost its labels and is about to be filled again."""
        self.output.own_files().forget()

    def record(self) -> None:
        """Enter the group's files in the journal, once the group is finished."""
        self.output.own_files().adopt(f"{self.output.name}/{key}" for key in self._keys())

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
        journal = self.output.own_files()
        prefix = f"{self.output.name}/"
        if not journal.hashes:
            return migrations.first_inconsistency(self.folder, ARRAYS)
        # Zarr deletes a chunk that is set to its fill value, so a missing file is a change too.
        keys = self._keys()
        missing = sorted({name.removeprefix(prefix) for name in journal.hashes} - set(keys))
        changed = (key for key in keys if journal.holds_work(prefix + key))
        return next(chain(missing, changed), None)
