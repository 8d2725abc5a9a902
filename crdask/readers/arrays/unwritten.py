"""Detection of chunks of a Zarr or HDF5 array that were lost or never written.

Such a chunk reads as the array's fill value. But Zarr also leaves out a chunk that holds only
that value. So a missing chunk is accepted where the stored chunks make it likely, as in the
corners of images of digits.
"""

from collections import Counter
from math import prod
from operator import lt

import numpy as np

from crdask.arrays import Bools
from crdask.errors import InputError
from crdask.readers.arrays.variables import Chunks, Variable, index_along
from crdask.readers.labels import is_vector
from crdask.readers.rows import BLOCK_BYTES


def check_written(variable: Variable, axis: int = 0, *, is_cube: bool = False) -> Variable:
    """Refuse an array that seems to have lost chunks.

    Parameters
    ----------
    variable
        The array to check.
    axis
        The axis of its samples, or of its lines if it is a cube.
    is_cube
        Whether it is a cube, whose margins may well be blank.

    Returns
    -------
    Variable
        The same variable.
    """
    chunks = variable.chunks
    if chunks is None or not prod(variable.shape):
        return variable
    grid = [-(-length // size) for length, size in zip(variable.shape, chunks.shape, strict=True)]
    written = {index for index in chunks.written() if all(map(lt, index, grid))}
    n_absent = prod(grid) - len(written)
    if not written:
        is_suspect = True
    elif is_vector(variable.shape):
        is_suspect = n_absent > 0 and not _has_long_runs(variable, chunks, written)
    else:
        is_suspect = n_absent > 0 and not _is_often_blank(variable, chunks, written, grid, axis)
    if is_suspect or (not is_cube and _ends_blank(variable, axis)):
        what = f"{n_absent:,} of its {prod(grid):,} chunks" if is_suspect else "its last samples"
        raise InputError(
            f"{variable.location} lacks {what}, which were lost or never written, and would read "
            f"as {chunks.fill:g}. Copy or save it again. If {chunks.fill:g} is their true value, "
            f"give --keep {variable.name}"
        )
    return variable


def _has_long_runs(vector: Variable, chunks: Chunks, written: set[tuple[int, ...]]) -> bool:
    """Return whether a whole chunk of one value is likely, as it is among sorted labels."""
    values = vector.values.ravel()
    chunk_size = prod(map(min, chunks.shape, vector.shape))
    chunk_of_value = np.arange(len(values)) // chunk_size
    values = values[np.isin(chunk_of_value, [max(index) for index in written])]
    if len(values) < 2:
        return True
    repeat_probability = (values[1:] == values[:-1]).mean()
    return bool(repeat_probability ** (chunk_size - 1) > 1e-3)


def _is_often_blank(
    variable: Variable, chunks: Chunks, written: set[tuple[int, ...]], grid: list[int], axis: int
) -> bool:
    """Return whether the best-stored samples are so often blank that a chunk of others may be."""
    fullest = Counter(sorted(index[axis] for index in written)).most_common(1)[0][0]
    blank = _is_fill(variable, axis, fullest * chunks.shape[axis], chunks.shape[axis])
    sizes = np.delete(chunks.shape, axis)
    counts = Counter(index[:axis] + index[axis + 1 :] for index in written)
    has_stored_blanks = False
    for index in np.ndindex(*grid[:axis], *grid[axis + 1 :]):
        region = blank[(slice(None), *map(slice, index * sizes, index * sizes + sizes))]
        blank_share = region.reshape(len(region), -1).all(axis=1).mean()
        if counts[index] < grid[axis] and (blank_share < 0.5 or blank_share ** len(region) < 1e-6):
            return False
        has_stored_blanks |= bool(counts[index] and region.any())
    # With all samples in each chunk there are no others to compare with.
    return grid[axis] > 1 or has_stored_blanks


def _ends_blank(variable: Variable, axis: int) -> bool:
    """Return whether the last sample is blank but none of the first is, as when a writer dies."""
    n_rows = variable.shape[axis]
    if is_vector(variable.shape) or n_rows < 4 or not _is_fill(variable, axis, n_rows - 1, 1).all():
        return False
    first = _is_fill(variable, axis, 0, n_rows // 2)
    return not first.reshape(len(first), -1).all(axis=1).any()


def _is_fill(variable: Variable, axis: int, start: int, max_samples: int) -> Bools:
    """Return which values are the fill value in a few samples from `start`, samples first."""
    assert variable.chunks is not None
    n_samples = variable.shape[axis]
    block_samples = BLOCK_BYTES * n_samples // (8 * prod(variable.shape))
    span = slice(start, min(start + min(max_samples, max(block_samples, 2), 256), n_samples))
    read = variable.read_block
    block = (
        read(axis, span) if read else variable.values[index_along(axis, span, len(variable.shape))]
    )
    blank: Bools = np.moveaxis(block, axis, 0) == variable.chunks.fill
    return blank
