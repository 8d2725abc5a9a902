"""The two passes over an input file, as tasks: one checks its rows, and one copies them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from crdask.arrays import Array, Ints, batches
from crdask.data.hashing import row_hashes
from crdask.data.row_source import SlicedRows
from crdask.data.value_checks import check_values
from crdask.errors import InputError, RunError
from crdask.parallel.engine import Engine
from crdask.parallel.local import LocalEngine
from crdask.parallel.start import Engines
from crdask.parallel.workers import Handle
from crdask.pipeline.sweep.input_records import page_rows
from crdask.pipeline.sweep.spool import Spool
from crdask.readers.files import File
from crdask.readers.samples import FileSamples, Rows
from crdask.store.pages import PagedArray
from crdask.store.run.store import RunStore

T = TypeVar("T")
R = TypeVar("R")

BATCH_PAGES = 8  # that one task reads
MAX_THREADS = 8  # each may hold a whole chunk of the user's file
MIN_CLUSTER_BYTES = 2**26  # the driver reads a smaller file sooner than it hands it out


@dataclass(frozen=True)
class SharedFile:
    """The rows of a streamed file, which a worker reads only if it sees the very same file.

    Attributes
    ----------
    rows, file
        The rows, and the file that they stay in.
    stamp
        What tells the file from another at its path, such as a node's own older copy.
    """

    rows: Rows
    file: File
    stamp: tuple[int, ...]

    def __str__(self) -> str:
        return self.file.name

    @classmethod
    def of(cls, samples: FileSamples) -> "SharedFile | None":
        """Return the file that the `samples` are streamed from, or None if there is none."""
        if not samples.streamed:
            return None
        file = File.at(samples.source)
        stamp = _stamp_of(file)
        return None if stamp is None else cls(samples.values, file, stamp)

    def is_there(self) -> bool:
        """Return whether this process sees the driver's file."""
        return _stamp_of(self.file) == self.stamp

    def __getitem__(self, rows: slice, /) -> Array:
        if not self.is_there():
            raise InputError(f"{self} is not the file that the driver opened")
        return self.rows[rows]


def _stamp_of(file: File) -> tuple[int, ...] | None:
    """Return a file's inode, size and time, or None if it is not there. A URL needs no stamp."""
    if file.remote:
        return ()
    try:
        status = Path(file.path).stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


@dataclass(frozen=True, eq=False)
class FilePasses:
    """Runs the passes over one file, on a cluster if that is quicker, or else on local threads.

    Attributes
    ----------
    samples
        The file's samples.
    threads
        The driver's own threads.
    cluster, shared
        The cluster that reads the file, and the file as its workers open it; or None for both.
    """

    samples: FileSamples
    threads: LocalEngine
    cluster: Engine | None = None
    shared: SharedFile | None = None

    @classmethod
    def of(cls, samples: FileSamples, engines: Engines) -> "FilePasses":
        """Choose, among a job's `engines`, the one that is to read the `samples`."""
        shared = SharedFile.of(samples)
        if samples.streamed and shared is None:  # a Dask array has its own scheduler
            return cls(samples, LocalEngine(1, synchronous=True))
        threads = replace(engines.local, workers=min(engines.local.workers, MAX_THREADS))
        n_bytes = math.prod(samples.values.shape) * samples.values.dtype.itemsize
        if shared and n_bytes >= MIN_CLUSTER_BYTES and (cluster := engines.larger_cluster()):
            try:
                cluster.watch(shared)
            except RunError:  # a worker needs nothing but the run, and so may not see the file
                return cls(samples, threads)
            return cls(samples, threads, cluster, shared)
        return cls(samples, threads)

    def check(self, impute: bool, hashes: Ints, spool: Spool | None) -> None:
        """Check every row.

        Parameters
        ----------
        impute
            Whether a value may be missing.
        hashes : (n_samples,)
            Where each row's hash is put.
        spool
            Where the rows are kept, if anywhere.
        """

        def take(batch: slice, checked: tuple[Ints, list[bytes]]) -> None:
            hashes[batch], pages = checked
            if spool is not None:
                spool.add(batch.start, pages)

        array = None if spool is None else spool.array
        task = partial(_check_batch, self.samples.source, impute, array)
        self._each(task, list(batches(len(hashes), BATCH_PAGES * page_rows(self.samples))), take)

    def copy(self, store: RunStore, array: PagedArray, hashes: Ints) -> None:
        """Read again the rows whose pages are missing or damaged, and write them.

        Parameters
        ----------
        store, array
            The run's store, and the array in it that is to hold the rows.
        hashes : (n_samples,)
            What `check` found, which the rows must still match.
        """
        spans = batches(len(hashes), BATCH_PAGES * array.page_rows)
        task = partial(_copy_batch, self.samples.source, Handle(store), array)
        self._each(task, [(span.start, hashes[span]) for span in spans], lambda *_: None)

    def _each(
        self, task: Callable[..., R], items: Sequence[T], take: Callable[[T, R], None]
    ) -> None:
        """Call `task(rows, item)` for each item. Of several errors, raise that of the first."""
        if self.cluster is not None:
            try:
                self.cluster.each(partial(task, self.shared), items, take)
                return
            except InputError:
                pass  # the fault may be that of a worker, so only the driver judges the file
        on_driver = partial(task, self.samples.values)
        if self.threads.workers == 1:
            # In the file's order, a chunk that two batches share is read or computed only once.
            for item in items:
                take(item, on_driver(item))
            return
        try:
            self.threads.each(on_driver, items, take)
        except InputError:
            for item in items:
                on_driver(item)
            raise


def _check_batch(
    source: str, impute: bool, array: PagedArray | None, values: Rows, batch: slice
) -> tuple[Ints, list[bytes]]:
    """Check some rows, and return their hashes and, given an `array`, their pages of it."""
    rows = values[batch]
    check_values(source, batch.start, rows, impute)
    pages = []
    if array is not None:
        pages = [array.chunked.encode(rows[page]) for page in batches(len(rows), array.page_rows)]
    return row_hashes(rows), pages


def _copy_batch(
    source: str, store: Handle[RunStore], array: PagedArray, values: Rows, batch: tuple[int, Ints]
) -> None:
    """Write the pages that `array` lacks of a batch, which is its first row and its hashes."""
    store.open()
    start, hashes = batch
    parts = {
        (start + part.start) // array.page_rows: part
        for part in batches(len(hashes), array.page_rows)
    }
    missing = [page for page in parts if not array.holds(page)]
    if not missing:
        return
    rows = values[start : start + len(hashes)]
    if not np.array_equal(row_hashes(rows), hashes):
        raise InputError(
            f"{source} changed while it was being read. Run the command again when nothing is "
            "writing to it"
        )
    for page in missing:
        array.write_page(page, np.asarray(rows[parts[page]]))


@dataclass(frozen=True)
class ThreadedRows(SlicedRows):
    """A matrix whose blocks are read, and worked on, by several of the driver's `threads`."""

    threads: LocalEngine

    def map_blocks(self, function: Callable[[Array], T], rows: Ints) -> list[T]:
        """Return the results of `function` on the ascending `rows`, a block to each task."""
        return self.threads.map(lambda block: function(self.read_block(block)), self.blocks(rows))
