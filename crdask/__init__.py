"""Classification by collaborative representations, on Dask and Zarr.

The names below load on first use, so that importing crdask, and `--help`, stay quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from crdask.errors import InputError, RunError
from crdask.version import __version__

if TYPE_CHECKING:
    from crdask.api import (
        audit,
        compare,
        encode,
        export,
        open_run,
        predict,
        reduce,
        residuals,
        status,
        suggest,
        sweep,
        update,
    )
    from crdask.estimators import (
        CollaborativeClassifier,
        CRBoostClassifier,
        CROCClassifier,
        NSCClassifier,
        load_model,
    )

__all__ = [
    "CRBoostClassifier",
    "CROCClassifier",
    "CollaborativeClassifier",
    "InputError",
    "NSCClassifier",
    "RunError",
    "__version__",
    "audit",
    "compare",
    "encode",
    "export",
    "load_model",
    "open_run",
    "predict",
    "reduce",
    "residuals",
    "status",
    "suggest",
    "sweep",
    "update",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'crdask' has no attribute {name!r}")
    estimators = name.endswith("Classifier") or name == "load_model"
    return getattr(import_module("crdask.estimators" if estimators else "crdask.api"), name)


def __dir__() -> list[str]:
    return __all__
