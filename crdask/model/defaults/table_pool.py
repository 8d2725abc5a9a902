"""The default pool of a table, which adds members that learn which of its columns matter."""

from crdask import thresholds
from crdask.methods.base import Shape
from crdask.model.defaults.general_pool import WIDE, general_pool

FEW_CLASSES = 5
FEW_FEATURES = 20  # a sum over so few columns needs only half the landmarks
MAX_ATOMS = 2000  # labels are read, so each fold factorises a Gram matrix of its own

BY_CLASS_MEANS = "ridge:omega=between,rule=sum,eps=1"
# So wide a kernel is nearly a sum of one function for each column.
ADDITIVE = "ridge:kernel=manhattan,gamma=0.2,rule=sum,eps=0.3"
BY_FOREST = "ridge:omega=forest,kernel=manhattan,gamma=3,rule=sum,eps=0.3"
OF_RANKS = [BY_CLASS_MEANS, BY_FOREST, "nsc:omega=forest,kernel=rbf,gamma=3,eps=0.1"]
IF_NARROW = {
    "raw": ["ridge:omega=forest,kernel=laplacian,rule=sum,eps=0.1"],
    "ranks": [ADDITIVE],
}
LOCAL_FOREST = "ridge:omega=forest,kernel=laplacian,rule=sum,eps=0.3,neighbours=64"


def table_pool(shape: Shape, view: str) -> list[str]:
    """Return the spellings of the pool for a table of this `shape`, in the named `view`."""
    # A wide table leaves the linear regression to its ranks.
    return general_pool(shape, view, if_wide=WIDE) + _column_pickers(shape, view)


def _column_pickers(shape: Shape, view: str) -> list[str]:
    """Return the spellings that a table adds to the general pool.

    A wide table of many classes adds none, because no small set of columns separates all its
    classes.
    """
    is_narrow = shape.n_features <= thresholds.MAX_CHANNELS
    if not is_narrow and len(shape.class_sizes) > FEW_CLASSES:
        return []
    if shape.n_atoms > MAX_ATOMS:
        return _of_long_table(shape) if view == "ranks" else []
    spellings = OF_RANKS if view == "ranks" else []
    return spellings + IF_NARROW.get(view, []) if is_narrow else spellings


def _of_long_table(shape: Shape) -> list[str]:
    """Return cheaper candidates that pick columns, for a table with too many rows for the rest."""
    if shape.n_features > thresholds.MAX_CHANNELS:
        return [LOCAL_FOREST, BY_CLASS_MEANS]
    landmarks = 256 if shape.n_features <= FEW_FEATURES else 512
    return [LOCAL_FOREST, f"{ADDITIVE},landmarks={landmarks}"]
