"""scikit-learn's classifiers, scored like any other candidate."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from crdask.arrays import Floats
from crdask.methods.base import Method, Scorer, Shape
from crdask.methods.dictionary import Dictionary, Queries
from crdask.methods.kernels import Kernel


@dataclass(frozen=True, eq=False)
class ClassifierScorer:
    """A fitted classifier's decision values negated, or else one less its probabilities."""

    classifier: Any

    def __call__(self, queries: Queries) -> Floats:
        classifier, features = self.classifier, queries.features
        if hasattr(classifier, "decision_function"):
            values = np.asarray(classifier.decision_function(features))
            return np.column_stack([values, -values]) if values.ndim == 1 else -values
        if hasattr(classifier, "predict_proba"):
            return np.asarray(1 - classifier.predict_proba(features))
        return np.asarray(classifier.predict(features)[:, None] != classifier.classes_, float)


class Baseline(Method):
    def classifier(self, dictionary: Dictionary) -> Any:
        raise NotImplementedError

    def fit(self, dictionary: Dictionary) -> Scorer:
        classifier = self.classifier(dictionary)
        return ClassifierScorer(classifier.fit(dictionary.atoms, dictionary.labels))

    def width(self, shape: Shape) -> int:
        return shape.n_features


class SVM(Baseline):
    """scikit-learn's RBF support vector machine; `gamma` is over the median squared distance."""

    name: ClassVar[str] = "svm"

    C: PositiveFloat = 10.0
    gamma: PositiveFloat = 1.0
    balanced: bool = False

    def classifier(self, dictionary: Dictionary) -> Any:
        from sklearn.svm import SVC

        gamma = Kernel.fitted(dictionary, "rbf", self.gamma, 1).gamma
        return SVC(C=self.C, gamma=gamma, class_weight="balanced" if self.balanced else None)


class KNN(Baseline):
    """scikit-learn's `k` nearest neighbours."""

    name: ClassVar[str] = "knn"

    k: PositiveInt = 1

    def classifier(self, dictionary: Dictionary) -> Any:
        from sklearn.neighbors import KNeighborsClassifier

        return KNeighborsClassifier(min(self.k, len(dictionary.atoms)))


class Logistic(Baseline):
    """scikit-learn's logistic regression."""

    name: ClassVar[str] = "logistic"

    C: PositiveFloat = 100.0
    balanced: bool = False

    def classifier(self, dictionary: Dictionary) -> Any:
        from sklearn.linear_model import LogisticRegression

        weight = "balanced" if self.balanced else None
        classifier = LogisticRegression(class_weight=weight, max_iter=2000)
        if "alpha" in classifier.get_params():  # from scikit-learn 1.10
            return classifier.set_params(alpha=1 / self.C)
        return classifier.set_params(C=self.C)
