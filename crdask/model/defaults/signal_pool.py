"""The default pool of signals, which has few members because the views do most of the work.

With few samples the stack stays near equal weights, so a view's number of members is its prior
weight. Many members in `raw`, which fails wherever patterns shift, would outvote the other views.

The views and this pool were chosen by cross-validation within the training files of the sets in
`benchmarks.signals`, and on three other sets of the UCR archive. Other ways to pool the filters'
responses, twice as many filters, and a larger pool each gained nothing there.
"""

from crdask import thresholds
from crdask.methods.base import Shape
from crdask.model.defaults.general_pool import general_pool
from crdask.model.defaults.large_pool import LOCAL, large_pool
from crdask.model.defaults.table_pool import BY_CLASS_MEANS, BY_FOREST, LOCAL_FOREST, MAX_ATOMS

# Classes often differ in directions of little variance, so the regression is hardly smoothed.
REGRESSION = "ridge:rule=sum,eps=0.001"
KERNEL_REGRESSION = "ridge:kernel=rbf,gamma=1,rule=sum,eps=0.01"
KERNEL_SUBSPACE = "nsc:kernel=rbf,gamma=1,eps=0.03"

OF_FILTERS = [REGRESSION, KERNEL_REGRESSION]
OF_VALUES = [REGRESSION, KERNEL_SUBSPACE]
BY_VIEW = {
    "raw": OF_VALUES,
    "values": OF_VALUES,
    "derivative": OF_VALUES,
    "quantiles": [KERNEL_REGRESSION],
    "convolutions": OF_FILTERS,
    "hydra": OF_FILTERS,
    "shapelets": OF_FILTERS,
}


def signal_pool(shape: Shape, view: str) -> list[str]:
    """Return the spellings of the pool for a dictionary of this `shape`, in the named `view`.

    The general pool is used instead if the view is not made for signals, or if a projection has
    replaced the view's features.
    """
    if view == "ranks":  # for labels that lie in a few points of the axis, as in a table's columns
        return [BY_CLASS_MEANS, LOCAL_FOREST if shape.n_atoms > MAX_ATOMS else BY_FOREST]
    if view not in BY_VIEW or shape.n_features < shape.n_raw_features:
        return general_pool(shape, view)
    if shape.n_atoms > thresholds.MAX_EXACT_ATOMS:
        return large_pool(shape, LOCAL)
    return BY_VIEW[view]
