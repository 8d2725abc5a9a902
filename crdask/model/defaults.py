"""The pool of candidates used when none is named."""

import numpy as np

from crdask.methods.base import Shape
from crdask.methods.registry import Candidate, parse_candidates


def default_pool(shape: Shape) -> list[Candidate]:
    return parse_candidates(["nsc:eps=0.1", "ridge:eps=0.1", "lasso:eps=0.1"])


def subspace_ranks(shape: Shape) -> list[int]:
    """1, 2, 5, 10, 20, ... up to the size of a typical class, and well short of the space."""
    most = min(int(np.median(shape.class_sizes)), (shape.n_features + 1) // 2, shape.n_features - 1)
    return [rank for rank in (1, 2, 5, 10, 20, 40, 80) if rank <= most]
