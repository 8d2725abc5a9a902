"""The scikit-learn classes, which learn by the sweep's own steps, and the loading of models.

The classes load on first use, so that a served model does not wait for scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from crdask.estimators.loading import load_model

if TYPE_CHECKING:
    from crdask.estimators.classes import (
        CollaborativeClassifier,
        CRBoostClassifier,
        CROCClassifier,
        NSCClassifier,
    )

__all__ = [
    "CRBoostClassifier",
    "CROCClassifier",
    "CollaborativeClassifier",
    "NSCClassifier",
    "load_model",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'crdask.estimators' has no attribute {name!r}")
    return getattr(import_module("crdask.estimators.classes"), name)
