"""Means over square windows of a scene."""

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.solvers.compiled import kernel


@kernel
def window_means(strip: Floats, positions: Ints, radius: int) -> Floats:
    """Return each band's mean over the square window around some pixels, ignoring absent values.

    Sums are taken afresh, never as differences of running totals, so that a mean depends on its
    own window alone, to the last bit.

    Parameters
    ----------
    strip : (n_lines, n_columns, n_bands)
        A part of the scene, with NaN for absent values.
    positions : (n_pixels, 2)
        Each pixel's line and column. Pixels of one line share work if they are listed together.
    radius
        How many pixels the window extends to each side.

    Returns
    -------
    (n_pixels, n_bands)
        The means, in float32.
    """
    _, width, n_bands = strip.shape
    means = np.empty((len(positions), n_bands), dtype=np.float32)
    sums, counts = np.empty((width, n_bands)), np.empty((width, n_bands))
    summed_for = np.full(width, -1)
    total, count = np.empty(n_bands), np.empty(n_bands)
    for index in range(len(positions)):
        line, centre = positions[index]
        total[:], count[:] = 0, 0
        for column in range(max(centre - radius, 0), min(centre + radius + 1, width)):
            if summed_for[column] != line:
                summed_for[column] = line
                lines = strip[max(line - radius, 0) : line + radius + 1]
                _sum_down(lines, column, sums[column], counts[column])
            for band in range(n_bands):
                total[band] += sums[column, band]
                count[band] += counts[column, band]
        for band in range(n_bands):
            means[index, band] = total[band] / count[band]
    return means


@kernel(allocates=False)
def _sum_down(lines: Floats, column: int, sums: Floats, counts: Floats) -> None:
    """Write each band's sum and count of the values that are present in one column."""
    sums[:], counts[:] = 0, 0
    for line in range(len(lines)):
        for band in range(len(sums)):
            value = lines[line, column, band]
            is_present = not np.isnan(value)
            sums[band] += value if is_present else 0
            counts[band] += is_present
