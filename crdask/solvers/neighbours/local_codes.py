"""Codes over each query's own k atoms.

The kernels work on `grams`, of shape (q, k + 1, k + 1): the inner products among a query's atoms
and, last, the query itself.
"""

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.solvers.compiled import REORDER, inner, kernel

# The least shift of a Gram matrix, as a share of an atom's squared length. It lets the Cholesky
# factor exist for dependent atoms.
DAMPING = 1e-13
# Atoms are equal if their squared distance is below this share of their squared length.
DUPLICATE_GAP = 1e-14
# The error allowed in the lasso's optimality conditions, as a share of eps.
TOLERANCE = 1e-7
STEPS_PER_ATOM = 50


@kernel
def inner_products(atoms: Floats, chosen: Ints, queries: Floats, grams: Floats) -> None:
    """Compute the inner products among each query's atoms and the query.

    Parameters
    ----------
    atoms : (n, d)
    chosen : (q, k)
        The indices of each query's atoms.
    queries : (q, d)
    grams : (q, k + 1, k + 1)
        The array that receives the products.
    """
    k = chosen.shape[1]
    rows = np.empty((k + 1, atoms.shape[1]))
    for query in range(len(chosen)):
        for index in range(k + 1):
            row = rows[index]
            source = atoms[chosen[query, index]] if index < k else queries[query]
            for feature in range(len(row)):
                row[feature] = source[feature]
        np.dot(rows, rows.T, grams[query])


def distances_within(grams: Floats) -> Floats:
    """Return the squared distances among the vectors of each of the `grams`, in the same shape."""
    distances = np.empty_like(grams)
    _fill_distances(grams, np.empty(grams.shape[1], grams.dtype), distances)
    return distances


@kernel(allocates=False)
def _fill_distances(grams: Floats, energies: Floats, distances: Floats) -> None:
    for query in range(len(grams)):
        for i in range(len(energies)):
            energies[i] = grams[query, i, i]
        for i in range(len(energies)):
            energy = energies[i]
            row = distances[query, i]
            products = grams[query, i]
            for j in range(len(row)):
                row[j] = max(energy + energies[j] - 2 * products[j], 0.0)


@inner
def _solve(gram: Floats, members: Ints, shift: float, values: Floats, upper: Floats) -> None:
    """Replace `values` by (gram[members, members] + shift·I)⁻¹·values, by Cholesky's method.

    `upper` is work space for the factor, with the right-hand side as its last column.
    """
    size = len(members)
    for member in members:
        shift = max(shift, DAMPING * gram[member, member])
    for i in range(size):
        row = upper[i, i : size + 1]
        source = gram[members[i]]
        tail = members[i:]
        for index in range(len(tail)):
            row[index] = source[np.uint64(tail[index])]
        row[0] += shift
        row[size - i] = values[i]
        _eliminate(upper, i, row)
        row[0] = max(row[0], shift)  # only rounding can make it smaller
        gain = 1 / np.sqrt(row[0])
        for index in range(len(row)):
            row[index] *= gain
    for i in range(size - 1, -1, -1):
        values[i] = (upper[i, size] - _dot(upper[i, i + 1 : size], values[i + 1 :])) / upper[i, i]


@inner
def _eliminate(upper: Floats, i: int, row: Floats) -> None:
    """Subtract the rows above from row i, four at a time to spare loads and stores."""
    for j in range(0, i - 3, 4):
        a, b, c, d = upper[j, i:], upper[j + 1, i:], upper[j + 2, i:], upper[j + 3, i:]
        p, q, r, s = a[0], b[0], c[0], d[0]
        for index in range(len(row)):
            row[index] -= p * a[index] + q * b[index] + r * c[index] + s * d[index]
    for j in range(i - i % 4, i):
        a, p = upper[j, i:], upper[j, i]
        for index in range(len(row)):
            row[index] -= p * a[index]


@inner
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@kernel(fastmath=REORDER)
def ridge_codes(grams: Floats, groups: Ints, eps: float) -> Floats:
    """Minimise ‖z − Ψs‖² + eps‖s‖² over each group of a query's atoms on its own.

    Parameters
    ----------
    grams : (q, k + 1, k + 1)
    groups : (q, k)
        A number for each atom. Atoms with the same number are fitted together.
    eps
        The weight of the penalty.

    Returns
    -------
    (q, k)
        The codes.
    """
    k = groups.shape[1]
    codes = np.empty(groups.shape)
    upper = np.empty((k, k + 1))
    values = np.empty(k)
    members = np.empty(k, dtype=np.int64)
    done = np.empty(k, dtype=np.bool_)
    for row in range(len(grams)):
        done[:] = False
        for first in range(k):
            if done[first]:
                continue
            size = 0
            for atom in range(first, k):
                if groups[row, atom] == groups[row, first]:
                    members[size] = atom
                    values[size] = grams[row, k, atom]
                    done[atom] = True
                    size += 1
            _solve(grams[row], members[:size], eps, values, upper)
            for index in range(size):
                codes[row, members[index]] = values[index]
    return codes


@kernel(fastmath=REORDER)
def explained(grams: Floats, labels: Ints, codes: Floats) -> Floats:
    """Return each atom's term of ‖z‖² − ‖z − Ψᵢsᵢ‖², where i is the atom's class.

    Parameters
    ----------
    grams : (q, k + 1, k + 1)
    labels, codes : (q, k)
        Each atom's class and coefficient.

    Returns
    -------
    (q, k)
    """
    terms = np.zeros_like(codes)
    for row in range(len(codes)):
        code = codes[row]
        label = labels[row]
        for atom in range(len(code)):
            if code[atom]:
                gram = grams[row, atom]
                class_sum = 0.0
                for other in range(len(code)):
                    # Multiplying by the test, unlike a branch, lets the loop vectorise.
                    class_sum += gram[other] * code[other] * (label[other] == label[atom])
                terms[row, atom] = code[atom] * (2 * gram[-1] - class_sum)
    return terms


@kernel(fastmath=REORDER)
def lasso_codes(grams: Floats, eps: float) -> Floats:
    """Return the (q, k) codes that minimise ‖z − Ψs‖² + `eps`‖s‖₁, from the `grams`.

    The method is an active set. Equal atoms share a coefficient equally.
    """
    k = grams.shape[1] - 1
    codes = np.zeros((len(grams), k))
    upper = np.empty((k, k + 1))
    members = np.empty(k, dtype=np.int64)
    signs = np.empty(k)
    values = np.empty(k)
    for row in range(len(grams)):
        gram = grams[row]
        code = codes[row]
        size = 0
        for _ in range(STEPS_PER_ATOM * k):
            atom = _worst_violator(gram, code, members[:size], values)
            if abs(values[atom]) <= (1 + TOLERANCE) * eps / 2:
                break
            members[size] = atom
            signs[atom] = np.sign(values[atom])
            size += 1
            while True:
                for index in range(size):
                    values[index] = gram[k, members[index]] - signs[members[index]] * eps / 2
                _solve(gram, members[:size], 0.0, values, upper)
                before = size
                size = _advance(code, members[:size], signs, values)
                if size == before:
                    break
            if not code[atom]:  # only rounding made it seem to be wanted
                break
        _share_among_duplicates(gram, code, members[:size])
    return codes


@inner
def _worst_violator(gram: Floats, code: Floats, members: Ints, correlations: Floats) -> int:
    """Return the unused atom most correlated with the residual, and fill in the `correlations`."""
    for atom in range(len(correlations)):
        correlations[atom] = gram[-1, atom]
    for member in members:
        column = gram[member]
        value = code[member]
        for atom in range(len(correlations)):
            correlations[atom] -= value * column[atom]
    for member in members:
        correlations[member] = 0
    worst = 0
    for atom in range(len(correlations)):
        if abs(correlations[atom]) > abs(correlations[worst]):
            worst = atom
    return worst


@inner
def _advance(code: Floats, members: Ints, signs: Floats, target: Floats) -> int:
    """Move towards `target` until a coefficient reaches 0, drop it, and return the new size."""
    step = np.inf
    blocking = -1
    for index, member in enumerate(members):
        if target[index] * signs[member] <= 0:
            distance = code[member] / (code[member] - target[index]) if code[member] else 0.0
            if distance < step:
                step = distance
                blocking = index
    for index, member in enumerate(members):
        code[member] += min(step, 1) * (target[index] - code[member])
    if blocking < 0:
        return len(members)
    code[members[blocking]] = 0
    members[blocking] = members[-1]
    return len(members) - 1


@kernel(allocates=False)
def _share_among_duplicates(gram: Floats, code: Floats, members: Ints) -> None:
    """Give each member and the atoms that equal it the mean of their coefficients."""
    for member in members:
        count = 0
        total = 0.0
        length = gram[member, member]
        for sharing in (False, True):
            for atom in range(len(code)):
                if length + gram[atom, atom] - 2 * gram[member, atom] > DUPLICATE_GAP * length:
                    continue
                if sharing:
                    code[atom] = total / count
                else:
                    count, total = count + 1, total + code[atom]
