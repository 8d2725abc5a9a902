"""How a CSV file for people names samples, so that they are found again once it has been edited.

A sample has three names. `row` is its position in its data, from 0. `id` is its ID, if the data has
IDs. `fingerprint` is a hash of its values, and is the one that decides: a spreadsheet turns the ID
007 into 7, and rows shift as data grows. `crdask.pipeline.update.listed_samples` reads such a file.
"""

import re
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from crdask.arrays import Array, Ints, Texts
from crdask.data.hashing import row_hashes
from crdask.data.schema import Schema
from crdask.data.sparse import as_format
from crdask.outputs.csv_files import as_text, csv_bytes

ROW, ID, LABEL, FINGERPRINT = "row", "id", "label", "fingerprint"
FINGERPRINT_BITS = 48
FINGERPRINT_PATTERN = re.compile("x[0-9a-f]{12}")


def fingerprint_numbers(values: Array, schema: Schema, category_hashes: Ints | None = None) -> Ints:
    """Return a hash of each sample.

    Parameters
    ----------
    values : (n_samples, n_features)
        They are rounded to single precision, which a table keeps when a spreadsheet saves it.
    schema
        What the features are.
    category_hashes : (n_samples,)
        As in `FileSamples`. If given, they stand for the features of the columns of text, which
        change as a model learns new categories.
    """
    with np.errstate(over="ignore"):
        values = as_format(values, schema.sparse).astype(np.float32)
    if category_hashes is None:
        hashes = row_hashes(values)
    else:
        is_number = [spec.kind == "number" for spec in schema.inputs for _ in spec.feature_names]
        hashes = category_hashes
        if any(is_number):
            hashes = hashes ^ row_hashes(values[:, np.flatnonzero(is_number)])
    return hashes >> np.uint64(64 - FINGERPRINT_BITS)


def fingerprints(values: Array, schema: Schema, category_hashes: Ints | None = None) -> list[str]:
    """Return the samples' hashes as a file spells them. See `fingerprint_numbers`.

    The leading letter keeps a spreadsheet from taking one for a number.
    """
    numbers = fingerprint_numbers(values, schema, category_hashes).tolist()
    return [f"x{number:0{FINGERPRINT_BITS // 4}x}" for number in numbers]


def sample_list_csv(
    rows: Ints,
    ids: Texts | None,
    columns: Mapping[str, Iterable[object]],
    sample_fingerprints: list[str],
) -> bytes:
    """Return a CSV file with a line for each of some samples.

    Parameters
    ----------
    rows, ids : (n_samples,)
        The samples' positions in their data, and their IDs if they have any.
    columns
        What the file says of each, by heading.
    sample_fingerprints
        The samples' `fingerprints`, which go last.
    """
    table: dict[str, Iterable[object]] = {ROW: rows}
    if ids is not None:
        table[ID] = ids
    table |= {**columns, FINGERPRINT: sample_fingerprints}
    cells = {name: [as_text(str(cell)) for cell in column] for name, column in table.items()}
    return csv_bytes(pd.DataFrame(cells))
