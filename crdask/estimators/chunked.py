"""The Dask arrays that an estimator is given, read and checked a chunk at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
from dask.base import compute
from sklearn.base import BaseEstimator

from crdask.arrays import Array, Ints
from crdask.data.hashing import row_hashes
from crdask.data.row_source import RowSource, SlicedRows
from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.data.sparse import as_sparse, is_sparse, stacked
from crdask.data.value_checks import check_values
from crdask.errors import InputError
from crdask.estimators.inputs import checked, options_of, rows_of
from crdask.parallel.dask_chunks import Chunk, computed, each_chunk, mapped
from crdask.pipeline.in_memory import Learner
from crdask.pipeline.moments import LazySamples
from crdask.readers import read_unlabelled
from crdask.readers.in_memory import as_numbers, in_lines
from crdask.readers.lazy import example_of, in_whole_samples, is_lazy, with_lengths
from crdask.readers.options import ReadOptions
from crdask.store.model.metadata import ModelMetadata


def in_memory(*columns: Any) -> list[Any]:
    """Labels and the like, which are small. Any that are Dask arrays share one pass."""
    found = iter(compute(*filter(is_lazy, columns)))
    return [next(found) if is_lazy(each) else each for each in columns]


@dataclass(frozen=True, eq=False)
class LazyInput:
    """Training samples, of which only the shape and the type have been checked."""

    array: Any
    schema: Schema
    impute: bool
    ids: None = None

    @classmethod
    def of(cls, estimator: BaseEstimator, X: Any, impute: bool) -> Self:
        X = with_lengths(X)
        schema = checked(estimator, example_of(X, "X"), None, impute).schema
        return cls(in_whole_samples(X), schema, impute)

    def __len__(self) -> int:
        return len(self.array)

    def is_held_by(self, learner: Learner, labels: Ints) -> bool:
        if is_sparse(self.array._meta):
            return True
        row_bytes = self.array.nbytes // len(self)
        return learner.must_hold(self.schema, np.bincount(labels), row_bytes)

    def whole(self) -> Any:
        return stacked(computed(partial(_checked, self.impute), self.array, "X"))

    def hashes(self) -> Ints:
        """This pass also checks the values."""
        work = partial(_hashes, self.schema, self.impute)
        return np.concatenate(computed(work, self.array, "X"))

    @property
    def samples(self) -> Any:
        read = partial(_rows, self.schema, ReadOptions())
        like = read(Chunk(example_of(self.array, "X"), "X"))[:0]
        return LazySamples(mapped(read, self.array, "X", like))

    @property
    def reader(self) -> RowSource:
        return ChunkedRows(self.samples.array)


@dataclass(frozen=True, eq=False)
class ChunkedRows(RowSource):
    """Reads a Dask array of (sample, feature) where it lies, and only the chunks that it needs."""

    array: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape)

    def take(self, rows: Ints) -> Array:
        return np.concatenate(self.map_blocks(np.asarray, rows))

    def map_reduce(self, summarise: Any, merge: Any, columns: Array) -> Any:
        return LazySamples(self.array).scan(summarise, columns)

    def map_blocks(self, function: Callable[[Array], Any], rows: Ints) -> list[Any]:
        needed = np.unique(np.cumsum(self.array.chunks[0]).searchsorted(rows, side="right"))
        results = each_chunk(partial(_on_rows, function, rows), self.array, "X")
        return [each for found in compute(*(results[n] for n in needed)) for each in found]


def _on_rows(function: Callable[[Array], Any], rows: Ints, chunk: Chunk) -> list[Any]:
    start, stop = rows.searchsorted([chunk.rows.start, chunk.rows.stop])
    # A copy, because a result that is a slice of the chunk would keep the whole chunk in memory.
    wanted = chunk.values[rows[start:stop] - chunk.start]
    return SlicedRows(wanted).map_blocks(function, np.arange(stop - start))


def _checked(impute: bool, chunk: Chunk) -> Any:
    values = as_numbers(chunk.values, chunk.source)
    values = as_sparse(values) if is_sparse(values) else values
    rows = values if values.ndim == 2 else values.reshape(len(values), -1)
    check_values(chunk.source, chunk.start, rows, impute, for_empty="use impute=True")
    return values


def _rows(schema: Schema, options: ReadOptions, chunk: Chunk) -> Array:
    return rows_of(read_unlabelled(chunk.values, options, schema), schema)


def _hashes(schema: Schema, impute: bool, chunk: Chunk) -> Ints:
    return row_hashes(_rows(schema, ReadOptions(), Chunk(_checked(impute, chunk), chunk.source)))


@dataclass(frozen=True, eq=False)
class LazyQueries:
    """Samples to label. `read` makes a batch of a chunk, and `lengths` count each one's samples."""

    array: Any
    read: Callable[[Chunk], SampleSet]
    lengths: tuple[int, ...] | None = None

    @classmethod
    def of(cls, X: Any, metadata: ModelMetadata) -> Self:
        return cls(
            in_whole_samples(X), partial(_batch, metadata.sample_schema, options_of(metadata))
        )

    @classmethod
    def of_cube(cls, X: Any, metadata: ModelMetadata, radius: int) -> Self:
        """Each chunk of lines comes with as many on either side as the model's windows `radius`."""
        import dask.array as da

        if np.isnan(X.size):
            raise InputError(f"X has shape {X.shape}; call X.compute_chunk_sizes() first")
        read_unlabelled(X, options_of(metadata), metadata.sample_schema)  # which checks its bands
        cube = in_whole_samples(in_lines(X, metadata.sample_schema))
        lines = [
            slice(a, b) for a, b in pairwise(np.cumsum([0, *cube.chunks[0]]).tolist()) if a < b
        ]
        parts = [cube[max(own.start - radius, 0) : own.stop + radius].rechunk(-1) for own in lines]
        lengths = tuple((own.stop - own.start) * cube.shape[1] for own in lines)
        return cls(
            da.concatenate(parts), partial(_pixels, lines, radius, metadata.setting.impute), lengths
        )

    def mapped(self, answer: Callable[[SampleSet], Array], like: Array) -> Any:
        return mapped(partial(_answered, answer, self.read), self.array, "X", like, self.lengths)

    def computed(self, answer: Callable[[SampleSet], Any]) -> list[Any]:
        return computed(partial(_answered, answer, self.read), self.array, "X")


def _answered(
    answer: Callable[[SampleSet], Any], read: Callable[[Chunk], SampleSet], chunk: Chunk
) -> Any:
    return answer(read(chunk))


def _batch(schema: Schema, options: ReadOptions, chunk: Chunk) -> SampleSet:
    rows = _rows(schema, options, chunk)
    check_values(chunk.source, chunk.start, rows, options.impute, for_empty=None)
    return SampleSet.bare(rows)


def _pixels(lines: list[slice], radius: int, impute: bool, chunk: Chunk) -> SampleSet:
    own, cube = lines[chunk.number], np.ascontiguousarray(as_numbers(chunk.values, chunk.source))
    (_, width, n_bands), above = cube.shape, min(own.start, radius)
    numbers = np.arange(above * width, (above + own.stop - own.start) * width)
    rows = cube.reshape(-1, n_bands)[numbers]
    check_values(chunk.source, own.start * width, rows, impute, for_empty=None)
    return (
        SampleSet.bare(rows, np.column_stack(np.divmod(numbers, width)), cube)
        if radius
        else SampleSet.bare(rows)
    )
