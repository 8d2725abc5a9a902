import numpy as np
import pytest


def unit(rows):
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)


def repeated(rng, n):
    rows = unit(rng.normal(size=(n, 12)))[rng.integers(0, n // 3, n)]
    return rows * rng.choice([-1.0, 0.0, 1.0, 1.0], (n, 1))


def low_rank(rng, n):
    rows = rng.normal(size=(n, 4)) @ rng.normal(size=(4, 20))
    rows[-3:] = rng.normal(size=(3, 20))
    return unit(rows)


SAMPLES = {
    "overcomplete": lambda rng, n: unit(rng.normal(size=(n, 20))),
    "undercomplete": lambda rng, n: unit(rng.normal(size=(n // 3, 70))),
    "one dimension": lambda rng, n: rng.normal(size=(n, 1)),
    "plane": lambda rng, n: unit(rng.random((n, 2))),
    "nearly parallel": lambda rng, n: unit(1 + 1e-4 * rng.normal(size=(n, 8))),
    "parallel to nine digits": lambda rng, n: unit(1 + 1e-9 * rng.normal(size=(n, 3))),
    "smooth": lambda rng, n: unit(np.exp(-10 * (rng.random((n, 1)) - np.linspace(0, 1, 16)) ** 2)),
    "low rank": low_rank,
    "repeated, negated and zero": repeated,
    "binary": lambda rng, n: rng.integers(0, 2, (n, 7)).astype(float),
    "small integers": lambda rng, n: rng.integers(-2, 3, (n, 4)).astype(float),
    "uneven lengths": lambda rng, n: rng.normal(size=(n, 10)) * 10 ** rng.uniform(-3, 1, (n, 1)),
}


@pytest.fixture(params=SAMPLES)
def awkward(request):
    """Atoms, and queries that end with an atom, a sum of atoms and zero."""
    rows = SAMPLES[request.param](np.random.default_rng(0), 126)
    atoms = rows[:-6]
    return atoms, np.vstack([rows[-6:], atoms[0], atoms[:3].sum(axis=0), 0 * atoms[0]])


@pytest.fixture
def plain():
    rows = unit(np.random.default_rng(1).normal(size=(70, 15)))
    return rows[:60], rows[60:]


@pytest.fixture(params=["read-only", "Fortran", "strided", "float32"])
def relaid(request):
    """The same values in another layout, for values that single precision can hold."""

    def read_only(array):
        array = array.copy()
        array.flags.writeable = False
        return array

    return {
        "read-only": read_only,
        "Fortran": np.asfortranarray,
        "strided": lambda array: np.repeat(array, 2, axis=1)[:, ::2],
        "float32": lambda array: array.astype(np.float32),
    }[request.param]


@pytest.fixture
def integers():
    rows = np.random.default_rng(2).integers(-9, 10, (35, 8)).astype(float)
    return rows[:30], rows[30:]
