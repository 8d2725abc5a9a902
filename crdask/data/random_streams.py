"""Random streams named by what they are for, never by a position in a list."""

import hashlib

import numpy as np
from numpy.typing import ArrayLike

from crdask.arrays import Array, Floats

GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)  # the step of the SplitMix64 generator


def random_stream(seed: int, *purpose: str | int | None) -> np.random.RandomState:
    """Return the stream of a `seed` for one `purpose`.

    It is a `RandomState`, because NumPy keeps those streams the same in every release.
    """
    return np.random.RandomState(np.frombuffer(_digest(seed, *purpose), dtype="<u4"))


def keyed_uniforms(key: int, purpose: str, numbers: ArrayLike, n_columns: int) -> Floats:
    """Return uniform numbers in [0, 1), in a row for each sample that owes nothing to the others.

    Each is the SplitMix64 hash of its place, so a few scattered samples cost only their own rows.

    Parameters
    ----------
    key, purpose
        They name the stream.
    numbers : (n_samples,)
        The samples' numbers.
    n_columns
        How many numbers each sample gets.
    """
    start = np.frombuffer(_digest(key, purpose), dtype="<u8")[0]
    rows = _mixed(np.asarray(numbers).astype(np.uint64) + start)
    hashes = _mixed(rows[:, None] + np.arange(1, n_columns + 1, dtype=np.uint64) * GOLDEN_GAMMA)
    return np.asarray((hashes >> np.uint64(11)) * 2.0**-53)


def _mixed(values: Array) -> Array:
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(values ^ (values >> np.uint64(31)))


def _digest(seed: int, *purpose: str | int | None) -> bytes:
    return hashlib.sha256("/".join(map(str, (seed, *purpose))).encode()).digest()
