"""An exported model: a folder of JSON, .npy and sparse .npz files, none of them a pickle.

A model is written whole or not at all. The card names every array by its hash, and is written once
they are all there. Those that replace an earlier model's wait under hidden names until then.
"""

import hashlib
import io
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import scipy
from pydantic import ValidationError

from crdask.arrays import Array
from crdask.errors import InputError, RunError
from crdask.files import Folder
from crdask.files.folder import PARTIAL
from crdask.model.cross_fitting import Mapper
from crdask.model.model import Model
from crdask.sparse_samples import as_sparse, is_sparse
from crdask.store.card import FORMAT, Card, Restored, from_format_1
from crdask.store.packed import Packed

CARD = "model.json"
JOURNAL = ".crdask-files"  # while a model is written: the names that are ours, one on each line
WAITING = ".crdask-next-"  # and then a hash


def _file(name: str, values: Array) -> tuple[str, bytes]:
    buffer = io.BytesIO()
    if is_sparse(values):
        scipy.sparse.save_npz(buffer, values)
        return f"{name}.npz", buffer.getvalue()
    np.save(buffer, values, allow_pickle=False)
    return f"{name}.npy", buffer.getvalue()


def _earlier_files(folder: Folder) -> set[str]:
    return set(Exported.open(folder).card.files) if CARD in folder.children() else set()


def own_files(folder: Folder) -> set[str]:
    """Those of an earlier model, finished or not. A folder that holds any others is refused."""
    own = _earlier_files(folder) | set(
        (folder.get(JOURNAL) or b"").decode(errors="replace").split()
    )
    if others := folder.holds_others_files((CARD, *own)):
        raise InputError(f"{folder} holds other files ({others[0]}); give --out a new folder")
    return own


def save_model(folder: Folder, packed: Packed) -> None:
    """An earlier model in the folder is replaced; nothing else is."""
    own_files(folder)  # before the lock, which itself writes
    files = dict(_file(*item) for item in sorted(packed.arrays.items()))
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    card = packed.card.model_copy(update={"files": hashes}).model_dump_json(indent=1).encode()
    with folder.locked():
        own, earlier = own_files(folder) | set(files), _earlier_files(folder)
        before = set(folder.children())
        first = {WAITING + hashes[name] if name in earlier else name: name for name in files}
        try:
            folder.put(JOURNAL, "\n".join(sorted(own)).encode())
            for key, name in first.items():
                folder.put(key, files[name])
        except RunError:  # as on a full disk, which is better left no fuller
            with suppress(RunError):
                _delete(folder, {*first, JOURNAL} - before)
            raise
        folder.put(CARD, card)
        for name in earlier & set(files):
            folder.put(name, files[name])
        left = {n for n in folder.children() if n.startswith(WAITING) or _is_draft(n, own)}
        _delete(folder, (own | left | {JOURNAL}) - set(files))


def _is_draft(name: str, own: set[str]) -> bool:
    """Whether a killed writer left it."""
    return name.endswith(PARTIAL) and name.startswith((CARD, JOURNAL, *own))


def _delete(folder: Folder, names: set[str]) -> None:
    """The journal goes last, as it vouches for the others."""
    for name in sorted(names & set(folder.children()), key=lambda name: name == JOURNAL):
        folder.delete(name)


@dataclass(frozen=True, eq=False)
class Exported:
    folder: Folder
    card: Card
    restored: Restored = ()

    def __str__(self) -> str:
        return f"the model {self.folder}"

    @classmethod
    def open(cls, folder: Folder) -> "Exported":
        content = folder.get(CARD)
        if content is None:
            raise InputError(f"{folder} is not an exported model: it has no {CARD}")
        try:
            if (version := (card := json.loads(content))["format"]) <= FORMAT:
                return cls(
                    folder, Card.model_validate(from_format_1(card) if version == 1 else card)
                )
        except (ValueError, KeyError, TypeError, AttributeError, ValidationError):
            raise InputError(f"{folder}/{CARD} is damaged or is not crdask's") from None
        raise InputError(
            f"{folder} has model format {version}, newer than {FORMAT}; upgrade crdask"
        )

    def is_there(self) -> bool:
        return self.folder.is_file(CARD)

    def trusting(self, trusted: Sequence[str]) -> "Exported":
        return replace(self, restored=self.card.restore(self._matrix, trusted))

    @property
    def key(self) -> str:
        return self.card.model_dump_json()

    def load(self, mapper: Mapper) -> Model:
        return self.packed().unpacked(mapper)

    def packed(self) -> Packed:
        arrays = {name.rpartition(".")[0]: self._array(name) for name in self.card.files}
        return Packed(self.card, arrays, self.restored)

    def _matrix(self, name: str) -> Array:
        return self._array(f"{name}.npy")

    def _array(self, name: str) -> Array:
        if not name.endswith(".npz"):
            return np.asarray(np.load(self._checked(name), allow_pickle=False))
        rows = scipy.sparse.load_npz(self._checked(name))
        rows.check_format()  # SciPy's kernels trust the indices
        found: Array = as_sparse(rows)
        return found

    def _checked(self, name: str) -> io.BytesIO:
        wanted = self.card.files.get(name, "")
        for key in (name, WAITING + wanted) if wanted.isalnum() and "/" not in name else ():
            if hashlib.sha256(content := self.folder.get(key) or b"").hexdigest() == wanted:
                return io.BytesIO(content)
        raise InputError(f"{self.folder}/{name} is missing or damaged; export it again")
