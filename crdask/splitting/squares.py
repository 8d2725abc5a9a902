"""The parts of a scene that count as one sample each when regions are held out."""

import numpy as np

from crdask.arrays import Ints
from crdask.data.codes import codes_of


def square_units(positions: Ints, labels: Ints, gap: int) -> Ints:
    """Return numbers from 0 up for a scene's pixels, shared by one class's pixels in one square.

    Pixels whose windows overlap are so alike that together they are worth about one sample. The
    squares are `gap` + 1 pixels wide, as the widest window is.

    Parameters
    ----------
    positions : (n_pixels, 2)
        Each pixel's line and column.
    labels : (n_pixels,)
        Each pixel's class.
    gap
        The number of pixels between training and test regions.
    """
    lines, columns = positions.astype(np.int64).T // (gap + 1)
    return codes_of((lines * 2**20 + columns) * 2**20 + labels)[1]
