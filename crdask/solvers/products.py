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

BATCH_ROWS = 1024
# The values of the rows that are packed at once fit the second-level cache.
PACKED_CELLS = 2**15
MAX_GROUPS = 16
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
    width = len(matrix)
    n_groups = min(max(PACKED_CELLS // (4 * width), 1), MAX_GROUPS)
    work_space = (
        np.empty(width, np.uint8),
        np.empty(n_groups, np.intp),
        np.empty((n_groups, width), np.uint32),
        np.empty((n_groups, 4 * width)),
        aligned_zeros(4 * n_groups, matrix.shape[1], np.float64),
    )
    for batch in batches(len(rows), BATCH_ROWS):
        batch_rows = np.require(rows[batch], dtype, ["C", "A", "W", "E"])
        _product(batch_rows, runs, work_space, out[batch])
    return out


@inner
def _pack(rows: Array, is_used: Array, columns: Ints, values: Floats) -> int:
    """List the `columns` in which up to four `rows` are not all zero, and return their number.

    The rows' four `values` in each of those columns are put side by side.
    """
    last = len(rows) - 1
    a, b, c, d = rows[0], rows[min(1, last)], rows[min(2, last)], rows[last]
    for j in range(len(a)):
        is_used[j] = (a[j] != 0) | (b[j] != 0) | (c[j] != 0) | (d[j] != 0)
    count = np.uintp(0)
    for j in range(len(a)):  # without a branch, which could not be predicted
        columns[count] = j
        count += np.uintp(is_used[j])
    for k in range(np.intp(count)):
        column = columns[k]
        values[4 * k], values[4 * k + 1] = a[column], b[column]
        values[4 * k + 2], values[4 * k + 3] = c[column], d[column]
    return int(count)


@inner
def _four_rows(columns: Ints, values: Floats, run: Floats, out: Floats, first: int) -> None:
    """Multiply four packed rows by one `run` of the matrix, into `out` from column `first` on."""
    a = b = c = d = times(0.0, load(run, 0))
    for k in range(len(columns)):
        lanes = load(run, columns[k] * DOUBLES)
        a, b = plus(a, times(values[4 * k], lanes)), plus(b, times(values[4 * k + 1], lanes))
        c, d = plus(c, times(values[4 * k + 2], lanes)), plus(d, times(values[4 * k + 3], lanes))
    store(out[0], first, a)
    store(out[1], first, b)
    store(out[2], first, c)
    store(out[3], first, d)


@kernel(allocates=False)
def _product(
    rows: Array,
    runs: Floats,
    work_space: tuple[Array, Ints, Ints, Floats, Floats],
    out: Floats,
) -> None:
    """Write rows @ matrix to `out`. Each of `runs` holds a few matrix columns, row after row.

    Several groups of four rows take their turn at one run, while it is in the nearest cache.
    """
    is_used, counts, columns, values, sums = work_space
    for first in range(0, len(rows), len(sums)):
        size = min(len(sums), len(rows) - first)
        for group in range((size + 3) // 4):
            four = rows[first + 4 * group : first + 4 * group + 4]
            counts[group] = _pack(four, is_used, columns[group], values[group])
        for run in range(len(runs)):
            for group in range((size + 3) // 4):
                used = columns[group, : counts[group]]
                _four_rows(used, values[group], runs[run], sums[4 * group :], run * DOUBLES)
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
