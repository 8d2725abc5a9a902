"""The pool of candidates used when none is named.

It holds unlike views of the data, each at a spread of scales, and leaves the tuning to the stack.
"""

import numpy as np

from crdask.methods.base import Shape
from crdask.methods.kernels import MAX_EXACT_ATOMS
from crdask.methods.registry import Candidate, parse_candidates
from crdask.model.large_pool import large_pool

MAX_WHITENED_FEATURES = 700  # past this a covariance is costly, and rarely well estimated

LINEAR = ["nsc:eps=0.01", "ridge:eps=0.03", "ridge:rule=sum,eps=0.01,10", "lasso:eps=0.2"]
KERNEL = ["nsc:kernel=rbf,gamma=1,10,eps=0.03", "ridge:kernel=rbf,gamma=0.3,rule=sum,eps=0.001,1"]
WHITENED = ["nsc:omega=covariance,eps=0.1", "nsc:omega=covariance,kernel=rbf,gamma=3,eps=0.03"]
# On a large dictionary each of these would cost as much as all the others.
LINEAR_IF_SMALL = ["lasso:eps=0.05"]
KERNEL_IF_SMALL = ["ridge:kernel=rbf,gamma=3,rule=sum,eps=0.03"]
WHITENED_IF_SMALL = ["ridge:omega=covariance,kernel=rbf,gamma=0.3,rule=sum,eps=0.01"]


def default_pool(shape: Shape, view: str = "raw", table: bool = False) -> list[Candidate]:
    """`view` is a view's name, without options. A `table` is neither images nor a scene."""
    spellings = large_pool(shape) if shape.n_atoms > MAX_EXACT_ATOMS else _exact_pool(shape)
    return parse_candidates(spellings)


def _exact_pool(shape: Shape) -> list[str]:
    spellings = [f"nsc:rank={rank}" for rank in subspace_ranks(shape)]
    spellings += LINEAR + LINEAR_IF_SMALL + KERNEL + KERNEL_IF_SMALL
    return spellings + (WHITENED + WHITENED_IF_SMALL) * (shape.n_features <= MAX_WHITENED_FEATURES)


def subspace_ranks(shape: Shape) -> list[int]:
    """1, 2, 5, 10, 20, ... up to the size of a typical class, and well short of the space."""
    most = min(int(np.median(shape.class_sizes)), (shape.n_features + 1) // 2, shape.n_features - 1)
    return [rank for rank in (1, 2, 5, 10, 20, 40, 80) if rank <= most]
