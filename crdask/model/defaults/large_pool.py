"""The default pool for a dictionary too large for an exact kernel.

The candidates that code a query over its nearest atoms share one search for those atoms, and one
Gram matrix of them. The candidates that use the whole dictionary are nearly free, and see the broad
trends that noise hides in a few atoms.
"""

from crdask.methods.base import Shape

# With fewer features, more neighbours add nothing; with more, their product outweighs all else.
MANY_NEIGHBOURS_FEATURES = range(25, 1025)
MAX_WHITENED_FEATURES = 300  # it takes a copy of the atoms, and a decomposition for each class

WHOLE = ["ridge:rule=sum,eps=0.01"]
WHITENED = ["nsc:omega=covariance,eps=0.1"]
# The ridge passes through the labels, which suits classes that lie apart.
LOCAL = ["ridge:kernel=rbf,rule=sum,eps=0.003", "nsc:kernel=rbf,eps=0.03,log=true"]
# These ridges smooth them more and more, for classes that overlap. On ranks they would add little.
MORE_LOCAL = [
    "ridge:kernel=rbf,rule=sum,eps=0.03",
    "ridge:kernel=rbf,gamma=3,rule=sum,eps=1",
    "lasso:eps=0.05",
]


def large_pool(shape: Shape, local: list[str]) -> list[str]:
    """Return the spellings of the pool for a dictionary of this `shape`.

    The candidates in `local` are made to code each query over its nearest atoms alone.
    """
    n_neighbours = 128 if shape.n_features in MANY_NEIGHBOURS_FEATURES else 64
    whole = WHOLE + WHITENED if shape.n_features <= MAX_WHITENED_FEATURES else WHOLE
    return whole + [f"{spelling},neighbours={n_neighbours}" for spelling in local]
