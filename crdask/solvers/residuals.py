"""Each class's residual, from sparse codes."""

import numpy as np
from scipy.sparse import csr_array

from crdask.arrays import Array, Floats, Ints
from crdask.solvers.compiled import inner
from crdask.solvers.rows import as_bounds, as_kernel_array


def class_residuals(atoms: Array, bounds: Array, queries: Array, codes: csr_array) -> Floats:
    """Return the residual ‖z − Ψᵢsᵢ‖² of each query z in each class i.

    Parameters
    ----------
    atoms : (n, d)
        The atoms, sorted by class.
    bounds : (K + 1,)
        Class i is atoms[bounds[i]:bounds[i + 1]].
    queries : (q, d)
    codes : (q, n)

    Returns
    -------
    (q, K)

    Raises
    ------
    ValueError
        If the shapes or the bounds do not agree.
    """
    atoms = as_kernel_array(atoms)
    queries = as_kernel_array(queries)
    codes = csr_array(codes)
    if codes.shape != (len(queries), len(atoms)) or atoms.shape[1:] != queries.shape[1:]:
        raise ValueError(
            f"codes {codes.shape} do not fit queries {queries.shape} and atoms {atoms.shape}"
        )
    if not codes.has_sorted_indices:
        codes = codes.sorted_indices()
    bounds = as_bounds(bounds, len(atoms))
    residuals = np.empty((len(queries), len(bounds) - 1))
    starts = codes.indptr.astype(np.int64)
    indices = codes.indices.astype(np.int64)
    values = as_kernel_array(codes.data)
    space = np.empty(atoms.shape[1])
    _fill_residuals(atoms, bounds, queries, starts, indices, values, space, residuals)
    return residuals


@inner
def _fill_residuals(
    atoms: Floats,
    bounds: Ints,
    queries: Floats,
    starts: Ints,
    indices: Ints,
    values: Floats,
    residual: Floats,
    out: Floats,
) -> None:
    """Write the (q, K) residuals to `out`, from the codes' CSR arrays with sorted indices.

    `residual` is (d,) work space.
    """
    d = atoms.shape[1]
    for i in range(len(queries)):
        entry = starts[i]
        end = starts[i + 1]
        unexplained = _squared_length(queries[i])
        for label in range(out.shape[1]):
            if entry == end or indices[entry] >= bounds[label + 1]:
                out[i, label] = unexplained
                continue
            for j in range(d):
                residual[j] = queries[i, j]
            while entry < end and indices[entry] < bounds[label + 1]:
                atom = indices[entry]
                coefficient = values[entry]
                entry += 1
                for j in range(d):
                    residual[j] -= coefficient * atoms[atom, j]
            out[i, label] = _squared_length(residual)


@inner
def _squared_length(vector: Floats) -> float:
    total = 0.0
    for j in range(len(vector)):
        total += vector[j] * vector[j]
    return total
