"""The pooled responses of filters to every patch of an image, in float32.

A filter of s lines takes m·s products of lines to give m lines of responses. Winograd's minimal
filtering takes m + s − 1 (Lavin and Gray 2016): mixtures of the image's lines are multiplied by
mixtures of the filter's, and mixtures of those products are the responses.
"""

from typing import NamedTuple, Self

import numpy as np

from crdask.arrays import Floats
from crdask.solvers.compiled import inner, kernel
from crdask.solvers.lanes import SINGLES, aligned_zeros, filled, larger, load, plus, store, times

# The mixtures are the values of polynomials at these points and at infinity. More points would
# save more products, but lose more digits.
POINTS = (0, 1, -1, 2, -2, 0.5, -0.5, 4)
GROUP = 6  # the products of so many neighbouring patches stay in registers
MOST_LANES = 32  # in a run, on any machine that a bank may be sent to


class FilterBank(NamedTuple):
    """Square filters, prepared for `pooled_responses`.

    Attributes
    ----------
    line_mixtures : (n_products, n_products)
        From consecutive lines of the image to the mixtures of them that are multiplied.
    weights : (n_products, size · n_channels, n_filters rounded up)
        The mixtures of the filters' lines.
    product_mixtures : (n_products − size + 1, n_products)
        From the products to consecutive lines of responses.
    size, n_filters
    """

    line_mixtures: Floats
    weights: Floats
    product_mixtures: Floats
    size: int
    n_filters: int

    @classmethod
    def of(cls, filters: Floats, size: int) -> Self:
        """Prepare `filters` of patches of this `size`, given as (size² · n_channels, n_filters)."""
        n_filters = filters.shape[1]
        # A centred filter gives a patch the response that the filter gives the centred patch.
        centred = (filters - filters.mean(axis=0, dtype=float)).reshape(size, -1, n_filters)
        of_image, of_filter, of_products = _mixtures(size)
        weights = np.tensordot(of_filter, centred, axes=1)
        weights = np.pad(weights, ((0, 0), (0, 0), (0, -n_filters % MOST_LANES)))
        return cls(
            np.ascontiguousarray(of_image),
            np.ascontiguousarray(weights, np.float32),
            np.ascontiguousarray(of_products, np.float32),
            size,
            n_filters,
        )


def _mixtures(size: int) -> tuple[Floats, Floats, Floats]:
    """Return the mixtures of the image's lines, of a filter's `size` lines, and of the products."""
    n_products = len(POINTS) + 1
    if size >= n_products:
        return np.eye(size), np.eye(size), np.ones((1, size))

    def values_at_points(n_coefficients: int) -> Floats:
        powers = np.vander(POINTS, n_coefficients, increasing=True)
        return np.vstack([powers, np.eye(n_coefficients)[-1]])

    return (
        np.linalg.inv(values_at_points(n_products)).T,
        values_at_points(size),
        values_at_points(n_products - size + 1).T,
    )


def pooled_responses(
    image: Floats, floor: float, bank: FilterBank, threshold: float, down: Floats, across: Floats
) -> Floats:
    """Return sums of max(±response − threshold, 0) over the cells of a grid, for each filter.

    The filters are applied to (p − mean) / √(variance + floor), for every patch p in the image.

    Parameters
    ----------
    image : (n_lines, n_columns, n_channels)
    floor
        What is added to a patch's variance, so that the noise of a flat patch is not magnified.
    bank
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
    step, n_products = bank.product_mixtures.shape
    n_tops, n_lefts, n_channels = down.shape[1], across.shape[1], image.shape[2]
    n_bands = -(-n_tops // step)
    n_padded = n_lefts + -n_lefts % GROUP
    lines = np.zeros((n_bands * step + bank.size - 1, n_padded + bank.size - 1, n_channels))
    # No response depends on the brightness, and without it the products lose fewer digits.
    lines[: n_tops + bank.size - 1, : n_lefts + bank.size - 1] = image - image.mean()
    lines = lines.reshape(len(lines), -1)

    gains = np.zeros((n_bands * step, n_padded), dtype=np.float32)
    _fill_gains(lines, bank.size, n_channels, floor, np.empty((2, lines.shape[1])), gains)
    bands = lines[step * np.arange(n_bands)[:, None] + np.arange(n_products)]
    mixed = (bank.line_mixtures @ bands).astype(np.float32)
    pooled = np.zeros((len(down), len(across), 2, bank.weights.shape[2]), dtype=np.float32)
    n_runs = n_products * max(bank.weights.shape[1], n_padded)
    weights, products, responses = aligned_zeros(3, n_runs * SINGLES, np.float32)
    limit = np.float32(threshold)
    _pool_bands(
        mixed, gains, bank, n_channels, limit, down, across, weights, products, responses, pooled
    )
    return pooled[..., : bank.n_filters]


@kernel(allocates=False)
def _fill_gains(
    lines: Floats, size: int, n_channels: int, floor: float, totals: Floats, gains: Floats
) -> None:
    """Fill `gains` with each patch's 1 / √(variance + floor). `totals` is work space."""
    sums, squares = totals[0], totals[1]
    run = size * n_channels
    for top in range(len(gains)):
        for index in range(len(sums)):
            sums[index] = squares[index] = 0
        for offset in range(size):
            line = lines[top + offset]
            for index in range(len(sums)):
                sums[index] += line[index]
                squares[index] += line[index] * line[index]
        for left in range(gains.shape[1]):
            total = energy = 0.0
            for index in range(np.uintp(left * n_channels), np.uintp(left * n_channels + run)):
                total += sums[index]
                energy += squares[index]
            mean = total / (size * run)
            gains[top, left] = 1 / np.sqrt(energy / (size * run) - mean * mean + floor)


@kernel(allocates=False)
def _pool_bands(
    mixed: Floats,
    gains: Floats,
    bank: FilterBank,
    n_channels: int,
    threshold: np.float32,
    down: Floats,
    across: Floats,
    weights: Floats,
    products: Floats,
    responses: Floats,
    pooled: Floats,
) -> None:
    """Add the responses to `pooled`, for one run of filters at a time.

    `mixed` has the mixtures of lines for each band of the image. `weights`, `products` and
    `responses` are work space, which stays in the processor's first cache.
    """
    step, n_products = bank.product_mixtures.shape
    n_taps, n_lefts = bank.weights.shape[1], gains.shape[1]
    for first in range(0, bank.n_filters, SINGLES):
        for product in range(n_products):
            for tap in range(n_taps):
                run = load(bank.weights[product, tap], first)
                store(weights, (product * n_taps + tap) * SINGLES, run)
        for band in range(len(mixed)):
            for product in range(n_products):
                taps = weights[product * n_taps * SINGLES : (product + 1) * n_taps * SINGLES]
                out = products[product * n_lefts * SINGLES :]
                _multiply_line(mixed[band, product], n_channels, n_lefts, taps, out)
            for top in range(band * step, min((band + 1) * step, down.shape[1])):
                _mix_products(products, bank.product_mixtures[top % step], gains[top], responses)
                _pool_line(responses, threshold, down[:, top], across, first, pooled)


@inner
def _multiply_line(line: Floats, n_channels: int, n_lefts: int, taps: Floats, out: Floats) -> None:
    """Write a run of products for each of the first `n_lefts` pixels of a line to `out`."""
    stride = np.uintp(n_channels)
    for left in range(0, n_lefts, GROUP):
        a = b = c = d = e = f = filled(taps, np.float32(0))
        values = line[left * n_channels :]
        for tap in range(np.uintp(len(taps) // SINGLES)):
            run = load(taps, tap * np.uintp(SINGLES))
            a = plus(a, times(values[tap], run))
            b = plus(b, times(values[tap + stride], run))
            c = plus(c, times(values[tap + np.uintp(2) * stride], run))
            d = plus(d, times(values[tap + np.uintp(3) * stride], run))
            e = plus(e, times(values[tap + np.uintp(4) * stride], run))
            f = plus(f, times(values[tap + np.uintp(5) * stride], run))
        store(out, left * SINGLES, a)
        store(out, (left + 1) * SINGLES, b)
        store(out, (left + 2) * SINGLES, c)
        store(out, (left + 3) * SINGLES, d)
        store(out, (left + 4) * SINGLES, e)
        store(out, (left + 5) * SINGLES, f)


@inner
def _mix_products(products: Floats, mixture: Floats, gains: Floats, out: Floats) -> None:
    """Write one line's responses to `out`, as a run for each patch."""
    width = len(gains) * SINGLES
    for left in range(0, len(gains), 3):
        a = b = c = filled(products, np.float32(0))
        for product in range(len(mixture)):
            start = product * width + left * SINGLES
            a = plus(a, times(mixture[product], load(products, start)))
            b = plus(b, times(mixture[product], load(products, start + SINGLES)))
            c = plus(c, times(mixture[product], load(products, start + 2 * SINGLES)))
        store(out, left * SINGLES, times(gains[left], a))
        store(out, (left + 1) * SINGLES, times(gains[left + 1], b))
        store(out, (left + 2) * SINGLES, times(gains[left + 2], c))


@inner
def _pool_line(
    responses: Floats,
    threshold: np.float32,
    down: Floats,
    across: Floats,
    first: int,
    pooled: Floats,
) -> None:
    """Add one line's responses to the run of `pooled` at `first`. `down` weighs that line."""
    zeros, lowered = filled(responses, np.float32(0)), filled(responses, -threshold)
    for column in range(len(across)):
        above = below = zeros
        for left in range(across.shape[1]):
            weight = across[column, left]
            if weight > 0:
                run = load(responses, left * SINGLES)
                above = plus(above, times(weight, larger(plus(run, lowered), zeros)))
                negated = times(np.float32(-1), run)
                below = plus(below, times(weight, larger(plus(negated, lowered), zeros)))
        for row in range(len(down)):
            if down[row] > 0:
                cell = pooled[row, column]
                store(cell[0], first, plus(load(cell[0], first), times(down[row], above)))
                store(cell[1], first, plus(load(cell[1], first), times(down[row], below)))
