"""Random streams named by what they are for, never by a position in a list."""

import hashlib

import numpy as np


def random_stream(seed: int, *purpose: str | int | None) -> np.random.RandomState:
    """A `RandomState`, because NumPy keeps its streams the same in every release."""
    digest = hashlib.sha256("/".join(map(str, (seed, *purpose))).encode()).digest()
    return np.random.RandomState(np.frombuffer(digest, dtype="<u4"))
