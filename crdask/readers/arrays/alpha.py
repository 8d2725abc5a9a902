"""Tests that tell transparency from a band of data.

They are needed because GDAL and tifffile call any fourth band alpha.
"""

import numpy as np

from crdask.arrays import Array

KEEP_ALPHA = "alpha"  # what --keep calls that band


def _is_opaque(alpha: Array) -> Array:
    return np.isin(alpha, (255, 65535) if alpha.dtype.kind != "f" else (1, 255, 65535))


def is_mostly_binary(alpha: Array) -> bool:
    """Return whether over nine in ten values of `alpha` are wholly clear or wholly opaque."""
    return bool(((alpha == 0) | _is_opaque(alpha)).mean() > 0.9)


def is_mostly_opaque(alpha: Array) -> bool:
    """Return whether at least half of the visible pixels in `alpha` are wholly opaque."""
    return bool(2 * np.count_nonzero(_is_opaque(alpha)) >= np.count_nonzero(alpha))


def is_transparency(pixels: Array) -> bool:
    """Return whether the last band of (height, width, band) `pixels` looks like transparency.

    It does if it is mostly opaque, or has one level wherever it is not clear, or holds a drawing in
    ink of one colour.
    """
    alpha = pixels[..., -1]
    visible = pixels[alpha != 0]
    if is_mostly_opaque(alpha):
        return True
    is_constant = (visible == visible[0]).all(axis=0)
    return bool(
        (is_constant[-1] and (alpha == 0).any()) or is_constant[:-1].all() or not np.ptp(alpha)
    )
