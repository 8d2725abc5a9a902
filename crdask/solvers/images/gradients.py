"""The gradients of images, in float32. Beyond its edges an image repeats its outer pixels."""

import numpy as np

from crdask.arrays import Array, Floats
from crdask.solvers.compiled import kernel


def strongest_gradients(images: Floats) -> Array:
    """Return each pixel's gradient, in the channel where it is largest.

    `images` is (n_images, height, width, n_channels). The result is (n_images, height, width), and
    holds central differences as the complex numbers across + i·down.
    """
    gradients = np.empty((*images.shape[:3], 2), dtype=np.float32)
    for image, out in zip(np.require(images, np.float32, ["C", "W"]), gradients, strict=True):
        _fill_strongest(image, out)
    return gradients.view(np.complex64)[..., 0]


@kernel(allocates=False)
def _fill_strongest(image: Floats, out: Floats) -> None:
    height, width, n_channels = image.shape
    for y in range(height):
        above, line, below = image[max(y - 1, 0)], image[y], image[min(y + 1, height - 1)]
        for x in range(width):
            left, right = max(x - 1, 0), min(x + 1, width - 1)
            greatest = best_across = best_down = np.float32(0)
            for channel in range(n_channels):
                across = line[right, channel] - line[left, channel]
                down = below[x, channel] - above[x, channel]
                energy = across * across + down * down
                if channel == 0 or energy > greatest:
                    greatest, best_across, best_down = energy, across, down
            out[y, x, 0], out[y, x, 1] = best_across, best_down


def orientation_votes(gradients: Array, bins: int) -> Floats:
    """Share the length of each of the complex `gradients` between the nearest two of its `bins`.

    The bins are evenly spaced directions. The result has a further last axis for them.
    """
    flat = gradients.ravel()
    places = (np.angle(flat) / (2 * np.pi) + 1) * bins
    votes = np.zeros((len(flat), bins), dtype=np.float32)
    _fill_votes(np.abs(flat), places, votes)
    return votes.reshape(*gradients.shape, bins)


@kernel(allocates=False)
def _fill_votes(lengths: Floats, places: Floats, votes: Floats) -> None:
    """Write the votes of gradients whose directions are `places`, in bins and not negative."""
    bins = votes.shape[1]
    for index in range(len(lengths)):
        lower = np.floor(places[index])
        upper_share = places[index] - lower
        votes[index, int(lower) % bins] = (np.float32(1) - upper_share) * lengths[index]
        votes[index, (int(lower) + 1) % bins] = upper_share * lengths[index]


def direction_sums(padded: Floats, flat: float) -> Floats:
    """Return the sums of the unit vectors of each pixel's one-sided gradients, in all channels.

    Parameters
    ----------
    padded : (n_images, height + 2, width + 2, n_channels)
        The images, with their edges repeated once.
    flat
        A gradient is divided by √(its squared length + flat²).

    Returns
    -------
    (n_images, 2, height, width)
        The sums of the cosines, and of the sines.
    """
    planes = np.require(np.moveaxis(padded, 3, 1), np.float32, ["C", "W"])
    sums = np.zeros((len(padded), 2, padded.shape[1] - 2, padded.shape[2] - 2), dtype=np.float32)
    for image, out in zip(planes, sums, strict=True):
        _add_directions(image, np.float32(flat**2), out[0], out[1])
    return sums


@kernel(allocates=False)
def _add_directions(planes: Floats, floor: np.float32, cosines: Floats, sines: Floats) -> None:
    for y in range(len(cosines)):
        line_cosines, line_sines = cosines[y], sines[y]
        for channel in range(len(planes)):
            plane = planes[channel]
            for side in range(4):
                lefts, rights = plane[y + 1, side // 2 :], plane[y + 1, side // 2 + 1 :]
                uppers, lowers = plane[y + side % 2, 1:], plane[y + side % 2 + 1, 1:]
                for x in range(len(line_cosines)):
                    across, down = rights[x] - lefts[x], lowers[x] - uppers[x]
                    gain = np.float32(1) / np.sqrt(across * across + down * down + floor)
                    line_cosines[x] += across * gain
                    line_sines[x] += down * gain
