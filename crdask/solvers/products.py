"""Matrix products for matrices that stay in the processor's cache, four rows at a time.

They pass over zeros, and copy and store less than BLAS does.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from crdask.arrays import Array, Floats, Ints, batches
from crdask.solvers.compiled import inner, kernel
from crdask.solvers.lanes import DOUBLES, aligned_zeros, load, plus, squared, store, times
from crdask.solvers.rows import as_kernel_array
from crdask.solvers.segments import segment_energies

BATCH_ROWS = 256
# Square operators of up to this many features are replaced by their triangular factors.
MAX_TRIANGLE = 256


def product(rows: Array, matrix: Floats) -> Floats:
    """Return `rows` @ `matrix` in float64, where `rows` is (n_rows, d) and `matrix` is (d, m)."""
    if rows.shape[1] != len(matrix):
        raise ValueError(f"rows have {rows.shape[1]} columns, not {len(matrix)}")
    n_runs = -(-matrix.shape[1] // DOUBLES)
    out = np.empty((len(rows), matrix.shape[1]))
    runs = aligned_zeros(n_runs, len(matrix) * DOUBLES, np.float64)
    for run, first in zip(runs, range(0, matrix.shape[1], DOUBLES), strict=True):
        part = matrix[:, first : first + DOUBLES]
        run[: len(matrix) * DOUBLES].reshape(-1, DOUBLES)[:, : part.shape[1]] = part
    dtype = rows.dtype if rows.dtype in (np.uint8, np.float32) else np.float64
    values = aligned_zeros(4, len(matrix), np.float64)
    sums = aligned_zeros(4, matrix.shape[1], np.float64)
    nonzero = np.empty(len(matrix), np.uint32)
    used = np.empty(len(matrix), np.uint8)
    for batch in batches(len(rows), BATCH_ROWS):
        batch_rows = np.require(rows[batch], dtype, ["C", "A", "W", "E"])
        _product(batch_rows, runs, values, sums, nonzero, used, out[batch])
    return out


@inner
def _four_rows(values: Floats, nonzero: Ints, run: Floats, out: Floats, first: int) -> None:
    """Multiply four rows of `values` by one run of columns, into `out` from column `first` on.

    Only the features listed in `nonzero` are read.
    """
    a = b = c = d = times(0.0, load(run, 0))
    for j in nonzero:
        lanes = load(run, j * DOUBLES)
        a, b = plus(a, times(values[0, j], lanes)), plus(b, times(values[1, j], lanes))
        c, d = plus(c, times(values[2, j], lanes)), plus(d, times(values[3, j], lanes))
    store(out[0], first, a)
    store(out[1], first, b)
    store(out[2], first, c)
    store(out[3], first, d)


@kernel(allocates=False)
def _product(
    rows: Array, runs: Floats, values: Floats, sums: Floats, nonzero: Ints, used: Ints, out: Floats
) -> None:
    """Write rows @ matrix to `out`. Each of `runs` holds a few matrix columns, row after row.

    The other arrays are work space for four rows: their values, their products, the features in
    which any of them is not zero, and a flag for each feature.
    """
    width = rows.shape[1]
    for first in range(0, len(rows), 4):
        size = min(4, len(rows) - first)
        count = np.uintp(0)
        for i in range(size):
            for j in range(width):
                values[i, j] = rows[first + i, j]
        for j in range(width):
            used[j] = (
                (values[0, j] != 0)
                | (values[1, j] != 0)
                | (values[2, j] != 0)
                | (values[3, j] != 0)
            )
        for j in range(width):  # without a branch, which could not be predicted
            nonzero[count] = j
            count += np.uintp(used[j])
        for run in range(len(runs)):
            _four_rows(values, nonzero[:count], runs[run], sums, run * DOUBLES)
        for i in range(size):
            for j in range(out.shape[1]):
                out[first + i, j] = sums[i, j]


def squared_lengths(operators: Floats, edges: Ints) -> Callable[[Floats], Floats]:
    """Return a function from queries z, (q, d), to the squared lengths ‖Tᵢᵀz‖², (q, K).

    Tᵢ is operators[:, edges[i]:edges[i + 1]], where `operators` has d rows and `edges` is (K + 1,).
    Small square Tᵢ are replaced by their triangular factors, which take half the work.
    """
    d = len(operators)
    if not 0 < d <= MAX_TRIANGLE or (np.diff(edges) != d).any():
        return partial(_by_segments, operators, edges)
    factors = np.linalg.qr(operators.T.reshape(-1, d, d), mode="r")
    blocks = np.pad(factors, ((0, 0), (0, -d % 4), (0, 0))).reshape(len(factors), -1, 4, d)
    return partial(_by_triangles, as_kernel_array(blocks.swapaxes(2, 3)))


def _by_segments(operators: Floats, edges: Ints, queries: Floats) -> Floats:
    """Return the squared lengths, (q, K), from one matrix product."""
    return segment_energies(queries @ operators, np.ones(edges[-1]), edges[:-1], edges[1:])


def _by_triangles(triangles: Floats, queries: Floats) -> Floats:
    """Return the squared lengths, (q, K), from triangular factors.

    `triangles` is (K, ⌈d / 4⌉, d, 4): each factor's rows in blocks of four, column by column.
    """
    if queries.shape[1] != triangles.shape[2]:
        raise ValueError(f"queries have {queries.shape[1]} features, not {triangles.shape[2]}")
    lengths = np.empty((len(queries), len(triangles)))
    tile = aligned_zeros(1, (queries.shape[1] + 1) * DOUBLES, np.float64)[0]
    _triangle_lengths(as_kernel_array(queries), triangles, tile, np.empty(DOUBLES), lengths)
    return lengths


@inner
def _tile_lengths(tile: Floats, triangle: Floats, out: Floats) -> None:
    """Write to `out` the squared length of each query of a tile under one triangular factor."""
    total = zeros = times(0.0, load(tile, len(tile) - DOUBLES))
    for block in range(len(triangle)):
        a = b = c = d = zeros
        for j in range(np.uintp(4 * block), np.uintp(triangle.shape[1])):
            lanes = load(tile, j * np.uintp(DOUBLES))
            entries = triangle[block, j]
            a, b = plus(a, times(entries[0], lanes)), plus(b, times(entries[1], lanes))
            c, d = plus(c, times(entries[2], lanes)), plus(d, times(entries[3], lanes))
        total = plus(plus(plus(plus(total, squared(a)), squared(b)), squared(c)), squared(d))
    store(out, 0, total)


@kernel(allocates=False)
def _triangle_lengths(
    queries: Floats, triangles: Floats, tile: Floats, totals: Floats, lengths: Floats
) -> None:
    """Fill in the squared `lengths`, (q, K), taking the queries one tile at a time.

    The `tile` holds a run of queries for each feature, and ends in a run of zeros. `totals` is
    work space for one run.
    """
    for first in range(0, len(queries), DOUBLES):
        size = min(DOUBLES, len(queries) - first)
        for i in range(size):
            for j in range(queries.shape[1]):
                tile[j * DOUBLES + i] = queries[first + i, j]
        for operator in range(len(triangles)):
            _tile_lengths(tile, triangles[operator], totals)
            for i in range(size):
                lengths[first + i, operator] = totals[i]
