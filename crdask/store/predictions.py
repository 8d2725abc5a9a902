"""Predictions as they are computed, block by block; and as the CSV or Zarr they end up in."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from crdask.arrays import Array, Texts, batches
from crdask.errors import InputError
from crdask.model.census import typed_classes
from crdask.store.chunks import ChunkedArray
from crdask.store.folder import Folder, LocalFolder, replacing
from crdask.store.records import read_record, write_record
from crdask.store.tables import as_text, csv_bytes

CSV_HEADERS = (b"label,confidence", b"id,label,confidence")
_TYPES = {
    "class_index": "int32",
    "confidence": "float32",
    "concentration": "float32",
    "rejected": "bool",
}


@dataclass(frozen=True)
class Predictions:
    """A Zarr group with one chunk of each column to a block.

    key : a hash of the model and the options. Each block's `stamp`, written last, is a hash of
        its samples, so a block is reused only for the very samples that it was computed from.
    """

    folder: Folder
    key: str
    n_samples: int
    block_rows: int
    classes: tuple[str, ...]
    columns: tuple[str, ...]

    @property
    def blocks(self) -> list[slice]:
        return list(batches(self.n_samples, self.block_rows))

    def _array(self, name: str) -> ChunkedArray:
        if name == "stamp":
            return ChunkedArray(self.folder, name, (1,), "uint64")
        if name == "probabilities":
            return ChunkedArray(self.folder, name, (self.block_rows, len(self.classes)), "float32")
        return ChunkedArray(self.folder, name, (self.block_rows,), _TYPES[name], compressed=True)

    def _index(self, name: str, block: int) -> tuple[int, ...]:
        return (block, 0) if name == "probabilities" else (block,)

    def is_there(self) -> bool:
        return (read_record(self.folder, "") or {}).get("predictions") == self.key

    def check_place(self) -> None:
        ours = "predictions" in (read_record(self.folder, "") or {})
        if not ours and (others := self.folder.holds_others_files()):
            raise InputError(f"{self.folder} holds other files ({others[0]}); use another --out")

    def lay_out(self, description: str) -> None:
        """Make the arrays, in place of any predictions of another model."""
        if not self.is_there():
            self._clear()
        write_record(self.folder, "", {"predictions": self.key, "model": description})
        self._array("stamp").describe({"block": len(self.blocks)})
        for name in self.columns:
            classes = {"class": len(self.classes)} if name == "probabilities" else {}
            self._array(name).describe({"sample": self.n_samples, **classes})

    def _clear(self) -> None:
        for name in (*_TYPES, "probabilities", "stamp", "label", "id", "class"):
            for key in self.folder.sizes(name):
                self.folder.delete(f"{name}/{key}")

    def remove(self) -> None:
        self._clear()
        for key in sorted(self.folder.sizes(), reverse=True):
            self.folder.delete(key)

    def holds(self, block: int, stamp: int) -> bool:
        names = (*self.columns, "stamp")
        whole = all(self._array(name).holds(self._index(name, block)) for name in names)
        return whole and int(self._array("stamp").read((block,))[0]) == stamp

    def write(self, block: int, stamp: int, columns: dict[str, Array]) -> None:
        if self._array("stamp").holds((block,)):
            self._array("stamp").write((block,), np.zeros(1, dtype=np.uint64))
        for name in self.columns:
            self._array(name).write(self._index(name, block), columns[name])
        self._array("stamp").write((block,), np.array([stamp], dtype=np.uint64))

    def _read(self, name: str, block: int, rows: slice) -> Array:
        return self._array(name).read(self._index(name, block))[: rows.stop - rows.start]

    def add_labels(self, ids: Texts | None) -> None:
        """Finish the group with the labels themselves, the class names and the samples' IDs."""
        import zarr
        from zarr.codecs import Crc32cCodec, ZstdCodec

        classes = typed_classes(self.classes)

        def create(name: str, dimension: str, size: int, like: Array) -> Any:
            return zarr.create_array(
                self.folder.zarr_store(),
                name=name,
                shape=(size,),
                chunks=(self.block_rows,),
                dtype=str if like.dtype.kind == "U" else like.dtype,
                compressors=[ZstdCodec(), Crc32cCodec()],
                dimension_names=[dimension],
                overwrite=True,
            )

        create("class", "class", len(classes), classes)[:] = classes
        labels = create("label", "sample", self.n_samples, classes)
        for block, rows in enumerate(self.blocks):
            labels[rows] = classes[self._read("class_index", block, rows)]
        if ids is not None:
            create("id", "sample", self.n_samples, ids)[:] = ids

    def _csv_pieces(self, ids: Texts | None) -> Iterator[bytes]:
        names = np.array([as_text(name) for name in self.classes], dtype=object)
        for block, rows in enumerate(self.blocks):
            table: dict[str, Any] = (
                {} if ids is None else {"id": list(map(as_text, ids[rows].tolist()))}
            )
            table["label"] = names[self._read("class_index", block, rows)]
            for name in self.columns[1:]:
                values = self._read(name, block, rows)
                if name == "probabilities":
                    table |= {f"p_{c}": values[:, i] for i, c in enumerate(self.classes)}
                else:
                    table[name] = values
            yield csv_bytes(pd.DataFrame(table), header=block == 0)

    def write_csv(self, folder: Folder, name: str, ids: Texts | None) -> None:
        if isinstance(folder, LocalFolder):
            with replacing(Path(folder.location, name)) as partial, partial.open("wb") as file:
                file.writelines(self._csv_pieces(ids))
        else:
            folder.put(name, b"".join(self._csv_pieces(ids)))


def check_csv_place(folder: Folder, name: str) -> None:
    """Earlier predictions may be replaced, but no other file."""
    if name in folder.children():
        if isinstance(folder, LocalFolder) and (path := Path(folder.location, name)).is_file():
            with path.open("rb") as file:
                start = file.read(32)
        else:
            start = b"?" if isinstance(folder, LocalFolder) else folder.get(name) or b"?"
        if start and not start.startswith(CSV_HEADERS):
            raise InputError(f"{folder}/{name} exists and holds no predictions; use another --out")
