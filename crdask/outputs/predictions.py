"""The Zarr group in which `predict` keeps its predictions, block by block, as they are computed."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Literal

import numpy as np

from crdask.arrays import Array, Ints, batches
from crdask.files import Folder
from crdask.files.locks import LEASE
from crdask.inspection.explanation import N_NAMED, Explanation
from crdask.store.chunks import METADATA, ChunkedArray
from crdask.store.records import read_record, write_record

NO_LABEL = -1  # the class index of a sample that has no values
EXPLAINING = tuple(field.name for field in fields(Explanation))

# The columns that tasks compute, with their types.
_DTYPES = {
    "class_index": "int32",
    "confidence": "float32",
    "concentration": "float32",
    "rejected": "bool",
    "probabilities": "float32",
    "in_training": "bool",
    "damaged": "bool",
    "n_samples": "int32",
    **{name: "float32" if name == "training_weight" else "int32" for name in EXPLAINING},
}
# The columns that `add_labels` derives from those, once every block is computed.
_FINAL_ARRAYS = (
    "label",
    "id",
    "group",
    "class",
    "true",
    *(f"{kind}_{rank}" for rank in range(1, N_NAMED + 1) for kind in ("sample", "weight")),
    "runner_up",
    "runner_up_sample",
)
ARRAYS = (*_FINAL_ARRAYS, "stamp", *_DTYPES)


@dataclass(frozen=True)
class Predictions:
    """A Zarr group with an array for each column, and a chunk of each array for each block.

    Each block has a stamp, which is a hash of its samples and is written last. A block is
    therefore reused only for the very samples that it was computed from.

    Attributes
    ----------
    key
        A hash of the model and the options.
    columns
        The names of the columns that the tasks compute.
    dimension
        What a row is. If it is a group of samples, `n_samples` counts the groups.
    """

    folder: Folder
    key: str
    n_samples: int
    block_rows: int
    classes: tuple[str, ...]
    columns: tuple[str, ...]
    dimension: Literal["sample", "group"] = "sample"

    def __str__(self) -> str:
        return str(self.folder)

    @property
    def blocks(self) -> list[slice]:
        """The rows of each block."""
        return list(batches(self.n_samples, self.block_rows))

    @property
    def id_column(self) -> str:
        """The name of the column that names the rows."""
        return "id" if self.dimension == "sample" else self.dimension

    def _array(self, name: str) -> ChunkedArray:
        if name == "stamp":
            return ChunkedArray(self.folder, name, (1,), "uint64")
        chunks = (self.block_rows, *self._second_dimension(name).values())
        return ChunkedArray(self.folder, name, chunks, _DTYPES[name], name != "probabilities")

    def _second_dimension(self, name: str) -> dict[str, int]:
        """Return the length of an array's second dimension by its name, if it has one."""
        if name in ("training_index", "training_weight"):
            return {"rank": N_NAMED}
        return {"class": len(self.classes)} if name == "probabilities" else {}

    def _chunk_index(self, name: str, block: int) -> tuple[int, ...]:
        return (block, 0) if self._second_dimension(name) else (block,)

    def is_there(self) -> bool:
        """Return whether the folder holds predictions of this very model and these options."""
        record = read_record(self.folder, "") or {}
        return record.get("predictions") == self.key

    def lay_out(self, description: str) -> None:
        """Create the arrays for the model with this `description`, in place of any other model's.

        The labels are removed, so that there is a `label` array only while every block is finished.
        """
        self._delete_arrays(_FINAL_ARRAYS if self.is_there() else ARRAYS)
        write_record(self.folder, "", {"predictions": self.key, "model": description})
        self._array("stamp").write_metadata({"block": len(self.blocks)})
        for name in self.columns:
            dimensions = {self.dimension: self.n_samples, **self._second_dimension(name)}
            self._array(name).write_metadata(dimensions)

    def _delete_arrays(self, names: tuple[str, ...]) -> None:
        existing = self.folder.children()
        for name in names:
            if name in existing:
                for key in sorted(self.folder.sizes(name), reverse=True):  # the metadata first
                    self.folder.delete(f"{name}/{key}")

    def remove(self) -> None:
        """Delete the whole group. Its record goes last, since it shows that the rest is ours."""
        self._delete_arrays(ARRAYS)
        for key in sorted(self.folder.sizes(), key=lambda key: key == METADATA):
            if not key.startswith(LEASE):
                self.folder.delete(key)

    def blank(self, n_rows: int) -> dict[str, Array]:
        """Return the columns of `n_rows` samples that have no label."""
        fill_values = {name: NO_LABEL for name, dtype in _DTYPES.items() if dtype == "int32"}
        fill_values |= {"rejected": True, "in_training": False, "damaged": False}
        columns = {}
        for name in self.columns:
            array = self._array(name)
            shape = (n_rows, *array.chunks[1:])
            columns[name] = np.full(shape, fill_values.get(name, np.nan), array.dtype)
        return columns

    def holds(self, block: int, stamp: int) -> bool:
        """Return whether `block` is intact, and was computed from the samples with this `stamp`."""
        names = (*self.columns, "stamp")
        is_intact = all(self._array(name).holds(self._chunk_index(name, block)) for name in names)
        return is_intact and int(self._array("stamp").read((block,))[0]) == stamp

    def write(self, block: int, stamp: int, columns: dict[str, Array]) -> None:
        """Write one block, which has no valid stamp until all its columns are written.

        Parameters
        ----------
        block
            The block's number.
        stamp
            The hash of its samples.
        columns
            Its values, by the names in `self.columns`.
        """
        stamps = self._array("stamp")
        if stamps.holds((block,)):
            stamps.write((block,), np.zeros(1, dtype=np.uint64))
        for name in self.columns:
            self._array(name).write(self._chunk_index(name, block), columns[name])
        stamps.write((block,), np.array([stamp], dtype=np.uint64))

    def write_all(self, columns: dict[str, Array]) -> None:
        """Write every block from whole `columns`. No stamp is valid, so no block is ever reused."""
        for block, rows in enumerate(self.blocks):
            values = {name: columns[name][rows].astype(_DTYPES[name]) for name in self.columns}
            self.write(block, 0, values)

    def read(self, *names: str) -> Iterator[tuple[slice, dict[str, Array]]]:
        """Yield each block's rows, and its values in those of the columns in `names` that exist."""
        for block, rows in enumerate(self.blocks):
            columns = {}
            for name in names:
                if name in self.columns:
                    chunk = self._array(name).read(self._chunk_index(name, block))
                    columns[name] = chunk[: rows.stop - rows.start]
            yield rows, columns

    def n_unlabelled(self) -> int:
        """Return the number of samples that have no label."""
        blocks = self.read("class_index")
        return sum(int((columns["class_index"] == NO_LABEL).sum()) for _, columns in blocks)

    def accepted_classes(self) -> Iterator[Ints]:
        """Yield each block's class indices, with NO_LABEL for a sample that is rejected."""
        for _, columns in self.read("class_index", "rejected"):
            yield np.where(columns.get("rejected", False), NO_LABEL, columns["class_index"])
