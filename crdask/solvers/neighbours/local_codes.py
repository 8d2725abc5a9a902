"""Codes over each query's own k atoms.

grams : (n_queries, k + 1, k + 1), the inner products among a query's atoms and, last, itself.
"""

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.solvers.compiled import REORDER, inner, kernel

# Shares of an atom's squared length. The first is the least shift, which bears dependent atoms.
DAMPING = 1e-13
DUPLICATE_GAP = 1e-14
TOLERANCE = 1e-7  # of eps, on the lasso's optimality conditions
STEPS_PER_ATOM = 50


@kernel
def inner_products(atoms: Floats, chosen: Ints, queries: Floats, grams: Floats) -> None:
    """Fill `grams`, for the (n_queries, k) `chosen` atoms."""
    k = chosen.shape[1]
    rows = np.empty((k + 1, atoms.shape[1]))
    for query in range(len(chosen)):
        for index in range(k + 1):
            row, source = rows[index], atoms[chosen[query, index]] if index < k else queries[query]
            for feature in range(len(row)):
                row[feature] = source[feature]
        np.dot(rows, rows.T, grams[query])


@kernel
def distances_within(grams: Floats) -> Floats:
    """The squared distances among the vectors of each Gram matrix."""
    distances = np.empty_like(grams)
    for query in range(len(grams)):
        energies = np.diag(grams[query])
        for i, energy in enumerate(energies):
            row, products = distances[query, i], grams[query, i]
            for j in range(len(row)):
                row[j] = max(energy + energies[j] - 2 * products[j], 0.0)
    return distances


@inner
def _solve(gram: Floats, members: Ints, shift: float, values: Floats, upper: Floats) -> None:
    """Replace `values` by (gram[members, members] + shift·I)⁻¹·values, by Cholesky's method.

    upper : room for the factor, and for the right-hand side as its last column.
    """
    size = len(members)
    for member in members:
        shift = max(shift, DAMPING * gram[member, member])
    for i in range(size):
        row, source, rest = upper[i, i : size + 1], gram[members[i]], members[i:]
        for index in range(len(rest)):
            row[index] = source[np.uint64(rest[index])]
        row[0] += shift
        row[size - i] = values[i]
        _eliminate(upper, i, row)
        row[0] = max(row[0], shift)  # as it is but for rounding
        gain = 1 / np.sqrt(row[0])
        for index in range(len(row)):
            row[index] *= gain
    for i in range(size - 1, -1, -1):
        values[i] = (upper[i, size] - _dot(upper[i, i + 1 : size], values[i + 1 :])) / upper[i, i]


@inner
def _eliminate(upper: Floats, i: int, row: Floats) -> None:
    """Take the rows above from row i, four at a time to spare loads and stores."""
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
    """Minimise ‖z − Ψs‖² + eps‖s‖², for each of the `groups` (n_queries, k) of atoms on its own."""
    k = groups.shape[1]
    codes, upper, values = np.empty(groups.shape), np.empty((k, k + 1)), np.empty(k)
    members, done = np.empty(k, dtype=np.int64), np.empty(k, dtype=np.bool_)
    for row in range(len(grams)):
        done[:] = False
        for first in range(k):
            if done[first]:
                continue
            size = 0
            for atom in range(first, k):
                if groups[row, atom] == groups[row, first]:
                    members[size], values[size], done[atom] = atom, grams[row, k, atom], True
                    size += 1
            _solve(grams[row], members[:size], eps, values, upper)
            for index in range(size):
                codes[row, members[index]] = values[index]
    return codes


@kernel(fastmath=REORDER)
def explained(grams: Floats, labels: Ints, codes: Floats) -> Floats:
    """Each atom's term of ‖z‖² − ‖z − Ψᵢsᵢ‖², for its own class i."""
    terms = np.zeros_like(codes)
    for row in range(len(codes)):
        code, label = codes[row], labels[row]
        for atom in range(len(code)):
            if code[atom]:
                gram, class_sum = grams[row, atom], 0.0
                for other in range(len(code)):
                    class_sum += gram[other] * code[other] * (label[other] == label[atom])
                terms[row, atom] = code[atom] * (2 * gram[-1] - class_sum)
    return terms


@kernel(fastmath=REORDER)
def lasso_codes(grams: Floats, eps: float) -> Floats:
    """Minimise ‖z − Ψs‖² + eps‖s‖₁ by an active set. Equal atoms share a coefficient equally."""
    k = grams.shape[1] - 1
    codes, upper = np.zeros((len(grams), k)), np.empty((k, k + 1))
    members, signs, values = np.empty(k, dtype=np.int64), np.empty(k), np.empty(k)
    for row in range(len(grams)):
        gram, code, size = grams[row], codes[row], 0
        for _ in range(STEPS_PER_ATOM * k):
            atom = _worst_violator(gram, code, members[:size], values)
            if abs(values[atom]) <= (1 + TOLERANCE) * eps / 2:
                break
            members[size], signs[atom] = atom, np.sign(values[atom])
            size += 1
            while True:
                for index in range(size):
                    values[index] = gram[k, members[index]] - signs[members[index]] * eps / 2
                _solve(gram, members[:size], 0.0, values, upper)
                before, size = size, _advance(code, members[:size], signs, values)
                if size == before:
                    break
            if not code[atom]:  # only rounding made it seem to be wanted
                break
        _share_among_duplicates(gram, code, members[:size])
    return codes


@inner
def _worst_violator(gram: Floats, code: Floats, members: Ints, correlations: Floats) -> int:
    """The unused atom that best matches the residual. `correlations` gets every atom's match."""
    for atom in range(len(correlations)):
        correlations[atom] = gram[-1, atom]
    for member in members:
        column, value = gram[member], code[member]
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
    """Move towards `target` until a coefficient reaches 0, and drop it. How many are left."""
    step, blocking = np.inf, -1
    for index, member in enumerate(members):
        if target[index] * signs[member] <= 0:
            distance = code[member] / (code[member] - target[index]) if code[member] else 0.0
            if distance < step:
                step, blocking = distance, index
    for index, member in enumerate(members):
        code[member] += min(step, 1) * (target[index] - code[member])
    if blocking < 0:
        return len(members)
    code[members[blocking]] = 0
    members[blocking] = members[-1]
    return len(members) - 1


@kernel
def _share_among_duplicates(gram: Floats, code: Floats, members: Ints) -> None:
    for member in members:
        count, total, length = 0, 0.0, gram[member, member]
        for sharing in (False, True):
            for atom in range(len(code)):
                if length + gram[atom, atom] - 2 * gram[member, atom] > DUPLICATE_GAP * length:
                    continue
                if sharing:
                    code[atom] = total / count
                else:
                    count, total = count + 1, total + code[atom]
