"""The default pool of a scene's pixels, which stays quick where many of them are labelled.

A map labels every pixel in each of four views, so a query must be cheap. The labelled pixels of one
field are near copies, which fill a query's neighbourhood and say little of any other field. Over
the whole dictionary, whitening removes what varies within a class, and a few landmarks suffice.
"""

from crdask import thresholds
from crdask.methods.base import Shape
from crdask.model.defaults.general_pool import MAX_WHITENED_FEATURES, general_pool

BROAD = [
    "nsc:omega=covariance,eps=0.1",
    "ridge:omega=covariance,kernel=rbf,gamma=0.3,rule=sum,eps=0.01,landmarks=512",
]
# This passes through the labels, so that the map keeps the edges of the labelled fields.
LOCAL = "ridge:omega=covariance,kernel=rbf,rule=sum,eps=0.003,neighbours=32"


def scene_pool(shape: Shape, view: str) -> list[str]:
    """Return the spellings of the pool for a dictionary of this `shape`, in the named `view`."""
    if shape.n_atoms <= thresholds.MAX_EXACT_ATOMS or shape.n_features > MAX_WHITENED_FEATURES:
        return general_pool(shape, view)
    return [*BROAD, LOCAL] if view == "window" else BROAD
