"""The pool of candidates used when none is named.

It holds unlike methods, each at a spread of scales, and leaves the tuning to the stack.
"""

import numpy as np

from crdask import thresholds
from crdask.methods.base import Shape
from crdask.methods.registry import Candidate, parse_candidates
from crdask.model.defaults.large_pool import large_pool
from crdask.model.defaults.table_pool import table_pool

FEW_ATOMS = 500  # up to this, no member takes long enough to be worth leaving out
MAX_WHITENED_FEATURES = 700  # past this a covariance is costly, and rarely well estimated

REGRESSION = ["ridge:rule=sum,eps=0.01,10"]
LINEAR = ["nsc:eps=0.01", *REGRESSION]
KERNEL = [
    "nsc:kernel=rbf,gamma=1,eps=0.03",
    "ridge:kernel=rbf,gamma=0.3,rule=sum,eps=0.001,1",
    "ridge:kernel=rbf,gamma=3,rule=sum,eps=0.03",
]
WHITENED = [
    "nsc:omega=covariance,eps=0.1",
    "nsc:omega=covariance,kernel=rbf,gamma=3,eps=0.03",
    "ridge:omega=covariance,kernel=rbf,gamma=0.3,rule=sum,eps=0.01",
]
# These rest on a query's nearest atoms, which are much the same in `ranks` as in `raw`.
NEAR = ["lasso:eps=0.2", "nsc:kernel=rbf,gamma=10,eps=0.03"]
IF_FEW = ["ridge:eps=0.03", "lasso:eps=0.05"]
# Among many features distances vary little, and one kernel's width does as well as several.
WIDE = ["ridge:kernel=rbf,gamma=1,rule=sum,eps=0.01"]


def default_pool(shape: Shape, view: str = "raw", table: bool = False) -> list[Candidate]:
    """`view` is a view's name, without options. A `table` is neither images nor a scene."""
    large = shape.n_atoms > thresholds.MAX_EXACT_ATOMS
    spellings = large_pool(shape, view) if large else _exact_pool(shape, view, table)
    return parse_candidates(spellings + table_pool(shape, view) * table)


def _exact_pool(shape: Shape, view: str, table: bool) -> list[str]:
    """A wide table leaves the regression to its ranks, which then hold nothing else."""
    few, narrow = shape.n_atoms <= FEW_ATOMS, shape.n_features <= MAX_WHITENED_FEATURES
    broad = LINEAR + KERNEL + WHITENED * narrow if few or narrow else None
    if view == "ranks":
        return broad or REGRESSION
    return _subspaces(shape) + (broad or WIDE + REGRESSION * (not table)) + NEAR + IF_FEW * few


def _subspaces(shape: Shape) -> list[str]:
    return [f"nsc:rank={rank}" for rank in subspace_ranks(shape)]


def subspace_ranks(shape: Shape) -> list[int]:
    """1, 2, 5, 10, 20, ... up to the size of a typical class, and well short of the space."""
    most = min(int(np.median(shape.class_sizes)), (shape.n_features + 1) // 2, shape.n_features - 1)
    return [rank for rank in (1, 2, 5, 10, 20, 40, 80) if rank <= most]
