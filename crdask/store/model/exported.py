"""An exported model: a folder of JSON, .npy and sparse .npz files, none of them a pickle."""

import hashlib
import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy
from pydantic import ValidationError

from crdask.arrays import Array
from crdask.data.sparse import as_sparse
from crdask.errors import InputError
from crdask.files import Folder
from crdask.files.paths import stays_inside
from crdask.model.cross_fitting import Mapper
from crdask.model.model import Model
from crdask.store.model.metadata import FORMAT, ModelMetadata, Restored, from_format_1
from crdask.store.model.serialize import SerializedModel

METADATA_FILE = "model.json"
WAITING = ".crdask-next-"  # and then a hash: an array that is about to replace an earlier one


@dataclass(frozen=True, eq=False)
class ExportedModel:
    folder: Folder
    metadata: ModelMetadata
    restored: Restored = ()

    def __str__(self) -> str:
        return f"the model {self.folder}"

    @classmethod
    def open(cls, folder: Folder) -> "ExportedModel":
        content = folder.get(METADATA_FILE)
        if content is None:
            raise InputError(f"{folder} is not an exported model: it has no {METADATA_FILE}")
        try:
            if (version := (metadata := json.loads(content))["format"]) <= FORMAT:
                # Format 3 only adds fields to format 2, whose absence means "as before".
                metadata = from_format_1(metadata) if version == 1 else metadata
                return cls(folder, ModelMetadata.model_validate(metadata | {"format": FORMAT}))
        except (ValueError, KeyError, TypeError, AttributeError, ValidationError):
            raise InputError(f"{folder / METADATA_FILE} is damaged or is not crdask's") from None
        raise InputError(
            f"{folder} has model format {version}, newer than {FORMAT}; upgrade crdask"
        )

    def is_there(self) -> bool:
        return self.folder.is_file(METADATA_FILE)

    def trusting(self, trusted: Sequence[str]) -> "ExportedModel":
        return replace(self, restored=self.metadata.restore(self._matrix, trusted))

    @property
    def key(self) -> str:
        return self.metadata.model_dump_json()

    def load(self, mapper: Mapper) -> Model:
        return self.packed().unpacked(mapper)

    def packed(self) -> SerializedModel:
        arrays = {name.rpartition(".")[0]: self._array(name) for name in self.metadata.files}
        return SerializedModel(self.metadata, arrays, self.restored)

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
        wanted = self.metadata.files.get(name, "")
        for key in (name, WAITING + wanted) if wanted.isalnum() and stays_inside(name) else ():
            if hashlib.sha256(content := self.folder.get(key) or b"").hexdigest() == wanted:
                return io.BytesIO(content)
        raise InputError(
            f"{self.folder / name} is missing or damaged; export it again, with --overwrite"
        )
