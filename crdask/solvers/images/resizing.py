"""Resizing an image with antialiasing.

The numbers are those that Pillow gives for each channel as an image of floats. This takes all the
channels and several lines at once, which is a few times as fast.
"""

from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from crdask.arrays import Array, Floats, Ints
from crdask.solvers.compiled import kernel

Interpolation = Literal["linear", "cubic"]
Box = tuple[float, float, float, float]

N_LINES = 4  # so many lines are resized together, so that no sum waits for the one before


class Taps(NamedTuple):
    """How each new pixel along one side is mixed from the old ones.

    Attributes
    ----------
    starts, counts : (n_new,)
        The first of the old pixels that it reads, and their number.
    weights : (n_new, the largest count)
    """

    starts: Ints
    counts: Ints
    weights: Floats


def resize(
    image: Array, size: tuple[int, ...], interpolation: Interpolation, box: Box | None = None
) -> Floats:
    """Return an image at another size, in float32.

    Parameters
    ----------
    image : (height, width, n_channels)
    size
        The new height and width.
    interpolation
        The filter, which is widened if the image shrinks.
    box
        The left, top, right and bottom of the region to use. By default it is the whole image.
    """
    height, width, n_channels = image.shape
    left, top, right, bottom = box or (0, 0, width, height)
    across = taps(width, left, right, size[1], interpolation)
    down = taps(height, top, bottom, size[0], interpolation)
    first, last = down.starts[0], down.starts[-1] + down.counts[-1]
    dtype = np.uint8 if image.dtype == np.uint8 else np.float32
    lines = np.ascontiguousarray(image[first:last], dtype).reshape(last - first, -1)
    lines.flags.writeable = False  # as Pillow's are; Numba would compile each form separately
    narrowed = np.empty((len(lines) + N_LINES, size[1] * n_channels), dtype=np.float32)
    _resize_across(lines, n_channels, *across, np.zeros((N_LINES, lines.shape[1])), narrowed)
    resized = np.empty((size[0], narrowed.shape[1]), dtype=np.float32)
    sums = np.empty(narrowed.shape[1])
    _resize_down(narrowed, down.starts - first, down.counts, down.weights, sums, resized)
    return resized.reshape(*size, n_channels)


@lru_cache(maxsize=256)
def taps(length: int, start: float, stop: float, count: int, interpolation: Interpolation) -> Taps:
    """Return the taps that turn a part of a side into `count` pixels.

    Parameters
    ----------
    length
        The number of pixels along the side.
    start, stop
        The ends of the part.
    count
    interpolation
    """
    low, high = np.float32(start), np.float32(stop)
    if low == 0 and high == length and count == length:
        return Taps(np.arange(count), np.ones(count, dtype=int), np.ones((count, 1)))
    step = float(high - low) / count
    stretch = max(step, 1.0)
    reach = stretch * (1 if interpolation == "linear" else 2)
    centres = float(low) + (np.arange(count) + 0.5) * step
    starts = (centres - reach + 0.5).astype(int).clip(0, length)
    counts = (centres + reach + 0.5).astype(int).clip(0, length) - starts
    offsets = np.arange(counts.max())
    x = np.abs((starts[:, None] + offsets - centres[:, None] + 0.5) * (1 / stretch))
    if interpolation == "linear":
        weights = np.maximum(1 - x, 0)
    else:  # Keys's cubic, with a = −0.5
        far = (((x - 5) * x + 8) * x - 4) * -0.5
        weights = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, far * (x < 2))
    weights *= offsets < counts[:, None]
    return Taps(starts, counts, weights / np.cumsum(weights, axis=1)[:, -1:])


@kernel(allocates=False)
def _resize_across(
    lines: Array,
    n_channels: int,
    starts: Ints,
    counts: Ints,
    weights: Floats,
    held: Floats,
    out: Floats,
) -> None:
    """Write the `lines` at their new width to `out`, which has N_LINES to spare.

    `held` is work space for that many lines.
    """
    stride = np.uintp(n_channels)
    low, high = np.uintp(starts[0]) * stride, np.uintp(starts[-1] + counts[-1]) * stride
    for top in range(0, len(lines), N_LINES):
        for number in range(min(N_LINES, len(lines) - top)):
            line, copy = lines[top + number], held[number]
            for place in range(low, high):
                copy[place] = line[place]
        first, second, third, fourth = held[0], held[1], held[2], held[3]
        four = out[top : top + N_LINES]
        for pixel in range(np.uintp(len(starts))):
            for channel in range(stride):
                a = b = c = d = 0.0
                index = np.uintp(starts[pixel]) * stride + channel
                for tap in range(np.uintp(counts[pixel])):
                    weight = weights[pixel, tap]
                    a += first[index] * weight
                    b += second[index] * weight
                    c += third[index] * weight
                    d += fourth[index] * weight
                    index += stride
                index = pixel * stride + channel
                four[0, index], four[1, index], four[2, index], four[3, index] = a, b, c, d


@kernel(allocates=False)
def _resize_down(
    lines: Floats, starts: Ints, counts: Ints, weights: Floats, sums: Floats, out: Floats
) -> None:
    """Write the new lines to `out`. `sums` is work space for one of them."""
    for new in range(len(starts)):
        for index in range(len(sums)):
            sums[index] = 0
        for tap in range(counts[new]):
            weight, line = weights[new, tap], lines[starts[new] + tap]
            for index in range(len(sums)):
                sums[index] += line[index] * weight
        resized = out[new]
        for index in range(len(sums)):
            resized[index] = sums[index]
