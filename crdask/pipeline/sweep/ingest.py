"""Taking in a data set: checking and hashing its samples, and copying them into the store."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from crdask.arrays import Ints
from crdask.config.options import Job
from crdask.data.codes import encode_labels, occur_in, sorted_names
from crdask.data.kinds import kind_of
from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.data.sparse import is_sparse, n_used_if_sparse
from crdask.errors import InputError
from crdask.files import Folder
from crdask.model.sparse_format import working_schema
from crdask.model.spec import ModelSpec
from crdask.parallel.local import LocalEngine
from crdask.parallel.start import Engines
from crdask.phrases import counted, note_under
from crdask.pipeline.sweep.file_passes import FilePasses, ThreadedRows
from crdask.pipeline.sweep.input_records import (
    input_record,
    labels_of,
    page_rows,
    partition_digest,
    recorded_subjects,
    stored_type,
)
from crdask.pipeline.sweep.spool import Spool, spool_directory
from crdask.readers.rows import SparseRows, sparse_rows
from crdask.readers.samples import Dataset, FileSamples
from crdask.splitting.groups import Groups, SampleFile, find_groups, subject_numbers
from crdask.splitting.recipe import Size, SplitRecipe
from crdask.splitting.sample_index import ROLES, Role, SampleIndex, number_groups
from crdask.store.pages import PagedArray
from crdask.store.run.scenes import SceneArray
from crdask.store.run.store import Identity, RunStore


@dataclass(frozen=True, eq=False)
class IngestedData:
    """A data set that has been read through once, and whose groups have been found.

    Attributes
    ----------
    name
        What the data set is called in the default name of its run.
    parts
        The samples of each file, by the file's role.
    hashes : (n_samples,)
        A hash of every sample's values, over all the files in the order of their roles.
    sample_index
        Every sample's label and group, in the same order.
    identity
        What the store knows this data by.
    groups
        The groups, with the sets of copies that they were made from.
    """

    name: str
    parts: dict[Role, FileSamples]
    hashes: Ints
    sample_index: SampleIndex
    identity: Identity
    groups: Groups

    @classmethod
    def of(cls, dataset: Dataset, job: Job, engines: Engines, run: Folder | None) -> "IngestedData":
        """Read every sample once, to check it and hash it, and then find the groups.

        Parameters
        ----------
        dataset
            The files as the readers opened them.
        job
            The sweep's options.
        engines
            What may read the files.
        run
            The run's folder or its parent, or None if no samples are to be stored. With a folder,
            files that are not in memory are copied to a `Spool`, so that they need not be read
            again.
        """
        parts = {role: part for role in ROLES if (part := getattr(dataset, role)) is not None}
        parts = _kept_sparse(parts)
        classes = sorted_names(labels_of(dataset.train))
        _check_classes(dataset.train, classes)
        all_labels: set[str] = set()
        for part in parts.values():
            all_labels.update(np.unique(labels_of(part)).tolist())
        names = classes + sorted(all_labels - set(classes))

        ends = np.cumsum([part.values.shape[0] for part in parts.values()])
        all_hashes = np.empty(ends[-1], dtype="<u8")
        hashes = dict(zip(parts, np.split(all_hashes, ends[:-1]), strict=True))
        passes = {role: FilePasses.of(part, engines) for role, part in parts.items()}
        spools = _spools(passes, run)
        for role in parts:
            passes[role].check(job.impute, hashes[role], spools.get(role))
        sources = {role: input_record(part, hashes[role]) for role, part in parts.items()}
        parts |= {role: replace(parts[role], values=spool) for role, spool in spools.items()}

        labels = np.concatenate([encode_labels(labels_of(part), names) for part in parts.values()])
        files = [
            _sample_file(part, hashes[role], job.measured and role == "test", passes[role].threads)
            for role, part in parts.items()
        ]
        groups = find_groups(files, labels[: ends[0]], parts["train"].schema, job.group == "none")
        sample_index = SampleIndex(
            labels=labels,
            groups=groups.numbers,
            names=tuple(names),
            n_classes=len(classes),
            counts={role: len(hashes.get(role, ())) for role in ROLES},
            grouped=dataset.train.subjects is not None,
            positions=dataset.train.positions,
            copies=groups.copies,
        )
        identity = Identity(
            seed=job.seed, sources=sources, names=sample_index.names, n_classes=len(classes)
        )
        return cls(dataset.name, parts, all_hashes, sample_index, identity, groups)

    def in_working_schema(self, job: Job, spec: ModelSpec) -> "IngestedData":
        """Return the data as a `job` and its `spec` work on it: sparse, unless it must be dense."""
        train = self.parts["train"]
        sizes = np.minimum(self.class_sizes, job.limit_per_class or self.class_sizes)
        n_samples = max(_n_taken(sizes, size) for size in job.train_per_class or (None,))
        train = replace(train, schema=working_schema(train.schema, spec, n_samples))
        return replace(self, parts=self.parts | {"train": train})

    def grouping_key(self, recipe: SplitRecipe) -> list[str]:
        """Return hashes of all that decides a split besides its `recipe` and the run's identity.

        The identity already settles the exact repeats and the named subjects. The list is therefore
        empty unless there are other groups, or a file with copies is split by a count of samples.
        """
        sizes: dict[Role, list[Size]] = {role: [] for role in self.parts}
        for role in ROLES:
            sizes[role if role in self.parts else "train"].append(getattr(recipe, role))
        key = []
        for role, file_sizes in sizes.items():
            rows = self.sample_index.rows_of(role)
            if role in self._regrouped_files and (role == "train" or any(file_sizes)):
                key.append(partition_digest(self.groups.numbers[rows]))
            has_count = any(isinstance(size, int) for size in file_sizes)
            if has_count and self.sample_index.has_copies(role):
                key.append(f"distinct {role} {partition_digest(self.groups.copies[rows])}")
        return key

    @cached_property
    def _regrouped_files(self) -> set[Role]:
        """The roles of the files whose groups do not follow from the run's identity alone."""
        has_id_subjects = any(part.subjects_from_ids for part in self.parts.values())
        if not (self.groups.n_near_sets or has_id_subjects):
            return set()
        rows = {role: self.sample_index.rows_of(role) for role in self.parts}
        files = [
            SampleFile(None, self.hashes[rows[role]], recorded_subjects(part))
            for role, part in self.parts.items()
        ]
        settled = number_groups(self.hashes, subject_numbers(files))
        return {
            role
            for role in self.parts
            if partition_digest(settled[rows[role]])
            != partition_digest(self.groups.numbers[rows[role]])
        }

    @property
    def schema(self) -> Schema:
        """The schema of the training file."""
        return self.parts["train"].schema

    @property
    def class_sizes(self) -> Ints:
        """The number of samples of each class in the training file."""
        return np.bincount(self.sample_index.labels[: self.sample_index.counts["train"]])

    @cached_property
    def positions(self) -> dict[Role, SceneArray]:
        """The record of the pixels' positions, for each file that is a scene."""
        return {
            role: SceneArray.of(part.positions)
            for role, part in self.parts.items()
            if part.positions is not None
        }

    @cached_property
    def cubes(self) -> dict[Role, SceneArray]:
        """The record of each file's scene. This reads every scene, so only window views use it."""
        if flat := [part.source for part in self.parts.values() if part.cube is None]:
            raise InputError(
                f"{flat[0]} is not a scene, so the view window cannot look at its pixels' "
                "neighbours. Use --view raw"
            )
        return {
            role: SceneArray.of(part.cube)
            for role, part in self.parts.items()
            if part.cube is not None
        }

    def take_training(self, rows: Ints) -> SampleSet:
        """Read the samples of the training file at these ascending `rows`."""
        train = self.parts["train"]
        positions = None if train.positions is None else train.positions[rows]
        values = train.row_source.take(rows)
        return SampleSet(values, train.schema, positions=positions, cube=train.cube)

    def repeats(self, rows: Ints, among: Ints) -> int:
        """Return how many of the samples at `rows` have exactly the values of one at `among`."""
        return int(occur_in(np.sort(self.hashes[rows]), np.sort(self.hashes[among])).sum())

    def copy_into(self, store: RunStore, engines: Engines, with_cubes: bool) -> None:
        """Write whatever is missing or damaged in the `store`, so that workers need only the run.

        Parameters
        ----------
        store
        engines
            What may read the files.
        with_cubes
            Whether the whole scenes are written too.
        """
        store.save_sample_index(self.sample_index)
        store.save_names(
            {role: part.ids for role, part in self.parts.items()},
            {role: part.subjects for role, part in self.parts.items()},
        )
        for role, part in self.parts.items():
            if part.positions is not None:
                self.positions[role].save(store, part.positions)
            if with_cubes and part.cube is not None:
                self.cubes[role].save(store, part.cube)
            stored = store.samples(role)
            if isinstance(stored, PagedArray):
                self._copy_pages(store, stored, role, engines)
            else:
                stored.save(sparse_rows(part.values, slice(None)))

    def _copy_pages(self, store: RunStore, array: PagedArray, role: Role, engines: Engines) -> None:
        """Copy a file's dense samples from its spool, or else read them again and check them."""
        part = self.parts[role]
        array.write_metadata([f"{role}_row", f"{role}_feature"])
        spool = part.values if isinstance(part.values, Spool) else None
        if spool and spool.fits(array):
            spool.copy_into(array)
        else:
            hashes = self.hashes[self.sample_index.rows_of(role)]
            passes = FilePasses(part, engines.local) if spool else FilePasses.of(part, engines)
            passes.copy(store, array, hashes)
        if spool:
            spool.close()

    def description(self) -> Iterator[str]:
        """Yield the lines that tell the user what was read from each file."""
        n_classes = self.sample_index.n_classes
        for role, part in self.parts.items():
            labels = self.sample_index.labels[self.sample_index.rows_of(role)]
            sizes = np.bincount(labels)
            present = np.flatnonzero(sizes)
            smallest = present[sizes[present].argmin()]
            largest = present[sizes[present].argmax()]
            names = self.sample_index.names
            if smallest == largest:
                extremes = f"each with {counted(int(sizes[smallest]), 'sample')}"
            else:
                extremes = (
                    f"from {counted(int(sizes[smallest]), 'sample')} in {names[smallest]!r} "
                    f"to {sizes[largest]:,} in {names[largest]!r}"
                )
            yield (
                f"{role.capitalize()}: {part.source}: {len(labels):,} samples, "
                f"{part.values.shape[1]:,} features, {counted(len(present), 'class')} ({extremes})."
            )
            yield from (note_under(part.source, note) for note in part.notes)
            if unseen := [repr(names[label]) for label in present if label >= n_classes]:
                yield (
                    f"  {int(sizes[n_classes:].sum()):,} samples have a label that the training "
                    f"data lacks ({', '.join(unseen[:5])}), so they count as wrong."
                )


def _n_taken(class_sizes: Ints, size: Size) -> int:
    """Return at most how many samples are taken by a `size`, a count or a share of each class."""
    if isinstance(size, float):
        return int(np.maximum(np.round(size * class_sizes), 1).sum())
    return int(np.minimum(class_sizes, size or class_sizes).sum())


def _kept_sparse(parts: dict[Role, FileSamples]) -> dict[Role, FileSamples]:
    """Return the `parts` as sparse matrices, except measurements, if the training set stays so."""
    rows = parts["train"].values
    schema = parts["train"].schema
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


def _check_classes(train: FileSamples, names: list[str]) -> None:
    if len(names) < 2:
        found = f"only one class, {names[0]!r}" if names else "no samples"
        raise InputError(f"{train.source} has {found}; classifying needs at least two classes")


def _sample_file(
    samples: FileSamples, hashes: Ints, is_measured: bool, threads: LocalEngine
) -> SampleFile:
    """Describe a file for the search for groups. Measurements cannot be compared with samples."""
    reader = None if is_measured else ThreadedRows(samples.values, threads)
    return SampleFile(reader, hashes, samples.subjects)


def _spools(passes: dict[Role, FilePasses], run: Folder | None) -> dict[Role, Spool]:
    """Return a spool for each dense file that the driver streams, if the `run` needs its pages."""
    streamed = {
        role: each.samples
        for role, each in passes.items()
        if each.samples.streamed and each.cluster is None and not is_sparse(each.samples.values)
    }
    if run is None or not streamed:
        return {}
    matrices = [part.values for part in streamed.values()]
    n_bytes = sum(math.prod(matrix.shape) * matrix.dtype.itemsize for matrix in matrices)
    directory = spool_directory(run, n_bytes)
    if directory is None:
        return {}
    spools = {}
    for role, part in streamed.items():
        shape = part.values.shape
        array = PagedArray.at(run, f"data/{role}", shape, stored_type(part), page_rows(part))
        spools[role] = Spool(array, directory)
    return spools
