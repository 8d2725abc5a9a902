"""Training samples that stay in a run's store or in a Dask array, and are reduced in a tree."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from crdask.arrays import Array, Bools, Ints, batches
from crdask.model.fitting import Training
from crdask.parallel.blas import call_limited
from crdask.parallel.calls import Call, SharedArgument, merged
from crdask.parallel.engine import Engine
from crdask.parallel.trees import FAN_IN
from crdask.parallel.workers import Handle
from crdask.preprocessing.moments import Summary, merge
from crdask.store.run.store import RunStore

BLOCK_CELLS = 2**23

Summarise = Callable[[Array, Ints], Summary]


def block_rows(n_features: int) -> int:
    """It ignores the number of workers, so that sums are always taken in the same order."""
    return max(BLOCK_CELLS // n_features, 1)


def count_scan_tasks(n_samples: int, n_features: int) -> int:
    level = total = -(-n_samples // block_rows(n_features))
    while level > 1:
        total += level // FAN_IN + (level % FAN_IN > 1)
        level = -(-level // FAN_IN)
    return total


def read_rows(store: Handle[RunStore], rows: Ints) -> Array:
    return np.asarray(store.open().take(rows.astype(np.int64)))


def summarise_block(store: Handle[RunStore], summarise: Summarise, rows: Ints, marks: Ints) -> Any:
    return summarise(read_rows(store, rows), marks)


class _Unheld:
    def __array__(self, *_: Any, **__: Any) -> Array:
        raise TypeError("these samples are read in passes, and never held")


@dataclass(frozen=True, eq=False)
class StoredSamples(_Unheld):
    """The samples of a run with the ascending numbers `rows`. The engine's workers read them."""

    store: RunStore
    rows: Ints
    engine: Engine

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.rows), self.store.identity.sources["train"].n_features

    def __getitem__(self, rows: Ints | Bools, /) -> Array:
        return read_rows(Handle(self.store), self.rows[rows])

    def scan(self, summarise: Summarise, marks: Ints) -> Summary:
        store, packed, found = Handle(self.store), SharedArgument(summarise), list[Summary]()
        blocks = batches(len(self.rows), block_rows(self.shape[1]))
        calls = [Call(summarise_block, store, packed, self.rows[b], marks[b]) for b in blocks]
        self.engine.each_call([(found, merged(calls, merge))], list.append)
        return found[0]


def stored_training(store: RunStore, rows: Ints, engine: Engine) -> Training:
    """Like `training_of`, but the samples stay in the store."""
    labels, n_classes = store.labels()[rows], store.identity.n_classes
    rows, labels = rows[labels < n_classes].astype(np.int32), labels[labels < n_classes]
    samples: Any = StoredSamples(store, rows, engine)
    return Training(samples, labels, rows, n_classes)


@dataclass(frozen=True, eq=False)
class LazySamples(_Unheld):
    """A Dask array of (sample, feature), with known chunks, on whatever scheduler is current.

    Each pass is computed apart. In one graph, every block would wait in memory for the last pass.
    """

    array: Any

    def __len__(self) -> int:
        return len(self.array)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape)

    def __getitem__(self, rows: Ints | Bools, /) -> Array:
        from dask.base import compute

        wanted = np.flatnonzero(rows) if rows.dtype == bool else rows
        parts = [
            block[own - part.start]
            for block, part in self._blocks()
            if len(own := wanted[slice(*np.searchsorted(wanted, [part.start, part.stop]))])
        ]
        return np.concatenate([np.empty((0, self.shape[1]), self.array.dtype), *compute(*parts)])

    def scan(self, summarise: Summarise, marks: Ints) -> Summary:
        from dask.delayed import delayed

        # The user's scheduler, unlike a job's, does not limit its tasks' BLAS threads.
        step, merging = delayed(partial(call_limited, summarise), traverse=False), delayed(merge)
        parts = [step(block, marks[part]) for block, part in self._blocks()]
        while len(parts) > 1:
            parts = [merging(*parts[some]) for some in batches(len(parts), FAN_IN)]
        found: Summary = parts[0].compute()
        return found

    def _blocks(self) -> list[tuple[Any, slice]]:
        array = self.array.rechunk({1: -1})
        cuts = (slice(*pair) for pair in pairwise(np.cumsum([0, *array.chunks[0]]).tolist()))
        return list(zip(array.to_delayed().ravel(), cuts, strict=True))
