"""A run's store: whose it is, which format it has, and the copy of the data that it holds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from crdask.arrays import Array, Floats, Ints, Texts
from crdask.data.sparse import stacked
from crdask.errors import InputError, RunError
from crdask.files import Folder
from crdask.splitting.sample_index import ROLES, Role, SampleIndex
from crdask.splitting.splits import Split
from crdask.store.chunks import (
    METADATA,
    ChunkedArray,
    array_files,
    by_page,
    read_metadata,
    unreadable,
)
from crdask.store.records import digest, read_record, sealed, write_record
from crdask.store.run.sparse import StoredRows
from crdask.store.run.texts import StoredTexts

FORMAT = 3
STORE = "residuals.zarr"
NAMES = "data/names"
PAGE_BYTES = 2**20


class InputRecord(BaseModel):
    """One input file's samples, known by their content.

    n_values : how many are not zero, if the samples are stored sparse.
    """

    model_config = ConfigDict(frozen=True)

    n_rows: int
    n_features: int
    samples: str
    labels: str
    groups: str | None
    dtype: str
    page_rows: int
    n_values: int | None = None

    @property
    def row_bytes(self) -> int:
        """Of an average sample, as it is stored but before compression."""
        size = np.dtype(self.dtype).itemsize
        if self.n_values is None:
            return self.n_features * size
        return (size + 8) * self.n_values // self.n_rows + 8

    @property
    def n_pages(self) -> int:
        return -(-self.n_rows // self.page_rows)


class Identity(BaseModel):
    """What a run belongs to, and what never changes in it."""

    model_config = ConfigDict(frozen=True)

    seed: int
    sources: dict[Role, InputRecord]
    names: tuple[str, ...]
    n_classes: int

    def content(self) -> dict[str, Any]:
        """By the words in which a difference is reported."""
        words = {"train": "training", "validation": "validation", "test": "test"}
        parts = {
            f"{words[role]} {aspect}": getattr(source, aspect)
            for role, source in self.sources.items()
            for aspect in ("samples", "labels", "groups")
        }
        return {"seed": self.seed, **parts}

    @property
    def grouped(self) -> bool:
        return any(source.groups for source in self.sources.values())

    @property
    def fingerprint(self) -> str:
        return digest(self.content())

    def differences(self, other: "Identity") -> list[str]:
        mine, theirs = self.content(), other.content()
        found = [key for key in mine | theirs if mine.get(key) != theirs.get(key)]
        return [f"seed ({self.seed}, not {other.seed})" if key == "seed" else key for key in found]


def format_of(store: Folder) -> int:
    attributes = (read_metadata(store, "") or {}).get("attributes")
    version = attributes.get("format") if isinstance(attributes, dict) else None
    return version if isinstance(version, int) else FORMAT


def stored_identity(run: Folder) -> Identity | None:
    """The identity of the run in this folder, or None if there is no run."""
    store = run / STORE
    if (version := format_of(store)) > FORMAT:
        raise InputError(
            f"{run} has store format {version}, newer than the format {FORMAT} that this crdask "
            "reads; upgrade crdask"
        )
    identity = _identity_in(store)
    if identity is None and store.get(METADATA) is not None:
        raise InputError(f"{store}/{METADATA} is damaged or is not crdask's; use another --out")
    return identity


def _identity_in(store: Folder) -> Identity | None:
    """The root's record or else its copy, since all else in a run depends on it."""
    record = read_record(store, "") or read_record(store, "data")
    return Identity.model_validate(record) if record and "sources" in record else None


def pages_of(store: Folder, role: Role, page: tuple[int, int], dtype: str) -> ChunkedArray:
    return ChunkedArray(store, f"data/{role}", page, dtype, compressed=True)


@dataclass(frozen=True)
class RunStore:
    """`residuals.zarr`. It holds no open handle, so tasks can be given it."""

    folder: Folder
    identity: Identity

    def __str__(self) -> str:
        return f"the store {self.folder}"

    @classmethod
    def open(cls, run: Folder) -> "RunStore":
        identity = stored_identity(run)
        if identity is None:
            raise InputError(f"{run} is not a run's folder: it has no {STORE}")
        return cls(run / STORE, identity)

    @classmethod
    def claim(cls, run: Folder, identity: Identity) -> "RunStore":
        """The store for this data in `run`, which may not exist yet. Nothing is written."""
        found = stored_identity(run)
        if found is None:
            others = run.holds_others_files((STORE,)) or (run / STORE).holds_others_files()
            if others:
                raise InputError(
                    f"{run} holds other files ({', '.join(others[:3])}) and no run; "
                    "give --out a new or empty folder"
                )
        elif differences := found.differences(identity):
            raise InputError(
                f"{run} holds the run of another data set or seed, which differs in its "
                f"{' and '.join(differences)}; use another --out"
            )
        return cls(run / STORE, found or identity)

    def create(self) -> None:
        """Write the identity and the class names. A rival with other data that came first wins.

        Each format only adds to the one before, so this is also all that an upgrade takes.
        """
        record = {"format": FORMAT, **self.identity.model_dump(mode="json")}
        if self.read("data") is None:
            self.folder.put_new(METADATA, sealed(record))
        if not self.is_there():
            raise InputError(f"another sweep has just started a run in {self.folder}")
        for group in ("", "data"):
            self.write(group, record)
        names = np.array(self.identity.names[: self.identity.n_classes], np.dtypes.StringDType())
        for key, content in array_files(data=names, dimension_names=["class"]).items():
            if self.folder.get(f"class/{key}") != content:
                self.folder.put(f"class/{key}", content)
        for group in ("splits", "matrices", "phi", "scenes", "features"):
            self.write(group, {})

    def is_there(self) -> bool:
        return _identity_in(self.folder) == self.identity

    def write(self, path: str, record: dict[str, Any]) -> None:
        write_record(self.folder, path, record)

    def read(self, path: str) -> dict[str, Any] | None:
        return read_record(self.folder, path)

    # The data

    @property
    def n_samples(self) -> int:
        return sum(source.n_rows for source in self.identity.sources.values())

    def samples(self, role: Role) -> ChunkedArray:
        source = self.identity.sources[role]
        return pages_of(self.folder, role, (source.page_rows, source.n_features), source.dtype)

    def sparse_samples(self, role: Role) -> StoredRows | None:
        """In place of `samples`, for a file that is stored sparse."""
        source = self.identity.sources[role]
        if source.n_values is None:
            return None
        shape = source.n_rows, source.n_features
        return StoredRows(self.folder, f"data/{role}", shape, source.n_values, source.dtype)

    def used_columns(self) -> Ints | None:
        """Those in which any sample has a value, if the samples are stored sparse."""
        stored = filter(None, map(self.sparse_samples, self.identity.sources))
        found = [each.used_columns() for each in stored]
        return np.unique(np.concatenate(found)) if found else None

    def take(self, rows: Ints) -> Array:
        """The samples with these ascending numbers, which must be of one width."""
        samples: Array = stacked([self.take_from(*each) for each in self.by_file(rows)])
        return samples

    def take_from(self, role: Role, rows: Ints) -> Array:
        """The samples with these ascending numbers in one file."""
        if sparse := self.sparse_samples(role):
            samples: Array = sparse.take(rows)
            return samples
        pages, array = by_page(rows, self.identity.sources[role].page_rows), self.samples(role)
        return np.concatenate([array.read((page, 0))[lines] for page, lines in pages])

    def by_file(self, rows: Ints) -> Iterator[tuple[Role, Ints]]:
        """Each file that holds some of these ascending samples, with their numbers in it."""
        for role in ROLES:
            if source := self.identity.sources.get(role):
                if len(own := rows[rows < source.n_rows]):
                    yield role, own
                rows = rows[rows >= source.n_rows] - source.n_rows

    def _column(self, name: str) -> ChunkedArray:
        return ChunkedArray(self.folder, f"data/{name}", (self.n_samples,), "int32", True)

    def save_sample_index(self, sample_index: SampleIndex) -> None:
        """The units are no part of the identity, so a later sweep may replace them."""
        labels, units = self._column("labels"), self._column("units")
        for column in (labels, units):
            column.describe({"sample": self.n_samples})
        labels.keep((0,), sample_index.labels)
        if not (units.holds((0,)) and np.array_equal(self.units(), sample_index.units)):
            units.write((0,), sample_index.units)

    def labels(self) -> Ints:
        return self._column("labels").read((0,))

    def units(self) -> Ints:
        return self._column("units").read((0,))

    def save_names(self, ids: Mapping[Role, Texts | None], groups: Texts | None) -> None:
        """Each file's IDs and the training file's groups, which are no part of the identity."""
        given: dict[tuple[str, Role], Texts | None] = {("groups", "train"): groups}
        given |= {("ids", role): texts for role, texts in ids.items()}
        found = {key: texts for key, texts in given.items() if texts is not None}
        hashes = [self._texts(*key).save(texts, f"{key[1]}_row") for key, texts in found.items()]
        self.write(NAMES, {"arrays": list(map(list, found)), "hashes": hashes} if found else {})

    def _texts(self, kind: str, role: Role) -> StoredTexts:
        return StoredTexts(self.folder, f"data/{role}_{kind}", self.identity.sources[role].n_rows)

    def _stored_texts(self) -> dict[tuple[str, Role], StoredTexts]:
        listed = (self.read(NAMES) or {}).get("arrays", ())
        return {(kind, role): self._texts(kind, role) for kind, role in listed}

    def ids(self, rows: Ints) -> Texts | None:
        """The IDs of these ascending samples: "" in a file without any, and None if none has."""
        stored = {
            role: each for (kind, role), each in self._stored_texts().items() if kind == "ids"
        }
        if not stored:
            return None
        found = [
            stored[role].take(own) if role in stored else np.full(len(own), "")
            for role, own in self.by_file(rows)
        ]
        return np.concatenate([np.array([], str), *found])

    def names(self) -> dict[str, Texts]:
        """The `ids` and the `groups` of the training file's samples, if it had them."""
        record = self.read(NAMES) or {}
        inline = {kind: np.array(record[kind]) for kind in ("ids", "groups") if kind in record}
        stored = self._stored_texts().items()
        return inline | {
            k: s.take(np.arange(s.n_rows)) for (k, role), s in stored if role == "train"
        }

    def data_keys(self) -> list[str]:
        pages = [key for role in self.identity.sources for key in self._page_keys(role)]
        columns = [self._column(name).key((0,)) for name in ("labels", "units")]
        texts = [key for each in self._stored_texts().values() for key in each.chunk_keys()]
        return [*pages, *columns, *texts, *self._matrix_keys()]

    def _page_keys(self, role: Role) -> Iterator[str]:
        if sparse := self.sparse_samples(role):
            return sparse.chunk_keys()
        array = self.samples(role)
        return (array.key((page, 0)) for page in range(self.identity.sources[role].n_pages))

    def _matrix_keys(self) -> Iterator[str]:
        for name in self.folder.children("matrices"):
            if shape := self._shape(f"matrices/{name}"):
                yield self._matrix(name, shape).key((0,) * len(shape))

    def _shape(self, path: str) -> tuple[int, ...]:
        return tuple((read_metadata(self.folder, path) or {}).get("shape", ()))

    # Splits

    def split_array(self, key: str, name: str) -> ChunkedArray:
        return ChunkedArray(self.folder, f"splits/{key}/{name}", (1, self.n_samples), "int8", True)

    def save_split(self, key: str, resample: int, split: Split) -> None:
        for name, values in (("roles", split.roles), ("folds", split.folds)):
            array = self.split_array(key, name)
            array.keep((resample, 0), values)
            self._cover(array, {"draw": resample + 1, "sample": self.n_samples})

    def split(self, key: str, resample: int) -> Split:
        roles, folds = (self.split_array(key, n).read((resample, 0))[0] for n in ("roles", "folds"))
        return Split(roles, folds)

    def _cover(self, array: ChunkedArray, sizes: dict[str, int]) -> None:
        """Describe the array, but never shorten its first dimension."""
        first, stored = next(iter(sizes)), self._shape(array.path)
        array.describe(sizes | {first: max((sizes[first], *stored[:1]))})

    # Users' matrices and the hashes of Φ

    def _matrix(self, name: str, shape: tuple[int, ...]) -> ChunkedArray:
        return ChunkedArray(self.folder, f"matrices/{name}", shape, "float64", True)

    def save_matrix(self, name: str, values: Floats) -> None:
        array = self._matrix(name, values.shape)
        array.describe({f"{name}_{axis}": size for axis, size in enumerate(values.shape)})
        array.keep((0,) * values.ndim, values)

    def matrix(self, name: str) -> Floats:
        if not (shape := self._shape(f"matrices/{name}")):
            raise unreadable(self.folder, f"matrices/{name}", "missing")
        return self._matrix(name, shape).read((0,) * len(shape))

    def _phi_hashes(self, name: str) -> ChunkedArray:
        return ChunkedArray(self.folder, f"phi/{name}", (1,), "uint64")

    def expect_phi(self, name: str, n_realizations: int) -> None:
        self._cover(self._phi_hashes(name), {f"{name}_realization": n_realizations})

    def check_phi(self, name: str, realization: int, phi_hash: int, record: bool = True) -> None:
        """Refuse a Φ other than the one that this run's scores were computed with."""
        hashes = self._phi_hashes(name)
        if not hashes.holds((realization,)):
            if record:
                hashes.write((realization,), np.array([phi_hash], dtype=np.uint64))
        elif int(hashes.read((realization,))[0]) != phi_hash:
            raise RunError(
                f"this machine draws another Φ ({name}, realization {realization}) than the one "
                f"that {self.folder} was computed with; use the same NumPy, or another --out"
            )
