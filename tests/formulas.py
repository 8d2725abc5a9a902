"""The papers' formulas, stated plainly and slowly, one query at a time. Atoms are columns here."""

import numpy as np
from scipy.optimize import minimize


def class_residuals(psi, labels, z, s, inverse_omega=None):
    metric = np.eye(len(z)) if inverse_omega is None else inverse_omega
    gaps = [z - psi[:, labels == c] @ s[labels == c] for c in np.unique(labels)]
    return np.array([gap @ metric @ gap for gap in gaps])


def nsc(psi, labels, z, rank=None):
    found = []
    for c in np.unique(labels):
        own = psi[:, labels == c]
        basis = np.linalg.svd(own)[0][:, : min(rank or np.inf, np.linalg.matrix_rank(own))]
        found.append(np.sum((z - basis @ basis.T @ z) ** 2))
    return np.array(found)


def weighted_ridge(psi, z, penalty, inverse_omega=None):
    """Timofte and Van Gool's (11); `penalty` is ΓᵀΓ."""
    metric = np.eye(len(z)) if inverse_omega is None else inverse_omega
    return np.linalg.solve(psi.T @ metric @ psi + penalty, psi.T @ metric @ z)


def ridge(psi, z, eps):
    return weighted_ridge(psi, z, eps * np.eye(psi.shape[1]))


def l1_quadratic(gram, products, costs):
    """Minimise sᵀGs − 2cᵀs + Σ costⱼ|sⱼ|: a bounded search for the support, then its equations."""
    n = len(products)

    def objective(halves):
        s = halves[:n] - halves[n:]
        slope = 2 * (gram @ s - products)
        value = s @ gram @ s - 2 * products @ s + np.tile(costs, 2) @ halves
        return value, np.concatenate([slope + costs, costs - slope])

    options = {"ftol": 0, "gtol": 1e-12, "maxiter": 50_000, "maxfun": 50_000}
    bounds = [(0, None)] * (2 * n)
    halves = np.zeros(2 * n)
    for _ in range(3):  # a line search may stall early, depending on how the processor rounds
        halves = minimize(objective, halves, jac=True, bounds=bounds, options=options).x
    rough = halves[:n] - halves[n:]
    on, s = np.abs(rough) > 1e-7, np.zeros(n)
    s[on] = np.linalg.solve(gram[np.ix_(on, on)], (products - np.sign(rough) * costs / 2)[on])
    assert (np.abs(2 * (products - gram @ s)) <= costs * (1 + 1e-7)).all()
    assert (np.sign(s[on]) == np.sign(rough[on])).all()
    return s


def lasso(psi, z, eps):
    return l1_quadratic(psi.T @ psi, psi.T @ z, np.full(psi.shape[1], eps))


def group_lasso(psi, labels, z, eps):
    """Accelerated proximal gradient, with restarts."""
    step = 1 / (2 * np.linalg.norm(psi, 2) ** 2)
    members = labels[:, None] == np.unique(labels)
    s = ahead = np.zeros(psi.shape[1])
    age = 0
    for _ in range(100_000):
        moved = ahead + 2 * step * psi.T @ (z - psi @ ahead)
        norms = members @ np.sqrt(moved**2 @ members)
        new = moved * np.maximum(1 - step * eps / np.maximum(norms, 1e-300), 0)
        if np.abs(new - ahead).max() < 1e-13:
            break
        age = 0 if (ahead - new) @ (new - s) > 0 else age + 1
        s, ahead = new, new + age / (age + 3) * (new - s)
    return s


def omp(psi, z, count):
    s, chosen = np.zeros(psi.shape[1]), []
    for _ in range(count):
        chosen.append(np.argmax(np.abs(psi.T @ (z - psi @ s)) / np.linalg.norm(psi, axis=0)))
        s[chosen] = np.linalg.lstsq(psi[:, chosen], z)[0]
    return s


def nrc(psi, z, rho, steps):
    n = psi.shape[1]
    s, delta = np.zeros(n), np.zeros(n)
    for _ in range(steps):
        c = np.linalg.solve(psi.T @ psi + rho / 2 * np.eye(n), psi.T @ z + rho * s / 2 + delta / 2)
        s = np.maximum(0, c - delta / rho)
        delta = delta + rho * (s - c)
    return s


def procrc(psi, labels, z, eps, g):
    gram, n_classes = psi.T @ psi, len(np.unique(labels))
    blocks = gram * (labels[:, None] == labels)
    system = (1 + g * (n_classes - 2)) * gram + g * blocks + eps * np.eye(len(labels))
    return np.linalg.solve(system, psi.T @ z)


def fgls(psi, z, eps, steps, floor):
    """The code and the last Ω⁻¹."""
    s = ridge(psi, z, eps)
    for _ in range(steps):
        squares = (z - psi @ s) ** 2
        inverse_omega = np.diag(1 / (squares / squares.mean() + floor))
        s = weighted_ridge(psi, z, eps * np.eye(psi.shape[1]), inverse_omega)
    return s, inverse_omega


def channel_weights(psi, labels, kind):
    centred = psi - psi.mean(axis=1, keepdims=True)
    if kind != "variance":
        for c in np.unique(labels):
            centred[:, labels == c] -= centred[:, labels == c].mean(axis=1, keepdims=True)
    v = (centred**2).mean(axis=1)
    spread = centred @ centred.T / len(labels) if kind == "covariance" else np.diag(v)
    return spread / v.mean() + 0.1 * np.eye(len(v))


def confidence(gram, labels, eps):
    """The share of each sample's squared leave-one-out coefficients that serves its own class."""
    n = len(labels)
    codes = np.zeros((n, n))
    for i in range(n):
        rest = np.arange(n) != i
        codes[rest, i] = np.linalg.solve(
            gram[np.ix_(rest, rest)] + eps * np.eye(n - 1), gram[rest, i]
        )
    own = (codes**2 * (labels[:, None] == labels)).sum(axis=1)
    return np.maximum(own / (codes**2).sum(axis=1), 0.01)


def kernel(name, psi, gamma=1.0, degree=2):
    """k(x, y) as the manual defines it."""
    pairs = [np.sum((a - b) ** 2) for i, a in enumerate(psi.T) for b in psi.T[:i]]
    median, mean_square = np.median(pairs), np.mean(np.sum(psi**2, axis=0))
    blocks = np.median([np.abs(a - b).sum() for i, a in enumerate(psi.T) for b in psi.T[:i]])
    return {
        "linear": lambda x, y: x @ y,
        "poly": lambda x, y: (gamma * (x @ y) / mean_square + 1) ** degree,
        "rbf": lambda x, y: np.exp(-gamma * np.sum((x - y) ** 2) / median),
        "laplacian": lambda x, y: np.exp(-gamma * np.sqrt(np.sum((x - y) ** 2) / median)),
        "manhattan": lambda x, y: np.exp(-gamma * np.abs(x - y).sum() / blocks),
    }[name]


def kernel_parts(k, psi, z):
    """K, k(z) and k(z, z)."""
    gram = np.array([[k(a, b) for b in psi.T] for a in psi.T])
    return gram, np.array([k(a, z) for a in psi.T]), k(z, z)


def kernel_residuals(gram, products, own, labels, s):
    parts = [s * (labels == c) for c in np.unique(labels)]
    return np.array([own - 2 * part @ products + part @ gram @ part for part in parts])


def boosting(scores, labels, rounds, taylor):
    """Algorithm 1, picking among ε < 0. Returns the normalised weights and ∏Zₜ."""
    gaps = np.array(
        [
            [row[c] - np.delete(row, c).min() for row in sample]
            for sample, c in zip(scores, labels, strict=True)
        ]
    )
    distribution, alphas, bound = np.full(len(labels), 1 / len(labels)), np.zeros(gaps.shape[1]), 1
    for _ in range(rounds):
        eps, b, beta = distribution @ gaps, np.abs(gaps).max(axis=0), distribution @ gaps**2
        t = np.argmax(np.where(eps < 0, eps**2 / beta if taylor else np.abs(eps / b), -1))
        if eps[t] >= 0:
            break
        alpha = (
            -eps[t] / beta[t] if taylor else np.log((b[t] - eps[t]) / (b[t] + eps[t])) / (2 * b[t])
        )
        distribution = distribution * np.exp(alpha * gaps[:, t])
        bound *= distribution.sum()
        distribution /= distribution.sum()
        alphas[t] += alpha
    return alphas / alphas.sum(), bound
