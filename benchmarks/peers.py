"""Other libraries' solvers, each in every mode that might be its fastest.

A mode takes atoms (n, d) and queries (q, d), and returns codes (q, n).
"""

import os
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.decomposition import sparse_encode

from benchmarks.measure import cpu_field
from crdask.arrays import Floats

Coder = Callable[[Floats, Floats], Any]
Modes = dict[str, Coder]


@cache
def load_spams() -> Any:
    """SPAMS, whose own OpenBLAS takes a slow kernel on processors that it does not know."""
    flags = cpu_field("flags").split()
    if "OPENBLAS_CORETYPE" in os.environ or "avx2" not in flags:
        return import_module("spams")
    family = "Zen" if cpu_field("vendor_id") == "AuthenticAMD" else "Haswell"
    os.environ["OPENBLAS_CORETYPE"] = "SkylakeX" if "avx512vl" in flags else family
    try:
        return import_module("spams")
    finally:
        del os.environ["OPENBLAS_CORETYPE"]


def spams_lasso(eps: float, l2: float = 0.0, *, gram: bool = True) -> Modes:
    def solve(atoms: Floats, queries: Floats, *, given_gram: bool, cholesky: bool) -> Any:
        dictionary = (
            {"Q": (atoms @ atoms.T).T, "q": (queries @ atoms.T).T} if given_gram else {"D": atoms.T}
        )
        codes = load_spams().lasso(
            queries.T, **dictionary, lambda1=eps / 2, lambda2=l2, cholesky=cholesky, numThreads=1
        )
        return codes.T

    modes: Modes = {
        "default mode": partial(solve, given_gram=False, cholesky=False),
        "Cholesky mode": partial(solve, given_gram=False, cholesky=True),
    }
    if gram:
        modes["given the Gram matrix"] = partial(solve, given_gram=True, cholesky=False)
        modes["Cholesky, given the Gram matrix"] = partial(solve, given_gram=True, cholesky=True)
    return modes


def spams_omp(n_atoms: int) -> Modes:
    def solve(atoms: Floats, queries: Floats) -> Any:
        return load_spams().omp(queries.T, atoms.T, L=n_atoms, numThreads=1).T

    return {"default mode": solve}


def sklearn_lasso(eps: float) -> Modes:
    def solve(atoms: Floats, queries: Floats, *, algorithm: str) -> Any:
        return sparse_encode(queries, atoms, algorithm=algorithm, alpha=eps / 2, max_iter=5000)

    return {name: partial(solve, algorithm=name) for name in ("lasso_lars", "lasso_cd")}


def group_lassos(eps: float, sizes: list[int]) -> Modes:
    def solve(atoms: Floats, queries: Floats, *, library: str, tol: float) -> Any:
        model = import_module(library).GroupLasso(
            groups=sizes, alpha=eps / (2 * atoms.shape[1]), tol=tol, fit_intercept=False
        )
        return np.array([model.fit(atoms.T, query).coef_.copy() for query in queries])

    return {
        f"{library}, tol {tol:g}": partial(solve, library=library, tol=tol)
        for library in ("skglm", "celer")
        for tol in (1e-6, 1e-7)
    }
