"""Giving computed predictions their names, as a CSV file or as the last arrays of their group."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from crdask.arrays import Array, Texts
from crdask.data.codes import typed_classes
from crdask.data.schema import Schema
from crdask.files import Folder
from crdask.inspection.explanation import Explanation
from crdask.outputs.csv_files import as_text, csv_bytes
from crdask.outputs.maps import map_pieces
from crdask.outputs.predictions import EXPLAINING, NO_LABEL, Predictions
from crdask.store.chunks import METADATA, array_files


@dataclass(frozen=True, eq=False)
class SampleNames:
    """The names that a finished table shows, and that no task needs.

    Attributes
    ----------
    ids, true
        Each row's ID and true label, if the data has them. A missing true label is "".
    training
        Each training sample's ID or row.
    """

    ids: Texts | None
    true: Texts | None
    training: Array


def csv_pieces(predictions: Predictions, names: SampleNames) -> Iterator[bytes]:
    """Yield the CSV file of `predictions` with the samples' `names`, block by block."""
    # The index NO_LABEL takes the empty text at the end.
    classes = _cells([*predictions.classes, ""])
    training = _cells([*names.training.tolist(), ""])
    for rows, columns in predictions.read(*predictions.columns):
        table = {}
        if names.ids is not None:
            table[predictions.id_column] = _cells(names.ids[rows].tolist())
        if "n_samples" in columns:
            table["n_samples"] = columns["n_samples"]
        table["label"] = classes[columns["class_index"]]
        for name in ("confidence", "concentration", "rejected"):
            if name in columns:
                table[name] = columns[name]
        if "damaged" in columns and EXPLAINING[0] in columns:
            table["damaged"] = columns["damaged"]
        if "probabilities" in columns:
            for index, name in enumerate(predictions.classes):
                table[f"p_{name}"] = columns["probabilities"][:, index]
        if names.true is not None:
            distinct, codes = np.unique(names.true[rows], return_inverse=True)
            table["true"] = _cells(distinct.tolist())[codes]
        table |= _explanation_columns(columns, classes, training)
        yield csv_bytes(pd.DataFrame(table), header=rows.start == 0)


def scene_map_pieces(predictions: Predictions, name: str, schema: Schema) -> Iterator[bytes]:
    """Yield the content of a map of the labels.

    Parameters
    ----------
    predictions
        Those of every pixel of a scene.
    name
        The file's name, whose suffix gives its format.
    schema
        That of the scene.
    """
    assert schema.scene is not None
    return map_pieces(name, schema.scene, predictions.classes, predictions.accepted_classes())


def add_labels(predictions: Predictions, names: SampleNames) -> None:
    """Finish the group of `predictions` with arrays of `names`, and last with the labels.

    If any sample has no label, the labels are text, and that sample's label is empty.
    """
    folder = predictions.folder
    classes = typed_classes(predictions.classes)
    _write_chunk(folder, "class", 0, classes, len(classes))
    _write_metadata(folder, "class", "class", len(classes), classes.dtype, len(classes))
    if predictions.n_unlabelled():
        classes = np.array([*predictions.classes, ""])
    true = names.true
    if true is not None and classes.dtype.kind != "U":
        true = _as_numbers(true)
    training = np.append(names.training, "" if names.training.dtype.kind == "U" else NO_LABEL)
    block_rows = predictions.block_rows
    for block, (rows, columns) in enumerate(predictions.read("class_index", *EXPLAINING)):
        table = {}
        if names.ids is not None:
            table[predictions.id_column] = names.ids[rows]
        if true is not None:
            table["true"] = true[rows]
        table |= _explanation_columns(columns, classes, training)
        table["label"] = classes[columns["class_index"]]
        for name, values in table.items():
            _write_chunk(folder, name, block, values, block_rows)
    for name, values in table.items():
        _write_metadata(
            folder, name, predictions.dimension, predictions.n_samples, values.dtype, block_rows
        )


def _explanation_columns(
    columns: dict[str, Array], classes: Array, training: Array
) -> dict[str, Array]:
    """Return a block's explanations with names in place of indices, if it has explanations."""
    if EXPLAINING[0] not in columns:
        return {}
    return Explanation(*(columns[name] for name in EXPLAINING)).columns(classes, training)


def _cells(names: Sequence[object]) -> Array:
    return np.array([as_text(str(name)) for name in names], dtype=object)


def _as_numbers(true: Texts) -> Array:
    """Return true labels that are all whole numbers as such, with NaN for any that are missing.

    They can then be compared with the predicted labels. Other true labels stay text.
    """
    distinct, codes = np.unique(true, return_inverse=True)
    numbers = typed_classes(distinct[distinct != ""].tolist())
    if numbers.dtype.kind == "U":
        return true
    if distinct[0] == "":
        numbers = np.append(np.nan, numbers)
    return numbers[codes]


def _write_chunk(folder: Folder, name: str, number: int, values: Array, chunk_rows: int) -> None:
    """Write a chunk through Zarr itself, because crdask has no codec for text."""
    files = array_files(data=values.astype(_zarr_dtype(values.dtype)), **_zarr_options(chunk_rows))
    folder.put(f"{name}/c.{number}", files["c.0"])


def _write_metadata(
    folder: Folder, name: str, dimension: str, length: int, dtype: np.dtype[Any], chunk_rows: int
) -> None:
    files = array_files(
        shape=(length,),
        dimension_names=[dimension],
        dtype=_zarr_dtype(dtype),
        **_zarr_options(chunk_rows),
    )
    folder.put(f"{name}/{METADATA}", files[METADATA])


def _zarr_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtypes.StringDType() if dtype.kind == "U" else dtype


def _zarr_options(chunk_rows: int) -> dict[str, Any]:
    from zarr.codecs import Crc32cCodec, ZstdCodec

    return {
        "chunks": (chunk_rows,),
        "compressors": [ZstdCodec(), Crc32cCodec()],
        "chunk_key_encoding": {"name": "default", "separator": "."},
        "config": {"write_empty_chunks": True},
    }
