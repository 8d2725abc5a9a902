"""The patches of an image, and their pooled responses to filters, in float32."""

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.solvers.compiled import inner, kernel


@inner
def _extract_patch(
    lines: Floats, top: int, left: int, size: int, floor: float, patch: Floats
) -> None:
    """Fill `patch` with (p − mean) / √(variance + floor), for the square p at one corner.

    `lines` is the image as (n_lines, n_columns · n_channels).
    """
    run = len(patch) // size
    for line in range(size):
        values = lines[top + line, left * run // size :]
        for index in range(run):
            patch[line * run + index] = values[index]
    mean = energy = np.float32(0)
    for value in patch:
        mean += value
    mean /= np.float32(len(patch))
    for index in range(len(patch)):
        patch[index] -= mean
        energy += patch[index] * patch[index]
    gain = np.float32(1 / np.sqrt(energy / len(patch) + floor))
    for index in range(len(patch)):
        patch[index] *= gain


def patches_at(image: Floats, corners: Ints, size: int, floor: float) -> Floats:
    """Return square patches of an image, each as (p − mean) / √(variance + floor).

    Parameters
    ----------
    image : (n_lines, n_columns, n_channels)
    corners : (n_patches, 2)
        The line and column of each patch's top left pixel.
    size
        The side of a patch, in pixels.
    floor
        What is added to the variance, so that the noise of a flat patch is not magnified.

    Returns
    -------
    (n_patches, size² · n_channels)
    """
    patches = np.empty((len(corners), size * size * image.shape[2]), dtype=np.float32)
    _extract_patches(image.reshape(len(image), -1), corners, size, floor, patches)
    return patches


@kernel(allocates=False)
def _extract_patches(lines: Floats, corners: Ints, size: int, floor: float, out: Floats) -> None:
    for row in range(len(corners)):
        _extract_patch(lines, corners[row, 0], corners[row, 1], size, floor, out[row])


def pooled_responses(
    image: Floats, floor: float, filters: Floats, threshold: float, down: Floats, across: Floats
) -> Floats:
    """Return sums of max(±response − threshold, 0) over the cells of a grid, for each filter.

    The filters are applied to every patch that fits in the image. One line is taken at a time, so
    that the responses never leave the processor's cache.

    Parameters
    ----------
    image : (n_lines, n_columns, n_channels)
    floor
        What is added to a patch's variance, as in `patches_at`.
    filters : (size² · n_channels, n_filters)
    threshold
        What a response must exceed to count.
    down : (n_cells_down, n_lines − size + 1)
        Each cell's weight for the patches that start on each line.
    across : (n_cells_across, n_columns − size + 1)
        Each cell's weight for the patches that start in each column.

    Returns
    -------
    (n_cells_down, n_cells_across, 2, n_filters)
        The weighted sums of the positive responses, and of the negative ones.
    """
    count = filters.shape[1]
    pooled = np.zeros((len(down), len(across), 2, count), dtype=np.float32)
    sums = np.empty_like(pooled[0])
    patches = np.empty((across.shape[1], len(filters)), dtype=np.float32)
    responses = np.empty((len(patches), count), dtype=np.float32)
    lines = image.reshape(len(image), -1)
    limit = np.float32(threshold)
    _pool_image(lines, floor, filters, limit, down, across, patches, responses, sums, pooled)
    return pooled


@kernel
def _pool_image(
    lines: Floats,
    floor: float,
    filters: Floats,
    threshold: np.float32,
    down: Floats,
    across: Floats,
    patches: Floats,
    responses: Floats,
    sums: Floats,
    pooled: Floats,
) -> None:
    """Add to `pooled`. The `patches`, `responses` and `sums` are work space for one line."""
    size = len(lines) - down.shape[1] + 1
    for top in range(down.shape[1]):
        for left in range(len(patches)):
            _extract_patch(lines, top, left, size, floor, patches[left])
        np.dot(patches, filters, responses)
        _pool_line(responses, threshold, across, sums)
        for cell in range(len(down)):
            if down[cell, top]:
                _add(down[cell, top], sums, pooled[cell])


@kernel(allocates=False)
def _add(weight: np.float32, sums: Floats, total: Floats) -> None:
    """Add `weight` times one line's `sums` to `total`. Both are (n_cells_across, 2, n_filters)."""
    for cell in range(len(sums)):
        for sign in range(2):
            for k in range(sums.shape[2]):
                total[cell, sign, k] += weight * sums[cell, sign, k]


@inner
def _pool_line(responses: Floats, threshold: np.float32, across: Floats, sums: Floats) -> None:
    """Pool one line's responses into `sums`, which is (n_cells_across, 2, n_filters)."""
    zero = np.float32(0)
    for cell in range(len(across)):
        above, below = sums[cell, 0], sums[cell, 1]
        for k in range(len(above)):
            above[k] = below[k] = zero
        for left in range(len(responses)):
            weight = across[cell, left]
            if weight > 0:
                for k in range(responses.shape[1]):
                    above[k] += weight * max(responses[left, k] - threshold, zero)
                    below[k] += weight * max(-responses[left, k] - threshold, zero)
