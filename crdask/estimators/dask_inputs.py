"""The Dask arrays that an estimator is given, read and checked a chunk at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from crdask import thresholds
from crdask.arrays import Array, Ints
from crdask.data.hashing import row_hashes
from crdask.data.kinds import with_kind
from crdask.data.sample_set import SampleSet, pixel_positions
from crdask.data.schema import Schema
from crdask.data.sparse import as_sparse, is_sparse, stacked
from crdask.data.value_checks import check_values
from crdask.errors import InputError
from crdask.estimators.checks import checked_samples
from crdask.estimators.inputs import read_options_of, values_of
from crdask.model.learning import requirements_of
from crdask.model.spec import ModelSpec
from crdask.model.training_mode import why_samples_are_needed
from crdask.parallel.dask_chunks import Chunk, check_room, computed, mapped
from crdask.parallel.dask_rows import DaskRows
from crdask.readers import read_unlabelled
from crdask.readers.in_memory import in_lines
from crdask.readers.lazy import example_of, in_whole_samples
from crdask.readers.options import ReadOptions
from crdask.readers.rows import as_numbers
from crdask.splitting.splits import max_validation_rows
from crdask.store.model.metadata import ModelMetadata


def dask_training(
    estimator: BaseEstimator, X: Any, labels: Ints, spec: ModelSpec
) -> tuple[SampleSet, Ints]:
    """Return training samples that stay in their Dask array, unless the model needs them whole.

    Parameters
    ----------
    estimator
        The estimator, on which this sets `n_features_in_`.
    X
        A Dask array of samples, whose chunks are known.
    labels : (n_samples,)
    spec

    Returns
    -------
    samples, hashes
        The samples, whose values have been checked, and a hash of each one.
    """
    impute = spec.settings[0].impute
    schema = checked_samples(estimator, example_of(X, "X"), None, impute).schema
    array = in_whole_samples(X)
    are_ragged = estimator.kind == "signal" and _has_empty_ends(array)
    if are_ragged:
        check_room(8 * array.size, len(labels), "they differ in length; give them one length")
    elif not is_sparse(array._meta):
        read = partial(_read_chunk, schema, ReadOptions())
        no_rows = read(Chunk(example_of(array, "X"), "X"))[:0]
        values: Any = DaskRows(mapped(read, array, "X", no_rows))
        samples = with_kind(SampleSet(values, schema), estimator.kind)
        if not _must_gather(spec, samples.schema, np.bincount(labels), array.nbytes):
            hashes = computed(partial(_checked_hashes, schema, impute), array, "X")
            return samples, np.concatenate(hashes)
    whole = stacked(computed(partial(_checked_chunk, impute or are_ragged), array, "X"))
    samples = with_kind(checked_samples(estimator, whole, None, impute), estimator.kind)
    return samples, samples.hashes()


def _has_empty_ends(array: Any) -> bool:
    """Return whether any row of a Dask array ends in NaN, as a shorter signal does."""
    may_be_empty = array.dtype.kind == "f" and not is_sparse(array._meta)
    return may_be_empty and bool(np.isnan(array[..., -1]).any().compute())


def _must_gather(spec: ModelSpec, schema: Schema, class_sizes: Ints, n_bytes: int) -> bool:
    """Return whether all the samples must be in memory, and refuse them if they would not fit.

    They need not be in memory if the model learns from a random subset, or from class moments.
    """
    if spec.most_samples(schema, class_sizes):
        return False
    n_samples, requirements = int(class_sizes.sum()), requirements_of(spec, schema, class_sizes)
    reason = why_samples_are_needed(requirements)
    if n_samples <= max(max_validation_rows(len(class_sizes)), thresholds.MAX_EXACT_ATOMS):
        reason = reason or "cross-fitting needs every sample of so small a set; use fewer features"
    if reason:
        check_room(n_bytes + sum(each.held_bytes(0) for each in requirements), n_samples, reason)
    return reason is not None


def _checked_chunk(impute: bool, chunk: Chunk) -> Any:
    values = as_numbers(chunk.values, chunk.source)
    values = as_sparse(values) if is_sparse(values) else values
    rows = values if values.ndim == 2 else values.reshape(len(values), -1)
    check_values(chunk.source, chunk.start, rows, impute, for_empty="use impute=True")
    return values


def _read_chunk(schema: Schema, options: ReadOptions, chunk: Chunk) -> Array:
    return values_of(read_unlabelled(chunk.values, options, schema), schema)


def _checked_hashes(schema: Schema, impute: bool, chunk: Chunk) -> Ints:
    checked = Chunk(_checked_chunk(impute, chunk), chunk.source)
    return row_hashes(_read_chunk(schema, ReadOptions(), checked))


@dataclass(frozen=True, eq=False)
class DaskQueries:
    """A Dask array of samples to label.

    Attributes
    ----------
    array
        The Dask array, which is chunked along its first axis alone.
    read
        Turns one of its chunks into samples.
    lengths
        Each chunk's number of samples, if that is not the length of its first axis.
    """

    array: Any
    read: Callable[[Chunk], SampleSet]
    lengths: tuple[int, ...] | None = None

    @classmethod
    def of(cls, X: Any, metadata: ModelMetadata) -> Self:
        """Return the samples along the first axis of `X`, for a model with this `metadata`."""
        read = partial(_read_queries, metadata.sample_schema, read_options_of(metadata))
        return cls(in_whole_samples(X), read)

    @classmethod
    def of_scene(cls, X: Any, metadata: ModelMetadata, radius: int) -> Self:
        """Return the pixels of a scene.

        Parameters
        ----------
        X
            The scene's cube.
        metadata
            The model's metadata.
        radius
            How many lines on either side each chunk needs for the model's windows.
        """
        import dask.array as da

        if np.isnan(X.size):
            raise InputError(f"X has shape {X.shape}; call X.compute_chunk_sizes() first")
        read_unlabelled(X, read_options_of(metadata), metadata.sample_schema)  # checks its bands
        cube = in_whole_samples(in_lines(X, metadata.sample_schema))
        edges = np.cumsum([0, *cube.chunks[0]]).tolist()
        strips = [slice(start, stop) for start, stop in pairwise(edges) if start < stop]
        padded = [cube[max(each.start - radius, 0) : each.stop + radius] for each in strips]
        lengths = tuple((strip.stop - strip.start) * cube.shape[1] for strip in strips)
        read = partial(_read_pixels, strips, radius, metadata.setting.impute)
        return cls(da.concatenate([strip.rechunk(-1) for strip in padded]), read, lengths)

    def mapped(self, answer: Callable[[SampleSet], Array], like: Array) -> Any:
        """Return the lazy array of each chunk's `answer`. `like` is the answer for no samples."""
        return mapped(partial(_answer, answer, self.read), self.array, "X", like, self.lengths)

    def computed(self, answer: Callable[[SampleSet], Any]) -> list[Any]:
        """Compute and return each chunk's `answer`."""
        return computed(partial(_answer, answer, self.read), self.array, "X")


def _answer(
    answer: Callable[[SampleSet], Any], read: Callable[[Chunk], SampleSet], chunk: Chunk
) -> Any:
    return answer(read(chunk))


def _read_queries(schema: Schema, options: ReadOptions, chunk: Chunk) -> SampleSet:
    values = _read_chunk(schema, options, chunk)
    check_values(chunk.source, chunk.start, values, options.impute, for_empty=None)
    return SampleSet.bare(values)


def _read_pixels(strips: list[slice], radius: int, impute: bool, chunk: Chunk) -> SampleSet:
    """Return the pixels of one strip of lines, from a chunk that has its neighbours too."""
    strip = strips[chunk.number]
    cube = np.ascontiguousarray(as_numbers(chunk.values, chunk.source))
    _, n_columns, n_bands = cube.shape
    first_line = min(strip.start, radius)
    numbers = np.arange(first_line * n_columns, (first_line + strip.stop - strip.start) * n_columns)
    values = cube.reshape(-1, n_bands)[numbers]
    check_values(chunk.source, strip.start * n_columns, values, impute, for_empty=None)
    if not radius:
        return SampleSet.bare(values)
    return SampleSet.bare(values, pixel_positions(numbers, cube), cube)
