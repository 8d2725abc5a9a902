"""The pools of candidates that are made to suit the samples, for users who name none.

The default pool holds unlike methods, each at a spread of scales, and leaves the tuning to the
stack.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np

from crdask import thresholds
from crdask.methods.base import Shape
from crdask.methods.registry import Candidate, parse_candidates
from crdask.model.defaults.large_pool import large_pool
from crdask.model.defaults.table_pool import table_pool

PoolName = Literal["default", "subspaces"]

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
    """Return the default candidates of one view.

    Parameters
    ----------
    shape
        That of the view's dictionary.
    view
        The view's name, without options.
    table
        Whether each of the samples' features is a quantity of its own, as a table's columns are.
    """
    if shape.n_atoms > thresholds.MAX_EXACT_ATOMS:
        spellings = large_pool(shape, view)
    else:
        spellings = _exact_pool(shape, view, table)
    if table:
        spellings = spellings + table_pool(shape, view)
    return parse_candidates(spellings)


def subspace_pool(shape: Shape, view: str, table: bool) -> list[Candidate]:
    """Return nearest subspaces of several ranks. The parameters are those of `default_pool`."""
    return parse_candidates(_subspaces(shape) or "nsc:eps=0.1")


POOLS: dict[PoolName, Callable[[Shape, str, bool], list[Candidate]]] = {
    "default": default_pool,
    "subspaces": subspace_pool,
}


def subspace_ranks(shape: Shape) -> list[int]:
    """Return 1, 2, 5, 10, ... up to a typical class's size in `shape`, well short of full rank."""
    typical_size = int(np.median(shape.class_sizes))
    most = min(typical_size, (shape.n_features + 1) // 2, shape.n_features - 1)
    return [rank for rank in (1, 2, 5, 10, 20, 40, 80) if rank <= most]


def _subspaces(shape: Shape) -> list[str]:
    return [f"nsc:rank={rank}" for rank in subspace_ranks(shape)]


def _exact_pool(shape: Shape, view: str, table: bool) -> list[str]:
    """Return the pool of a dictionary whose kernels are computed exactly."""
    has_few_atoms = shape.n_atoms <= FEW_ATOMS
    if shape.n_features <= MAX_WHITENED_FEATURES:
        broad = LINEAR + KERNEL + WHITENED
    elif has_few_atoms:
        broad = LINEAR + KERNEL
    elif view == "ranks":
        broad = REGRESSION
    elif table:  # a wide table leaves the regression to its ranks
        broad = WIDE
    else:
        broad = WIDE + REGRESSION
    if view == "ranks":
        return broad
    spellings = _subspaces(shape) + broad + NEAR
    return spellings + IF_FEW if has_few_atoms else spellings
