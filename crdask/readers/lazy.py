"""Dask arrays as input, chunked along their sample axis only.

Dask is imported only once the user has made such an array.
"""

import sys
from functools import cached_property
from math import isnan, prod
from typing import Any

import numpy as np

from crdask.arrays import Array, Ints
from crdask.errors import InputError

MERGED_BYTES = 2**27  # Dask's own usual size of a chunk


def is_lazy(values: object) -> bool:
    """Return whether `values` is a Dask array, without importing Dask."""
    return isinstance(values, getattr(sys.modules.get("dask.array"), "Array", ()))


def in_memory(*columns: Any) -> list[Any]:
    """Return small `columns`, such as labels, with any Dask arrays computed in one pass."""
    if not any(map(is_lazy, columns)):
        return list(columns)
    from dask.base import compute

    results = iter(compute(*filter(is_lazy, columns)))
    return [next(results) if is_lazy(column) else column for column in columns]


def with_lengths(array: Any) -> Any:
    """Return `array` with known chunk sizes. Finding unknown sizes takes a pass over the data."""
    return array.copy().compute_chunk_sizes() if isnan(array.size) else array


def example_of(array: Any, name: str) -> Array:
    """Return one made-up sample with the shape and type of those in `array`.

    It lets both be checked before anything is computed. Errors call the array `name`.
    """
    if array.ndim < 2:
        raise InputError(f"{name} has shape {array.shape}; it needs one row for each sample")
    shape = (1, *array.shape[1:])
    if isnan(prod(shape)):
        raise InputError(
            f"{name} has shape {array.shape}, so the size of a sample is unknown; "
            f"call {name}.compute_chunk_sizes() first"
        )
    # Its channels differ, or a colour image would pass for a grey one.
    return np.resize([0, 1], shape).astype(array.dtype)


def in_whole_samples(array: Any) -> Any:
    """Return `array` rechunked so that no sample is split between chunks.

    The chunks along the sample axis are kept, and are cut smaller only where joining their columns
    would make them huge.
    """
    if prod(array.numblocks[1:]) == 1:
        return array
    unsplit_axes = dict.fromkeys(range(1, array.ndim), -1)
    if isnan(array.shape[0]):
        return array.rechunk(unsplit_axes)
    max_cells = max(MERGED_BYTES // array.itemsize, prod(array.chunksize))
    max_rows = max(max_cells // max(prod(array.shape[1:]), 1), 1)
    lengths: list[int] = []
    for length in array.chunks[0]:
        lengths += [min(max_rows, length - start) for start in range(0, length or 1, max_rows)]
    return array.rechunk({0: tuple(lengths)} | unsplit_axes)


class SpanReader:
    """A callable that computes slices of a Dask array along one axis.

    It keeps the last chunk, so that slices which are read in order compute each chunk only once.
    """

    def __init__(self, array: Any, axis: int) -> None:
        self._array = in_whole_samples(np.moveaxis(array, axis, 0))
        self._axis = axis
        self._edges: Ints = np.cumsum([0, *self._array.chunks[0]])
        self._last: dict[int, Array] = {}

    @cached_property
    def _chunks(self) -> list[Any]:
        return list(self._array.to_delayed().ravel())

    def __call__(self, span: slice) -> Array:
        """Compute the slice `span` of the array."""
        from dask.base import compute

        first = int(self._edges.searchsorted(span.start, "right")) - 1
        indices = range(first, int(self._edges.searchsorted(span.stop)))
        chunks = {i: chunk for i, chunk in self._last.items() if i in indices}
        self._last = chunks  # This frees a chunk that is no longer needed, before computing others.
        missing = [i for i in indices if i not in chunks]
        computed = compute(*(self._chunks[i] for i in missing))
        chunks = chunks | dict(zip(missing, computed, strict=True))
        self._last = {i: chunks[i] for i in indices[-1:]}
        pieces = [
            chunks[i][max(span.start - self._edges[i], 0) : span.stop - self._edges[i]]
            for i in indices
        ]
        return np.moveaxis(np.concatenate(pieces), 0, self._axis)
