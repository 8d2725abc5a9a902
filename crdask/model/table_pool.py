"""The members that a table adds to the default pool: they learn which of its columns matter."""

from crdask.methods.base import Shape
from crdask.methods.relevance import MAX_CHANNELS

FEW_CLASSES = 5
FEW_FEATURES = 20  # among many atoms, so few columns cannot hide a query's true neighbours
MAX_ATOMS = 2000  # labels are read, so each fold factorises a Gram matrix of its own

OF_RANKS = [
    "ridge:omega=between,rule=sum,eps=1",
    "ridge:omega=forest,kernel=manhattan,gamma=3,rule=sum,eps=0.3",
    "nsc:omega=forest,kernel=rbf,gamma=3,eps=0.1",
]
IF_NARROW = {
    "raw": ["ridge:omega=forest,kernel=laplacian,rule=sum,eps=0.1"],
    # So wide a kernel is nearly a sum of one function for each column.
    "ranks": ["ridge:kernel=manhattan,gamma=0.2,rule=sum,eps=0.3"],
}
OF_MANY_RANKS = ["ridge:omega=forest,kernel=laplacian,rule=sum,eps=0.3,neighbours=64"]


def table_pool(shape: Shape, view: str) -> list[str]:
    """A wide table of many classes gains none: no few columns serve all of its classes."""
    narrow = shape.n_features <= MAX_CHANNELS
    if not narrow and len(shape.class_sizes) > FEW_CLASSES:
        return []
    if shape.n_atoms > MAX_ATOMS:
        return OF_MANY_RANKS * (view == "ranks" and shape.n_features > FEW_FEATURES)
    return OF_RANKS * (view == "ranks") + IF_NARROW.get(view, []) * narrow
