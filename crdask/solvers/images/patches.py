"""Patches of an image, normalised for brightness and contrast, in float32."""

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
