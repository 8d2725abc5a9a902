"""Views that users bring: any scikit-learn transformer, named as `package.module:Class`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import scipy

from crdask.arrays import Array, Floats
from crdask.data.sample_set import Transform
from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.methods.spelling import Spec
from crdask.plugins.loading import UserClass
from crdask.views.base import BatchedTransform, View

BATCH_CELLS = 2**21


class Transformer(View):
    """A class with `fit(samples)` and `transform(samples)`. It is given no labels."""

    name: ClassVar[str] = "transformer"
    learns: ClassVar[bool] = True
    is_repeatable: ClassVar[bool] = False

    code: UserClass

    @classmethod
    def of(cls, spec: Spec) -> Self:
        """Import the class that `spec` names, and return its view if it can serve as one."""
        with _as_input_error(spec.name, "be loaded"):
            code = UserClass.load(spec.name, spec.options)
            instance = code.instance()
        if not (hasattr(instance, "fit") and hasattr(instance, "transform")):
            raise InputError(f"view {spec.name} needs fit(samples) and transform(samples)")
        if _needs_labels(instance):
            raise InputError(f"view {spec.name} learns from labels, which a view is never given")
        return cls(code=code)

    def n_features(self, schema: Schema) -> int | None:
        """Return None, since only fitting can tell. See `View.n_features`."""
        return None

    def identity(self) -> dict[str, Any]:
        """Return the identity of the user's class, with its options. See `View.identity`."""
        return self.code.identity()

    def fit(self, training: Array, schema: Schema, random: np.random.RandomState) -> Transform:
        """Fit a new instance of the user's class. See `View.fit`."""
        with _as_input_error(self.code.target, "be fitted (it is given no labels)"):
            instance = self.code.instance()
            _seed(instance, random)
            instance.fit(training.astype(float))
        transform = UserTransform(self.code.target, instance)
        width = transform(training[:1]).shape[1]
        return BatchedTransform(transform, width, BATCH_CELLS // max(width, schema.n_features))


@dataclass(frozen=True, eq=False)
class UserTransform:
    """A user's `fitted` transformer, whose output is checked. `target` names it in messages."""

    target: str
    fitted: Any

    def __call__(self, rows: Array) -> Floats:
        """Return the features of `rows`, as (n_samples, n_features) float32."""
        with _as_input_error(self.target, "transform the samples"):
            output = self.fitted.transform(rows.astype(float))  # a copy, which it may change
            dense = output.toarray() if scipy.sparse.issparse(output) else output
            features = np.asarray(dense, dtype=np.float32)
        if features.ndim != 2 or len(features) != len(rows) or not features.size:
            raise InputError(
                f"view {self.target} turned {len(rows)} rows into the shape {features.shape}; "
                "it must give a row of features for each"
            )
        if np.isinf(features).any() or np.isnan(features[~np.isnan(rows).any(axis=1)]).any():
            raise InputError(f"view {self.target} gave NaN, or numbers too large for float32")
        return features


def _needs_labels(instance: Any) -> bool:
    from sklearn.base import BaseEstimator

    return isinstance(instance, BaseEstimator) and instance.__sklearn_tags__().target_tags.required


def _seed(instance: Any, random: np.random.RandomState) -> None:
    """Set every `random_state` that the user left unset, those of nested estimators too."""
    if not hasattr(instance, "get_params"):
        return
    for key, value in sorted(instance.get_params().items()):
        if key.rpartition("__")[2] == "random_state" and value is None:
            instance.set_params(**{key: random.randint(2**31 - 1)})


@contextmanager
def _as_input_error(target: str, action: str) -> Iterator[None]:
    """Turn whatever the user's code raises into an `InputError` that names the view."""
    try:
        yield
    except Exception as error:
        complaint = f"{type(error).__name__}: {error}"
        raise InputError(f"view {target} cannot {action}: {complaint}") from error
