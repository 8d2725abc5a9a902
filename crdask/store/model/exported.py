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
from crdask.model.mappers import Mapper
from crdask.model.model import Model
from crdask.store import migrations
from crdask.store.model.metadata import FORMAT, ModelMetadata, RestoredViews
from crdask.store.model.serialize import FITS, SerializedModel

METADATA_FILE = "model.json"
WAITING = ".crdask-next-"  # and then a hash: an array that is about to replace an earlier one


@dataclass(frozen=True, eq=False)
class ExportedModel:
    """A model's folder, of which only the metadata has been read. It is small to send to a worker.

    Attributes
    ----------
    folder, metadata
    views
        The view and candidate objects that `metadata` names. It is empty until `trusting` has
        restored them.
    """

    folder: Folder
    metadata: ModelMetadata
    views: RestoredViews = ()

    def __str__(self) -> str:
        return f"the model {self.folder}"

    @classmethod
    def open(cls, folder: Folder) -> "ExportedModel":
        """Read the metadata in a `folder`, of any format up to this version's."""
        content = folder.get(METADATA_FILE)
        if content is None:
            raise InputError(f"{folder} is not an exported model: it has no {METADATA_FILE}")
        try:
            record = json.loads(content)
            if record["format"] <= FORMAT:
                record = migrations.upgrade_model(record) | {"format": FORMAT}
                return cls(folder, ModelMetadata.model_validate(record))
        except (ValueError, KeyError, TypeError, AttributeError, ValidationError):
            raise InputError(
                f"{folder / METADATA_FILE} is damaged or is not crdask's. Check the path, or "
                "export the model again"
            ) from None
        raise InputError(
            f"{folder} has model format {record['format']}, newer than {FORMAT}; upgrade crdask"
        )

    def is_there(self) -> bool:
        """Return whether this process can see the folder."""
        return self.folder.is_file(METADATA_FILE)

    @property
    def has_fits(self) -> bool:
        """Whether the folder holds the fitted candidates, which formats 1 and 2 never do."""
        return any(name.startswith(FITS) for name in self.metadata.files)

    def trusting(self, trusted: Sequence[str]) -> "ExportedModel":
        """Restore the views and candidates, importing only users' `trusted` classes."""
        return replace(self, views=self.metadata.restore(self._matrix, trusted))

    @property
    def key(self) -> str:
        """A text that changes whenever the model's predictions could."""
        return self.metadata.model_dump_json()

    def load(self, mapper: Mapper) -> Model:
        """Read the arrays and return the model, with `mapper` running its views."""
        return self.read().deserialize(mapper)

    def read(self) -> SerializedModel:
        """Read the arrays, each of which is checked against its hash."""
        arrays = {name.rpartition(".")[0]: self._array(name) for name in self.metadata.files}
        return SerializedModel(self.metadata, arrays, self.views)

    def _matrix(self, name: str) -> Array:
        return self._array(f"{name}.npy")

    def _array(self, name: str) -> Array:
        if not name.endswith(".npz"):
            return np.asarray(np.load(self._checked_file(name), allow_pickle=False))
        matrix = scipy.sparse.load_npz(self._checked_file(name))
        matrix.check_format()  # SciPy's kernels trust the indices
        rows: Array = as_sparse(matrix)
        return rows

    def _checked_file(self, name: str) -> io.BytesIO:
        """Return a file's content, once it has been checked against its hash.

        If a write was killed before it moved the file into place, the hidden copy is read instead.
        """
        expected = self.metadata.files.get(name, "")
        if expected.isalnum() and stays_inside(name):
            for key in (name, WAITING + expected):
                content = self.folder.get(key) or b""
                if hashlib.sha256(content).hexdigest() == expected:
                    return io.BytesIO(content)
        raise InputError(
            f"{self.folder / name} is missing or damaged; export it again, with --overwrite"
        )
