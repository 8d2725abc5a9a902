"""How a run knows its input files by their content, and how it lays out their pages."""

import hashlib

from crdask.arrays import Ints, Texts
from crdask.data.codes import codes_of, firsts
from crdask.data.hashing import dense_row_hashes
from crdask.data.sparse import Sparse, is_sparse
from crdask.errors import InputError
from crdask.readers.samples import FileSamples
from crdask.store.records import digest
from crdask.store.run.store import PAGE_BYTES, InputRecord

# Sparse samples with at most this many cells get the same digest as dense ones. With more, hashing
# the zeros would take longer than a few seconds.
MAX_HASHED_CELLS = 2**34


def input_record(samples: FileSamples, hashes: Ints) -> InputRecord:
    """Return what the run's identity records of a file's `samples`, whose rows have `hashes`."""
    rows: Sparse = samples.values
    if is_sparse(rows) and rows.shape[0] * rows.shape[1] <= MAX_HASHED_CELLS:
        hashes = dense_row_hashes(rows)
    subjects = recorded_subjects(samples)
    return InputRecord(
        n_rows=len(hashes),
        n_features=rows.shape[1],
        samples=hashlib.sha256(hashes.data).hexdigest()[:16],
        labels=_text_digest(labels_of(samples)),
        groups=None if subjects is None else _text_digest(subjects),
        dtype=stored_type(samples),
        page_rows=page_rows(samples),
        n_values=rows.nnz if is_sparse(rows) else None,
    )


def labels_of(samples: FileSamples) -> Texts:
    """Return the labels of a file's `samples`, or raise an `InputError` if it has none."""
    if samples.labels is None:
        raise InputError(
            f"{samples.source} has no labels. Name them with --label, or give their file with "
            "--label-file"
        )
    return samples.labels


def recorded_subjects(samples: FileSamples) -> Texts | None:
    """Return the subjects of `samples` for the run's identity, or None if they came from IDs."""
    return None if samples.subjects_from_ids else samples.subjects


def page_rows(samples: FileSamples) -> int:
    """Return how many of the `samples` go into one page of the store: all, if they are sparse."""
    n_rows, n_features = samples.values.shape
    if is_sparse(samples.values):
        return n_rows
    row_bytes = n_features * samples.values.dtype.itemsize
    return min(max(PAGE_BYTES // row_bytes, 1), n_rows)


def stored_type(samples: FileSamples) -> str:
    """Return the name of the type in which the store keeps the values of `samples`."""
    dtype = samples.values.dtype
    if dtype.itemsize > 8:
        return "float64"
    return "uint8" if dtype.kind == "b" else dtype.name


def partition_digest(numbers: Ints) -> str:
    """Return a hash of which samples have equal `numbers`, whatever those numbers are."""
    return hashlib.sha256(firsts(numbers).astype("<i4").data).hexdigest()


def _text_digest(texts: Texts) -> str:
    names, codes = codes_of(texts)
    return digest([names.tolist(), hashlib.sha256(codes.astype("<i4").data).hexdigest()])
