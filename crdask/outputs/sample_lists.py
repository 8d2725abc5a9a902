"""How a CSV file for people names samples, so that they are found again once it has been edited.

A sample has three names. `row` is its position in its data, from 0. `id` is its ID, if the data has
IDs. `fingerprint` is a hash of its values, and is the one that decides: a spreadsheet turns the ID
007 into 7, and rows shift as data grows. `crdask.pipeline.update.listed_samples` reads such a file.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import xxhash

from crdask.arrays import Array, Ints, Texts
from crdask.data.hashing import row_hashes
from crdask.data.schema import Schema
from crdask.data.sparse import as_format
from crdask.errors import InputError
from crdask.files import open_folder
from crdask.outputs.csv_files import as_text, csv_bytes
from crdask.store.manifest import OutputFile

ROW, ID, LABEL, FINGERPRINT = "row", "id", "label", "fingerprint"
CORRECTED = "corrected"
FINGERPRINT_BITS = 48
FINGERPRINT_PATTERN = re.compile("x[0-9a-f]{12}")
CHECKED_PATTERN = re.compile(FINGERPRINT_PATTERN.pattern + "-[0-9a-f]{8}")  # see `with_label_check`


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


def label_check(label: str) -> str:
    """Return a short hash of a `label`, which shows later whether a file's label was changed."""
    return xxhash.xxh32_hexdigest(label.encode(errors="surrogatepass"))


def with_label_check(fingerprint: str, label: str) -> str:
    """Return a sample's `fingerprint`, followed by the check of the `label` that it has now."""
    return f"{fingerprint}-{label_check(label)}"


def split_label_check(cell: str) -> tuple[str, str]:
    """Return the fingerprint in a `cell`, and its label's check or ""."""
    fingerprint, _, check = cell.partition("-")
    return fingerprint, check


def list_and_page(location: str, overwrite: bool) -> tuple[OutputFile, OutputFile]:
    """Return a CSV file and the page beside it, and refuse if the user's work would be lost.

    Parameters
    ----------
    location, overwrite
        The values of `--out` and `--overwrite`.
    """
    place = open_folder(location)
    stem, _, suffix = place.name.rpartition(".")
    if suffix.lower() != "csv" or not stem:
        raise InputError(f"--out {location} must end in .csv")
    out = OutputFile(place.parent, place.name, overwrite)
    page = replace(out, name=f"{stem}.html")
    out.check()
    page.check()
    return out, page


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
