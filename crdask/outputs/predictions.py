"""Predictions as they are computed, block by block; and as the CSV or Zarr they end up in."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from crdask.arrays import Array, Ints, Texts, batches
from crdask.data.codes import typed_classes
from crdask.files import Folder
from crdask.files.locks import LEASE
from crdask.inspection.explanation import N_NAMED, Explanation
from crdask.outputs.csv_files import as_text, csv_bytes
from crdask.store.chunks import METADATA, ChunkedArray, array_files
from crdask.store.records import read_record, write_record

NO_LABEL = -1  # the class index of a sample that has no values
EXPLAINING = tuple(each.name for each in fields(Explanation))
_TYPES = {
    "class_index": "int32",
    "confidence": "float32",
    "concentration": "float32",
    "rejected": "bool",
    "probabilities": "float32",
    "in_training": "bool",
    **{name: "float32" if name == "training_weight" else "int32" for name in EXPLAINING},
}
_NAMED = (f"{kind}_{at + 1}" for at in range(N_NAMED) for kind in ("sample", "weight"))
_FINISHING = ("label", "id", "class", "true", *_NAMED, "runner_up", "runner_up_sample")
ARRAYS = (*_FINISHING, "stamp", *_TYPES)


@dataclass(frozen=True, eq=False)
class Names:
    """What finishes a table, and no task needs.

    ids, true : each sample's, if the data has them. A true label is "" where there is none.
    training : each training sample's ID or row.
    """

    ids: Texts | None
    true: Texts | None
    training: Array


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
        chunks = (self.block_rows, *self._across(name).values())
        return ChunkedArray(self.folder, name, chunks, _TYPES[name], name != "probabilities")

    def _across(self, name: str) -> dict[str, int]:
        """The second dimension of an array that has one."""
        if name in ("training_index", "training_weight"):
            return {"rank": N_NAMED}
        return {"class": len(self.classes)} if name == "probabilities" else {}

    def _index(self, name: str, block: int) -> tuple[int, ...]:
        return (block, 0) if self._across(name) else (block,)

    def is_there(self) -> bool:
        return (read_record(self.folder, "") or {}).get("predictions") == self.key

    def lay_out(self, description: str) -> None:
        """Make the arrays, in place of any predictions of another model.

        There is a `label` array only while every block is finished.
        """
        self._clear(_FINISHING if self.is_there() else ARRAYS)
        write_record(self.folder, "", {"predictions": self.key, "model": description})
        self._array("stamp").write_metadata({"block": len(self.blocks)})
        for name in self.columns:
            self._array(name).write_metadata({"sample": self.n_samples, **self._across(name)})

    def _clear(self, names: tuple[str, ...]) -> None:
        there = self.folder.children()
        for name in (name for name in names if name in there):
            for key in sorted(self.folder.sizes(name), reverse=True):  # the metadata first
                self.folder.delete(f"{name}/{key}")

    def remove(self) -> None:
        """Delete the whole group, and last its record, which shows whose the rest is."""
        self._clear(ARRAYS)
        for key in sorted(self.folder.sizes(), key=lambda key: key == METADATA):
            if not key.startswith(LEASE):
                self.folder.delete(key)

    def blank(self, n_rows: int) -> dict[str, Array]:
        """The columns of samples that have no label."""
        values = {name: NO_LABEL for name, kind in _TYPES.items() if kind == "int32"}
        values |= {"rejected": True, "in_training": False}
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

    def read(self, *names: str) -> Iterator[tuple[slice, dict[str, Array]]]:
        """Each block's rows, with those of the named columns that there are."""
        for block, rows in enumerate(self.blocks):
            chunks = {
                n: self._array(n).read(self._index(n, block)) for n in names if n in self.columns
            }
            yield rows, {name: chunk[: rows.stop - rows.start] for name, chunk in chunks.items()}

    def n_unlabelled(self) -> int:
        found = self.read("class_index")
        return sum(int((columns["class_index"] == NO_LABEL).sum()) for _, columns in found)

    def accepted_classes(self) -> Iterator[Ints]:
        """Block by block, with NO_LABEL for a sample that is rejected."""
        for _, columns in self.read("class_index", "rejected"):
            yield np.where(columns.get("rejected", False), NO_LABEL, columns["class_index"])

    def csv_pieces(self, names: Names) -> Iterator[bytes]:
        classes, training = (
            _cells([*each, ""]) for each in (self.classes, names.training.tolist())
        )
        for rows, columns in self.read(*self.columns):
            table = {} if names.ids is None else {"id": _cells(names.ids[rows].tolist())}
            table["label"] = classes[columns["class_index"]]
            table |= {
                n: columns[n] for n in ("confidence", "concentration", "rejected") if n in columns
            }
            if "probabilities" in columns:
                table |= {
                    f"p_{c}": columns["probabilities"][:, i] for i, c in enumerate(self.classes)
                }
            if names.true is not None:
                distinct, codes = np.unique(names.true[rows], return_inverse=True)
                table["true"] = _cells(distinct.tolist())[codes]
            table |= _explaining(columns, classes, training)
            yield csv_bytes(pd.DataFrame(table), header=rows.start == 0)

    def add_labels(self, names: Names) -> None:
        """Finish the group with the columns that hold names, and last the labels themselves.

        If any sample has no label, the labels are text, and its own is empty.
        """
        classes = typed_classes(self.classes)
        self._add_chunk("class", 0, classes, len(classes))
        self._describe("class", "class", len(classes), classes.dtype, len(classes))
        if self.n_unlabelled():
            classes = np.array([*self.classes, ""])
        true = names.true if names.true is None or classes.dtype.kind == "U" else _typed(names.true)
        training = np.append(names.training, "" if names.training.dtype.kind == "U" else NO_LABEL)
        for block, (rows, columns) in enumerate(self.read("class_index", *EXPLAINING)):
            given = {"id": names.ids, "true": true}
            table = {name: values[rows] for name, values in given.items() if values is not None}
            table |= _explaining(columns, classes, training)
            table["label"] = classes[columns["class_index"]]
            for name, values in table.items():
                self._add_chunk(name, block, values, self.block_rows)
        for name, values in table.items():
            self._describe(name, "sample", self.n_samples, values.dtype, self.block_rows)

    def _add_chunk(self, name: str, number: int, values: Array, rows: int) -> None:
        """Through Zarr itself, as we have no codec for text."""
        files = array_files(data=values.astype(_stored(values.dtype)), **_layout(rows))
        self.folder.put(f"{name}/c.{number}", files["c.0"])

    def _describe(
        self, name: str, dimension: str, length: int, dtype: np.dtype[Any], rows: int
    ) -> None:
        schema = _layout(rows) | {"dimension_names": [dimension], "dtype": _stored(dtype)}
        self.folder.put(f"{name}/{METADATA}", array_files(shape=(length,), **schema)[METADATA])


def _explaining(columns: dict[str, Array], classes: Array, training: Array) -> dict[str, Array]:
    if EXPLAINING[0] not in columns:
        return {}
    return Explanation(*(columns[name] for name in EXPLAINING)).columns(classes, training)


def _cells(names: Sequence[object]) -> Array:
    return np.array([as_text(str(name)) for name in names], dtype=object)


def _typed(true: Texts) -> Array:
    """Whole numbers as such, so that they compare with the labels; with NaN for any gaps."""
    distinct, codes = np.unique(true, return_inverse=True)
    numbers = typed_classes(distinct[distinct != ""].tolist())
    if numbers.dtype.kind == "U":
        return true
    return (numbers if distinct[0] else np.append(np.nan, numbers))[codes]


def _stored(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtypes.StringDType() if dtype.kind == "U" else dtype


def _layout(rows: int) -> dict[str, Any]:
    from zarr.codecs import Crc32cCodec, ZstdCodec

    return {
        "chunks": (rows,),
        "compressors": [ZstdCodec(), Crc32cCodec()],
        "chunk_key_encoding": {"name": "default", "separator": "."},
        "config": {"write_empty_chunks": True},
    }
