"""The default pool of a scene's pixels, which stays quick where many of them are labelled.

A map labels every pixel in each of four views, so a query must be cheap. The labelled pixels of one
field are near copies, which fill a query's neighbourhood and say little of any other field. A
whitened kernel over the whole dictionary does better on new fields, and needs only a few landmarks.
"""

from crdask import thresholds
from crdask.methods.base import Shape
from crdask.model.defaults.general_pool import MAX_WHITENED_FEATURES, general_pool
from crdask.model.defaults.large_pool import WHOLE

BROAD = [*WHOLE, "ridge:omega=covariance,kernel=rbf,gamma=0.3,rule=sum,eps=0.01,landmarks=512"]
# This passes through the labels, so the map keeps the edges of the labelled fields. Its search
# costs more than all the rest, and is spent on a wide window, where noise misleads it least.
LOCAL = "ridge:omega=covariance,kernel=rbf,rule=sum,eps=0.003,neighbours=32"
WIDE_RADIUS = 7


def scene_pool(shape: Shape, view: str, radius: int) -> list[str]:
    """Return the spellings of one view's pool. The parameters are those of `default_pool`."""
    if shape.n_atoms <= thresholds.MAX_EXACT_ATOMS or shape.n_features > MAX_WHITENED_FEATURES:
        return general_pool(shape, view)
    return [*BROAD, LOCAL] if radius >= WIDE_RADIUS else BROAD
