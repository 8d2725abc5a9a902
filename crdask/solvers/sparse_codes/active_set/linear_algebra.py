"""Dot products and triangular solves on the leading entries of arrays that are allocated once."""

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.solvers.compiled import inner


@inner
def dot(a: Floats, b: Floats, n: int) -> float:
    """Return the dot product of the first entries of two vectors.

    Parameters
    ----------
    a, b : (n or more,)
    n
        The number of entries to use.
    """
    total = 0.0
    for i in range(n):
        total += a[i] * b[i]
    return total


@inner
def copy(source: Floats | Ints, target: Floats | Ints, n: int) -> None:
    """Set target[:n] = source[:n].

    Parameters
    ----------
    source, target : (n or more,)
    n
        The number of entries to copy.
    """
    for i in range(n):
        target[i] = source[i]


@inner
def correlate(table: Floats, rows: Ints, n: int, vector: Floats, out: Floats) -> None:
    """Set out[:n] = table[rows[:n]] @ vector. Taking four rows at once saves most of the loads.

    Parameters
    ----------
    table : (n_rows, d)
    rows, out : (n or more,)
    n
        The number of products.
    vector : (d,)
    """
    for i in range(0, n - 3, 4):
        a, b, c, d = table[rows[i]], table[rows[i + 1]], table[rows[i + 2]], table[rows[i + 3]]
        p = q = r = s = 0.0
        for j in range(len(vector)):
            p += a[j] * vector[j]
            q += b[j] * vector[j]
            r += c[j] * vector[j]
            s += d[j] * vector[j]
        out[i], out[i + 1], out[i + 2], out[i + 3] = p, q, r, s
    for i in range(n - n % 4, n):
        out[i] = dot(table[rows[i]], vector, len(vector))


@inner
def solve_lower(factor: Floats, x: Floats, n: int) -> None:
    """Replace x[:n] by factor⁻ᵀx, four rows at a time.

    Parameters
    ----------
    factor : (n or more, n or more)
        An upper triangle whose diagonal is stored inverted.
    x : (n or more,)
    n
        The size of the system.
    """
    for i in range(0, n - 3, 4):
        a, b, c, d = factor[i, i:], factor[i + 1, i:], factor[i + 2, i:], factor[i + 3, i:]
        y = x[i:]
        y[0] = p = y[0] * a[0]
        y[1] = q = (y[1] - p * a[1]) * b[1]
        y[2] = r = (y[2] - p * a[2] - q * b[2]) * c[2]
        y[3] = s = (y[3] - p * a[3] - q * b[3] - r * c[3]) * d[3]
        for j in range(np.uintp(4), np.uintp(n - i)):
            y[j] -= p * a[j] + q * b[j] + r * c[j] + s * d[j]
    for i in range(n - n % 4, n):
        x[i] *= factor[i, i]
        for j in range(i + 1, n):
            x[j] -= x[i] * factor[i, j]


@inner
def solve_upper(factor: Floats, x: Floats, n: int, out: Floats) -> None:
    """Set out[:n] = factor⁻¹x, four rows at a time. The parameters are those of `solve_lower`."""
    for i in range(n - 4, -1, -4):
        a, b, c, d = factor[i, i:], factor[i + 1, i:], factor[i + 2, i:], factor[i + 3, i:]
        y = out[i:]
        p, q, r, s = x[i], x[i + 1], x[i + 2], x[i + 3]
        for j in range(np.uintp(4), np.uintp(n - i)):
            p, q, r, s = p - a[j] * y[j], q - b[j] * y[j], r - c[j] * y[j], s - d[j] * y[j]
        y[3] = s = s * d[3]
        y[2] = r = (r - s * c[3]) * c[2]
        y[1] = q = (q - s * b[3] - r * b[2]) * b[1]
        y[0] = (p - s * a[3] - r * a[2] - q * a[1]) * a[0]
    for i in range(n % 4 - 1, -1, -1):
        out[i] = (x[i] - dot(factor[i, i + 1 :], out[i + 1 :], n - i - 1)) * factor[i, i]
