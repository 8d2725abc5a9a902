"""The default pool for a dictionary too large for an exact kernel."""

from crdask.methods.base import Shape

FEW_FEATURES = 64

WHOLE = ["ridge:rule=sum,eps=0.01"]
WHOLE_IF_NARROW = ["nsc:omega=covariance,eps=0.1"]
LOCAL = [
    "ridge:kernel=rbf,gamma=1,rule=sum,eps=0.01,1",
    "nsc:kernel=rbf,gamma=1,10,eps=0.03",
    "lasso:eps=0.05",
]
LOCAL_OF_RANKS = ["ridge:kernel=rbf,gamma=1,rule=sum,eps=0.01"]


def large_pool(shape: Shape, view: str) -> list[str]:
    narrow = shape.n_features <= FEW_FEATURES
    chosen = LOCAL_OF_RANKS if view == "ranks" else LOCAL
    local = [f"{each},neighbours={64 if narrow else 128}" for each in chosen]
    return WHOLE + WHOLE_IF_NARROW * narrow + local
