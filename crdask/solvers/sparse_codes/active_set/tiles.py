"""The products of a batch of vectors with every atom, in single precision.

Unlike BLAS, this reads the atoms where they lie and writes each result once. A vector's products
are also the same to the last bit in any batch, so that a query's code is too.
"""

import numpy as np

from crdask.arrays import Floats
from crdask.solvers.compiled import kernel
from crdask.solvers.lanes import (
    SINGLES,
    address,
    aligned_zeros,
    filled,
    load,
    plus,
    prefetch,
    store,
    times,
)
from crdask.solvers.sparse_codes.active_set.problem import LONGEST_RUN, aligned, round_up

# The number of atoms in a tile, which is the longest run of float32 on any processor.
TILE = 2 * LONGEST_RUN
# One pass over the atoms serves this many vectors: enough to pay for reading the atoms, and few
# enough that the results stay in the processor's cache.
PASS_SIZE = 32


def tiled(atoms: Floats) -> Floats:
    """Return the (n, d) `atoms` in float32, as (⌈n / TILE⌉, d, TILE); zeros fill the last."""
    n, d = atoms.shape
    tiles = aligned((-(-n // TILE), d, TILE), np.float32)
    n_whole, n_left = divmod(n, TILE)
    tiles[:n_whole] = atoms[: n - n_left].reshape(n_whole, TILE, d).swapaxes(1, 2)
    tiles[n_whole:, :, :n_left] = atoms[n - n_left :].T
    return tiles


def product_space(n_vectors: int, n_atoms: int) -> Floats:
    """Return zeros with room for the products of `n_vectors` with `n_atoms`."""
    return aligned_zeros(round_up(n_vectors, 4), round_up(n_atoms, TILE), np.float32)


def multiply(vectors: Floats, tiles: Floats, out: Floats) -> None:
    """Write the products of some vectors with every atom.

    Parameters
    ----------
    vectors : (q, d)
    tiles
        The result of `tiled`.
    out
        The result of `product_space`. Row i receives the products of vector i.
    """
    singles = np.zeros((round_up(len(vectors), 4), vectors.shape[1]), np.float32)
    singles[: len(vectors)] = vectors
    _multiply(singles, tiles, out)


@kernel(allocates=False)
def _multiply(vectors: Floats, tiles: Floats, out: Floats) -> None:
    """Do the work of `multiply`, for four vectors and one run of atoms at a time."""
    n_vectors, d = vectors.shape
    stride = out.shape[1]
    for start in range(0, n_vectors, PASS_SIZE):
        stop = min(start + PASS_SIZE, n_vectors)
        for first in range(0, len(tiles) * TILE, SINGLES):
            atoms = address(tiles, first // TILE * d * TILE + first % TILE)
            for i in range(start, stop, 4):
                for j in range((i - start) // 4, d, PASS_SIZE // 4):  # a share of the next tile
                    prefetch(atoms, (d + j) * TILE)
                entries = address(vectors, i * d)
                p = q = r = s = filled(atoms, 0.0)
                for j in range(d):
                    lanes = load(atoms, j * TILE)
                    p = plus(p, times(entries[j], lanes))
                    q = plus(q, times(entries[d + j], lanes))
                    r = plus(r, times(entries[2 * d + j], lanes))
                    s = plus(s, times(entries[3 * d + j], lanes))
                products = address(out, i * stride + first)
                store(products, 0, p)
                store(products, stride, q)
                store(products, 2 * stride, r)
                store(products, 3 * stride, s)
