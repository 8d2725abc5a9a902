"""Predictions as they are computed, block by block; and as the CSV or Zarr they end up in."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from crdask.arrays import Array, Ints, Texts, batches
from crdask.errors import InputError
from crdask.files import Folder
from crdask.model.census import typed_classes
from crdask.store.chunks import METADATA, ChunkedArray, array_files
from crdask.store.records import read_record, write_record
from crdask.store.tables import as_text, csv_bytes

NO_LABEL = -1  # the class index of a sample that has no values
_TYPES = {
    "class_index": "int32",
    "confidence": "float32",
    "concentration": "float32",
    "rejected": "bool",
}
_FINISHING = ("label", "id", "class")
_ARRAYS = (*_FINISHING, "stamp", "probabilities", *_TYPES)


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

    def __str__(self) -> str:
        return str(self.folder)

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
        """Make the arrays, in place of any predictions of another model.

        There is a `label` array only while every block is finished.
        """
        self._clear(_FINISHING if self.is_there() else _ARRAYS)
        write_record(self.folder, "", {"predictions": self.key, "model": description})
        self._array("stamp").describe({"block": len(self.blocks)})
        for name in self.columns:
            classes = {"class": len(self.classes)} if name == "probabilities" else {}
            self._array(name).describe({"sample": self.n_samples, **classes})

    def _clear(self, names: tuple[str, ...]) -> None:
        for name in names:
            for key in sorted(self.folder.sizes(name), reverse=True):  # the metadata first
                self.folder.delete(f"{name}/{key}")

    def remove(self) -> None:
        self._clear(_ARRAYS)
        for key in sorted(self.folder.sizes(), reverse=True):
            self.folder.delete(key)

    def blank(self, n_rows: int) -> dict[str, Array]:
        """The columns of samples that have no label."""
        values = {"class_index": NO_LABEL, "rejected": True}
        arrays = {name: self._array(name) for name in self.columns}
        return {
            name: np.full((n_rows, *array.chunks[1:]), values.get(name, np.nan), array.dtype)
            for name, array in arrays.items()
        }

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
        """Finish the group with the labels themselves, the class names and the samples' IDs.

        If any sample has no label, the labels are text, and its own is empty.
        """
        classes = typed_classes(self.classes)
        self._add("class", "class", len(classes), [classes])
        if ids is not None:
            self._add("id", "sample", self.block_rows, (ids[rows] for rows in self.blocks))
        if self.n_unlabelled():
            classes = np.array([*self.classes, ""])
        self._add("label", "sample", self.block_rows, (classes[i] for i in self.class_indices()))

    def n_unlabelled(self) -> int:
        return sum(int((indices == NO_LABEL).sum()) for indices in self.class_indices())

    def _add(self, name: str, dimension: str, rows: int, chunks: Iterable[Array]) -> None:
        """Write an array that may be of text, for which we have no codec, and its metadata last."""
        from zarr.codecs import Crc32cCodec, ZstdCodec

        layout: dict[str, Any] = {
            "chunks": (rows,),
            "compressors": [ZstdCodec(), Crc32cCodec()],
            "chunk_key_encoding": {"name": "default", "separator": "."},
            "dimension_names": [dimension],
            "config": {"write_empty_chunks": True},
        }
        length = 0
        for number, chunk in enumerate(chunks):
            values = chunk.astype(np.dtypes.StringDType()) if chunk.dtype.kind == "U" else chunk
            self.folder.put(f"{name}/c.{number}", array_files(data=values, **layout)["c.0"])
            length += len(values)
        described = array_files(shape=(length,), dtype=values.dtype, **layout)
        self.folder.put(f"{name}/{METADATA}", described[METADATA])

    def class_indices(self) -> Iterator[Ints]:
        return (self._read("class_index", *each) for each in enumerate(self.blocks))

    def csv_pieces(self, ids: Texts | None) -> Iterator[bytes]:
        names = np.array([*map(as_text, self.classes), ""], dtype=object)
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
