"""Classifiers from scikit-learn, scored like any other candidate."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from crdask.arrays import Floats
from crdask.methods.attribution import Attributor, for_all_classes
from crdask.methods.base import Method, Shape
from crdask.methods.dictionary import Dictionary, Queries
from crdask.methods.kernels import Kernel


@dataclass(frozen=True, eq=False)
class ClassifierScorer:
    """The scorer of a fitted scikit-learn classifier."""

    classifier: Any

    def __call__(self, queries: Queries) -> Floats:
        """Return the negated decision values of the `queries`, as (n_queries, n_classes).

        A classifier that has none gives one minus its probabilities, or else 0 for the class that
        it predicts and 1 for the others.
        """
        classifier, features = self.classifier, queries.features
        if hasattr(classifier, "decision_function"):
            values = np.asarray(classifier.decision_function(features))
            return np.column_stack([values, -values]) if values.ndim == 1 else -values
        if hasattr(classifier, "predict_proba"):
            return np.asarray(1 - classifier.predict_proba(features))
        return np.asarray(classifier.predict(features)[:, None] != classifier.classes_, float)


class Baseline(Method):
    """A method that wraps a scikit-learn classifier. A subclass supplies `classifier`."""

    def classifier(self, dictionary: Dictionary) -> Any:
        """Return the unfitted classifier, with its parameters set to suit `dictionary`."""
        raise NotImplementedError

    def fit(self, dictionary: Dictionary) -> ClassifierScorer:
        """Fit the classifier on the atoms and their labels. See `Method.fit`."""
        classifier = self.classifier(dictionary)
        return ClassifierScorer(classifier.fit(dictionary.atoms, dictionary.labels))

    def width(self, shape: Shape) -> int:
        """Count only the query's features. See `Method.width`."""
        return shape.n_features


class SVM(Baseline):
    """scikit-learn's support vector machine, with the RBF kernel.

    Attributes
    ----------
    C
        The inverse of the strength of regularisation.
    gamma
        The kernel's factor, which is divided by the atoms' median squared distance.
    balanced
        Whether every class gets the same total weight.
    """

    name: ClassVar[str] = "svm"
    acronym: ClassVar[str] = "SVM"

    C: PositiveFloat = 10.0
    gamma: PositiveFloat = 1.0
    balanced: bool = False

    def classifier(self, dictionary: Dictionary) -> Any:
        """Return an `SVC` whose kernel is scaled to `dictionary`."""
        from sklearn.svm import SVC

        gamma = Kernel.fitted(dictionary, "rbf", self.gamma, 1).gamma
        return SVC(C=self.C, gamma=gamma, class_weight="balanced" if self.balanced else None)


class KNN(Baseline):
    """scikit-learn's nearest neighbours.

    Attributes
    ----------
    k
        How many neighbours vote.
    """

    name: ClassVar[str] = "knn"
    acronym: ClassVar[str] = "k-NN"

    k: PositiveInt = 1

    def classifier(self, dictionary: Dictionary) -> Any:
        """Return a `KNeighborsClassifier` with no more neighbours than `dictionary` has atoms."""
        from sklearn.neighbors import KNeighborsClassifier

        return KNeighborsClassifier(min(self.k, len(dictionary.atoms)))

    @property
    def has_attributions(self) -> bool:
        """True, since the votes are cast by atoms."""
        return True

    def fit_attributor(self, dictionary: Dictionary) -> Attributor:
        """Attribute 1 to each neighbour and 0 to other atoms. See `Method.fit_attributor`."""
        search = self.fit(dictionary).classifier
        return for_all_classes(lambda queries: search.kneighbors_graph(queries.features).toarray())


class Logistic(Baseline):
    """scikit-learn's logistic regression.

    Attributes
    ----------
    C
        The inverse of the strength of regularisation.
    balanced
        Whether every class gets the same total weight.
    """

    name: ClassVar[str] = "logistic"
    acronym: ClassVar[str] = "Logistic regression"

    C: PositiveFloat = 100.0
    balanced: bool = False

    def classifier(self, dictionary: Dictionary) -> Any:
        """Return a `LogisticRegression`. See `Baseline.classifier`."""
        from sklearn.linear_model import LogisticRegression

        class_weight = "balanced" if self.balanced else None
        classifier = LogisticRegression(class_weight=class_weight, max_iter=2000)
        if "alpha" in classifier.get_params():  # from scikit-learn 1.10
            return classifier.set_params(alpha=1 / self.C)
        return classifier.set_params(C=self.C)
