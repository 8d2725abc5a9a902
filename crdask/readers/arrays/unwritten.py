"""Parts of a Zarr or HDF5 array that were lost or never written, and read as its fill value.

Zarr also leaves out a chunk that holds only that value. So an absent chunk is believed where
the chunks that are there make it likely, as in the corners of images of digits.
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
    """`axis` is the samples', or the lines' of a cube, whose margins may well be blank."""
    if (chunks := variable.chunks) is None or not prod(variable.shape):
        return variable
    grid = [-(-length // size) for length, size in zip(variable.shape, chunks.shape, strict=True)]
    written = {at for at in chunks.written() if all(map(lt, at, grid))}
    n_absent = prod(grid) - len(written)
    if not written:
        doubted = True
    elif is_vector(variable.shape):
        doubted = n_absent > 0 and not _in_runs(variable, chunks, written)
    else:
        doubted = n_absent > 0 and not _often_blank(variable, chunks, written, grid, axis)
    if doubted or (not is_cube and _ends_blank(variable, axis)):
        what = f"{n_absent:,} of its {prod(grid):,} chunks" if doubted else "its last samples"
        raise InputError(
            f"{variable.place} lacks {what}, lost or never written, which would read as "
            f"{chunks.fill:g}; copy or save it again or, if that is their true value, "
            f"give --keep {variable.name}"
        )
    return variable


def _in_runs(vector: Variable, chunks: Chunks, written: set[tuple[int, ...]]) -> bool:
    """Whether a whole chunk of one value is likely, as it is among sorted labels."""
    values, size = vector.values.ravel(), prod(map(min, chunks.shape, vector.shape))
    values = values[np.isin(np.arange(len(values)) // size, list(map(max, written)))]
    return len(values) < 2 or bool((values[1:] == values[:-1]).mean() ** (size - 1) > 1e-3)


def _often_blank(
    variable: Variable, chunks: Chunks, written: set[tuple[int, ...]], grid: list[int], axis: int
) -> bool:
    """Whether the samples best stored are so often blank that a chunk of others may well be."""
    fullest = Counter(sorted(at[axis] for at in written)).most_common(1)[0][0]
    blank = _blank(variable, axis, fullest * chunks.shape[axis], chunks.shape[axis])
    sizes = np.delete(chunks.shape, axis)
    counts = Counter(at[:axis] + at[axis + 1 :] for at in written)
    occurs = False
    for at in np.ndindex(*grid[:axis], *grid[axis + 1 :]):
        part = blank[(slice(None), *map(slice, at * sizes, at * sizes + sizes))]
        share = part.reshape(len(part), -1).all(axis=1).mean()
        if counts[at] < grid[axis] and (share < 0.5 or share ** len(part) < 1e-6):
            return False
        occurs |= bool(counts[at] and part.any())
    # With all samples in each chunk there are no others to compare with.
    return grid[axis] > 1 or occurs


def _ends_blank(variable: Variable, axis: int) -> bool:
    """Whether the last sample is blank though none of the first is, as when a writer dies."""
    n_rows = variable.shape[axis]
    if is_vector(variable.shape) or n_rows < 4 or not _blank(variable, axis, n_rows - 1, 1).all():
        return False
    first = _blank(variable, axis, 0, n_rows // 2)
    return not first.reshape(len(first), -1).all(axis=1).any()


def _blank(variable: Variable, axis: int, start: int, most: int) -> Bools:
    """Which values are the fill value, in a few samples from `start`, with the samples first."""
    assert variable.chunks is not None
    n_samples = variable.shape[axis]
    fitting = BLOCK_BYTES * n_samples // (8 * prod(variable.shape))
    span = slice(start, min(start + min(most, max(fitting, 2), 256), n_samples))
    read = variable.read_block
    block = (
        read(axis, span) if read else variable.values[index_along(axis, span, len(variable.shape))]
    )
    blank: Bools = np.moveaxis(block, axis, 0) == variable.chunks.fill
    return blank
