"""Training samples that stay in a run's store, where the engine's workers read them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from crdask import thresholds
from crdask.arrays import Array, Ints, batches
from crdask.data.row_source import RowSource
from crdask.model.training_set import TrainingSet
from crdask.parallel.calls import Call, SharedArgument, merged
from crdask.parallel.engine import Engine
from crdask.parallel.trees import count_tree_nodes
from crdask.parallel.workers import Handle
from crdask.store.run.store import RunStore

T = TypeVar("T")


def block_rows(n_features: int) -> int:
    """Return how many samples of `n_features` one task of a pass reads.

    It ignores the number of workers, so that sums are always taken in the same order.
    """
    return max(thresholds.MOMENT_BLOCK_CELLS // n_features, 1)


def count_pass_tasks(n_samples: int, n_features: int) -> int:
    """Return the number of tasks in one pass over `n_samples` of `n_features`."""
    return count_tree_nodes(-(-n_samples // block_rows(n_features)))


def read_rows(store: Handle[RunStore], numbers: Ints) -> Array:
    """Return the samples of the `store` that have these ascending `numbers`."""
    return np.asarray(store.open().take(numbers.astype(np.int64)))


def summarise_block(
    store: Handle[RunStore], summarise: Callable[[Array, Array], T], numbers: Ints, columns: Array
) -> T:
    """Read and summarise one block. See `RowSource.map_reduce`."""
    return summarise(read_rows(store, numbers), columns)


@dataclass(frozen=True, eq=False)
class RunRows(RowSource):
    """The samples of a run that have the ascending `numbers`."""

    store: RunStore
    numbers: Ints
    engine: Engine

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of samples and of features."""
        return len(self.numbers), self.store.identity.sources["train"].n_features

    def take(self, rows: Ints) -> Array:
        """Read the samples with the ascending indices `rows` into memory."""
        return read_rows(Handle(self.store), self.numbers[rows])

    def map_reduce(
        self, summarise: Callable[[Array, Array], T], merge: Callable[..., T], columns: Array
    ) -> T:
        """Summarise the blocks in the engine's tasks. See `RowSource.map_reduce`."""
        store, shared = Handle(self.store), SharedArgument(summarise)
        calls = [
            Call(summarise_block, store, shared, self.numbers[block], columns[block])
            for block in batches(len(self), block_rows(self.shape[1]))
        ]
        results: list[T] = []
        self.engine.each_call([(results, merged(calls, merge))], list.append)
        return results[0]


def training_in_store(store: RunStore, numbers: Ints, engine: Engine) -> TrainingSet:
    """Return labelled samples whose values are not read.

    Parameters
    ----------
    store
    numbers
        The samples' ascending numbers. Any whose class the training file lacks are left out.
    engine
        Runs the passes over them.
    """
    labels, n_classes = store.labels()[numbers], store.identity.n_classes
    is_known = labels < n_classes
    numbers = numbers[is_known].astype(np.int32)
    values: Any = RunRows(store, numbers, engine)
    return TrainingSet.of(values, labels[is_known], numbers, n_classes)
