"""What the solvers share: checks of their input, scaled rows, duplicate rows and sparse codes."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from crdask.arrays import Array, Floats, Ints, squared_norms

# The Gram matrix of this many atoms takes 100 MB.
MAX_GRAM_ATOMS = 5000
# Copies of one sample can come out of a matrix product this far apart, for their length.
DUPLICATE_GAP = 4e-15


def as_kernel_array(array: Array) -> Floats:
    """Return `array` as the kernels are compiled for it: float64, C order, aligned and writable."""
    return np.require(array, np.float64, ["C", "A", "W", "E"])


def as_rows(samples: Array, name: str, width: int | None = None) -> Floats:
    """Return a matrix of finite samples, ready for the kernels.

    Parameters
    ----------
    samples : (n, d)
    name
        What an error calls the samples.
    width
        The number of features required, if any is.

    Raises
    ------
    ValueError
        If the shape is wrong, or a value is not finite.
    """
    rows = as_kernel_array(samples)
    if rows.ndim != 2 or width not in (None, rows.shape[1]):
        raise ValueError(f"{name} must have shape (n, {width or 'd'}), not {rows.shape}")
    if not np.isfinite(rows).all():
        raise ValueError(f"{name} must be finite")
    return rows


def as_penalties(penalties: float | Sequence[float] | Array, name: str) -> Floats:
    """Return the `penalties` as a vector, or raise a ValueError that gives their `name`."""
    values = np.array(penalties, np.float64, ndmin=1)
    if not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(f"{name} must be finite and not negative")
    return values


def as_bounds(bounds: Array, n_atoms: int) -> Ints:
    """Return the classes' `bounds` as int64, after checking that they rise from 0 to `n_atoms`."""
    edges = np.array(bounds, np.int64, ndmin=1)
    if not len(edges) or edges[0] != 0 or edges[-1] != n_atoms or (np.diff(edges) < 0).any():
        raise ValueError(f"bounds must rise from 0 to the number of atoms, {n_atoms}")
    return edges


def unit_rows(rows: Floats) -> tuple[Floats, Floats]:
    """Return the `rows` at unit length, and what each was divided by: 1 for a row of zeros."""
    lengths = np.sqrt(squared_norms(rows))
    lengths[lengths == 0] = 1.0
    return rows / lengths[:, None], lengths


def fingerprints(rows: Floats) -> Floats:
    """Return one linear function of the `rows`, generic enough that unequal rows differ in it."""
    return rows @ np.random.RandomState(0).standard_normal(rows.shape[1])


def merge_duplicates(atoms: Floats, l2: Floats) -> tuple[Ints, csr_array]:
    """Find the sets of `atoms` that are equal but for sign and rounding, and have the same `l2`.

    `atoms` is (n, d) and `l2` is (n,). Atoms of zeros are in no set.

    Returns
    -------
    firsts : (n_sets,)
        The index of one atom of each set.
    shares : (n_sets, n)
        The matrix that shares that atom's coefficient equally among its set, with their signs.
    """
    keys = fingerprints(atoms)
    squares = squared_norms(atoms)
    order = np.lexsort((np.abs(keys), l2))
    order = order[squares[order] > 0]
    signs = np.where(keys < 0, -1.0, 1.0)
    # Duplicates are neighbours in this order. Those with equal fingerprints are compared in full.
    suspects = np.flatnonzero(
        (np.diff(np.abs(keys[order])) ** 2 <= 1e-20 * squares[order[1:]])
        & (np.diff(l2[order]) == 0)
    )
    left, right = order[suspects], order[suspects + 1]
    gaps = squared_norms(atoms[left] * signs[left, None] - atoms[right] * signs[right, None])
    starts_set = np.ones(len(order), bool)
    starts_set[suspects[gaps <= DUPLICATE_GAP**2 * squares[left]] + 1] = False
    sets = np.cumsum(starts_set) - 1
    firsts = order[starts_set]
    shares = signs[order] * signs[firsts][sets] / np.bincount(sets)[sets]
    return firsts, csr_array((shares, (sets, order)), shape=(len(firsts), len(atoms)))


def sparse_rows(sizes: Ints, index: Ints, value: Floats, width: int) -> csr_array:
    """Return a sparse matrix from rows that are padded to one length.

    Parameters
    ----------
    sizes : (n_rows,)
        The number of entries in each row.
    index, value : (n_rows, capacity)
        Row i has value[i, :sizes[i]] in the columns index[i, :sizes[i]].
    width
        The number of columns.
    """
    starts = np.concatenate([[0], np.cumsum(sizes)])
    flat_indices = np.repeat(np.arange(len(sizes)) * index.shape[1] - starts[:-1], sizes)
    flat_indices += np.arange(len(flat_indices))
    return csr_array(
        (value.take(flat_indices), index.take(flat_indices), starts), shape=(len(sizes), width)
    )


def stacked_rows(rows: Sequence[tuple[Ints, Floats]], width: int) -> csr_array:
    """Return a sparse matrix of `width` columns from `rows`, each given as columns and values."""
    columns, values = zip(*rows, strict=True)
    starts = np.cumsum([0, *map(len, columns)])
    entries = (np.concatenate(values), np.concatenate(columns), starts)
    return csr_array(entries, shape=(len(rows), width))
