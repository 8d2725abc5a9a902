"""Orthogonal matching pursuit.

Single precision estimates every atom's correlation with the residual. The atoms that its error
bound leaves in the running are compared in double precision, so the choice is exact.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from crdask.arrays import Array, Bools, Floats, Ints, batches
from crdask.solvers.compiled import inner, kernel
from crdask.solvers.rows import MAX_GRAM_ATOMS, as_rows, sparse_rows, unit_rows

EPS32 = 2.0**-23
# For a query of unit length: correlations this close are tied, and this small are zero.
TIED = 1e-14
NEGLIGIBLE = 1e-13
# Estimates are passed over this many at a time when none of them is in the running.
BLOCK = 64


class Pursuits(NamedTuple):
    """The state of a batch of pursuits, each of at most `depth` atoms.

    Attributes
    ----------
    size : (q,)
    chosen : (q, depth)
        Query i has the atoms chosen[i, :size[i]].
    basis : (q, depth, d)
        Orthonormal rows that span those atoms.
    factor : (q, depth, depth)
        Lower triangles, such that the atoms are factor[i] @ basis[i].
    coordinates : (q, depth)
    residual : (q, d)
        Query i is coordinates[i] @ basis[i] + residual[i].
    """

    size: Ints
    chosen: Ints
    basis: Floats
    factor: Floats
    coordinates: Floats
    residual: Floats


class OMP:
    """A solver that adds to a code the atom at the smallest angle to the residual, and refits.

    Of tied atoms the first is taken. A pursuit stops early when no atom can shorten the residual.

    Parameters
    ----------
    atoms : (n, d)
        The atoms, which may have any length.
    """

    def __init__(self, atoms: Array) -> None:
        self._atoms, self._lengths = unit_rows(as_rows(atoms, "atoms"))
        self._atoms32 = self._atoms.astype(np.float32)
        self._gram = self._atoms32 @ self._atoms32.T if len(self._atoms) <= MAX_GRAM_ATOMS else None

    def solve(self, queries: Array, n_atoms: Sequence[int]) -> list[csr_array]:
        """Return the (q, n) codes of the (q, d) `queries`, one for each limit in `n_atoms`."""
        n, d = self._atoms.shape
        queries = as_rows(queries, "queries", d)
        if min(n_atoms, default=0) < 0:
            raise ValueError("n_atoms must not be negative")
        depth = min(max(n_atoms, default=0), n, d)
        if not (len(queries) and depth):
            return [csr_array((len(queries), n)) for _ in n_atoms]
        batch_size = min(256, 2**21 // (depth * d), max(16, 2**23 // n))
        scratch = _allocate(min(max(batch_size, 1), len(queries)), depth, d)
        parts: list[list[csr_array]] = [[] for _ in n_atoms]
        for rows in batches(len(queries), batch_size):
            units, lengths = unit_rows(queries[rows])
            pursuits = Pursuits._make(array[: len(units)] for array in scratch)
            self._pursue(units, pursuits)
            for part, limit in zip(parts, n_atoms, strict=True):
                part.append(self._codes(pursuits, min(limit, depth), lengths))
        return [vstack(part, format="csr") for part in parts]

    def _pursue(self, queries: Floats, pursuits: Pursuits) -> None:
        """Run the pursuits of unit queries to their full depth, or until they stop."""
        pursuits.size[:] = 0
        pursuits.residual[:] = queries
        if self._gram is not None:
            starts = queries.astype(np.float32) @ self._atoms32.T
            _pursue_by_gram(self._atoms, self._gram, starts, pursuits)
            return
        active = np.ones(len(queries), bool)
        correlations = np.empty((len(queries), len(self._atoms)), np.float32)
        while active.any():
            np.matmul(pursuits.residual.astype(np.float32), self._atoms32.T, out=correlations)
            _step_all(self._atoms, correlations, pursuits, active)

    def _codes(self, pursuits: Pursuits, limit: int, lengths: Floats) -> csr_array:
        """Return the least-squares codes over each pursuit's first `limit` atoms, unscaled."""
        sizes = np.minimum(pursuits.size, limit)
        value = np.empty(pursuits.chosen.shape)
        _refit_all(pursuits, sizes, value)
        codes = sparse_rows(sizes, pursuits.chosen, value, len(self._atoms))
        codes.data *= np.repeat(lengths, sizes) / self._lengths[codes.indices]
        codes.sort_indices()
        return codes


def _allocate(q: int, depth: int, d: int) -> Pursuits:
    return Pursuits(
        size=np.empty(q, np.int64),
        chosen=np.empty((q, depth), np.int64),
        basis=np.empty((q, depth, d)),
        factor=np.empty((q, depth, depth)),
        coordinates=np.empty((q, depth)),
        residual=np.empty((q, d)),
    )


@inner
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@inner
def _project_out(units: Floats, vector: Floats, coordinates: Floats) -> None:
    """Take a vector's parts along orthonormal rows out of it, and add them to its coordinates."""
    n = len(units)
    for k in range(0, n - 3, 4):
        a, b, c, d = units[k], units[k + 1], units[k + 2], units[k + 3]
        p = q = r = s = 0.0
        for j in range(len(vector)):
            x = vector[j]
            p, q, r, s = p + a[j] * x, q + b[j] * x, r + c[j] * x, s + d[j] * x
        for j in range(len(vector)):
            vector[j] -= p * a[j] + q * b[j] + r * c[j] + s * d[j]
        for m, part in enumerate((p, q, r, s)):
            coordinates[k + m] += part
    for k in range(n - n % 4, n):
        a, p = units[k], _dot(units[k], vector)
        for j in range(len(vector)):
            vector[j] -= p * a[j]
        coordinates[k] += p


@inner
def _max_magnitude(values: Floats) -> float:
    """Return the largest magnitude, from the bits: integer maxima vectorise, and floats' do not."""
    top = np.int32(0)
    for j in range(len(values)):
        top = max(top, np.int32(np.float32(values[j]).view(np.int32) & 0x7FFFFFFF))
    return float(np.int32(top).view(np.float32))


@inner
def _choose(atoms: Floats, residual: Floats, estimates: Floats, error: float) -> int:
    """Return the atom most correlated with the residual, or −1 if all are orthogonal to it.

    `estimates` are the (n,) correlations in single precision, each off by at most `error`.
    """
    cut = np.float32(_max_magnitude(estimates) - 2 * error - TIED)
    chosen = -1
    best = NEGLIGIBLE + 1e-9 * np.sqrt(_dot(residual, residual))
    for first in range(0, len(estimates), BLOCK):
        block = estimates[first : first + BLOCK]
        if _max_magnitude(block) < cut:
            continue
        for j in range(len(block)):
            if abs(block[j]) >= cut:
                correlation = abs(_dot(atoms[first + j], residual))
                if correlation > best + TIED:
                    chosen = first + j
                    best = correlation
    return chosen


@inner
def _orthonormalise(basis: Floats, k: int, coordinates: Floats) -> None:
    """Apply Gram–Schmidt to row k, twice if the first pass cancelled nearly all of it."""
    vector = basis[k]
    for m in range(k):
        coordinates[m] = 0.0
    _project_out(basis[:k], vector, coordinates)
    if _dot(vector, vector) < 0.01:
        _project_out(basis[:k], vector, coordinates)
    coordinates[k] = np.sqrt(_dot(vector, vector))
    scale = 1 / coordinates[k]
    for j in range(len(vector)):
        vector[j] *= scale


@inner
def _step(atoms: Floats, estimates: Floats, error: float, pursuits: Pursuits, i: int) -> bool:
    """Give query i one more atom, and return whether it may take another."""
    k = pursuits.size[i]
    basis = pursuits.basis[i]
    residual = pursuits.residual[i]
    atom = _choose(atoms, residual, estimates, error)
    if atom < 0:
        return False
    for j in range(len(residual)):
        basis[k, j] = atoms[atom, j]
    _orthonormalise(basis, k, pursuits.factor[i, k])
    pursuits.coordinates[i, k] = 0.0
    _project_out(basis[k : k + 1], residual, pursuits.coordinates[i, k:])
    pursuits.chosen[i, k] = atom
    pursuits.size[i] = k + 1
    return bool(k + 1 < len(basis))


@inner
def _refit(pursuits: Pursuits, i: int, size: int, code: Floats) -> None:
    """Write to `code` the least-squares code of query i over its first `size` atoms."""
    for m in range(size):
        code[m] = pursuits.coordinates[i, m]
    for k in range(size - 1, -1, -1):
        row = pursuits.factor[i, k]
        code[k] = value = code[k] / row[k]
        for m in range(k):
            code[m] -= value * row[m]


@inner
def _estimate(gram: Floats, start: Floats, rows: Ints, code: Floats, out: Floats) -> None:
    """Set out = start − code @ gram[rows]. Taking four rows at once saves most of the stores."""
    n = len(code)
    dtype = np.float32
    for j in range(len(out)):
        out[j] = start[j]
    for k in range(0, n - 3, 4):
        a, b, c, d = gram[rows[k]], gram[rows[k + 1]], gram[rows[k + 2]], gram[rows[k + 3]]
        p, q, r, s = dtype(code[k]), dtype(code[k + 1]), dtype(code[k + 2]), dtype(code[k + 3])
        for j in range(len(out)):
            out[j] -= p * a[j] + q * b[j] + r * c[j] + s * d[j]
    for k in range(n - n % 4, n):
        a, p = gram[rows[k]], dtype(code[k])
        for j in range(len(out)):
            out[j] -= p * a[j]


@kernel
def _pursue_by_gram(atoms: Floats, gram: Floats, starts: Floats, pursuits: Pursuits) -> None:
    """Run each pursuit to its end, estimating correlations from ΨᵀΨ and from `starts`, Ψᵀz."""
    estimates = np.empty(len(atoms), np.float32)
    code = np.empty(pursuits.chosen.shape[1])
    for i in range(len(starts)):
        active = True
        while active:
            k = pursuits.size[i]
            magnitude = 1.0
            _refit(pursuits, i, k, code)
            _estimate(gram, starts[i], pursuits.chosen[i], code[:k], estimates)
            for m in range(k):
                magnitude += abs(code[m])
            active = _step(
                atoms, estimates, (atoms.shape[1] + k + 8) * EPS32 * magnitude, pursuits, i
            )


@kernel
def _step_all(atoms: Floats, estimates: Floats, pursuits: Pursuits, active: Bools) -> None:
    """Give each active pursuit one more atom, from the (q, n) estimates of its correlations."""
    for i in range(len(active)):
        if active[i]:
            length = np.sqrt(_dot(pursuits.residual[i], pursuits.residual[i]))
            active[i] = _step(
                atoms, estimates[i], (atoms.shape[1] + 8) * EPS32 * length, pursuits, i
            )


@kernel
def _refit_all(pursuits: Pursuits, sizes: Ints, codes: Floats) -> None:
    """Write to `codes` each query's least-squares code over its first `sizes[i]` atoms."""
    for i in range(len(sizes)):
        _refit(pursuits, i, sizes[i], codes[i])
