"""A matrix product that passes over the zeros of its left side."""

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.solvers.compiled import inner, kernel


@inner
def _row_product(row: Floats, matrix: Floats, places: Ints, values: Floats, out: Floats) -> None:
    count = np.uintp(0)
    for j in range(len(row)):  # without a branch, which could not be predicted
        places[count], values[count] = j, row[j]
        count += np.uintp(row[j] != 0)
    for spare in range(4):
        values[count + np.uintp(spare)] = 0.0
    for j in range(len(out)):
        out[j] = 0.0
    for k in range(0, np.intp(count), 4):
        a, b = matrix[places[k]], matrix[places[k + 1]]
        c, d = matrix[places[k + 2]], matrix[places[k + 3]]
        p, q, r, s = values[k], values[k + 1], values[k + 2], values[k + 3]
        for j in range(len(out)):
            out[j] += p * a[j] + q * b[j] + r * c[j] + s * d[j]


@kernel
def sparse_product(rows: Floats, matrix: Floats, out: Floats) -> None:
    """out = rows @ matrix, four entries of a row at a time."""
    places, values = np.zeros(rows.shape[1] + 4, np.uintp), np.empty(rows.shape[1] + 4)
    for i in range(len(rows)):
        _row_product(rows[i], matrix, places, values, out[i])
