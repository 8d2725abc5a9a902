"""Writing a model's folder: whole or not at all, and never over a model that would be lost.

The metadata names every array by its hash, and is written once they are all there. Arrays that
replace an earlier model's wait under hidden names until then.
"""

import hashlib
import io
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import scipy

from crdask.arrays import Array
from crdask.data.sparse import is_sparse
from crdask.errors import InputError, RunError
from crdask.files import Folder
from crdask.files.folder import PARTIAL
from crdask.store.manifest import JOURNAL, OwnFiles, is_edited, with_seal, would_lose
from crdask.store.model.exported import METADATA_FILE, WAITING, ExportedModel
from crdask.store.model.serialize import SerializedModel


@dataclass(frozen=True)
class ModelFolder:
    """The folder into which a model is to be written.

    Attributes
    ----------
    folder
    is_expendable
        Takes the unmodified model that the folder holds, and returns whether nothing is lost by
        replacing it. With None, any earlier model is replaced, modified or not.
    overwrite
        Whether the user allows any earlier model to be replaced, even among other files.
    """

    folder: Folder
    is_expendable: Callable[[SerializedModel], bool] | None = None
    overwrite: bool = False

    def check(self) -> None:
        """Refuse a folder in which writing a model would lose work."""
        has_model = METADATA_FILE in self.folder.children()
        if has_model and self.overwrite:
            return
        own = self._own_files()
        if others := self.folder.holds_others_files((METADATA_FILE, *own.hashes)):
            hint = "give --out a new folder"
            if has_model and self.is_expendable:
                hint += ", or replace the model beside them with --overwrite"
            raise InputError(f"{self.folder} holds other files ({others[0]}); {hint}")
        if self.is_expendable is None:
            if has_model:
                ExportedModel.open(self.folder)  # refuses another program's model.json
            return
        own.check(own.hashes)
        if has_model:
            self._check_model(self.is_expendable)

    def _check_model(self, is_expendable: Callable[[SerializedModel], bool]) -> None:
        try:
            earlier = ExportedModel.open(self.folder).read()
        except InputError:
            raise would_lose(f"{self.folder} holds a model that cannot be read") from None
        if is_edited(self.folder.get(METADATA_FILE) or b"{}"):
            raise would_lose(f"{self.folder / METADATA_FILE} has changed since crdask wrote it")
        if not is_expendable(earlier):
            raise would_lose(
                f"{self.folder} holds another model, of {earlier.training.n_samples:,} samples in "
                f"{len(earlier.metadata.classes):,} classes, which would be lost"
            )

    def _own_files(self) -> OwnFiles:
        """Return the arrays of the folder's model, and those of any write that was killed."""
        listed = {}
        with suppress(InputError):
            listed = ExportedModel.open(self.folder).metadata.files
        return OwnFiles(self.folder, self.overwrite, listed)

    def save(self, model: SerializedModel) -> None:
        """Write the `model`, and delete whatever is left of an earlier one."""
        folder = self.folder
        files = dict(_file(*item) for item in sorted(model.arrays.items()))
        hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        metadata = model.metadata.model_copy(update={"files": hashes})
        with folder.locked():
            self.check()  # another job may have written here while the model was being made
            own, before = self._own_files(), set(folder.children())
            waiting = {name: WAITING + hashes[name] for name in files if name in own.listed}
            try:
                own.announce(hashes)
                for name, content in files.items():
                    folder.put(waiting.get(name, name), content)
            except RunError:  # as on a full disk, which is better left no fuller
                with suppress(RunError):
                    self._delete({*files, *waiting.values(), JOURNAL} - before)
                raise
            folder.put(METADATA_FILE, with_seal(json.loads(metadata.model_dump_json())))
            for name in waiting:
                folder.put(name, files[name])
            staged = {name for name in folder.children() if _is_staged(name)}
            self._delete({*own.hashes, *staged, JOURNAL} - set(files))

    def _delete(self, names: set[str]) -> None:
        """Delete the named files. The journal goes last, as it proves that they are crdask's."""
        for name in sorted(names & set(self.folder.children()), key=lambda name: name == JOURNAL):
            self.folder.delete(name)


def _file(name: str, values: Array) -> tuple[str, bytes]:
    """Return the name and the content of an array's file."""
    buffer = io.BytesIO()
    if is_sparse(values):
        scipy.sparse.save_npz(buffer, values)
        return f"{name}.npz", buffer.getvalue()
    np.save(buffer, values, allow_pickle=False)
    return f"{name}.npy", buffer.getvalue()


def _is_staged(name: str) -> bool:
    """Return whether a file is a waiting array, or the draft of any model's file.

    A killed writer leaves these, and they may hold a class that has since been removed.
    """
    if not name.endswith(PARTIAL):
        return name.startswith(WAITING)
    drafted = name.removesuffix(PARTIAL).rpartition(".")[0]
    return drafted.startswith((METADATA_FILE, JOURNAL, WAITING)) or drafted.endswith(
        (".npy", ".npz")
    )
