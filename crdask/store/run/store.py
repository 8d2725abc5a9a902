"""A run's store: whose it is, which format it has, and the copy of the data that it holds.

The run's samples are numbered through its files in the order training, validation, test.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from crdask.arrays import Array, Floats, Ints, Texts
from crdask.data.sparse import stacked
from crdask.errors import InputError, RunError
from crdask.files import Folder
from crdask.splitting.sample_index import ROLES, Role, SampleIndex
from crdask.splitting.splits import Split
from crdask.store import migrations
from crdask.store.chunks import (
    METADATA,
    TEXT,
    ChunkedArray,
    array_files,
    group_metadata,
    put_if_changed,
    read_metadata,
    unreadable,
)
from crdask.store.pages import PagedArray
from crdask.store.records import Stored, digest, read_record, sealed, write_record
from crdask.store.run.sparse import PagedSparseMatrix

FORMAT = 3
STORE = "residuals.zarr"
NAMES = "data/names"  # the record that lists the arrays of IDs and subjects
PAGE_BYTES = 2**20  # of dense samples
TEXT_PAGE_ROWS = 2**14

# The stored names of the samples' group numbers, of their IDs and of their subjects' names.
_GROUPS = "units"
_IDS = "ids"
_SUBJECTS = "groups"


class InputRecord(Stored):
    """One input file's samples, known by their content.

    Attributes
    ----------
    n_rows, n_features
        The shape of the samples.
    samples, labels, groups
        Hashes of the samples, of their labels and, if the file names any, of their subjects.
    dtype, page_rows
        The type in which the samples are stored, and how many dense ones are in a page.
    n_values
        How many values are not zero, if the samples are stored sparse.
    """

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
        """The size of an average sample as it is stored, before compression."""
        value_bytes = np.dtype(self.dtype).itemsize
        if self.n_values is None:
            return self.n_features * value_bytes
        index_bytes = 8  # for each value's column, and for each row's start
        return (value_bytes + index_bytes) * self.n_values // self.n_rows + index_bytes


class Identity(Stored):
    """The data and the seed that a run belongs to, which never change in it.

    Attributes
    ----------
    seed
        What decides the splits, every Φ and the noise.
    sources
        Each input file, by its role.
    names
        The training file's `n_classes` classes, and then any labels that only other files have.
    """

    seed: int
    sources: dict[Role, InputRecord]
    names: tuple[str, ...]
    n_classes: int

    @property
    def grouped(self) -> bool:
        """Whether any file names its samples' subjects."""
        return any(source.groups for source in self.sources.values())

    @property
    def fingerprint(self) -> str:
        """A hash of the seed and the data, which is a part of the key of all scores."""
        return digest(self._content())

    def differences(self, other: "Identity") -> list[str]:
        """Return the names of the parts in which `other` differs, such as "test labels"."""
        ours = self._content()
        theirs = other._content()
        parts = [part for part in ours | theirs if ours.get(part) != theirs.get(part)]
        details = {"seed": f"seed ({self.seed}, not {other.seed})"}
        width, other_width = (each.sources["train"].n_features for each in (self, other))
        if width != other_width:
            features = f"number of features ({width:,}, not {other_width:,})"
            details |= {part: features for part in parts if part.endswith("samples")}
        return list(dict.fromkeys(details.get(part, part) for part in parts))

    def _content(self) -> dict[str, Any]:
        """Return the seed and every hash. The keys are hashed too, so they must never change."""
        content: dict[str, Any] = {"seed": self.seed}
        for role, source in self.sources.items():
            file = "training" if role == "train" else role
            for part in ("samples", "labels", "groups"):
                content[f"{file} {part}"] = getattr(source, part)
        return content


def format_of(store: Folder) -> int:
    """Return the format that `store` declares, or the current one if it declares none."""
    attributes = (read_metadata(store, "") or {}).get("attributes")
    version = attributes.get("format") if isinstance(attributes, dict) else None
    return version if isinstance(version, int) else FORMAT


def stored_identity(run: Folder) -> Identity | None:
    """Return the identity of the run in the folder `run`, or None if there is no run.

    Raises
    ------
    InputError
        If the store has a newer format, or its identity is damaged.
    """
    store = run / STORE
    if (version := format_of(store)) > FORMAT:
        raise InputError(
            f"{run} has store format {version}, newer than the format {FORMAT} that this crdask "
            "reads; upgrade crdask"
        )
    identity = _read_identity(store)
    if identity is None and store.get(METADATA) is not None:
        raise InputError(f"{store}/{METADATA} is damaged or is not crdask's; use another --out")
    return identity


def _read_identity(store: Folder) -> Identity | None:
    """Read the root's record or else its copy, which is kept because all else depends on it."""
    record = read_record(store, "") or read_record(store, "data")
    return Identity.model_validate(record) if record and "sources" in record else None


@dataclass(frozen=True)
class RunStore:
    """A run's `residuals.zarr`. It holds no open handle, so tasks can be given it.

    Attributes
    ----------
    folder
        The Zarr group itself, inside the run's folder.
    identity
        The data and the seed that the run belongs to.
    """

    folder: Folder
    identity: Identity

    def __str__(self) -> str:
        return f"the store {self.folder}"

    @classmethod
    def open(cls, run: Folder) -> "RunStore":
        """Return the store of the existing run in the folder `run`."""
        identity = stored_identity(run)
        if identity is None:
            raise InputError(f"{run} is not a run's folder: it has no {STORE}")
        return cls(run / STORE, identity)

    @classmethod
    def claim(cls, run: Folder, identity: Identity) -> "RunStore":
        """Return the store for `identity` in `run`, which may not exist yet. Nothing is written.

        Raises
        ------
        InputError
            If the folder holds another run, or other files and no run.
        """
        existing = stored_identity(run)
        if existing is None:
            others = run.holds_others_files((STORE,)) or (run / STORE).holds_others_files()
            if others:
                raise InputError(
                    f"{run} holds other files ({', '.join(others[:3])}) and no run; "
                    "give --out a new or empty folder"
                )
        elif differences := existing.differences(identity):
            raise InputError(
                f"{run} holds the run of another data set or seed, which differs in its "
                f"{' and '.join(differences)}; use another --out. The same files are another data "
                "set if they are read differently, as with another --ignore"
            )
        return cls(run / STORE, existing or identity)

    def create(self) -> None:
        """Write the identity and the class names, unless a sweep of other data came first.

        Each format only adds to the one before, so this is also all that an upgrade takes.
        """
        record = {"format": FORMAT, **self.identity.model_dump(mode="json")}
        if self.read("data") is None:
            self.folder.put_new(METADATA, group_metadata(sealed(record)))
        if not self.is_there():
            raise InputError(
                f"another sweep has just started a run in {self.folder}. Wait for it to end, or "
                "use another --out"
            )
        for path in ("", "data"):
            self.write(path, record)
        names = np.array(self.identity.names[: self.identity.n_classes], np.dtypes.StringDType())
        for key, content in array_files(data=names, dimension_names=["class"]).items():
            put_if_changed(self.folder, f"class/{key}", content)
        for path in ("splits", "matrices", "phi", "scenes", "features"):
            self.write(path, {})

    def is_there(self) -> bool:
        """Return whether the folder, as this process sees it, holds this very run."""
        return _read_identity(self.folder) == self.identity

    def write(self, path: str, record: dict[str, Any]) -> None:
        """Write `record` as the attributes of the Zarr group at `path`."""
        write_record(self.folder, path, record)

    def read(self, path: str) -> dict[str, Any] | None:
        """Return the record at `path`, or None if it is missing or damaged."""
        return read_record(self.folder, path)

    def data_keys(self) -> list[str]:
        """Return the key of every chunk of samples, labels, groups, names and users' matrices."""
        arrays = [self.samples(role) for role in self.identity.sources]
        arrays += [self._column("labels"), self._column(_GROUPS)]
        arrays += [self._texts(kind, role) for kind, role in self._listed_texts()]
        keys = [key for array in arrays for key in array.page_keys()]
        for name in self.folder.children("matrices"):
            if shape := self._stored_shape(f"matrices/{name}"):
                keys += self._matrix(name, shape).page_keys()
        return keys

    def _stored_shape(self, path: str) -> tuple[int, ...]:
        """Return the shape in an array's metadata, or () if it has none."""
        return tuple((read_metadata(self.folder, path) or {}).get("shape", ()))

    def _grow(self, array: ChunkedArray, sizes: dict[str, int]) -> None:
        """Write an array's metadata, but never shorten its first dimension."""
        first = next(iter(sizes))
        length = max((sizes[first], *self._stored_shape(array.path)[:1]))
        array.write_metadata(sizes | {first: length})

    # Samples

    @property
    def n_samples(self) -> int:
        """The number of samples in all files together."""
        return sum(source.n_rows for source in self.identity.sources.values())

    def samples(self, role: Role) -> PagedArray | PagedSparseMatrix:
        """Return the samples of the file with this `role`, which are read on demand."""
        source = self.identity.sources[role]
        path = f"data/{role}"
        shape = (source.n_rows, source.n_features)
        if source.n_values is None:
            return PagedArray.at(self.folder, path, shape, source.dtype, source.page_rows)
        return PagedSparseMatrix(self.folder, path, shape, source.n_values, source.dtype)

    def used_columns(self) -> Ints | None:
        """Return the columns in which any sparse sample has a value; None if all are dense."""
        files = map(self.samples, self.identity.sources)
        columns = [file.used_columns() for file in files if isinstance(file, PagedSparseMatrix)]
        return np.unique(np.concatenate(columns)) if columns else None

    def take(self, rows: Ints) -> Array:
        """Return the samples whose ascending numbers are `rows`. They must be of one width."""
        parts = [self.take_from(role, file_rows) for role, file_rows in self.by_file(rows)]
        samples: Array = stacked(parts)
        return samples

    def take_from(self, role: Role, rows: Ints) -> Array:
        """Return the samples whose ascending numbers in the file with this `role` are `rows`."""
        samples: Array = self.samples(role).take(rows)
        return samples

    def by_file(self, rows: Ints) -> Iterator[tuple[Role, Ints]]:
        """Yield each file that holds some of the ascending `rows`, with their numbers in it."""
        for role in ROLES:
            if role not in self.identity.sources:
                continue
            n_rows = self.identity.sources[role].n_rows
            file_rows = rows[rows < n_rows]
            if len(file_rows):
                yield role, file_rows
            rows = rows[rows >= n_rows] - n_rows

    # Labels and groups

    def save_sample_index(self, sample_index: SampleIndex) -> None:
        """Write the labels and the groups of `sample_index`.

        The groups are no part of the identity, so a later sweep may replace them.
        """
        self._column("labels").save(sample_index.labels, ["sample"])
        self._column(_GROUPS).overwrite(sample_index.groups, ["sample"])

    def labels(self) -> Ints:
        """Return each sample's label, as an index into the identity's names: (n_samples,)."""
        return self._column("labels").read_page(0)

    def groups(self) -> Ints:
        """Return each sample's group, as a number that its members share: (n_samples,)."""
        return self._column(_GROUPS).read_page(0)

    def _column(self, name: str) -> PagedArray:
        """Return an array with a number for each sample, all in one page."""
        n_samples = self.n_samples
        return PagedArray.at(self.folder, f"data/{name}", (n_samples,), "int32", n_samples)

    # IDs and subjects

    def save_names(
        self, ids: Mapping[Role, Texts | None], subjects: Mapping[Role, Texts | None]
    ) -> None:
        """Write each file's `ids` and `subjects`, where there are any.

        They are no part of the identity, so a later sweep may replace them.
        """
        columns = [(_SUBJECTS, role, texts) for role, texts in subjects.items()]
        columns += [(_IDS, role, texts) for role, texts in ids.items()]
        arrays = []
        hashes = []
        for kind, role, texts in columns:
            if texts is not None:
                arrays.append([kind, role])
                hashes.append(self._texts(kind, role).overwrite(texts, [f"{role}_row"]))
        self.write(NAMES, {"arrays": arrays, "hashes": hashes} if arrays else {})

    def ids(self, rows: Ints) -> Texts | None:
        """Return the IDs of the ascending `rows`: "" in a file without any, and None if all are."""
        roles_with_ids = [role for kind, role in self._listed_texts() if kind == _IDS]
        if not roles_with_ids:
            return None
        parts = [np.array([], str)]
        for role, file_rows in self.by_file(rows):
            if role in roles_with_ids:
                parts.append(self._texts(_IDS, role).take(file_rows).astype(str))
            else:
                parts.append(np.full(len(file_rows), ""))
        return np.concatenate(parts)

    def training_ids(self) -> Texts | None:
        """Return the ID of every sample of the training file, or None if it has none."""
        return self._training_texts(_IDS)

    def training_subjects(self) -> Texts | None:
        """Return the subject of every sample of the training file, or None if it names none."""
        return self._training_texts(_SUBJECTS)

    def subjects(self) -> Texts | None:
        """Return every sample's subject: "" in a file without any, and None if no file has any."""
        by_file = {
            role: self._texts(kind, role)[:].astype(str)
            for kind, role in self._listed_texts()
            if kind == _SUBJECTS
        }
        if not by_file:
            return None
        files = self.by_file(np.arange(self.n_samples))
        return np.concatenate([by_file.get(role, np.full(len(rows), "")) for role, rows in files])

    def _training_texts(self, kind: str) -> Texts | None:
        if (kind, "train") in self._listed_texts():
            return self._texts(kind, "train")[:].astype(str)
        return migrations.inline_names(self.read(NAMES) or {}, kind)

    def _listed_texts(self) -> list[tuple[str, Role]]:
        """Return the kind and the file of each array of IDs or subjects."""
        return [(kind, role) for kind, role in (self.read(NAMES) or {}).get("arrays", ())]

    def _texts(self, kind: str, role: Role) -> PagedArray:
        n_rows = self.identity.sources[role].n_rows
        page_rows = min(n_rows, TEXT_PAGE_ROWS)
        return PagedArray.at(self.folder, f"data/{role}_{kind}", (n_rows,), TEXT, page_rows)

    # Splits

    def save_split(self, key: str, resample: int, split: Split) -> None:
        """Write one draw of a split, unless it is there already.

        Parameters
        ----------
        key
            The hash of the split's recipe.
        resample
            The number of the draw.
        split
            Each sample's role and fold.
        """
        for name, values in (("roles", split.roles), ("folds", split.folds)):
            array = self._split_array(key, name)
            array.write_if_missing((resample, 0), values)
            self._grow(array, {"draw": resample + 1, "sample": self.n_samples})

    def split(self, key: str, resample: int) -> Split:
        """Return the draw numbered `resample` of the split recipe with this `key`."""
        roles = self._split_array(key, "roles").read((resample, 0))[0]
        folds = self._split_array(key, "folds").read((resample, 0))[0]
        return Split(roles, folds)

    def split_keys(self, key: str, resample: int) -> list[str]:
        """Return the keys of the chunks of one draw. The parameters are those of `split`."""
        return [self._split_array(key, name).key((resample, 0)) for name in ("roles", "folds")]

    def _split_array(self, key: str, name: str) -> ChunkedArray:
        path = f"splits/{key}/{name}"
        return ChunkedArray(self.folder, path, (1, self.n_samples), "int8", compressed=True)

    # Users' matrices

    def save_matrix(self, name: str, values: Floats) -> None:
        """Write the `values` of a user's own Φ or weights under `name`, which is their hash."""
        dimensions = [f"{name}_{axis}" for axis in range(values.ndim)]
        self._matrix(name, values.shape).save(values, dimensions)

    def matrix(self, name: str) -> Floats:
        """Return the user's matrix that was saved under `name`."""
        shape = self._stored_shape(f"matrices/{name}")
        if not shape:
            raise unreadable(self.folder, f"matrices/{name}", "missing")
        return self._matrix(name, shape).read_page(0)

    def _matrix(self, name: str, shape: tuple[int, ...]) -> PagedArray:
        return PagedArray.at(self.folder, f"matrices/{name}", shape, "float64", shape[0])

    # The hashes of random Φ

    def expect_phi(self, name: str, n_realizations: int) -> None:
        """Make room for the hashes of `n_realizations` of the random Φ with this `name`."""
        self._grow(self._phi_hashes(name), {f"{name}_realization": n_realizations})

    def check_phi(self, name: str, realization: int, phi_hash: int, record: bool = True) -> None:
        """Refuse a Φ other than the one that this run's scores were computed with.

        Parameters
        ----------
        name, realization
            Which Φ it is. See `SettingPlan.phi_name`.
        phi_hash
            The hash of the Φ that this machine has drawn.
        record
            Whether to store the hash if the run has none yet.
        """
        hashes = self._phi_hashes(name)
        if not hashes.holds((realization,)):
            if record:
                hashes.write((realization,), np.array([phi_hash], dtype=np.uint64))
        elif int(hashes.read((realization,))[0]) != phi_hash:
            raise RunError(
                f"this machine draws another random projection ({name}, realization "
                f"{realization}) than the one that {self.folder} was computed with. Use the same "
                "version of NumPy, or another --out"
            )

    def _phi_hashes(self, name: str) -> ChunkedArray:
        return ChunkedArray(self.folder, f"phi/{name}", (1,), "uint64")
