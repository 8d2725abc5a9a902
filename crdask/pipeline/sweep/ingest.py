"""Taking in a data set: checking it, knowing it by its content, and copying it into the store."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from crdask.arrays import Ints, Texts, batches
from crdask.config.options import Job
from crdask.data.codes import codes_of, encode_labels, firsts, occur_in, sorted_names
from crdask.data.hashing import dense_row_hashes, row_hashes
from crdask.data.kinds import kind_of, with_kind
from crdask.data.row_source import SlicedRows
from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.data.sparse import Sparse, is_sparse, n_used_if_sparse
from crdask.data.value_checks import check_values
from crdask.errors import InputError
from crdask.files import Folder
from crdask.model.sparse_format import working_schema
from crdask.model.spec import ModelSpec
from crdask.phrases import counted
from crdask.pipeline.sweep.spool import Spool, spool_directory
from crdask.readers.rows import SparseRows, sparse_rows
from crdask.readers.samples import Dataset, FileSamples
from crdask.splitting.groups import Groups, SampleFile, find_groups, subject_numbers
from crdask.splitting.recipe import Size, SplitRecipe
from crdask.splitting.sample_index import ROLES, Role, SampleIndex, number_groups
from crdask.store.pages import PagedArray
from crdask.store.records import digest
from crdask.store.run.scenes import SceneArray
from crdask.store.run.store import PAGE_BYTES, Identity, InputRecord, RunStore

READ_BYTES = 2**23
# Up to so many cells, sparse samples are known by the same digest as dense ones. Past it,
# hashing the zeros would take more than some seconds.
MAX_HASHED_CELLS = 2**34


def rows_in(samples: FileSamples, n_bytes: int) -> int:
    if is_sparse(samples.values):
        return samples.values.shape[0]
    return max(n_bytes // (samples.values.shape[1] * samples.values.dtype.itemsize), 1)


def _read_through(samples: FileSamples, impute: bool, hashes: Ints, spool: Spool | None) -> None:
    for part in batches(len(hashes), rows_in(samples, PAGE_BYTES) * (READ_BYTES // PAGE_BYTES)):
        rows = samples.values[part]
        check_values(samples.source, part.start, rows, impute)
        hashes[part] = row_hashes(rows)
        if spool is not None:
            spool.append(rows)


def _spools(parts: dict[Role, FileSamples], run: Folder | None) -> dict[Role, Spool]:
    """For the files that are not in memory, if the `run` will want their pages."""
    files = {role: p for role, p in parts.items() if p.streamed and not is_sparse(p.values)}
    size = sum(math.prod(part.values.shape) * part.values.dtype.itemsize for part in files.values())
    if run is None or not files or (directory := spool_directory(run, size)) is None:
        return {}
    spools = {}
    for role, part in files.items():
        (page_rows, _), dtype = _paging(part)
        array = PagedArray.at(run, f"data/{role}", part.values.shape, dtype, page_rows)
        spools[role] = Spool(array, directory)
    return spools


def _paging(samples: FileSamples) -> tuple[tuple[int, int], str]:
    """The shape and the type of its pages in the store."""
    (n_rows, n_features), dtype = samples.values.shape, samples.values.dtype
    name = "float64" if dtype.itemsize > 8 else "uint8" if dtype.kind == "b" else dtype.name
    return (min(rows_in(samples, PAGE_BYTES), n_rows), n_features), name


def _text_digest(texts: Texts) -> str:
    names, codes = codes_of(texts)
    return digest([names.tolist(), hashlib.sha256(codes.astype("<i4").data).hexdigest()])


@dataclass(frozen=True, eq=False)
class IngestedData:
    """A data set that has been read through once. `hashes` has one entry for every sample."""

    name: str
    parts: dict[Role, FileSamples]
    hashes: Ints
    sample_index: SampleIndex
    identity: Identity
    groups: Groups

    @classmethod
    def of(cls, dataset: Dataset, job: Job, run: Folder | None = None) -> "IngestedData":
        """`run` is where, or beside which, the samples will be stored, if they are yet to be."""
        parts = {role: part for role in ROLES if (part := getattr(dataset, role)) is not None}
        parts = _kept_sparse(parts | {"train": with_kind(dataset.train)})
        names = sorted_names(_labels(dataset.train))
        _check_classes(dataset.train, names)
        others = {name for part in parts.values() for name in np.unique(_labels(part)).tolist()}
        every = names + sorted(others - set(names))
        edges, spools = np.cumsum([p.values.shape[0] for p in parts.values()]), _spools(parts, run)
        joined = np.empty(edges[-1], dtype="<u8")
        hashes = dict(zip(parts, np.split(joined, edges[:-1]), strict=True))
        for role, part in parts.items():
            _read_through(part, job.impute, hashes[role], spools.get(role))
        sources = {role: _source(part, hashes[role]) for role, part in parts.items()}
        parts |= {role: replace(parts[role], values=spool) for role, spool in spools.items()}
        labels = np.concatenate([encode_labels(_labels(part), every) for part in parts.values()])
        files = [
            _sample_file(part, hashes[role], is_measured=job.measured and role == "test")
            for role, part in parts.items()
        ]
        groups = find_groups(files, labels[: edges[0]], parts["train"].schema, job.group == "none")
        sample_index = SampleIndex(
            labels=labels,
            groups=groups.numbers,
            names=tuple(every),
            n_classes=len(names),
            counts={role: len(hashes.get(role, ())) for role in ROLES},
            grouped=dataset.train.subjects is not None,
            positions=dataset.train.positions,
            copies=groups.copies,
        )
        identity = Identity(
            seed=job.seed, sources=sources, names=sample_index.names, n_classes=len(names)
        )
        return cls(dataset.name, parts, joined, sample_index, identity, groups)

    def in_working_schema(self, job: Job, spec: ModelSpec) -> "IngestedData":
        """Return the data as a `job` and its `spec` work on it: sparse, unless it must be dense."""
        train = self.parts["train"]
        sizes = np.minimum(self.class_sizes, job.limit_per_class or self.class_sizes)
        n_samples = max(_n_taken(sizes, size) for size in job.train_per_class or (None,))
        train = replace(train, schema=working_schema(train.schema, spec, n_samples))
        return replace(self, parts=self.parts | {"train": train})

    def grouping_key(self, recipe: SplitRecipe) -> list[str]:
        """Return hashes of all that decides a split besides its recipe and the run's identity.

        The identity already settles the exact repeats and the named subjects, so the list is empty
        unless there are other groups, or a count of samples meets copies.
        """
        sizes: dict[Role, list[Size]] = {role: [] for role in self.parts}
        for role in ROLES:
            sizes[role if role in self.parts else "train"].append(getattr(recipe, role))
        key = []
        for role, own in sizes.items():
            rows = self.sample_index.rows_of(role)
            if role in self._regrouped_files and (role == "train" or any(own)):
                key.append(_partition_digest(self.groups.numbers[rows]))
            if any(isinstance(size, int) for size in own) and self.sample_index.has_copies(role):
                key.append(f"distinct {role} {_partition_digest(self.groups.copies[rows])}")
        return key

    @cached_property
    def _regrouped_files(self) -> set[Role]:
        """The files whose groups are not those that the run's identity settles."""
        if not (self.groups.n_near_sets or any(p.subjects_from_ids for p in self.parts.values())):
            return set()
        rows = {role: self.sample_index.rows_of(role) for role in self.parts}
        files = [
            SampleFile(None, self.hashes[rows[role]], _identified_groups(part))
            for role, part in self.parts.items()
        ]
        settled = number_groups(self.hashes, subject_numbers(files))
        return {
            role
            for role, own in rows.items()
            if _partition_digest(settled[own]) != _partition_digest(self.groups.numbers[own])
        }

    @property
    def schema(self) -> Schema:
        return self.parts["train"].schema

    @property
    def class_sizes(self) -> Ints:
        """In the training file."""
        return np.bincount(self.sample_index.labels[: self.sample_index.counts["train"]])

    @cached_property
    def positions(self) -> dict[Role, SceneArray]:
        """Of the files that are scenes."""
        return {
            r: SceneArray.of(p.positions) for r, p in self.parts.items() if p.positions is not None
        }

    @cached_property
    def cubes(self) -> dict[Role, SceneArray]:
        """This reads every scene through, so only a view with a window asks for it."""
        if flat := [part.source for part in self.parts.values() if part.cube is None]:
            raise InputError(f"{flat[0]} is not a scene, so it has no windows; use --view raw")
        return {r: SceneArray.of(p.cube) for r, p in self.parts.items() if p.cube is not None}

    def take_training(self, rows: Ints) -> SampleSet:
        """Read the samples of the training file at these ascending `rows`."""
        train = self.parts["train"]
        positions = None if train.positions is None else train.positions[rows]
        values = train.row_source.take(rows)
        return SampleSet(values, train.schema, positions=positions, cube=train.cube)

    def repeats(self, rows: Ints, among: Ints) -> int:
        """How many of `rows` have the very features of one of `among`."""
        return int(occur_in(np.sort(self.hashes[rows]), np.sort(self.hashes[among])).sum())

    def copy_into(self, store: RunStore, with_cubes: bool) -> None:
        """Store the pages that are missing or damaged, so that workers need only the run."""
        store.save_sample_index(self.sample_index)
        store.save_names(
            {role: part.ids for role, part in self.parts.items()}, self.parts["train"].subjects
        )
        for role, part in self.parts.items():
            if part.positions is not None:
                self.positions[role].save(store, part.positions)
            if with_cubes and part.cube is not None:
                self.cubes[role].save(store, part.cube)
            stored = store.samples(role)
            if isinstance(stored, PagedArray):
                self._copy_pages(stored, role)
            else:
                stored.save(sparse_rows(part.values, slice(None)))

    def _copy_pages(self, array: PagedArray, role: Role) -> None:
        """Copy a file's dense samples from its spool, or else read them again and check them."""
        part = self.parts[role]
        array.write_metadata([f"{role}_row", f"{role}_feature"])
        spool = part.values if isinstance(part.values, Spool) else None
        if spool and spool.fits(array):
            spool.copy_into(array)
        else:
            hashes = self.hashes[self.sample_index.rows_of(role)]
            for page in array.missing_pages():
                rows = array.rows_of(page)
                values = part.values[rows]
                if not np.array_equal(row_hashes(values), hashes[rows]):
                    raise InputError(f"{part.source} changed while it was being read")
                array.write_page(page, np.asarray(values))
        if spool:
            spool.close()

    def description(self) -> Iterator[str]:
        for role, part in self.parts.items():
            labels = self.sample_index.labels[self.sample_index.rows_of(role)]
            sizes = np.bincount(labels)
            present = np.flatnonzero(sizes)
            least, most = present[sizes[present].argmin()], present[sizes[present].argmax()]
            names = self.sample_index.names
            extremes = (
                f"smallest and largest both with {sizes[least]:,}"
                if least == most
                else f"smallest {names[least]!r} with {sizes[least]:,}, "
                f"largest {names[most]!r} with {sizes[most]:,}"
            )
            yield (
                f"{role.capitalize()}: {part.source}: {len(labels):,} samples, "
                f"{part.values.shape[1]:,} features, {counted(len(present), 'class')} ({extremes})."
            )
            yield from ("  " + note.removeprefix(f"{part.source}: ") for note in part.notes)
            if unseen := [repr(names[i]) for i in present if i >= self.sample_index.n_classes]:
                yield (
                    f"  {int(sizes[self.sample_index.n_classes :].sum()):,} samples have a label "
                    "that "
                    f"training never saw ({', '.join(unseen[:5])}); they count as wrong."
                )


def _n_taken(class_sizes: Ints, size: Size) -> int:
    """How many samples a count or a share of each class comes to, at most."""
    if isinstance(size, float):
        return int(np.maximum(np.round(size * class_sizes), 1).sum())
    return int(np.minimum(class_sizes, size or class_sizes).sum())


def _kept_sparse(parts: dict[Role, FileSamples]) -> dict[Role, FileSamples]:
    """If the training samples stay sparse, every part is held so, but for measurements."""
    rows, schema = parts["train"].values, parts["train"].schema
    n_used = n_used_if_sparse(rows.matrix) if isinstance(rows, SparseRows) else None
    if n_used is None or not kind_of(schema).may_stay_sparse:
        return parts
    sparse = {
        role: replace(part, values=sparse_rows(part.values, slice(None)))
        for role, part in parts.items()
        if not part.schema.measured
    }
    schema = replace(schema, n_used=n_used)
    return parts | sparse | {"train": replace(sparse["train"], schema=schema)}


def _labels(samples: FileSamples) -> Texts:
    if samples.labels is None:
        raise InputError(f"{samples.source} has no labels")
    return samples.labels


def _check_classes(train: FileSamples, names: list[str]) -> None:
    if len(names) < 2:
        found = f"only one class, {names[0]!r}" if names else "no samples"
        raise InputError(f"{train.source} has {found}; classifying needs at least two classes")


def _sample_file(samples: FileSamples, hashes: Ints, is_measured: bool) -> SampleFile:
    """Describe a file for the search for groups. Measurements cannot be compared with samples."""
    reader = None if is_measured else SlicedRows(samples.values)
    return SampleFile(reader, hashes, samples.subjects)


def _identified_groups(samples: FileSamples) -> Texts | None:
    """The subjects that are part of the run's identity."""
    return None if samples.subjects_from_ids else samples.subjects


def _partition_digest(numbers: Ints) -> str:
    """A hash of which samples share a number, whatever the numbers are."""
    return hashlib.sha256(firsts(numbers).astype("<i4").data).hexdigest()


def _source(samples: FileSamples, hashes: Ints) -> InputRecord:
    rows: Sparse = samples.values
    ((page_rows, _), dtype), sparse = _paging(samples), is_sparse(rows)
    if sparse and rows.shape[0] * rows.shape[1] <= MAX_HASHED_CELLS:
        hashes = dense_row_hashes(rows)
    groups = _identified_groups(samples)
    return InputRecord(
        n_rows=len(hashes),
        n_features=samples.values.shape[1],
        samples=hashlib.sha256(hashes.data).hexdigest()[:16],
        labels=_text_digest(_labels(samples)),
        groups=None if groups is None else _text_digest(groups),
        dtype=dtype,
        page_rows=page_rows,
        n_values=rows.nnz if sparse else None,
    )
