"""Products of vectors that are padded with zeros to whole runs."""

from crdask.arrays import Floats, Ints
from crdask.solvers.compiled import inner
from crdask.solvers.lanes import (
    DOUBLES,
    address,
    filled,
    load,
    plus,
    run_length,
    store,
    summed,
    times,
)


@inner
def dot(a: Floats, b: Floats, n: int) -> float:
    """Return the dot product of two vectors.

    Parameters
    ----------
    a, b
        Vectors of one precision.
    n
        The number of entries. After them, one of the two must be zero to the end of the run.
    """
    total = filled(a, 0.0)
    for j in range(0, n, run_length(a)):
        total = plus(total, times(load(a, j), load(b, j)))
    return float(summed(total))


@inner
def correlate(atoms: Floats, d: int, rows: Ints, n: int, vector: Floats, out: Floats) -> None:
    """Set out[:n] = atoms[rows[:n]] @ vector. Taking four rows at once saves many of the loads.

    Parameters
    ----------
    atoms, d
        The atoms, one after another, and the length of each.
    rows, n
        The indices of the atoms wanted, and their number.
    vector : (d,)
    out : (n + 3 or more,)
    """
    for i in range(0, n, 4):
        first = address(atoms, rows[i] * d)
        second = address(atoms, rows[min(i + 1, n - 1)] * d)
        third = address(atoms, rows[min(i + 2, n - 1)] * d)
        fourth = address(atoms, rows[min(i + 3, n - 1)] * d)
        p = q = r = s = filled(vector, 0.0)
        for j in range(0, d, DOUBLES):
            lanes = load(vector, j)
            p = plus(p, times(lanes, load(first, j)))
            q = plus(q, times(lanes, load(second, j)))
            r = plus(r, times(lanes, load(third, j)))
            s = plus(s, times(lanes, load(fourth, j)))
        out[i] = summed(p)
        out[i + 1] = summed(q)
        out[i + 2] = summed(r)
        out[i + 3] = summed(s)


@inner
def subtract_code(
    query: Floats, atoms: Floats, d: int, rows: Ints, n: int, code: Floats, out: Floats
) -> None:
    """Set out = query − code[:n] @ atoms[rows[:n]], four rows at a time.

    Parameters
    ----------
    query, out : (d,)
    atoms, d
        The atoms, one after another, and the length of each.
    rows, n, code
        The atoms in use, their number, and their coefficients, which zeros must follow.
    """
    source = query
    for i in range(0, max(n, 1), 4):
        first = address(atoms, rows[i] * d)
        second = address(atoms, rows[i + 1] * d)
        third = address(atoms, rows[i + 2] * d)
        fourth = address(atoms, rows[i + 3] * d)
        p, q, r, s = -code[i], -code[i + 1], -code[i + 2], -code[i + 3]
        for j in range(0, d, DOUBLES):
            total = plus(load(source, j), times(p, load(first, j)))
            total = plus(total, times(q, load(second, j)))
            total = plus(total, times(r, load(third, j)))
            store(out, j, plus(total, times(s, load(fourth, j))))
        source = out
