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
    """`values` are the samples of `source` from `start` on, and its chunk of this `number`."""

    values: Any
    source: str
    start: int = 0
    number: int = 0

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + self.values.shape[0])


Work = Callable[..., Any]


def mapped(work: Work, array: Any, name: str, like: Array, lengths: Any = None) -> Any:
    """The Dask array of `work(chunk)`, whose type and later axes are those of `like`.

    work : a function, or a `Delayed` that gives one.
    lengths : of the results, if they are not those of the chunks.
    """
    import dask.array as da

    axes, new = tuple(range(array.ndim)), range(array.ndim, array.ndim + like.ndim - 1)
    return da.blockwise(
        _run,
        (0, *new),
        *(_shared(work), None),
        *(_shared(_Origins.of(array, name)), None),
        *(array, axes),
        *(da.arange(array.numblocks[0], chunks=1), (0,)),
        *(_shared(like), None),
        new_axes=dict(zip(new, like.shape[1:], strict=True)),
        adjust_chunks={0: lengths or array.chunks[0]},
        align_arrays=False,
        meta=np.empty((0,) * like.ndim, like.dtype),
        token="crdask",
    )


def each_chunk(work: Work, array: Any, name: str) -> list[Any]:
    """A `Delayed` of `work(chunk)` for each chunk; of None for one that is empty."""
    from dask.delayed import delayed

    shared, origins = _shared(work), _shared(_Origins.of(array, name))
    blocks, run = array.to_delayed().ravel(), delayed(_run)
    return [run(shared, origins, block, (n,), None) for n, block in enumerate(blocks)]


def computed(work: Work, array: Any, name: str) -> list[Any]:
    """`work(chunk)` for each chunk that has samples, in one pass."""
    from dask.base import compute

    return [each for each in compute(*each_chunk(work, array, name)) if each is not None]


def later(function: Work, *results: Any) -> Any:
    """A `Delayed` of `function(*results)`, without the results of empty chunks."""
    from dask.delayed import delayed

    return delayed(_run_on_present)(_shared(function), *results)


def reduced(merge: Work, results: Sequence[Any]) -> Any:
    """A tree of `merge`, which always gets neighbours, in their order."""
    return reduce_in_tree(results, lambda group: later(merge, *group))


def check_room(n_bytes: int, n_samples: int, need: str) -> None:
    """`need` says why all the samples would be held, and the mend."""
    if n_bytes > (memory := usable_memory()):
        raise InputError(
            f"holding {n_samples:,} training samples takes about {n_bytes / 1e9:,.1f} GB of this "
            f"machine's {memory / 1e9:,.1f}, and {need}, or give fewer samples"
        )


@dataclass(frozen=True, eq=False)
class _Origins:
    """Where each chunk starts; NaN after one whose length is unknown."""

    name: str
    starts: Array

    @classmethod
    def of(cls, array: Any, name: str) -> "_Origins":
        return cls(name, np.cumsum([0, *array.chunks[0]]))

    def chunk(self, values: Any, number: int) -> Chunk:
        if isnan(start := self.starts[number]):
            return Chunk(values, f"{self.name}.blocks[{number}]", 0, number)
        return Chunk(values, self.name, int(start), number)


def _shared(value: Any) -> Any:
    from dask.delayed import delayed

    return delayed(value, pure=False, traverse=False)


def _limited(function: Work, *arguments: Any) -> Any:
    from crdask.parallel.blas import call_limited

    return call_limited(function, *arguments)


def _run_on_present(function: Work, *results: Any) -> Any:
    return _limited(function, *(each for each in results if each is not None))


def _run(work: Work, origins: _Origins, values: Any, numbers: Any, empty: Any) -> Any:
    while isinstance(values, list):  # Dask nests a block once for each axis that the result lacks
        (values,) = values
    if not values.shape[0]:
        return empty
    return _limited(work, origins.chunk(values, int(numbers[0])))
