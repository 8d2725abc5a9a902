"""The scikit-learn classes. They learn by the sweep's own steps."""

from crdask.estimators.classes import (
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
    "NSCClassifier",
    "load_model",
]
