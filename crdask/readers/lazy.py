"""Dask arrays, cut along their first axis alone. Dask is imported only once there is one."""

import sys
from functools import cached_property
from math import isnan, prod
from typing import Any

import numpy as np

from crdask.arrays import Array, Ints
from crdask.errors import InputError

MERGED_BYTES = 2**27  # Dask's own usual size of a chunk


def is_lazy(values: object) -> bool:
    return isinstance(values, getattr(sys.modules.get("dask.array"), "Array", ()))


def with_lengths(array: Any) -> Any:
    """The same array with known chunks. If they are unknown, finding them takes a pass."""
    return array.copy().compute_chunk_sizes() if isnan(array.size) else array


def example_of(array: Any, name: str) -> Array:
    """A made-up sample of the array's shape and type, by which to check those before any work."""
    if array.ndim < 2:
        raise InputError(f"{name} has shape {array.shape}; it needs one row for each sample")
    if isnan(prod(shape := (1, *array.shape[1:]))):
        raise InputError(
            f"{name} has shape {array.shape}, so the size of a sample is unknown; "
            f"call {name}.compute_chunk_sizes() first"
        )
    # Its channels differ, or a colour image would pass for a grey one.
    return np.resize([0, 1], shape).astype(array.dtype)


def in_whole_samples(array: Any) -> Any:
    """Its own chunks of samples, cut smaller only where joining their columns makes them huge."""
    lengths, others = array.chunks[0], dict.fromkeys(range(1, array.ndim), -1)
    if prod(array.numblocks[1:]) == 1:
        return array
    if isnan(array.shape[0]):
        return array.rechunk(others)
    cells = max(MERGED_BYTES // array.itemsize, prod(array.chunksize))
    most = max(cells // max(prod(array.shape[1:]), 1), 1)
    cuts = (min(most, n - start) for n in lengths for start in range(0, n or 1, most))
    return array.rechunk({0: tuple(cuts)} | others)


class SpanReader:
    """Computes spans of an array along one axis. Spans read in order compute each chunk once."""

    def __init__(self, array: Any, axis: int) -> None:
        self._array, self._axis = in_whole_samples(np.moveaxis(array, axis, 0)), axis
        self._edges: Ints = np.cumsum([0, *self._array.chunks[0]])
        self._last: dict[int, Array] = {}

    @cached_property
    def _chunks(self) -> list[Any]:
        return list(self._array.to_delayed().ravel())

    def __call__(self, span: slice) -> Array:
        from dask.base import compute

        first = int(self._edges.searchsorted(span.start, "right")) - 1
        numbers = range(first, int(self._edges.searchsorted(span.stop)))
        found = self._last = {n: chunk for n, chunk in self._last.items() if n in numbers}
        missing = [n for n in numbers if n not in found]
        computed = compute(*(self._chunks[n] for n in missing))
        found = found | dict(zip(missing, computed, strict=True))
        self._last = {n: found[n] for n in numbers[-1:]}
        parts = [
            found[n][max(span.start - self._edges[n], 0) : span.stop - self._edges[n]]
            for n in numbers
        ]
        return np.moveaxis(np.concatenate(parts), 0, self._axis)
