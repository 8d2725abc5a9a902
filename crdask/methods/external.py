"""The adapter that makes a method of a user's own class, or of a scikit-learn classifier."""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.errors import InputError
from crdask.methods.base import Method, Scorer
from crdask.methods.dictionary import Dictionary, Queries
from crdask.methods.families.baselines import ClassifierScorer
from crdask.plugins.loading import UserClass


class UserCandidate(Protocol):
    """The methods of a user's class. Its options arrive as keyword arguments to `__init__`."""

    def fit(self, dictionary: Floats, labels: Ints) -> object:
        """Learn from the (n_atoms, n_features) `dictionary`, sorted by `labels` counted from 0."""

    def score(self, queries: Floats) -> Floats:
        """Return the (n_queries, n_classes) scores of the `queries`, of which the least wins.

        Several threads may call it at once.
        """


@dataclass(frozen=True, eq=False)
class UserScorer:
    """The scorer of a fitted instance of a user's class."""

    candidate: UserCandidate

    def __call__(self, queries: Queries) -> Floats:
        """Return the instance's scores for a copy of the `queries`, which it is free to change."""
        return np.asarray(self.candidate.score(queries.features.copy()), dtype=float)


class External(Method):
    """A user's own class, or any scikit-learn classifier."""

    name: ClassVar[str] = "external"
    by_column: ClassVar[bool] = True

    user_class: UserClass

    @classmethod
    def load(cls, target: str, options: dict[str, str]) -> Self:
        """Import the class `target`, and return it as a method with these `options`.

        Raises
        ------
        InputError
            If the class cannot be imported or built, or lacks the methods of a candidate.
        """
        try:
            user_class = UserClass.load(target, options)
            instance = user_class.instance()
        except Exception as error:
            raise InputError(f"cannot load {target}: {type(error).__name__}: {error}") from error
        can_score = hasattr(instance, "score") or hasattr(instance, "predict")
        if not (hasattr(instance, "fit") and can_score):
            raise InputError(f"{target} needs fit(dictionary, labels) and score(queries)")
        return cls(user_class=user_class)

    def identity(self) -> dict[str, Any]:
        """Return the class's name and options, with a hash of its code as the revision."""
        return self.user_class.identity()

    def fit(self, dictionary: Dictionary) -> Scorer:
        """Fit a new instance, and seed it if it is an unseeded classifier. See `Method.fit`."""
        instance = self.user_class.instance()
        is_classifier = hasattr(instance, "predict") and hasattr(instance, "get_params")
        if is_classifier and instance.get_params().get("random_state", 0) is None:
            instance.set_params(random_state=0)
        # A copy, since other candidates share the atoms and this code may change them.
        instance.fit(dictionary.atoms.copy(), dictionary.labels)
        return ClassifierScorer(instance) if is_classifier else UserScorer(instance)
