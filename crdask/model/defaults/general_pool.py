"""The default pool of candidates for images, and for any kind of sample with no special pool.

It holds diverse methods, each with a range of parameters, and leaves the tuning to the stack.

The values were chosen on 33 tables, face sets, time series and synthetic sets that the accuracy
benchmarks do not use. The members that larger dictionaries and `ranks` leave out were weighed on 13
sets, where leaving them out cost the stack 0.05 points of accuracy on average.
"""

from collections.abc import Sequence

import numpy as np

from crdask import thresholds
from crdask.methods.base import Shape
from crdask.model.defaults.large_pool import LOCAL, MORE_LOCAL, large_pool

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
# Linear methods keep the robustness of gradient orientations, and a kernel would lose it.
ROBUST = ["ridge:eps=1", "ridge:rule=sum,eps=0.3", "nsc:eps=1"]


def general_pool(
    shape: Shape, view: str, if_wide: Sequence[str] = (*WIDE, *REGRESSION)
) -> list[str]:
    """Return the spellings of one view's pool.

    Parameters
    ----------
    shape
        The shape of the view's dictionary.
    view
        The view's name, without options.
    if_wide
        The regression candidates to use if the dictionary has both many atoms and many features.
    """
    if shape.n_atoms > thresholds.MAX_EXACT_ATOMS:
        return large_pool(shape, LOCAL if view == "ranks" else LOCAL + MORE_LOCAL)
    if view == "orientations":
        return ROBUST
    has_few_atoms = shape.n_atoms <= FEW_ATOMS
    if shape.n_features <= MAX_WHITENED_FEATURES:
        broad = LINEAR + KERNEL + WHITENED
    elif has_few_atoms:
        broad = LINEAR + KERNEL
    else:
        broad = list(REGRESSION if view == "ranks" else if_wide)
    if view == "ranks":
        return broad
    spellings = subspaces(shape) + broad + NEAR
    return spellings + IF_FEW if has_few_atoms else spellings


def subspace_ranks(shape: Shape) -> list[int]:
    """Return 1, 2, 5, 10, ... up to a typical class's size in `shape`, well short of full rank."""
    typical_size = int(np.median(shape.class_sizes))
    most = min(typical_size, (shape.n_features + 1) // 2, shape.n_features - 1)
    return [rank for rank in (1, 2, 5, 10, 20, 40, 80) if rank <= most]


def subspaces(shape: Shape) -> list[str]:
    """Return the spellings of nearest subspaces of the ranks that suit this `shape`."""
    return [f"nsc:rank={rank}" for rank in subspace_ranks(shape)]
