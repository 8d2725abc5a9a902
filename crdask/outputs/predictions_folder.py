"""Keeping the user's corrections in a Zarr group of predictions from being replaced."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from crdask.errors import InputError
from crdask.files import Folder
from crdask.files.folder import PARTIAL
from crdask.files.paths import is_hidden_name
from crdask.outputs.predictions import ARRAYS
from crdask.store.chunks import METADATA, read_metadata
from crdask.store.manifest import OutputFile, would_lose
from crdask.store.records import read_record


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
            return self._first_inconsistency()
        # Zarr deletes a chunk that is set to its fill value, so a missing file is a change too.
        keys = self._keys()
        missing = sorted({name.removeprefix(prefix) for name in own.hashes} - set(keys))
        changed = (key for key in keys if own.holds_work(prefix + key))
        return next(chain(missing, changed), None)

    def _first_inconsistency(self) -> str | None:
        """With no journal, as from version 0.2.0, the group's arrays must vouch for each other."""
        if read_record(self.folder, "") is None:
            return METADATA
        for name in set(ARRAYS) & set(self.folder.children()):
            if (read_metadata(self.folder, name) or {}).get("attributes"):
                return f"{name}/{METADATA}"
        try:
            return None if self._labels_match_indices() else "label"
        except (ValueError, RuntimeError, LookupError, OSError):  # rewritten beyond recognition
            return "label"

    def _labels_match_indices(self) -> bool:
        import zarr
        from zarr.buffer import cpu

        def array(name: str) -> zarr.Array:  # type: ignore[type-arg]
            folder = self.folder / name
            files = {key: cpu.Buffer.from_bytes(folder.get(key) or b"") for key in folder.sizes()}
            return zarr.open_array(files, mode="r")

        labels, indices = array("label"), array("class_index")
        # The index of a sample with no label is -1, and its label is empty.
        names = np.array([*map(str, np.asarray(array("class")[:]).tolist()), ""])
        for start in range(0, indices.shape[0], indices.chunks[0]):
            rows = slice(start, start + indices.chunks[0])
            found = list(map(str, np.asarray(labels[rows]).tolist()))
            if found != names[np.asarray(indices[rows])].tolist():
                return False
        return True
