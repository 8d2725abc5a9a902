"""Work on each chunk of a user's Dask array, on whatever scheduler computes it.

The work, and the model that it holds, is one task of the graph, so it travels once to each worker.
The arrays are cut along their first axis alone.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import isnan
from typing import Any

import numpy as np

from crdask.arrays import Array
from crdask.errors import InputError
from crdask.memory import usable_memory
from crdask.parallel.trees import reduce_in_tree


@dataclass(frozen=True, eq=False)
class Chunk:
    """One chunk of a Dask array, and where it lies in that array.

    Attributes
    ----------
    values
        The chunk's samples, along the first axis.
    source
        What messages call the array; or the chunk itself, if its start is unknown.
    start
        The index in `source` of the chunk's first sample.
    number
        The chunk's index among the array's chunks.
    """

    values: Any
    source: str
    start: int = 0
    number: int = 0

    @property
    def rows(self) -> slice:
        """The slice of `source` that this chunk covers."""
        return slice(self.start, self.start + self.values.shape[0])


Work = Callable[..., Any]


def mapped(work: Work, array: Any, name: str, like: Array, lengths: Any = None) -> Any:
    """Return the Dask array whose chunks are `work(chunk)`.

    Parameters
    ----------
    work
        A function of a `Chunk`, or a `Delayed` that gives one.
    array
        The Dask array of samples.
    name
        What messages call the array.
    like
        An array of no rows, with the result's type and later axes. It is also the result for an
        empty chunk.
    lengths
        The lengths of the results, if they are not those of the chunks.
    """
    import dask.array as da

    axes = tuple(range(array.ndim))
    new_axes = range(array.ndim, array.ndim + like.ndim - 1)
    # Each argument of `_run_on_chunk` comes with its axes, or with None if every task gets it all.
    return da.blockwise(
        _run_on_chunk,
        (0, *new_axes),
        *(_as_one_task(work), None),
        *(_as_one_task(_ChunkStarts.of(array, name)), None),
        *(array, axes),
        *(da.arange(array.numblocks[0], chunks=1), (0,)),
        *(_as_one_task(like), None),
        new_axes=dict(zip(new_axes, like.shape[1:], strict=True)),
        adjust_chunks={0: lengths or array.chunks[0]},
        align_arrays=False,
        meta=np.empty((0,) * like.ndim, like.dtype),
        token="crdask",
    )


def each_chunk(work: Work, array: Any, name: str) -> list[Any]:
    """Return a `Delayed` of `work(chunk)` for each chunk; an empty chunk's gives None.

    The parameters are those of `mapped`.
    """
    from dask.delayed import delayed

    shared_work = _as_one_task(work)
    starts = _as_one_task(_ChunkStarts.of(array, name))
    run = delayed(_run_on_chunk)
    blocks = array.to_delayed().ravel()
    return [run(shared_work, starts, block, (number,), None) for number, block in enumerate(blocks)]


def computed(work: Work, array: Any, name: str) -> list[Any]:
    """Compute and return `work(chunk)` for each chunk that has samples, in one pass.

    The parameters are those of `mapped`.
    """
    from dask.base import compute

    return [result for result in compute(*each_chunk(work, array, name)) if result is not None]


def later(function: Work, *results: Any) -> Any:
    """Return a `Delayed` of `function(*results)`, leaving out the results of empty chunks."""
    from dask.delayed import delayed

    return delayed(_run_on_present)(_as_one_task(function), *results)


def reduced(merge: Work, results: Sequence[Any]) -> Any:
    """Return a `Delayed` that merges the delayed `results` in a tree.

    `merge` always gets neighbouring results, in their order.
    """
    return reduce_in_tree(results, lambda group: later(merge, *group))


def check_room(n_bytes: int, n_samples: int, need: str) -> None:
    """Raise an InputError if the training samples would not fit in this machine's memory.

    Parameters
    ----------
    n_bytes
        The memory that holding all the samples would take.
    n_samples
        The number of training samples.
    need
        A clause for the message, which says why all the samples are needed and how to avoid that.
    """
    memory = usable_memory()
    if n_bytes > memory:
        raise InputError(
            f"holding {n_samples:,} training samples takes about {n_bytes / 1e9:,.1f} GB of this "
            f"machine's {memory / 1e9:,.1f}, and {need}, or give fewer samples"
        )


@dataclass(frozen=True, eq=False)
class _ChunkStarts:
    """The first row of each chunk of an array; NaN after a chunk whose length is unknown."""

    name: str
    starts: Array

    @classmethod
    def of(cls, array: Any, name: str) -> "_ChunkStarts":
        return cls(name, np.cumsum([0, *array.chunks[0]]))

    def chunk(self, values: Any, number: int) -> Chunk:
        start = self.starts[number]
        if isnan(start):
            return Chunk(values, f"{self.name}.blocks[{number}]", 0, number)
        return Chunk(values, self.name, int(start), number)


def _as_one_task(value: Any) -> Any:
    """Return a `Delayed` of the value, which Dask neither hashes nor looks inside."""
    from dask.delayed import delayed

    return delayed(value, pure=False, traverse=False)


def _limited(function: Work, *arguments: Any) -> Any:
    """Call the function with one BLAS thread, which the user's scheduler does not arrange."""
    from crdask.parallel.blas import call_limited

    return call_limited(function, *arguments)


def _run_on_present(function: Work, *results: Any) -> Any:
    return _limited(function, *(result for result in results if result is not None))


def _run_on_chunk(work: Work, starts: _ChunkStarts, values: Any, numbers: Any, empty: Any) -> Any:
    """Return `work(chunk)`, or `empty` for a chunk with no rows. `numbers` holds its index."""
    while isinstance(values, list):  # Dask nests a block once for each axis that the result lacks
        (values,) = values
    if not values.shape[0]:
        return empty
    return _limited(work, starts.chunk(values, int(numbers[0])))
